"""Reduced Gröbner bases modulo the prime, in graded reverse lexicographic order, by Faugère's F4 (1999).

A monomial is one integer: its degree, above its exponents negated in a byte each. Integers then compare as the
monomials do, and add where those multiply.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from flint import nmod_mat

from pinnrl.algebra.fields import PRIME
from pinnrl.algebra.system import Effort, TooHard

Terms = dict[tuple[int, ...], int]  # coefficients by exponents
_HIGHEST_DEGREE = 250
_FIRST_BATCH = 24
_SAFE_ADDITIONS = 2000  # of residues, before 64 bits overflow
_EFFORT_OF_A_TERM = 40  # in symbolic preprocessing, as multiplications


class _Row(NamedTuple):
    monomials: list[int]  # descending
    coefficients: np.ndarray


def _times(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Congruent to the product and smaller than the prime in size: a float gives the quotient, and the rest wraps."""
    return first * second - np.rint(first * (second / PRIME)).astype(np.int64) * PRIME


class _Basis:
    def __init__(self, variables: int, effort: Effort) -> None:
        self.size, self.effort = variables, effort
        self.rows: list[_Row] = []
        self.leads = np.zeros((0, variables), np.uint8)
        self.active = np.zeros(0, np.intp)  # the rows whose leading monomial no other divides
        self.pairs, self.lcms = np.zeros((0, 2), np.intp), np.zeros((0, variables), np.uint8)
        self._random = np.random.default_rng(0)

    def pack(self, exponents: Sequence[int]) -> int:
        if (degree := int(sum(exponents))) > _HIGHEST_DEGREE:
            raise TooHard
        return (degree << 8 * self.size) - int.from_bytes(bytes(exponents), "little")

    def unpack(self, monomials: Sequence[int]) -> np.ndarray:
        mask = (1 << 8 * self.size) - 1
        packed = b"".join([(-monomial & mask).to_bytes(self.size, "little") for monomial in monomials])
        return np.frombuffer(packed, np.uint8).reshape(len(monomials), self.size)

    def degree(self, row: _Row) -> int:
        return -(-row.monomials[0] >> 8 * self.size)

    def shifted(self, index: int, lead: int) -> _Row:
        monomials, coefficients = self.rows[index]
        shift = lead - monomials[0]
        return _Row([monomial + shift for monomial in monomials], coefficients)

    def add(self, row: _Row) -> None:
        """Keeps only the pairs that Gebauer and Möller's criteria (1988) cannot rule out."""
        lead, new = self.unpack(row.monomials[:1])[0], len(self.rows)
        with_new = np.maximum(self.leads, lead)
        is_implied = (lead <= self.lcms).all(1)
        if is_implied.any():
            is_implied[is_implied] = (with_new[self.pairs[is_implied]] != self.lcms[is_implied][:, None]).any(2).all(1)
        lcms, is_coprime = with_new[self.active], ~np.minimum(self.leads[self.active], lead).any(1)
        kept, pending = [], np.lexsort([~is_coprime, lcms.sum(1)])
        while len(pending):
            kept += [pending[0]] * (not is_coprime[pending[0]])
            pending = pending[~(lcms[pending[0]] <= lcms[pending]).all(1)]
        self.pairs = np.vstack([self.pairs[~is_implied], np.column_stack([self.active[kept], np.full(len(kept), new)])])
        self.lcms = np.vstack([self.lcms[~is_implied], lcms[kept]])
        self.active = np.append(self.active[~(lead <= self.leads[self.active]).all(1)], new)
        self.leads = np.vstack([self.leads, lead])
        self.rows.append(row)

    def take_pairs(self, degree: int) -> tuple[dict[int, _Row], list[_Row]]:
        """One half of each S-polynomial of that degree as a reducer, and the others as rows to reduce."""
        is_taken = self.lcms.sum(1) == degree
        halves: dict[int, set[int]] = {}
        for pair, powers in zip(self.pairs[is_taken].tolist(), self.lcms[is_taken].tolist(), strict=True):
            halves.setdefault(self.pack(powers), set()).update(pair)
        self.pairs, self.lcms = self.pairs[~is_taken], self.lcms[~is_taken]
        reducers, rows = {}, list[_Row]()
        for lcm, indices in halves.items():
            first, *others = sorted(indices, key=lambda index: len(self.rows[index].monomials))
            reducers[lcm] = self.shifted(first, lcm)
            rows += (self.shifted(index, lcm) for index in others)
        return reducers, rows

    def _find_reducers(self, reducers: dict[int, _Row], rows: list[_Row]) -> list[int]:
        """Adds a reducer for each monomial that has one, and returns all the monomials, descending."""
        choices = np.array(sorted(self.active.tolist(), key=lambda index: len(self.rows[index].monomials)), np.intp)
        leads, seen, fresh = self.leads[choices], set(reducers), [*rows, *reducers.values()]
        used = np.flatnonzero(leads.any(0))
        while new := list(set().union(*(row.monomials for row in fresh)) - seen):
            self.effort.spend(_EFFORT_OF_A_TERM * sum(len(row.monomials) for row in fresh) + 5000)
            seen.update(new)
            fresh = []
            for start in range(0, len(new) if len(choices) else 0, 4096):
                exponents = self.unpack(part := new[start : start + 4096])
                divides = np.ones((len(part), len(choices)), bool)
                for variable in used:
                    divides &= np.ascontiguousarray(leads[:, variable]) <= exponents[:, variable, None]
                reducible = np.flatnonzero(divides.any(1))
                for i, index in zip(reducible.tolist(), choices[divides[reducible].argmax(1)].tolist(), strict=True):
                    reducers[part[i]] = self.shifted(index, part[i])
                    fresh.append(reducers[part[i]])
        return sorted(seen, reverse=True)

    def reduce(self, reducers: dict[int, _Row], rows: list[_Row], separately: bool = False) -> list[_Row]:
        """The rows' remainders, or else their echelon form.

        Most rows reduce to zero, so random combinations are reduced instead, until they turn out dependent.
        """
        monomials = self._find_reducers(reducers, rows)
        column = {monomial: i for i, monomial in enumerate(monomials)}

        def placed(row: _Row) -> tuple[np.ndarray, np.ndarray]:
            return np.fromiter(map(column.__getitem__, row.monomials), np.intp, len(row.monomials)), row.coefficients

        pivots, targets = [placed(reducers[m]) for m in monomials if m in reducers], list(map(placed, rows))
        free = [i for i, monomial in enumerate(monomials) if monomial not in reducers]
        found, batch = np.zeros((0, len(free)), np.int64), _FIRST_BATCH
        while True:
            is_all = separately or len(rows) <= 2 * batch
            remainders = self._remainders(pivots, targets, len(monomials), None if is_all else batch)[free].T % PRIME
            found = found[: 0 if is_all else None]
            tried = len(found) + len(remainders)
            found = remainders if separately else self._echelon(np.vstack([found, remainders]))
            if is_all or len(found) < tried:
                break
            batch = 3 * tried
        self.effort.zero_tests += len(monomials) + len(rows)
        kept = np.array(monomials, object)[free]
        return [_Row(kept[row != 0].tolist(), row[row != 0]) for row in found]

    def _remainders(self, pivots: list, targets: list, columns: int, batch: int | None) -> np.ndarray:
        width = batch or len(targets)
        self.effort.spend(width * (columns + sum(len(places) for places, _ in pivots)) + 1500 * len(pivots))
        block = np.zeros((columns, width), np.int64)
        for done, (places, coefficients) in enumerate(targets, 1):
            if batch is None:
                block[places, done - 1] = coefficients
                continue
            block[places] += _times(coefficients[:, None], self._random.integers(PRIME, size=batch))
            if done % _SAFE_ADDITIONS == 0:
                block %= PRIME
        for done, (places, coefficients) in enumerate(pivots, 1):
            if (factors := block[places[0]] % PRIME).any():
                block[places] -= _times(coefficients[:, None], factors)
            if done % _SAFE_ADDITIONS == 0:
                block %= PRIME
        return block

    def _echelon(self, rows: np.ndarray) -> np.ndarray:
        used, rows = rows.any(0), rows[rows.any(1)]
        if not len(rows):
            return rows
        self.effort.spend(len(rows) * int(used.sum()) * (40 + len(rows) / 8))
        reduced, rank = nmod_mat(rows[:, used].tolist(), PRIME).rref()
        found = np.zeros((rank, rows.shape[1]), np.int64)
        found[:, used] = np.fromiter(map(int, reduced.entries()), np.int64, rank * reduced.ncols()).reshape(rank, -1)
        return found

    def reduced(self, indices: Sequence[int]) -> list[Terms]:
        rows = [self.rows[index] for index in indices]
        tails = self.reduce({}, [_Row(row.monomials[1:], row.coefficients[1:]) for row in rows], separately=True)
        return [
            dict(
                zip(
                    map(tuple, self.unpack(row.monomials[:1] + tail.monomials).tolist()),
                    [1, *tail.coefficients.tolist()],
                    strict=True,
                )
            )
            for row, tail in zip(rows, tails, strict=True)
        ]


def groebner_basis(
    polynomials: Sequence[Terms], effort: Effort, is_enough: Callable[[list[Terms]], bool] | None = None
) -> list[Terms]:
    """`is_enough` is shown the linear polynomials found so far, and may settle for them."""
    basis = _Basis(len(next(iter(polynomials[0]))), effort)
    waiting = []
    for terms in polynomials:
        monomials, coefficients = zip(
            *sorted(((basis.pack(e), c) for e, c in terms.items()), reverse=True), strict=True
        )
        waiting.append(_Row(list(monomials), np.array(coefficients, np.int64)))
    while waiting or len(basis.pairs):
        degree = min(
            int(basis.lcms.sum(1).min(initial=_HIGHEST_DEGREE + 1)), *map(basis.degree, waiting), _HIGHEST_DEGREE + 1
        )
        if degree > _HIGHEST_DEGREE:
            raise TooHard
        reducers, rows = basis.take_pairs(degree)
        rows += (row for row in waiting if basis.degree(row) == degree)
        waiting = [row for row in waiting if basis.degree(row) > degree]
        new = basis.reduce(reducers, rows)
        for row in new:
            basis.add(row)
        if is_enough and new and basis.degree(new[-1]) == 1:
            linear = basis.reduced([i for i in basis.active.tolist() if basis.degree(basis.rows[i]) == 1])
            if is_enough(linear):
                return linear
    return basis.reduced(basis.active.tolist())
