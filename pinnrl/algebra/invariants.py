"""The simplest functions of the parameters that are determined, and that together say all that is."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement

from pinnrl.algebra.derivatives import gradients
from pinnrl.algebra.fibre import Fibre, Search
from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import VARIABLE, Node
from pinnrl.algebra.ideal import coefficient_rows
from pinnrl.algebra.local import LocalTest, Tangents, jacobian
from pinnrl.algebra.notation import Notation
from pinnrl.algebra.polynomials import Fraction, Polynomial, name_of, used
from pinnrl.algebra.symmetries import Samples, whole_vectors
from pinnrl.algebra.system import System, TooHard

_MOST_MONOMIALS = 350
_MOST_PAIRED = 8
_MOST_FIBRES = 14
_HIGHEST_DEGREE = 4
_MOST_CANDIDATES = 300
_LONGEST_CANDIDATE = 400  # in terms
_FIBRE_EFFORT = 3e8


@dataclass(frozen=True)
class Combinations:
    functions: list[Fraction]
    system: System  # that observes just these
    has_rank: bool  # whether they fix as many directions as the experiment does
    is_complete: bool  # whether they also tell apart all the points that it does


def fibre_of(system: System, seed: object) -> tuple[Tangents, Fibre]:
    """Of a system without runs."""
    test = LocalTest(system)
    tangents = test.at(Modular(system.graph, seed))
    fibre = Search(test, tangents, system.unknowns).run(_FIBRE_EFFORT)
    if not fibre.is_exact:
        raise TooHard
    return tangents, fibre


class Finder:
    """`is_invariant` tests a node against the twins. With the point, there are `count` of them, if that is known."""

    def __init__(
        self,
        test: LocalTest,
        tangents: Tangents,
        notation: Notation,
        is_invariant: Callable[[Node], bool],
        count: int | None,
    ) -> None:
        self._system, self._tangents, self._notation, self._count = test.system, tangents, notation, count
        self._parameters, self.samples = test.system.parameters, Samples(test, tangents)
        self._rank = tangents.rank_among(self._parameters)
        self._is_determined = cache(lambda node: not tangents.moves([node])[0] and is_invariant(node))
        self._settled = {p for p in self._parameters if self._is_determined(p)}

    def find(self, candidates: Sequence[Fraction], is_thorough: bool = True) -> Combinations:
        pool = [self._notation.whole(gen) for gen in self._notation.ring.gens()[: len(self._parameters)]]
        if len(self._settled) == len(self._parameters):
            return Combinations(pool, self._observing(pool), True, self._count is not None)
        pool += [*self._monomials(), *self._of_pairs(), *self._with_parts(candidates)]
        best = self._select(pool)
        for degree in range(1, _HIGHEST_DEGREE + 1 if is_thorough else 0):
            is_done = best.is_complete if self._count else best.has_rank
            if is_done and not any(self._may_simplify(function, degree) for function in best.functions):
                break
            with suppress(TooHard):
                if new := self._by_ansatz(degree, best):
                    best = self._select(pool := pool + new)
        return best

    def _may_simplify(self, function: Fraction, degree: int) -> bool:
        is_short = function.length <= 2 or (function.length == 3 and self._degree(function) <= 3)
        return self._complexity(function)[0] > 0 or (not is_short and self._degree(function) >= degree)

    def _degree(self, function: Fraction) -> int:
        return sum(int(part.total_degree()) for part in function)

    def _complexity(self, function: Fraction) -> tuple[int, ...]:
        leaves, graph = self._notation.leaves_in(function), self._notation.graph
        calls = sum(graph.kinds[leaf] != VARIABLE and graph.data[leaf].name != "pi" for leaf in leaves)
        letters = sum(int(sum(monomial)) + 1 for part in function for monomial in part.monoms())
        first = min(map(self._notation.leaves.index, leaves))
        return calls, letters + 2 * len(leaves - set(self._parameters)), len(leaves), first

    def _monomials(self) -> Iterator[Fraction]:
        gens = self._notation.ring.gens()
        for exponents in self.samples.invariant_exponents() if self._rank < len(self._parameters) else ():
            powers = [[gen ** max(sign * k, 0) for gen, k in zip(gens, exponents, strict=False)] for sign in (1, -1)]
            yield Fraction(*(math.prod(part) for part in powers))

    def _of_pairs(self) -> Iterator[Fraction]:
        """What an exchange or a change of sign keeps."""
        gens = [g for g, p in zip(self._notation.ring.gens(), self._parameters, strict=False) if p not in self._settled]
        for first, second in combinations_with_replacement(gens if len(gens) <= _MOST_PAIRED else [], 2):
            yield from map(self._notation.whole, (first + second, first * second))

    def _with_parts(self, candidates: Sequence[Fraction]) -> Iterator[Fraction]:
        """Each without the factors that are determined anyway, and each factor alone."""
        notation, one = self._notation, self._notation.ring.constant(1)
        short = sorted((f for f in candidates if f.length < _LONGEST_CANDIDATE), key=lambda f: f.length)
        for candidate in {str(f): f for f in short[:_MOST_CANDIDATES]}.values():
            kept = [one, one]
            for side, part in enumerate(candidate):
                for factor, count in part.factor()[1]:
                    if self._is_determined(notation.node(notation.whole(factor))):
                        yield notation.whole(factor)
                    else:
                        kept[side] *= factor**count
            yield Fraction(*kept)
            if kept[1].is_one():
                yield notation.whole(self._without_settled_terms(kept[0]))

    def _without_settled_terms(self, polynomial: Polynomial) -> Polynomial:
        notation, graph = self._notation, self._notation.graph
        open_leaves = graph.depending_on(set(self._parameters) - self._settled, notation.leaves)
        return polynomial - polynomial.subs({i: 0 for i in used(polynomial) if notation.leaves[i] in open_leaves})

    def _observing(self, functions: Iterable[Fraction]) -> System:
        return replace(
            self._system, values=tuple(map(self._notation.node, functions)), nuisances=(), runs=(), unobserved={}
        )

    def _select(self, pool: Sequence[Fraction]) -> Combinations:
        notation, point = self._notation, self._tangents.point
        tidied = (notation.tidy(f) for f in pool if not f.above.is_zero() and notation.leaves_in(f))
        ordered = sorted({str(f): f for f in tidied if not f.above.is_zero()}.values(), key=self._complexity)
        chosen, rows = list[Fraction](), list[list]()
        for function in ordered:
            if len(chosen) < self._rank and self._is_determined(node := notation.node(function)):
                row = jacobian(point, gradients(notation.graph, [node], self._parameters), self._parameters)
                if point.rank(rows + row) > len(rows):
                    chosen, rows = [*chosen, function], rows + row
        has_rank, is_complete = len(chosen) == self._rank, False
        if has_rank and self._count is not None:
            with suppress(TooHard):
                chosen, is_complete = self._completed(chosen, ordered)
        return Combinations(chosen, self._observing(chosen), has_rank, is_complete)

    def _twins(self, functions: Sequence[Fraction]) -> tuple[Fibre, int]:
        tangents, fibre = fibre_of(self._observing(functions), self._tangents.point.seed)
        is_finite = tangents.rank == self._rank
        return fibre, fibre.ideal.count(list(map(name_of, self._parameters))) if is_finite else -1

    def _completed(self, chosen: list[Fraction], ordered: Sequence[Fraction]) -> tuple[list[Fraction], bool]:
        """Adds functions until the twins that they leave are the true ones, and then drops those that are spare."""
        fibre, count = self._twins(chosen)
        for function in ordered:
            if count == self._count:
                break
            if self._is_determined(node := self._notation.node(function)) and not fibre.is_constant(node):
                fibre, count = self._twins(chosen := [*chosen, function])
        for function in reversed(chosen[:-1]) if count == self._count else ():
            is_plain = function.length == 2 and self._degree(function) == 1
            if len(chosen) > self._rank and not is_plain:
                others = [other for other in chosen if other is not function]
                chosen = others if self._twins(others)[1] == count else chosen
        return chosen, count == self._count

    def _by_ansatz(self, degree: int, best: Combinations) -> list[Fraction]:
        """The polynomials of that degree that are constant along the free directions, and equal at the twins."""
        notation, graph = self._notation, self._notation.graph
        has_twins = (self._count or 1) > 1
        monomials = self._ansatz(degree, _MOST_FIBRES * ((self._count or 1) - 1) if has_twins else _MOST_MONOMIALS)
        if not monomials or (has_twins and not best.is_complete):
            return []
        nodes = [notation.node(notation.whole(monomial)) for monomial in monomials]
        slopes, samples = gradients(graph, nodes, self._parameters), self.samples
        if best.has_rank and best.system.is_rational:  # quicker than the whole system
            test = LocalTest(best.system)
            samples = Samples(test, test.at(Modular(graph, "ansatz")))
        rows, before = list[list](), -1
        for index in range(len(monomials) + 1):
            point, directions = samples[index]
            for direction in (dict(zip(self._parameters, each, strict=True)) for each in directions):
                rows.append(
                    [sum(direction[p] * x for p, x in zip(s, point(list(s.values())), strict=True)) for s in slopes]
                )
            if has_twins:
                if index > _MOST_FIBRES:
                    raise TooHard
                fibre = fibre_of(best.system, point.seed)[1]
                rows += coefficient_rows([fibre.ideal.reduce(fibre.ideal.equation(fibre.fraction(n))) for n in nodes])
            if (has_twins or index % 8 < 2) and before == (before := point.rank(rows)):
                break
        found = whole_vectors(point.null_space(rows, len(monomials)).values())
        return [notation.whole(sum(k * m for k, m in zip(vector, monomials, strict=True) if k)) for vector in found]

    def _ansatz(self, degree: int, most: int) -> list[Polynomial]:
        """The widest set of monomials that is small enough. Each has an open parameter, and no scaling changes it."""
        notation, count = self._notation, len(self._parameters)
        open_ones = [i for i, parameter in enumerate(self._parameters) if parameter not in self._settled]
        names = [
            i
            for i, leaf in enumerate(notation.leaves)
            if i < count or not notation.graph.depending_on(self._parameters, [leaf]) & {leaf}
        ]
        scalings, gens = self.samples.constant_directions(is_relative=True), notation.ring.gens()
        for variables, degrees in (
            (names, range(1, degree + 1)),
            (open_ones, range(1, degree + 1)),
            (open_ones, [degree]),
        ):
            if math.comb(len(variables) + degree, degree) < 20_000:
                found = [
                    chosen
                    for each in degrees
                    for chosen in combinations_with_replacement(variables, each)
                    if not set(chosen).isdisjoint(open_ones)
                    and not any(sum(weights[i] for i in chosen if i < count) for weights in scalings)
                ]
                if len(found) <= min(_MOST_MONOMIALS, most + 40 * (self._rank < count)):
                    return [math.prod(gens[i] for i in chosen) for chosen in found]
        return []
