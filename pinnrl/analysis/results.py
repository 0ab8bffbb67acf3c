"""Runs the planned analyses, and keeps what each gave or why it gave nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pinnrl.analysis.catalogue import Plan, load
from pinnrl.analysis.rank import rank_findings
from pinnrl.analysis.study import Finding, Result, Severity, Study
from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import resolve
from pinnrl.inference.slices import BetterOptimum
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.problem import Problem
from pinnrl.progress import Progress
from pinnrl.untrustworthy import Untrustworthy

_MOST_RESTARTS = 6


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    tolerance: float = 1e-3

    def __post_init__(self) -> None:
        if self.seed < 0 or not 1e-10 <= self.tolerance <= 0.1:
            raise ValueError("the seed must not be negative, and the tolerance must lie from 1e-10 to 0.1")


@dataclass(frozen=True)
class Results:
    problem: Problem
    settings: Settings
    study: Study | None  # None if the model could not be evaluated reliably
    analyses: Mapping[str, Result] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)

    @property
    def failures_by_cause(self) -> dict[str, list[str]]:
        causes: dict[str, list[str]] = {}
        for name, cause in self.failures.items():
            causes.setdefault(cause, []).append(name)
        return causes

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        advice = "Draw no conclusion from what is missing. Check the equations, the nominal values and the ranges."
        found = [
            Finding(
                Severity.PROBLEM,
                f"No trustworthy result from {', '.join(names)}",
                f"{cause[0].upper()}{cause[1:]}.",
                advice,
            )
            for cause, names in self.failures_by_cause.items()
        ]
        found += rank_findings(self.study) if self.study else []
        found += [finding for result in self.analyses.values() for finding in result.findings()]
        return sorted(found, key=lambda finding: finding.severity)


@np.errstate(all="ignore")  # overflow far out is expected; what is not finite is tested for where it matters
def run_analyses(problem: Problem, plan: Plan, settings: Settings, progress: Progress) -> Results:
    progress("preparing the model", 0, 0)
    model = StatisticalModel(problem)
    hints = np.zeros((0, len(problem.parameters)))
    restarts = 0 if plan.get("fit", {}).get("starts") == 0 else _MOST_RESTARTS
    while True:
        try:
            return _run_once(model, plan, settings, hints, progress, may_restart=len(hints) < restarts)
        except BetterOptimum as better:
            hints = np.vstack([hints, better.point])
        except Untrustworthy as failure:
            return Results(problem, settings, None, failures=dict.fromkeys(plan, str(failure)))


def _run_once(
    model: StatisticalModel, plan: Plan, settings: Settings, hints: Floats, progress: Progress, may_restart: bool
) -> Results:
    analyses, failures = {}, {}
    if "fit" in plan:
        analyses["fit"] = load("fit").run(model, settings.tolerance, settings.seed, hints, progress, **plan["fit"])
        study = analyses["fit"].study
    else:
        progress("choosing a resolution", 0, 0)
        study = Study(resolve(model, model.ranges.nominal, settings.tolerance), settings.seed, progress)
    for name in (name for name in plan if name != "fit"):
        progress(name, 0, 0)
        try:
            analyses[name] = load(name).run(study, **plan[name])
            if incomplete := getattr(analyses[name], "failure", ""):
                failures[name] = incomplete
        except Untrustworthy as failure:
            failures[name] = str(failure)
        except BetterOptimum:
            if may_restart and "fit" in plan:
                raise
            failures[name] = (
                "other parameter values fit better than the point, which is therefore no optimum to profile around"
            )
    failures |= {f"quantity {name}": cause for name, cause in study.undefined.items()}
    return Results(model.problem, settings, study, analyses, failures)
