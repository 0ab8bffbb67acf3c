"""Reads the jets that the outputs need from the solution, at places and times that may move with the parameters."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, distinct_rows
from pinnrl.kernels.collocation.complex_step import operations, to_columns, to_complex
from pinnrl.kernels.collocation.layout import Layout
from pinnrl.kernels.collocation.mesh import Line
from pinnrl.kernels.tableau import Tableau
from pinnrl.model.nodes import Jet
from pinnrl.model.program import Program

_MOST_ENTRIES = 2_000_000  # at once


@dataclass(frozen=True)
class Request:
    """One jet, at one output's points in one experiment."""

    jet: Jet
    probes: Indices
    coordinates: Mapping[sp.Symbol, Floats]
    moving: Mapping[sp.Symbol, sp.Expr]


class Sited(NamedTuple):
    jet: Jet
    probes: Indices
    times: Floats
    sites: Indices  # of the probes: rows of the next two
    unknowns: Indices
    weights: Floats


class Readings:
    """Fills `values` (member, probe, column) as the steps pass. Only a lone member's places may move."""

    def __init__(
        self,
        layout: Layout,
        lines: Mapping[sp.Symbol, Line],
        known: Mapping[sp.Symbol, Any],
        requests: Sequence[Request],
        tableau: Tableau,
        values: Floats,
    ) -> None:
        self._fields, self._lines, self._tableau, self.values = layout.fields, lines, tableau, values
        self._time = layout.compiled.general.time
        self._pending = []
        for request in requests:
            places = {axis: _places(request, axis, known) for axis in request.coordinates}
            times = places.get(self._time.symbol) if self._time else None
            order = np.arange(len(request.probes)) if times is None else np.argsort(times.real[:, 0], kind="stable")
            self._pending.append((request.jet, request.probes[order], {axis: p[order] for axis, p in places.items()}))
        self._done = np.zeros((len(requests), len(values)), int)

    @property
    def last_time(self) -> float:
        time = self._time.symbol if self._time else None
        return max((places[time][-1, 0].real for _, _, places in self._pending if time in places), default=-np.inf)

    def read(self, members: Indices, start: np.ndarray, length: np.ndarray, series: Floats, until: Floats) -> None:
        """Everything not yet read up to each member's time, from the polynomial of its step.

        `series` is (member, unknown, stage, column): the state before the step, then the stages' increments.
        """
        time = self._time.symbol if self._time else None
        for (jet, probes, places), done in zip(self._pending, self._done, strict=True):
            is_timed, field = time in places, self._fields[jet.state]
            stop = np.searchsorted(places[time].real[:, 0], until, side="right") if is_timed else len(probes)
            counts = np.maximum(stop - done[members], 0)
            owners = np.repeat(np.arange(len(members)), counts)
            wanted = np.arange(len(owners)) + (done[members] + counts - counts.cumsum())[owners]
            done[members] += counts
            at_once = max(1, _MOST_ENTRIES // (math.prod(field.modes.values()) * series[0, 0].size))
            for first in range(0, len(owners), at_once):
                own, rows = owners[first : first + at_once], wanted[first : first + at_once]
                index, weights = self._in_space(jet, {axis: p[rows] for axis, p in places.items()}, len(rows))
                local = series[own[:, None], field.start + index]
                if weights.shape[2] == 1 and np.isrealobj(weights):
                    found = to_complex((weights.mT @ local.reshape(*index.shape, -1)).reshape(-1, *local.shape[2:]))
                else:
                    found = (to_complex(local) * weights[:, :, None]).sum(1)
                share = (places[time][rows] - start[own]) / length[own] if is_timed else np.zeros((1, 1))
                value = self.in_time(jet, found, share, length[own])
                self.values[members[own], probes[rows]] = to_columns(value, series.shape[3])

    def in_time(self, jet: Jet, series: Any, share: Any, length: Any) -> Any:
        """From (…, stage, column) to (…, column), at that share of a step."""
        degrees, powers = np.arange(1, series.shape[-2])[:, None], self._tableau.powers @ series[..., 1:, :]
        if self._time and self._time.name in jet.axes:
            return (degrees * share[..., None, :] ** (degrees - 1) * powers).sum(-2) / length
        return series[..., 0, :] + (share[..., None, :] ** degrees * powers).sum(-2)

    def by_site(self) -> Iterator[Sited]:
        """Each request with its distinct places. They must not move, and each must have a time."""
        for jet, probes, places in self._pending:
            assert self._time
            axes = list(self._fields[jet.state].modes)
            distinct, sites = distinct_rows(np.hstack([places[axis] for axis in axes]))
            index, weights = self._in_space(jet, dict(zip(axes, distinct.T[..., None], strict=True)), len(distinct))
            times = places[self._time.symbol][:, 0]
            yield Sited(jet, probes, times, sites, self._fields[jet.state].start + index, weights[..., 0])

    def _in_space(self, jet: Jet, places: Mapping[sp.Symbol, np.ndarray], count: int) -> tuple[Indices, np.ndarray]:
        """For each place, the field's coefficients that matter there, and their weights (mode, column)."""
        field = self._fields[jet.state]
        index, weights = np.zeros((count, 1), np.intp), np.ones((count, 1, 1))
        for (axis, modes), size in zip(field.modes.items(), field.shape, strict=True):
            own, factors = self._lines[axis].interpolation(places[axis], modes, jet.axes.count(axis.name))
            index = (index[:, :, None] * size + own[:, None]).reshape(count, -1)
            weights = (weights[:, :, None] * factors[:, None]).reshape(count, index.shape[1], -1)
        return index, weights


def _places(request: Request, axis: sp.Symbol, known: Mapping[sp.Symbol, Any]) -> np.ndarray:
    nominal = request.coordinates[axis][:, None]
    if axis not in request.moving:
        return nominal
    return Program([request.moving[axis]])({**known, axis: nominal}, operations())[0] + 0 * nominal
