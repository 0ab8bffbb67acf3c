"""Views of an ODE: its continuous record, in each experiment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import CALL, ONE, VARIABLE, Node
from pinnrl.algebra.system import Run, make_run
from pinnrl.model import nodes
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Jet, Record, Signal, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Jump, Problem
from pinnrl.model.symbols import Axis
from pinnrl.views.builder import Builder, place_of
from pinnrl.views.dynamics import Ode
from pinnrl.views.formulas import points_view, static_values
from pinnrl.views.observables import Place, Track, enough_samples, spread_over, tracks
from pinnrl.views.places import at_place, breaks_in
from pinnrl.views.translate import NotAnalytic, exact

_MOST_TRACKS = 40  # of one observable
_MOST_PIECES = 4


@dataclass(frozen=True)
class _Experiment:
    """The ODE with its covariates put in."""

    place: Place
    rates: dict[Jet, sp.Expr]
    initial: dict[Jet, sp.Expr]
    outputs: list[tuple[Track, sp.Expr]]
    unobserved: dict[str, sp.Expr]
    jumps: list[Jump]

    @property
    def moving(self) -> list[sp.Expr]:
        return [*self.rates.values(), *(expression for _, expression in self.outputs), *self.unobserved.values()]

    def rewritten(self, new: Sequence[sp.Expr]) -> _Experiment:
        rest = iter(new)
        rates = {field: next(rest) for field in self.rates}
        outputs = [(track, next(rest)) for track, _ in self.outputs]
        return replace(self, rates=rates, outputs=outputs, unobserved={name: next(rest) for name in self.unobserved})


def ode_views(problem: Problem, ode: Ode) -> Iterator[View]:
    experiments, is_all = _experiments(problem, ode)
    needed = enough_samples(problem, len(ode.rates) - len(ode.initial))
    found = [track for experiment in experiments for track, _ in experiment.outputs]
    is_smooth = not ode.jumps and not any(breaks_in(problem, *e.moving, *e.initial.values()) for e in experiments)
    if is_smooth and all(track.carries_record(needed) for track in found):
        with suppress(NotAnalytic, ZeroDivisionError):
            yield _view(problem, ode, [(e, ode.axis.lower) for e in experiments], is_all, is_lower=True)
    else:
        with suppress(NotAnalytic, ZeroDivisionError):
            idealised = [(_with_generic_inputs(problem, ode, e), ode.axis.lower) for e in experiments]
            if is_all:
                view = _view(problem, ode, idealised, is_upper=True, is_lower=False)
                yield view if is_smooth else replace(view, predictions=())
        with suppress(NotAnalytic, ZeroDivisionError):
            if pieces := [piece for e in experiments for piece in _pieces(problem, ode, e, needed)]:
                view = _view(problem, ode, pieces, is_upper=False, is_lower=True)
                yield view if is_smooth else replace(view, predictions=())
    if not ode.jumps and any(track.samples is not None for track in found):
        yield from _in_closed_form(problem, ode)


def _experiments(problem: Problem, ode: Ode) -> tuple[list[_Experiment], bool]:
    used = symbols_in(*ode.rates.values(), *ode.initial.values(), *(e for j in ode.jumps for e in (j.value, *j.times)))
    covariates = [covariate.symbol for covariate in problem.covariates if covariate.symbol in used]
    found: dict[tuple[float, ...], _Experiment] = {}

    def experiment_at(place: Place) -> _Experiment:
        own = {name: place[name] for name in covariates}
        if (key := tuple(own.values())) not in found:
            rates, initial = (
                {f: at_place(problem, e, own) for f, e in part.items()} for part in (ode.rates, ode.initial)
            )
            jumps = [
                replace(
                    j, value=at_place(problem, j.value, own), times=tuple(at_place(problem, t, own) for t in j.times)
                )
                for j in ode.jumps
            ]
            found[key] = _Experiment(own, rates, initial, [], dict(ode.states), jumps)
        return found[key]

    is_all = True
    for observable in (observable for observable in ode.observables if jets_in(observable.expression)):
        along, has_all = tracks(observable, ode.axis.symbol, _MOST_TRACKS)
        is_all &= has_all
        across = [axis for axis in observable.continuous if axis != ode.axis.symbol]
        own = len(symbols_in(observable.expression) & set(problem.namespace.parameters))
        # Between two breaks there may be none of these places.
        is_all &= not any(node.has(*across) for node in breaks_in(problem, observable.expression))
        for track in along:
            for other in spread_over(problem, across, len(ode.rates) + own + 1):
                expression = at_place(problem, observable.expression, track.place | other)
                experiment_at(track.place).outputs.append((track, expression))
    for quantity in ode.predictions:
        place = {name: value for name, value in place_of(quantity).items() if name != ode.axis.symbol}
        experiment_at(place).unobserved[quantity.name] = at_place(problem, quantity.expression, place)
    return list(found.values()), is_all


def _view(
    problem: Problem, ode: Ode, parts: Sequence[tuple[_Experiment, float]], is_upper: bool, is_lower: bool
) -> View:
    builder, values = Builder(problem), list[Node]()
    for observable in (observable for observable in ode.observables if not jets_in(observable.expression)):
        static, is_all, is_everywhere = static_values(builder, observable)
        values, is_upper = values + static * is_everywhere, is_upper and is_all and is_everywhere
    values += builder.translate.each(time for e, _ in parts for jump in e.jumps for time in jump.times if is_upper)
    suffixes = [f"_{number}" * (len(parts) > 1) for number in range(1, len(parts) + 1)]
    runs = [_run(builder, ode, *part, suffix) for part, suffix in zip(parts, suffixes, strict=True)]
    is_sampled = any(track.samples is not None for experiment, _ in parts for track, _ in experiment.outputs)
    names = [quantity.name for quantity in ode.predictions if quantity.name not in builder.quantities]
    return replace(
        builder.view("record", builder.system(values, runs), is_upper, is_lower),
        by_rule=is_sampled or any(start != ode.axis.lower for _, start in parts),
        predictions=tuple(name for name in names if any(name in run.unobserved for run in runs)),
    )


def _run(builder: Builder, ode: Ode, experiment: _Experiment, start: float, suffix: str) -> Run:
    graph, translate, clock = builder.graph, builder.translate, builder.translate(ode.axis.symbol)
    if breaks_in(builder.problem, *experiment.moving, *experiment.initial.values()):
        raise NotAnalytic
    rates = {translate(field): translate(rate) for field, rate in experiment.rates.items()} | {clock: ONE}
    initial = {
        translate(f): translate(experiment.initial[f])
        if f in experiment.initial
        else builder.unknown(f"{f.label}_start{suffix}")
        for f in experiment.rates
    }
    initial[clock] = translate(exact(start) if math.isfinite(start) else sp.S.Zero)
    outputs = [translate(expression) for _, expression in experiment.outputs]
    unobserved = {name: translate(expression) for name, expression in experiment.unobserved.items()}
    roots = [*rates.values(), *outputs, *unobserved.values()]
    inputs = [_input(builder, signal, roots, rates, initial) for signal in _highest_signals(experiment.moving)]
    for quantity in ode.predictions:
        if quantity.name in unobserved and place_of(quantity)[ode.axis.symbol] == start:
            builder.quantities[quantity.name] = graph.substitute([unobserved[quantity.name]], initial)[0]
    run = make_run(graph, rates, initial, outputs, inputs, unobserved)
    names = dict(zip(outputs, (track.observable.name for track, _ in experiment.outputs), strict=True))
    builder.labels |= {node: graph.data[node] for node in (clock, *inputs)}
    builder.labels |= dict(zip(run.outputs, names.values(), strict=True)) if len(names) == len(run.outputs) else {}
    return run


def _highest_signals(expressions: Sequence[sp.Expr]) -> list[Signal]:
    signals = sorted(
        (node for node in subexpressions(expressions) if isinstance(node, Signal)), key=lambda s: s.args[2]
    )
    return sorted({signal.args[0]: signal for signal in signals}.values(), key=str)


def _input(
    builder: Builder, signal: Signal, roots: list[Node], rates: dict[Node, Node], initial: dict[Node, Node]
) -> Node:
    """An input that is differentiated, or passed to a function, becomes a chain of states from generic starts."""
    graph, (record, axis, order) = builder.graph, signal.args
    highest = builder.translate(signal)
    order += not graph.depending_on([highest], roots).isdisjoint(graph.of_kind(CALL, roots))
    chain = [builder.translate(Signal(record, axis, k)) for k in range(order + 1)]
    for state, rate in pairwise(chain):
        rates[state], initial[state] = rate, graph.variable(f"{graph.data[state]} at the start")
    assert graph.kinds[chain[-1]] == VARIABLE
    return chain[-1]


def _with_generic_inputs(problem: Problem, ode: Ode, experiment: _Experiment) -> _Experiment:
    """Jumps, and whatever is switched or tabulated in time alone, become generic inputs, which can only show more."""
    time, signals = ode.axis.symbol, dict[sp.Basic, sp.Expr]()
    known = {time, *problem.records, *problem.namespace.generic}

    def generic(node: sp.Expr) -> sp.Expr:
        if not isinstance(node, nodes.Condition) and not breaks_in(problem, node):
            return node
        if symbols_in(node) <= known:
            return signals.setdefault(node, Signal(Record(f"?input{len(signals)}"), time, 0))
        if isinstance(node, nodes.Switch):
            share, first, second = map(generic, node.args)
            return share * first + (1 - share) * second
        if isinstance(node, nodes.Condition):
            raise NotAnalytic
        return node.func(*map(generic, node.args))

    experiment = experiment.rewritten([generic(expression) for expression in experiment.moving])
    for index, jump in enumerate(experiment.jumps):
        if jets_in(step := jump.value - jump.state) or jump.state not in experiment.rates:
            raise NotAnalytic
        experiment.rates[jump.state] += step * Signal(Record(f"?jump{index}"), time, 0)
    return experiment


def _pieces(problem: Problem, ode: Ode, experiment: _Experiment, needed: int) -> Iterator[tuple[_Experiment, float]]:
    """The stretches between switches, each with the outputs that it has enough samples of."""
    time, count = ode.axis, 0
    switches = {
        _switch_time(node, time.symbol)
        for node in subexpressions(experiment.moving)
        if isinstance(node, nodes.Comparison | nodes.Larger)
    }
    if symbols_in(*(moment for jump in experiment.jumps for moment in jump.times)):
        raise NotAnalytic
    switches |= {float(moment) for jump in experiment.jumps for moment in jump.times}
    experiment = replace(experiment, initial=_after_first_jumps(experiment, time))
    for start, end in pairwise([time.lower, *sorted(t for t in switches if time.lower < t < time.upper), time.upper]):
        inside = {time.symbol: (start + min(end, start + 1)) / 2}
        piece = experiment.rewritten([at_place(problem, expression, {}, inside) for expression in experiment.moving])
        outputs = [
            (track, e)
            for track, e in piece.outputs
            if track.carries_record(needed, start - 1e-12 * (start == time.lower), end)
        ]
        if outputs and (count := count + 1) <= _MOST_PIECES:
            yield replace(piece, outputs=outputs, initial=piece.initial if start == time.lower else {}), start


def _after_first_jumps(experiment: _Experiment, time: Axis) -> dict[Jet, sp.Expr]:
    first = [jump for jump in experiment.jumps for moment in jump.times if float(moment) == time.lower]
    if len({jump.state for jump in first}) < len(first) or (
        first and experiment.initial.keys() != experiment.rates.keys()
    ):
        raise NotAnalytic
    at_start = {**experiment.initial, time.symbol: exact(time.lower)}
    return experiment.initial | {jump.state: jump.value.xreplace(at_start) for jump in first}


def _switch_time(node: sp.Expr, time: sp.Symbol) -> float:
    gap = node.args[0] - node.args[1]
    if not gap.has(time):
        return math.inf
    if symbols_in(gap) != {time} or symbols_in(slope := derivative(gap, time)):
        raise NotAnalytic
    return float(-gap.xreplace({time: sp.S.Zero}) / slope)


def _in_closed_form(problem: Problem, ode: Ode) -> Iterator[View]:
    """States that each relax alone at a constant rate are exponentials, which can be analysed at the very points."""
    elapsed, forms = ode.axis.symbol - exact(ode.axis.lower), dict[Jet, sp.Expr]()
    for field, rate in ode.rates.items():
        growth, drive = derivative(rate, field), rate.xreplace({field: sp.S.Zero})
        if field not in ode.initial or jets_in(growth, drive) or rate.has(ode.axis.symbol) or breaks_in(problem, rate):
            return
        if growth.has(*(covariate.symbol for covariate in problem.covariates)) and drive != 0:
            return  # the growth may be zero in one experiment
        level = drive / growth if growth != 0 else None
        start = ode.initial[field]
        forms[field] = start + drive * elapsed if level is None else (start + level) * sp.exp(growth * elapsed) - level
    shown = [replace(observable, expression=observable.expression.xreplace(forms)) for observable in ode.observables]
    yield points_view(_with_quantities(problem, {q.name: q.expression.xreplace(forms) for q in ode.predictions}), shown)


def _with_quantities(problem: Problem, expressions: Mapping[str, sp.Expr]) -> Problem:
    quantities = (replace(q, expression=expressions.get(q.name, q.expression)) for q in problem.quantities)
    return replace(problem, quantities=tuple(quantities))
