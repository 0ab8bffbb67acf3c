"""Confidence sets from the profiles: the piece around the point, and those around other optima."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import Resolved
from pinnrl.inference.confirmation import confirm, confirming_starts, draw_curves
from pinnrl.inference.sides import held_by_range, rests_on_range, sides_of, targets
from pinnrl.inference.slices import Slice, Slicer, Target
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.inference.walk import End, Side, walk_all
from pinnrl.progress import Progress
from pinnrl.spreading import spread

_SOLVES_A_PROFILE = 50
_WORTH_A_TASK, _MOST_TASKS = 5000, 64  # the effort of one solve
_CURVES_EFFORT = 3e7
_MOST_SENT = 50_000


@dataclass(frozen=True)
class Interval:
    """An end is infinite where the profile runs out of range first, and NaN where it could not be followed."""

    lower: float
    upper: float
    pieces: list[tuple[float, float]]
    scanned: tuple[float, float]  # how far the profile was followed on each side
    at_range_end: list[str]  # the other parameters that are at an end of their range where this interval ends
    limited_by: list[str]  # those of them without whose range it would not end
    values: Floats
    drops: Floats
    paths: Floats  # all the parameters, at each value

    @property
    def verdict(self) -> str:
        if math.isnan(self.lower) or math.isnan(self.upper):
            return "undetermined"
        if self.limited_by:
            return "range_limited"
        return ("unbounded", "one_sided", "bounded")[math.isfinite(self.lower) + math.isfinite(self.upper)]

    def to_json(self) -> dict[str, Any]:
        ends = {key: end for key, end in (("lower", self.lower), ("upper", self.upper)) if not math.isnan(end)}
        return {
            **ends,
            "verdict": self.verdict,
            "pieces": [piece for piece in self.pieces if not np.isnan(piece).any()],
            "at_range_end": self.at_range_end,
            "limited_by": self.limited_by,
            "scanned": self.scanned,
            "curve": {"value": self.values, "drop": self.drops, "parameters": self.paths},
        }


def find_intervals(
    resolved: Resolved, threshold: float, rivals: Floats, seed: int, progress: Progress, with_quantities: bool = True
) -> list[Interval]:
    """For each parameter, then each quantity that has a value. `rivals` are the other optima."""
    model, at = resolved.model, resolved.at
    profiled = [t for t in targets(model, at) if t.is_parameter or with_quantities]
    sides = [sides_of(model, at, target, threshold) for target in profiled]
    starts, effort = confirming_starts(resolved, rivals, 2 * len(sides), seed), model.effort(resolved.comparison.coarse)
    # Cheap walks are quickest all in one batch.
    size = len(sides) if effort < _WORTH_A_TASK else math.ceil(len(sides) / _MOST_TASKS)
    is_costly = len(sides) * _SOLVES_A_PROFILE * effort > _CURVES_EFFORT
    tasks = [
        partial(_intervals, model.afresh(), resolved.point, sides[first : first + size], rivals, starts, is_costly)
        for first in range(0, len(sides), size)
    ]
    progress("profile", 0, len(sides))
    intervals: list[Interval] = []
    # Another process would need its own copy of very many observations, and threads serve those well.
    shared = len(sides) * _SOLVES_A_PROFILE * effort * (model.size < _MOST_SENT)
    for found in spread(tasks, shared, model.predictor.gpu_for(effort)):
        intervals += found
        progress("profile", len(intervals), len(sides))
    return intervals


def _intervals(
    model: StatisticalModel, point: Floats, sides: list[list[Side]], rivals: Floats, starts: Floats, is_costly: bool
) -> list[Interval]:
    slicer, intervals = Slicer(model := model.afresh(), point), []
    ends = walk_all(slicer, [side for pair in sides for side in pair])
    ends, curves = confirm(slicer, ends, draw_curves(slicer, ends, is_costly), starts)
    for index, (side, _) in enumerate(sides):
        own = slice(2 * index, 2 * index + 2)
        pairs, slices = _with_other_pieces(slicer, rivals, side.target, ends[own], curves[own], starts)
        intervals.append(interval_of(model, side.target, pairs, slices))
    return intervals


def _with_other_pieces(
    slicer: Slicer,
    rivals: Floats,
    target: Target,
    ends: list[End],
    curves: list[list[Slice]],
    starts: Floats,
) -> tuple[list[tuple[End, End]], list[Slice]]:
    """Another optimum has a profile of its own, which may add a piece or widen this one."""
    model, pairs, branches = slicer.model, [(ends[0], ends[1])], [branch_of(ends, curves)]
    for rival in rivals:
        at = model.linearise(rival[None])
        drop, cutoff = slicer.drop_at(at), ends[0].side.threshold
        value = target.value_at(at)
        is_known = any(
            math.isclose(value, target.value(lower.inside[0].coordinate), rel_tol=1e-4) for lower, _ in pairs
        )
        if drop < 0.95 * cutoff and math.isfinite(target.coordinate(value)) and not is_known:
            found = walk_all(slicer, sides_of(model, at, target, cutoff, max(drop, 0)))
            more_ends, more_curves = confirm(slicer, found, draw_curves(slicer, found), starts)
            pairs.append((more_ends[0], more_ends[1]))
            branches.append(branch_of(more_ends, more_curves))
    heights = [([s.coordinate for s in branch], [s.drop for s in branch]) for branch in branches]
    lowest = [
        found
        for branch in branches
        for found in branch
        if all(found.drop <= np.interp(found.coordinate, *other, np.inf, np.inf) + 0.05 for other in heights)
    ]
    return pairs, lowest


def branch_of(ends: list[End], curves: list[list[Slice]]) -> list[Slice]:
    slices = [found for end, curve in zip(ends, curves, strict=True) for found in (*end.inside, end.last, *curve)]
    return sorted(slices, key=lambda found: found.coordinate)


def interval_of(
    model: StatisticalModel, target: Target, pairs: Sequence[tuple[End, End]], slices: list[Slice]
) -> Interval:
    is_constant = not target.is_parameter and all(len(end.inside) == 1 and end.kind == "open" for end in pairs[0])

    def reach(end: End) -> float:
        return (
            end.side.direction * math.inf
            if end.kind == "open" and not is_constant
            else target.value(end.last.coordinate)
        )

    def bound(end: End) -> float:
        return math.nan if end.kind == "undetermined" else reach(end)

    merged: list[list[End]] = []
    for lower, upper in sorted(pairs, key=lambda pair: reach(pair[0])):
        if merged and reach(lower) <= reach(merged[-1][1]):
            merged[-1][1] = max(merged[-1][1], upper, key=reach)
        else:
            merged.append([lower, upper])
    lower, upper = next(piece for piece in merged if reach(piece[1]) >= reach(pairs[0][1]))
    names = np.array(model.problem.names)
    held = [held_by_range(model, end) for end in (lower, upper)]
    limiting = [
        mask & (mask.any() and rests_on_range(model, end)) for mask, end in zip(held, (lower, upper), strict=True)
    ]
    slices = sorted(slices, key=lambda found: (found.coordinate, found.drop))
    coordinates, first = np.unique([found.coordinate for found in slices], return_index=True)
    return Interval(
        bound(lower),
        bound(upper),
        [(bound(a), bound(b)) for a, b in merged],
        (target.value(lower.last.coordinate), target.value(upper.last.coordinate)),
        names[held[0] | held[1]].tolist(),
        names[limiting[0] | limiting[1]].tolist(),
        np.array([target.value(coordinate) for coordinate in coordinates]),
        np.array([max(slices[i].drop, 0.0) for i in first]),
        np.array([slices[i].point for i in first]),
    )
