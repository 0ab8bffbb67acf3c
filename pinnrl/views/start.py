"""The view of a PDE at its start: inside the domain, derivatives in time follow from the initial profile alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import VARIABLE, Node
from pinnrl.language.diagnostics import SpecError
from pinnrl.model.gaps import without_initial
from pinnrl.model.linear import solve_linear
from pinnrl.model.nodes import Jet, jets_in, symbol, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.views.builder import Builder
from pinnrl.views.dynamics import Solved
from pinnrl.views.fields import make_jets, stateless_values
from pinnrl.views.observables import Observable, Place, enough_samples, spread_over, tracks
from pinnrl.views.places import at_place, breaks_in
from pinnrl.views.translate import NotAnalytic, exact

_MOST_PLACES = 8
_HIGHEST_IN_TIME, _HIGHEST_MIXED, _HIGHEST_IN_SPACE = 3, 3, 7
_LONGEST_PROFILE = 2000  # in operations


@dataclass(frozen=True)
class _Probe:
    observable: Observable
    position: Place
    covariates: Place
    is_sampled: bool


def start_view(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> View:
    builder, of_states = Builder(problem), [observable for observable in shown if jets_in(observable.expression)]
    if solved.axis is not problem.time:
        raise NotAnalytic
    probes = [probe for observable in of_states for probe in _probes(problem, solved, observable)]
    order = min(_HIGHEST_IN_TIME, 1 + enough_samples(problem) // max(len(probes), 1))
    values, is_sampled = list[Node](), False
    for probe in probes:
        with suppress(NotAnalytic, ZeroDivisionError):
            values += _inside(builder, solved, probe, order)
            is_sampled |= probe.is_sampled
    if not values:
        raise NotAnalytic
    with suppress(NotAnalytic, ZeroDivisionError, SpecError):
        values += _at_the_ends(builder, solved, of_states)
    system = builder.system([*stateless_values(builder, shown)[0], *values])
    return replace(builder.view("start", system, is_upper=False, is_lower=True), by_rule=is_sampled)


def _probes(problem: Problem, solved: Solved, observable: Observable) -> list[_Probe]:
    time, found = solved.axis, []
    across = [axis for axis in observable.continuous if axis != time.symbol]
    for track in tracks(observable, time.symbol, 3 * _MOST_PLACES)[0]:
        is_inside = all(a.lower < track.place[a.symbol] < a.upper for a in problem.space if a.symbol in track.place)
        if is_inside and track.carries_record(enough_samples(problem), time.lower):
            covariates = {name: value for name, value in track.place.items() if name not in problem.axes}
            stated = {name: value for name, value in track.place.items() if name in problem.axes}
            for other in spread_over(problem, across, len(problem.parameters) + 1):
                position = stated | other | {time.symbol: time.lower}
                found.append(_Probe(observable, position, covariates, track.samples is not None))
    return found[:: -(-len(found) // _MOST_PLACES) or 1]


def _inside(builder: Builder, solved: Solved, probe: _Probe, order: int) -> list[Node]:
    problem, graph, time = builder.problem, builder.graph, solved.axis
    profiles = (relation.right for relation in problem.system.initial)
    breaks = breaks_in(problem, *profiles, probe.observable.expression, *(rate for _, rate in solved.highest.values()))
    if any(node.has(time.symbol) or _is_at_break(problem, node, probe) for node in breaks):
        raise NotAnalytic
    jets = make_jets(builder, solved, probe.covariates, probe.position)
    signal = at_place(problem, solved.reduced(probe.observable.expression), probe.covariates, probe.position)
    if breaks_in(problem, signal):
        raise NotAnalytic
    roots = [jets.derivative(builder.translate(signal), axes) for axes in _derivatives(problem, solved, probe, order)]
    at_point = {builder.translate(name): builder.translate(exact(x)) for name, x in probe.position.items()}
    for variable in graph.of_kind(VARIABLE, roots):
        if (jet := Jet(graph.data[variable], real=True)).state in solved.highest:
            at_point[variable] = _profile_slope(builder, solved, jet, probe)
    return graph.substitute(roots, at_point)


def _derivatives(problem: Problem, solved: Solved, probe: _Probe, order: int) -> Iterator[list[str]]:
    """Where the profile is unknown, a sensor that is continuous in space shows its slopes."""
    time, across = solved.axis.name, [axis.name for axis in probe.observable.continuous if axis != solved.axis.symbol]
    if not across or not without_initial(solved.names, problem.system):
        yield from ([time] * k for k in range(order + 1))
        return
    in_time = max(highest for highest, _ in solved.highest.values())
    has_hidden = len(solved.highest) > len(problem.sensors) and len(across) == 1
    for k in range(in_time + 1 + 2 * has_hidden):
        most = _HIGHEST_IN_SPACE - 2 * k if has_hidden or not k else _HIGHEST_MIXED
        for count in range(most + 1 if len(across) == 1 else 3):
            yield from ([time] * k + list(axes) for axes in combinations_with_replacement(across, count))


def _profile_slope(builder: Builder, solved: Solved, jet: Jet, probe: _Probe) -> Node:
    problem, time = builder.problem, solved.axis.name
    profiles = {relation.left: relation.right for relation in problem.system.initial}
    if (field := Jet.of(jet.state, [axis for axis in jet.axes if axis == time])) not in profiles:
        return builder.unknown(f"{jet.label} at {probe.position | probe.covariates}")
    profile = at_place(problem, profiles[field], probe.covariates, probe.position)
    for axis in (axis for axis in jet.axes if axis != time):
        if breaks_in(problem, profile) or profile.count_ops() > _LONGEST_PROFILE:
            raise NotAnalytic
        profile = solved.names.differentiate(profile, symbol(axis))
    if breaks_in(problem, profile):
        raise NotAnalytic
    # Coordinates go in before the functions are translated, so that sin(pi*x) is known to vanish at 1.
    return builder.translate(at_place(problem, profile, probe.position))


def _is_at_break(problem: Problem, node: sp.Expr, probe: _Probe) -> bool:
    moved = [{name: x + side * 1e-9 * (abs(x) or 1)} for name, x in probe.position.items() for side in (-1, 1)]
    sides = {at_place(problem, node, probe.covariates, probe.position | change) for change in [{}, *moved]}
    return len(sides) > 1 and not symbols_in(node).isdisjoint(probe.position)


def _at_the_ends(builder: Builder, solved: Solved, shown: Sequence[Observable]) -> list[Node]:
    """With an unknown profile on a line, the values and slopes at an end are tied by its conditions and no more."""
    problem, time, values = builder.problem, solved.axis.symbol, []
    if problem.system.initial or len(problem.space) != 1:
        return []
    x = problem.space[0].symbol
    whole = [solved.reduced(o.expression) for o in shown if set(o.continuous) == {time, x} and not o.coordinates]
    signals = [*whole, *(solved.reduced(solved.names.differentiate(signal, x)) for signal in whole)]
    for end in {condition.position for condition in problem.system.boundary}:
        here = [condition for condition in problem.system.boundary if condition.position == end]
        here = [replace(c, left=solved.reduced(c.left), right=solved.reduced(c.right)) for c in here]
        highest = [max(jets_in(condition.residual), key=lambda jet: len(jet.axes)) for condition in here]
        given = solve_linear(here, highest, "the slopes") if len(set(highest)) == len(here) else {}
        at_end = [at_place(problem, signal.xreplace(given), {x: end}) for signal in signals if given]
        if breaks_in(problem, *at_end) or symbols_in(*at_end) & {c.symbol for c in problem.covariates}:
            continue
        for index in range(len(problem.parameters) + 1):
            free = {jet: builder.unknown(f"{jet.label} at {end} {index}") for jet in jets_in(*at_end)}
            values += builder.translator(free | {time: builder.graph.variable(f"{time} {index}")}).each(at_end)
    return values
