"""Lowers `require` and `claim`: what a spec demands of its results."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, listed, suggest
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.nodes import Less, symbols_in
from pinnrl.model.problem import Problem

# Each with its number of names, and the analysis that it needs.
_MEASURES = {
    "sd": (1, "fisher"),
    "rel_sd": (1, "fisher"),
    "correlation": (2, "fisher"),
    "relative_condition": (0, "conditioning"),
    "bounded": (1, "profile"),
    "identifiable": (1, "structural"),
    "locally_identifiable": (1, "structural"),
}
TESTS = ("bounded", "identifiable", "locally_identifiable")
_MOST_CLAUSES = 20_000


@dataclass(frozen=True)
class Measure:
    kind: str
    names: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(self.names)})" if self.names else self.kind


@dataclass(frozen=True)
class Clause:
    """A comparison or a test; or else all, or any, of its parts."""

    condition: sp.Expr | None = None
    measures: tuple[tuple[sp.Symbol, Measure], ...] = ()
    parts: tuple[Clause, ...] = ()
    needs_all: bool = True

    def every_measure(self) -> Iterator[Measure]:
        yield from (measure for _, measure in self.measures)
        yield from (measure for part in self.parts for measure in part.every_measure())


@dataclass(frozen=True)
class Gate:
    text: str
    line: int
    clause: Clause


@dataclass(frozen=True)
class Claim:
    name: str
    value: float
    error: float | None


@dataclass(frozen=True)
class Demands:
    gates: tuple[Gate, ...] = ()
    claims: tuple[Claim, ...] = ()

    @property
    def analyses(self) -> set[str]:
        needed = {_MEASURES[measure.kind][1] for gate in self.gates for measure in gate.clause.every_measure()}
        return needed | ({"fisher", "profile"} if self.claims else set())


def lower_demands(statements: Sequence[Node], problem: Problem, lowerer: Lowerer, errors: Errors) -> Demands:
    gates, claims = [], dict[str, Claim]()
    for statement in statements:
        with errors.collect():
            if statement.kind == "require":
                text = " ".join(statement[0].span.text.split())
                gates.append(Gate(text, statement.span.line, _clause(statement[0], problem, lowerer)))
            elif statement.kind == "claim":
                if statement[0].text in claims:
                    raise error(statement[0].span, f"`{statement[0].text}` has a claim already", "keep one")
                claims[statement[0].text] = _claim(statement, problem, lowerer)
    return Demands(tuple(gates), tuple(claims.values()))


def _claim(statement: Node, problem: Problem, lowerer: Lowerer) -> Claim:
    name, *numbers = statement
    if _members(name, problem) != [name.text]:
        raise error(name.span, f"`{name.text}` stands for several parameters", "make the one meant a `quantity`")
    value, *errors = (lowerer.constant(node, "a claim") for node in numbers)
    if errors and not 0 < errors[0] < math.inf:
        raise error(numbers[1].span, "a standard error must be positive", "give it, or leave out the `+-`")
    return Claim(name.text, value, errors[0] if errors else None)


def _clause(node: Node, problem: Problem, lowerer: Lowerer) -> Clause:
    if node.kind == "group":
        return _clause(node[0], problem, lowerer)
    if node.kind in ("any", "all"):
        return Clause(parts=tuple(_clause(part, problem, lowerer) for part in node), needs_all=node.kind == "all")
    found: dict[str, tuple[sp.Symbol, str, list[list[str]]]] = {}
    plain = _without_measures(node, found, problem)
    values = {key: Less(sp.S.Half, symbol) if kind in TESTS else symbol for key, (symbol, kind, _) in found.items()}
    if not found or not (node.kind == "comparison" or (node.kind == "call" and node[0].text in TESTS)):
        fix = f"write it like `rel_sd(NAME) < 5%` or `bounded(NAME)`, with one of {listed(_MEASURES)}"
        called = next((part[0].text for part in node.walk() if part.kind == "call" and not found), "")
        raise error(node.span, "a gate compares a measure of the results with a limit", suggest(called, _MEASURES, fix))
    condition = lowerer.condition(plain, values)
    for other in symbols_in(condition) - {symbol for symbol, _, _ in found.values()}:
        raise error(node.span, f"a gate cannot use `{other}` by itself", "compare its `sd` or `rel_sd` with a number")
    groups = list(dict.fromkeys(tuple(group) for _, _, own in found.values() for group in own))
    if math.prod(map(len, groups)) > _MOST_CLAUSES:
        raise error(node.span, "this gate stands for too many comparisons", "name single parameters, or quantities")
    parts = []
    for members in product(*groups):  # a `per` or `knots` parameter stands for each of its members
        named = dict(zip(groups, members, strict=True))
        measures = ((s, Measure(kind, tuple(named[tuple(group)] for group in own))) for s, kind, own in found.values())
        parts.append(Clause(condition, tuple(measures)))
    return Clause(parts=tuple(parts))


def _without_measures(node: Node, found: dict[str, tuple[sp.Symbol, str, list[list[str]]]], problem: Problem) -> Node:
    """With a name of our own in place of each."""
    kind = node[0].text if node.kind == "call" else node.text if node.kind == "name" else ""
    if kind not in _MEASURES or (node.kind == "name" and _MEASURES[kind][0]):
        return replace(node, children=tuple(_without_measures(child, found, problem) for child in node))
    arguments, count = node.children[1:], _MEASURES[kind][0]
    if len(arguments) != count or any(argument.kind != "name" for argument in arguments):
        example = f"{kind}({', '.join('AB'[:count])})" if count else kind
        raise error(node.span, f"`{kind}` takes {count or 'no'} name{'s' * (count != 1)}", f"write `{example}`")
    key = f"measure {len(found)}"
    found[key] = sp.Dummy(real=True), kind, [_members(argument, problem) for argument in arguments]
    return Node("name", node.span, text=key)


def _members(name: Node, problem: Problem) -> list[str]:
    declared = [*problem.namespace.of_kind("parameter"), *problem.namespace.of_kind("quantity")]
    if name.text not in (known := [each.name.text.partition("[")[0] for each in declared]):
        fix = suggest(name.text, known, f"use one of {listed(dict.fromkeys(known[:20]))}")
        raise error(name.span, f"`{name.text}` is neither a parameter nor a quantity", fix)
    return [each for each in problem.names if each.startswith(f"{name.text}[")] or [name.text]
