"""The solver of a model, compiled for many jobs at a call: in turn on the CPU, and side by side on a GPU."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array, lax
from jax.experimental.scheduling_groups import xla_metadata_call

from pinnrl.arrays import Floats, power_of_two
from pinnrl.kernels.events import EventStepper
from pinnrl.kernels.executables import Executables, one_core
from pinnrl.kernels.job import Job, Outcome, Setting
from pinnrl.kernels.packing import element_capacity, length_class, padded
from pinnrl.kernels.rates import Rates
from pinnrl.kernels.stepper import State, Stepper, workspace
from pinnrl.model.fingerprint import structure_of
from pinnrl.model.problem import Evolution

Symbols = tuple[sp.Symbol, ...]

_MOST_JOBS = 256
_USUAL_ENTRIES = 2**15  # of the arrays that each call fills, however little it does
_LEAST_ON_A_GPU = 16
# XLA aborts on a "small call" that holds another, which it makes of each small loop, or that calls the YNNPACK library,
# to which it hands the larger reductions. It would also write out every term of a sum of over 32.
_NATIVE = {
    "xla_disable_hlo_passes": "small-while-loop-hoisting,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
}


class Kernel:
    def __init__(self, evolution: Evolution, parameters: Symbols, covariates: Symbols, records: Symbols) -> None:
        self._rates, self._covariates, self._records = Rates(evolution, parameters), covariates, records
        self._columns, self._unknowns = 1 + len(parameters), self._rates.nodes * self._rates.fields
        ends = [part for end in evolution.ends for part in (end.constraints, end.fluxes)]
        axes = [axis.symbol for axis in (evolution.time, evolution.space) if axis]
        names = parameters, covariates, records, axes, evolution.fields, self._rates.flags
        jumps = [(jump.state, jump.value) for jump in evolution.jumps]
        structure = structure_of([*names, evolution.sources, evolution.fluxes, *ends, *jumps])
        self._key = structure, evolution.space and evolution.space.curvature
        self._executables = dict[object, Executables]()

    def room(self, elements: int, probes: int, width: int) -> tuple[int, int]:
        """The jobs, each so wide, and the probes that one call on the CPU holds, if none has more probes than these."""
        rows = power_of_two(max(_USUAL_ENTRIES // (self._columns * self._rates.fields), 32))
        jobs = element_capacity(elements) // elements if elements else min(rows, max(_USUAL_ENTRIES // width, 1))
        return min(jobs, _MOST_JOBS), length_class(probes, rows)

    def bytes_of_a_job(self, elements: int, probes: int, width: int) -> int:
        """On a GPU, where each loop keeps copies of its state."""
        per_element = self._unknowns * (17 * self._columns + 6 * self._unknowns)
        of_probes = power_of_two(probes) * self._columns * self._unknowns
        return 8 * 8 * (power_of_two(elements or 1) * per_element + of_probes + width)

    def in_turn(self, setting: Setting, jobs: Floats, initial: Floats, rows: int) -> Outcome:
        count, elements = initial.shape[:2]
        most = _MOST_JOBS if self._rates.nodes > 1 else self.room(0, 1, jobs.shape[1])[0]
        capacity = element_capacity(elements) if self._rates.nodes > 1 else most
        starts = padded(initial.reshape(-1, *initial.shape[2:]), capacity)
        run = self._compiled(self._in_turn, rows, _NATIVE)
        found = run(one_core(), setting, padded(jobs, most), starts, np.array(count))[0]
        probed, roughness, summary = map(np.asarray, found)
        return Outcome(probed[: int(jobs[:, 3].sum())], roughness[: count * elements], summary[:count])

    def side_by_side(
        self, gpu: Any, setting: Setting, jobs: Floats, initial: Floats, probes: int, most: int
    ) -> Outcome:
        """Places that are left over repeat the first job."""
        count, elements = initial.shape[:2]
        filled = np.r_[np.arange(count), np.zeros(max(power_of_two(count), min(_LEAST_ON_A_GPU, most)) - count, int)]
        starts = np.pad(initial[filled], [(0, 0), (0, power_of_two(elements) - elements), (0, 0), (0, 0)])
        found = self._compiled(self._side_by_side, power_of_two(probes))(gpu, setting, jobs[filled], starts)
        probed, roughness, summary = (np.asarray(part)[:count] for part in found)
        return Outcome(probed[np.arange(probed.shape[1]) < jobs[:, 3:4]], roughness[:, :elements].ravel(), summary)

    def _compiled(self, function: Callable[..., Any], rows: int, options: dict[str, str] | None = None) -> Executables:
        if (name := (function.__name__, rows)) not in self._executables:
            self._executables.setdefault(name, Executables((name, self._key), partial(function, rows), options))
        return self._executables[name]

    def _stepper(self, setting: Setting, row: Array, first_element: Any, first_row: Any) -> Stepper:
        job = Job.unpacked(row, len(self._covariates), self._columns - 1)
        known = dict(zip((*self._covariates, *self._records), (*job.covariates, *setting.records), strict=True))
        kind = EventStepper if len(job.events) else Stepper
        return kind(self._rates, setting, job, known, first_element, first_row)

    def _in_turn(self, rows: int, *arguments: Any) -> tuple[Outcome, Any]:
        """As one native function, an XLA "small call": three times faster than XLA's op-by-op runtime."""

        def run(setting: Setting, jobs: Array, initial: Array, count: Array) -> tuple[Outcome, Any]:
            def solve(index: Array, carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
                space, summary, first_row = carry
                stepper = self._stepper(setting, jobs[index], index * setting.counts[0], first_row)
                space, own = stepper.solve(initial, space)
                return space, lax.dynamic_update_index_in_dim(summary, own, index, 0), first_row + stepper.job.probes

            elements = len(initial) if self._rates.nodes > 1 else 1
            start = workspace(self._rates, elements, self._columns, rows, len(initial)), jnp.zeros((len(jobs), 4)), 0
            space, summary, _ = lax.fori_loop(0, count, solve, start)
            # XLA also aborts if an argument is ignored.
            used = sum(leaf.ravel()[0] for leaf in jax.tree.leaves((setting, initial)) if leaf.size)
            return Outcome(space.probed, space.roughness, summary), used

        return xla_metadata_call(run, xla_cpu_small_call="true", inlineable="false")(*arguments)

    def _side_by_side(self, rows: int, setting: Setting, jobs: Array, initial: Array) -> Outcome:
        def solve(job: Array, own: Array) -> Outcome:
            space = workspace(self._rates, len(own), self._columns, rows, len(own))
            space, summary = self._stepper(setting, job, 0, 0).solve(own, space)
            return Outcome(space.probed, space.roughness, summary)

        return jax.vmap(solve)(jobs, initial)


kernel = lru_cache(maxsize=16)(Kernel)
