"""Rational functions of a graph's leaves, over the rationals: to and from nodes, and as text in the spec's syntax."""

import math
from collections.abc import Mapping, Sequence

from flint import fmpq

from pinnrl.algebra.graph import CALL, Graph, Node
from pinnrl.algebra.polynomials import Fraction, Fractions, Polynomial, context, name_of, used
from pinnrl.algebra.system import Effort


class Notation:
    def __init__(self, graph: Graph, leaves: Sequence[Node]) -> None:
        self.graph, self.leaves = graph, list(leaves)
        self.ring = context(map(name_of, leaves), is_modular=False, ordering="deglex")

    def whole(self, polynomial: Polynomial) -> Fraction:
        return Fraction(polynomial, self.ring.constant(1))

    def fraction(self, node: Node, effort: Effort) -> Fraction:
        known = {leaf: self.whole(gen) for leaf, gen in zip(self.leaves, self.ring.gens(), strict=False)}
        return self.graph.evaluate([node], Fractions(self.ring, effort), known)[0]

    def node(self, fraction: Fraction) -> Node:
        graph = self.graph

        def term(exponents: Sequence[int], coefficient: fmpq) -> Node:
            powers = (graph.power(leaf, int(k)) for leaf, k in zip(self.leaves, exponents, strict=False) if k)
            return graph.multiply(graph.number(coefficient), *powers)

        above, below = (graph.add(*(term(*each) for each in part.terms())) for part in fraction)
        return graph.multiply(above, graph.power(below, -1))

    def leaves_in(self, fraction: Fraction) -> set[Node]:
        return {self.leaves[i] for part in fraction for i in used(part)}

    def text(self, fraction: Fraction) -> str:
        labels = {i: label(self.graph, self.leaves[i]) for part in fraction for i in used(part)}
        above, below = (_shortest(part, labels) for part in fraction)
        if fraction.below.is_one():
            return above
        return f"{f'({above})' if _is_sum(above) else above}/{f'({below})' if _is_compound(below) else below}"

    def tidy(self, fraction: Fraction) -> Fraction:
        """The plainest function that says the same: no constant factor or term, and the first name on top."""
        above, below = fraction
        if above.is_constant() or (
            len(above) == len(below) == 1 and min(used(below), default=math.inf) < min(used(above))
        ):
            above, below = below, above
        shared = [(m, c) for m, c in below.terms() if above[m] != 0]
        if shared and len(shorter := above - below * above[shared[0][0]] / shared[0][1]) < len(above):
            return self.tidy(Fraction(shorter, below)) if len(shorter) else Fraction(shorter, below)
        return Fraction(primitive(above), primitive(below))


def primitive(polynomial: Polynomial) -> Polynomial:
    """With coprime whole coefficients, most of them positive, or else that of the simplest term."""
    coefficients = polynomial.coeffs()
    unit = fmpq(math.gcd(*(int(c.p) for c in coefficients)), math.lcm(*(int(c.q) for c in coefficients)))
    degrees = [sum(monomial) for monomial in polynomial.monoms()]
    balance = sum(1 if c > 0 else -1 for c in coefficients) or coefficients[degrees.index(min(degrees))]
    return polynomial / (unit if balance > 0 else -unit)


def label(graph: Graph, leaf: Node) -> str:
    if graph.kinds[leaf] != CALL:
        return str(graph.data[leaf])
    (name, order), (argument,) = graph.data[leaf], graph.arguments[leaf]
    if name == "pi":
        return name
    if name == "exp" and graph.kinds[argument] == CALL and graph.data[argument].name == "log":
        base = _text_of(graph, graph.arguments[argument][0])
        return f"sqrt({base})" if order == fmpq(1, 2) else f"({base})^({order})"
    if name.startswith("bessel"):
        return f"{name}({order}, {_text_of(graph, argument)})"
    return f"{name}({_text_of(graph, graph.scale(order, argument))})"


def _text_of(graph: Graph, node: Node) -> str:
    notation = Notation(graph, graph.leaves([node]))
    return notation.text(notation.fraction(node, Effort()))


def expanded(polynomial: Polynomial, labels: Mapping[int, str]) -> str:
    terms = []
    for exponents, coefficient in sorted(polynomial.terms(), key=lambda term: term[1] < 0):
        powers = [_power(labels[i], int(k)) for i, k in enumerate(exponents) if k]
        above = [str(abs(coefficient.p))] * (abs(coefficient.p) != 1 or not powers)
        terms.append(
            f"{'-' if coefficient < 0 else '+'} {'*'.join(above + powers)}" + f"/{coefficient.q}" * (coefficient.q != 1)
        )
    text = " ".join(terms) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def _shortest(polynomial: Polynomial, labels: Mapping[int, str]) -> str:
    plain = expanded(polynomial, labels)
    if not 1 < len(polynomial) < 200:
        return plain
    parts = sorted(((primitive(factor), count) for factor, count in polynomial.factor()[1]), key=lambda p: len(p[0]))
    unit = polynomial.leading_coefficient() / math.prod(part.leading_coefficient() ** k for part, k in parts)
    product = "*".join(_power(f"({expanded(p, labels)})" if len(p) > 1 else expanded(p, labels), k) for p, k in parts)
    return min(plain, {1: "", -1: "-"}.get(unit, f"{unit}*") + product, key=len)


def _power(base: str, exponent: int) -> str:
    return base if exponent == 1 else f"({base})^{exponent}" if "^" in _outside_brackets(base) else f"{base}^{exponent}"


def _outside_brackets(text: str) -> str:
    depth, kept = 0, []
    for letter in text:
        depth += (letter == "(") - (letter == ")")
        kept += [letter] * (depth == 0)
    return "".join(kept)


def _is_sum(text: str) -> bool:
    return " " in _outside_brackets(text)


def _is_compound(text: str) -> bool:
    return any(sign in _outside_brackets(text) for sign in " */-")
