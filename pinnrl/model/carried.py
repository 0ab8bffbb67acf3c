"""The data that a report carries: the values that each statement took from its file, and nothing else of that file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from pinnrl.files.paths import DataFolder
from pinnrl.files.sheets import Row
from pinnrl.files.table import Table
from pinnrl.language.diagnostics import error
from pinnrl.language.syntax import Node
from pinnrl.model.data import DataFiles, Extract, Selection
from pinnrl.model.expressions import Lowerer
from pinnrl.model.namespace import Namespace
from pinnrl.model.outputs import Covariance, Sensor
from pinnrl.model.problem import FileUse

Carried = Mapping[str, Mapping[str, Any]]  # "tables" by the name of their statement, "matrices" by that of their file


class RecordedFiles(DataFiles):
    def __init__(self, folder: DataFolder, names: Namespace) -> None:
        super().__init__(folder, names)
        self._tables: dict[str, dict[str, Any]] = {}

    def extract(
        self, selection: Selection, lowerer: Lowerer, own: str, needed: Sequence[str], optional: Sequence[str] = ()
    ) -> Extract:
        found = super().extract(selection, lowerer, own, needed, optional)
        mapped = [name for name in found.values if name in selection.columns]
        self._tables[_name_of(selection.statement)] = {
            "use": asdict(found.use),
            "mapped": mapped,
            "columns": found.values,
        }
        return found

    def carried(self, sensors: Sequence[Sensor]) -> Carried:
        tables = {name: {**table, "noise": {}} for name, table in self._tables.items()}
        for sensor in (sensor for sensor in sensors if sensor.columns):
            tables[sensor.name]["noise"] = {column.name: values for column, values in sensor.columns.items()}
        matrices = {own.file: asdict(own) for sensor in sensors if (own := sensor.noise.covariance)}
        return {"tables": tables, "matrices": matrices}


class CarriedFiles(RecordedFiles):
    """It opens no file."""

    def __init__(self, carried: Carried, names: Namespace) -> None:
        self._carried, self._names, self._stamps, self._covariances, self._tables = carried, names, {}, {}, {}

    def select(self, statement: Node, own: str, allowed: Collection[str]) -> Selection:
        clause = statement.find("source")
        assert clause is not None
        stored = self._stored("tables", _name_of(statement), clause)
        # A column that `with` named gets a name of its own, since the noise may use another of the same.
        headings = {name: f"with {name}" for name in stored["mapped"]}
        columns = {headings.get(name, name): values for name, values in stored["columns"].items()} | stored["noise"]
        rows = [
            Row(line, [f"{value:.17e}" for value in cells])
            for line, cells in enumerate(zip(*columns.values(), strict=True), 1)
        ]
        table = Table(clause[0].text, list(columns), rows, ",")
        return Selection(statement, replace(clause, children=clause.children[:1]), table, dict(headings), "")

    def extract(
        self, selection: Selection, lowerer: Lowerer, own: str, needed: Sequence[str], optional: Sequence[str] = ()
    ) -> Extract:
        found, name = super().extract(selection, lowerer, own, needed, optional), _name_of(selection.statement)
        stated = self._carried["tables"][name]["use"]
        use = FileUse(
            found.use.statement, found.use.file, str(stated["sha256"]), found.use.rows, int(stated["left_out"])
        )
        self._tables[name]["use"] = asdict(use)
        return replace(found, use=use)

    def covariance(self, file: Node) -> Covariance:
        if file not in self._covariances:
            stored = self._stored("matrices", file.text, file)
            self._covariances[file] = Covariance(file.text, str(stored["sha256"]), np.array(stored["root"], float))
        return self._covariances[file]

    def _stored(self, kind: str, name: str, node: Node) -> Mapping[str, Any]:
        if name not in self._carried[kind]:
            raise error(node.span, "the report does not carry these data", "ask its author for an unaltered report")
        return self._carried[kind][name]


def _name_of(statement: Node) -> str:
    return next(part.text for part in statement[0].walk() if part.kind == "name")
