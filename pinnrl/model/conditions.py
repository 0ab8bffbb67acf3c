"""Boundary conditions of any order: each field needs as many along an axis as its highest derivative there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, unsupported
from pinnrl.language.source import Span
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Comparison, Divergence, Jet, jets_in
from pinnrl.model.problem import Problem, Relation
from pinnrl.model.symbols import Axis

Orders = Mapping[str, Mapping[sp.Symbol, int]]


@dataclass(frozen=True)
class Condition:
    residual: sp.Expr
    axis: sp.Symbol
    side: int  # 0 at the lower end, 1 at the upper
    field: str  # whose freedom it takes up


def lower_conditions(
    problem: Problem, axes: Sequence[Axis], orders: Orders, in_fields: Callable[[Relation], sp.Expr], errors: Errors
) -> tuple[Condition, ...]:
    found: list[Condition] = []
    for relation in problem.system.boundary:
        if relation.axis in problem.system.periodic or all(axis.symbol != relation.axis for axis in axes):
            cause = f"this boundary condition is surplus: `{relation.axis}` is periodic, or no state depends on it"
            errors.add(error(relation.span, cause, "remove it"))
    for axis in (axis for axis in axes if axis.symbol not in problem.system.periodic):
        with errors.collect():
            found += _along(problem, axis, orders, in_fields)
    return tuple(found)


def _along(problem: Problem, axis: Axis, orders: Orders, in_fields: Callable[[Relation], sp.Expr]) -> list[Condition]:
    needed = {field: order for field, own in orders.items() if (order := own.get(axis.symbol, 0))}
    found: list[Condition] = []

    def count(field: str, side: int | None = None) -> int:
        return sum(condition.field == field and side in (None, condition.side) for condition in found)

    def has_room(field: str, side: int) -> bool:
        return count(field) < needed[field] and count(field, side) < (needed[field] + 1) // 2

    def owners(relation: Relation) -> list[str]:
        """Its own states, highest derivative first; then those of odd order, which may share their conditions."""
        side, jets = int(relation.position == axis.upper), jets_in(in_fields(relation))
        own = [jet.state for jet in sorted(jets, key=lambda jet: -jet.axes.count(axis.name)) if jet.state in needed]
        shared = [field for field, order in needed.items() if order % 2 and any(needed[state] % 2 for state in own)]
        return [field for field in dict.fromkeys(own + shared) if has_room(field, side)]

    pending = [relation for relation in problem.system.boundary if relation.axis == axis.symbol]
    while pending:
        relation = pending.pop(min(range(len(pending)), key=lambda i: len(owners(pending[i]))))
        if not (free := owners(relation)):
            cause = f"this boundary condition is surplus at {axis.name} = {relation.position:g}"
            raise error(relation.span, cause, "give a state as many along an axis as its highest derivative there")
        found.append(Condition(in_fields(relation), axis.symbol, int(relation.position == axis.upper), free[0]))
    for field, order in needed.items():
        if axis.has_centre and not count(field, 0):  # at the centre, by symmetry
            found += (Condition(Jet.of(field, [axis.name] * k), axis.symbol, 0, field) for k in range(1, order, 2))
        if count(field) < order:
            end = axis.upper if count(field, 1) < count(field, 0) else axis.lower
            place = f"{axis.name} = {end:g}" if order % 2 == 0 else f"an end of `{axis.name}`"
            has = "no boundary condition" if order <= 2 else "too few boundary conditions"
            fix = f"it needs {order} along `{axis.name}` in all, or `boundary periodic {axis.name}`"
            raise error(problem.namespace.declared[field].name.span, f"`{field}` has {has} at {place}", fix)
    return found


def lower_fluxes(problem: Problem, orders: Orders) -> dict[tuple[str, sp.Symbol], tuple[sp.Expr, Span]]:
    """Where a coefficient inside `diff(…)` jumps, it is the flux that stays continuous and not the slope."""
    found, names = {}, problem.namespace
    for equation in problem.system.equations:
        terms = sorted(equation.residual.atoms(Divergence), key=str)
        markers = {term: sp.Dummy(real=True) for term in terms}
        for axis in {term.args[1] for term in terms if _jumps_along(term.args[0], term.args[1])}:
            along = [term for term in terms if term.args[1] == axis]
            factors = [derivative(equation.residual.xreplace(markers), markers[term]) for term in along]
            flux = sp.Add(*(term.args[0] * factor / factors[0] for term, factor in zip(along, factors, strict=True)))
            slopes = [jet for jet in jets_in(flux) if axis.name in jet.axes]
            free = [jet.state for jet in slopes or jets_in(flux) if (jet.state, axis) not in found]
            if not free or orders[free[0]][axis] > 2 or flux.has(*markers.values()):
                feature = "a jump in a coefficient of a derivative above the second"
                raise unsupported(equation.span, feature, "write the equation as two of second order")
            own = [
                state
                for state in free
                if any(j.state == state and str(names.time) in j.axes for j in jets_in(equation.residual))
            ]
            found[(own or free)[0], axis] = flux, equation.span
    return found


def _jumps_along(flux: sp.Expr, axis: sp.Symbol) -> bool:
    return any(comparison.has(axis) for comparison in flux.atoms(Comparison))
