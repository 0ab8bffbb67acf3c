"""The trained network as a statistical model: to predict, it is retrained with the parameters held.

So the optimiser, the profile walks and the refits of the exact layer serve for the network too.
"""

import copy
from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.inference.optimiser import minimise
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.kernels.prediction import Prediction
from pinnrl.network.loss import Loss
from pinnrl.network.marquardt import Marquardt
from pinnrl.network.readout import Readout
from pinnrl.network.setup import Setup, step_effort
from pinnrl.network.tangent import best_tangent, is_large, output_slopes, tangent
from pinnrl.network.training import Trained
from pinnrl.untrustworthy import Untrustworthy

_MOST_STEPS = 40
_SETTLED = 2e-3  # noise levels that a step may still move the predictions by
_REDRAWN = 0.1  # a change of the parameters that calls for new points
_KEPT = 200


@dataclass(frozen=True)
class Fitted:
    """A trained network, ready to be retrained."""

    setup: Setup
    trained: Trained

    @cached_property
    def loss(self) -> Loss:
        return self.setup.loss(self.points_for(self.trained.vector), self.trained.weight)

    @cached_property
    def fresh(self) -> Readout:
        """Points that no training has seen."""
        collocation = self.setup.collocation(self.trained.sizes, self.trained.points)
        return collocation.even(np.random.default_rng([self.setup.seed, 1]), 3)

    @cached_property
    def tangent(self) -> tuple[Floats, float]:
        return best_tangent(self.loss, self.trained.vector, self.fresh)

    def prepared(self) -> Fitted:
        """With what every task needs computed once, here."""
        _ = self.tangent
        return self

    def points_for(self, vector: Floats) -> Readout:
        """Those of the training itself, where they were fixed."""
        setup, random = self.setup, np.random.default_rng(self.setup.seed)
        collocation, count = setup.collocation(self.trained.sizes, self.trained.points), len(setup.chart.point)
        if setup.options.optimiser != "lm":
            collocation.network.perceptron.initial(random)
            return collocation.even(random)
        return collocation.adapted(setup.chart.value(vector[:count]), vector[count:], random)[0]


@dataclass
class Retrainer:
    """Each retraining starts from the nearest one before it. Once `effort` is spent, it predicts nothing more."""

    fitted: Fitted
    effort: float
    _known: deque[tuple[Floats, Floats]] = field(default_factory=lambda: deque(maxlen=_KEPT))  # vectors and tangents

    def __post_init__(self) -> None:
        loss, vector = self.fitted.loss, self.fitted.trained.vector
        if is_large(loss, vector):
            raise Untrustworthy("the network is too large to retrain by Levenberg–Marquardt; shrink it")
        self._floor = float(np.linalg.norm(loss.physics.values(*loss.split(vector))))

    def retrained(self, loss: Loss, point: Floats, noise: Floats) -> tuple[Floats, Floats] | None:
        """The vector and its tangent; None if the training does not settle."""
        fitted, count, place = self.fitted, len(point), loss.chart.place(point)
        known = [(fitted.trained.vector, fitted.tangent[0]), *self._known]
        near, along = min(known, key=lambda pair: float(np.abs(pair[0][:count] - place).max()))
        if np.abs(place - fitted.trained.vector[:count]).max() > _REDRAWN:
            loss = replace(loss, physics=fitted.points_for(near))
        starts = np.r_[place, near[count:]], near + along @ (place - near[:count])
        optimiser = Marquardt(min(starts, key=lambda start: loss(start).total), 100 * fitted.tangent[1])
        before = loss.outputs.values(*loss.split(optimiser.vector))
        for _ in range(_MOST_STEPS):
            self.effort -= step_effort(loss.physics.size, len(near))
            value = optimiser.step(loss, np.zeros(count, bool)).value
            if self.effort < 0 or np.isinf(value.total):
                return None
            values = loss.outputs.values(*loss.split(optimiser.vector))
            moved, before = float(np.linalg.norm((values - before)[: len(noise)] / noise)), values
            miss = loss.miss(value)
            if moved < _SETTLED or (loss.model is None and miss < 1.3 * self._floor and moved < 10 * _SETTLED):
                break
        if moved > 50 * _SETTLED:
            return None
        self._known.append((optimiser.vector, tangent(loss, optimiser.vector, fitted.tangent[1])[0]))
        return self._known[-1]


class Retrained(StatisticalModel):
    """Where the training raises the physics without limit, the data do not bend the network, and are left out of it."""

    is_in_arrays = False  # and each retraining starts from those before it

    def __init__(self, model: StatisticalModel, retrainer: Retrainer) -> None:
        vars(self).update(vars(model))
        self._exact, self._retrainer, fitted = model, retrainer, retrainer.fitted
        self._loss = fitted.setup.loss(fitted.loss.physics, fitted.trained.weight, model)
        self._is_bent, self._memo = not fitted.setup.options.raises_physics, dict[bytes, tuple[Floats, Floats]]()
        self._noise_levels = model.among(np.zeros(1, int)).linearise(fitted.setup.resolved.point[None]).sd[0]

    def among(self, members: Indices) -> Self:
        other = copy.copy(self)
        other._exact = self._exact.among(members)
        return other

    def second_opinion(self) -> StatisticalModel:
        return self

    def given(
        self, points: Floats, prediction: Prediction, bounds: tuple[Floats, Floats] | None = None
    ) -> Linearisation:
        return self._exact.given(points, prediction, bounds)

    def predict(self, points: Floats) -> Prediction:
        values, jacobians = zip(*(self._predict(member, point) for member, point in enumerate(points)), strict=True)
        return Prediction(np.array(values), np.array(jacobians), None)

    def _predict(self, member: int, point: Floats) -> tuple[Floats, Floats]:
        if point.tobytes() in self._memo:
            return self._memo[point.tobytes()]
        loss = replace(self._loss, model=self._exact.among(np.array([member])) if self._is_bent else None)
        if not (found := self._retrainer.retrained(loss, point, self._noise_levels)):
            return np.full(loss.outputs.size, np.nan), np.full((loss.outputs.size, len(point)), np.nan)
        predicted = output_slopes(loss, *found)
        self._memo |= {} if self._is_bent else {point.tobytes(): predicted}
        return predicted


def settled(model: Retrained, estimate: Floats) -> Linearisation:
    """Where retraining comes to rest, from the network's estimate."""
    at = model.linearise(minimise(model, estimate[None], 1e-4, 30).points)
    if np.isinf(at.cost[0]):
        raise Untrustworthy("the network's training does not settle at its own estimate")
    return at
