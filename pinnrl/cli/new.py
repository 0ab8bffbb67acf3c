"""`pinnrl new`."""

from pathlib import Path

import click

from pinnrl.cli.shared import reporting_errors
lazy from pinnrl.files.examples import copy_example, lessons


@click.command()
@click.argument("name", required=False)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default=".", help="[default: here]")
def new(name: str | None, output: Path) -> None:
    """Copy the example NAME to start from, or list the examples."""
    with reporting_errors():
        if name is None:
            click.echo("\n".join(f"{each:<18}{lesson}" for each, lesson in lessons().items()))
        for path in copy_example(name, output) if name else ():
            click.echo(f"wrote {path}")
