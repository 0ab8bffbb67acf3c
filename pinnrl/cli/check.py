"""`pinnrl check`."""

import sys
from pathlib import Path

import click

from pinnrl.cli.shared import (
    checked_spec,
    data_root_option,
    explained,
    gravest,
    reporting_errors,
    specs_argument,
    specs_in,
)
from pinnrl.language.diagnostics import printable
lazy from pinnrl.analysis.wording import counted


@click.command()
@specs_argument
@data_root_option
def check(specs: tuple[Path, ...], data_root: Path | None) -> None:
    """Check SPECS, which are files or folders, and their data, without solving anything."""
    with reporting_errors():
        status = gravest([_check(spec, data_root) for spec in specs_in(specs)])
    sys.exit(status)


def _check(spec: Path, data_root: Path | None) -> int:
    try:
        checked = checked_spec(spec, data_root)
    except Exception as failure:
        status, message = explained(failure)
        click.echo(message, err=True)
        return status
    problem = checked.problem
    sizes = [counted(len(problem.parameters), "parameter")]
    if observations := sum(sensor.size for sensor in problem.sensors if not sensor.continuous):
        sizes.append(counted(observations, "observation"))
    if records := sum(bool(sensor.continuous) for sensor in problem.sensors):
        sizes.append(counted(records, "continuous record"))
    click.echo(printable(f"{spec}: ok ({', '.join(sizes)}; would run {', '.join(checked.plan)})"))
    return 0
