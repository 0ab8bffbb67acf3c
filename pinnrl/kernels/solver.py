"""Runs the compiled solver for a batch of parameter vectors and every experiment."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.kernels.compiled import kernel, on_device
from pinnrl.kernels.elements import NODE_COUNT, interpolation, node_positions
from pinnrl.kernels.features import breaks, cross_sections, distinct, resolving, shapes, side_of, with_sides
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Setting, Status
from pinnrl.kernels.probes import Fields, Probes
from pinnrl.kernels.resolution import MOST_ELEMENTS, Resolution
from pinnrl.model.nodes import Record, symbols_in
from pinnrl.model.problem import Axis, End, Evolution, Problem
from pinnrl.model.program import Program, Rows

_USUAL_ELEMENTS = 256
_USUAL_PROBES = 1024
_USUAL_ROWS = 16384
_MOST_ELEMENT_STEPS = 3_000_000
_ODE_TOLERANCE = 1e-5
_WORTH_A_THREAD = 100  # element steps
_CAUSES = {
    Status.STALLED: "the solve stopped at {place}, where the solution blows up or the equations are undefined",
    Status.OVER_BUDGET: "the solve was given up at {place}: the solution changes too quickly to follow to the end",
    Status.BACKWARD: "the problem is ill-posed: diffusion turns negative by {place}",
}


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())


def _padded(values: Any, usual: int, fill: float = 0) -> np.ndarray:
    """Sizes come in a few classes, because each new one is compiled."""
    capacity = usual
    while capacity < len(values):
        capacity *= 16
    padded = np.full((capacity, *values.shape[1:]), fill, dtype=values.dtype)
    padded[: len(values)] = values
    return padded


@dataclass(frozen=True)
class _Experiment:
    known: Mapping[sp.Symbol, Any]  # covariates and records
    probes: Indices  # in order of time


class Solver:
    def __init__(self, problem: Problem, evolution: Evolution, probes: Probes) -> None:
        self._problem, self._evolution, self._probes = problem, evolution, probes
        self._parameters = tuple(parameter.symbol for parameter in problem.parameters)
        used = symbols_in(*evolution.dynamics)
        records = tuple(sorted((name for name in used if isinstance(name, Record)), key=str))
        self._kernel = kernel(_for_kernel(evolution, problem), self._parameters, tuple(probes.covariates), records)
        self._records = on_device(tuple(_padded_rows(problem.records[name]) for name in records))
        self._initial = [Formula(with_sides(value, problem), self._parameters) for value in evolution.initial]
        self._experiments = [
            _Experiment({**problem.records, **covariates}, members) for covariates, members in probes.experiments()
        ]
        self._prepared = lru_cache(maxsize=8)(self._prepare)
        self._last_work = 0.0

    def coarsest(self) -> Resolution:
        evolution, known = self._evolution, [experiment.known for experiment in self._experiments]
        stops = breaks(evolution.dynamics, evolution.time, self._problem, known)
        if not evolution.space:
            return Resolution(stops=stops, tolerance=_ODE_TOLERANCE)
        edges = breaks([*evolution.dynamics, *evolution.initial], evolution.space, self._problem, known)
        return Resolution(edges if len(edges) > 2 else np.linspace(edges[0], edges[1], 3), stops, 1e-2)

    def around(self, resolution: Resolution, point: Floats) -> Resolution:
        """The resolution, refined wherever a stated function has a narrow feature at this point."""
        evolution, time, space = self._evolution, self._evolution.time, self._evolution.space

        def along(axis: Axis, other: Axis | None, expressions: list[sp.Expr], places: Floats) -> Floats:
            parts = shapes(expressions, axis.symbol)
            varies = any(part.has(*self._probes.covariates) for part in parts)
            for experiment in self._experiments[: None if varies else 1] if parts else ():
                known = {**experiment.known, **self._problem.values_at(point)}
                if other:
                    known[other.symbol] = cross_sections(parts, axis, other, known)[:, None]
                places = resolving(Program(parts), axis.symbol, places, known)
            return places

        stops = along(time, space, evolution.dynamics, resolution.stops)
        resolution = replace(resolution, stops=stops, most_steps=None)
        if space:
            return replace(
                resolution, edges=along(space, time, [*evolution.dynamics, *evolution.initial], resolution.edges)
            )
        if all(value != 0 for value in evolution.initial):
            return resolution
        # Without a size to go by, a field that starts like t^20 is followed through hundreds of decades.
        with np.errstate(divide="ignore"):
            reached = np.abs(np.nan_to_num(self.solve(point[None], resolution).values[0, :, 0])).max(0)
            return replace(resolution, sizes=tuple(10 ** np.floor(np.log10(reached))))

    def solve(self, points: Floats, resolution: Resolution) -> Fields:
        prepared, count = self._prepared(resolution), max(resolution.elements, 1)
        values = np.empty((len(points), len(self._probes.times), 1 + points.shape[1], len(self._evolution.fields)))
        roughness = np.zeros((len(points), len(prepared), count))
        summaries = np.zeros((len(points), len(prepared), 3))
        with_sizes = np.stack([points, np.where(points == 0, 1.0, np.abs(points))], axis=1)

        def run(job: int) -> None:
            member, index = divmod(job, len(prepared))
            experiment, (setting, initial) = self._experiments[index], prepared[index]
            if initial is None:
                initial = self._start(points[member], resolution, experiment)
            outcome = self._kernel(setting, initial, with_sizes[member])
            values[member, experiment.probes] = np.asarray(outcome.probed)[: len(experiment.probes)]
            roughness[member, index] = np.asarray(outcome.roughness)[:count]
            summaries[member, index] = outcome.summary

        jobs = range(len(points) * len(prepared))
        list((_threads().map if len(jobs) > 1 and self._last_work > _WORTH_A_THREAD else map)(run, jobs))
        self._last_work = summaries[..., 2].mean() * count
        statuses, reached = summaries[..., 0], summaries[..., 1]
        values[(statuses == Status.BACKWARD).any(1)] = np.nan
        failures = [self._failure(*pair) if pair[0].any() else "" for pair in zip(statuses, reached, strict=True)]
        return Fields(values, failures, np.nan_to_num(roughness.sum(1)), summaries[..., 2])

    def _failure(self, statuses: Floats, reached: Floats) -> str:
        index = int(np.flatnonzero(statuses)[0])
        place = [f"{self._evolution.time.name} = {reached[index]:.3g}"]
        place += [f"{name} = {self._experiments[index].known[name]:g}" for name in self._probes.covariates]
        return _CAUSES[Status(statuses[index])].format(place=", ".join(place))

    def _prepare(self, resolution: Resolution) -> list[tuple[Setting, Any]]:
        """Each experiment's setting on the device, and its initial values if no parameter changes them."""
        is_fixed = not any(formula.variables for formula in self._initial)
        return [
            (
                on_device(self._setting(resolution, experiment))._replace(records=self._records),
                on_device(self._start(self._problem.nominal, resolution, experiment)) if is_fixed else None,
            )
            for experiment in self._experiments
        ]

    def _setting(self, resolution: Resolution, experiment: _Experiment) -> Setting:
        chosen, stops = experiment.probes, resolution.stops
        end = max(self._probes.times[chosen[-1]], stops[0] + 1e-9 * (stops[-1] - stops[0]))
        stops = distinct(np.r_[stops[stops < end], end])
        count = max(resolution.elements, 1)
        if self._evolution.space:
            edges = np.r_[resolution.edges, np.zeros(_capacity(count) - count)]
            elements, weights = self._weights(
                resolution.edges, self._probes.places[chosen], self._probes.is_slope[chosen]
            )
        else:
            edges, elements, weights = np.array([0.0, 1.0]), np.zeros(len(chosen), np.intp), np.ones((len(chosen), 1))
        most_steps = resolution.most_steps or _MOST_ELEMENT_STEPS // count + 20 * len(stops)
        return Setting(
            edges=edges,
            stops=_padded(stops, _USUAL_ROWS),
            times=_padded(self._probes.times[chosen], _USUAL_PROBES),
            elements=_padded(elements, _USUAL_PROBES),
            weights=_padded(weights, _USUAL_PROBES),
            counts=np.array([count, len(stops), len(chosen), most_steps]),
            tolerance=np.float64(resolution.tolerance),
            # They fade as the tolerance tightens, for an experiment that turns on the smallest values.
            sizes=np.array(resolution.sizes or [0.0] * len(self._initial))
            * 0.1
            * resolution.tolerance**2
            / _ODE_TOLERANCE**2,
            covariates=np.array([experiment.known[name] for name in self._probes.covariates], dtype=float),
            records=(),
        )

    @staticmethod
    def _weights(edges: Floats, places: Floats, is_slope: Mask) -> tuple[Indices, Floats]:
        elements, weights = interpolation(edges, places)
        weights[is_slope] = interpolation(edges, places[is_slope], of_slope=True)[1]
        return elements, weights

    def _start(self, point: Floats, resolution: Resolution, experiment: _Experiment) -> Floats:
        """The initial values and their sensitivities, as (element, column, unknown)."""
        time, space, count = self._evolution.time, self._evolution.space, max(resolution.elements, 1)
        known = {**experiment.known, **dict(zip(self._parameters, point, strict=True))}
        known[time.symbol] = known[side_of(time.symbol)] = np.float64(time.lower)
        if space:
            known[space.symbol] = node_positions(resolution.edges)
            known[side_of(space.symbol)] = known[space.symbol].mean(1, keepdims=True)
        start = np.zeros(
            (_capacity(count) if space else 1, 1 + len(point), NODE_COUNT if space else 1, len(self._initial))
        )
        for field, formula in enumerate(self._initial):
            start[:count, 0, :, field], partials = formula(known)
            for parameter, slope in partials.items():
                start[:count, 1 + self._parameters.index(parameter), :, field] = slope
        if space:
            # At a jump the shared node takes the mean by width, which keeps the amount of each field exact.
            widths = np.diff(resolution.edges)[:, None, None]
            left, right = start[: count - 1, :, -1], start[1:count, :, 0]
            left[:] = right[:] = left + (right - left) * widths[1:] / (widths[:-1] + widths[1:])
        return start.reshape(*start.shape[:2], -1)


def _capacity(elements: int) -> int:
    return _USUAL_ELEMENTS if elements <= _USUAL_ELEMENTS else max(MOST_ELEMENTS, 1 << (elements - 1).bit_length())


def _padded_rows(rows: Rows) -> Rows:
    return Rows(
        _padded(np.r_[rows.knots, np.inf], _USUAL_ROWS, np.inf), *(_padded(part, _USUAL_ROWS) for part in rows[1:])
    )


def _for_kernel(evolution: Evolution, problem: Problem) -> Evolution:
    """Only what the compiled code depends on, so that other edits of the spec find the same kernel."""

    def sided(expressions: tuple[sp.Expr | None, ...]) -> tuple[Any, ...]:
        return tuple(None if expression is None else with_sides(expression, problem) for expression in expressions)

    def bare(axis: Axis) -> Axis:
        return Axis(axis.symbol, "", axis.span, 0.0, 1.0)

    ends = tuple(End(sided(end.constraints), sided(end.fluxes)) for end in evolution.ends)
    space = bare(evolution.space) if evolution.space else None
    return Evolution(
        evolution.fields, sided(evolution.sources), (), bare(evolution.time), space, sided(evolution.fluxes), ends
    )
