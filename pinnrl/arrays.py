"""The array types and helpers that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_BLOCK_ENTRIES = 8000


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


def namespace(array: Any) -> Any:
    """`jax.numpy` for one of JAX's arrays, and else NumPy."""
    return array.__array_namespace__() if hasattr(array, "at") else np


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
