"""Lowers lists and `at` clauses to arrays of coordinates."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Mask
from pinnrl.language.diagnostics import SpecError, error, unsupported
from pinnrl.language.source import Span
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.problem import MOST_OBSERVATIONS, Problem
from pinnrl.model.symbols import Axis


def too_many(span: Span) -> SpecError:
    return error(span, f"there are more than {MOST_OBSERVATIONS:,} observations", "use fewer points")


def position(lowerer: Lowerer, node: Node) -> float:
    if lowerer.number(node).has(*lowerer.names.parameters):
        raise unsupported(node.span, "a position that depends on a parameter", "write a number")
    return lowerer.constant(node, "a position")


def lower_list(lowerer: Lowerer, node: Node) -> Floats:
    """A list, or a single number as a list of one."""
    if node.kind == "list" and not node.children:
        raise error(node.span, "the list is empty", "give at least one value")
    if node.kind != "call" or node[0].text not in ("linspace", "geomspace"):
        return np.array([position(lowerer, item) for item in (node.children if node.kind == "list" else [node])])
    kind = node[0].text
    if len(node.children) != 4:
        raise error(node.span, f"`{kind}` takes 3 arguments", f"write `{kind}(first, last, count)`")
    first, last, count = (position(lowerer, operand) for operand in node.children[1:])
    if count > MOST_OBSERVATIONS:
        raise too_many(node[3].span)
    if count < 1 or count != int(count):
        raise error(node[3].span, f"the count {count:g} is not a positive whole number", "give the number of points")
    if not math.isfinite(last - first):
        raise error(node.span, f"`{kind}` needs finite ends", "write numbers")
    if kind == "geomspace":
        if np.sign(first) * np.sign(last) <= 0:
            raise error(node.span, "`geomspace` needs two ends of one sign, and not 0", "start it at a small number")
        return np.geomspace(first, last, int(count))
    # Extended precision rounds linspace(0.1, 1, 10) to the floats that 0.1, 0.2, 0.3 … are, so `t <= 0.3` holds there.
    return np.linspace(np.longdouble(repr(first)), np.longdouble(repr(last)), int(count)).astype(float)


def lower_at(lowerer: Lowerer, clause: Node | None, axes: Mapping[sp.Symbol, Axis]) -> dict[sp.Symbol, Floats]:
    """The grid of an `at` clause, the last name varying fastest."""
    grid: dict[sp.Symbol, Floats] = {}
    size = 1
    for binding in clause or ():
        names = binding[0].children or (binding[0],)
        columns = (
            _listed_points(lowerer, binding[1], len(names)) if len(names) > 1 else [lower_list(lowerer, binding[1])]
        )
        count = len(columns[0])
        if size * count > MOST_OBSERVATIONS:
            raise too_many(binding.span)
        grid = {name: np.repeat(values, count) for name, values in grid.items()}
        for name, values in zip(names, columns, strict=True):
            coordinate = lowerer.names.coordinate(name)
            if coordinate in grid:
                raise error(name.span, f"`{name.text}` is given twice", "remove one of the two")
            if (beyond := outside(values, axes.get(coordinate))).any():
                index = int(beyond.argmax())
                culprit = binding[1][index] if binding[1].kind == "list" else binding[1]
                cause = f"{name.text} = {values[index]:g} {lies_outside(axes.get(coordinate))}"
                raise error(culprit.span, cause, "move the point, or widen the axis")
            grid[coordinate] = np.tile(values, size)
        size *= count
    return grid


def whole_count(node: Node, what: str) -> int:
    count = float(node.text)
    if count < 1 or not count.is_integer():
        raise error(node.span, f"{node.text} is not a positive whole number", f"give the number of {what}")
    return int(count)


def lower_random(clause: Node, axes: Mapping[sp.Symbol, Axis], sensor: str) -> dict[sp.Symbol, Floats]:
    if float(clause[0].text) > MOST_OBSERVATIONS:
        raise too_many(clause.span)
    if not axes:
        raise error(clause.span, "random points are drawn over the axes, and there is none", "add `time` or `space`")
    for axis in (axis for axis in axes.values() if not math.isfinite(axis.upper - axis.lower)):
        cause = f"random points need a finite range, and `{axis.name}` has none"
        raise error(clause.span, cause, f"give it one: `{axis.name} in [0, 10]`")
    return random_points(axes, whole_count(clause[0], "points"), sensor, seed=0)


def random_points(axes: Mapping[sp.Symbol, Axis], count: int, sensor: str, seed: int) -> dict[sp.Symbol, Floats]:
    """The sensor's name is part of the seed, so that each has its own points whatever the order of the lines."""
    random = np.random.default_rng([seed, *sensor.encode()])
    return {name: random.uniform(axis.lower, axis.upper, count) for name, axis in axes.items()}


def with_seed(problem: Problem, seed: int) -> Problem:
    """The problem with its random points drawn from this seed."""
    sensors = tuple(
        replace(s, coordinates={**s.coordinates, **random_points(problem.axes, s.size, s.name, seed)})
        if s.is_random
        else s
        for s in problem.sensors
    )
    return replace(problem, sensors=sensors) if any(sensor.is_random for sensor in sensors) else problem


def _listed_points(lowerer: Lowerer, node: Node, dimension: int) -> list[Floats]:
    points = node.children if node.kind == "list" and node.children else (node,)
    for point in points:
        if point.kind != "tuple" or len(point.children) != dimension:
            raise error(point.span, f"a point here has {dimension} coordinates", "write points like `(0.2, 0.3)`")
    return list(np.array([[position(lowerer, item) for item in point] for point in points]).T)


def outside(values: Floats, axis: Axis | None) -> Mask:
    if axis is None:
        return ~np.isfinite(values)
    slack = 1e-12 * np.abs(values)
    return ~np.isfinite(values) | (values < axis.lower - slack) | (values > axis.upper + slack)


def lies_outside(axis: Axis | None) -> str:
    return f"lies outside the range [{axis.lower:g}, {axis.upper:g}] of `{axis.name}`" if axis else "is not finite"
