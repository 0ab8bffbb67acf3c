"""Sensitivities as imaginary parts: each parameter gets a column in which it is moved by a tiny imaginary step.

Whatever depends on a parameter then carries its derivative along, be it a coefficient, an edge of the mesh or the time
of a switch. Real arrays hold the value and then the derivatives along their last axis; complex ones a column each.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.model import nodes
from pinnrl.model.integrals import Quadrature
from pinnrl.model.program import Operations, Program, numpy_operations

STEP = 1e-30


def to_complex(columns: np.ndarray) -> np.ndarray:
    found = np.empty((*columns.shape[:-1], max(columns.shape[-1] - 1, 1)), complex)
    found.real, found.imag = columns[..., :1], STEP * columns[..., 1:] if columns.shape[-1] > 1 else 0
    return found


def to_columns(values: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([values.real[..., :1], values.imag[..., : count - 1] / STEP], axis=-1)


def complex_values(expressions: Program, known: Mapping[sp.Symbol, Any], columns: int) -> np.ndarray:
    """Of expressions in the parameters and covariates, as (expression, column)."""
    found = [np.broadcast_to(value, columns) for value in expressions(known, operations())]
    return np.array(found, complex).reshape(len(found), columns)


def _with_slope(function: Callable[[Any], Any], slope: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Unlike the complex function, it has no value where the real one has none."""
    return lambda z: function(np.real(z)) + 1j * np.where(np.imag(z) == 0, 0.0, np.imag(z) * slope(np.real(z)))


def _by_differences(function: Callable[..., Any]) -> Callable[..., Any]:
    def extended(*arguments: Any) -> Any:
        real = [np.real(a) if np.iscomplexobj(a) else a for a in arguments]
        total = function(*real) + 0j
        for index, argument in enumerate(arguments):
            if np.iscomplexobj(argument) and np.any(np.imag(argument)):
                step = 1e-5 * np.abs(real[index]) + 1e-12
                below, above = (function(*real[:index], real[index] + s, *real[index + 1 :]) for s in (-step, step))
                total = total + 1j * np.imag(argument) * (above - below) / (2 * step)
        return total

    return extended


def _power(base: Any, exponent: Any) -> Any:
    """With a slope of zero at a base of zero, where a root's infinite one would spoil every sensitivity."""
    x, n = np.real(base), np.real(exponent)
    value, safe = x**n, np.where(x == 0, 1.0, x)
    return value + 1j * value * (n * np.imag(base) / safe + np.log(np.abs(safe)) * np.imag(exponent))


@cache
def operations() -> Operations:
    plain = numpy_operations()

    def on_real(node: type) -> Callable[..., Any]:
        return lambda *arguments: plain[node](*map(np.real, arguments))

    special = (sp.erf, sp.erfc, nodes.Expint1, sp.binomial, sp.polygamma, sp.gamma, Quadrature)
    return {
        **plain,
        **{node: _by_differences(plain[node]) for node in (*special, sp.besseli, sp.besselj, sp.besselk)},
        **{node: on_real(node) for node in (nodes.Less, nodes.AtMost, nodes.Equal, nodes.Unequal, sp.sign)},
        sp.Pow: _power,
        sp.log: _with_slope(np.log, np.reciprocal),
        sp.asin: _with_slope(np.arcsin, lambda x: (1 - x**2) ** -0.5),
        sp.acos: _with_slope(np.arccos, lambda x: -((1 - x**2) ** -0.5)),
        sp.tanh: _with_slope(np.tanh, lambda x: plain[sp.sech](x) ** 2),
        sp.sech: _with_slope(plain[sp.sech], lambda x: -plain[sp.sech](x) * np.tanh(x)),
        sp.Abs: lambda z: z * np.sign(np.real(z)),
        nodes.Larger: lambda first, second: np.where(np.real(first) < np.real(second), second, first),
        nodes.Tabulated: lambda rows, argument, side: plain[nodes.Tabulated](rows, argument, np.real(side)),
        nodes.TabulatedSlope: lambda rows, side: plain[nodes.TabulatedSlope](rows, np.real(side)),
    }
