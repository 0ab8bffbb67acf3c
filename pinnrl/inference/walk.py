"""Follows one side of a profile until it crosses the threshold or runs out of range.

A walk is a generator that yields the slices it wants, so that all walks advance in one batch. Only a converged slice
at the threshold ends an interval: one far above it may be a poor local minimum, and a failed one says nothing.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.slices import Request, Slice, Slicer, Target

_AT_THRESHOLD = 0.05  # in the root of the drop; one Newton step then leaves a few parts in ten thousand
_MOST_SLICES = 120
_SLACK = 0.03  # of the step
_DECADE = math.log(10)
DECADES_SCANNED = 10


@dataclass(frozen=True)
class Side:
    target: Target
    direction: int
    trail: tuple[Slice, ...]  # inside the interval and heading outward: a point just behind the start, then the start
    first_step: float
    limit: float  # the coordinate of the range's end, or of the scan's
    threshold: float
    is_positive: Mask
    longest_step: float = math.inf

    def distance(self, coordinate: float) -> float:
        return self.direction * (coordinate - self.trail[1].coordinate)

    def request(self, distance: float, known: Sequence[Slice], slack: float = 0.0) -> Request:
        coordinate = self.trail[1].coordinate + self.direction * distance
        near = sorted(known, key=lambda found: abs(found.coordinate - coordinate))[:3]
        fallback = near[0].point if len(self.is_positive) > 1 else None
        slack = slack or 0.1 * _SLACK * max(distance, self.first_step)
        return Request(self.target, coordinate, _predict(self, near, coordinate), fallback, 3 * self.threshold, slack)

    def to_threshold(self, found: Slice) -> float:
        """Newton's step outward, on the root of the drop, which is linear where the model is."""
        root, rise = math.sqrt(max(found.drop, 0)), self.direction * found.slope
        return 2 * root * (math.sqrt(self.threshold) - root) / rise if rise > 0 and root > 0.01 else math.inf


@dataclass(frozen=True)
class End:
    side: Side
    kind: Literal["crossing", "open", "undetermined"]
    inside: list[Slice] = field(repr=False)  # from the start outward
    last: Slice  # at the crossing, or the furthest inside
    is_jump: bool = False  # the profile leaps over the threshold

    @classmethod
    def stopped(cls, side: Side, inside: list[Slice]) -> End:
        """Where the walk cannot go on, the side is open only if the profile has long been level."""
        return cls(side, "open" if _has_levelled(side, inside) else "undetermined", inside, inside[-1])


def walk_all(slicer: Slicer, sides: Sequence[Side]) -> list[End]:
    walks = dict(enumerate(map(_walk, sides)))
    ends: dict[int, End] = {}
    answers: Sequence[Slice | None] = [None] * len(walks)
    while walks:
        requests = []
        for (index, walk), answer in zip(list(walks.items()), answers, strict=True):
            try:
                requests.append(next(walk) if answer is None else walk.send(answer))
            except StopIteration as finished:
                ends[index] = finished.value
                del walks[index]
        answers = slicer(requests)
    return [ends[index] for index in range(len(sides))]


def _walk(side: Side) -> Generator[Request, Slice, End]:
    inside, known, limit = list(side.trail[1:]), list(side.trail), side.distance(side.limit)
    here = side.distance(inside[-1].coordinate)
    step, wall, slack, failures, approaches = side.first_step, math.inf, _SLACK, 0, 0
    wanted = here + step
    for _ in range(_MOST_SLICES):
        if here >= limit - 1e-12 * abs(limit):
            return End(side, "open", inside, inside[-1])
        wanted = min(wanted, limit, here + side.longest_step)
        found = yield side.request(wanted, known, slack * max(wanted - here, 0.1 * step))
        reached, newton = side.distance(found.coordinate), side.to_threshold(found)
        is_at_threshold = abs(math.sqrt(max(found.drop, 0)) - math.sqrt(side.threshold)) < _AT_THRESHOLD
        if found.converged and is_at_threshold and abs(newton) < 0.05 * reached and reached + newton < limit:
            crossing = replace(found, coordinate=found.coordinate + side.direction * newton, drop=side.threshold)
            return End(side, "crossing", inside, crossing)
        if found.drop < side.threshold:
            if reached - here < 0.3 * (wanted - here):
                # The quantity did not follow its spring. If it resists a much stiffer one too, it can go no further.
                if slack < 1e-6:
                    return End.stopped(side, inside) if found.is_blocked else End(side, "open", inside, inside[-1])
                slack /= 50
            if reached > here:
                step, here, approaches = max(reached - here, 0.1 * step), reached, approaches + 1
                inside.append(found)
                known.append(found)
            wall = math.inf if wanted >= wall else wall
            if slack < _SLACK and reached < wanted - 0.7 * step:
                continue
            wanted = here + min(newton, _next_step(side, step, found))
            if wanted >= wall:
                # After two approaches the wall is tried again, now from a near start.
                wanted, approaches = (wall, 0) if approaches > 1 else ((here + wall) / 2, approaches)
            continue
        is_sound = found.converged and math.isfinite(found.drop)
        wall, approaches, failures = min(reached, wanted) if is_sound else wanted, 0, failures + (not is_sound)
        is_closed_in = wall - here < 1e-6 * max(wall, side.first_step)
        if (is_closed_in or failures > 2) and _has_levelled(side, inside):
            return End(side, "open", inside, inside[-1])
        if is_closed_in:
            return End(side, "crossing", inside, inside[-1], is_jump=True) if is_sound else End.stopped(side, inside)
        if is_sound and found.drop < 25 * side.threshold:
            known.append(found)
        wanted = wall + newton if is_sound and here + 0.05 * (wall - here) < wall + newton < wall else (here + wall) / 2
    return End.stopped(side, inside)


def _next_step(side: Side, step: float, found: Slice) -> float:
    if side.target.shift is not None:
        return min(2.5 * step, 2 * _DECADE)
    return step * (10 if abs(found.slope) * step < 0.02 * side.threshold else 3)


def _has_levelled(side: Side, inside: Sequence[Slice]) -> bool:
    """Whether the walk has gone over a decade, and at its present rise would pass ten more under the threshold."""
    last = inside[-1]
    gone = side.distance(last.coordinate)
    is_logarithmic = side.target.shift is not None
    if gone < (_DECADE if is_logarithmic else 10 * side.first_step) or len(inside) < 3:
        return False
    earlier = next(
        s for s in inside[::-1] if side.distance(s.coordinate) < (gone - 0.5 if is_logarithmic else gone / 2)
    )
    before = side.distance(earlier.coordinate)
    span = gone - before if is_logarithmic else math.log(gone / max(before, side.first_step))
    return last.drop + max(last.drop - earlier.drop, 0) / span * DECADES_SCANNED * _DECADE < side.threshold


def _predict(side: Side, near: Sequence[Slice], coordinate: float) -> Floats:
    """Extends the other parameters' paths from the two nearest slices, by sums or by factors as a third suggests."""
    target = side.target
    values = np.array([target.value(c) for c in (*(found.coordinate for found in near), coordinate)])
    first, second = near[0].point, near[1].point
    with np.errstate(all="ignore"):
        # Axes: the target's scale, each other parameter's scale, the slice (the last is the wanted one), the parameter.
        ruler = np.stack([values, np.log(values / values[0])])
        along = ((ruler - ruler[:, :1]) / (ruler[:, 1:2] - ruler[:, :1]))[:, 2:, None]
        lines = np.stack([first + along * (second - first), first * np.exp(along * np.log(second / first))], axis=1)
        lines = lines.reshape(4, -1, len(first))
        choice = 2 * (target.shift is not None) + side.is_positive
        if len(near) > 2:
            misses = np.abs(lines[:, 0] - near[2].point)
            choice = np.where(np.isfinite(misses + lines[:, -1]), misses, np.inf).argmin(0)
        guess = lines[choice, -1, np.arange(len(first))]
        # A parameter that has run off to where it no longer acts would otherwise be sent further with every slice.
        most = 10 * np.exp(4 * np.abs(np.nan_to_num(ruler[1, -1], nan=50.0).clip(-50, 50)))
        guess = np.where(
            side.is_positive & (first > 0) & (second > 0), np.minimum(guess, most * np.maximum(first, second)), guess
        )
    is_usable = np.isfinite(guess) & ~(side.is_positive & (guess < 0))
    return np.where(is_usable, guess, np.where(np.isfinite(lines[0, -1]) & ~side.is_positive, lines[0, -1], first))
