"""Lowers sensors with their noise and data, and quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import Errors, error, listed, suggest, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.data import DataFiles, Selection, located
from pinnrl.model.expressions import Lowerer
from pinnrl.model.nodes import ColumnValue, jets_in, symbol, symbols_in
from pinnrl.model.outputs import Output, Sensor
from pinnrl.model.points import lies_outside, lower_at, outside, too_many
from pinnrl.model.problem import MOST_OBSERVATIONS, FileUse, Problem
from pinnrl.model.program import evaluate
from pinnrl.model.symbols import Axis

_LATER_FAMILIES = ("lognormal", "log_laplace", "student", "laplace", "poisson", "negative_binomial", "binomial")


def noise_scales(lowerer: Lowerer, statements: Sequence[Node], errors: Errors) -> dict[str, Node | None]:
    """The `sd` of each sensor that has a `noise` line; None where that line is wrong."""
    sensors = [declaration.name.text for declaration in lowerer.names.of_kind("sensor")]
    scales: dict[str, Node | None] = {}
    for names, family in (statement for statement in statements if statement.kind == "noise"):
        scale = None
        with errors.collect():
            scale = _normal_scale(family)
        for name in names:
            if name.text not in sensors:
                fix = suggest(name.text, sensors, f"name a sensor: {listed(sensors)}")
                errors.add(error(name.span, f"`{name.text}` is not a sensor", fix))
            elif name.text in scales:
                errors.add(error(name.span, f"`{name.text}` has a noise model already", "remove one of the two"))
            scales[name.text] = scale
    return scales


def _normal_scale(family: Node) -> Node:
    name = family[0] if family.kind == "call" else family
    if name.text in _LATER_FAMILIES:
        raise unsupported(name.span, f"`{name.text}` noise", "use `normal(sd)`; `sd` may depend on the signal")
    if name.kind != "name" or name.text != "normal":
        fix = suggest(name.text, ["normal", *_LATER_FAMILIES], "write `normal(sd)`")
        raise error(name.span, f"`{name.span.text}` is not a noise family", fix)
    options = {part[0].text: part for part in family.children[1:] if part.kind == "keyword"}
    for option in options.keys() & {"tau", "covariance"}:
        raise unsupported(options[option].span, f"correlated noise (`{option}`)")
    if len(family.children) != 2 or options.keys() - {"sd"}:
        raise error(family.span, "`normal` takes one argument, the standard deviation", "write it like `normal(0.01)`")
    return options["sd"][1] if options else family[1]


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
        return Output(symbol(name.text), statement.unit, name.span, expression, coordinates, 1)

    def sensor(self, statement: Node, scale: Node | None, selection: Selection | None) -> tuple[Sensor, FileUse | None]:
        names, name = self.lowerer.names, statement[0]
        expression = self._expression(statement, "a sensor")
        sd, columns, continuous = sp.S.One, [], tuple[sp.Symbol, ...]()
        if scale:
            columns = sorted((s for s in symbols_in(self.lowerer.number(scale)) if isinstance(s, ColumnValue)), key=str)
            allowed = [*names.constants, *names.coordinates, symbol(name.text), *(columns if selection else ())]
            sd = self.lowerer.within(scale, allowed, f"the noise of `{name.text}`")
        coordinates = lower_at(self.lowerer, statement.find("at"), self.axes)
        missing = [c for c in self._needed(expression, sd) if c not in coordinates]
        if selection:
            values, use = self._read(selection, coordinates, missing, columns)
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
        return Sensor(*output, sd, known, data, continuous), use

    def _expression(self, statement: Node, what: str) -> sp.Expr:
        names = self.lowerer.names
        return self.lowerer.within(statement[1], [*names.constants, *names.coordinates], what, states=True)

    def _needed(self, *expressions: sp.Expr) -> list[sp.Symbol]:
        return self.lowerer.names.coordinates_of(*expressions, *(self.experiment if jets_in(*expressions) else ()))

    def _read(
        self, selection: Selection, fixed: dict[sp.Symbol, Floats], missing: list[sp.Symbol], columns: list[sp.Symbol]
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


def check_noise(problem: Problem, sensor: Sensor, scale: Node) -> None:
    """A noise scale that depends on the signal can be checked only after solving."""
    if sensor.noise_sd.has(sensor.symbol):
        return
    values = {**problem.values_at(problem.nominal), **sensor.coordinates, **sensor.columns}
    sd = np.broadcast_to(evaluate(sensor.noise_sd, values), sensor.size)
    if (faulty := ~((sd > 0) & np.isfinite(sd))).any():
        row = int(faulty.argmax())
        place = "".join(f", {name} = {column[row]:g}" for name, column in sensor.coordinates.items())
        cause = f"the noise's standard deviation must be positive, but is {sd[row]:g} for `{sensor.name}`{place}"
        raise error(scale.span, cause, "give the size of the measurement error, or estimate it as a parameter")
