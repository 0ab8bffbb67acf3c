"""Runs the compiled solver for a batch of parameter vectors and every experiment."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp

from pinnrl import hardware
from pinnrl.arrays import Floats, power_of_two
from pinnrl.kernels.compiled import kernel
from pinnrl.kernels.executables import on_device, one_core
from pinnrl.kernels.features import breaks, cross_sections, resolving, shapes, with_sides
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Job, Setting, Status, failure
from pinnrl.kernels.packing import initial_values, jobs_of, padded, padded_rows, parts_of, setting_of
from pinnrl.kernels.probes import Fields, Probes
from pinnrl.kernels.resolution import ODE_TOLERANCE, PDE_TOLERANCE, Resolution
from pinnrl.kernels.settling import Settling
from pinnrl.kernels.timetable import Timetable
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Record, symbols_in
from pinnrl.model.problem import End, Evolution, Jump, Problem
from pinnrl.model.program import Program
from pinnrl.model.symbols import Axis
from pinnrl.spreading import on_threads
from pinnrl.workers import Rebuilt

_CALL_EFFORT = 500  # that is worth a call of its own
_MOST_ON_A_GPU = 2**15
_STARTS_AT_ONCE = 100_000


class Solver(Rebuilt):
    gpu_for = staticmethod(hardware.gpu_for)

    def __init__(self, problem: Problem, evolution: Evolution, probes: Probes) -> None:
        super().__init__(problem, evolution, probes)
        self._problem, self._evolution, self._probes = problem, evolution, probes
        self._parameters = tuple(parameter.symbol for parameter in problem.parameters)
        used = symbols_in(*evolution.dynamics)
        self._records = tuple(sorted((name for name in used if isinstance(name, Record)), key=str))
        self._kernel = kernel(_for_kernel(evolution, problem), self._parameters, (*probes.covariates,), self._records)
        self._initial = [Formula(with_sides(value, problem), self._parameters) for value in evolution.initial]
        self._experiments, self._most_probes = probes.experiments, int(np.diff(probes.bounds).max())
        # Features are sought only where the solver goes, so that a generous time axis does not thin the samples.
        last = float(probes.times.max())
        self._time = replace(evolution.time, upper=last) if last > evolution.time.lower else evolution.time
        self._setting, self._lasting = lru_cache(maxsize=8)(self._setting_on), lru_cache(maxsize=2)(self._lasting_on)
        self._last_steps = 20.0
        self._timetable = Timetable(evolution, self._parameters) if evolution.jumps or evolution.switches else None
        self._settling = None
        if evolution.steady is not None:
            self._settling = Settling(evolution, probes, problem.records, partial(Solver, problem))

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
                known = {**experiment, **self._problem.values_at(point)}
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
        jobs, count, shape = jobs_of(self._probes, resolution, points), max(resolution.elements, 1), (len(points), -1)
        if self._timetable:
            names, columns = (*self._parameters, *self._probes.covariates), np.c_[jobs.point, jobs.covariates].T
            jobs = self._timetable.added_to(jobs, self._known(dict(zip(names, columns, strict=True))))
        packed, ends = jobs.packed(), np.cumsum(jobs.probes)
        values = np.empty((ends[-1], 1 + points.shape[1], len(self._evolution.fields)))
        roughness, summaries = np.empty((len(ends), count)), np.empty((len(ends), 4))

        starts, steps_before = self._settling(points, resolution) if self._settling else (None, 0)
        # Long formulas cost the same for few jobs as for many, but the starts of all may not fit the memory.
        if starts is None and count * len(ends) * values[0].size < _STARTS_AT_ONCE:
            starts = self._start(jobs, resolution)

        def run(call: Any, part: slice) -> None:
            own = self._start(Job._make(each[part] for each in jobs), resolution) if starts is None else starts[part]
            outcome = call(packed[part], own)
            values[ends[part][-1] - len(outcome.probed) : ends[part][-1]] = outcome.probed
            roughness[part], summaries[part] = outcome.roughness.reshape(-1, count), outcome.summary

        sizes = resolution.elements, self._most_probes, packed.shape[1]
        # A GPU gains only by many jobs at once, whatever each one costs.
        if gpu := hardware.gpu_for(self.effort(np.full(len(ends), 20.0), resolution) * (len(ends) > 100)):
            hardware.note_use(gpu)
            room = hardware.gpu_bytes(gpu) // self._kernel.bytes_of_a_job(*sizes)
            most, setting = min(power_of_two(room // 2 + 1), _MOST_ON_A_GPU), self._setting(resolution, gpu)
            call = partial(self._kernel.side_by_side, gpu, setting, probes=self._most_probes, most=most)
            for part in parts_of(jobs.probes, most, ends[-1]):
                run(call, part)
        else:
            most, rows = self._kernel.room(*sizes)
            effort = self.effort(np.full(len(ends), self._last_steps), resolution) + 0.05 * values.size
            calls = min(max(effort // _CALL_EFFORT, 1), hardware.cores() * (1 + 3 * (effort > 20 * _CALL_EFFORT)))
            call = partial(self._kernel.in_turn, self._setting(resolution, one_core()), rows=rows)
            parts = parts_of(jobs.probes, min(most, math.ceil(len(ends) / calls)), rows)
            on_threads([partial(run, call, part) for part in parts], effort)
        statuses, reached, steps, probed = (column.reshape(shape) for column in summaries.T)
        if self._settling and starts is not None:
            statuses[np.isnan(starts).any((1, 2, 3)).reshape(shape)] = Status.UNSTEADY
        self._last_steps, failures = float(steps.mean()), [""] * len(points)
        for job in np.flatnonzero(statuses)[::-1]:
            member, index = divmod(int(job), len(self._experiments))
            values[ends[job] - jobs.probes[job] + int(probed[member, index]) : ends[job]] = np.nan
            time = {self._evolution.time.name: reached[member, index]}
            failures[member] = failure(Status(int(statuses[member, index])), time, self._experiments[index])
        values = values.reshape(*shape, *values.shape[1:])
        values[(statuses == Status.BACKWARD).any(1)] = np.nan
        return Fields(values, failures, np.nan_to_num(roughness.reshape(*shape, count).sum(1)), steps + steps_before)

    def effort(self, steps: Floats, resolution: Resolution) -> float:
        fields, elements, columns = len(self._evolution.fields), resolution.elements, 1 + len(self._parameters)
        step = elements * fields * (3 + columns * fields) if elements else 1 + fields**2 * (fields + 3 * columns) / 100
        return float((60 + step * steps).sum())

    def _setting_on(self, resolution: Resolution, device: Any) -> Setting:
        own = on_device(setting_of(self._probes, resolution, len(self._initial)), device)
        return own._replace(**self._lasting(device))

    def _lasting_on(self, device: Any) -> dict[str, Any]:
        records = tuple(padded_rows(self._problem.records[name]) for name in self._records)
        times, sites = padded(self._probes.times), padded(self._probes.sites)
        return on_device({"times": times, "sites": sites, "records": records}, device)

    def _start(self, jobs: Job, resolution: Resolution) -> Floats:
        parameters = dict(zip(self._parameters, jobs.point.T[..., None, None], strict=True))
        covariates = dict(zip(self._probes.covariates, jobs.covariates.T[..., None, None], strict=True))
        return initial_values(self._evolution, self._initial, parameters, self._known(covariates), resolution)

    def _known(self, covariates: dict[sp.Symbol, Any]) -> dict[sp.Symbol, Any]:
        return {**self._problem.records, **covariates}


def _for_kernel(evolution: Evolution, problem: Problem) -> Evolution:
    """Only what the compiled code depends on, so that other edits of the spec find the same kernel."""

    def sided(expressions: tuple[sp.Expr | None, ...]) -> tuple[Any, ...]:
        return tuple(None if expression is None else with_sides(expression, problem) for expression in expressions)

    def bare(axis: Axis) -> Axis:
        return Axis(axis.symbol, "", axis.span, 0.0, 1.0, curvature=axis.curvature * axis.has_centre)

    # A moving switch reads a flag, which its event turns from -1 to 1.
    flags = [sp.Symbol(f"switch {index} is past", real=True) for index in range(len(evolution.switches))]
    by_flags = {
        node: node.func(flag * derivative(node.args[0] - node.args[1], evolution.time.symbol), sp.S.Zero)
        for (node, _), flag in zip(evolution.switches, flags, strict=True)
    }
    return Evolution(
        evolution.fields,
        sided(tuple(source.xreplace(by_flags) for source in evolution.sources)),
        (),
        bare(evolution.time),
        bare(evolution.space) if evolution.space else None,
        sided(evolution.fluxes),
        tuple(End(sided(end.constraints), sided(end.fluxes)) for end in evolution.ends),
        tuple(Jump(jump.state, with_sides(jump.value, problem), (), jump.span) for jump in evolution.jumps),
        tuple((flag, sp.S.Zero) for flag in flags),
    )
