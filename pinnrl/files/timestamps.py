"""Dates and clock times as people write them."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

from dateutil import parser

_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b", re.IGNORECASE)
_LOOKS_DATED = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d:\d\d|(?=.*\d)(?=.*{_MONTH.pattern})", re.IGNORECASE
)
_BEFORE_AN_OFFSET = re.compile(r"(UTC|GMT)(?=[+-]\d)")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2\d{2,4}")
_DAY_OF_CLOCK_TIMES = datetime(1904, 1, 1)


def looks_dated(cell: str) -> bool:
    return len(cell) < 60 and _LOOKS_DATED.search(cell) is not None


def day_comes_first(cells: Sequence[str]) -> bool | None:
    """How to read dates like 01/02/2024 in this column, or None where both orders fit it and differ."""
    dates = [match for cell in cells if (match := _DAY_AND_MONTH.match(cell))]
    if any(int(date[1]) > 12 or date[2] == "." for date in dates):
        return True
    if any(int(date[3]) > 12 for date in dates) or all(int(date[1]) == int(date[3]) for date in dates):
        return False
    return None


def read_timestamp(cell: str, day_first: bool) -> datetime | None:
    date = _DAY_AND_MONTH.match(cell)
    if not looks_dated(cell) or (date and int(date[3 if day_first else 1]) > 12):
        return None  # dateutil would swap day and month for this one row
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        pass
    cell = _BEFORE_AN_OFFSET.sub("", cell)  # dateutil reads UTC+1 as POSIX does, an hour behind
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone is only a warning
            return parser.parse(cell, dayfirst=day_first and bool(date), default=_DAY_OF_CLOCK_TIMES)
    except ValueError, OverflowError, RuntimeWarning:
        return None


def lacks_its_year(cell: str, stamp: datetime) -> bool:
    """Then neither a leap day nor the turn of a year can be known."""
    return stamp.year == _DAY_OF_CLOCK_TIMES.year and _MONTH.search(cell) is not None


def calendar_of(stamp: datetime) -> str:
    """Timestamps can be subtracted only if they are of one such kind."""
    if stamp.date() == _DAY_OF_CLOCK_TIMES.date():
        return "clock times without a date"
    return "timestamps with a time zone" if stamp.tzinfo else "timestamps without a time zone"


def seconds_of(stamp: datetime) -> float:
    return stamp.replace(tzinfo=stamp.tzinfo or UTC).timestamp()
