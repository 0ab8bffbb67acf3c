"""Priors as further observations."""

import copy
from collections.abc import Sequence

import numpy as np

from pinnrl.arrays import Floats, assigned, namespace
from pinnrl.inference.noise.symmetric import LOG_TWO_PI
from pinnrl.model.problem import Problem


class Priors:
    """Without data they are noise-free like every other observation, and so lie at the nominal values."""

    def __init__(self, problem: Problem) -> None:
        symbols, priors = [parameter.symbol for parameter in problem.parameters], problem.priors
        self.columns = np.array([symbols.index(prior.symbol) for prior in priors], dtype=int)
        self._sd = np.array([prior.sd for prior in priors])
        self._is_logarithmic = np.array([prior.is_logarithmic for prior in priors], dtype=bool)
        self._centres = np.array([p.centre for p in priors]) if problem.has_data else problem.nominal[self.columns]

    def __len__(self) -> int:
        return len(self.columns)

    def centred(self, values: Floats) -> Priors:
        """At these values of their parameters, or at a row of them for each point."""
        other = copy.copy(self)
        other._centres = values
        return other

    def simulate(self, point: Floats, randoms: Sequence[np.random.Generator]) -> Floats:
        errors = np.array([random.normal(0, self._sd) for random in randoms])
        return np.where(self._is_logarithmic, point[self.columns] * np.exp(errors), point[self.columns] + errors)

    def rows(self, points: Floats) -> tuple[Floats, Floats]:
        """Of the root, and of the residual."""
        xp, values, rows = namespace(points), points[:, self.columns], np.arange(len(self))
        slopes = 1 / xp.where(self._is_logarithmic, values, 1) / self._sd
        root = assigned(xp.zeros((len(points), len(self), points.shape[1])), np.s_[:, rows, self.columns], slopes)
        return root, xp.where(self._is_logarithmic, xp.log(values / self._centres), values - self._centres) / self._sd

    def log_likelihood(self, point: Floats) -> float:
        return -float(np.sum((self.rows(point[None])[1] ** 2 + LOG_TWO_PI) / 2 + np.log(self._sd)))
