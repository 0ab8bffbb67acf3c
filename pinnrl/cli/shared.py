"""What the commands share: arguments, exit statuses, and errors in place of tracebacks."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

lazy from pinnrl import compiler
lazy from pinnrl.compiler import Checked
lazy from pinnrl.files.errors import FileError
lazy from pinnrl.files.paths import DataFolder, read_spec
lazy from pinnrl.files.reformatting import specs_under
lazy from pinnrl.hardware import HardwareError
lazy from pinnrl.language.diagnostics import SpecError, printable

NOT_MET, WRONG_INPUT, UNTRUSTWORTHY, INTERRUPTED = 1, 2, 3, 130

specs_argument = click.argument("specs", nargs=-1, required=True, type=click.Path(path_type=Path))
data_root_option = click.option(
    "--data-root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A further folder under which the spec may read data.",
)


def _not_nan(context: click.Context, option: click.Parameter, value: float) -> float:
    if value != value:
        raise click.BadParameter("nan is not a number")
    return value


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, show_default=True, help="Of everything random."
)
tolerance_option = click.option(
    "--tolerance",
    type=click.FloatRange(1e-10, 0.1),
    default=1e-3,
    show_default=True,
    callback=_not_nan,
    help="The most relative error in the sensitivities.",
)


def explained(failure: Exception) -> tuple[int, str]:
    """The exit status and the message."""
    if isinstance(failure, SpecError | FileError | HardwareError):
        return WRONG_INPUT, printable(str(failure))
    if isinstance(failure, MemoryError):
        return UNTRUSTWORTHY, "error: out of memory; use fewer observations or parameters"
    cause = printable(f"{type(failure).__name__}: {failure}")[:300]
    return UNTRUSTWORTHY, f"error: pinnrl itself failed ({cause}); `pinnrl.compile` in Python shows where"


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:  # the reader has gone, which click ends quietly on
        raise
    except Exception as failure:
        status, message = explained(failure)
        click.echo(message, err=True)
        sys.exit(status)


def gravest(statuses: Iterable[int]) -> int:
    return max(statuses, key=[0, NOT_MET, UNTRUSTWORTHY, WRONG_INPUT, INTERRUPTED].index, default=0)


def specs_in(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(spec for path in paths for spec in specs_under(path)))


def checked_spec(spec: Path, data_root: Path | None) -> Checked:
    return compiler.check(read_spec(spec), DataFolder(spec.parent, data_root))
