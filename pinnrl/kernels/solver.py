"""Runs the compiled solver for a batch of parameter vectors and every experiment."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels.compiled import kernel, on_device
from pinnrl.kernels.features import breaks, cross_sections, resolving, shapes, with_sides
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Setting, Status, failure
from pinnrl.kernels.packing import initial_values, padded_rows, setting_of
from pinnrl.kernels.probes import Experiment, Fields, Probes
from pinnrl.kernels.resolution import ODE_TOLERANCE, PDE_TOLERANCE, Resolution
from pinnrl.model.nodes import Record, symbols_in
from pinnrl.model.problem import End, Evolution, Problem
from pinnrl.model.program import Program
from pinnrl.model.symbols import Axis

_WORTH_A_THREAD = 100  # element steps


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count())


class Solver:
    def __init__(self, problem: Problem, evolution: Evolution, probes: Probes) -> None:
        self._problem, self._evolution, self._probes = problem, evolution, probes
        self._parameters = tuple(parameter.symbol for parameter in problem.parameters)
        used = symbols_in(*evolution.dynamics)
        records = tuple(sorted((name for name in used if isinstance(name, Record)), key=str))
        self._kernel = kernel(_for_kernel(evolution, problem), self._parameters, tuple(probes.covariates), records)
        self._records = on_device(tuple(padded_rows(problem.records[name]) for name in records))
        self._initial = [Formula(with_sides(value, problem), self._parameters) for value in evolution.initial]
        self._experiments = list(probes.experiments())
        # Features are sought only where the solver goes, so that a generous time axis does not thin the samples.
        last = float(probes.times.max())
        self._time = replace(evolution.time, upper=last) if last > evolution.time.lower else evolution.time
        self._prepared = lru_cache(maxsize=8)(self._prepare)
        self._last_work = 0.0

    def coarsest(self) -> Resolution:
        evolution, known = self._evolution, list(map(self._known, self._experiments))
        stops = breaks(evolution.dynamics, self._time, self._problem, known)
        if not evolution.space:
            return Resolution(stops=stops, tolerance=ODE_TOLERANCE)
        edges = breaks([*evolution.dynamics, *evolution.initial], evolution.space, self._problem, known)
        return Resolution(edges if len(edges) > 2 else np.linspace(edges[0], edges[1], 3), stops, PDE_TOLERANCE)

    def around(self, resolution: Resolution, point: Floats) -> Resolution:
        """The resolution, refined wherever a stated function has a narrow feature at this point."""
        evolution, time, space = self._evolution, self._time, self._evolution.space

        def along(axis: Axis, other: Axis | None, expressions: list[sp.Expr], places: Floats) -> Floats:
            parts = shapes(expressions, axis.symbol)
            varies = any(part.has(*self._probes.covariates) for part in parts)
            for experiment in self._experiments[: None if varies else 1] if parts else ():
                known = {**experiment.covariates, **self._problem.values_at(point)}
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

    def effort(self, steps: Floats, resolution: Resolution) -> float:
        fields, elements, columns = len(self._evolution.fields), resolution.elements, 1 + len(self._parameters)
        step = elements * fields * (3 + columns * fields) if elements else 1 + fields**2 * (fields + 3 * columns) / 100
        return float((60 + step * steps).sum())

    def _failure(self, statuses: Floats, reached: Floats) -> str:
        index = int(np.flatnonzero(statuses)[0])
        time = {self._evolution.time.name: reached[index]}
        return failure(Status(statuses[index]), time, self._experiments[index].covariates)

    def _prepare(self, resolution: Resolution) -> list[tuple[Setting, Any]]:
        """Each experiment's setting on the device, and its initial values if no parameter changes them."""
        is_fixed, prepared = not any(formula.variables for formula in self._initial), []
        for experiment in self._experiments:
            setting = on_device(setting_of(experiment, resolution, len(self._initial)))._replace(records=self._records)
            initial = on_device(self._start(self._problem.nominal, resolution, experiment)) if is_fixed else None
            prepared.append((setting, initial))
        return prepared

    def _start(self, point: Floats, resolution: Resolution, experiment: Experiment) -> Floats:
        parameters = dict(zip(self._parameters, point, strict=True))
        return initial_values(self._evolution, self._initial, parameters, self._known(experiment), resolution)

    def _known(self, experiment: Experiment) -> dict[sp.Symbol, Any]:
        return {**self._problem.records, **experiment.covariates}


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
