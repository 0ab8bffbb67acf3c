"""Refuses equations whose numerical solution, or its sensitivity, would be wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import error, unsupported
from pinnrl.language.source import Span
from pinnrl.model.calculus import derivative
from pinnrl.model.inputs import has_steps
from pinnrl.model.integrals import Quadrature
from pinnrl.model.nodes import Comparison, Expint1, Jet, Switch, Tabulated, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Evolution, Problem, Relation
from pinnrl.model.program import Program, evaluate

_MOST_PROFILE_ROWS = 5_000
_HOST_ONLY = (sp.besseli, sp.besselj, sp.besselk, sp.binomial, Expint1, Quadrature)


def is_fixed(expression: sp.Expr, problem: Problem) -> bool:
    """Whether it varies along one axis at most, at places that no parameter or state moves."""
    used = symbols_in(expression)
    axes = used & problem.axes.keys()
    is_moved = bool(axes) and any(parameter.symbol in used for parameter in problem.parameters)
    return len(axes) <= 1 and not is_moved and not jets_in(expression)


def check_solvable(problem: Problem, evolution: Evolution) -> None:
    system, followed = problem.system, {comparison for comparison, _ in evolution.switches}
    for relation in (*system.equations, *system.boundary):
        _check_breaks(relation, problem, followed)
    for relation in system.initial:
        _check_breaks(relation, problem, set())
    solved = [(relation.span, relation.residual) for relation in (*system.equations, *system.boundary)]
    for span, expression in (*solved, *((jump.span, jump.value) for jump in system.jumps)):
        for node in subexpressions([expression]):
            if isinstance(node, _HOST_ONLY) and symbols_in(node):
                feature = "Bessel functions, `expint1` or `choose` in an equation or boundary condition that is solved"
                raise unsupported(span, feature, "tabulate the function as an `input`")
    _check_start(problem, evolution, _start(problem, evolution))


def _check_breaks(relation: Relation, problem: Problem, followed: set[Comparison]) -> None:
    """Differentiating through a jump that moves would leave its movement out of the sensitivities."""
    for node in subexpressions([relation.residual]):
        if isinstance(node, Switch):
            for comparison in node.args[0].atoms(Comparison) - followed:
                if not is_fixed(comparison, problem) and jumps_at(node, comparison, problem):
                    feature = (
                        "an `if` whose value jumps at a place that moves with a parameter, a state or a second axis"
                    )
                    raise unsupported(relation.span, feature, "smooth it with `tanh`, or fix the place with `let`")
        elif isinstance(node, Tabulated) and node.args[1] in (axis.symbol for axis in problem.space):
            if len(problem.records[node.args[0]].knots) > _MOST_PROFILE_ROWS:
                cause = f"`{node.args[0]}` has more than {_MOST_PROFILE_ROWS:,} positions, each an edge of the mesh"
                raise error(relation.span, cause, "average its rows into fewer positions")
        elif isinstance(node, Tabulated) and not node.args[1].is_Symbol and has_steps(problem.records[node.args[0]]):
            raise unsupported(relation.span, f"shifting or scaling `{node.args[0]}`, which has steps", "edit its file")


def jumps_at(switch: Switch, comparison: Comparison, problem: Problem) -> bool:
    gap = comparison.args[0] - comparison.args[1]
    for variable in sorted(symbols_in(gap), key=str):
        slope = derivative(gap, variable)
        if slope != 0 and not slope.has(variable) and variable not in problem.records:
            values = _samples(switch, problem)
            values[variable] = evaluate(-gap.xreplace({variable: sp.S.Zero}) / slope, values)
            first, second = Program(switch.args[1:])(values)
            elsewhere = Program(switch.args[1:])({**values, variable: values[variable] * 1.5 + 0.5})
            with np.errstate(invalid="ignore"):
                return bool(np.any(np.abs(first - second) > 1e-9 * sum(map(np.abs, [first, *elsewhere]))))
    return True


def _samples(expression: sp.Expr, problem: Problem) -> dict[sp.Symbol, Any]:
    """Random values: the first half all positive, the second of either sign wherever a range allows it."""
    random = np.random.default_rng(0)
    positive = {parameter.symbol for parameter in problem.parameters if parameter.lower >= 0}
    positive |= {name for name, axis in problem.axes.items() if axis.lower >= 0}
    values = {name: np.exp(random.normal(0, 1, 128)) for name in sorted(symbols_in(expression), key=str)}
    for name, sample in values.items():
        if name not in positive:
            sample[64:] *= random.choice([-1, 1], 64)
    return {**values, **problem.records}


def _start(problem: Problem, evolution: Evolution) -> dict[sp.Symbol, Any]:
    """Everything that the equations use, at the nominal values and the start of the first experiment."""
    values = {**problem.values_at(problem.nominal), evolution.time.symbol: np.float64(evolution.time.lower)}
    for covariate in problem.covariates:
        known = [s.coordinates[covariate.symbol] for s in problem.sensors if covariate.symbol in s.coordinates]
        values[covariate.symbol] = known[0][0] if known else np.float64(1)
    profiles = list(evolution.initial)
    if space := evolution.space:
        values[space.symbol] = np.linspace(space.lower, space.upper, 101)
        profiles += [derivative(profile, space.symbol) for profile in evolution.initial]
    return values | dict(zip((*evolution.fields, *evolution.slopes), Program(profiles)(values), strict=True))


def _check_start(problem: Problem, evolution: Evolution, values: Mapping[sp.Symbol, Any]) -> None:
    def where(faulty: Any) -> str:
        space = evolution.space
        return f" at {space.name} = {values[space.symbol][np.argmax(faulty)]:g}" if space else ""

    def equation_of(field: Jet) -> Span:
        rate = field.along(evolution.time.symbol)
        return next((e for e in problem.system.equations if e.residual.has(rate)), problem.system.equations[0]).span

    for relation in problem.system.initial:
        if (faulty := ~np.isfinite(values[relation.left])).any():
            cause = f"the initial value of `{relation.left.label}` is undefined{where(faulty)}"
            raise error(relation.span, cause, "check its roots, logarithms and divisions")
    if not evolution.space:
        return
    soon = evolution.time.lower + 1e-9 * (evolution.time.upper - evolution.time.lower)
    terms = Program([*evolution.sources, *evolution.fluxes])({**values, evolution.time.symbol: np.float64(soon)})
    for field, term in zip(evolution.fields * 2, terms, strict=True):
        if (faulty := ~np.isfinite(term)).any():
            cause = f"at the start, the equation of `{field}` is undefined{where(faulty)}"
            raise error(
                equation_of(field), cause, "check its divisions and logarithms; a radius can start just above 0"
            )
    entries = Program(derivative(flux, slope) for flux in evolution.fluxes for slope in evolution.slopes)(values)
    count = len(evolution.fields)
    diffusion = np.stack([np.broadcast_to(entry, 101) for entry in entries], axis=-1).reshape(101, count, count)
    rates, modes = np.linalg.eig(np.nan_to_num(diffusion, posinf=0, neginf=0))
    if (backward := rates.real < -1e-9 * np.abs(rates).max()).any():
        place, mode = np.argwhere(backward)[0]
        field = evolution.fields[int(np.abs(modes[place, :, mode]).argmax())]
        cause = f"the problem is ill-posed: the diffusion of `{field}` is negative{where(backward.any(1))}"
        raise error(equation_of(field), cause, "check the sign of the second derivative; diffusion cannot run backward")
