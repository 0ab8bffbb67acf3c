"""What every numeric analysis starts from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import Resolved
from pinnrl.inference.candidates import both_roots, information_of, shortened
from pinnrl.inference.chart import Chart
from pinnrl.inference.confidence import Interval, find_intervals
from pinnrl.inference.divergence import Divergence
from pinnrl.inference.information import Information
from pinnrl.inference.multistart import find_rivals, relabelled_rivals
from pinnrl.inference.noise.block import Scatter
from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Variable
from pinnrl.progress import Progress
from pinnrl.untrustworthy import Untrustworthy

_LEANS = 1.1
MOST_TWINS = 24


@dataclass(frozen=True)
class Study:
    """A model, resolved at the point where everything is evaluated: the fit, or else the nominal values."""

    resolved: Resolved
    seed: int
    progress: Progress
    rivals: Floats | None = None  # other optima that fit about as well, if a fit has looked for them
    twins: Floats | None = None  # other points with exactly the same predictions, if `structural` has looked for them

    @property
    def problem(self) -> Problem:
        return self.resolved.model.problem

    @property
    def information(self) -> Information:
        return self.resolved.comparison.information

    @property
    def estimands(self) -> list[Variable]:
        return [*self.problem.parameters, *self.problem.quantities]

    @property
    def noise_is_rounding(self) -> bool:
        """Whether the noise is as small as a float's last digit, as when its scale is estimated from exact data."""
        at = self.resolved.at
        return bool(np.sqrt(np.mean((at.prediction.values[0, : self.resolved.model.size] / at.sd[0]) ** 2)) > 1e14)

    def check_noise(self) -> None:
        if self.noise_is_rounding:
            raise Untrustworthy(
                "the noise is as small as the rounding error of the predictions; state a realistic size for it"
            )

    @cached_property
    def chart(self) -> Chart:
        """About the point: positive parameters by factors, and the others by their own size."""
        return Chart.stretched(self.resolved.point, self.problem.parameters, closed_too=True)

    @cached_property
    def other_optima(self) -> Floats:
        """The twins, then the other optima that fit about as well."""
        rivals = find_rivals(self.resolved, self.seed, self.progress) if self.rivals is None else self.rivals
        twins = rivals[:0] if self.twins is None else self.twins[:MOST_TWINS]
        found = np.r_[twins, relabelled_rivals(self.resolved), rivals]
        return found[~np.tril(np.isclose(found[:, None], found, rtol=1e-3, atol=0).all(-1), -1).any(1)]

    @cached_property
    def distinct_rivals(self) -> Floats:
        """The best few of the other optima whose predictions differ from the point's."""
        others = self.other_optima
        costs = (
            Divergence(self.resolved.model, self.resolved.point).linearise(others).cost if len(others) else others[:, 0]
        )
        return others[costs > 1e-3][:4]

    def intervals(self, threshold: float) -> list[Interval]:
        """From the profiles, which several analyses may ask for."""
        if threshold not in self._intervals:
            found = find_intervals(self.resolved, threshold, self.other_optima, self.seed, self.progress)
            self._intervals[threshold] = found
        return self._intervals[threshold]

    @cached_property
    def _intervals(self) -> dict[float, list[Interval]]:
        return {}

    @cached_property
    def without_priors(self) -> Study:
        """What the experiment alone says, at the same point."""
        resolved = self.resolved
        if not resolved.model.priors:
            return self
        models = resolved.model.without_priors(), resolved.finest.without_priors()
        return replace(self, resolved=Resolved(*models, resolved.comparison.without_priors))

    @cached_property
    def leaning(self) -> dict[str, float]:
        """What a prior narrows noticeably, and how many times wider its bound would be without."""
        with np.errstate(invalid="ignore"):
            ratios = self.by_name((self.without_priors.sd / self.sd).tolist())
        return {name: ratio for name, ratio in ratios.items() if ratio > _LEANS}

    @cached_property
    def scatter(self) -> Scatter:
        return self.resolved.model.scatter(self.resolved.at, self.seed)

    def by_name(self, values: Any) -> dict[str, Any]:
        return dict(zip((estimand.name for estimand in self.estimands), values, strict=True))

    @cached_property
    def values(self) -> Floats:
        """Of the parameters, then the quantities."""
        return np.r_[self.resolved.point, self.resolved.at.prediction.values[0, self.resolved.model.size :]]

    @cached_property
    def undefined(self) -> dict[str, str]:
        """The quantities that have no value or no gradient at the point, and why."""
        model, at = self.resolved.model, self.resolved.at
        rows = enumerate(self.problem.quantities, model.size)
        return {quantity.name: model.why_undefined(at, quantity) for row, quantity in rows if not at.is_defined(row)}

    @cached_property
    def magnitudes(self) -> Floats:
        """What relative errors refer to; zero for an estimate that only an open range keeps off zero."""
        ranges, magnitudes = self.resolved.model.ranges, np.abs(self.values)
        magnitudes[: len(ranges.typical)] *= magnitudes[: len(ranges.typical)] > 1e-39 * ranges.typical
        return magnitudes

    def relative(self, errors: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.magnitudes == 0, np.nan, errors / self.magnitudes)

    @cached_property
    def gradients(self) -> tuple[Floats, Floats]:
        """Of the parameters, then the quantities; and their errors."""
        comparison, size, unit = self.resolved.comparison, self.resolved.model.size, np.eye(len(self.resolved.point))
        coarse, fine = (at.prediction.jacobian[0, size:] for at in (comparison.coarse, comparison.fine))
        return np.r_[unit, fine], np.r_[0 * unit, fine - coarse]

    @cached_property
    def sd(self) -> Floats:
        """Their Cramér-Rao bounds."""
        return np.where(np.isfinite(self.values), self.information.sd(*self.gradients), np.nan)

    def repeated(self, repeats: float) -> Information:
        """With the whole experiment done so often; the priors count once."""
        priors, observed = self._short_roots
        return information_of(math.sqrt(repeats) * observed, priors)

    @cached_property
    def _short_roots(self) -> tuple[Floats, Floats]:
        """The priors' and the observations'."""
        roots, observed = both_roots(self.resolved.comparison), self.resolved.at.observed
        return roots[:, observed:], shortened(roots[:, :observed])

    @property
    def widening(self) -> float:
        """What the bounds are multiplied by, for the degrees of freedom where a noise scale is estimated."""
        model = self.resolved.model
        freedom = model.degrees_of_freedom
        return 1.0 if freedom is None else math.sqrt(model.count / freedom) if freedom > 0 else math.inf

    @cached_property
    def standard_errors(self) -> Floats:
        return self.sd * self.widening if math.isfinite(self.widening) else np.full(len(self.sd), np.inf)
