"""A `sample`: independent draws from listed outcomes, or from a density."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pinnrl.arrays import Floats
from pinnrl.inference.density import Density
from pinnrl.inference.noise.block import BAR_LEVELS, Block, Scatter, Signal, Terms, normal_scores
from pinnrl.inference.noise.counts import Binomial, Poisson
from pinnrl.inference.quadrature import Rule
from pinnrl.model.outputs import Sample
from pinnrl.model.problem import Problem
from pinnrl.untrustworthy import Untrustworthy

_NEGLIGIBLE = 1e-250


class Outcomes(Block):
    """The multinomial likelihood is that of Poisson counts, since the probabilities add up to one."""

    def __init__(self, problem: Problem, sample: Sample) -> None:
        super().__init__(problem, [sample])
        self._draws, self._family = float(sample.draws), Poisson()

    def aim_at(self, data: Floats) -> Floats:
        return data

    def expected(self, nominal: Signal) -> Floats:
        return np.maximum(nominal.values[0], 0)

    def simulate(self, signal: Signal, randoms: Sequence[np.random.Generator]) -> Floats:
        chance = self.expected(signal) / self.expected(signal).sum()
        return np.array([random.multinomial(int(self._draws), chance) for random in randoms]) / self._draws

    def divergence(self, signal: Signal, reference: Signal) -> Terms:
        family = self._family
        own, other = (family.admitted(np.zeros(1), [self._draws * each.values]) for each in (signal, reference))
        (cost, (score,)), root = family.divergence([own], [other], whole=False), 1 / np.sqrt(own)
        jacobian = self._draws * signal.jacobian
        return Terms(cost.sum(1), 1 / (root * self._draws), [root[..., None] * jacobian], [score / root])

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


class _Aim(NamedTuple):
    counts: Floats  # how many draws each row stands for
    reference: Floats  # the density that its own is compared with
    places: Floats | None = None  # for each point, draws of its own in place of the rows


class Draws(Block):
    """The rows are the draws, or without data the nodes of a quadrature, each standing for its share of them.

    Either way the cost is a weighted sum of log-densities, and a search follows the products of their gradients.
    """

    divergence_effort = 3e3

    def __init__(self, problem: Problem, sample: Sample) -> None:
        super().__init__(problem, [sample])
        self._sample, self._density = sample, Density(problem, sample)

    def aim_at(self, data: Floats) -> _Aim:
        return _Aim(np.ones(data.shape[-1]), np.ones(data.shape[-1]), data if data.ndim > 1 else None)

    def expected(self, nominal: Signal) -> _Aim:
        return _Aim(self._sample.draws * self._sample.weights * nominal.values[0], nominal.values[0])

    def simulate(self, signal: Signal, randoms: Sequence[np.random.Generator]) -> Floats:
        return self._density.quantiles(signal.points[0], np.array([r.random(self._sample.draws) for r in randoms]))

    def divergence(self, signal: Signal, reference: Signal) -> Terms:
        costs, systems = zip(*(self._density.divergence(p, reference.points[0]) for p in signal.points), strict=True)
        return _beside(signal, np.array(costs), np.array(systems)[..., :-1], np.array(systems)[..., -1])

    def embedded(self, signal: Signal, sd: Floats, values: Floats) -> Floats:
        """By the root of the density, which far from the first point keeps its tails from taking over."""
        return np.nan_to_num(2 * np.sqrt(signal.values[0]) * (np.sqrt(values) - np.sqrt(signal.values[0])) / sd)

    def terms(self, signal: Signal, aim: _Aim, is_search: bool) -> Terms:
        if aim.places is not None:
            heights, scores = self._density.scores(signal.points, aim.places)
            return _beside(signal, -2 * np.log(heights).sum(1), scores, -np.ones_like(heights))
        counts, reference, density = aim.counts, aim.reference, signal.values
        counts = np.where(reference > _NEGLIGIBLE, counts, 0.0)
        cost = -2 * np.where(counts > 0, counts * np.log(density / reference), 0.0).sum(1)
        factor = np.sqrt(counts)
        root = np.where(counts > 0, factor / density, 0.0)[..., None] * signal.jacobian
        residual, sd = -factor * np.ones_like(density), np.where(counts > 0, density / factor, np.inf)
        if is_search or self.data is None or not np.isfinite(cost[0]):
            return Terms(cost, sd, [root], [residual])
        try:
            expected = self._density.information_root(signal.points, _rule_at(self._density, tuple(signal.points[0])))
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
            _rule_at(self._density, tuple(signal.points[0]))  # it says why it fails
        return {"has no positive density": is_impossible}


def _beside(signal: Signal, cost: Floats, root: Floats, residual: Floats) -> Terms:
    """Terms whose rows are none of the signal's."""
    roots, residuals = [np.zeros(signal.jacobian.shape), root], [np.zeros(signal.values.shape), residual]
    return Terms(cost, np.full(signal.values.shape, np.inf), roots, residuals, [np.zeros(root.shape[1], dtype=int)])


@lru_cache(maxsize=16)
def _rule_at(density: Density, point: tuple[float, ...]) -> Rule:
    return density.rule(np.array(point))
