"""Newton's matrix as a sum of one operator for each axis, solved in their eigenvectors (fast diagonalisation).

That is exact for the derivatives. Terms without a derivative enter by their mean, and other fields not at all, which
Newton's iteration makes up for unless they are stiff.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, eigensystem
from pinnrl.kernels.collocation.direct import Singular, Solve
from pinnrl.kernels.collocation.discrete import Discrete, Slopes
from pinnrl.kernels.collocation.layout import Compiled, Layout
from pinnrl.kernels.collocation.mesh import POINTS, along, gauss, reference
from pinnrl.kernels.collocation.terms import Field, Formulas, Term
from pinnrl.kernels.features import side_of
from pinnrl.model.nodes import Jet, jets_in, symbols_in

_WORST_CONDITION = 1e9


def is_separable(compiled: Compiled) -> bool:
    """Whether each derivative is of the equation's own field, with a factor that varies along its own axis at most."""
    general = compiled.general
    axes = {axis.symbol for axis in general.axes}

    def varies(slope: sp.Expr, allowed: list[str]) -> bool:
        others = {name for axis in axes if axis.name not in allowed for name in (axis, side_of(axis))}
        return bool(jets_in(slope) or symbols_in(slope) & others)

    def fits(formulas: Formulas, owners: list[str], axis: sp.Symbol | None) -> bool:
        for (index, jet), slope in formulas.slopes.items():
            is_loose = axis is None and not jet.axes and (general.time is not None or not varies(slope, []))
            is_plain = (
                jet.state == owners[index]
                and len(set(jet.axes)) <= 1
                and not varies(slope, jet.axes if axis is None else [axis.name])
            )
            if not (is_loose or (is_plain and (axis is None or set(jet.axes) <= {axis.name}))):
                return False
        return True

    is_each_evolving = all(
        name in general.gathers or (index, Jet.of(name, [compiled.time])) in formulas.slopes or len(general.orders) == 1
        for names, formulas in compiled.equations
        for index, name in enumerate(names)
    )
    if len(axes) == 3 and is_each_evolving:  # nothing else is affordable, so varying factors enter by their middle
        return True
    return (
        len(axes) > 1
        and is_each_evolving
        and all(fits(formulas, names, None) for names, formulas in compiled.equations)
        and all(fits(formulas, [condition.field], condition.axis) for condition, formulas in compiled.conditions)
        and all(fits(formulas, [field] * 4, axis) for (field, axis), formulas in compiled.continuity.items())
    )


@dataclass(frozen=True)
class _Axis:
    """In the variables that are the values at the Gauss points, and then the conditions' residuals."""

    from_points: Floats  # values at as many points as modes -> those variables
    from_conditions: Floats  # what the conditions' residuals add to the equation
    eigenvalues: np.ndarray
    to_modes: np.ndarray
    from_modes: np.ndarray
    to_coefficients: Floats


@lru_cache(maxsize=32)
def _diagonalised(operator: bytes, conditions: bytes, elements: int, modes: int) -> _Axis:
    inside, size = elements * POINTS, elements * modes
    change = np.vstack([_everywhere(elements, POINTS, modes), np.frombuffer(conditions).reshape(-1, size)])
    sizes = np.abs(change).sum(1)
    try:
        inverse = np.linalg.inv(change / sizes[:, None]) / sizes
        changed = np.frombuffer(operator).reshape(inside, size) @ inverse
        eigenvalues, vectors = eigensystem(changed[:, :inside])
    except np.linalg.LinAlgError:
        raise Singular from None
    if np.linalg.cond(vectors) > _WORST_CONDITION:
        raise Singular
    from_points = change @ np.linalg.inv(_everywhere(elements, modes, modes))
    return _Axis(from_points, changed[:, inside:], eigenvalues, np.linalg.inv(vectors), vectors, inverse)


def _everywhere(elements: int, points: int, modes: int) -> np.ndarray:
    return np.kron(np.eye(elements), reference(gauss(points), modes, 0))


def _profile(slope: Floats, index: int) -> Floats:
    """Midway between the extremes over the other axes, for which the iteration always contracts."""
    lines = np.moveaxis(slope, index, 0).reshape(slope.shape[index], -1)
    return (lines.min(1, keepdims=True) + lines.max(1, keepdims=True)) / 2


class _Part:
    def __init__(self, layout: Layout, slopes: Slopes, name: str, term: Term, row: int) -> None:
        self.field: Field = layout.fields[name]
        own = {jet: slope for (index, jet), slope in slopes[term].items() if index == row and jet.state == name}
        self.mass, self.level = (
            float(np.mean(own.get(Jet.of(name, axes), 0.0))) for axes in ([layout.compiled.time], [])
        )
        self.axes = []
        for index, (axis, modes) in enumerate(self.field.modes.items()):
            inside, size = self.field.interior[index], self.field.shape[index]
            operator, conditions = np.zeros((inside, size)), np.zeros((size, size))
            for jet in (jet for jet in own if set(jet.axes) == {axis.name}):
                operator += _profile(own[jet], index) * term.dense(jet, axis)
            for edge in (edge for edge in layout.edges if (edge.field, edge.axis) == (name, axis)):
                for (position, jet), slope in slopes[edge.term].items():
                    if jet.state == name and set(jet.axes) <= {axis.name}:
                        conditions[edge.slots[position]] += _profile(slope, index) * edge.term.dense(jet, axis)
            self.axes.append(_diagonalised(operator.tobytes(), conditions[inside:].tobytes(), size // modes, modes))

    def divisor(self, shift: complex) -> np.ndarray:
        found = reduce(np.add.outer, [axis.eigenvalues for axis in self.axes], np.array(shift * self.mass + self.level))
        if not np.abs(found).min() > 1e-13 * np.abs(found).max():
            raise Singular
        return found[..., None]

    def solve(self, right: np.ndarray, divisor: np.ndarray) -> np.ndarray:
        values, inside = self.field.of(right).copy(), tuple(map(slice, self.field.interior))
        for index in range(len(self.axes)):
            block = (*[slice(None)] * index, slice(inside[index].stop, None), *inside[index + 1 :])
            for earlier in range(index if values[block].size else 0):
                values[block] = along(self.axes[earlier].from_points, values[block], earlier)
        interior = values[inside]
        for index, axis in enumerate(self.axes):
            if (given := values[(*inside[:index], slice(inside[index].stop, None), *inside[index + 1 :])]).size:
                interior = interior - along(axis.from_conditions, given, index)
        for index, axis in enumerate(self.axes):
            interior = along(axis.to_modes, interior, index)
        interior = interior / divisor
        for index, axis in enumerate(self.axes):
            interior = along(axis.from_modes, interior, index)
        values[inside] = interior if np.iscomplexobj(values) else interior.real
        for index, axis in enumerate(self.axes):
            values = along(axis.to_coefficients, values, index)
        return values.reshape(-1, right.shape[1])


class Separable:
    def __init__(self, discrete: Discrete, slopes: Slopes) -> None:
        layout = discrete.layout
        parts = [
            _Part(layout, slopes, name, term, i) for names, term in layout.equations for i, name in enumerate(names)
        ]
        self._parts = sorted(parts, key=lambda part: part.field.start)

    def factor(self, shift: complex) -> Solve:
        divisors = [part.divisor(shift) for part in self._parts]
        return lambda right: np.vstack([p.solve(right, d) for p, d in zip(self._parts, divisors, strict=True)])
