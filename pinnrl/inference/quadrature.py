"""Adaptive Gauss quadrature along one axis, for many integrands at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats

# From the nodes and weights of panels, a row each, to each panel's integrals, and the size that each is measured by.
Integrals = Callable[[Floats, Floats], Floats]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_MOST_ROUNDS = 60
_MOST_PANELS = 20_000


@dataclass(frozen=True)
class Rule:
    edges: Floats
    error: float = 0.0  # relative, of the worst integral

    @property
    def nodes(self) -> Floats:
        return _panels(self.edges[:-1], self.edges[1:])[0].ravel()

    @property
    def weights(self) -> Floats:
        return _panels(self.edges[:-1], self.edges[1:])[1].ravel()

    def halved(self) -> Rule:
        return Rule(np.union1d(self.edges, (self.edges[1:] + self.edges[:-1]) / 2), self.error)


def _panels(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    half = (upper - lower)[:, None] / 2
    return lower[:, None] + half * (1 + _NODES), half * _WEIGHTS


def adapt(integrals: Integrals, edges: Floats, tolerance: float, floor: Floats | float = 0.0) -> Rule:
    """Halves panels until they agree with their parts. An integral under its `floor` is measured by that instead.

    The integrands must not be negative. The parts are uneven, since even ones would agree on a jump in the middle.
    """

    def checked(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        cut = lower + 0.43 * (upper - lower)
        whole, first, second = np.split(integrals(*_panels(np.r_[lower, lower, cut], np.r_[upper, cut, upper])), 3)
        return first + second, np.abs(whole - first - second)

    lower, upper = edges[:-1], edges[1:]
    values, errors = checked(lower, upper)
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        shares = errors / np.maximum(np.maximum(values.sum(0), floor), 1e-300)
        error = float(shares.sum(0).max())
        worst = shares.max(1)
        splits = (worst > tolerance / len(worst)) & (upper - lower > 1e-12 * np.maximum(np.abs(lower), np.abs(upper)))
        splits &= worst >= 1e-3 * worst[splits].max(initial=0)
        if not error > tolerance or not splits.any() or not rounds_left or len(lower) > _MOST_PANELS:
            break
        middle = (lower[splits] + upper[splits]) / 2
        halves = np.r_[lower[splits], middle], np.r_[middle, upper[splits]]
        kept = (lower, upper, values, errors)
        lower, upper, values, errors = (
            np.concatenate([old[~splits], new]) for old, new in zip(kept, (*halves, *checked(*halves)), strict=True)
        )
    return Rule(np.r_[np.sort(lower), edges[-1]], error)


def thinned(integrals: Integrals, rule: Rule, tolerance: float, floor: Floats | float = 0.0) -> Rule:
    """Drops the edges without which the integrals stay the same."""
    edges, error = rule.edges, rule.error
    exact = integrals(*_panels(edges[:-1], edges[1:]))
    running, sizes = np.vstack([0 * exact[0], np.cumsum(exact, axis=0)]), np.maximum(exact.sum(0), floor) + 1e-300
    kept, pending = [len(edges) - 1], np.array([[0, len(edges) - 1]])
    while len(pending):
        first, last = pending.T
        gaps = (np.abs(integrals(*_panels(edges[first], edges[last])) - running[last] + running[first]) / sizes).max(1)
        is_good = (gaps <= tolerance / 8) | (last - first == 1)
        kept += first[is_good].tolist()
        error += float(gaps[is_good].sum())
        first, last = pending[~is_good].T
        middle = (first + last) // 2
        pending = np.column_stack([np.r_[first, middle], np.r_[middle, last]])
    return Rule(edges[np.sort(kept)], error)
