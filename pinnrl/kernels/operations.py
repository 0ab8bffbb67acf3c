"""The nodes of an expression as JAX functions."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import jax.numpy as jnp
import sympy as sp
from jax import Array, lax

from pinnrl.model.long_sums import Pieces
from pinnrl.model.program import Operations, Program, elementary


class Gathered(sp.Function):
    """A `Polyline` whose symbols are read from one vector: its pieces, its argument, that vector, and their places."""


def _power(base: Array, exponent: Any) -> Array:
    """With a slope of zero at a base of zero, where a root's infinite one would turn the sensitivities to NaN."""
    is_zero = (base == 0) & (exponent > 0)
    return jnp.where(is_zero, jnp.where(exponent == 1, base, 0.0), jnp.where(is_zero, 1.0, base) ** exponent)


def _piece_at(knots: Any, value: Array) -> Array:
    return jnp.searchsorted(knots, value, side="right")


def _gathered(pieces: Pieces, argument: Array, vector: Array, *places: float) -> Array:
    table = pieces.table
    piece, chosen = (
        _piece_at(table.knots, argument),
        jnp.array([[int(places[i]) for i in row] for row in table.symbols]),
    )
    return (vector[chosen[piece]] * table.weights(piece, argument, jnp)).sum(-1)


@cache
def operations() -> Operations:
    return {**elementary(jnp, _piece_at), sp.Pow: _power, sp.erf: lax.erf, sp.erfc: lax.erfc, Gathered: _gathered}


def are_traceable(expressions: Iterable[sp.Expr]) -> bool:
    return Program(expressions).kinds <= operations().keys()
