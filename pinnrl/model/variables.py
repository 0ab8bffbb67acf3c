"""Lowers the declarations of axes and parameters."""

import math

from pinnrl.language.diagnostics import error, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.namespace import Declaration
from pinnrl.model.nodes import symbol
from pinnrl.model.symbols import Axis, Parameter


def lower_interval(lowerer: Lowerer, interval: Node) -> tuple[float, float]:
    lower, upper = (lowerer.constant(end, "an end of a range") for end in interval.children[1:3])
    if not lower < upper:
        raise error(interval.span, f"the range is empty: {lower:g} is not below {upper:g}", "put the lower end first")
    return lower, upper


def lower_axis(lowerer: Lowerer, declaration: Declaration) -> Axis:
    """An axis; a time axis without a range has no upper end yet."""
    statement = declaration.statement
    lower, upper = 0.0, math.inf
    if within := statement.find("within"):
        for end in within[0].children[1:3]:
            if lowerer.number(end).has(*lowerer.names.parameters):
                raise unsupported(end.span, "a parameter in an end of the domain", "rescale the axis to a fixed range")
        lower, upper = lower_interval(lowerer, within[0])
        if statement.find("geometry") and lower < 0:
            raise error(within.span, "a radius cannot be negative", "start the range at 0 or above")
    return Axis(symbol(declaration.name.text), statement.unit, declaration.name.span, lower, upper)


def lower_parameter(lowerer: Lowerer, declaration: Declaration) -> Parameter:
    statement, name = declaration.statement, declaration.name
    value, within = statement.find("value"), statement.find("within")
    nominal = lowerer.constant(value[0], "a nominal value") if value else math.nan
    lower, upper = lower_interval(lowerer, within[0]) if within else (-math.inf, math.inf)
    includes_lower = within is not None and within[0][0].text == "[" and math.isfinite(lower)
    includes_upper = within is not None and within[0][3].text == "]" and math.isfinite(upper)
    is_at_an_end = (includes_lower and nominal == lower) or (includes_upper and nominal == upper)
    if value and not (lower < nominal < upper or is_at_an_end):
        allowed = within[0].span.text if within else "of finite numbers"
        cause = f"the nominal value {nominal:g} of `{name.text}` lies outside its range {allowed}"
        raise error(value[0].span, cause, "change the value or the range; `[ ]` include an end and `( )` leave it out")
    return Parameter(
        symbol(name.text), statement.unit, name.span, nominal, lower, upper, includes_lower, includes_upper
    )
