"""What one call of the compiled solver takes and gives. Arrays are padded; counts say how much of each is in use."""

from collections.abc import Mapping
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from pinnrl.model.program import Rows


class Status(IntEnum):
    SOLVED = 0
    STALLED = 1
    OVER_BUDGET = 2
    BACKWARD = 3
    UNSOLVABLE = 4
    UNSTEADY = 5
    TOO_LARGE = 6
    ILL_POSED = 7
    DOWNSTREAM = 8


_CAUSES = {
    Status.STALLED: "the solve stopped{place}, where the solution blows up, is undefined or is too sharp",
    Status.OVER_BUDGET: "the solve was given up{place}: the solution changes too quickly to follow to the end",
    Status.BACKWARD: "the problem is ill-posed: diffusion turns negative{place}",
    Status.UNSOLVABLE: "the equations and conditions have no solution that could be found, or no single one{place}",
    Status.UNSTEADY: "no steady state is reached from the initial values{place}",
    Status.ILL_POSED: "the problem is ill-posed, since the finer a ripple the faster it grows: check the signs",
    Status.DOWNSTREAM: "the problem is ill-posed: the condition is where the flow leaves; give it where it enters",
    Status.TOO_LARGE: "the grid that this solution needs is too large to solve",
}


def failure(status: Status, time: Mapping[str, float], covariates: Mapping[Any, float]) -> str:
    place = [
        *(f"{name} = {value:.3g}" for name, value in time.items()),
        *(f"{c} = {v:g}" for c, v in covariates.items()),
    ]
    return _CAUSES[status].format(
        place=f" {'by' if status == Status.BACKWARD else 'at'} {', '.join(place)}" * bool(place)
    )


class Setting(NamedTuple):
    """What all jobs share: the experiments on one grid. Probes are in order of experiment, then of time."""

    edges: Any
    stops: Any  # the start, then times that no step may straddle
    times: Any  # of the probes
    sites: Any  # of the probes: rows of the next two
    elements: Any
    weights: Any
    counts: Any  # of elements, and the most steps to take
    tolerance: Any
    sizes: Any  # what to take for the peak of each field that starts at zero
    records: tuple[Rows, ...]


class Job(NamedTuple):
    """One parameter vector in one experiment; or several, along a first axis."""

    end: Any
    stops: Any  # how many of the setting's lie before the end
    first_probe: Any
    probes: Any
    covariates: Any
    point: Any
    scales: Any  # the parameters' typical sizes
    events: Any  # the rows of each `Event` in turn

    def packed(self) -> Any:
        """As one array, which is quicker to hand over."""
        return np.column_stack(self)

    @classmethod
    def unpacked(cls, row: Any, covariates: int, parameters: int) -> Job:
        known, point, scales, events = (
            row[first:last] for first, last in pairwise([*accumulate([4, covariates, parameters, parameters]), None])
        )
        return cls._make([row[0], *row[1:4].astype(int), known, point, scales, events.reshape(-1, 3 + parameters)])


class Event(NamedTuple):
    time: Any
    owner: Any  # among the jumps, then the switches; negative for none
    is_joined: Any  # it sees the state that the event before it saw
    slopes: Any  # of the time, by the parameters


class Outcome(NamedTuple):
    """Of several jobs, whose rows follow one another."""

    probed: Any  # (probe, value then each parameter's sensitivity, field)
    roughness: Any  # each element's share of the error in space
    summary: Any  # (job, ...): status, time reached, steps, probes reached
