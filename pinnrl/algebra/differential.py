"""Eliminates the hidden fields of a PDE whose sensors see whole fields, as Rosenfeld's and Ritt's methods do.

No cases need splitting, since a random solution shows which factor vanishes. The conditions are generic, so the jets
at different places are independent.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from pinnrl.algebra.elimination import vanishing_factor
from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import Node
from pinnrl.algebra.ideal import simple_ratios
from pinnrl.algebra.jets import Jets
from pinnrl.algebra.notation import Notation, primitive
from pinnrl.algebra.polynomials import (
    Fractions,
    Multiplier,
    Polynomial,
    coefficients,
    collect,
    context,
    modular,
    name_of,
    resultant,
    size,
    used,
)
from pinnrl.algebra.summary import equation_text
from pinnrl.algebra.system import Effort, System, TooHard

_MOST_JETS = 150
_MOST_MONOMIALS = 1500


@dataclass(frozen=True)
class Fields:
    system: System  # with the parameters, and whatever is observed apart from the fields
    jets: Jets
    equations: tuple[Node, ...]  # residuals, in jets that need not be free
    sensors: Mapping[str, Node]


@dataclass(frozen=True)
class Eliminated:
    shown: System  # observes coefficients that the fields surely determine
    bounding: System | None  # observes enough to give the fields, if that is known
    equations: list[str]


class _Jet(NamedTuple):
    """Ordered by rank. An axis is a jet too, of a function that bears its name."""

    is_hidden: bool
    lead_order: int
    order: int
    axes: tuple[str, ...]
    function: str

    def beyond(self, other: _Jet) -> list[str] | None:
        """The derivatives that lead from the other to this one, if any do."""
        extra = [a for a in sorted(set(self.axes)) for _ in range(self.axes.count(a) - other.axes.count(a))]
        return extra if self.function == other.function and len(extra) == self.order - other.order else None


class _Eliminator:
    def __init__(self, fields: Fields, effort: Effort) -> None:
        self._fields, self._effort, self._times = fields, effort, Multiplier(effort)
        graph, jets = fields.system.graph, fields.jets
        self._axes = sorted({axis for axes in jets.axes.values() for axis in axes})
        roots = [*fields.equations, *fields.sensors.values()]
        parts = {leaf: str(graph.data[leaf]).split("'") for leaf in graph.leaves(roots)}
        self.constants = [leaf for leaf, (name, *_) in parts.items() if name not in (*jets.axes, *self._axes)]
        self._ring = context([*(f"s{i}" for i in range(_MOST_JETS)), *map(name_of, self.constants)], is_modular=False)
        self._point = Modular(graph, "fields")
        self._values = [0] * _MOST_JETS + list(map(int, self._point(self.constants)))
        self.jets: list[_Jet] = []
        self.nodes: list[Node] = []
        fractions = Fractions(self._ring, effort)
        known = {
            leaf: self._variable(name, axes) for leaf, (name, *axes) in parts.items() if leaf not in self.constants
        }
        known |= dict(zip(self.constants, self._ring.gens()[_MOST_JETS:], strict=False))
        found = graph.evaluate(roots, fractions, {leaf: fractions.whole(gen) for leaf, gen in known.items()})
        self._queue = [fraction.above for fraction in found[: len(fields.equations)]]
        for name, (above, below) in zip(fields.sensors, found[len(fields.equations) :], strict=True):
            self._queue.append(self._variable(name, []) * below - above)
        self._rules: dict[_Jet, Polynomial] = {}
        self.is_complete = True

    def _variable(self, function: str, axes: list[str]) -> Polynomial:
        fields = self._fields
        jet = _Jet(
            function in fields.jets.solved, axes.count(fields.jets.lead), len(axes), tuple(sorted(axes)), function
        )
        if jet not in self.jets:
            if len(self.jets) == _MOST_JETS:
                raise TooHard
            is_sensor = function in fields.sensors
            node = (
                fields.jets.derivative(fields.sensors[function], axes) if is_sensor else fields.jets.jet(function, axes)
            )
            self._values[len(self.jets)] = int(self._point([node])[0])
            self.jets.append(jet)
            self.nodes.append(node)
        return self._ring.gen(self.jets.index(jet))

    def _derivative(self, polynomial: Polynomial, axes: list[str]) -> Polynomial:
        for axis in axes:
            total = self._ring.constant(0)
            for i in (i for i in used(polynomial) if i < _MOST_JETS):
                function, earlier = self.jets[i].function, self.jets[i].axes
                if function in self._fields.sensors or axis in self._fields.jets.axes.get(function, ()):
                    total += self._times(polynomial.derivative(i), self._variable(function, [*earlier, axis]))
                elif function == axis:
                    total += polynomial.derivative(i)
            polynomial = total
        return polynomial

    def _hidden(self, polynomial: Polynomial) -> list[_Jet]:
        return sorted(
            (self.jets[i] for i in used(polynomial) if i < _MOST_JETS and self.jets[i].is_hidden), reverse=True
        )

    def _without(self, jet: _Jet, pivot: Polynomial, polynomial: Polynomial) -> Polynomial:
        index = self.jets.index(jet)
        self.is_complete &= min(used(pivot)[index], used(polynomial)[index]) == 1
        parts = list(resultant(pivot, polynomial, index, self._times))
        ranked = sorted(range(len(self.jets)), key=self.jets.__getitem__, reverse=True)
        return parts[-1] if parts[-1].is_zero() else vanishing_factor(parts, self._values, ranked, self._effort)

    def _reduced(self, polynomial: Polynomial) -> Polynomial:
        while True:
            steps = (
                (jet, rule, jet.beyond(lead)) for jet in self._hidden(polynomial) for lead, rule in self._rules.items()
            )
            if (step := next((step for step in steps if step[2] is not None), None)) is None:
                return polynomial
            polynomial = self._without(step[0], self._derivative(step[1], step[2] or []), polynomial)

    def relations(self) -> Iterator[Polynomial]:
        while self._queue:
            self._queue.sort(key=lambda polynomial: (self._hidden(polynomial)[:1], len(polynomial)))
            if (polynomial := self._reduced(self._queue.pop(0))).is_zero():
                continue
            if not (hidden := self._hidden(polynomial)):
                yield polynomial
                continue
            lead, index = hidden[0], self.jets.index(hidden[0])
            *lower, initial = coefficients(polynomial, index)
            if modular(initial)(*self._values) == 0:
                self._queue += [initial, polynomial - initial * self._ring.gen(index) ** len(lower)]
            else:
                self._add_rule(lead, polynomial)

    def _add_rule(self, lead: _Jet, polynomial: Polynomial) -> None:
        """Where two rules give one derivative, they must agree."""
        for other in [other for other in self._rules if other.function == lead.function]:
            if other.beyond(lead) is not None:
                self._queue.append(self._rules.pop(other))
                continue
            axes = [a for a in self._axes for _ in range(max(lead.axes.count(a), other.axes.count(a)))]
            self._variable(lead.function, axes)
            common = next(jet for jet in self.jets if (jet.function, list(jet.axes)) == (lead.function, axes))
            sides = ((polynomial, lead), (self._rules[other], other))
            self._queue.append(self._without(common, *(self._derivative(p, common.beyond(j) or []) for p, j in sides)))
        self._rules[lead] = polynomial


def eliminate_fields(fields: Fields, effort: Effort) -> Eliminated:
    eliminator, graph = _Eliminator(fields, effort), fields.system.graph
    notation = Notation(graph, eliminator.constants)
    shown, others, texts = list[Node](), list[Node](), []
    for relation in {str(r): r for r in map(primitive, eliminator.relations())}.values():
        signals = [i for i in used(relation) if i < _MOST_JETS]
        terms = list(collect(relation, signals))
        distinct = {str(c): c for c in (primitive(c.project_to_context(notation.ring)) for _, c in terms)}
        ratios = [notation.node(ratio) for ratio in simple_ratios(sorted(distinct.values(), key=size))]
        if _is_only_dependence([powers for powers, _ in terms], [eliminator.nodes[i] for i in signals], fields):
            shown += ratios
            names = {
                i: "_".join(filter(None, [j.function, "".join(j.axes)])) for i in signals for j in [eliminator.jets[i]]
            }
            texts.append(equation_text(relation, names, notation))
        else:
            others += ratios
    shown_system = replace(fields.system, values=(*fields.system.values, *dict.fromkeys(shown)))
    extra = [node for node in dict.fromkeys(others) if node not in shown]
    bounding = replace(shown_system, values=(*shown_system.values, *extra)) if extra else shown_system
    return Eliminated(shown_system, bounding if eliminator.is_complete else None, list(filter(None, texts)))


def _is_only_dependence(monomials: list[tuple[int, ...]], signals: list[Node], fields: Fields) -> bool:
    """Whether the relation is the only linear one among its monomials, so that its coefficients can be read off."""
    if len(monomials) > _MOST_MONOMIALS:
        return False
    graph, rows = fields.system.graph, []
    constants = [leaf for leaf in graph.leaves(signals) if str(graph.data[leaf]).split("'")[0] not in fields.jets.axes]
    axes = {axis for each in fields.jets.axes.values() for axis in each}
    fixed = {graph.data[n]: int(Modular(graph, "fields")([n])[0]) for n in constants if graph.data[n] not in axes}
    factors = [[i for i, power in enumerate(powers) for _ in range(power)] for powers in monomials]
    for place in range(len(monomials) + 1):
        values = (point := Modular(graph, ("place", place), fixed))(signals)
        rows.append([math.prod([values[i] for i in each], start=1) for each in factors])
    return point.rank(rows) == len(monomials) - 1
