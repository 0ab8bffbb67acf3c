"""Sets out the two sides of each profile from the curvature, and judges the part that ranges play in their ends."""

import math

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.accuracy import IMMATERIAL
from pinnrl.inference.slices import Slice, Target
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.inference.walk import DECADES_SCANNED, End, Side


def targets(model: StatisticalModel, at: Linearisation) -> list[Target]:
    """Each parameter, then each quantity that has a value. What is positive is followed in its logarithm."""
    ranges, problem, point = model.ranges, model.problem, at.points[0]
    with np.errstate(divide="ignore"):
        resolution = np.minimum(1 / np.linalg.norm(at.root[0], axis=0), ranges.typical)
    shifts = np.where(point < 1e-3 * resolution, resolution, 0.0)  # an estimate at zero has no logarithm to start from
    found = [Target(i, True, float(shifts[i]) if ranges.is_positive[i] else None) for i in range(len(point))]
    positive = {p.symbol: sp.Dummy(positive=True) for p in problem.parameters if p.lower >= 0}
    for row, quantity in enumerate(problem.quantities, model.size):
        if not at.is_defined(row):
            continue
        is_positive = quantity.expression.xreplace(positive).is_nonnegative and at.prediction.values[0, row] > 0
        found.append(Target(row, False, 0.0 if is_positive else None))
    return found


def sides_of(
    model: StatisticalModel, at: Linearisation, target: Target, threshold: float, drop: float = 0
) -> list[Side]:
    """The lower and the upper side from a point, each with a first step of the size that the curvature suggests."""
    ranges, point, index = model.ranges, at.points[0], target.index
    value, gradient = target.value_at(at), target.gradient_at(at)
    if target.is_parameter:
        size, ends = ranges.typical[index], (ranges.lower[index], ranges.upper[index])
    else:
        size, ends = np.linalg.norm(gradient * ranges.sizes_at(point)) or 1.0, (-np.inf, np.inf)
    tangent, sd, least_sd = _curvature(at.triangle, gradient, ranges.sizes_at(point))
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
    sd = _curvature(at.triangle, side.target.gradient_at(at), model.ranges.sizes_at(at.points[0]))[1]
    return math.sqrt(side.threshold) * sd > 5 * side.distance(end.last.coordinate) * side.target.stretch(
        side.target.value_at(at)
    )
