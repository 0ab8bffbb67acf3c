"""Complex linear systems on a chain of elements, solved by frontal elimination, one element at a time.

Neighbours share their last and first `shared` unknowns. Real and imaginary parts lie along the first axis, because XLA
vectorises real arithmetic only; the second axis holds independent systems. Nothing pivots: the matrices are
`shift / h * mass - jacobian` inside a Newton iteration, which notices a poor inverse and shortens the step.
"""

import jax.numpy as jnp
from jax import Array, lax


def _times(a: Array, b: Array) -> Array:
    return jnp.stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])


def _apply(matrix: Array, vectors: Array) -> Array:
    real, imaginary = matrix[0, :, None], matrix[1, :, None]
    a, b = vectors[0, ..., None], vectors[1, ..., None]
    return jnp.stack([(real * a - imaginary * b).sum(2), (real * b + imaginary * a).sum(2)])


def factor(matrix: Array, incoming: Array, is_last: Array) -> tuple[Array, Array]:
    """Exchange an element's own unknowns with their right sides; also return the next element's Schur complement.

    Matrices are stored transposed, as (part, system, column, row).
    """
    size, shared = matrix.shape[-1], incoming.shape[-1]
    index = jnp.arange(size)

    def exchange(k: Array, matrix: Array) -> Array:
        row, column = matrix[..., :, k], matrix[..., k, :]
        pivot = row[..., k]
        inverse = (jnp.stack([pivot[0], -pivot[1]]) / (pivot[0] ** 2 + pivot[1] ** 2))[..., None]
        unit = jnp.array([1.0, 0.0])[:, None, None]
        row = _times(jnp.where(index == k, unit, -row), inverse)
        column = jnp.where(index == k, unit, column)
        rest = jnp.where((index == k)[:, None] | (index == k), 0.0, matrix)
        return rest + _times(row[..., :, None], column[..., None, :])

    matrix = matrix + jnp.pad(incoming, [(0, 0), (0, 0), (0, size - shared), (0, size - shared)])
    factored = lax.fori_loop(0, jnp.where(is_last, size, size - shared), exchange, matrix)
    return factored, factored[..., size - shared :, size - shared :]


def forward(factored: Array, right_side: Array, incoming: Array, is_last: Array) -> tuple[Array, Array]:
    """An element's solution if its shared unknowns were zero, and what it adds to its neighbour's right side."""
    size, shared = right_side.shape[-1], incoming.shape[-1]
    right_side = right_side + jnp.pad(incoming, [(0, 0), (0, 0), (0, 0), (0, size - shared)])
    own = is_last | (jnp.arange(size) < size - shared)
    partial = _apply(factored, jnp.where(own, right_side, 0.0))
    return partial, (right_side - partial)[..., size - shared :]


def backward(factored: Array, partial: Array, neighbour: Array, is_last: Array) -> Array:
    """An element's solution, given its right neighbour's first unknowns (zeros for the last element)."""
    size, shared = partial.shape[-1], neighbour.shape[-1]
    own = is_last | (jnp.arange(size) < size - shared)
    solution = partial + _apply(factored[:, :, size - shared :], neighbour)
    return jnp.where(own, solution, jnp.pad(neighbour, [(0, 0), (0, 0), (0, 0), (size - shared, 0)]))
