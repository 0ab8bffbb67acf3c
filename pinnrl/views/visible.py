"""The symmetries that can be seen in the equations, conditions and sensors as they stand, without solving anything.

Each state may be scaled and shifted, and each equation or condition multiplied by a constant. Parameters that then
leave every one of them as it was give the same data. So the view observes them all, at generic values of the jets.
"""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import ZERO, Node
from pinnrl.model.nodes import Divergence, Jet, Signal, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.views.builder import Builder, place_of
from pinnrl.views.observables import Observable
from pinnrl.views.places import at_place, breaks_in


def visible_view(problem: Problem, shown: Sequence[Observable]) -> View:
    builder, names, system = Builder(problem), problem.namespace, problem.system
    relations = [
        at_place(problem, relation.residual, {relation.axis: relation.position} if relation.axis else {})
        if not relation.residual.has(Divergence)
        else relation.residual
        for relation in (*system.equations, *system.initial, *system.boundary)
    ]
    everything = [*relations, *(observable.expression for observable in shown)]
    frame = _Frame(
        builder, may_shift=not jets_in(*(b.args[0] if len(b.args) == 3 else b for b in breaks_in(problem, *everything)))
    )
    copies = [frame.copies(r, builder.unknown(f"factor {i}")) for i, r in enumerate(relations)]
    copies += (frame.copies(observable.expression) for observable in shown)
    copies += (frame.copies(flux, builder.graph.power(size, -1)) for flux, size in list(frame.fluxes.items()))
    values = [each[index] for index in range(max(map(len, copies))) for each in copies if index < len(each)]
    predictions = {
        q.name: at_place(problem, names.expand_fluxes(q.expression), place_of(q))
        for q in problem.quantities
        if jets_in(q.expression)
    }
    unobserved = {state: Jet.of(state) for state in names.state_axes} | predictions
    system_seen = builder.system(values, unobserved={name: tuple(frame.copies(e)) for name, e in unobserved.items()})
    return replace(builder.view("symmetries", system_seen, is_upper=True, is_lower=False), is_deep=False)


class _Frame:
    def __init__(self, builder: Builder, may_shift: bool) -> None:
        self._builder, states = builder, builder.problem.namespace.state_axes
        self._scales = {state: builder.unknown(f"scale of {state}") for state in states}
        self._shifts = {state: builder.unknown(f"shift of {state}") if may_shift else ZERO for state in states}
        self.fluxes: dict[sp.Expr, Node] = {}  # across a jump in a coefficient, each must keep its form by itself

    def copies(self, expression: sp.Expr, *factors: Node) -> list[Node]:
        """At one more generic point than it has unknowns."""
        builder, graph, problem = self._builder, self._builder.graph, self._builder.problem
        kept = [flux for flux in expression.atoms(Divergence) if breaks_in(problem, flux)]
        stand_ins = {flux: sp.Symbol(f"{flux} itself") for flux in kept}
        expression = problem.namespace.expand_fluxes(expression.xreplace(stand_ins))
        used, jets = symbols_in(expression), jets_in(expression)
        varying = [
            *(used - {*problem.namespace.constants, *problem.records}),
            *(n for n in subexpressions([expression]) if isinstance(n, Signal)),
        ]
        count = len(used & set(problem.namespace.parameters)) + 2 * len({jet.state for jet in jets}) + len(kept) + 2
        found = []
        for index in range(count if varying else 1):
            given = {name: graph.variable(f"{name} {index}") for name in sorted(varying, key=str)}
            for jet in jets:
                shift = ZERO if jet.axes else self._shifts[jet.state]
                given[jet] = graph.add(graph.multiply(self._scales[jet.state], given[jet]), shift)
            for flux, name in stand_ins.items():
                size = self.fluxes.setdefault(flux.args[0], builder.unknown(f"size of {flux.args[0]}"))
                given[name] = graph.multiply(size, given[name])
            found.append(graph.multiply(*factors, builder.translator(given, index)(expression)))
        return found
