"""The array types and helpers that every layer shares."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_BLOCK_ENTRIES = 8000
_module = cache(import_module)  # on demand, since checking a spec does without SciPy and JAX


def distinct_rows(table: Floats) -> tuple[Floats, Indices]:
    """In order, and which of them each row is. `np.unique` takes ten times as long along an axis."""
    order = np.lexsort(table.T[::-1]) if table.shape[1] else np.arange(len(table))
    is_new, which = np.r_[True, (table[order[1:]] != table[order[:-1]]).any(1)][: len(table)], np.empty(len(table), int)
    which[order] = is_new.cumsum() - 1
    return table[order[is_new]], which


def triangles(system: Floats) -> Floats:
    """R of each QR factorisation. A tall one is reduced in blocks that stay in the processor's cache."""
    count, rows, width = system.shape
    if rows > 4 * (block := max(_BLOCK_ENTRIES // width, 8 * width)):
        whole = rows - rows % block
        blocks = np.asarray(np.linalg.qr(system[:, :whole].reshape(count, -1, block, width), mode="r"))
        system = np.concatenate([blocks.reshape(count, -1, width), system[:, whole:]], axis=1)
    return np.asarray(np.linalg.qr(system, mode="r"))


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of them is JAX's, and else NumPy."""
    for array in arrays:
        if hasattr(array, "at"):
            return array.__array_namespace__()
    return np


def special_functions(xp: Any) -> Any:
    """SciPy's, or JAX's of the same names."""
    return _module("scipy.special" if xp is np else "jax.scipy.special")


def while_loop(xp: Any, goes_on: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """For JAX, one that stays inside the compiled program."""
    if xp is not np:
        return _module("jax.lax").while_loop(goes_on, body, state)
    while goes_on(state):
        state = body(state)
    return state


def either(condition: Any, if_so: Any, otherwise: Any) -> Any:
    """Of two arrays, or of two like tuples of them."""
    if (xp := namespace(condition)) is np:
        return if_so if condition else otherwise
    return _module("jax.tree").map(partial(xp.where, condition), if_so, otherwise)


def assigned(array: Any, index: Any, values: Any) -> Any:
    """In place for NumPy; JAX makes a new array."""
    if hasattr(array, "at"):
        return array.at[index].set(values)
    array[index] = values
    return array


def added(array: Any, index: Any, values: Any) -> Any:
    """In place for NumPy; JAX makes a new array."""
    if hasattr(array, "at"):
        return array.at[index].add(values)
    array[index] += values
    return array


def eigensystem(matrices: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Values and vectors, in real numbers if all are real, which makes work with them several times quicker."""
    values, vectors = np.linalg.eig(matrices)
    return (values, vectors) if values.imag.any() else (values.real.copy(), vectors.real.copy())


def power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def magnitudes(values: Floats) -> Floats:
    """What changes are relative to; one for a zero."""
    return np.where(values == 0, 1.0, np.abs(values))
