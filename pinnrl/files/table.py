"""The one loader of tables: finds the header among the rows, and reads columns as numbers, text or timestamps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.files.errors import FileError
from pinnrl.files.numbers import is_missing, is_number, plain_numbers, proven_mark, read_number, reads_two_ways
from pinnrl.files.sheets import Row, Sheet, is_value
from pinnrl.files.timestamps import day_comes_first, lacks_its_year, looks_dated, read_timestamp
from pinnrl.language.diagnostics import listed, suggest

Column = str | int  # a name, or a position from 1
_TOP_ROWS = 200


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[Row]
    separator: str

    def has(self, column: str) -> bool:
        return _fold(column) in map(_fold, self.header)

    def index(self, column: Column) -> int:
        if isinstance(column, int):
            width = max(len(row.cells) for row in self.rows)
            if not 1 <= column <= width:
                raise FileError(f"`{self.name}` has no column {column}", f"give a number from 1 to {width}")
            return column - 1
        found = [i for i, name in enumerate(self.header) if name == column]
        found = found or [i for i, name in enumerate(self.header) if _fold(name) == _fold(column)]
        if len(found) > 1:
            places = " and ".join(str(i + 1) for i in found)
            raise FileError(f"`{column}` could mean columns {places} of `{self.name}`", "give its number in `with`")
        if not found and not self.header:
            raise FileError(f"`{self.name}` has no header to find `{column}` in", "number the columns: `with t = 1`")
        if not found:
            cause = f"`{self.name}` has no column `{column}`; it has {listed(self.header[:40])}"
            raise FileError(cause, suggest(column, self.header, 'name the column, as in `with y = "Signal"`'))
        return found[0]

    def cells(self, column: Column) -> list[str]:
        index = self.index(column)
        return [row.cells[index] if index < len(row.cells) else "" for row in self.rows]

    def is_dated(self, column: Column) -> bool:
        first = next((cell for cell in self.cells(column) if not is_missing(cell)), "")
        return looks_dated(first) and not is_number(first)

    def numbers(self, column: Column, chosen: Indices) -> Floats:
        """The chosen rows' values, NaN where one is missing."""
        cells = self.cells(column)
        mark = self._decimal_mark(column, cells)
        if (plain := plain_numbers(cells, mark)) is not None:
            return plain[chosen]
        values = np.full(len(chosen), np.nan)
        for position, row in enumerate(chosen.tolist()):
            value = read_number(cells[row], mark)
            if value is not None and abs(value) < np.inf:
                values[position] = value
            elif value is None and is_number(cells[row]):
                raise self.fault(row, column, "has another decimal mark than the rest", "use one mark throughout")
            elif not is_missing(cells[row]):
                raise self.fault(row, column, "is not a number", "correct it, or write NA to leave the row out")
        return values

    def timestamps(self, column: Column) -> list[datetime | None]:
        cells = self.cells(column)
        day_first = day_comes_first(cells)
        if day_first is None:
            row = next(i for i, cell in enumerate(cells) if day_comes_first([cell]) is None)
            raise self.fault(row, column, "could have the day or the month first", "write dates as YYYY-MM-DD")
        stamps = [read_timestamp(cell, day_first) for cell in cells]
        for row, stamp in enumerate(stamps):
            if stamp is None and not is_missing(cells[row]):
                raise self.fault(row, column, "is not a timestamp like the others", "write YYYY-MM-DD hh:mm:ss")
            if stamp and lacks_its_year(cells[row], stamp):
                raise self.fault(row, column, "has no year", "write YYYY-MM-DD hh:mm:ss")
        return stamps

    def fault(self, row: int, column: Column, problem: str, fix: str) -> FileError:
        cell = self.cells(column)[row][:60]
        return FileError(f"`{self.name}`, line {self.rows[row].line}, column `{column}`: `{cell}` {problem}", fix)

    def _decimal_mark(self, column: Column, cells: list[str]) -> str:
        if mark := proven_mark(cells):
            return mark
        doubtful = next((row for row, cell in enumerate(cells) if reads_two_ways(cell)), None)
        if doubtful is None:
            return "."
        written = "," if "," in cells[doubtful] else "."
        elsewhere = proven_mark(cell for row in self.rows for cell in row.cells)
        usual = "," if self.separator == ";" else "."
        # 997 beside 1.232 suggests thousands; where every cell has the mark, only the separator speaks against it.
        has_hundreds = any(len(cell.lstrip("-")) == 3 and cell.lstrip("-").isdigit() for cell in cells)
        if elsewhere == written or (elsewhere is None and written == usual):
            return written
        if elsewhere and has_hundreds:
            return elsewhere
        if elsewhere is None and written == "." and not has_hundreds:
            return written
        problem = "could have a decimal mark or a thousands separator"
        raise self.fault(doubtful, column, problem, "save numbers with a decimal point and no thousands separators")


def find_table(sheets: Sequence[Sheet], name: str, title: str | None, wanted: Collection[str]) -> Table:
    """The table that has the wanted columns; titles and comments above it are passed over."""
    if title is not None:
        titles = [sheet.title for sheet in sheets]
        sheets = [sheet for sheet in sheets if _fold(sheet.title) == _fold(title)]
        if not sheets:
            raise FileError(f"`{name}` has no sheet `{title}`", suggest(title, titles, f"use one of {listed(titles)}"))
    folded = set(map(_fold, wanted))
    found = [(_named_header(sheet, folded), sheet) for sheet in sheets if sheet.rows]
    if not found:
        raise FileError(f"`{name}` is empty", "add the data")
    most = max(matches for (matches, _), _ in found)
    best = [(position, sheet) for (matches, position), sheet in found if matches == most]
    if len(best) > 1 and (most or not folded):
        cause = f"the data could be on any of the sheets {listed(sheet.title for _, sheet in best)} of `{name}`"
        raise FileError(cause, f'choose one: `from "{name}" sheet "{best[0][1].title}"`')
    position, sheet = best[0]
    return _below_header(sheet, position if most else _plain_header(sheet.rows), name)


def _named_header(sheet: Sheet, wanted: set[str]) -> tuple[int, int]:
    """How many wanted names the likeliest header row has, and its position."""
    scores = [
        (len(wanted.intersection(map(_fold, row.cells))), not row.is_comment, len(row.cells), -position)
        for position, row in enumerate(sheet.rows[:_TOP_ROWS])
    ]
    matches, _, _, position = max(scores)
    return matches, -position


def _plain_header(rows: list[Row]) -> int:
    """The position of the last row above the data, or -1."""
    counts = [0 if row.is_comment else sum(map(is_value, row.cells)) for row in rows[: 2 * _TOP_ROWS]]
    usual = sorted(counts[len(counts) // 2 :])[len(counts) // 4]
    first = next((i for i, count in enumerate(counts) if count >= max(usual, 1)), len(counts))
    # Rows with a gap or a fault just above are data too, and must not pass for a title.
    while first and (counts[first - 1] or all(map(is_missing, rows[first - 1].cells))):
        first -= 1
    return first - 1


def _below_header(sheet: Sheet, position: int, name: str) -> Table:
    header = sheet.rows[position].cells if position >= 0 else []
    rows = [row for row in sheet.rows[position + 1 :] if not row.is_comment and row.cells != header]
    if len(rows) > 1 < len(header) and not any(is_value(c) or c.startswith(("<", ">", "NA")) for c in rows[0].cells):
        rows = rows[1:]  # units, or a rule under the header
    if not rows:
        raise FileError(f"`{name}` has no rows of data", "add the data below the header")
    widths = [len(row.cells) for row in rows]
    usual = int(np.bincount(widths).argmax())
    if sheet.is_spaced:
        header = header if len(header) in (usual, max(widths)) else []
        fewest, most = usual * (usual > 2), usual
        fix = "write NA for a missing value and quote text with spaces, or separate the cells with commas"
    else:
        is_title = position >= 0 and (sheet.rows[position].is_comment or len(header) == 1 < usual)
        fewest, most = 0, len(header) if header and not is_title and sheet.separator else max(widths)
        fix = "with decimal commas, separate the cells by semicolons; otherwise name every column"
    for row, width in zip(rows, widths, strict=True):
        # A remark at the end of a row is harmless; a number there means that the columns have shifted.
        if width < fewest or (width > most and not row.cells[most].startswith("#") and is_value(row.cells[-1])):
            raise FileError(f"`{name}`, line {row.line}: {width} cells do not fit the table's columns", fix)
    return Table(name, header, rows, sheet.separator)
