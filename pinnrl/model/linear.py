"""Solves stated relations for the derivatives that they are linear in."""

from collections.abc import Sequence

import sympy as sp

from pinnrl.language.diagnostics import error, listed, unsupported
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Divergence, Jet, symbols_in
from pinnrl.model.problem import Relation


def solve_linear(relations: Sequence[Relation], unknowns: Sequence[Jet], what: str) -> dict[Jet, sp.Expr]:
    """Gauss-Jordan elimination that takes the sparsest row first, so that an explicit equation stays as written."""
    rows = [_row(relation, unknowns, what) for relation in relations]
    pivots: dict[Jet, dict[Jet | None, sp.Expr]] = {}
    while rows:
        position = min(range(len(rows)), key=lambda i: len(rows[i][0]))
        row, relation = rows.pop(position)
        if len(row) == 1:
            labels = listed(unknown.label for unknown in unknowns)
            raise error(
                relation.span, f"this and the lines before it do not determine {labels}", "make them independent"
            )
        unknown = min((key for key in row if key is not None), key=lambda key: not row[key].is_Number)
        pivot = row.pop(unknown)
        solved = {key: value / pivot for key, value in row.items()}
        for other in [*pivots.values(), *(other for other, _ in rows)]:
            factor = other.pop(unknown, 0)
            for key, value in solved.items() if factor != 0 else ():
                other[key] = other.get(key, 0) - factor * value
                if key is not None and other[key] == 0:
                    del other[key]
        pivots[unknown] = solved
    return {unknown: -row[None] for unknown, row in pivots.items()}


def _row(relation: Relation, unknowns: Sequence[Jet], what: str) -> tuple[dict[Jet | None, sp.Expr], Relation]:
    """The coefficient of each unknown, and under None the rest."""
    residual = relation.residual
    if any(flux.has(*unknowns) for flux in residual.atoms(Divergence)):
        raise unsupported(relation.span, f"{what} inside `diff(…)`", "rearrange the equation")
    present = symbols_in(residual)
    row: dict[Jet | None, sp.Expr] = {
        unknown: derivative(residual, unknown) for unknown in unknowns if unknown in present
    }
    if symbols_in(*row.values()) & set(unknowns) or any(factor == 0 for factor in row.values()):
        raise unsupported(relation.span, f"a relation that is nonlinear in {what}", "solve it for them by hand")
    row[None] = residual.xreplace(dict.fromkeys(unknowns, sp.S.Zero))
    return row, relation
