"""The residual and its Jacobian, for one parameter vector in one experiment."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import legendre

from pinnrl.arrays import Floats
from pinnrl.kernels.collocation.complex_step import complex_values, operations, to_columns
from pinnrl.kernels.collocation.layout import QUADRATURE, Layout
from pinnrl.kernels.collocation.mesh import Line, gauss, in_elements, reference
from pinnrl.kernels.collocation.terms import Formulas, Term
from pinnrl.model.nodes import Jet
from pinnrl.model.program import Program

Slopes = dict[Term, dict[tuple[int, Jet], Floats]]  # by each jet on the reference element, of each expression


class Discrete:
    """Unknowns are (unknown, stage, column): the value, then its change with a relative change of each parameter."""

    def __init__(
        self, layout: Layout, lines: Mapping[sp.Symbol, Line], known: dict[sp.Symbol, Any], columns: int
    ) -> None:
        self.layout, self.lines, self.columns = layout, lines, columns
        self.assume(known)
        self.placed = {term: term.place(lines, dict(self._weights(term))) for term in layout.terms}

    def assume(self, known: dict[sp.Symbol, Any]) -> None:
        """The parameters, covariates and records from now on."""
        self.known, self._programs = known, dict[tuple[Term, bool], Program]()

    def _program(self, term: Term, of_slopes: bool) -> Program:
        """Without what neither the state nor the time changes."""
        if (term, of_slopes) not in self._programs:
            known = {name: real_value(value) for name, value in self.known.items()} if of_slopes else self.known
            program = term.formulas.slope_program if of_slopes else term.formulas.program
            self._programs[term, of_slopes] = program.given({**known, **self.placed[term].values}, operations())
        return self._programs[term, of_slopes]

    def value_of(self, expressions: Program) -> np.ndarray:
        return complex_values(expressions, self.known, max(self.columns - 1, 1))

    def _weights(self, term: Term) -> Iterator[tuple[sp.Symbol, np.ndarray]]:
        """A gather's place and limits are edges of the mesh."""
        for axis, *ends in self.layout.compiled.general.gathers[term.gather].over if term.gather else ():
            line, limits = self.lines[axis], self.value_of(Program(end for end in ends if end is not None)).real[:, 0]
            positions, middles, halves = line.at(term.points[axis])
            slack = 1e-9 * np.ptp(line.edges.real)
            if len(limits) == 1:
                weights = np.arange(len(positions))[:, None] == np.abs(positions.real[:, 0] - limits[0]).argmin()
            else:
                weights = (np.sign(middles - limits[0]) - np.sign(middles - limits[1])) / 2 * halves
                weights = weights * np.tile(legendre.leggauss(len(QUADRATURE))[1], line.count)[:, None]
            is_inside = line.edges.real.min() - slack <= limits.min() and limits.max() <= line.edges.real.max() + slack
            yield axis, weights * (1.0 if is_inside else np.nan)

    def residual(self, moment: Mapping[sp.Symbol, Any], state: Floats, rates: Floats, pace: Any = 1.0) -> Floats:
        total = np.zeros((*state.shape[:2], max(self.columns - 1, 1)), complex)
        for term, placed in self.placed.items():
            found = term.evaluate(self._program(term, False), placed, moment, state, rates, pace)
            for rows, value in zip(term.rows, found, strict=True):
                if term.gather:
                    summed = tuple(i for i, size in enumerate(term.shape) if rows.shape[i] != size)
                    value = np.where(placed.weights == 0, 0, value * placed.weights)
                    total[rows] += np.broadcast_to(value, (*term.shape, *total.shape[1:])).sum(summed, keepdims=True)
                elif term.sign > 0:
                    total[rows] = value
                else:
                    total[rows] -= value
        return to_columns(total, self.columns)

    def slopes(self, moment: Mapping[sp.Symbol, Any], state: Floats, rates: Floats) -> Slopes:
        """At one state, without its sensitivities."""
        known = {name: real_value(value) for name, value in moment.items()}
        found: Slopes = {}
        for term, placed in self.placed.items():
            values = term.evaluate(
                self._program(term, True), placed, known, state[:, None, None], rates[:, None, None], 1.0
            )
            found[term] = {}
            for (index, jet), value in zip(term.formulas.slopes, values, strict=True):
                scaled = np.real(
                    np.where(placed.weights == 0, 0, value * placed.weights * placed.stretch.get(jet, 1.0))
                )
                found[term][index, jet] = np.broadcast_to(scaled[..., 0, 0] if scaled.ndim > 1 else scaled, term.shape)
        return found

    def project(self, name: str, formulas: Formulas, moment: Mapping[sp.Symbol, Any], state: Floats) -> Floats:
        """The coefficients of a field that has the expression's values, as (unknown, column)."""
        term, field = self.layout.projection(name, formulas), self.layout.fields[name]
        (value,) = term.evaluate(
            formulas.program, term.place(self.lines, {}), {**self.known, **moment}, state[:, None], None, 1.0
        )
        found = to_columns(np.broadcast_to(value, (*term.shape, 1, max(self.columns - 1, 1))) + 0j, self.columns)
        for index, modes in enumerate(field.modes.values()):
            found = in_elements(np.linalg.inv(reference(gauss(modes), modes, 0)), found, index)
        return found.reshape(-1, self.columns)


def real_value(value: Any) -> Any:
    """Without its sensitivities."""
    return np.real(np.ravel(value)[0]) if isinstance(value, np.ndarray) else value
