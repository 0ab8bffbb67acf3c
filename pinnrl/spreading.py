"""Runs independent tasks in this process, on the other cores, or on a Dask cluster.

A task is a function of its arguments alone, and callers cut work into tasks by the problem and never by the machine. So
it does not matter where one runs, and results stay the same.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import cache

from pinnrl import hardware
from pinnrl.hardware import Hardware
from pinnrl.workers import Remote, processes

_WORTH_A_THREAD = 1e3  # microseconds of one core, like every effort


def spread[T](tasks: Sequence[Callable[[], T]], effort: float, gpu: object = None) -> Iterator[T]:
    """Their results in order, from the cluster if there is one. `effort` is that of them all.

    Tasks that would use a `gpu` take turns on it.
    """
    if (here := hardware.current()).cluster:
        return _noting(here.cluster.run([Remote.of(task, here.device).in_dask for task in tasks]), here)
    if gpu:
        return (task() for task in tasks)
    return on_processes(tasks) if len(tasks) > 1 and is_shared(effort) else map(_here, tasks)


def _noting[T](outcomes: Iterable[tuple[T, set[str]]], here: Hardware) -> Iterator[T]:
    for result, gpus in outcomes:
        here.gpus_used.update(gpus)
        yield result


def is_shared(effort: float) -> bool:
    """Whether work is worth other processes: it must be long, and the run must have been long enough to start them."""
    return not hardware.current().is_worker and processes().are_worth(effort)


def on_processes[T](tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
    """For work that holds Python's lock. This process works too, and does it all while the others start."""
    # The first is kept, since a task that has been handed over cannot be taken back.
    return _shared(tasks, [Future(), *map(processes().submit, tasks[1:])], _here)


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
