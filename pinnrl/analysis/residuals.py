"""Tests of the residuals against the noise model: their size, their serial correlation and their group means."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import number
from pinnrl.arrays import Floats, distinct_rows
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Axis, Variable

LEVEL = 1e-3


@dataclass(frozen=True)
class Check:
    kind: str  # "size", "serial", "means", "shape" or "prior"
    subject: str
    statistic: float
    p_value: float  # already multiplied by the number of checks of its kind
    observed: str

    @property
    def passes(self) -> bool:
        return self.p_value >= LEVEL


@dataclass(frozen=True)
class _Residuals:
    values: Floats  # standard normal but for the fit, if the model holds
    basis: Floats  # orthonormal columns: the directions that the fit has removed from them
    is_scaled: bool  # the noise scale was estimated from them

    @property
    def freedom(self) -> int:
        return len(self.values) - self.basis.shape[1]


def check_residuals(study: Study, is_fitted: bool) -> list[Check]:
    model, values, directions = study.resolved.model, study.scatter.scores, study.scatter.directions
    assert values is not None and directions is not None
    information = study.without_priors.information
    root = directions / information.lengths * ~study.resolved.comparison.is_faint
    left, singular, _ = np.linalg.svd(root, full_matrices=False)
    of_noise = int((model.is_noise_parameter & np.isfinite(information.parameter_sd)).sum())
    basis = left[:, : max(min(int((singular > 1e-12).sum()), information.rank - of_noise), 0) * is_fitted]
    if model.priors or not all(block.is_gaussian for block in model.blocks):
        # Only least squares leaves its residuals at right angles to what it has fitted, as the tests assume.
        values = values - basis @ (basis.T @ values)
    residuals = _Residuals(values, basis, is_fitted and model.degrees_of_freedom is not None)
    if residuals.freedom < 1 or study.noise_is_rounding:
        return []
    tests = {"size": _sizes, "serial": _serial, "means": _means, "shape": _shapes}
    results = {kind: list(test(study.problem, residuals)) for kind, test in tests.items()}
    results["prior"] = list(_priors(study, is_fitted))
    return [
        Check(kind, subject, value, min(1.0, p * len(found)), text)
        for kind, found in results.items()
        for subject, value, p, text in found
    ]


Tested = Iterator[tuple[str, float, float, str]]


def _sizes(problem: Problem, residuals: _Residuals) -> Tested:
    """Too small is a contradiction too: the stated noise is then not that of these data."""
    groups = {sensor.name: rows for sensor, rows in problem.sensor_rows.items()} if len(problem.sensors) > 1 else {}
    total = float(residuals.values @ residuals.values)
    for subject, rows in {"": slice(None), **groups}.items():
        squares = float(np.sum(residuals.values[rows] ** 2))
        freedom = len(residuals.values[rows]) - float(np.sum(residuals.basis[rows] ** 2))
        rest = residuals.freedom - freedom
        if freedom < 0.5 or (residuals.is_scaled and rest < 0.5):
            continue
        if residuals.is_scaled:
            above = special.betaincc(freedom / 2, rest / 2, min(squares / total, 1.0))
            ratio = math.sqrt(squares / freedom / (total / residuals.freedom))
        else:
            above, ratio = special.chdtrc(freedom, squares), math.sqrt(squares / freedom)
        yield subject, ratio, 2 * min(above, 1 - above), f"residuals are {number(ratio)} times the noise"


def _shapes(problem: Problem, residuals: _Residuals) -> Tested:
    """Kolmogorov's test of a density, whose fit would hide any error in size or mean. The fit makes it lenient."""
    for sensor, rows in problem.sensor_rows.items():
        if isinstance(sensor, Sample) and sensor.is_density:
            shares = special.ndtr(np.sort(residuals.values[rows]))
            gap = float(np.abs(shares - (np.arange(sensor.size) + 0.5) / sensor.size).max() + 0.5 / sensor.size)
            text = f"the cumulative distribution misses that of the draws by up to {number(gap, 2)}"
            yield sensor.name, gap, float(special.kolmogorov(math.sqrt(sensor.size) * gap)), text


def _priors(study: Study, is_fitted: bool) -> Tested:
    """Each prior against all else: its miss, over the spread that the fit leaves to that."""
    at = study.resolved.at
    rows, misses = at.root[0, at.observed :], at.residual[0, at.observed :]
    left_over = 1 - is_fitted * (study.information.spread(rows) ** 2).sum(1)
    freedom = max(study.resolved.model.degrees_of_freedom or 0, 0)
    for prior, miss, variance in zip(study.problem.priors, misses, left_over, strict=True):
        if variance > 1e-4:
            z = float(abs(miss) / math.sqrt(variance) / study.widening)
            text = f"the prior of `{prior.symbol}` lies {number(z, 2)} standard errors from what the rest gives"
            yield prior.symbol.name, z, 2 * float(special.stdtr(freedom, -z) if freedom else special.ndtr(-z)), text


def _cells(keys: Floats, rows: slice, count: int) -> tuple[Floats, sparse.csr_array]:
    """The distinct rows of `keys` in order, and orthonormal rows that average the observations in each."""
    distinct, cell = distinct_rows(keys)
    members, sizes = np.arange(count)[rows], np.bincount(cell)
    return distinct, sparse.csr_array((1 / np.sqrt(sizes[cell]), (cell, members)), shape=(len(distinct), count))


def _serial(problem: Problem, residuals: _Residuals) -> Tested:
    """The lag-one statistic, with its exact mean and variance after the fit (Durbin and Watson 1950)."""
    count, basis, freedom = len(residuals.values), residuals.basis, residuals.freedom
    for sensor, rows in problem.sensor_rows.items():
        is_tested = False
        for along in _orderings(problem, sensor):
            if is_tested and not isinstance(along, Axis):
                break
            name, others = along.name, [v for c, v in sensor.coordinates.items() if c != along.symbol]
            cells, averages = _cells(np.column_stack([*others, sensor.coordinates[along.symbol]]), rows, count)
            earlier = np.flatnonzero((cells[1:, :-1] == cells[:-1, :-1]).all(1))
            if len(earlier) < 4:
                continue
            is_tested = True
            before, after = averages[earlier], averages[earlier + 1]
            applied = (before.T @ (after @ basis) + after.T @ (before @ basis)) / 2
            trace = -float(np.sum(basis * applied))
            trace_of_square = len(earlier) / 2 - 2 * np.sum(applied**2) + np.sum((basis.T @ applied) ** 2)
            variance = 2 * (trace_of_square - trace**2 / freedom) / (freedom * (freedom + 2))
            first, second = before @ residuals.values, after @ residuals.values
            if variance > 1e-18 and first.any() and second.any():
                z = (first @ second / (residuals.values @ residuals.values) - trace / freedom) / math.sqrt(variance)
                lag_one = float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))
                text = f"neighbours in `{name}` have a correlation of {number(lag_one, 2)}"
                yield sensor.name, lag_one, 2 * float(special.ndtr(-abs(z))), text


def _orderings(problem: Problem, sensor: Sensor) -> list[Variable]:
    """What to line the observations up along: each axis, and failing those the covariate with the most values."""
    variables = [
        problem.coordinates[coordinate] for coordinate in sensor.coordinates if coordinate in problem.coordinates
    ]
    return sorted(variables, key=lambda v: (not isinstance(v, Axis), -len(np.unique(sensor.coordinates[v.symbol]))))


def _means(problem: Problem, residuals: _Residuals) -> Tested:
    """Whether an offset for each sensor, and for each value of a covariate, would fit better than chance allows."""
    count, total = len(residuals.values), float(residuals.values @ residuals.values)
    for covariate in (None, *problem.covariates):
        keys = np.concatenate(
            [
                np.column_stack(
                    [np.full(s.size, i), s.coordinates.get(covariate and covariate.symbol, np.zeros(s.size))]
                )
                for i, s in enumerate(problem.sensors)
            ]
        )
        cells, averages = _cells(keys, slice(None), count)
        if covariate and not len(problem.sensors) < len(cells) <= count / 1.5:
            continue
        means = averages @ residuals.values
        directions, overlaps, _ = np.linalg.svd(averages @ residuals.basis, full_matrices=False)
        along, is_free = directions.T @ means, overlaps < 1 - 1e-6
        explained = means @ means - along @ along + np.sum(along[is_free] ** 2 / (1 - overlaps[is_free] ** 2))
        freedom = len(cells) - int((~is_free).sum())
        rest = residuals.freedom - freedom
        if freedom < 1 or (residuals.is_scaled and rest < 1):
            continue
        if residuals.is_scaled:
            p = special.betaincc(freedom / 2, rest / 2, np.clip(explained / total, 0, 1))
        else:
            p = special.chdtrc(freedom, max(explained, 0))
        share = float(np.clip(explained / (total or 1), 0, 1))
        each = f" for each `{covariate.name}`" if covariate else " for each sensor" * (len(cells) > 1)
        text = f"an offset{each} would explain {share:.0%} of the squared residuals"
        yield covariate.name if covariate else "", share, float(p), text
