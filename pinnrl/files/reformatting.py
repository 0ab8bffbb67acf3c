"""Formats specs in place, keeping what is not layout: permissions, links, line ends and a byte-order mark."""

import os
import shutil
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pinnrl.files.errors import FileError
from pinnrl.files.output import write_atomically
from pinnrl.files.paths import MOST_SPEC_BYTES, read_bytes, read_spec
lazy from pinnrl.language.formatting import formatted


def specs_under(path: Path) -> list[Path]:
    """Outside hidden folders and virtual environments, whose specs are not the author's. Without any, the path."""
    found = []
    for folder, inner, names in os.walk(path):
        inner[:] = [name for name in inner if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()]
        found += [Path(folder, name) for name in names if name.lower().endswith(".pid") and name[0] != "."]
    return sorted(found) or [path]


def reformat(spec: Path, write: bool) -> bool:
    """Whether the spec's layout was other than the canonical one."""
    if spec.is_dir():
        raise FileError(f"`{spec}` holds no `.pid` file", "name a spec, or a folder with specs")
    before = read_bytes(spec, str(spec), MOST_SPEC_BYTES)
    line_end = "\r\n" if before.partition(b"\n")[0].endswith(b"\r") else "\n"
    after = BOM_UTF8 * before.startswith(BOM_UTF8) + formatted(read_spec(spec)).replace("\n", line_end).encode()
    if len(after) > MOST_SPEC_BYTES:
        raise FileError(f"`{spec}` would be too large to read once formatted", "move its long lists to a data file")
    if write and after != before:
        _replace(spec, after)
    return after != before


def _replace(spec: Path, content: bytes) -> None:
    target = spec.resolve()
    if not os.access(target, os.W_OK):
        raise FileError(f"`{spec}` is read-only, so it is left as it is", "make it writable")
    try:
        # The draft is in a private folder until it has the spec's permissions.
        with TemporaryDirectory(prefix=".", dir=target.parent) as folder:
            write_atomically(Path(folder), {"draft": content})
            draft = Path(folder, "draft")
            with suppress(OSError, AttributeError):  # not everyone may give a file away, and Windows has no owners
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
            draft.replace(target)
    except OSError, FileError:
        fix = "check its folder's permissions and free space"
        raise FileError(f"`{spec}` cannot be written, so it is left as it is", fix) from None
