"""Least-squares rows that lead a search through the kinks of a sum of absolute values.

No fixed curvature does: between kinks there is none. So the linearised problem is solved first, which needs no
prediction, and each row is given the curvature of the secant from here to there. The gradient stays the true one.
"""

import numpy as np

from pinnrl.arrays import Floats, Indices
from pinnrl.inference.noise.symmetric import KINK_WIDTH

_ITERATIONS = 40
_LONGEST_STEP = 0.3  # of a parameter's size; beyond it, the linearisation says little about which kinks will matter


def with_secants(
    system: Floats, rows: Indices, misses: Floats, others: Floats, room: tuple[Floats, Floats], sizes: Floats
) -> None:
    """Rewrites `rows` of [root, residual] in place. `others` has the remaining rows, and `room` bounds the step."""
    root, size = system[:, rows, :-1], np.hypot(misses, KINK_WIDTH)
    gradient = np.einsum("bkp,bk->bp", root, misses / size) + np.einsum("bkp,bk->bp", others[..., :-1], others[..., -1])
    is_free = ~(((room[0] >= 0) & (gradient >= 0)) | ((room[1] <= 0) & (gradient <= 0)))
    step = _least_sizes(root * is_free[:, None], misses, others[..., :-1] * is_free[:, None], others[..., -1])
    change = np.einsum("bkp,bp->bk", root, step)
    there = np.hypot(misses + change, KINK_WIDTH)
    secant = np.where(
        np.abs(change) > 1e-6 * size, ((misses + change) / there - misses / size) / change, KINK_WIDTH**2 / size**3
    )
    rest = np.einsum("bkp,bp->bk", others[..., :-1], step)
    gain = 2 * (size - there).sum(1) - (rest * (2 * others[..., -1] + rest)).sum(1)
    is_near = (np.abs(step) <= _LONGEST_STEP * sizes).all(1) & (gain > -1e-9)
    # Further off, the parabola through each miss that lies above its absolute value always descends.
    weight = np.sqrt(np.where(is_near[:, None], np.maximum(secant, 1e-7 / size), 1 / size))
    system[:, rows, :-1], system[:, rows, -1] = root * weight[..., None], misses / size / weight


def _least_sizes(root: Floats, misses: Floats, other_root: Floats, other_residual: Floats) -> Floats:
    """The step that minimises 2 Σ|miss| + Σ other², by Newton's method on it and the signs (Chan et al. 1999)."""
    lengths = np.sqrt((root**2).sum(1) + (other_root**2).sum(1))
    lengths[lengths == 0] = 1
    root, other_root = root / lengths[:, None], other_root / lengths[:, None]
    across, fixed = root.swapaxes(1, 2), other_root.swapaxes(1, 2) @ other_root
    pull, ridge = other_root.swapaxes(1, 2) @ other_residual[..., None], np.eye(root.shape[2])
    step, now = np.zeros_like(pull), misses[..., None]
    signs, width = np.zeros_like(now), np.abs(now).mean(1, keepdims=True)
    for _ in range(_ITERATIONS):
        width = np.maximum(0.4 * width, KINK_WIDTH)
        size = np.hypot(now, width)
        slope = now / size
        curvature = (1 - signs * slope) / size
        matrix = (across * curvature.swapaxes(1, 2)) @ root + fixed
        matrix += ridge * (1e-13 * np.trace(matrix, axis1=1, axis2=2)[:, None, None] + 1e-200)
        newton = -np.linalg.solve(np.nan_to_num(matrix), across @ slope + pull + fixed @ step)
        change = root @ newton
        step, now = step + newton, now + change
        signs = np.clip(slope + curvature * change, 0.01 * signs - 0.99, 0.01 * signs + 0.99)
        if not (np.abs(change) > 1e-3 * KINK_WIDTH).any() and not (width > KINK_WIDTH).any():
            break
    return np.nan_to_num(step[..., 0]) / lengths
