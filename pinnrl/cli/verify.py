"""`pinnrl verify`."""

import sys
from pathlib import Path

import click

from pinnrl.cli.shared import NOT_MET, reporting_errors
lazy from pinnrl import verification
lazy from pinnrl.analysis.wording import counted
lazy from pinnrl.language.diagnostics import printable
lazy from pinnrl.report.terminal import progress_bar

_MOST_SHOWN = 20


@click.command()
@click.argument("report", type=click.Path(path_type=Path))
def verify(report: Path) -> None:
    """Recompute REPORT, a report.html, from the spec and data that it carries.

    Exits with 1 if an embedded result or anything shown differs by more than the stated accuracy.
    """
    with reporting_errors(), progress_bar() as progress:
        found, versions = verification.verify(report / "report.html" if report.is_dir() else report, progress)
    lines = [f"note: the report used {name} {theirs}, and this is {ours}" for name, (theirs, ours) in versions.items()]
    grave = [difference for difference in found.differences if difference.matters]
    for each in grave[:_MOST_SHOWN]:
        lines += [f"differs: {each.where}", f"  stated:     {each.stated}", f"  recomputed: {each.recomputed}"]
    checked = f"{counted(found.values, 'embedded value')} and {counted(found.passages, 'passage')} of the page"
    if grave:
        lines.append(f"{report}: NOT VERIFIED: {counted(len(grave), 'difference')} among {checked}")
    elif found.differences:
        slight = f"{len(found.differences):,} differ slightly, or in wording and in how they were reached"
        lines.append(f"{report}: verified: {checked} agree within the stated accuracy ({slight})")
    else:
        lines.append(f"{report}: verified: {checked} are reproduced exactly")
    lines.append("Not checked: the figures' pixels, and whether the data are those of the files that it names.")
    click.echo(printable("\n".join(lines)))
    sys.exit(NOT_MET if grave else 0)
