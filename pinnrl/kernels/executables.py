"""Compiles a JAX function for one device and one set of shapes, or loads it from the cache without tracing it."""

import os
import pickle
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jax
from jax.experimental import serialize_executable
from jaxlib.xla_client import make_cpu_client

from pinnrl.files.cache import Entry

_STARTING = threading.Lock()


class Executables:
    """`key` stands for the function, and must differ wherever its traced program would. With None, no disk is used."""

    def __init__(self, key: object, function: Callable[..., Any], options: Mapping[str, Any] | None = None) -> None:
        self.function, self._key = function, key
        self._jitted = jax.jit(function, compiler_options=dict(options or {}))
        self._loaded: dict[object, Any] = {}
        self._lock = threading.Lock()

    def __call__(self, device: Any, *arguments: Any) -> Any:
        """Arrays that are on a device already must be on this one."""
        shapes = device, *((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arguments))
        with jax.enable_x64(True):
            if shapes not in self._loaded:
                with self._lock:
                    self._loaded[shapes] = self._loaded.get(shapes) or self._load(device, shapes[1:], arguments)
            return self._loaded[shapes](*arguments)

    def _load(self, device: Any, shapes: object, arguments: tuple[Any, ...]) -> Any:
        if self._key is None:  # the traced text is no key, since it leaves out large constants
            return self._compiled(device, arguments)
        entry = Entry("kernels", (self._key, shapes, device.id, device.device_kind, device.client.platform_version))
        if stored := entry.read():
            code, inputs, outputs = pickle.loads(stored)
            return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])
        compiled = self._compiled(device, arguments)
        if jax.config.jax_compilation_cache_dir is None:
            entry.write(pickle.dumps(serialize_executable.serialize(compiled)))
        return compiled

    def _compiled(self, device: Any, arguments: tuple[Any, ...]) -> Any:
        return self._jitted.lower(*on_device(arguments, device)).compile()


def cpu() -> Any:
    return jax.devices("cpu")[0]


def one_core() -> Any:
    """A CPU that runs each call on the calling thread. Only for such a one does XLA emit a solver as one function."""
    with _STARTING:
        return _own_client().devices()[0]


@cache
def _own_client() -> Any:
    cpu()  # JAX's own must start first, with all its threads
    usual, os.environ["PJRT_NPROC"] = os.environ.get("PJRT_NPROC"), "1"
    try:
        return make_cpu_client(asynchronous=False)
    finally:
        del os.environ["PJRT_NPROC"]
        os.environ.update({"PJRT_NPROC": usual} if usual else {})


def on_device(arrays: Any, device: Any) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(arrays, device)
