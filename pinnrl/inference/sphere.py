"""The least or greatest cost at a given distance from a point, within the ranges, for a batch of starts.

Each step goes to the best place on the sphere by the Gauss-Newton model, damped towards the present one.
"""

from dataclasses import dataclass, fields

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.inference.chart import Chart, room_left
from pinnrl.inference.optimiser import reduced
from pinnrl.inference.statistical_model import StatisticalModel


@dataclass
class Stations:
    """Places with the model around each, in the chart's coordinates."""

    places: Floats
    cost: Floats  # infinite where the model has no value
    root: Floats
    residual: Floats

    def __getitem__(self, members: Indices | Mask) -> Stations:
        return Stations(*(getattr(self, field.name)[members] for field in fields(self)))

    def __setitem__(self, members: Indices, other: Stations) -> None:
        for field in fields(self):
            getattr(self, field.name)[members] = getattr(other, field.name)

    @property
    def slope(self) -> Floats:
        """Half the gradient."""
        return np.einsum("bkp,bk->bp", self.root, self.residual)

    def weighted(self, weight: Floats) -> Stations:
        """With the same gradient, and that multiple of the curvature."""
        factor = np.sqrt(weight)[:, None]
        return Stations(self.places, self.cost, self.root * factor[..., None], self.residual / factor)


@dataclass(frozen=True)
class Extremes:
    places: Floats
    cost: Floats
    is_settled: Mask  # the cost had stopped changing
    is_blocked: Mask  # by places where the model has no value


def stations(model: StatisticalModel, chart: Chart, places: Floats) -> Stations:
    is_place = ~np.isnan(places).any(1)
    points = chart.value(np.nan_to_num(places))
    batch = reduced(model, points)
    root = batch.root * chart.stretch(points)[:, None]
    is_usable = is_place & np.isfinite(batch.cost + (root**2).sum((1, 2)))
    return Stations(places, np.where(is_usable, batch.cost, np.inf), root, batch.residual)


@np.errstate(all="ignore")
def on_spheres(
    model: StatisticalModel,
    chart: Chart,
    starts: Floats,
    radii: Floats,
    signs: Floats,
    iterations: int,
    tolerance: float = 1e-7,
    least: float = 0.0,
) -> Extremes:
    """A sign of 1 minimises and -1 maximises. `tolerance` is a share of the cost above `least`."""
    best = stations(model, chart, chart.onto(starts, radii))
    here, count = best[np.arange(len(starts))], len(starts)
    damping, is_returning = np.zeros(count), np.zeros(count, bool)
    last_gain, is_blocked = np.zeros(count), np.zeros(count, bool)
    active, weight = np.flatnonzero(np.isfinite(best.cost)), np.ones(count)
    for _ in range(iterations):
        if not len(active):
            break
        at, sign, was_returning = here[active], signs[active], is_returning[active]
        # Where the cost is greatest it has often begun to level off, and is far less curved than the information says.
        at = at.weighted(np.where(sign < 0, np.minimum(weight[active], _real_curvature(at, at.places, at.slope)), 1))
        trials = _step(chart, at, radii[active], sign, damping[active] * np.where(was_returning, 10, 1))
        change, size = trials - at.places, np.abs(best.cost[active] - least)
        effect, length = np.einsum("bkp,bp->bk", at.root, change), np.linalg.norm(change, axis=1)
        promise = -sign * (effect * (2 * at.residual + effect)).sum(1)
        is_done = ~was_returning & ((np.abs(promise) <= tolerance * size) | (length < 1e-14 * radii[active]))
        last_gain[active[is_done & (damping[active] == 0)]] = 0
        active, trials, promise, length, size, sign, was_returning = (
            each[~is_done] for each in (active, trials, promise, length, size, sign, was_returning)
        )
        if not len(active):
            break
        new = stations(model, chart, trials)
        gain = np.where(np.isinf(new.cost), -np.inf, sign * (best.cost[active] - new.cost))
        moves = gain > 0
        secant = _real_curvature(new, new.places - here.places[active], new.slope - here.slope[active])
        weight[active[moves]] = secant[moves]
        best[active[moves]], last_gain[active[moves]] = new[moves], (gain / size)[moves]
        is_blocked[active] |= np.isinf(new.cost)
        # A step along a curved valley climbs its side, so one more is allowed to come down again.
        is_returning[active] = ~moves & ~was_returning & np.isfinite(new.cost) & (sign > 0)
        here[active] = best[active]
        here[active[is_returning[active]]] = new[is_returning[active]]
        fresh = np.nan_to_num(np.maximum(np.abs(promise), tolerance * size) / length**2, posinf=0)
        least_damping = np.where(was_returning, 0, fresh * np.where(moves, 0.1, 0.3))
        factor = np.where(moves, np.where(gain > 0.6 * promise, 0.25, 1.0), np.where(is_returning[active], 1.0, 4.0))
        factor[moves & was_returning] = 0.7
        factor[moves & ~was_returning & (gain < 0.25 * promise)] = 2.0
        damping[active] = np.where(
            factor < 1, factor * damping[active], np.maximum(factor * damping[active], least_damping)
        )
    return Extremes(best.places, best.cost, last_gain < 1e-3, is_blocked)


def _real_curvature(at: Stations, change: Floats, rise: Floats) -> Floats:
    """Along a change over which the slope rose by that much, as a share of the information's."""
    expected = (np.einsum("bkp,bp->bk", at.root, change) ** 2).sum(1)
    return np.nan_to_num((rise * change).sum(1) / expected, nan=1).clip(1e-4, 1)


def _step(chart: Chart, at: Stations, radii: Floats, signs: Floats, damping: Floats) -> Floats:
    """A parameter stays at an end of its range while it is pushed outward; of those that leave, the worst is held."""
    slope = signs[:, None] * at.slope
    is_low, is_high = at.places <= chart.lower, at.places >= chart.upper
    inner = np.where(is_low | is_high, 0.0, at.places)
    slope -= np.nan_to_num((slope * inner).sum(1) / (inner**2).sum(1))[:, None] * at.places
    is_held = ((is_low & (slope > 0)) | (is_high & (slope < 0))) & inner.any(1, keepdims=True)
    trials, todo = at.places.copy(), np.arange(len(radii))
    for _ in range(min(at.places.shape[1], 12)):
        trials[todo] = _best_place(at[todo], trials[todo], is_held[todo], radii[todo], signs[todo], damping[todo])
        excess = np.maximum(chart.lower - trials, trials - chart.upper)
        if not len(todo := np.flatnonzero(excess.max(1) > 0)):
            break
        is_held[todo, excess[todo].argmax(1)] = True
        trials[todo] = np.clip(trials[todo], chart.lower, chart.upper)
    trials = chart.onto(trials, radii)
    return np.where(np.isnan(trials), at.places, trials)


def _best_place(at: Stations, places: Floats, is_held: Mask, radii: Floats, signs: Floats, damping: Floats) -> Floats:
    """The global extreme of a quadratic on a sphere, by its secular equation (Moré and Sorensen 1983)."""
    held, room = np.where(is_held, places, 0.0), room_left(np.where(is_held, places, 0.0), radii)[:, None]
    root, now = at.root * ~is_held[:, None], at.places * ~is_held
    residual = at.residual + np.einsum("bkp,bp->bk", at.root, (held - at.places) * is_held)
    # Rows of their own make the held parameters singular vectors, which are then left out.
    marks = (2 * np.linalg.norm(root, axis=(1, 2)) + 1e-150)[:, None, None] * np.eye(len(places[0])) * is_held[:, None]
    left, singular, right = np.linalg.svd(np.concatenate([root, marks], axis=1), full_matrices=False)
    is_free = np.arange(places.shape[1]) >= is_held.sum(1, keepdims=True)
    along, present = np.einsum("bkp,bk->bp", left[:, : root.shape[1]], residual), np.einsum("bqp,bp->bq", right, now)
    curvature = signs[:, None] * singular**2
    pull = is_free * ((curvature + damping[:, None]) * present - signs[:, None] * singular * along)
    gaps = np.where(is_free, curvature, np.inf)
    gaps = gaps - gaps.min(1, keepdims=True)
    # Where nothing pulls along the flattest direction, the present place decides which way along it to go.
    nudge = 1e-30 * (np.abs(pull).max(1, keepdims=True) + 1e-120 * room) * np.where(present == 0, 1e-8, present / room)
    pull = np.where((gaps == 0) & (np.abs(pull) < np.abs(nudge)), nudge, pull)
    shift = (np.abs(pull) / room - gaps).max(1, keepdims=True)
    for _ in range(60):
        found = pull / (gaps + shift) / room
        length = np.linalg.norm(found, axis=1, keepdims=True)
        if not (length > 1 + 1e-14).any():
            break
        shift += (length - 1) * length**2 / (found**2 / (gaps + shift)).sum(1, keepdims=True)
    return held + ~is_held * np.nan_to_num(np.einsum("bqp,bq->bp", right, found * room))
