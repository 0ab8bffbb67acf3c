"""Formulas as their authors arranged them, which SymPy would not keep, and their spelling in a spec."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from pinnrl.files.errors import FileError

RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RELATIONS |= {"==": operator.eq, "!=": operator.ne}
_IF, _OR, _AND, _RELATION, _SUM, _SIGN, _PRODUCT, _POWER, _ATOM = range(9)  # how tightly each binds
_MOST_OPERATIONS = 100_000


@dataclass(frozen=True)
class Formula:
    head: str  # `name`, `number`, `time`, `pi`, `column`, `if`, an operator (`-` is the sign) or a function
    parts: tuple[Formula, ...] = ()
    name: str = ""
    value: float = 0.0

    def __post_init__(self) -> None:
        if self.size > _MOST_OPERATIONS:
            cause = f"written out, a formula has more than {_MOST_OPERATIONS:,} operations"
            raise FileError(cause, "name its parts with assignment rules")

    @cached_property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)

    @cached_property
    def names(self) -> frozenset[str]:
        """Time has the empty name, which no identifier can take."""
        own = frozenset([self.name] if self.head in ("name", "time") else [])
        return own.union(*(part.names for part in self.parts))

    @property
    def is_number(self) -> bool:
        return self.head == "number"

    @property
    def is_negated(self) -> bool:
        return self.head == "-" or self.value < 0

    @property
    def is_condition(self) -> bool:
        return self.head in ("and", "or", *RELATIONS)

    def __add__(self, other: Formula) -> Formula:
        return total(self, other)

    def __sub__(self, other: Formula) -> Formula:
        return total(self, -other)

    def __mul__(self, other: Formula) -> Formula:
        return product(self, other)

    def __truediv__(self, other: Formula) -> Formula:
        if self.is_negated:
            return -(-self / other)
        return self if other == ONE or self == ZERO else apply("/", self, other)

    def __neg__(self) -> Formula:
        if self.is_number:
            return number(-self.value)
        return self.parts[0] if self.head == "-" else Formula("-", (self,))

    def replacing(self, replacements: Mapping[Formula, Formula]) -> Formula:
        if self in replacements or not self.parts:
            return replacements.get(self, self)
        return apply(self.head, *(part.replacing(replacements) for part in self.parts))

    def substituting(self, meaning: Callable[[str], Formula | None]) -> Formula:
        """Names without a meaning stay."""
        if not self.parts:
            return (meaning(self.name) if self.names else None) or self
        return apply(self.head, *(part.substituting(meaning) for part in self.parts))


def number(value: float) -> Formula:
    return Formula("number", value=float(value) + 0.0)


def named(name: str) -> Formula:
    return Formula("name", name=name)


ZERO, ONE, TIME = number(0), number(1), Formula("time")


def apply(head: str, *parts: Formula) -> Formula:
    if head == "-":
        return -parts[0]
    if head in ("+", "*"):
        return total(*parts) if head == "+" else product(*parts)
    return Formula(head, parts)


def total(*terms: Formula) -> Formula:
    return _joined("+", terms, ZERO)


def product(*factors: Formula) -> Formula:
    if ZERO in factors:
        return ZERO
    unsigned = _joined("*", tuple(-factor if factor.is_negated else factor for factor in factors), ONE)
    return -unsigned if sum(factor.is_negated for factor in factors) % 2 else unsigned


def _joined(head: str, operands: tuple[Formula, ...], neutral: Formula) -> Formula:
    parts = [part for each in operands if each != neutral for part in (each.parts if each.head == head else [each])]
    return Formula(head, tuple(parts)) if len(parts) > 1 else parts[0] if parts else neutral


def folded(formula: Formula) -> Formula:
    """With its arithmetic on numbers done, and the branches that numbers rule out cut off. Truth is 1 or 0."""
    if not formula.parts:
        return formula
    head, parts = formula.head, [folded(part) for part in formula.parts]
    if head == "if" and (parts[0].is_number or parts[1] == parts[2]):
        return parts[1] if parts[0].value else parts[2]
    if (head == "and" and ZERO in parts) or (head == "/" and parts[0] == ZERO):
        return ZERO
    if head == "or" and ONE in parts:
        return ONE
    if all(part.is_number for part in parts):
        values = [part.value for part in parts]
        if head in RELATIONS:
            return number(RELATIONS[head](*values))
        if head == "/" and values[1]:
            return number(values[0] / values[1])
        if combine := {"+": sum, "*": math.prod, "and": all, "or": any, "max": max, "min": min}.get(head):
            return number(combine(values))  # type: ignore[operator]
    return apply(head, *parts)


def digits(value: float) -> str:
    """The shortest text that reads back as the same float."""
    mantissa, _, exponent = repr(float(value)).partition("e")
    return mantissa.removesuffix(".0") + (f"e{int(exponent)}" if exponent else "")


def spelt(formula: Formula, spelling: Callable[[str], str]) -> str:
    def operand(part: Formula, least: int) -> str:
        text, binding = written(part)
        return text if binding >= least else f"({text})"

    def term(part: Formula) -> str:
        return f" - {operand(-part, _PRODUCT)}" if part.is_negated else f" + {operand(part, _SUM)}"

    def written(node: Formula) -> tuple[str, int]:
        head, parts = node.head, node.parts
        match head:
            case "number":
                return digits(node.value), _SIGN if node.value < 0 else _ATOM
            case "name" | "time":
                return spelling(node.name), _ATOM
            case "pi":
                return head, _ATOM
            case "column":
                return f'column("{spelling(node.name)}")', _ATOM
            case "+":
                return operand(parts[0], _SUM) + "".join(map(term, parts[1:])), _SUM
            case "-":
                return f"-{operand(parts[0], _PRODUCT)}", _SIGN
            case "*":
                return "*".join(operand(part, _PRODUCT) for part in parts), _PRODUCT
            case "/":
                return f"{operand(parts[0], _PRODUCT)}/{operand(parts[1], _POWER)}", _PRODUCT
            case "^":
                return "^".join(operand(part, _ATOM) for part in parts), _POWER
            case "if":
                return f"if {operand(parts[0], _OR)} then {operand(parts[1], _OR)} else {operand(parts[2], _IF)}", _IF
            case "or" | "and":
                return f" {head} ".join(operand(part, _RELATION) for part in parts), _OR if head == "or" else _AND
        if head in RELATIONS:
            return f" {head} ".join(operand(part, _SUM) for part in parts), _RELATION
        return f"{head}({', '.join(operand(part, _IF) for part in parts)})", _ATOM

    return written(formula)[0]
