"""Special parameter values at which less is determined than almost everywhere.

Likely polynomials are tried one by one, so each that is listed is confirmed, and the list may be incomplete.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from flint import nmod_poly

from pinnrl.algebra.fields import PRIME, Modular
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.notation import Notation, primitive
from pinnrl.algebra.polynomials import (
    Fraction,
    Multiplier,
    Polynomial,
    coefficients,
    determinant,
    factors,
    modular,
    size,
    used,
)
from pinnrl.algebra.symmetries import gradient_numerators
from pinnrl.algebra.system import Effort, TooHard

_MOST_PAIRED = 6
_MOST_OTHERS = 24
_LONGEST = 12  # in terms


@dataclass(frozen=True)
class Locus:
    """The zeros of a polynomial in the parameters."""

    text: str
    terms: list[tuple[float, tuple[int, ...]]]  # each coefficient with its exponents


def find_degenerate(
    test: LocalTest, tangents: Tangents, notation: Notation, determined: Sequence[Fraction], summary: Sequence[Fraction]
) -> list[Locus]:
    parameters = test.system.parameters
    rank, count, found = tangents.rank_among(parameters), len(parameters), []
    candidates = (
        primitive(p) for p in _candidates(tangents, notation, count, determined, summary) if not p.is_constant()
    )
    plain = {str(p): p for p in candidates if len(p) <= _LONGEST and max(used(p)) < count}
    for polynomial in sorted(list(plain.values())[: count + _MOST_OTHERS], key=size):
        with suppress(ZeroDivisionError):  # where the model has no value, there is nothing to determine
            point = _point_on(polynomial, notation, count)
            if point and all(test.at(point, depth).rank_among(parameters) < rank for depth in _depths(tangents)):
                terms = [(float(c), tuple(map(int, exponents[:count]))) for exponents, c in polynomial.terms()]
                found.append(Locus(notation.text(notation.whole(polynomial)), terms))
    return found


def _depths(tangents: Tangents) -> list[int]:
    """At a special point, what is lost at the usual orders may come back at later ones."""
    return [tangents.depth, 2 * tangents.depth + 2] if tangents.depth else [0]


def _candidates(
    tangents: Tangents, notation: Notation, count: int, determined: Sequence[Fraction], summary: Sequence[Fraction]
) -> Iterator[Polynomial]:
    gens = notation.ring.gens()[:count]
    yield from gens
    with suppress(TooHard):
        yield from factors(_jacobian_minor(tangents, notation, count, determined))
    for function in sorted([*determined, *summary], key=lambda function: function.length)[:_MOST_OTHERS]:
        yield from (factor for part in function if len(part) <= 3 for factor in factors(part))
    if count <= _MOST_PAIRED:
        yield from (first - second for first, second in combinations(gens, 2))
        yield from (gen - 1 for gen in gens)


def _jacobian_minor(tangents: Tangents, notation: Notation, count: int, determined: Sequence[Fraction]) -> Polynomial:
    """Twins meet where it vanishes."""
    plain = {
        notation.leaves_in(f).pop()
        for f in determined
        if f.length == 2 and f.below.is_one() and size(f.above) == (1, 1)
    }
    columns = [p for p in notation.leaves[:count] if p not in tangents.directions and p not in plain]
    rows = [gradient_numerators(notation, columns, f) for f in determined if notation.leaves_in(f) - plain]
    if not 0 < len(columns) <= min(len(rows), 9):
        raise TooHard
    return determinant(rows[: len(columns)], Multiplier(Effort(1e7)))


def _point_on(polynomial: Polynomial, notation: Notation, count: int) -> Modular | None:
    graph, degrees = notation.graph, used(polynomial)
    variable = min(degrees, key=degrees.__getitem__)
    for seed in range(8):
        values = list(map(int, Modular(graph, ("locus", seed))(notation.leaves[:count])))
        values += [0] * (len(notation.leaves) - count)
        if roots := nmod_poly([modular(part)(*values) for part in coefficients(polynomial, variable)], PRIME).roots():
            return Modular(graph, ("locus", seed), {graph.data[notation.leaves[variable]]: int(roots[0][0])})
    return None
