"""Observations that are independent of each other, under one family."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pinnrl.arrays import Floats, namespace
from pinnrl.inference.noise.arguments import Argument
from pinnrl.inference.noise.block import BAR_LEVELS, Block, Scatter, Signal, Terms, normal_scores
from pinnrl.inference.noise.family import ROUNDING, Family, Law, Misfit
from pinnrl.inference.noise.symmetric import Normal
from pinnrl.model.outputs import Sensor
from pinnrl.model.problem import Problem


class Aim(NamedTuple):
    centre: Floats  # in the units of the law's first entry
    blur: Floats  # the scale of its noise, or its rounding
    misfit: Callable[[Law], Misfit]
    is_data: bool = False


class Independent(Block):
    """With `is_logarithmic`, the family holds for the logarithms of data and prediction."""

    def __init__(self, problem: Problem, sensors: Sequence[Sensor], family: Family, is_logarithmic: bool) -> None:
        super().__init__(problem, sensors)
        self.family, self._is_logarithmic = family, is_logarithmic
        self.is_gaussian = isinstance(family, Normal)
        self._arguments = [Argument(problem, sensors, name) for name in family.arguments]
        self._is_whole = any(argument.varies for argument in self._arguments)
        self.expectation_effort = len(self.indices) * family.expectation_effort(self._is_whole)
        self.divergence_effort = 20 * self.expectation_effort
        self._observed = np.log(self.data) if is_logarithmic and self.data is not None else self.data

    def aim_at(self, data: Floats) -> Aim:
        family, size = self.family, data.shape[-1]
        observed = namespace(data).log(data) if self._is_logarithmic else data
        blank = Signal(self.problem.nominal[None], np.ones((1, size)), np.zeros((1, size, self._width)))
        centre = observed / (family.unit(self._first_law(blank)) if family.is_discrete else 1)
        return Aim(centre, ROUNDING * abs(observed), lambda law: family.misfit(observed, law, self._is_whole), True)

    def expected(self, nominal: Signal) -> Aim:
        truth = self._first_law(nominal)
        return Aim(truth[0], truth[min(1, len(truth) - 1)], self.family.expectation(truth, self._is_whole))

    def simulate(self, signal: Signal, randoms: Sequence[np.random.Generator]) -> Floats:
        law = self._admitted_law(signal)
        drawn = np.array([self.family.draw(law, random) for random in randoms])
        if self.weights is not None:  # a record, whose noise is Gaussian and averages out over each row's stretch
            drawn = law[0] + (drawn - law[0]) / np.sqrt(self.weights)
        return np.exp(drawn) if self._is_logarithmic else drawn

    def divergence(self, signal: Signal, reference: Signal) -> Terms:
        other = self._admitted_law(reference)
        misfit = partial(self.family.divergence, reference=other, whole=self._is_whole)
        return self.terms(signal, Aim(signal.values, other[0], misfit), False)

    def terms(self, signal: Signal, aim: Aim, is_search: bool) -> Terms:
        family, (law, slopes) = self.family, self._law(signal)
        law[0] = family.admitted(aim.centre, law)
        (cost, scores), rows = aim.misfit(law), family.information(law, self._is_whole, roughly=is_search)
        sd = (signal.values if self._is_logarithmic else 1) / rows[0][0]
        has_kinks = is_search and family.has_kink and aim.is_data
        if is_search and not has_kinks:
            rows[0][0] = family.steering(aim.centre, law, scores[0], rows[0][0])
        roots, residuals = [], []
        for index, row in enumerate(rows):
            moved = [entry[..., None] * slope for key, entry in row.items() if (slope := slopes[key]) is not None]
            if moved:
                roots.append(sum(moved[1:], moved[0]))
                residuals.append(scores[index] / row[index])
                for later in row.keys() - {index}:
                    scores[later] = scores[later] - row[later] * residuals[-1]
        if self.weights is not None:
            cost, factor = cost * self.weights, np.sqrt(self.weights)
            roots, residuals = [root * factor[:, None] for root in roots], [part * factor for part in residuals]
        kinks = (law[0] - aim.centre) * rows[0][0] if has_kinks else None
        return Terms(cost.sum(1), sd, roots, residuals, [slice(None)] * (len(roots) - 1), kinks)

    def relative_misses(self, signal: Signal, aim: Aim) -> Floats:
        """The expected size of each miss over its scale, to the family's `scale_power`."""
        mean = np.log(signal.values) if self._is_logarithmic else signal.values
        miss, scale = np.abs(mean - aim.centre), self._arguments[0].values(signal)
        if self.family.scale_power == 2:
            return (miss / scale) ** 2 + (aim.blur / scale) ** 2
        return (miss + aim.blur * (1 if aim.is_data else np.exp(-miss / aim.blur))) / scale

    def scatter(self, signal: Signal, random: np.random.Generator) -> Scatter:
        family, (batch, slopes), data = self.family, self._law(signal), self._observed
        law = [entry[0] for entry in batch]
        unit = family.unit(law)
        law[0] = family.admitted(law[0] if data is None else data / unit, law)
        lower, upper = (family.quantile(level, law) / unit for level in BAR_LEVELS)
        if self._is_logarithmic:
            lower, upper = np.exp(lower), np.exp(upper)
        if data is None or self.data is None:
            return Scatter(lower, upper)
        scores = (data - law[0]) / law[1] if self.is_gaussian else normal_scores(*family.tails(data, law), random)
        assert slopes[0] is not None
        directions = family.information(law, whole=False)[0][0][:, None] * slopes[0][0]
        log_likelihood = float(family.log_density(data, law).sum() - self._is_logarithmic * data.sum())
        misses = self.data - unit * signal.values[0]
        return Scatter(lower, upper, self.data / unit, misses, scores, directions, log_likelihood)

    def whitened(self, signal: Signal, sd: Floats, change: Floats) -> Floats:
        return change / sd * (1 if self.weights is None else np.sqrt(self.weights))

    def faults(self, signal: Signal) -> dict[str, Any]:
        law, name = self._first_law(signal), self.sensors[0].noise.family
        faults = {argument.fault: np.isnan(entry) for argument, entry in zip(self._arguments, law[1:], strict=True)}
        aim = law[0] if self._observed is None else self._observed / self.family.unit(law)
        wanted = "between 0 and 1" if name == "binomial" else "positive"
        return {f"is not {wanted}, as `{name}` noise needs,": ~np.isfinite(self.family.admitted(aim, law)), **faults}

    @property
    def _width(self) -> int:
        return len(self.problem.parameters)

    def _first_law(self, signal: Signal) -> list[Floats]:
        return [entry[0] for entry in self._law(signal)[0]]

    def _admitted_law(self, signal: Signal) -> list[Floats]:
        law = self._first_law(signal)
        return [self.family.admitted(law[0], law), *law[1:]]

    def _law(self, signal: Signal) -> tuple[list[Floats], list[Floats | None]]:
        first: tuple[Floats, Floats | None] = signal.values, signal.jacobian
        if self._is_logarithmic:
            first = namespace(signal.values).log(signal.values), signal.jacobian / signal.values[..., None]
        entries = [first, *(argument(signal) for argument in self._arguments)]
        return [entry for entry, _ in entries], [slopes for _, slopes in entries]
