"""The operator along one axis, with the conditions eliminated, as a matrix on the values at the Gauss points."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, eigensystem
from pinnrl.kernels.collocation.complex_step import operations, to_columns
from pinnrl.kernels.collocation.layout import ENDS
from pinnrl.kernels.collocation.mesh import POINTS, Line, Points, gauss, reference
from pinnrl.kernels.collocation.modal.structure import Along, Linear
from pinnrl.kernels.features import side_of
from pinnrl.model.program import Program

_VALUE = Linear((0,), Program([sp.S.One]))


class Operator(NamedTuple):
    """Matrices are (member, 1, column, row, row). They have one column if no parameter changes them, and then one
    member if the modes are fixed.
    """

    eigenvalues: np.ndarray  # (member, mode)
    rounding: Floats  # (member,): the error of the slow ones; infinite if any grows, or there are too few
    to_modes: np.ndarray
    from_modes: np.ndarray
    # For each parameter, what the state's modes add to the rates of its sensitivity; (member, parameter, mode) if each
    # mode adds only to its own.
    coupling: np.ndarray
    forcing: Floats  # the conditions' values -> rates at the points
    expansion: Floats  # values at the points -> coefficients
    lift: Floats  # the conditions' values -> coefficients

    def of(self, members: Indices) -> Operator:
        shared = ("to_modes", "from_modes", "expansion", "lift") if self.coupling.ndim == 3 else ()
        return self._replace(**{name: part[members] for name, part in self._asdict().items() if name not in shared})

    def times(self, multiple: Floats) -> Operator:
        """A fixed one, for each member's multiple (member, column)."""
        eigenvalues = multiple[:, :1] * self.eigenvalues
        return self._replace(
            eigenvalues=eigenvalues,
            rounding=_rounding(eigenvalues, self.to_modes),
            coupling=multiple[:, 1:, None] * self.eigenvalues,
            forcing=multiple[:, None, :, None, None] * self.forcing[:, :, :1],
            expansion=self.expansion[:, :, :1],
            lift=self.lift[:, :, :1],
        )


def _rounding(eigenvalues: np.ndarray, to_modes: np.ndarray) -> Floats:
    rounding = 1e-16 * np.abs(eigenvalues).max(1) * np.abs(to_modes).sum(-1).max((1, 2, 3))
    return np.where(eigenvalues.real.max(1) <= 1e3 * rounding, rounding, np.inf)


def operator_along(
    along: Along, axis: sp.Symbol, line: Line, is_periodic: bool, known: Mapping[sp.Symbol, Any], members: int
) -> Operator:
    """In `known`, a parameter is (member, moved parameter, 1), with its complex step."""
    modes, everywhere = POINTS + len(along.continuous), np.arange(line.count)

    def rows(linear: Linear, elements: np.ndarray, places: tuple[float, ...]) -> np.ndarray:
        positions, middles, halves = (each[:, 0] for each in line.at(Points(elements, places)))
        found, chosen = np.zeros((1, 1, len(positions), 1, 1)), np.eye(line.count)[np.repeat(elements, len(places))]
        factors = linear.factors({**known, axis: positions, side_of(axis): middles}, operations())
        for order, factor in zip(linear.orders, factors, strict=True):
            local = np.tile(reference(places, modes, order), (len(elements), 1))
            found = found + (factor / halves**order)[..., None, None] * (chosen[:, :, None] * local[:, None])
        return np.broadcast_to(found, (*found.shape[:3], line.count, modes)).reshape(*found.shape[:3], -1)

    left = everywhere[: line.count - (not is_periodic)]
    parts = [
        rows(_VALUE, everywhere, gauss(POINTS)),
        *(rows(linear, everywhere[[-side]], (ENDS[side],)) for side, linear, _ in along.conditions),
        *(
            rows(linear, left, ENDS[1:]) - rows(linear, (left + 1) % line.count, ENDS[:1])
            for linear in (along.continuous if len(left) else ())
        ),
    ]
    leading = np.broadcast_shapes(*(part.shape[:2] for part in parts))
    change = np.concatenate([np.broadcast_to(part, (*leading, *part.shape[2:])) for part in parts], axis=2)
    sizes, inside = np.abs(change.real).sum(-1, keepdims=True), line.count * POINTS
    inverse = (np.linalg.inv(change / sizes) / sizes.swapaxes(2, 3))[..., : inside + len(along.conditions)]
    operator = rows(along.operator, everywhere, gauss(POINTS)) @ inverse
    if not along.is_fixed:
        operator = operator * np.asarray(along.multiple.traced(known, operations())[0])[..., None]
    matrix, inverse = _in_columns(operator, members), _in_columns(inverse, members)
    eigenvalues, vectors = eigensystem(matrix[:, :, :1, :, :inside])
    eigenvalues, to_modes = eigenvalues[:, 0, 0], np.linalg.inv(vectors)
    rounding = _rounding(eigenvalues, to_modes)
    coupling = to_modes @ matrix[:, :, 1:, :, :inside] @ vectors
    return Operator(
        eigenvalues, rounding, to_modes, vectors, coupling, matrix[..., inside:], *np.split(inverse, [inside], axis=-1)
    )


def _in_columns(matrix: np.ndarray, members: int) -> Floats:
    count = 1 + matrix.shape[1] * np.iscomplexobj(matrix)
    columns = np.moveaxis(to_columns(np.moveaxis(matrix, 1, -1), count), -1, 1)
    return np.ascontiguousarray(np.broadcast_to(columns[:, None], (members, 1, *columns.shape[1:])))
