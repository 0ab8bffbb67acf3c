"""The families of counts: Poisson, negative binomial and binomial."""

from collections.abc import Callable

import numpy as np
from scipy import special

from pinnrl.arrays import Floats, namespace, special_functions
from pinnrl.inference.noise.family import Family, Law, Misfit, Root
from pinnrl.inference.noise.gamma import digamma_excess, log1p_less_x, log_rising

_LEAST_MEAN = 1e-12
_SOLVER_NOISE, _ROUNDING_NOISE = 1e-6, 1e-14  # of the largest prediction
_LISTED_COUNTS = 32
_SMOOTH_NODES = 160


class Counts(Family):
    is_discrete = True

    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        """What the prediction changes in the misfit is linear in the count."""
        mean = np.maximum(truth[0], 0) * self.unit(truth)
        return lambda law: self.misfit(mean, law, whole=False)

    def admitted(self, aim: Floats, law: Law) -> Floats:
        return _off_zero(law[0], aim)

    def room(self, law: Law) -> Floats:
        return np.minimum(law[0], 100 * np.sqrt(law[0]))

    def steering(self, aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
        """Under a count far above its mean, the cost is much more curved than expected."""
        return root * (xp := namespace(score)).sqrt(xp.maximum(1, aim / (8 * law[0])))

    def quantile(self, level: float, law: Law) -> Floats:
        """The least count with no more than 1 - level above it, by bisection."""
        low, high = np.full(law[0].shape, -1.0), np.ceil(law[0] * self.unit(law) / (1 - level))
        for _ in range(int(np.log2(high.max() + 1)) + 2):
            middle = np.ceil((low + high) / 2)
            is_enough = self.tails(middle, law)[1] <= 1 - level
            low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
        return high


class Poisson(Counts):
    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return random.poisson(law[0]).astype(float)

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        functions = special_functions(xp := namespace(law[0]))
        cost = 2 * (law[0] - data - functions.xlogy(data, law[0] / xp.where(data > 0, data, 1)))
        if whole:
            cost += 2 * (data - functions.xlogy(data, data) + functions.gammaln(data + 1))
        return Misfit(cost, [1 - data / law[0]])

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        return [{0: 1 / namespace(law[0]).sqrt(law[0])}]

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        return np.where(data > 0, special.gammaincc(data, law[0]), 0.0), special.gammainc(data + 1, law[0])


class NegativeBinomial(Counts):
    arguments = ("size",)

    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return random.poisson(random.gamma(law[1], law[0] / law[1])).astype(float)

    def expectation_effort(self, whole: bool) -> float:
        return 50.0 * whole

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        (mean, size), functions = law, special_functions(xp := namespace(*law))
        cost = 2 * ((data + size) * xp.log1p(mean / size) - functions.xlogy(data, mean))
        by_mean = (1 - data / mean) / (1 + mean / size)
        if not whole:
            return Misfit(cost, [by_mean])
        by_size = -digamma_excess(data, size) - log1p_less_x((data - mean) / (size + mean))
        return Misfit(cost + 2 * (functions.gammaln(data + 1) - log_rising(data, size)), [by_mean, by_size])

    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        """Small counts are summed, and a smooth step hands the rest to an integral in their logarithm."""
        if not whole:
            return super().expectation(truth, whole)
        mean, size = np.maximum(truth[0], _LEAST_MEAN), truth[1]
        sd = np.sqrt(mean + mean**2 / size)
        ends = np.log([np.maximum(mean - 8 * sd, 3), mean + 8 * sd + 30 * (1 + mean / size)])
        large = np.exp(np.linspace(ends[0], ends[1], _SMOOTH_NODES))
        small = np.arange(_LISTED_COUNTS)[:, None] * np.ones_like(mean)
        step = (ends[1] - ends[0]) / (_SMOOTH_NODES - 1)
        shares = np.r_[special.ndtr((16 - small) / 2), special.ndtr((large - 16) / 2) * large * step]
        outcomes = np.r_[small, large]
        return self.mean_over(outcomes, shares * np.exp(self.log_density(outcomes, [mean, size])), whole)

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        (mean, size), xp = law, namespace(*law)
        of_mean = 1 / xp.sqrt(mean + mean**2 / size)
        if not whole:
            return [{0: of_mean}]
        # Fisher's series for the size, summed under an integral: all of it is positive, so nothing cancels.
        share, step, total = mean / (mean + size), 1.0 if roughly else 0.125, xp.zeros_like(mean)
        for time in np.exp(np.arange(-9.0 if roughly else -16.0, 3.8, step)):
            spent = -xp.expm1(-time / size)
            total -= time * np.exp(-time) * log1p_less_x(-share * spent) / spent
        return [{0: of_mean}, {1: xp.sqrt(total * step / size)}]

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        mean, size = law
        share = mean / (mean + size)
        return np.where(data > 0, special.betaincc(data, size, share), 0.0), special.betainc(data + 1, size, share)


class Binomial(Counts):
    arguments = ("n",)

    def unit(self, law: Law) -> Floats:
        return law[1].round()

    def room(self, law: Law) -> Floats:
        return np.minimum(law[0], 1 - law[0])

    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return random.binomial(self.unit(law).astype(np.int64), law[0]).astype(float)

    def admitted(self, aim: Floats, law: Law) -> Floats:
        near_one = 1 - _off_zero(1 - law[0], 1 - aim, size=1.0)
        return namespace(law[0]).where(law[0] < 0.5, _off_zero(law[0], aim), near_one)

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        chance, trials, functions = law[0], self.unit(law), special_functions(xp := namespace(*law))
        cost = -2 * (functions.xlogy(data, chance) + functions.xlog1py(trials - data, -chance))
        if whole:
            cost += 2 * (xp.log1p(trials) + functions.betaln(data + 1, trials - data + 1))
        return Misfit(cost, [(trials - data) / (1 - chance) - data / chance])

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        return [{0: namespace(*law).sqrt(law[1] / (law[0] * (1 - law[0])))}]

    def steering(self, aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
        xp = namespace(score)
        return root * xp.sqrt(xp.maximum(1, xp.maximum(aim / law[0], (1 - aim) / (1 - law[0])) / 8))

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        chance, trials = law[0], self.unit(law)
        less = np.where(data > 0, special.betaincc(data, trials - data + 1, chance), 0.0)
        return less, np.where(data < trials, special.betainc(data + 1, trials - data, chance), 0.0)


def _off_zero(mean: Floats, aim: Floats, size: float | None = None) -> Floats:
    """Where nothing is counted, a mean of zero is possible, and so is one that numerical error takes just below it."""
    xp = namespace(mean)
    largest = abs(mean).max(-1, keepdims=True) if size is None else size
    slack, least = _SOLVER_NOISE * largest, xp.maximum(_LEAST_MEAN, _ROUNDING_NOISE * largest)
    is_nothing = (aim <= xp.minimum(slack, _SOLVER_NOISE) + least) & (mean >= -slack) & (mean < least)
    return xp.where(is_nothing, least, xp.where(mean > 0, mean, np.nan))
