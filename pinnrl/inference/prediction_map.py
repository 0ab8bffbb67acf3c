"""Parameters -> noise-free observations, as a function that NumPy code can call and JAX can differentiate."""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import jax
lazy import jax.numpy as jnp

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import resolve
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.untrustworthy import Untrustworthy

Point = ArrayLike | Mapping[str, float]


class PredictionMap:
    """Takes a vector of the parameters, a stack of such vectors, or a mapping of those that differ from `point`.

    The result lists every sensor's observations in order. Each call refines the model until it meets the tolerance.
    """

    def __init__(self, model: StatisticalModel, point: Floats, tolerance: float, is_frozen: bool = False) -> None:
        self._model, self.point, self._tolerance, self._is_frozen = model, point, tolerance, is_frozen

    def frozen(self) -> PredictionMap:
        """The map at the resolution chosen for `point`: several times faster, but checked only near there."""
        return PredictionMap(self._model, self.point, self._tolerance, is_frozen=True)

    def __call__(self, parameters: Point) -> Any:
        jax = sys.modules.get("jax")
        if jax and isinstance(parameters, jax.Array):
            return self._in_jax(parameters)
        return self._evaluate(parameters)[0]

    def jacobian(self, parameters: Point) -> Floats:
        """A row an observation, a column a parameter."""
        return self._evaluate(parameters)[1]

    def _evaluate(self, parameters: Point) -> tuple[Floats, Floats]:
        model, names = self._model, self._model.problem.names
        if isinstance(parameters, Mapping):
            if unknown := parameters.keys() - names:
                raise ValueError(f"not parameters: {sorted(unknown)}; the parameters are {names}")
            parameters = [parameters.get(name, value) for name, value in zip(names, self.point, strict=True)]
        given = np.atleast_1d(np.asarray(parameters, dtype=float))
        if given.shape[-1] != len(names) or not np.isfinite(given).all():
            raise ValueError(f"give a finite value for each of {names}")
        points = given.reshape(-1, len(names))
        if self._is_frozen or not model.is_solved:
            found = [model.predict(points)]
            if found[0].solve and (cause := next(filter(None, found[0].solve.failures), "")):
                raise Untrustworthy(cause)
        else:
            found = [resolve(model, point, self._tolerance, is_audit=False).at.prediction for point in points]
        shape = (*given.shape[:-1], model.size)
        values = np.concatenate([prediction.values[:, : model.size] for prediction in found])
        jacobian = np.concatenate([prediction.jacobian[:, : model.size] for prediction in found])
        return values.reshape(shape), jacobian.reshape(*shape, len(names))

    @cached_property
    def _in_jax(self) -> Callable[[Any], Any]:
        def both(parameters: jax.Array) -> tuple[jax.Array, jax.Array]:
            dtype, shape = jnp.result_type(parameters, float), (*parameters.shape[:-1], self._model.size)
            shapes = jax.ShapeDtypeStruct(shape, dtype), jax.ShapeDtypeStruct((*shape, len(self.point)), dtype)

            def on_host(point: Any) -> tuple[np.ndarray, ...]:
                return tuple(part.astype(dtype) for part in self._evaluate(np.asarray(point)))

            return jax.pure_callback(on_host, shapes, parameters, vmap_method="expand_dims")

        @jax.custom_jvp
        def predict(parameters: jax.Array) -> jax.Array:
            return both(parameters)[0]

        @predict.defjvp
        def slope(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
            values, jacobian = both(primals[0])
            return values, jnp.einsum("...op,...p->...o", jacobian, tangents[0])

        return predict
