"""The continuous changes of the parameters that change nothing observed, in the plainest form that fits."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flint import fmpq, fmpz_mat

from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import Node
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.notation import Notation
from pinnrl.algebra.polynomials import Fraction, Polynomial, as_fraction, common_factor, modular

_LONGEST_FIELD = 40  # in terms


@dataclass(frozen=True)
class Symmetry:
    """A `scaling` gives each name's power of the factor, a `shift` its multiple of the step, a `flow` its rate."""

    kind: str
    changes: dict[str, str]


class Samples:
    """The free directions among the parameters, at as many random points as are asked for."""

    def __init__(self, test: LocalTest, tangents: Tangents) -> None:
        self._test, self._depth, self._found = test, tangents.depth, [tangents]
        self.parameters = test.system.parameters

    def __getitem__(self, index: int) -> tuple[Modular, list[list[Any]]]:
        while len(self._found) <= index:
            point = Modular(self._test.system.graph, (self._found[0].point.seed, len(self._found)))
            self._found.append(self._test.at(point, self._depth))
        found = self._found[index]
        assert isinstance(found.point, Modular)
        return found.point, found.point.echelon([v[len(v) - len(self.parameters) :] for v in found.directions.values()])

    def constant_directions(self, is_relative: bool) -> list[list[int]]:
        """The directions, or the relative changes, that are free at every point."""
        count, rows, before = len(self.parameters), list[list[Any]](), -1
        for index in range(count + 1):
            point, directions = self[index]
            units = point(self.parameters) if is_relative else [1] * count
            normals = point.null_space(directions, count).values()
            rows += ([x * unit for x, unit in zip(normal, units, strict=True)] for normal in normals)
            if before == (before := point.rank(rows)):
                break
        return whole_vectors(point.null_space(rows, count).values())

    def invariant_exponents(self) -> list[list[int]]:
        """Short exponent vectors that generate the products of powers which no free direction changes."""
        count, rows, before = len(self.parameters), list[list[Any]](), -1
        for index in range(count + 1):
            point, directions = self[index]
            rows += ([x / value for x, value in zip(row, point(self.parameters), strict=True)] for row in directions)
            if before == (before := point.rank(rows)):
                break
        plain = whole_vectors(point.null_space(rows, count).values())
        conditions = whole_vectors(point.echelon(rows))
        weighted = [[int(i == j) for j in range(count)] + [10**6 * row[i] for row in conditions] for i in range(count)]
        short = (list(map(int, row[:count])) for row in fmpz_mat(weighted).lll().tolist() if not any(row[count:]))
        return [*plain, *short]


def whole_vectors(vectors: Any) -> list[list[int]]:
    """Those whose residues are small fractions, scaled to whole numbers."""
    found = []
    for vector in vectors:
        fractions = [as_fraction(x) for x in vector]
        if all(x is not None for x in fractions):
            exact = [x for x in fractions if x is not None]
            scale = math.lcm(*(int(x.q) for x in exact))
            found.append([int(x * scale) for x in exact])
    return found


def find_symmetries(samples: Samples, notation: Notation, combinations: Sequence[Fraction]) -> list[Symmetry]:
    """Scalings and shifts, and for the other free directions a vector field that keeps the combinations."""
    point, free = samples[0]
    names = [str(notation.graph.data[parameter]) for parameter in samples.parameters]
    values, found, spanned = point(samples.parameters), [], list[list[Any]]()

    def offer(kind: str, changes: Sequence[str], direction: list[Any]) -> None:
        if point.rank([*spanned, direction]) > len(spanned) and point.rank([*free, direction]) == len(free):
            spanned.append(direction)
            found.append(Symmetry(kind, {n: change for n, change in zip(names, changes, strict=True) if change != "0"}))

    scalings = [("scaling", vector, values) for vector in samples.constant_directions(is_relative=True)]
    shifts = [("shift", vector, [1] * len(names)) for vector in samples.constant_directions(is_relative=False)]
    for kind, vector, units in sorted(shifts + scalings, key=lambda entry: sum(map(bool, entry[1]))):
        sign = 1 if next(filter(None, vector)) > 0 else -1
        offer(kind, [str(sign * k) for k in vector], [k * unit for k, unit in zip(vector, units, strict=True)])
    if len(spanned) < len(free):
        at = list(map(int, point(notation.leaves)))
        for field in _null_fields(notation, samples.parameters, combinations):
            if sum(map(len, field)) <= _LONGEST_FIELD:
                offer("flow", [notation.text(notation.whole(p)) for p in field], [modular(p)(*at) for p in field])
    return found


def gradient_numerators(notation: Notation, parameters: Sequence[Node], function: Fraction) -> list[Polynomial]:
    above, below = function
    indices = map(notation.leaves.index, parameters)
    return [above.derivative(i) * below - below.derivative(i) * above for i in indices]


def _null_fields(
    notation: Notation, parameters: Sequence[Node], functions: Sequence[Fraction]
) -> list[list[Polynomial]]:
    pivots: dict[int, list[Polynomial]] = {}
    for function in functions:
        row = gradient_numerators(notation, parameters, function)
        for column, pivot in pivots.items():
            row = _cleared(row, pivot, column)
        with suppress(ValueError):
            column = min((i for i, entry in enumerate(row) if not entry.is_zero()), key=lambda i: len(row[i]))
            pivots = {other: _cleared(pivot, row, column) for other, pivot in pivots.items()} | {column: row}
    fields, one = [], notation.ring.constant(fmpq(1))
    for free in (column for column in range(len(parameters)) if column not in pivots):
        involved = {column: row for column, row in pivots.items() if not row[free].is_zero()}
        scale = math.prod((row[column] for column, row in involved.items()), start=one)
        field = [
            -involved[i][free] * (scale / involved[i][i]) if i in involved else scale * int(i == free)
            for i in range(len(parameters))
        ]
        shared = common_factor(field)
        fields.append([entry / shared for entry in field])
    return sorted(fields, key=lambda field: sum(map(len, field)))


def _cleared(row: list[Polynomial], pivot: list[Polynomial], column: int) -> list[Polynomial]:
    if row[column].is_zero():
        return row
    row = [entry * pivot[column] - row[column] * other for entry, other in zip(row, pivot, strict=True)]
    shared = common_factor([*row, pivot[column]] if all(entry.is_zero() for entry in row) else row)
    return [entry / shared for entry in row]
