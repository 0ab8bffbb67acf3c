"""Gaussian noise that is correlated: in time, or by a full matrix."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
lazy from scipy.sparse import csc_array, eye_array, linalg

from pinnrl.arrays import Floats, namespace
from pinnrl.inference.noise.arguments import Argument
from pinnrl.inference.noise.block import Block, Scatter, Signal, Terms
from pinnrl.inference.noise.family import ROUNDING
from pinnrl.inference.noise.symmetric import LOG_TWO_PI, spread_divergence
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

    def aim_at(self, data: Floats) -> _Chain:
        none, rows = np.zeros((1, data.shape[-1])), data.reshape(-1, data.shape[-1])
        return _Chain(rows, none, none, ROUNDING * rows)

    def expected(self, nominal: Signal) -> _Chain:
        return self._chain(nominal.values, self._sd.values(nominal), self._tau.values(nominal))

    def simulate(self, signal: Signal, randoms: Sequence[np.random.Generator]) -> Floats:
        mean, _, carried, fresh = (part[0] for part in self.expected(signal))
        links = csc_array((carried, (np.arange(len(mean)), self._earlier)), (len(mean), len(mean)))
        innovations = np.array([random.normal(0, fresh) for random in randoms])
        return mean + linalg.splu(csc_array(eye_array(len(mean)) - links)).solve(innovations.T).T

    def divergence(self, signal: Signal, reference: Signal) -> Terms:
        own, other, earlier = self.expected(signal), self.expected(reference), self._earlier
        miss, ratio = own.mean - other.mean, own.fresh / other.fresh
        residuals = [(miss - other.carried * miss[:, earlier]) / other.fresh]
        roots = [(signal.jacobian - other.carried[..., None] * signal.jacobian[:, earlier]) / other.fresh[..., None]]
        unforeseen = (own.carried - other.carried) * own.sd[:, earlier] / other.fresh
        cost = residuals[0] ** 2 + unforeseen**2 + spread_divergence(ratio)
        if slopes := self._relative_slopes(signal, own):
            of_sd, of_carried, of_fresh = slopes
            kept = (own.carried * own.sd[:, earlier] / other.fresh)[..., None]
            roots += [kept * of_carried + unforeseen[..., None] * of_sd[:, earlier], math.sqrt(2) * of_fresh]
            residuals += [unforeseen, (ratio**2 - 1) / math.sqrt(2)]
        return self._weighted(cost, own.sd, roots, residuals)

    def terms(self, signal: Signal, aim: _Chain, is_search: bool) -> Terms:
        chain, earlier = self.expected(signal), self._earlier
        _, sd, carried, fresh = chain
        miss = signal.values - aim.mean
        innovation = (miss - carried * miss[:, earlier]) / fresh
        unforeseen = (aim.carried - carried) * aim.sd[:, earlier] / fresh
        squares = innovation**2 + unforeseen**2 + (aim.fresh / fresh) ** 2
        roots = [(signal.jacobian - carried[..., None] * signal.jacobian[:, earlier]) / fresh[..., None]]
        residuals = [innovation]
        if slopes := self._relative_slopes(signal, chain):
            roots += [(carried * sd[:, earlier] / fresh)[..., None] * slopes[1], math.sqrt(2) * slopes[2]]
            residuals.append(-(innovation * miss[:, earlier] + unforeseen * aim.sd[:, earlier]) / sd[:, earlier])
            residuals.append((1 - squares) / math.sqrt(2))
        return self._weighted(squares + 2 * namespace(fresh).log(fresh), sd, roots, residuals)

    def _relative_slopes(self, signal: Signal, chain: _Chain) -> tuple[Floats, Floats, Floats] | None:
        """Of `sd`, `carried` and `fresh`, if a parameter changes any."""
        if not (self._sd.varies or self._tau.varies):
            return None
        (sd, sd_slopes), (tau, tau_slopes) = self._sd(signal), self._tau(signal)
        none = namespace(signal.jacobian).zeros_like(signal.jacobian)
        of_sd = none if sd_slopes is None else sd_slopes / sd[..., None]
        of_correlation = none if tau_slopes is None else (self._gaps / tau / tau)[..., None] * tau_slopes
        odds = chain.carried * sd[:, self._earlier] / chain.fresh  # ρ/sqrt(1 - ρ²)
        return of_sd, of_sd - of_sd[:, self._earlier] + of_correlation, of_sd - odds[..., None] ** 2 * of_correlation

    def _weighted(self, costs: Floats, sd: Floats, roots: list[Floats], residuals: list[Floats]) -> Terms:
        factor = self._factor
        roots, residuals = [root * factor[:, None] for root in roots], [part * factor for part in residuals]
        return Terms(costs @ factor**2, sd, roots, residuals, [slice(None)] * (len(roots) - 1))

    def whitened(self, signal: Signal, sd: Floats, change: Floats) -> Floats:
        chain = self.expected(signal)
        return (change - chain.carried[0] * change[..., self._earlier]) / chain.fresh[0] * self._factor

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        return _gaussian_scatter(self, signal, np.log(self.expected(signal).fresh[0]))

    def faults(self, signal: Signal) -> dict[str, Any]:
        return {argument.fault: np.isnan(argument.values(signal)[0]) for argument in (self._sd, self._tau)}

    def _chain(self, mean: Floats, sd: Floats, tau: Floats) -> _Chain:
        decay = (xp := namespace(tau)).where(self._follows, self._gaps / tau, np.inf)
        return _Chain(mean, sd, xp.exp(-decay) * sd / sd[:, self._earlier], sd * xp.sqrt(-xp.expm1(-2 * decay)))


class FullCovariance(Block):
    is_gaussian = True

    def __init__(self, problem: Problem, sensors: Sequence[Sensor], root: Floats) -> None:
        super().__init__(problem, sensors)
        self._root, self._sd = root, np.linalg.norm(root, axis=1)
        self._whitening = solve_triangular(root, np.eye(len(root)), lower=True) * math.sqrt(sensors[0].replicates)

    def aim_at(self, data: Floats) -> Floats:
        return data

    def expected(self, nominal: Signal) -> Floats:
        return nominal.values[0]

    def simulate(self, signal: Signal, randoms: Sequence[np.random.Generator]) -> Floats:
        """The mean of the replicates, which is all that matters of them."""
        scores = np.array([random.normal(size=len(self._root)) for random in randoms])
        return signal.values[0] + scores @ self._root.T / math.sqrt(self.sensors[0].replicates)

    def divergence(self, signal: Signal, reference: Signal) -> Terms:
        return self.terms(signal, reference.values[0], False)

    def terms(self, signal: Signal, aim: Floats, is_search: bool) -> Terms:
        residual = (signal.values - aim) @ self._whitening.T
        return Terms((residual**2).sum(1), self._sd[None], [self._whitening @ signal.jacobian], [residual])

    def whitened(self, signal: Signal, sd: Floats, change: Floats) -> Floats:
        return change @ self._whitening.T

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        return _gaussian_scatter(self, signal, np.log(np.diag(self._root)))


def _gaussian_scatter(block: Block, signal: Signal, log_fresh: Floats) -> Scatter:
    """The scores are the innovations: what the observations before each one did not foretell."""
    aim = block.expected(signal) if block.data is None else block.aim_at(block.data)
    terms, mean = block.terms(signal, aim, False), signal.values[0]
    bars = mean - terms.sd[0], mean + terms.sd[0]
    if block.data is None:
        return Scatter(*bars)
    scores = -terms.residuals[0][0]
    log_likelihood = -float(np.sum((scores**2 + LOG_TWO_PI) / 2 + log_fresh))
    return Scatter(*bars, block.data, block.data - mean, scores, terms.roots[0][0], log_likelihood)
