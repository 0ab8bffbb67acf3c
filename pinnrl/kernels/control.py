"""The rules of step control that the steppers share."""

from typing import Any

import numpy as np

from pinnrl.arrays import namespace

DECAY_FLOOR = 1e-3  # a value is followed in relative terms down to this share of its peak
SENSITIVITY_FLOOR = 1e-2  # likewise a relative sensitivity, as a share of the state
MOST_GROWTH = 5.0
ROUNDING = 1e-10  # no tolerance of a collocated step is tighter
SAME_TIME = 1e-12  # of the axis


def scale(sizes: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """What errors are relative to. The last index is the column."""
    found = sizes + DECAY_FLOOR * peak
    return found + SENSITIVITY_FLOOR * found[..., :1] + 1e-150


def longest_step(span: float, tolerance: float) -> float:
    """Else a smooth solution gets the same steps at two tolerances, and comparing the two would show no error."""
    return 2 * span * tolerance**0.25


def shortest_step(now: Any, span: float) -> Any:
    return namespace(now).maximum(1e-14 * abs(now), 1e-30 * span)


def same_time(start: Any, end: Any) -> Any:
    """How far apart rounding alone can set two times."""
    return SAME_TIME * (end - start) + 1e-15 * (abs(start) + abs(end))


def growth(error: Any, stages: int, is_slow: Any) -> Any:
    """Of the next step. The error is over the tolerance, and infinite where the iteration failed."""
    xp = namespace(error)
    wanted = xp.clip(0.9 * (error + 1e-300) ** (-1 / (stages + 1)), 0.1, xp.where(is_slow, 1, MOST_GROWTH))
    return xp.where(xp.isinf(error), 0.3, wanted)


def has_converged(change: Any, before: Any, iteration: int) -> Any:
    """By an iteration's change and that of the one before, in units of the tolerance."""
    return (change < 1e-3) | ((iteration > 1) & (change * change < 0.02 * before) & (change < 0.7 * before))


def is_hopeful(change: Any, before: Any, iteration: int) -> Any:
    """The sensitivities trail the state by an iteration, so they may grow in the second."""
    return (change < np.inf) & ((iteration < 3) | (change < 0.9 * before))
