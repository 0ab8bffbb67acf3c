"""The families that scatter evenly about the prediction: normal, Laplace and Student's t."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from pinnrl.arrays import Floats, namespace, special_functions
from pinnrl.inference.noise.family import ROUNDING, Family, Law, Misfit, Root
from pinnrl.inference.noise.gamma import digamma_excess, log1p_less_x, log_rising

KINK_WIDTH = 1e-4  # in scales: the search rounds |z| off to sqrt(z² + this²)
LOG_TWO_PI = math.log(2 * math.pi)


def spread_divergence(ratio: Floats) -> Floats:
    """Twice that between two Gaussians of one mean, by the ratio of their standard deviations."""
    excess = (ratio - 1) * (ratio + 1)
    return np.where(np.abs(excess) < 0.5, -log1p_less_x(excess), excess - 2 * np.log(ratio))


class Normal(Family):
    arguments, scale_power = ("sd",), 2

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        return self._blurred(data, ROUNDING * data, law, whole)

    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        return lambda law: self._blurred(truth[0], truth[1], law, whole)

    def divergence(self, law: Law, reference: Law, whole: bool) -> Misfit:
        z, excess = (law[0] - reference[0]) / reference[1], (law[1] / reference[1]) ** 2 - 1
        return Misfit(z * z + spread_divergence(law[1] / reference[1]), [z / reference[1], excess / law[1]])

    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return random.normal(law[0], law[1])

    def _blurred(self, centre: Floats, blur: Floats, law: Law, whole: bool) -> Misfit:
        mean, sd = law
        z = (mean - centre) / sd
        if not whole:
            return Misfit(z * z, [z / sd])
        squares = z * z + (blur / sd) ** 2
        return Misfit(squares + 2 * namespace(sd).log(sd) + LOG_TWO_PI, [z / sd, (1 - squares) / sd])

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        return [{0: 1 / law[1]}, {1: math.sqrt(2) / law[1]}] if whole else [{0: 1 / law[1]}]

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        z = (data - law[0]) / law[1]
        return special.ndtr(z), special.ndtr(-z)

    def quantile(self, level: float, law: Law) -> Floats:
        return law[0] + law[1] * special.ndtri(level)


class Laplace(Family):
    arguments, scale_power, has_kink = ("scale",), 1, True

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        mean, scale = law
        xp, z = namespace(mean), (mean - data) / scale
        size = xp.hypot(z, KINK_WIDTH)
        # The rounding of the data keeps the scale of a perfect fit above zero.
        floor = ROUNDING * abs(data) / scale
        scores = [z / size / scale, (1 - z * z / size - floor) / scale]
        return Misfit(2 * (size + floor + xp.log(2 * scale)), scores)

    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return random.laplace(law[0], law[1])

    def log_density(self, data: Floats, law: Law) -> Floats:
        return -np.abs(law[0] - data) / law[1] - np.log(2 * law[1])

    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        def mean_misfit(law: Law) -> Misfit:
            xp, miss, scale = namespace(law[0]), law[0] - truth[0], law[1]
            fading = xp.expm1(-abs(miss) / truth[1])
            size = (abs(miss) + truth[1] * (1 + fading)) / scale
            return Misfit(2 * (size + xp.log(scale)), [-xp.sign(miss) * fading / scale, (1 - size) / scale])

        return mean_misfit

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        return [{0: 1 / law[1]}, {1: 1 / law[1]}]

    def steering(self, aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
        return _reweighted(aim, law, score, root)

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        z = (data - law[0]) / law[1]
        beyond = np.exp(-np.abs(z)) / 2
        return np.where(z < 0, beyond, 1 - beyond), np.where(z < 0, 1 - beyond, beyond)

    def quantile(self, level: float, law: Law) -> Floats:
        return law[0] + law[1] * math.copysign(math.log(2 * min(level, 1 - level)), level - 0.5)


class Student(Family):
    arguments = ("scale", "dof")

    def misfit(self, data: Floats, law: Law, whole: bool) -> Misfit:
        mean, scale, dof = law
        xp, z = namespace(mean), (mean - data) / scale
        squares = z * z + (ROUNDING * data / scale) ** 2
        growth, share = xp.log1p(squares / dof), squares / (dof + squares)
        by_mean = (dof + 1) * z / (dof + squares) / scale
        if not whole:
            return Misfit((dof + 1) * growth, [by_mean])
        constant = LOG_TWO_PI + 2 * xp.log(scale) - 2 * log_rising(0.5, dof / 2)
        shape = xp.where(share < 0.5, log1p_less_x(-share), share - growth) + share / dof
        by_dof = -(digamma_excess(0.5, dof / 2) + log1p_less_x(1 / dof) + shape) / 2
        return Misfit((dof + 1) * growth + constant, [by_mean, (1 - (dof + 1) * share) / scale, by_dof])

    def draw(self, law: Law, random: np.random.Generator) -> Floats:
        return law[0] + law[1] * random.standard_t(law[2])

    def expectation_effort(self, whole: bool) -> float:
        return 6.0 if whole else 2.0

    def expectation(self, truth: Law, whole: bool) -> Callable[[Law], Misfit]:
        """By the trapezoidal rule in asinh(z), along which even the heaviest tail falls off exponentially."""
        mean, scale, dof = truth
        reach = np.arcsinh(np.sqrt(dof * np.expm1(np.minimum(50 / dof, 600))))
        nodes = np.linspace(-1, 1, 2 * math.ceil(np.nan_to_num(reach).max() / 0.15) + 1)[:, None] * reach
        weights = np.cosh(nodes) * np.exp(-(dof + 1) / 2 * np.log1p(np.sinh(nodes) ** 2 / dof))
        return self.mean_over(mean + scale * np.sinh(nodes), weights, whole)

    def information(self, law: Law, whole: bool, roughly: bool = False) -> Root:
        (_, scale, dof), xp = law, namespace(*law)
        of_mean = xp.sqrt((dof + 1) / (dof + 3)) / scale
        if not whole:
            return [{0: of_mean}]
        product, zeta = (dof + 1) * (dof + 3), special_functions(xp).zeta
        series = (7 * dof + 3) / (2 * dof**3 * product) - (1 - 3 / dof**2 + 17 / dof**4) / (2 * dof**5)
        exact = (zeta(2.0, dof / 2) - zeta(2.0, (dof + 1) / 2)) / 4 - (dof + 5) / (2 * dof * product)
        of_scale = xp.sqrt(2 * dof / (dof + 3))
        shared = -2 / product / of_scale
        of_dof = xp.sqrt(xp.where(dof > 50, series, exact) - shared**2)
        return [{0: of_mean}, {1: of_scale / scale, 2: shared}, {2: of_dof}]

    def steering(self, aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
        return _reweighted(aim, law, score, root)

    def tails(self, data: Floats, law: Law) -> tuple[Floats, Floats]:
        z = (data - law[0]) / law[1]
        return special.stdtr(law[2], z), special.stdtr(law[2], -z)

    def quantile(self, level: float, law: Law) -> Floats:
        return law[0] + law[1] * special.stdtrit(law[2], level)


def _reweighted(aim: Floats, law: Law, score: Floats, root: Floats) -> Floats:
    """The parabola about the aim with this slope. Far out, the expected curvature would allow only tiny steps."""
    xp, miss = namespace(score), law[0] - aim
    return xp.where((abs(miss) * root > 1e-8) & (score * miss > 0), xp.sqrt(score / miss), root)
