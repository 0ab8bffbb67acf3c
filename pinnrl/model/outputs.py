"""What is measured or predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.model.symbols import Axis, Variable


@dataclass(frozen=True, eq=False)
class Output(Variable):
    """An expression at `size` points, each with a value for every coordinate (axis or covariate) it needs."""

    expression: sp.Expr
    coordinates: Mapping[sp.Symbol, Floats]
    size: int


@dataclass(frozen=True, eq=False)
class Sensor(Output):
    noise_sd: sp.Expr  # may use the sensor's own symbol, and those of `columns`
    columns: Mapping[sp.Symbol, Floats]
    data: Floats | None
    continuous: tuple[sp.Symbol, ...]  # the axes along which it is observed everywhere


@dataclass(frozen=True, eq=False)
class Sample(Sensor):
    """Draws from a distribution. The expression is the probability of each listed outcome, or the density."""

    outcome: Axis
    draws: int


def rows_of(outputs: Sequence[Output]) -> list[slice]:
    """Where each output lies when all are listed in order."""
    ends = np.cumsum([output.size for output in outputs]).tolist()
    return [slice(end - output.size, end) for output, end in zip(outputs, ends, strict=True)]
