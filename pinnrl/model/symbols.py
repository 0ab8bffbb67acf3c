"""The declared names that have a value: axes, covariates and parameters."""

from dataclasses import dataclass, field

import sympy as sp

from pinnrl.language.source import Span


@dataclass(frozen=True)
class Variable:
    symbol: sp.Symbol
    unit: str
    span: Span = field(compare=False)

    @property
    def name(self) -> str:
        return self.symbol.name


@dataclass(frozen=True)
class Axis(Variable):
    """Its ends are those at the nominal values. If parameters move them, `ends` has the expressions."""

    lower: float
    upper: float
    ends: tuple[sp.Expr, sp.Expr] | None = None
    curvature: int = 0  # the power of the radius in the volume: 1 if cylindrical, 2 if spherical

    @property
    def has_centre(self) -> bool:
        return bool(self.curvature) and self.lower == 0


@dataclass(frozen=True)
class Parameter(Variable):
    nominal: float  # NaN if it is left generic
    lower: float
    upper: float
    includes_lower: bool
    includes_upper: bool
