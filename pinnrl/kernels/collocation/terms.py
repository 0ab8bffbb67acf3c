"""Expressions on a grid of points. Equations, conditions, continuity and integrals are all sums of such terms."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse

from pinnrl.kernels.collocation.complex_step import operations, to_complex
from pinnrl.kernels.collocation.mesh import POINTS, Line, Points, along, in_elements, reference
from pinnrl.kernels.features import side_of
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Jet, jets_in
from pinnrl.model.program import Program

_MOST_DENSE = 40  # modes along an axis, up to which one product is faster than one for each element


@dataclass(frozen=True)
class Field:
    """Where a field's coefficients lie among the unknowns: a tensor, with an index for each of its axes."""

    start: int
    modes: Mapping[sp.Symbol, int]
    shape: tuple[int, ...]

    @cached_property
    def rows(self) -> slice:
        return slice(self.start, self.start + int(np.prod(self.shape)))

    def of(self, unknowns: np.ndarray) -> np.ndarray:
        return unknowns[self.rows].reshape(self.shape + unknowns.shape[1:])

    def levels(self, unknowns: np.ndarray) -> np.ndarray:
        """The mean of each element."""
        return self.of(unknowns)[tuple(slice(None, None, modes) for modes in self.modes.values())]

    @property
    def interior(self) -> tuple[int, ...]:
        """The number of Gauss points along each axis."""
        return tuple(size // modes * POINTS for size, modes in zip(self.shape, self.modes.values(), strict=True))


class Formulas:
    """Expressions that are evaluated together, with their derivatives by the jets."""

    def __init__(self, expressions: Sequence[sp.Expr], time: str) -> None:
        self.expressions, self.time = expressions, time
        self.program, self.jets = Program(expressions), jets_in(*expressions)
        slopes = {(i, jet): derivative(e, jet) for i, e in enumerate(expressions) for jet in jets_in(e)}
        self.slopes = {key: slope for key, slope in slopes.items() if slope != 0}
        self.slope_program = Program(self.slopes.values())


@dataclass(frozen=True)
class Placed:
    """What a term's points are on one mesh."""

    values: dict[sp.Symbol, Any]  # the coordinates
    stretch: dict[Jet, Any]  # turns a derivative on the reference element into the true one
    weights: Any


@dataclass(eq=False)
class Term:
    formulas: Formulas
    points: Mapping[sp.Symbol, Points]
    rows: Sequence[np.ndarray]  # of the residual, for each expression and point; of length 1 along a summed axis
    fields: Mapping[str, Field]
    sign: float = 1.0
    gather: str = ""  # the field that it is summed into, if any
    _matrices: dict[Jet, sparse.coo_array] = field(default_factory=dict)
    _dense: dict[tuple[Jet, sp.Symbol], np.ndarray] = field(default_factory=dict)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(points.count for points in self.points.values())

    def place(self, lines: Mapping[sp.Symbol, Line], weights: Mapping[sp.Symbol, np.ndarray]) -> Placed:
        values, halves, total = {}, {}, np.array(self.sign)
        for index, (axis, points) in enumerate(self.points.items()):
            shape = (*(1,) * index, points.count, *(1,) * (len(self.points) - index), -1)
            values[axis], values[side_of(axis)], halves[axis.name] = (a.reshape(shape) for a in lines[axis].at(points))
            total = total * weights[axis].reshape(shape) if axis in weights else total
        jets = [jet for jet in self.formulas.jets if any(axis in halves for axis in jet.axes)]
        stretch = {jet: 1 / math.prod(halves[axis] for axis in jet.axes if axis in halves) for jet in jets}
        return Placed(values, stretch, total)

    def evaluate(
        self, program: Program, placed: Placed, known: Mapping, state: np.ndarray, rates: Any, pace: Any
    ) -> list:
        """The state and its rates are (unknown, stage, column). The rates are per unit of time times `pace`."""
        values = {**known, **placed.values}
        for jet, (is_rate, own, factors, shape) in self._recipes.items():
            found = own.of(rates if is_rate else state)
            for apply in factors:
                found = apply(found)
            found = to_complex(found).reshape(*shape, state.shape[1], -1)
            found = found * placed.stretch[jet] if jet in placed.stretch else found
            values[jet] = found * pace if is_rate else found
        return program(values, operations())

    @cached_property
    def _recipes(self) -> dict[Jet, tuple[bool, Field, list[Callable], list[int]]]:
        """For each jet: whether it is a rate, its field, what to apply along each axis, and the shape."""
        found = {}
        for jet in self.formulas.jets:
            own = self.fields[jet.state]
            # The fewest points first, which leaves the least to do along the other axes.
            ordered = sorted(enumerate(own.modes), key=lambda pair: self.points[pair[1]].count)
            factors = [self._along(jet, axis, index) for index, axis in ordered]
            shape = [points.count if axis in own.modes else 1 for axis, points in self.points.items()]
            found[jet] = self.formulas.time in jet.axes, own, factors, shape
        return found

    def _along(self, jet: Jet, axis: sp.Symbol, index: int) -> Callable[[np.ndarray], np.ndarray]:
        own, points = self.fields[jet.state], self.points[axis]
        if own.shape[index] <= _MOST_DENSE:
            return partial(along, self.dense(jet, axis), axis=index)
        matrix = reference(points.places, own.modes[axis], jet.axes.count(axis.name))
        return partial(in_elements, matrix, axis=index, elements=points.elements)

    def matrix(self, jet: Jet) -> sparse.coo_array:
        """From the field's coefficients to the jet at the points, on the reference element."""
        if jet not in self._matrices:
            factors = (self.axis_matrix(jet, axis) for axis in self.points)
            product = reduce(lambda a, b: sparse.kron(a, b, "coo"), factors, sparse.coo_array(np.ones((1, 1))))
            self._matrices[jet] = sparse.coo_array(product)
        return self._matrices[jet]

    def dense(self, jet: Jet, axis: sp.Symbol) -> np.ndarray:
        if (jet, axis) not in self._dense:
            self._dense[jet, axis] = self.axis_matrix(jet, axis).toarray()
        return self._dense[jet, axis]

    def axis_matrix(self, jet: Jet, axis: sp.Symbol) -> sparse.coo_array:
        own, points = self.fields[jet.state], self.points[axis]
        if axis not in own.modes:
            return sparse.coo_array(np.ones((points.count, 1)))
        elements = own.shape[list(own.modes).index(axis)] // own.modes[axis]
        chosen = sparse.eye_array(elements, format="csr")[points.elements]
        return sparse.kron(chosen, reference(points.places, own.modes[axis], jet.axes.count(axis.name)), "coo")
