"""Where a run computes. It is set once around the run, since every layer would otherwise have to pass it on."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

lazy import jax
lazy from threadpoolctl import ThreadpoolController

lazy from pinnrl.cluster import connected

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX would take most of a GPU that is shared

DEVICES = ("auto", "cpu", "gpu")
_WORTH_A_GPU = 1.5e7  # microseconds on one core; starting a GPU and compiling for it take about as long


class HardwareError(Exception):
    """The device or the cluster that was asked for cannot be used."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)

    def __str__(self) -> str:
        return "error: {}\n  = fix: {}".format(*self.args)


@dataclass(frozen=True)
class Hardware:
    device: str = "auto"
    cluster: Any = None
    is_worker: bool = False  # whose tasks are not spread any further
    gpus_used: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise ValueError(f"the device must be one of {', '.join(DEVICES)}")

    @property
    def description(self) -> str:
        return " and ".join(["CPU", *sorted(self.gpus_used)])


_current: ContextVar[Hardware | None] = ContextVar("hardware", default=None)


def current() -> Hardware:
    return _current.get() or Hardware()


@contextmanager
def using(hardware: Hardware) -> Iterator[Hardware]:
    token = _current.set(hardware)
    try:
        yield hardware
    finally:
        _current.reset(token)


@contextmanager
def chosen(device: str, scheduler: str | None, say: Callable[[str], object]) -> Iterator[Hardware]:
    """Refuses at once what cannot be had."""
    with ExitStack() as stack:
        hardware = stack.enter_context(using(Hardware(device)))
        gpu_for(0)
        if scheduler is not None:
            hardware = stack.enter_context(using(Hardware(device, stack.enter_context(connected(scheduler, say)))))
        yield hardware


def cores() -> int:
    return os.process_cpu_count() or 1


def one_thread() -> AbstractContextManager[object]:
    """For BLAS. Its idle threads spin on the cores that ours need, and their number changes the rounding."""
    return _blas().limit(limits=1)


@cache
def _blas() -> Any:
    import_module("scipy.linalg")  # it has a BLAS of its own
    return ThreadpoolController().select(user_api="blas")


def gpu_for(effort: float) -> Any:
    """The JAX device for a batch that takes one core about so many microseconds, or None for the CPU."""
    device = current().device
    if device == "cpu" or (device == "auto" and effort < _WORTH_A_GPU):
        return None
    if (gpu := find_gpu()) is None and device == "gpu":
        fix = 'check the driver with `nvidia-smi` and run `pip install ".[cuda]"` in the checkout, or leave it out'
        raise HardwareError("`--device gpu` was asked for, but JAX finds no GPU", fix)
    return gpu


def note_use(gpu: Any) -> None:
    current().gpus_used.add(gpu.device_kind)


def gpu_bytes(gpu: Any) -> int:
    """What one batch may take."""
    return (gpu.memory_stats() or {}).get("bytes_limit", 2**31) // 2


@cache
def find_gpu() -> Any:
    if find_spec("jax_plugins"):  # without one there is none, which saves importing JAX
        with suppress(RuntimeError):
            return jax.devices("gpu")[0]
    return None
