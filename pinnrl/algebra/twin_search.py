"""Twins of a system that is not rational: searched for from many starts, and confirmed to sixty digits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from flint import arb

from pinnrl.algebra.fields import Balls, precisely
from pinnrl.algebra.graph import Node
from pinnrl.algebra.newton import Equations, distinct, draw, is_same, least_squares, rearrangements
from pinnrl.algebra.system import System
from pinnrl.algebra.twins import Census

_STARTS = 120
_MOST_TWINS = 8
_MOST_CONFIRMED = 16
_CONFIRMED_MISS = 1e-60


class TwinSearch:
    """Not finding a twin proves nothing. `held` are unknowns that could move freely."""

    def __init__(self, system: System, nodes: Sequence[Node], held: Sequence[Node]) -> None:
        self._system, self._moving = system, [node for node in system.unknowns if node not in held]
        self._all = Equations(system.graph, nodes, self._moving)
        some = np.unique(np.linspace(0, len(nodes) - 1, 3 * len(self._moving) + 6).round().astype(int))
        self._some = Equations(system.graph, [nodes[i] for i in some], self._moving)

    def census(self, estimands: Mapping[str, Node]) -> Census:
        system, random = self._system, np.random.default_rng(0)
        shown, twinned, example = Equations(system.graph, list(estimands.values()), self._moving), set[str](), None
        for decades in (0.02, 0.3):
            variables = (*self._moving, *self._all.others, *shown.others)
            values = {node: draw(system.domain(node), np.array([decades]), random)[0] for node in variables}
            points = self._search(values, random)
            seen = shown(points, {node: values[node] for node in shown.others})[0]
            differs = ~is_same(seen, seen[0]) & np.isfinite(seen + seen[0])
            twinned |= {name for name, column in zip(estimands, differs.T, strict=True) if column.any()}
            example = example or ((self._named(points[0]), self._named(points[1])) if len(points) > 1 else None)
            if twinned:
                break
        return Census(frozenset(twinned), frozenset(), 0, example)

    @np.errstate(all="ignore")
    def twins_of(self, values: Mapping[str, float]) -> list[dict[str, float]]:
        """None are given where they might depend on an unknown initial value."""
        system = self._system
        if system.nuisances:
            return []
        given = {
            n: values.get(system.graph.data[n], system.domain(n).typical) for n in (*self._moving, *self._all.others)
        }
        return [{**values, **self._named(twin)} for twin in self._search(given, np.random.default_rng(0))[1:]]

    def _named(self, point: np.ndarray) -> dict[str, float]:
        pairs = zip(self._moving, point.tolist(), strict=True)
        return {self._system.graph.data[node]: value for node, value in pairs if node in self._system.parameters}

    def _search(self, values: Mapping[Node, float], random: np.random.Generator) -> np.ndarray:
        """The point, and then its twins within the ranges, the nearest first."""
        domains = [self._system.domain(node) for node in self._moving]
        point, others = np.array([[values[n] or 1e-30 for n in self._moving]]), {n: values[n] for n in self._all.others}
        decades = random.choice([0.3, 0.6, 1, 2], _STARTS)
        wide = np.column_stack([draw(domain, decades, random) for domain in domains])
        near = rearrangements(point[0], _STARTS, random)
        starts = np.vstack([wide, near, np.where(random.random(near.shape) < 0.3, wide, near)])
        _, lower, upper = np.array(domains).T
        for equations, iterations in ((self._some, 60), (self._all, 8)):
            target, sizes = equations(point, others)[0], equations.sizes(point, others)
            starts, misses = equations.descend(starts, others, target, sizes, iterations)
            starts = starts[(misses < 1e-9) & ((lower <= starts) & (starts <= upper)).all(1)]
            nearness = np.linalg.norm(np.arcsinh((starts - point) / point), axis=1)
            if not len(starts := distinct(starts[np.argsort(nearness)], point)[1 : 1 + _MOST_CONFIRMED]):
                return point
        confirmed = (self._confirmed(point[0], start, others, sizes[0]) for start in starts)
        return distinct(np.array([twin for twin in confirmed if twin is not None]), point)[: 1 + _MOST_TWINS]

    def _confirmed(
        self, point: np.ndarray, twin: np.ndarray, others: Mapping[Node, float], sizes: np.ndarray
    ) -> np.ndarray | None:
        """Refined with exact residuals, under which a point that only fits very well stalls."""
        graph = self._system.graph

        def exactly(coordinates: Sequence[arb]) -> list[arb]:
            given = {**others, **dict(zip(self._moving, coordinates, strict=True))}
            return Balls(graph, 0, {graph.data[node]: value for node, value in given.items()})(self._all.nodes)

        with precisely(), suppress(ZeroDivisionError):
            target, coordinates, before = exactly(list(map(arb, point))), list(map(arb, twin)), np.inf
            for _ in range(40):
                twin = np.array(list(map(float, coordinates)))
                misses = np.array([float(a - b) for a, b in zip(target, exactly(coordinates), strict=True)]) / sizes
                if (worst := np.abs(misses).max()) < _CONFIRMED_MISS:
                    return twin
                if not worst < before / 2:
                    break
                step = least_squares(self._all(twin[None], others)[1] / sizes[:, None], misses[None] / worst)[0] * worst
                coordinates, before = [(x + x * float(s)).mid() for x, s in zip(coordinates, step, strict=True)], worst
        return None
