"""An expression with its symbolic derivatives, evaluated in NumPy, where nothing needs compiling."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.model.calculus import derivative
from pinnrl.model.integrals import Quadrature
from pinnrl.model.nodes import subexpressions, symbols_in
from pinnrl.model.program import Operations, Program


class Formula:
    def __init__(self, expression: sp.Expr, variables: Iterable[sp.Symbol]) -> None:
        used = symbols_in(expression)
        self.variables = [variable for variable in variables if variable in used]
        self._value = Program([expression])
        with_slopes = [expression, *(derivative(expression, variable) for variable in self.variables)]
        self._all = Program(with_slopes)
        self.integrals = sum(isinstance(node, Quadrature) for node in subexpressions(with_slopes))

    def __call__(self, values: Mapping[sp.Symbol, Any], roughly: bool = False) -> tuple[Any, dict[sp.Symbol, Any]]:
        """The value, and the derivative by each variable that it uses."""
        value, *slopes = self._all.roughly(values) if roughly else self._all(values)
        partials = dict(zip(self.variables, slopes, strict=True))
        for variable, slope in partials.items():
            if np.isnan(slope).any() and (is_limit := np.isnan(slope) & np.isfinite(value)).any():
                partials[variable] = np.where(is_limit, self._difference(values, variable, value), slope)
        return value, partials

    def traced(self, values: Mapping[sp.Symbol, Any], operations: Operations) -> tuple[Any, dict[sp.Symbol, Any]]:
        """As a call, but a derivative that needs its limit stays NaN."""
        value, *slopes = self._all(values, operations)
        return value, dict(zip(self.variables, slopes, strict=True))

    def needs_only(self, operations: Operations) -> bool:
        return self._all.kinds <= operations.keys()

    def value(self, values: Mapping[sp.Symbol, Any]) -> Any:
        return self._value(values)[0]

    def _difference(self, values: Mapping[sp.Symbol, Any], variable: sp.Symbol, value: Any) -> Any:
        """For where the derivative's formula is 0 times infinity, as for dose^n by n at dose 0."""
        step = 1e-5 * np.where(values[variable] == 0, 1e-3, np.abs(values[variable]))
        below, above = (self.value({**values, variable: values[variable] + shift}) for shift in (-step, step))
        with np.errstate(all="ignore"):
            return np.where(np.isnan(below), (above - value) / step, (above - below) / (2 * step))
