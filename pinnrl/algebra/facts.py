"""A view of the experiment, and what is learnt of it. The local test gives the first facts, without hard algebra."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pinnrl.algebra.degenerate import Locus
from pinnrl.algebra.exchanges import Exchanges
from pinnrl.algebra.fields import Balls, Modular, is_opaque, precisely
from pinnrl.algebra.graph import CALL, VARIABLE, Node
from pinnrl.algebra.local import LocalTest, Tangents
from pinnrl.algebra.symmetries import Symmetry
from pinnrl.algebra.system import System
from pinnrl.algebra.twin_search import TwinSearch
from pinnrl.algebra.twins import Census, Continuation

_REAL_ATTEMPTS = 6


@dataclass(frozen=True, eq=False)
class View:
    """A system that shows at least what the experiment does (`is_upper`), or at most (`is_lower`), or both."""

    kind: str
    system: System
    quantities: Mapping[str, Node]
    is_upper: bool
    is_lower: bool
    by_rule: bool = False  # it is lower only if the sample points carry what the continuous record does
    is_deep: bool = True  # whether its twins are of any use
    predictions: tuple[str, ...] = ()  # among what the system leaves unobserved

    @property
    def estimands(self) -> dict[str, Node]:
        return {**{self.system.graph.data[node]: node for node in self.system.parameters}, **self.quantities}


@dataclass(frozen=True)
class Description:
    combinations: list[str] = field(default_factory=list)
    status: str = "partial"  # or "complete"; or "bound", if nothing else is determined but these may not be
    equations: list[str] = field(default_factory=list)
    symmetries: list[Symmetry] = field(default_factory=list)
    measure: dict[str, int] = field(default_factory=dict)  # the directions that observing each state would fix
    degenerate: list[Locus] = field(default_factory=list)


@dataclass(frozen=True)
class Facts:
    """Each set holds names of parameters and quantities."""

    kind: str
    is_upper: bool
    is_lower: bool
    by_rule: bool
    is_rational: bool
    rank: int  # of the parameters
    moving: frozenset[str]  # not even locally identifiable
    still: frozenset[str]
    fix: tuple[str, ...]  # with these parameters known, none would move
    is_proof: bool  # that the still ones are
    is_final: bool  # whether the moving ones are known to move, and not only seen to in many digits or orders
    has_hidden_identity: bool
    error: float  # a bound on the chance that a random point misled the local test
    unique: frozenset[str] = frozenset()
    multiple: frozenset[str] = frozenset()  # over the complex numbers
    count: int | None = None  # of the complex parameter points that share their data, the free ones held
    zero_tests: int = 0
    census: Census | None = None
    twins: Continuation | TwinSearch | Exchanges | None = None
    description: Description | None = None


def survey(view: View, seed: object, seconds: float) -> tuple[Facts, LocalTest, Tangents]:
    """Modulo the prime a rank can only come out too high, and in balls only too low."""
    system, estimands = view.system, view.estimands
    graph, test = system.graph, LocalTest(system, seconds)
    tangents = test.at(Modular(graph, seed))
    moving, rank, fix = _moving(view, test, tangents), tangents.rank_among(system.parameters), tangents.directions
    calls = [graph.data[call] for call in graph.of_kind(CALL, [*system.roots, *estimands.values()])]
    is_lower, has_hidden_identity = view.is_lower, False
    if any(call.name != "pi" for call in calls) and not any(is_opaque(graph.data[call]) for call in system.calls):
        with precisely():
            if (real := _in_balls(test, seed)) is None:
                is_lower = False
            else:
                has_hidden_identity = real.rank < tangents.rank
                if has_hidden_identity or moving - {graph.data[p] for p in system.parameters}:
                    with suppress(ZeroDivisionError):
                        moving, rank, fix = (
                            _moving(view, test, real),
                            real.rank_among(system.parameters),
                            real.directions,
                        )
    switching = {
        n for n, node in estimands.items() if any(is_opaque(graph.data[c]) for c in graph.of_kind(CALL, [node]))
    }
    facts = Facts(
        *(view.kind, view.is_upper, is_lower, view.by_rule, system.is_rational, rank),
        moving=frozenset(moving - switching),
        still=frozenset({*estimands, *view.predictions} - moving),
        fix=tuple(graph.data[node] for node in fix if node in system.parameters),
        is_proof=not fix,
        is_final=tangents.is_final and not has_hidden_identity,
        has_hidden_identity=has_hidden_identity,
        error=test.error_bound(tangents),
    )
    return facts, test, tangents


def _moving(view: View, test: LocalTest, tangents: Tangents) -> set[str]:
    estimands = view.estimands
    moving = {name for name, moves in zip(estimands, tangents.moves(list(estimands.values())), strict=True) if moves}
    for name in view.predictions if tangents.directions else ():
        if LocalTest(test.system.observing(name)).at(tangents.point).rank > tangents.rank:
            moving.add(name)
    return moving


def _in_balls(test: LocalTest, seed: object) -> Tangents | None:
    """At a real point near the nominal values, if one is found at which the model has a value."""
    system, graph = test.system, test.system.graph
    for attempt in range(_REAL_ATTEMPTS):
        variables = graph.of_kind(VARIABLE, [*system.roots, *system.unknowns])
        given = {graph.data[node]: system.near_typical(node, (seed, attempt), attempt) for node in variables}
        with suppress(ZeroDivisionError):
            return test.at(Balls(graph, (seed, attempt), given))
    return None


def with_description(facts: Facts, **changes: object) -> Facts:
    return replace(facts, description=replace(facts.description or Description(), **changes))  # type: ignore[arg-type]
