"""Syntax tree -> Problem, in two passes: each statement by itself, then how they fit together."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TypeVar

import sympy as sp

from pinnrl.files.paths import DataFolder
from pinnrl.language.diagnostics import Errors, SpecError, error, unsupported
from pinnrl.language.source import Source
from pinnrl.language.syntax import Node
from pinnrl.model.closed_form import substitute_solution, verify_solution
from pinnrl.model.data import DataFiles, Selection
from pinnrl.model.evolution import in_fields, lower_evolution
from pinnrl.model.expressions import Lowerer
from pinnrl.model.inputs import open_input, read_input
from pinnrl.model.namespace import Declaration, Namespace
from pinnrl.model.nodes import Record, jets_in, symbol
from pinnrl.model.points import too_many
from pinnrl.model.problem import MOST_OBSERVATIONS, FileUse, Output, Problem, Sensor, Variable
from pinnrl.model.sensors import OutputLowerer, check_noise, noise_scales
from pinnrl.model.solvable import check_solvable
from pinnrl.model.system import check_counts, lower_system
from pinnrl.model.variables import lower_axis, lower_parameter

T = TypeVar("T")
AnOutput = TypeVar("AnOutput", bound=Output)

_NOT_LOWERED = {
    **{word: f"`{word}`" for word in ("jump", "sample", "prior", "require", "claim", "per", "replicates")},
    **dict.fromkeys(["knots", "over"], "an unknown function (`knots`)"),
    "steady": "`initial steady`",
    "periodic": "`boundary periodic`",
    "random": "`at random`",
}


def lower(
    source: Source, statements: Sequence[Node], folder: DataFolder, plan: Callable[[Lowerer, Errors], T]
) -> tuple[Problem, T]:
    """`plan` lowers what is to be done with the problem, so that its errors are reported with the others."""
    errors = Errors()
    _refuse_later_features(statements, errors)
    names = Namespace(statements, errors)
    problem, lowerer, scales = _lower_statements(source, statements, names, DataFiles(folder, names), errors)
    planned = plan(lowerer, errors)
    errors.raise_any()
    with errors.collect():
        check_counts(lowerer, problem.system)
        _check_sensors(problem)
        problem = _eliminate_states(_close_time_axis(problem), names, errors)
    for sensor in problem.sensors:
        with errors.collect():
            check_noise(problem, sensor, scales[sensor.name])
    errors.raise_any()
    return problem, planned


def _refuse_later_features(statements: Sequence[Node], errors: Errors) -> None:
    for refusal in filter(None, map(_later_feature, statements)):
        errors.add(refusal)
    errors.raise_any()  # what remains of the spec would give misleading errors


def _later_feature(statement: Node) -> SpecError | None:
    if statement.kind == "parameter" and (arguments := statement.find("arguments")):
        return unsupported(arguments.span, _NOT_LOWERED["knots"])
    part = next((part for part in (statement, *statement) if part.kind in _NOT_LOWERED), None)
    return unsupported(part.span, _NOT_LOWERED[part.kind]) if part else None


def _lower_statements(
    source: Source, statements: Sequence[Node], names: Namespace, files: DataFiles, errors: Errors
) -> tuple[Problem, Lowerer, dict[str, Node]]:
    def each(kinds: Iterable[str], lower_one: Callable[[Declaration], T]) -> dict[str, T]:
        lowered = {}
        for declaration in (d for kind in kinds for d in names.of_kind(kind)):
            with errors.collect():
                lowered[declaration.name.text] = lower_one(declaration)
        return lowered

    def open_data(sensor: Declaration) -> Selection | None:
        has_file = sensor.statement.find("source")
        return files.select(sensor.statement, sensor.name.text, list(map(str, names.coordinates))) if has_file else None

    def lower_sensor(declaration: Declaration) -> tuple[Sensor, FileUse | None]:
        name = declaration.name.text
        if name not in scales:
            fix = f"add `noise {name} ~ normal(SD)`"
            errors.add(error(declaration.name.span, f"`{name}` has no noise model, which numeric analyses need", fix))
        if (scale := scales.get(name)) is None or name not in selections:
            lowerer.number(declaration.statement[1])
            raise SpecError
        return outputs.sensor(declaration.statement, scale, selections[name])

    opened = each(["input"], lambda declaration: open_input(files, names, declaration))
    selections = each(["sensor"], open_data)
    lowerer = Lowerer(names, {name: symbol(axis) for name, (_, axis) in opened.items()}, errors)
    axes = {axis.symbol: axis for axis in each(["time", "space"], lambda d: lower_axis(lowerer, d)).values()}
    parameters = each(["parameter"], lambda declaration: lower_parameter(lowerer, declaration))
    inputs = {}
    for name, (selection, axis) in opened.items():
        with errors.collect():
            inputs[Record(name)] = read_input(files, lowerer, selection, name, axis)
    system = lower_system(lowerer, statements, axes, errors)
    defining = system.solution or (*system.equations, *system.initial, *system.boundary)
    experiment = [c for c in names.coordinates_of(*(r.residual for r in defining)) if c not in names.axes]
    outputs = OutputLowerer(lowerer, axes, files, experiment)
    scales = noise_scales(lowerer, statements, errors)
    sensors = each(["sensor"], lower_sensor).values()
    quantities = each(["quantity"], lambda declaration: outputs.quantity(declaration.statement))
    titles = [statement for statement in statements if statement.kind == "title"]
    for surplus in titles[1:]:
        errors.add(error(surplus.span, "the spec has a title already", "make this a `note`"))
    for kind, example in (("parameter", "parameter k = 1"), ("sensor", "sensor y = exp(-k*t) at t = [1, 2]")):
        if not names.of_kind(kind):
            errors.add(
                error(source.span(), f"the spec has no {kind}, so there is nothing to audit", f"add `{example}`")
            )
    problem = Problem(
        source=source,
        statements=tuple(statements),
        title=titles[0][0].text if titles else PurePath(source.name).stem,
        notes=tuple(statement[0].text for statement in statements if statement.kind == "note"),
        time=axes.get(names.time),
        space=tuple(axes[axis] for axis in names.space if axis in axes),
        covariates=tuple(
            Variable(symbol(d.name.text), d.statement.unit, d.name.span) for d in names.of_kind("covariate")
        ),
        parameters=tuple(parameters.values()),
        constants=lowerer.constants(),
        system=system,
        evolution=None,
        sensors=tuple(sensor for sensor, _ in sensors),
        quantities=tuple(quantities.values()),
        records={record: rows for record, (rows, _) in inputs.items()},
        files=tuple(use for _, use in (*inputs.values(), *sensors) if use),
    )
    return problem, lowerer, {name: scale for name, scale in scales.items() if scale}


def _check_sensors(problem: Problem) -> None:
    if sum(sensor.size for sensor in problem.sensors) > MOST_OBSERVATIONS:
        raise too_many(problem.sensors[-1].span)
    measured = [sensor for sensor in problem.sensors if sensor.data is not None]
    for sensor in problem.sensors if measured else ():
        if sensor.data is None:
            cause = f"`{sensor.name}` has no data, although `{measured[0].name}` has"
            raise error(sensor.span, cause, "give every sensor a file or none; a prediction is a `quantity`")


def _close_time_axis(problem: Problem) -> Problem:
    time = problem.time
    if time is None or math.isfinite(time.upper):
        return problem
    outputs = (*problem.sensors, *problem.quantities)
    last = max((o.coordinates[time.symbol].max() for o in outputs if time.symbol in o.coordinates), default=-math.inf)
    return replace(problem, time=replace(time, upper=float(last) if last > time.lower else max(time.lower, 0) + 1))


def _eliminate_states(problem: Problem, names: Namespace, errors: Errors) -> Problem:
    """Writes the outputs in terms of the closed form, or of what the solver gives."""

    def rewritten(rewrite: Callable[[Output], sp.Expr]) -> Problem:
        def each(outputs: tuple[AnOutput, ...]) -> tuple[AnOutput, ...]:
            return tuple(replace(output, expression=rewrite(output)) for output in outputs)

        return replace(problem, sensors=each(problem.sensors), quantities=each(problem.quantities))

    if problem.system.solution:
        verify_solution(names, problem)
        return rewritten(lambda output: substitute_solution(names, problem.system.solution, output.expression))
    if not names.state_axes:
        return problem
    evolution = lower_evolution(names, problem.system, problem.axes, errors)
    errors.raise_any()
    check_solvable(problem, evolution)
    problem = rewritten(lambda output: in_fields(names, evolution, output.expression, output.span))
    is_used = jets_in(*(output.expression for output in (*problem.sensors, *problem.quantities)))
    return replace(problem, evolution=evolution if is_used else None)
