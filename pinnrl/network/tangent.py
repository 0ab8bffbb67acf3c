"""How the trained weights follow the parameters, by the implicit-function theorem on the Gauss-Newton Hessian."""

from dataclasses import replace

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, lsmr

from pinnrl import hardware
from pinnrl.arrays import Floats
from pinnrl.network.damped import damped_system
from pinnrl.network.loss import Loss
from pinnrl.network.programs import on_its_device
from pinnrl.network.readout import Readout

_MOST_ENTRIES = 4e7  # of a Jacobian that is formed
_DAMPINGS = 10.0 ** np.arange(-8, -19, -2)
_MOST_PRODUCTS = 4000


def tangent(loss: Loss, vector: Floats, damping: float) -> tuple[Floats, Floats]:
    """The change of the whole vector with each parameter's place, and that of the loss's rows."""
    if is_large(loss, vector):
        return _without_a_matrix(loss, vector)
    return on_its_device(_by_damping, loss, vector, np.array([damping]))[0]


def _by_damping(loss: Loss, vector: Floats, dampings: Floats) -> list[tuple[Floats, Floats]]:
    system = damped_system(loss.linearised(vector)[1])
    return [(found, system.times(found)) for found in map(system.following(len(loss.chart.point)), dampings)]


def entries_on_a_gpu(physics: Readout) -> int:
    """Of the largest Jacobian that fits with its copies and factors; zero on the CPU."""
    return hardware.gpu_bytes(gpu) // 24 if (gpu := physics.features.gpu) else 0


def is_large(loss: Loss, vector: Floats) -> bool:
    entries = max(loss.physics.size + loss.outputs.size, len(vector)) * len(vector)
    return entries > (entries_on_a_gpu(loss.physics) or _MOST_ENTRIES)


def best_tangent(loss: Loss, vector: Floats, fresh: Readout) -> tuple[Floats, float]:
    """Of the loss without its data term, with the damping that serves best on fresh points."""
    loss, (point, weights) = replace(loss, model=None), loss.split(vector)
    if is_large(loss, vector):
        return _without_a_matrix(loss, vector)[0], _DAMPINGS[2]
    found = [along for along, _ in on_its_device(_by_damping, loss, vector, _DAMPINGS)]
    slopes = fresh.with_slopes(point, fresh.jets(weights))[1]
    stretch = np.r_[loss.chart.stretch(point), np.ones(len(weights))]
    misses = [
        sum(np.linalg.norm(fresh.pushed(weights, slopes, stretch * column)) for column in each.T) for each in found
    ]
    best = int(np.flatnonzero(~(np.array(misses) > 1.5 * min(misses)))[0])
    return found[best], float(_DAMPINGS[best])


def _without_a_matrix(loss: Loss, vector: Floats) -> tuple[Floats, Floats]:
    """By LSMR, which takes one Hessian-vector product a step."""
    (point, weights), physics, of_data = loss.split(vector), loss.physics, loss.data_term(vector)[2]
    slopes, count = physics.with_slopes(point, physics.jets(weights))[1], len(point)
    slopes.by_parameters[:] *= loss.chart.stretch(point)

    def pushed(change: Floats) -> Floats:
        return np.r_[loss.stiffness * physics.pushed(weights, slopes, change), of_data @ change]

    def pulled(rows: Floats) -> Floats:
        return (
            loss.stiffness * physics.pulled(weights, slopes, rows[: physics.size]) + rows[physics.size :] @ of_data
        )[count:]

    shape, found = (physics.size + len(of_data), len(weights)), np.eye(count, len(vector))
    operator = LinearOperator(shape, lambda change: pushed(np.r_[np.zeros(count), change]), pulled, dtype=float)
    for change in found:
        change[count:] = lsmr(operator, -pushed(change), atol=1e-14, btol=1e-6, conlim=0, maxiter=_MOST_PRODUCTS)[0]
    return found.T, np.column_stack([pushed(change) for change in found])


def output_slopes(loss: Loss, vector: Floats, along: Floats) -> tuple[Floats, Floats]:
    """The outputs, and their Jacobian by the parameters while the weights follow."""
    (point, weights), outputs = loss.split(vector), loss.outputs
    values, slopes = outputs.with_slopes(point, outputs.jets(weights))
    changes = np.r_[np.eye(len(point)), along[len(point) :] / loss.chart.stretch(point)]
    return values, np.column_stack([outputs.pushed(weights, slopes, change) for change in changes.T])
