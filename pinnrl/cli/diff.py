"""`pinnrl diff`."""

from pathlib import Path

import click

from pinnrl.cli.shared import checked_spec, data_root_option, reporting_errors, seed_option, tolerance_option
lazy from pinnrl import compiler
lazy from pinnrl.compiler import Checked
lazy from pinnrl.report.difference.changes import compare
lazy from pinnrl.report.difference.document import Entry, read_document
lazy from pinnrl.report.difference.record import Record, record_of
lazy from pinnrl.report.difference.rendering import print_difference, to_markdown
lazy from pinnrl.report.results_json import to_document
lazy from pinnrl.report.terminal import progress_bar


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
    if path.is_dir():
        path /= "results.json"
    return checked_spec(path, data_root) if path.suffix.lower() == ".pid" else record_of(read_document(path))


def _solved(path: Path, checked: Checked, seed: int, tolerance: float) -> Record:
    with progress_bar() as progress:
        return record_of(Entry(str(path), to_document(compiler.analyse(checked, seed, tolerance, progress))))
