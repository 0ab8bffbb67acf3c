"""Power-series solutions of a run, and their sensitivities (Sedoglavic 2002)."""

from collections.abc import Iterator, Sequence
from typing import Any

from flint import fmpq

from pinnrl.algebra.derivatives import gradients
from pinnrl.algebra.fields import Point
from pinnrl.algebra.graph import Graph, Node, Ring
from pinnrl.algebra.system import Run

_PICARD_LENGTH = 24


class _Truncated(Ring):
    def __init__(self, point: Point, length: int) -> None:
        self._point, self._length = point, length

    def number(self, value: fmpq) -> Any:
        return self._point.polynomial([self._point.number(value)])

    def multiply(self, first: Any, second: Any) -> Any:
        return self._point.truncated_product(first, second, self._length)

    def power(self, base: Any, exponent: int) -> Any:
        return self._point.truncated_power(base, exponent, self._length)


class Flow:
    """What is fixed about a run, whatever the point: its constants, and the derivatives of its rates and outputs."""

    def __init__(self, graph: Graph, run: Run, unknowns: Sequence[Node]) -> None:
        self.graph, self.run, self.states = graph, run, list(run.rates)
        self.expressions = [*run.rates.values(), *run.outputs]
        leaves = graph.leaves([*self.expressions, *run.unobserved.values()])
        self.constants = [leaf for leaf in leaves if leaf not in run.rates and leaf not in run.inputs]
        uncertain = graph.depending_on(unknowns, self.constants)
        self.columns = [*self.states, *(constant for constant in self.constants if constant in uncertain)]
        self._unknowns = unknowns
        self.slopes = gradients(graph, self.expressions, self.columns)

    def known_states(self) -> list[Node]:
        """Those that no unknown affects, like the time itself."""
        run, affected = self.run, set(self._unknowns)
        while True:
            affected = self.graph.depending_on(affected, run.roots)
            known = [x for x in self.states if x not in affected]
            if not (new := {x for x in known if run.rates[x] in affected or run.initial[x] in affected}):
                return known
            affected |= new


class Trajectory:
    """The solution from the run's initial values or, if it is `free`, from random ones."""

    def __init__(self, flow: Flow, point: Point, free: bool = False) -> None:
        self.flow, self.point = flow, point
        starts = point(flow.states if free else [flow.run.initial[state] for state in flow.states])
        self._states, self._length = [point.polynomial([value]) for value in starts], 1
        self._constants = {c: point.polynomial([v]) for c, v in zip(flow.constants, point(flow.constants), strict=True)}

    def series(self, nodes: Sequence[Node], length: int) -> list[Any]:
        while self._length < length:
            self._extend(length)
        return self._evaluate(nodes, length)

    def _evaluate(self, nodes: Sequence[Node], length: int) -> list[Any]:
        flow, point = self.flow, self.point
        known = {s: series.truncate(length) for s, series in zip(flow.states, self._states, strict=True)}
        for signal in flow.run.inputs:
            known[signal] = point.polynomial([point.variable(f"{flow.graph.data[signal]}[{k}]") for k in range(length)])
        return flow.graph.evaluate(nodes, _Truncated(point, length), known | self._constants)

    def _extend(self, wanted: int) -> None:
        """One more coefficient while the series are short, and then twice as many by Newton's method."""
        flow, old = self.flow, self._length
        new = self._length = old + 1 if old < _PICARD_LENGTH else min(2 * old, wanted)
        rates = self._evaluate(flow.expressions[: len(flow.states)], new - 1)
        if new == old + 1:
            self._states = [x.truncate(1) + rate.integral() for x, rate in zip(self._states, rates, strict=True)]
            return
        entries = [
            (i, j, row[x])
            for i, row in enumerate(flow.slopes[: len(rates)])
            for j, x in enumerate(flow.states)
            if x in row
        ]
        slopes = self._evaluate([node for _, _, node in entries], new - old)
        coupling = [(i, j, slope) for (i, j, _), slope in zip(entries, slopes, strict=True)]
        steps = self._solve_linear(coupling, [rate.right_shift(old - 1) for rate in rates], old, new - old)
        self._states = [x + step.left_shift(old) for x, step in zip(self._states, steps, strict=True)]

    def _solve_linear(
        self, coupling: list[tuple[int, int, Any]], forcing: list[Any], order: int, length: int
    ) -> list[Any]:
        """The e with (t^order·e)' = coupling·t^order·e + t^(order - 1)·forcing, by halves."""
        if length == 1:
            share = 1 / self.point.number(fmpq(order))
            return [series.truncate(1) * share for series in forcing]
        half = length // 2
        first = self._solve_linear(coupling, forcing, order, half)
        forcing = [series.truncate(length).right_shift(half) for series in forcing]
        for i, j, slope in coupling:
            forcing[i] += self.point.truncated_product(slope, first[j], length - 1).right_shift(half - 1)
        second = self._solve_linear(coupling, forcing, order + half, length - half)
        return [low + high.left_shift(half) for low, high in zip(first, second, strict=True)]

    def sensitivities(self, expected: int) -> Iterator[Any]:
        """For each order in turn, the derivatives of the outputs' coefficients by the flow's columns."""
        flow, point = self.flow, self.point
        count, rows, columns = len(flow.states), len(flow.expressions), len(flow.columns)
        index = {column: i for i, column in enumerate(flow.columns)}
        entries = [(i, index[column], node) for i, row in enumerate(flow.slopes) for column, node in row.items()]
        start, of_rates, of_outputs = (
            point.matrix(count, columns),
            point.matrix(count, rows),
            point.matrix(rows - count, rows),
        )
        for i in range(count):
            start[i, i] = of_rates[i, i] = 1
        for i in range(count, rows):
            of_outputs[i - count, i] = 1
        by_states, solved, length = list[tuple[int, Any]](), [start], 0
        while True:
            if (order := len(solved) - 1) == length:
                length = max(expected, 2 * length)
                slopes = self.series([node for _, _, node in entries], length)
            coupling, total, is_coupled = point.matrix(rows, count), point.matrix(rows, columns), False
            for (i, j, _), slope in zip(entries, slopes, strict=True):
                if order < len(slope):
                    (coupling if j < count else total)[i, j] = slope[order]
                    is_coupled |= j < count
            by_states += [(order, coupling)] * is_coupled
            for delay, matrix in by_states:
                total += matrix * solved[order - delay]
            yield of_outputs * total
            solved.append(of_rates * total * (1 / point.number(fmpq(order + 1))))
