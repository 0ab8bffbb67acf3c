"""The ideal of the equations that a twin of one point must satisfy. The point itself is always a solution."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations

from flint import nmod_mat

from pinnrl.algebra.fields import PRIME, hashed
from pinnrl.algebra.groebner import Terms, groebner_basis
from pinnrl.algebra.polynomials import Fraction, Polynomial, context, factors, modular, size, used
from pinnrl.algebra.system import Effort, TooHard

_MOST_COMPARED = 40
_MOST_TWINS = 2000


class Ideal:
    def __init__(self, values: Mapping[str, int], fixed: Collection[str]) -> None:
        self.values, self.fixed = dict(values), set(fixed)
        self.ring = context(self.values, is_modular=True, ordering="degrevlex")
        self.basis: list[Polynomial] = []  # reduced, and without the fixed variables
        self._inverted: set[str] = set()

    def copy(self) -> Ideal:
        other = Ideal(self.values, self.fixed)
        other.basis, other._inverted = list(self.basis), set(self._inverted)
        return other

    def extend(self, values: Mapping[str, int]) -> None:
        """The new variables rank above the old, which leaves the basis a Gröbner basis."""
        self.values = {**values, **self.values}
        self.ring = context(self.values, is_modular=True, ordering="degrevlex")
        self.basis = [polynomial.project_to_context(self.ring) for polynomial in self.basis]

    def restrict(self, polynomial: Polynomial) -> Polynomial:
        """In this ring, with the values of the fixed variables put in."""
        polynomial = modular(polynomial)
        names = polynomial.context().names()
        known = {i: self.values[names[i]] for i in used(polynomial) if names[i] in self.fixed}
        return (polynomial.subs(known) if known else polynomial).project_to_context(self.ring)

    def reduce(self, polynomial: Polynomial) -> Polynomial:
        polynomial, before = self.restrict(polynomial), None
        while self.basis and polynomial != before and not polynomial.is_constant():
            before = polynomial
            for divisor in self.basis:
                polynomial %= divisor
        return polynomial

    def value(self, polynomial: Polynomial) -> int:
        return int(polynomial(*self.values.values()))

    def equation(self, fraction: Fraction) -> Polynomial:
        """That the function has the value that it has at the point."""
        above, below = map(self.restrict, fraction)
        return above * self.value(below) - below * self.value(above)

    def is_constant(self, fraction: Fraction) -> bool:
        return bool(self.reduce(self.equation(fraction)).is_zero())

    def add(
        self, equations: Sequence[Polynomial], nonzero: Iterable[Polynomial], wanted: Collection[str], effort: Effort
    ) -> None:
        """`nonzero` are zero at no generic twin. Stops short once the `wanted` variables are all fixed."""
        equations = [*equations, *self._inverses(nonzero), *self.basis]
        while not self.fixed.issuperset(wanted) and (found := self._solve(equations, wanted, effort)) is not None:
            equations += found

    def add_proportional(self, polynomials: Sequence[Polynomial], wanted: Collection[str], effort: Effort) -> None:
        """That these have the ratios that they have at the point. The simplest go first, and often settle the rest."""
        count = _MOST_COMPARED
        while not self.fixed.issuperset(wanted):
            pending = sorted(map(self.restrict, polynomials), key=size)
            anchor = pending[0]
            if self.basis or count > _MOST_COMPARED:
                pending = [p for p in pending if not self.is_constant(Fraction(p, anchor))]
            ratios = simple_ratios([anchor, *pending[:count]])
            if not ratios:
                return
            nonzero = [anchor, *(ratio.below for ratio in ratios)]
            self.add([self.equation(ratio) for ratio in ratios], nonzero, wanted, effort)
            count *= 2

    def _inverses(self, nonzero: Iterable[Polynomial]) -> list[Polynomial]:
        found = {str(f): f for polynomial in nonzero for f in factors(self.restrict(polynomial))}
        new = {f"i{len(self.values) + i}": found[key] for i, key in enumerate(sorted(found.keys() - self._inverted))}
        self._inverted |= found.keys()
        self.extend({name: pow(self.value(factor), -1, PRIME) for name, factor in new.items()})
        return [self.ring.gen(i) * self.restrict(factor) - 1 for i, factor in enumerate(new.values())]

    def _solve(self, equations: list[Polynomial], wanted: Collection[str], effort: Effort) -> list[Polynomial] | None:
        """Finds the basis. But if a wanted variable gets fixed on the way, starting again without it is quicker."""
        polynomials = [p for p in map(self.restrict, equations) if not p.is_zero()]
        names = self.ring.names()
        present = [names[i] for i in sorted(set().union(*map(used, polynomials)))]
        if not present:
            self.basis = []
            return None
        ring, was_cut = context(present, is_modular=True, ordering="degrevlex"), False

        def fixed_by(found: list[Terms]) -> set[str]:
            lone = (next(iter(terms)) for terms in found if sum(map(sum, terms)) == 1)
            return {present[exponents.index(1)] for exponents in lone}

        def is_enough(linear: list[Terms]) -> bool:
            nonlocal was_cut
            was_cut = not fixed_by(linear).isdisjoint(wanted)
            return was_cut

        found = groebner_basis([p.project_to_context(ring).to_dict() for p in polynomials], effort, is_enough)
        self.fixed |= fixed_by(found)
        found = [p for terms in found if not (p := self.restrict(ring.from_dict(terms))).is_zero()]
        if was_cut:
            self.basis = []
            return found
        self.basis = found
        return None

    def count(self, names: Collection[str], most: int = _MOST_TWINS) -> int:
        """How many values these variables take together, as the degree of a random linear form's minimal polynomial."""
        gens = dict(zip(self.ring.names(), self.ring.gens(), strict=True))
        form = self.reduce(sum((gens[name] * hashed("form", name) for name in names), self.ring.constant(0)))
        powers = [self.ring.constant(1)]
        while len(powers) <= most:
            for _ in range(len(powers)):
                powers.append(self.reduce(powers[-1] * form))
            if (rank := nmod_mat(coefficient_rows(powers), PRIME).rank()) < len(powers):
                return rank
        raise TooHard


def coefficient_rows(polynomials: Sequence[Polynomial]) -> list[list[int]]:
    """A row for each monomial and a column for each polynomial."""
    terms = [{tuple(map(int, monomial)): value for monomial, value in p.terms()} for p in polynomials]
    return [[each.get(monomial, 0) for each in terms] for monomial in {m: None for each in terms for m in each}]


def simple_ratios(polynomials: Sequence[Polynomial]) -> list[Fraction]:
    """Ratios that link them all and have the least degrees: a minimal spanning tree."""
    pairs = [(i, j) for i, j in combinations(range(len(polynomials)), 2) if i < 8 or j - i < 4]
    ratios = {(i, j): Fraction.of(polynomials[j], polynomials[i]) for i, j in pairs}
    group, kept = list(range(len(polynomials))), []
    for (i, j), ratio in sorted(ratios.items(), key=lambda item: (*max(map(size, item[1])), size(item[1].below))):
        if group[i] != group[j]:
            group = [group[i] if member == group[j] else member for member in group]
            kept += [ratio] * (not (ratio.above.is_constant() and ratio.below.is_constant()))
    return kept
