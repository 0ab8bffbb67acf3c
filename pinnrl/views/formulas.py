"""Views of closed forms: their values at the sample points, and their continuous record."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.algebra.facts import View
from pinnrl.algebra.graph import ONE, Node
from pinnrl.algebra.system import Run, make_run
from pinnrl.arrays import Floats
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Larger, Switch, symbols_in
from pinnrl.model.outputs import Sample
from pinnrl.model.problem import Problem
from pinnrl.model.program import Program
from pinnrl.views.builder import Builder
from pinnrl.views.observables import Observable, Place, enough_samples, spread_over, tracks
from pinnrl.views.places import at_place, breaks_in
from pinnrl.views.translate import NotAnalytic, exact

_MOST_POINTS = 40  # of one observable, unless there are many parameters
_MOST_SCANNED = 20_000
_MOST_TRACKS = 4


def formula_views(problem: Problem, shown: Sequence[Observable]) -> Iterator[View]:
    points = points_view(problem, shown)
    is_smooth = not breaks_in(problem, *(observable.expression for observable in shown))
    if not points.system.is_rational or any(observable.continuous for observable in shown):
        with suppress(NotAnalytic, ZeroDivisionError):
            yield from _record_view(problem, shown)
    yield points
    if not points.is_upper and is_smooth:
        everywhere = [replace(o, continuous=(*o.continuous, *o.coordinates)) for o in shown]
        yield replace(points_view(problem, everywhere), is_lower=False)


def points_view(problem: Problem, shown: Sequence[Observable]) -> View:
    """A switch that depends on a parameter is taken on its side at the nominal values, and no twins are sought then."""
    builder, values, is_whole, is_deep = Builder(problem), list[Node](), True, True
    for observable in shown:
        found, has_all, is_everywhere = static_values(builder, observable)
        values += found
        is_whole, is_deep = is_whole and has_all, is_deep and is_everywhere
    return replace(builder.view("points", builder.system(values), is_whole, is_lower=True), is_deep=is_deep)


def static_values(builder: Builder, observable: Observable) -> tuple[list[Node], bool, bool]:
    """Its values at the most telling points; whether the others add nothing; whether these hold for all parameters."""
    problem, needed = builder.problem, enough_samples(builder.problem)
    breaks = breaks_in(problem, observable.expression)
    generic = [] if breaks else list(observable.continuous)
    others = observable.needing({*observable.coordinates} - {*generic}).size
    most = max(_MOST_POINTS, 2 * needed)
    count = min(needed * others, 2 * most) if observable.continuous else most
    is_whole = needed * others <= count and not breaks if observable.continuous else observable.size <= most
    deciders = symbols_in(*(node.args[0] if isinstance(node, Switch) else node for node in breaks))
    values, is_everywhere = [], deciders.isdisjoint(problem.namespace.constants)
    for index, place in enumerate(_places(builder, observable, count)):
        near = {axis: builder.generic(f"{observable.name} {axis} {index}", place.pop(axis)) for axis in generic}
        expression = at_place(problem, observable.expression, place, builder.typical)
        try:
            if breaks_in(problem, expression):
                raise NotAnalytic
            values.append(builder.translate(expression.xreplace(near)))
        except NotAnalytic, ZeroDivisionError:
            is_whole = False
    return values, is_whole, is_everywhere


def _places(builder: Builder, observable: Observable, count: int) -> list[Place]:
    free = [axis for axis in observable.continuous if axis not in observable.coordinates]
    if not observable.continuous and observable.size <= count:
        return [observable.place(row) for row in range(observable.size)]
    random = np.random.default_rng(0)
    fixed = observable.needing({*observable.coordinates} - {*observable.continuous})
    if free and fixed.size > 1 and count % fixed.size == 0:  # each stated point gets its share of generic ones
        parts = (
            replace(fixed, coordinates={c: v[[row]] for c, v in fixed.coordinates.items()}) for row in range(fixed.size)
        )
        return [
            place
            for part in parts
            for place in _places(builder, replace(part, continuous=observable.continuous), count // fixed.size)
        ]
    size = min(observable.size, _MOST_SCANNED) if not observable.continuous else 2000
    rows = np.resize(np.sort(random.permutation(observable.size)[:size]), size)
    scanned = {name: values[rows] for name, values in observable.coordinates.items()}
    scanned |= {axis: _anywhere(builder, axis, size, random) for axis in free}
    first = [] if observable.continuous else np.argsort(sum(np.abs(v) for v in scanned.values()))[: count // 4].tolist()
    chosen = dict.fromkeys([*first, *_informative(builder, observable.expression, scanned, size, count)])
    return [{name: float(values[row]) for name, values in scanned.items()} for row in list(chosen)[:count]]


def _anywhere(builder: Builder, name: sp.Symbol, size: int, random: np.random.Generator) -> Floats:
    """Along an infinite axis, on the scales that the parameters suggest."""
    outcomes = {
        sensor.outcome.symbol: sensor.outcome for sensor in builder.problem.sensors if isinstance(sensor, Sample)
    }
    axis = {**builder.problem.axes, **outcomes}[name]
    if np.isfinite(axis.upper - axis.lower):
        return random.uniform(axis.lower, axis.upper, size)
    typical = np.array([1.0, *builder.typical.values()])
    ends = [end for end in (axis.lower, axis.upper) if np.isfinite(end)]
    offsets = random.choice([*typical, *1 / typical], 20 * size) * random.normal(0, 1.5, 20 * size)
    values = random.choice([*(ends or [0.0]) * len(typical), *typical], 20 * size) + offsets
    return np.resize(values[(axis.lower < values) & (values < axis.upper)], size)


@np.errstate(all="ignore")
def _informative(
    builder: Builder, expression: sp.Expr, scanned: dict[sp.Symbol, Floats], size: int, count: int
) -> list[int]:
    """Again and again, the rows of the Jacobian that span it best."""
    slopes = Program(derivative(expression, parameter) for parameter in builder.problem.namespace.parameters)
    columns = [
        np.broadcast_to(slope, size) for slope in slopes({**builder.problem.records, **builder.typical, **scanned})
    ]
    jacobian = np.column_stack(columns)
    is_open = np.isfinite(jacobian).all(1)
    jacobian = np.where(is_open[:, None], jacobian, 0)
    jacobian, chosen = jacobian / (np.abs(jacobian).max(0) + 1e-300), list[int]()
    rest, weights = jacobian, np.random.default_rng(0).uniform(0.3, 1, size)
    while len(chosen) < count and is_open.any():
        lengths = np.linalg.norm(rest, axis=1)
        if (lengths * is_open).max() < 1e-9:
            weights = np.random.default_rng(len(chosen)).random(size) ** 20
            rest, lengths = jacobian, np.linalg.norm(jacobian, axis=1)
        chosen.append(row := int(((lengths + 1e-300) * weights * is_open - ~is_open).argmax()))
        is_open[row] = False
        rest = rest - np.outer(rest @ rest[row], rest[row]) / (lengths[row] ** 2 + 1e-300)
    return chosen


def _record_view(problem: Problem, shown: Sequence[Observable]) -> Iterator[View]:
    """Each observable as a function of the axis that it has most values of, by its Taylor series."""
    builder, needed = Builder(problem), enough_samples(problem)
    values, runs, is_upper, by_rule = list[Node](), list[Run](), True, False
    for observable in shown:
        counts = {name: len(np.unique(points)) for name, points in observable.coordinates.items()}
        axis = next(iter(observable.continuous), None) or max(counts, key=counts.__getitem__, default=None)
        found, is_all = tracks(observable, axis, _MOST_TRACKS) if axis else ([], False)
        usable = [track for track in found if track.carries_record(needed)]
        forms = [
            (at_place(problem, observable.expression, track.place | other), track.samples)
            for track in usable
            for other in spread_over(problem, observable.continuous[1:], _MOST_TRACKS // len(usable))
        ]
        if not forms or _is_broken(problem, observable, [form for form, _ in forms]):
            static, is_all, is_everywhere = static_values(builder, observable)
            values, is_upper = values + static * is_everywhere, is_upper and is_all and is_everywhere
            continue
        runs += (_run(builder, observable.name, form, axis, samples) for form, samples in forms)
        is_upper &= is_all and len(usable) == len(found) and len(observable.continuous) < 2
        by_rule |= not observable.continuous
    if runs:
        yield replace(builder.view("record", builder.system(values, runs), is_upper, is_lower=True), by_rule=by_rule)


def _is_broken(problem: Problem, observable: Observable, forms: Sequence[sp.Expr]) -> bool:
    is_moving = not symbols_in(*breaks_in(problem, observable.expression)).isdisjoint(problem.namespace.constants)
    return bool(breaks_in(problem, *forms)) or (is_moving and any(form.has(Larger) for form in forms))


def _run(builder: Builder, name: str, expression: sp.Expr, axis: sp.Symbol, samples: Floats | None) -> Run:
    """About 0 if that is possible, since the series is simplest there."""
    problem, graph = builder.problem, builder.graph
    inside = np.sort(_anywhere(builder, axis, 50, np.random.default_rng(0)) if samples is None else samples)
    limits = problem.axes.get(axis)
    starts = [0.0] * (limits is None or limits.lower <= 0 <= limits.upper) + [1.0] * bool(inside[0] <= 1 <= inside[-1])
    defined = Program([expression, derivative(expression, axis), derivative(expression, axis, axis)])
    for start in [*starts, float(f"{inside[len(inside) // 2]:.2g}"), float(inside[len(inside) // 2])]:
        if np.isfinite(
            defined({**dict.fromkeys(symbols_in(expression), 1.0), **builder.typical, axis: np.float64(start)})
        ).all():
            with suppress(ZeroDivisionError):
                clock = builder.translate(axis)
                run = make_run(
                    graph,
                    {clock: ONE},
                    {clock: builder.translate(exact(start))},
                    [builder.translate(expression)],
                    (),
                    {},
                )
                builder.labels |= {clock: axis.name, run.outputs[0]: name}
                return run
    raise NotAnalytic
