"""Views of a PDE: the fields that are observed whole, and how the observations set out from the initial profile."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import sympy as sp

from pinnrl.algebra.differential import Fields
from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import CALL, VARIABLE, Node
from pinnrl.algebra.jets import Jets
from pinnrl.model.gaps import without_initial
from pinnrl.model.nodes import Jet, jets_in, symbol, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.views.builder import Builder
from pinnrl.views.dynamics import Solved
from pinnrl.views.formulas import static_values
from pinnrl.views.observables import Observable, Place, enough_samples, spread_over, tracks
from pinnrl.views.places import at_place, breaks_in
from pinnrl.views.translate import NotAnalytic, exact

_MOST_PLACES = 8
_HIGHEST_ORDER = 3


def _jets(builder: Builder, solved: Solved, covariates: Place, deciding: Place) -> Jets:
    problem, names = builder.problem, solved.names
    values = {state: at_place(problem, value, covariates, deciding) for state, (_, value) in solved.highest.items()}
    if breaks_in(problem, *values.values()):
        raise NotAnalytic
    axes = {state: list(map(str, own)) for state, own in names.state_axes.items()}
    axes |= {signal.name.text: [str(names.time)] for signal in names.of_kind("input")}
    highest = {state: (order, builder.translate(values[state])) for state, (order, _) in solved.highest.items()}
    return Jets(builder.graph, axes, solved.axis.name, highest)


def _static(builder: Builder, shown: Sequence[Observable]) -> tuple[list[Node], bool]:
    found = [static_values(builder, observable) for observable in shown if not jets_in(observable.expression)]
    values = [value for static, _, is_everywhere in found if is_everywhere for value in static]
    return values, all(is_all and is_everywhere for _, is_all, is_everywhere in found)


def fields_view(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> tuple[Fields, View]:
    """For a rational PDE whose solution is generic, since its initial or all of its boundary conditions are unknown."""
    names, system, builder = problem.namespace, problem.system, Builder(problem)
    if system.initial or (system.boundary and not without_initial(names, system)):
        raise NotAnalytic
    of_states = [observable for observable in shown if jets_in(observable.expression)]
    whole = [o for o in of_states if set(o.continuous) == set(names.coordinates_of(o.expression)) & problem.axes.keys()]
    places = {tuple(o.place(row).items()) for o in whole for row in range(min(o.size, 2))}
    if not whole or len(places) > 1:
        raise NotAnalytic
    covariates = dict(places.pop())
    residuals = (at_place(problem, names.expand_fluxes(equation.residual), covariates) for equation in system.equations)
    equations = tuple(builder.translate.each(residuals))
    sensors = {o.name: builder.translate(at_place(problem, solved.reduced(o.expression), covariates)) for o in whole}
    jets, graph, roots = _jets(builder, solved, covariates, {}), builder.graph, [*equations, *sensors.values()]
    varying = [
        v for v in graph.of_kind(VARIABLE, roots) if graph.data[v].split("'")[0] in (*jets.axes, *map(str, names.axes))
    ]
    if not graph.depending_on(varying, roots).isdisjoint(graph.of_kind(CALL, roots)):
        raise NotAnalytic
    values, is_all = _static(builder, shown)
    is_upper = is_all and not system.boundary and len(whole) == len(of_states)
    view = builder.view("fields", builder.system(values), is_upper, is_lower=True)
    return Fields(view.system, jets, equations, sensors), view


def start_view(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> View:
    """Inside the domain, the first derivatives in time follow from the equations and the initial profile alone."""
    time, builder, needed = solved.axis, Builder(problem), enough_samples(problem)
    if time is not problem.time:
        raise NotAnalytic
    places: list[tuple[Observable, Place, bool]] = []
    for observable in (observable for observable in shown if jets_in(observable.expression)):
        across = [axis for axis in observable.continuous if axis != time.symbol]
        along = [
            t for t in tracks(observable, time.symbol, 3 * _MOST_PLACES)[0] if t.carries_record(needed, time.lower)
        ]
        spread = [(t, other) for t in along for other in spread_over(problem, across, len(problem.parameters) + 1)]
        inner = [
            (observable, t.place | other, t.samples is not None) for t, other in spread if _is_inside(problem, t.place)
        ]
        places += inner[:: -(-len(inner) // _MOST_PLACES) or 1]
    order, values = min(_HIGHEST_ORDER, 1 + needed // max(len(places), 1)), _static(builder, shown)[0]
    is_sampled, count = False, len(values)
    for observable, place, has_samples in places:
        with suppress(NotAnalytic, ZeroDivisionError):
            values += _at_start(builder, solved, observable, place, order)
            is_sampled |= has_samples
    if len(values) == count:
        raise NotAnalytic
    return replace(builder.view("start", builder.system(values), is_upper=False, is_lower=True), by_rule=is_sampled)


def _is_inside(problem: Problem, place: Place) -> bool:
    return all(axis.lower < place[axis.symbol] < axis.upper for axis in problem.space if axis.symbol in place)


def _at_start(builder: Builder, solved: Solved, observable: Observable, place: Place, order: int) -> list[Node]:
    problem, graph, time = builder.problem, builder.graph, solved.axis
    position = {name: value for name, value in place.items() if name in problem.axes} | {time.symbol: time.lower}
    covariates = {name: value for name, value in place.items() if name not in position}
    profiles = {relation.left: relation.right for relation in problem.system.initial}
    stated = [*profiles.values(), observable.expression, *(value for _, value in solved.highest.values())]
    if any(node.has(time.symbol) for node in breaks_in(problem, *stated)) or _is_at_break(
        problem, stated, position, covariates
    ):
        raise NotAnalytic
    jets = _jets(builder, solved, covariates, position)
    signal = builder.translate(at_place(problem, solved.reduced(observable.expression), covariates, position))
    across = [axis.name for axis in observable.continuous if axis != time.symbol]
    is_unknown = bool(without_initial(solved.names, problem.system))
    derivatives = [[time.name] * k for k in range(min(order, 2) + 1 if across else order + 1)]
    derivatives = derivatives[: 2 if is_unknown and across else None]
    derivatives += [[axis] * k for axis in across * is_unknown for k in range(1, 5)]
    roots = [jets.derivative(signal, axes) for axes in derivatives]
    at_point: dict[Node, Node] = {builder.translate(name): builder.translate(exact(x)) for name, x in position.items()}
    for variable in graph.of_kind(VARIABLE, roots):
        if (jet := Jet(graph.data[variable], real=True)).state in solved.highest:
            at_point[variable] = _profile_slope(builder, solved, jet, profiles, position, covariates)
    return graph.substitute(roots, at_point)


def _profile_slope(
    builder: Builder, solved: Solved, jet: Jet, profiles: Mapping[Jet, sp.Expr], position: Place, covariates: Place
) -> Node:
    problem, time = builder.problem, solved.axis.name
    if (field := Jet.of(jet.state, [axis for axis in jet.axes if axis == time])) not in profiles:
        return builder.unknown(f"{jet.label} at {position | covariates}")
    profile = at_place(problem, profiles[field], covariates, position)
    if breaks_in(problem, profile):
        raise NotAnalytic
    # Coordinates go in before the functions are translated, so that sin(pi*x) is known to vanish at 1.
    in_space = [symbol(axis) for axis in jet.axes if axis != time]
    for axis in in_space:
        profile = solved.names.differentiate(profile, axis)
        if profile.count_ops() > 2000:
            raise NotAnalytic
    return builder.translate(at_place(problem, profile, position))


def _is_at_break(problem: Problem, expressions: Sequence[sp.Expr], position: Place, covariates: Place) -> bool:
    breaks = [node for node in breaks_in(problem, *expressions) if symbols_in(node) & position.keys()]
    nearby = [position | {name: x + side * 1e-9 * (abs(x) or 1)} for name, x in position.items() for side in (-1, 1)]
    return any(len({at_place(problem, node, covariates, near) for near in [position, *nearby]}) > 1 for node in breaks)
