"""Differences of gamma functions that keep their digits where a family nears its Gaussian or Poisson limit."""

from pinnrl.arrays import Floats, namespace, special_functions

_LARGE = 50.0  # from here on, Stirling's series is the more accurate


def log1p_less_x(x: Floats) -> Floats:
    series = x * x * (-1 / 2 + x * (1 / 3 + x * (-1 / 4 + x * (1 / 5 - x / 6))))
    return (xp := namespace(x)).where(abs(x) < 1e-3, series, xp.log1p(x) - x)


def log_rising(count: Floats | float, base: Floats) -> Floats:
    """log(Γ(base + count) / (Γ(base) base^count)), which tends to 0 as the base grows."""

    def remainder(x: Floats) -> Floats:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x

    xp, ratio, top = namespace(count, base), count / base, base + count
    gammaln = special_functions(xp).gammaln
    series = base * log1p_less_x(ratio) + (count - 0.5) * xp.log1p(ratio) + remainder(top) - remainder(base)
    return xp.where(base > _LARGE, series, gammaln(top) - gammaln(base) - count * xp.log(base))


def digamma_excess(count: Floats | float, base: Floats) -> Floats:
    """ψ(base + count) - ψ(base) - log(1 + count/base)."""

    def remainder(x: Floats) -> Floats:
        return (1 / 12 - (1 / 120 - 1 / (252 * x * x)) / (x * x)) / (x * x)

    xp, top = namespace(count, base), base + count
    digamma = special_functions(xp).digamma
    series = count / (2 * base * top) + remainder(base) - remainder(top)
    return xp.where(base > _LARGE, series, digamma(top) - digamma(base) - xp.log1p(count / base))
