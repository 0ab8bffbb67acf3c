"""Prepares switches for the solver. One whose place on an axis is known becomes an edge of the mesh or a stop in time.

Any other that makes a value jump, such as a threshold of a state, is smoothed over a width that shrinks with the
tolerance. Error control then covers the smoothing too.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import product

import sympy as sp

from pinnrl.kernels.features import side_of, with_sides
from pinnrl.model import nodes
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Comparison, Larger, Switch, Tabulated, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.model.solvable import is_fixed, jumps_at

_MOST_KINKS = 3


class Switches:
    def __init__(self, problem: Problem, expressions: Iterable[sp.Expr]) -> None:
        self._problem = problem
        self.moving: dict[sp.Symbol, dict[sp.Expr, None]] = {axis: {} for axis in problem.axes}  # places, by axis
        self.widths: dict[sp.Symbol, sp.Expr] = {}  # the difference that each is the width of a step in
        self._located: set[sp.Basic] = set()
        for node in subexpressions(expressions):
            if isinstance(node, Comparison | Larger) and not is_fixed(node, problem):
                self._locate(node, [node.args[0] - node.args[1]])
            elif isinstance(node, Tabulated) and not node.args[1].is_Symbol:
                self._locate(node, [node.args[1] - knot for knot in problem.records[node.args[0]].knots])

    def _locate(self, node: sp.Expr, gaps: list[sp.Expr]) -> None:
        axes, kinks = symbols_in(node) & self._problem.axes.keys(), sorted(gaps[0].atoms(Larger), key=str)
        if len(axes) != 1 or jets_in(node) or len(kinks) > _MOST_KINKS:
            return
        (axis,), places = axes, []
        for gap, sides in product(gaps, product(*(kink.args for kink in kinks))):
            straight = gap.xreplace(dict(zip(kinks, sides, strict=True)))
            slope = derivative(straight, axis)
            if slope.has(axis) or (slope == 0 and straight.has(axis)):
                return
            places += [-straight.xreplace({axis: sp.S.Zero}) / slope] if slope != 0 else []
        self.moving[axis] |= dict.fromkeys(places)
        self._located.add(node)

    def prepare(self, expression: sp.Expr) -> sp.Expr:
        sides, new = {axis: side_of(axis) for axis in self._problem.axes}, dict[sp.Basic, sp.Expr]()
        for node in subexpressions([expression]):
            arguments = [new[argument] for argument in node.args]
            if isinstance(node, Switch) and self._needs_smoothing(node):
                share = self._share(node.args[0], new)
                new[node] = share * arguments[1] + (1 - share) * arguments[2]
            elif node in self._located and isinstance(node, Comparison):
                new[node] = node.xreplace(sides)
            elif node in self._located and isinstance(node, Tabulated):
                new[node] = Tabulated(*node.args[:2], node.args[2].xreplace(sides))
            elif node.is_Pow and not node.exp.is_Integer and jets_in(node.base):  # a state may undershoot zero
                new[node] = Larger(arguments[0], sp.S.Zero) ** arguments[1]
            else:
                new[node] = node if tuple(arguments) == node.args else node.func(*arguments)
        return with_sides(new[expression], self._problem)

    def _is_loose(self, comparison: Comparison) -> bool:
        is_order = isinstance(comparison, nodes.Less | nodes.AtMost)
        return is_order and comparison not in self._located and not is_fixed(comparison, self._problem)

    def _needs_smoothing(self, switch: Switch) -> bool:
        loose = filter(self._is_loose, switch.args[0].atoms(Comparison))
        return any(jumps_at(switch, comparison, self._problem) for comparison in loose)

    def _share(self, condition: sp.Expr, new: dict[sp.Basic, sp.Expr]) -> sp.Expr:
        if isinstance(condition, nodes.All | nodes.Any):
            shares = [self._share(part, new) for part in condition.args]
            return sp.Mul(*shares) if isinstance(condition, nodes.All) else reduce(lambda a, b: a + b - a * b, shares)
        if not self._is_loose(condition):
            return Switch(new[condition], 1, 0)
        width = sp.Symbol(f"width of {condition}", positive=True)
        self.widths[width] = condition.args[1] - condition.args[0]
        return (1 + sp.tanh((new[condition.args[1]] - new[condition.args[0]]) / width)) / 2
