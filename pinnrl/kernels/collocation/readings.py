"""Reads the jets that the outputs need from the solution, at places and times that may move with the parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices
from pinnrl.kernels.collocation.complex_step import operations, to_columns, to_complex
from pinnrl.kernels.collocation.discrete import Discrete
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


class Readings:
    """Fills `values` (probe, column) as the steps pass."""

    def __init__(self, discrete: Discrete, requests: Sequence[Request], tableau: Tableau, values: Floats) -> None:
        self._discrete, self._tableau, self._values = discrete, tableau, values
        self._time = discrete.layout.compiled.general.time
        self._pending = []
        for request in requests:
            places = {axis: self._places(request, axis) for axis in request.coordinates}
            times = places.get(self._time.symbol) if self._time else None
            order = np.arange(len(request.probes)) if times is None else np.argsort(times.real[:, 0], kind="stable")
            self._pending.append((request.jet, request.probes[order], {axis: p[order] for axis, p in places.items()}))
        self._done = [0] * len(requests)

    def _places(self, request: Request, axis: sp.Symbol) -> np.ndarray:
        nominal = request.coordinates[axis][:, None]
        if axis not in request.moving:
            return nominal
        return Program([request.moving[axis]])({**self._discrete.known, axis: nominal}, operations())[0] + 0 * nominal

    @property
    def last_time(self) -> np.ndarray:
        times = (
            places[self._time.symbol][-1]
            for _, _, places in self._pending
            if self._time and self._time.symbol in places
        )
        return max(times, key=lambda time: time.real[0], default=np.array([-np.inf]))

    def read(self, start: Any, length: Any, state: Floats, stages: Floats, until: float) -> None:
        """Everything not yet read up to that time, from the step's polynomial."""
        time, degrees = self._time.symbol if self._time else None, np.arange(1, stages.shape[1] + 1)
        for index, (jet, probes, places) in enumerate(self._pending):
            is_timed = time in places
            stop = int(np.searchsorted(places[time].real[:, 0], until, side="right")) if is_timed else len(probes)
            field = self._discrete.layout.fields[jet.state]
            at_once = max(1, _MOST_ENTRIES // (int(np.prod(list(field.modes.values()))) * stages[0].size))
            for first in range(self._done[index], stop, at_once):
                rows = slice(first, min(first + at_once, stop))
                found = self._in_space(
                    jet,
                    {a: p[rows] for a, p in places.items()},
                    rows.stop - first,
                    np.concatenate([state[field.rows, None], stages[field.rows]], axis=1),
                )
                share = ((places[time][rows] - start) / length if is_timed else np.zeros((1, 1)))[:, None]
                powers = self._tableau.powers @ found[:, 1:]
                if self._time and self._time.name in jet.axes:
                    value = (degrees[:, None] * share ** (degrees[:, None] - 1) * powers).sum(1) / length
                else:
                    value = found[:, 0] + (share ** degrees[:, None] * powers).sum(1)
                self._values[probes[rows]] = to_columns(value, self._discrete.columns)
            self._done[index] = max(self._done[index], stop)

    def _in_space(
        self, jet: Jet, places: Mapping[sp.Symbol, np.ndarray], count: int, coefficients: Floats
    ) -> np.ndarray:
        field = self._discrete.layout.fields[jet.state]
        index, weights = np.zeros((count, 1), np.intp), np.ones((count, 1, 1))
        for (axis, modes), size in zip(field.modes.items(), field.shape, strict=True):
            own, factors = self._discrete.lines[axis].interpolation(places[axis], modes, jet.axes.count(axis.name))
            index = (index[:, :, None] * size + own[:, None]).reshape(count, -1)
            weights = (weights[:, :, None] * factors[:, None]).reshape(count, index.shape[1], -1)
        return (to_complex(coefficients[index]) * weights[:, :, None]).sum(1)
