"""Elements along one axis. On each, a field of order m is a Legendre series with m more modes than Gauss points."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from pinnrl.arrays import Floats

POINTS = 6  # at which the equations hold, in each element and along each axis
_NEGLIGIBLE = 1e-11  # of the axis


@cache
def gauss(count: int) -> tuple[float, ...]:
    return tuple(legendre.leggauss(count)[0])


@cache
def _derivative(modes: int, order: int) -> np.ndarray:
    return legendre.legder(np.eye(modes), order)


def basis(places: np.ndarray, modes: int, order: int) -> np.ndarray:
    """That derivative of each mode, at places in [-1, 1]."""
    if order >= modes:
        return np.zeros((*places.shape, modes))
    return legendre.legvander(places, modes - 1 - order) @ _derivative(modes, order)


@cache
def reference(places: tuple[float, ...], modes: int, order: int) -> Floats:
    return basis(np.array(places), modes, order)


@dataclass(frozen=True, eq=False)
class Points:
    """The same places in each of some elements."""

    elements: np.ndarray
    places: tuple[float, ...]

    @property
    def count(self) -> int:
        return len(self.elements) * len(self.places)


@dataclass(frozen=True, eq=False)
class Line:
    """The edges, with a column for each parameter if any moves them, and else one."""

    edges: np.ndarray
    is_kept: np.ndarray  # which of the resolution's elements have a width

    @classmethod
    def between(cls, anchors: np.ndarray, shares: Floats) -> Line:
        """`shares` are the edges, counted in stretches between the anchors. The first two anchors are the ends."""
        lower, upper = anchors[:2]
        inside = np.where(anchors.real[:, :1] <= lower[0].real, lower, anchors)
        inside = np.where(anchors.real[:, :1] >= upper[0].real, upper, inside)
        ordered = inside[np.argsort(inside.real[:, 0], kind="stable")]
        is_same = np.diff(ordered.real[:, 0]) <= _NEGLIGIBLE * (upper - lower)[0].real
        for index in np.flatnonzero(is_same):  # of anchors that meet, one that moves stands for both
            moves = np.abs(ordered[index + 1].imag).any()
            ordered[index : index + 2] = ordered[index + moves]
        stretch = np.minimum(shares.astype(int), len(ordered) - 2)
        edges = ordered[stretch] + (shares - stretch)[:, None] * (ordered[stretch + 1] - ordered[stretch])
        is_kept = ~is_same[stretch[:-1]]
        edges = edges[np.r_[True, is_kept]]
        return cls(edges if edges.imag.any() else edges.real[:, :1], is_kept)

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    @property
    def halves(self) -> np.ndarray:
        return np.diff(self.edges, axis=0) / 2

    def at(self, points: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: its position, the middle of its element, and half that element's width."""
        halves = np.repeat(self.halves[points.elements], len(points.places), axis=0)
        middles = np.repeat(self.edges[points.elements], len(points.places), axis=0) + halves
        return middles + halves * np.tile(points.places, len(points.elements))[:, None], middles.real[:, :1], halves

    def interpolation(self, places: np.ndarray, modes: int, order: int) -> tuple[np.ndarray, np.ndarray]:
        """For each place: the positions of its element's modes, and their weights (mode, column)."""
        edges = self.edges.real[:, 0]
        element = np.clip(np.searchsorted(edges, places.real[:, 0], side="right") - 1, 0, self.count - 1)
        halves = self.halves[element]
        weights = basis((places - self.edges[element]) / halves - 1, modes, order) / halves[..., None] ** order
        is_outside = np.abs(places.real[:, 0] - (edges[0] + edges[-1]) / 2) > (0.5 + 1e-9) * (edges[-1] - edges[0])
        weights[is_outside] = np.nan
        return element[:, None] * modes + np.arange(modes), weights.transpose(0, 2, 1)


def along(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    shape = values.shape
    return (matrix @ values.reshape(math.prod(shape[:axis]), shape[axis], -1)).reshape(
        *shape[:axis], -1, *shape[axis + 1 :]
    )


def in_elements(matrix: np.ndarray, values: np.ndarray, axis: int, elements: np.ndarray | None = None) -> np.ndarray:
    """Applies a matrix to the modes of each element, or of some, along an axis."""
    before, after, modes = values.shape[:axis], values.shape[axis + 1 :], matrix.shape[1]
    split = values.reshape(*before, -1, modes, *after)
    if elements is not None and (len(elements) != split.shape[axis] or elements[0] != 0):
        split = split.take(elements, axis)
    columns = split.reshape(math.prod(split.shape[: axis + 1]), modes, math.prod(after))
    return (matrix @ columns).reshape(*before, split.shape[axis] * len(matrix), *after)
