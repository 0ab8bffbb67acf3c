"""What a family of noise must say about one observation. Arrays broadcast over points and observations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pinnrl.arrays import Floats

ROUNDING = 2.0**-51  # no datum is more exact than this, so a perfect fit has a noise scale above zero
_ENTRIES_AT_ONCE = 500_000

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
            sums = list(map(np.add, sums, terms)) if sums else terms
        return Misfit(sums[0], sums[1:])
