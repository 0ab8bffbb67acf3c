"""The real twins of a rational system. All complex ones are found at one point, and followed from there to others.

Their number is known from the Gröbner basis, so none is missed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinnrl.algebra.graph import Node
from pinnrl.algebra.newton import Equations, Values, distinct, draw, is_same, least_squares, rearrangements
from pinnrl.algebra.system import System

_STARTS = 160
_ROUNDS = 8
_MOST_STEPS = 300
_MOST_PATHS = 1500
_SAMPLES = 120
_LEAST_SHARE_FOLLOWED = 0.7


@dataclass(frozen=True)
class Census:
    """What was seen at sample points within the ranges."""

    twinned: frozenset[str]  # these differ between some point and a real twin within the ranges
    alone: frozenset[str]  # these differ between none, although every twin was looked at
    samples: int
    example: tuple[dict[str, float], dict[str, float]] | None = None  # a point and a twin


class Continuation:
    """`held` are unknowns that could move freely. `easy` are equations that bring a start near a solution."""

    def __init__(
        self, system: System, nodes: Sequence[Node], easy: Sequence[Node], held: Sequence[Node], count: int
    ) -> None:
        self._system, self._held = system, list(held)
        self._moving = [node for node in system.unknowns if node not in held]
        self._equations = Equations(system.graph, nodes, self._moving)
        random = np.random.default_rng(0)
        self._base: dict[Node, complex] = {node: random.uniform(0.7, 1.4) for node in self._equations.others}
        self._base |= {n: random.uniform(0.7, 1.4) * np.exp(1j * random.uniform(-1, 1)) for n in system.unknowns}
        self._solutions = self._solve(Equations(system.graph, easy, self._moving), count, random)
        self.is_complete = len(self._solutions) == count

    def _solve(self, easy: Equations, count: int, random: np.random.Generator) -> np.ndarray:
        found = point = np.array([[self._base[node] for node in self._moving]])
        others = {node: self._base[node] for node in self._equations.others}
        for attempt in range(_ROUNDS):
            if len(found) >= count:
                break
            shape = _STARTS * (1 + attempt // 2), len(self._moving)
            anywhere = np.exp((0.5 + attempt / 4) * random.normal(size=shape) + 2j * np.pi * random.random(shape))
            near = rearrangements(found[random.integers(len(found))], shape[0], random)
            starts = np.where(random.random(shape) < random.choice([0, 0.3, 1], (shape[0], 1)), anywhere, near)
            for equations in [easy] * bool(easy.nodes) + [self._equations]:
                starts, misses = equations.descend(
                    starts, others, equations(point, others)[0], equations.sizes(point, others), 50
                )
            is_plain = (np.abs(np.log10(np.abs(starts))) < 6).all(1)
            found = distinct(starts[(misses < 1e-12) & is_plain], found)
        return found

    def _follow(self, points: Values, held: Values) -> np.ndarray:
        """The twins of each point, with the held unknowns moved to other values; NaN where a path is lost."""
        samples, paths = len(points[self._moving[0]]), len(self._solutions)
        ends = [{node: np.repeat(each[node], paths) for node in self._base} for each in (points, {**points, **held})]
        now = np.tile(self._solutions, (samples, 1))
        done, step, growth = np.zeros(len(now)), np.full(len(now), 0.05), np.zeros_like(now)
        for _ in range(_MOST_STEPS):
            if not len(active := np.flatnonzero((done < 1) & (step > 1e-5))):
                break
            share = np.minimum(done[active] + step[active], 1)
            true, twin = ({n: _between(self._base[n], end[n][active], share) for n in self._base} for end in ends)
            guess = now[active] * np.exp(growth[active] * (share - done[active])[:, None])
            reached, first, last = self._correct(guess, true, twin)
            is_good = (first < 0.1) & (last < 1e-3 * first + 1e-7)
            kept = active[is_good]
            growth[kept] = np.log(reached[is_good] / now[kept]) / (share[is_good] - done[kept])[:, None]
            now[kept], done[kept] = reached[is_good], share[is_good]
            step[active] *= np.where(is_good, np.where(first < 0.03, 2, 1), 0.4)
        now, _, last = self._correct(now, *ends)
        now[(done < 1) | ~(last < 1e-7)] = np.nan
        return now.reshape(samples, paths, -1)

    def _correct(self, points: np.ndarray, true: Values, twin: Values) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Newton's method; also the sizes of its first and last steps."""
        equations, moves = self._equations, []
        target = equations(np.column_stack([true[n] for n in self._moving]), {n: true[n] for n in equations.others})[0]
        for _ in range(3):
            values, slopes = equations(points, {node: twin[node] for node in equations.others})
            sizes = np.abs(slopes).sum(2) + np.abs(values) + 1e-300
            misses = (target - values) / sizes
            step = least_squares(slopes / sizes[..., None], misses)
            points = points * (1 + step)
            moves.append(np.maximum(np.abs(step).max(1), np.abs(misses).max(1)))
        return points, moves[0], moves[-1]

    def _real_in_ranges(self, twins: np.ndarray) -> np.ndarray:
        _, lower, upper = np.array([self._system.domain(node) for node in self._moving]).T
        slack = 1e-9 * np.abs(twins)
        return (
            (np.abs(twins.imag) <= 100 * slack) & (twins.real >= lower - slack) & (twins.real <= upper + slack)
        ).all(-1)

    def census(self, estimands: Mapping[str, Node]) -> Census:
        """Near the typical point first, and then far and wide for those that showed no twin there."""
        random, twinned, example = np.random.default_rng(1), set[str](), None
        shown = Equations(self._system.graph, list(estimands.values()), self._moving)
        most = int(np.clip(_MOST_PATHS // len(self._solutions), 12, _SAMPLES))
        for decades in (np.full(4, 0.2), random.choice([0.3, 0.6, 1, 2, 3], most)):
            points = {node: draw(self._system.domain(node), decades, random) for node in (*shown.others, *self._base)}
            is_moved = np.arange(len(decades)) % 2 == 1
            held = {n: np.where(is_moved, draw(self._system.domain(n), decades, random), points[n]) for n in self._held}
            twins = self._follow(points, held)
            is_apart = (~is_same(twins[:, :, None], twins[:, None]).all(-1)).sum(2) == twins.shape[1] - 1
            is_whole = np.isfinite(twins).all((1, 2)) & is_apart.all(1)
            sample, path = np.nonzero(self._real_in_ranges(twins))
            true = np.column_stack([points[node] for node in self._moving])[sample]
            before = shown(true, {node: points[node][sample] for node in shown.others})[0]
            after = shown(twins[sample, path].real, {n: {**points, **held}[n][sample] for n in shown.others})[0]
            differs = np.abs(before - after) > 1e-4 * (np.abs(before) + np.abs(after))
            twinned |= {name for name, column in zip(estimands, differs.T, strict=True) if column.any()}
            for row in np.flatnonzero(differs.any(1) & ~is_moved[sample])[: example is None]:
                example = self._named(true[row]), self._named(twins[sample[row], path[row]].real)
            if twinned == estimands.keys():
                return Census(frozenset(twinned), frozenset(), len(decades), example)
        has_value = np.isfinite(before + after).mean(0) > _LEAST_SHARE_FOLLOWED
        is_thorough = self.is_complete and is_whole.mean() >= _LEAST_SHARE_FOLLOWED
        alone = {name for name, is_seen in zip(estimands, has_value, strict=True) if is_seen and is_thorough}
        return Census(frozenset(twinned), frozenset(alone - twinned), int(is_whole.sum()), example)

    def _named(self, point: np.ndarray) -> dict[str, float]:
        pairs = zip(self._moving, point.tolist(), strict=True)
        return {self._system.graph.data[node]: value for node, value in pairs if node in self._system.parameters}

    @np.errstate(all="ignore")
    def twins_of(self, values: Mapping[str, float]) -> list[dict[str, float]]:
        """The real twins within the ranges, except those that depend on something without a value."""
        system, random = self._system, np.random.default_rng(2)
        points = {node: draw(system.domain(node), np.full(2, 0.2), random) for node in self._base}
        points |= {node: np.full(2, values[system.graph.data[node]]) for node in system.parameters}
        twins = self._follow(points, {})
        shown = [i for i, node in enumerate(self._moving) if node in system.parameters]
        first, second = (each[self._real_in_ranges(each)].real for each in twins)
        kept = [twin for twin in first if is_same(second[:, shown], twin[shown]).all(1).any()]
        own = np.array([[points[self._moving[i]][0] for i in shown]])
        names = [system.graph.data[self._moving[i]] for i in shown]
        found = distinct(np.array([twin[shown] for twin in kept]), own)[1:]
        return [{**values, **dict(zip(names, twin.tolist(), strict=True))} for twin in found]


def _between(start: complex, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """By factors, since the two may lie many decades apart."""
    by_factors = start * np.exp(share * np.log(np.where(end == 0, 1, end) / start + 0j))
    return np.where(end == 0, start * (1 - share), np.where(share == 1, end, by_factors))
