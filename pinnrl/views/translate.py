"""SymPy -> graph. Every function becomes one of a few, so that equal things are seen to be equal."""

import math
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction

import sympy as sp
from flint import fmpq

from pinnrl.algebra.graph import ONE, ZERO, Function, Graph, Node
from pinnrl.model import nodes

_SAME_NAME = (sp.asin, sp.atan, sp.asinh, sp.erf, sp.erfc, nodes.Expint1)
_MOST_SPLIT_TERMS = 24
_HIGHEST_POWER = 1000


class NotAnalytic(Exception):
    """The expression has something that the exact methods do not know."""


def exact(value: float) -> sp.Expr:
    """The number that was meant: 1/3 for 0.3333333333333333, and pi/2 for 1.5707963267948966."""
    if not math.isfinite(value):
        raise NotAnalytic("an infinite end")
    for unit in (sp.S.One, sp.pi):
        near = Fraction(value / float(unit)).limit_denominator(100_000 if unit == 1 else 1000)
        if near and abs(value) < 1e9 and math.isclose(float(near) * float(unit), value, rel_tol=1e-15):
            return sp.Rational(near) * unit
    return sp.Rational(Fraction(repr(float(value))))


def _fraction(number: sp.Expr) -> fmpq:
    return fmpq(*Fraction(repr(float(number))).as_integer_ratio()) if number.is_Float else fmpq(number.p, number.q)


class Translator:
    """Switches and tables become opaque calls. `positive` names the symbols whose logarithm can be split off.

    `given` has the nodes of some subexpressions. A switch takes one side at one `place`, and may not at another.
    """

    def __init__(
        self,
        graph: Graph,
        constants: Collection[sp.Symbol],
        positive: Collection[sp.Symbol],
        given: Mapping[sp.Basic, Node],
        place: object = None,
    ):
        self.graph, self._constants, self._positive, self._place = graph, set(constants), positive, place
        self._known: dict[sp.Basic, Node] = dict(given)

    def __call__(self, expression: sp.Basic) -> Node:
        if expression not in self._known:
            self._known[expression] = self._translate(expression)
        return self._known[expression]

    def each(self, expressions: Iterable[sp.Basic]) -> list[Node]:
        return [self(expression) for expression in expressions]

    def _translate(self, node: sp.Basic) -> Node:
        graph = self.graph
        if node.is_Symbol:
            return graph.variable(node.name)
        if node.is_Rational or node.is_Float:
            return graph.number(_fraction(node))
        if node.is_Add or node.is_Mul:
            return (graph.add if node.is_Add else graph.multiply)(*self.each(node.args))
        if node.is_Pow:
            return self._power(*node.args)
        if node is sp.pi or node is sp.E:
            return graph.pi() if node is sp.pi else self._exp(sp.S.One, ONE)
        if not node.args:
            raise NotAnalytic(f"`{node}`")
        return self._elementary(node) if len(node.args) == 1 else self._of_several(node)

    def _elementary(self, node: sp.Expr) -> Node:
        graph, (x,) = self.graph, node.args
        if isinstance(node, _SAME_NAME):
            return graph.call(Function(type(node).__name__.lower()), self(x))
        if isinstance(node, sp.sin | sp.cos | sp.tan | sp.cot):
            sine, cosine = (graph.call(Function(name), self(x)) for name in ("sin", "cos"))
            ratios = {sp.sin: (sine, ONE), sp.cos: (cosine, ONE), sp.tan: (sine, cosine), sp.cot: (cosine, sine)}
        elif isinstance(node, sp.sinh | sp.cosh | sp.tanh | sp.coth | sp.sech):
            up, down, two = self._exp(x, ONE), self._exp(-x, ONE), graph.number(2)
            odd, even = graph.subtract(up, down), graph.add(up, down)
            ratios = {sp.sinh: (odd, two), sp.cosh: (even, two), sp.tanh: (odd, even), sp.coth: (even, odd)}
            ratios[sp.sech] = two, even
        elif isinstance(node, sp.exp):
            return self._exp(x, ONE)
        elif isinstance(node, sp.log):
            return graph.add(*(graph.multiply(self(weight), log) for weight, log in self._logarithms(x)))
        elif isinstance(node, sp.acos):
            return graph.subtract(graph.scale(fmpq(1, 2), graph.pi()), graph.call(Function("asin"), self(x)))
        elif isinstance(node, sp.Abs | sp.sign):
            return self(nodes.Larger(x, -x) if isinstance(node, sp.Abs) else nodes.Switch(nodes.Less(x, 0), -1, 1))
        else:
            raise NotAnalytic(f"`{type(node).__name__}`")
        above, below = ratios[type(node)]
        return graph.multiply(above, graph.power(below, -1))

    def _of_several(self, node: sp.Expr) -> Node:
        graph, (first, second, *_) = self.graph, node.args
        if isinstance(node, sp.besseli | sp.besselj | sp.besselk) and first.is_Number:
            return graph.call(Function(type(node).__name__, _fraction(first)), self(second))
        if isinstance(node, sp.binomial) and second.is_Integer and 0 <= second <= _HIGHEST_POWER:
            return graph.multiply(*(self((first - i) / (i + 1)) for i in range(second)))
        if isinstance(node, nodes.Larger) and nodes.symbols_in(node) <= self._constants:
            size = self._exp(sp.S.Half, graph.call(Function("log"), graph.power(self((first - second) / 2), 2)))
            return graph.add(self((first + second) / 2), size)
        if isinstance(node, nodes.Larger):
            return self(nodes.Switch(nodes.Less(first, second), second, first))
        if isinstance(node, nodes.Switch):
            share = self(first)
            return graph.add(
                *map(graph.multiply, (share, graph.subtract(ONE, share)), self.each(node.args[1:]), strict=True)
            )
        if isinstance(node, nodes.Comparison):
            # Only signs matter: not the size of a factor, and of a sum only the ratios of its terms.
            bases = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(first - second))
            deciding = (base / base.args[0] if base.is_Add else base for base in bases if base.args)
            return graph.multiply(self._unknown(node), *(graph.call(Function(f"?{node}"), self(x)) for x in deciding))
        if isinstance(node, nodes.Condition):
            return graph.multiply(self._unknown(node), *self.each(node.args))
        if isinstance(node, nodes.Tabulated | nodes.TabulatedSlope):
            return graph.call(Function(f"?{type(node).__name__} {first}"), self(second))
        if isinstance(node, nodes.Signal):
            return self(nodes.Jet.of(first.name, [second.name] * node.args[2]))
        raise NotAnalytic(f"`{type(node).__name__}`")

    def _unknown(self, node: sp.Expr) -> Node:
        return self.graph.call(Function(f"?{node}"), self.graph.variable(f"?{self._place}"))

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Node:
        if exponent.is_Number and (power := _fraction(exponent)).q == 1:
            if abs(power) > _HIGHEST_POWER:
                raise NotAnalytic(f"a power above {_HIGHEST_POWER}")
            return self.graph.power(self(base), int(power))
        if self(base) == ZERO:
            return ZERO
        return self.graph.multiply(*(self._exp(weight * exponent, log) for weight, log in self._logarithms(base)))

    def _logarithms(self, x: sp.Expr) -> list[tuple[sp.Expr, Node]]:
        """log(x) as a weighted sum, with the factors that are surely positive split off."""
        parts, rest = [], []
        for factor in sp.Mul.make_args(x):
            base, exponent = factor.as_base_exp()
            if base is sp.E:
                parts.append((exponent, ONE))
            elif base in self._positive or base is sp.pi or (base.is_Number and base > 0):
                parts.append((exponent, self.graph.call(Function("log"), self(base))))
            else:
                rest.append(factor)
        return [*parts, (sp.S.One, self.graph.call(Function("log"), self(sp.Mul(*rest))))]

    def _exp(self, x: sp.Expr, times: Node) -> Node:
        """exp(x*times), as a product over the terms of x."""
        terms = (term.as_coeff_Mul() for term in _terms(x))
        graph = self.graph
        calls = ((_fraction(factor), graph.multiply(self(rest), times)) for factor, rest in terms)
        return graph.multiply(*(graph.call(Function("exp", order), node) for order, node in calls if order))


def _terms(x: sp.Expr) -> list[sp.Expr]:
    """With products multiplied out, where that stays short."""
    if x.is_Add:
        return [part for term in x.args for part in _terms(term)]
    if x.is_Mul and math.prod(map(len, parts := [_terms(factor) for factor in x.args])) <= _MOST_SPLIT_TERMS:
        products = [sp.S.One]
        for part in parts:
            products = [product * term for product in products for term in part]
        return products
    return [x]
