"""The equations in the implicit form that the general solver takes: first order in time, and any order in space."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, unsupported
from pinnrl.language.source import Span
from pinnrl.model.conditions import Condition, lower_conditions, lower_fluxes
from pinnrl.model.gaps import jets_of_equations
from pinnrl.model.namespace import Gather, Namespace
from pinnrl.model.nodes import Jet, jets_in
from pinnrl.model.problem import Jump, Problem, Relation
from pinnrl.model.symbols import Axis


@dataclass(frozen=True)
class General:
    """Its jets are of fields, and at most once in time. A state of higher order in time has further fields."""

    time: Axis | None
    axes: tuple[Axis, ...]  # of space
    orders: Mapping[str, Mapping[sp.Symbol, int]]  # of each field, along each of its space axes
    equations: Mapping[str, sp.Expr]  # by the field at whose points each holds
    gathers: Mapping[str, Gather]
    conditions: tuple[Condition, ...]
    periodic: frozenset[sp.Symbol]
    fluxes: Mapping[tuple[str, sp.Symbol], sp.Expr]  # continuous in place of the field's slope
    starts: Mapping[str, sp.Expr]
    jumps: tuple[Jump, ...]
    steady: Mapping[sp.Symbol, sp.Expr] | None  # the covariates under which the start is left to settle

    @property
    def space(self) -> Axis | None:
        return self.axes[0] if self.axes else None

    @property
    def initial(self) -> list[sp.Expr]:
        return [*self.starts.values(), *(self.steady or {}).values()]

    @property
    def dynamics(self) -> list[sp.Expr]:
        return [
            *self.equations.values(),
            *(condition.residual for condition in self.conditions),
            *self.fluxes.values(),
            *(part for gather in self.gathers.values() for part in gather.parts),
            *(part for jump in self.jumps for part in (jump.value, *jump.times)),
            *(part for axis in self.axes for part in (axis.symbol, *(axis.ends or ()))),
        ]


class Fields:
    """Turns the jets of states into those of fields."""

    def __init__(self, problem: Problem) -> None:
        self._names, self._time = problem.namespace, str(problem.namespace.time)
        jets = jets_of_equations(self._names, problem.system)
        self.time_orders = {
            state: max((jet.axes.count(self._time) for jet in jets if jet.state == state), default=0)
            for state in self._names.state_axes
        }

    def name(self, state: str, order: int) -> str:
        return f"{state} rate {order}" if order else state

    def __call__(self, expression: sp.Expr, span: Span, is_equation: bool = False) -> sp.Expr:
        """Outside the equations, a derivative in time that is a field itself is read from that."""
        expression, new = self._names.expand_fluxes(expression), {}
        for jet in jets_in(expression):
            order, highest = jet.axes.count(self._time), self.time_orders[jet.state]
            in_space = [axis for axis in jet.axes if axis != self._time]
            if order > max(highest, 1) or (order > 1 and in_space):
                raise unsupported(span, f"the derivative `{jet.label}` here", "make the lower derivative a state")
            is_field = order == 0 or (order < highest and not in_space and not is_equation)
            new[jet] = Jet.of(self.name(jet.state, order - (not is_field)), in_space + [self._time] * (not is_field))
        return expression.xreplace(new)


def lower_general(problem: Problem, errors: Errors) -> tuple[General, Fields]:
    names, system, fields = problem.namespace, problem.system, Fields(problem)
    axes = tuple(axis for axis in problem.space if any(axis.symbol in own for own in names.state_axes.values()))
    for axis in (*axes, *([problem.time] if problem.time else [])):
        if math.isinf(axis.lower) or (axis in axes and math.isinf(axis.upper)):
            raise error(axis.span, f"`{axis.name}` has an infinite end, which needs a `solution`", "make it finite")
    owners, jets = _match(names, system.equations, fields.time_orders), jets_of_equations(names, system)
    orders, equations = dict[str, dict[sp.Symbol, int]](), dict[str, sp.Expr]()
    for state, own in names.state_axes.items():
        in_space = [axis.symbol for axis in axes if axis.symbol in own]
        mine = [jet for jet in jets if jet.state == state]
        orders[state] = {axis: max((jet.axes.count(axis.name) for jet in mine), default=0) for axis in in_space}
        for order in range(1, fields.time_orders[state]):
            lower, rate = fields.name(state, order - 1), fields.name(state, order)
            orders[rate], equations[lower] = dict.fromkeys(in_space, 0), Jet.of(lower, [str(names.time)]) - Jet.of(rate)
        if relation := owners.get(state):
            if surplus := set(names.coordinates_of(relation.residual)) & set(names.space) - set(own):
                cause = f"this equation varies with `{min(map(str, surplus))}`, but `{state}` does not"
                raise error(relation.span, cause, "use `value(…)`, `integral(…)` or `mean(…)` of what varies")
            last = fields.name(state, max(fields.time_orders[state] - 1, 0))
            equations[last] = fields(relation.residual, relation.span, is_equation=True)
        elif any(orders[state].values()) or fields.time_orders[state]:
            raise unsupported(names.gathers[state].span, "a derivative of this", "differentiate inside it")
    conditions = lower_conditions(problem, axes, orders, lambda r: fields(r.residual, r.span, True), errors)
    general = General(
        problem.time if any(names.time in own for own in names.state_axes.values()) else None,
        axes,
        orders,
        equations,
        {name: Gather(fields(g.expression, g.span), g.over, g.span) for name, g in names.gathers.items()},
        conditions,
        frozenset(system.periodic),
        {key: fields(flux, span, True) for key, (flux, span) in lower_fluxes(problem, orders).items()},
        {_target(fields, r.left, r.span, "initial condition"): r.right for r in system.initial},
        tuple(
            Jump(Jet.of(_target(fields, j.state, j.span, "jump")), fields(j.value, j.span), j.times, j.span)
            for j in system.jumps
        ),
        system.steady,
    )
    for jump in general.jumps:
        if any(str(names.time) in jet.axes for jet in jets_in(jump.value)):
            raise error(
                jump.span, "a jump cannot use a rate that the equations give", "write it in terms of the states"
            )
    return general, fields


def _target(fields: Fields, jet: Jet, span: Span, what: str) -> str:
    if len(jet.axes) >= fields.time_orders[jet.state]:
        raise error(span, f"the equations determine `{jet.label}`, so this {what} is surplus", "remove it")
    return fields.name(jet.state, len(jet.axes))


def _match(names: Namespace, equations: Sequence[Relation], time_orders: Mapping[str, int]) -> dict[str, Relation]:
    """Gives each state an equation with its highest derivative in time. Without one, the index is above 1."""
    owners: dict[str, Relation] = {}

    def candidates(equation: Relation) -> list[str]:
        jets = [j for j in jets_in(names.expand_fluxes(equation.residual)) if j.state not in names.gathers]
        highest = [jet for jet in jets if jet.axes.count(str(names.time)) == time_orders[jet.state]]
        axes = set(names.coordinates_of(equation.residual)) & set(names.space)
        return [
            j.state for j in sorted(highest, key=lambda j: (not axes <= set(names.state_axes[j.state]), -len(j.axes)))
        ]

    def assign(equation: Relation, tried: set[str]) -> bool:
        for state in sorted(dict.fromkeys(candidates(equation)), key=owners.__contains__):
            is_new = state not in tried
            tried.add(state)
            if is_new and (state not in owners or assign(owners[state], tried)):
                owners[state] = equation
                return True
        return False

    for equation in equations:
        if not assign(equation, set()):
            cause = "this equation only constrains what the others determine: an index of 2 or more is out of scope"
            raise error(equation.span, cause, "differentiate it in time, or solve it for a state and use `let`")
    return owners
