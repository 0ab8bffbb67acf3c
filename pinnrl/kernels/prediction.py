"""The solution interface: outputs and their Jacobian for a batch of parameters, from a formula or a solve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.probes import Fields, place_probes
from pinnrl.kernels.resolution import Resolution
from pinnrl.model.general import General
from pinnrl.model.nodes import jets_in
from pinnrl.model.outputs import Output, rows_of
from pinnrl.model.problem import Evolution, Problem
lazy from pinnrl.kernels import solver as compiled
lazy from pinnrl.kernels.collocation import solver as general
lazy from pinnrl.kernels.collocation.solver import GeneralSolver
lazy from pinnrl.kernels.solver import Solver

_EFFORT_OF_AN_INTEGRAL = 40.0


@dataclass(frozen=True)
class Prediction:
    """Rows follow the outputs in order, and are NaN where one is undefined or the solve did not arrive."""

    values: Floats  # (member, row)
    jacobian: Floats  # (member, row, parameter)
    solve: Fields | None


class Predictor:
    def __init__(self, problem: Problem, outputs: Sequence[Output]) -> None:
        self.problem, self.outputs = problem, outputs
        self._columns = {parameter.symbol: column for column, parameter in enumerate(problem.parameters)}
        self._formulas = [Formula(o.expression, [*self._columns, *jets_in(o.expression)]) for o in outputs]
        self.rows = rows_of(outputs)
        self._solver: Solver | GeneralSolver | None = None
        self._lookup: list[dict] = [{} for _ in outputs]
        # Each solver is slow to import, and formulas do without.
        if isinstance(problem.evolution, General) and jets_in(*(output.expression for output in outputs)):
            self._solver = general.GeneralSolver(problem, problem.evolution, outputs)
            self._lookup = self._solver.lookup
        elif isinstance(problem.evolution, Evolution) and jets_in(*(output.expression for output in outputs)):
            probes = place_probes(problem, problem.evolution, outputs)
            self._solver, self._lookup = compiled.Solver(problem, problem.evolution, probes), probes.lookup

    def gpu_for(self, effort: float) -> Any:
        """The one that would solve a batch of this effort, if any."""
        return self._solver.gpu_for(effort) if self._solver else None

    def coarsest(self) -> Resolution:
        return self._solver.coarsest() if self._solver else Resolution()

    def around(self, resolution: Resolution, point: Floats) -> Resolution:
        return self._solver.around(resolution, point) if self._solver else resolution

    def effort(self, prediction: Prediction, resolution: Resolution) -> float:
        """Roughly the microseconds of the first member's solves and integrals."""
        integrals = sum(o.size * formula.integrals for o, formula in zip(self.outputs, self._formulas, strict=True))
        solves = self._solver.effort(prediction.solve.steps[0], resolution) if self._solver and prediction.solve else 0
        return solves + _EFFORT_OF_AN_INTEGRAL * integrals

    def __call__(self, points: Floats, resolution: Resolution, roughly: bool = False) -> Prediction:
        """With `roughly`, formulas are rounded a little wrongly, to show what rounding costs."""
        solve = self._solver.solve(points, resolution) if self._solver else None
        values = np.empty((len(points), self.rows[-1].stop))
        jacobian = np.zeros((*values.shape, points.shape[1]))
        known = self.problem.values_at(points)
        for output, formula, rows, lookup in zip(self.outputs, self._formulas, self.rows, self._lookup, strict=True):
            fields = {jet: solve.values[..., field].take(probes, 1) for jet, (probes, field) in lookup.items() if solve}
            states = {jet: columns[..., 0] for jet, columns in fields.items()}
            values[:, rows], partials = formula({**known, **output.coordinates, **states}, roughly)
            with np.errstate(all="ignore"):
                for variable, slope in partials.items():
                    if variable in fields:
                        jacobian[:, rows] += _chained(np.asarray(slope), fields[variable][..., 1:])
                    else:
                        jacobian[:, rows, self._columns[variable]] += slope
        return Prediction(values, jacobian, solve)


def _chained(slope: Floats, sensitivities: Floats) -> Floats:
    """A state that no parameter moves adds nothing, even under a root at zero."""
    if slope.ndim == 0 and slope == 1:
        return sensitivities
    product = slope[..., None] * sensitivities
    return product if np.isfinite(slope).all() else np.where(sensitivities == 0, 0.0, product)
