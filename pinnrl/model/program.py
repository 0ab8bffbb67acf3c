"""Evaluates SymPy expressions on NumPy or JAX arrays by walking their graph: no source code is generated."""

import copy
import operator
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cache, partial, reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
lazy from scipy import special
lazy from scipy.integrate import tanhsinh

from pinnrl.model import nodes
from pinnrl.model.integrals import Integrand, Quadrature
from pinnrl.model.long_sums import Dot, Pieces, Polyline, dot, polyline, with_long_sums

Operations = Mapping[type, Callable[..., Any]]


class Rows(NamedTuple):
    """A record as straight pieces: piece i lies between knots i - 1 and i, and the outer two are level."""

    knots: Any
    anchors: Any
    heights: Any
    slopes: Any


def elementary(xp: ModuleType, piece_at: Callable[[Any, Any], Any]) -> dict[type, Callable[..., Any]]:
    """The operations that NumPy and JAX spell alike. `piece_at` counts the knots at or below a value."""

    def tabulated(rows: Rows, argument: Any, side: Any) -> Any:
        piece = piece_at(rows.knots, side)
        anchor, height, slope = (xp.asarray(column)[piece] for column in rows[1:])
        return height + slope * (argument - anchor)

    def folded(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        return lambda *operands: reduce(operation, operands)

    same_name = ["exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "sign"]
    return {
        **{getattr(sp, name): getattr(xp, name) for name in same_name},
        sp.Add: folded(operator.add),
        sp.Mul: folded(operator.mul),
        Dot: lambda *factors: sum(map(operator.mul, factors[::2], factors[1::2], strict=True)),
        sp.Pow: xp.pow,
        sp.Abs: xp.abs,
        sp.cot: lambda x: 1 / xp.tan(x),
        sp.coth: lambda x: 1 / xp.tanh(x),
        sp.sech: lambda x: 2 * xp.exp(-xp.abs(x)) / (1 + xp.exp(-2 * xp.abs(x))),
        nodes.Less: operator.lt,
        nodes.AtMost: operator.le,
        nodes.Equal: operator.eq,
        nodes.Unequal: operator.ne,
        nodes.All: folded(operator.and_),
        nodes.Any: folded(operator.or_),
        nodes.Switch: xp.where,
        nodes.Larger: lambda first, second: xp.where(first < second, second, first),
        nodes.Tabulated: tabulated,
        nodes.TabulatedSlope: lambda rows, side: xp.asarray(rows.slopes)[piece_at(rows.knots, side)],
    }


def _special(name: str, *arguments: Any) -> Any:
    return getattr(special, name)(*arguments)


def _quadrature(integrand: Integrand, lower: Any, upper: Any, *values: Any, level: int = 4) -> Any:
    """By the tanh-sinh rule, from 2^(level + 4) points up. NaN where it does not converge."""
    program, given = Program([integrand.formula]), dict(zip(integrand.formals, values, strict=True))
    varying = {name: value for name, value in given.items() if not isinstance(value, Rows)}

    def height(place: Any, *others: Any) -> Any:
        known = {**given, **dict(zip(varying, others, strict=True)), integrand.variable: place}
        return program(known)[0] + np.zeros(np.shape(place))

    levels = {"minlevel": level, "maxlevel": level + 4}
    found = tanhsinh(height, lower, upper, args=tuple(varying.values()), rtol=1e-12, atol=1e-300, **levels)
    return np.where(found.success | (found.error <= 1e-6 * np.abs(found.integral)), found.integral, np.nan)


@cache
def numpy_operations() -> Operations:
    special = {
        **{sp.erf: "erf", sp.erfc: "erfc", nodes.Expint1: "exp1", sp.binomial: "binom", sp.polygamma: "polygamma"},
        **{sp.besseli: "iv", sp.besselj: "jv", sp.besselk: "kv", sp.gamma: "gamma"},
    }
    return {
        **elementary(np, partial(np.searchsorted, side="right")),
        Quadrature: _quadrature,
        Dot: dot,
        Polyline: polyline,
        **{node: partial(_special, name) for node, name in special.items()},
    }


class _Step(NamedTuple):
    result: int
    kind: type
    arguments: list[int]
    power: int | None


def _whole_power(node: sp.Basic) -> int | None:
    return int(node.exp) if node.is_Pow and node.exp.is_Integer else None


class Program:
    """Several expressions, evaluated together so that what they share is computed once."""

    def __init__(self, expressions: Iterable[sp.Expr], polylines_in: Container[sp.Symbol] | None = None) -> None:
        wanted = with_long_sums(list(expressions), polylines_in)
        position = {node: index for index, node in enumerate(nodes.subexpressions(wanted))}
        self._outputs = [position[expression] for expression in wanted]
        self._symbols = [(index, node) for node, index in position.items() if node.is_Symbol]
        self._numbers = [None if node.args or node.is_Symbol else _number(node) for node in position]
        # A step holds no node, since SymPy may give one another form when it is unpickled.
        self._steps = [
            _Step(index, type(node), [position[part] for part in node.args], _whole_power(node))
            for node, index in position.items()
            if node.args
        ]
        self._conditions = {index for node, index in position.items() if isinstance(node, nodes.Condition)}

    @property
    def kinds(self) -> set[type]:
        return {step.kind for step in self._steps}

    def __call__(self, values: Mapping[sp.Symbol, Any], operations: Operations | None = None) -> list[Any]:
        results = self._run(values, operations or numpy_operations(), lambda index, value: value)
        return [results[index] for index in self._outputs]

    def given(self, values: Mapping[sp.Symbol, Any], operations: Operations) -> Program:
        """With everything that these values settle computed once."""
        settled, rest = copy.copy(self), copy.copy(self)
        settled._symbols = [pair for pair in self._symbols if pair[1] in values]
        rest._symbols, settled._steps, rest._steps = [pair for pair in self._symbols if pair[1] not in values], [], []
        is_open = {index for index, _ in rest._symbols}
        for step in self._steps:
            if is_open.isdisjoint(step.arguments):
                settled._steps.append(step)
            else:
                rest._steps.append(step)
                is_open.add(step.result)
        results = settled._run(values, operations, lambda index, value: value)
        needed = {*self._outputs, *(argument for step in rest._steps for argument in step.arguments)}
        rest._numbers = [value if index in needed else None for index, value in enumerate(results)]
        return rest

    def roughly(self, values: Mapping[sp.Symbol, Any]) -> list[Any]:
        """The values with each operation rounded a little wrongly; the change shows what rounding costs."""
        exact = self._run(values, numpy_operations(), lambda index, value: value)
        random = np.random.default_rng(0)

        def spoil(index: int, value: Any) -> Any:
            if index in self._conditions:
                return exact[index]
            return value * (1 + 2.0**-51 * random.choice([-1.0, 1.0], np.shape(value)))

        # Far more points show a peak that the usual ones pass over.
        results = self._run(values, {**numpy_operations(), Quadrature: partial(_quadrature, level=7)}, spoil)
        return [results[index] for index in self._outputs]

    def _run(
        self, values: Mapping[sp.Symbol, Any], operations: Operations, finish: Callable[[int, Any], Any]
    ) -> list[Any]:
        results: list[Any] = list(self._numbers)
        for index, symbol in self._symbols:
            results[index] = values[symbol]
        with np.errstate(all="ignore"):
            for index, kind, arguments, power in self._steps:
                if power is None:
                    result = operations[kind](*[results[argument] for argument in arguments])
                else:
                    result = results[arguments[0]] ** power
                results[index] = finish(index, result)
        return results


def _number(atom: sp.Expr) -> Any:
    if isinstance(atom, Integrand | Pieces):
        return atom
    return np.float64(float(atom) if atom.is_extended_real else np.nan)


def evaluate(expression: sp.Expr, values: Mapping[sp.Symbol, Any]) -> Any:
    return Program([expression])(values)[0]
