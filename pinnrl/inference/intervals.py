"""Profile-likelihood intervals: sets out the walks, and confirms their ends on a finer model and from other starts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.accuracy import IMMATERIAL, refine
from pinnrl.inference.slices import Slice, Slicer, Target
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.inference.walk import DECADES_SCANNED, End, Side, walk_all
from pinnrl.progress import Progress

_AGREEMENT = 0.04  # in the root of the drop
_MOST_REPAIRS = 4
_REPAIR_EFFORT = 1e6
_CURVE_POINTS = np.array([0.15, 0.3, 0.45, 0.6, 0.75, 0.88, 1.12, 1.25, 1.4])
_OPEN_CURVE_POINTS = np.geomspace(0.02, 1, 10)


def targets(model: StatisticalModel, at: Linearisation) -> list[Target]:
    """Each parameter, then each quantity. What is positive is followed in its logarithm."""
    ranges, problem, point = model.ranges, model.problem, at.points[0]
    with np.errstate(divide="ignore"):
        resolution = np.minimum(1 / np.linalg.norm(at.root[0], axis=0), ranges.typical)
    shifts = np.where(point < 1e-3 * resolution, resolution, 0.0)  # an estimate at zero has no logarithm to start from
    found = [Target(i, True, float(shifts[i]) if ranges.is_positive[i] else None) for i in range(len(point))]
    positive = {p.symbol: sp.Dummy(positive=True) for p in problem.parameters if p.lower >= 0}
    for row, quantity in enumerate(problem.quantities, model.size):
        is_positive = quantity.expression.xreplace(positive).is_nonnegative and at.prediction.values[0, row] > 0
        found.append(Target(row, False, 0.0 if is_positive else None))
    return found


def sides_of(model: StatisticalModel, at: Linearisation, target: Target, threshold: float, drop: float = 0) -> list[Side]:
    """The lower and the upper side from a point, each with a first step of the size that the curvature suggests."""
    ranges, point, index = model.ranges, at.points[0], target.index
    value, gradient = target.value_at(at), target.gradient_at(at)
    if target.is_parameter:
        size, ends = ranges.typical[index], (ranges.lower[index], ranges.upper[index])
    else:
        size, ends = np.linalg.norm(gradient * np.maximum(np.abs(point), ranges.typical)) or 1.0, (-np.inf, np.inf)
    tangent, sd, least_sd = _curvature(at.root[0], gradient, np.maximum(np.abs(point), ranges.typical))
    start, stretch = target.coordinate(value), target.stretch(value)
    size = max(size, abs(value), least_sd if target.is_parameter and ranges.nominal[index] == 0 else 0)
    step = min(math.sqrt(max(threshold - drop, 0.1)) * sd / stretch, 0.7 * (size if target.shift is None else 1))
    far = 10.0**DECADES_SCANNED
    lowest = -far * size if target.shift is None else 0.0 if target.shift else min(value, size) / far
    limits = target.coordinate(max(ends[0], lowest)), target.coordinate(min(ends[1], far * size))
    sides = []
    for direction, limit in zip((-1, 1), limits, strict=True):
        back = -1e-4 * direction * step
        trail = Slice(start + back, drop, 0.0, point + back * stretch * tangent), Slice(start, drop, 0.0, point)
        sides.append(Side(target, direction, trail, step, limit, threshold, ranges.is_positive))
    return sides


def _curvature(root: Floats, gradient: Floats, sizes: Floats) -> tuple[Floats, float, float]:
    """How the best fit moves as a function changes; the function's error, and that error were all else known."""
    relative = root * sizes
    relative *= np.linalg.norm(relative, axis=0) > IMMATERIAL  # such a parameter would be sent to infinity to help
    _, singular, right = np.linalg.svd(np.vstack([relative, 1e-6 * np.eye(len(sizes))]), full_matrices=False)
    along = right @ (gradient * sizes) / singular
    variance = float(along @ along)
    if not variance:
        return np.zeros(len(sizes)), math.inf, 0.0
    effect = np.linalg.norm(root @ gradient)
    return sizes * (right.T @ (along / singular)) / variance, math.sqrt(variance), 1 / effect if effect else 0.0


def held_by_range(model: StatisticalModel, end: End) -> Mask:
    """The other parameters that are at an end of their range where the profile crosses the threshold."""
    is_held = model.ranges.at_an_end(end.last.point) & (end.kind == "crossing")
    if end.side.target.is_parameter:
        is_held[end.side.target.index] = False
    return is_held


def rests_on_range(model: StatisticalModel, end: End) -> bool:
    """Whether, by the curvature there, the end would lie many times further out if no range held the others."""
    at, side = model.linearise(end.last.point[None]), end.side
    sd = _curvature(at.root[0], side.target.gradient_at(at), np.maximum(np.abs(at.points[0]), model.ranges.typical))[1]
    return math.sqrt(side.threshold) * sd > 5 * side.distance(end.last.coordinate) * side.target.stretch(side.target.value_at(at))


def confirm(
    slicer: Slicer, point: Floats, ends: list[End], curves: list[list[Slice]], progress: Progress, is_main: bool = True
) -> tuple[list[End], list[list[Slice]]]:
    """The ends and their curves after every check. `is_main`: the walks began at `point`."""
    fine = Slicer(slicer.model.second_opinion(), point)
    ends, curves = list(ends), list(curves)
    for index, (end, curve) in enumerate(zip(ends, curves, strict=True)):
        progress("profile: confirming the ends", index, len(ends))
        checked, own, own_fine = end, slicer, fine
        for repairs_left in range(_MOST_REPAIRS, -1, -1):
            side = _missed_something(own, checked, curve) if is_main else None
            checked, doubted = (checked, None) if side else _on_finer_model(own_fine, checked)
            if doubted and repairs_left:
                finer = refine(own.model, doubted.point, _residual_gap, _REPAIR_EFFORT)
                if finer.resolution.key != own.model.resolution.key:
                    side, own, own_fine = checked.side, Slicer(finer, point), Slicer(finer.second_opinion(), point)
            if side is None or not repairs_left:
                break
            checked = walk_all(own, [side])[0]
            curve = draw_curves(own, [checked])[0]
        if side or doubted:
            reach = checked.side.distance(doubted.coordinate if doubted else checked.last.coordinate)
            trusted = [s for s in checked.inside[1:] if checked.side.distance(s.coordinate) < reach]
            checked = End.stopped(checked.side, [checked.inside[0], *trusted])
            curve = [s for s in curve if checked.side.distance(s.coordinate) < reach]
        ends[index], curves[index] = checked, curve
    return ends, curves


def _residual_gap(coarse: Linearisation, fine: Linearisation) -> float:
    return float(np.linalg.norm(fine.residual[0] - coarse.residual[0])) / (_AGREEMENT / 2)


def _slack(end: End) -> float:
    return 0.003 * max(end.side.distance(end.last.coordinate), end.side.first_step)


def draw_curves(slicer: Slicer, ends: Sequence[End]) -> list[list[Slice]]:
    requests = []
    for end in ends:
        side, reach = end.side, end.side.distance(end.last.coordinate)
        distances = reach * _CURVE_POINTS
        if end.kind != "crossing":
            distances = min(reach, 7 if side.target.shift is not None else 20 * side.first_step) * _OPEN_CURVE_POINTS
        distances = distances[(distances > 0) & (distances <= side.distance(side.limit))]
        requests.append([side.request(d, [side.trail[0], *end.inside, end.last], _slack(end)) for d in distances])
    found = iter(slicer([request for group in requests for request in group]))
    curves = [[next(found) for _ in group] for group in requests]
    return [[s for s in curve if s.converged and math.isfinite(s.drop)] for curve in curves]


def _missed_something(slicer: Slicer, end: End, curve: list[Slice]) -> Side | None:
    """A walk to repeat, if this one leapt a ridge or its other parameters got stuck in a poor minimum."""
    side, reach = end.side, end.side.distance(end.last.coordinate)
    ridges = [d for s in curve if s.drop > 1.1 * side.threshold and 0 < (d := side.distance(s.coordinate)) < 0.95 * reach]
    if ridges and math.isinf(side.longest_step):
        return replace(side, longest_step=min(ridges) / 4)
    if end.kind == "crossing" and len(side.is_positive) > 1:
        request = side.request(reach, side.trail, _slack(end))
        starts = (side.trail[1].point, slicer.model.ranges.nominal)
        fresh = min(slicer([replace(request, start=start, fallback=None) for start in starts]), key=lambda found: found.drop)
        if fresh.drop < 0.9 * side.threshold and side.distance(fresh.coordinate) > 0.99 * reach and not end.is_jump:
            beside = replace(fresh, coordinate=fresh.coordinate - 1e-4 * side.direction * reach)
            return replace(side, trail=(*side.trail, beside, fresh))
    return None


def _on_finer_model(fine: Slicer, end: End) -> tuple[End, Slice | None]:
    """The end, corrected by the finer model, and the first slice on which the two models disagree."""
    side, root = end.side, math.sqrt(end.side.threshold)
    slices = [end.last] if end.kind == "crossing" else end.inside[1:]
    requests = [replace(side.request(side.distance(s.coordinate), side.trail, _slack(end)), start=s.point) for s in slices]
    for coarse, finer in zip(slices, fine(requests), strict=True):
        first, second = math.sqrt(max(coarse.drop, 0)), math.sqrt(max(finer.drop, 0))
        if end.kind != "crossing" or end.is_jump:
            # Only the verdict rests on an open side's slices, so they may differ by part of their way to the threshold.
            if abs(first - second) > max(_AGREEMENT, (root - first) / 2 * (end.kind != "undetermined")):
                return end, coarse
        elif math.isfinite(newton := side.to_threshold(finer)) and abs(first - second) < 2 * _AGREEMENT:
            crossing = replace(finer, coordinate=finer.coordinate + side.direction * newton, drop=side.threshold)
            return replace(end, last=crossing), None
        else:
            return end, coarse
    return end, None
