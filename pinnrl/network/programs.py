"""Runs a function of the loss where the network trains: in NumPy, or as one compiled program on a GPU."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import jax

from pinnrl.arrays import Floats
from pinnrl.kernels.executables import Executables
from pinnrl.network.loss import Loss

_MOST_KEPT = 32


def on_its_device[T](function: Callable[..., T], loss: Loss, vector: Floats, *others: Any) -> T:
    """The arguments and the result are NumPy's arrays and scalars, or tuples of them."""
    if not (gpu := loss.physics.features.gpu):
        return function(loss, vector, *others)
    if not (kept := _kept(function, _structure(loss))):
        loss(vector)  # what a model works out at its first use must not be traced
        kept.append(Executables(None, lambda arrays, *traced: function(loss.traced(arrays), *traced)))
    return jax.device_get(kept[0](gpu, loss.arrays, vector, *others))


@lru_cache(maxsize=_MOST_KEPT)
def _kept(function: Callable[..., Any], structure: Hashable) -> list[Executables]:
    return []


def _structure(loss: Loss) -> Hashable:
    """What a program depends on besides the arrays. Each set-up has a domain of its own, and one chart."""
    network, model = loss.physics.network, loss.model
    return network.domain, network.perceptron, model and (type(model), *model.blocks, model.resolution.key)
