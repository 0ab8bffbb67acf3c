"""Profile-likelihood intervals for the parameters and quantities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pinnrl.analysis.study import Finding, Severity, Study
from pinnrl.analysis.wording import counted, joined, named, number, percent
from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import Untrustworthy
from pinnrl.inference.intervals import confirm, draw_curves, held_by_range, rests_on_range, sides_of, targets
from pinnrl.inference.multistart import find_rivals
from pinnrl.inference.slices import Slice, Slicer, Target
from pinnrl.inference.walk import DECADES_SCANNED, End, walk_all

_MISLEADING = 0.25  # by how much an end may differ from the Gaussian one, as a share of the half-width


@dataclass(frozen=True)
class Interval:
    """An end is infinite where the profile runs out of range first, and NaN where it could not be followed."""

    lower: float
    upper: float
    pieces: list[tuple[float, float]]
    scanned: tuple[float, float]  # how far the profile was followed on each side
    at_range_end: list[str]  # the other parameters that are at an end of their range where this interval ends
    limited_by: list[str]  # those of them without whose range it would not end
    values: Floats
    drops: Floats

    @property
    def verdict(self) -> str:
        if math.isnan(self.lower) or math.isnan(self.upper):
            return "undetermined"
        if self.limited_by:
            return "range_limited"
        return ("unbounded", "one_sided", "bounded")[math.isfinite(self.lower) + math.isfinite(self.upper)]

    def to_json(self) -> dict[str, Any]:
        ends = {key: end for key, end in (("lower", self.lower), ("upper", self.upper)) if not math.isnan(end)}
        return {
            **ends,
            "verdict": self.verdict,
            "pieces": [piece for piece in self.pieces if not np.isnan(piece).any()],
            "at_range_end": self.at_range_end,
            "limited_by": self.limited_by,
            "scanned": self.scanned,
            "curve": {"value": self.values, "drop": self.drops},
        }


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
        if touching := {name: i.at_range_end for name, i in self.intervals.items() if i.at_range_end and not i.limited_by}:
            others = named(dict.fromkeys(name for names in touching.values() for name in names))
            detail = f"At an end of the interval, the best fit lies at an end of the range of {others}."
            advice = "Nothing, if the range is physical; a wider one would widen the interval."
            found.append(Finding(Severity.NOTE, f"A range narrows the interval of {named(touching)}", detail, advice))
        if split := {name: i.pieces for name, i in self.intervals.items() if len(i.pieces) > 1}:
            name, pieces = next(iter(split.items()))
            detail = f"For `{name}` the pieces are {joined(f'{number(a)} to {number(b)}' for a, b in pieces)}."
            advice = "Report every piece, or exclude the others by a range."
            found.append(Finding(Severity.CAUTION, f"The confidence set of {named(split)} is in pieces", detail, advice))
        if skewed := self._skewed():
            detail = f"An end of the profile interval differs from the Gaussian one by over {percent(_MISLEADING)} of the half-width."
            advice = "Quote the profile interval."
            found.append(Finding(Severity.CAUTION, f"The standard error misleads for {named(skewed)}", detail, advice))
        return found

    def _skewed(self) -> list[str]:
        study, skewed = self.study, []
        reach = math.sqrt(self.threshold)
        if (freedom := study.resolved.model.degrees_of_freedom) and self.is_small_sample:
            reach = float(special.stdtrit(freedom, (1 + self.level) / 2))
        is_scale = np.r_[study.resolved.model.is_noise_scale, np.zeros(len(study.problem.quantities), dtype=bool)]
        for (name, found), value, error, ignored in zip(
            self.intervals.items(), study.values, study.standard_errors, is_scale, strict=True
        ):
            if found.verdict == "bounded" and 0 < error < np.inf and not ignored:
                widths = np.array([value - found.lower, found.upper - value]) / (reach * error)
                skewed += [name] * bool(np.abs(widths - 1).max() > _MISLEADING)
        return skewed

    def methods(self) -> str:
        model = self.study.resolved.model
        drop = "the log-likelihood" if model.data is not None else "the expected log-likelihood (the Kullback–Leibler divergence)"
        rule = "the χ² quantile for one degree of freedom"
        if self.is_small_sample:
            freedom = counted(model.degrees_of_freedom or 0, "degree")
            rule = f"n·log(1 + t²/(n − p)) with Student's quantile t for {freedom} of freedom (Bates and Watts 1988)"
        return (
            f"{percent(self.level)} profile intervals (Raue et al. 2009) end where twice the drop in {drop}, with all other "
            f"parameters refitted, reaches {number(self.threshold)}, {rule}. A side is called open if its profile stays below "
            f"that to the end of the range or for {DECADES_SCANNED} decades, or has levelled off where the model can be followed no further."
        )


def run(study: Study, level: float = 0.95, threshold: str = "") -> Profile:
    model, at, point = study.resolved.model, study.resolved.at, study.resolved.point
    freedom = None if threshold == "chi2" else model.degrees_of_freedom
    if freedom is None:
        cutoff = float(special.chdtri(1, 1 - level))
    elif freedom < 1:
        raise Untrustworthy("there are too few observations to estimate the noise scale, so no threshold exists")
    else:
        cutoff = model.size * math.log1p(special.stdtrit(freedom, (1 + level) / 2) ** 2 / freedom)
    if study.noise_is_rounding:
        raise Untrustworthy("the noise is as small as the rounding error of the predictions; state a realistic size for it")
    slicer, profiled = Slicer(model, point), targets(model, at)
    study.progress("profile: finding the ends", 0, 0)
    ends = walk_all(slicer, [side for target in profiled for side in sides_of(model, at, target, cutoff)])
    study.progress("profile: drawing the curves", 0, 0)
    ends, curves = confirm(slicer, point, ends, draw_curves(slicer, ends), study.progress)
    rivals = find_rivals(study.resolved, study.seed, study.progress) if study.rivals is None else study.rivals
    intervals = []
    for index, target in enumerate(profiled):
        own = slice(2 * index, 2 * index + 2)
        intervals.append(_interval(study, target, *_with_other_pieces(study, slicer, rivals, target, ends[own], curves[own])))
    return Profile(study, study.by_name(intervals), level, cutoff, freedom is not None)


def _with_other_pieces(
    study: Study, slicer: Slicer, rivals: Floats, target: Target, ends: list[End], curves: list[list[Slice]]
) -> tuple[list[tuple[End, End]], list[Slice]]:
    """Another optimum has a profile of its own, which may add a piece or widen this one."""
    model, pairs, branches = slicer.model, [(ends[0], ends[1])], [_branch(ends, curves)]
    for rival in rivals:
        at = model.linearise(rival[None])
        drop, cutoff = slicer.drop_at(at), ends[0].side.threshold
        value = target.value_at(at)
        is_known = any(math.isclose(value, target.value(lower.inside[0].coordinate), rel_tol=1e-4) for lower, _ in pairs)
        if drop < 0.95 * cutoff and math.isfinite(target.coordinate(value)) and not is_known:
            found = walk_all(slicer, sides_of(model, at, target, cutoff, max(drop, 0)))
            more_ends, more_curves = confirm(slicer, study.resolved.point, found, draw_curves(slicer, found), study.progress, is_main=False)
            pairs.append((more_ends[0], more_ends[1]))
            branches.append(_branch(more_ends, more_curves))
    heights = [([s.coordinate for s in branch], [s.drop for s in branch]) for branch in branches]
    lowest = [
        found
        for branch in branches
        for found in branch
        if all(found.drop <= np.interp(found.coordinate, *other, np.inf, np.inf) + 0.05 for other in heights)
    ]
    return pairs, lowest


def _branch(ends: list[End], curves: list[list[Slice]]) -> list[Slice]:
    slices = [found for end, curve in zip(ends, curves, strict=True) for found in (*end.inside, end.last, *curve)]
    return sorted(slices, key=lambda found: found.coordinate)


def _interval(study: Study, target: Target, pairs: Sequence[tuple[End, End]], slices: list[Slice]) -> Interval:
    is_constant = not target.is_parameter and all(len(end.inside) == 1 and end.kind == "open" for end in pairs[0])

    def reach(end: End) -> float:
        return end.side.direction * math.inf if end.kind == "open" and not is_constant else target.value(end.last.coordinate)

    def bound(end: End) -> float:
        return math.nan if end.kind == "undetermined" else reach(end)

    merged: list[list[End]] = []
    for lower, upper in sorted(pairs, key=lambda pair: reach(pair[0])):
        if merged and reach(lower) <= reach(merged[-1][1]):
            merged[-1][1] = max(merged[-1][1], upper, key=reach)
        else:
            merged.append([lower, upper])
    lower, upper = next(piece for piece in merged if reach(piece[1]) >= reach(pairs[0][1]))
    model, names = study.resolved.model, np.array(study.problem.names)
    held = [held_by_range(model, end) for end in (lower, upper)]
    limiting = [mask & (mask.any() and rests_on_range(model, end)) for mask, end in zip(held, (lower, upper), strict=True)]
    slices = sorted(slices, key=lambda found: (found.coordinate, found.drop))
    coordinates, first = np.unique([found.coordinate for found in slices], return_index=True)
    return Interval(
        bound(lower),
        bound(upper),
        [(bound(a), bound(b)) for a, b in merged],
        (target.value(lower.last.coordinate), target.value(upper.last.coordinate)),
        names[held[0] | held[1]].tolist(),
        names[limiting[0] | limiting[1]].tolist(),
        np.array([target.value(coordinate) for coordinate in coordinates]),
        np.array([max(slices[i].drop, 0.0) for i in first]),
    )
