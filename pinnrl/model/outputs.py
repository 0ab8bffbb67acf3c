"""What is measured or predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, distinct_rows
from pinnrl.model.symbols import Axis, Variable


@dataclass(frozen=True, eq=False)
class Output(Variable):
    """An expression at `size` points, each with a value for every coordinate (axis or covariate) it needs."""

    expression: sp.Expr
    coordinates: Mapping[sp.Symbol, Floats]
    size: int


@dataclass(frozen=True, eq=False)
class Covariance:
    file: str
    sha256: str
    root: Floats  # the lower Cholesky factor


@dataclass(frozen=True, eq=False)
class Noise:
    family: str
    arguments: Mapping[str, sp.Expr]  # may use the sensor's own symbol, and those of its `columns`
    covariance: Covariance | None = None


UNIT_NOISE = Noise("normal", {"sd": sp.S.One})


@dataclass(frozen=True, eq=False)
class Sensor(Output):
    noise: Noise
    columns: Mapping[sp.Symbol, Floats]
    data: Floats | None
    continuous: tuple[sp.Symbol, ...]  # the axes along which it is observed everywhere
    replicates: int = field(default=1, kw_only=True)
    is_random: bool = field(default=False, kw_only=True)
    # Once the continuous axes have the nodes of a quadrature among the coordinates, each row's weight in it.
    quadrature: Floats | None = field(default=None, kw_only=True)

    @property
    def weights(self) -> Floats:
        """How many observations each row stands for."""
        return self.replicates * (np.ones(self.size) if self.quadrature is None else self.quadrature)

    @property
    def count(self) -> int:
        return self.size * self.replicates

    @property
    def is_record(self) -> bool:
        return bool(self.continuous)


@dataclass(frozen=True, eq=False)
class Sample(Sensor):
    """Draws from a distribution. The expression is the probability of each listed outcome, or the density.

    The data are the share of each listed outcome, or for a density the draws, which are then its points too.
    """

    outcome: Axis
    draws: int
    is_density: bool

    @property
    def count(self) -> int:
        return self.draws

    @property
    def is_record(self) -> bool:
        return False


def predecessors(sensor: Sensor, time: sp.Symbol) -> Indices:
    """Each row's last one before it in its series, or -1. A point that recurs belongs to a further replicate."""
    others = [np.zeros(sensor.size), *(values for name, values in sensor.coordinates.items() if name != time)]
    place = distinct_rows(np.column_stack(others))[1]
    times, rows = sensor.coordinates[time], np.arange(sensor.size)
    order = np.lexsort([times, place])
    is_new = np.r_[True, (np.diff(place[order]) != 0) | (np.diff(times[order]) != 0)]
    replicate = np.empty_like(rows)
    replicate[order] = rows - np.maximum.accumulate(rows * is_new)
    order = np.lexsort([times, replicate, place])
    follows = (np.diff(place[order]) == 0) & (np.diff(replicate[order]) == 0)
    earlier = np.full(sensor.size, -1)
    earlier[order[1:][follows]] = order[:-1][follows]
    return earlier


def rows_of(outputs: Sequence[Output]) -> list[slice]:
    """Where each output lies when all are listed in order."""
    ends = np.cumsum([output.size for output in outputs]).tolist()
    return [slice(end - output.size, end) for output, end in zip(outputs, ends, strict=True)]
