"""Gives each continuous record, and each density without data, the nodes of a quadrature as its points."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import accuracy_excess, refine
from pinnrl.inference.density import Density
from pinnrl.inference.landmarks import first_edges, moving_switches, pilot_edges
from pinnrl.inference.quadrature import Rule, adapt, thinned
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Axis
from pinnrl.untrustworthy import Untrustworthy

_FEW_ROWS = 10_000  # up to here a rule keeps the panels that it does not need, for the sake of far parameter values
_MOST_ROWS = 1_000_000
_ROWS_AT_ONCE = 200_000


def model_of(problem: Problem, tolerance: float) -> StatisticalModel:
    """The statistical model, with its integrals accurate at the nominal values: they arise only without data."""
    point = problem.nominal
    rules: dict[Sensor, Mapping[sp.Symbol, Rule]] = {}
    for sensor in (sensor for sensor in problem.sensors if sensor.continuous and sensor.data is None):
        if isinstance(sensor, Sample):
            rules[sensor] = {sensor.outcome.symbol: Density(problem, sensor).rule(point)}
        else:
            rules[sensor] = _Record(problem, sensor, point, tolerance).rules()
    if not rules:
        return StatisticalModel(problem)

    def on_rules(is_halved: bool) -> Problem:
        return replace(problem, sensors=tuple(_on_nodes(s, rules.get(s, {}), is_halved) for s in problem.sensors))

    error = max(sum(rule.error for rule in own.values()) for own in rules.values())
    return StatisticalModel(on_rules(False), error, partial(on_rules, True))


def _on_nodes(sensor: Sensor, rules: Mapping[sp.Symbol, Rule], is_halved: bool = False) -> Sensor:
    for axis, rule in rules.items():
        finer = rule.halved() if is_halved else rule
        sensor = _along(sensor, axis, finer.nodes, finer.weights)
    return sensor


def _along(sensor: Sensor, axis: sp.Symbol, nodes: Floats, weights: Floats) -> Sensor:
    """The new axis varies fastest."""
    coordinates = {name: np.repeat(values, len(nodes)) for name, values in sensor.coordinates.items()}
    coordinates[axis] = np.tile(nodes, sensor.size)
    quadrature = np.outer(np.ones(sensor.size) if sensor.quadrature is None else sensor.quadrature, weights).ravel()
    return replace(sensor, coordinates=coordinates, size=len(quadrature), quadrature=quadrature)


@dataclass(frozen=True)
class _Record:
    problem: Problem
    sensor: Sensor
    point: Floats
    tolerance: float

    def rules(self) -> dict[sp.Symbol, Rule]:
        """Each axis in turn, on the information summed over the others."""
        axes, sensor = [self.problem.axes[name] for name in self.sensor.continuous], self.sensor
        rules = {axis.symbol: Rule(pilot_edges(axis, len(axes))) for axis in axes}
        model = self._model(_on_nodes(sensor, rules))
        if model.is_solved and model.predict(self.point[None]).solve is None:  # only other sensors need the solver
            return replace(self, problem=replace(self.problem, evolution=None)).rules()
        model = refine(model, self.point, accuracy_excess(model, self.tolerance / 3, with_shift=False))
        wanted = self.tolerance / len(axes) * (0.3 if model.is_solved else 1e-4 if len(axes) == 1 else 0.01)
        # A parameter whose doubling would move the record by less than this many noise levels has no effect.
        floor = np.r_[(1e-6 / model.ranges.sizes_at(self.point)) ** 2, 1e-12]
        for axis in [*axes[::-1], *axes[:0:-1]]:
            others = _on_nodes(sensor, {name: rule for name, rule in rules.items() if name != axis.symbol})
            self._check_jumps(model, others, axis, float(np.abs(model.predict(self.point[None]).values).max()))
            integrals = partial(self._integrals, model, others, axis.symbol)
            rule = adapt(integrals, first_edges(model, others, axis), wanted, floor)
            self._check(axis, rule, integrals(rule.nodes.reshape(-1, 6), rule.weights.reshape(-1, 6)), floor)
            is_large = len(axes) > 1 or others.size * len(rule.nodes) > _FEW_ROWS
            rules[axis.symbol] = thinned(integrals, rule, wanted, floor) if is_large else rule
        if sensor.size * math.prod(len(rule.nodes) for rule in rules.values()) > _MOST_ROWS:
            raise Untrustworthy(f"the record `{sensor.name}` needs over a million points to integrate; list its points")
        return rules

    def _model(self, sensor: Sensor) -> StatisticalModel:
        return StatisticalModel(replace(self.problem, sensors=(sensor,), quantities=(), priors=()))

    def _integrals(
        self, pilot: StatisticalModel, others: Sensor, axis: sp.Symbol, nodes: Floats, weights: Floats
    ) -> Floats:
        """Each panel's information on each parameter, and its squared signal, which shows where else to look."""
        parts, at_once = [], max(1, _ROWS_AT_ONCE // (others.size * nodes.shape[1]))
        for part in (slice(start, start + at_once) for start in range(0, len(nodes), at_once)):
            model = self._model(_along(others, axis, nodes[part].ravel(), weights[part].ravel()))
            model = model.at(replace(pilot.resolution, most_steps=None))
            at = model.linearise(self.point[None])
            if np.isinf(at.cost[0]):
                raise Untrustworthy(model.why_undefined(at))
            signal = model.whitened(at, at.prediction.values[0]) ** 2 * math.isfinite(self._length(axis))
            squares = np.column_stack([model.information_by_observation(at), signal])
            parts.append(squares.reshape(others.size, -1, nodes.shape[1], squares.shape[1]).sum((0, 2)))
        return np.concatenate(parts)

    def _length(self, name: sp.Symbol) -> float:
        return self.problem.axes[name].upper - self.problem.axes[name].lower

    def _check(self, axis: Axis, rule: Rule, panels: Floats, floor: Floats) -> None:
        far = sum(panels[end] for end, place in ((0, axis.lower), (-1, axis.upper)) if math.isinf(place))
        if not rule.error < self.tolerance or (far > 1e-9 * panels.sum(0) + floor).any():
            raise Untrustworthy(
                f"the information in the record `{self.sensor.name}` cannot be integrated along `{axis.name}`: it is "
                "infinite, or changes too quickly"
            )

    def _check_jumps(self, pilot: StatisticalModel, series: Sensor, axis: Axis, typical: float) -> None:
        """A record shows exactly where it jumps, so a parameter that moves a jump has no finite information."""
        places = moving_switches(self.problem, series, axis)
        places = places[(axis.lower < places) & (places < axis.upper)]
        if not len(places):
            return
        gap = 1e-9 * np.maximum(np.abs(places), np.nan_to_num(axis.upper - axis.lower, posinf=0))
        sides = np.clip(np.r_[places - gap, places + gap], axis.lower, axis.upper)
        model = self._model(_along(series, axis.symbol, sides, np.ones(len(sides)))).at(pilot.resolution)
        before, after = np.split(model.predict(self.point[None]).values.reshape(series.size, -1), 2, axis=1)
        if (jumps := np.abs(after - before).max(0) > 1e-3 * typical).any():
            raise Untrustworthy(
                f"the record `{series.name}` jumps at {axis.name} = {places[jumps.argmax()]:.4g}, a place that a "
                "parameter moves, so its information is not finite; list the points of the record"
            )
