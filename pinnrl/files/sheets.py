"""Bytes -> rows of text cells, from a workbook or from text with any usual separator."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

lazy from bs4.dammit import UnicodeDammit
lazy from openpyxl import load_workbook

from pinnrl.files.errors import FileError
from pinnrl.files.numbers import is_number, reads_two_ways
from pinnrl.files.paths import MOST_DATA_BYTES
from pinnrl.files.timestamps import day_comes_first, looks_dated, read_timestamp

_WIDE_GAP = "  "
_SEPARATORS = ("\t", ";", ",", "|", " ", _WIDE_GAP)
_SPACED_CELLS = {
    " ": re.compile(r'"([^"]*)"|(\d[\d/.-]{5,9} \d\d?:\d\d\S*|\S+)'),
    _WIDE_GAP: re.compile(r'"([^"]*)"|(\S+(?: \S+)*)'),
}
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|%|//)\s*")  # but #DIV/0! is a cell
_SAMPLE_LINES = 300


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]  # without padding, and without empty cells at the end
    is_comment: bool = False


@dataclass(frozen=True)
class Sheet:
    title: str
    rows: list[Row]  # without the empty ones
    separator: str = ""

    @property
    def is_spaced(self) -> bool:
        return self.separator in _SPACED_CELLS


def is_value(cell: str) -> bool:
    return is_number(cell) or looks_dated(cell)


def read_sheets(content: bytes, name: str) -> list[Sheet]:
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, name)
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise FileError(f"`{name}` is neither text nor an .xlsx workbook", "save it as CSV in UTF-8, or as .xlsx")
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _fitness(lines, candidate))
        return [Sheet("", list(_split(lines, separator, strict=True)), separator)]
    except csv.Error as failure:
        raise FileError(f"`{name}` cannot be split into cells: {failure}", "look for an unclosed quote") from None


def _row(line: int, cells: Iterable[str]) -> Row | None:
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    if kept and (marker := _COMMENT.match(kept[0])):
        return Row(line, [kept[0][marker.end() :], *kept[1:]], is_comment=True)
    return Row(line, kept) if kept else None


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    if pattern := _SPACED_CELLS.get(separator):
        for number, line in enumerate(lines, 1):
            marker = _COMMENT.match(line)
            cells = [quoted or bare for quoted, bare in pattern.findall(line, marker.end() if marker else 0)]
            if cells:
                yield Row(number, cells, is_comment=bool(marker))
        return
    # A stray quote in a comment must not swallow the rows below it.
    padding = re.compile(rf'(?<=") +(?=[{separator}\n]|$)')
    lines = (line.replace('"', "") if _COMMENT.match(line) else padding.sub("", line) for line in lines)
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    for cells in reader:
        if row := _row(start, cells):
            yield row
        start = reader.line_num + 1


def _fitness(lines: list[str], separator: str) -> tuple[int, bool, int]:
    """The right separator leaves the most digits in cells that are values, under a header of the same width."""
    sample = [line.replace('"', "") if line.count('"') % 2 else line for line in lines[:_SAMPLE_LINES]]
    rows = list(_split(sample, separator))
    numbered = [n for n, line in enumerate(sample, 1) if re.search("[0-9]", line) and not _COMMENT.match(line)]
    # Only the later half counts, since title rows have digits too.
    body = [row for row in rows if numbered and row.line >= numbered[len(numbered) // 2] and not row.is_comment]
    if not body:
        return 0, False, max((len(row.cells) for row in rows), default=0) * (separator not in _SPACED_CELLS)
    digits = sum(sum(map(str.isdigit, cell)) for row in body for cell in row.cells if _is_one_value(cell))
    width = max(len(row.cells) for row in body)
    has_header = any(len(row.cells) == width and not any(map(is_value, row.cells)) for row in rows)
    return digits, has_header, int(width > 1)


def _is_one_value(cell: str) -> bool:
    return is_number(cell) or read_timestamp(cell, day_first=bool(day_comes_first([cell]))) is not None


def _read_workbook(content: bytes, name: str) -> list[Sheet]:
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_DATA_BYTES:
            raise FileError(f"`{name}` unpacks to more than {MOST_DATA_BYTES >> 20} MB", "use a smaller workbook")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            sheets = []
            for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs store wrong ones, which would cut rows off
                rows = (_row(n, map(_as_text, cells)) for n, cells in enumerate(sheet.iter_rows(values_only=True), 1))
                sheets.append(Sheet(sheet.title, [row for row in rows if row]))
            return sheets
    except FileError:
        raise
    except Exception:  # a damaged workbook fails in the zip, XML or openpyxl layer, each with its own exceptions
        raise FileError(f"`{name}` is not a readable .xlsx workbook", "save it again as .xlsx or CSV") from None


def _as_text(value: object) -> str:
    text = "" if value is None else str(value)
    return text + "0" if isinstance(value, float) and reads_two_ways(text) else text
