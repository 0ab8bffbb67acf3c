"""The sensors' predictions and sensitivities between their points, for curves."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats, Indices
from pinnrl.kernels.packing import USUAL_LENGTH
from pinnrl.kernels.prediction import Predictor
from pinnrl.model.nodes import Equal, Unequal, jets_in, subexpressions, symbols_in
from pinnrl.model.outputs import Output, Sample, Sensor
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


def curves(study: Study, sensor: Sensor) -> Curves | None:
    """Along the coordinate with the most values; none where the points are scattered."""
    variables, needed = variables_of(study.problem, sensor), needed_by(study.problem, sensor)
    levels = _with_levels(study.problem, sensor)
    if not (smooth := [c for c in needed if c not in levels]):
        return None
    along = max(smooth, key=lambda c: (c in sensor.continuous, len(np.unique(sensor.coordinates[c]))))
    if len(sensor.continuous) > 1 and study.problem.namespace.time in sensor.continuous:
        along = study.problem.namespace.time
    others, places = [c for c in needed if c != along], sensor.coordinates[along]
    keys = np.column_stack([np.zeros(sensor.size), *(sensor.coordinates[c] for c in others)])
    distinct, member = np.unique(keys, axis=0, return_inverse=True)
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
    grid = (np.geomspace if is_logarithmic else np.linspace)(lower, upper, _CURVE_POINTS * (1 if others else 4))
    shown = np.unique(np.linspace(0, len(distinct) - 1, MOST_SERIES).round().astype(int))
    if len(sensor.continuous) > 1:  # nodes crowd towards the ends, and curves there would show little
        wanted = np.linspace(0.1, 0.9, 5)[:, None, None] * np.ptp(distinct, axis=0) + distinct.min(0)
        shown = np.unique((np.abs(distinct - wanted) / (np.ptp(distinct, axis=0) + 1e-300)).sum(2).argmin(1))
    coordinates = {c: np.repeat(distinct[shown, i], len(grid)) for i, c in enumerate(others, 1)}
    values, jacobian = predict(study, sensor, {**coordinates, along: np.tile(grid, len(shown))})
    series = [
        Series(
            {variables[c]: distinct[index, i] for i, c in enumerate(others, 1)}, np.flatnonzero(member == index), *curve
        )
        for index, *curve in zip(shown, np.split(values, len(shown)), np.split(jacobian, len(shown)), strict=True)
    ]
    return Curves(variables[along], grid, is_logarithmic, series, len(distinct))


def variables_of(problem: Problem, sensor: Sensor) -> Mapping[sp.Symbol, Variable]:
    return {sensor.outcome.symbol: sensor.outcome} if isinstance(sensor, Sample) else problem.coordinates


def needed_by(problem: Problem, sensor: Sensor) -> list[sp.Symbol]:
    used = symbols_in(sensor.expression)
    if problem.evolution and jets_in(sensor.expression):
        used = {*used, *problem.axes, *symbols_in(*problem.of_states)}
    return [c for c in variables_of(problem, sensor) if c in sensor.coordinates and c in used]


def _with_levels(problem: Problem, sensor: Sensor) -> set[sp.Symbol]:
    """The coordinates that have no values between those listed, such as a subject's number."""
    if isinstance(sensor, Sample):
        return set() if sensor.is_density else {sensor.outcome.symbol}
    tests = (
        node for node in subexpressions([sensor.expression, *problem.of_states]) if isinstance(node, Equal | Unequal)
    )
    return set(symbols_in(*tests))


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


def predict(study: Study, sensor: Sensor, coordinates: dict[sp.Symbol, Floats]) -> tuple[Floats, Floats]:
    """A compiled solver takes them in parts of the size that it has been compiled for anyway."""
    count, parts = len(next(iter(coordinates.values()))), []
    resolution = study.resolved.model.resolution
    at_once = USUAL_LENGTH if isinstance(study.problem.evolution, Evolution) else count
    for start in range(0, count, at_once):
        chunk = {name: values[start : start + at_once] for name, values in coordinates.items()}
        output = Output(sensor.symbol, sensor.unit, sensor.span, sensor.expression, chunk, min(at_once, count - start))
        parts.append(Predictor(study.problem, [output])(study.resolved.point[None], resolution.tighter(3)))
    return np.concatenate([part.values[0] for part in parts]), np.concatenate([part.jacobian[0] for part in parts])
