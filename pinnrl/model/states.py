"""Writes the outputs in terms of the closed form, or of what the solver gives."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import sympy as sp

from pinnrl.language.diagnostics import Errors
from pinnrl.model.closed_form import substitute_solution, verify_solution
from pinnrl.model.evolution import in_fields, lower_evolution
from pinnrl.model.nodes import jets_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem
from pinnrl.model.solvable import check_solvable

AnOutput = TypeVar("AnOutput", bound=Output)


def eliminate_states(problem: Problem, allow_moving_jumps: bool = False) -> Problem:
    """A generic problem is checked, and left as it is."""
    names, errors = problem.namespace, Errors()
    if problem.system.solution:
        verify_solution(names, problem)
        return rewritten(problem, lambda o: substitute_solution(names, problem.system.solution, o.expression))
    if not names.state_axes:
        return problem
    evolution = lower_evolution(names, problem.system, problem.axes, errors)
    errors.raise_any()
    if problem.gaps:
        return problem
    check_solvable(problem, evolution, allow_moving_jumps)
    problem = rewritten(problem, lambda output: in_fields(names, evolution, output.expression, output.span))
    is_used = jets_in(*(output.expression for output in (*problem.sensors, *problem.quantities)))
    return replace(problem, evolution=evolution if is_used else None)


def rewritten(problem: Problem, rewrite: Callable[[Output], sp.Expr]) -> Problem:
    def each(outputs: tuple[AnOutput, ...]) -> tuple[AnOutput, ...]:
        return tuple(replace(output, expression=rewrite(output)) for output in outputs)

    return replace(problem, sensors=each(problem.sensors), quantities=each(problem.quantities))
