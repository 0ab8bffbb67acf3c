"""Quicker forms of a parameter with many members, which is a long sum of ramps or switches times coefficients."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices
from pinnrl.model.nodes import Larger, Less, Switch, subexpressions

_LONG = 12
Pair = tuple[sp.Expr, sp.Expr]  # a ramp or a switch, and its coefficient


class Dot(sp.Function):
    """The sum of the products of each two arguments."""


class Polyline(sp.Function):
    """Its arguments are the `Pieces`, what it is a function of, and the symbols that it is linear in."""


class Table(NamedTuple):
    """Piece i lies between knots i - 1 and i. There the value is the sum of `symbol * (height + slope * distance)`."""

    knots: Floats
    anchors: Floats
    symbols: Indices  # (piece, term)
    heights: Floats
    slopes: Floats

    def weights(self, piece: Any, argument: Any, xp: Any = np) -> Any:
        heights, slopes, anchors = (xp.asarray(part)[piece] for part in (self.heights, self.slopes, self.anchors))
        return heights + slopes * (argument - anchors)[..., None]


class Pieces(sp.Atom):
    """At each knot, the slope changes by the sum of some symbols, given by their positions, times numbers.

    With `is_slope`, the function is that slope.
    """

    is_commutative = True

    def __new__(cls, bends: tuple[tuple[float, tuple[tuple[int, float], ...]], ...], is_slope: bool) -> Pieces:
        made = super().__new__(cls)
        made.bends, made.is_slope = bends, is_slope
        return made

    def __getnewargs__(self) -> tuple:
        return self.bends, self.is_slope

    def _hashable_content(self) -> tuple:
        return self.bends, self.is_slope

    @cached_property
    def table(self) -> Table:
        knots = np.array([knot for knot, _ in self.bends])
        changes = np.zeros((1 + len(knots), 1 + max(index for _, terms in self.bends for index, _ in terms)))
        for row, (_, terms) in enumerate(self.bends, 1):
            for index, factor in terms:
                changes[row, index] = factor
        anchors, slopes = np.r_[knots[0], knots], _running_sums(changes)
        heights = _running_sums(np.r_[changes[:1], slopes[:-1] * np.diff(anchors)[:, None]])
        heights, slopes = (slopes, 0 * slopes) if self.is_slope else (heights, slopes)
        is_used = (heights != 0) | (slopes != 0)
        symbols = np.argsort(~is_used, axis=1, kind="stable")[:, : is_used.sum(1).max()]
        return Table(knots, anchors, symbols, *(np.take_along_axis(part, symbols, 1) for part in (heights, slopes)))


def _running_sums(rows: Floats) -> Floats:
    """What cancels but for rounding is zero, so that a knot acts only beside itself."""
    sums = rows.cumsum(0)
    return np.where(np.abs(sums) > 1e-11 * np.abs(rows).cumsum(0), sums, 0.0)


def long_sum_in(node: sp.Basic) -> list[Pair]:
    """The terms with one ramp or switch, if there are many."""
    pairs = []
    for factors in map(sp.Mul.make_args, node.args if node.is_Add and len(node.args) >= _LONG else ()):
        if len(ramps := [factor for factor in factors if isinstance(factor, Larger | Switch)]) == 1:
            pairs.append((ramps[0], sp.Mul(*(f for f in factors if f is not ramps[0]))))
    return pairs if len(pairs) >= _LONG else []


def with_long_sums(expressions: Sequence[sp.Expr], linear_in: Container[sp.Symbol] | None = None) -> list[sp.Expr]:
    """`linear_in` limits the symbols of a `Polyline`."""
    replacements = {}
    for node in subexpressions(expressions):
        if pairs := long_sum_in(node):
            taken = {ramp for ramp, _ in pairs}
            others = [term for term in node.args if sum(f in taken for f in sp.Mul.make_args(term)) != 1]
            if len(others) + len(pairs) == len(node.args):
                quick = _as_polyline(pairs)
                if quick is None or not (linear_in is None or all(s in linear_in for s in quick.args[2:])):
                    quick = Dot(*(factor for pair in pairs for factor in pair), evaluate=False)
                replacements[node] = quick + sp.Add(*others)
    return [expression.xreplace(replacements) for expression in expressions] if replacements else list(expressions)


def _as_polyline(pairs: Sequence[Pair]) -> Polyline | None:
    """If all are ramps in one argument, or all their slopes, and the coefficients are sums of symbols times numbers."""
    kinds, symbols, bends = set(), dict[sp.Symbol, int](), []
    for ramp, coefficient in pairs:
        is_slope = isinstance(ramp, Switch) and isinstance(ramp.args[0], Less) and ramp.args[1:] == (0, 1)
        inner, terms = ramp.args[0] if is_slope else ramp, coefficient.as_coefficients_dict()
        if not ((is_slope or isinstance(ramp, Larger)) and inner.args[1] == 0 and all(t.is_Symbol for t in terms)):
            return None
        shift, argument = inner.args[0].as_coeff_Add()
        kinds.add((argument, is_slope))
        bends.append((-float(shift), tuple((symbols.setdefault(s, len(symbols)), float(f)) for s, f in terms.items())))
    return (
        Polyline(Pieces(tuple(sorted(bends)), is_slope), argument, *symbols, evaluate=False)
        if len(kinds) == 1
        else None
    )


def polyline(pieces: Pieces, argument: Any, *symbols: Any) -> Any:
    """For NumPy."""
    table, stacked = pieces.table, np.stack(np.broadcast_arrays(*symbols), axis=-1)
    piece = np.searchsorted(table.knots, np.real(argument), side="right")
    # Each place reads its few symbols by one flat index, whatever the two shapes broadcast to.
    firsts = len(symbols) * np.arange(stacked.size // len(symbols)).reshape(stacked.shape[:-1])
    terms = zip(
        np.moveaxis(table.symbols[piece], -1, 0), np.moveaxis(table.weights(piece, argument), -1, 0), strict=True
    )
    return sum(stacked.take(firsts + chosen) * weight for chosen, weight in terms)


def dot(*factors: Any) -> Any:
    """For NumPy. Where the ramps vary over points and their coefficients over parameters, it is an outer product."""
    first, second = (np.array(np.broadcast_arrays(*factors[side::2])) for side in (0, 1))
    rank = max(first.ndim, second.ndim) - 1
    left, right = ((1,) * (rank + 1 - each.ndim) + each.shape[1:] for each in (first, second))
    if any(a > 1 and b > 1 for a, b in zip(left, right, strict=True)):
        return np.einsum("i...,i...->...", first, second)
    product = (first.reshape(len(first), -1).T @ second.reshape(len(second), -1)).reshape(left + right)
    interleaved = [axis + side for axis in range(rank) for side in (0, rank)]
    return product.transpose(interleaved).reshape(np.broadcast_shapes(left, right))
