"""Steps an ODE through its jumps and moving switches, and carries the sensitivities across each."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pinnrl.kernels.control import same_time
from pinnrl.kernels.job import Event, Status
from pinnrl.kernels.stepper import State, Stepper


class EventStepper(Stepper):
    def _integrate(self, state: State) -> State:
        def one(carry: tuple[State, Array, Array, Any]) -> tuple[State, Array, Array, Any]:
            state, seen, flags, index = carry
            row = self.job.events[index]
            event, before = Event(row[0], row[1], row[2] > 0, row[3:]), self._with(flags, row[0])
            state = Stepper._integrate(before, state)
            flags = jnp.where(np.arange(len(flags)) + len(self.rates.jumping) == event.owner, 1.0, flags)
            y, seen = before._across(self._with(flags, event.time), event, state.y[0], seen)
            status = jnp.where(jnp.isnan(event.time), int(Status.STALLED), state.status)
            state = state._replace(y=y[None], last_step=0.0, peak=jnp.maximum(state.peak, abs(y)), status=status)
            return state, seen, flags, index + 1

        start = state, state.y[0], jnp.full(len(self.rates.flags), -1.0), 0
        return lax.while_loop(lambda c: (c[0].t < self.end) & (c[0].status == Status.SOLVED), one, start)[0]

    def _with(self, flags: Array, next_event: Array) -> EventStepper:
        other = copy.copy(self)
        other.known, other.next_event = {**self.known, **dict(zip(self.rates.flags, flags, strict=True))}, next_event
        return other

    def _across(self, after: EventStepper, event: Event, y: Array, seen: Array) -> tuple[Array, Array]:
        """The state after an event, and that which its jump saw. Between the two drifts, slopes move with the time."""
        time = event.time + same_time(self.start, self.end)
        slopes = jnp.pad(event.slopes, (1, 0))[:, None]

        def drift(stepper: EventStepper, y: Array) -> Array:
            return jnp.where(slopes == 0, 0.0, slopes * self.rates(stepper._element(0, time), time, y[0], self.theta))

        def change(t: Array, y: Array, theta: Array) -> Array:
            return self.rates.change_by_jump(self._element(0, time), t, y, theta, event.owner)

        y = y + drift(self, y)
        seen = jnp.where(event.is_joined, seen, y)
        if len(self.rates.jumping):
            value, slope = jax.linearize(change, event.time, seen[0], self.theta)
            y = y + jnp.concatenate([value[None], jax.vmap(slope)(event.slopes, seen[1:], np.eye(len(self.theta)))])
        return y - drift(after, y), seen
