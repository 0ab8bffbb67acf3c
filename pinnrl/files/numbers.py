"""Numbers as people write them: with a decimal point or comma, and with or without thousands separators."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pinnrl.arrays import Floats

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan"})


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}'’ \u00a0\u202f][0-9]{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eEdD][-+−]?[0-9]+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_COMMON = {"−": "-", "d": "e", "D": "e", **dict.fromkeys("'’ \u00a0\u202f", "")}
_CLEANERS = {".": str.maketrans({**_COMMON, ",": ""}), ",": str.maketrans({**_COMMON, ".": "", ",": "."})}


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def read_number(cell: str, decimal_mark: str) -> float | None:
    return float(cell.translate(_CLEANERS[decimal_mark])) if _PATTERNS[decimal_mark].fullmatch(cell) else None


def plain_numbers(cells: Sequence[str], decimal_mark: str) -> Floats | None:
    """All at once, which is ten times quicker; None unless each is a bare finite number."""
    text = "\n".join(cells)
    if text.count("\n") >= len(cells) or re.search(f"[^0-9eE+\n{decimal_mark}-]", text):
        return None
    try:
        values = np.array(list(map(float, text.replace(",", ".").split("\n"))))
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def reads_two_ways(cell: str) -> bool:
    """Whether it is like 1,234: a little over one, or over a thousand."""
    point, comma = read_number(cell, "."), read_number(cell, ",")
    return point is not None and comma is not None and point != comma


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that reads as a number in only one way."""
    for cell in cells:
        marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    return None
