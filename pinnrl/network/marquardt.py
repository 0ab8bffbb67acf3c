"""Levenberg-Marquardt steps on the loss, each corrected for the curvature of its valley (geodesic acceleration)."""

from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats, Mask
from pinnrl.network.damped import NORMAL_EQUATIONS, damped_system
from pinnrl.network.loss import Loss, Value

_LEAST_DAMPING = 1e-22
_MOST_TRIALS, _CORRECTIONS = 12, 3


@dataclass
class Marquardt:
    vector: Floats
    damping: float = 1e-2

    @property
    def needs_qr(self) -> bool:
        return self.damping < NORMAL_EQUATIONS

    def step(self, loss: Loss, is_free: Mask) -> tuple[Value, Value]:
        """The loss before and after. `is_free` marks the parameters that may move."""
        before, slopes, of_data = loss.with_slopes(self.vector)
        count, chart, places = len(is_free), loss.chart, self.vector[: len(is_free)]
        with np.errstate(all="ignore"):
            slope = before.rows @ np.r_[slopes.by_parameters, of_data[:, :count]]
        if np.isinf(before.total) or not np.isfinite(slope).all():
            return before, before
        moves = is_free & ~(((places <= chart.lower) & (slope > 0)) | ((places >= chart.upper) & (slope < 0)))
        slopes.by_parameters[:] *= moves
        of_data[:, :count] *= moves
        damped = damped_system(loss, self.vector, slopes, of_data)
        if not np.isfinite(damped.largest):
            return before, before
        for _ in range(_MOST_TRIALS):
            solve = damped.solver(self.damping)
            change = -solve(before.rows)
            effect = damped.times(change)
            promise, aim, best = -float(effect @ (2 * before.rows + effect)), before.rows + effect, None
            for correction in range(_CORRECTIONS + 1):
                trial = self.vector + change
                trial[:count] = np.clip(trial[:count], chart.lower, chart.upper)
                value = loss(trial)
                if best and not value.total < best[1].total:
                    break
                best = trial, value
                if np.isinf(value.total) or before.total - value.total > 0.9 * promise or correction == _CORRECTIONS:
                    break
                change = change - solve(value.rows - aim)
            assert best is not None
            if (gain := before.total - best[1].total) > 0:
                factor = 0.2 if gain > 0.75 * promise else 0.7 if gain > 0.3 * promise else 1.5
                self.vector, self.damping = best[0], max(factor * self.damping, _LEAST_DAMPING)
                return before, best[1]
            if promise < 1e-14 * abs(before.total):
                break
            self.damping = min(4 * self.damping, 1e3)
        return before, before
