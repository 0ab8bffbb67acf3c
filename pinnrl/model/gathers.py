"""Lowers `integral`, `mean` and `value`. Over a state, each becomes a further state that depends on fewer axes."""

from collections.abc import Callable, Mapping
from itertools import count

import sympy as sp

from pinnrl.language.diagnostics import error, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.integrals import Quadrature
from pinnrl.model.namespace import Gather, Namespace
from pinnrl.model.nodes import jets_in, symbol, symbols_in

Bound = Mapping[str, sp.Expr]
Lower = Callable[[Node, Bound], sp.Expr]


def lower_value(names: Namespace, lower: Lower, call: Node, bound: Bound) -> sp.Expr:
    if len(call.children) < 3 or any(part.kind != "keyword" for part in call.children[2:]):
        raise error(call.span, "`value` takes an expression and a place", "write it like `value(u, x = 1)`")
    expression, places = lower(call[1], bound), {}
    for name, place in call.children[2:]:
        if (axis := names.axis(name)) not in names.space:
            raise error(name.span, "`value` takes a place in space", "for another time, write a `quantity`")
        places[axis] = lower(place, bound)
    if not jets_in(expression):
        return expression.xreplace(places)
    _check_fixed(names, call, *places.values())
    return names.gathered(Gather(expression, tuple((axis, place, None) for axis, place in places.items()), call.span))


def lower_integral(names: Namespace, lower: Lower, call: Node, bound: Bound) -> sp.Expr:
    kind, name = call[0].text, call[2] if len(call.children) == 5 else call
    if name.kind != "name":
        fix = f"write it like `{kind}(u, x, 0, 1)`"
        raise error(name.span, f"`{kind}` takes an expression, a name, and the two limits", fix)
    is_axis = symbol(name.text) in names.space and name.text not in bound
    if not is_axis and name.text in names.declared:
        fix = "use a space axis or a new name; to integrate over time, add a state"
        raise error(name.span, f"`{kind}` cannot run over `{name.text}`", fix)
    # A function's arguments may hold the variable of an integral around the call.
    taken, fresh = symbols_in(*bound.values()), (symbol(f"{name.text} {number}") for number in count())
    variable = symbol(name.text) if is_axis else next(each for each in fresh if each not in taken)
    expression = lower(call[1], bound if is_axis else {**bound, name.text: variable})
    start, end = (lower(limit, bound) for limit in call.children[3:])
    power = names.curvature(variable) if is_axis else 0
    weight = (1, 2 * sp.pi, 4 * sp.pi)[power] * variable**power
    volume = (1, sp.pi, 4 * sp.pi / 3)[power] * (end ** (power + 1) - start ** (power + 1))
    if kind == "mean" and (start.is_infinite or end.is_infinite or volume == 0):
        raise error(call.span, "a mean needs two different, finite limits", "change the limits")
    if not jets_in(expression):
        total = Quadrature.of(weight * expression, variable, start, end)
    elif is_axis:
        _check_fixed(names, call, start, end)
        total = names.gathered(Gather(weight * expression, ((variable, start, end),), call.span))
    else:
        raise unsupported(call.span, "an integral of a state over a new name", "take the state out of the integral")
    return total / volume if kind == "mean" else total


def _check_fixed(names: Namespace, call: Node, *places: sp.Expr) -> None:
    if jets_in(*places) or not symbols_in(*places).isdisjoint(names.axes):
        raise unsupported(call.span, "a place or limit that moves with an axis or a state", "write it as an equation")
