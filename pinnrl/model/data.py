"""Lowers `from FILE with … where …` to columns of numbers."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Any

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.files.errors import FileError
from pinnrl.files.numbers import is_missing
from pinnrl.files.paths import DataFolder
from pinnrl.files.sheets import Sheet, read_sheets
from pinnrl.files.table import Column, Table, find_table
from pinnrl.files.timestamps import (
    calendar_of,
    day_comes_first,
    lacks_its_year,
    looks_dated,
    read_timestamp,
    seconds_of,
)
from pinnrl.language.diagnostics import error, listed, suggest
from pinnrl.language.source import Span
from pinnrl.language.syntax import Node
from pinnrl.model.covariance import covariance_root
from pinnrl.model.expressions import Lowerer
from pinnrl.model.namespace import Namespace
from pinnrl.model.outputs import Covariance
from pinnrl.model.problem import FileUse

_SECONDS = {
    **dict.fromkeys(["ms", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hr", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
    **dict.fromkeys(["wk", "week"], 7 * 86400.0),
    **dict.fromkeys(["a", "y", "yr", "year"], 365.25 * 86400.0),
}
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt},
    **{"<=": operator.le, ">": operator.gt, ">=": operator.ge},
}


@contextmanager
def located(span: Span) -> Iterator[None]:
    try:
        yield
    except FileError as failure:
        raise error(span, failure.cause, failure.fix) from None


@dataclass(frozen=True)
class Selection:
    """One statement's table, and which of its columns each name means."""

    statement: Node
    clause: Node
    table: Table
    columns: dict[str, Column]
    sha256: str

    def column(self, name: str) -> Column:
        return self.columns.get(name, name)

    def has(self, name: str) -> bool:
        return name in self.columns or self.table.has(name)

    def span_of(self, name: str) -> Span:
        mapped = (entry[1].span for entry in self.clause.find("columns") or () if entry[0].text == name)
        return next(mapped, self.clause[0].span)


@dataclass(frozen=True)
class Extract:
    values: dict[str, Floats]
    rows: Indices  # positions in the table
    use: FileUse


class DataFiles:
    """The spec's data files, each read once; timestamps count from the earliest in any of them."""

    def __init__(self, folder: DataFolder, names: Namespace) -> None:
        self._folder, self._names = folder, names
        self._files: dict[str, tuple[list[Sheet], str]] = {}
        self._stamps: dict[Node, Floats] = {}
        self._covariances: dict[Node, Covariance] = {}
        self._calendar = ""

    def select(self, statement: Node, own: str, allowed: Collection[str]) -> Selection:
        """Opens a statement's file. Every statement's is opened before any is read, to find the earliest timestamp."""
        clause = statement.find("source")
        assert clause is not None
        name, sheet, where = clause[0].text, clause.find("sheet"), clause.find("where")
        columns = _mapping(clause.find("columns"), [own, *allowed])
        wanted = [column for key in [own, *allowed] if isinstance(column := columns.get(key, key), str)]
        wanted += [part[0].text for part in (where.walk() if where else ()) if part.kind == "comparison"]
        with located(clause[0].span):
            sheets, digest = self._open(name)
            table = find_table(sheets, name, sheet[0].text if sheet else None, wanted)
        selection = Selection(statement, clause, table, columns, digest)
        time = str(self._names.time)
        with located(selection.span_of(time)):
            if time in allowed and selection.has(time) and table.is_dated(selection.column(time)):
                self._stamps[statement] = self._seconds(table.timestamps(selection.column(time)), selection)
        return selection

    def extract(
        self, selection: Selection, lowerer: Lowerer, own: str, needed: Sequence[str], optional: Sequence[str] = ()
    ) -> Extract:
        """The rows that pass `where` and have a value. `optional` columns are read if they hold only numbers."""
        table, where = selection.table, selection.clause.find("where")
        chosen = np.arange(len(table.rows))
        if where:
            chosen = chosen[_passes(where[0], table, chosen, lowerer)]
            if not len(chosen):
                raise error(where.span, f"no row of `{table.name}` meets this condition", "compare it with the file")
        measured = self._numbers(selection, own, chosen)
        rows = chosen[~np.isnan(measured)]
        values = {name: self._numbers(selection, name, rows) for name in needed}
        complete = reduce(operator.and_, (~np.isnan(column) for column in values.values()), np.full(len(rows), True))
        if not complete.any():
            cause = f"`{table.name}` has no row with a value for {listed([own, *needed])}"
            raise error(selection.span_of(own), cause, "check the columns")
        values = {name: column[complete] for name, column in {**values, own: measured[~np.isnan(measured)]}.items()}
        rows = rows[complete]
        for name in filter(selection.has, optional):
            with suppress(FileError):
                if not np.isnan(column := self._read(selection, name, rows)).any():
                    values[name] = column
        return Extract(values, rows, FileUse(own, table.name, selection.sha256, len(rows), len(chosen) - len(rows)))

    def covariance(self, file: Node) -> Covariance:
        """The sensors of one `noise` line get the same object."""
        if file not in self._covariances:
            with located(file.span):
                sheets, digest = self._open(file.text)
                self._covariances[file] = Covariance(file.text, digest, covariance_root(sheets[0], file.text))
        return self._covariances[file]

    def _open(self, name: str) -> tuple[list[Sheet], str]:
        if name not in self._files:
            content = self._folder.read(name)
            self._files[name] = read_sheets(content, name), self._folder.digests[name]
        return self._files[name]

    def _numbers(self, selection: Selection, name: str, rows: Indices) -> Floats:
        with located(selection.span_of(name)):
            return self._read(selection, name, rows)

    def _read(self, selection: Selection, name: str, rows: Indices) -> Floats:
        table, column = selection.table, selection.column(name)
        if name != str(self._names.time):
            return table.numbers(column, rows)
        axis = self._names.of_kind("time")[0].statement
        seconds = _SECONDS.get(unit := axis.unit.strip().lower()) or _SECONDS.get(unit.removesuffix("s"))
        if selection.statement not in self._stamps:
            times = table.numbers(column, rows)
            if (
                seconds == _SECONDS["d"]
                and not axis.find("within")
                and len(rows)
                and np.all(np.abs(times - 45_000) < 15_000)
            ):
                fix = "format the column as dates, or give the time axis a range if these are days"
                raise table.fault(int(rows[0]), column, "looks like a spreadsheet's serial number for a date", fix)
            return times
        if seconds is None:
            cause = f"`{table.name}` has timestamps, so the time axis needs a known unit"
            raise FileError(cause, 'end the `time` line in `unit "h"`, or "ms", "s", "min", "d", "week" or "year"')
        origin = min(np.nanmin(stamps) for stamps in self._stamps.values())
        return (self._stamps[selection.statement][rows] - origin) / seconds

    def _seconds(self, stamps: list[datetime | None], selection: Selection) -> Floats:
        name = selection.table.name
        kinds = sorted({calendar_of(stamp) for stamp in stamps if stamp} | ({self._calendar} - {""}))
        if len(kinds) > 1:
            raise FileError(f"with `{name}`, the data mix {' and '.join(kinds)}", "write all timestamps alike")
        self._calendar = kinds[0]
        seconds = np.array([seconds_of(stamp) if stamp else np.nan for stamp in stamps])
        if "clock" in self._calendar and (np.diff(seconds[~np.isnan(seconds)]) < -43200).any():
            raise FileError(f"the clock times in `{name}` seem to pass midnight", "add the date to each")
        return seconds


def _mapping(clause: Node | None, allowed: Sequence[str]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, column in clause or ():
        if name.text not in allowed:
            fix = suggest(name.text, allowed, f"`with` names a column for one of {listed(allowed)}")
            raise error(name.span, f"no column is read for `{name.text}`", fix)
        if name.text in columns:
            raise error(name.span, f"`{name.text}` is given twice", "remove one of the two")
        if column.kind == "number" and not (column.text.isdigit() and len(column.text) < 9):
            raise error(column.span, "a column's number is a whole number from 1", "quote it if it is a name")
        columns[name.text] = column.text if column.kind == "string" else int(column.text)
    return columns


def _passes(node: Node, table: Table, rows: Indices, lowerer: Lowerer) -> Mask:
    """Later conditions see only the rows that earlier ones leave open, so those may hold text."""
    if node.kind == "group":
        return _passes(node[0], table, rows, lowerer)
    if node.kind in ("any", "all"):
        undecided = node.kind == "all"
        result = np.full(len(rows), undecided)
        for part in node:
            still = result == undecided
            result[still] = _passes(part, table, rows[still], lowerer)
        return result
    if node.kind != "comparison" or len(node.children) != 3 or node[0].kind not in ("string", "name"):
        raise error(node.span, "`where` compares a column with a value", 'write it like `where "Time" > 0`')
    column, relation, value = node[0].text, _RELATIONS[node[1].text], node[2]
    with located(node[0].span):
        if value.kind != "string":
            numbers = table.numbers(column, rows)
            return relation(numbers, lowerer.constant(value, "a `where` condition")) & ~np.isnan(numbers)
        if table.is_dated(column) and looks_dated(value.text):
            day_first = day_comes_first([*table.cells(column), value.text])
            if (
                day_first is None
                or not (moment := read_timestamp(value.text, day_first))
                or lacks_its_year(value.text, moment)
            ):
                raise error(value.span, f"`{value.text}` is no clear date in this column", "write it as YYYY-MM-DD")
            stamps = table.timestamps(column)
            known = [stamps[row] for row in rows]
            return np.array([bool(s and relation(seconds_of(s), seconds_of(moment))) for s in known], dtype=bool)
        cells = table.cells(column)
        spelt = str if value.text in cells else str.casefold
        matches = [relation(spelt(cells[row]), spelt(value.text)) for row in rows]
        return np.array(matches, dtype=bool) & np.array([not is_missing(cells[row]) for row in rows], dtype=bool)
