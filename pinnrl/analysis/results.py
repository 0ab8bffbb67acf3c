"""What each planned analysis gave, or why it gave nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from pinnrl.analysis.catalogue import Plan
from pinnrl.analysis.finding import Finding, Result, Severity
from pinnrl.analysis.gates import Requirement
from pinnrl.analysis.structural.result import Structural
from pinnrl.model.problem import Problem
lazy from pinnrl.analysis.advice import Advice
lazy from pinnrl.analysis.claims import ClaimAudit
lazy from pinnrl.analysis.leaning import prior_findings
lazy from pinnrl.analysis.rank import certainty_findings, rank_findings
lazy from pinnrl.analysis.study import Study

# `dataclass` would load a lazy import that a field names, but it does not look into an alias.
type _Study = Study | None
type _Claims = Mapping[str, ClaimAudit]
type _Advice = Mapping[str, Advice]


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    tolerance: float = 1e-3
    analyze: str | None = None  # what replaced the spec's `analyze` lines
    overrides: tuple[str, ...] = ()  # of `--set`; the spec's text has them already

    def __post_init__(self) -> None:
        if self.seed < 0 or not 1e-10 <= self.tolerance <= 0.1:
            raise ValueError("the seed must not be negative, and the tolerance must lie from 1e-10 to 0.1")


@dataclass(frozen=True)
class Results:
    problem: Problem
    settings: Settings
    plan: Plan
    study: _Study = None  # None if no numeric analysis ran, or the model could not be evaluated reliably
    analyses: Mapping[str, Result] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    requirements: Sequence[Requirement] = ()
    claims: _Claims = field(default_factory=dict)
    advice: _Advice = field(default_factory=dict)
    device: str = "CPU"

    @property
    def structural(self) -> Structural | None:
        return cast(Structural | None, self.analyses.get("structural"))

    @property
    def is_numeric(self) -> bool:
        """Whether any analysis but `structural` was tried."""
        return self.study is not None or bool(self.failures)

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
        found += [finding for requirement in self.requirements for finding in requirement.findings()]
        found += [finding for claim in self.claims.values() for finding in claim.findings()]
        if study := self.study:
            is_explained = self.structural and self.structural.rank == study.without_priors.information.rank
            found += [
                *([] if is_explained else rank_findings(study)),
                *certainty_findings(study),
                *prior_findings(study),
            ]
        found += [finding for result in self.analyses.values() for finding in result.findings()]
        found = [finding for finding in found if self.analyses.keys().isdisjoint(finding.unless)]
        return sorted(found, key=lambda finding: finding.severity)
