"""Checks a stated `solution` against the equations and conditions, and puts it in the states' place."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import error
from pinnrl.model.calculus import derivative
from pinnrl.model.integrals import Quadrature
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import jets_in, symbol
from pinnrl.model.problem import Problem, Relation
from pinnrl.model.program import Program, evaluate
from pinnrl.model.symbols import Axis
from pinnrl.model.typical import centre

_SAMPLES = 600
_TOLERANCE = 1e-6


def substitute_solution(names: Namespace, solution: Sequence[Relation], expression: sp.Expr) -> sp.Expr:
    forms = {relation.left.state: relation.right for relation in solution}

    def form(state: str) -> sp.Expr:
        if state in forms:
            return forms[state]
        found = substitute_solution(names, solution, names.gathers[state].expression)
        for axis, start, end in names.gathers[state].over:
            found = found.xreplace({axis: start}) if end is None else Quadrature.of(found, axis, start, end)
        return found

    expression = names.expand_fluxes(expression)
    return expression.xreplace(
        {jet: derivative(form(jet.state), *map(symbol, jet.axes)) for jet in jets_in(expression)}
    )


def verify_solution(names: Namespace, problem: Problem) -> None:
    """The parameters vary between the samples too, since an identity at one value would give wrong sensitivities."""
    system, samples = problem.system, _samples(problem)
    stated = {"equation": system.equations, "initial condition": system.initial, "boundary condition": system.boundary}
    stated["periodic condition"] = tuple(_periodic(names, problem))
    for what, relations in stated.items():
        for relation in relations:
            terms = [*sp.Add.make_args(relation.left), *sp.Add.make_args(-relation.right)]
            program = Program(substitute_solution(names, system.solution, term) for term in terms)
            places, misses = _misses(program, samples, relation)
            state = jets_in(relation.residual)[0].state
            span = next((form for form in system.solution if form.left.state == state), system.solution[0]).span
            if np.isnan(misses).mean() > 0.9:
                cause = f"the solution is undefined where the {what} on line {relation.span.line} applies"
                raise error(span, cause, "check its roots, logarithms and divisions")
            if (misses > _TOLERANCE).any():
                worst = int(np.nanargmax(misses))
                shown = [*names.coordinates_of(relation.residual), *names.parameters]
                place = ", ".join(f"{name} = {places[name][worst]:.3g}" for name in shown[:8])
                cause = (
                    f"the solution does not satisfy the {what} on line {relation.span.line}: "
                    f"it misses by {100 * misses[worst]:.2g}% at {place}"
                )
                raise error(
                    span, cause, "correct it for all parameter values, or remove it to have the equations solved"
                )


def _periodic(names: Namespace, problem: Problem) -> Iterator[Relation]:
    for axis in (problem.axes[name] for name in problem.system.periodic):
        lower, upper = axis.ends or (sp.Float(axis.lower), sp.Float(axis.upper))
        for form in problem.system.solution:
            yield replace(
                form,
                right=form.right.xreplace({axis.symbol: axis.symbol + upper - lower}),
                axis=axis.symbol,
                position=axis.lower,
            )


def _misses(program: Program, samples: dict[sp.Symbol, Any], relation: Relation) -> tuple[dict[sp.Symbol, Any], Floats]:
    """The residual over the size of its terms, at each sample."""

    def stacked(terms: list[Any]) -> Floats:
        return np.array([np.broadcast_to(term, _SAMPLES) for term in terms])

    with np.errstate(all="ignore"):
        places, terms = samples, stacked(program(samples))
        sizes = np.abs(terms).sum(0)
        typical = np.quantile(sizes[np.isfinite(sizes)], 0.95) if np.isfinite(sizes).any() else 0.0
        if relation.axis is not None:
            # A condition like `u = 0` has no size of its own, so it is held against the solution's size elsewhere.
            places = {**samples, relation.axis: np.full(_SAMPLES, relation.position)}
            if relation.place is not None:
                places[relation.axis] = evaluate(relation.place, samples)
            terms = stacked(program(places))
            if not np.isfinite(terms).all():
                places[relation.axis] = np.full(_SAMPLES, _nearly(relation.position, samples[relation.axis]))
                terms = stacked(program(places))
            sizes = np.abs(terms).sum(0) + typical
        rounding = np.abs(stacked(program.roughly(places)) - terms).sum(0)
        excess = np.maximum(np.abs(terms.sum(0)) - 100 * rounding, 0)
        return places, excess / (sizes + 1e-6 * typical + 1e-300)


def _nearly(position: float, inside: Floats) -> float:
    """A point next to an end at which the formula is only a limit, such as t = 0 in erfc(x/sqrt(t))."""
    if math.isinf(position):
        return math.copysign(1e9 * np.abs(inside).max(), position)
    return position + (inside.mean() - position) * (1e-14 if position else 1e-30)


def _samples(problem: Problem) -> dict[sp.Symbol, Any]:
    random = np.random.default_rng(0)
    samples: dict[sp.Symbol, Any] = dict(problem.records)
    for parameter in problem.parameters:
        middle = centre(parameter)
        spread = 0.3 * (abs(middle) or 1.0)
        lower, upper = max(middle - spread, parameter.lower), min(middle + spread, parameter.upper)
        samples[parameter.symbol] = random.uniform(lower, upper, _SAMPLES)
    samples |= {name: random.uniform(0.7, 1.3, _SAMPLES) for name in problem.namespace.generic}
    for name, variable in problem.coordinates.items():
        observed = [output.coordinates[name] for output in problem.sensors if name in output.coordinates]
        plain = np.clip(np.ones(1), variable.lower, variable.upper) if isinstance(variable, Axis) else np.ones(1)
        used = random.choice(np.concatenate(observed or [plain]), _SAMPLES)
        samples[name] = _along(variable, used, random) if isinstance(variable, Axis) else used
    return samples


def _along(axis: Axis, observed: Floats, random: np.random.Generator) -> Floats:
    """Points inside the axis: half anywhere, and half near the observations, where a thin layer matters most."""
    reach = np.ptp(observed) + np.abs(observed).max() or 1.0
    lower = axis.lower if math.isfinite(axis.lower) else min(observed.min(), axis.upper) - reach
    upper = axis.upper if math.isfinite(axis.upper) else max(observed.max(), axis.lower) + reach
    anywhere = random.uniform(lower, upper, _SAMPLES)
    return np.where(random.random(_SAMPLES) < 0.5, anywhere, observed + 1e-3 * (anywhere - observed))
