"""Puts exact coordinates into expressions, and settles the switches that these decide."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from pinnrl.model import nodes
from pinnrl.model.nodes import subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.model.program import evaluate
from pinnrl.views.translate import exact

BREAKS = (nodes.Switch, nodes.Larger, nodes.Tabulated, nodes.TabulatedSlope, sp.Abs, sp.sign)


def at_place(
    problem: Problem,
    expression: sp.Expr,
    place: Mapping[sp.Symbol, float],
    deciding: Mapping[sp.Symbol, float] | None = None,
) -> sp.Expr:
    """`deciding` has values that only choose the side of a switch."""
    known: dict[sp.Symbol, Any] = {**problem.records, **(deciding or {}), **place}
    new: dict[sp.Basic, sp.Expr] = {name: exact(value) for name, value in place.items()}

    def rebuilt(node: sp.Expr) -> sp.Expr:
        if node not in new:
            chosen = _chosen(problem, node, known, place) if isinstance(node, BREAKS) else None
            parts = [] if chosen is not None else [rebuilt(argument) for argument in node.args]
            is_same = all(part is argument for part, argument in zip(parts, node.args, strict=False))
            new[node] = rebuilt(chosen) if chosen is not None else node if is_same else node.func(*parts)
        return new[node]

    return rebuilt(expression)


def _chosen(problem: Problem, node: sp.Expr, known: Mapping[sp.Symbol, Any], place: Mapping[sp.Symbol, float]) -> Any:
    used = symbols_in(node.args[0] if isinstance(node, nodes.Switch) else node)
    if isinstance(node, nodes.Tabulated | nodes.TabulatedSlope):
        return exact(float(evaluate(node, known))) if used <= {*place, *problem.records} else None
    if not used <= known.keys() or (not isinstance(node, nodes.Switch) and is_constant(problem, node)):
        return None
    if isinstance(node, nodes.Switch):
        return node.args[1 if evaluate(node.args[0], known) else 2]
    if isinstance(node, nodes.Larger):
        return node.args[int(evaluate(nodes.Less(*node.args), known))]
    sign = -1 if evaluate(node.args[0], known) < 0 else 1
    return sign * (node.args[0] if isinstance(node, sp.Abs) else sp.S.One)


def is_constant(problem: Problem, expression: sp.Expr) -> bool:
    return symbols_in(expression) <= set(problem.namespace.constants)


def breaks_in(problem: Problem, *expressions: sp.Expr) -> list[sp.Expr]:
    """The switches, kinks and tables. A kink between parameters alone is a root, and is not among them."""
    found = (node for node in subexpressions(expressions) if isinstance(node, BREAKS))
    return [node for node in found if not (isinstance(node, nodes.Larger | sp.Abs) and is_constant(problem, node))]
