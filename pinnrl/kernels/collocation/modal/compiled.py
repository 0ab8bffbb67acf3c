"""The modal steps as one JAX program, which a device runs from the start to the last reading."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pinnrl.arrays import Indices
from pinnrl.kernels.collocation.modal.stepper import Outcome, State, Step, Stepping
from pinnrl.kernels.collocation.modal.structure import Semilinear
from pinnrl.kernels.collocation.modal.system import System
from pinnrl.kernels.collocation.norms import Norms
from pinnrl.kernels.collocation.readings import Readings, Sited
from pinnrl.kernels.executables import Executables
from pinnrl.kernels.operations import operations

_SIZE_RATIO = 16  # between the sizes of batch, each of which is compiled


def can_compile(structure: Semilinear) -> bool:
    given = (value for own in structure.along for along in own for *_, value in along.conditions if value)
    return all(formula.needs_only(operations()) for formula in (*structure.sources, *structure.starts, *given))


class CompiledSteps:
    """For one mesh and experiment, which it takes from the first batch."""

    def __init__(self, system: System, readings: Readings, norms: Norms) -> None:
        self._system, self._readings, self._sited = system, readings, list(readings.by_site())
        self._norms, self._run = norms, Executables(None, self._integrate)

    def integrate(
        self, device: Any, stepping: Stepping, system: System, members: Indices, values: Any, most: int
    ) -> Outcome:
        """Fills the members' rows of `values`. Places that are left over in the batch never begin."""
        count, size = len(members), most
        while size // _SIZE_RATIO >= count:
            size //= _SIZE_RATIO
        arrays = system.of(np.arange(size) % count).arrays
        budget = stepping.stops, np.float64(stepping.tolerance), np.int64(stepping.most_steps)
        outcome, found = jax.device_get(self._run(device, arrays, np.arange(size) < count, budget))
        for sited, own in zip(self._sited, found, strict=True):
            values[members[:, None], sited.probes] = own[:count]
        return Outcome._make(part[:count] for part in outcome)

    def _integrate(self, arrays: Any, is_going: Any, budget: tuple[Array, Array, Array]) -> tuple[Outcome, list[Array]]:
        system = self._system.traced(arrays, operations(), lambda value: jax.tree.map(jnp.asarray, value))
        stepping = Stepping(self._norms, *budget)
        state = stepping.begin(system)._replace(is_going=is_going)

        def advance(carry: tuple[State, Array, list[Array]]) -> tuple[State, Array, list[Array]]:
            state, step = stepping.step(system, carry[0])
            found = [self._read(*pair, carry[1], step) for pair in zip(self._sited, carry[2], strict=True)]
            return state, jnp.maximum(carry[1], step.until), found

        count, columns = len(state.values), state.peak.shape[-1]
        unread = [jnp.full((count, len(sited.probes), columns), jnp.nan) for sited in self._sited]
        start = state, jnp.full(count, -jnp.inf), unread
        state, _, found = lax.while_loop(lambda carry: carry[0].is_going.any(), advance, start)
        return state.outcome, found

    def _read(self, sited: Sited, found: Array, since: Array, step: Step) -> Array:
        at_sites = (step.series[:, sited.unknowns] * sited.weights[..., None, None]).sum(2)
        times, length = sited.times[:, None], step.length[:, None, None]
        share = (times - step.start[:, None, None]) / length
        values = self._readings.in_time(sited.jet, at_sites[:, sited.sites], share, length)
        return jnp.where((since[:, None, None] < times) & (times <= step.until[:, None, None]), values, found)
