"""Coordinates for the parameters, in which distances from a point are measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pinnrl.arrays import Floats, Mask, namespace, special_functions
from pinnrl.inference.ranges import Ranges
from pinnrl.model.symbols import Parameter

_FURTHEST = 200.0  # in a logarithm


@dataclass(frozen=True)
class Chart:
    """A place is zero at the point. It is the logarithm of the distance from each anchor that a parameter has.

    A parameter without an anchor has asinh(value/size), or with an infinite size just its value.
    """

    point: Floats
    ranges: Ranges
    below: Floats  # the anchors; NaN for none
    above: Floats
    sizes: Floats

    @classmethod
    def logarithmic(cls, point: Floats, ranges: Ranges, is_logarithmic: Mask) -> Chart:
        """The other parameters keep their own units."""
        below, above = (np.where(is_logarithmic & (side * point > 0), 0.0, np.nan) for side in (1, -1))
        return cls(point, ranges, below, above, np.full(len(point), np.inf))

    @classmethod
    def stretched(cls, point: Floats, parameters: Sequence[Parameter], closed_too: bool) -> Chart:
        """Every open end of a range lies infinitely far, unless the point is at it."""
        ranges = Ranges.of(parameters)
        below = [p.lower if closed_too or not p.includes_lower else np.nan for p in parameters]
        above = [p.upper if closed_too or not p.includes_upper else np.nan for p in parameters]
        below_kept = np.where(np.isfinite(below) & (point > ranges.lower), below, np.nan)
        above_kept = np.where(np.isfinite(above) & (point < ranges.upper), above, np.nan)
        sizes = np.where(np.abs(point) > 1e-3 * ranges.typical, np.abs(point), ranges.typical)
        return cls(point, ranges, below_kept, above_kept, sizes)

    def place(self, points: Floats) -> Floats:
        return self._absolute(points) - self._origin

    def value(self, places: Floats) -> Floats:
        xp = namespace(places)
        with np.errstate(all="ignore"):
            at, width = places + self._origin, self.above - self.below
            values = self._choose(
                self.below + width * special_functions(xp).expit(at),
                self.below + xp.exp(at),
                self.above - xp.exp(-at),
                xp.where(np.isinf(self.sizes), at, self.sizes * xp.sinh(at)),
            )
        return xp.clip(xp.where(places == 0, self.point, values), self.ranges.lower, self.ranges.upper)

    def stretch(self, points: Floats) -> Floats:
        """The derivative of each value by its place."""
        xp, over, under = namespace(points), points - self.below, self.above - points
        plain = xp.where(np.isinf(self.sizes), 1.0, xp.hypot(points, self.sizes))
        return self._choose(over * under / (self.above - self.below), over, under, plain)

    @cached_property
    def lower(self) -> Floats:
        return np.maximum(self.place(self.ranges.lower), -self._reach)

    @cached_property
    def upper(self) -> Floats:
        return np.minimum(self.place(self.ranges.upper), self._reach)

    def onto(self, places: Floats, radii: Floats) -> Floats:
        """The nearest places within the ranges at those distances; NaN where no multiple reaches that far."""
        is_held = np.zeros(places.shape, bool)
        with np.errstate(all="ignore"):
            for _ in range(places.shape[1] + 1):
                held, free = np.where(is_held, places, 0.0), np.where(is_held, 0.0, places)
                room, length = room_left(held, radii), np.linalg.norm(free, axis=1)
                places = held + free * np.where(room > 1e-7 * radii, room / length, 0.0)[:, None]
                is_outside = (places < self.lower) | (places > self.upper)
                if not is_outside.any():
                    break
                places, is_held = np.clip(places, self.lower, self.upper), is_held | is_outside
        return np.where(np.isnan(places).any(1, keepdims=True), np.nan, places)

    @cached_property
    def _reach(self) -> Floats:
        return np.where(np.isnan(self.below) & np.isnan(self.above) & np.isinf(self.sizes), np.inf, _FURTHEST)

    @cached_property
    def _origin(self) -> Floats:
        return self._absolute(self.point)

    def _absolute(self, points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            over, under = (np.log(np.maximum(gap, 0)) for gap in (points - self.below, self.above - points))
            plain = np.where(np.isinf(self.sizes), points, np.arcsinh(points / self.sizes))
            return self._choose(over - under, over, -under, plain)

    def _choose(self, both: Floats, below: Floats, above: Floats, neither: Floats) -> Floats:
        xp, has_below, has_above = namespace(both), ~np.isnan(self.below), ~np.isnan(self.above)
        return xp.where(has_below, xp.where(has_above, both, below), xp.where(has_above, above, neither))


def room_left(held: Floats, radii: Floats) -> Floats:
    return np.sqrt(np.maximum(radii**2 - (held**2).sum(1), 0))
