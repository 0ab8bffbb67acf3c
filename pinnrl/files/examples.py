"""The catalogue of specs to start from."""

from pathlib import Path

from pinnrl.files.errors import FileError
from pinnrl.files.output import write_atomically
from pinnrl.language.diagnostics import suggest
from pinnrl.resources import RESOURCES


def lessons() -> dict[str, str]:
    """By name; each spec opens with its lesson, as a comment."""
    paths = sorted((RESOURCES / "specs").glob("*.pid"))
    return {path.stem: path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ") for path in paths}


def copy_example(name: str, folder: Path) -> list[Path]:
    """With its data, if it has any. Nothing is overwritten."""
    name, known = name.removesuffix(".pid"), lessons()
    if name not in known:
        raise FileError(f"there is no example `{name}`", suggest(name, known, "`pinnrl new` lists them"))
    sources = {folder / path.name: path for path in sorted((RESOURCES / "specs").glob(f"{name}.*"))}
    if taken := [target for target in sources if target.exists() or target.is_symlink()]:
        raise FileError(f"`{taken[0]}` exists already", "move it, or choose another folder with `-o`")
    write_atomically(folder, {target.name: source.read_bytes() for target, source in sources.items()}, [])
    return list(sources)
