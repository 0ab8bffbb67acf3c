"""The steady state that an ODE starts from, found by waiting for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, distinct_rows, magnitudes
from pinnrl.kernels import control
from pinnrl.kernels.probes import Probes
from pinnrl.kernels.resolution import Resolution
from pinnrl.model.problem import Evolution
from pinnrl.model.program import evaluate

_WAITS = 1e4, 1e6, 1e8  # in lengths of the axis
_MOST_STEPS = 20_000
_SHARES = np.r_[0, np.geomspace(1e-10, 1e-2, 9), 1]  # of a wait: all show the peaks, and the last two the change


class Settling:
    """`solver_for` makes the compiled solver of an ODE without events."""

    def __init__(
        self, evolution: Evolution, probes: Probes, known: Mapping[sp.Symbol, Any], solver_for: Callable[..., Any]
    ) -> None:
        time, steady, count = evolution.time, evolution.steady or {}, len(probes.bounds) - 1
        self._span = time.upper - time.lower
        columns = [evaluate(steady.get(name, name), {**known, **probes.covariates}) for name in probes.covariates]
        settings, self._which = distinct_rows(np.reshape([own * np.ones(count) for own in columns], (-1, count)).T)
        sources = tuple(source.xreplace({time.symbol: sp.Float(time.lower)}) for source in evolution.sources)
        initial = tuple(value.xreplace({time.symbol: sp.Float(time.lower)}) for value in evolution.initial)
        covariates = dict(zip(probes.covariates, settings.T, strict=True))
        bounds = len(_SHARES) * np.arange(len(settings) + 1)

        def waiting(wait: float) -> Any:
            axis = replace(time, lower=0.0, upper=wait * self._span)
            times = np.tile(_SHARES * axis.upper, len(settings))
            own = replace(probes, covariates=covariates, bounds=bounds, times=times, sites=np.zeros(len(times), int))
            return solver_for(Evolution(evolution.fields, sources, initial, axis), own)

        self._solver, self._without_stops = cache(waiting), lru_cache(maxsize=8)(self._for_waiting)

    def __call__(self, points: Floats, resolution: Resolution) -> tuple[Floats, Floats]:
        """The start of each job as (job, 1, column, field), which is NaN if there is none; and the steps to it."""
        going, units = np.arange(len(points)), np.c_[np.ones(len(points)), magnitudes(points)]
        for wait in _WAITS:
            found = self._solver(wait).solve(points[going], self._without_stops(resolution))
            values = found.values.reshape(len(going), -1, len(_SHARES), *found.values.shape[2:])
            if wait == _WAITS[0]:
                starts, steps = np.full(values[:, :, 0].shape, np.nan), np.zeros(found.steps.shape)
            relative = values.swapaxes(3, 4) * units[going, None, None, None]
            allowed = 1e-2 * resolution.tolerance * control.scale(abs(relative[:, :, -1]), abs(relative).max(2))
            is_steady = (abs(relative[:, :, -1] - relative[:, :, -2]) < allowed).all((2, 3), keepdims=True)
            starts[going] = np.where(is_steady & np.isnan(starts[going]), values[:, :, -1], starts[going])
            steps[going] += found.steps
            going = going[np.isnan(starts[going]).any((1, 2, 3)) & np.array([not cause for cause in found.failures])]
            if not len(going):
                break
        return starts[:, self._which].reshape(-1, 1, *starts.shape[2:]), steps[:, self._which]

    def _for_waiting(self, resolution: Resolution) -> Resolution:
        return replace(resolution, stops=np.array([0, _WAITS[-1] * self._span]), most_steps=_MOST_STEPS)
