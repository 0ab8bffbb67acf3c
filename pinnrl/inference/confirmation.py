"""Confirms the end of a walk: along its curve, from other starts, and on a finer model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import Resolved, refine
from pinnrl.inference.slices import Slice, Slicer
from pinnrl.inference.starts import draw_starts
from pinnrl.inference.statistical_model import Linearisation
from pinnrl.inference.walk import End, Side, walk_all

_AGREEMENT = 0.04  # in the root of the drop
_LOWER = 0.08  # a fresh minimum counts if it lies this far under the threshold
_MOST_REPAIRS = 6
_CONFIRMING_EFFORT = 2e4  # for one iteration of all starts at all ends
_REPAIR_EFFORT = 1e6
_CURVE_POINTS = np.array([0.15, 0.3, 0.45, 0.6, 0.75, 0.88, 1.12, 1.25, 1.4])
_FEW_CURVE_POINTS = np.array([0.55])
_OPEN_CURVE_POINTS = np.geomspace(0.02, 1, 10)


def confirming_starts(resolved: Resolved, rivals: Floats, ends: int, seed: int) -> Floats:
    """The known optima, the nominal values, and as many drawn starts as the cost of a solve allows."""
    model = resolved.model
    count = int(np.clip(_CONFIRMING_EFFORT / ends / model.effort(model.linearise(resolved.point[None])), 0, 24))
    drawn = draw_starts(model, count, np.random.default_rng(seed))
    return np.unique(np.vstack([resolved.point, model.ranges.nominal, rivals, drawn]), axis=0)


def confirm(
    slicer: Slicer, ends: list[End], curves: list[list[Slice]], starts: Floats
) -> tuple[list[End], list[list[Slice]]]:
    """The ends and their curves after every check. Each end is minimised again from each of `starts`."""
    point = slicer.point
    fine = Slicer(slicer.model.second_opinion(), point)
    ends, curves = list(ends), list(curves)
    for index, (end, curve) in enumerate(zip(ends, curves, strict=True)):
        checked, own, own_fine = end, slicer, fine
        for repairs_left in range(_MOST_REPAIRS, -1, -1):
            side = _missed_something(own, checked, curve, starts)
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


def draw_curves(slicer: Slicer, ends: Sequence[End], is_costly: bool = False) -> list[list[Slice]]:
    """Of a costly model, a side that is a parabola is drawn through fewer points."""
    requests = []
    for end in ends:
        side, reach = end.side, end.side.distance(end.last.coordinate)
        distances = reach * (_FEW_CURVE_POINTS if is_costly and _is_parabola(end) else _CURVE_POINTS)
        if end.kind != "crossing":
            distances = min(reach, 7 if side.target.shift is not None else 20 * side.first_step) * _OPEN_CURVE_POINTS
        distances = distances[(distances > 0) & (distances <= side.distance(side.limit))]
        requests.append([side.request(d, [side.trail[0], *end.inside, end.last]) for d in distances])
    found = iter(slicer([request for group in requests for request in group]))
    curves = [[next(found) for _ in group] for group in requests]
    return [[s for s in curve if s.converged and math.isfinite(s.drop)] for curve in curves]


def _is_parabola(end: End) -> bool:
    """Whether it ends where the Fisher information says, and as steeply."""
    side, reach = end.side, end.side.distance(end.last.coordinate)
    steepness = side.direction * end.last.slope * reach / (2 * side.threshold)
    return abs(reach / side.first_step - 1) < 0.1 and abs(steepness - 1) < 0.15


def _missed_something(slicer: Slicer, end: End, curve: list[Slice], starts: Floats) -> Side | None:
    """A walk to repeat, if this one leapt a ridge or its other parameters got stuck in a poor minimum."""
    side, reach = end.side, end.side.distance(end.last.coordinate)
    ridges = [
        d for s in curve if s.drop > 1.1 * side.threshold and 0 < (d := side.distance(s.coordinate)) < 0.95 * reach
    ]
    if ridges and math.isinf(side.longest_step):
        return replace(side, longest_step=min(ridges) / 4)
    if end.kind == "crossing" and len(side.is_positive) > 1:
        beyond = reach + 1e-3 * side.first_step * end.is_jump
        request = side.request(beyond, side.trail)
        found = slicer([replace(request, start=start, fallback=None) for start in starts])
        fresh = min(found, key=lambda s: s.drop if side.distance(s.coordinate) > beyond - request.slack else math.inf)
        if fresh.drop < side.threshold - _LOWER and side.distance(fresh.coordinate) > beyond - request.slack:
            beside = replace(fresh, coordinate=fresh.coordinate - 1e-4 * side.direction * beyond)
            return replace(side, trail=(side.trail[0], *end.inside, beside, fresh))
    return None


def _on_finer_model(fine: Slicer, end: End) -> tuple[End, Slice | None]:
    """The end, corrected by the finer model, and the first slice on which the two models disagree."""
    side, root = end.side, math.sqrt(end.side.threshold)
    slices = [end.last] if end.kind == "crossing" else end.inside[1:]
    requests = [replace(side.request(side.distance(s.coordinate), side.trail), start=s.point) for s in slices]
    for coarse, finer in zip(slices, fine(requests), strict=True):
        first, second = math.sqrt(max(coarse.drop, 0)), math.sqrt(max(finer.drop, 0))
        if end.kind != "crossing" or end.is_jump:
            # Only the verdict rests on an open side's slices, so they may differ by part of their way to the threshold.
            if abs(first - second) > max(_AGREEMENT, (root - first) / 2 * (end.kind != "undetermined")):
                return end, coarse
        elif (
            abs(newton := side.to_threshold(finer)) < 0.1 * side.distance(coarse.coordinate)
            and abs(first - second) < 2 * _AGREEMENT
        ):
            crossing = replace(finer, coordinate=finer.coordinate + side.direction * newton, drop=side.threshold)
            return replace(end, last=crossing), None
        else:
            return end, coarse
    return end, None
