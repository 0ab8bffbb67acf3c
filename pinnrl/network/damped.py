"""Solves (JᵀJ + damping) x = Jᵀr, in the smaller of J's two dimensions. Tiny dampings need a QR factorisation."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy.linalg import blas, lapack

from pinnrl.arrays import Floats, namespace

Solve = Callable[[Floats], Floats]  # from rows to the change that removes them

NORMAL_EQUATIONS = 1e-15  # the least damping, as a share of the largest curvature, that they can carry


def damped_system(jacobian: Any) -> _InLapack | _Traced:
    return _InLapack(jacobian) if namespace(jacobian) is np else _Traced(jacobian)


class _InLapack:
    """It reuses the triangle of J for each damping, which JAX has no routine for."""

    def __init__(self, jacobian: Floats) -> None:
        self._jacobian, self._is_wide = jacobian, jacobian.shape[0] < jacobian.shape[1]
        self._tall = jacobian.T if self._is_wide else jacobian
        self.largest = np.einsum("kp,kp->p", jacobian, jacobian).max()
        self._gram: Floats | None = None
        self._triangle: Floats | None = None

    def times(self, change: Floats) -> Floats:
        return self._jacobian @ change

    def solver(self, damping: float) -> Solve:
        """`damping` is a share of the largest curvature."""
        factor, jacobian = self._factor(damping), self._jacobian
        if self._is_wide:
            return lambda rows: jacobian.T @ lapack.dpotrs(factor, rows)[0]
        return lambda rows: lapack.dpotrs(factor, jacobian.T @ rows)[0]

    def following(self, count: int) -> Callable[[float], Floats]:
        """For a damping, how the vector follows its first entries. Their columns join the QR, to keep every digit."""
        jacobian, size = self._jacobian, self._jacobian.shape[1]
        ordered = np.zeros((max(jacobian.shape), size), order="F")
        ordered[: len(jacobian), :-count], ordered[: len(jacobian), -count:] = jacobian[:, count:], jacobian[:, :count]
        largest = np.linalg.norm(ordered[:, :-count], axis=0).max()
        triangle = lapack.dgeqrt(min(64, size), ordered, overwrite_a=True)[0][:size]

        def solve(damping: float) -> Floats:
            ridge = np.sqrt(damping) * largest * np.eye(size - count, size, order="F")
            damped = lapack.dtpqrt(size - count, min(32, size), triangle, ridge, overwrite_b=True)[0]
            return np.r_[np.eye(count), -lapack.dtrtrs(damped[:-count, :-count], damped[:-count, -count:])[0]]

        return solve

    def _factor(self, damping: float) -> Floats:
        size = self._tall.shape[1]
        if damping >= NORMAL_EQUATIONS:
            if self._gram is None:
                self._gram = blas.dsyrk(1.0, self._jacobian.T, trans=self._is_wide)
            matrix = self._gram.copy("F")
            matrix.flat[:: size + 1] += damping * self.largest
            factor, failed = lapack.dpotrf(matrix, overwrite_a=True, clean=False)
            if not failed:
                return factor
        if self._triangle is None:
            self._triangle = lapack.dgeqrt(min(64, size), self._tall)[0][:size]
        ridge = np.sqrt(damping * self.largest) * np.eye(size, order="F")
        return lapack.dtpqrt(size, min(32, size), self._triangle, ridge, overwrite_b=True)[0]


class _Traced:
    """The same, inside a program for a GPU."""

    def __init__(self, jacobian: Array) -> None:
        self._jacobian, self._is_wide = jacobian, jacobian.shape[0] < jacobian.shape[1]
        self._tall = jacobian.T if self._is_wide else jacobian
        self.largest, self._gram = jnp.square(jacobian).sum(0).max(), self._tall.T @ self._tall

    def times(self, change: Any) -> Any:
        return self._jacobian @ change

    def solver(self, damping: Any) -> Callable[[Any], Any]:
        jacobian, ridge = self._jacobian, damping * self.largest * jnp.eye(len(self._gram))
        cheap = jnp.linalg.cholesky(self._gram + ridge, upper=True)
        is_sound = (damping >= NORMAL_EQUATIONS) & jnp.isfinite(cheap).all()
        factor = lax.cond(is_sound, lambda: cheap, lambda: _triangle(self._tall, jnp.sqrt(ridge))), False
        if self._is_wide:
            return lambda rows: cho_solve(factor, rows) @ jacobian
        return lambda rows: cho_solve(factor, rows @ jacobian)

    def following(self, count: int) -> Callable[[Any], Any]:
        ordered, size = jnp.roll(self._jacobian, -count, 1), self._jacobian.shape[1]
        ridge = jnp.linalg.norm(ordered[:, :-count], axis=0).max() * jnp.eye(size - count, size)

        def solve(damping: Array) -> Array:
            damped = _triangle(ordered, jnp.sqrt(damping) * ridge)[: size - count]
            return jnp.vstack([jnp.eye(count), -solve_triangular(damped[:, :-count], damped[:, -count:])])

        return solve


def _triangle(upper: Array, lower: Array) -> Array:
    return jnp.linalg.qr(jnp.concatenate([upper, lower]), mode="r")
