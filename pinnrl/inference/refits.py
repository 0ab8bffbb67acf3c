"""Fits to simulated data, and whether each one's profile interval holds the truth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.inference.accuracy import Resolved, refine
from pinnrl.inference.optimiser import Minima, minimise
from pinnrl.inference.simulation import Simulated, with_each_replicate
from pinnrl.inference.starts import draw_starts
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.progress import Progress
from pinnrl.spreading import spread
from pinnrl.untrustworthy import Untrustworthy

_TOLERANCE = 0.02
_ITERATIONS = 200
_BETTER = 0.05
_AT_ONCE, _ENTRIES_AT_ONCE, _ENTRIES_ON_A_GPU = 500, 2_000_000, 20_000_000
_SOLVES_A_DRAW, _TASK_EFFORT = 4, 3e5  # for one solve of each of a task's draws
_MOST_OBSERVATIONS = 2e8  # in all draws
_STARTS_EFFORT = 3e4  # for one iteration of the further starts of all draws
_AGREEMENT = 0.1  # in noise levels


@dataclass(frozen=True)
class Refits:
    """A row a draw; a column a parameter, then a quantity."""

    estimates: Floats  # NaN where the fit failed
    is_covered: Mask
    has_failed: Mask


def refit(
    resolved: Resolved, rivals: Floats, errors: Floats, threshold: float, draws: int, seed: int, progress: Progress
) -> Refits:
    """Each fit starts at the truth, at the `rivals`, and at further starts if solves are cheap."""
    if draws * resolved.model.count > _MOST_OBSERVATIONS:
        most = int(_MOST_OBSERVATIONS / resolved.model.count)
        raise Untrustworthy(
            f"this would simulate over {_MOST_OBSERVATIONS:,.0f} observations; take at most {most} draws"
        )
    model, truth = with_each_replicate(resolved.model), resolved.point
    values = np.r_[truth, model.predict(truth[None]).values[0, model.size :]]
    effort = model.effort(model.linearise(truth[None])) + 0.02 * model.count + 5
    drawn = draw_starts(model, int(min(_STARTS_EFFORT / effort / min(draws, 1000), 4)), np.random.default_rng(seed))
    total, entries = draws * effort * _SOLVES_A_DRAW, (model.count + model.size) * (1 + len(truth))
    at_once = np.clip(min(_ENTRIES_AT_ONCE / entries, max(_TASK_EFFORT / effort, 10)), 1, _AT_ONCE)
    if gpu := model.predictor.gpu_for(min(draws, on_a_gpu := max(_ENTRIES_ON_A_GPU / entries, 1)) * effort):
        at_once = on_a_gpu
    for _ in range(3):
        refits = partial(_refits, truth, seed, values, errors, threshold, [*rivals, *drawn])
        tasks = [partial(refits, model.afresh(), numbers) for numbers in in_parts(draws, at_once)]
        found = gathered(tasks, total, gpu, partial(progress, "calibration: refitting"))
        before, model = model.resolution.key, _accurate_at(model, found.estimates[~found.has_failed, : len(truth)])
        if model.resolution.key == before:
            break
    return found


def in_parts(draws: int, at_once: float) -> list[Indices]:
    return np.array_split(np.arange(draws), math.ceil(draws / at_once))


def gathered(
    tasks: Sequence[Callable[[], Refits]], effort: float, gpu: object, show: Callable[[int, int], None]
) -> Refits:
    parts = []
    show(0, len(tasks))
    for part in spread(tasks, effort, gpu):
        parts.append(part)
        show(len(parts), len(tasks))
    return Refits(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Refits)))


def _refits(
    truth: Floats,
    seed: int,
    values: Floats,
    errors: Floats,
    threshold: float,
    starts: list[Floats],
    model: StatisticalModel,
    numbers: Indices,
) -> Refits:
    return Draws(Simulated(model.afresh(), truth, numbers, seed), len(numbers), values, errors, threshold).run(starts)


def _accurate_at(model: StatisticalModel, estimates: Floats) -> StatisticalModel:
    """At the fits that lie far out along the widest parameters, the last hundredth aside."""
    if not (model.is_solved and len(estimates)):
        return model

    def excess(coarse: Linearisation, fine: Linearisation) -> float:
        change = (fine.prediction.values - coarse.prediction.values)[0, : model.size]
        return float(np.linalg.norm(model.whitened(fine, change))) / _AGREEMENT

    widest = np.argsort(-estimates.std(0) / model.ranges.typical)[:3]
    rows = np.argsort(estimates[:, widest], axis=0)[[len(estimates) // 100, -1 - len(estimates) // 100]]
    for point in estimates[np.unique(rows)]:
        coarse, fine = (each.linearise(point[None]) for each in (model, model.finer()))
        if not excess(coarse, fine) <= 3:
            model = refine(model, point, excess, 1e5)
    return model


class Draws:
    """Each member of the model has data of its own. `values` are the true parameters, then the quantities."""

    def __init__(self, model: StatisticalModel, count: int, values: Floats, errors: Floats, threshold: float) -> None:
        self._model, self._members, self._threshold = model, np.arange(count), threshold
        self._values, self._truth = values, values[: len(model.ranges.nominal)]
        self._defined = np.flatnonzero(np.isfinite(self._values)).tolist()
        self._slacks = 0.03 * np.where((errors > 0) & (errors < np.inf), errors, np.abs(self._values) + 1e-300)

    def run(self, starts: list[Floats]) -> Refits:
        model, members, size = self._model, self._members, len(self._truth)
        at_truth = np.tile(self._truth, (len(members), 1))
        best, is_elsewhere = minimise(model, at_truth, _TOLERANCE, _ITERATIONS), np.zeros(len(members), bool)
        for start in starts:
            is_elsewhere |= self._improve(best, members, np.tile(start, (len(members), 1)), _ITERATIONS // 5)
        # The truth itself is a fit with any one thing held at its true value, and often a good enough one.
        held = minimise(model, at_truth, np.inf, 0, (at_truth, at_truth)).cost
        costs = np.tile(held[:, None], len(self._values))
        doubted = np.flatnonzero(held > best.cost + self._threshold)
        for index in self._defined if len(doubted) else ():
            found, costs[doubted, index] = self._held(doubted, index, self._values[[index]], at_truth[doubted])
            is_better = found.cost < best.cost[doubted] - _BETTER
            self._improve(best, doubted[is_better], found.points[is_better], _ITERATIONS)
        estimates = best.points
        if len(self._values) > size:
            estimates = np.c_[estimates, model.predict(estimates).values[:, model.size :]]
        is_covered = costs <= (best.cost + self._threshold)[:, None]
        for index in self._defined:
            self._check_the_way(best, index, estimates[:, index], is_covered[:, index], is_elsewhere)
        has_failed = ~(best.converged & np.isfinite(best.cost))
        return Refits(np.where(has_failed[:, None], np.nan, estimates), is_covered & ~has_failed[:, None], has_failed)

    def _improve(self, best: Minima, members: Indices, starts: Floats, iterations: int) -> Mask:
        """In place; says for which members."""
        if not len(members):
            return np.zeros(0, bool)
        found = minimise(self._model.among(members), starts, _TOLERANCE, iterations)
        is_better = found.converged & (
            found.cost < best.cost[members] + np.where(best.converged[members], -_BETTER, _BETTER)
        )
        for name in ("points", "cost", "converged"):
            getattr(best, name)[members[is_better]] = getattr(found, name)[is_better]
        return is_better

    def _check_the_way(self, best: Minima, index: int, estimates: Floats, is_covered: Mask, is_elsewhere: Mask) -> None:
        """In place. An estimate in another valley has an interval of its own, which may end before the truth."""
        for share in (0.5, 0.2, 0.8):
            if len(members := np.flatnonzero(is_covered & is_elsewhere)):
                values = self._values[index] + share * (estimates[members] - self._values[index])
                ends = best.points[members], np.tile(self._truth, (len(members), 1))
                costs = np.min([self._held(members, index, values, start)[1] for start in ends], axis=0)
                is_covered[members] = costs <= best.cost[members] + self._threshold

    def _held(self, members: Indices, index: int, values: Floats, starts: Floats) -> tuple[Minima, Floats]:
        """The best fits with one parameter or quantity held, and their costs at exactly those values."""
        model, size, values = self._model.among(members), len(self._truth), values * np.ones(len(members))
        lower, upper = (np.tile(end, (len(members), 1)) for end in (model.ranges.lower, model.ranges.upper))
        row, slack = model.size + index - size, self._slacks[index]

        def spring(at: Linearisation, own: Indices) -> tuple[Floats, Floats]:
            return (at.prediction.values[:, row] - values[own]) / slack, at.prediction.jacobian[:, row] / slack

        if index < size:
            lower[:, index] = upper[:, index] = values
        found = minimise(model, starts, _TOLERANCE, _ITERATIONS, (lower, upper), None if index < size else spring)
        return found, found.cost + 2 * found.stretch**2
