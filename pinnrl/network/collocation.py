"""Where the equations and conditions are enforced, and how much each counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.network.readout import Group, Network, Readout
from pinnrl.network.reference import Reference
from pinnrl.network.statement import Requirement

_POOL = 6  # candidates for each point


@dataclass(frozen=True)
class Collocation:
    """Each requirement is scaled so that a residual of one is about an error of one whole scale in the state."""

    network: Network
    points: int  # of each equation
    weights: Mapping[str, float]  # of each term's mean square
    groups: list[Group]  # with one factor each, and no places yet

    @classmethod
    def of(
        cls, network: Network, reference: Reference, start: Floats, points: int, weights: Mapping[str, float]
    ) -> Collocation:
        formulas = [network.formula(requirement.expression) for requirement in network.domain.statement.requirements]
        count, groups = min(len(reference.values), 500), []
        jets = np.zeros((len(network.perceptron.derivatives), count, len(network.scales)))
        jets[0], jets[1:] = ((reference.values - network.offsets) / network.scales)[:count], 0.3
        for formula, requirement in zip(formulas, network.domain.statement.requirements, strict=True):
            places = {
                name: requirement.where.get(name, own[:count]) * np.ones(count)
                for name, own in reference.places.items()
            }
            slopes = Readout(network, [Group(formula, places, np.ones(count))]).with_slopes(start, jets)[1]
            sizes = np.nan_to_num(np.abs(slopes.cotangents).sum((0, 2)), posinf=0)
            groups.append(Group(formula, {}, np.array(1 / (np.quantile(sizes, 0.7) or sizes.max() or 1))))
        return cls(network, points, weights, groups)

    def even(self, random: np.random.Generator, multiple: int = 1) -> Readout:
        groups = []
        for group, requirement in zip(self.groups, self.network.domain.statement.requirements, strict=True):
            places = self.network.domain.spread(multiple * self._count(requirement), requirement.where, random)
            count = len(next(iter(places.values())))
            factor = group.factors * np.sqrt(self.weights[requirement.term] / count)
            groups.append(Group(group.formula, places, np.full(count, factor)))
        return Readout(self.network, groups)

    def adapted(self, point: Floats, weights: Floats, random: np.random.Generator) -> tuple[Readout, float]:
        """More points where the residual or a derivative is large; and the residual's size on fresh, even points."""
        pool, groups = self.even(random, _POOL), []
        jets, values = pool.jets(weights), np.nan_to_num(pool.values(point, weights), nan=1e10)
        for group, rows in zip(pool.groups, pool.rows, strict=True):
            marks = [np.abs(values[rows]), np.abs(jets[1:, rows]).sum((0, 2))]
            density = 1 + np.sum([mark / (mark.mean() + 1e-300) for mark in marks], axis=0)
            if (count := len(density) // _POOL) <= len(self.network.domain.statement.experiments):
                groups.append(group)
                continue
            # Systematic sampling along a sweep through the domain leaves no holes, as independent draws would.
            order = _sweep(group, count)
            marks_at = (random.random() + np.arange(count)) / count * density.sum()
            chosen, repeats = np.unique(order[np.searchsorted(np.cumsum(density[order]), marks_at)], return_counts=True)
            share = repeats * _POOL * density.mean() / density[chosen]
            if pool.features.gpu:  # repeats that count for nothing keep the size that has been compiled for
                chosen, share = np.resize(chosen, count), np.pad(share, (0, count - len(share)))
            places = {name: own[chosen] for name, own in group.places.items()}
            groups.append(replace(group, places=places, factors=group.factors[chosen] * np.sqrt(share)))
        return Readout(self.network, groups), float(np.linalg.norm(values))

    def _count(self, requirement: Requirement) -> int:
        dimension = len(self.network.domain.statement.axes)
        return min(self.points, int(2.5 * self.points ** (1 - 1 / dimension))) if requirement.where else self.points


def _sweep(group: Group, count: int) -> np.ndarray:
    """Strip by strip."""
    *across, along = [own for own in group.places.values() if np.ptp(own)][::-1]
    strips = count ** (1 / (len(across) + 1))
    return np.lexsort([along, *(np.floor(strips * (own - own.min()) / np.ptp(own)) for own in across)])
