"""SymPy nodes of our own, for what SymPy would otherwise rewrite or differentiate wrongly."""

from collections.abc import Iterable, Iterator

import sympy as sp


def symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


class Jet(sp.Symbol):
    """A state, or one of its partial derivatives, as an independent symbol."""

    @classmethod
    def of(cls, state: str, axes: Iterable[str] = ()) -> Jet:
        return cls("'".join([state, *sorted(axes)]), real=True)

    @property
    def state(self) -> str:
        return self.name.partition("'")[0]

    @property
    def axes(self) -> list[str]:
        return self.name.split("'")[1:]

    @property
    def label(self) -> str:
        return f"{self.state}_{''.join(self.axes)}" if self.axes else self.state

    def along(self, axis: sp.Symbol) -> Jet:
        return Jet.of(self.state, [*self.axes, axis.name])


class Record(sp.Symbol):
    """Stands for the rows of an `input`."""


class ColumnValue(sp.Symbol):
    """Stands for `column("…")` in a noise model."""


class Condition(sp.Function):
    """True or false. SymPy's own relations do not nest inside functions, and are slow to build."""


class Comparison(Condition):
    nargs = 2


class Less(Comparison): ...


class AtMost(Comparison): ...


class Equal(Comparison): ...


class Unequal(Comparison): ...


class All(Condition): ...


class Any(Condition): ...


class Switch(sp.Function):
    """`if condition then first else second`."""

    nargs = 3

    @classmethod
    def eval(cls, condition: sp.Expr, first: sp.Expr, second: sp.Expr) -> sp.Expr | None:
        return first if first == second else None


class Larger(sp.Function):
    """The larger of two: the one kink that `max`, `min` and `abs` are made of."""

    nargs = 2


class Tabulated(sp.Function):
    """A record's value at `argument`, on the straight piece that contains `side`."""

    nargs = 3


class TabulatedSlope(sp.Function):
    nargs = 2


class Signal(sp.Function):
    """A generic input: its record's name, the time, and how often it is differentiated."""

    nargs = 3


class Expint1(sp.Function):
    nargs = 1

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -sp.exp(-self.args[0]) / self.args[0]


class Divergence(sp.Function):
    """`diff(flux, axis)`, unexpanded, so that the flux stays continuous where its coefficients jump."""

    nargs = 2


def subexpressions(expressions: Iterable[sp.Basic]) -> Iterator[sp.Basic]:
    """Each distinct subexpression once, arguments before what is made of them."""
    seen: set[sp.Basic] = set()
    pending = [(expression, False) for expression in reversed(list(expressions))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((argument, False) for argument in reversed(node.args))]


def symbols_in(*expressions: sp.Basic) -> set[sp.Symbol]:
    return {node for node in subexpressions(expressions) if node.is_Symbol}


def jets_in(*expressions: sp.Basic) -> list[Jet]:
    return sorted((node for node in subexpressions(expressions) if isinstance(node, Jet)), key=str)
