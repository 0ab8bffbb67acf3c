"""`pinnrl fmt`."""

import sys
from pathlib import Path

import click

from pinnrl.cli.shared import NOT_MET, WRONG_INPUT, reporting_errors, specs_in
lazy from pinnrl.files.errors import FileError
lazy from pinnrl.files.reformatting import reformat
lazy from pinnrl.language.diagnostics import SpecError, printable


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("--check", is_flag=True, help="Write nothing; list the specs that would change, and exit with 1 if any.")
def fmt(paths: tuple[Path, ...], check: bool) -> None:
    """Lay out the specs in PATHS, which are files or folders. Only spaces and blank lines change.

    A spec with a syntax error is left as it is, and the exit status is 2.
    """
    status = 0
    with reporting_errors():
        for spec in specs_in(paths):
            try:
                if reformat(spec, write=not check):
                    click.echo(printable(f"{'would format' if check else 'formatted'} {spec}"))
                    status = max(status, NOT_MET * check)
            except (SpecError, FileError) as failure:
                click.echo(printable(str(failure)), err=True)
                status = WRONG_INPUT
    sys.exit(status)
