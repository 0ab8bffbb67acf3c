"""libSBML's syntax trees -> formulas. Its parser reads the tables' formulas too, so no text is ever evaluated."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import libsbml

from pinnrl.files.errors import FileError
from pinnrl.files.petab.formula import ONE, TIME, ZERO, Formula, apply, named, number, product, total
from pinnrl.language.syntax import MOST_NESTING

_TRUE, _FALSE = apply("==", ZERO, ZERO), apply("!=", ZERO, ZERO)
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "and": "or"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_MOST_CHARACTERS, _MOST_CALLS = 50_000, 20_000


def _by_type(prefix: str, **meanings: Any) -> dict[int, Any]:
    return {getattr(libsbml, f"AST_{prefix}{name.upper()}"): meaning for name, meaning in meanings.items()}


def _call(function: str) -> Callable[..., Formula]:
    return lambda *arguments: apply(function, *arguments)


def _reciprocal(function: str) -> Callable[[Formula], Formula]:
    return lambda x: ONE / apply(function, x)


def _of_reciprocal(function: str) -> Callable[[Formula], Formula]:
    return lambda x: apply(function, ONE / x)


_CONSTANTS = _by_type("CONSTANT_", e=apply("exp", ONE), pi=Formula("pi"), true=_TRUE, false=_FALSE)
_CONSTANTS |= _by_type("NAME_", time=TIME, avogadro=number(6.02214179e23))
_RELATIONS = _by_type("RELATIONAL_", lt="<", leq="<=", gt=">", geq=">=", eq="==", neq="!=")
_ARITHMETIC = _by_type(
    "",
    plus=total,
    times=product,
    minus=lambda a, b=None: -a if b is None else a - b,
    divide=lambda a, b: a / b,
    power=_call("^"),
) | _by_type(
    "FUNCTION_",
    **{name: _call(name) for name in ("exp", "abs", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sech")},
    **{f"arc{name}": _call(f"a{name}") for name in ("sin", "cos", "tan", "sinh")},
    **{name: _reciprocal(of) for name, of in {"sec": "cos", "csc": "sin", "cot": "tan"}.items()},
    **{name: _reciprocal(of) for name, of in {"csch": "sinh", "coth": "tanh"}.items()},
    **{name: _of_reciprocal(of) for name, of in {"arcsec": "acos", "arccsc": "asin", "arccsch": "asinh"}.items()},
    arctanh=lambda x: apply("log", (ONE + x) / (ONE - x)) / number(2),
    arccosh=lambda x: apply("log", x + apply("sqrt", x * x - ONE)),
    power=_call("^"),
    ln=_call("log"),
    log=lambda base, x: apply("log10", x) if base == number(10) else apply("log", x) / apply("log", base),
    root=lambda degree, x: apply("sqrt", x) if degree == number(2) else apply("^", x, ONE / degree),
    min=lambda *each: apply("min", *each) if each[1:] else each[0],
    max=lambda *each: apply("max", *each) if each[1:] else each[0],
)
_LOGIC = _by_type(
    "LOGICAL_",
    **{"and": lambda *each: _all(each), "or": lambda *each: _not(_all(map(_not, each))), "not": lambda a: _not(a)},
    xor=lambda *each: reduce(lambda a, b: apply("or", _all([a, _not(b)]), _all([_not(a), b])), each or [_FALSE]),
    implies=lambda a, b: apply("or", _not(a), b),
)
# What PEtab's formulas have beyond SBML's
_TABLE_FUNCTIONS = {
    "log2": lambda x: apply("log", x) / apply("log", number(2)),
    "sign": lambda x: apply("if", apply(">", x, ZERO), ONE, apply("if", apply("<", x, ZERO), -ONE, ZERO)),
}


def _all(conditions: Iterable[Formula]) -> Formula:
    each = list(conditions) or [_TRUE]
    return apply("and", *each) if each[1:] else each[0]


def _not(condition: Formula) -> Formula:
    parts = map(_not, condition.parts) if condition.head in ("and", "or") else condition.parts
    return apply(_OPPOSITES[condition.head], *parts)


def _as_number(formula: Formula) -> Formula:
    return apply("if", formula, ONE, ZERO) if formula.is_condition else formula


def _as_condition(formula: Formula) -> Formula:
    return formula if formula.is_condition else apply("!=", formula, ZERO)


class Mathematics:
    """Reads the mathematics of one model, and writes out the calls of its functions."""

    def __init__(self, model: Any) -> None:
        self._functions = {function.getId(): function for function in model.getListOfFunctionDefinitions()}
        self._calls = 0

    def number(self, tree: Any, where: str, bound: Mapping[str, Formula] | None = None) -> Formula:
        return _as_number(self._whole(tree, where, bound or {}))

    def condition(self, tree: Any, where: str) -> Formula:
        return _as_condition(self._whole(tree, where, {}))

    def parse(self, text: str, where: str, known: Iterable[str]) -> Formula:
        """A `known` name stays a name, even if it is `pi` or `time`."""
        depth = max(accumulate((each == "(") - (each == ")") for each in text), default=0)
        if len(text) > _MOST_CHARACTERS or depth > MOST_NESTING:
            raise FileError(f"{where} is too long or too deeply nested", "name its parts with assignment rules")
        scope, settings = libsbml.Model(3, 2), libsbml.L3ParserSettings()
        for name in (name for name in known if name in text):
            scope.createParameter().setId(name)
        settings.setModel(scope)
        settings.setParseLog(libsbml.L3P_PARSE_LOG_AS_LN)
        settings.setParseUnits(False)
        settings.setComparisonCaseSensitivity(True)
        tree = libsbml.parseL3FormulaWithSettings(text.replace("**", "^"), settings) if text.isprintable() else None
        if tree is None:
            raise FileError(f"{where} is not a formula: `{text[:80]}`", "write it like `scale * A + offset`")
        if _has_log_with_base(tree):
            raise FileError(
                f"{where} has a `log` of two arguments, whose order tools differ on", "write `log(x)/log(b)`"
            )
        if _has_chained_power(text.replace("**", "^")):
            raise FileError(f"{where} has a chain of powers, whose order tools differ on", "add brackets: `a^(b^c)`")
        return self.number(tree, where)

    def _whole(self, tree: Any, where: str, bound: Mapping[str, Formula]) -> Formula:
        if tree is None or not tree.isWellFormedASTNode():
            raise FileError(f"{where} has no mathematics, or an operator with the wrong operands", "correct it")
        self._calls = 0
        return self._read(tree, where, bound)

    def _read(self, tree: Any, where: str, bound: Mapping[str, Formula]) -> Formula:
        kind, name = tree.getType(), tree.getName()
        if tree.isNumber():
            return _literal(tree, where)
        if kind == libsbml.AST_NAME:
            return bound.get(name) or named(name)
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        parts = [self._read(tree.getChild(place), where, bound) for place in range(tree.getNumChildren())]
        numbers = list(map(_as_number, parts))
        if kind in _ARITHMETIC:
            return _ARITHMETIC[kind](*numbers)
        if kind in _RELATIONS:
            return _all(apply(_RELATIONS[kind], *pair) for pair in pairwise(numbers))
        if kind in _LOGIC:
            return _LOGIC[kind](*map(_as_condition, parts))
        if kind == libsbml.AST_FUNCTION_PIECEWISE and parts:
            return _piecewise(numbers[::2], list(map(_as_condition, parts[1::2])), where)
        if kind == libsbml.AST_FUNCTION and name in self._functions:
            return self._written_out(name, parts, where)
        if name in _TABLE_FUNCTIONS and len(parts) == 1:
            return _TABLE_FUNCTIONS[name](*numbers)
        name = {libsbml.AST_FUNCTION_DELAY: "delay", libsbml.AST_FUNCTION_RATE_OF: "rateOf"}.get(kind, name)
        raise FileError(f"{where} uses the function `{name}`, which a spec does not have", "write it without")

    def _written_out(self, name: str, arguments: list[Formula], where: str) -> Formula:
        function = self._functions[name]
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise FileError(f"the functions in {where} call each other too often", "simplify them")
        body = function.getBody()
        if body is None or not body.isWellFormedASTNode() or function.getNumArguments() != len(arguments):
            raise FileError(f"the call of `{name}` in {where} does not fit its definition", "check its arguments")
        bound = {function.getArgument(place).getName(): each for place, each in enumerate(arguments)}
        return self._read(body, where, bound)


def _has_log_with_base(tree: Any) -> bool:
    parts = [tree.getChild(place) for place in range(tree.getNumChildren())]
    return (tree.getName() == "log" and len(parts) > 1) or any(map(_has_log_with_base, parts))


def _has_chained_power(text: str) -> bool:
    """Each innermost bracket is looked at, and then stands as a name."""
    while not re.search(r"\^[\s+-]*(\d[\d.]*[eE][+-]\d+|[\w.]+)\s*\^", text):
        text, replaced = re.subn(r"\([^()]*\)", "_", text)
        if not replaced:
            return False
    return True


def _literal(tree: Any, where: str) -> Formula:
    if tree.getType() == libsbml.AST_RATIONAL:
        return number(tree.getNumerator()) / number(tree.getDenominator())
    value = tree.getValue()
    if math.isnan(value):
        raise FileError(f"{where} holds NaN", "write a number")
    if tree.getType() == libsbml.AST_REAL_E and math.isfinite(value) and value:  # libSBML's product is a bit off
        value = float(Decimal(repr(tree.getMantissa())).scaleb(tree.getExponent()))
    return number(value)


def _piecewise(values: list[Formula], conditions: list[Formula], where: str) -> Formula:
    if len(values) == len(conditions) and conditions[-1] != _TRUE and _not(conditions[-1]) not in conditions:
        raise FileError(f"a `piecewise` in {where} may have no value", "give it an `otherwise`")
    result = values[-1]
    for value, condition in reversed(list(zip(values[:-1], conditions, strict=False))):
        result = apply("if", condition, value, result)
    return result
