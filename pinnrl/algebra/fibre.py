"""The twins of a random point of a rational system, modulo the prime.

Unknowns that can move freely are held fixed, which leaves finitely many twins and meets each family of them.
Input-output relations narrow them down cheaply. Taylor coefficients (as in Hong et al. 2020) then make the set exact.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flint import fmpq

from pinnrl.algebra.derivatives import Expansion
from pinnrl.algebra.elimination import Eliminator
from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import CALL, POWER, VARIABLE, Graph, Node, Ring
from pinnrl.algebra.ideal import Ideal
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.polynomials import Fraction, Fractions, Multiplier, Polynomial, name_of, residue, size
from pinnrl.algebra.series import Flow, Trajectory
from pinnrl.algebra.system import Effort, TooHard
from pinnrl.algebra.wronskian import add_relation

_FIRST_PAUSE = 1e8
_GROWTH = 5
_SHALLOW = 8  # Taylor coefficients of no higher order often make an easy Gröbner basis, and others seldom do


@dataclass(frozen=True)
class Fibre:
    """Contains every twin; if it `is_exact`, nothing else, as far as the variables that were asked for go."""

    point: Modular
    ideal: Ideal
    is_exact: bool
    zero_tests: int

    def fraction(self, node: Node) -> Fraction:
        return fractions_in(self.ideal, self.point, [node], Effort(1e8))[0]

    def is_constant(self, node: Node) -> bool:
        """Whether it is known to have one value at all twins. Of a call, that is known only if its argument has."""
        graph = self.point.graph
        if graph.kinds[node] == VARIABLE:
            return name_of(node) in self.ideal.fixed or name_of(node) not in self.ideal.values
        with suppress(TooHard):
            arguments = (graph.arguments[leaf][0] for leaf in graph.leaves([node]) if graph.kinds[leaf] == CALL)
            return all(map(self.is_constant, arguments)) and self.ideal.is_constant(self.fraction(node))
        return False


def fractions_in(ideal: Ideal, point: Modular, nodes: Sequence[Node], effort: Effort) -> list[Fraction]:
    ring, known = Fractions(ideal.ring, effort), {}
    for leaf in point.graph.leaves(nodes):
        known[leaf] = ring.whole(_leaf(ideal, point, leaf))
    return point.graph.evaluate(nodes, ring, known)


def _leaf(ideal: Ideal, point: Modular, node: Node) -> Polynomial:
    name = name_of(node)
    if name in ideal.values and name not in ideal.fixed:
        return ideal.ring.gen(ideal.ring.variable_to_index(name))
    return ideal.ring.constant(int(point([node])[0]))


class _Settled(Exception): ...


class Search(Effort):
    """Either method can be hopeless where the other is quick, so elimination pauses now and then to try the other.

    It is the effort of the elimination. Each tighter fibre goes to `report` at once, since time may run out. Before
    each try of the Taylor coefficients, `gives_up` may end the search.
    """

    def __init__(
        self,
        test: LocalTest,
        tangents: Tangents,
        wanted: Collection[Node],
        report: Callable[[Fibre], None] = lambda _: None,
        gives_up: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(_FIRST_PAUSE)
        assert isinstance(tangents.point, Modular)
        self._test, self._tangents, self._point, self._report = test, tangents, tangents.point, report
        self._names = list(map(name_of, wanted))
        values = dict(zip(map(name_of, test.unknowns), map(int, self._point(test.unknowns)), strict=True))
        self.fibre = Fibre(self._point, Ideal(values, list(map(name_of, tangents.directions))), False, 0)
        self._limit, self._gives_up = 0.0, gives_up

    def run(self, limit: float) -> Fibre:
        """The fibre is exact, unless that takes more effort than the limit."""
        self._limit, ideal = limit, self.fibre.ideal.copy()
        with suppress(_Settled):
            with suppress(TooHard):
                _add_values(ideal, self._point, self._test.system.values, self._names, self)
                self._keep(ideal, is_exact=not self._test.flows)
                for flow in self._test.flows:
                    for _ in _add_relations(ideal, flow, self._point, self._names, self):
                        self._keep(ideal)
            self._try_taylor(limit)
        return self.fibre

    def spend(self, amount: float) -> None:
        self.spent += amount
        if self.spent > self._limit:
            raise TooHard
        if self.spent > self.most and self._test.flows:
            self.most = _GROWTH * self.spent
            self._try_taylor(min(self._limit, self.spent * (10 if self._tangents.depth <= _SHALLOW else 0.1)))

    def _try_taylor(self, allowed: float) -> None:
        if self._gives_up():
            raise _Settled
        ideal, effort = self.fibre.ideal.copy(), Effort(allowed)
        with suppress(TooHard):
            _add_taylor_coefficients(ideal, self._test, self._tangents, self._names, effort)
            self.zero_tests += effort.zero_tests
            self._keep(ideal, is_exact=True)

    def _keep(self, ideal: Ideal, is_exact: bool = False) -> None:
        is_exact |= ideal.fixed.issuperset(self._names)
        self.fibre = Fibre(self._point, ideal.copy(), is_exact, self.zero_tests)
        self._report(self.fibre)
        if is_exact:
            raise _Settled


def _add_values(ideal: Ideal, point: Modular, values: Sequence[Node], names: list[str], effort: Effort) -> None:
    fractions = sorted(fractions_in(ideal, point, values, effort), key=lambda fraction: max(map(size, fraction)))
    count = 2 * len(names)
    while fractions and not ideal.fixed.issuperset(names):
        first, rest = fractions[:count], fractions[count:]
        ideal.add(list(map(ideal.equation, first)), (fraction.below for fraction in first), names, effort)
        fractions = [] if ideal.fixed.issuperset(names) else [f for f in rest if not ideal.is_constant(f)]


def _add_relations(ideal: Ideal, flow: Flow, point: Modular, names: list[str], effort: Effort) -> Iterator[None]:
    def fixed() -> set[Node]:
        return {c for c in flow.constants if name_of(c) in ideal.fixed or name_of(c) not in ideal.values}

    known = fixed()
    if len(known) == len(flow.constants):
        return
    eliminator, observed = Eliminator(flow, point, known, effort), Trajectory(flow, point)
    for relation in eliminator.relations():
        add_relation(ideal, relation, observed, names, effort)
        yield
        if new := fixed() - known:
            eliminator.fix(new)
            known |= new
        if len(known) == len(flow.constants):
            return


def taylor_coefficients(test: LocalTest, depth: int) -> tuple[list[Node], set[Node]]:
    """The first coefficients of each output, the lowest orders first; and those of the states."""
    runs = [flow.run for flow in test.flows]
    expansions = [(Expansion(test.system.graph, run.rates, run.initial, run.inputs), run.outputs) for run in runs]
    found = [node for k in range(depth) for e, outputs in expansions for node in e.coefficients(outputs, k)]
    return found, set().union(*(expansion.of_states for expansion, _ in expansions))


def _add_taylor_coefficients(
    ideal: Ideal, test: LocalTest, tangents: Tangents, names: list[str], effort: Effort
) -> None:
    """One order more than the rank needs settles a generic start. Many more follow, for a special one.

    Those are cheap, since by then there are finitely many solutions and each coefficient can be reduced.
    """
    point, graph = tangents.point, test.system.graph
    assert isinstance(point, Modular)
    _add_values(ideal, point, test.system.values, names, effort)
    for is_first in (True, False):
        # A rank that is not full was found by going one order beyond it already.
        depth = tangents.depth + (not tangents.directions) if is_first else 3 * tangents.depth // 2 + 4
        observed, of_states = taylor_coefficients(test, depth)
        named = _to_name(graph, observed, of_states if is_first else set())
        new = [node for node in named if name_of(node) not in ideal.values]
        ideal.extend({name_of(node): int(value) for node, value in zip(new[::-1], point(new[::-1]), strict=True)})
        equations = _Equations(ideal, point, effort, is_reducing=not is_first).of(observed, set(named))
        ideal.add(equations, [], names, effort)
        if ideal.fixed.issuperset(names):
            return


def _to_name(graph: Graph, roots: Sequence[Node], of_states: set[Node]) -> list[Node]:
    """Each inverse and each state's coefficient becomes a variable, which keeps the degrees low."""
    return [
        node
        for node in graph.below(roots, set(graph.leaves(roots)))
        if (node in of_states and graph.arguments[node]) or (graph.kinds[node] == POWER and graph.data[node] < 0)
    ]


class _Equations(Ring):
    def __init__(self, ideal: Ideal, point: Modular, effort: Effort, is_reducing: bool) -> None:
        self._ideal, self._point, self._times, self._is_reducing = ideal, point, Multiplier(effort), is_reducing

    def number(self, value: fmpq) -> Polynomial:
        return self._ideal.ring.constant(residue(value))

    def multiply(self, first: Polynomial, second: Polynomial) -> Polynomial:
        return self._times(first, second)

    def of(self, observed: Sequence[Node], named: set[Node]) -> list[Polynomial]:
        ideal, point, graph, is_observed = self._ideal, self._point, self._point.graph, set(observed)
        leaves, known, equations = set(graph.leaves(observed)), dict[Node, Any](), []
        for node in sorted([*leaves, *graph.below(observed, leaves)]):
            if node in leaves:
                value = _leaf(ideal, point, node)
            elif graph.kinds[node] == POWER and graph.data[node] < 0:
                base = known[graph.arguments[node][0]] ** -graph.data[node]
                value = (
                    base.context().constant(int(point([node])[0])) if base.is_constant() else _leaf(ideal, point, node)
                )
                equations.append(base * value - 1)
            else:
                value = graph.apply(node, self, known)
                if node in named and node not in is_observed and value.total_degree() > 1:
                    equations.append(value - (value := _leaf(ideal, point, node)))
            if node in is_observed:
                equations.append(value - (value := ideal.ring.constant(int(point([node])[0]))))
            known[node] = ideal.reduce(value) if self._is_reducing else value
        return equations
