"""What a family of noise must say about one observation. Arrays broadcast over points and observations."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnrl.arrays import Floats

ROUNDING = 2.0**-51  # no datum is more exact than this, so a perfect fit has a noise scale above zero
_ENTRIES_AT_ONCE = 500_000
_NEAR = 1e-8  # a divergence below this is its quadratic term, which does not cancel

Law = Sequence[Floats]  # the prediction, then the family's arguments
Root = list[dict[int, Floats]]  # a triangle: row i has its entries by position in the law, from i on


class Misfit(NamedTuple):
    cost: Floats  # minus twice the log-density
    scores: list[Floats]  # half its derivative by each entry of the law


class Family(ABC):
    """Without `whole`, a misfit may leave out what the prediction does not change, and every score but the first."""

    arguments: tuple[str, ...] = ()
    scale_power: int = 0  # if not 0, the best scale is the misses' mean of this power
    has_kink = False
    is_discrete = False

    @abstractmethod
    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit: ...

    @abstractmethod
    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        """The mean misfit of data drawn from `truth`, up to a constant."""

    @abstractmethod
    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        """A root of the expected information. `roughly` is good enough to steer a search."""

    @abstractmethod
    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        """The probabilities of less, and of more."""

    @abstractmethod
    def quantile(self, level: float, law: Law) -> Floats: ...

    @abstractmethod
    def draw(self, law: Law, random: np.random.Generator) -> Floats: ...

    def divergence(self, law: Law, reference: Law, whole: bool) -> Misfit:
        """Twice that of the law from the reference, with the expectation at the law; its scores are by differences."""
        entries = np.broadcast_arrays(*law, *reference)
        own, other = [e.ravel() for e in entries[: len(law)]], [e.ravel() for e in entries[len(law) :]]

        def twice(at: Law) -> Floats:
            expected = self.expectation(at, whole)
            return (expected([e[None] for e in other]).cost - expected([e[None] for e in at]).cost)[0]

        rows = self.information(own, whole)
        gaps = [sum(entry * (own[key] - other[key]) for key, entry in row.items()) for row in rows]
        squares, scores = sum(np.square(gap) for gap in gaps), []
        is_near = squares < _NEAR
        for index in range(len(rows) if whole else 1):
            step = 1e-4 * (own[index] if index else self.room(own))
            above, below = own[index] + step, own[index] - step
            rise = twice([*own[:index], above, *own[index + 1 :]]) - twice([*own[:index], below, *own[index + 1 :]])
            quadratic = sum(row.get(index, 0.0) * gap for row, gap in zip(rows, gaps, strict=True))
            scores.append(np.where(is_near, quadratic, rise / (above - below) / 2).reshape(entries[0].shape))
        return Misfit(np.where(is_near, squares, twice(own)).reshape(entries[0].shape), scores)

    def expectation_effort(self, whole: bool) -> float:
        """Roughly the microseconds for one observation, where it takes a quadrature."""
        return 0.0

    def room(self, law: Law) -> Floats:
        """A change in the prediction that is neither tiny nor leaves the family."""
        return law[1]

    def log_density(self, data: Floats, law: Law) -> Floats:
        return -self.misfit(data, law, whole=True).cost / 2

    def steering(self, aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
        """The root of the curvature by the prediction that a search should assume, given the expected one."""
        return root

    def admitted(self, aim: Floats, law: Law) -> Floats:
        """The prediction, NaN where the family has no such member."""
        return law[0]

    def unit(self, law: Law) -> Floats | float:
        """What a prediction of one is in the data."""
        return 1.0

    def mean_over(self, outcomes: Floats, weights: Floats, whole: bool) -> Callable[[Law], Misfit]:
        """An expectation by quadrature, with a row a node."""
        return partial(self._weighted, outcomes[:, None], (weights / weights.sum(0))[:, None], whole)

    def _weighted(self, outcomes: Floats, weights: Floats, whole: bool, law: Law) -> Misfit:
        at_once, sums = max(1, _ENTRIES_AT_ONCE // law[0].size), list[Floats]()
        for part in (slice(start, start + at_once) for start in range(0, len(outcomes), at_once)):
            cost, scores = self.misfit(outcomes[part], law, whole)
            terms = [(weights[part] * term).sum(0) for term in (cost, *scores)]
            sums = list(map(operator.add, sums, terms, strict=True)) if sums else terms
        return Misfit(sums[0], sums[1:])
