"""The sensors' predictions and sensitivities between their points, for curves and maps."""

import math
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats, Indices
from pinnrl.kernels.elements import node_positions
from pinnrl.kernels.packing import USUAL_LENGTH
from pinnrl.kernels.prediction import Predictor
from pinnrl.model.nodes import jets_in
from pinnrl.model.outputs import Output, Sensor
from pinnrl.model.symbols import Axis, Variable

MOST_SERIES = 8
_CURVE_POINTS = 128
_MAP_SHAPE = (48, 64)


@dataclass(frozen=True)
class Series:
    """A sensor's observations that differ in one coordinate only, and the curve through them."""

    fixed: dict[Variable, float]
    rows: Indices
    values: Floats
    jacobian: Floats


@dataclass(frozen=True)
class Curves:
    along: Variable
    grid: Floats
    is_logarithmic: bool
    series: list[Series]
    series_in_all: int


@dataclass(frozen=True)
class Map:
    across: Axis
    up: Axis
    columns: Floats
    rows: Floats
    fixed: dict[Variable, float]
    values: Floats  # (row, column)
    jacobian: Floats


def curves(study: Study, sensor: Sensor) -> Curves | None:
    """Along the coordinate with the most values; none where the points are scattered."""
    variables, needed = study.problem.coordinates, _needed(study, sensor)
    if not needed:
        return None
    along = max(needed, key=lambda c: len(np.unique(sensor.coordinates[c])))
    others, places = [c for c in needed if c != along], sensor.coordinates[along]
    keys = np.column_stack([np.zeros(sensor.size), *(sensor.coordinates[c] for c in others)])
    distinct, member = np.unique(keys, axis=0, return_inverse=True)
    if len(distinct) > max(sensor.size / 2, MOST_SERIES) or np.ptp(places) == 0:
        return None
    lower, upper = places.min(), places.max()
    is_logarithmic = bool(lower > 0 and upper > 300 * lower and np.median(places) < 0.1 * upper)
    if (
        isinstance(axis := variables[along], Axis)
        and not is_logarithmic
        and lower - axis.lower < 0.35 * (upper - lower)
    ):
        lower = axis.lower
    grid = (np.geomspace if is_logarithmic else np.linspace)(lower, upper, _CURVE_POINTS * (1 if others else 4))
    shown = np.unique(np.linspace(0, len(distinct) - 1, MOST_SERIES).round().astype(int))
    coordinates = {c: np.repeat(distinct[shown, i], len(grid)) for i, c in enumerate(others, 1)}
    values, jacobian = _predict(study, sensor, {**coordinates, along: np.tile(grid, len(shown))})
    series = [
        Series(
            {variables[c]: distinct[index, i] for i, c in enumerate(others, 1)}, np.flatnonzero(member == index), *curve
        )
        for index, *curve in zip(shown, np.split(values, len(shown)), np.split(jacobian, len(shown)), strict=True)
    ]
    return Curves(variables[along], grid, is_logarithmic, series, len(distinct))


def field_map(study: Study, sensor: Sensor) -> Map | None:
    """Over the first space axis and time, or two space axes, with any other coordinate as in the first observation."""
    problem, needed = study.problem, _needed(study, sensor)
    axes = [axis for axis in (*problem.space[:1], problem.time, *problem.space[1:]) if axis and axis.symbol in needed]
    if len(axes) < 2:
        return None
    across, up = axes[:2]
    if problem.evolution and up == problem.time:  # later switches are unknown to the resolution
        up = replace(up, upper=max(sensor.coordinates[up.symbol].max(), up.lower + 1e-9 * (up.upper - up.lower)))
    columns = np.linspace(*_window(across, sensor), _MAP_SHAPE[1])
    rows = np.linspace(*_window(up, sensor), _MAP_SHAPE[0])
    if len(edges := study.resolved.model.resolution.edges):
        # Half the columns follow the mesh, which is fine where the solution is sharp.
        nodes = node_positions(edges).ravel()
        nodes = nodes[(nodes >= columns[0]) & (nodes <= columns[-1])]
        pool = np.r_[nodes, np.linspace(columns[0], columns[-1], max(2 * len(nodes), 128))]
        columns = np.quantile(pool, np.linspace(0, 1, len(columns)))
    fixed = {c: sensor.coordinates[c][0] for c in needed if c not in (across.symbol, up.symbol)}
    coordinates = {c: np.full(len(rows) * len(columns), value) for c, value in fixed.items()}
    coordinates |= {across.symbol: np.tile(columns, len(rows)), up.symbol: np.repeat(rows, len(columns))}
    values, jacobian = _predict(study, sensor, coordinates)
    named = {problem.coordinates[c]: value for c, value in fixed.items()}
    return Map(across, up, columns, rows, named, values.reshape(_MAP_SHAPE), jacobian.reshape(*_MAP_SHAPE, -1))


def _needed(study: Study, sensor: Sensor) -> list[sp.Symbol]:
    evolution, used = study.problem.evolution, [sensor.expression]
    if evolution and jets_in(sensor.expression):
        used += [*evolution.dynamics, *evolution.initial, *(a.symbol for a in (evolution.time, evolution.space) if a)]
    return [c for c in study.problem.coordinates if c in sensor.coordinates and any(e.has(c) for e in used)]


def _window(axis: Axis, sensor: Sensor) -> tuple[float, float]:
    """The axis, cut to the sensors' surroundings where it reaches far beyond them."""
    places = sensor.coordinates[axis.symbol]
    width = axis.upper - axis.lower
    margin = 2 * np.ptp(places) or (width if math.isfinite(width) else 2 * abs(places[0]) or 1.0)
    return max(axis.lower, places.min() - margin), min(axis.upper, places.max() + margin)


def _predict(study: Study, sensor: Sensor, coordinates: dict[sp.Symbol, Floats]) -> tuple[Floats, Floats]:
    """In parts of the size that the solver is compiled for anyway."""
    count, parts = len(next(iter(coordinates.values()))), []
    resolution = study.resolved.model.resolution
    for start in range(0, count, USUAL_LENGTH):
        chunk = {name: values[start : start + USUAL_LENGTH] for name, values in coordinates.items()}
        output = Output(
            sensor.symbol, sensor.unit, sensor.span, sensor.expression, chunk, min(USUAL_LENGTH, count - start)
        )
        parts.append(Predictor(study.problem, [output])(study.resolved.point[None], resolution.tighter(3)))
    return np.concatenate([part.values[0] for part in parts]), np.concatenate([part.jacobian[0] for part in parts])
