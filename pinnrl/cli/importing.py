"""`pinnrl import`."""

import re
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from pinnrl.cli.shared import reporting_errors
lazy from pinnrl import compiler
lazy from pinnrl.files.errors import FileError
lazy from pinnrl.files.output import write_atomically
lazy from pinnrl.files.paths import MOST_SPEC_BYTES, DataFolder
lazy from pinnrl.files.petab.translation import translate
lazy from pinnrl.files.petab.writing import Writer
lazy from pinnrl.language.diagnostics import SpecError
lazy from pinnrl.language.formatting import formatted
lazy from pinnrl.language.source import Source
lazy from pinnrl.model.namespace import RESERVED


@click.command("import")
@click.argument("problem", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="SPEC",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The spec to write; its data go beside it.  [default: PROBLEM's name, here]",
)
@click.option(
    "--data-root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A further folder under which the problem's files may lie.",
)
def import_problem(problem: Path, output: Path | None, data_root: Path | None) -> None:
    """Turn a PEtab PROBLEM (its YAML file) into a spec."""
    with reporting_errors():
        if not all(map(find_spec, ("petab", "libsbml"))):
            fix = "install the extra from the checkout of pinnrl: `pip install '.[petab]'`"
            raise FileError("`pinnrl import` needs the libraries petab and libSBML", fix)
        spec = output or Path(f"{problem.stem}.pid")
        data = spec.with_name(re.sub(r"[^\w.-]", "_", spec.stem) + "_data.csv")
        for taken in (path for path in (spec, data) if path.exists() or path.is_symlink()):
            raise FileError(f"`{taken}` exists already", "move it, or choose another name with `-o`")
        write_atomically(spec.parent, _checked_files(problem, data_root, spec.name, data.name))
        click.echo(f"wrote {spec}\nwrote {data}")


def _checked_files(problem: Path, data_root: Path | None, spec_name: str, data_name: str) -> dict[str, bytes]:
    """No spec is written that `pinnrl compile` would refuse."""
    writer = Writer(translate(problem, data_root), RESERVED)
    text, data = writer.spec(data_name), {data_name: writer.data().encode()}
    with TemporaryDirectory() as draft:
        write_atomically(Path(draft), data)
        try:
            if len((text := formatted(Source.of(spec_name, text))).encode()) > MOST_SPEC_BYTES:
                raise FileError(f"the spec would exceed {MOST_SPEC_BYTES >> 20} MB", "use a smaller model")
            compiler.check(Source.of(spec_name, text), DataFolder(Path(draft)))
        except SpecError as refusal:
            cause = f"`{problem}` would give a spec that is refused, so nothing is written:\n{refusal}"
            raise FileError(cause, "correct that in the problem's files") from None
    return data | {spec_name: text.encode()}
