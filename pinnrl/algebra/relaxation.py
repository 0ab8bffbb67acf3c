"""Makes a system rational by taking each call as a further unknown. That can only add twins.

What is lost is then partly won back: a call is known once its argument is, and an argument once its one-to-one call is.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from flint import fmpq

from pinnrl.algebra.fibre import Fibre, Search
from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import CALL, Function, Graph, Node
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.system import Domain, Run, System

_ONE_TO_ONE = ("exp", "log", "asin", "atan", "asinh", "erf", "erfc", "expint1", "besselk")
_HIGHEST_POWER = 24
_MOST_PAIRED = 10
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class Link:
    variable: Node
    function: Function
    argument: Node  # in the relaxed system


@dataclass(frozen=True)
class Relaxed:
    system: System
    links: tuple[Link, ...]
    estimands: Mapping[str, Node]

    def knowing(self, nodes: Sequence[Node]) -> Relaxed:
        return replace(self, system=replace(self.system, values=(*nodes, *self.system.values)))


def relax(system: System, estimands: Mapping[str, Node]) -> Relaxed:
    graph, roots = system.graph, [*system.roots, *estimands.values()]
    uncertain, hidden = graph.depending_on(system.unknowns, roots), graph.depending_on(system.nuisances, roots)
    calls = [call for call in graph.of_kind(CALL, roots) if call in uncertain]
    stand_ins: dict[Node, Node] = {}
    variables: dict[Node, Node] = {}  # by the call that each stands for
    for call, (base, power) in _as_powers(graph, calls).items():
        stand_ins[call] = graph.power(variables.setdefault(base, graph.variable(f"call {base}")), power)

    def relaxed(nodes: Sequence[Node]) -> list[Node]:
        return graph.substitute(nodes, stand_ins)

    def relaxed_run(run: Run) -> Run:
        rates, initial = (dict(zip(m, relaxed(list(m.values())), strict=True)) for m in (run.rates, run.initial))
        return Run(rates, initial, tuple(relaxed(run.outputs)), run.inputs)

    links = tuple(Link(v, graph.data[call], relaxed(graph.arguments[call])[0]) for call, v in variables.items())
    is_hidden = {variable: graph.arguments[call][0] in hidden for call, variable in variables.items()}
    positive = {graph.data[link.variable]: Domain(0.7, 0) for link in links if link.function.name == "exp"}
    rational = System(
        graph,
        parameters=(*system.parameters, *(v for v in variables.values() if not is_hidden[v])),
        nuisances=(*system.nuisances, *(v for v in variables.values() if is_hidden[v])),
        values=(*_identities(graph, links), *relaxed(system.values)),
        runs=tuple(map(relaxed_run, system.runs)),
        domains={**system.domains, **positive},
        constants=system.constants,
    )
    return Relaxed(rational, links, dict(zip(estimands, relaxed(list(estimands.values())), strict=True)))


def _as_powers(graph: Graph, calls: Sequence[Node]) -> dict[Node, tuple[Node, int]]:
    """Exponentials of one argument as powers of a single one, where those are low enough to compute with."""
    found, families = {call: (call, 1) for call in calls}, dict[Node, list[Node]]()
    for call in (call for call in calls if graph.data[call].name == "exp"):
        families.setdefault(graph.arguments[call][0], []).append(call)
    for argument, family in families.items():
        family.sort(key=lambda call: abs(graph.data[call].order))
        members, unit = list[Node](), fmpq(0)
        for call in family:
            order = abs(graph.data[call].order)
            finer = fmpq(math.gcd(int(unit.p * order.q), int(order.p * unit.q)), unit.q * order.q)
            if order / finer <= _HIGHEST_POWER:
                members, unit = [*members, call], finer
        base = graph.call(Function("exp", unit), argument)
        found |= {call: (base, int(graph.data[call].order / unit)) for call in members}
    return found


def _identities(graph: Graph, links: Sequence[Link]) -> Iterator[Node]:
    """Expressions that are the same at every true point: sin² + cos², and a root's power over its radicand."""
    by_call = {(link.function.name, link.argument): link.variable for link in links}
    radicands = {link.variable: link.argument for link in links if link.function.name == "log"}
    for link in links:
        name, order = link.function
        if name == "sin" and (cosine := by_call.get(("cos", link.argument))):
            yield graph.add(graph.power(link.variable, 2), graph.power(cosine, 2))
        elif name == "exp" and link.argument in radicands and max(order.p, order.q) <= _HIGHEST_POWER:
            yield graph.multiply(
                graph.power(link.variable, int(order.q)), graph.power(radicands[link.argument], -int(order.p))
            )


@dataclass(frozen=True)
class Closure:
    relaxed: Relaxed
    test: LocalTest
    tangents: Tangents
    fibre: Fibre

    def knows(self, node: Node) -> bool:
        return not self.tangents.moves([node])[0] and self.fibre.is_constant(node)


def close(relaxed: Relaxed, seed: object, limit: float, report: Callable[[Closure], None]) -> Closure:
    """Adds what follows for real values as further observations, until nothing more does."""
    for _ in range(_MOST_ROUNDS):
        system = relaxed.system
        test = LocalTest(system)
        tangents = test.at(Modular(system.graph, seed))
        closure = Closure(relaxed, test, tangents, Search(test, tangents, system.unknowns).run(limit))
        report(closure)
        if all(map(closure.knows, relaxed.estimands.values())):
            break
        if not (new := [node for node in dict.fromkeys(_consequences(closure)) if not closure.knows(node)]):
            break
        relaxed = relaxed.knowing(new)
    return closure


def _consequences(closure: Closure) -> Iterator[Node]:
    graph, links = closure.relaxed.system.graph, closure.relaxed.links

    def is_known_positive(node: Node) -> bool:
        is_still = not closure.tangents.moves([node])[0]
        return is_still and any(closure.fibre.is_constant(graph.power(node, k)) for k in (1, 2, 3, 4, 5, 6, 12))

    for link in links:
        if closure.knows(link.argument):
            yield link.variable
        elif link.function.name in _ONE_TO_ONE and (
            is_known_positive if link.function.name == "exp" else closure.knows
        )(link.variable):
            yield from (link.argument, link.variable)
    growing = [link for link in links if link.function.name == "exp" and not closure.knows(link.variable)]
    pairs = [((a, 1), (b, sign)) for a, b in combinations(growing[:_MOST_PAIRED], 2) for sign in (1, -1)]
    for product in [*pairs, *[tuple((link, 1) for link in growing)] * (2 < len(growing) <= _MOST_PAIRED)]:
        value = graph.multiply(*(graph.power(link.variable, k) for link, k in product))
        exponent = graph.add(*(graph.scale(k * link.function.order, link.argument) for link, k in product))
        if closure.knows(exponent) or is_known_positive(value):
            yield from (exponent, value)
