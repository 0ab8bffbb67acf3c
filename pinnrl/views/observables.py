"""What perfect data give: each sensor's mean, and each argument of its noise that depends on a parameter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.model.completion import shown_arguments
from pinnrl.model.nodes import jets_in, symbols_in
from pinnrl.model.outputs import Sensor, predecessors
from pinnrl.model.problem import Problem

Place = dict[sp.Symbol, float]


@dataclass(frozen=True, eq=False)
class Observable:
    name: str
    expression: sp.Expr
    coordinates: Mapping[sp.Symbol, Floats]  # of its distinct points
    continuous: tuple[sp.Symbol, ...]

    @property
    def size(self) -> int:
        return max(map(len, self.coordinates.values()), default=1)

    def place(self, row: int) -> Place:
        return {name: float(values[row]) for name, values in self.coordinates.items()}

    def needing(self, names: set[sp.Symbol]) -> Observable:
        """With only these coordinates, and each point once."""
        kept = [name for name in self.coordinates if name in names]
        columns = [self.coordinates[name] for name in kept]
        distinct: Floats = (
            np.unique(columns[0])[None] if len(kept) == 1 else np.unique(columns, axis=1) if kept else np.zeros(0)
        )
        continuous = tuple(axis for axis in self.continuous if axis in names)
        return replace(self, coordinates=dict(zip(kept, distinct, strict=True)), continuous=continuous)


@dataclass(frozen=True, eq=False)
class Track:
    """An observable along one axis, with its other coordinates fixed."""

    observable: Observable
    place: Place
    samples: Floats | None  # None for a continuous record

    def carries_record(self, needed: int, start: float = -np.inf, end: float = np.inf) -> bool:
        return self.samples is None or int(((start < self.samples) & (self.samples <= end)).sum()) >= needed


def observables(problem: Problem) -> list[Observable]:
    names, of_states, found = problem.namespace, symbols_in(*problem.of_states), []
    for sensor in problem.sensors:
        wholes = [Observable(sensor.name, sensor.expression, _points(sensor), sensor.continuous)]
        wholes += [_of_noise(problem, sensor, key) for key in shown_arguments(problem, sensor)]
        for whole in wholes:
            expression = whole.expression
            needed = set(names.coordinates_of(expression)) | symbols_in(expression)
            found.append(whole.needing(needed | (of_states - problem.axes.keys() if jets_in(expression) else set())))
    return found


def _points(sensor: Sensor) -> dict[sp.Symbol, Floats]:
    """Perfect data show a whole density, wherever its draws fell."""
    listed = {name: values for name, values in sensor.coordinates.items() if name not in sensor.continuous}
    return {**listed, **sensor.columns}


def _of_noise(problem: Problem, sensor: Sensor, key: str) -> Observable:
    shown, points = sensor.noise.arguments[key].xreplace({sensor.symbol: sensor.expression}), _points(sensor)
    if key == "tau" and problem.time and problem.time.symbol in points:
        follows = predecessors(sensor, problem.time.symbol) >= 0
        points = {name: values[follows] for name, values in points.items()}
    name = f"{sensor.name}_{'noise' if key in ('sd', 'scale') else key}"
    return Observable(name, shown**2 if shown.is_Pow and shown.exp == sp.S.Half else shown, points, sensor.continuous)


def tracks(observable: Observable, axis: sp.Symbol, most: int) -> tuple[list[Track], bool]:
    """Those with the most samples, and whether they are all."""
    others = [name for name in observable.coordinates if name != axis]
    samples = observable.coordinates.get(axis)
    if not others:
        return [Track(observable, {}, samples)], True
    columns = [observable.coordinates[name] for name in others]
    _, first, group, counts = np.unique(columns, axis=1, return_index=True, return_inverse=True, return_counts=True)
    found = [
        Track(
            observable,
            {name: float(observable.coordinates[name][first[index]]) for name in others},
            None if samples is None else samples[group.ravel() == index],
        )
        for index in np.sort(np.argsort(-counts, kind="stable")[:most])
    ]
    return found, len(counts) <= most


def spread_over(problem: Problem, axes: Sequence[sp.Symbol], count: int) -> Iterator[Place]:
    """Plain points inside the axes that no symmetry is likely to relate."""
    for index in range(count if axes else 1):
        place = {}
        for offset, name in enumerate(axes):
            axis, share = problem.axes[name], (17 + 37 * index + 23 * offset * (index + 1)) % 100 + 0.5
            lower = axis.lower if np.isfinite(axis.lower) else min(axis.upper, 1.0) - 2
            place[name] = lower + (axis.upper - lower if np.isfinite(axis.upper) else 2.0) * share / 101
        yield place


def enough_samples(problem: Problem, unknown_starts: int = 0) -> int:
    """With r unknowns, 2r + 1 generic samples of an analytic record carry all of it (Sontag 2002)."""
    return 2 * (len(problem.parameters) + unknown_starts) + 1
