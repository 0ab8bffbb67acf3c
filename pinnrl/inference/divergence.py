"""How far the data's distribution at other parameter values lies from that at one point."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import refine
from pinnrl.inference.linearisation import Linearisation, joined
from pinnrl.inference.statistical_model import StatisticalModel, signal_of
from pinnrl.kernels.prediction import Prediction

_ROUNDING = 1e-13  # of the signal
_EFFORT = 5e5


class Measured(NamedTuple):
    value: float  # infinite where the model has none
    error: float

    @property
    def is_zero(self) -> bool:
        return self.value <= 2 * self.error < math.inf


class Divergence(StatisticalModel):
    """Its cost at θ is twice D(θ‖point), with the expectation at θ, times the square of `sharpness`."""

    def __init__(self, model: StatisticalModel, point: Floats, sharpness: float = 1.0) -> None:
        vars(self).update(vars(model))
        self._point, self._sharpness, self.priors = point, sharpness, model.priors.centred(point[model.priors.columns])
        self._references: dict[object, Prediction] = {}

    def second_opinion(self) -> Divergence:
        return Divergence(super().second_opinion(), self._point, self._sharpness)

    def linearise(self, points: Floats, bounds: tuple[Floats, Floats] | None = None) -> Linearisation:
        key = self.resolution.key, self._rounds_badly
        if key not in self._references:
            self._references[key] = self.at(replace(self.resolution, most_steps=None)).predict(self._point[None])
        prediction, reference = self.predict(points), (self._point[None], self._references[key])
        with np.errstate(all="ignore"):
            terms = [b.divergence(signal_of(b, points, prediction), signal_of(b, *reference)) for b in self.blocks]
            at, factor = joined(points, prediction, self.blocks, terms, self.priors), self._sharpness
            cost = factor**2 * np.maximum(at.cost, 0)
            return replace(at, cost=cost, root=factor * at.root, residual=factor * at.residual)

    def effort(self, at: Linearisation) -> float:
        return super().effort(at) + sum(block.divergence_effort for block in self.blocks)

    def refined(self, other: Floats, tolerance: float) -> Divergence:
        """Accurate to that share of the cost at the other point, as far as a moderate effort goes."""

        def excess(coarse: Linearisation, fine: Linearisation) -> float:
            wanted = max(tolerance * float(fine.cost[0]), self._floor(fine, 1e3))
            return _gap(coarse, fine) / wanted if np.isfinite(coarse.cost[0]) else math.inf

        return self.at(refine(self, other, excess, _EFFORT).resolution)

    def measured(self, other: Floats) -> Measured:
        """The cost at the other point, by the better of two opinions."""
        first, second = (model.linearise(other[None]) for model in (self, self.second_opinion()))
        if np.isinf(first.cost[0] + second.cost[0]):
            return Measured(math.inf, math.inf)
        better = second if self.is_solved else first
        return Measured(float(better.cost[0]), _gap(first, second) + self._floor(better, 1.0))

    def _floor(self, at: Linearisation, margin: float) -> float:
        """The cost of misses in the last digits of the signal, or of the parameters."""
        signal = np.nan_to_num(at.prediction.values[0, : at.sd.shape[1]] / at.sd[0]) * self._sharpness
        size = np.linalg.norm(signal) + np.linalg.norm(at.root[0] * at.points[0])
        return float(margin * _ROUNDING * size) ** 2 + 1e-300


def _gap(first: Linearisation, second: Linearisation) -> float:
    """Two costs can agree by chance, so the distance between the predictions counts too."""
    size = first.sd.shape[1]
    apart = first.residual[0, :size] - second.residual[0, :size] if first.sd.shape == second.sd.shape else np.zeros(1)
    return float(abs(first.cost[0] - second.cost[0]) + apart @ apart)
