"""Profile-likelihood intervals for the parameters and quantities."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pinnrl.analysis.finding import Doubt, Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import counted, joined, named, number, percent
from pinnrl.inference.confidence import Interval
from pinnrl.inference.walk import DECADES_SCANNED
from pinnrl.untrustworthy import Untrustworthy

_MISLEADING = 0.25  # by how much an end may differ from the Gaussian one, as a share of the half-width


@dataclass(frozen=True)
class Profile:
    study: Study
    intervals: dict[str, Interval]
    level: float
    threshold: float
    is_small_sample: bool

    @property
    def failure(self) -> str:
        """Why some intervals are incomplete, if any is."""
        return "; ".join(
            f"the profile of `{name}` could not be followed {word} {number(reach, 4)}, where the model has no "
            "trustworthy value; narrow the ranges to where it has one"
            for name, found in self.intervals.items()
            for word, end, reach in zip(("below", "above"), (found.lower, found.upper), found.scanned, strict=True)
            if math.isnan(end)
        )

    def to_json(self) -> dict[str, Any]:
        shared = {"level": self.level, "threshold": self.threshold}
        return {name: {**interval.to_json(), **shared} for name, interval in self.intervals.items()}

    def findings(self) -> list[Finding]:
        def with_verdict(verdict: str) -> dict[str, Interval]:
            return {name: found for name, found in self.intervals.items() if found.verdict == verdict}

        found, threshold = [], number(self.threshold)
        sd = self.study.by_name(self.study.sd)
        if loose := [name for name in with_verdict("unbounded") if math.isfinite(sd[name])]:
            detail = f"Despite a finite standard error, the profile stays under {threshold} to both ends of the range."
            advice = "Quote no estimate or error bar for these. Fix them, or change the experiment."
            found.append(Finding(Severity.PROBLEM, f"Nothing bounds {named(loose)}", detail, advice))
        if half := with_verdict("one_sided"):
            limits = joined(
                f"`{name}` ≥ {number(i.lower)}" if math.isfinite(i.lower) else f"`{name}` ≤ {number(i.upper)}"
                for name, i in list(half.items())[:8]
            )
            detail = (
                f"The experiment shows only that {limits}. On the other side the profile stays under the threshold "
                f"{threshold} to the end of the range, so a symmetric error bar would mislead."
            )
            advice = "Quote the limit instead of an estimate, or measure over a wider range of conditions."
            found.append(Finding(Severity.PROBLEM, f"Only one limit is found for {named(half)}", detail, advice))
        if limited := with_verdict("range_limited"):
            others = named(dict.fromkeys(name for interval in limited.values() for name in interval.limited_by))
            detail = f"The profile rises only because the range of {others} ends, so that limit is an assumption."
            advice = "Justify the range, or widen it to see what the data alone allow."
            found.append(Finding(Severity.PROBLEM, f"The limits on {named(limited)} come from a range", detail, advice))
        if touching := {
            name: i.at_range_end for name, i in self.intervals.items() if i.at_range_end and not i.limited_by
        }:
            others = named(dict.fromkeys(name for names in touching.values() for name in names))
            detail = f"At an end of the interval, the best fit lies at an end of the range of {others}."
            advice = "Nothing, if the range is physical; a wider one would widen the interval."
            found.append(Finding(Severity.NOTE, f"A range narrows the interval of {named(touching)}", detail, advice))
        if split := {name: i.pieces for name, i in self.intervals.items() if len(i.pieces) > 1}:
            name, pieces = next(iter(split.items()))
            detail = f"For `{name}` the pieces are {joined(f'{number(a)} to {number(b)}' for a, b in pieces)}."
            advice = "Report every piece, or exclude the others by a range."
            found.append(
                Finding(Severity.CAUTION, f"The confidence set of {named(split)} is in pieces", detail, advice)
            )
        if skewed := self._skewed():
            detail = (
                "An end of the profile interval differs from the Gaussian one by over "
                f"{percent(_MISLEADING)} of the half-width."
            )
            advice = "Quote the profile interval."
            found.append(Finding(Severity.CAUTION, f"The standard error misleads for {named(skewed)}", detail, advice))
        return found

    def doubts(self) -> dict[str, Doubt]:
        return dict.fromkeys(self._skewed(), Doubt("the interval is lopsided"))

    def _skewed(self) -> list[str]:
        study, skewed = self.study, []
        reach = math.sqrt(self.threshold)
        if (freedom := study.resolved.model.degrees_of_freedom) and self.is_small_sample:
            reach = float(special.stdtrit(freedom, (1 + self.level) / 2))
        scales = study.resolved.model.noise_parameters
        values, errors = study.by_name(study.values), study.by_name(study.standard_errors)
        for name, found in self.intervals.items():
            if found.verdict == "bounded" and 0 < errors[name] < np.inf and name not in scales:
                widths = np.array([values[name] - found.lower, found.upper - values[name]]) / (reach * errors[name])
                skewed += [name] * bool(np.abs(widths - 1).max() > _MISLEADING)
        return skewed

    def methods(self) -> str:
        model = self.study.resolved.model
        drop = (
            "the log-likelihood"
            if model.data is not None
            else "the expected log-likelihood (the Kullback–Leibler divergence)"
        )
        rule = "the χ² quantile for one degree of freedom"
        if self.is_small_sample:
            freedom = counted(model.degrees_of_freedom or 0, "degree")
            rule = f"n·log(1 + t²/(n − p)) with Student's quantile t for {freedom} of freedom (Bates and Watts 1988)"
        return (
            f"{percent(self.level)} profile intervals (Raue et al. 2009) end where twice the drop in {drop}, with all "
            f"other parameters refitted, reaches {number(self.threshold)}, {rule}. A side is called open if its "
            f"profile stays below that to the end of the range or for {DECADES_SCANNED} decades, or has levelled off "
            "where the model can be followed no further."
        )


def threshold_of(study: Study, level: float, threshold: str) -> float:
    study.check_noise()
    model = study.resolved.model
    freedom = None if threshold == "chi2" else model.degrees_of_freedom
    if freedom is None:
        return float(special.chdtri(1, 1 - level))
    if freedom < 1:
        raise Untrustworthy("there are too few observations to estimate the noise scale, so no threshold exists")
    return model.count * math.log1p(special.stdtrit(freedom, (1 + level) / 2) ** 2 / freedom)


def run(study: Study, level: float = 0.95, threshold: str = "") -> Profile:
    cutoff = threshold_of(study, level, threshold)
    intervals = study.intervals(cutoff)
    names = [estimand.name for estimand in study.estimands if estimand.name not in study.undefined]
    is_small_sample = threshold != "chi2" and study.resolved.model.degrees_of_freedom is not None
    return Profile(study, dict(zip(names, intervals, strict=True)), level, cutoff, is_small_sample)
