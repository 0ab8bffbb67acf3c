"""What an input-output relation says of a twin, given the one trajectory that is observed.

A twin's coefficients must annul the true signals too. So they are proportional to the true ones if the relation's
monomials have no other linear dependence along that trajectory, and less is known if they have.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from flint import nmod_mat

from pinnrl.algebra.elimination import Relation
from pinnrl.algebra.fields import PRIME
from pinnrl.algebra.ideal import Ideal
from pinnrl.algebra.polynomials import Polynomial, collect, size
from pinnrl.algebra.series import Trajectory
from pinnrl.algebra.system import Effort

_SPARE_COEFFICIENTS = 8
_MOST_MONOMIALS = 8000  # a square matrix of them must fit in memory


def add_relation(
    ideal: Ideal, relation: Relation, observed: Trajectory, wanted: Collection[str], effort: Effort
) -> None:
    groups = _by_coefficient(ideal, relation)
    if not 1 < len(groups) <= _MOST_MONOMIALS:
        return
    length = len(groups) + _SPARE_COEFFICIENTS
    signals = [_signal(observed, node, order, length) for node, order in relation.signals.values()]

    @cache
    def monomial(powers: tuple[int, ...]) -> Any:
        if (last := max((i for i, power in enumerate(powers) if power), default=None)) is None:
            return observed.point.polynomial([1])
        return monomial((*powers[:last], powers[last] - 1, *powers[last + 1 :])).mul_low(signals[last], length)

    matrix, coefficients = nmod_mat(length, len(groups), PRIME), [coefficient for coefficient, _ in groups]
    for column, (_, members) in enumerate(groups):
        series: Any = sum(monomial(powers) * factor for powers, factor in members)
        for row, entry in enumerate(series.coeffs()):
            matrix[row, column] = entry
    if matrix.rank() == len(groups) - 1:
        ideal.add_proportional(coefficients, wanted, effort)
    else:
        vectors, count = matrix.nullspace()
        dependences = observed.point.echelon([[vectors[i, k] for i in range(len(groups))] for k in range(count)])
        _add_dependences(ideal, coefficients, dependences, wanted, effort)


def _by_coefficient(ideal: Ideal, relation: Relation) -> list[tuple[Polynomial, list[tuple[tuple[int, ...], int]]]]:
    """The distinct coefficients, simplest first, each with its monomials and their constant factors."""
    groups: dict[int, tuple[Polynomial, list[tuple[tuple[int, ...], int]]]] = {}
    for powers, coefficient in collect(relation.polynomial, list(relation.signals)):
        coefficient = coefficient.project_to_context(ideal.ring)
        lead = coefficient.leading_coefficient()
        coefficient /= lead
        groups.setdefault(ideal.value(coefficient), (coefficient, []))[1].append((powers, lead))
    return sorted(groups.values(), key=lambda group: size(group[0]))


def _signal(observed: Trajectory, node: int, order: int, length: int) -> Any:
    series = observed.series([node], length + order)[0]
    for _ in range(order):
        series = series.derivative()
    return series


def _add_dependences(
    ideal: Ideal, coefficients: Sequence[Polynomial], dependences: list[list], wanted: Collection[str], effort: Effort
) -> None:
    basis = [next(i for i, weight in enumerate(row) if weight != 0) for row in dependences]
    equations = [
        coefficient - sum(coefficients[b] * row[i] for b, row in zip(basis, dependences, strict=True) if row[i] != 0)
        for i, coefficient in enumerate(coefficients)
        if i not in basis
    ]
    if equations:
        ideal.add(sorted(equations, key=size)[:200], coefficients[:3], wanted, effort)
