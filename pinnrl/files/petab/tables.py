"""Reads the files of a problem. The petab library never gets a path from them, since it would follow a URL."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from petab.v1 import C
from petab.v1.lint import is_valid_identifier
from petab.v1.yaml import load_yaml, validate_yaml_syntax

from pinnrl.files.errors import FileError
from pinnrl.files.paths import MOST_SPEC_BYTES, DataFolder, read_bytes
from pinnrl.files.petab.formula import Formula, named, number

_URL = re.compile(r"[A-Za-z][\w+.-]+://")


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, str]
    place: str  # the file and the line

    def text(self, column: str) -> str:
        """Empty where the cell is, or says NaN."""
        cell = self.cells.get(column, "")
        return "" if cell.lower() == "nan" else cell

    def fault(self, column: str, fault: str, fix: str) -> FileError:
        return FileError(f"{self.place}: {column} `{self.cells.get(column, '')[:80]}` {fault}", fix)

    def number(self, column: str) -> float:
        if (value := _float(self.text(column))) is None:
            raise self.fault(column, "is not a number", "write a number, with a decimal point")
        return value

    def choice(self, column: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        if (chosen := self.text(column) or choices[0]) not in choices:
            raise self.fault(column, "cannot be carried over", f"use one of {', '.join(choices)}")
        return chosen

    def values(self, column: str) -> list[Formula]:
        """Numbers and identifiers, between semicolons."""
        values = []
        for item in map(str.strip, self.text(column).split(C.PARAMETER_SEPARATOR) if self.text(column) else []):
            if (value := _float(item)) is None and not is_valid_identifier(item):
                raise self.fault(column, "holds neither a number nor an identifier", "put formulas in the model")
            values.append(named(item) if value is None else number(value))
        return values


@dataclass(frozen=True)
class Tables:
    model: bytes
    model_name: str
    parameters: dict[str, Row]
    conditions: dict[str, Row]
    observables: dict[str, Row]
    measurements: list[Row]


def _float(text: str) -> float | None:
    try:
        return None if "_" in text or math.isnan(value := float(text)) else value
    except ValueError:
        return None


def read_tables(path: Path, data_root: Path | None) -> Tables:
    index, folder = _read_index(path), DataFolder(path.parent, data_root)
    problem = index[C.PROBLEMS][0]

    def read(name: str) -> bytes:
        if _URL.match(name):
            raise FileError(f"`{name}` is a URL, and nothing is downloaded", "save the file beside the problem")
        try:
            return folder.read(name)
        except FileError as failure:
            raise FileError(*(text.replace("the spec", "the problem") for text in failure.args)) from None

    def rows(names: str | list[str], *required: str) -> list[Row]:
        files = [names] if isinstance(names, str) else names
        return [row for name in files for row in _rows(read(name), name, required)]

    model = problem[C.SBML_FILES][0]
    measured = C.OBSERVABLE_ID, C.SIMULATION_CONDITION_ID, C.TIME, C.MEASUREMENT
    observed = C.OBSERVABLE_ID, C.OBSERVABLE_FORMULA, C.NOISE_FORMULA
    return Tables(
        read(model),
        model,
        _by_id(rows(index[C.PARAMETER_FILE], C.PARAMETER_ID, C.ESTIMATE), C.PARAMETER_ID),
        _by_id(rows(problem[C.CONDITION_FILES], C.CONDITION_ID), C.CONDITION_ID),
        _by_id(rows(problem.get(C.OBSERVABLE_FILES, []), *observed), C.OBSERVABLE_ID),
        rows(problem[C.MEASUREMENT_FILES], *measured),
    )


def _read_index(path: Path) -> dict[str, Any]:
    content = read_bytes(path, str(path), MOST_SPEC_BYTES)
    not_a_problem = f"`{path}` is not the YAML file of a PEtab problem"
    fix = "give the file that lists the model and the tables"
    if len(re.findall(rb"\*\w", content)) > 20:  # aliases of aliases grow without bound
        raise FileError(f"{not_a_problem}, or has too many aliases", fix)
    try:
        index = load_yaml(path.resolve())
        version = str(index[C.FORMAT_VERSION])
    except Exception:
        raise FileError(not_a_problem, fix) from None
    if version.partition(".")[0] != "1":
        raise FileError(f"`{path}` has PEtab version {version[:20]}", "export the problem as version 1")
    try:
        validate_yaml_syntax(index | {C.FORMAT_VERSION: 1})
    except Exception as failure:
        raise FileError(f"{not_a_problem}: {str(failure).splitlines()[0][:200]}", "correct that entry") from None
    if index.get("extensions"):
        raise FileError(f"`{path}` uses PEtab extensions", "remove them if the likelihood does not need them")
    if len(index[C.PROBLEMS]) != 1 or len(index[C.PROBLEMS][0][C.SBML_FILES]) != 1:
        raise FileError(f"`{path}` does not have exactly one model", "give each model a problem of its own")
    return index


def _rows(content: bytes, name: str, required: Sequence[str]) -> list[Row]:
    """Every cell stays text, so that an identifier such as `NA` is not taken for a gap."""
    text = io.StringIO(content.decode("utf-8-sig", errors="replace").lstrip("\r\n"))
    try:
        table = pd.read_csv(text, sep="\t", header=None, dtype=str, na_filter=False, skip_blank_lines=False)
    except ValueError as failure:
        raise FileError(f"`{name}` is not a table: {str(failure).strip()}", "separate its cells with tabs") from None
    header, *lines = ([cell.strip() for cell in line] for line in table.fillna("").to_numpy().tolist())
    for column in (column for column in required if column not in header):
        raise FileError(f"`{name}` has no column `{column}`", "add it, and separate the cells with tabs")
    for column in (column for column in header if column and header.count(column) > 1):
        raise FileError(f"`{name}` has the column `{column}` twice", "remove one of the two")
    numbered = ((place, line) for place, line in enumerate(lines, 2) if any(line))
    return [Row(dict(zip(header, line, strict=True)), f"`{name}`, line {place}") for place, line in numbered]


def _by_id(rows: list[Row], column: str) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        if not is_valid_identifier(row.cells[column]):
            raise row.fault(column, "is not an identifier", "use letters, digits and underscores")
        if found.setdefault(row.cells[column], row).cells != row.cells:
            raise row.fault(column, "is defined twice", "remove one of the two")
    return found
