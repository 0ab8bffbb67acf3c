"""The curvature that Gauss-Newton leaves out, learnt from the steps (Dennis, Gay and Welsch 1981).

Where residuals are large, it is most of the curvature in the weak directions. Without it, a search zigzags in one of
them, and the short steps that this forces make it crawl along the others.
"""

import numpy as np

from pinnrl.arrays import Floats


def updated(extra: Floats, step: Floats, before: tuple[Floats, Floats], after: tuple[Floats, Floats]) -> Floats:
    """For each member. `before` and `after` are a root and a residual, by the step's coordinates."""

    def times(matrix: Floats, vector: Floats) -> Floats:
        return np.einsum("bij,bj->bi", matrix, vector)

    def dot(first: Floats, second: Floats) -> Floats:
        return (first * second).sum(1)[:, None, None]

    change = times(after[0].mT, after[1]) - times(before[0].mT, before[1])
    missing = change - sum(times(root.mT, times(root, step)) for root, _ in (before, after)) / 2
    extra = extra * np.fmin(1, np.abs(dot(step, missing)) / np.abs(dot(step, times(extra, step))))
    miss, along = missing - times(extra, step), step / dot(step, step)[:, 0]
    half = miss[:, :, None] * along[:, None]
    new = extra + half + half.mT - dot(miss, step) * along[:, :, None] * along[:, None]
    return np.where(np.isfinite(new).all((1, 2), keepdims=True), new, 0.0)


def with_extra(root: Floats, residual: Floats, extra: Floats) -> tuple[Floats, Floats]:
    """With further rows for the positive part of the extra curvature."""
    values, vectors = np.linalg.eigh(extra)
    rows = np.sqrt(np.maximum(values, 0))[..., None] * vectors.mT
    return np.concatenate([root, rows], axis=1), np.concatenate([residual, 0 * values], axis=1)
