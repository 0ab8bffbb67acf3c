"""A tanh network with its derivatives by the inputs, carried forward through the layers, in JAX.

Its kernels know nothing of the equations and work on blocks of one size, so that one compilation serves every loss
term, every number of points, and every spec with the same derivatives.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise, repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Polynomial

from pinnrl.arrays import Floats, namespace
from pinnrl.kernels.executables import Executables
from pinnrl.network.blocks import Blocks, Traced

Orders = tuple[int, ...]


@dataclass(frozen=True)
class Perceptron:
    """Features come in blocks of (derivative, point, feature); jets and cotangents are (derivative, point, state)."""

    sizes: tuple[int, ...]  # of the features, each hidden layer, and the states
    derivatives: tuple[Orders, ...]

    @property
    def count(self) -> int:
        return sum((before + 1) * after for before, after in pairwise(self.sizes))

    def initial(self, random: np.random.Generator) -> Floats:
        """Each first unit turns somewhere inside the domain, and the output starts near zero."""
        layers = [random.normal(size=(m + 1, n)) * math.sqrt(2 / (m + n)) for m, n in pairwise(self.sizes)]
        layers[0][:-1] = random.normal(size=layers[0][:-1].shape) * 1.5 / math.sqrt(self.sizes[0])
        layers[0][-1] = -(layers[0][:-1] * random.uniform(-1, 1, layers[0][:-1].shape)).sum(0)
        layers[-1] *= 0.01
        return np.concatenate([layer.ravel() for layer in layers])

    def grown(self, weights: Floats, other: Perceptron, random: np.random.Generator) -> Floats:
        """The weights of a wider network that computes the same: no old unit listens to a new one."""
        found = other.initial(random)
        for old, new in zip(self.layers(weights), other.layers(found), strict=True):
            new[:, : old.shape[1]] = 0
            new[: len(old) - 1, : old.shape[1]], new[-1, : old.shape[1]] = old[:-1], old[-1]
        return found

    def layers(self, weights: Any) -> list[Any]:
        """Each matrix has its biases as a last row."""
        shapes = [(before + 1, after) for before, after in pairwise(self.sizes)]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        return [weights[end - math.prod(shape) : end].reshape(shape) for end, shape in zip(ends, shapes, strict=True)]

    def jets(self, weights: Floats, features: Blocks | Traced) -> Floats:
        return namespace(weights).concatenate(self._each("jets", weights, features), axis=1)

    def rows(self, weights: Floats, features: Blocks | Traced, cotangents: Floats) -> list[Array]:
        """For each point of each block, the gradient by the weights of its jets times their cotangents."""
        return self._each("rows", weights, features, features.alike(cotangents))

    def gradient(self, weights: Floats, features: Blocks | Traced, cotangents: Floats) -> Floats:
        """The sum of those rows."""
        parts = self._each("gradient", weights, features, features.alike(cotangents))
        return namespace(weights).stack(parts).sum(0)

    def change(self, weights: Floats, features: Blocks | Traced, direction: Floats) -> Floats:
        """Of the jets, along a direction of the weights."""
        return namespace(weights).concatenate(self._each("change", weights, features, repeat(direction)), axis=1)

    def _each(self, name: str, weights: Floats, features: Blocks | Traced, *per_block: Iterable[Any]) -> list[Any]:
        compiled = _kernel(self, name)
        kernel = partial(compiled, features.device) if features.device else compiled.function
        return [kernel(weights, *arguments) for arguments in zip(features.placed, *per_block, strict=False)]

    def _forward(self, weights: Array, features: Array, nudges: Sequence[Any]) -> tuple[Array, list[Array]]:
        """Also what enters each layer. The gradient by a nudge is that by the layer's sums."""
        entering, units = [], features
        is_value = (np.arange(len(features)) == 0)[:, None, None]
        for index, (layer, nudge) in enumerate(zip(self.layers(weights), nudges, strict=True)):
            entering.append(self._tanh(units) if index else units)
            units = entering[-1] @ layer[:-1] + is_value * layer[-1] + nudge
        return units, entering

    def _tanh(self, sums: Array) -> Array:
        value, by_orders = jnp.tanh(sums[0]), dict(zip(self.derivatives, sums, strict=True))
        slopes = [jnp.polyval(polynomial.coef[::-1], value) for polynomial in self._tanh_slopes]
        found = [
            sum(
                math.prod((by_orders[part] for part in parts), start=count * slopes[len(parts) - 1])
                for parts, count in _chain_rule(orders).items()
            )
            for orders in self.derivatives[1:]
        ]
        return jnp.stack([value, *found])

    @cached_property
    def _tanh_slopes(self) -> list[Polynomial]:
        """Each derivative of tanh, as a polynomial in it."""
        found = [Polynomial([1.0, 0.0, -1.0])]
        for _ in range(1, sum(self.derivatives[-1])):
            found.append(found[-1].deriv() * found[0])
        return found


@cache
def _chain_rule(orders: Orders) -> Counter[tuple[Orders, ...]]:
    """Faà di Bruno's formula: which products of the inner derivatives make up this derivative, and how often."""
    if not any(orders):
        return Counter({(): 1})
    axis, found = next(index for index, order in enumerate(orders) if order), Counter[tuple[Orders, ...]]()

    def raised(own: Orders, by: int = 1) -> Orders:
        return (*own[:axis], own[axis] + by, *own[axis + 1 :])

    for parts, count in _chain_rule(raised(orders, -1)).items():
        found[tuple(sorted([*parts, raised((0,) * len(orders))]))] += count
        for index, part in enumerate(parts):
            found[tuple(sorted([*parts[:index], raised(part), *parts[index + 1 :]]))] += count
    return found


@cache
def _kernel(network: Perceptron, name: str) -> Executables:
    def jets(weights: Array, features: Array) -> Array:
        return network._forward(weights, features, [0.0] * (len(network.sizes) - 1))[0]

    def rows(weights: Array, features: Array, cotangents: Array) -> Array:
        nudges = [jnp.zeros((*features.shape[:2], size)) for size in network.sizes[1:]]
        _, pull, entering = jax.vjp(lambda n: network._forward(weights, features, n), nudges, has_aux=True)
        parts = []
        for units, slopes in zip(entering, pull(cotangents)[0], strict=True):
            products = sum(unit[:, :, None] * slope[:, None] for unit, slope in zip(units, slopes, strict=True))
            parts += [jnp.reshape(products, (features.shape[1], -1)), slopes[0]]
        return jnp.concatenate(parts, axis=1)

    def gradient(weights: Array, features: Array, cotangents: Array) -> Array:
        return jax.vjp(lambda w: jets(w, features), weights)[1](cotangents)[0]

    def change(weights: Array, features: Array, direction: Array) -> Array:
        return jax.jvp(lambda w: jets(w, features), (weights,), (direction,))[1]

    kernels: dict[str, Callable[..., Array]] = {"jets": jets, "rows": rows, "gradient": gradient, "change": change}
    return Executables((network, name), kernels[name])
