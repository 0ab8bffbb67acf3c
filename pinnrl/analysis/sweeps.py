"""The sensors' predictions and sensitivities between their points, for curves."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats, Indices, distinct_rows
from pinnrl.kernels.packing import USUAL_LENGTH
from pinnrl.kernels.prediction import Predictor
from pinnrl.model.nodes import Equal, Unequal, jets_in, subexpressions, symbols_in
from pinnrl.model.outputs import Output, Sample, Sensor, rows_of
from pinnrl.model.problem import Evolution, Problem
from pinnrl.model.symbols import Axis, Variable

MOST_SERIES = 8
_CURVE_POINTS = 128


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
class Sweep:
    """Points at which to predict a sensor, and what to make of the values and the Jacobian there."""

    sensor: Sensor
    coordinates: dict[sp.Symbol, Floats]
    finish: Callable[[Floats, Floats], Any]

    @property
    def output(self) -> Output:
        sensor, count = self.sensor, len(next(iter(self.coordinates.values())))
        return Output(sensor.symbol, sensor.unit, sensor.span, sensor.expression, self.coordinates, count)


def curves(study: Study, sensor: Sensor) -> Sweep | None:
    """Along the coordinate with the most values; none where the points are scattered."""
    variables, needed = variables_of(study.problem, sensor), needed_by(study.problem, sensor)
    levels = with_levels(study.problem, sensor)
    if not (smooth := [c for c in needed if c not in levels]):
        return None
    along = max(smooth, key=lambda c: (c in sensor.continuous, len(np.unique(sensor.coordinates[c]))))
    if len(sensor.continuous) > 1 and study.problem.namespace.time in sensor.continuous:
        along = study.problem.namespace.time
    others, places = [c for c in needed if c != along], sensor.coordinates[along]
    keys = np.column_stack([np.zeros(sensor.size), *(sensor.coordinates[c] for c in others)])
    distinct, member = distinct_rows(keys)
    if len(distinct) > max(sensor.size / 2, MOST_SERIES) or np.ptp(places) == 0:
        return None
    lower, upper = extent(study, sensor, along)
    is_logarithmic = bool(lower > 0 and upper > 300 * lower and np.median(places) < 0.1 * upper)
    is_logarithmic &= along not in sensor.continuous
    if (
        isinstance(axis := variables[along], Axis)
        and not is_logarithmic
        and lower - axis.lower < 0.35 * (upper - lower)
    ):
        lower = axis.lower
    spaced: Any = np.geomspace if is_logarithmic else np.linspace
    grid = spaced(lower, upper, _CURVE_POINTS * (1 if others else 4))
    shown = np.unique(np.linspace(0, len(distinct) - 1, MOST_SERIES).round().astype(int))
    if len(sensor.continuous) > 1:  # nodes crowd towards the ends, and curves there would show little
        wanted = np.linspace(0.1, 0.9, 5)[:, None, None] * np.ptp(distinct, axis=0) + distinct.min(0)
        shown = np.unique((np.abs(distinct - wanted) / (np.ptp(distinct, axis=0) + 1e-300)).sum(2).argmin(1))
    coordinates = {c: np.repeat(distinct[shown, i], len(grid)) for i, c in enumerate(others, 1)}

    def drawn(values: Floats, jacobian: Floats) -> Curves:
        parts = zip(shown, np.split(values, len(shown)), np.split(jacobian, len(shown)), strict=True)
        series = [
            Series({variables[c]: distinct[i, j] for j, c in enumerate(others, 1)}, np.flatnonzero(member == i), *curve)
            for i, *curve in parts
        ]
        return Curves(variables[along], grid, is_logarithmic, series, len(distinct))

    return Sweep(sensor, {**coordinates, along: np.tile(grid, len(shown))}, drawn)


def variables_of(problem: Problem, sensor: Sensor) -> Mapping[sp.Symbol, Variable]:
    return {sensor.outcome.symbol: sensor.outcome} if isinstance(sensor, Sample) else problem.coordinates


def needed_by(problem: Problem, sensor: Sensor) -> list[sp.Symbol]:
    used = symbols_in(sensor.expression)
    if problem.evolution and jets_in(sensor.expression):
        used = {*used, *problem.axes, *symbols_in(*problem.of_states)}
    return [c for c in variables_of(problem, sensor) if c in sensor.coordinates and c in used]


def with_levels(problem: Problem, sensor: Sensor) -> set[sp.Symbol]:
    """The coordinates that have no values between those listed, such as a subject's number."""
    if isinstance(sensor, Sample):
        return set() if sensor.is_density else {sensor.outcome.symbol}
    tests = (
        node for node in subexpressions([sensor.expression, *problem.of_states]) if isinstance(node, Equal | Unequal)
    )
    return set(symbols_in(*tests)) | set(problem.namespace.moving.get(sensor.name, ()))


def extent(study: Study, sensor: Sensor, coordinate: sp.Symbol) -> tuple[float, float]:
    """That of the points; for a continuous record the axis, or the small part of it in which everything happens."""
    places = sensor.coordinates[coordinate]
    if sensor.quadrature is None or coordinate not in sensor.continuous:
        return places.min(), places.max()
    axis, rows, at = (
        variables_of(study.problem, sensor)[coordinate],
        study.problem.sensor_rows[sensor],
        study.resolved.at,
    )
    assert isinstance(axis, Axis)
    if isinstance(sensor, Sample):
        weights = sensor.quadrature * at.prediction.values[0, rows]
    else:
        shares = study.resolved.model.information_by_observation(at)[rows]
        weights = np.nan_to_num(shares / shares.sum(0)).sum(1) + 1e-300
    first, last = np.quantile(places, [1e-3, 1 - 1e-3], weights=np.nan_to_num(weights), method="inverted_cdf")
    reach = (0.1 if isinstance(sensor, Sample) else 0.5) * (last - first) or np.ptp(places)
    if 4 * (last - first) > axis.upper - axis.lower:
        return axis.lower, axis.upper
    return max(axis.lower, first - reach), min(axis.upper, last + reach)


def follow(study: Study, sweeps: Sequence[Sweep | None]) -> list[Any]:
    """All from one solve; but the compiled solver takes them in parts of the size that it has been compiled for."""
    problem, resolution, point = study.problem, study.resolved.model.resolution, study.resolved.point[None]
    outputs = [sweep.output for sweep in sweeps if sweep]
    if isinstance(problem.evolution, Evolution):
        batches, resolution = [[part] for output in outputs for part in _parts(output)], resolution.tighter(3)
    else:
        batches = [outputs] if outputs else []
    found = [Predictor(problem, batch)(point, resolution) for batch in batches]
    if not found:
        return [None] * len(sweeps)
    values, jacobian = np.concatenate([p.values[0] for p in found]), np.concatenate([p.jacobian[0] for p in found])
    parts = ((values[rows], jacobian[rows]) for rows in rows_of(outputs))
    return [sweep and sweep.finish(*next(parts)) for sweep in sweeps]


def _parts(output: Output) -> Iterator[Output]:
    for start in range(0, output.size, USUAL_LENGTH):
        coordinates = {name: values[start : start + USUAL_LENGTH] for name, values in output.coordinates.items()}
        yield replace(output, coordinates=coordinates, size=min(USUAL_LENGTH, output.size - start))
