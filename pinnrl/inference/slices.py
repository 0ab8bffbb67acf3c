"""The best fit with one parameter or quantity held at a value: a point of its profile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.inference.optimiser import minimise
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel

_TOLERANCE = 0.02
_ITERATIONS = 60
_BETTER = 0.05


class BetterOptimum(Exception):
    def __init__(self, point: Floats) -> None:
        super().__init__(point)
        self.point = point


@dataclass(frozen=True)
class Target:
    """What is profiled, and the coordinate that the profile is followed in: the value, or log(value + shift)."""

    index: int  # among the parameters, or among the predictions for a quantity
    is_parameter: bool
    shift: float | None

    def value_at(self, at: Linearisation, member: int = 0) -> float:
        return float((at.points if self.is_parameter else at.prediction.values)[member, self.index])

    def gradient_at(self, at: Linearisation, member: int = 0) -> Floats:
        return (
            np.eye(at.points.shape[1])[self.index] if self.is_parameter else at.prediction.jacobian[member, self.index]
        )

    def coordinate(self, value: float) -> float:
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(value if self.shift is None else np.log(value + self.shift))

    def value(self, coordinate: float) -> float:
        return coordinate if self.shift is None else max(math.exp(min(coordinate, 700.0)) - self.shift, 0.0)

    def stretch(self, value: float) -> float:
        """The derivative of the value by the coordinate."""
        return 1.0 if self.shift is None else value + self.shift


@dataclass(frozen=True)
class Request:
    target: Target
    coordinate: float
    start: Floats
    fallback: Floats | None  # a start that is further off but safer, should the first end above the ceiling
    ceiling: float
    slack: float  # a quantity is held by a spring, stretched this far by a unit of cost


@dataclass(frozen=True)
class Slice:
    coordinate: float  # a spring yields a little, but the minimum still lies exactly on the profile, here
    drop: float  # twice the fall in log-likelihood; infinite where the model has no value
    slope: float  # of the drop, by the coordinate
    point: Floats
    converged: bool = True
    is_blocked: bool = False


class Slicer:
    def __init__(self, model: StatisticalModel, point: Floats) -> None:
        self.model, self.point = model, point
        self._least = float(model.linearise(point[None]).cost[0])
        if model.data is not None:  # each resolution has its optimum a little elsewhere
            found = minimise(model, point[None], 1e-4, 5)
            self._vetted(Slice(0.0, float(found.cost[0]) - self._least, 0.0, found.points[0]))
            self._least = float(found.cost[0])

    def drop_at(self, at: Linearisation) -> float:
        return float(at.cost[0]) - self._least

    def __call__(self, requests: Sequence[Request]) -> list[Slice]:
        slices = self._minimise(requests) if requests else []
        retries = {
            index: replace(request, start=request.fallback)
            for index, request in enumerate(requests)
            if request.fallback is not None and slices[index].drop > request.ceiling
        }
        for index, retried in zip(retries, self._minimise(list(retries.values())) if retries else [], strict=True):
            slices[index] = min(slices[index], retried, key=lambda found: found.drop)
        return [self._vetted(found) for found in slices]

    def _vetted(self, found: Slice) -> Slice:
        """A slice that beats the optimum restarts the fit, unless it owes that to numerical error."""
        if found.drop > -_BETTER:
            return found
        costs = self.model.second_opinion().linearise(np.array([found.point, self.point])).cost
        drop = costs[0] - costs[1]
        if drop < -_BETTER and (self.model.is_solved or math.isclose(drop, found.drop, rel_tol=0.01)):
            raise BetterOptimum(found.point)
        return replace(found, drop=math.inf, converged=False, is_blocked=True)

    def _minimise(self, requests: Sequence[Request]) -> list[Slice]:
        ranges, count = self.model.ranges, len(requests)
        lower, upper = np.tile(ranges.lower, (count, 1)), np.tile(ranges.upper, (count, 1))
        for member, request in enumerate(requests):
            if (target := request.target).is_parameter:
                value = min(
                    max(target.value(request.coordinate), ranges.lower[target.index]), ranges.upper[target.index]
                )
                lower[member, target.index] = upper[member, target.index] = value

        def spring(at: Linearisation, members: Indices) -> tuple[Floats, Floats]:
            stretch, pull = np.zeros(len(members)), np.zeros(at.points.shape)
            for row, request in enumerate(requests[member] for member in members):
                if not (target := request.target).is_parameter:
                    value = target.value_at(at, row)
                    stretch[row] = (target.coordinate(value) - request.coordinate) / request.slack
                    with np.errstate(all="ignore"):
                        pull[row] = target.gradient_at(at, row) / (target.stretch(value) * request.slack)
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
            slices.append(
                Slice(coordinate, drop, slope, point, bool(found.converged[member]), bool(found.is_blocked[member]))
            )
        return slices
