"""Input-output relations of a run, by eliminating one state after another (after Dong et al. 2023).

Each relation holds along every solution, whatever its initial values. Of each resultant only the factor that vanishes
on one random solution is kept, since the others would not vanish on almost any.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import Node
from pinnrl.algebra.polynomials import (
    Fraction,
    Fractions,
    Multiplier,
    Polynomial,
    coefficients,
    common_factor,
    context,
    factors,
    modular,
    name_of,
    resultant,
    used,
)
from pinnrl.algebra.series import Flow, Trajectory
from pinnrl.algebra.system import Effort, TooHard

Signal = tuple[Node, int]  # something known along the run, and how often it is differentiated
_MOST_TERMS_FACTORED = 300


@dataclass(frozen=True)
class Relation:
    polynomial: Polynomial
    signals: Mapping[int, Signal]  # by the variable's position; the other variables are the run's constants


class Eliminator:
    """Works modulo the prime with the `fixed` constants at the point's values, or else over the rationals."""

    def __init__(self, flow: Flow, point: Modular, fixed: set[Node] | None, effort: Effort) -> None:
        run, self._effort, self._times = flow.run, effort, Multiplier(effort)
        self._solution = Trajectory(flow, point, free=True)
        self._point, self._is_modular = point, fixed is not None
        symbolic = [constant for constant in flow.constants if constant not in (fixed or ())]
        count, signals = len(flow.states), len(run.outputs) + len(run.inputs)
        spare = min(signals * (count + 1), 3 * signals + 8 * count)
        nodes = [*flow.states, *symbolic]
        self._ring = context([*(f"s{i}" for i in range(spare)), *map(name_of, nodes)], self._is_modular)
        self._position = {node: spare + i for i, node in enumerate(nodes)}
        self._values = [0] * spare + [int(value) for value in point(nodes)]
        self._signals: dict[Signal, int] = {}
        self._spare = spare
        self._given = {self._position[state]: (state, 0) for state in flow.known_states()}
        fractions = Fractions(self._ring, effort)
        leaves = {c: self._ring.constant(int(point([c])[0])) for c in flow.constants if c not in symbolic}
        leaves |= {node: self._ring.gen(i) for node, i in self._position.items()}
        leaves |= {signal: self._signal((signal, 0)) for signal in run.inputs}
        known = {node: fractions.whole(leaf) for node, leaf in leaves.items()}
        found = flow.graph.evaluate(flow.expressions, fractions, known)
        self._rates = {self._position[state]: rate for state, rate in zip(flow.states, found, strict=False)}
        self._pivots: list[tuple[int, Polynomial]] = []
        self._reduced_by = dict.fromkeys(self._rates, 0)
        pairs = zip(run.outputs, found[count:], strict=True)
        self._constraints = [self._signal((y, 0)) * below - above for y, (above, below) in pairs if y not in run.inputs]

    def relations(self) -> Iterator[Relation]:
        """The cheapest first."""
        while self._constraints:
            costs = [self._best_pivot(constraint) for constraint in self._constraints]
            cheapest = min(range(len(costs)), key=costs.__getitem__)
            constraint, state = self._constraints.pop(cheapest), costs[cheapest][-1]
            if state < 0:
                signals, present = self._given | {i: signal for signal, i in self._signals.items()}, used(constraint)
                yield Relation(constraint, {i: signal for i, signal in signals.items() if i in present})
                continue
            slope = self._derivative(constraint)
            self._pivots.append((state, constraint))
            remaining = (self._without(other, state, constraint) for other in [*self._constraints, slope])
            self._constraints = [other for other in remaining if other is not None]

    def fix(self, constants: set[Node]) -> None:
        """Takes them at the point's values from now on."""
        values = {i: self._values[i] for node, i in self._position.items() if node in constants}
        self._constraints = [self._vanishing([constraint.subs(values)]) for constraint in self._constraints]
        self._pivots = [(state, pivot.subs(values)) for state, pivot in self._pivots]
        self._rates = {i: Fraction.of(*(part.subs(values) for part in rate)) for i, rate in self._rates.items()}

    def _is_hidden(self, variable: int) -> bool:
        return variable in self._rates and variable not in self._given

    def _best_pivot(self, constraint: Polynomial) -> tuple[int, ...]:
        hidden = {i: degree for i, degree in used(constraint).items() if self._is_hidden(i)}
        options = []
        for state, degree in hidden.items():
            if degree == min(hidden.values()):
                lead = coefficients(constraint, state)[-1]
                is_mixed = any(map(self._is_hidden, used(lead)))
                options.append((degree, is_mixed, len(constraint), len(lead), self._rates[state].length, state))
        return min(options, default=(-1,))

    def _signal(self, signal: Signal) -> Polynomial:
        if signal not in self._signals:
            if (index := len(self._signals)) == self._spare:
                raise TooHard
            node, order = signal
            self._signals[signal] = index
            self._values[index] = int(self._solution.series([node], order + 1)[0][order] * math.factorial(order))
        return self._ring.gen(self._signals[signal])

    def _derivative(self, constraint: Polynomial) -> Polynomial | None:
        """Its numerator, without the states that are already eliminated."""
        times, present = self._times, used(constraint)
        rates = {i: self._rate(i) for i in present if i in self._rates}
        below = self._ring.constant(1)
        for rate in rates.values():
            below = times(below, rate.below / rate.below.gcd(below))
        total = self._ring.constant(0)
        for (node, order), i in list(self._signals.items()):
            if i in present:
                total += constraint.derivative(i) * self._signal((node, order + 1))
        total = times(total, below)
        for i, rate in rates.items():
            total += times(constraint.derivative(i), times(rate.above, below / rate.below))
        found = self._vanishing([total]) if len(total) < _MOST_TERMS_FACTORED else total
        for state, pivot in self._pivots:
            found = self._without(found, state, pivot)
        return found

    def _rate(self, state: int) -> Fraction:
        """With the states that have been solved for put in."""
        rate = self._rates[state]
        for solved, pivot in self._pivots[self._reduced_by[state] :]:
            if len(line := coefficients(pivot, solved)) == 2 and any(solved in used(part) for part in rate):
                above, below = (coefficients(part, solved) for part in rate)
                padded = (part + [line[0] * 0] * (max(len(above), len(below)) - len(part)) for part in (above, below))
                rate = Fraction.of(*(self._times.homogeneous(part, -line[0], line[1]) for part in padded))
                self._times.charge_for_gcd(rate)
        self._rates[state], self._reduced_by[state] = rate, len(self._pivots)
        return rate

    def _without(self, constraint: Polynomial | None, state: int, pivot: Polynomial) -> Polynomial | None:
        if constraint is None or state not in used(constraint):
            return constraint
        pairs = [(pivot, constraint)]
        if min(used(part)[state] for part in pairs[0]) > 1 and len(pivot) * len(constraint) > _MOST_TERMS_FACTORED**2:
            pairs += ((self._shifted(pivot, state, p), self._shifted(constraint, state, p)) for p in self._poles(state))
        parts = list(resultant(*min(pairs, key=lambda pair: len(pair[0]) * len(pair[1])), state, self._times))
        return None if parts[-1].is_zero() else self._vanishing(parts)

    def _poles(self, state: int) -> list[Polynomial]:
        """Linear factors in the earlier pivots. With one of them as the variable, a resultant can be far quicker."""
        parts = (part for solved, pivot in self._pivots for part in coefficients(pivot, solved))
        short = (part for part in parts if len(part) < _MOST_TERMS_FACTORED)
        return list({str(f): f for part in short for f in factors(part) if used(f).get(state) == 1}.values())

    def _shifted(self, polynomial: Polynomial, state: int, pole: Polynomial) -> Polynomial:
        offset, slope = coefficients(pole, state)
        shifted = self._times.homogeneous(coefficients(polynomial, state), self._ring.gen(state) - offset, slope)
        return shifted / common_factor(coefficients(shifted, state))

    def _vanishing(self, parts: list[Polynomial]) -> Polynomial:
        return vanishing_factor(parts, self._values, list(self._signals.values())[::-1], self._effort)


def vanishing_factor(parts: list[Polynomial], values: list[int], newest: list[int], effort: Effort) -> Polynomial:
    """The factor of a product that is zero at the values.

    A long polynomial is not factored, but only freed from what lacks its newest variable.
    """

    def vanishing(candidates: list[Polynomial]) -> Polynomial:
        *others, last = sorted(candidates, key=len)
        return next((part for part in others if modular(part)(*values) == 0), last)

    found = vanishing(parts)
    Multiplier(effort).charge_for_gcd([found])
    if len(found) > _MOST_TERMS_FACTORED:
        found, present = found / found.term_content(), used(found)
        if (variable := next((i for i in newest if i in present), None)) is not None:
            content = common_factor(coefficients(found, variable))
            found = content if modular(content)(*values) == 0 else found / content
    return vanishing(factors(found)) if len(found) <= _MOST_TERMS_FACTORED else found
