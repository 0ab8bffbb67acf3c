"""Chooses the views of a problem. Between them they bound, from above and from below, what its experiment shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sympy as sp

from pinnrl.algebra.differential import Fields
from pinnrl.algebra.facts import View
from pinnrl.model.nodes import jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.model.states import is_plain
from pinnrl.views.dynamics import Solved, as_ode, solve_equations
from pinnrl.views.fields import fields_view
from pinnrl.views.formulas import formula_views
from pinnrl.views.modes import reduce_to_modes
from pinnrl.views.observables import Observable
from pinnrl.views.odes import ode_views
from pinnrl.views.start import start_view
from pinnrl.views.translate import NotAnalytic


def choose_views(problem: Problem, shown: Sequence[Observable]) -> tuple[list[View], tuple[Fields, View] | None]:
    """The views to try, the most telling first, and a PDE from which elimination is to make more."""
    views, fields = list[View](), None
    with suppress(NotAnalytic):
        if not jets_in(*(observable.expression for observable in shown)):
            views += formula_views(problem, shown)
        elif not is_plain(problem):
            return [], None
        elif _is_ode(problem, solved := solve_equations(problem)):
            views += [] if problem.system.boundary else ode_views(problem, as_ode(problem, solved, shown))
        elif not problem.system.jumps:
            with suppress(NotAnalytic, ZeroDivisionError):
                fields = fields_view(problem, solved, shown)
            views += _of_pde(problem, solved, shown)
    return views, fields


def _is_ode(problem: Problem, solved: Solved) -> bool:
    return all(set(axes) <= {solved.axis.symbol} for axes in problem.namespace.state_axes.values())


def _of_pde(problem: Problem, solved: Solved, shown: Sequence[Observable]) -> Iterator[View]:
    try:
        yield from ode_views(problem, reduce_to_modes(problem, solved, shown))
    except NotAnalytic:
        yield start_view(problem, solved, shown)


def is_rational(problem: Problem, shown: Sequence[Observable]) -> bool:
    """In the parameters and the states."""
    unknowns, defining = set(problem.namespace.parameters), [] if problem.system.solution else problem.of_states
    stated = [problem.namespace.expand_fluxes(e) for e in (*(o.expression for o in shown), *defining)]
    return not any(
        jets_in(node) or symbols_in(node) & unknowns
        for node in subexpressions(stated)
        if isinstance(node, sp.Function) or (node.is_Pow and not node.exp.is_Integer)
    )
