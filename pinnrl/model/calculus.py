"""Symbolic derivatives in one pass over the expression graph; SymPy's own `diff` rewalks it at every level."""

import sympy as sp

from pinnrl.model.integrals import Integrand, Quadrature
from pinnrl.model.nodes import Condition, Larger, Less, Signal, Switch, Tabulated, TabulatedSlope, subexpressions


def derivative(expression: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """By each variable in turn."""
    for variable in variables:
        slopes: dict[sp.Basic, sp.Expr] = {}
        for node in subexpressions([expression]):
            inner = [slopes[argument] for argument in node.args]
            is_constant = all(slope is sp.S.Zero for slope in inner)
            slopes[node] = sp.Integer(node == variable) if is_constant else _chain_rule(node, inner)
        expression = slopes[expression]
    return expression


def _chain_rule(node: sp.Expr, slopes: list[sp.Expr]) -> sp.Expr:
    arguments = node.args
    if isinstance(node, Condition | TabulatedSlope):
        return sp.S.Zero
    if isinstance(node, Switch):
        return Switch(arguments[0], slopes[1], slopes[2])
    if isinstance(node, Larger):
        return Switch(Less(*arguments), slopes[1], slopes[0])
    if isinstance(node, Tabulated):
        return TabulatedSlope(arguments[0], arguments[2]) * slopes[1]
    if isinstance(node, Signal):
        return Signal(*arguments[:2], arguments[2] + 1)
    if node.is_Add:
        return sp.Add(*slopes)
    return sp.Add(*(_partial(node, index) * slope for index, slope in enumerate(slopes) if slope is not sp.S.Zero))


def _partial(node: sp.Expr, index: int) -> sp.Expr:
    if node.is_Mul:
        return sp.Mul(*node.args[:index], *node.args[index + 1 :])
    if isinstance(node, Quadrature):  # Leibniz's rule
        integrand = node.args[0]
        if index < 3:
            return (-1) ** index * node.integrand_at(node.args[index])
        slope = derivative(integrand.formula, integrand.formals[index - 3])
        return Quadrature(Integrand(slope, integrand.variable, integrand.formals), *node.args[1:])
    if node.is_Pow:
        return node * sp.log(node.base) if index else node.exp * node.base ** (node.exp - 1)
    return sp.S.Zero if isinstance(node, sp.sign) else node.fdiff(index + 1)
