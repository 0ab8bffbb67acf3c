"""The symmetries that can be seen in the equations, conditions and sensors as they stand, without solving anything.

Each state may be scaled and shifted, and each equation or condition multiplied by a constant. Parameters that then
leave every one of them as it was give the same data. So the view observes them all, at generic values of the jets.
"""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import ZERO, Node
from pinnrl.model.long_sums import long_sum_in
from pinnrl.model.nodes import Divergence, Jet, Signal, Switch, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.views.builder import Builder, place_of
from pinnrl.views.observables import Observable
from pinnrl.views.places import at_place, breaks_in, is_constant


def visible_view(problem: Problem, shown: Sequence[Observable]) -> View:
    builder, names, system = Builder(problem), problem.namespace, problem.system
    relations, places = _relations(problem), _places(problem)
    breaks = breaks_in(problem, *relations, *(observable.expression for observable in shown))
    is_switched = jets_in(*(node.args[0] if isinstance(node, Switch) else node for node in breaks))
    frame = _Frame(builder, may_shift=not (is_switched or system.jumps or names.gathers))
    copies = [frame.copies(relation, builder.unknown(f"factor {i}")) for i, relation in enumerate(relations)]
    copies += (frame.copies(expression) for expression in (*(observable.expression for observable in shown), *places))
    copies += (frame.copies(flux, builder.graph.power(size, -1)) for flux, size in list(frame.fluxes.items()))
    values = [each[index] for index in range(max(map(len, copies))) for each in copies if index < len(each)]
    predictions = {
        q.name: at_place(problem, names.expand_fluxes(q.expression), place_of(q))
        for q in problem.quantities
        if jets_in(q.expression)
    }
    unobserved = {state: Jet.of(state) for state in names.state_axes if state not in names.gathers} | predictions
    system_seen = builder.system(values, unobserved={name: tuple(frame.copies(e)) for name, e in unobserved.items()})
    return replace(builder.view("symmetries", system_seen, is_upper=True, is_lower=False), is_deep=False)


def _relations(problem: Problem) -> list[sp.Expr]:
    """What is zero. A state after a jump is a further jet of it, and an integral scales as its integrand does."""
    system, found = problem.system, []
    for relation in (*system.equations, *system.initial, *system.boundary):
        is_placed = relation.axis and relation.place is None and not relation.residual.has(Divergence)
        found.append(at_place(problem, relation.residual, {relation.axis: relation.position} if is_placed else {}))
    found += (Jet.of(jump.state.state, ["after"]) - jump.value for jump in system.jumps)
    return found + [Jet.of(name) - gather.expression for name, gather in problem.namespace.gathers.items()]


def _places(problem: Problem) -> list[sp.Expr]:
    """The positions and times that parameters may move, and that a symmetry of this kind must leave alone."""
    names, system = problem.namespace, problem.system
    found = [
        *(time for jump in system.jumps for time in jump.times),
        *(system.steady or {}).values(),
        *(end for axis in problem.space for end in axis.ends or ()),
        *(part for gather in names.gathers.values() for part in gather.parts[1:]),
        *(place for moving in names.moving.values() for place in moving.values()),
    ]
    return [place for place in found if place.has(*names.parameters)]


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
        # A function with many knots: its ramps are as good as generic, and their coefficients the same in each copy.
        pairs = [pair for node in subexpressions([expression]) for pair in long_sum_in(node)]
        pairs = [(ramp, rest) for ramp, rest in pairs if symbols_in(ramp) <= problem.coordinates.keys()]
        first, names, found = builder.translator({}, 0), sorted(varying, key=str), []
        fixed = {rest: first(rest) for _, rest in pairs if is_constant(problem, rest) and not breaks_in(problem, rest)}
        for index in range(count if varying or pairs else 1):
            given = fixed | {name: graph.variable(f"{name} {index}") for name in names}
            given |= {ramp: graph.variable(f"?ramp {number} {index}") for number, (ramp, _) in enumerate(pairs)}
            for jet in jets:
                shift = ZERO if jet.axes else self._shifts[jet.state]
                given[jet] = graph.add(graph.multiply(self._scales[jet.state], given[jet]), shift)
            for flux, name in stand_ins.items():
                size = self.fluxes.setdefault(flux.args[0], builder.unknown(f"size of {flux.args[0]}"))
                given[name] = graph.multiply(size, given[name])
            found.append(graph.multiply(*factors, builder.translator(given, index)(expression)))
        return found
