"""What one call of the compiled solver takes and gives. Arrays are padded; counts say how much of each is in use."""

from enum import IntEnum
from typing import Any, NamedTuple

from pinnrl.model.program import Rows


class Status(IntEnum):
    SOLVED = 0
    STALLED = 1
    OVER_BUDGET = 2
    BACKWARD = 3


class Setting(NamedTuple):
    """What stays the same for every parameter vector: one experiment on one grid."""

    edges: Any
    stops: Any  # the start, then times that no step may straddle, the last being the end
    times: Any  # of the probes, ascending
    elements: Any
    weights: Any
    counts: Any  # of elements, stops and probes, and the most steps to take
    tolerance: Any
    sizes: Any  # what to take for the peak of each field that starts at zero
    covariates: Any
    records: tuple[Rows, ...]


class Outcome(NamedTuple):
    probed: Any  # (probe, value then each parameter's sensitivity, field); NaN where the solve did not arrive
    roughness: Any  # each element's share of the error in space
    summary: Any  # status, time reached, steps
