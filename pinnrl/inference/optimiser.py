"""The one batched optimiser: minimises a model's cost from many starts, each with its own things held fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask, triangles
from pinnrl.inference.kinks import with_secants
from pinnrl.inference.ranges import Ranges
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.inference.trust_region import bounded_step
from pinnrl.spreading import on_threads

# One more residual and its gradient for the given members: a spring that holds a function of the parameters.
Spring = Callable[[Linearisation, Indices], tuple[Floats, Floats]]

_ENTRIES_AT_ONCE = 4_000_000
_WORTH_THREADS, _MOST_ON_THREADS = 100_000, 20_000_000  # entries of one member; each thread has arrays of its own
_FURTHEST = 1e150  # so that a parameter times its finite slope is finite
_LARGEST_RADIUS = 3.0
_NEGLIGIBLE = 1e-5
_NEAR_NOISE = 0.02  # smaller changes in cost are judged by the gradients, which adaptive steps disturb far less


@dataclass(frozen=True)
class Minima:
    points: Floats
    cost: Floats  # without the spring; infinite where the start has no value
    gradient: Floats
    stretch: Floats  # the spring's residual
    converged: Mask
    is_blocked: Mask  # stopped by points at which the model has no value


@dataclass
class Batch:
    """Linearisations reduced to a triangle, with the spring as its last row."""

    points: Floats
    cost: Floats
    root: Floats
    residual: Floats

    def gradient(self, members: Indices | slice) -> Floats:
        return 2 * np.einsum("bkp,bk->bp", self.root[members], self.residual[members])


def minimise(
    model: StatisticalModel,
    starts: Floats,
    tolerance: float,
    iterations: int,
    bounds: tuple[Floats, Floats] | None = None,
    spring: Spring | None = None,
) -> Minima:
    """Stops when less than `tolerance` is left to gain, and takes that last step without evaluating it."""
    ranges, count = model.ranges, len(starts)
    lower, upper = bounds or (np.tile(ranges.lower, (count, 1)), np.tile(ranges.upper, (count, 1)))

    def evaluate(points: Floats, members: Indices) -> Batch:
        return _evaluate(model, points, members, (lower[members], upper[members]), spring)

    best = evaluate(np.clip(starts, lower, upper), np.arange(count))
    radius, setbacks, converged = np.ones(count), np.zeros(count, dtype=int), np.zeros(count, dtype=bool)
    is_blocked = np.isinf(best.cost)
    active = np.flatnonzero(~is_blocked)
    with np.errstate(all="ignore"):
        for remaining in range(iterations, -1, -1):
            if not len(active):
                break
            points = best.points[active]
            scale = _scales(ranges, points, best.root[active], best.residual[active], model.size)
            room = [_to_chart(ranges, (end[active] - points) / scale) for end in (lower, upper)]
            step = bounded_step(best.root[active] * scale[:, None], best.residual[active], radius[active], *room)
            length = np.sqrt((step.change**2).sum(1))
            trials = points + scale * np.where(ranges.is_positive, np.expm1(step.change), step.change)
            trials = np.where(
                step.change <= room[0], lower[active], np.where(step.change >= room[1], upper[active], trials)
            )
            is_short = step.is_full & (length < 0.1) & (step.gain >= 0)
            is_done = step.promise < np.where(is_short, tolerance, min(tolerance, _NEGLIGIBLE))
            last = is_done & is_short
            polished = active[last]
            best.points[polished], best.residual[polished] = trials[last], step.residual[last]
            best.cost[polished] -= step.gain[last]
            converged[active[is_done]] = True
            goes_on = ~is_done
            active, trials, gain, length = active[goes_on], trials[goes_on], step.gain[goes_on], length[goes_on]
            if not len(active) or not remaining:
                converged[active] = step.promise[goes_on] < _NEAR_NOISE
                break
            new = evaluate(trials, active)
            ratio = _agreement(best, new, active, gain, step.is_full[goes_on])
            moves = ratio > 1e-3
            for name in ("points", "cost", "root", "residual"):
                getattr(best, name)[active[moves]] = getattr(new, name)[moves]
            wider = np.minimum(np.maximum(radius[active], 2.5 * length), _LARGEST_RADIUS)
            radius[active] = np.where(ratio > 0.7, wider, np.where(ratio > 0.2, radius[active], 0.35 * length))
            # Steps that promise next to nothing and still fail have met the noise in the cost, or a kink.
            setbacks[active] += ~moves & (step.promise[goes_on] < max(tolerance, 10 * _NEGLIGIBLE))
            is_stuck = (setbacks[active] > 2) | (~moves & ((gain < 1e-3 * tolerance) | (length < 1e-13)) & (gain >= 0))
            is_blocked[active] = np.isinf(new.cost)
            converged[active[is_stuck]] = ~is_blocked[active[is_stuck]]
            active = active[~is_stuck]
    stretch = best.residual[:, -1]
    return Minima(
        best.points, best.cost - stretch**2, best.gradient(slice(None)), stretch, converged, is_blocked & ~converged
    )


def reduced(model: StatisticalModel, points: Floats) -> Batch:
    """The cost with its gradient and curvature, at exactly these points."""
    return _evaluate(model, points, np.arange(len(points)), (points, points), None)


def _evaluate(
    model: StatisticalModel, points: Floats, members: Indices, bounds: tuple[Floats, Floats], spring: Spring | None
) -> Batch:
    count, width = points.shape
    batch = Batch(
        np.empty_like(points), np.empty(count), np.zeros((count, width + 2, width)), np.zeros((count, width + 2))
    )

    def fill(part: slice) -> None:
        at = model.among(members[part]).linearise(points[part], (bounds[0][part], bounds[1][part]))
        system = np.concatenate([at.root, at.residual[..., None]], axis=2)
        cost = np.where(np.abs(at.points).max(1) < _FURTHEST, at.cost, np.inf)
        if spring:
            stretch, pull = spring(at, members[part])
            cost = np.where(np.isfinite(stretch + pull.sum(1)), cost + stretch**2, np.inf)
            batch.residual[part, -1], batch.root[part, -1] = np.nan_to_num(stretch), np.nan_to_num(pull)
        system[np.isinf(cost)] = 0
        if at.kinks:
            rows_at_kinks, misses = at.kinks
            held = np.c_[batch.root[part, -1], batch.residual[part, -1]][:, None] * np.isfinite(cost)[:, None, None]
            others = np.concatenate([np.delete(system, rows_at_kinks, axis=1), held], axis=1)
            room = bounds[0][part] - at.points, bounds[1][part] - at.points
            misses = np.where(np.isinf(cost)[:, None], 0.0, misses)
            with np.errstate(all="ignore"):
                with_secants(system, rows_at_kinks, misses, others, room, model.ranges.sizes_at(at.points))
        triangle = triangles(system)
        rows = slice(triangle.shape[1])
        batch.root[part, rows], batch.residual[part, rows] = triangle[..., :-1], triangle[..., -1]
        batch.points[part], batch.cost[part] = at.points, cost

    entries = model.size * (width + 1)
    is_heavy = model.is_in_arrays and entries > _WORTH_THREADS
    at_once = max(1, (_WORTH_THREADS if is_heavy else _ENTRIES_AT_ONCE) // entries)
    parts = [partial(fill, slice(start, start + at_once)) for start in range(0, count, at_once)]
    on_threads(parts, np.inf if is_heavy and entries < _MOST_ON_THREADS else 0)
    return batch


def _scales(ranges: Ranges, points: Floats, root: Floats, residual: Floats, observations: int) -> Floats:
    """Steps are relative, which keeps a weak parameter from flying off; near zero they are in units of its error."""
    misfit = np.maximum(1.0, np.sqrt((residual[:, :-1] ** 2).sum(1) / observations))
    error = misfit[:, None] / np.sqrt((root[:, :-1] ** 2).sum(1))
    return np.abs(points) + np.where(
        (ranges.nominal == 0) & np.isfinite(error), error, np.minimum(error, ranges.typical)
    )


def _to_chart(ranges: Ranges, change: Floats) -> Floats:
    return np.where(ranges.is_positive, np.log1p(np.maximum(change, -1.0)), change)


def _agreement(best: Batch, new: Batch, active: Indices, gain: Floats, is_full: Mask) -> Floats:
    """The real fall in cost over the predicted one."""
    fall = best.cost[active] - new.cost
    slopes = (best.gradient(active) + new.gradient(slice(None))) / 2
    by_gradients = -np.einsum("bp,bp->b", slopes, new.points - best.points[active])
    is_small = is_full & (np.abs(fall) < _NEAR_NOISE) & (gain < _NEAR_NOISE) & (np.abs(by_gradients) < 4 * gain)
    return np.where(
        gain > 0, np.where(is_small, np.maximum(by_gradients, fall * (gain > _NEGLIGIBLE)), fall) / gain, -1.0
    )
