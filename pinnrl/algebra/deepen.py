"""The hard algebra for one view: what is unique, which twins there are, and what is determined instead."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from pinnrl.algebra.degenerate import find_degenerate
from pinnrl.algebra.exchanges import find_exchanges
from pinnrl.algebra.facts import Facts, View, with_description
from pinnrl.algebra.fibre import Fibre, Search, taylor_coefficients
from pinnrl.algebra.fields import Modular, is_opaque
from pinnrl.algebra.graph import CALL, VARIABLE, Node
from pinnrl.algebra.invariants import Combinations, Finder, fibre_of
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.newton import Equations, is_same
from pinnrl.algebra.notation import Notation
from pinnrl.algebra.polynomials import Fraction, name_of
from pinnrl.algebra.relaxation import Closure, close, relax
from pinnrl.algebra.summary import Summary, summarise
from pinnrl.algebra.symmetries import find_symmetries
from pinnrl.algebra.system import Effort, System, TooHard
from pinnrl.algebra.twin_search import TwinSearch
from pinnrl.algebra.twins import Census, Continuation

_MOST_MEASURED = 40
_MOST_CALLS_NAMED = 30
_PLAIN_LENGTH = 4  # in terms
_MOST_RELAXED = 64  # twins
_MOST_FOLLOWED = 720
_EFFORT_TO_SHOW, _EFFORT_TO_SUMMARISE = 3e5, 6e8


class Deepening:
    """Every advance goes to `report` at once, since time may run out at any moment."""

    def __init__(
        self, view: View, facts: Facts, test: LocalTest, tangents: Tangents, report: Callable[[Facts], None]
    ) -> None:
        assert isinstance(tangents.point, Modular)
        self.view, self.facts, self._test, self._tangents, self._report = view, facts, test, tangents, report
        self._system, self._point = view.system, tangents.point
        self._still = {name: node for name, node in view.estimands.items() if name in facts.still}
        self._notation = _notation(view.system, ())
        self._summary: Summary | None = None
        self._found: Combinations | None = None
        self.is_cut_short = False
        self._fibre: Fibre | None = None
        self._closure: Closure | None = None
        self._candidates: list[Fraction] = []
        self._is_invariant: Callable[[Node], bool] = lambda _: True

    def _learn(self, **changes: object) -> None:
        self.facts = replace(self.facts, **changes)  # type: ignore[arg-type]
        self._report(self.facts)

    def _describe(self, **changes: object) -> None:
        self.facts = with_description(self.facts, **changes)
        self._report(self.facts)

    def outline(self) -> None:
        """What can be said of the free directions before the twins are known."""
        finder = Finder(self._test, self._tangents, self._notation, self._is_invariant, None)
        self._describe(combinations=list(map(self._notation.text, finder.find([], is_thorough=False).functions)))
        if self.facts.fix:
            self._describe(symmetries=find_symmetries(finder.samples, self._notation, []), measure=self._gains())

    def _gains(self) -> dict[str, int]:
        system = self._system
        names = dict.fromkeys([*system.unobserved, *(name for run in system.runs for name in run.unobserved)])
        states = [name for name in names if name not in self.view.predictions][:_MOST_MEASURED]
        ranks = {s: LocalTest(system.observing(s)).at(self._point).rank_among(system.parameters) for s in states}
        return {state: rank - self.facts.rank for state, rank in ranks.items() if rank > self.facts.rank}

    def find_twins(self, limit: float) -> None:
        if self._system.is_rational:
            self._find_rational_twins(limit)
        else:
            self._find_real_twins(limit)

    def describe(self) -> None:
        found = self._combinations()
        if self._closure and found.has_rank and found.system.is_rational:
            found = replace(found, is_complete=self._says_all(self._closure, found.system))
        summary = self._summary or Summary()
        texts = list(map(self._notation.text, found.functions))
        is_unique = self.facts.unique.issuperset(self._system.graph.data[p] for p in self._system.parameters)
        self._describe(combinations=texts, status="complete" if found.is_complete or is_unique else "partial")
        if summary.equations:
            self._describe(equations=summary.equations)
        if self.facts.fix:
            finder = Finder(self._test, self._tangents, self._notation, self._is_invariant, None)
            self._describe(symmetries=find_symmetries(finder.samples, self._notation, found.functions))
        if self.view.is_deep:
            loci = find_degenerate(self._test, self._tangents, self._notation, found.functions, summary.functions)
            self._describe(degenerate=loci)

    def _says_all(self, closure: Closure, observing: System) -> bool:
        """Functions that are each determined, and have no twins among themselves, leave nothing to add."""
        with suppress(TooHard):
            fibre = fibre_of(observing, self._point.seed)[1]
            return all(map(closure.knows, observing.values)) and all(map(fibre.is_constant, observing.parameters))
        return False

    def _combinations(self) -> Combinations:
        """Where the parameters alone cannot say all, initial values that are determined may stand in them too."""
        if self._found is None:
            self._found = self._simplest(self.facts.count)
            if (fibre := self._fibre) and not self._found.is_complete:
                nuisances = self._system.nuisances
                if starts := [n for n in nuisances if not self._tangents.moves([n])[0] and fibre.is_constant(n)]:
                    self._notation = _notation(self._system, starts)
                    self._found = self._simplest(self.facts.count)
        return self._found

    def _simplest(self, count: int | None) -> Combinations:
        """The summary is costly, and is needed only where plainer functions fall short."""
        finder = Finder(self._test, self._tangents, self._notation, self._is_invariant, count)
        for effort in (_EFFORT_TO_SHOW, _EFFORT_TO_SUMMARISE):
            self._summary = summarise(self._test, self._point, self._notation, self._tangents.depth, Effort(effort))
            found = finder.find(
                [*self._candidates, *self._summary.functions], effort == _EFFORT_TO_SUMMARISE or self._summary.is_whole
            )
            is_plain = all(function.length <= _PLAIN_LENGTH for function in found.functions)
            if self._summary.is_whole or (is_plain and (found.is_complete if count else found.has_rank)):
                break
        return found

    def _find_rational_twins(self, limit: float) -> None:
        system, parameters = self._system, self._system.parameters
        wanted = system.unknowns if self.view.predictions or self._involves_nuisances() else parameters
        is_hopeless = cache(self._is_all_exchanges)
        fibre = Search(self._test, self._tangents, wanted, self._note_unique, is_hopeless).run(limit)
        if not fibre.is_exact:
            self.is_cut_short = not is_hopeless()
            return
        count = fibre.ideal.count(list(map(name_of, parameters)))
        is_rational = {name: replace(system, values=(node,), runs=()).is_rational for name, node in self._still.items()}
        self._learn(
            multiple=frozenset(n for n in self._still.keys() - self.facts.unique if is_rational[n]), count=count
        )
        self._is_invariant, self._fibre = fibre.is_constant, fibre
        if undecided := self._undecided:
            self._follow_twins(fibre, self._combinations(), count, undecided)

    @property
    def _undecided(self) -> dict[str, Node]:
        return {name: node for name, node in self._still.items() if name not in self.facts.unique}

    def _is_all_exchanges(self) -> bool:
        """Notes the exchanges, and says whether they settle every name and are too many to go on with."""
        undecided = self._undecided
        names = [name for name, node in undecided.items() if node in self._system.parameters and self.view.is_upper]
        exchanges = find_exchanges(self._test, self._tangents, names)
        if twinned := frozenset(name for pair in exchanges.pairs for name in pair):
            point = {name: domain.typical for name, domain in exchanges.domains.items()}
            twins = [point | {a: point[b], b: point[a]} for a, b in exchanges.pairs]
            self._learn(multiple=twinned, census=Census(twinned, frozenset(), 0, (point, twins[0])), twins=exchanges)
            self._is_invariant = _equal_at(self._system, point, *twins)
        return twinned == undecided.keys() and exchanges.count > _MOST_FOLLOWED

    def _involves_nuisances(self) -> bool:
        used = self._system.graph.of_kind(VARIABLE, self.view.quantities.values())
        return not set(used).isdisjoint(self._system.nuisances)

    def _note_unique(self, fibre: Fibre) -> None:
        unique = {name for name, node in self._still.items() if fibre.is_constant(node)}
        is_one_point = fibre.ideal.fixed.issuperset(map(name_of, self._system.unknowns))
        for name in set(self.view.predictions) & self.facts.still:
            is_output = any(run.unobserved.get(name) in run.outputs for run in self._system.runs)
            unique |= {name} if is_one_point or is_output else set()
        self._learn(unique=frozenset(unique), zero_tests=fibre.zero_tests)

    def _follow_twins(self, fibre: Fibre, found: Combinations, count: int, undecided: dict[str, Node]) -> None:
        """A real twin needs real initial values too, which is certain if it has an odd number of them."""
        system, held = self._system, list(self._tangents.directions)
        total = fibre.ideal.count(list(map(name_of, system.unknowns))) if count > 1 else 1
        if total > _MOST_FOLLOWED or all(node in held for node in system.parameters):
            return
        if found.is_complete and total // count % 2 and not self._involves_nuisances():
            twins = Continuation(
                found.system, found.system.values, (), [n for n in held if n in system.parameters], count
            )
        else:
            twins = Continuation(system, [*found.system.values, *self._observed(1)], found.system.values, held, total)
        census, earlier = twins.census(undecided), self.facts.census
        if not earlier or census.twinned >= earlier.twinned:
            self._learn(census=census, twins=twins)

    def _observed(self, spare_orders: int) -> list[Node]:
        coefficients = taylor_coefficients(self._test, self._tangents.depth + spare_orders)[0]
        return list(dict.fromkeys([*self._system.values, *coefficients]))

    def _find_real_twins(self, limit: float) -> None:
        def known(closure: Closure) -> frozenset[str]:
            return frozenset(name for name, node in closure.relaxed.estimands.items() if closure.knows(node))

        def note(closure: Closure) -> None:
            self._learn(unique=known(closure), zero_tests=self.facts.zero_tests + closure.fibre.zero_tests)

        closure = self._closure = close(relax(self._system, self._still), self._point.seed, limit, note)
        if not (undecided := self._undecided):
            return
        self.is_cut_short = not closure.fibre.is_exact
        census, search = Census(frozenset(), frozenset(), 0), None
        if self.view.is_upper:
            search = TwinSearch(self._system, self._observed(4), list(self._tangents.directions))
            census = search.census(undecided)
            self._learn(census=census, twins=search if census.twinned else None)
        if census.example:
            self._is_invariant = _equal_at(self._system, *census.example)
        if closure.fibre.is_exact:
            with suppress(TooHard):
                alone, samples = self._alone_in_ranges(closure, is_needed=census.twinned != undecided.keys())
                if alone:
                    closure = close(closure.relaxed.knowing(alone), self._point.seed, limit, lambda _: None)
                    alone_names = known(closure) - self.facts.unique - census.twinned
                    self._learn(census=replace(census, alone=alone_names, samples=samples))

    def _alone_in_ranges(self, closure: Closure, is_needed: bool) -> tuple[list[Node], int]:
        """What even the relaxed system has no other real value for. Its functions also serve as candidates."""
        system, graph = closure.relaxed.system, self._system.graph
        notation = _notation(system, ())
        count = closure.fibre.ideal.count(list(map(name_of, system.parameters)), _MOST_RELAXED)
        summary = summarise(
            closure.test, self._point, notation, closure.tangents.depth, Effort(_EFFORT_TO_SUMMARISE / 20)
        )
        found = Finder(closure.test, closure.tangents, notation, closure.fibre.is_constant, count).find(
            summary.functions, is_thorough=False
        )
        plain = (f for f in found.functions if notation.leaves_in(f) <= set(self._notation.leaves))
        self._candidates = [Fraction(*(part.project_to_context(self._notation.ring) for part in f)) for f in plain]
        if not is_needed or not found.functions:
            return [], 0
        tangents, fibre = fibre_of(found.system, self._point.seed)
        nodes = [n for n in (*system.parameters, *closure.relaxed.estimands.values()) if not tangents.moves([n])[0]]
        nodes = [
            n for n in nodes if not closure.knows(n) and set(graph.of_kind(VARIABLE, [n])).isdisjoint(system.nuisances)
        ]
        if not nodes or (count := fibre.ideal.count(list(map(name_of, system.parameters)))) > _MOST_FOLLOWED:
            return [], 0
        twins = Continuation(found.system, found.system.values, (), list(tangents.directions), count)
        census = twins.census({str(node): node for node in nodes})
        return sorted(map(int, census.alone)), census.samples


def _notation(system: System, nuisances: Sequence[Node]) -> Notation:
    """For the parameters, the named constants, the given nuisances, and the first calls of these alone."""
    graph = system.graph
    variables = graph.of_kind(VARIABLE, system.roots)
    named = [*system.parameters, *(node for node in variables if node in system.constants), *nuisances]
    nameless = graph.depending_on(set(variables) - set(named), system.roots)
    nameless |= graph.depending_on((call for call in system.calls if is_opaque(graph.data[call])), system.roots)
    depends = graph.depending_on(system.parameters, system.roots)
    calls = [c for c in graph.of_kind(CALL, system.roots) if c not in nameless and "'" not in graph.data[c].name]
    return Notation(
        graph, [*named, *[c for c in calls if c in depends or graph.data[c].name == "pi"][:_MOST_CALLS_NAMED]]
    )


def _equal_at(system: System, *twins: dict[str, float]) -> Callable[[Node], bool]:
    graph = system.graph
    moving = [node for node in system.parameters if graph.data[node] in twins[0]]
    points = np.array([[twin[graph.data[node]] for node in moving] for twin in twins])

    def is_equal(node: Node) -> bool:
        values = Equations(graph, [node], moving)(points, {})[0]
        return bool(is_same(values, values[0]).all())

    return is_equal
