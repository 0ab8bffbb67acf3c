"""Parameters that stand for several: one for each value of a covariate (`per`), or for each knot of a function."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import sympy as sp

from pinnrl.language.diagnostics import error
from pinnrl.language.source import Span
from pinnrl.model.nodes import Equal, Larger, Switch, symbol


@dataclass(frozen=True)
class PerLevel:
    covariate: sp.Symbol
    levels: Mapping[str, float]  # by the name of each one's parameter

    @property
    def names(self) -> list[str]:
        return list(self.levels)

    def expression(self) -> sp.Expr:
        shares = (Switch(Equal(self.covariate, sp.Float(x)), symbol(name), 0) for name, x in self.levels.items())
        return sp.Add(*shares)


@dataclass(frozen=True)
class UnknownFunction:
    """Linear between its knots, and level beyond them."""

    argument: str
    places: Sequence[float]
    names: Sequence[str]

    def at(self, argument: sp.Expr) -> sp.Expr:
        """As a sum of ramps, one for each change of slope."""
        places, heights = [sp.Rational(repr(float(x))) for x in self.places], list(map(symbol, self.names))
        slopes = [(b - a) / (y - x) for (a, b), (x, y) in zip(pairwise(heights), pairwise(places), strict=True)]
        bends = (after - before for before, after in pairwise([0, *slopes, 0]))
        return heights[0] + sp.Add(*(bend * Larger(argument - x, 0) for bend, x in zip(bends, places, strict=True)))


def check_levels(families: Iterable[object], covariate: sp.Symbol, values: Iterable[float], span: Span) -> None:
    for family in (each for each in families if isinstance(each, PerLevel) and each.covariate == covariate):
        if new := sorted(set(values) - set(family.levels.values())):
            cause = f"a `per` parameter has no value for `{covariate}` = {new[0]:g}"
            raise error(span, cause, "choose among the values that the sensors have")
