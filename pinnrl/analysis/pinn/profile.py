"""Profiles by retraining the network at fixed values, beside the exact ones."""

import math
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pinnrl.analysis import profile
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.pinn.fit import NetworkFit
from pinnrl.analysis.wording import joined, named, number, percent
from pinnrl.arrays import Floats
from pinnrl.inference.confidence import Interval, branch_of, interval_of
from pinnrl.inference.confirmation import draw_curves
from pinnrl.inference.sides import sides_of, targets
from pinnrl.inference.slices import BetterOptimum, Slicer, Target
from pinnrl.inference.walk import walk_all
from pinnrl.network.cache import remembered
from pinnrl.network.retraining import Fitted, Retrained, Retrainer, settled
from pinnrl.spreading import spread
from pinnrl.untrustworthy import Untrustworthy

_USUAL_EFFORT, _EFFORT = 5e6, 1e8  # for each profile
_FURTHEST = math.log(30)
_MISLEADING = 1.2


@dataclass(frozen=True)
class NetworkProfile:
    fit: NetworkFit
    exact: profile.Profile
    intervals: dict[str, Interval]

    @property
    def failure(self) -> str:
        lost = [name for name, found in self.intervals.items() if found.verdict == "undetermined"]
        return f"the network could not be retrained to the end of the profile of {named(lost)}" if lost else ""

    @property
    def widths(self) -> dict[str, float]:
        """Of each interval, over the exact one's."""
        pairs = {name: (found, self.exact.intervals[name]) for name, found in self.intervals.items()}
        return {name: float(np.divide(a.upper - a.lower, b.upper - b.lower)) for name, (a, b) in pairs.items()}

    def to_json(self) -> dict[str, Any]:
        shared, widths = {"level": self.exact.level, "threshold": self.exact.threshold}, self.widths
        return {n: {**found.to_json(), **shared, "width_over_exact": widths[n]} for n, found in self.intervals.items()}

    def findings(self) -> list[Finding]:
        found, widths = [], self.widths
        if flat := [name for name, width in widths.items() if width > _MISLEADING]:
            factors = joined(f"{number(widths[name], 2)} for `{name}`" for name in flat[:6])
            detail = f"Its intervals are wider than the exact ones by a factor of {factors}: it bends the equations."
            advice = "Quote the exact profile, or raise `residual_weight` until the interval stops moving."
            found.append(Finding(Severity.PROBLEM, "The network's profile is too flat", detail, advice))
        if tight := [name for name, width in widths.items() if width < 1 / _MISLEADING]:
            detail = f"Its interval for {named(tight)} is narrower than the experiment allows."
            found.append(
                Finding(Severity.PROBLEM, "The network's profile is too steep", detail, "Quote the exact one.")
            )
        return found

    def methods(self) -> str:
        return (
            f"For the network's {percent(self.exact.level)} profile intervals, it was retrained with the parameters "
            "held, and the drop was taken in the likelihood of its predictions."
        )


def run(fit: NetworkFit, level: float = 0.95, threshold: str = "") -> NetworkProfile:
    exact = profile.run(fit.study, level, threshold)
    stored = remembered(fit.fitted.setup, ("profile", exact.threshold), lambda: _intervals(fit, exact.threshold))
    arrays = ("values", "drops", "paths")
    intervals = (Interval(**{**each, **{key: np.array(each[key]) for key in arrays}}) for each in stored)
    return NetworkProfile(fit, exact, dict(zip(exact.intervals, intervals, strict=True)))


def _intervals(fit: NetworkFit, threshold: float) -> list[dict[str, Any]]:
    study, fitted, found = fit.study, fit.fitted.prepared(), []
    model = Retrained(fitted.setup.model, Retrainer(fitted, _EFFORT))
    point, profiled = (
        settled(model, fit.values[: len(study.problem.names)]).points[0],
        targets(model, study.resolved.at),
    )
    tasks = [partial(_interval, fitted, point, target, threshold) for target in profiled]
    try:
        study.progress("pinn.profile: retraining", 0, len(tasks))
        for interval in spread(tasks, len(tasks) * _USUAL_EFFORT, fitted.loss.physics.features.gpu):
            found.append(asdict(interval))
            study.progress("pinn.profile: retraining", len(found), len(tasks))
    except BetterOptimum:
        raise Untrustworthy(
            "retraining finds better fits than the network's own estimate, so it has no profile"
        ) from None
    return found


def _interval(fitted: Fitted, point: Floats, target: Target, threshold: float) -> Interval:
    model, sides = Retrained(fitted.setup.model.afresh(), Retrainer(fitted, _EFFORT)), []
    slicer = Slicer(model, point)
    for side in sides_of(model, model.linearise(point[None]), target, threshold):
        reach = min(side.distance(side.limit), _FURTHEST if target.shift is not None else 30 * side.first_step)
        sides.append(replace(side, limit=side.trail[1].coordinate + side.direction * reach))
    lower, upper = ends = walk_all(slicer, sides)
    return interval_of(model, target, [(lower, upper)], branch_of(ends, draw_curves(slicer, ends)))
