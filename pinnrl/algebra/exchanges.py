"""Twins that exchange two parameters. They are quick to confirm, even where there are far too many twins to list."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pinnrl.algebra.fields import Modular
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.series import Trajectory
from pinnrl.algebra.system import Domain


@dataclass(frozen=True)
class Exchanges:
    groups: Mapping[str, str]  # each parameter's first of those that it can be exchanged with
    domains: Mapping[str, Domain]

    @property
    def count(self) -> int:
        return math.prod(map(math.factorial, Counter(self.groups.values()).values()))

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Those whose ranges overlap."""
        same = ((a, b) for a, b in combinations(self.groups, 2) if self.groups[a] == self.groups[b])
        ends = {name: domain[1:] for name, domain in self.domains.items()}
        return [(a, b) for a, b in same if max(ends[a][0], ends[b][0]) < min(ends[a][1], ends[b][1])]

    def twins_of(self, values: Mapping[str, float]) -> list[dict[str, float]]:
        """Only those of one exchange."""
        twins = ({**values, a: values[b], b: values[a]} for a, b in self.pairs if values[a] != values[b])
        return [twin for twin in twins if all(d.lower <= twin[name] <= d.upper for name, d in self.domains.items())]


def find_exchanges(test: LocalTest, tangents: Tangents, names: list[str]) -> Exchanges:
    system, point, length = test.system, tangents.point, 2 * tangents.depth + 4
    graph, groups = system.graph, {name: name for name in names}
    observed = _observed(test, point, length)

    def is_twin(first: str, second: str) -> bool:
        given = {first: int(point.variable(second)), second: int(point.variable(first))}
        if system.nuisances:  # one step of Newton's method finds them, where the outputs are linear in them
            given |= _matching_nuisances(test, Modular(graph, point.seed, given), point, tangents.depth)
        return _observed(test, Modular(graph, point.seed, given), length) == observed

    for first, second in combinations(names, 2):
        with suppress(ZeroDivisionError):
            if groups[first] == first and groups[second] == second and is_twin(first, second):
                groups[second] = first
    return Exchanges(groups, {name: system.domain(graph.variable(name)) for name in names})


def _observed(test: LocalTest, point: Any, length: int) -> list[Any]:
    values = point(test.system.values)
    for flow in test.flows:
        outputs = Trajectory(flow, point).series(flow.run.outputs, length)
        values += (output[order] for order in range(length) for output in outputs)
    return values


def _matching_nuisances(test: LocalTest, point: Modular, true: Any, depth: int) -> dict[str, int]:
    nuisances = test.system.nuisances
    misses = (a - b for a, b in zip(_observed(test, true, depth), _observed(test, point, depth), strict=True))
    rows = [[*row[: len(nuisances)], miss] for row, miss in zip(test.rows(point, depth), misses, strict=True)]
    steps = point.null_space(rows, len(nuisances) + 1).get(len(nuisances))
    if steps is None:
        return {}
    names = (test.system.graph.data[node] for node in nuisances)
    return {name: int(value - step) for name, value, step in zip(names, point(nuisances), steps, strict=False)}
