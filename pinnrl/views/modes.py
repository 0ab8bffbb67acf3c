"""A PDE whose solution stays a sum of a few fixed shapes in space is an ODE for their amplitudes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp
from sympy.simplify.fu import TR8

from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Jet, jets_in, subexpressions, symbol, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.views.dynamics import Ode, Solved, as_ode
from pinnrl.views.observables import Observable
from pinnrl.views.places import breaks_in
from pinnrl.views.translate import NotAnalytic, exact

_MOST_AMPLITUDES = 12
_MOST_NODES = 400
_MOST_ROUNDS = 3


def reduce_to_modes(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> Ode:
    """Raises NotAnalytic unless such a sum satisfies the equations and all conditions exactly."""
    whole, space = as_ode(problem, solved, shown), [axis.symbol for axis in problem.space]
    if whole.initial.keys() != whole.rates.keys() or solved.axis is not problem.time or not _is_closed(problem, solved):
        raise NotAnalytic
    if any(
        symbols_in(b) & {*space, *whole.rates}
        for b in breaks_in(problem, *whole.rates.values(), *whole.initial.values())
    ):
        raise NotAnalytic
    starts = {field: _by_shape(profile, space) for field, profile in whole.initial.items()}
    shapes = {field: list(parts) for field, parts in starts.items()}
    for _ in range(_MOST_ROUNDS):
        amplitudes = {(f, s): Jet.of(f"{f.label} mode {i}") for f in shapes for i, s in enumerate(shapes[f])}
        if len(amplitudes) > _MOST_AMPLITUDES:
            break
        sums = {field: sp.Add(*(amplitudes[field, shape] * shape for shape in shapes[field])) for field in shapes}
        rates = {field: _by_shape(_inserted(rate, sums, solved), space) for field, rate in whole.rates.items()}
        if any(new := [[s for s in rates[field] if s not in shapes[field]] for field in shapes]):
            shapes = {field: shapes[field] + more for field, more in zip(shapes, new, strict=True)}
            continue
        ode_rates = {amplitude: rates[f].get(s, sp.S.Zero) for (f, s), amplitude in amplitudes.items()}
        initial = {amplitude: starts[f].get(s, sp.S.Zero) for (f, s), amplitude in amplitudes.items()}
        constant = {amplitude: initial[amplitude] for amplitude, rate in ode_rates.items() if rate == 0}
        sums = {field: total.xreplace(constant) for field, total in sums.items()}
        for condition in problem.system.boundary:
            residual = _inserted(solved.reduced(condition.residual), sums, solved)
            if _expanded(residual.xreplace({condition.axis: exact(condition.position)})) != 0:
                raise NotAnalytic
        return Ode(
            whole.axis,
            {amplitude: rate.xreplace(constant) for amplitude, rate in ode_rates.items() if amplitude not in constant},
            {amplitude: value for amplitude, value in initial.items() if amplitude not in constant},
            [replace(o, expression=_inserted(o.expression, sums, solved)) for o in whole.observables],
            [replace(q, expression=_inserted(q.expression, sums, solved)) for q in whole.predictions],
            {},
        )
    raise NotAnalytic


def _is_closed(problem: Problem, solved: Solved) -> bool:
    """Whether there are conditions enough for one solution only."""
    jets = jets_in(*(value for _, value in solved.highest.values()))
    for axis in problem.space:
        orders = [
            max((j.axes.count(axis.name) for j in jets if j.state == state), default=0) for state in solved.highest
        ]
        if sum(condition.axis == axis.symbol for condition in problem.system.boundary) < sum(orders):
            return False
    return True


def _inserted(expression: sp.Expr, sums: Mapping[Jet, sp.Expr], solved: Solved) -> sp.Expr:
    def value(jet: Jet) -> sp.Expr:
        field = Jet.of(jet.state, [axis for axis in jet.axes if axis == solved.axis.name])
        return derivative(sums[field], *(symbol(axis) for axis in jet.axes if axis != solved.axis.name))

    return expression.xreplace({jet: value(jet) for jet in jets_in(expression)})


def _expanded(expression: sp.Expr) -> sp.Expr:
    parts = list(subexpressions([expression]))
    if len(parts) > _MOST_NODES or _terms(parts)[expression] > _MOST_NODES:
        raise NotAnalytic
    return sp.expand(expression, power_base=False, power_exp=False, log=False)


def _terms(parts: Sequence[sp.Basic]) -> dict[sp.Basic, float]:
    """A bound on the terms that expanding each would take."""
    counts: dict[sp.Basic, float] = {}
    for node in parts:
        inner = [counts[argument] for argument in node.args]
        if node.is_Pow and node.exp.is_Number:
            counts[node] = min(inner[0], 1e3) ** min(abs(float(node.exp)), 50)
        else:
            counts[node] = min(
                float(sp.prod(inner)) if node.is_Mul else sum(inner) if node.is_Add else max(inner, default=1), 1e9
            )
    return counts


def _by_shape(expression: sp.Expr, space: Sequence[sp.Symbol]) -> dict[sp.Expr, sp.Expr]:
    """The factor of each shape: a product of sines, cosines and powers of the axes."""
    found: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(_expanded(expression)):
        factor, shape = term.as_independent(*space, as_Add=False)
        bases = [part.as_base_exp() for part in sp.Mul.make_args(shape)]
        is_plain = all((b in space or isinstance(b, sp.sin | sp.cos)) and e.is_Integer and 0 < e < 9 for b, e in bases)
        if (shape != 1 and not is_plain) or not symbols_in(shape) <= set(space):
            if term == 0:
                continue
            raise NotAnalytic
        for part in sp.Add.make_args(sp.expand(TR8(shape)) if len(space) == 1 and shape.has(sp.sin, sp.cos) else shape):
            weight, simple = part.as_independent(*space, as_Add=False)
            found[simple] = found.get(simple, sp.S.Zero) + factor * weight
    return {shape: factor for shape, factor in found.items() if factor != 0}
