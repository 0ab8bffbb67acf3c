"""Syntax tree of an expression -> SymPy."""

import re
from collections.abc import Collection, Mapping
from functools import reduce
from graphlib import CycleError, TopologicalSorter

import sympy as sp

from pinnrl.language.diagnostics import Errors, SpecError, error, suggest, unsupported
from pinnrl.language.syntax import MOST_NESTING, Node
from pinnrl.model import nodes
from pinnrl.model.arithmetic import Bounds, literal
from pinnrl.model.families import PerLevel
from pinnrl.model.gathers import lower_integral, lower_value
from pinnrl.model.namespace import Declaration, Namespace
from pinnrl.model.nodes import ColumnValue, Condition, Jet, Record, symbol, symbols_in
from pinnrl.model.program import evaluate

Bound = Mapping[str, sp.Expr]  # the arguments of the `let` function being lowered

_SAME_NAME = ["exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sech", "asinh"]
_UNARY = {**{name: getattr(sp, name) for name in [*_SAME_NAME, "erf", "erfc"]}, "expint1": nodes.Expint1}
_BINARY = {"besseli": sp.besseli, "besselj": sp.besselj, "besselk": sp.besselk, "choose": sp.binomial}
_ARITY = {
    **dict.fromkeys([*_UNARY, "sqrt", "log10", "abs", "laplacian", "column"], 1),
    **dict.fromkeys([*_BINARY, "diff", "min", "max"], 2),
}
_GATHERING = {"integral": lower_integral, "mean": lower_integral, "value": lower_value}
_LISTS = ("linspace", "geomspace")
FUNCTIONS = (*_ARITY, *_GATHERING, *_LISTS)
_SPELT_ELSEWHERE = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "exp1": "expint1"}
_RELATIONS = {"<": nodes.Less, "<=": nodes.AtMost, "==": nodes.Equal, "!=": nodes.Unequal}
_MISPLACED = {"string": "text", "list": "a list", "tuple": "a point", "keyword": "a named option"}
_MOST_CALLS = 5_000
_HIGHEST_SPACE_ORDER = 4


class Lowerer:
    def __init__(self, names: Namespace, input_axes: Mapping[str, sp.Symbol], errors: Errors) -> None:
        self.names, self._input_axes, self._errors = names, input_axes, errors
        self._bounds = Bounds()
        self._defined: dict[str, sp.Expr] = {}
        self._calls: dict[tuple[str, tuple[sp.Expr, ...]], sp.Expr] = {}
        self._call_depth = 0
        for definition in self._definitions_in_order():
            with errors.collect():
                self._define(definition)

    def number(self, node: Node, bound: Bound | None = None) -> sp.Expr:
        lowered = self._lower(node, bound or {})
        if isinstance(lowered, Condition):
            raise error(node.span, "a condition is not a number", "write `(if … then 1 else 0)`")
        return lowered

    def within(
        self, node: Node, allowed: Collection[sp.Symbol], what: str, states: bool = False, bound: Bound | None = None
    ) -> sp.Expr:
        """An expression that uses only the allowed names and measured inputs, and states if they are allowed."""
        lowered = self.number(node, bound)
        for used in sorted(symbols_in(lowered), key=str):
            if used not in allowed and not isinstance(used, Record) and not (states and isinstance(used, Jet)):
                name = used.label if isinstance(used, Jet) else used.name
                culprit = next((part for part in node.walk() if part.text == name), node)
                if isinstance(used, ColumnValue):
                    raise error(node.span, "`column` belongs in the noise of a sensor with a file", "use a covariate")
                kind = "state" if isinstance(used, Jet) else self.names.declared[name.partition("[")[0]].kind
                kind = {"time": "axis", "space": "axis", "let": "generic constant"}.get(kind, kind)
                raise error(culprit.span, f"{what} cannot depend on the {kind} `{name}`", f"write it without `{name}`")
        return lowered

    def constant(self, node: Node, what: str) -> float:
        lowered = self.within(node, (), what)
        if not self._bounds.is_constant(lowered):
            raise error(node.span, f"{what} cannot depend on an input", "write a number")
        return float(evaluate(lowered, {}))

    def constants(self) -> dict[str, float]:
        """The `let`s that are plain numbers."""
        lets = [let.name.text for let in self.names.of_kind("let") if not let.arguments]
        known = {name: self._defined[name] for name in lets if name in self._defined}
        return {
            name: float(evaluate(value, {}))
            for name, value in known.items()
            if self._bounds.is_constant(value) and not isinstance(value, Condition)
        }

    def _definitions_in_order(self) -> list[Declaration]:
        definitions = {d.name.text: d for d in self.names.declared.values() if d.kind in ("let", "quantity")}
        uses = {
            name: {part.text for body in d.statement.children[1:] for part in body.walk() if part.kind == "name"}
            for name, d in definitions.items()
        }
        for name, definition in definitions.items():
            uses[name] = (uses[name] & definitions.keys()) - {argument.text for argument in definition.arguments}
        while True:
            try:
                order = TopologicalSorter({name: sorted(used) for name, used in uses.items()}).static_order()
                return [definitions[name] for name in order if name in uses]
            except CycleError as failure:
                cycle = failure.args[1][::-1]
            cause = f"`{cycle[0]}` is defined in terms of itself: {' -> '.join(cycle)}"
            self._errors.add(error(definitions[cycle[0]].name.span, cause, "give one of them a value of its own"))
            uses = {name: used for name, used in uses.items() if name not in cycle}

    def _define(self, definition: Declaration) -> None:
        name, statement = definition.name, definition.statement
        value = statement.find("value")
        if definition.kind == "quantity":
            self._defined[name.text] = self.number(statement[1])
        elif value is None and definition.arguments:
            raise error(name.span, f"the function `{name.text}` has no value", "add `= EXPRESSION`")
        elif value is None:
            self._defined[name.text] = symbol(name.text)
        elif definition.arguments and name.text in FUNCTIONS:
            raise error(name.span, f"`{name.text}` is a built-in function", "choose another name")
        elif len({argument.text for argument in definition.arguments}) < len(definition.arguments):
            raise error(statement[1].span, "two arguments have the same name", "rename one")
        else:
            placeholders = {argument.text: sp.Dummy(real=True) for argument in definition.arguments}
            self._defined[name.text] = self._lower(value[0], placeholders)

    def _lower(self, node: Node, bound: Bound) -> sp.Expr:
        def apply(function: type, *arguments: sp.Expr) -> sp.Expr:
            return self._bounds.apply(function, list(arguments), node.span)

        match node.kind:
            case "number":
                return literal(node.text, node.span)
            case "percent":
                return apply(sp.Mul, self.number(node[0]), sp.Rational(1, 100))
            case "name":
                return bound[node.text] if node.text in bound else self._name(node)
            case "primed":
                return self._primed(node, bound)
            case "group":
                return self._lower(node[0], bound)
            case "sum" | "product" | "power":
                operation = {"sum": sp.Add, "product": sp.Mul, "power": sp.Pow}[node.kind]
                return apply(operation, *self._numbers(node.children, bound))
            case "negate" | "subtrahend":
                return apply(sp.Mul, sp.S.NegativeOne, self.number(node[0], bound))
            case "divisor":
                return apply(sp.Pow, self.number(node[0], bound), sp.S.NegativeOne)
            case "switch":
                return apply(nodes.Switch, self.condition(node[0], bound), *self._numbers(node.children[1:], bound))
            case "any" | "all":
                return apply(nodes.Any if node.kind == "any" else nodes.All, *(self.condition(n, bound) for n in node))
            case "comparison":
                sides = self._numbers(node.children[::2], bound)
                links = map(
                    _compare, (relation.text for relation in node.children[1::2]), sides, sides[1:], strict=False
                )
                return self._bounds.checked(reduce(nodes.All, links), node.span)
            case "call":
                return self._bounds.checked(self._call(node, bound), node.span)
        raise error(node.span, f"{_MISPLACED[node.kind]} cannot stand here", "write a number or an expression")

    def _numbers(self, operands: tuple[Node, ...], bound: Bound) -> list[sp.Expr]:
        """Lowers every operand before giving up, so that two slips on one line are both reported."""
        lowered = []
        for operand in operands:
            with self._errors.collect():
                lowered.append(self.number(operand, bound))
        if len(lowered) < len(operands):
            raise SpecError
        return lowered

    def condition(self, node: Node, bound: Bound) -> sp.Expr:
        lowered = self._lower(node, bound)
        if not isinstance(lowered, Condition):
            raise error(node.span, "this is a number, not a condition", "compare it, as in `t < 5`")
        return lowered

    def _name(self, node: Node) -> sp.Expr:
        name = node.text
        if name in ("pi", "inf"):
            return sp.pi if name == "pi" else sp.oo
        if jet := self.names.jet_named(name):
            return self._jet(jet, node)
        declaration = self.names.declared.get(name)
        if declaration is None:
            raise self._unknown(node)
        if declaration.kind == "state":
            return Jet.of(name)
        if isinstance(family := self.names.families.get(name), PerLevel):
            return family.expression()
        if family and symbol(family.argument) in self.names.axes:
            return family.at(symbol(family.argument))
        if declaration.arguments:
            raise error(node.span, f"`{name}` is a function", f"give its argument: `{name}(…)`")
        if declaration.kind == "input":
            return self._input(declaration, self._input_axes.get(name), node)
        if declaration.kind == "quantity" and declaration.statement.find("at"):
            raise error(node.span, f"the prediction `{name}` cannot be used in another expression", "use a `let`")
        if declaration.kind in ("let", "quantity"):
            return self._definition(name)
        return symbol(name)

    def _definition(self, name: str) -> sp.Expr:
        if name not in self._defined:
            raise SpecError
        return self._defined[name]

    def _input(self, declaration: Declaration, argument: sp.Expr | None, node: Node) -> sp.Expr:
        name = declaration.name.text
        if argument is None:
            raise SpecError
        if declaration.statement.find("source"):
            return nodes.Tabulated(Record(name), argument, argument)
        if argument != self.names.time:
            raise unsupported(node.span, f"shifting or scaling the generic input `{name}`", "give it a file")
        return nodes.Signal(Record(name), argument, 0)

    def _unknown(self, node: Node) -> SpecError:
        name = node.text
        known = [*self.names.declared, "pi"]
        fix = suggest(name, known, f"declare it: `parameter {name} = …` if it is unknown, else `let {name} = …`")
        state, _, letters = name.rpartition("_")
        if state in self.names.state_axes and re.fullmatch(r"(\w)\1{0,3}", letters):
            fix = f"for a derivative of `{state}`, declare the axis `{letters[0]}` with `time` or `space`"
        elif name in FUNCTIONS:
            fix = f"give the function its argument: `{name}(…)`"
        elif name == "e":
            fix = "write `exp(x)` for e^x"
        elif name[-1] in "²³":
            fix = f"write a power with `^`: `{name[:-1]}^{'²³'.index(name[-1]) + 2}`"
        elif cut := next((i for i in range(1, len(name[:60])) if name[:i] in known and name[i:] in known), 0):
            fix = f"did you mean `{name[:cut]}*{name[cut:]}`?"
        return error(node.span, f"unknown name `{name}`", fix)

    def _jet(self, jet: Jet, node: Node) -> Jet:
        if absent := set(jet.axes) - set(map(str, self.names.state_axes[jet.state])):
            raise error(node.span, f"`{jet.state}` does not depend on `{min(absent)}`", "add that axis to the state")
        if sum(axis != str(self.names.time) for axis in jet.axes) > _HIGHEST_SPACE_ORDER:
            raise error(node.span, "derivatives in space go up to fourth order", "lower the order")
        return jet

    def _primed(self, node: Node, bound: Bound) -> sp.Expr:
        state, order = self.number(node[0], bound), len(node[1].text)
        if self.names.time is None:
            raise error(node.span, "a prime is a derivative in time, and there is no time axis", "add `time t`")
        if not isinstance(state, Jet):
            raise error(node.span, f"`{node[0].text}` is not a state", f"declare it: `state {node[0].text}`")
        return self._jet(Jet.of(state.state, state.axes + [self.names.time.name] * order), node)

    def _call(self, node: Node, bound: Bound) -> sp.Expr:
        name, operands = node[0].text, node.children[1:]
        declaration = self.names.declared.get(name)
        if declaration and declaration.kind == "input" and name not in FUNCTIONS:
            _check_arity(node, 1)
            return self._input(declaration, self.number(operands[0], bound), node)
        if declaration and declaration.kind == "let" and declaration.arguments:
            _check_arity(node, len(declaration.arguments))
            return self._call_let(declaration, tuple(self._numbers(operands, bound)), node)
        if name in self.names.functions:
            _check_arity(node, 1)
            return self._bounds.checked(self.names.functions[name].at(self.number(operands[0], bound)), node.span)
        if name in _GATHERING:
            return _GATHERING[name](self.names, self.number, node, bound)
        if name in _LISTS:
            raise error(node.span, "a list cannot stand here", "use it after `at`")
        if name in _ARITY:
            _check_arity(node, max(2, len(operands)) if name in ("min", "max") else _ARITY[name])
            return self._built_in(name, node, bound)
        if declaration or name in bound or name == "pi":
            raise error(node.span, f"`{name}` is not a function", f"write `{name}` alone, or `{name}*(…)` to multiply")
        functions = [*FUNCTIONS, *(d.name.text for d in self.names.declared.values() if d.arguments)]
        fix = suggest(_SPELT_ELSEWHERE.get(name, name), functions, f"define it: `let {name}(c) = …`")
        raise error(node[0].span, f"unknown function `{name}`", fix)

    def _call_let(self, function: Declaration, arguments: tuple[sp.Expr, ...], node: Node) -> sp.Expr:
        # The body is lowered anew, not substituted into, so that the bounds on numbers and sizes hold for it too.
        self._definition(function.name.text)
        key = function.name.text, arguments
        if key not in self._calls:
            if len(self._calls) > _MOST_CALLS or self._call_depth > MOST_NESTING:
                raise error(node.span, "functions call each other too often or too deeply", "simplify them")
            self._call_depth += 1
            try:
                bound = {name.text: value for name, value in zip(function.arguments, arguments, strict=True)}
                self._calls[key] = self._lower(function.statement[-1][0], bound)
            finally:
                self._call_depth -= 1
        return self._calls[key]

    def _built_in(self, name: str, node: Node, bound: Bound) -> sp.Expr:
        def apply(function: type, *arguments: sp.Expr) -> sp.Expr:
            return self._bounds.apply(function, list(arguments), node.span)

        if name == "column":
            if node[1].kind != "string":
                raise error(node[1].span, "`column` takes a column's name", 'quote it: `column("SE")`')
            return ColumnValue(node[1].text, real=True)
        if name == "diff":
            return self._derivative(self.number(node[1], bound), self.names.axis(node[2]))
        first, *rest = self._numbers(node.children[1:], bound)
        match name:
            case "sqrt":
                return apply(sp.Pow, first, sp.S.Half)
            case "log10":
                return apply(sp.log, first) / sp.log(10)
            case "abs":
                return apply(nodes.Larger, first, -first)
            case "max":
                return reduce(lambda a, b: apply(nodes.Larger, a, b), rest, first)
            case "min":
                return -reduce(lambda a, b: apply(nodes.Larger, a, -b), rest, -first)
            case "laplacian":
                return self._laplacian(first, node)
        if name.startswith("bessel") and not self._bounds.is_constant(first):
            raise error(node[1].span, "the order of a Bessel function must be a constant", "write a number first")
        return apply({**_UNARY, **_BINARY}[name], first, *rest)

    def _derivative(self, expression: sp.Expr, axis: sp.Symbol) -> sp.Expr:
        if axis == self.names.time or isinstance(expression, Jet) or not nodes.jets_in(expression):
            return self.names.differentiate(expression, axis)
        return nodes.Divergence(self.names.expand_fluxes(expression), axis)

    def _laplacian(self, expression: sp.Expr, node: Node) -> sp.Expr:
        if not self.names.space:
            raise error(node.span, "`laplacian` needs a space axis", "add `space x in [0, 1]`")
        total = sp.S.Zero
        for axis in self.names.space:
            slope = self.names.differentiate(expression, axis)
            total += self._derivative(slope, axis) + self.names.curvature(axis) * slope / axis
        return total


def _compare(relation: str, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    if relation in (">", ">="):
        return _RELATIONS[relation.replace(">", "<")](right, left)
    return _RELATIONS[relation](left, right)


def _check_arity(call: Node, wanted: int) -> None:
    if (given := len(call.children) - 1) != wanted:
        cause = f"`{call[0].text}` takes {wanted} argument{'s' * (wanted > 1)}, not {given}"
        raise error(call.span, cause, "check the commas; decimals are written with a point")
