"""An experiment as exact algebra sees it: numbers that are observed, and runs of ODEs whose outputs are."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pinnrl.algebra.derivatives import along
from pinnrl.algebra.fields import plain_value
from pinnrl.algebra.graph import CALL, VARIABLE, ZERO, Graph, Node


class TooHard(Exception):
    """A computation would need more work than it was given."""


class Effort:
    """Work is counted and not timed, so that what is tried does not depend on the machine."""

    def __init__(self, most: float = float("inf")) -> None:
        self.most, self.spent, self.zero_tests = most, 0.0, 0

    def spend(self, amount: float) -> None:
        self.spent += amount
        if self.spent > self.most:
            raise TooHard


class Domain(NamedTuple):
    """A variable's real range, and a value in it that is not special."""

    typical: float
    lower: float = -math.inf
    upper: float = math.inf


@dataclass(frozen=True, eq=False)
class Run:
    """Its rates and outputs are rational in its states and inputs. Inputs are known, and generic."""

    rates: Mapping[Node, Node]
    initial: Mapping[Node, Node]
    outputs: tuple[Node, ...]
    inputs: tuple[Node, ...] = ()
    unobserved: Mapping[str, Node] = field(default_factory=dict)  # predictions, and states that could be measured

    @property
    def roots(self) -> list[Node]:
        return [*self.rates.values(), *self.initial.values(), *self.outputs, *self.unobserved.values()]


@dataclass(frozen=True, eq=False)
class System:
    """A variable that is neither a parameter nor a nuisance is known, and generic."""

    graph: Graph
    parameters: tuple[Node, ...]
    nuisances: tuple[Node, ...] = ()  # unknown too, like an initial value
    values: tuple[Node, ...] = ()
    runs: tuple[Run, ...] = ()
    domains: Mapping[str, Domain] = field(default_factory=dict)  # by a variable's name; all reals if absent
    constants: frozenset[Node] = frozenset()  # the known variables that the spec has a name for
    labels: Mapping[Node, str] = field(default_factory=dict)  # of outputs and inputs
    unobserved: Mapping[str, tuple[Node, ...]] = field(default_factory=dict)  # values that could be observed too

    @property
    def unknowns(self) -> tuple[Node, ...]:
        return (*self.parameters, *self.nuisances)

    @property
    def roots(self) -> list[Node]:
        return [*self.values, *(root for run in self.runs for root in run.roots)]

    @property
    def calls(self) -> list[Node]:
        return self.graph.of_kind(CALL, self.roots)

    @property
    def is_rational(self) -> bool:
        """In the unknowns; constants like pi do not count."""
        return self.graph.depending_on(self.unknowns, self.roots).isdisjoint(self.calls)

    def observing(self, name: str) -> System:
        """With that observed too."""
        runs = (replace(r, outputs=(*r.outputs, r.unobserved[name])) if name in r.unobserved else r for r in self.runs)
        return replace(self, runs=tuple(runs), values=(*self.values, *self.unobserved.get(name, ())))

    def domain(self, variable: Node) -> Domain:
        """What is known and generic is taken to be positive."""
        name = self.graph.data[variable]
        return self.domains.get(name) or Domain(plain_value(name), -math.inf if variable in self.unknowns else 0)

    def near_typical(self, variable: Node, seed: object, spread: float) -> float:
        typical, lower, upper = self.domain(variable)
        value = typical * math.exp(3 * spread * (plain_value(seed, self.graph.data[variable]) - 0.6))
        return value if lower < value < upper else typical


def make_run(
    graph: Graph,
    rates: Mapping[Node, Node],
    initial: Mapping[Node, Node],
    outputs: Sequence[Node],
    inputs: Sequence[Node],
    unobserved: Mapping[str, Node],
) -> Run:
    """From expressions that may call functions of the states: each such call becomes a state of its own."""
    rates, initial, roots = _without_constant_states(graph, rates, initial, [*outputs, *unobserved.values()])
    slopes: dict[Node, Node] = {}
    lifted: dict[Node, Node] = {}
    while True:
        everything = [*roots, *rates.values(), *(slopes[call] for call in lifted)]
        moving = graph.depending_on(rates, everything)
        if not (new := [call for call in graph.of_kind(CALL, everything) if call in moving and call not in lifted]):
            break
        along(graph, new, lambda variable: rates.get(variable, ZERO), slopes)
        lifted |= {call: graph.variable(f"call {call}") for call in new}
    states = [*rates, *lifted.values()]
    starts = [*initial.values(), *graph.substitute(list(lifted), initial)]
    all_rates = graph.substitute([*rates.values(), *(slopes[call] for call in lifted)], lifted)
    roots = graph.substitute(roots, lifted)
    rates, initial = dict(zip(states, all_rates, strict=True)), dict(zip(states, starts, strict=True))
    used = _feeding(graph, rates, roots)
    return Run(
        {state: rate for state, rate in rates.items() if state in used},
        {state: value for state, value in initial.items() if state in used},
        tuple(dict.fromkeys(roots[: len(outputs)])),
        tuple(signal for signal in inputs if signal in used),
        dict(zip(unobserved, roots[len(outputs) :], strict=True)),
    )


def _without_constant_states(
    graph: Graph, rates: Mapping[Node, Node], initial: Mapping[Node, Node], roots: list[Node]
) -> tuple[dict[Node, Node], dict[Node, Node], list[Node]]:
    """A state whose rate is zero, and states that start at zero and only feed each other, keep their values."""
    idle = [state for state in rates if initial[state] == ZERO]
    try:
        while True:
            at_rest = graph.substitute([rates[state] for state in idle], dict.fromkeys(idle, ZERO))
            if not any(at_rest):
                break
            idle = [state for state, rate in zip(idle, at_rest, strict=True) if rate == ZERO]
    except ZeroDivisionError:
        idle = []
    constant = {state: initial[state] for state in rates if state in idle or rates[state] == ZERO}
    moving = [state for state in rates if state not in constant]
    kept = dict(zip(moving, graph.substitute([rates[state] for state in moving], constant), strict=True))
    return kept, {state: initial[state] for state in moving}, graph.substitute(roots, constant)


def _feeding(graph: Graph, rates: Mapping[Node, Node], roots: Sequence[Node]) -> set[Node]:
    used: set[Node] = set()
    while new := set(graph.of_kind(VARIABLE, roots)) - used:
        used |= new
        roots = [rates[state] for state in new if state in rates]
    return used
