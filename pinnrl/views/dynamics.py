"""The equations, solved for each state's highest derivative along one axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from pinnrl.language.diagnostics import SpecError
from pinnrl.model.gaps import jets_of_equations
from pinnrl.model.linear import solve_linear
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import Jet, jets_in, symbol
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Jump, Problem
from pinnrl.model.symbols import Axis
from pinnrl.views.observables import Observable
from pinnrl.views.translate import NotAnalytic


@dataclass(frozen=True)
class Solved:
    names: Namespace
    axis: Axis
    highest: Mapping[str, tuple[int, sp.Expr]]  # by state: the order, and what that derivative equals

    @property
    def rates(self) -> dict[Jet, sp.Expr]:
        """As a system of first order."""
        fields = (Jet.of(s, [self.axis.name] * k) for s, (order, _) in self.highest.items() for k in range(order))
        return {field: self.reduced(field.along(self.axis.symbol)) for field in fields}

    def reduced(self, expression: sp.Expr) -> sp.Expr:
        """Without the derivatives that the equations give."""
        expression, given = self.names.expand_fluxes(expression), {}
        for jet in jets_in(expression):
            order, value = self.highest[jet.state]
            if (surplus := jet.axes.count(self.axis.name) - order) >= 0:
                for axis in [*(a for a in jet.axes if a != self.axis.name), *[self.axis.name] * surplus]:
                    value = self.reduced(self.names.differentiate(value, symbol(axis)))
                given[jet] = value
        return expression.xreplace(given)


def solve_equations(problem: Problem) -> Solved:
    """Along time, or else along the first axis of space. Raises NotAnalytic if they cannot be solved so."""
    names, jets = problem.namespace, jets_of_equations(problem.namespace, problem.system)
    axis = next((a for a in problem.axes.values() if any(a.name in jet.axes for jet in jets)), None)
    if axis is None:
        axis = next(iter(problem.axes.values()), Axis(symbol("no axis"), "", problem.source.span(), 0.0, 1.0))
    orders = {s: max((j.axes.count(axis.name) for j in jets if j.state == s), default=0) for s in names.state_axes}
    tops = [Jet.of(state, [axis.name] * order) for state, order in orders.items()]
    equations = [
        replace(e, left=names.expand_fluxes(e.left), right=names.expand_fluxes(e.right))
        for e in problem.system.equations
    ]
    try:
        values = solve_linear(equations, tops, "the highest derivatives")
    except SpecError:
        raise NotAnalytic from None
    if any(jet.axes.count(axis.name) >= orders[jet.state] for jet in jets_in(*values.values())):
        raise NotAnalytic
    return Solved(names, axis, {top.state: (orders[top.state], values[top]) for top in tops})


@dataclass(frozen=True)
class Ode:
    axis: Axis
    rates: Mapping[Jet, sp.Expr]
    initial: Mapping[Jet, sp.Expr]  # without those that are unknown
    observables: Sequence[Observable]
    predictions: Sequence[Output]
    states: Mapping[str, sp.Expr]  # that a further sensor could measure
    jumps: Sequence[Jump] = ()


def as_ode(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> Ode:
    rates, predictions = solved.rates, [quantity for quantity in problem.quantities if jets_in(quantity.expression)]
    start = {solved.axis.symbol: sp.Float(solved.axis.lower)}
    return Ode(
        solved.axis,
        rates,
        {relation.left: relation.right.xreplace(start) for relation in problem.system.initial},
        [replace(observable, expression=solved.reduced(observable.expression)) for observable in shown],
        [replace(quantity, expression=solved.reduced(quantity.expression)) for quantity in predictions],
        {field.state: field for field in rates if not field.axes},
        [replace(jump, value=solved.reduced(jump.value)) for jump in problem.system.jumps],
    )
