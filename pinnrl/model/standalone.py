"""Lowers one formula that comes without a spec, as text or from SymPy."""

from collections.abc import Sequence
from functools import reduce

import sympy as sp

from pinnrl.language.diagnostics import Errors, error
from pinnrl.language.parser import parse
from pinnrl.language.source import Source
from pinnrl.model import nodes
from pinnrl.model.expressions import Lowerer
from pinnrl.model.namespace import Namespace
from pinnrl.model.program import numpy_operations

_CONDITIONS = {
    sp.Lt: nodes.Less,
    sp.Le: nodes.AtMost,
    sp.Eq: nodes.Equal,
    sp.Ne: nodes.Unequal,
    sp.And: nodes.All,
    sp.Or: nodes.Any,
}


def lower_formula(formula: str | sp.Expr, symbols: Sequence[sp.Symbol]) -> sp.Expr:
    if not isinstance(formula, str):
        lowered = _from_sympy(formula)
        if unknown := nodes.symbols_in(lowered) - set(symbols):
            raise ValueError(f"no value is given for {', '.join(sorted(map(str, unknown)))}")
        return lowered
    errors = Errors()
    names = Namespace(parse(Source.of("names", "covariate " + ", ".join(map(str, symbols)))), errors)
    statement, *surplus = parse(Source.of("solution", f"solution u = {formula.strip()}"))
    if surplus:
        raise error(surplus[0].span, "the solution is one expression", "remove this line")
    with errors.collect():
        lowered = Lowerer(names, {}, errors).within(statement[1], symbols, "the solution")
    errors.raise_any()
    return lowered


def _from_sympy(node: sp.Basic) -> sp.Expr:
    if not node.args:
        return nodes.symbol(node.name) if node.is_Symbol else node
    if isinstance(node, sp.Piecewise):
        rest = sp.nan
        for value, condition in reversed(node.args):
            rest = (
                _from_sympy(value)
                if condition is sp.true
                else nodes.Switch(_from_sympy(condition), _from_sympy(value), rest)
            )
        return rest
    if isinstance(node, sp.Gt | sp.Ge):
        node = node.reversed
    arguments = [_from_sympy(argument) for argument in node.args]
    if isinstance(node, sp.Max | sp.Min):
        sign = 1 if isinstance(node, sp.Max) else -1
        return sign * reduce(nodes.Larger, (sign * argument for argument in arguments))
    if isinstance(node, sp.expint) and arguments[0] == 1:
        return nodes.Expint1(arguments[1])
    if (function := _CONDITIONS.get(node.func, node.func)) not in numpy_operations():
        raise ValueError(f"{node.func.__name__} is not among the functions that pinnrl knows")
    return function(*arguments)
