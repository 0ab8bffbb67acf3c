"""Rearranges the stated equations into the first-order flux form that the solver takes."""

import math
from collections.abc import Mapping, Sequence

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, unsupported
from pinnrl.language.source import Span
from pinnrl.model.boundaries import lower_ends
from pinnrl.model.calculus import derivative
from pinnrl.model.gaps import without_boundary
from pinnrl.model.linear import solve_linear
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import Comparison, Divergence, Jet, jets_in, subexpressions
from pinnrl.model.problem import Evolution, Relation, System
from pinnrl.model.symbols import Axis

_OR_SOLVE = "give a closed form with `solution`"


def lower_evolution(names: Namespace, system: System, axes: Mapping[sp.Symbol, Axis], errors: Errors) -> Evolution:
    time, space = _domain(names, axes)
    orders = _time_orders(names, system.equations, time, space)
    tops = [Jet.of(state, [time.name] * order) for state, order in orders.items()]
    rates = solve_linear(system.equations, tops, "the highest time derivatives")
    fields = [Jet.of(state, [time.name] * k) for state, order in orders.items() for k in range(order)]
    sources = tuple(rates.get(field.along(time.symbol), field.along(time.symbol)) for field in fields)
    initial = _initial_values(system.initial, fields, errors)
    if space is None:
        for surplus in system.boundary:
            errors.add(
                error(surplus.span, "no state depends on space, so this boundary condition is surplus", "remove it")
            )
        return Evolution(tuple(fields), sources, initial, time)
    spans = [next(e.span for e in system.equations if e.residual.has(top)) for top in tops]
    fluxes, sources = zip(*(_flux_form(names, *pair, space) for pair in zip(sources, spans, strict=True)), strict=True)
    diffusing = [field for field, flux in zip(fields, fluxes, strict=True) if flux.has(field.along(space.symbol))]
    for field, flux, source, span in zip(fields, fluxes, sources, spans, strict=True):
        carried = [jet for jet in jets_in(source) if jet.axes and Jet.of(jet.state) not in diffusing]
        if field not in diffusing and (flux != 0 or carried):
            raise unsupported(span, f"transport of `{field.state}` without diffusion", f"add diffusion, or {_OR_SOLVE}")
    bounded = [field for field in diffusing if field.state not in without_boundary(names, system)]
    conditions = system.boundary
    if space.has_centre:
        sources = tuple(_beside_divergence(*triple, space) for triple in zip(sources, fluxes, spans, strict=True))
        conditions = _with_symmetry(conditions, bounded, space, spans[0])
    ends = lower_ends(names, conditions, dict(zip(fields, fluxes, strict=True)), bounded, space, errors)
    return Evolution(tuple(fields), sources, initial, time, space, fluxes, ends)


def in_fields(names: Namespace, evolution: Evolution, expression: sp.Expr, span: Span) -> sp.Expr:
    """An output in terms of what the solver gives: the fields, and their slopes in space."""
    expression, time = names.expand_fluxes(expression), evolution.time.symbol
    fluxes = evolution.fluxes or [sp.S.Zero] * len(evolution.fields)
    rates = {
        field.along(time): source
        for field, source, flux in zip(evolution.fields, evolution.sources, fluxes, strict=True)
        if flux == 0
    }
    expression = expression.xreplace(rates)
    for jet in jets_in(expression):
        if jet not in (*evolution.fields, *evolution.slopes):
            raise unsupported(span, f"measuring the derivative `{jet.label}`", "measure the state or its slope")
    return expression


def _domain(names: Namespace, axes: Mapping[sp.Symbol, Axis]) -> tuple[Axis, Axis | None]:
    states = names.of_kind("state")
    shared = names.state_axes[states[0].name.text]
    for state in states:
        own = names.state_axes[state.name.text]
        if names.time not in own:
            raise unsupported(state.name.span, "solving a steady problem", f"add a `time` axis, or {_OR_SOLVE}")
        if set(own) != set(shared):
            raise unsupported(state.name.span, "coupling states that depend on different axes", _OR_SOLVE)
    time, space = axes[names.time], [axes[axis] for axis in names.space if axis in shared]
    if len(space) > 1:
        raise unsupported(space[1].span, "solving in two or three space dimensions", _OR_SOLVE)
    for axis in (time, *space):
        if math.isinf(axis.lower) or (axis is not time and math.isinf(axis.upper)):
            raise error(axis.span, f"`{axis.name}` has an infinite end, which needs a `solution`", "make it finite")
    return time, space[0] if space else None


def _time_orders(names: Namespace, equations: Sequence[Relation], time: Axis, space: Axis | None) -> dict[str, int]:
    orders = dict.fromkeys(names.state_axes, 0)
    for equation in equations:
        jets = jets_in(names.expand_fluxes(equation.residual))
        for jet in jets:
            in_time = jet.axes.count(time.name)
            orders[jet.state] = max(orders[jet.state], in_time)
            if space and len(jet.axes) > (1 if in_time else 2):
                feature = f"solving an equation with `{jet.label}`: a PDE is first order in time, second in space"
                raise unsupported(equation.span, feature, _OR_SOLVE)
        if not any(time.name in jet.axes for jet in jets):
            fix = "add the time derivative, or solve it by hand and name the result with `let`"
            raise unsupported(equation.span, "an algebraic equation, which has no time derivative", fix)
    for state, order in orders.items():
        if not order:
            cause = f"no equation has a time derivative of `{state}`"
            raise error(names.declared[state].name.span, cause, f"add an equation for `{state}'`")
    return orders


def _initial_values(stated: Sequence[Relation], fields: Sequence[Jet], errors: Errors) -> tuple[sp.Expr, ...]:
    values = {relation.left: relation.right for relation in stated}
    for relation in stated:
        if relation.left not in fields:
            cause = f"the equations determine `{relation.left.label}`, so this initial condition is surplus"
            errors.add(error(relation.span, cause, "remove it"))
    return tuple(values.get(field, sp.nan) for field in fields)


def _flux_form(names: Namespace, rate: sp.Expr, span: Span, space: Axis) -> tuple[sp.Expr, sp.Expr]:
    """Splits a rate by c*diff(F, x) = diff(c*F, x) - diff(c, x)*F, for each term of that shape."""
    x = space.symbol
    terms = {node: node.args[0] for node in subexpressions([rate]) if isinstance(node, Divergence)}
    terms |= {jet: Jet.of(jet.state, [x.name]) for jet in jets_in(rate) if len(jet.axes) == 2}
    markers = {term: sp.Dummy(real=True) for term in terms}
    marked = rate.xreplace(markers)
    flux, source = sp.S.Zero, marked.xreplace(dict.fromkeys(markers.values(), sp.S.Zero))
    for term, inner in terms.items():
        factor = derivative(marked, markers[term])
        fix = "write the diffusion as one term `diff(FLUX, x)`"
        if factor.has(*markers.values()) or any(jet.axes for jet in jets_in(factor)):
            raise unsupported(span, "a second derivative whose factor has derivatives in it", fix)
        if any(condition.has(x) for condition in factor.atoms(Comparison)):
            raise unsupported(span, "a factor outside `diff(…)` that jumps in space", fix)
        flux += factor * inner
        source -= names.differentiate(factor, x) * inner
    return flux, source


def _beside_divergence(source: sp.Expr, flux: sp.Expr, span: Span, radius: Axis) -> sp.Expr:
    """What is left once the flux's term takes in the curvature. It must have no pole at the centre."""

    def has_pole(term: sp.Expr) -> bool:
        return any(n.is_Pow and n.base == radius.symbol and not n.exp.is_positive for n in subexpressions([term]))

    terms = sp.Add.make_args(source - radius.curvature * flux / radius.symbol)
    if has_pole(rest := sp.Add(*(sp.expand_mul(term) if has_pole(term) else term for term in terms))):
        raise unsupported(span, "this on a radius in the compiled solver")
    return rest


def _with_symmetry(
    conditions: Sequence[Relation], fields: Sequence[Jet], radius: Axis, span: Span
) -> tuple[Relation, ...]:
    slopes = [field.along(radius.symbol) for field in fields]
    if any(condition.position == 0 and condition.residual not in slopes for condition in conditions):
        raise unsupported(span, "this on a radius in the compiled solver")
    level = (Relation(slope, sp.S.Zero, span, radius.symbol, 0.0) for slope in slopes)
    return *(condition for condition in conditions if condition.position != 0), *level
