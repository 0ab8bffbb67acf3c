"""`pinnrl diff`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pinnrl.cli.shared import checked_spec, data_root_option, reporting_errors, seed_option, tolerance_option

if TYPE_CHECKING:
    from pinnrl.compiler import Checked
    from pinnrl.report.difference.record import Record


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@click.option("--markdown", is_flag=True, help="Write Markdown, for a pull request.")
@seed_option
@tolerance_option
@data_root_option
def diff(before: Path, after: Path, markdown: bool, seed: int, tolerance: float, data_root: Path | None) -> None:
    """Show what changed from BEFORE to AFTER, in the experiment, the verdicts and the numbers.

    Each is a spec (.pid), which is compiled, a results.json, or a report's folder.
    """
    from pinnrl.report.difference.changes import compare
    from pinnrl.report.difference.record import Record
    from pinnrl.report.difference.rendering import print_difference, to_markdown

    with reporting_errors():
        # Both are read before either is solved, so that a mistake in the second shows at once.
        sides = [(path, _read(path, data_root)) for path in (before, after)]
        records = [side if isinstance(side, Record) else _solved(path, side, seed, tolerance) for path, side in sides]
        difference = compare(*records)
    if markdown:
        click.echo(to_markdown(difference).encode(), nl=False)  # UTF-8 whatever the locale, since it goes to a file
    else:
        print_difference(difference)


def _read(path: Path, data_root: Path | None) -> Record | Checked:
    from pinnrl.report.difference.document import read_document
    from pinnrl.report.difference.record import record_of

    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        path /= "results.json"
    return checked_spec(path, data_root) if path.suffix.lower() == ".pid" else record_of(read_document(path))


def _solved(path: Path, checked: Checked, seed: int, tolerance: float) -> Record:
    from pinnrl import compiler
    from pinnrl.report.difference.document import Entry
    from pinnrl.report.difference.record import record_of
    from pinnrl.report.results_json import to_document
    from pinnrl.report.terminal import progress_bar

    with progress_bar() as progress:
        return record_of(Entry(str(path), to_document(compiler.analyse(checked, seed, tolerance, progress))))
