"""Where to look closely along a continuous record: a quadrature cannot refine what none of its nodes has seen."""

import math
from collections.abc import Iterable

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.nodes import Comparison, jets_in, subexpressions, symbols_in
from pinnrl.model.outputs import Sensor
from pinnrl.model.problem import Evolution, Problem
from pinnrl.model.program import Program
from pinnrl.model.symbols import Axis

_GRADES = np.geomspace(4.0**-3, 4.0**-20, 18)  # towards a place at which a record may change very quickly
_FEW_SERIES = 400
_MOST_ROWS, _MOST_ZEROS = 16, 40


def pilot_edges(axis: Axis, axes: int) -> Floats:
    if math.isinf(width := axis.upper - axis.lower):
        return _unbounded_edges(axis, np.geomspace(1e-9, 1e9, 19))
    grades = _GRADES[: {1: None, 2: 6}.get(axes, 0)]
    return axis.lower + width * np.unique(np.r_[grades, np.linspace(0, 1, {1: 17, 2: 5}.get(axes, 3))])


def first_edges(model: StatisticalModel, series: Sensor, axis: Axis) -> Floats:
    """Even, and graded towards the ends and wherever a sum such as `t - onset` changes sign, as at a narrow pulse."""
    problem, width = model.problem, axis.upper - axis.lower
    is_time, is_cheap = axis == problem.time, series.size <= _FEW_SERIES
    grades = _GRADES if is_cheap else _GRADES[::2]
    if math.isinf(width):
        edges = _unbounded_edges(axis, np.geomspace(1e-18, 1e18, 121))
    else:
        even = np.linspace(0, 1, 9 if not is_cheap else 65 if model.is_solved or series.size > 10 else 257)
        edges = axis.lower + width * np.r_[grades, even, [] if is_time else 1 - grades[:-3]]
    sums = (node for node in subexpressions([series.expression, *_stated(problem)]) if node.is_Add)
    centres = _zeros(problem, series, axis, sums if is_cheap else ())[:, None]
    offsets = (np.abs(centres) if math.isinf(width) else width) * np.r_[-grades[:14], 0, grades[:14]]
    edges = np.r_[edges, (centres + offsets).ravel()]
    if isinstance(problem.evolution, Evolution):  # the general solver counts its edges in other units
        edges = np.r_[edges, model.resolution.stops if is_time else model.resolution.edges]
    return np.unique(np.clip(edges, axis.lower, axis.upper))


def moving_switches(problem: Problem, series: Sensor, axis: Axis) -> Floats:
    """The nominal places of the switches and jumps that a parameter moves along the axis."""
    nodes = subexpressions([series.expression, *_stated(problem)])
    gaps = [node.args[0] - node.args[1] for node in nodes if isinstance(node, Comparison)]
    gaps += [axis.symbol - time for jump in problem.system.jumps for time in jump.times if axis == problem.time]
    return _zeros(problem, series, axis, (gap for gap in gaps if gap.has(*problem.namespace.parameters)))


def _stated(problem: Problem) -> list[sp.Expr]:
    return problem.of_states if problem.evolution else []


def _zeros(problem: Problem, series: Sensor, axis: Axis, expressions: Iterable[sp.Expr]) -> Floats:
    """By bisection, for some of the series, of those expressions that are known before solving."""
    rows = np.unique(np.linspace(0, series.size - 1, _MOST_ROWS).astype(int))
    known = problem.values_at(problem.nominal)
    given = {*known, *series.coordinates, axis.symbol}
    is_finite = math.isfinite(axis.upper - axis.lower)
    places = (
        np.linspace(axis.lower, axis.upper, 2049)
        if is_finite
        else _unbounded_edges(axis, np.geomspace(1e-18, 1e18, 999))
    )
    found = [np.zeros(0)]
    for expression in expressions:
        if not expression.has(axis.symbol) or jets_in(expression) or not given.issuperset(symbols_in(expression)):
            continue
        program = Program([expression])

        def signs(rows: np.ndarray, places: Floats, program: Program = program) -> np.ndarray:
            own = {name: values[rows] for name, values in series.coordinates.items()}
            return np.sign(program({**known, **own, axis.symbol: places})[0]) + 0 * rows

        sampled = signs(rows[:, None], places)
        row, left = np.nonzero(np.abs(np.diff(sampled, axis=1)) > 0)
        below, above = places[left], places[left + 1]
        for _ in range(60 if len(row) else 0):
            middle = (below + above) / 2
            is_same = signs(rows[row], middle) == sampled[row, left]
            below, above = np.where(is_same, middle, below), np.where(is_same, above, middle)
        found.append(np.unique(above)[:_MOST_ZEROS])
    return np.unique(np.concatenate(found)[: 2 * _MOST_ZEROS])


def _unbounded_edges(axis: Axis, offsets: Floats) -> Floats:
    centre = next((end for end in (axis.lower, axis.upper) if math.isfinite(end)), 0.0)
    return np.unique(np.clip(centre + np.r_[-offsets, 0, offsets], axis.lower, axis.upper))
