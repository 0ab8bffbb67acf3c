"""Gaussian noise that is correlated: in time, or by a full matrix."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pinnrl.arrays import Floats
from pinnrl.inference.noise.arguments import Argument
from pinnrl.inference.noise.block import Block, Scatter, Signal, Terms
from pinnrl.inference.noise.family import ROUNDING
from pinnrl.inference.noise.symmetric import LOG_TWO_PI
from pinnrl.model.outputs import Sensor, predecessors, rows_of
from pinnrl.model.problem import Problem


class _Chain(NamedTuple):
    """Each error is `carried` times the one before, plus a fresh one with the standard deviation `fresh`."""

    mean: Floats
    sd: Floats
    carried: Floats
    fresh: Floats


class Markov(Block):
    """An exponential correlation makes each error depend on the last alone, so the work is linear in their number."""

    is_gaussian = True

    def __init__(self, problem: Problem, sensors: Sequence[Sensor]) -> None:
        super().__init__(problem, sensors)
        assert problem.time is not None
        self._sd, self._tau = (Argument(problem, sensors, name) for name in ("sd", "tau"))
        earlier = [predecessors(sensor, problem.time.symbol) for sensor in sensors]
        self._follows = np.concatenate(earlier) >= 0
        shifted = np.concatenate([own + rows.start for own, rows in zip(earlier, rows_of(sensors), strict=True)])
        self._earlier = np.where(self._follows, shifted, np.arange(len(shifted)))
        times = np.concatenate([sensor.coordinates[problem.time.symbol] for sensor in sensors])
        self._gaps = times - times[self._earlier]
        self._factor = np.ones(len(times)) if self.weights is None else np.sqrt(self.weights)

    def aim(self, nominal: Signal | None) -> _Chain:
        if nominal is not None:
            return self._chain(nominal.values, self._sd.values(nominal), self._tau.values(nominal))
        assert self.data is not None
        none = np.zeros((1, len(self.data)))
        return _Chain(self.data[None], none, none, ROUNDING * self.data[None])

    def terms(self, signal: Signal, aim: _Chain, is_search: bool) -> Terms:
        (sd, sd_slopes), (tau, tau_slopes), earlier = self._sd(signal), self._tau(signal), self._earlier
        _, _, carried, fresh = self._chain(signal.values, sd, tau)
        miss = signal.values - aim.mean
        innovation = (miss - carried * miss[:, earlier]) / fresh
        unforeseen = (aim.carried - carried) * aim.sd[:, earlier] / fresh
        squares = innovation**2 + unforeseen**2 + (aim.fresh / fresh) ** 2
        roots = [(signal.jacobian - carried[..., None] * signal.jacobian[:, earlier]) / fresh[..., None]]
        residuals = [innovation]
        if sd_slopes is not None or tau_slopes is not None:
            none = np.zeros_like(signal.jacobian)
            of_sd = none if sd_slopes is None else sd_slopes / sd[..., None]
            of_correlation = none if tau_slopes is None else (self._gaps / tau / tau)[..., None] * tau_slopes
            odds = carried * sd[:, earlier] / fresh  # ρ/sqrt(1 - ρ²)
            roots.append(odds[..., None] * (of_sd - of_sd[:, earlier] + of_correlation))
            residuals.append(-(innovation * miss[:, earlier] + unforeseen * aim.sd[:, earlier]) / sd[:, earlier])
            roots.append(math.sqrt(2) * (of_sd - odds[..., None] ** 2 * of_correlation))
            residuals.append((1 - squares) / math.sqrt(2))
        factor = self._factor
        cost = (squares + 2 * np.log(fresh)) @ factor**2
        roots, residuals = [root * factor[:, None] for root in roots], [part * factor for part in residuals]
        return Terms(cost, sd, roots, residuals, [slice(None)] * (len(roots) - 1))

    def whitened(self, signal: Signal, sd: Floats, change: Floats) -> Floats:
        chain = self.aim(signal)
        return (change - chain.carried[0] * change[self._earlier]) / chain.fresh[0] * self._factor

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        return _gaussian_scatter(self, signal, np.log(self.aim(signal).fresh[0]))

    def faults(self, signal: Signal) -> dict[str, Any]:
        return {argument.fault: np.isnan(argument.values(signal)[0]) for argument in (self._sd, self._tau)}

    def _chain(self, mean: Floats, sd: Floats, tau: Floats) -> _Chain:
        decay = np.where(self._follows, self._gaps / tau, np.inf)
        return _Chain(mean, sd, np.exp(-decay) * sd / sd[:, self._earlier], sd * np.sqrt(-np.expm1(-2 * decay)))


class FullCovariance(Block):
    is_gaussian = True

    def __init__(self, problem: Problem, sensors: Sequence[Sensor], root: Floats) -> None:
        super().__init__(problem, sensors)
        self._root, self._sd = root, np.linalg.norm(root, axis=1)
        self._whitening = solve_triangular(root, np.eye(len(root)), lower=True) * math.sqrt(sensors[0].replicates)

    def aim(self, nominal: Signal | None) -> Floats | None:
        return self.data if nominal is None else nominal.values[0]

    def terms(self, signal: Signal, aim: Floats, is_search: bool) -> Terms:
        residual = (signal.values - aim) @ self._whitening.T
        return Terms((residual**2).sum(1), self._sd[None], [self._whitening @ signal.jacobian], [residual])

    def whitened(self, signal: Signal, sd: Floats, change: Floats) -> Floats:
        return self._whitening @ change

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        return _gaussian_scatter(self, signal, np.log(np.diag(self._root)))


def _gaussian_scatter(block: Block, signal: Signal, log_fresh: Floats) -> Scatter:
    """The scores are the innovations: what the observations before each one did not foretell."""
    terms, mean = block.terms(signal, block.aim(signal if block.data is None else None), False), signal.values[0]
    bars = mean - terms.sd[0], mean + terms.sd[0]
    if block.data is None:
        return Scatter(*bars)
    scores = -terms.residuals[0][0]
    log_likelihood = -float(np.sum((scores**2 + LOG_TWO_PI) / 2 + log_fresh))
    return Scatter(*bars, block.data, block.data - mean, scores, terms.roots[0][0], log_likelihood)
