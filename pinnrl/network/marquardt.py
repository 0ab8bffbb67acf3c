"""Levenberg-Marquardt steps on the loss, each corrected for the curvature of its valley (geodesic acceleration)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnrl.arrays import Floats, Mask, assigned, either, namespace, while_loop
from pinnrl.network.damped import NORMAL_EQUATIONS, damped_system
from pinnrl.network.loss import Loss, Value
from pinnrl.network.programs import on_its_device
from pinnrl.network.readout import Slopes

_LEAST_DAMPING = 1e-22
_MOST_TRIALS, _CORRECTIONS = 12, 3


class Step(NamedTuple):
    vector: Floats
    value: Value
    damping: Any  # for the next
    has_moved: Any


class _Trial(NamedTuple):
    change: Floats
    vector: Floats
    value: Value


@dataclass
class Marquardt:
    vector: Floats
    damping: float = 1e-2

    @property
    def needs_qr(self) -> bool:
        return self.damping < NORMAL_EQUATIONS

    def step(self, loss: Loss, is_free: Mask) -> Step:
        """`is_free` marks the parameters that may move."""
        step = on_its_device(_step, loss, self.vector, np.float64(self.damping), is_free)
        self.vector, self.damping = step.vector, float(step.damping)
        return step


@np.errstate(all="ignore")
def _step(loss: Loss, vector: Floats, damping: Any, is_free: Mask) -> Step:
    xp, count, chart = namespace(vector), len(is_free), loss.chart
    (before, slopes, of_data), places = loss.with_slopes(vector), vector[:count]
    slope = before.rows @ xp.concatenate([slopes.by_parameters, of_data[:, :count]])
    moves = is_free & ~(((places <= chart.lower) & (slope > 0)) | ((places >= chart.upper) & (slope < 0)))
    of_data = assigned(of_data, np.s_[:, :count], of_data[:, :count] * moves)
    damped = damped_system(loss.jacobian(vector, Slopes(slopes.by_parameters * moves, slopes.cotangents), of_data))

    def tried(change: Floats) -> _Trial:
        trial = vector + change
        trial = assigned(trial, np.s_[:count], xp.clip(trial[:count], chart.lower, chart.upper))
        return _Trial(change, trial, loss(trial))

    def corrected(damping: Any) -> tuple[_Trial, Any]:
        """The best trial at this damping, and the gain that the linear model promises."""
        solve = damped.solver(damping)
        first = tried(-solve(before.rows))
        effect = damped.times(first.change)
        promise, aim = -effect @ (2 * before.rows + effect), before.rows + effect

        def falls_short(carry: tuple[_Trial, Any]) -> Any:
            total = carry[0].value.total
            return (carry[1] < _CORRECTIONS) & (total < np.inf) & (before.total - total <= 0.9 * promise)

        def correct(carry: tuple[_Trial, Any]) -> tuple[_Trial, Any]:
            best, done = carry
            trial = tried(best.change - solve(best.value.rows - aim))
            return either(trial.value.total < best.value.total, (trial, done + 1), (best, _CORRECTIONS))

        return while_loop(xp, falls_short, correct, (first, 0))[0], promise

    def attempt(carry: tuple[Step, Any]) -> tuple[Step, Any]:
        last, left = carry
        best, promise = corrected(last.damping)
        gain, is_hopeless = before.total - best.value.total, promise < 1e-14 * abs(before.total)
        factor = either(gain > 0.75 * promise, 0.2, either(gain > 0.3 * promise, 0.7, 1.5))
        taken = Step(best.vector, best.value, xp.maximum(factor * last.damping, _LEAST_DAMPING), np.True_)
        harder = last._replace(damping=xp.minimum(4 * last.damping, 1e3))
        return either(gain > 0, (taken, 0), either(is_hopeless, (last, 0), (harder, left - 1)))

    is_usable = xp.isfinite(before.total) & xp.isfinite(slope).all() & xp.isfinite(damped.largest)
    start = Step(vector, before, damping, np.False_), is_usable * _MOST_TRIALS
    return while_loop(xp, lambda carry: carry[1] > 0, attempt, start)[0]
