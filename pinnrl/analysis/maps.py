"""A sensor's prediction and sensitivities over two axes: space and time, a plane, or slices through a body."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import sympy as sp

from pinnrl.analysis.study import Study
from pinnrl.analysis.sweeps import Sweep, extent, needed_by
from pinnrl.arrays import Floats
from pinnrl.kernels.elements import node_positions
from pinnrl.model.outputs import Sensor
from pinnrl.model.problem import Evolution
from pinnrl.model.program import evaluate
from pinnrl.model.symbols import Axis, Variable

_SHAPE = (48, 64)
_SHAPE_IN_SPACE = (40, 40)


@dataclass(frozen=True)
class Map:
    across: Axis
    up: Axis
    columns: Floats
    rows: Floats
    fixed: dict[Variable, float]
    is_in_space: bool
    values: Floats  # (row, column)
    jacobian: Floats


def field_maps(study: Study, sensor: Sensor) -> Sweep | None:
    """One over space and time; a plane at up to three times; or three slices through the sensor's middle point."""
    problem, needed = study.problem, needed_by(study.problem, sensor)
    space = [axis for axis in problem.space if axis.symbol in needed]
    time = problem.time if problem.time and problem.time.symbol in needed else None
    if len(space) + bool(time) < 2:
        return None
    point = _middle_point(study, sensor, needed, space)
    if time and len(space) == 1:
        if problem.evolution:  # later switches are unknown to the resolution
            last = sensor.coordinates[time.symbol].max()
            time = replace(time, upper=max(last, time.lower + 1e-9 * (time.upper - time.lower)))
            # At the very start, a boundary condition may disagree with the initial one.
            time = replace(time, lower=time.lower + 1e-3 * (time.upper - time.lower))
        planes = [(space[0], time, point)]
    else:
        times = [{time.symbol: moment} for moment in _moments(study, sensor, time)] if time else [{}]
        times = times if len(space) == 2 else [times[len(times) // 2]]
        planes = [(across, up, point | moment) for moment in times for across, up in combinations(space, 2)]
    shape = _SHAPE if len(space) == 1 else _SHAPE_IN_SPACE
    grids = [(_grid(study, sensor, across, shape[1]), _grid(study, sensor, up, shape[0])) for across, up, _ in planes]
    places = [
        {c: np.full(shape, value) for c, value in fixed.items()}
        | dict(zip((across.symbol, up.symbol), np.meshgrid(*grid), strict=True))
        for (across, up, fixed), grid in zip(planes, grids, strict=True)
    ]

    def drawn(values: Floats, jacobian: Floats) -> list[Map]:
        values, jacobian, maps = values.reshape(len(planes), *shape), jacobian.reshape(len(planes), *shape, -1), []
        for index, (across, up, fixed) in enumerate(planes):
            named = {problem.coordinates[c]: at for c, at in fixed.items() if c not in (across.symbol, up.symbol)}
            maps.append(Map(across, up, *grids[index], named, len(space) > 1, values[index], jacobian[index]))
        return maps

    return Sweep(sensor, {c: np.concatenate([place[c].ravel() for place in places]) for c in needed}, drawn)


def _middle_point(study: Study, sensor: Sensor, needed: list[sp.Symbol], space: list[Axis]) -> dict[sp.Symbol, float]:
    """The first of the observations that lie nearest to the middle of the domain."""
    windows = [_window(study, sensor, axis) for axis in space]
    offsets = [
        (sensor.coordinates[a.symbol] - lo) / (hi - lo) - 0.5 for a, (lo, hi) in zip(space, windows, strict=True)
    ]
    row = int(np.argmin(np.square(offsets).sum(0))) if len(space) == 3 else 0
    return {c: float(sensor.coordinates[c][row]) for c in needed}


def _moments(study: Study, sensor: Sensor, time: Axis) -> list[float]:
    if time.symbol in sensor.continuous:
        return np.linspace(*extent(study, sensor, time.symbol), 11)[[1, 4, 10]].tolist()
    times = np.unique(sensor.coordinates[time.symbol])
    return np.unique(times[[0, len(times) // 2, -1]]).tolist()


def _grid(study: Study, sensor: Sensor, axis: Axis, count: int) -> Floats:
    grid, edges = np.linspace(*_window(study, sensor, axis), count), study.resolved.model.resolution.edges
    if isinstance(study.problem.evolution, Evolution) and axis in study.problem.space and len(edges):
        # Half the columns follow the mesh, which is fine where the solution is sharp.
        nodes = node_positions(edges).ravel()
        nodes = nodes[(nodes >= grid[0]) & (nodes <= grid[-1])]
        pool = np.r_[nodes, np.linspace(grid[0], grid[-1], max(2 * len(nodes), 128))]
        return np.quantile(pool, np.linspace(0, 1, count))
    return grid


def _window(study: Study, sensor: Sensor, axis: Axis) -> tuple[float, float]:
    """The axis, cut to the sensors' surroundings where it reaches far beyond them."""
    first, last = extent(study, sensor, axis.symbol)
    if axis.symbol in sensor.continuous:
        return first, last
    lower, upper = axis.lower, axis.upper
    if axis.ends:
        known = study.problem.values_at(study.resolved.point)
        lower, upper = (float(np.ravel(evaluate(end, known))[0]) for end in axis.ends)
    width = upper - lower
    if math.isfinite(width) and (axis.ends or (len(study.problem.space) > 1 and axis in study.problem.space)):
        return lower, upper
    margin = 2 * (last - first) or (width if math.isfinite(width) else 2 * abs(first) or 1.0)
    return max(lower, first - margin), min(upper, last + margin)
