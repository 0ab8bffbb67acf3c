"""Writes a set of files so that a failure midway leaves the earlier ones whole."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from uuid import uuid4

from pinnrl.files.errors import FileError


def write_atomically(folder: Path, contents: Mapping[str, bytes], keep: Iterable[str] = ()) -> None:
    """Write every file or none. The files named in `keep` are first copied to the folder `previous`."""
    drafts = {folder / f".{name}.{uuid4().hex}": name for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for draft, name in drafts.items():
            with draft.open("xb") as file:
                file.write(contents[name])
                file.flush()
                os.fsync(file.fileno())
        for name in keep:
            (folder / "previous").mkdir(exist_ok=True)
            shutil.copyfile(folder / name, folder / "previous" / name)
        for draft, name in drafts.items():
            draft.replace(folder / name)
    except OSError as failure:
        cause = f"cannot write to `{folder}`: {failure.strerror}"
        raise FileError(cause, "choose another folder with `-o`, or check its permissions and free space") from None
    finally:
        for draft in filter(Path.exists, drafts):
            draft.unlink()
