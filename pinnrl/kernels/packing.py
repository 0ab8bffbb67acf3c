"""Lays the experiments out in the padded arrays that the compiled solver takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, magnitudes, power_of_two
from pinnrl.kernels.elements import NODE_COUNT, interpolation, node_positions
from pinnrl.kernels.features import distinct, side_of
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Job, Setting
from pinnrl.kernels.probes import Probes
from pinnrl.kernels.resolution import MOST_ELEMENTS, ODE_TOLERANCE, Resolution
from pinnrl.model.problem import Evolution
from pinnrl.model.program import Rows

# Sizes come in a few classes, because each new one is compiled.
_USUAL_ELEMENTS = 256
USUAL_LENGTH = 1024
_MOST_ELEMENT_STEPS = 3_000_000


def element_capacity(elements: int) -> int:
    return _USUAL_ELEMENTS if elements <= _USUAL_ELEMENTS else max(MOST_ELEMENTS, power_of_two(elements))


def length_class(count: int, least: int = USUAL_LENGTH) -> int:
    return least if count <= least else max(16 * least, power_of_two(count))


def padded(values: np.ndarray, capacity: int = 0, fill: float = 0) -> np.ndarray:
    found = np.full((capacity or length_class(len(values)), *values.shape[1:]), fill, dtype=values.dtype)
    found[: len(values)] = values
    return found


def padded_rows(rows: Rows) -> Rows:
    return Rows(padded(np.r_[rows.knots, np.inf], fill=np.inf), *map(padded, rows[1:]))


def setting_of(probes: Probes, resolution: Resolution, fields: int) -> Setting:
    """Without the times, the sites and the records, which no resolution changes."""
    stops, count, is_slope = distinct(resolution.stops), max(resolution.elements, 1), probes.is_slope
    if resolution.elements:
        edges = padded(resolution.edges, element_capacity(count) + 1)
        elements, weights = interpolation(resolution.edges, probes.places)
        weights[is_slope] = interpolation(resolution.edges, probes.places[is_slope], of_slope=True)[1]
    else:
        edges, elements, weights = np.array([0.0, 1.0]), np.zeros(1, np.intp), np.ones((1, 1))
    # The sizes fade as the tolerance tightens, for an experiment that turns on the smallest values.
    fading = 0.1 * (resolution.tolerance / ODE_TOLERANCE) ** 2
    return Setting(
        edges=edges,
        stops=padded(stops),
        times=None,
        sites=None,
        elements=padded(elements),
        weights=padded(weights),
        counts=np.array([count, resolution.most_steps or _MOST_ELEMENT_STEPS // count + 20 * len(stops)]),
        tolerance=np.float64(resolution.tolerance),
        sizes=fading * np.array(resolution.sizes or [0.0] * fields),
        records=(),
    )


def jobs_of(probes: Probes, resolution: Resolution, points: Floats) -> Job:
    """Every experiment for the first point, then for the next."""
    stops, firsts, counts = distinct(resolution.stops), probes.bounds[:-1], np.diff(probes.bounds)
    ends = np.maximum(probes.times[firsts + counts - 1], stops[0] + 1e-9 * (stops[-1] - stops[0]))
    before = np.searchsorted(stops, ends - np.maximum(1e-13 * np.abs(ends), 1e-18 * (ends - stops[0]))).clip(1)
    covariates = np.reshape(list(probes.covariates.values()), (-1, len(ends))).T
    members, experiments = np.divmod(np.arange(len(points) * len(ends)), len(ends))
    own = (part[experiments] for part in (ends, before, firsts, counts, covariates))
    return Job._make([*own, points[members], magnitudes(points)[members], np.zeros((len(members), 0))])


def parts_of(rows: Indices, most_jobs: int, most_rows: int) -> list[slice]:
    """Runs of jobs that fit one call, given how many probes each has."""
    ends, parts, first = np.cumsum(rows), [], 0
    while first < len(rows):
        last = min(first + most_jobs, int(np.searchsorted(ends, ends[first] - rows[first] + most_rows, side="right")))
        parts.append(slice(first, last))
        first = last
    return parts


def initial_values(
    evolution: Evolution,
    formulas: Sequence[Formula],
    parameters: Mapping[sp.Symbol, Floats],
    known: Mapping[sp.Symbol, Any],
    resolution: Resolution,
) -> Floats:
    """With their sensitivities, as (job, element, column, unknown). What differs between jobs is (job, 1, 1)."""
    time, space, jobs = evolution.time, evolution.space, len(next(iter(parameters.values())))
    values = {**known, **parameters, **dict.fromkeys([time.symbol, side_of(time.symbol)], np.float64(time.lower))}
    if space:
        values[space.symbol] = node_positions(resolution.edges)
        values[side_of(space.symbol)] = values[space.symbol].mean(1, keepdims=True)
    columns = {parameter: column for column, parameter in enumerate(parameters, 1)}
    start = np.zeros((jobs, max(resolution.elements, 1), 1 + len(columns), NODE_COUNT if space else 1, len(formulas)))
    for field, formula in enumerate(formulas):
        start[:, :, 0, :, field], partials = formula(values)
        for parameter, slope in partials.items():
            start[:, :, columns[parameter], :, field] = slope
    if space:
        # At a jump the shared node takes the mean by width, which keeps the amount of each field exact.
        widths = np.diff(resolution.edges)[:, None, None]
        left, right = start[:, :-1, :, -1], start[:, 1:, :, 0]
        left[:] = right[:] = left + (right - left) * widths[1:] / (widths[:-1] + widths[1:])
    return start.reshape(*start.shape[:3], -1)
