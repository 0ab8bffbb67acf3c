"""The one batched optimiser: minimises a model's cost from many starts, each with its own things held fixed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask, triangles
from pinnrl.inference import curvature
from pinnrl.inference.kinks import with_secants
from pinnrl.inference.ranges import Ranges
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.inference.trust_region import Step, bounded_step
from pinnrl.spreading import on_threads

Bounds = tuple[Floats, Floats]
# One more residual and its gradient for the given members: a spring that holds a function of the parameters.
Spring = Callable[[Linearisation, Indices], tuple[Floats, Floats]]

_ENTRIES_AT_ONCE = 4_000_000
_WORTH_THREADS = 100_000  # entries of one member
_ENTRIES_ON_THREADS = 15_000_000  # of all at once, which bounds the memory
_FURTHEST = 1e150  # so that a parameter times its finite slope is finite
_LARGEST_RADIUS = 3.0
_PATIENCE = 20  # iterations of plain Gauss-Newton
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

    def gradient(self) -> Floats:
        return 2 * np.einsum("bkp,bk->bp", self.root, self.residual)


@dataclass(frozen=True)
class _Move:
    step: Step
    scale: Floats  # of the step's coordinates
    trials: Floats

    @property
    def length(self) -> Floats:
        return np.sqrt((self.step.change**2).sum(1))


def minimise(
    model: StatisticalModel,
    starts: Floats,
    tolerance: float,
    iterations: int,
    bounds: Bounds | None = None,
    spring: Spring | None = None,
) -> Minima:
    """Stops when less than `tolerance` is left to gain, and takes that last step without evaluating it."""
    ranges, count = model.ranges, len(starts)
    lower, upper = bounds or (np.tile(ranges.lower, (count, 1)), np.tile(ranges.upper, (count, 1)))
    with np.errstate(all="ignore"):
        return _Search(model, starts, tolerance, (lower, upper), spring).run(iterations)


class _Search:
    def __init__(
        self, model: StatisticalModel, starts: Floats, tolerance: float, bounds: Bounds, spring: Spring | None
    ) -> None:
        self._model, self._tolerance, self._bounds, self._spring, count = model, tolerance, bounds, spring, len(starts)
        self._best = self._evaluate(np.clip(starts, *bounds), np.arange(count))
        self._radius, self._setbacks = np.ones(count), np.zeros(count, dtype=int)
        self._converged, self._is_blocked = np.zeros(count, dtype=bool), np.isinf(self._best.cost)
        self._extra: Floats | None = None  # curvature, once the search has proved slow

    def run(self, iterations: int) -> Minima:
        best, active = self._best, np.flatnonzero(~self._is_blocked)
        for iteration in range(iterations + 1):
            if not len(active):
                break
            if iteration == _PATIENCE:
                self._extra = np.zeros((*best.points.shape, best.points.shape[1]))
            active = self._iterate(active, is_last=iteration == iterations)
        stretch, is_blocked = best.residual[:, -1], self._is_blocked & ~self._converged
        return Minima(best.points, best.cost - stretch**2, best.gradient(), stretch, self._converged, is_blocked)

    def _iterate(self, active: Indices, is_last: bool) -> Indices:
        """Returns the members that go on."""
        tolerance, at = self._tolerance, _rows(self._best, active)
        move = self._move(at, active)
        step = move.step
        is_short = step.is_full & (move.length < 0.1) & (step.gain >= 0)
        is_done = step.promise < np.where(is_short, tolerance, min(tolerance, _NEGLIGIBLE))
        if is_done.any():
            polished = Batch(move.trials, at.cost - step.gain, at.root, step.residual)
            overwrite(self._best, active, polished, is_done & is_short)
            self._converged[active[is_done]] = True
            active, at, move = active[~is_done], _rows(at, ~is_done), _rows(move, ~is_done)
        if is_last or not len(active):
            self._converged[active] = move.step.promise < _NEAR_NOISE
            return active[:0]
        new, gain, length = self._evaluate(move.trials, active), move.step.gain, move.length
        ratio = _agreement(at, new, move.step)
        if self._extra is not None:
            self._learn(active, at, new, move)
        moves, radius = ratio > 1e-3, self._radius[active]
        overwrite(self._best, active, new, moves)
        wider = np.minimum(np.maximum(radius, 2.5 * length), _LARGEST_RADIUS)
        self._radius[active] = np.where(ratio > 0.7, wider, np.where(ratio > 0.2, radius, 0.35 * length))
        # Steps that promise next to nothing and still fail have met the noise in the cost, or a kink.
        self._setbacks[active] += ~moves & (move.step.promise < max(tolerance, 10 * _NEGLIGIBLE))
        is_spent = ~moves & ((gain < 1e-3 * tolerance) | (length < 1e-13)) & (gain >= 0)
        is_stuck = (self._setbacks[active] > 2) | is_spent
        self._is_blocked[active] = np.isinf(new.cost)
        self._converged[active[is_stuck]] = np.isfinite(new.cost[is_stuck])
        return active[~is_stuck]

    def _move(self, at: Batch, members: Indices) -> _Move:
        ranges, (lower, upper) = self._model.ranges, (end[members] for end in self._bounds)
        scale = _scales(ranges, at.points, at.root, at.residual, self._model.size)
        room, root = [_to_chart(ranges, (end - at.points) / scale) for end in (lower, upper)], at.root * scale[:, None]
        step = bounded_step(root, at.residual, radius := self._radius[members], *room)
        if self._extra is not None:  # an estimate may choose the step, but must not end the search
            better = bounded_step(*curvature.with_extra(root, at.residual, self._extra[members]), radius, *room)
            step = replace(better, residual=better.residual[:, : root.shape[1]], promise=step.promise)
        trials = at.points + scale * np.where(ranges.is_positive, np.expm1(step.change), step.change)
        return _Move(
            step, scale, np.where(step.change <= room[0], lower, np.where(step.change >= room[1], upper, trials))
        )

    def _learn(self, members: Indices, at: Batch, new: Batch, move: _Move) -> None:
        assert self._extra is not None
        change, is_sound = move.step.change, np.isfinite(new.cost)
        stretch = move.scale * np.exp(change * self._model.ranges.is_positive)
        before, after = (at.root * move.scale[:, None], at.residual), (new.root * stretch[:, None], new.residual)
        self._extra[members[is_sound]] = curvature.updated(self._extra[members], change, before, after)[is_sound]

    def _evaluate(self, points: Floats, members: Indices) -> Batch:
        return _evaluate(
            self._model, points, members, (self._bounds[0][members], self._bounds[1][members]), self._spring
        )


def overwrite[T: (Minima, Batch)](record: T, members: Indices, other: T, is_taken: Mask | slice = slice(None)) -> None:
    """The other has a row for each of the members."""
    for name, part in vars(other).items():
        getattr(record, name)[members[is_taken]] = part[is_taken]


def _rows(record: Any, chosen: Indices | Mask) -> Any:
    parts = vars(record).values()
    return type(record)(*(part[chosen] if isinstance(part, np.ndarray) else _rows(part, chosen) for part in parts))


def reduced(model: StatisticalModel, points: Floats) -> Batch:
    """The cost with its gradient and curvature, at exactly these points."""
    return _evaluate(model, points, np.arange(len(points)), (points, points), None)


def _evaluate(
    model: StatisticalModel, points: Floats, members: Indices, bounds: Bounds, spring: Spring | None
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
    parts = [slice(start, start + at_once) for start in range(0, count, at_once)]
    lanes = min(len(parts), max(_ENTRIES_ON_THREADS // entries, 1 + (entries < _ENTRIES_ON_THREADS))) if is_heavy else 1
    on_threads([partial(list, map(fill, parts[lane::lanes])) for lane in range(lanes)], np.inf)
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


def _agreement(at: Batch, new: Batch, step: Step) -> Floats:
    """The real fall in cost over the predicted one."""
    fall, gain = at.cost - new.cost, step.gain
    by_gradients = -np.einsum("bp,bp->b", (at.gradient() + new.gradient()) / 2, new.points - at.points)
    is_small = step.is_full & (np.abs(fall) < _NEAR_NOISE) & (gain < _NEAR_NOISE) & (np.abs(by_gradients) < 4 * gain)
    return np.where(
        gain > 0, np.where(is_small, np.maximum(by_gradients, fall * (gain > _NEGLIGIBLE)), fall) / gain, -1.0
    )
