"""A `sample`: independent draws from listed outcomes, or from a density."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from pinnrl.arrays import Floats
from pinnrl.inference.density import Density
from pinnrl.inference.noise.block import BAR_LEVELS, Block, Scatter, Signal, Terms, normal_scores
from pinnrl.inference.noise.counts import Binomial, Poisson
from pinnrl.model.outputs import Sample
from pinnrl.model.problem import Problem
from pinnrl.untrustworthy import Untrustworthy

_NEGLIGIBLE = 1e-250


class Outcomes(Block):
    """The multinomial likelihood is that of Poisson counts, since the probabilities add up to one."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        super().__init__(problem, [sample])
        self._draws, self._family = float(sample.draws), Poisson()

    def aim(self, nominal: Signal | None) -> Floats | None:
        return self.data if nominal is None else np.maximum(nominal.values[0], 0)

    def terms(self, signal: Signal, aim: Floats, is_search: bool) -> Terms:
        counts, family = self._draws * aim, self._family
        law = [family.admitted(counts, [self._draws * signal.values])]
        (cost, (score,)), root = family.misfit(counts, law, whole=False), family.information(law, whole=False)[0][0]
        steered = family.steering(counts, law, score, root) if is_search else root
        jacobian = self._draws * signal.jacobian
        return Terms(cost.sum(1), 1 / (root * self._draws), [steered[..., None] * jacobian], [score / steered])

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        """Each count is binomial among the draws that the outcomes before it leave, and those are independent."""
        chance, slopes, binomial = np.clip(signal.values[0], 0, 1), signal.jacobian[0], Binomial()
        law = [chance, np.full(len(chance), self._draws)]
        lower, upper = (binomial.quantile(level, law) / self._draws for level in BAR_LEVELS)
        if self.data is None:
            return Scatter(lower, upper)
        counts: Floats = (self.data * self._draws).round()
        left, rest, rest_slopes = (np.cumsum(part[::-1], axis=0)[::-1] for part in (counts, chance, slopes))
        share = np.nan_to_num(chance / rest)
        scores = normal_scores(*binomial.tails(counts, [share, left]), random)
        weight = np.nan_to_num(np.sqrt(self._draws / (rest * share * (1 - share))), posinf=0)
        directions = weight[:, None] * (slopes - share[:, None] * rest_slopes)
        log_likelihood = float(special.xlogy(counts, chance).sum())
        return Scatter(lower, upper, self.data, self.data - chance, scores, directions, log_likelihood)

    def faults(self, signal: Signal) -> dict[str, Any]:
        aim = signal.values[0] if self.data is None else self.data
        return {"has no positive probability": np.isnan(self._family.admitted(aim, [signal.values[0]]))}


class Draws(Block):
    """The rows are the draws, or without data the nodes of a quadrature, each standing for its share of them.

    Either way the cost is a weighted sum of log-densities, and a search follows the products of their gradients.
    """

    def __init__(self, problem: Problem, sample: Sample) -> None:
        super().__init__(problem, [sample])
        self._sample, self._density = sample, Density(problem, sample)
        self._rule_at = lru_cache(maxsize=8)(lambda point: self._density.rule(np.array(point)))

    def aim(self, nominal: Signal | None) -> tuple[Floats, Floats]:
        """How many draws each row stands for, and the density that its own is compared with."""
        if nominal is None:
            return np.ones(self._sample.size), np.ones(self._sample.size)
        return self._sample.draws * self._sample.weights * nominal.values[0], nominal.values[0]

    def terms(self, signal: Signal, aim: tuple[Floats, Floats], is_search: bool) -> Terms:
        (counts, reference), density = aim, signal.values
        counts = np.where(reference > _NEGLIGIBLE, counts, 0.0)
        cost = -2 * np.where(counts > 0, counts * np.log(density / reference), 0.0).sum(1)
        factor = np.sqrt(counts)
        root = np.where(counts > 0, factor / density, 0.0)[..., None] * signal.jacobian
        residual, sd = -factor * np.ones_like(density), np.where(counts > 0, density / factor, np.inf)
        if is_search or self.data is None or not np.isfinite(cost[0]):
            return Terms(cost, sd, [root], [residual])
        try:
            expected = self._density.information_root(signal.points, self._rule_at(tuple(signal.points[0])))
        except Untrustworthy:
            return Terms(np.full_like(cost, np.inf), sd, [root], [residual])
        owners = np.zeros(expected.shape[1], dtype=int)
        return Terms(cost, sd, [0 * root, expected], [0 * residual, np.zeros(expected.shape[:2])], [owners])

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        density = signal.values[0]
        if self.data is None:
            return Scatter(density, density)
        scores = normal_scores(*self._density.tails(signal.points[0], self.data), random)
        unknown, directions = np.full(len(density), np.nan), np.zeros_like(signal.jacobian[0])
        return Scatter(density, density, unknown, unknown, scores, directions, float(np.log(density).sum()))

    def faults(self, signal: Signal) -> dict[str, Any]:
        is_impossible = (signal.values[0] < 0) | ((signal.values[0] == 0) & (self.data is not None))
        if not is_impossible.any():
            self._rule_at(tuple(signal.points[0]))  # it says why it fails
        return {"has no positive density": is_impossible}
