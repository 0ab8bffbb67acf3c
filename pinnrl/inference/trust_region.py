"""One Levenberg-Marquardt step for each member of a batch, within a radius and a box."""

from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats, Mask

_FLAT = 1e-5  # a direction along which a whole unit of change gains less is left alone


@dataclass(frozen=True)
class Step:
    change: Floats
    residual: Floats  # after the step, by the linear model
    gain: Floats  # the fall in cost that the linear model predicts
    promise: Floats  # about the gain of a radius of one, however small the radius has become
    is_full: Mask  # the radius did not shorten it


def bounded_step(root: Floats, residual: Floats, radius: Floats, lowest: Floats, highest: Floats) -> Step:
    """Minimises |residual + root @ change|. What leaves the box is held at its face, and the rest redone."""
    descent = -np.einsum("bkp,bk->bp", root, residual)
    is_free = ~(((lowest >= 0) & (descent <= 0)) | ((highest <= 0) & (descent >= 0)))
    change, promise, is_full = _damped_step(root * is_free[:, None], residual, radius)
    change *= is_free
    for _ in range(3):
        is_outside = (change < lowest) | (change > highest)
        if not is_outside.any():
            break
        redo = is_outside.any(1)
        is_free &= ~is_outside
        held = np.where(is_free, 0.0, np.clip(change, lowest, highest))[redo]
        shifted = residual[redo] + np.einsum("bkp,bp->bk", root[redo], held)
        rest, _, is_full[redo] = _damped_step((root * is_free[:, None])[redo], shifted, radius[redo])
        change[redo] = held + rest * is_free[redo]
    change = np.clip(change, lowest, highest)
    effect = np.einsum("bkp,bp->bk", root, change)
    gain = -np.einsum("bk,bk->b", effect, 2 * residual + effect)
    return Step(change, residual + effect, gain, np.where(is_full & (gain >= 0), gain, promise), is_full)


def _damped_step(root: Floats, residual: Floats, radius: Floats) -> tuple[Floats, Floats, Mask]:
    left, singular, right = np.linalg.svd(root, full_matrices=False)
    along = np.einsum("bkp,bk->bp", left, residual)
    size = np.abs(along)
    is_flat = (singular <= 1e-14 * singular[:, :1]) | ((size > singular) & (2 * size * singular < _FLAT))
    along, singular = np.where(is_flat, 0.0, along), np.where(is_flat, 1.0, singular)
    promise = np.minimum(along**2, 2 * np.abs(along) * singular).sum(1)
    coefficients = along / singular
    length = np.sqrt((coefficients**2).sum(1))
    is_full, damping = length <= radius, np.zeros(len(root))
    for _ in range(30):
        is_long = length > 1.1 * radius
        if not is_long.any():
            break
        # Newton's method on 1/length, which is nearly linear in the damping (Moré 1978).
        curvature = (coefficients**2 / (singular**2 + damping[:, None])).sum(1)
        damping += np.where(is_long, (length / radius - 1) * length**2 / curvature, 0.0)
        coefficients = along * singular / (singular**2 + damping[:, None])
        length = np.sqrt((coefficients**2).sum(1))
    return -np.einsum("bqp,bq->bp", right, coefficients), promise, is_full
