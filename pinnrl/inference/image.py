"""The model manifold: the predictions of all parameter values in a window, along their principal axes."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.inference.accuracy import Resolved
from pinnrl.inference.chart import Chart
from pinnrl.inference.planes import side_length
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.outputs import Sample
from pinnrl.untrustworthy import Untrustworthy

_EFFORT = 1e6
_MOST_ROWS = 3000  # more are thinned evenly
_ENTRIES_AT_ONCE = 2_000_000
_NEAREST, _NEAR, _WHOLE = 2.0, 10.0, 1e4  # factors
_MOST_EDGES = 32


@dataclass(frozen=True)
class Edge:
    """The image of an edge of the window: one parameter varies, and the others are at an end."""

    varying: int
    corner: Floats  # the parameters at its start
    places: Floats


@dataclass(frozen=True)
class Image:
    """Places are in noise levels along the principal axes, with the point at zero; NaN where there is none."""

    factor: float
    is_whole: bool  # a wider window would add next to nothing
    moving: Indices  # the parameters that act on the predictions
    window: Floats  # (lower or upper, parameter)
    widths: Floats
    floor: float  # widths below it are numerical error
    cloud: Floats  # (place, axis), or for two parameters a grid (first, second, axis)
    edges: list[Edge]
    fold: Floats  # places where a sheet turns back on itself
    left_out: float  # the share of the window without a trustworthy prediction
    to_observations: Floats | None  # for up to three of them: place @ this + their prediction at the point


def find_image(resolved: Resolved, factor: float | None, seed: int) -> Image:
    model, point = resolved.model, resolved.point
    if not len(moving := np.flatnonzero(~model.is_noise_parameter)):
        raise Untrustworthy("no parameter acts on the predictions, so their image is one point")
    sampler, random = _Sampler(model, point, moving), np.random.default_rng(seed)
    side = side_length(model.effort(resolved.comparison.coarse) * (1 + 8 * model.is_solved), _EFFORT)
    side = min(side, 61)
    # More of the samples lie near the faces of the window than an even spread would put there.
    shares: Any = (1 - np.cos(np.pi * random.random((side**2, len(moving))))) / 2
    # A density is known only at the nodes that suit the point, and a far one would slip between them.
    has_density = any(isinstance(sensor, Sample) and sensor.is_density for sensor in model.problem.sensors)
    is_whole = not (model.is_solved or has_density) and _is_saturated(sampler, shares[:500], factor or _WHOLE)
    factor = factor or (_WHOLE if is_whole else _NEAREST if has_density else _NEAR)
    line = np.linspace(0, 1, side if model.is_solved else 2 * side)
    if len(moving) <= 2:
        shares = np.array(list(product(np.linspace(0, 1, side if len(moving) == 2 else 8 * side), repeat=len(moving))))
    ends = _edges(len(moving), 4 if side < 20 else _MOST_EDGES, random)
    along = [np.where(np.arange(len(moving)) == varying, line[:, None], corner) for varying, corner in ends]
    found, error = sampler.checked(np.concatenate([shares, *along]), factor)
    if (is_sound := ~np.isnan(found).any(1)).sum() < 10:
        raise Untrustworthy(
            "the model has trustworthy predictions almost nowhere in the window; give a smaller `factor`"
        )
    axes = np.linalg.svd(found[is_sound] - found[is_sound].mean(0), full_matrices=False)[2]
    places = found @ axes.T
    widths = np.ptp(places[is_sound], axis=0)
    order = np.argsort(-widths, kind="stable")
    places, axes = places[:, order[:3]], axes[order]
    cloud, lines = places[: len(shares)], places[len(shares) :].reshape(len(ends), len(line), -1)
    is_sheet = len(moving) == 2
    return Image(
        factor,
        is_whole,
        moving,
        sampler.points(np.array([[0.0], [1.0]]), factor),
        widths[order],
        max(error, 1e-12 * widths.max()),
        cloud.reshape(side, side, -1) if is_sheet else cloud,
        [
            Edge(int(moving[v]), sampler.points(c[None], factor)[0], own)
            for (v, c), own in zip(ends, lines, strict=True)
        ],
        cloud[_is_fold(found[: len(shares)].reshape(side, side, -1)).ravel()] if is_sheet else cloud[:0],
        float(np.isnan(found[: len(shares), 0]).mean()),
        sampler.to_observations(axes),
    )


class _Sampler:
    def __init__(self, model: StatisticalModel, point: Floats, moving: Indices) -> None:
        self._model, self._moving, self._at = model, moving, model.linearise(point[None])
        self._chart = Chart.stretched(point, model.problem.parameters, closed_too=True)
        self._rows = np.unique(np.linspace(0, model.size - 1, _MOST_ROWS).astype(int))

    def points(self, shares: Floats, factor: float) -> Floats:
        """A wide window has its samples crowd about the point, where the predictions change most."""
        reach, places = math.log(factor), np.zeros((len(shares), len(self._chart.point)))
        ends = np.arcsinh(np.clip([self._chart.lower, self._chart.upper], -reach, reach) / 2)[:, self._moving]
        places[:, self._moving] = 2 * np.sinh(ends[0] + shares * (ends[1] - ends[0]))
        return self._chart.value(places)

    def embedded(self, shares: Floats, factor: float, model: StatisticalModel | None = None) -> Floats:
        model, points, parts = model or self._model, self.points(shares, factor), []
        at_once = max(1, _ENTRIES_AT_ONCE // (model.size * (1 + points.shape[1])))
        for first in range(0, len(points), at_once):
            values = model.predict(points[first : first + at_once]).values[:, : model.size]
            parts.append(self._model.embedded(self._at, values)[:, self._rows])
        found = np.concatenate(parts) * math.sqrt(model.size / len(self._rows))
        return np.where(np.abs(found).max(1, keepdims=True) < 1e100, found, np.nan)

    def checked(self, shares: Floats, factor: float) -> tuple[Floats, float]:
        """Without the samples on which two opinions differ visibly, and with the error of the rest."""
        other = self._model.finer() if self._model.is_solved else self._model.rounding_badly()
        first, second = self.embedded(shares, factor), self.embedded(shares, factor, other)
        gaps, sizes = np.linalg.norm(first - second, axis=1), np.linalg.norm(second, axis=1)
        is_sound = gaps <= 0.01 * (sizes + np.median(sizes[~np.isnan(sizes)]) if np.isfinite(sizes).any() else sizes)
        better = second if self._model.is_solved else first
        error = float(gaps[is_sound].max(initial=0)) / (10 if self._model.is_solved else 1)
        return np.where(is_sound[:, None], better, np.nan), error

    def to_observations(self, axes: Floats) -> Floats | None:
        model = self._model
        if model.size > 3 or len(axes) < model.size or any(sensor.continuous for sensor in model.problem.sensors):
            return None
        return axes @ np.linalg.inv(model.whitened(self._at, np.eye(model.size)))


def _is_saturated(sampler: _Sampler, shares: Floats, factor: float) -> bool:
    """Whether a window that is many times wider makes the image hardly larger."""
    near, far = (np.linalg.norm(sampler.embedded(shares, each), axis=1) for each in (factor, factor * 100))
    return bool(np.isfinite(near).mean() > 0.9 and np.nanmax(far, initial=0) <= 1.05 * np.nanmax(near))


def _edges(size: int, most: int, random: np.random.Generator) -> list[tuple[int, Floats]]:
    if size == 1:
        return [(0, np.zeros(1))]
    if size * 2 ** (size - 1) > most:
        return [(index % size, random.integers(0, 2, size).astype(float)) for index in range(most)]
    corners = np.array(list(product([0.0, 1.0], repeat=size)))
    return [(index, corner) for index in range(size) for corner in corners if not corner[index]]


def _is_fold(grid: Floats) -> Mask:
    """Where the sheet's orientation flips from one cell to the next."""
    tangents = np.stack(
        [
            np.diff(grid, axis=0)[:, 1:] + np.diff(grid, axis=0)[:, :-1],
            np.diff(grid, axis=1)[1:] + np.diff(grid, axis=1)[:-1],
        ],
        axis=2,
    )
    found = np.zeros(grid.shape[:2], bool)
    first, second = tangents[1:, 1:], (tangents[:-1, 1:], tangents[1:, :-1])
    for neighbour in second:
        overlap = np.nan_to_num(first @ neighbour.mT)
        found[1:-1, 1:-1] |= np.linalg.det(overlap) < -1e-9 * np.abs(overlap[..., 0, 0] * overlap[..., 1, 1])
    return found
