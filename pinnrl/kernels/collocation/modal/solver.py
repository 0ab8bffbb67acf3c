"""Cuts a batch into parts that suit the processor's cache or a GPU's memory, and steps each."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from pinnrl import hardware
from pinnrl.arrays import Floats, Indices, distinct_rows, power_of_two
from pinnrl.kernels.collocation.layout import Layout
from pinnrl.kernels.collocation.mesh import Line
from pinnrl.kernels.collocation.modal.operators import Operator
from pinnrl.kernels.collocation.modal.stepper import Stepping
from pinnrl.kernels.collocation.modal.structure import Along, Semilinear
from pinnrl.kernels.collocation.modal.system import System
from pinnrl.kernels.collocation.readings import Readings
from pinnrl.kernels.job import Status
lazy from pinnrl.kernels.collocation.modal.compiled import CompiledSteps, can_compile

_ENTRIES_AT_ONCE = 12_000  # unknowns times columns
_BYTES_AN_ENTRY = 2000  # on a GPU: every stage of every array, which may be complex
_ENTRIES_ON_A_GPU = 2**24  # enough to keep one busy
_MOST_KEPT = 64


@dataclass(frozen=True)
class Experiment:
    """On one mesh. The key is equal wherever the covariates and the mesh are."""

    key: Hashable
    layout: Layout
    lines: Mapping[sp.Symbol, Line]
    known: Mapping[sp.Symbol, Any]
    readings: Readings
    stepping: Stepping


@dataclass
class _Kept:
    """For one experiment on one mesh."""

    operators: dict[Along, Operator] = field(default_factory=dict)
    program: Any = None


class ModalSolver:
    def __init__(self, structure: Semilinear, parameters: Sequence[sp.Symbol]) -> None:
        self._structure, self._parameters = structure, parameters
        self._kept = lru_cache(maxsize=_MOST_KEPT)(lambda key: _Kept())

    def gpu_for(self, effort: float) -> Any:
        gpu = hardware.gpu_for(effort)
        return gpu if gpu and can_compile(self._structure) else None

    def solve(self, experiment: Experiment, points: Floats, members: Indices, gpu: Any) -> Iterator[tuple[int, Any]]:
        """The outcomes of the members whose operators have sound eigenvectors."""
        if gpu:
            yield from self._on_a_gpu(experiment, points, members, gpu)
            return
        entries = len(members) * experiment.layout.size * (1 + len(self._parameters))
        for part in np.array_split(members, max(1, min(len(members), entries // _ENTRIES_AT_ONCE))):
            for own, system in self._systems(experiment, points, part):
                found = experiment.stepping.integrate(system, own, experiment.readings)
                yield from zip(own, zip(*found, strict=True), strict=True)

    def _on_a_gpu(self, experiment: Experiment, points: Floats, members: Indices, gpu: Any) -> Iterator[Any]:
        """A derivative that needs its limit stalls there, so members that stall are left to the general solver."""
        hardware.note_use(gpu)
        values, stepping = experiment.readings.values, experiment.stepping
        entries, kept = (experiment.layout.size + values.shape[1]) * values.shape[2], self._kept(experiment.key)
        most = power_of_two(min(hardware.gpu_bytes(gpu) // _BYTES_AN_ENTRY, _ENTRIES_ON_A_GPU) // entries // 2 + 1)
        for part in np.split(members, range(most, len(members), most)):
            for own, system in self._systems(experiment, points, part):
                kept.program = kept.program or CompiledSteps(system, experiment.readings, stepping.norms)
                found = kept.program.integrate(gpu, stepping, system, own, values, most)
                outcomes = zip(own, zip(*found, strict=True), strict=True)
                yield from (pair for pair in outcomes if pair[1][0] != Status.STALLED)

    def _systems(self, experiment: Experiment, points: Floats, members: Indices) -> Iterator[tuple[Indices, System]]:
        """A member that fails, or that needs complex numbers, must not change how the others are computed."""
        layout, lines, known = experiment.layout, experiment.lines, experiment.known
        fixed = self._kept(experiment.key).operators
        try:
            system = System(self._structure, layout, lines, known, self._parameters, points[members], fixed)
            kinds = distinct_rows(system.oscillations.astype(float))[1]
        except np.linalg.LinAlgError:
            if len(members) == 1:
                return
            kinds = np.arange(len(members)) % 2
        if kinds.any():
            for kind in range(kinds.max() + 1):
                yield from self._systems(experiment, points, members[kinds == kind])
            return
        span = system.time.upper - system.time.lower
        if len(sound := np.flatnonzero(system.rounding * span < 1e-3 * experiment.stepping.tolerance)):
            yield members[sound], system.of(sound)
