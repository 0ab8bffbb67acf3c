"""The benchmark's specs as the ODE systems that a peer needs.

Each grid is the coarsest that has the sensors on nodes and gives the bounds to 0.5%; for the last two jobs, to 0.1%.
"""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

THRESHOLD = 3.841459


@dataclass
class Job:
    rates: Callable  # of the state, the parameters, and a function that multiplies by a sparse matrix
    start: np.ndarray
    nominal: np.ndarray
    times: np.ndarray
    observed: np.ndarray
    noise: np.ndarray
    is_stiff: bool
    absolute_tolerance: float


def robertson():
    def rates(u, k, _):
        decay, recovery, pairing = k[0] * u[0], k[2] * u[1] * u[2], k[1] * u[1] ** 2
        return [recovery - decay, decay - recovery - pairing, pairing]

    times, noise = np.geomspace(1e-3, 1e4, 20), np.array([0.01, 1e-6, 0.01])
    return Job(rates, np.array([1.0, 0, 0]), np.array([0.04, 3e7, 1e4]), times, np.arange(3), noise, True, 1e-9)


def invasion(axes, cells, diffusivity, floor, height, width, places, times):
    """Differences of fourth order, mirrored at the walls."""
    nodes = np.arange(cells + 1)
    line = sparse.csr_array((cells + 1, cells + 1))
    for shift, weight in zip(range(-2, 3), np.array([-1, 16, -30, 16, -1]) * cells**2 / 12, strict=True):
        mirrored = cells - np.abs(cells - np.abs(nodes + shift))
        line += sparse.csr_array((np.full(cells + 1, weight), (nodes, mirrored)), line.shape)
    laplacian = sparse.csr_array(reduce(sparse.kronsum, [line] * axes))
    squares = reduce(np.add.outer, [(nodes / cells) ** 2] * axes).ravel()
    probes = np.meshgrid(*[np.rint(np.multiply(places, cells)).astype(int)] * axes, indexing="ij")
    observed = np.ravel_multi_index(probes, (cells + 1,) * axes).ravel()

    def rates(u, p, times_matrix):
        return p[0] * times_matrix(laplacian, u) + p[1] * u * (1 - u / p[2])

    start, nominal = floor + height * np.exp(-squares / width), np.array([diffusivity, 1.5, 1])
    return Job(rates, start, nominal, times, observed, np.full(len(observed), 0.05), False, 1e-6)


def job_named(name):
    """With `EDIT` set, the first nominal value is that many times larger."""
    eight = np.linspace(0.5, 4, 8)
    job = {
        "robertson": robertson,
        "kpp": lambda: invasion(1, 10, 0.01, 0.05, 0.45, 0.04, np.linspace(0.1, 0.9, 5), np.linspace(0.25, 4, 16)),
        "kpp2d": lambda: invasion(2, 10, 0.01, 0.02, 0.5, 0.06, [0.2, 0.5, 0.8], eight),
        "sharp2d": lambda: invasion(2, 40, 0.002, 0.002, 0.5, 0.006, [0.1, 0.2, 0.3], eight),
        "kpp3d": lambda: invasion(3, 10, 0.01, 0.02, 0.5, 0.06, [0.2, 0.5], eight),
    }[name]()
    job.nominal[0] *= float(os.environ.get("EDIT", 1))
    return job


def report(audit):
    """Prints what `audit` returns, with the time that it took."""
    start = time.perf_counter()
    found = audit()
    print(json.dumps({**found, "solve_seconds": time.perf_counter() - start}, default=np.ndarray.tolist))
