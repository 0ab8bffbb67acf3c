"""Finds where the stated functions jump, kink or change quickly, so that no step or element passes over them unseen."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels.elements import interpolation, node_positions
from pinnrl.model.nodes import Comparison, Condition, Jet, Larger, Tabulated, TabulatedSlope, subexpressions
from pinnrl.model.problem import Problem
from pinnrl.model.program import Program, evaluate
from pinnrl.model.solvable import is_fixed
from pinnrl.model.symbols import Axis

_SAMPLES = 2**14 + 1
_MISFIT = 0.02  # of a function's range


def side_of(axis: sp.Symbol) -> sp.Symbol:
    """Stands for the middle of the current step or element."""
    return sp.Symbol(f"{axis.name} side", real=True)


def with_sides(expression: sp.Expr, problem: Problem) -> sp.Expr:
    """Reads fixed switches and tables in the middle of a step or element, so that each end sees its own side."""
    sides = {axis: side_of(axis) for axis in problem.axes}
    replacements = {}
    for node in subexpressions([expression]):
        if isinstance(node, Comparison) and is_fixed(node, problem):
            replacements[node] = node.xreplace(sides)
        elif isinstance(node, Tabulated | TabulatedSlope) and node.args[-1] in sides:
            replacements[node] = node.func(*node.args[:-1], sides[node.args[-1]])
    return expression.xreplace(replacements)


def breaks(expressions: Iterable[sp.Expr], axis: Axis, problem: Problem, experiments: Sequence[Mapping]) -> Floats:
    """The ends of the axis, and the fixed places between them where an expression jumps or kinks."""
    found = np.array([axis.lower, axis.upper])
    for node in subexpressions(expressions):
        if isinstance(node, Tabulated | TabulatedSlope) and node.args[-1] == axis.symbol:
            found = np.union1d(found, problem.records[node.args[0]].knots)
        elif isinstance(node, Comparison | Larger) and node.has(axis.symbol) and is_fixed(node, problem):
            for known in experiments:
                found = np.union1d(found, _crossings(Program(node.args), axis, found, known))
    inner = found[(found > axis.lower) & (found < axis.upper)]
    return distinct(np.r_[axis.lower, inner, axis.upper])


def distinct(places: Floats) -> Floats:
    """Ascending places without those that only rounding sets apart; the two ends stay."""
    gaps = np.maximum(1e-13 * np.abs(places[1:-1]), 1e-18 * (places[-1] - places[0]))
    is_apart = (np.diff(places)[:-1] > gaps) & (places[-1] - places[1:-1] > gaps)
    return places[np.r_[True, is_apart, True]]


def _crossings(sides: Program, axis: Axis, kinks: Floats, known: Mapping[sp.Symbol, Any]) -> Floats:
    """The kinks found so far join the samples, which finds a window like abs(t - 5) < 1e-6."""

    def order(places: Floats) -> Floats:
        first, second = sides({**known, axis.symbol: places})
        return (first > second) * 1.0 - (first < second)

    for count in (_SAMPLES, 16 * _SAMPLES, 256 * _SAMPLES):
        # Uneven samples cannot keep step with a square wave, so one that is too fast for them shows as many changes.
        shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        samples = np.union1d(axis.lower + shares * (axis.upper - axis.lower), kinks)
        signs = order(samples)
        changes = np.flatnonzero(np.diff(signs))
        if len(changes) < count / 64:
            break
    below, above = samples[changes], samples[changes + 1]
    for _ in range(80 if len(changes) else 0):
        middle = (below + above) / 2
        is_same = order(middle) == signs[changes]
        below, above = np.where(is_same, middle, below), np.where(is_same, above, middle)
    return np.where(signs[changes] == 0, below, above)


def shapes(expressions: Iterable[sp.Expr], axis: sp.Symbol) -> list[sp.Expr]:
    """The parts that vary along the axis and involve no state, so that they are known before solving.

    They are the largest such parts, and their terms and factors: a pulse in time may hide one in space.
    """
    expressions = list(expressions)
    has_state: dict[sp.Basic, bool] = {}
    parts = dict.fromkeys(expressions)
    for node in subexpressions(expressions):
        has_state[node] = isinstance(node, Jet) or any(has_state[argument] for argument in node.args)
        if has_state[node]:
            parts |= dict.fromkeys(node.args)
        elif isinstance(node, sp.Function):
            parts[node] = None
    known = (part for part in parts if not has_state[part] and not isinstance(part, Condition))
    return [part for part in known if part.has(axis) and not part.is_Symbol]


def cross_sections(parts: Sequence[sp.Expr], axis: Axis, other: Axis, known: Mapping[sp.Symbol, Any]) -> Floats:
    """Values of the other axis at which to look along this one: a few even ones, and those of each part's peak."""
    found = list(np.linspace(other.lower, other.upper, 9))
    coarse, dense = (np.linspace(other.lower, other.upper, count) for count in (513, _SAMPLES))
    along = np.linspace(axis.lower, axis.upper, 513)

    def heights(part: sp.Expr, places: Any, others: Any) -> Floats:
        values = np.nan_to_num(evaluate(part, {**known, axis.symbol: places, other.symbol: others}), posinf=0, neginf=0)
        return np.abs(values - np.median(values))

    for part in (part for part in parts if part.has(other.symbol)):
        place = along[heights(part, along, coarse[:, None]).max(0).argmax()]
        found.append(dense[heights(part, place, dense).argmax()])
    return np.unique(found)


def resolving(shapes: Program, axis: sp.Symbol, edges: Floats, known: Mapping[sp.Symbol, Any]) -> Floats:
    """Halves intervals until one element's polynomial follows each shape on each of them."""

    def sampled(places: Floats) -> list[Floats]:
        values = (np.atleast_2d(value) for value in shapes({**known, axis: places}))
        return [np.nan_to_num(value, posinf=0, neginf=0) * np.ones_like(places) for value in values]

    samples = np.linspace(edges[0], edges[-1], 2 * _SAMPLES)[1:-1:2]
    exact = sampled(samples)
    for _ in range(14):
        element, weights = interpolation(edges, samples)
        nodes = node_positions(edges)
        inset = nodes + 1e-9 * (nodes.mean(1, keepdims=True) - nodes)  # each side of a jump has its own value
        is_missed = np.zeros(len(samples), dtype=bool)
        for truth, nodal in zip(exact, sampled(inset.ravel()), strict=True):
            fitted = np.einsum("rsn,sn->rs", nodal.reshape(len(nodal), *nodes.shape)[:, element], weights)
            is_missed |= (np.abs(fitted - truth) > _MISFIT * np.ptp(truth) + 1e-12 * np.abs(truth)).any(0)
        if not is_missed.any():
            break
        edges = np.union1d(edges, nodes.mean(1)[np.unique(element[is_missed])])
    return edges
