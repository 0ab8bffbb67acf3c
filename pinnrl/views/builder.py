"""Collects one view's graph, with the variables that the spec names and those that the view adds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import Graph, Node
from pinnrl.algebra.system import Domain, Run, System
from pinnrl.model.nodes import jets_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem
from pinnrl.model.typical import typical_values
from pinnrl.views.observables import Place
from pinnrl.views.places import at_place
from pinnrl.views.translate import NotAnalytic, Translator


def typical_point(problem: Problem) -> dict[sp.Symbol, float]:
    return typical_values(problem, np.random.default_rng(0), spread=0.05)


def place_of(quantity: Output) -> Place:
    return {name: float(values[0]) for name, values in quantity.coordinates.items()}


class Builder:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph, self.typical = problem, Graph(), typical_point(problem)
        self.translate = self.translator({})
        self.parameters = tuple(self.translate.each(problem.namespace.parameters))
        self.domains = {p.name: Domain(float(self.typical[p.symbol]), p.lower, p.upper) for p in problem.parameters}
        self.nuisances: dict[Node, None] = {}
        self.labels: dict[Node, str] = {}
        self.quantities: dict[str, Node] = {}
        for quantity in (quantity for quantity in problem.quantities if not jets_in(quantity.expression)):
            with suppress(NotAnalytic, ZeroDivisionError):
                self.quantities[quantity.name] = self.translate(
                    at_place(problem, quantity.expression, place_of(quantity))
                )

    def translator(self, given: Mapping[sp.Basic, Node], place: object = None) -> Translator:
        positive = {parameter.symbol for parameter in self.problem.parameters if parameter.lower >= 0}
        return Translator(self.graph, self.problem.namespace.constants, positive, given, place)

    def unknown(self, name: str) -> Node:
        """A nuisance, under a name that the spec does not use."""
        while name in self.problem.namespace.declared:
            name += "_"
        self.nuisances[node := self.graph.variable(name)] = None
        return node

    def generic(self, name: str, near: float) -> sp.Symbol:
        """A known value that is special in no way."""
        width = 1e-3 * (abs(near) or 1.0)
        self.domains[name] = Domain(near, near - width, near + width)
        return sp.Symbol(name, real=True)

    def system(
        self,
        values: Sequence[Node] = (),
        runs: Sequence[Run] = (),
        unobserved: Mapping[str, tuple[Node, ...]] | None = None,
    ) -> System:
        constants = frozenset(self.translate.each(self.problem.namespace.generic))
        observed = tuple(dict.fromkeys(values)), tuple(runs)
        return System(
            self.graph,
            self.parameters,
            tuple(self.nuisances),
            *observed,
            self.domains,
            constants,
            self.labels,
            unobserved or {},
        )

    def view(self, kind: str, system: System, is_upper: bool, is_lower: bool) -> View:
        return View(kind, system, self.quantities, is_upper, is_lower)
