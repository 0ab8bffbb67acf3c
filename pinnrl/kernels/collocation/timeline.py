"""One experiment from its start to the last observation: the stretches between switches, and the jumps."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels.collocation.integrator import Integrator, Stopped
from pinnrl.kernels.collocation.readings import Readings
from pinnrl.kernels.control import SAME_TIME
from pinnrl.kernels.job import Status
from pinnrl.model.program import Program

_LONGEST_WAIT = 1e9  # for a steady state, in lengths of the axis


def run(
    integrator: Integrator, readings: Readings, fixed: Floats, moving: Program, needs_settling: bool, blur: float
) -> None:
    """An observation less than `blur` of the axis before a jump is taken to be at it."""
    discrete, compiled = integrator.discrete, integrator.discrete.layout.compiled
    axis, nothing = (
        compiled.general.time,
        np.zeros((len(integrator.state), len(integrator.tableau.nodes), discrete.columns)),
    )
    if axis is None:
        integrator.settle(np.zeros(1), 0.0)
        integrator.finish_steady()
        _read(readings, np.inf, np.zeros(1), np.full(1, np.inf), integrator.state, nothing)
        return
    start, slack = discrete.value_of(Program([sp.Float(axis.lower)]))[0], SAME_TIME * integrator.span
    _start(integrator, start, needs_settling)
    jumps = [(jump, formulas, discrete.value_of(Program(jump.times))) for jump, formulas in compiled.jumps]
    others = [start * 0 + fixed[:, None], discrete.value_of(moving), *(times for *_, times in jumps)]
    stops, blur = stops_until(readings, start, others, slack, 2 * blur * integrator.span), blur * integrator.span
    jump_times = np.concatenate([[np.inf], *(times.real[:, 0] for *_, times in jumps)])
    for now, then in pairwise(stops):
        side, after = float((now + then).real[0] / 2), integrator.state.copy()
        for jump, formulas, times in jumps:
            count = int((np.abs(times.real[:, 0] - now.real[0]) <= slack).sum())
            for repeat in range(count):
                value = discrete.project(
                    jump.state.name, formulas, integrator.moment(now, side), after if repeat else integrator.state
                )
                rows = discrete.layout.fields[jump.state.name].rows
                after[rows] = value if repeat else after[rows] + value - integrator.state[rows]
        integrator.state, integrator.peak = after, np.maximum(integrator.peak, integrator.norms.sizes(after))
        if needs_settling:
            integrator.settle(now + 1e-13 * (then - now), side)
        if discrete.lines and now is stops[0]:
            integrator.check_posedness(now + 1e-13 * (then - now), side)
        latest = min(then.real[0] - slack, jump_times[jump_times > now.real[0] + slack].min() - blur)
        integrator.advance(now, then, partial(_read, readings, latest))


def _read(readings: Readings, latest: float, start: Any, length: Any, state: Floats, stages: Floats) -> None:
    series, until = np.concatenate([state[:, None], stages], axis=1), np.minimum((start + length).real[:1], latest)
    readings.read(np.zeros(1, int), start[None], length[None], series[None], until)


def _start(integrator: Integrator, start: np.ndarray, needs_settling: bool) -> None:
    discrete, compiled = integrator.discrete, integrator.discrete.layout.compiled
    steady: Mapping[sp.Symbol, sp.Expr] | None = compiled.general.steady
    known, now = discrete.known, float(start.real[0])
    if steady:
        discrete.assume(known | dict(zip(steady, discrete.value_of(Program(steady.values())), strict=True)))
    for name, formulas in compiled.starts.items():
        value = discrete.project(name, formulas, integrator.moment(start, now), integrator.state)
        integrator.state[discrete.layout.fields[name].rows] = value
    if not np.isfinite(integrator.state).all():
        raise Stopped(Status.STALLED, now)
    integrator.peak = integrator.norms.sizes(integrator.state)
    if steady is not None:
        if needs_settling:
            integrator.settle(start, now)
        _wait(integrator, start)
    discrete.assume(known)


def _wait(integrator: Integrator, start: np.ndarray) -> None:
    """For ever longer spells, until one changes nothing."""
    spell, span = integrator.span, integrator.span
    while spell < _LONGEST_WAIT * span:
        before = integrator.state
        try:
            integrator.advance(start * 0, start * 0 + spell, lambda *_: None, frozen=start)
        except Stopped:
            break
        if spell > 1e3 * span and integrator.change_since(before) < 1:
            integrator.restart()
            return
        spell *= 100
    raise Stopped(Status.UNSTEADY, float(start.real[0]))


def stops_until(
    readings: Readings, start: np.ndarray, others: Sequence[np.ndarray], slack: float, beyond: float = 0.0
) -> list[np.ndarray]:
    """Of times that meet, one that moves stands for all."""
    # A little beyond the last observation, so that a jump at that very time is seen, and a rate has a step to go by.
    end = start * 0 + max(readings.last_time, start.real[0]) + 1e3 * slack + beyond
    inner = np.concatenate(others)
    inner = inner[(inner.real[:, 0] >= start.real[0] - slack) & (inner.real[:, 0] < end.real[0] - slack)]
    stops = [start]
    for time in inner[np.argsort(inner.real[:, 0], kind="stable")]:
        if time.real[0] - stops[-1].real[0] > slack:
            stops.append(time)
        elif time.imag.any() and len(stops) > 1:
            stops[-1] = time
        elif time.imag.any():  # the start cannot move, so this one follows it at once
            stops.append(time - time.real + start.real + slack / 2)
    return [*stops, end]
