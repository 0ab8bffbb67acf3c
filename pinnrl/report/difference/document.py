"""A results.json that anyone may have written: each value is checked as it is read."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinnrl.files.errors import FileError
from pinnrl.files.paths import MOST_DATA_BYTES, read_bytes

_FORMAT = 1  # the one whose meanings are known here
_KINDS = {str: "text", bool: "true or false", int: "a whole number", dict: "an object", list: "a list"}
_ABSENT = object()


@dataclass(frozen=True)
class Entry:
    """A place in the document. It is false if nothing is there."""

    file: str
    value: Any
    path: str = ""

    def __bool__(self) -> bool:
        return self.value is not _ABSENT

    def __getitem__(self, key: str) -> Entry:
        return Entry(self.file, self.read(dict, {}).get(key, _ABSENT), f"{self.path}.{key}".removeprefix("."))

    def items(self) -> list[tuple[str, Entry]]:
        return [(key, self[key]) for key in self.read(dict, {})]

    def elements(self) -> list[Entry]:
        return [Entry(self.file, item, f"{self.path}[{index}]") for index, item in enumerate(self.read(list, []))]

    def read[T](self, kind: type[T], absent: T | None = None) -> T:
        if not self and absent is not None:
            return absent
        if type(self.value) is not kind:
            raise self._malformed(_KINDS[kind])
        return self.value

    def number(self, null: float | None = None, absent: float | None = None) -> float:
        if self.value is None and null is not None:
            return null
        if not self and absent is not None:
            return absent
        if type(self.value) not in (int, float) or not abs(self.value) <= sys.float_info.max:
            raise self._malformed("a finite number")
        return float(self.value)

    def _malformed(self, expected: str) -> FileError:
        fault = f"is not {expected}" if self else "is missing"
        return FileError(f"`{self.file}` is malformed: `{self.path}` {fault}", "write it again with `pinnrl compile`")


def read_document(path: Path) -> Entry:
    name, fix = str(path), "give a `.pid` spec, a report's folder, or the results.json that `pinnrl compile` wrote"
    try:
        value = json.loads(read_bytes(path, name, MOST_DATA_BYTES))
    except json.JSONDecodeError as failure:
        raise FileError(f"`{name}` is not JSON at line {failure.lineno}, column {failure.colno}", fix) from None
    except ValueError, RecursionError:
        raise FileError(f"`{name}` is not JSON that can be read", fix) from None
    if not isinstance(value, dict) or not {"format", "parameters", "provenance"} <= value.keys():
        raise FileError(f"`{name}` is not a results.json", fix)
    document = Entry(name, value)
    if (found := document["format"].read(int)) != _FORMAT:
        raise FileError(f"`{name}` has format {found}, and this version reads format {_FORMAT}", "upgrade pinnrl")
    return document
