"""Lowers the declarations of axes and parameters."""

import math

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import error
from pinnrl.language.source import Span
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.families import UnknownFunction
from pinnrl.model.namespace import Declaration
from pinnrl.model.nodes import symbol, symbols_in
from pinnrl.model.program import evaluate
from pinnrl.model.symbols import Axis, Parameter
from pinnrl.model.typical import centre


def lower_interval(lowerer: Lowerer, interval: Node) -> tuple[float, float]:
    lower, upper = (lowerer.constant(end, "an end of a range") for end in interval.children[1:3])
    _check_order(lower, upper, interval)
    return lower, upper


def _check_order(lower: float, upper: float, interval: Node) -> None:
    if not lower < upper:
        raise error(interval.span, f"the range is empty: {lower:g} is not below {upper:g}", "put the lower end first")


def at_nominal(lowerer: Lowerer, expression: sp.Expr, span: Span) -> float:
    values: dict[sp.Symbol, float] = {}
    for declaration in lowerer.names.of_kind("parameter"):
        if expression.has(symbol(declaration.name.text)):
            values |= {
                parameter.symbol: np.float64(centre(parameter)) for parameter in lower_parameter(lowerer, declaration)
            }
    if symbols_in(expression) - values.keys():
        raise error(span, "a position may depend on plain parameters only", "write it in terms of those")
    return float(evaluate(expression, values))


def lower_axis(lowerer: Lowerer, declaration: Declaration) -> Axis:
    """An axis; a time axis without a range has no upper end yet."""
    statement, names, name = declaration.statement, lowerer.names, symbol(declaration.name.text)
    lower, upper, ends = 0.0, math.inf, None
    if within := statement.find("within"):
        allowed = names.parameters if name in names.space else ()
        first, last = (lowerer.within(end, allowed, "an end of this axis") for end in within[0].children[1:3])
        if symbols_in(first, last) & set(names.parameters):
            lower, upper, ends = (
                at_nominal(lowerer, first, within.span),
                at_nominal(lowerer, last, within.span),
                (first, last),
            )
            _check_order(lower, upper, within[0])
        else:
            lower, upper = lower_interval(lowerer, within[0])
        if statement.find("geometry") and lower < 0:
            raise error(within.span, "a radius cannot be negative", "start the range at 0 or above")
    return Axis(name, statement.unit, declaration.name.span, lower, upper, ends, names.curvature(name))


def lower_parameter(lowerer: Lowerer, declaration: Declaration) -> list[Parameter]:
    """Several for `per` or `knots`."""
    value, family = declaration.statement.find("value"), lowerer.names.families.get(declaration.name.text)
    names = family.names if family else [declaration.name.text]
    if value and isinstance(family, UnknownFunction):
        variable = sp.Dummy(family.argument, real=True)
        shape = lowerer.within(value[0], [variable], "a nominal value", bound={family.argument: variable})
        if symbols_in(shape) - {variable}:
            raise error(value.span, "a nominal value cannot depend on an input", "write a formula")
        nominal = np.broadcast_to(evaluate(shape, {variable: np.array(family.places)}), len(names)).tolist()
    else:
        nominal = [lowerer.constant(value[0], "a nominal value") if value else math.nan] * len(names)
    return [_parameter(lowerer, declaration, *pair) for pair in zip(names, nominal, strict=True)]


def _parameter(lowerer: Lowerer, declaration: Declaration, name: str, nominal: float) -> Parameter:
    statement = declaration.statement
    value, within = statement.find("value"), statement.find("within")
    lower, upper = lower_interval(lowerer, within[0]) if within else (-math.inf, math.inf)
    includes_lower = within is not None and within[0][0].text == "[" and math.isfinite(lower)
    includes_upper = within is not None and within[0][3].text == "]" and math.isfinite(upper)
    is_at_an_end = (includes_lower and nominal == lower) or (includes_upper and nominal == upper)
    if value and not (lower < nominal < upper or is_at_an_end):
        allowed = within[0].span.text if within else "of finite numbers"
        cause = f"the nominal value {nominal:g} of `{name}` lies outside its range {allowed}"
        raise error(value[0].span, cause, "change the value or the range; `[ ]` include an end and `( )` leave it out")
    ends = lower, upper, includes_lower, includes_upper
    return Parameter(symbol(name), statement.unit, declaration.name.span, nominal, *ends)
