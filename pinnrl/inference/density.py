"""Integrals over a sample's density at a given point."""

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.quadrature import Rule, adapt
from pinnrl.kernels.formula import Formula
from pinnrl.model.outputs import Sample
from pinnrl.model.problem import Problem
from pinnrl.model.samples import mass_table
from pinnrl.untrustworthy import Untrustworthy

_TOLERANCE = 1e-9
_WORST_ERROR = 1e-4
_TAIL_SHARES = np.geomspace(1e-16, 0.02, 30)
_NEGLIGIBLE = 1e-250


class Density:
    def __init__(self, problem: Problem, sample: Sample) -> None:
        self._problem, self._sample = problem, sample
        self._columns = {parameter.symbol: column for column, parameter in enumerate(problem.parameters)}
        self._formula = Formula(sample.expression, self._columns)

    def rule(self, point: Floats) -> Rule:
        """Panels of equal mass, and ever lighter ones into the tails, refined on the information."""
        places, masses = self._table(point)
        shares = np.r_[_TAIL_SHARES, np.linspace(0.04, 0.5, 16)] * np.abs(masses).sum()
        from_below = np.searchsorted(np.cumsum(np.abs(masses)), shares)
        from_above = len(masses) - np.searchsorted(np.cumsum(np.abs(masses[::-1])), shares)
        edges = np.unique(places[np.clip(np.r_[from_below, from_above], 0, len(masses))])

        def integrals(nodes: Floats, weights: Floats) -> Floats:
            density, scores = (part[0] for part in self._scores(point[None], nodes.ravel()))
            parts = np.column_stack([np.ones(len(density)), scores**2]) * (density * weights.ravel())[:, None]
            return parts.reshape(*nodes.shape, -1).sum(1)

        name = self._sample.name
        if len(edges) < 2:
            raise Untrustworthy(f"the density `{name}` has no mass that can be found")
        rule = adapt(integrals, edges, _TOLERANCE, np.r_[0, 1e-16 / np.where(point == 0, 1, point) ** 2])
        density, scores = (part[0] for part in self._scores(point[None], rule.nodes))
        masses = density * rule.weights
        information, drift = masses @ scores**2, np.abs(masses @ scores)
        in_tails = masses[:12] @ scores[:12] ** 2 + masses[-12:] @ scores[-12:] ** 2
        if not abs(masses.sum() - 1) < 10 * _WORST_ERROR:
            raise Untrustworthy(f"the total probability of `{name}` comes to {masses.sum():.6g} and not 1")
        # The score has a mean of zero unless the parameter moves a jump or an end of the density.
        is_irregular = ~(drift <= _WORST_ERROR * np.sqrt(information) + 1e-12 / np.where(point == 0, 1, np.abs(point)))
        if (is_irregular := is_irregular | (in_tails > _WORST_ERROR * information + 1e-300)).any():
            raise Untrustworthy(
                f"`{self._problem.names[is_irregular.argmax()]}` moves a jump or an end of the density `{name}`, so "
                "its information is not finite, and bounds and intervals do not apply"
            )
        if not rule.error < _WORST_ERROR:
            raise Untrustworthy(f"the information in the density `{name}` cannot be integrated; it may be infinite")
        return rule

    def information_root(self, points: Floats, rule: Rule) -> Floats:
        density, scores = self._scores(points, rule.nodes)
        return np.sqrt(self._sample.draws * rule.weights * density)[..., None] * scores

    def tails(self, point: Floats, draws: Floats) -> tuple[Floats, Floats]:
        """The probabilities of less, and of more."""
        places, masses = self._table(point)
        masses = masses / masses.sum()
        less, more = np.r_[0, np.cumsum(masses)], np.r_[np.cumsum(masses[::-1])[::-1], 0]
        return np.interp(draws, places, less), np.interp(draws, places, more)

    def _table(self, point: Floats) -> tuple[Floats, Floats]:
        known = {**self._problem.records, **dict(zip(self._columns, point, strict=True))}
        return mass_table(self._sample.expression, self._sample.outcome, known)

    def _scores(self, points: Floats, places: Floats) -> tuple[Floats, Floats]:
        """The density, and the slopes of its logarithm."""
        density, partials = self._formula({**self._problem.values_at(points), self._sample.outcome.symbol: places})
        density = density * np.ones((len(points), len(places)))
        slopes = np.zeros((*density.shape, points.shape[1]))
        for symbol, slope in partials.items():
            slopes[..., self._columns[symbol]] = slope
        counts = density > _NEGLIGIBLE
        return np.where(counts, density, 0.0), np.where(counts[..., None], slopes / density[..., None], 0.0)
