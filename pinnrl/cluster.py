"""Tasks on a Dask cluster. Dask gives those of a worker that dies to the others."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

lazy import cloudpickle
lazy from distributed import KilledWorker
lazy from distributed.client import FutureCancelledError

from pinnrl.hardware import HardwareError

_CONNECTING_SECONDS = 10


@dataclass(frozen=True)
class Cluster:
    client: Any
    say: Callable[[str], object]

    def run(self, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
        if not self.client.nthreads():
            self.say(f"waiting for a worker to join {self.client.scheduler.address}")
        # As bytes, which Dask does not look into, and which the scheduler needs no pinnrl to pass on.
        futures = [self.client.submit(_unpickling(), cloudpickle.dumps(task), pure=False) for task in tasks]
        try:
            yield from (pickle.loads(future.result()) for future in futures)
        except KilledWorker:
            raise HardwareError("a task ended every worker that ran it", "give the workers more memory") from None
        except FutureCancelledError:
            raise HardwareError("the connection to the Dask scheduler was lost", "start it again") from None
        except ModuleNotFoundError as failure:
            raise HardwareError(
                f"a worker lacks `{failure.name}`", "install the same checkout on every worker"
            ) from None
        finally:
            for future in futures:
                future.release()


def _unpickling() -> Callable[[bytes], bytes]:
    """A local function, since it then travels whole."""

    def pinnrl_task(task: bytes) -> bytes:
        import sys

        import cloudpickle

        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))  # as deep as a spec's expressions go
        return cloudpickle.dumps(cloudpickle.loads(task)())

    return pinnrl_task


@contextmanager
def connected(scheduler: str, say: Callable[[str], object]) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise HardwareError("a scheduler needs Dask", 'run `pip install ".[dask]"` in the checkout') from None
    try:
        client = Client(scheduler, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except OSError, ValueError, TypeError:
        fix = "start it with `dask scheduler`, and give the address that it prints, such as tcp://127.0.0.1:8786"
        raise HardwareError(f"no Dask scheduler answers at `{scheduler}`", fix) from None
    try:
        yield Cluster(client, say)
    finally:
        client.close()
