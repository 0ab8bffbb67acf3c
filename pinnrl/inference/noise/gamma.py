"""Differences of gamma functions that keep their digits where a family nears its Gaussian or Poisson limit."""

import numpy as np
from scipy import special

from pinnrl.arrays import Floats

_LARGE = 50.0  # from here on, Stirling's series is the more accurate


def log1p_less_x(x: Floats) -> Floats:
    series = x * x * (-1 / 2 + x * (1 / 3 + x * (-1 / 4 + x * (1 / 5 - x / 6))))
    return np.where(np.abs(x) < 1e-3, series, np.log1p(x) - x)


def log_rising(count: Floats | float, base: Floats) -> Floats:
    """log(Γ(base + count) / (Γ(base) base^count)), which tends to 0 as the base grows."""

    def remainder(x: Floats) -> Floats:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x

    ratio, top = count / base, base + count
    series = base * log1p_less_x(ratio) + (count - 0.5) * np.log1p(ratio) + remainder(top) - remainder(base)
    return np.where(base > _LARGE, series, special.gammaln(top) - special.gammaln(base) - count * np.log(base))


def digamma_excess(count: Floats | float, base: Floats) -> Floats:
    """ψ(base + count) - ψ(base) - log(1 + count/base)."""

    def remainder(x: Floats) -> Floats:
        return (1 / 12 - (1 / 120 - 1 / (252 * x * x)) / (x * x)) / (x * x)

    top = base + count
    series = count / (2 * base * top) + remainder(base) - remainder(top)
    return np.where(base > _LARGE, series, special.digamma(top) - special.digamma(base) - np.log1p(count / base))
