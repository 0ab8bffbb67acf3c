"""Splits each equation into one linear operator for each axis, and a source without derivatives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sympy as sp

from pinnrl.kernels.collocation.layout import Compiled
from pinnrl.kernels.features import side_of
from pinnrl.kernels.formula import Formula
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Jet, jets_in, symbols_in
from pinnrl.model.program import Program


class _NotSemilinear(Exception): ...


@dataclass(frozen=True)
class Linear:
    """A sum of derivatives of one field along one axis, with factors that vary along that axis at most."""

    orders: tuple[int, ...]
    factors: Program
    is_fixed: bool = True  # no parameter changes them


@dataclass(frozen=True, eq=False)
class Along:
    operator: Linear
    multiple: Formula  # of the operator; it is a function of the parameters alone
    conditions: Sequence[tuple[int, Linear, Formula | None]]  # at that end, the sum has this value, or else zero
    continuous: Sequence[Linear]

    @property
    def is_fixed(self) -> bool:
        """Whether all parameter values have the same modes."""
        return all(each.is_fixed for each in (self.operator, *(own for _, own, _ in self.conditions), *self.continuous))


@dataclass(frozen=True)
class Semilinear:
    """Its lists follow the fields."""

    jets: Sequence[Jet]
    along: Sequence[Sequence[Along]]
    sources: Sequence[Formula]
    starts: Sequence[Formula]


def semilinear(compiled: Compiled, parameters: Sequence[sp.Symbol]) -> Semilinear | None:
    general = compiled.general
    is_local = not (general.gathers or general.jumps) and general.steady is None and len(compiled.equations) == 1
    if not (general.time and len(general.axes) > 1 and is_local and compiled.starts.keys() == general.orders.keys()):
        return None
    try:
        return _Splitter(compiled, parameters).split()
    except _NotSemilinear:
        return None


class _Splitter:
    def __init__(self, compiled: Compiled, parameters: Sequence[sp.Symbol]) -> None:
        self._compiled, self._parameters = compiled, parameters
        self._axes = [axis.symbol for axis in compiled.general.axes]
        self._coordinates = [axis.symbol for axis in (compiled.general.time, *compiled.general.axes) if axis]

    def split(self) -> Semilinear:
        names, equations = self._compiled.equations[0]
        jets, along, sources = [Jet.of(name) for name in names], [], []
        for name, residual in zip(names, equations.expressions, strict=True):
            rate = Jet.of(name, [self._compiled.time])
            mass = derivative(residual, rate)
            if mass == 0 or jets_in(mass):
                raise _NotSemilinear
            own, rest = [], residual.xreplace({rate: sp.S.Zero})
            for axis in self._axes:
                operator, multiple, rest = self._linear(rest, name, axis, -1 / mass, lowest=1)
                edges = self._conditions(name, axis), self._continuous(name, axis)
                own.append(Along(operator, self._formula(multiple, ()), *edges))
            along.append(own)
            sources.append(self._formula(-rest / mass, jets))
        starts = [self._formula(self._compiled.starts[name].expressions[0], ()) for name in names]
        return Semilinear(jets, along, sources, starts)

    def _conditions(self, name: str, axis: sp.Symbol) -> list[tuple[int, Linear, Formula | None]]:
        found = []
        for condition, formulas in self._compiled.conditions:
            if (condition.field, condition.axis) == (name, axis):
                linear, multiple, rest = self._linear(formulas.expressions[0], name, axis)
                found.append((condition.side, linear, None if rest == 0 else self._formula(-rest / multiple, ())))
        return found

    def _continuous(self, name: str, axis: sp.Symbol) -> list[Linear]:
        formulas = self._compiled.continuity.get((name, axis))
        parts = [self._linear(expression, name, axis) for expression in formulas.expressions] if formulas else []
        if any(rest != 0 for *_, rest in parts):
            raise _NotSemilinear
        return [linear for linear, *_ in parts]

    def _linear(
        self, expression: sp.Expr, name: str, axis: sp.Symbol, scale: sp.Expr = sp.S.One, lowest: int = 0
    ) -> tuple[Linear, sp.Expr, sp.Expr]:
        """The field's derivatives along the axis, a multiple taken out of them, and what is left of the expression."""
        own = [
            j for j in jets_in(expression) if j.state == name and set(j.axes) <= {axis.name} and len(j.axes) >= lowest
        ]
        factors = [scale * derivative(expression, jet) for jet in own]
        others = {symbol for other in self._coordinates if other != axis for symbol in (other, side_of(other))}
        if jets_in(*factors) or symbols_in(*factors) & others:
            raise _NotSemilinear
        rest = expression.xreplace(dict.fromkeys(own, sp.S.Zero))
        parameters = set(self._parameters)
        multiple = sp.Mul(
            *(part for f in factors[:1] for part in sp.Mul.make_args(f) if symbols_in(part) <= parameters)
        )
        reduced = [factor / multiple for factor in factors]
        is_fixed = multiple != 0 and not symbols_in(*reduced) & parameters
        linear = Linear(tuple(len(jet.axes) for jet in own), Program(reduced if is_fixed else factors), is_fixed)
        return linear, multiple if is_fixed else sp.S.One, rest

    def _formula(self, expression: sp.Expr, jets: Collection[Jet]) -> Formula:
        if not set(jets_in(expression)) <= set(jets):
            raise _NotSemilinear
        return Formula(expression, [*jets, *self._parameters])
