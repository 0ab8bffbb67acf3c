"""The jumps and moving switches of each job, in the order in which the compiled solver meets them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels.control import same_time
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.job import Job
from pinnrl.model.problem import Evolution


class Timetable:
    def __init__(self, evolution: Evolution, parameters: Sequence[sp.Symbol]) -> None:
        by_owner = [*(jump.times for jump in evolution.jumps), *((time,) for _, time in evolution.switches)]
        self._owners = np.repeat(np.arange(len(by_owner)), [len(times) for times in by_owner])
        self._is_jump = self._owners < len(evolution.jumps)
        self._start, self._parameters = evolution.time.lower, parameters
        # A long course of doses is one formula and many offsets.
        parts = [time.as_coeff_Add() for times in by_owner for time in times]
        distinct = {rest: index for index, rest in enumerate(dict.fromkeys(rest for _, rest in parts))}
        self._offsets, self._which = np.array([float(offset) for offset, _ in parts]), [distinct[r] for _, r in parts]
        self._formulas = [Formula(rest, parameters) for rest in distinct]

    def added_to(self, jobs: Job, known: Mapping[sp.Symbol, Any]) -> Job:
        """`known` has a value for each job. The last event is one that never comes."""
        (times, slopes), start = self._times(known, len(jobs.end)), self._start
        slack = same_time(start, jobs.end)[:, None]
        is_past = times < start - slack
        owners, slopes[is_past] = np.where(is_past & self._is_jump, -1, self._owners), 0
        # No switch changes what is observed at the start, so it waits until that has been read.
        times = _snapped(np.maximum(times, start + 4 * slack * ~(self._is_jump | is_past)), slack)
        # Times that meet by chance, but move apart with the parameters, are taken one after the other.
        order = np.lexsort([owners, *np.moveaxis(slopes, 2, 0), slopes.any(2), ~is_past, times])
        times, owners = (np.take_along_axis(part, order, 1) for part in (times, owners))
        slopes = np.take_along_axis(slopes, order[..., None], 1)
        is_joined = (times[:, 1:] == times[:, :-1]) & (slopes[:, 1:] == slopes[:, :-1]).all(2) & (np.diff(owners) != 0)
        events = np.dstack([times, owners, np.pad(is_joined, [(0, 0), (1, 0)]), slopes])
        events = np.pad(events, [(0, 0), (0, 1), (0, 0)], constant_values=np.inf)
        events[np.isnan(times).any(1), 0, 0] = np.nan  # which stops the solve
        # An observation at the time of an event is read from the step after it.
        end = jobs.end + 1e3 * slack[:, 0] * (np.abs(times - jobs.end[:, None]) <= slack).any(1)
        return jobs._replace(end=end, events=events.reshape(len(end), -1))

    def _times(self, known: Mapping[sp.Symbol, Any], count: int) -> tuple[Floats, Floats]:
        times = np.empty((count, len(self._formulas)))
        slopes = np.zeros((*times.shape, len(self._parameters)))
        for index, formula in enumerate(self._formulas):
            times[:, index], partials = formula(known)
            for column, parameter in enumerate(self._parameters):
                slopes[:, index, column] = partials.get(parameter, 0.0)
        return times[:, self._which] + self._offsets, slopes[:, self._which]


@np.errstate(invalid="ignore")
def _snapped(times: Floats, slack: Floats) -> Floats:
    """Those that only rounding sets apart become the earliest of them."""
    order = times.argsort(1)
    ascending, found = np.take_along_axis(times, order, 1), np.empty_like(times)
    is_first = ~(np.diff(ascending, prepend=-np.inf) <= slack)
    np.put_along_axis(found, order, np.maximum.accumulate(np.where(is_first, ascending, -np.inf), axis=1), 1)
    return found
