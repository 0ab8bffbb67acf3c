"""The best fit with one parameter or quantity held at a value: a point of its profile."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.inference.optimiser import minimise
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel

_TOLERANCE = 0.02
_ITERATIONS = 60


@dataclass(frozen=True)
class Target:
    """What is profiled, and the coordinate that the profile is followed in: the value, or log(value + shift)."""

    index: int  # among the parameters, or among the predictions for a quantity
    is_parameter: bool
    shift: float | None

    def coordinate(self, value: float) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(value if self.shift is None else np.log(value + self.shift))

    def value(self, coordinate: float) -> float:
        return coordinate if self.shift is None else float(np.exp(min(coordinate, 700.0))) - self.shift

    def stretch(self, value: float) -> float:
        """The derivative of the value by the coordinate."""
        return 1.0 if self.shift is None else value + self.shift


@dataclass(frozen=True)
class Request:
    target: Target
    coordinate: float
    start: Floats
    slack: float  # a quantity is held by a spring, stretched this far by a unit of cost


@dataclass(frozen=True)
class Slice:
    coordinate: float  # a spring yields a little, but the minimum still lies exactly on the profile, here
    drop: float  # twice the fall in log-likelihood; infinite where the model has no value
    slope: float  # of the drop, by the coordinate
    point: Floats
    converged: bool = True


class Slicer:
    def __init__(self, model: StatisticalModel, point: Floats) -> None:
        self.model = model
        self._least = float(model.linearise(point[None]).cost[0])
        self.best = Slice(0.0, 0.0, 0.0, point)
        if model.data is not None:  # each resolution has its optimum a little elsewhere
            found = minimise(model, point[None], 1e-4, 5)
            self.best = Slice(0.0, float(found.cost[0]) - self._least, 0.0, found.points[0])
            self._least = float(found.cost[0])

    def drop_at(self, at: Linearisation) -> float:
        return float(at.cost[0]) - self._least

    def __call__(self, requests: Sequence[Request]) -> list[Slice]:
        if not requests:
            return []
        ranges, count = self.model.ranges, len(requests)
        lower, upper = np.tile(ranges.lower, (count, 1)), np.tile(ranges.upper, (count, 1))
        for member, request in enumerate(requests):
            if (target := request.target).is_parameter:
                value = min(max(target.value(request.coordinate), ranges.lower[target.index]), ranges.upper[target.index])
                lower[member, target.index] = upper[member, target.index] = value

        def spring(at: Linearisation, members: Indices) -> tuple[Floats, Floats]:
            stretch, pull = np.zeros(len(members)), np.zeros(at.points.shape)
            for row, request in enumerate(requests[member] for member in members):
                if not (target := request.target).is_parameter:
                    value = at.prediction.values[row, target.index]
                    stretch[row] = (target.coordinate(value) - request.coordinate) / request.slack
                    with np.errstate(all="ignore"):
                        pull[row] = at.prediction.jacobian[row, target.index] / (target.stretch(value) * request.slack)
            return stretch, pull

        needs_spring = not all(request.target.is_parameter for request in requests)
        starts = np.array([request.start for request in requests])
        found = minimise(self.model, starts, _TOLERANCE, _ITERATIONS, (lower, upper), spring if needs_spring else None)
        slices = []
        for member, request in enumerate(requests):
            target, point, stretch = request.target, found.points[member], float(found.stretch[member])
            if target.is_parameter:
                coordinate = request.coordinate
                slope = float(found.gradient[member, target.index]) * target.stretch(float(point[target.index]))
            else:
                coordinate, slope = request.coordinate + stretch * request.slack, -2 * stretch / request.slack
            drop = float(found.cost[member]) - self._least
            slices.append(Slice(coordinate, drop, slope, point, bool(found.converged[member])))
        return slices
