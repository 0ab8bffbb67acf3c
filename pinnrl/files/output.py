"""Writes a set of files so that a failure midway leaves the earlier ones whole."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from glob import escape
from pathlib import Path
from uuid import uuid4

from pinnrl.files.errors import FileError

_DRAFT = "[0-9a-f]" * 32


def write_atomically(folder: Path, contents: Mapping[str, bytes], keep: Iterable[str] = ()) -> None:
    """Write every file or none. The files named in `keep` are first copied to the folder `previous`."""
    drafts = {folder / f".{name}.{uuid4().hex}": name for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _in_turn(folder) as is_alone:
            for left_over in (
                path for name in contents if is_alone for path in folder.glob(f".{escape(name)}.{_DRAFT}")
            ):
                left_over.unlink()  # by a run that was killed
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


@contextmanager
def _in_turn(folder: Path) -> Iterator[bool]:
    """Keeps two runs from mixing their files, where the file system has locks."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX)
                is_locked = True
        yield is_locked
