"""What the network must satisfy, from the equations as stated; or why it cannot represent them. It needs no JAX."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import SpecError, error
from pinnrl.language.source import Span
from pinnrl.model.calculus import derivative
from pinnrl.model.closed_form import substitute_solution
from pinnrl.model.gaps import jets_of_equations
from pinnrl.model.nodes import Comparison, Divergence, Jet, jets_in, symbols_in
from pinnrl.model.outputs import Output, Sample
from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Axis

_MOST_OBSERVATIONS, _MOST_EXPERIMENTS = 20_000, 16


@dataclass(frozen=True)
class Requirement:
    term: str  # "residual", "initial" or "boundary"
    expression: sp.Expr  # is zero
    where: Mapping[sp.Symbol, float]  # and everywhere along the other axes


@dataclass(frozen=True)
class Statement:
    states: tuple[str, ...]
    axes: tuple[Axis, ...]  # time ends with the last output
    periodic: tuple[sp.Symbol, ...]
    covariates: tuple[sp.Symbol, ...]
    experiments: Floats  # a row each, of those covariates
    requirements: tuple[Requirement, ...]
    outputs: tuple[Output, ...]  # the sensors and the quantities, in terms of the states

    def orders(self, jet: Jet) -> tuple[int, ...]:
        return tuple(jet.axes.count(axis.name) for axis in self.axes)

    @property
    def jets(self) -> list[Jet]:
        return jets_in(*(each.expression for each in self.requirements), *(each.expression for each in self.outputs))

    @property
    def derivatives(self) -> tuple[tuple[int, ...], ...]:
        """Those that are used and all below them, the value first."""
        found = {lower for jet in self.jets for lower in product(*(range(n + 1) for n in self.orders(jet)))}
        return tuple(sorted(found, key=lambda orders: (sum(orders), orders)))


def statement_of(problem: Problem, asked: Span) -> Statement:
    """`asked` is where the network was asked for."""
    names, system, outputs = problem.namespace, problem.system, outputs_of(problem)
    for span, feature in _beyond_a_network(problem, outputs, asked):
        raise _refusal(span, feature)
    states, read = tuple(names.state_axes), [output for output in outputs if jets_in(output.expression)]
    axes = [problem.axes[axis] for axis in names.state_axes[states[0]]]
    if axes[0] is problem.time and not any(axes[0].symbol in sensor.continuous for sensor in problem.sensors):
        last = max(float(output.coordinates[axes[0].symbol].max()) for output in read)
        axes[0] = replace(axes[0], upper=last if last > axes[0].lower else axes[0].upper)
    axes = [_finite(axis, problem, read) for axis in axes]
    requirements = tuple(_requirements(problem, axes))
    used = symbols_in(*(requirement.expression for requirement in requirements))
    covariates = tuple(covariate.symbol for covariate in problem.covariates if covariate.symbol in used)
    rows = [np.column_stack([np.zeros(o.size), *(o.coordinates[c] for c in covariates)]) for o in read if covariates]
    experiments = np.unique(np.concatenate(rows), axis=0)[:, 1:] if covariates else np.zeros((1, 0))
    if len(experiments) > _MOST_EXPERIMENTS:
        raise _refusal(asked, f"more than {_MOST_EXPERIMENTS} experiments")
    return Statement(states, tuple(axes), system.periodic, covariates, experiments, requirements, outputs)


def outputs_of(problem: Problem) -> tuple[Output, ...]:
    stated, outputs = problem.stated, (*problem.sensors, *problem.quantities)
    return tuple(replace(output, expression=problem.namespace.expand_fluxes(stated[output.name])) for output in outputs)


def _finite(axis: Axis, problem: Problem, outputs: list[Output]) -> Axis:
    """An infinite end comes with a closed form, which supplies the conditions a little beyond the outputs."""
    if math.isfinite(axis.upper - axis.lower):
        return axis
    if any(axis.symbol in sensor.continuous for sensor in problem.sensors):
        raise _refusal(axis.span, "a continuous record along an infinite axis")
    places = np.concatenate([output.coordinates[axis.symbol] for output in outputs])
    margin = float(np.ptp(places) or np.abs(places).max() or 1) / 2
    lower = axis.lower if math.isfinite(axis.lower) else float(places.min()) - margin
    return replace(axis, lower=lower, upper=axis.upper if math.isfinite(axis.upper) else float(places.max()) + margin)


def _refusal(span: Span, feature: str) -> SpecError:
    return error(span, f"the network cannot represent {feature}", "leave out the `pinn` analyses; the others can")


def _beyond_a_network(problem: Problem, outputs: tuple[Output, ...], asked: Span) -> Iterator[tuple[Span, str]]:
    names, system = problem.namespace, problem.system
    if not system.equations or not jets_in(*(output.expression for output in outputs[: len(problem.sensors)])):
        yield asked, "a model whose sensors read no state of an `equation`"
    yield from ((jump.span, "a `jump`") for jump in system.jumps)
    yield from ((gather.span, "`value`, `integral` or `mean` of a state") for gather in names.gathers.values())
    yield from ((sensor.span, "a `sample`") for sensor in problem.sensors if isinstance(sensor, Sample))
    yield from ((axis.span, "an end that a parameter moves") for axis in problem.space if axis.ends)
    yield from ((o.span, "a position that a parameter moves") for o in outputs if o.name in names.moving)
    if system.steady is not None:
        yield asked, "`initial steady`"
    first, *others = names.of_kind("state")
    for state in (each for each in others if names.state_axes[each.name.text] != names.state_axes[first.name.text]):
        yield state.name.span, "states that depend on different axes"
    for equation in system.equations:
        fluxes = (term.args for term in equation.residual.atoms(Divergence))
        if any(switch.has(axis) for flux, axis in fluxes for switch in flux.atoms(Comparison)):
            yield equation.span, "a coefficient that jumps inside `diff`, since the slope then jumps too"
    if sum(sensor.size for sensor in problem.sensors if not sensor.continuous) > _MOST_OBSERVATIONS:
        yield asked, f"more than {_MOST_OBSERVATIONS:,} observations"


def _requirements(problem: Problem, axes: list[Axis]) -> Iterator[Requirement]:
    names, system, time = problem.namespace, problem.system, problem.time
    radii = [axis for axis in axes if axis.has_centre]
    for equation in system.equations:
        # Times the radius, so that the points next to the centre do not outweigh all others.
        expression = _normalised(names.expand_fluxes(equation.residual), problem)
        yield Requirement("residual", math.prod((axis.symbol for axis in radii), start=expression), {})
    for relation in system.initial if time else ():
        yield Requirement("initial", relation.residual, {time.symbol: time.lower} if time else {})
    for relation in (relation for relation in system.boundary if math.isfinite(relation.position)):
        expression = _normalised(names.expand_fluxes(relation.residual), problem)
        yield Requirement("boundary", expression, {relation.axis: relation.position})
    jets = jets_of_equations(names, system)
    for state, axis in product(names.state_axes, axes):
        order = max((jet.axes.count(axis.name) for jet in jets if jet.state == state), default=0)
        if axis in radii and order > 1:
            yield Requirement("boundary", Jet.of(state, [axis.name]), {axis.symbol: 0.0})
        if system.solution and axis.symbol not in system.periodic:
            yield from _from_solution(problem, state, axis, order, axis in radii)


def _from_solution(problem: Problem, state: str, axis: Axis, order: int, has_centre: bool) -> Iterator[Requirement]:
    """The conditions that a closed form supplies."""
    system, is_time = problem.system, axis.symbol == problem.namespace.time
    jets = [Jet.of(state, [axis.name] * k) for k in range(order if is_time else (order + 1) // 2)]
    for end in [axis.lower] if is_time else [axis.lower, axis.upper][has_centre:]:
        stated = [
            relation
            for relation in system.boundary
            if (relation.axis, relation.position) == (axis.symbol, end)
            and any(jet.state == state for jet in jets_in(relation.residual))
        ]
        missing = [jet for jet in jets if all(jet != relation.left for relation in system.initial)]
        for jet in missing if is_time else jets * (len(stated) < len(jets)):
            given = substitute_solution(problem.namespace, system.solution, jet)
            yield Requirement("initial" if is_time else "boundary", jet - given, {axis.symbol: end})


def _normalised(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Over the parameters in front of its leading derivative. Else shrinking them all would lower the loss."""
    time, jets = str(problem.namespace.time), jets_in(expression)
    if not jets:
        return expression
    factor = derivative(expression, max(jets, key=lambda jet: (jet.axes.count(time), len(jet.axes))))
    factor = factor.as_independent(*jets, *problem.coordinates, as_Add=False)[0]
    positive = {
        parameter.symbol for parameter in problem.parameters if parameter.lower >= 0 and not parameter.includes_lower
    }
    return expression / factor if symbols_in(factor) and symbols_in(factor) <= positive else expression
