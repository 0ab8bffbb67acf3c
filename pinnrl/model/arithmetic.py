"""Keeps numbers and expressions small enough for SymPy, which would otherwise compute 9^9^9^9 exactly."""

import math
from fractions import Fraction

import sympy as sp

from pinnrl.language.diagnostics import error
from pinnrl.language.source import Span
from pinnrl.language.syntax import MOST_NESTING
from pinnrl.model.nodes import subexpressions
from pinnrl.model.program import evaluate

MOST_OPERATIONS = 100_000
_LARGEST_COUNT = 10_000
_MOST_EXACT_BITS = 256


def literal(text: str, span: Span) -> sp.Expr:
    value = float(text)
    if math.isinf(value) or (value == 0 and text.lower().partition("e")[0].strip("0.")):
        raise error(span, "this number does not fit a 64-bit float", "use other units")
    if value == 0 or len(text) > 50:
        return sp.Float(value) if value else sp.S.Zero
    return _bounded(sp.Rational(*Fraction(text).as_integer_ratio()))


def _bounded(number: sp.Expr) -> sp.Expr:
    is_long = number.is_Rational and max(abs(number.p), number.q).bit_length() > _MOST_EXACT_BITS
    return sp.Float(number) if is_long else number


def _without_large_integers(function: type, arguments: list[sp.Expr]) -> list[sp.Expr]:
    """Makes floats of large numbers where SymPy would use them as an exponent or as a count."""

    def floated(argument: sp.Expr) -> sp.Expr:
        large = (n for n in subexpressions([argument]) if n.is_Rational and abs(n) > _LARGEST_COUNT)
        return argument.xreplace({number: sp.Float(number) for number in large})

    if function is sp.Pow:
        return [arguments[0], floated(arguments[1])]
    is_counting = function in (sp.binomial, sp.besseli, sp.besselj, sp.besselk)
    if is_counting or (function is sp.exp and any(isinstance(n, sp.log) for n in subexpressions(arguments))):
        return list(map(floated, arguments))
    return arguments


class Bounds:
    """Checks each expression as it is built; sizes count a `let` once for each use."""

    def __init__(self) -> None:
        self._measured: dict[sp.Basic, tuple[int, int, bool]] = {}

    def apply(self, function: type, arguments: list[sp.Expr], span: Span) -> sp.Expr:
        if all(self.is_constant(argument) for argument in arguments):
            self._check_value(function(*arguments, evaluate=False), arguments, span)
        built = function(*_without_large_integers(function, arguments))
        if built.is_Add or built.is_Mul or built.is_Number:
            terms = [term.as_coeff_Mul() for term in sp.Add.make_args(built)]
            if any(factor.is_finite and math.isinf(float(factor)) for factor, _ in terms):
                raise error(span, "a factor here does not fit a 64-bit float", "use other units")
            if any(_bounded(factor) is not factor for factor, _ in terms):
                built = sp.Add(*(_bounded(factor) * rest for factor, rest in terms))
        return self.checked(built, span)

    def checked(self, expression: sp.Expr, span: Span) -> sp.Expr:
        size, depth, _ = self._measure(expression)
        if size > MOST_OPERATIONS:
            raise error(span, f"written out, this has more than {MOST_OPERATIONS:,} operations", "simplify it")
        if depth > 3 * MOST_NESTING:  # a level of brackets holds up to a function, a sum and a product
            raise error(span, f"written out, this is nested more than {MOST_NESTING} levels deep", "simplify it")
        return expression

    def is_constant(self, expression: sp.Expr) -> bool:
        return self._measure(expression)[2]

    def _measure(self, node: sp.Basic) -> tuple[int, int, bool]:
        if node not in self._measured:
            parts = [self._measure(argument) for argument in node.args]
            self._measured[node] = (
                1 + sum(size for size, _, _ in parts),
                1 + max((depth for _, depth, _ in parts), default=0),
                not node.is_Symbol and all(constant for _, _, constant in parts),
            )
        return self._measured[node]

    @staticmethod
    def _check_value(constant: sp.Expr, arguments: list[sp.Expr], span: Span) -> None:
        value = float(evaluate(constant, {}))
        if math.isnan(value):
            raise error(span, "this has no real value", "check the signs inside roots, logarithms and powers")
        if math.isinf(value) and not any(argument.is_infinite for argument in arguments):
            raise error(span, "this is infinite, or too large for a 64-bit float", "check for a division by zero")
