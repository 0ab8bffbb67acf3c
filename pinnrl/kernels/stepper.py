"""Adaptive Radau IIA steps for the state and all its sensitivities, which share one factorisation.

Radau IIA is stiffly accurate, needs no consistent start for boundary values, and has its collocation polynomial for
output between steps. Every loop runs over a count given at run time, so refining the mesh compiles nothing.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array, lax

from pinnrl.kernels import chain
from pinnrl.kernels.control import DECAY_FLOOR, MOST_GROWTH, SENSITIVITY_FLOOR, same_time
from pinnrl.kernels.job import Job, Setting, Status
from pinnrl.kernels.rates import Element, Rates, mix
from pinnrl.kernels.tableau import Tableau, radau

_MOST_ITERATIONS = 8
_NEWTON_TOLERANCE = 0.1  # of the step's tolerance
_DIVERGED = 1e300
_MOST_BACKWARD = 5e-3  # the share of negative diffusivity that undershoots may explain


def _get(stack: Array, index: Any) -> Array:
    return lax.dynamic_index_in_dim(stack, index, keepdims=False, allow_negative_indices=False)


def _put(stack: Array, index: Any, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(stack, value, index, 0, allow_negative_indices=False)


class _Newton(NamedTuple):
    stages: Array  # (element, stage, column, unknown): increments over y
    partial: Array
    iterations: Any
    change: Any  # these two in units of the tolerance
    error: Any
    contraction: Any
    size: Array  # (column, field)


class State(NamedTuple):
    y: Array  # (element, column, unknown); column 0 is the state, the others its sensitivities
    stages: Array
    last_stages: Array
    factors: Array
    partial: Array
    probed: Array
    roughness: Array
    t: Any = 0.0
    wanted_step: Any = 0.0
    last_step: Any = 0.0  # of `last_stages`; zero where they are no guide
    peak: Any = None
    diffusion: Any = None  # (negative part or magnitude, field), summed over space and time
    probe: Any = 0
    stop: Any = 1
    steps: Any = 0
    status: Any = int(Status.SOLVED)


def tableau_of(rates: Rates) -> Tableau:
    """An ODE's steps are cheap and its tolerances tight, which favours the higher order."""
    return radau(3 if rates.nodes > 1 else 5)


def workspace(rates: Rates, elements: int, columns: int, probes: int, roughnesses: int) -> State:
    """One serves many jobs in turn."""
    tableau, unknowns = tableau_of(rates), rates.nodes * rates.fields
    stages, systems = jnp.zeros((elements, len(tableau.nodes), columns, unknowns)), tableau.shifts.shape
    return State(
        y=stages[:, 0],
        stages=stages,
        last_stages=stages,
        factors=jnp.zeros((elements, *systems, unknowns, unknowns)),
        partial=jnp.zeros((elements, *systems, columns, unknowns)),
        probed=jnp.zeros((probes, columns, rates.fields)),
        roughness=jnp.zeros(roughnesses),
    )


class Stepper:
    """The job's rows begin at `first_element` in the initial values and the roughness, and at `first_row` in probed."""

    def __init__(
        self,
        rates: Rates,
        setting: Setting,
        job: Job,
        known: Mapping[sp.Symbol, Any],
        first_element: Any,
        first_row: Any,
    ) -> None:
        self.rates, self.setting, self.job, self.known = rates, setting, job, known
        self.theta, self.first_element, self.first_row = job.point, first_element, first_row
        self.has_space, self.tableau = rates.nodes > 1, tableau_of(rates)
        self.count = setting.counts[0] if self.has_space else 1
        self.shared = rates.fields if self.has_space else 0
        self.start, self.end = setting.stops[0], job.end
        self.next_event: Any = np.inf
        self.length = _get(setting.edges, self.count) - setting.edges[0]
        self.degrees = np.arange(1, len(self.tableau.nodes) + 1)

    def solve(self, initial: Array, space: State) -> tuple[State, Array]:
        """The workspace with this job's rows filled, and the job's summary."""

        def load(e: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            y, last_stages, largest = carry
            own = _get(initial, self.first_element + e)
            return (
                _put(y, e, own),
                _put(last_stages, e, jnp.zeros(last_stages.shape[1:])),
                jnp.maximum(largest, abs(own)),
            )

        y, last_stages, largest = lax.fori_loop(
            0, self.count, load, (space.y, space.last_stages, jnp.zeros(initial.shape[1:]))
        )
        peak = self._by_field(largest).max(1)
        state = space._replace(
            y=y,
            last_stages=last_stages,
            t=self.start,
            wanted_step=(self.end - self.start) / 20,
            peak=_put(peak, 0, jnp.where(peak[0] == 0, self.setting.sizes, peak[0])),
            diffusion=jnp.zeros((2, self.rates.fields)),
        )
        state = self._integrate(state)
        ran_backward = (state.diffusion[0] > _MOST_BACKWARD * state.diffusion[1]).any()
        status = jnp.where(ran_backward, int(Status.BACKWARD), state.status)
        return State(*state[: State._fields.index("t")]), jnp.array([status, state.t, state.steps, state.probe])

    def _integrate(self, state: State) -> State:
        """To the end, or to the next event."""
        until = jnp.minimum(self.end, self.next_event)
        return lax.while_loop(lambda s: (s.t < until) & (s.status == Status.SOLVED), self._attempt, state)

    def _attempt(self, state: State) -> State:
        fixed = jnp.where(state.stop < self.job.stops, _get(self.setting.stops, state.stop), self.end)
        stop = jnp.minimum(fixed, self.next_event)
        arrives = 1.1 * state.wanted_step >= stop - state.t
        t_new = jnp.where(arrives, stop, state.t + jnp.minimum(state.wanted_step, (stop - state.t) / 2))
        h = t_new - state.t
        stages, factors = self._prepare(state, h)
        newton = self._iterate(state._replace(stages=stages, factors=factors), h)
        converged = _has_converged(newton)
        accepted = converged & (newton.error <= 1)
        state = state._replace(stages=newton.stages, factors=factors, partial=newton.partial)
        state = self._advance(state, h, t_new, accepted, newton.size)
        growth = jnp.clip(0.9 * newton.error ** (-1 / (len(self.degrees) + 1)), 0.1, MOST_GROWTH)
        growth = jnp.minimum(growth, jnp.where(newton.iterations > 5, 1.0, MOST_GROWTH))
        wanted = h * jnp.where(converged & jnp.isfinite(growth), growth, 0.3)
        # A step cut short by a stop says nothing against the longer one.
        wanted = jnp.where(accepted & arrives & (growth > 1), jnp.maximum(wanted, state.wanted_step), wanted)
        shortest = jnp.maximum(1e-14 * jnp.abs(state.t), 1e-40 * (self.end - self.start))
        status = jnp.where(state.steps >= self.setting.counts[1], int(Status.OVER_BUDGET), int(Status.SOLVED))
        status = jnp.where(wanted < shortest, int(Status.STALLED), status)
        status = jnp.where((2 * state.diffusion[0] > state.diffusion[1]).any(), int(Status.BACKWARD), status)
        return state._replace(
            t=jnp.where(accepted, t_new, state.t),
            wanted_step=wanted,
            last_step=jnp.where(accepted, h, jnp.where(converged, state.last_step, 0.0)),
            peak=jnp.where(accepted, jnp.maximum(state.peak, newton.size), state.peak),
            stop=state.stop + (accepted & arrives & (stop == fixed)),
            steps=state.steps + 1,
            status=status,
        )

    def _prepare(self, state: State, h: Array) -> tuple[Array, Array]:
        """Guesses the stages by extending the last step, and factors Newton's matrix at the middle one."""
        tableau, identity = self.tableau, np.eye(state.y.shape[-1])
        reach = 1 + tableau.nodes[:, None] * h / state.last_step
        is_guide = h <= 1.2 * MOST_GROWTH * state.last_step
        extension = jnp.where(is_guide, mix(_powers(reach, len(self.degrees)) - 1, jnp.asarray(tableau.powers)), 0.0)
        middle = len(self.degrees) // 2

        def prepare(e: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            stages, factors, incoming = carry
            element, guess = self._element(e, state.t + h / 2), mix(extension, _get(state.last_stages, e))
            _, slope = jax.linearize(
                lambda y: self.rates(element, state.t + h * tableau.nodes[middle], y, self.theta),
                _get(state.y, e)[0] + guess[middle, 0],
            )
            matrix = self.rates.inertia(element) / h * identity * tableau.shifts[..., None, None]
            matrix -= np.array([1.0, 0.0])[:, None, None, None] * jax.vmap(slope)(identity)
            factored, outgoing = chain.factor(matrix, incoming, element.is_last)
            return _put(stages, e, guess), _put(factors, e, factored), outgoing

        nothing = jnp.zeros((*tableau.shifts.shape, self.shared, self.shared))
        return lax.fori_loop(0, self.count, prepare, (state.stages, state.factors, nothing))[:2]

    def _iterate(self, state: State, h: Array) -> _Newton:
        def goes_on(newton: _Newton) -> Array:
            # The sensitivities trail the state by an iteration, so they may grow in the second.
            is_hopeful = (newton.change < _DIVERGED) & ((newton.iterations < 3) | (newton.contraction < 0.9))
            return ~_has_converged(newton) & is_hopeful & (newton.iterations < _MOST_ITERATIONS)

        def iterate(newton: _Newton) -> _Newton:
            partial = self._sweep_forward(state, newton, h)
            stages, changes, errors, size = self._sweep_backward(state, newton.stages, partial)
            # A field that was zero so far has no scale yet, and gets one from a very short step.
            is_new = (state.peak[0] == 0) & (h < 1e-3 * self.setting.tolerance * (self.end - self.start))
            allowed = jnp.where(is_new, jnp.inf, self.setting.tolerance * self._scale(size, state.peak))

            def norm(squares: Array) -> Array:
                ratios = jnp.sqrt(self._by_field(squares).sum(1) / self.length) / allowed
                return jnp.where(jnp.isfinite(ratios), ratios, _DIVERGED).max()

            change = norm(changes / len(self.degrees))
            return _Newton(stages, partial, newton.iterations + 1, change, norm(errors), change / newton.change, size)

        first = _Newton(state.stages, state.partial, 0, _DIVERGED / 2, 0.0, 0.0, state.peak)
        return lax.while_loop(goes_on, iterate, first)

    def _sweep_forward(self, state: State, newton: _Newton, h: Array) -> Array:
        tableau, systems = self.tableau, self.tableau.shifts.shape
        # The first system is real, so its imaginary half is free to filter the error estimate: the defect at the start.
        of_rates, of_stages = np.pad(tableau.to_systems, [(0, 0), (0, 0), (1, 0)]), tableau.to_systems @ tableau.rates
        of_rates[1, 0, 0], of_stages[1, 0] = 1, tableau.start_slope
        times = state.t + h * np.r_[1e-13, tableau.nodes]  # a hair after the start, where 1/sqrt(t) has a value

        def eliminate(e: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            partial, incoming = carry
            element, stages = self._element(e, state.t + h / 2), _get(newton.stages, e)
            values = _get(state.y, e) + jnp.pad(stages, [(1, 0), (0, 0), (0, 0)])
            rates = jax.vmap(lambda t, y: self._with_sensitivities(element, t, y))(times, values)
            rates = lax.optimization_barrier(rates)
            defect = mix(np.concatenate(of_rates), rates)
            defect -= self.rates.inertia(element) / h * mix(np.concatenate(of_stages), stages)
            defect = defect.reshape(*systems, *stages.shape[1:])
            solved, outgoing = chain.forward(_get(state.factors, e), defect, incoming, element.is_last)
            return _put(partial, e, solved), outgoing

        nothing = jnp.zeros((*systems, state.y.shape[1], self.shared))
        return lax.fori_loop(0, self.count, eliminate, (newton.partial, nothing))[0]

    def _sweep_backward(self, state: State, stages: Array, partial: Array) -> tuple[Array, Array, Array, Array]:
        """The improved stages, the squares of their change and of the error, and the largest values."""
        recombine = self.tableau.from_systems.reshape(len(self.degrees), -1)

        def substitute(k: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            stages, neighbour, changes, errors, size = carry
            e = self.count - 1 - k
            solved = chain.backward(_get(state.factors, e), _get(partial, e), neighbour, k == 0)
            change = mix(recombine, solved.reshape(-1, *solved.shape[2:]))
            stages = _put(stages, e, _get(stages, e) + change)
            mass = self.rates.mass(self._element(e, state.t))
            size = jnp.maximum(size, jnp.abs(_get(state.y, e) + _get(stages, e)[-1]))
            changes, errors = changes + mass * (change**2).sum(0), errors + mass * solved[1, 0] ** 2
            return stages, solved[..., : self.shared], changes, errors, size

        zero = jnp.zeros(state.y.shape[1:])
        start = (stages, jnp.zeros((*partial.shape[1:-1], self.shared)), zero, zero, zero)
        stages, _, changes, errors, size = lax.fori_loop(0, self.count, substitute, start)
        return stages, changes, errors, self._by_field(size).max(1)

    def _advance(self, state: State, h: Array, t_new: Array, accepted: Array, size: Array) -> State:
        """If the step is accepted, moves `y` to its end and reads the probes that it passed."""
        setting, scale, first = self.setting, self._scale(size, state.peak), self.job.first_probe
        # An error counts by how much of the way to the next probe it lasts.
        share = h / jnp.maximum(_get(setting.times, first + state.probe) - self.start, h)

        def move(e: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            y, last_stages, roughness, diffusion = carry
            stages, element = _get(state.stages, e), self._element(e, state.t + h / 2)
            y, width = _put(y, e, _get(y, e) + stages[-1]), element.right - element.left
            if self.has_space:
                tail = (self.rates.unresolved(_get(y, e)) / jnp.maximum(scale, 1e-150) ** 2).max()
                row = self.first_element + e
                roughness = _put(roughness, row, _get(roughness, row) + share * width * tail)
            if self.rates.can_run_backward:
                local = self.rates.diffusivities(element, t_new, _get(y, e)[0], self.theta)
                diffusion += h * width * jnp.stack([jnp.maximum(-local, 0), jnp.abs(local)]).sum(1)
            return y, _put(last_stages, e, stages), roughness, diffusion

        carry = (state.y, state.last_stages, state.roughness, state.diffusion)
        y, last_stages, roughness, diffusion = lax.fori_loop(0, jnp.where(accepted, self.count, 0), move, carry)

        until = jnp.minimum(t_new, self.next_event - same_time(self.start, self.end))

        def is_passed(carry: tuple[Array, Array]) -> Array:
            return accepted & (carry[1] < self.job.probes) & (_get(setting.times, first + carry[1]) <= until)

        def read(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            probed, probe = carry
            site, fraction = _get(setting.sites, first + probe), (_get(setting.times, first + probe) - state.t) / h
            e, weights = _get(setting.elements, site), _get(setting.weights, site)
            back = mix(self.tableau.powers.T, _powers(jnp.maximum(fraction, 0)[None], len(self.degrees)) - 1)
            nodal = self._by_field(_get(y, e) + mix(back[None], _get(last_stages, e))[0])
            return _put(probed, self.first_row + probe, (nodal * weights[:, None]).sum(1)), probe + 1

        probed, probe = lax.while_loop(is_passed, read, (state.probed, state.probe))
        return state._replace(
            y=y, last_stages=last_stages, roughness=roughness, diffusion=diffusion, probed=probed, probe=probe
        )

    def _with_sensitivities(self, element: Element, t: Array, y: Array) -> Array:
        rates, slope = jax.linearize(lambda y, theta: self.rates(element, t, y, theta), y[0], self.theta)
        if self.rates.has_functions:  # XLA would evaluate each anew for each column
            slope = lax.optimization_barrier(slope)
        return jnp.concatenate([rates[None], jax.vmap(slope)(y[1:], np.eye(len(self.theta)))])

    def _scale(self, size: Array, peak: Array) -> Array:
        scale = size + DECAY_FLOOR * peak
        return scale + SENSITIVITY_FLOOR * scale[0] * jnp.pad(1 / self.job.scales, (1, 0))[:, None] + 1e-290

    def _by_field(self, values: Array) -> Array:
        return values.reshape(-1, self.rates.nodes, self.rates.fields)

    def _element(self, e: Any, middle_time: Array) -> Element:
        left, right = _get(self.setting.edges, e), _get(self.setting.edges, e + 1)
        is_last = e == self.count - 1 if self.has_space else jnp.array(True)
        return Element(left, right, e == 0, is_last, middle_time, self.known)


def _powers(base: Array, highest: int) -> Array:
    return jnp.concatenate([base**degree for degree in range(1, highest + 1)], axis=-1)


def _has_converged(newton: _Newton) -> Array:
    is_contracting = (newton.iterations > 1) & (newton.contraction < 0.7)
    return (newton.change <= _NEWTON_TOLERANCE) & (is_contracting | (newton.change < 1e-3))
