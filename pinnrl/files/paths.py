"""Reading a spec, and finding the data files that it may read."""

import hashlib
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pinnrl.files.errors import FileError
from pinnrl.language.diagnostics import error, suggest
from pinnrl.language.source import Source

MOST_SPEC_BYTES = 2**20
MOST_DATA_BYTES = 2**29


def read_bytes(path: Path, name: str, most: int) -> bytes:
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise FileError(f"`{name}` is not a regular file", "name a file")
        if status.st_size > most:
            raise FileError(f"`{name}` is larger than {most >> 20} MB", "use a smaller file")
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        near = [other.name for other in path.parent.glob("*")]
        fix = suggest(path.name, near, "check the path; a data file's is relative to the spec")
        raise FileError(f"`{name}` does not exist", fix) from None
    except OSError as failure:
        raise FileError(f"`{name}` cannot be read: {failure.strerror}", "check its path and permissions") from None


def read_spec(path: Path) -> Source:
    content = read_bytes(path, str(path), MOST_SPEC_BYTES)
    try:
        return Source.of(str(path), content.decode("utf-8"))
    except UnicodeDecodeError as failure:
        readable = Source.of(str(path), content[: failure.start].decode("utf-8"))
        raise error(readable.span(len(readable.text)), "the spec is not UTF-8 text", "save it as UTF-8") from None


@dataclass(frozen=True)
class DataFolder:
    """A spec may come from a stranger, so it reads only below a few roots."""

    folder: Path
    data_root: Path | None = None
    on_read: Callable[[Path], object] = lambda _: None
    digests: dict[str, str] = field(default_factory=dict)  # of what was read, by the name in the spec

    def read(self, name: str) -> bytes:
        folder = self.folder.resolve()
        repository = next((parent for parent in folder.parents if (parent / ".git").exists()), folder)
        roots = [folder if (folder / ".git").exists() else repository, Path.cwd(), self.data_root or folder]
        try:
            path = (given := folder / name.replace("\\", "/")).resolve()
        except OSError, ValueError:
            raise FileError(f"`{name}` is not a usable path", "check the path") from None
        if not any(path.is_relative_to(root.resolve()) for root in roots):
            cause = f"`{name}` lies outside the spec's folder, its git repository and the working directory"
            raise FileError(cause, "move the file, or allow its folder with `--data-root`")
        self.on_read(given)
        content = read_bytes(path, name, MOST_DATA_BYTES)
        self.digests[name] = hashlib.sha256(content).hexdigest()
        return content

    def has(self, digests: Mapping[str, str]) -> bool:
        """Whether the files are still those, and may be read."""
        try:
            return all(hashlib.sha256(self.read(name)).hexdigest() == digest for name, digest in digests.items())
        except FileError:
            return False
