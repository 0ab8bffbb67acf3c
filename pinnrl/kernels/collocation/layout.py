"""The discrete equations for given numbers of elements.

A field's residual is a tensor of the field's own shape. Along each axis come first the Gauss points, where the equation
holds, and then the boundary conditions and the continuity between elements.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.kernels.collocation.mesh import POINTS, Points, gauss
from pinnrl.kernels.collocation.switches import Switches
from pinnrl.kernels.collocation.terms import Field, Formulas, Term
from pinnrl.model.general import General
from pinnrl.model.nodes import Jet

ENDS, QUADRATURE = (-1.0, 1.0), gauss(POINTS + 3)


class Compiled:
    """The model's expressions, ready to be put on any mesh."""

    def __init__(self, general: General, switches: Switches) -> None:
        self.general, self.time = general, general.time.name if general.time else ""

        def formulas(expressions: Sequence[sp.Expr]) -> Formulas:
            return Formulas([switches.prepare(expression) for expression in expressions], self.time)

        alike: dict[tuple[sp.Symbol, ...], list[str]] = {}
        for field, orders in general.orders.items():
            alike.setdefault(tuple(orders), []).append(field)
        self.equations = [
            (names, formulas([general.equations.get(n, Jet.of(n)) for n in names])) for names in alike.values()
        ]
        self.gathers = {name: formulas([gather.expression]) for name, gather in general.gathers.items()}
        self.conditions = [(condition, formulas([condition.residual])) for condition in general.conditions]
        self.continuity = {}
        for field, orders in general.orders.items():
            for axis, order in ((axis, order) for axis, order in orders.items() if order):
                jets = [Jet.of(field, [axis.name] * k) for k in range(order)]
                self.continuity[field, axis] = formulas([*jets[:-1], general.fluxes.get((field, axis), jets[-1])])
        self.starts = {field: formulas([value]) for field, value in general.starts.items()}
        self.jumps = [(jump, formulas([jump.value])) for jump in general.jumps]


@dataclass(frozen=True)
class Edge:
    """A term that takes up some of a field's freedom along one axis, at these positions of its residual."""

    term: Term
    field: str
    axis: sp.Symbol
    slots: Sequence[np.ndarray]


class Layout:
    def __init__(self, compiled: Compiled, counts: Mapping[sp.Symbol, int]) -> None:
        self.compiled, self.counts, self.fields, self.size = compiled, counts, dict[str, Field](), 0
        for name, orders in compiled.general.orders.items():
            modes = {axis: POINTS + order for axis, order in orders.items()}
            self.fields[name] = Field(self.size, modes, tuple(counts[axis] * count for axis, count in modes.items()))
            self.size = self.fields[name].rows.stop
        self.equations = [
            (names, Term(formulas, self._grid(names[0]), [self._interior(name) for name in names], self.fields))
            for names, formulas in compiled.equations
        ]
        self.edges = [edge for field, axis in compiled.continuity for edge in self._edges(field, axis)]
        self.terms = [
            *(t for _, t in self.equations),
            *(e.term for e in self.edges),
            *map(self._gather, compiled.gathers),
        ]

    def everywhere(self, axis: sp.Symbol, places: tuple[float, ...]) -> Points:
        return Points(np.arange(self.counts[axis]), places)

    def projection(self, name: str, formulas: Formulas) -> Term:
        """At as many points as the field has modes, so that the values give the coefficients."""
        return Term(
            formulas, {a: self.everywhere(a, gauss(n)) for a, n in self.fields[name].modes.items()}, [], self.fields
        )

    def _grid(self, name: str) -> dict[sp.Symbol, Points]:
        return {axis: self.everywhere(axis, gauss(POINTS)) for axis in self.fields[name].modes}

    def _numbered(self, name: str) -> np.ndarray:
        return self.fields[name].of(np.arange(self.size))

    def _interior(self, name: str) -> np.ndarray:
        return np.asarray(self._numbered(name)[tuple(map(slice, self.fields[name].interior))])

    def _edges(self, name: str, axis: sp.Symbol) -> Iterator[Edge]:
        """Along the earlier axes they hold at as many points as there are modes, which takes care of the corners."""
        own, count, compiled = self.fields[name], self.counts[axis], self.compiled
        index, order = list(own.modes).index(axis), own.modes[axis] - POINTS
        grid = self._grid(name) | {a: self.everywhere(a, gauss(own.modes[a])) for a in list(own.modes)[:index]}
        numbered = self._numbered(name)[(*[slice(None)] * (index + 1), *map(slice, own.interior[index + 1 :]))]
        free = iter(range(own.interior[index], own.shape[index]))

        def edge(formulas: Formulas, elements: np.ndarray, side: int, slots: list[np.ndarray], sign: float = 1) -> Edge:
            points, rows = grid | {axis: Points(elements, (ENDS[side],))}, [numbered.take(s, index) for s in slots]
            return Edge(Term(formulas, points, rows, self.fields, sign), name, axis, slots)

        for condition, formulas in compiled.conditions:
            if (condition.field, condition.axis) == (name, axis):
                yield edge(formulas, np.array([condition.side * (count - 1)]), condition.side, [np.array([next(free)])])
        left = np.arange(count - (axis not in compiled.general.periodic))
        if len(left):
            slots = [np.array([next(free) for _ in left]) for _ in range(order)]
            yield edge(compiled.continuity[name, axis], left, 1, slots)
            yield edge(compiled.continuity[name, axis], (left + 1) % count, 0, slots, -1)

    def _gather(self, name: str) -> Term:
        general, kept = self.compiled.general, self._grid(name)
        spent = {a: self.everywhere(a, ENDS if end is None else QUADRATURE) for a, _, end in general.gathers[name].over}
        points = {axis.symbol: (kept | spent)[axis.symbol] for axis in general.axes if axis.symbol in kept | spent}
        rows = self._interior(name).reshape([1 if axis in spent else each.count for axis, each in points.items()])
        return Term(self.compiled.gathers[name], points, [rows], self.fields, -1.0, name)
