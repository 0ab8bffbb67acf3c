"""A graph's nodes as equations in floats, real or complex, solved from a batch of starts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from flint import fmpq
lazy from scipy import special

from pinnrl.algebra.fields import is_opaque, plain_value
from pinnrl.algebra.graph import VARIABLE, Function, Graph, Node, Ring
from pinnrl.algebra.system import Domain

Values = Mapping[Node, Any]  # of variables: a number, or one for each member of the batch
_SPECIAL = {"erf": "erf", "erfc": "erfc", "expint1": "exp1"}
_SPECIAL_WITH_ORDER = {f"bessel{kind}{prime}": f"{kind}v{'p' * len(prime)}" for kind in "ijk" for prime in ("", "'")}


def _function(function: Function, x: np.ndarray) -> np.ndarray:
    name, order = function.name, float(function.order)
    if name == "pi" or is_opaque(function):
        return x * (np.pi if name == "pi" else np.nan)
    if hasattr(np, name):
        return getattr(np, name)(order * x)
    return (
        getattr(special, _SPECIAL[name])(x)
        if name in _SPECIAL
        else getattr(special, _SPECIAL_WITH_ORDER[name])(order, x)
    )


class _Duals(Ring):
    """An array of a value and then its derivatives, each for a batch."""

    def __init__(self, count: int) -> None:
        self.unit = np.eye(1 + count)[:, :, None]

    def number(self, value: fmpq) -> np.ndarray:
        return float(value) * self.unit[0]

    def variable(self, name: str) -> np.ndarray:
        return plain_value(0, name) * self.unit[0]

    def multiply(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = first * second[0] + second * first[0]
        product[0] *= 0.5
        return product

    def power(self, base: np.ndarray, exponent: int) -> np.ndarray:
        return self._chained(base, base[0] ** exponent, exponent * base[0] ** (exponent - 1))

    def call(self, function: Function, argument: np.ndarray) -> np.ndarray:
        x = argument[0]
        value, step = _function(function, x), 1e-6 * (np.minimum(np.abs(x), 1) + 1e-4 * np.abs(x) + 1e-200)
        if function.name in ("exp", "log"):
            return self._chained(argument, value, float(function.order) * value if function.name == "exp" else 1 / x)
        return self._chained(
            argument, value, (_function(function, x + step) - _function(function, x - step)) / (2 * step)
        )

    @staticmethod
    def _chained(inner: np.ndarray, value: np.ndarray, slope: np.ndarray) -> np.ndarray:
        result = inner * slope
        result[0] = value
        return result


class Equations:
    """Nodes as functions of the `moving` variables. Its arrays have the batch first."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], moving: Sequence[Node]) -> None:
        self.graph, self.nodes, self.moving = graph, list(nodes), list(moving)
        self.others = [node for node in graph.of_kind(VARIABLE, nodes) if node not in self.moving]

    def __call__(self, points: np.ndarray, others: Values) -> tuple[np.ndarray, np.ndarray]:
        """The values, and their changes with a relative change of each moving variable."""
        ring = _Duals(len(self.moving))
        known = {node: ring.unit[0] * value for node, value in others.items()}
        known |= {node: (ring.unit[0] + ring.unit[1 + i]) * points[:, i] for i, node in enumerate(self.moving)}
        shape = len(ring.unit), len(points)
        found = np.array([np.broadcast_to(dual, shape) for dual in self.graph.evaluate(self.nodes, ring, known)])
        return found[:, 0].T, found[:, 1:].transpose(2, 0, 1)

    def sizes(self, points: np.ndarray, others: Values) -> np.ndarray:
        """What an error in each value is measured against."""
        values, slopes = self(points, others)
        return np.abs(slopes).sum(2) + np.abs(values) + 1e-300

    def descend(
        self, points: np.ndarray, others: Values, target: np.ndarray, sizes: np.ndarray, iterations: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Levenberg-Marquardt towards the target; the points reached, and their relative misses."""

        def linearised(at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            values, slopes = self(at, others)
            misses = (values - target) / sizes
            return misses, slopes / sizes[..., None], np.nan_to_num(np.linalg.norm(misses, axis=1), nan=np.inf)

        (misses, slopes, cost), damping = linearised(points), np.full(len(points), 0.1)
        for _ in range(iterations):
            step = least_squares(slopes, -misses, damping * np.minimum(cost, 1))
            trial = points * (1 + step / np.maximum(1, np.abs(step).max(1, keepdims=True) / 3))
            *new, new_cost = linearised(trial)
            is_better = new_cost < cost
            points, misses = np.where(is_better[:, None], trial, points), np.where(is_better[:, None], new[0], misses)
            slopes, cost = np.where(is_better[:, None, None], new[1], slopes), np.where(is_better, new_cost, cost)
            damping = np.clip(damping * np.where(is_better, 0.4, 5), 1e-6, 1e12)
            if ((cost < 1e-14) | (damping > 1e9)).all():
                break
        return points, cost


def least_squares(matrices: np.ndarray, targets: np.ndarray, damping: Any = 0.0) -> np.ndarray:
    count = matrices.shape[2]
    ridge = np.eye(count, count + 1) * (np.zeros(len(matrices)) + damping + 1e-15)[:, None, None]
    stacked = np.concatenate([np.concatenate([matrices, targets[..., None]], axis=2), ridge], axis=1)
    triangle = np.asarray(np.linalg.qr(np.where(np.abs(stacked) < 1e100, stacked, 0), mode="r"))
    square = triangle[:, :count, :count]
    return np.linalg.solve(square + 1e-200 * np.eye(count) * (square == 0), triangle[:, :count, count:])[..., 0]


def draw(domain: Domain, decades: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Values in the range, each up to so many decades from the typical one; a wide draw may also change sign."""
    typical, lower, upper = domain
    factors = 10 ** (decades * random.uniform(-1, 1, len(decades)))
    if np.isfinite(upper - lower):
        odds = factors * (typical - lower) / (upper - typical)
        return lower + (upper - lower) * odds / (1 + odds)
    if np.isfinite(lower) or np.isfinite(upper):
        end = lower if np.isfinite(lower) else upper
        return end + (typical - end) * factors
    return typical * factors * np.where((decades > 0.4) & (random.random(len(decades)) < 0.35), -1, 1)


def rearrangements(point: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The point with some coordinates exchanged or negated, and all moved a little: the usual shapes of a twin."""
    starts = np.tile(point, (count, 1))
    for start in starts:
        for _ in range(random.integers(1, 4) if len(point) > 1 else 0):
            pair = random.choice(len(point), 2, replace=False)
            start[pair] = start[pair[::-1]]
    signs = np.where(random.random(starts.shape) < 0.4 * random.integers(0, 2, (count, 1)), -1, 1)
    return starts * signs * (1 + 0.01 * random.normal(size=starts.shape))


def distinct(points: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The known points, and then those of the others that are new."""
    for point in points:
        if not is_same(known, point).all(1).any():
            known = np.vstack([known, point])
    return known


def is_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) <= 1e-6 * (np.abs(first) + np.abs(second))
