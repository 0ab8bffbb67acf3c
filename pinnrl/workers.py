"""Tasks as they travel, and the processes on this machine that take them."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
lazy import cloudpickle
lazy from loky import ProcessPoolExecutor

from pinnrl import hardware
from pinnrl.files.cache import code_digest
from pinnrl.hardware import Hardware, HardwareError

_WORTH_STARTING, _WORTH_SENDING = 1.5e6, 2e4  # microseconds of one core
_MOST_PROCESSES = 8
# Without the last, loky would replace a worker that has grown.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

_one_thread_for_good = cache(hardware.one_thread)


@dataclass(frozen=True)
class Remote:
    """A task with the state of the process that made it. It is unpickled under that state."""

    task: bytes
    device: str
    code: str
    recursion_limit: int

    @classmethod
    def of(cls, task: Callable[[], Any], device: str) -> Remote:
        return cls(cloudpickle.dumps(task), device, code_digest(), sys.getrecursionlimit())

    def __call__(self) -> tuple[Any, set[str]]:
        """With the GPUs that it used."""
        if self.code != code_digest():
            raise HardwareError("a worker has another version of pinnrl", "install the same checkout on every worker")
        sys.setrecursionlimit(max(self.recursion_limit, sys.getrecursionlimit()))
        with hardware.using(Hardware(self.device, is_worker=True)) as used, np.errstate(all="ignore"):
            return pickle.loads(self.task)(), used.gpus_used

    def in_dask(self) -> tuple[Any, set[str]]:
        """Its tasks may overlap, so none can give BLAS its threads back."""
        _one_thread_for_good()
        return self()


class Rebuilt:
    """Travels to a worker as the arguments that made it, and is made there once for all tasks."""

    def __init__(self, *arguments: object) -> None:
        self._recipe = type(self), arguments

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self._recipe)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self._pickled,)


@lru_cache(maxsize=4)
def _rebuilt(pickled: bytes) -> Rebuilt:
    kind, arguments = pickle.loads(pickled)
    return kind(*arguments)


class Processes:
    """A thread stands by each process, and takes a task only once its process has started.

    They are loky's, since Python's own would run the user's script again.
    """

    def __init__(self) -> None:
        self._count, self._effort = min(hardware.cores(), _MOST_PROCESSES) - 1, 0.0
        self._own, self._started, self._is_stopped = threading.local(), list[Any](), False
        self._drivers = ThreadPoolExecutor(max(self._count, 1), initializer=self._start)

    def are_worth(self, effort: float) -> bool:
        self._effort += effort
        return self._count > 0 and effort > _WORTH_SENDING and self._effort > _WORTH_STARTING

    def submit(self, task: Callable[[], Any]) -> Future:
        return self._drivers.submit(self._delegate, Remote.of(task, "cpu"))

    def _start(self) -> None:
        self._own.process = None
        with suppress(OSError, RuntimeError):  # the system allows no further process, or this one is ending
            self._started.append(process := ProcessPoolExecutor(1, initializer=_prepare_a_worker, env=_ENVIRONMENT))
            ready = process.submit(int)
            # At exit, Python and loky wait for running tasks; such hooks run before that, the latest first.
            threading._register_atexit(self._stop)  # type: ignore[attr-defined]
            ready.result()
            self._own.process = process

    def _delegate(self, remote: Remote) -> Any:
        """Where a process has died, as for lack of memory, its thread does the work."""
        if self._own.process:
            with suppress(BrokenExecutor):
                return self._own.process.submit(remote).result()[0]
            self._own.process = None
        return None if self._is_stopped else remote()[0]

    def _stop(self) -> None:
        self._is_stopped = True
        while self._started:
            self._started.pop().shutdown(kill_workers=True)


processes = cache(Processes)


def _prepare_a_worker() -> None:
    def end_with(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()
    gc.set_threshold(100_000)
    import_module("pinnrl.analysis.numeric")
