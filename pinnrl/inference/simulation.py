"""A model whose members each have data of their own, simulated at one point."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.inference.candidates import moved
from pinnrl.inference.statistical_model import StatisticalModel, signal_of
from pinnrl.kernels.prediction import Prediction
from pinnrl.model.nodes import symbols_in
from pinnrl.model.outputs import Sensor
from pinnrl.untrustworthy import Untrustworthy


class Simulated(StatisticalModel):
    """Each draw has a generator of its own, so its data depend only on the seed and its number."""

    def __init__(self, model: StatisticalModel, point: Floats, draws: Indices, seed: int) -> None:
        vars(self).update(vars(model))
        randoms, prediction = [np.random.default_rng([seed, draw]) for draw in draws], model.predict(point[None])
        with np.errstate(all="ignore"):
            self._data = [block.simulate(signal_of(block, point[None], prediction), randoms) for block in self.blocks]
        self._centres = model.priors.simulate(point, randoms) if model.priors else np.zeros((len(draws), 0))
        self.priors = model.priors.centred(self._centres)

    def among(self, members: Indices) -> Self:
        return self.with_own_data(([data[members] for data in self._data], self._centres[members]))

    @property
    def own_data(self) -> Any:
        return self._data, self._centres

    def with_own_data(self, arrays: Any) -> Self:
        other = copy.copy(self)
        other._data, other._centres = arrays
        other.priors = self.priors.centred(other._centres)
        return other

    def predict(self, points: Floats) -> Prediction:
        """Members that start from the same point share its solve."""
        if len(points) == 1 or (points != points[0]).any():
            return super().predict(points)
        one = super().predict(points[:1])
        return replace(one, values=one.values.repeat(len(points), 0), jacobian=one.jacobian.repeat(len(points), 0))

    def _aim(self) -> list[Any]:
        return [block.aim_at(data) for block, data in zip(self.blocks, self._data, strict=True)]


def with_each_replicate(model: StatisticalModel) -> StatisticalModel:
    """The model with a row for each replicate, since each has noise of its own."""
    problem, parameters = model.problem, {parameter.symbol for parameter in model.problem.parameters}
    for sensor in (sensor for sensor in problem.sensors if sensor.is_record):
        if (
            symbols_in(*sensor.noise.arguments.values()) & {*parameters, sensor.symbol}
            or "tau" in sensor.noise.arguments
        ):
            raise Untrustworthy(
                f"the record `{sensor.name}` cannot be simulated unless its noise is white and known; list its points"
            )
    sensors = tuple(map(_repeated, problem.sensors))
    if sum(sensor.size for sensor in sensors) == model.size:
        return model
    return StatisticalModel(replace(problem, sensors=sensors)).at(model.resolution)


def _repeated(sensor: Sensor) -> Sensor:
    count = sensor.replicates
    if count == 1 or sensor.is_record or sensor.noise.covariance:
        return sensor
    return replace(moved(sensor, np.tile(np.arange(sensor.size), count), {}), replicates=1)
