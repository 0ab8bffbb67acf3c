"""The conditioning of training: each loss term's tangent kernel, and the Hessian of the loss."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from pinnrl.arrays import Floats
from pinnrl.network.loss import Loss
from pinnrl.network.programs import on_its_device
from pinnrl.progress import Progress

_MOST_ENTRIES = 2e7  # of one term's Jacobian; further rows are thinned
_MOST_PRODUCTS, _LEADING = 1000, 60
_EPSILON = float(np.finfo(float).eps)


class Eigenvalues(NamedTuple):
    values: Floats  # largest first
    floor: float  # smaller ones, of either sign, are numerical error


def tangent_kernels(loss: Loss, vector: Floats, terms: list[str]) -> dict[str, Eigenvalues]:
    """Of JJᵀ for the weights, with each term weighted as in the loss. `terms` names the groups of the physics."""
    (value, jacobian), count = loss.linearised(vector), len(loss.chart.point)
    owners = np.array(["data"] * len(value.rows), dtype=object)
    for term, rows in zip(terms, loss.physics.rows, strict=True):
        owners[rows] = term
    found = {}
    for term in dict.fromkeys(owners):
        own = jacobian[owners == term, count:]
        every = max(1, int(own.size / _MOST_ENTRIES))
        singular = np.linalg.svd(own[::every], compute_uv=False) * np.sqrt(every) / loss.stiffness
        found[term] = Eigenvalues(singular**2, float(_EPSILON * np.sqrt(max(own.shape)) * singular[0]) ** 2)
    return found


def hessian(loss: Loss, vector: Floats, seed: int, progress: Progress) -> Eigenvalues:
    """From Hessian-vector products: every eigenvalue of a small network, and the leading ones of a large one.

    The Gauss-Newton part is exact. The rest, which is small near an optimum, is a central difference.
    """
    (value, jacobian), size = loss.linearised(vector), len(vector)

    def product(direction: Floats, step: float = 1e-5) -> Floats:
        ends = vector + step * direction, vector - step * direction
        above, below = (on_its_device(Loss.with_gradient, loss, end, value.rows)[1] for end in ends)
        return (2 * jacobian.T @ (jacobian @ direction) + (above - below) / (2 * step)) / loss.stiffness**2

    trial = np.random.default_rng(seed).normal(size=size) / np.sqrt(size)
    error = float(np.linalg.norm(product(trial) - product(trial, 2e-5)))
    if size > _MOST_PRODUCTS:
        progress("pinn.training: the Hessian", 0, 0)
        operator = LinearOperator((size, size), matvec=product, dtype=float)
        values = np.sort(eigsh(operator, _LEADING, v0=trial, tol=1e-4, return_eigenvectors=False))[::-1]
    else:
        columns = []
        for index, direction in enumerate(np.eye(size)):
            progress("pinn.training: the Hessian", index, size)
            columns.append(product(direction))
        values = np.linalg.eigvalsh((np.array(columns) + np.transpose(columns)) / 2)[::-1]
    return Eigenvalues(values, 3 * max(error, _EPSILON * float(values[0])))
