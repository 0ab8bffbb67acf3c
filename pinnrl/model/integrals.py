"""An integral of a formula, as a node that hides its own variable from the expression around it."""

from collections.abc import Sequence

import sympy as sp


class Integrand(sp.Atom):
    """A formula in `variable`, and in `formals` whose values the integral passes in."""

    is_commutative = True

    def __new__(cls, formula: sp.Expr, variable: sp.Symbol, formals: Sequence[sp.Symbol]) -> Integrand:
        made = super().__new__(cls)
        made.formula, made.variable, made.formals = formula, variable, tuple(formals)
        return made

    def __getnewargs__(self) -> tuple:
        return self.formula, self.variable, self.formals

    def _hashable_content(self) -> tuple:
        return self.formula, self.variable, sp.Tuple(*self.formals)

    def _sympystr(self, printer: object) -> str:
        return f"{self.variable} -> {self.formula}"


class Quadrature(sp.Function):
    """Its arguments are an integrand, the two limits, and a value for each of the integrand's formals."""

    @classmethod
    def of(cls, formula: sp.Expr, variable: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
        formals = sorted(formula.free_symbols - {variable}, key=str)
        return cls(Integrand(formula, variable, formals), lower, upper, *formals)

    def integrand_at(self, place: sp.Expr) -> sp.Expr:
        integrand, _, _, *values = self.args
        return integrand.formula.xreplace(
            {integrand.variable: place, **dict(zip(integrand.formals, values, strict=True))}
        )
