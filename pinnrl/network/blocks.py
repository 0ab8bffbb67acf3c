"""Points in blocks of a few sizes, on the device that trains."""

from functools import cached_property
from typing import Any

import numpy as np
from jax import Array

from pinnrl import hardware
from pinnrl.arrays import Floats, power_of_two
from pinnrl.kernels.executables import cpu, on_device

BLOCK = 256


def training_gpu(effort: float | None) -> Any:
    """`effort` is that of the whole training, or None if it is bound to the CPU."""
    if gpu := effort is not None and hardware.gpu_for(effort):
        hardware.note_use(gpu)
    return gpu or None


class Blocks:
    """Of an array (derivative, point, feature). Small ones fit the CPU's cache; a GPU takes one large one."""

    def __init__(self, array: Floats, effort: float | None = None) -> None:
        self._array, self._effort, self.gpu = array, effort, training_gpu(effort)
        self.device, self._size = (self.gpu, max(power_of_two(array.shape[1]), BLOCK)) if self.gpu else (cpu(), BLOCK)

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self._array, self._effort)

    @cached_property
    def placed(self) -> list[Array]:
        return on_device(self.alike(self._array), self.device)

    def alike(self, array: Floats) -> list[Floats]:
        padded = np.pad(array, [(0, 0), (0, -array.shape[1] % self._size), (0, 0)])
        return np.split(padded, padded.shape[1] // self._size, axis=1)


class Traced:
    """The one block of a program that is being traced."""

    gpu = device = None

    def __init__(self, array: Array) -> None:
        self.placed = [array]

    def alike(self, array: Any) -> list[Any]:
        return [array]
