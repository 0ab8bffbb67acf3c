"""Adaptive Radau IIA steps on the modes. Each member takes its own steps, so its result is the same in any batch.

The operators are solved for exactly, and the sources by iteration about the middle of their slopes. A step is a
function of arrays alone, so NumPy runs it and JAX can trace it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask, added, namespace, while_loop
from pinnrl.kernels import control
from pinnrl.kernels.collocation.modal.system import Moment, System
from pinnrl.kernels.collocation.norms import Norms
from pinnrl.kernels.collocation.readings import Readings
from pinnrl.kernels.job import Status
from pinnrl.kernels.tableau import radau

TABLEAU = radau(5)
_SHIFTS, _VECTORS = np.linalg.eig(TABLEAU.rates)
_PROJECTIONS = (_VECTORS[:, None] * np.linalg.inv(_VECTORS).T).reshape(-1, len(_SHIFTS))
_MOST_ITERATIONS = 12


class Outcome(NamedTuple):
    statuses: Indices
    reached: Floats
    steps: Floats
    roughness: Floats


class State(NamedTuple):
    """Each has the member as its first index."""

    outcome: Outcome
    is_going: Mask
    stop: Indices
    wanted: Floats
    last_step: Floats  # of `last_stages`; infinite where they are no guide
    last_stages: np.ndarray
    amplitudes: np.ndarray
    values: Floats
    peak: Floats


class Step(NamedTuple):
    """What the readings need of one."""

    start: Floats
    length: Floats
    until: Floats  # minus infinity where it was not accepted
    series: Floats


class _Newton(NamedTuple):
    iteration: Any
    stages: np.ndarray
    values: Floats
    sizes: Floats
    change: Floats
    is_open: Mask
    has_converged: Mask
    is_slow: Mask


@dataclass(frozen=True)
class Stepping:
    norms: Norms
    stops: Any  # from the start to the end
    tolerance: Any
    most_steps: Any

    def begin(self, system: System) -> State:
        values, span = system.start(), system.time.upper - system.time.lower
        xp, amplitudes, count = namespace(values), system.to_modes(values), len(values)
        roughness = xp.zeros((count, self.norms.elements))
        return State(
            Outcome(xp.zeros(count, int), xp.full(count, self.stops[0]), xp.zeros(count), roughness),
            xp.ones(count, bool),
            xp.ones(count, int),
            xp.full(count, span / 50),
            xp.full(count, np.inf),
            xp.zeros_like(amplitudes).repeat(len(TABLEAU.nodes), axis=2),
            amplitudes,
            values,
            system.sizes(values),
        )

    def integrate(self, system: System, members: Indices, readings: Readings) -> Outcome:
        """In NumPy, where members leave the batch as they finish. `members` are the rows of the readings' values."""
        state, rows = self.begin(system), np.arange(len(members))
        outcome = Outcome._make(part.copy() for part in state.outcome)
        while len(rows):
            state, step = self.step(system, state)
            readings.read(members[rows], step.start[:, None], step.length[:, None], step.series, step.until)
            if not (kept := state.is_going).all():
                for whole, part in zip(outcome, state.outcome, strict=True):
                    whole[rows] = part
                own = Outcome._make(part[kept] for part in state.outcome)
                state = State._make([own, *(part[kept] for part in state[1:])])
                rows, system = rows[kept], system.of(np.flatnonzero(kept))
        return outcome

    def step(self, system: System, state: State) -> tuple[State, Step]:
        """One attempt by each member that is still going."""
        xp, stops, span = namespace(state.values), self.stops, system.time.upper - system.time.lower
        (statuses, now, steps, roughness), end = state.outcome, stops[xp.minimum(state.stop, len(stops) - 1)]
        wanted = xp.minimum(state.wanted, control.longest_step(span, self.tolerance))
        arrives = 1.1 * wanted >= end - now
        length = xp.where(arrives, end - now, xp.minimum(wanted, (end - now) / 2))
        moment = now[:, None] + length[:, None] * np.r_[1e-13, TABLEAU.nodes], (stops[state.stop - 1] + end) / 2
        newton, error = self._attempt(system, state, moment, length, span)
        accepted = state.is_going & (error <= 1)

        def if_accepted(new: Any, old: Any) -> Any:
            if xp is np and accepted.all():
                return new
            return xp.where(accepted.reshape(-1, *(1,) * (new.ndim - 1)), new, old)

        then, peak = if_accepted(xp.where(arrives, end, now + length), now), xp.maximum(state.peak, newton.sizes)
        series = system.coefficients(moment, xp.concatenate([state.values, newton.values], axis=2))
        share = xp.minimum(length / xp.maximum(then - stops[0], 0.05 * span), 1)[:, None]
        rough = self.norms.roughness(series[:, :, -1].swapaxes(0, 1), control.scale(newton.sizes, peak).swapaxes(0, 1))
        series = added(series, np.s_[:, :, 1:], -series[:, :, :1])
        growth = control.growth(error, len(TABLEAU.nodes), newton.is_slow)
        wanted = xp.maximum(length * growth, wanted * (accepted & arrives & (growth > 1)))
        stop, steps = state.stop + (accepted & arrives), steps + state.is_going
        is_open = state.is_going & (stop < len(stops))
        statuses = xp.where(is_open & (steps >= self.most_steps), int(Status.OVER_BUDGET), statuses)
        statuses = xp.where(is_open & (wanted < control.shortest_step(then, span)), int(Status.STALLED), statuses)
        following = State(
            Outcome(statuses, then, steps, if_accepted(roughness + share * rough.T, roughness)),
            is_open & (statuses == 0),
            stop,
            wanted,
            if_accepted(length, xp.where(xp.isinf(error), np.inf, state.last_step)),
            if_accepted(newton.stages, state.last_stages),
            if_accepted(state.amplitudes + newton.stages[:, :, -1:], state.amplitudes),
            if_accepted(newton.values[:, :, -1:], state.values),
            if_accepted(peak, state.peak),
        )
        until = if_accepted(xp.minimum(then, end - control.SAME_TIME * span), -np.inf)
        return following, Step(now, length, until, series)

    def _attempt(self, system: System, state: State, moment: Moment, step: Any, span: float) -> tuple[_Newton, Floats]:
        """With the error over the tolerance, which is infinite where the iteration failed."""
        xp, nodes, shape = namespace(step), TABLEAU.nodes, (len(step), -1, *(1,) * (state.values.ndim - 2))
        length, reach = step.reshape(shape), 1 + nodes[:, None] * (step / state.last_step)[:, None, None]
        guess = _mixed(((reach ** np.arange(1, len(nodes) + 1) - 1) @ TABLEAU.powers)[:, None], state.last_stages)
        first, later = ((moment[0][:, part], moment[1]) for part in (slice(1), slice(1, None)))
        eigenvalues, couplings = system.diagonals()

        def rates(moment: Moment, amplitudes: np.ndarray, values: Floats, forcing: Any) -> tuple[np.ndarray, list]:
            """Without the operators themselves."""
            sources, slopes = system.sources(moment, values)
            found = system.to_modes(sources if forcing is None else sources + forcing)
            return system.with_coupling(found, amplitudes, couplings), slopes

        at_start, slopes = rates(first, state.amplitudes, state.values, system.forcing(first))
        slopes = [xp.broadcast_to(slope, state.values[:, 0, :, :1].shape).reshape(len(step), -1) for slope in slopes]
        level = xp.nan_to_num(xp.column_stack([each.min(1) + each.max(1) for each in slopes]) / 2).reshape(shape)
        held, forcing = eigenvalues * state.amplitudes, system.forcing(later)
        inverse, tolerance = _inverse(eigenvalues + level, length), xp.maximum(self.tolerance, control.ROUNDING)
        # A field that was zero so far has no scale yet, and gets one from a very short step.
        is_new = (state.peak[..., :1] == 0) & (step < 1e-3 * self.tolerance * span)[:, None, None]

        def relative(change: Floats, sizes: Floats) -> Floats:
            allowed = xp.where(is_new, np.inf, tolerance * control.scale(sizes, state.peak))
            largest = (system.sizes(change) / allowed).max((1, 2))
            return xp.where(xp.isnan(largest), np.inf, largest)

        def iterate(last: _Newton) -> _Newton:
            iteration, is_open = last.iteration + 1, last.is_open
            right = rates(later, state.amplitudes[:, :, :, :1] + last.stages[:, :, :, :1], last.values, forcing)[0]
            right += held
            right -= level * last.stages
            stages = _solved(inverse, right)
            stages = stages if xp is np and is_open.all() else xp.where(is_open.reshape(shape), stages, last.stages)
            values = state.values + system.from_modes(stages)
            sizes = system.sizes(values[:, :, -1:])
            change = relative(values - last.values, sizes)
            has_converged = last.has_converged | (is_open & control.has_converged(change, last.change, iteration))
            is_slow = last.is_slow | (is_open & (iteration > 0.7 * _MOST_ITERATIONS))
            is_open = is_open & ~has_converged & control.is_hopeful(change, last.change, iteration)
            return _Newton(iteration, stages, values, sizes, change, is_open, has_converged, is_slow)

        values, no = state.values + system.from_modes(guess), xp.zeros(len(step), bool)
        newton = _Newton(0, guess, values, state.peak, xp.full(len(step), np.inf), state.is_going, no, no)
        newton = while_loop(xp, lambda last: last.is_open.any() & (last.iteration < _MOST_ITERATIONS), iterate, newton)
        defect = _mixed(TABLEAU.start_slope[None], newton.stages) / length - at_start - held
        filtered = system.from_modes(defect / (TABLEAU.shifts[0, 0] / length - eigenvalues - level))
        return newton, xp.where(newton.has_converged, relative(filtered, newton.sizes), np.inf)


def _inverse(eigenvalues: np.ndarray, length: Floats) -> np.ndarray:
    """For each mode, the matrix from the stages' rates to their increments: (member, field, stage, stage, 1, *grid)."""
    found = _mixed(_PROJECTIONS, 1 / (_SHIFTS.reshape(-1, *(1,) * (length.ndim - 3)) / length - eigenvalues))
    found = found if np.iscomplexobj(eigenvalues) else found.real.copy()
    return found.reshape(*found.shape[:2], len(_SHIFTS), len(_SHIFTS), *found.shape[3:])


def _solved(inverse: np.ndarray, right: np.ndarray) -> Any:
    if namespace(right) is np:
        return np.einsum("bfij...,bfj...->bfi...", inverse, right)
    # XLA would make a tiny product of matrices for each mode, whereas this fuses into one loop.
    return sum(inverse[:, :, :, stage] * right[:, :, stage : stage + 1] for stage in range(len(_SHIFTS)))


def _mixed(matrix: np.ndarray, stages: np.ndarray) -> np.ndarray:
    found = matrix @ stages.reshape(*stages.shape[:3], -1)
    return found.reshape(*found.shape[:3], *stages.shape[3:])
