"""Local identifiability: the directions in which the unknowns can move without changing what is observed."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from flint import fmpq

from pinnrl.algebra.derivatives import gradients
from pinnrl.algebra.fields import PRIME, Modular, Point
from pinnrl.algebra.graph import POWER, PRODUCT, VARIABLE, Graph, Node
from pinnrl.algebra.series import Flow, Trajectory
from pinnrl.algebra.system import System, TooHard


@dataclass(frozen=True)
class Tangents:
    point: Point
    unknowns: tuple[Node, ...]
    directions: dict[Node, list[Any]]  # by an unknown that is 1 in it and 0 in the others; fixing these leaves none
    depth: int  # the Taylor coefficients of a run that were used
    is_final: bool  # whether later coefficients are known to add nothing

    @property
    def rank(self) -> int:
        return len(self.unknowns) - len(self.directions)

    def moves(self, nodes: Sequence[Node]) -> list[bool]:
        return [not all(map(self.point.is_zero, row)) for row in self.slopes(nodes)]

    def slopes(self, nodes: Sequence[Node]) -> list[list[Any]]:
        """Of each expression, along each direction."""
        if not self.directions:
            return [[] for _ in nodes]
        rows = jacobian(self.point, gradients(self.point.graph, nodes, self.unknowns), self.unknowns)
        vectors = list(self.directions.values())
        return [[sum(a * b for a, b in zip(row, vector, strict=True)) for vector in vectors] for row in rows]

    def rank_among(self, variables: Sequence[Node]) -> int:
        """How many independent functions of these alone are determined."""
        columns = [self.unknowns.index(variable) for variable in variables]
        return len(columns) - self.point.rank([[vector[i] for i in columns] for vector in self.directions.values()])


def jacobian(point: Point, slopes: Sequence[dict[Node, Node]], columns: Sequence[Node]) -> list[list[Any]]:
    zero, values = point.number(fmpq(0)), iter(point([node for row in slopes for node in row.values()]))
    rows = [{column: next(values) for column in row} for row in slopes]
    return [[row.get(column, zero) for column in columns] for row in rows]


class LocalTest:
    """Can be repeated at other points. Raises ZeroDivisionError where the system has no power series."""

    def __init__(self, system: System, seconds: float = float("inf")) -> None:
        self.system, self._deadline = system, time.monotonic() + seconds
        # Later columns are the ones left free, and fixing a parameter is more use than fixing a nuisance.
        self.unknowns = (*system.nuisances, *system.parameters)
        graph = system.graph
        self.flows = [Flow(graph, run, self.unknowns) for run in system.runs if run.outputs]
        self._of_values = gradients(graph, system.values, self.unknowns)
        self._of_starts = [gradients(graph, _starts(flow), self.unknowns) for flow in self.flows]

    def at(self, point: Point, orders: int = 0) -> Tangents:
        """From so many Taylor coefficients of each run, or else from as many as it takes."""
        rows, depth, is_final = self.rows(point, orders), orders, not orders
        for flow, of_starts in zip(self.flows, self._of_starts, strict=True) if not orders else ():
            if depth and point.rank(rows) == len(self.unknowns):
                break
            chain = _chain(point, of_starts, self.unknowns)
            blocks, is_whole = self._blocks(flow, point, chain, rows)
            rows = rows + _rows(block * chain for block in blocks)
            depth, is_final = max(depth, len(blocks)), is_final and is_whole
        free = point.null_space(rows, len(self.unknowns))
        directions = {self.unknowns[column]: vector for column, vector in free.items()}
        return Tangents(point, self.unknowns, directions, depth, is_final or not directions)

    def rows(self, point: Point, orders: int) -> list[list[Any]]:
        """The Jacobian of the values, and then of each run's first coefficients."""
        point(self.system.values)
        rows = jacobian(point, self._of_values, self.unknowns)
        for flow, of_starts in zip(self.flows, self._of_starts, strict=True) if orders else ():
            chain = _chain(point, of_starts, self.unknowns)
            rows += _rows(block * chain for block in islice(Trajectory(flow, point).sensitivities(orders), orders))
        return rows

    def _blocks(self, flow: Flow, point: Point, chain: Any, earlier: list) -> tuple[list, bool]:
        """From a generic start, an order that adds nothing to the rank is followed by no other that does.

        From a special one that holds only once the rank has reached that of a generic start.
        """
        orders = self._orders(Trajectory(flow, point))
        blocks, rank = _until_level(point, orders)
        if _starts_generically(flow) or point.rank(earlier + _rows(block * chain for block in blocks)) == len(
            self.unknowns
        ):
            return blocks, True
        elsewhere = Modular(point.graph, (point.seed, "free"))
        generic_rank = _until_level(elsewhere, self._orders(Trajectory(flow, elsewhere, free=True)))[1]
        while rank < generic_rank and len(blocks) < 3 * len(flow.columns) + 20:
            blocks += islice(orders, max(2, len(blocks) // 2))
            rank = point.rank(_rows(blocks))
            if point.rank(earlier + _rows(block * chain for block in blocks)) == len(self.unknowns):
                return blocks, True
        return blocks, rank >= generic_rank

    def _orders(self, trajectory: Trajectory) -> Iterator[Any]:
        flow = trajectory.flow
        for block in trajectory.sensitivities(len(flow.columns) // len(flow.run.outputs) + 2):
            if time.monotonic() > self._deadline:
                raise TooHard
            yield block

    def error_bound(self, tangents: Tangents) -> float:
        """That the random point is a zero of a minor that is not zero, by the Schwartz-Zippel lemma."""
        system = self.system
        moving = [node for flow in self.flows for node in flow.expressions]
        constant = [*system.values, *(node for flow in self.flows for node in _starts(flow))]
        of_coefficient = (2 * tangents.depth + 1) * _degree(system.graph, moving) * _degree(system.graph, constant)
        return 4 * len(self.unknowns) * max(1, len(self.flows)) * of_coefficient / PRIME


def _chain(point: Point, slopes: Sequence[dict[Node, Node]], unknowns: Sequence[Node]) -> Any:
    matrix, position = point.matrix(len(slopes), len(unknowns)), {node: j for j, node in enumerate(unknowns)}
    for i, row in enumerate(slopes):
        for unknown, value in zip(row, point(list(row.values())), strict=True):
            if unknown in position:
                matrix[i, position[unknown]] = value
    return matrix


def _starts(flow: Flow) -> list[Node]:
    return [flow.run.initial.get(column, column) for column in flow.columns]


def _starts_generically(flow: Flow) -> bool:
    starts = [*flow.run.initial.values(), *flow.constants]
    return len(set(starts)) == len(starts) and all(flow.graph.kinds[node] == VARIABLE for node in starts)


def _rows(blocks: Any) -> list[list[Any]]:
    return [row for block in blocks for row in block.tolist()]


def _until_level(point: Point, orders: Iterator[Any]) -> tuple[list[Any], int]:
    first = next(orders)
    blocks, columns = [first, *islice(orders, max(first.ncols() // first.nrows() - 1, 0))], first.ncols()
    rows = _rows(blocks)
    rank = point.rank(rows)
    while rank < columns:
        blocks.append(next(orders))
        rows += blocks[-1].tolist()
        if rank == (rank := point.rank(rows)):
            break
    return blocks, rank


def _degree(graph: Graph, roots: Sequence[Node]) -> int:
    """A bound on the degrees of the roots' numerators and common denominator."""
    degrees: dict[Node, int] = {}
    poles = 0
    for node in graph.below(roots):
        kind, inner = graph.kinds[node], [degrees[argument] for argument in graph.arguments[node]]
        degrees[node] = sum(inner) if kind == PRODUCT else max(inner, default=1)
        if kind == POWER:
            degrees[node] *= abs(graph.data[node])
            poles += degrees[node] * (graph.data[node] < 0)
    return max(degrees.values(), default=1) + poles
