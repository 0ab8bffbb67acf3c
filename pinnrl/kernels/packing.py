"""Lays an experiment out in the padded arrays that the compiled solver takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels.elements import NODE_COUNT, interpolation, node_positions
from pinnrl.kernels.features import distinct, side_of
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Setting
from pinnrl.kernels.probes import Experiment
from pinnrl.kernels.resolution import MOST_ELEMENTS, ODE_TOLERANCE, Resolution
from pinnrl.model.problem import Evolution
from pinnrl.model.program import Rows

# Sizes come in a few classes, because each new one is compiled.
_USUAL_ELEMENTS = 256
USUAL_LENGTH = 1024
_MOST_ELEMENT_STEPS = 3_000_000


def _capacity(elements: int) -> int:
    return _USUAL_ELEMENTS if elements <= _USUAL_ELEMENTS else max(MOST_ELEMENTS, 1 << (elements - 1).bit_length())


def _padded(values: np.ndarray, fill: float = 0) -> np.ndarray:
    capacity = USUAL_LENGTH
    while capacity < len(values):
        capacity *= 16
    padded = np.full((capacity, *values.shape[1:]), fill, dtype=values.dtype)
    padded[: len(values)] = values
    return padded


def padded_rows(rows: Rows) -> Rows:
    return Rows(_padded(np.r_[rows.knots, np.inf], np.inf), *map(_padded, rows[1:]))


def setting_of(experiment: Experiment, resolution: Resolution, fields: int) -> Setting:
    """Without the records, which all experiments share."""
    times, stops, count = experiment.times, resolution.stops, max(resolution.elements, 1)
    end = max(times[-1], stops[0] + 1e-9 * (stops[-1] - stops[0]))
    stops = distinct(np.r_[stops[stops < end], end])
    if resolution.elements:
        edges, is_slope = np.r_[resolution.edges, np.zeros(_capacity(count) - count)], experiment.is_slope
        elements, weights = interpolation(resolution.edges, experiment.places)
        weights[is_slope] = interpolation(resolution.edges, experiment.places[is_slope], of_slope=True)[1]
    else:
        edges, elements, weights = np.array([0.0, 1.0]), np.zeros(len(times), np.intp), np.ones((len(times), 1))
    most_steps = resolution.most_steps or _MOST_ELEMENT_STEPS // count + 20 * len(stops)
    # The sizes fade as the tolerance tightens, for an experiment that turns on the smallest values.
    fading = 0.1 * (resolution.tolerance / ODE_TOLERANCE) ** 2
    return Setting(
        edges=edges,
        stops=_padded(stops),
        times=_padded(times),
        elements=_padded(elements),
        weights=_padded(weights),
        counts=np.array([count, len(stops), len(times), most_steps]),
        tolerance=np.float64(resolution.tolerance),
        sizes=fading * np.array(resolution.sizes or [0.0] * fields),
        covariates=np.array(list(experiment.covariates.values()), dtype=float),
        records=(),
    )


def initial_values(
    evolution: Evolution,
    formulas: Sequence[Formula],
    parameters: Mapping[sp.Symbol, Any],
    known: Mapping[sp.Symbol, Any],
    resolution: Resolution,
) -> Floats:
    """With their sensitivities, as (element, column, unknown)."""
    time, space, count = evolution.time, evolution.space, max(resolution.elements, 1)
    values = {**known, **parameters, **dict.fromkeys([time.symbol, side_of(time.symbol)], np.float64(time.lower))}
    if space:
        values[space.symbol] = node_positions(resolution.edges)
        values[side_of(space.symbol)] = values[space.symbol].mean(1, keepdims=True)
    capacity, nodes = (_capacity(count), NODE_COUNT) if space else (1, 1)
    start = np.zeros((capacity, 1 + len(parameters), nodes, len(formulas)))
    for field, formula in enumerate(formulas):
        start[:count, 0, :, field], partials = formula(values)
        for column, parameter in enumerate(parameters, 1):
            start[:count, column, :, field] = partials.get(parameter, 0.0)
    if space:
        # At a jump the shared node takes the mean by width, which keeps the amount of each field exact.
        widths = np.diff(resolution.edges)[:, None, None]
        left, right = start[: count - 1, :, -1], start[1:count, :, 0]
        left[:] = right[:] = left + (right - left) * widths[1:] / (widths[:-1] + widths[1:])
    return start.reshape(*start.shape[:2], -1)
