"""The size of the fields on a mesh, and how much of it each element leaves unresolved."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, added, namespace
from pinnrl.kernels.collocation.layout import Layout
from pinnrl.kernels.collocation.mesh import Line


class Norms:
    def __init__(self, layout: Layout, lines: Mapping[sp.Symbol, Line]) -> None:
        self._fields, self._lines = list(layout.fields.values()), lines
        self._starts = np.array([field.start for field in self._fields])
        shares = ([_mean_squares(lines[a], n) for a, n in field.modes.items()] for field in self._fields)
        self._shares = np.concatenate([reduce(np.multiply.outer, each, np.ones(1)).ravel() for each in shares])
        self._is_kept = np.concatenate([line.is_kept for line in lines.values()] or [np.zeros(1, bool)])
        self.elements = len(self._is_kept)

    def sizes(self, unknowns: Floats) -> Floats:
        """The root mean square of each field, as (field, column); over the stages too, if there are any."""
        squares = np.square(unknowns).mean(1) if unknowns.ndim == 3 else np.square(unknowns)
        return np.sqrt(np.add.reduceat(self._shares[:, None] * squares, self._starts))

    def roughness(self, state: Floats, scale: Floats) -> Floats:
        """For each element of each axis in turn, the mean square of the two highest modes, relative to the scale.

        The state is (unknown, member, column), and the result (element, member).
        """
        xp = namespace(state)
        found = {axis: xp.zeros((line.count, state.shape[1])) for axis, line in self._lines.items()}
        for field, own in zip(self._fields, scale, strict=True):
            squares = field.of(self._shares)[..., None, None] * xp.square(field.of(state) / own)
            for index, (axis, modes) in enumerate(field.modes.items()):
                by_mode = xp.moveaxis(squares, index, 0).reshape(len(found[axis]), modes, -1, *state.shape[1:])
                found[axis] = xp.maximum(found[axis], by_mode[:, -2:].sum((1, 2)).max(-1))
        whole = xp.zeros((self.elements, state.shape[1]))
        return added(whole, self._is_kept, xp.concatenate(list(found.values()))) if found else whole


def _mean_squares(line: Line, modes: int) -> Floats:
    halves = line.halves.real[:, 0]
    return np.outer(halves / halves.sum(), 1 / (2 * np.arange(modes) + 1)).ravel()
