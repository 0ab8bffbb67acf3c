"""Operations on FLINT's polynomials in several variables, whether over the rationals or modulo the prime."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mpoly_ctx, nmod, nmod_mpoly_ctx

from pinnrl.algebra.fields import PRIME
from pinnrl.algebra.graph import Ring
from pinnrl.algebra.system import Effort

Polynomial = Any
_EFFORT_OF_A_GCD = 300  # for each term, as multiplications


def context(names: Iterable[str], is_modular: bool, ordering: str = "lex") -> Any:
    names = tuple(names) or ("unused",)
    if is_modular:
        return nmod_mpoly_ctx.get(names, modulus=PRIME, ordering=ordering)
    return fmpq_mpoly_ctx.get(names, ordering=ordering)


def name_of(node: int) -> str:
    """FLINT takes ASCII names only."""
    return f"n{node}"


def residue(value: fmpq) -> int:
    return int(nmod(value, PRIME))


def modular(polynomial: Polynomial) -> Polynomial:
    source = polynomial.context()
    if isinstance(source, fmpq_mpoly_ctx):
        terms = {exponents: residue(value) for exponents, value in polynomial.terms()}
        polynomial = context(source.names(), is_modular=True).from_dict(terms)
    return polynomial


def as_fraction(value: int | nmod, largest: int = 2**15) -> fmpq | None:
    """The small fraction with this residue, if there is one."""
    (before, rest), (earlier, factor) = (PRIME, int(value)), (0, 1)
    while rest > largest:
        quotient = before // rest
        (before, rest), (earlier, factor) = (rest, before - quotient * rest), (factor, earlier - quotient * factor)
    return fmpq(rest, factor) if abs(factor) <= largest else None


def used(polynomial: Polynomial) -> dict[int, int]:
    """The degree in each variable that occurs."""
    return {index: int(degree) for index, degree in enumerate(polynomial.degrees()) if degree > 0}


def coefficients(polynomial: Polynomial, variable: int) -> list[Polynomial]:
    """From the constant one up."""
    x = polynomial.context().gen(variable)

    def halves(part: Polynomial, count: int) -> list[Polynomial]:
        if count == 1 or part.is_zero():
            return [part] * count
        high, low = divmod(part, x ** (count // 2))
        return halves(low, count // 2) + halves(high, count - count // 2)

    return halves(polynomial, max(int(polynomial.degrees()[variable]), 0) + 1)


def collect(polynomial: Polynomial, variables: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Polynomial]]:
    """Each monomial in these variables, with its coefficient."""
    if not variables:
        yield (), polynomial
        return
    for power, part in enumerate(coefficients(polynomial, variables[0])):
        if not part.is_zero():
            yield from (((power, *rest), found) for rest, found in collect(part, variables[1:]))


def common_factor(polynomials: Iterable[Polynomial]) -> Polynomial:
    first, *others = sorted((p for p in polynomials if not p.is_zero()), key=len)
    for other in others:
        if first.is_constant():
            break
        first = first if (other % first).is_zero() else first.gcd(other)
    return first


def factors(polynomial: Polynomial) -> list[Polynomial]:
    """Distinct, and nearly always irreducible."""
    try:
        return [] if polynomial.is_constant() else [factor for factor, _ in polynomial.factor()[1]]
    except OverflowError:  # python-flint 0.9 sorts factors of one shape by their coefficients as 32-bit integers
        for variable in used(polynomial):
            contents = (
                common_factor(coefficients(polynomial, variable)),
                polynomial.gcd(polynomial.derivative(variable)),
            )
            for part in (part for part in contents if not part.is_constant()):
                return list({str(f): f for f in factors(part) + factors(polynomial / part)}.values())
        return [polynomial / polynomial.leading_coefficient()]


def size(polynomial: Polynomial) -> tuple[int, int]:
    return int(polynomial.total_degree()), len(polynomial)


class Multiplier:
    """Multiplies at a counted cost."""

    def __init__(self, effort: Effort) -> None:
        self._effort = effort

    def __call__(self, first: Polynomial, second: Polynomial) -> Polynomial:
        self._effort.spend(3 * len(first) * len(second) + 100)
        return first * second

    def charge_for_gcd(self, polynomials: Iterable[Polynomial]) -> None:
        self._effort.spend(_EFFORT_OF_A_GCD * sum(map(len, polynomials)))

    def homogeneous(self, parts: Sequence[Polynomial], above: Polynomial, below: Polynomial) -> Polynomial:
        """The numerator of the polynomial with these coefficients at above/below."""
        total, power = parts[-1], below
        for done, part in enumerate(reversed(parts[:-1]), 2):
            total = self(total, above) + self(part, power)
            power = self(power, below) if done < len(parts) else power
        return total


def resultant(first: Polynomial, second: Polynomial, variable: int, times: Multiplier) -> Iterator[Polynomial]:
    """The factors of the resultant that are found on the way, and last what is left of it.

    It is the determinant of Bézout's matrix, whose rows and columns often have common factors.
    """
    low, high = sorted((coefficients(first, variable), coefficients(second, variable)), key=len)
    if len(low) == 2:
        yield times.homogeneous(high, -low[0], low[1])
        return
    matrix = _bezout(high, low, times)
    for _ in range(2):
        for row in matrix:
            times.charge_for_gcd(row)
            if any(not entry.is_zero() for entry in row) and not (shared := common_factor(row)).is_constant():
                row[:] = [entry / shared for entry in row]
                yield shared
        matrix = [list(column) for column in zip(*matrix, strict=True)]
    yield determinant(sorted(matrix, key=lambda row: sum(map(len, row))), times)


def _bezout(high: list[Polynomial], low: list[Polynomial], times: Multiplier) -> list[list[Polynomial]]:
    size, zero = len(high) - 1, high[0] * 0
    shifts = [[zero] * shift + low + [zero] * (size + 1 - len(low) - shift) for shift in range(size + 2 - len(low))]
    matrix, top, row = [shifted[:size] for shifted in shifts[:-1]], shifts[-1], [zero] * size
    for k in range(size, size + 1 - len(low), -1):
        row = [row[j - 1] * bool(j) + times(high[k], top[j]) - times(top[k], high[j]) for j in range(size)]
        matrix.append(row)
    return matrix


def determinant(matrix: list[list[Polynomial]], times: Multiplier) -> Polynomial:
    """By minors, which unlike elimination never makes anything larger than the result."""
    minors: dict[tuple[int, ...], Polynomial] = {(j,): entry for j, entry in enumerate(matrix[0])}
    for count, row in enumerate(matrix[1:], 2):
        minors = {
            columns: sum(
                (times(row[j] * (-1) ** i, minors[columns[:i] + columns[i + 1 :]]) for i, j in enumerate(columns)), 0
            )
            for columns in combinations(range(len(matrix)), count)
        }
    return next(iter(minors.values()))


class Fraction(NamedTuple):
    """In lowest terms."""

    above: Polynomial
    below: Polynomial

    @classmethod
    def of(cls, above: Polynomial, below: Polynomial) -> Fraction:
        if below.is_zero():
            raise ZeroDivisionError
        if not below.is_constant():
            shared = above.gcd(below)
            above, below = above / shared, below / shared
        lead = below.leading_coefficient()
        return cls(above / lead, below / lead)

    def __add__(self, other: Any) -> Fraction:
        shared = self.below.gcd(other.below)
        mine, theirs = self.below / shared, other.below / shared
        return Fraction.of(self.above * theirs + other.above * mine, self.below * theirs)

    @property
    def length(self) -> int:
        return len(self.above) + len(self.below)


class Fractions(Ring):
    """Evaluates a graph as rational functions, given those of its leaves."""

    def __init__(self, ring: Any, effort: Effort) -> None:
        self._ring, self._effort, self._times = ring, effort, Multiplier(effort)

    def whole(self, polynomial: Polynomial) -> Fraction:
        return Fraction(polynomial, self._ring.constant(1))

    def number(self, value: fmpq) -> Fraction:
        return self.whole(self._ring.constant(value if isinstance(self._ring, fmpq_mpoly_ctx) else residue(value)))

    def multiply(self, first: Fraction, second: Fraction) -> Fraction:
        self._times.charge_for_gcd([*first, *second])
        return Fraction.of(*map(self._times, first, second, strict=True))

    def power(self, base: Fraction, exponent: int) -> Fraction:
        count = abs(exponent)
        self._effort.spend(_EFFORT_OF_A_GCD * math.comb(max(map(len, base)) + count - 1, count))
        return Fraction.of(*(part**count for part in (base if exponent > 0 else base[::-1])))
