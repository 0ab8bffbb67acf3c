"""Adds to an ODE what happens at single times: its jumps, the switches that a parameter moves, and a steady start."""

from dataclasses import replace

import sympy as sp

from pinnrl.language.diagnostics import unsupported
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import Comparison, jets_in, subexpressions
from pinnrl.model.problem import Evolution, Problem
from pinnrl.model.solvable import is_fixed


def with_events(problem: Problem, evolution: Evolution) -> Evolution:
    system, time = problem.system, evolution.time.symbol
    if evolution.space:
        return evolution
    for jump in system.jumps:
        if not {jump.state, *jets_in(jump.value)} <= {*evolution.fields}:
            raise unsupported(jump.span, "this in the compiled solver")
    switches = []
    for node in subexpressions(evolution.sources):
        if isinstance(node, Comparison) and not is_fixed(node, problem) and not jets_in(node):
            gap = node.args[0] - node.args[1]
            if (slope := derivative(gap, time)).is_Number and slope != 0 and not _has_functions_of(gap, time):
                switches.append((node, -gap.xreplace({time: sp.S.Zero}) / slope))
    return replace(evolution, jumps=system.jumps, switches=tuple(switches), steady=system.steady)


def _has_functions_of(gap: sp.Expr, time: sp.Symbol) -> bool:
    """They may step, which a derivative does not show."""
    return any(node.is_Function and node.has(time) for node in subexpressions([gap]))
