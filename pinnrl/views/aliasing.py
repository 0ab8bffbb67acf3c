"""Whether a record could oscillate. Samples on a grid then miss a faster oscillation, however many they are."""

from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp
lazy from scipy.integrate import solve_ivp

from pinnrl.algebra.newton import draw
from pinnrl.algebra.system import Domain
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Jet, Signal, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.model.program import Program
from pinnrl.views.builder import typical_point
from pinnrl.views.dynamics import solve_equations
from pinnrl.views.translate import NotAnalytic

_DRAWS = 200
_MOST_EVALUATIONS = 6000
_WINDOWS = 30


@np.errstate(all="ignore")
def may_alias(problem: Problem) -> bool:
    names = problem.namespace
    stated = [*(sensor.expression for sensor in problem.sensors), *(e.residual for e in problem.system.equations)]
    for node in subexpressions(stated):
        if isinstance(node, sp.sin | sp.cos | sp.tan | sp.cot) and not jets_in(node):
            used = symbols_in(node)
            if used & set(names.parameters) and used & set(names.coordinates):
                return True
    if not jets_in(*(sensor.expression for sensor in problem.sensors)):
        return False
    with suppress(NotAnalytic):
        rates = solve_equations(problem).rates
        signals = {node: sp.S.One for node in subexpressions(rates.values()) if isinstance(node, Signal)}
        return _can_rotate(problem, {field: rate.xreplace(signals) for field, rate in rates.items()})
    return True


def _can_rotate(problem: Problem, rates: dict[Jet, sp.Expr]) -> bool:
    in_space = [jet for jet in jets_in(*rates.values()) if jet not in rates]
    if in_space and (
        any(field.axes for field in rates) or any(len(jet.axes) > 2 and len(jet.axes) % 2 for jet in in_space)
    ):
        return True
    if len(rates) == 1:
        return False
    random, typical = np.random.default_rng(0), typical_point(problem)
    slopes = [derivative(rate, field) for rate in rates.values() for field in rates]
    values: dict[sp.Symbol, Any] = {
        s: np.exp(random.normal(0, 1, _DRAWS)) for s in sorted(symbols_in(*slopes), key=str)
    }
    values |= {
        p.symbol: draw(Domain(typical[p.symbol], p.lower, p.upper), np.full(_DRAWS, 1.5), random)
        for p in problem.parameters
    }
    entries = [np.broadcast_to(entry, _DRAWS) for entry in Program(slopes)({**values, **problem.records})]
    growth = np.linalg.eigvals(np.nan_to_num(np.stack(entries, -1).reshape(_DRAWS, len(rates), -1), posinf=0, neginf=0))
    if not (np.abs(growth.imag) > 1e-3 * np.abs(growth) + 1e-9 * np.abs(growth).max(1, keepdims=True)).any():
        return False
    return bool(in_space) or not jets_in(*slopes) or _returns(problem, rates, typical)


class _Exhausted(Exception): ...


def _returns(problem: Problem, rates: dict[Jet, sp.Expr], typical: dict[sp.Symbol, float]) -> bool:
    """A nonlinear system passes the same samples at another speed only on a closed orbit."""
    time, program, calls = problem.time or problem.space[0], Program(rates.values()), 0
    known: dict[sp.Symbol, Any] = {**problem.records, **typical, time.symbol: np.float64(time.lower)}
    for covariate in problem.covariates:
        known[covariate.symbol] = max(
            (s.coordinates.get(covariate.symbol, [0.0])[-1] for s in problem.sensors), key=abs
        )
    stated = {relation.left: relation.right for relation in problem.system.initial}
    start = np.array(Program(stated.get(field, sp.Float(0.7)) for field in rates)(known), float)

    def rate(now: float, state: np.ndarray) -> list[Any]:
        nonlocal calls
        if (calls := calls + 1) > _MOST_EVALUATIONS:
            raise _Exhausted
        return program({**known, time.symbol: np.float64(now), **dict(zip(rates, state, strict=True))})

    span = time.lower, time.lower + _WINDOWS * min(time.upper - time.lower, 1e300)
    try:
        path = solve_ivp(rate, span, start, "LSODA", rtol=1e-6, atol=1e-9 * np.abs(start).max() + 1e-30).y
    except _Exhausted, ValueError:
        return True
    away = (np.abs(path - start[:, None]) / (np.ptp(path, axis=1)[:, None] + 1e-300)).max(0)
    return bool((away[np.argmax(away > 0.5) :] < 0.1).any() and (away > 0.5).any())
