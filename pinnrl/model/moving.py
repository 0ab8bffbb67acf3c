"""Positions that depend on parameters. A sensor is listed at the nominal place, and the place moves with them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import error
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.nodes import Equal, Switch
from pinnrl.model.points import lower_list, position
from pinnrl.model.variables import at_nominal

_MOST_MOVING = 1000


def place_list(lowerer: Lowerer, node: Node, allowed: list[sp.Symbol], what: str) -> list[sp.Expr]:
    """A list whose items may use the allowed names."""
    if node.kind != "call" or node[0].text not in ("linspace", "geomspace"):
        items = node.children if node.kind == "list" else (node,)
        return [lowerer.within(item, allowed, what) for item in items] or list(lower_list(lowerer, node))
    ends = [lowerer.within(end, allowed, what) for end in node.children[1:3]]
    if len(node.children) != 4 or not any(end.free_symbols for end in ends):
        return [sp.Rational(repr(value)) for value in lower_list(lowerer, node).tolist()]
    if (count := position(lowerer, node[3])) not in range(2, _MOST_MOVING + 1):
        raise error(node[3].span, f"a list that moves has from 2 to {_MOST_MOVING:,} items", "give such a count")
    shares, (first, last) = [sp.Rational(i, int(count) - 1) for i in range(int(count))], ends
    return [first + (last - first) * s if node[0].text == "linspace" else first * (last / first) ** s for s in shares]


def without_parameters(lowerer: Lowerer, statement: Node) -> tuple[Node, dict[sp.Symbol, sp.Expr]]:
    """The statement with nominal positions; and for each axis that moves, the position in terms of the nominal one."""
    clause, moved = statement.find("at"), dict[sp.Symbol, dict[float, sp.Expr]]()
    if clause is None:
        return statement, {}
    allowed, span = lowerer.names.parameters, clause.span

    def nominal(name: Node, place: sp.Expr, fixed: list[float]) -> Node:
        value = at_nominal(lowerer, place, span)
        if np.isnan(value):
            raise error(span, "this position has no real value", "check the nominal values")
        if place.free_symbols:
            taken = moved.setdefault(lowerer.names.axis(name), {})
            while value in fixed or taken.get(value, place) != place:  # places that meet only at the nominal values
                value = float(np.nextafter(value, -np.inf if value > 0 else np.inf))
            taken[value] = place
        return Node("number", span, text=repr(value + 0.0))

    def column(name: Node, places: list[sp.Expr]) -> tuple[Node, ...]:
        fixed = [at_nominal(lowerer, place, span) for place in places if not place.free_symbols]
        return tuple(nominal(name, place, fixed) for place in places)

    bindings = []
    for binding in clause:
        names, values = binding[0].children or (binding[0],), binding[1]
        points = values.children if values.kind == "list" else (values,)
        if not _uses_parameters(lowerer, values):
            bindings.append(binding)
        elif len(names) == 1:
            items = column(names[0], place_list(lowerer, values, allowed, "a position"))
            bindings.append(replace(binding, children=(binding[0], Node("list", values.span, items))))
        elif all(point.kind == "tuple" and len(point.children) == len(names) for point in points):
            columns = [
                column(n, [lowerer.within(p[i], allowed, "a position") for p in points]) for i, n in enumerate(names)
            ]
            tuples = tuple(Node("tuple", span, point) for point in zip(*columns, strict=True))
            bindings.append(replace(binding, children=(binding[0], Node("list", values.span, tuples))))
        else:
            raise error(values.span, f"a point here has {len(names)} coordinates", "write points like `(0.2, 0.3)`")
    children = (replace(clause, children=tuple(bindings)) if child is clause else child for child in statement)
    return replace(statement, children=tuple(children)), {axis: _position(axis, each) for axis, each in moved.items()}


def _uses_parameters(lowerer: Lowerer, node: Node) -> bool:
    names = lowerer.names
    used = (part for part in node.walk() if part.kind == "name" and part.text in names.declared)
    plain = (part for part in used if names.declared[part.text].kind in ("parameter", "let", "quantity"))
    return any(lowerer.number(p).has(*names.parameters) for p in plain if not names.declared[p.text].arguments)


def _position(axis: sp.Symbol, places: Mapping[float, sp.Expr]) -> sp.Expr:
    return axis + sp.Add(*(Switch(Equal(axis, sp.Float(x)), place - axis, 0) for x, place in places.items()))
