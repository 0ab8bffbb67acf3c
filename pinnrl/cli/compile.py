"""`pinnrl compile`."""

import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import click

from pinnrl import hardware
from pinnrl.cli.shared import (
    data_root_option,
    gravest,
    reporting_errors,
    seed_option,
    specs_argument,
    specs_in,
    tolerance_option,
)
lazy from pinnrl.cli.building import Job, run_all, wait_for_a_change
lazy from pinnrl.cli.finished import Request
lazy from pinnrl.report.index import Entry, write_index

_FORMATS = ("html", "pdf", "json", "svg", "csv", "tex")


def _parse_formats(context: click.Context, option: click.Parameter, text: str) -> list[str]:
    choice = click.Choice(_FORMATS, case_sensitive=False)
    return sorted({choice.convert(word.strip(), option, context) for word in text.split(",")})


@click.command("compile")
@specs_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="[default: reports/<spec name>; for several specs, reports]",
)
@click.option(
    "--format",
    "formats",
    default="html,pdf,json",
    show_default=True,
    callback=_parse_formats,
    help="What to write; svg gives each figure, and csv and tex each table.",
)
@click.option("--analyze", metavar="LIST", help='Replace the spec\'s `analyze` lines, as in "fisher, profile".')
@seed_option
@tolerance_option
@click.option(
    "--set", "overrides", metavar="NAME=VALUE", multiple=True, help="Another value for a parameter or a `let`."
)
@click.option("--watch", is_flag=True, help="Compile again whenever a spec or its data change.")
@click.option("--fresh", is_flag=True, help="Run the analyses even if the cache has this spec's report.")
@data_root_option
@click.option(
    "--device",
    type=click.Choice(hardware.DEVICES, case_sensitive=False),
    default="auto",
    show_default=True,
    help="auto uses a GPU, if there is one, for large batches and for networks.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Spread the work over the Dask cluster with this scheduler.")
def compile_spec(
    specs: tuple[Path, ...],
    output: Path | None,
    watch: bool,
    fresh: bool,
    data_root: Path | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Compile SPECS, which are files or folders, each into report.html, report.pdf and results.json.

    Exits with 1 if a gate is not met, with 2 if a spec, its data or the call is wrong, and with 3 if an analysis has no
    trustworthy result.
    """
    is_one, jobs, entries = len(specs) == 1 and not specs[0].is_dir(), dict[Path, Job](), dict[Path, Entry]()
    root = output or Path("reports")

    def current() -> list[Job]:
        for spec, name in (names := _folder_names(specs_in(specs))).items():
            if spec not in jobs or (not is_one and jobs[spec].folder != root / name):
                folder = output if is_one and output else root / name
                jobs[spec] = Job(spec, folder, Request(**options), data_root, fresh, watch)
        return [jobs[spec] for spec in names]

    if options["device"] == "cpu":
        os.environ.setdefault("JAX_PLATFORMS", "cpu")  # or JAX would start every GPU
    with reporting_errors(), hardware.chosen(options["device"], scheduler, partial(click.echo, err=True)):
        while True:
            listed = current()
            entries |= {job.spec: entry for job, entry in run_all([job for job in listed if job.is_stale])}
            shown = [entries[job.spec] for job in listed]
            if not is_one and any(entry.link for entry in shown):
                click.echo(f"wrote {write_index(shown, root)}")
            if not watch:
                sys.exit(gravest(entry.status for entry in shown))
            wait_for_a_change(lambda: any(job.is_stale for job in current()))


def _folder_names(specs: list[Path]) -> dict[Path, str]:
    """Specs of one name are told apart by their folders, or failing that by a number."""
    stems, taken, found = Counter(spec.stem.casefold() for spec in specs), Counter[str](), {}
    for spec in specs:
        name = spec.stem if stems[spec.stem.casefold()] == 1 else f"{spec.absolute().parent.name}-{spec.stem}"
        taken[name.casefold()] += 1
        found[spec] = name + f"~{taken[name.casefold()]}" * (taken[name.casefold()] > 1)
    return found
