"""A batch of parameter vectors in one experiment, as ODEs for the amplitudes of the modes.

Arrays are (member, stage, column, *grid) for one field, and have the field as their second index for all. A column is
the value, or its change with a relative change of one parameter.
"""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import legendre

from pinnrl.arrays import Floats, Indices, Mask, added, magnitudes, namespace
from pinnrl.kernels.collocation.complex_step import STEP
from pinnrl.kernels.collocation.layout import ENDS, Layout
from pinnrl.kernels.collocation.mesh import POINTS, Line, Points, gauss, in_elements, reference
from pinnrl.kernels.collocation.modal.operators import Operator, operator_along
from pinnrl.kernels.collocation.modal.structure import Along, Semilinear
from pinnrl.kernels.features import side_of
from pinnrl.kernels.formula import Formula
from pinnrl.model.program import Operations
from pinnrl.model.symbols import Axis

Moment = tuple[Floats, Floats]  # the times (member, stage), and the middle of each member's stretch between stops
_WEIGHTS = legendre.leggauss(POINTS)[1]


class System:
    def __init__(
        self,
        structure: Semilinear,
        layout: Layout,
        lines: Mapping[sp.Symbol, Line],
        known: Mapping[sp.Symbol, Any],
        parameters: Sequence[sp.Symbol],
        points: Floats,
        fixed: dict[Along, Operator],
    ) -> None:
        """`fixed` keeps the operators that every batch on this mesh shares."""
        self._operations: Operations | None = None
        self._structure, self.layout, self.lines, self._known = structure, layout, lines, known
        self._columns = {parameter: column for column, parameter in enumerate(parameters, 1)}
        self._points, self.scales = points, magnitudes(points)
        assert layout.compiled.general.time
        self.time: Axis = layout.compiled.general.time
        steps = points[:, None] + 1j * STEP * self.scales[:, None] * np.eye(len(parameters))
        moved = {**known, **{parameter: steps[..., [column - 1]] for parameter, column in self._columns.items()}}
        plain = dict(zip(parameters, points.T, strict=True))

        def operator(along: Along, axis: sp.Symbol) -> Operator:
            place = along, axis, lines[axis], axis in layout.compiled.general.periodic
            if not along.is_fixed:
                return operator_along(*place, moved, len(points))
            if along not in fixed:
                fixed[along] = operator_along(*place, known, 1)
            multiple, (value, slopes) = np.zeros((len(points), 1 + len(parameters))), along.multiple(plain)
            multiple[:, 0] = value
            for parameter, slope in slopes.items():
                multiple[:, self._columns[parameter]] = slope * self.scales[:, self._columns[parameter] - 1]
            return fixed[along].times(multiple)

        self._operators = [list(map(operator, own, lines, strict=True)) for own in structure.along]
        self._grid = {axis: layout.everywhere(axis, gauss(POINTS)) for axis in lines}
        self._places = self._placed(self._grid)
        shares = (np.outer(line.halves / line.halves.sum(), _WEIGHTS / 2).ravel() for line in lines.values())
        self._shares = reduce(np.multiply.outer, shares).ravel()

    @property
    def rounding(self) -> Floats:
        """Of the slow rates, for each member."""
        return np.max([operator.rounding for own in self._operators for operator in own], axis=0)

    @property
    def oscillations(self) -> Mask:
        """For each member and operator, whether it has complex modes."""
        return np.column_stack([each.eigenvalues.imag.any(1) for own in self._operators for each in own])

    @property
    def arrays(self) -> tuple[Any, Any, list[list[Operator]]]:
        """All that differs between members."""
        return self._points, self.scales, self._operators

    @property
    def _xp(self) -> Any:
        return namespace(self._points)

    def traced(self, arrays: Any, operations: Operations, convert: Callable[[Any], Any]) -> System:
        """On JAX's arrays and operations."""
        other = copy.copy(self)
        other._points, other.scales, other._operators = arrays
        other._operations, other._known = operations, {name: convert(value) for name, value in self._known.items()}
        return other

    def of(self, members: Indices) -> System:
        other = copy.copy(self)
        other._points, other.scales = self._points[members], self.scales[members]
        other._operators = [[each.of(members) for each in own] for own in self._operators]
        return other

    def diagonals(self) -> tuple[np.ndarray, list[Any]]:
        """The eigenvalues on the grid of modes; and for each field, the part of the coupling that is of that form."""

        def summed(parts: list[Any]) -> Any:
            shapes = 1 - 2 * np.eye(len(parts), dtype=int)
            own = (p.reshape(len(p), 1, p.shape[1], *s) for p, s in zip(parts, shapes, strict=True) if p is not None)
            return reduce(self._xp.add, own) if any(part is not None for part in parts) else None

        eigenvalues = [summed([each.eigenvalues[:, None] for each in own]) for own in self._operators]
        couplings = [summed([o.coupling if o.coupling.ndim == 3 else None for o in own]) for own in self._operators]
        return self._xp.stack(eigenvalues, axis=1), couplings

    def to_modes(self, values: Floats) -> np.ndarray:
        return self._transformed(values, "to_modes")

    def from_modes(self, amplitudes: np.ndarray) -> Floats:
        return self._transformed(amplitudes, "from_modes").real

    def _transformed(self, values: np.ndarray, matrix: str) -> np.ndarray:
        fields = []
        for field, own in zip(values.swapaxes(0, 1), self._operators, strict=True):
            for index, operator in enumerate(own):
                field = _apply(getattr(operator, matrix), field, index)
            fields.append(field)
        return fields[0][:, None] if len(fields) == 1 else self._xp.stack(fields, axis=1)

    def sizes(self, values: Floats) -> Floats:
        """The root mean square over the grid and the stages, as (member, field, column)."""
        return self._xp.sqrt((self._xp.square(values).reshape(*values.shape[:4], -1) @ self._shares).mean(2))

    def start(self) -> Floats:
        now = np.full((len(self._points), 1), self.time.lower)
        known = self._at((now, now[:, 0]), self._places)
        return self._xp.stack(
            [self._evaluate(start, known, 1, self._grid)[0] for start in self._structure.starts], axis=1
        )

    def sources(self, moment: Moment, values: Floats) -> tuple[Floats, list[Any]]:
        """With each one's slope by its own field."""
        fields = dict(zip(self._structure.jets, values.swapaxes(0, 1), strict=True))
        known = self._at(moment, self._places) | {jet: field[:, :, :1] for jet, field in fields.items()}
        found, own_slopes = [], []
        for jet, source in zip(fields, self._structure.sources, strict=True):
            own, slopes = self._evaluate(source, known, values.shape[2], self._grid, fields)
            found.append(own)
            own_slopes.append(slopes.get(jet, 0.0))
        return found[0][:, None] if len(found) == 1 else self._xp.stack(found, axis=1), own_slopes

    def with_coupling(self, rates: np.ndarray, amplitudes: np.ndarray, diagonals: list[Any]) -> np.ndarray:
        for field, (own, diagonal) in enumerate(zip(self._operators, diagonals, strict=True)):
            state = amplitudes[:, field, :, :1]
            matrices = ((index, each.coupling) for index, each in enumerate(own) if each.coupling.ndim > 3)
            changes = [_apply(matrix, state, index) for index, matrix in matrices if matrix.size]
            for change in changes if diagonal is None else [diagonal * state, *changes]:
                rates = added(rates, np.s_[:, field, :, 1:], change)
        return rates

    def forcing(self, moment: Moment) -> Any:
        """What the values of the conditions add to the rates at the points, if anything."""
        fields: list[Any] = [0.0] * len(self._operators)
        for field, own in enumerate(self._operators):
            for index, operator in enumerate(own):
                if (given := self._given(field, index, moment, self._grid)) is not None:
                    fields[field] = fields[field] + _product(operator.forcing, given, index)
        return self._xp.stack(self._xp.broadcast_arrays(*fields), axis=1) if any(map(np.ndim, fields)) else None

    def coefficients(self, moment: Moment, values: Floats) -> Floats:
        """As the layout has them: (member, unknown, stage, column)."""
        found = []
        for field, (own, layout) in enumerate(zip(self._operators, self.layout.fields.values(), strict=True)):
            series, grid = values[:, field], dict(self._grid)
            for index, (operator, (axis, modes)) in enumerate(zip(own, layout.modes.items(), strict=True)):
                series = _product(operator.expansion, series, index)
                if (given := self._given(field, index, moment, grid)) is not None:
                    for earlier, count in enumerate(list(layout.modes.values())[:index]):
                        given = in_elements(np.linalg.inv(reference(gauss(count), count, 0)), given, 3 + earlier)
                    series += _product(operator.lift, given, index)
                grid[axis] = self.layout.everywhere(axis, gauss(modes))
            found.append(series.reshape(*series.shape[:3], -1))
        return self._xp.moveaxis(self._xp.concatenate(found, axis=-1), -1, 1)

    def _given(self, field: int, index: int, moment: Moment, grid: Mapping[sp.Symbol, Points]) -> Floats | None:
        """The values of the conditions along one axis, unless all are zero."""
        (axis, line), conditions = list(self.lines.items())[index], self._structure.along[field][index].conditions
        if not any(value for *_, value in conditions):
            return None
        found = []
        for side, _, value in conditions:
            face = {**grid, axis: Points(np.array([side * (line.count - 1)]), (ENDS[side],))}
            found.append(self._evaluate(value, self._at(moment, self._placed(face)), moment[0].shape[1], face)[0])
        return self._xp.concatenate(found, axis=3 + index)

    def _placed(self, grid: Mapping[sp.Symbol, Points]) -> dict[sp.Symbol, Any]:
        found = {}
        for index, (axis, points) in enumerate(grid.items()):
            shape = (-1, *(1,) * (len(grid) - index - 1))
            found[axis], found[side_of(axis)], _ = (each.reshape(shape) for each in self.lines[axis].at(points))
        return found

    def _at(self, moment: Moment, places: Mapping[sp.Symbol, Any]) -> dict[sp.Symbol, Any]:
        shape, time = (len(self._points), -1, *(1,) * (1 + len(self.lines))), self.time.symbol
        own = {parameter: self._points[:, column - 1].reshape(shape) for parameter, column in self._columns.items()}
        return {**self._known, **places, **own, time: moment[0].reshape(shape), side_of(time): moment[1].reshape(shape)}

    def _evaluate(
        self,
        formula: Formula | None,
        known: Mapping[sp.Symbol, Any],
        stages: int,
        grid: Mapping[sp.Symbol, Points],
        fields: Mapping[Any, Floats] | None = None,
    ) -> tuple[Floats, dict[sp.Symbol, Any]]:
        """With its sensitivities, which include those through the `fields`."""
        xp, shape = self._xp, (len(self._points), stages, 1, *(points.count for points in grid.values()))
        value, slopes = 0.0, dict[sp.Symbol, Any]()
        if formula:
            value, slopes = formula.traced(known, self._operations) if self._operations else formula(known)
        through = [(slopes[jet], field) for jet, field in (fields or {}).items() if jet in slopes]
        columns = [value]
        for parameter, column in self._columns.items():
            terms = [slope * field[:, :, column : column + 1] for slope, field in through]
            if parameter in slopes:
                terms.append(slopes[parameter] * self.scales[:, column - 1].reshape(known[parameter].shape))
            columns.append(reduce(xp.add, terms) if terms else 0.0)
        whole = (each if np.shape(each) == shape else xp.broadcast_to(each, shape) for each in columns)
        return xp.concatenate(list(whole), axis=2), slopes


def _apply(matrix: np.ndarray, values: np.ndarray, index: int) -> np.ndarray:
    """Along that axis of the grid."""
    leading, before, after = values.shape[:3], values.shape[3 : 3 + index], values.shape[4 + index :]
    if after:
        found = matrix[:, :, :, None] @ values.reshape(*leading, math.prod(before), -1, math.prod(after))
    elif matrix.shape[2] == 1:  # stages and columns then join one long product
        return (values.reshape(len(values), -1, values.shape[-1]) @ matrix[:, 0, 0].mT).reshape(*leading, *before, -1)
    else:
        found = values.reshape(*leading, math.prod(before), -1) @ matrix.mT
    return found.reshape(*found.shape[:3], *before, -1, *after)


def _product(matrix: Floats, values: Floats, index: int) -> Floats:
    """By the product rule."""
    found = _apply(matrix[:, :, :1], values, index)
    if matrix.shape[2] == 1:
        return found
    return added(found, np.s_[:, :, 1:], _apply(matrix[:, :, 1:], values[:, :, :1], index))
