"""The view of a PDE whose fields are observed whole."""

from collections.abc import Sequence

from pinnrl.algebra.differential import Fields
from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import CALL, VARIABLE, Node
from pinnrl.algebra.jets import Jets
from pinnrl.model.gaps import without_initial
from pinnrl.model.nodes import jets_in
from pinnrl.model.problem import Problem
from pinnrl.views.builder import Builder
from pinnrl.views.dynamics import Solved
from pinnrl.views.formulas import static_values
from pinnrl.views.observables import Observable, Place
from pinnrl.views.places import at_place, breaks_in
from pinnrl.views.translate import NotAnalytic


def make_jets(builder: Builder, solved: Solved, covariates: Place, deciding: Place) -> Jets:
    problem, names = builder.problem, solved.names
    values = {state: at_place(problem, value, covariates, deciding) for state, (_, value) in solved.highest.items()}
    if breaks_in(problem, *values.values()):
        raise NotAnalytic
    axes = {state: list(map(str, own)) for state, own in names.state_axes.items()}
    axes |= {signal.name.text: [str(names.time)] for signal in names.of_kind("input")}
    highest = {state: (order, builder.translate(values[state])) for state, (order, _) in solved.highest.items()}
    return Jets(builder.graph, axes, solved.axis.name, highest)


def stateless_values(builder: Builder, shown: Sequence[Observable]) -> tuple[list[Node], bool]:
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
    jets, graph, roots = make_jets(builder, solved, covariates, {}), builder.graph, [*equations, *sensors.values()]
    varying = [
        v for v in graph.of_kind(VARIABLE, roots) if graph.data[v].split("'")[0] in (*jets.axes, *map(str, names.axes))
    ]
    if not graph.depending_on(varying, roots).isdisjoint(graph.of_kind(CALL, roots)):
        raise NotAnalytic
    values, is_all = stateless_values(builder, shown)
    is_upper = is_all and not system.boundary and not system.periodic and len(whole) == len(of_states)
    view = builder.view("fields", builder.system(values), is_upper, is_lower=True)
    return Fields(view.system, jets, equations, sensors), view
