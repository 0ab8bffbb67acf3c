"""Fills in what a spec leaves generic with values that are special in no way, so that a rank can be computed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import SpecError
from pinnrl.model.calculus import derivative
from pinnrl.model.gaps import without_boundary, without_initial
from pinnrl.model.nodes import Signal, subexpressions, symbol, symbols_in
from pinnrl.model.outputs import UNIT_NOISE, Sample, Sensor, predecessors
from pinnrl.model.problem import Problem, Relation, System
from pinnrl.model.states import eliminate_states, rewritten
from pinnrl.model.symbols import Axis, Parameter
from pinnrl.model.typical import centre, typical_values
from pinnrl.untrustworthy import Untrustworthy

_POINTS = 25  # along a continuous axis
_DURATION = 3.0  # of a continuous record without an end


def complete(problem: Problem) -> Problem:
    """Unknown initial values become further parameters, after the spec's own."""
    if not problem.gaps and not problem.unsupported:
        is_plain = all(not sensor.continuous and sensor.noise.family == "normal" for sensor in problem.sensors)
        return replace(problem, priors=()) if is_plain else _plainly_observed(problem, lambda expression: expression)
    time = problem.time and replace(
        problem.time, upper=problem.time.upper if math.isfinite(problem.time.upper) else problem.time.lower + _DURATION
    )
    problem = replace(problem, time=time, gaps=(), unsupported=())
    fill, system = _filler(problem), problem.system
    system = _filled(system, fill)
    starts = _unknown_starts(problem)
    problem = replace(
        rewritten(problem, lambda output: fill(output.expression)),
        parameters=(*(replace(p, nominal=centre(p)) for p in problem.parameters), *starts.values()),
        system=replace(system, initial=(*system.initial, *starts)),
        namespace=problem.namespace.with_gathers(fill),
    )
    problem = _plainly_observed(problem, fill)
    try:
        return problem if system.solution else eliminate_states(problem)
    except SpecError as refusal:
        raise Untrustworthy(f"the equations cannot be solved ({refusal.diagnostics[0].cause})") from None


def _filled(system: System, fill: Callable[[sp.Expr], sp.Expr]) -> System:
    def each(relations: tuple[Relation, ...]) -> tuple[Relation, ...]:
        return tuple(replace(r, left=fill(r.left), right=fill(r.right)) for r in relations)

    return replace(
        system,
        equations=each(system.equations),
        initial=each(system.initial),
        boundary=each(system.boundary),
        solution=each(system.solution),
        jumps=tuple(replace(j, value=fill(j.value), times=tuple(map(fill, j.times))) for j in system.jumps),
        steady=system.steady and {name: fill(value) for name, value in system.steady.items()},
    )


def _filler(problem: Problem) -> Callable[[sp.Expr], sp.Expr]:
    typical = typical_values(problem, np.random.default_rng(0), spread=0)
    values = {name: sp.Float(typical[name]) for name in problem.namespace.generic}
    inputs = [declaration.name.text for declaration in problem.namespace.of_kind("input")]

    def wave(signal: Signal) -> sp.Expr:
        assert problem.time is not None
        record, axis, order = signal.args
        phase, index = axis / (problem.time.upper - problem.time.lower), inputs.index(record.name)
        return derivative(
            1 + sp.sin((7.3 + 2 * index) * phase + 1) / 2 + sp.sin((17.1 + 3 * index) * phase) / 3, *[axis] * order
        )

    def fill(expression: sp.Expr) -> sp.Expr:
        return expression.xreplace(values | {s: wave(s) for s in subexpressions([expression]) if isinstance(s, Signal)})

    return fill


def _unknown_starts(problem: Problem) -> dict[Relation, Parameter]:
    names, system, time, found = problem.namespace, problem.system, problem.time, {}
    fields = without_initial(names, system)
    if without_boundary(names, system) or any(len(names.state_axes[field.state]) > 1 for field in fields):
        raise Untrustworthy("the equations cannot be solved without their conditions")
    used = symbols_in(*(relation.residual for relation in (*system.equations, *system.initial)))
    for name in (covariate.symbol for covariate in problem.covariates if fields and covariate.symbol in used):
        if len({value for sensor in problem.sensors for value in sensor.coordinates.get(name, ())}) > 1:
            raise Untrustworthy("each experiment has unknown initial values of its own")
    for index, field in enumerate(fields):
        assert time is not None
        start, span = symbol(f"{field.label} at the start"), names.declared[field.state].name.span
        unknown = Parameter(start, "", span, 0.4 + (0.37 * index + 0.3) % 0.9, -math.inf, math.inf, False, False)
        found[Relation(field, start, span, time.symbol, time.lower)] = unknown
    return found


def _plainly_observed(problem: Problem, fill: Callable[[sp.Expr], sp.Expr]) -> Problem:
    plain = (plain for s in problem.sensors for plain in _with_unit_noise(problem, _sampled(problem, s), fill))
    return replace(problem, sensors=tuple(plain), priors=())


def shown_arguments(problem: Problem, sensor: Sensor) -> dict[str, sp.Expr]:
    """The arguments of the noise that tell of a parameter. A correlation shows only between two times of a series."""
    shown = {key: value for key, value in sensor.noise.arguments.items() if value.has(*problem.namespace.parameters)}
    time = problem.namespace.time
    if "tau" in shown and time in sensor.coordinates and (predecessors(sensor, time) < 0).all():
        del shown["tau"]
    return shown


def _with_unit_noise(problem: Problem, sensor: Sensor, fill: Callable[[sp.Expr], sp.Expr]) -> Iterator[Sensor]:
    """The signal, and each argument of the noise that shows a parameter: any family would give the same rank."""
    output = sensor.symbol, sensor.unit, sensor.span
    arguments = (fill(argument) for argument in shown_arguments(problem, sensor).values())
    for expression in (sensor.expression, *(a.xreplace({sensor.symbol: sensor.expression}) for a in arguments)):
        coordinates = {**sensor.coordinates, **sensor.columns}
        yield Sensor(*output, expression, coordinates, sensor.size, UNIT_NOISE, {}, None, ())


def _sampled(problem: Problem, sensor: Sensor) -> Sensor:
    coordinates, size = dict(sensor.coordinates), sensor.size
    for name in (name for name in sensor.continuous if name not in coordinates):
        points = _along(sensor.outcome if isinstance(sensor, Sample) else problem.axes[name])
        coordinates = {c: np.repeat(values, _POINTS) for c, values in coordinates.items()} | {
            name: np.tile(points, size)
        }
        size *= _POINTS
    columns = {name: np.resize(values, size) for name, values in sensor.columns.items()}
    return replace(sensor, coordinates=coordinates, size=size, columns=columns, continuous=())


def _along(axis: Axis) -> np.ndarray:
    lower = axis.lower if math.isfinite(axis.lower) else min(axis.upper, _DURATION) - 2 * _DURATION
    upper = axis.upper if math.isfinite(axis.upper) else lower + 2 * _DURATION
    return lower + (upper - lower) * ((np.arange(_POINTS) + 0.6) / _POINTS) ** 1.3
