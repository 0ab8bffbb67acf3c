"""Error control: refines a model until it agrees with a finer one, and says how well it does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.information import Information
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.kernels.resolution import MOST_ELEMENTS, Resolution
from pinnrl.untrustworthy import Untrustworthy

# How many times too large the gap between a coarser and a finer linearisation is.
Excess = Callable[[Linearisation, Linearisation], float]

_WANTED_SHIFT = 0.02  # in standard errors
_MOST_SHIFT = 0.1
IMMATERIAL = 0.01  # a parameter whose doubling moves the whole record by fewer noise levels has no effect
_MOST_ROUNDS = 60
_MOST_EFFORT = 8e6
_OPTIONAL_EFFORT = 5e5
_DOUBT_ROUNDS = 3


@dataclass(frozen=True)
class Comparison:
    """One point at two resolutions. The gap is the coarser one's error, and bounds that of the finer."""

    model: StatisticalModel
    coarse: Linearisation
    fine: Linearisation
    tolerance: float

    @cached_property
    def _columns(self) -> tuple[Floats, Floats]:
        """Without the priors, which would hide the error of what the experiment says."""
        coarse, fine = (at.root[0, : at.observed] for at in (self.coarse, self.fine))
        return np.linalg.norm(fine, axis=0), np.linalg.norm(fine - coarse, axis=0)

    @cached_property
    def _sizes(self) -> Floats:
        return self.model.ranges.sizes_at(self.fine.points[0])

    @cached_property
    def is_faint(self) -> Mask:
        """Columns that are lost in their own error, and far too small to matter."""
        lengths, errors = self._columns
        return (errors > self.tolerance * lengths) & ((lengths + errors) * self._sizes < IMMATERIAL)

    @cached_property
    def jacobian_error(self) -> float:
        lengths, errors = self._columns
        counts = ~self.is_faint & (errors > 0)
        of_model = float((errors[counts] / np.maximum(lengths[counts], 1e-9 * errors[counts])).max(initial=0))
        return max(of_model, self.model.quadrature_error / 2)  # that is of the squares

    @cached_property
    def information(self) -> Information:
        root = self.cleaned(self.fine)
        return Information.of(root, root - self.cleaned(self.coarse))

    @cached_property
    def without_priors(self) -> Comparison:
        if not self.model.priors:
            return self
        bare = (at.without_priors() for at in (self.coarse, self.fine))
        return Comparison(self.model.without_priors(), next(bare), next(bare), self.tolerance)

    def cleaned(self, at: Linearisation) -> Floats:
        """The root, in which only a prior still speaks of a faint column."""
        root = at.root[0].copy()
        root[: at.observed, self.is_faint] = 0
        return root

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        coarse, fine = (at.prediction.values[0, : self.model.size] for at in (self.coarse, self.fine))
        return self.model.whitened(self.fine, fine), self.model.whitened(self.fine, fine - coarse)

    @cached_property
    def shift(self) -> float:
        """How far the error in the predictions could move an estimate, in standard errors."""
        predicted, gap = self._whitened
        moved = np.linalg.norm(self.information.spread((gap @ self.fine.root[0, : len(gap)])[None]))
        is_rounding = np.linalg.norm(gap) <= 1e-10 * np.linalg.norm(predicted)
        return 0.0 if is_rounding else float(max(moved, np.abs(gap).max() / 5))

    @cached_property
    def quantity_error(self) -> float:
        """The worst relative error in the value or gradient of a quantity that has one."""
        coarse, fine = (
            np.column_stack([at.prediction.values[0], at.prediction.jacobian[0] * self._sizes])[self.model.size :]
            for at in (self.coarse, self.fine)
        )
        floor = 1e-9 * np.abs(self.fine.prediction.values[0, : self.model.size]).max() + 1e-300
        with np.errstate(invalid="ignore"):
            gaps = np.abs(fine - coarse)[:, 1:].max(1) / (
                np.abs(fine[:, 1:]).max(1) + 1e-6 * np.abs(fine[:, 0]) + floor
            )
            gaps = np.maximum(gaps, np.abs(fine - coarse)[:, 0] / (np.abs(fine).max(1) + floor))
        return float(gaps[np.isfinite(gaps)].max(initial=0))

    @property
    def relative_excess(self) -> float:
        return max(self.jacobian_error, self.quantity_error) / self.tolerance


@dataclass(frozen=True)
class Resolved:
    """A point with a model that is accurate around it."""

    model: StatisticalModel  # to optimise with
    finest: StatisticalModel  # that the results at the point come from
    comparison: Comparison

    @property
    def at(self) -> Linearisation:
        return self.comparison.fine

    @property
    def point(self) -> Floats:
        return self.at.points[0]


def accuracy_excess(model: StatisticalModel, tolerance: float, with_shift: bool = True) -> Excess:
    def excess(coarse: Linearisation, fine: Linearisation) -> float:
        comparison = Comparison(model, coarse, fine, tolerance)
        return max(comparison.relative_excess, comparison.shift / _WANTED_SHIFT if with_shift else 0)

    return excess


def resolve(model: StatisticalModel, point: Floats, tolerance: float, is_audit: bool = True) -> Resolved:
    """Refines around a point until the Jacobian meets the tolerance; for an audit, also estimates and rank."""
    has_data = is_audit and model.data is not None
    model = refine(model, point, accuracy_excess(model, tolerance, with_shift=has_data))
    if is_audit and not has_data:
        model = refine(model, point, accuracy_excess(model, tolerance), _OPTIONAL_EFFORT)
    comparison, finest = _compare(model.at(replace(model.resolution, most_steps=None)), point, tolerance)
    for _ in range(_DOUBT_ROUNDS * is_audit):
        solve, resolution = comparison.fine.prediction.solve, finest.resolution
        is_in_doubt = comparison.without_priors.information.is_in_doubt or comparison.is_faint.any()
        if not (
            solve and is_in_doubt and _can_double(resolution) and finest.effort(comparison.fine) < _OPTIONAL_EFFORT
        ):
            break
        try:
            # Past the rounding error, steps multiply and nothing is gained.
            comparison, finest = _compare(
                finest.at(replace(resolution, most_steps=int(solve.steps.max()) + 100)), point, tolerance
            )
        except Untrustworthy:
            break
    cause = "a feature is too sharp, or the dynamics too sensitive" if model.is_solved else "rounding errors are large"
    if comparison.relative_excess > 1:
        error = comparison.relative_excess * tolerance
        raise Untrustworthy(
            f"the sensitivities are uncertain by {error:.1e}, above the tolerance {tolerance:g}: {cause}"
        )
    if has_data and comparison.shift > _MOST_SHIFT:
        raise Untrustworthy(
            f"numerical error could move the estimate by {comparison.shift:.2g} standard errors: {cause}"
        )
    return Resolved(model, finest, comparison)


def _compare(model: StatisticalModel, point: Floats, tolerance: float) -> tuple[Comparison, StatisticalModel]:
    """The model against a finer one, and that one. A formula is held against itself with worse rounding."""
    coarser, finer = (model, model.finer()) if model.is_solved else (model.rounding_badly(), model)
    pair = []
    for each in (coarser, finer):
        pair.append(each.linearise(point[None]))
        if np.isinf(pair[-1].cost[0]):
            raise Untrustworthy(model.why_undefined(pair[-1]))
    return Comparison(model, pair[0], pair[1], tolerance), finer


def refine(
    model: StatisticalModel, point: Floats, excess: Excess, most_effort: float = _MOST_EFFORT
) -> StatisticalModel:
    """The model, refined until `excess` is at most one or a limit is met, with a budget of steps to explore with."""
    if not model.is_solved:
        return model

    def solved(resolution: Resolution) -> Linearisation:
        return model.at(resolution).linearise(point[None])

    resolution, failures = model.predictor.around(model.resolution, point), []
    for _ in range(_MOST_ROUNDS):
        coarse = solved(resolution)
        fine = solved(resolution.finer()) if np.isfinite(coarse.cost[0]) else coarse
        assert coarse.prediction.solve and fine.prediction.solve
        failure = fine.prediction.solve.failures[0] or coarse.prediction.solve.failures[0]
        if not failure and (np.isinf(fine.cost[0]) or (too_large := excess(coarse, fine)) <= 1):
            break
        if model.at(resolution.finer()).effort(fine) > most_effort:
            break
        if failure:
            # A failure that refining does not move belongs to the equations, and not to the grid.
            failures.append(failure)
            if failures.count(failure) > (5 if resolution.elements else 1) or len(failures) > 15:
                break
            in_space, in_time = np.inf, 0.0 if resolution.elements else 2.0
        elif resolution.elements and np.isfinite((between := solved(resolution.tighter())).cost[0]):
            in_space, in_time = excess(between, fine), excess(coarse, between)
        else:
            in_space, in_time = too_large, too_large
        better = resolution
        if in_time > max(0.4, in_space / 4) and resolution.can_tighten:
            better = better.tighter(float(np.clip(3 * in_time, 3, 30)))
        if resolution.elements and (in_space > max(0.4, in_time / 4) or better is resolution):
            better = better.refined(coarse.prediction.solve.roughness[0])
        if better is resolution or 2 * better.elements > MOST_ELEMENTS:
            break
        resolution = better
    steps = int(coarse.prediction.solve.steps.max()) if coarse.prediction.solve else 0
    return model.at(replace(resolution, most_steps=10 * steps + (300 if resolution.elements else 20_000)))


def _can_double(resolution: Resolution) -> bool:
    return resolution.tolerance > 1e-11 and 2 * resolution.elements <= MOST_ELEMENTS
