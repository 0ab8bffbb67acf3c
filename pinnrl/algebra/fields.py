"""A point at which a graph is evaluated exactly: modulo a prime, or in real balls that enclose the true values."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import flint
from flint import arb, arb_mat, arb_poly, arb_series, fmpq, nmod, nmod_mat, nmod_poly

from pinnrl.algebra.graph import Function, Graph, Node, Ring

# A safe prime, so that a square has every rational power; under 2^50, so that NumPy can multiply modulo it.
PRIME = 2**50 - 161
BITS = 700


def hashed(*key: object) -> int:
    """A random residue that depends on the key alone, so that no result depends on the order of the draws."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=12).digest()) % PRIME


def is_opaque(function: Function) -> bool:
    """Whether it stands for a function that is not analysed, such as a switch or a table."""
    return function.name.startswith("?")


class Point(Ring, ABC):
    """Variables without a given value have a random one."""

    def __init__(self, graph: Graph, seed: object, given: Mapping[str, Any] | None = None) -> None:
        self.graph, self.seed, self.given = graph, seed, given or {}
        self._known: dict[Node, Any] = {}

    def __call__(self, nodes: Sequence[Node]) -> list[Any]:
        return self.graph.evaluate(nodes, self, self._known)

    @abstractmethod
    def polynomial(self, coefficients: Sequence[Any]) -> Any: ...

    @abstractmethod
    def truncated_product(self, first: Any, second: Any, length: int) -> Any: ...

    @abstractmethod
    def truncated_power(self, base: Any, exponent: int, length: int) -> Any: ...

    @abstractmethod
    def matrix(self, rows: int, columns: int) -> Any: ...

    @abstractmethod
    def echelon(self, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
        """The rows of the reduced echelon form that are not zero."""

    def rank(self, rows: Sequence[Sequence[Any]]) -> int:
        return len(self.echelon(rows))

    def is_zero(self, value: Any) -> bool:
        return bool(value == 0)

    def null_space(self, rows: Sequence[Sequence[Any]], columns: int) -> dict[int, list[Any]]:
        """For each column that depends on earlier ones, the null vector that is 1 there and 0 at the other such."""
        reduced = {next(i for i, x in enumerate(row) if not self.is_zero(x)): row for row in self.echelon(rows)}
        zero = self.number(fmpq(0))
        return {
            free: [-reduced[i][free] if i in reduced else zero + int(i == free) for i in range(columns)]
            for free in range(columns)
            if free not in reduced
        }


class Modular(Point):
    """A call has a random value, which keeps exp(2x) = exp(x)² and sin² + cos² = 1 and forgets other identities.

    Forgetting can only raise a rank.
    """

    def number(self, value: fmpq) -> nmod:
        return nmod(value, PRIME)

    def variable(self, name: str) -> nmod:
        return nmod(self.given[name] if name in self.given else hashed(self.seed, name), PRIME)

    def power(self, base: nmod, exponent: int) -> nmod:
        return base**exponent if exponent > 0 else (1 / base) ** -exponent

    def call(self, function: Function, argument: nmod) -> nmod:
        name, order = function
        if name in ("sin", "cos"):
            sign = 1 if 2 * int(argument) < PRIME else -1
            half = nmod(sign * hashed(self.seed, "angle", int(sign * argument)) * (argument != 0), PRIME)
            return (2 * half if name == "sin" else 1 - half**2) / (1 + half**2)
        if name == "exp":
            square = nmod(hashed(self.seed, name, int(argument)) if argument != 0 else 1, PRIME) ** 2
            return square ** (int(order.p) * pow(int(order.q), -1, PRIME // 2) % (PRIME // 2))
        if name == "log" and argument == 0:
            raise ZeroDivisionError("log(0)")
        return nmod(hashed(self.seed, name, str(order), int(argument)), PRIME)

    def polynomial(self, coefficients: Sequence[Any]) -> nmod_poly:
        return nmod_poly(list(coefficients), PRIME)

    def truncated_product(self, first: nmod_poly, second: nmod_poly, length: int) -> nmod_poly:
        return first.mul_low(second, length)

    def truncated_power(self, base: nmod_poly, exponent: int, length: int) -> nmod_poly:
        if exponent < 0:
            if base[0] == 0:
                raise ZeroDivisionError("a pole at the start")
            base = base.inverse_series_trunc(length)
        return base if abs(exponent) == 1 else base.pow_trunc(abs(exponent), length)

    def matrix(self, rows: int, columns: int) -> nmod_mat:
        return nmod_mat(rows, columns, PRIME)

    def echelon(self, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
        if not rows:
            return []
        reduced, rank = nmod_mat(list(rows), PRIME).rref()
        return reduced.tolist()[:rank]

    def rank(self, rows: Sequence[Sequence[Any]]) -> int:
        return nmod_mat(list(rows), PRIME).rank() if rows else 0


class Balls(Point):
    """To be used under `precisely()`. What it finds to be other than zero is so for certain."""

    def number(self, value: fmpq) -> arb:
        return arb(value)

    def variable(self, name: str) -> arb:
        return arb(self.given[name] if name in self.given else plain_value(self.seed, name))

    def power(self, base: arb, exponent: int) -> arb:
        return _finite(base**exponent)

    def call(self, function: Function, argument: arb) -> arb:
        name, order = function
        if name == "pi":
            return arb.pi()
        if is_opaque(function):
            return arb(plain_value(self.seed, name, argument.str(40, radius=False)))
        if name.startswith("bessel"):
            bessel = getattr(argument, f"bessel_{name[6]}")
            if not name.endswith("'"):
                return _finite(bessel(order))
            below, above = {"j": (1, -1), "i": (1, 1), "k": (-1, -1)}[name[6]]
            return _finite(below * bessel(order - 1) + above * bessel(order + 1)) / 2
        if name == "expint1":
            return _finite(argument.expint(1))
        return _finite(getattr(argument * order, name)())

    def polynomial(self, coefficients: Sequence[Any]) -> arb_poly:
        return arb_poly(list(coefficients))

    def truncated_product(self, first: arb_poly, second: arb_poly, length: int) -> arb_poly:
        return (first * second).truncate(length)

    def truncated_power(self, base: arb_poly, exponent: int, length: int) -> arb_poly:
        if exponent > 0:
            return (base**exponent).truncate(length)
        _finite(1 / base[0])
        flint.ctx.cap = max(flint.ctx.cap, length)
        return arb_poly((arb_series((base**-exponent).coeffs(), prec=length).inv()).coeffs())

    def matrix(self, rows: int, columns: int) -> arb_mat:
        return arb_mat(rows, columns)

    def is_zero(self, value: arb) -> bool:
        return bool(value.contains(0))

    def echelon(self, rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
        pending, done = [arb_mat([list(row)]) for row in rows], list[arb_mat]()
        for column in range(len(rows[0]) if rows else 0):
            usable = [i for i, row in enumerate(pending) if not self.is_zero(row[0, column])]
            if usable:
                pivot = pending.pop(max(usable, key=lambda i: _clearness(pending[i], column)))
                pivot = pivot * (1 / pivot[0, column])
                done, pending = ([row - pivot * row[0, column] for row in part] for part in (done, pending))
                done.append(pivot)
        return [row.entries() for row in done]


def _clearness(row: arb_mat, column: int) -> float:
    return min(row[0, column].rel_accuracy_bits(), BITS)


def _finite(value: arb) -> arb:
    if not value.is_finite():
        raise ZeroDivisionError("no real value")
    return value


def plain_value(*key: object) -> float:
    """A random real of ordinary size, for a variable that nothing is known of."""
    return 0.3 + 0.6 * hashed(*key) / PRIME


def precisely() -> Any:
    return flint.ctx.workprec(BITS)
