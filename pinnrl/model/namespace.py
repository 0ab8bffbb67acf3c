"""The spec's one namespace: what each name is, and which axes each state depends on."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, listed, suggest
from pinnrl.language.source import Span
from pinnrl.language.syntax import Node
from pinnrl.model.calculus import derivative
from pinnrl.model.families import PerLevel, UnknownFunction
from pinnrl.model.nodes import Divergence, Jet, jets_in, subexpressions, symbol

RESERVED = ("if", "then", "else", "and", "or", "pi", "inf")
_MOST_SPACE_AXES = 3


@dataclass(frozen=True)
class Declaration:
    kind: str
    name: Node
    statement: Node
    arguments: tuple[Node, ...] = ()


@dataclass(frozen=True)
class Gather:
    """An expression in states, at a place along some axes or integrated between limits along one."""

    expression: sp.Expr
    over: tuple[tuple[sp.Symbol, sp.Expr, sp.Expr | None], ...]  # each axis, with the place or the two limits
    span: Span = field(compare=False)

    @property
    def parts(self) -> list[sp.Expr]:
        return [self.expression, *(end for _, *ends in self.over for end in ends if end is not None)]


def _declarations(statement: Node) -> Iterator[Declaration]:
    def arguments(node: Node) -> tuple[Node, ...]:
        clause = node.find("arguments")
        return clause.children if clause else ()

    if statement.kind in ("time", "space", "sensor", "quantity", "sample"):
        yield Declaration(statement.kind, statement[0], statement)
    elif statement.kind in ("covariate", "parameter", "let", "input"):
        yield from (Declaration(statement.kind, name, statement, arguments(statement)) for name in statement[0])
    elif statement.kind == "state":
        yield from (Declaration("state", each[0], statement, arguments(each)) for each in statement)


class Namespace:
    def __init__(self, statements: Sequence[Node], errors: Errors) -> None:
        self.declared: dict[str, Declaration] = {}
        for statement in statements:
            for declaration in _declarations(statement):
                with errors.collect():
                    self._declare(declaration)
        self.time = next((symbol(d.name.text) for d in self.of_kind("time")), None)
        self.space = [symbol(d.name.text) for d in self.of_kind("space")]
        self.axes = [self.time, *self.space] if self.time else self.space
        self.coordinates = self.axes + [symbol(d.name.text) for d in self.of_kind("covariate")]
        self.parameters = [symbol(d.name.text) for d in self.of_kind("parameter")]
        self.generic = [symbol(d.name.text) for d in self.of_kind("let") if not d.statement.find("value")]
        self.constants = self.parameters + self.generic
        self.families: Mapping[str, PerLevel | UnknownFunction] = {}
        self.gathers: dict[str, Gather] = {}  # by the name of the state that stands for each
        self.moving: dict[str, Mapping[sp.Symbol, sp.Expr]] = {}  # the outputs whose positions depend on parameters
        self.state_axes: dict[str, list[sp.Symbol]] = {}
        for state in self.of_kind("state"):
            self.state_axes[state.name.text] = self.axes
            with errors.collect():
                self.state_axes[state.name.text] = [self.axis(name) for name in state.arguments] or self.axes
        for name, declaration in self.declared.items():
            if jet := self.jet_named(name):
                cause = f"`{name}` already means a derivative of the state `{jet.state}`"
                errors.add(error(declaration.name.span, cause, "choose another name"))

    def _declare(self, new: Declaration) -> None:
        name = new.name.text
        if name in RESERVED:
            raise error(new.name.span, f"`{name}` is a reserved word", f"choose a name other than {listed(RESERVED)}")
        if old := self.declared.get(name):
            cause = f"`{name}` is already declared, by `{old.kind}` on line {old.name.span.line}"
            raise error(new.name.span, cause, "rename or remove one of the two")
        if new.kind == "time" and self.of_kind("time"):
            raise error(new.name.span, "there is a time axis already", "remove one of the `time` lines")
        if new.kind == "space" and len(self.of_kind("space")) == _MOST_SPACE_AXES:
            raise error(new.name.span, "space has three axes at most", "make this one a `covariate`")
        self.declared[name] = new

    def expand(self, families: Mapping[str, PerLevel | UnknownFunction]) -> None:
        self.families = families
        members = (families[p.name].names if p.name in families else [p.name] for p in self.parameters)
        self.parameters = [symbol(name) for names in members for name in names]
        self.constants = self.parameters + self.generic

    @property
    def functions(self) -> dict[str, UnknownFunction]:
        return {name: family for name, family in self.families.items() if isinstance(family, UnknownFunction)}

    def gathered(self, gather: Gather) -> Jet:
        unused = (f"gather {number}" for number in count() if f"gather {number}" not in self.gathers)
        name = next((known for known, other in self.gathers.items() if other == gather), None) or next(unused)
        spent = [axis for axis, _, _ in gather.over]
        self.gathers[name] = gather
        self.state_axes[name] = [a for a in self.coordinates_of(gather.expression) if a in self.axes and a not in spent]
        return Jet.of(name)

    def forget_gathers(self, is_unwanted: Callable[[sp.Basic], bool]) -> None:
        """Those with such a part, and those that are made of them."""
        gone: set[str] = set()
        for name, gather in list(self.gathers.items()):
            if any(is_unwanted(n) or (isinstance(n, Jet) and n.state in gone) for n in subexpressions(gather.parts)):
                gone.add(name)
                del self.gathers[name], self.state_axes[name]

    def with_gathers(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> Namespace:
        def rewritten(gather: Gather) -> Gather:
            over = tuple(
                (axis, rewrite(start), end if end is None else rewrite(end)) for axis, start, end in gather.over
            )
            return Gather(rewrite(gather.expression), over, gather.span)

        other = copy.copy(self)
        other.gathers = {name: rewritten(gather) for name, gather in self.gathers.items()}
        return other

    def curvature(self, axis: sp.Symbol) -> int:
        geometry = self.declared[axis.name].statement.find("geometry")
        return 0 if geometry is None else 1 if geometry.text == "cylindrical" else 2

    def of_kind(self, kind: str) -> list[Declaration]:
        return [declaration for declaration in self.declared.values() if declaration.kind == kind]

    def axis(self, name: Node) -> sp.Symbol:
        return self._one_of(self.axes, name, "an axis", "declare it with `time` or `space`")

    def coordinate(self, name: Node) -> sp.Symbol:
        return self._one_of(self.coordinates, name, "an axis or a covariate", f"declare it: `covariate {name.text}`")

    @staticmethod
    def _one_of(choices: list[sp.Symbol], name: Node, what: str, fix: str) -> sp.Symbol:
        if name.kind != "name" or symbol(name.text) not in choices:
            raise error(name.span, f"`{name.span.text}` is not {what}", suggest(name.text, map(str, choices), fix))
        return symbol(name.text)

    def jet_named(self, name: str) -> Jet | None:
        """The derivative that a name like `u_xx` stands for."""
        for state in self.state_axes:
            if name.startswith(f"{state}_") and (axes := _spell(name[len(state) + 1 :], sorted(map(str, self.axes)))):
                return Jet.of(state, axes)
        return None

    def differentiate(self, expression: sp.Expr, axis: sp.Symbol) -> sp.Expr:
        """The total derivative along an axis."""
        expression = self.expand_fluxes(expression)
        moving = [jet for jet in jets_in(expression) if axis in self.state_axes[jet.state]]
        return sp.Add(derivative(expression, axis), *(derivative(expression, jet) * jet.along(axis) for jet in moving))

    def expand_fluxes(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace({flux: self.differentiate(*flux.args) for flux in expression.atoms(Divergence)})

    def coordinates_of(self, *expressions: sp.Expr) -> list[sp.Symbol]:
        """The axes and covariates that expressions depend on, directly or as the axes of a state."""
        used = {axis for jet in jets_in(*expressions) for axis in self.state_axes[jet.state]}
        return [c for c in self.coordinates if c in used or any(e.has(c) for e in expressions)]


def _spell(letters: str, axes: list[str]) -> list[str]:
    """`letters` as a run of axis names, or nothing."""
    for axis in axes if len(letters) <= 40 else ():
        if letters == axis:
            return [axis]
        if letters.startswith(axis) and (rest := _spell(letters[len(axis) :], axes)):
            return [axis, *rest]
    return []
