"""Keeps what is costly to compute on disk. A cache that is damaged, full or read-only costs only time."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path
lazy from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from pinnrl.files.errors import FileError
from pinnrl.files.output import write_atomically
from pinnrl.resources import RESOURCES

MOST_BYTES = 2**30  # of each kind of entry; the least recently used go first


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


@cache
def code_digest() -> str:
    """Of pinnrl itself, since a checkout changes without a new version."""
    sources = Path(__file__).parent.parent.rglob("*.py")
    others = (path for name in ("grammar", "templates") for path in (RESOURCES / name).rglob("*.*"))
    return digest(*(path.read_bytes() for path in (*sorted(sources), *sorted(others))))


@cache
def _installation() -> str:
    """Every package's version, and the processor that machine code and rounding depend on."""
    packages = (path.name for folder in sys.path for path in sorted(Path(folder).glob("*.*-info")))
    return repr((code_digest(), sys.version, list(dict.fromkeys(packages)), __cpu_features__))


class Entry:
    """`key` is everything but the installation that the content depends on; its `repr` must show all of it."""

    def __init__(self, kind: str, key: object) -> None:
        self._folder = Path(os.environ.get("PINNRL_CACHE_DIR") or user_cache_path("pinnrl")) / kind
        self._name = digest(_installation().encode(), ascii(key).encode())

    def read(self) -> bytes | None:
        path = self._folder / self._name
        with suppress(OSError):
            checksum, _, content = path.read_bytes().partition(b"\n")
            if checksum == self._checksum(content):
                with suppress(OSError):
                    os.utime(path)
                return content
        return None

    def write(self, content: bytes) -> None:
        if len(content) > MOST_BYTES / 4:
            return
        with suppress(OSError, FileError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # entries hold the user's data
            write_atomically(self._folder, {self._name: self._checksum(content) + b"\n" + content})
            self._prune()

    def _checksum(self, content: bytes) -> bytes:
        return digest(self._name.encode(), content).encode()

    def _prune(self) -> None:
        own = [(path.stat(), path) for path in self._folder.glob("[0-9a-f]" * len(self._name))]
        total = 0
        for status, path in sorted(own, key=lambda pair: -pair[0].st_mtime):
            if (total := total + status.st_size) > MOST_BYTES:
                path.unlink()
