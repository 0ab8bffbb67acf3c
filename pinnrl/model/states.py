"""Writes the outputs in terms of the closed form, or of what the solver gives."""

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from pinnrl.language.diagnostics import Errors, SpecError, unsupported
from pinnrl.model.closed_form import substitute_solution, verify_solution
from pinnrl.model.events import with_events
from pinnrl.model.evolution import in_fields, lower_evolution
from pinnrl.model.general import General, lower_general
from pinnrl.model.nodes import jets_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Evolution, Problem
from pinnrl.model.solvable import check_solvable


def eliminate_states(problem: Problem) -> Problem:
    """A generic problem is checked, and left as it is."""
    names, system = problem.namespace, problem.system
    problem = replace(problem, stated={o.name: o.expression for o in (*problem.sensors, *problem.quantities)})
    if system.solution:
        verify_solution(names, problem)
        problem = rewritten(problem, lambda output: substitute_solution(names, system.solution, output.expression))
    problem = rewritten(problem, lambda output: output.expression.xreplace(names.moving.get(output.name, {})))
    if system.solution or not names.state_axes:
        return problem
    try:
        return _for_compiled_solver(problem)
    except SpecError as refusal:
        # The general solver has no node at a centre, so it takes what is undefined there.
        if not (refusal.is_unsupported or any(axis.curvature for axis in problem.space)):
            raise
    if problem.gaps:
        return problem
    errors = Errors()
    general, fields = lower_general(problem, errors)
    errors.raise_any()
    return _solved_by(general, rewritten(problem, lambda output: fields(output.expression, output.span)))


def _for_compiled_solver(problem: Problem) -> Problem:
    """It takes ODEs, and diffusion along one fixed axis. It is the faster by far."""
    names, system, errors = problem.namespace, problem.system, Errors()
    is_ode = not problem.gaps and all(own == (names.time,) for own in map(tuple, names.state_axes.values()))
    if not (_is_local(problem) if is_ode else is_plain(problem) and not (system.periodic or system.jumps)):
        raise unsupported(problem.source.span(), "this in the compiled solver")
    evolution = lower_evolution(names, system, problem.axes, errors)
    errors.raise_any()
    if problem.gaps:
        return problem
    check_solvable(problem, evolution := with_events(problem, evolution))
    return _solved_by(evolution, rewritten(problem, lambda o: in_fields(names, evolution, o.expression, o.span)))


def is_plain(problem: Problem) -> bool:
    """Whether the equations are local, the start is as stated, and no parameter moves a place."""
    return _is_local(problem) and problem.system.steady is None


def _is_local(problem: Problem) -> bool:
    names, outputs = problem.namespace, (*problem.sensors, *problem.quantities)
    is_moving = any(output.name in names.moving and jets_in(output.expression) for output in outputs)
    return not (is_moving or any(axis.ends for axis in problem.space) or names.gathers)


def _solved_by(evolution: Evolution | General, problem: Problem) -> Problem:
    is_used = jets_in(*(output.expression for output in (*problem.sensors, *problem.quantities)))
    return replace(problem, evolution=evolution if is_used else None)


def rewritten(problem: Problem, rewrite: Callable[[Output], sp.Expr]) -> Problem:
    def each[T: Output](outputs: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(replace(output, expression=rewrite(output)) for output in outputs)

    return replace(problem, sensors=each(problem.sensors), quantities=each(problem.quantities))
