"""Solves (JᵀJ + damping) x = Jᵀr, in the smaller of J's two dimensions. Tiny dampings need a QR factorisation."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy.linalg import blas, lapack

from pinnrl.arrays import Floats, power_of_two
from pinnrl.kernels.packing import padded
from pinnrl.network.loss import Loss
from pinnrl.network.readout import Slopes

Solve = Callable[[Floats], Floats]  # from rows to the change that removes them

NORMAL_EQUATIONS = 1e-15  # the least damping, as a share of the largest curvature, that they can carry


def damped_system(loss: Loss, vector: Floats, slopes: Slopes, of_data: Floats) -> _InLapack | _OnGpu:
    if not loss.physics.features.gpu:
        return _InLapack(loss.jacobian(vector, slopes, of_data))
    (rows,) = loss.physics.network.perceptron.rows(loss.split(vector)[1], loss.physics.features, slopes.cotangents)
    return _OnGpu(slopes.by_parameters, rows, of_data)


class _InLapack:
    """It reuses the triangle of J for each damping, which JAX has no routine for."""

    def __init__(self, jacobian: Floats) -> None:
        self._jacobian, self._is_wide = jacobian, jacobian.shape[0] < jacobian.shape[1]
        self._tall = jacobian.T if self._is_wide else jacobian
        self.largest = float(np.einsum("kp,kp->p", jacobian, jacobian).max())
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


class _OnGpu:
    """The matrix and its factors stay there. Rows of zeros fill it to a size that has been compiled for."""

    def __init__(self, by_parameters: Floats, by_weights: Array, of_data: Floats) -> None:
        self._live = np.r_[np.arange(len(by_parameters)), len(by_weights) + np.arange(len(of_data))]
        parts = padded(by_parameters, len(by_weights)), by_weights, padded(of_data, power_of_two(len(of_data) or 1))
        with jax.enable_x64(True):
            self._jacobian, largest = _assembled(*parts)
        self.largest, self._is_wide = float(largest), len(self._live) < of_data.shape[1]

    def times(self, change: Floats) -> Floats:
        with jax.enable_x64(True):
            return np.asarray(self._jacobian @ change)[self._live]

    def solver(self, damping: float) -> Solve:
        with jax.enable_x64(True):
            ridge = damping * self.largest
            factor, is_sound = _cholesky(self._gram, ridge) if damping >= NORMAL_EQUATIONS else (None, False)
            factor = factor if is_sound else _stacked_qr(self._tall, ridge)

        def solve(rows: Floats) -> Floats:
            filled = np.zeros(len(self._jacobian))
            filled[self._live] = rows
            with jax.enable_x64(True):
                return np.array(_substituted(factor, self._jacobian, filled, self._is_wide))

        return solve

    def following(self, count: int) -> Callable[[float], Floats]:
        def solve(damping: float) -> Floats:
            with jax.enable_x64(True):
                return np.r_[np.eye(count), np.asarray(_following(self._jacobian, damping, count))]

        return solve

    @cached_property
    def _tall(self) -> Array:
        return self._jacobian.T if self._is_wide else self._jacobian

    @cached_property
    def _gram(self) -> Array:
        return self._tall.T @ self._tall


@jax.jit
def _assembled(by_parameters: Array, by_weights: Array, of_data: Array) -> tuple[Array, Array]:
    jacobian = jnp.block([[by_parameters, by_weights], [of_data]])
    return jacobian, jnp.square(jacobian).sum(0).max()


@jax.jit
def _cholesky(gram: Array, ridge: float) -> tuple[Any, Any]:
    factor = jnp.linalg.cholesky(gram + ridge * jnp.eye(len(gram)), upper=True)
    return factor, jnp.isfinite(factor).all()


@jax.jit
def _stacked_qr(tall: Array, ridge: float) -> Array:
    return jnp.linalg.qr(jnp.concatenate([tall, jnp.sqrt(ridge) * jnp.eye(tall.shape[1])]), mode="r")


@jax.jit(static_argnums=2)
def _following(jacobian: Array, damping: float, count: int) -> Array:
    size, largest = jacobian.shape[1], jnp.linalg.norm(jacobian[:, count:], axis=0).max()
    stacked = jnp.concatenate(
        [jnp.roll(jacobian, -count, 1), jnp.sqrt(damping) * largest * jnp.eye(size - count, size)]
    )
    triangle = jnp.linalg.qr(stacked, mode="r")
    return -solve_triangular(triangle[:-count, :-count], triangle[: size - count, -count:])


@jax.jit(static_argnums=3)
def _substituted(factor: Array, jacobian: Array, rows: Array, is_wide: bool) -> Array:
    return cho_solve((factor, False), rows) @ jacobian if is_wide else cho_solve((factor, False), rows @ jacobian)
