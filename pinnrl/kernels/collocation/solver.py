"""Runs the general solver for a batch of parameter vectors and every experiment.

A resolution's edges are counted in stretches between anchors: the ends of an axis, and where something switches. So
the mesh follows an anchor that a parameter moves. The axes follow one another in that count.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp

from pinnrl import hardware
from pinnrl.arrays import Floats, Indices, distinct_rows, magnitudes
from pinnrl.kernels.collocation import ties, timeline
from pinnrl.kernels.collocation.complex_step import STEP, complex_values
from pinnrl.kernels.collocation.discrete import Discrete
from pinnrl.kernels.collocation.integrator import Integrator, Stopped
from pinnrl.kernels.collocation.layout import Compiled, Layout
from pinnrl.kernels.collocation.mesh import POINTS, Line
from pinnrl.kernels.collocation.modal.solver import Experiment, ModalSolver
from pinnrl.kernels.collocation.modal.stepper import TABLEAU, Stepping
from pinnrl.kernels.collocation.modal.structure import semilinear
from pinnrl.kernels.collocation.norms import Norms
from pinnrl.kernels.collocation.readings import Readings, Request
from pinnrl.kernels.collocation.separable import is_separable
from pinnrl.kernels.collocation.switches import Switches
from pinnrl.kernels.control import SAME_TIME
from pinnrl.kernels.features import breaks, resolving, shapes
from pinnrl.kernels.job import Status, failure
from pinnrl.kernels.probes import Fields
from pinnrl.kernels.resolution import ODE_TOLERANCE, Resolution
from pinnrl.model.general import General
from pinnrl.model.nodes import Comparison, Jet, Tabulated, jets_in, subexpressions, symbols_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem
from pinnrl.model.program import Program, evaluate
from pinnrl.model.symbols import Axis
from pinnrl.spreading import is_shared, on_processes
from pinnrl.workers import Rebuilt

Key = tuple[float, ...]  # an experiment's covariates
Counts = tuple[tuple[sp.Symbol, int], ...]  # of elements, along each axis
Outcome = tuple[Any, ...]  # status, time reached, steps, roughness

_PDE_TOLERANCE = 3e-3
_MOST_STEPS = 6000
_MOST_ENTRIES = 3e6  # unknowns times columns
_LONG_EFFORT = 5e5


class GeneralSolver(Rebuilt):
    def __init__(self, problem: Problem, general: General, outputs: Sequence[Output]) -> None:
        super().__init__(problem, general, outputs)
        self._problem, self._general, self._stated = problem, general, [*general.dynamics, *general.initial]
        self._switches = Switches(problem, self._stated)
        self._compiled = Compiled(general, self._switches)
        self._is_separable = is_separable(self._compiled)
        self._layout = lru_cache(maxsize=6)(lambda counts: Layout(self._compiled, dict(counts)))
        self.lookup: list[dict[Jet, tuple[np.ndarray, int]]] = []
        self._experiments: dict[Key, list[Request]] = {}
        used = symbols_in(*self._stated)
        self._covariates, self._probes = [c.symbol for c in problem.covariates if c.symbol in used], 0
        for output in outputs:
            self._request(output)
        anchors = {axis.symbol: self._anchors_of(axis) for axis in general.axes}
        self._anchors = {axis: Program(own) for axis, own in anchors.items()}
        switch_times = list(self._switches.moving[general.time.symbol]) if general.time else []
        self._moving_times = Program(switch_times)
        self._event_times = Program([*switch_times, *(time for jump in general.jumps for time in jump.times)])
        rates = {jet.state for jet in jets_in(*general.equations.values()) if self._compiled.time in jet.axes}
        self._needs_settling = bool(general.axes) or rates != general.orders.keys()
        in_time = (n for n in subexpressions(self._stated) if isinstance(n, Comparison | Tabulated))
        self._switches_in_time = bool(general.time and any(node.has(general.time.symbol) for node in in_time))
        self._parameters = [parameter.symbol for parameter in problem.parameters]
        places = (place for own in anchors.values() for place in own)
        is_moving = any(self._switches.moving.values()) or any(request.moving for request in self._requests)
        is_fixed = not (is_moving or self._switches.widths or symbols_in(*places) & set(self._parameters))
        structure = semilinear(self._compiled, self._parameters) if is_fixed else None
        self._modal = ModalSolver(structure, self._parameters) if structure else None
        self._usual_steps = self._last_steps = np.full(len(self._experiments), 10.0 if general.time else 1.0)

    def gpu_for(self, effort: float) -> Any:
        return self._modal and self._modal.gpu_for(effort)

    @property
    def _requests(self) -> Iterator[Request]:
        return (request for own in self._experiments.values() for request in own)

    def _request(self, output: Output) -> None:
        jets, moving = jets_in(output.expression), self._problem.namespace.moving.get(output.name, {})
        self.lookup.append(
            {jet: (self._probes + i * output.size + np.arange(output.size), 0) for i, jet in enumerate(jets)}
        )
        self._probes += len(jets) * output.size
        if not jets:
            return
        keys = np.column_stack([np.zeros(output.size), *(output.coordinates[name] for name in self._covariates)])
        distinct, member = distinct_rows(keys)
        for key, rows in zip(
            distinct,
            np.split(np.argsort(member, kind="stable"), np.cumsum(np.bincount(member))),
            strict=False,
        ):
            places = {axis: values[rows] for axis, values in output.coordinates.items() if axis in self._problem.axes}
            requests = (Request(jet, probes[rows], places, moving) for jet, (probes, _) in self.lookup[-1].items())
            self._experiments.setdefault(tuple(key[1:]), []).extend(requests)

    def _known(self, key: Key) -> dict[sp.Symbol, Any]:
        return {**self._problem.records, **dict(zip(self._covariates, key, strict=True))}

    def _fixed_breaks(self, axis: Axis) -> Floats:
        wide = (
            replace(axis, lower=2 * axis.lower - axis.upper, upper=2 * axis.upper - axis.lower) if axis.ends else axis
        )
        return breaks(self._stated, wide, self._problem, list(map(self._known, self._experiments)))

    def _anchors_of(self, axis: Axis) -> list[sp.Expr]:
        ends = axis.ends or (sp.Float(axis.lower), sp.Float(axis.upper))
        limits = (end for g in self._general.gathers.values() for a, *own in g.over if a == axis.symbol for end in own)
        inner = [
            *map(sp.Float, self._fixed_breaks(axis)[1:-1]),
            *self._switches.moving[axis.symbol],
            *filter(None, limits),
        ]
        return [*ends, *(place for place in dict.fromkeys(inner) if place not in ends)]

    def _lines(self, resolution: Resolution, known: Mapping[sp.Symbol, Any], columns: int) -> dict[sp.Symbol, Line]:
        lines, offset = {}, 0
        for axis, program in self._anchors.items():
            anchors = complex_values(program, known, columns)
            if not anchors[0, 0].real < anchors[1, 0].real or np.isnan(anchors).any():
                raise Stopped(Status.UNSOLVABLE, np.nan)
            own = resolution.edges[(resolution.edges >= offset) & (resolution.edges <= offset + len(anchors) - 1)]
            lines[axis], offset = Line.between(anchors, own - offset), offset + len(anchors) - 1
        return lines

    def coarsest(self) -> Resolution:
        general, known, edges = (
            self._general,
            {**self._known(next(iter(self._experiments))), **self._problem.values_at(self._problem.nominal)},
            [0.0],
        )
        for program in self._anchors.values():
            stretches = len(program(known)) - 1
            parts = max(1, {1: 4, 2: 2}.get(len(general.axes), 1) // stretches)
            edges += (edges[-1] + np.arange(1, stretches * parts + 1) / parts).tolist()
        stops = self._fixed_breaks(general.time) if general.time else np.zeros(0)
        return Resolution(
            np.array(edges if general.axes else []), stops, _PDE_TOLERANCE if general.axes else ODE_TOLERANCE
        )

    def around(self, resolution: Resolution, point: Floats) -> Resolution:
        """The resolution, refined wherever a stated function has a narrow feature at this point."""
        general, edges, offset = self._general, resolution.edges, 0
        known = {**self._known(max(self._experiments)), **self._problem.values_at(point)}
        stops = self._resolving(general.time, resolution.stops, known) if general.time else resolution.stops
        for axis in general.axes:
            anchors = np.array([np.ravel(value)[0] for value in self._anchors[axis.symbol](known)])
            axis = replace(axis, lower=anchors[0], upper=anchors[1])
            anchors, shares = np.sort(np.clip(anchors, *anchors[:2])), offset + np.arange(len(anchors))
            places = np.unique(np.interp(edges[(edges >= shares[0]) & (edges <= shares[-1])], shares, anchors))
            new = np.setdiff1d(self._resolving(axis, places, known), places)
            edges, offset = np.union1d(edges, np.interp(new, anchors, shares)), int(shares[-1])
        return replace(resolution, edges=edges, stops=stops, most_steps=None)

    def _resolving(self, axis: Axis, places: Floats, known: dict[sp.Symbol, Any]) -> Floats:
        others = [other for other in (self._general.time, *self._general.axes) if other and other.symbol != axis.symbol]
        parts = [
            p
            for p in shapes(self._stated, axis.symbol)
            if not (p.has(Comparison) and symbols_in(p) & {o.symbol for o in others})
        ]
        if not parts or len(places) < 2:
            return places
        random = np.random.default_rng(0)
        anywhere = {a.symbol: random.uniform(a.lower, a.upper, 20_000 if others else 1) for a in (axis, *others)}
        heights = (np.nan_to_num(evaluate(part, {**known, **anywhere}), posinf=0, neginf=0) for part in parts)
        rows = sorted({0, *(int(np.abs(height - np.median(height)).argmax()) for height in heights)})[:6]
        return resolving(
            Program(parts), axis.symbol, places, known | {o.symbol: anywhere[o.symbol][rows, None] for o in others}
        )

    def solve(self, points: Floats, resolution: Resolution) -> Fields:
        """A member's result does not depend on the others, so any part of the batch may go to another core."""
        if gpu := self.gpu_for(len(points) * self.effort(self._usual_steps, resolution)):
            return self._solve(points, resolution, gpu)
        effort = len(points) * self.effort(self._last_steps, resolution)
        count = min(len(points), hardware.cores() * (1 + 3 * (effort > _LONG_EFFORT))) if is_shared(effort) else 1
        tasks = [partial(self._solve, part, resolution) for part in np.array_split(points, count)]
        found = Fields.joined(list(on_processes(tasks)))
        self._last_steps = found.steps.mean(0)
        return found

    def _solve(self, points: Floats, resolution: Resolution, gpu: Any = None) -> Fields:
        values = np.full((len(points), self._probes, 1 + points.shape[1]), np.nan)
        roughness, failures = np.zeros((len(points), max(resolution.elements, 1))), [""] * len(points)
        steps = np.zeros((len(points), len(self._experiments)))
        for index, key in enumerate(self._experiments):
            members = np.flatnonzero([not cause for cause in failures])
            with np.errstate(all="ignore"):
                outcomes = dict(self._in_modes(points, members, resolution, key, values, gpu))
                for member in sorted(set(members.tolist()) - outcomes.keys()):
                    outcomes[member] = self._alone(points[member], resolution, key, values[member : member + 1])
            for member, (status, reached, taken, rough) in outcomes.items():
                steps[member, index] = taken + 1
                roughness[member] += np.nan_to_num(rough)
                if status:
                    place = {self._general.time.name: reached} if self._general.time else {}
                    failures[member] = failure(Status(status), place, dict(zip(self._covariates, key, strict=True)))
        values[..., 1:] /= magnitudes(points)[:, None]
        return Fields(values[..., None], failures, roughness, steps)

    def _in_modes(
        self, points: Floats, members: Indices, resolution: Resolution, key: Key, values: Floats, gpu: Any
    ) -> Iterator[tuple[int, Outcome]]:
        known, time = self._known(key), self._general.time
        if not (self._modal and time and len(members)):
            return
        lines = self._lines(resolution, known, 1)
        if self._unknowns(_counts(lines)) * values.shape[2] > _MOST_ENTRIES:
            return
        layout, slack = self._layout(_counts(lines)), SAME_TIME * (time.upper - time.lower)
        readings = Readings(layout, lines, known, self._experiments[key], TABLEAU, values)
        stops = timeline.stops_until(readings, np.array([time.lower]), [self._stops(resolution)[:, None]], slack)
        stepping = Stepping(Norms(layout, lines), np.concatenate(stops), resolution.tolerance, _most_steps(resolution))
        experiment = Experiment((key, resolution.edges.tobytes()), layout, lines, known, readings, stepping)
        yield from self._modal.solve(experiment, points, members, gpu)

    def _alone(self, point: Floats, resolution: Resolution, key: Key, values: Floats) -> Outcome:
        def known_at(nudge: Floats) -> dict[sp.Symbol, Any]:
            moved = (point + nudge * magnitudes(point))[:, None] + 1j * STEP * np.diag(magnitudes(point))
            return {**self._known(key), **dict(zip(self._parameters, moved, strict=True))}

        known, columns = known_at(np.zeros(len(point))), 1 + len(point)
        nudge = ties.parting(self._places(known, resolution), len(point))
        known, blur = (known_at(nudge), 10 * ties.GAP) if nudge.any() else (known, 0.0)
        integrator, status, reached = None, Status.SOLVED, 0.0
        try:
            lines = self._lines(resolution, known, columns - 1)
            if self._unknowns(_counts(lines)) * columns > _MOST_ENTRIES:
                raise Stopped(Status.TOO_LARGE, 0.0)
            discrete = Discrete(self._layout(_counts(lines)), lines, known, columns)
            budget = resolution.tolerance, _most_steps(resolution)
            integrator = Integrator(discrete, self._switches.widths, self._is_separable, *budget)
            readings = Readings(discrete.layout, lines, known, self._experiments[key], integrator.tableau, values)
            timeline.run(integrator, readings, self._stops(resolution), self._moving_times, self._needs_settling, blur)
        except Stopped as stop:
            status, reached = stop.status, stop.time
        if blur:
            rows = np.concatenate([request.probes for request in self._experiments[key]])
            values[0, rows, 0] -= values[0, rows, 1:] @ nudge
        return status, reached, integrator.steps if integrator else 0, integrator.roughness if integrator else 0.0

    def _places(self, known: Mapping[sp.Symbol, Any], resolution: Resolution) -> Iterator[tuple[np.ndarray, float]]:
        """Along each axis, where something switches or jumps; with the axis' length."""
        evaluated = partial(complex_values, known=known, columns=len(self._parameters))
        for anchors in map(evaluated, self._anchors.values()):
            lower, upper = anchors.real[:2, 0]
            yield anchors[(anchors.real[:, 0] > lower) & (anchors.real[:, 0] < upper)], upper - lower
        if (time := self._general.time) and (events := evaluated(self._event_times)).imag.any():
            fixed = np.broadcast_to(self._stops(resolution)[:, None], (len(self._stops(resolution)), events.shape[1]))
            yield np.concatenate([fixed, events]), time.upper - time.lower

    def _stops(self, resolution: Resolution) -> Floats:
        """The end of the axis is one only if something may switch there."""
        return resolution.stops if self._switches_in_time else resolution.stops[:-1]

    def _unknowns(self, pairs: Counts) -> int:
        counts = dict(pairs)
        return sum(
            int(np.prod([counts[a] * (POINTS + m) for a, m in own.items()])) for own in self._general.orders.values()
        )

    def effort(self, steps: Floats, resolution: Resolution) -> float:
        axes, columns = self._general.axes, 1 + len(self._problem.parameters)
        unknowns = self._unknowns(tuple((axis.symbol, resolution.elements // len(axes)) for axis in axes))
        if self._modal:
            return float(steps.sum()) * (300 + 0.4 * unknowns * columns)
        factoring = 0 if self._is_separable else {0: 1, 1: 4, 2: 3 * unknowns**0.5, 3: unknowns}[len(axes)]
        return float(steps.sum()) * (600 + 500 * len(axes) + unknowns * (1.5 * columns + factoring))


def _counts(lines: Mapping[sp.Symbol, Line]) -> Counts:
    return tuple((axis, line.count) for axis, line in lines.items())


def _most_steps(resolution: Resolution) -> int:
    return resolution.most_steps or _MOST_STEPS + 10 * len(resolution.stops)
