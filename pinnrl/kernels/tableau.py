"""Radau IIA coefficients, derived from the collocation nodes (Hairer and Wanner, Solving ODEs II, IV.5 and IV.8)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from pinnrl.arrays import Floats


@dataclass(frozen=True)
class Tableau:
    nodes: Floats
    rates: Floats  # the inverse of Butcher's matrix: stage increments -> h * slopes
    shifts: Floats  # (real or imaginary, system): its eigenvalues, one of each conjugate pair, the real one first
    to_systems: Floats  # (real or imaginary, system, stage): decouples the stages
    from_systems: Floats  # (stage, real or imaginary, system)
    start_slope: Floats  # stage increments -> h * slope of the collocation polynomial at the step's start
    powers: Floats  # (power - 1, stage): stage increments -> that polynomial's coefficients


@cache
def radau(stages: int) -> Tableau:
    """The method of order 2 * stages - 1; `stages` is odd, so that exactly one eigenvalue is real."""
    nodes = (np.sort(legendre.legroots([0] * (stages - 1) + [-1, 1]).real) + 1) / 2
    nodes[-1] = 1.0
    degrees = np.arange(1, stages + 1)
    powers = np.linalg.inv(nodes[:, None] ** degrees).astype(float)
    rates = (degrees * nodes[:, None] ** (degrees - 1)) @ powers
    values, vectors = np.linalg.eig(rates)
    kept = np.argsort(values.imag)[stages // 2 :]
    left, right = np.linalg.inv(vectors)[kept], vectors[:, kept] * np.where(np.arange(len(kept)), 2, 1)
    left[0], right[:, 0] = left[0].real, right[:, 0].real
    return Tableau(
        nodes=nodes,
        rates=rates,
        shifts=np.stack([values[kept].real, values[kept].imag]),
        to_systems=np.stack([left.real, left.imag]),
        from_systems=np.stack([right.real, -right.imag], axis=1),
        start_slope=powers[0],
        powers=powers,
    )
