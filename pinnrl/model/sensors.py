"""Lowers sensors with their noise and data, and quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices
from pinnrl.language.diagnostics import error
from pinnrl.language.syntax import Node
from pinnrl.model.data import DataFiles, Selection, located
from pinnrl.model.expressions import Lowerer
from pinnrl.model.families import check_levels
from pinnrl.model.nodes import ColumnValue, jets_in, symbol, symbols_in
from pinnrl.model.noise import MEANINGS, SIGNATURES, arguments_of, family_name
from pinnrl.model.outputs import UNIT_NOISE, Noise, Output, Sensor
from pinnrl.model.points import lies_outside, lower_at, lower_random, outside, too_many, whole_count
from pinnrl.model.problem import MOST_OBSERVATIONS, FileUse
from pinnrl.model.symbols import Axis


@dataclass(frozen=True)
class OutputLowerer:
    lowerer: Lowerer
    axes: Mapping[sp.Symbol, Axis]
    files: DataFiles
    experiment: Sequence[sp.Symbol]  # the covariates that the states depend on

    def quantity(self, statement: Node) -> Output:
        name, expression = statement[0], self._expression(statement, "a quantity")
        coordinates = lower_at(self.lowerer, statement.find("at"), self.axes)
        if any(len(values) > 1 for values in coordinates.values()):
            raise error(statement[2].span, "a quantity is a prediction at one point", "write a quantity for each point")
        for missing in (c for c in self._needed(expression) if c not in coordinates):
            raise error(name.span, f"`{name.text}` depends on `{missing}`", f"say where: `at {missing} = …`")
        for covariate, values in coordinates.items():
            check_levels(self.lowerer.names.families.values(), covariate, values, statement[2].span)
        return Output(symbol(name.text), statement.unit, name.span, expression, coordinates, 1)

    def sensor(
        self, statement: Node, family: Node | None, selection: Selection | None
    ) -> tuple[Sensor, FileUse | None]:
        names, name = self.lowerer.names, statement[0]
        expression, continuous = self._expression(statement, "a sensor"), tuple[sp.Symbol, ...]()
        noise = self._noise(family, name.text, has_file=bool(selection)) if family else UNIT_NOISE
        columns = sorted((s for s in symbols_in(*noise.arguments.values()) if isinstance(s, ColumnValue)), key=str)
        coordinates = lower_at(self.lowerer, statement.find("at"), self.axes)
        if random := statement.find("random"):
            if selection:
                raise error(random.span, "the file's rows give the points, so none are drawn", "remove `at random`")
            coordinates = lower_random(random, self.axes, name.text)
        timing = [names.time] if "tau" in noise.arguments else []
        missing = [c for c in self._needed(expression, *noise.arguments.values(), *timing) if c not in coordinates]
        if selection:
            values, use = self._read(selection, coordinates, missing, columns, noise.family)
            coordinates = {c: values[c] for c in names.coordinates if c in values}
            size, data, known = use.rows, values[symbol(name.text)], {column: values[column] for column in columns}
        else:
            for covariate in (c for c in missing if c not in names.axes):
                fix = f'say where it is measured, with `at {covariate} = […]` or `from "file.csv"`'
                raise error(
                    name.span, f"`{name.text}` depends on the covariate `{covariate}`, which has no values", fix
                )
            continuous = tuple(missing)
            size, data, known, use = max(map(len, coordinates.values()), default=1), None, {}, None
        output = symbol(name.text), statement.unit, name.span, expression, coordinates, size
        replicates = _replicates(statement, size)
        return Sensor(*output, noise, known, data, continuous, replicates=replicates, is_random=bool(random)), use

    def _noise(self, family: Node, own: str, has_file: bool) -> Noise:
        names, nodes, arguments = self.lowerer.names, arguments_of(family), {}
        if file := nodes.get("covariance"):
            return Noise("normal", {}, self.files.covariance(file))
        if "tau" in nodes and names.time is None:
            raise error(nodes["tau"].span, "`tau` is a correlation in time, and there is no time axis", "add `time t`")
        for key, node in nodes.items():
            columns = [s for s in symbols_in(self.lowerer.number(node)) if isinstance(s, ColumnValue) and has_file]
            allowed = {*names.constants, *names.coordinates, symbol(own), *columns}
            # A correlation time holds for a whole series, and a count's range cannot be differentiated.
            barred = {"tau": {names.time, symbol(own)}, "n": {*names.parameters, symbol(own)}}.get(key)
            what = f"the {MEANINGS[key] if barred else 'noise'} of `{own}`"
            arguments[key] = self.lowerer.within(node, allowed - (barred or set()), what)
        return Noise(family_name(family).text, arguments)

    def _expression(self, statement: Node, what: str) -> sp.Expr:
        names = self.lowerer.names
        return self.lowerer.within(statement[1], [*names.constants, *names.coordinates], what, states=True)

    def _needed(self, *expressions: sp.Expr) -> list[sp.Symbol]:
        return self.lowerer.names.coordinates_of(*expressions, *(self.experiment if jets_in(*expressions) else ()))

    def _read(
        self,
        selection: Selection,
        fixed: dict[sp.Symbol, Floats],
        missing: list[sp.Symbol],
        columns: list[sp.Symbol],
        family: str,
    ) -> tuple[dict[sp.Symbol, Floats], FileUse]:
        own, coordinates = selection.statement[0].text, self.lowerer.names.coordinates
        for coordinate, given in fixed.items():
            if len(given) > 1 or coordinate.name in selection.columns:
                cause = "with a file, `at` gives a single value to each coordinate that has no column"
                raise error(selection.statement[2].span, cause, "let the file's rows give the points")
        needed = [c.name for c in coordinates if c in missing or c.name in selection.columns]
        optional = [c.name for c in coordinates if c not in fixed and c.name not in needed]
        extract = self.files.extract(selection, self.lowerer, own, needed, optional)
        if extract.use.rows > MOST_OBSERVATIONS:
            raise too_many(selection.clause.span)
        check_measurements(selection, own, extract.values[own], extract.rows, family)
        values = {symbol(name): column for name, column in extract.values.items()}
        for name in needed:
            axis = self.axes.get(symbol(name))
            if (beyond := outside(values[symbol(name)], axis)).any():
                with located(selection.span_of(name)):
                    row, fix = int(extract.rows[beyond.argmax()]), "widen the axis, or leave such rows out with `where`"
                    raise selection.table.fault(row, selection.column(name), lies_outside(axis), fix)
        for column in columns:
            with located(selection.clause[0].span):
                values[column] = selection.table.numbers(column.name, extract.rows)
                if (faulty := np.isnan(values[column])).any():
                    row, fix = int(extract.rows[faulty.argmax()]), "fill it in, or leave the row out with `where`"
                    raise selection.table.fault(row, column.name, "is missing, and the noise needs it", fix)
        return values | {c: np.repeat(point, extract.use.rows) for c, point in fixed.items()}, extract.use


def check_measurements(selection: Selection, name: str, values: Floats, rows: Indices, family: str) -> None:
    measures = SIGNATURES[family].measures
    if measures == "positive":
        faulty, fault = values <= 0, f"is not positive, as `{family}` noise needs"
        fix = "use a family that allows it, such as `normal`, or leave the row out with `where`"
    elif measures == "count":
        faulty, fault = (values < 0) | (values != values.round()), f"is not a count, as `{family}` noise needs"
        fix = "give the whole numbers that were counted, and scale the sensor's formula instead"
    else:
        return
    if faulty.any():
        with located(selection.span_of(name)):
            raise selection.table.fault(int(rows[faulty.argmax()]), selection.column(name), fault, fix)


def _replicates(statement: Node, size: int) -> int:
    clause = statement.find("replicates")
    if clause and statement.find("source"):
        cause = "`replicates` plans repeats, but a file lists what was measured"
        raise error(clause.span, cause, "give each replicate a row of its own; for means, divide the noise by sqrt(N)")
    count = whole_count(clause[0], "replicates") if clause else 1
    if clause and count * size > MOST_OBSERVATIONS:
        raise too_many(clause.span)
    return count
