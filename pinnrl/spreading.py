"""Runs independent tasks in this process, on the other cores, or on a Dask cluster.

A task is a function of its arguments alone, and callers cut work into tasks by the problem and never by the machine. So
it does not matter where one runs, and results stay the same.
"""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np
lazy import cloudpickle
lazy from loky import ProcessPoolExecutor
lazy from threadpoolctl import ThreadpoolController

from pinnrl import hardware
from pinnrl.files.cache import code_digest
from pinnrl.hardware import Hardware, HardwareError

# In microseconds of one core, like every effort.
_WORTH_STARTING, _WORTH_SENDING, _WORTH_A_THREAD = 1.5e6, 2e4, 1e3
_MOST_PROCESSES = 8


def spread[T](tasks: Sequence[Callable[[], T]], effort: float, gpu: object = None) -> Iterator[T]:
    """Their results in order, from the cluster if there is one. `effort` is that of them all.

    Tasks that would use a `gpu` take turns on it.
    """
    if (here := hardware.current()).cluster:
        remotes = [partial(_in_a_dask_worker, _Remote.of(task, here.device)) for task in tasks]
        return _noting(here.cluster.run(remotes), here)
    if gpu:
        return (task() for task in tasks)
    return on_processes(tasks) if len(tasks) > 1 and is_shared(effort) else map(_here, tasks)


def _noting[T](outcomes: Iterable[tuple[T, set[str]]], here: Hardware) -> Iterator[T]:
    for result, gpus in outcomes:
        here.gpus_used.update(gpus)
        yield result


def is_shared(effort: float) -> bool:
    """Whether work is worth other processes: it must be long, and the run must have been long enough to start them."""
    return not hardware.current().is_worker and _processes().are_worth(effort)


def on_processes[T](tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
    """For work that holds Python's lock. This process works too, and does it all while the others start."""
    # The first is kept, since a task that has been handed over cannot be taken back.
    return _shared(tasks, [Future(), *(_processes().submit(_Remote.of(task, "cpu")) for task in tasks[1:])], _here)


def _here[T](task: Callable[[], T]) -> T:
    with hardware.using(replace(hardware.current(), device="cpu", cluster=None)):
        return task()


def on_threads[T](tasks: Sequence[Callable[[], T]], effort: float) -> list[T]:
    """For work in compiled code."""
    if len(tasks) < 2 or effort < _WORTH_A_THREAD or hardware.cores() < 2:
        return [task() for task in tasks]
    futures: list[Future] = [Future(), *(_threads().submit(copy_context().run, task) for task in tasks[1:])]
    return list(_shared(tasks, futures, lambda task: task()))


def _shared[T](tasks: Sequence[Callable[[], T]], futures: list[Future], run: Callable[..., T]) -> Iterator[T]:
    """Runs each task that nobody else has begun. The first failure in their order is the one that is raised."""
    waiting: deque[Future] = deque()
    try:
        for task, future in zip(tasks, futures, strict=True):
            if future.cancel():
                future = Future()
                try:
                    future.set_result(run(task))
                except Exception as failure:
                    future.set_exception(failure)
            waiting.append(future)
            if future.done() and future.exception():
                break
            while waiting and waiting[0].done():
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
    finally:
        for future in futures:
            future.cancel()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(hardware.cores() - 1)


@dataclass(frozen=True)
class _Remote[T]:
    """A task with the state of the process that made it."""

    task: Callable[[], T]
    device: str
    code: str
    recursion_limit: int

    @classmethod
    def of(cls, task: Callable[[], T], device: str) -> _Remote[T]:
        return cls(task, device, code_digest(), sys.getrecursionlimit())

    def __call__(self) -> tuple[T, set[str]]:
        if self.code != code_digest():
            raise HardwareError("a worker has another version of pinnrl", "install the same checkout on every worker")
        sys.setrecursionlimit(max(self.recursion_limit, sys.getrecursionlimit()))
        with hardware.using(Hardware(self.device, is_worker=True)) as used, np.errstate(all="ignore"):
            return self.task(), used.gpus_used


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


class _Processes:
    """A thread stands by each process, and takes a task only once its process has started.

    They are loky's, since Python's own would run the user's script again.
    """

    def __init__(self) -> None:
        self._count, self._effort = min(hardware.cores(), _MOST_PROCESSES) - 1, 0.0
        self._own, self._started = threading.local(), list[Any]()
        self._drivers = ThreadPoolExecutor(max(self._count, 1), initializer=self._start)

    def are_worth(self, effort: float) -> bool:
        self._effort += effort
        return self._count > 0 and effort > _WORTH_SENDING and self._effort > _WORTH_STARTING

    def submit[T](self, remote: _Remote[T]) -> Future:
        return self._drivers.submit(self._delegate, remote)

    def _start(self) -> None:
        self._own.process = None
        try:
            process = ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"})
            self._started.append(process)
            process.submit(_prepare_a_worker).result()
            self._own.process = process
        except OSError, RuntimeError:  # the system allows no further process, or this one is ending
            pass

    def _delegate[T](self, remote: _Remote[T]) -> T:
        if self._own.process:
            try:
                return self._own.process.submit(remote).result()[0]
            except BrokenExecutor:
                if not self._started:
                    raise
                self._own.process = None
        return remote()[0]

    def stop(self) -> None:
        while self._started:
            self._started.pop().shutdown(kill_workers=True)


@cache
def _processes() -> _Processes:
    # Python waits for all threads, and so for these processes' tasks, before it calls what `atexit` has.
    threading._register_atexit((processes := _Processes()).stop)  # type: ignore[attr-defined]
    return processes


def _prepare_a_worker() -> None:
    def end_with(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()
    gc.set_threshold(100_000)
    import_module("pinnrl.analysis.numeric")


def one_thread() -> AbstractContextManager[object]:
    """For BLAS. Its idle threads spin on the cores that ours need, and their number changes the rounding."""
    return _blas().limit(limits=1)


_one_thread_for_good = cache(one_thread)


def _in_a_dask_worker[T](task: Callable[[], T]) -> T:
    """Its tasks may overlap, so none can give the threads back."""
    _one_thread_for_good()
    return task()


@cache
def _blas() -> Any:
    import_module("scipy.linalg")  # it has a BLAS of its own
    return ThreadpoolController().select(user_api="blas")
