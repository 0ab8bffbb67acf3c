"""Adaptive Radau IIA steps for residual(t, y, y') = 0, and Newton's method for what has no time derivative."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.kernels import control
from pinnrl.kernels.collocation.direct import Direct, Singular, Solve
from pinnrl.kernels.collocation.discrete import Discrete, real_value
from pinnrl.kernels.collocation.norms import Norms
from pinnrl.kernels.collocation.posedness import has_condition_downstream, is_ill_posed
from pinnrl.kernels.collocation.separable import Separable
from pinnrl.kernels.features import side_of
from pinnrl.kernels.job import Status
from pinnrl.kernels.tableau import radau
from pinnrl.model.nodes import jets_in, symbols_in
from pinnrl.model.program import evaluate

# Is shown each step: its start and length, the state before it, and the stages' increments.
Reader = Callable[[Any, Any, Floats, Floats], None]
_MOST_ITERATIONS, _MOST_DAMPED = 9, 60
_MOST_DIRECT = 60_000  # unknowns


class Stopped(Exception):
    def __init__(self, status: Status, time: float) -> None:
        super().__init__()
        self.status, self.time = status, time


class Integrator:
    def __init__(
        self,
        discrete: Discrete,
        widths: Mapping[sp.Symbol, sp.Expr],
        is_separable: bool,
        tolerance: float,
        most_steps: int,
    ) -> None:
        general = discrete.layout.compiled.general
        self.discrete, self.tolerance, self._most_steps, self._widths = discrete, tolerance, most_steps, widths
        self._is_separable, self._time = is_separable, general.time
        self.tableau = radau(3 if len(general.axes) > 1 else 5)
        self.state = np.zeros((discrete.layout.size, discrete.columns))
        self.peak, self.steps = np.zeros((len(general.orders), discrete.columns)), 0
        self.norms = Norms(discrete.layout, discrete.lines)
        self.roughness: Floats = np.zeros(self.norms.elements)
        self.span = general.time.upper - general.time.lower if general.time else 1.0
        self._wanted, self._names = self.span / 50, list(general.orders)
        # A gather follows from the others. So does a wave's rate, in which fast modes too small to matter loom large.
        is_derived = (name in general.gathers or (" rate " in name and own) for name, own in general.orders.items())
        self._is_counted = ~np.array([[bool(each)] for each in is_derived])
        self._parents = [self._names.index(name.partition(" rate ")[0]) for name in self._names]
        self._most_iterations = _MOST_ITERATIONS * (4 if len(general.axes) == 3 else 1)  # the matrix may be rough there
        self._factors: tuple[float, list[Solve]] | None = None

    def moment(self, time: Any, side: float) -> dict[sp.Symbol, Any]:
        found = {self._time.symbol: time, side_of(self._time.symbol): np.float64(side)} if self._time else {}
        return found | {width: self._width(gap) for width, gap in self._widths.items()}

    def _width(self, gap: sp.Expr) -> float:
        """A share of how far the gap's terms reach."""
        values = {name: real_value(value) for name, value in self.discrete.known.items()}
        values |= {jet: self.peak[self._names.index(jet.state), 0] for jet in jets_in(gap)}
        values |= {axis: np.abs(line.edges.real).max() for axis, line in self.discrete.lines.items()}
        values |= dict.fromkeys(symbols_in(gap) - values.keys(), np.float64(self.span))
        reach = sum(abs(float(evaluate(term, values))) for term in sp.Add.make_args(gap))
        return 0.1 * self.tolerance ** (0.35 if self.discrete.lines else 0.5) * (reach if 0 < reach < np.inf else 1.0)

    def _scale(self, sizes: Floats) -> Floats:
        floor = np.maximum(
            self.peak,
            self.peak[self._parents] / self.span * (np.array(self._parents) != np.arange(len(sizes)))[:, None],
        )
        return control.scale(sizes, floor)

    def _norm(self, change: Floats, allowed: Floats) -> float:
        ratios = self.norms.sizes(change) / allowed * self._is_counted
        return float(ratios.max()) if np.isfinite(ratios).all() else np.inf

    def _roughness(self, sizes: Floats) -> Floats:
        scale = np.where(self._is_counted, self._scale(sizes), np.inf)
        return self.norms.roughness(self.state[:, None], scale[:, None])[:, 0]

    def _factor(self, moment: Mapping, state: Floats, rates: Floats, shifts: Any) -> list[Solve]:
        slopes = self.discrete.slopes(moment, state, rates)
        if self._is_separable:
            with suppress(Singular):
                matrix = Separable(self.discrete, slopes)
                return [matrix.factor(shift) for shift in shifts]
        if len(state) > _MOST_DIRECT / (8 if len(self.discrete.lines) > 2 else 1):
            raise Stopped(Status.TOO_LARGE, 0.0)
        assembled = Direct(self.discrete, slopes)
        return [assembled.factor(shift) for shift in shifts]

    def settle(self, time: Any, side: float) -> None:
        """Makes the state meet the conditions and the algebraic equations, by an Euler step too short to matter."""
        is_blank = np.count_nonzero(self.norms.sizes(self.state), axis=1) == 0
        # A longer step serves where conditions on one field determine another, as in a system of first order.
        longer = float(np.clip(1e-4 * self.tolerance, 1e-10, 1e-7)) if self._time else np.inf
        for guess, length in (*[(0.0, 1e-11)] * bool(self._time), (0.0, longer), (1.0, longer)):
            start = self.state.copy()
            for field, has_no_value in zip(self.discrete.layout.fields.values(), is_blank, strict=True):
                field.levels(start)[..., 0] += guess * has_no_value
            with suppress(Singular):
                if (found := self._damped_newton(start, time, side, 1 / (length * self.span))) is not None:
                    self.state, self._factors = found, None
                    self.peak = np.maximum(self.peak, self.norms.sizes(found))
                    return
        raise Stopped(Status.UNSOLVABLE, float(np.real(time).ravel()[0]))

    def check_posedness(self, time: Any, side: float) -> None:
        slopes = self.discrete.slopes(self.moment(time, side), self.state[:, 0], np.zeros(len(self.state)))
        if is_ill_posed(self.discrete.layout, slopes, self.span):
            raise Stopped(Status.ILL_POSED, float(np.real(time).ravel()[0]))
        if has_condition_downstream(self.discrete.layout, slopes):
            raise Stopped(Status.DOWNSTREAM, float(np.real(time).ravel()[0]))

    def _damped_newton(self, state: Floats, time: Any, side: float, shift: float) -> Floats | None:
        discrete = self.discrete

        def residual(at: Floats) -> Floats:
            return discrete.residual(moment, at[:, None], shift * (at - self.state)[:, None])[:, 0]

        share, solve, ahead = 1.0, None, None
        for _ in range(_MOST_DAMPED):
            if self._widths:
                self.peak = np.maximum(self.peak, self.norms.sizes(state))
            moment = self.moment(time, side)
            solve = solve or self._factor(moment, state[:, 0], shift * (state - self.state)[:, 0], [shift])[0]
            left = residual(state) if ahead is None or self._widths else ahead
            step = -solve(left)
            allowed = self._scale(np.maximum(self.norms.sizes(state), self.norms.sizes(state + step)))
            if self._norm(step, allowed) < max(control.ROUNDING, 1e-4 * self.tolerance):
                return state + step if self._time or _is_unique(solve, state, left, residual) else None
            length, share = self._norm(step[:, :1], allowed[:, :1]), min(1.0, 4 * share)
            # A step is good if the one after it, with the same matrix, would be shorter.
            while True:
                ahead = residual(state + share * step)
                if (after := self._norm(solve(ahead[:, :1]), allowed[:, :1])) <= max(length * (1 - share / 4), 1e-7):
                    break
                if (share := share / 3) < 1e-7:
                    return None
            state, solve = state + share * step, solve if after < max(0.01 * length, 1e-7) else None
        return None

    def change_since(self, before: Floats) -> float:
        """In units of the tolerance."""
        return self._norm(self.state - before, 1e-2 * self.tolerance * self._scale(self.norms.sizes(self.state)))

    def restart(self) -> None:
        self._wanted, self._factors = self.span / 50, None

    def finish_steady(self) -> None:
        self.roughness = self._roughness(self.peak)

    def advance(self, start: Any, end: Any, read: Reader, frozen: Any = None) -> None:
        """Over a stretch without a switch. With `frozen`, the equations are those at that time throughout."""
        first, last = float(start.real[0]), float(end.real[0])
        pace, now, before = (last - first) / (end - start), first, None
        side = (first + last) / 2 if frozen is None else float(frozen.real[0])
        longest = control.longest_step(self.span, self.tolerance) if frozen is None else np.inf
        while now < last:
            self._wanted = min(self._wanted, longest)
            is_last = 1.1 * self._wanted >= last - now
            step = last - now if is_last else min(self._wanted, (last - now) / 2)
            if self.steps >= self._most_steps or step < control.shortest_step(now, self.span):
                raise Stopped(Status.OVER_BUDGET if self.steps >= self._most_steps else Status.STALLED, now)
            self.steps += 1
            begin, length = start + (now - first) / pace, step / pace
            times = (
                begin + np.r_[1e-13, self.tableau.nodes][:, None] * length
                if frozen is None
                else np.tile(frozen, (len(self.tableau.nodes) + 1, 1))
            )
            found = self._attempt(times, side, step, pace, self._guess(before, step))
            if found is None:
                self._wanted, before = step * (0.3 if self._factors is None else 1.0), None
                self._factors = None
                continue
            stages, error, iterations, sizes = found
            growth = float(control.growth(error, len(self.tableau.nodes), iterations > 0.7 * self._most_iterations))
            if error <= 1:
                read(begin, length, self.state, stages)
                self.state, self.peak, before = self.state + stages[:, -1], np.maximum(self.peak, sizes), (stages, step)
                if self.discrete.lines:
                    share = step / max(now + step - (self._time.lower if self._time else 0), 0.05 * self.span)
                    self.roughness += min(share, 1) * self._roughness(sizes)
                now = last if is_last else now + step
            is_same = error <= 1 and 0.9 < growth < 1.5 and iterations <= 4  # the factors can be used again
            self._wanted = (
                step if is_same and not is_last else max(step * growth, self._wanted * (is_last and growth > 1))
            )
            self._factors = self._factors if is_same else None

    def _guess(self, before: tuple[Floats, float] | None, step: float) -> Floats:
        nodes = self.tableau.nodes
        if before is None:
            return np.zeros((len(self.state), len(nodes), self.discrete.columns))
        reach = 1 + nodes[:, None] * step / before[1]
        return ((reach ** np.arange(1, len(nodes) + 1) - 1) @ self.tableau.powers) @ before[0]

    def _attempt(
        self, times: Any, side: float, step: float, pace: Any, stages: Floats
    ) -> tuple[Floats, float, int, Floats] | None:
        """The stages, their error over the tolerance, Newton's iterations and the fields' sizes; None if it fails.

        After a failure `_factors` is left only if it was old, so that new ones are tried before a shorter step.
        """
        tableau, discrete, state = self.tableau, self.discrete, self.state
        is_fresh, middle = self._factors is None or self._factors[0] != step, len(tableau.nodes) // 2
        if is_fresh:
            shifts = [tableau.shifts[0, 0], *(tableau.shifts[0, 1:] + 1j * tableau.shifts[1, 1:])]
            at = state[:, 0] + stages[:, middle, 0], stages[..., 0] @ tableau.rates[middle] / step
            try:
                self._factors = (
                    step,
                    self._factor(self.moment(times[1 + middle], side), *at, [shift / step for shift in shifts]),
                )
            except Singular:
                self._factors = None
                return None
        assert self._factors is not None
        solves, moment, before = self._factors[1], self.moment(times[1:], side), np.inf
        for iteration in range(1, self._most_iterations + 1):
            residual = discrete.residual(moment, state[:, None] + stages, tableau.rates @ stages / step, pace)
            real, imaginary = (part @ residual for part in tableau.to_systems)
            solved = [
                solves[0](real[:, 0]),
                *(solves[k](real[:, k] + 1j * imaginary[:, k]) for k in range(1, len(solves))),
            ]
            parts = np.stack([*(np.real(each) for each in solved), *(np.imag(each) for each in solved)], axis=1)
            change = tableau.from_systems.reshape(len(tableau.nodes), -1) @ parts
            stages = stages - change
            sizes = self.norms.sizes(state + stages[:, -1])
            # A field that was zero so far has no scale yet, and gets one from a very short step.
            is_new = (self.peak[:, :1] == 0) & (step < 1e-3 * self.tolerance * self.span)
            allowed = np.where(is_new, np.inf, max(self.tolerance, control.ROUNDING) * self._scale(sizes))
            size = self._norm(change, allowed)
            if control.has_converged(size, before, iteration):
                defect = discrete.residual(
                    self.moment(times[:1], side), state[:, None], tableau.start_slope[None] @ stages / step, pace
                )
                return stages, self._norm(solves[0](defect[:, 0]), allowed), iteration, sizes
            if not control.is_hopeful(size, before, iteration):
                break
            before = size
        self._factors = None if is_fresh else self._factors
        return None


def _is_unique(solve: Solve, state: Floats, left: Floats, residual: Callable[[Floats], Floats]) -> bool:
    """If the matrix is singular but for rounding, a solve gives a change that the residual does not notice."""
    change = solve(np.random.default_rng(0).normal(size=(len(state), 1)))
    change *= 1e-5 * (np.abs(state[:, 0]).max() or 1) / np.abs(change).max()
    noticed = solve((residual(state + change) - left)[:, :1])
    return bool(np.abs(noticed - change).max() < 0.5 * np.abs(change).max())
