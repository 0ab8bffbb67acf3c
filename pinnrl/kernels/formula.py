"""An expression with its symbolic derivatives, evaluated in NumPy or traced by JAX."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.model.calculus import derivative
from pinnrl.model.integrals import Quadrature
from pinnrl.model.nodes import subexpressions, symbols_in
from pinnrl.model.program import Operations, Program
lazy from pinnrl.kernels.operations import operations


class Formula:
    def __init__(self, expression: sp.Expr, variables: Iterable[sp.Symbol]) -> None:
        used = symbols_in(expression)
        self.variables = [variable for variable in variables if variable in used]
        self._value = Program([expression])
        with_slopes = [expression, *(derivative(expression, variable) for variable in self.variables)]
        self._all = Program(with_slopes)
        nodes = list(subexpressions(with_slopes))
        self.integrals = sum(isinstance(node, Quadrature) for node in nodes)
        self._can_need_limits = any(map(_has_a_pole, nodes))

    def __call__(
        self, values: Mapping[sp.Symbol, Any], roughly: bool = False, xp: Any = np
    ) -> tuple[Any, dict[sp.Symbol, Any]]:
        """The value, and the derivative by each variable that it uses."""
        value, *slopes = self._all.roughly(values) if roughly else self._all(values, _operations_of(xp))
        partials = dict(zip(self.variables, slopes, strict=True))
        for variable, slope in partials.items():
            if np.isnan(slope).any() if xp is np else self._can_need_limits:
                is_limit = xp.isnan(slope) & xp.isfinite(value)
                if xp is not np or is_limit.any():
                    partials[variable] = xp.where(is_limit, self._difference(values, variable, value, xp), slope)
        return value, partials

    def traced(self, values: Mapping[sp.Symbol, Any], operations: Operations) -> tuple[Any, dict[sp.Symbol, Any]]:
        """As a call, but a derivative that needs its limit stays NaN."""
        value, *slopes = self._all(values, operations)
        return value, dict(zip(self.variables, slopes, strict=True))

    def needs_only(self, operations: Operations) -> bool:
        return self._all.kinds <= operations.keys()

    def value(self, values: Mapping[sp.Symbol, Any], xp: Any = np) -> Any:
        return self._value(values, _operations_of(xp))[0]

    def _difference(self, values: Mapping[sp.Symbol, Any], variable: sp.Symbol, value: Any, xp: Any) -> Any:
        """For where the derivative's formula is 0 times infinity, as for dose^n by n at dose 0."""
        step = 1e-5 * xp.where(values[variable] == 0, 1e-3, xp.abs(values[variable]))
        below, above = (self.value({**values, variable: values[variable] + shift}, xp) for shift in (-step, step))
        with np.errstate(all="ignore"):
            return xp.where(xp.isnan(below), (above - value) / step, (above - below) / (2 * step))


def _operations_of(xp: Any) -> Operations | None:
    return None if xp is np else operations()


def _has_a_pole(node: sp.Basic) -> bool:
    return isinstance(node, sp.log) or (node.is_Pow and not (node.exp.is_Integer and node.exp > 0))
