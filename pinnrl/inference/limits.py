"""Where a valley of the cost ends: which parameters run to an end of their range, and how fast."""

from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.chart import Chart
from pinnrl.inference.divergence import Divergence
from pinnrl.inference.extremes import confirmed, roomy
from pinnrl.inference.sphere import on_spheres

_STRIDE = 1.5
_FURTHEST = 30.0
_LEVEL = 0.01  # the share by which the cost may still change in a stride
_MOVES = 0.15  # of the fastest parameter's pace


@dataclass(frozen=True)
class Heading:
    """How a path runs off."""

    near: Floats  # two points along it
    point: Floats
    paces: Floats  # in the logarithm of each parameter's distance from its end; the fastest is 1, and 0 stays
    ends: Floats  # that each runs to

    @classmethod
    def between(cls, chart: Chart, near: Floats, far: Floats) -> Heading:
        """From two places on it."""
        change = (far - near) / (np.abs(far - near).max() or 1)
        is_leaving = (np.abs(change) > _MOVES) & (change * far > 0)
        ends = np.where(change > 0, chart.above, chart.below)
        walls = np.where(change > 0, chart.ranges.upper, chart.ranges.lower)
        return cls(chart.value(near), chart.value(far), change * is_leaving, np.where(np.isnan(ends), walls, ends))

    def keeps_sum(self, first: int, second: int, sign: int) -> bool:
        """Whether the sum or the difference of two that grow is steadier than their ratio."""
        before, after = (point[first] + sign * point[second] for point in (self.near, self.point))
        return bool(abs(after - before) <= 0.3 * abs(after) + 1e-9 * abs(self.point[first]))


@dataclass(frozen=True)
class Limit:
    heading: Heading
    cost: float


def follow_to_limit(model: Divergence, chart: Chart, start: Floats, tolerance: float) -> Limit | None:
    """Outward from a place along the least cost, until that no longer changes while the path runs straight."""
    model, places, costs = roomy(model), [np.zeros_like(start), start], list[float]()
    radius = max(float(np.linalg.norm(start)), 0.2)
    while radius < _FURTHEST:
        radius, step = min(1.5 * radius, radius + _STRIDE), places[-1] - places[-2]
        guess = places[-1] + step * (radius - np.linalg.norm(places[-1])) / (np.linalg.norm(step) or 1)
        found = on_spheres(model, chart, guess[None], np.array([radius]), np.ones(1), 60, 1e-5)
        if not np.isfinite(found.cost[0]):
            return None
        places.append(found.places[0])
        costs.append(float(found.cost[0]))
        turn = np.linalg.norm(np.diff(places[-3:], 2, axis=0)) / _STRIDE
        is_level = len(costs) > 2 and np.ptp(costs[-3:]) <= 3 * _LEVEL * costs[-1] + 1e-9
        if radius > 4 * _STRIDE and is_level and turn < 0.05:
            last = confirmed(model, chart, radius, places[-1], 1.0, tolerance).cost
            if not abs(last.value - costs[-1]) <= 0.1 * last.value + 1e-4:
                return None
            return Limit(Heading.between(chart, *places[-2:]), 0.0 if last.is_zero else last.value)
    return None
