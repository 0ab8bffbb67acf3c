"""Expressions in the network's states at given points, with their slopes by the parameters and the weights."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, assigned, namespace
from pinnrl.kernels.formula import Formula
from pinnrl.model.problem import Problem
from pinnrl.network.blocks import Blocks, Traced
from pinnrl.network.domain import Domain, Places
from pinnrl.network.perceptron import Perceptron


@dataclass(frozen=True)
class Network:
    """A state is its offset plus its scale times the perceptron's output."""

    problem: Problem
    domain: Domain
    perceptron: Perceptron
    offsets: Floats
    scales: Floats
    effort: float | None  # of training it, which decides the device

    def formula(self, expression: sp.Expr) -> Formula:
        return Formula(expression, [*self.domain.statement.jets, *(p.symbol for p in self.problem.parameters)])

    def jets(self) -> Iterator[tuple[sp.Symbol, int, int, float, float]]:
        """Each with its derivative's index, its state's, its offset and its scale."""
        statement = self.domain.statement
        for jet in statement.jets:
            orders, state = statement.orders(jet), statement.states.index(jet.state)
            scale = self.scales[state] / np.prod(self.domain.halves**orders)
            yield jet, statement.derivatives.index(orders), state, self.offsets[state] * (not jet.axes), scale

    def states(self, weights: Floats, places: Places) -> Floats:
        count = len(next(iter(places.values())))
        features = Blocks(self.domain.features(places, count), self.effort)
        return self.offsets + self.scales * self.perceptron.jets(weights, features)[0, :count]


@dataclass(frozen=True)
class Group:
    formula: Formula
    places: Places
    factors: Floats  # for each point


@dataclass(frozen=True)
class Slopes:
    by_parameters: Floats  # (row, parameter)
    cotangents: Floats  # by the perceptron's jets


class Readout:
    """Its rows are those of its groups in turn."""

    def __init__(self, network: Network, groups: Sequence[Group]) -> None:
        self.network, self.groups, self._jets = network, groups, list(network.jets())
        features = [network.domain.features(group.places, len(group.factors)) for group in groups]
        self.features: Blocks | Traced = Blocks(np.concatenate(features, axis=1), network.effort)

    @property
    def rows(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate((len(g.factors) for g in self.groups), initial=0))]

    @property
    def size(self) -> int:
        return sum(len(group.factors) for group in self.groups)

    @property
    def arrays(self) -> Any:
        """All that changes with the points."""
        by_group = [([group.places[name] for name in _named(group)], group.factors) for group in self.groups]
        return self.features.placed[0], by_group

    def traced(self, arrays: Any) -> Readout:
        other, (features, by_group) = copy.copy(self), arrays
        other.groups = [
            Group(group.formula, dict(zip(_named(group), places, strict=True)), factors)
            for group, (places, factors) in zip(self.groups, by_group, strict=True)
        ]
        other.features = Traced(features[:, : other.size])
        return other

    def jets(self, weights: Floats) -> Floats:
        return self.network.perceptron.jets(weights, self.features)[:, : self.size]

    def values(self, point: Floats, weights: Floats) -> Floats:
        xp, known = namespace(weights), self._known(point, self.jets(weights))
        return xp.concatenate(
            [group.formula.value(own, xp) * group.factors for group, own in zip(self.groups, known, strict=True)]
        )

    def with_slopes(self, point: Floats, jets: Floats) -> tuple[Floats, Slopes]:
        xp, values = namespace(jets), []
        by_parameters, cotangents = xp.zeros((self.size, len(point))), xp.zeros(jets.shape)
        for group, rows, known in zip(self.groups, self.rows, self._known(point, jets), strict=True):
            value, partials = group.formula(known, xp=xp)
            values.append(value * group.factors)
            for jet, derivative, state, _, scale in (each for each in self._jets if each[0] in partials):
                cotangents = assigned(cotangents, (derivative, rows, state), partials[jet] * scale * group.factors)
            for column, parameter in enumerate(self.network.problem.parameters):
                if parameter.symbol in partials:
                    by_parameters = assigned(by_parameters, (rows, column), partials[parameter.symbol] * group.factors)
        return xp.concatenate(values), Slopes(by_parameters, cotangents)

    def jacobian(self, weights: Floats, slopes: Slopes, spare_rows: int = 0) -> Floats:
        """By the parameters, then the weights. The spare rows at its end are for the caller to fill."""
        xp, (size, count) = namespace(weights), slopes.by_parameters.shape
        found = assigned(
            xp.empty((size + spare_rows, count + len(weights))), np.s_[:size, :count], slopes.by_parameters
        )
        for index, rows in enumerate(self.network.perceptron.rows(weights, self.features, slopes.cotangents)):
            own = xp.asarray(rows)[: size - (first := index * len(rows))]
            found = assigned(found, np.s_[first : first + len(own), count:], own)
        return found

    def pulled(self, weights: Floats, slopes: Slopes, rows: Floats) -> Floats:
        """The Jacobian's transpose times a vector, without the matrix."""
        by_weights = self.network.perceptron.gradient(weights, self.features, slopes.cotangents * rows[:, None])
        return namespace(weights).concatenate([rows @ slopes.by_parameters, by_weights])

    def pushed(self, weights: Floats, slopes: Slopes, change: Floats) -> Floats:
        """The Jacobian times a vector, without the matrix."""
        count = slopes.by_parameters.shape[1]
        jets = self.network.perceptron.change(weights, self.features, change[count:])[:, : self.size]
        return slopes.by_parameters @ change[:count] + (jets * slopes.cotangents).sum((0, 2))

    def _known(self, point: Floats, jets: Floats) -> Iterator[dict[sp.Symbol, Any]]:
        shared = self.network.problem.values_at(point)
        for group, rows in zip(self.groups, self.rows, strict=True):
            own = {jet: offset + scale * jets[index, rows, state] for jet, index, state, offset, scale in self._jets}
            yield {**shared, **group.places, **own}


def _named(group: Group) -> list[sp.Symbol]:
    return sorted(group.places, key=str)
