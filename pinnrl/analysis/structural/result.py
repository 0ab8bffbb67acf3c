"""The result of the structural analysis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pinnrl.algebra.degenerate import Locus
from pinnrl.algebra.facts import Description
from pinnrl.analysis.finding import Finding
from pinnrl.analysis.structural import prose
from pinnrl.analysis.structural.findings import findings
from pinnrl.analysis.structural.verdicts import Evidence, Verdict
from pinnrl.arrays import Floats
from pinnrl.model.problem import Problem
lazy from pinnrl.analysis.study import Study

_NEAR = 0.03  # of the size of a locus' terms
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class Structural:
    """Maps hold the parameters and then the quantities."""

    evidence: Evidence
    verdicts: Mapping[str, Verdict]
    algebraic: Mapping[str, str]  # empty unless the model is rational
    rank: int | None
    description: Description
    fix: tuple[str, ...]  # parameters that, if known, would leave the others locally identifiable
    point: Floats | None
    equivalent_points: list[dict[str, float]]
    near: list[Locus]  # the degenerate loci that the point lies on or beside
    fisher_rank: int | None  # at the point
    stopped: str  # why the hard algebra is unfinished, if it is

    @property
    def problem(self) -> Problem:
        return self.evidence.problem

    @property
    def verdict(self) -> dict[str, str]:
        return {name: verdict.word for name, verdict in self.verdicts.items()}

    @property
    def combinations(self) -> list[str]:
        return self.description.combinations

    @property
    def dimension(self) -> int | None:
        """Of a set of parameter points with the same perfect data."""
        return None if self.rank is None else len(self.problem.parameters) - self.rank

    @property
    def complex_size(self) -> int | None:
        """How many complex points share their data, where that is finite and the model is rational."""
        counts = [f.count for f in self.evidence.facts if f.is_upper and f.is_lower and f.count]
        return counts[0] if counts and self.dimension == 0 and self.algebraic else None

    @property
    def example(self) -> tuple[dict[str, float], dict[str, float]] | None:
        """The point and its nearest twin, or else some point and one of its twins."""
        if self.equivalent_points and self.point is not None:
            return dict(zip(self.problem.names, self.point.tolist(), strict=True)), self.equivalent_points[0]
        return next(
            (f.census.example for f in self.evidence.facts if f.is_upper and f.census and f.census.example), None
        )

    def with_verdict(self, *words: str) -> list[str]:
        return [name for name in self.problem.names if self.verdicts[name].word in words]

    def to_json(self) -> dict[str, Any]:
        description = self.description
        return {
            "verdict": self.verdict,
            **({"algebraic": dict(self.algebraic)} if self.algebraic else {}),
            "evidence": {name: verdict.evidence for name, verdict in self.verdicts.items()},
            "error_probability": {name: v.error for name, v in self.verdicts.items() if v.error is not None},
            "rank": self.rank,
            "class_dimension": self.dimension,
            "complex_class_size": self.complex_size,
            "combinations": self.combinations,
            "combinations_status": description.status,
            "input_output_equations": description.equations,
            "symmetries": [{"kind": each.kind, "changes": each.changes} for each in description.symmetries],
            "fix": self.fix,
            "measure": description.measure,
            "equivalent_points": self.equivalent_points,
            "degenerate": [locus.text for locus in description.degenerate],
            "stopped": self.stopped or None,
        }

    def findings(self) -> list[Finding]:
        return findings(self)

    def methods(self) -> str:
        return prose.methods(self)


def describe(
    evidence: Evidence,
    stopped: str,
    is_rational: bool,
    point: Floats | None,
    twins: Floats | None,
    study: Study | None,
) -> Structural:
    problem, rank = evidence.problem, evidence.rank
    description, fix = _description(evidence)
    is_finite = rank == len(problem.parameters) and twins is not None
    return Structural(
        evidence,
        evidence.verdicts,
        {name: evidence.algebraic(name) for name in evidence.names} if is_rational else {},
        rank,
        description,
        fix,
        point,
        [dict(zip(problem.names, twin.tolist(), strict=True)) for twin in twins]
        if is_finite and twins is not None
        else [],
        [locus for locus in description.degenerate if point is not None and _is_near(locus, point, study)],
        study.information.rank if study else None,
        stopped,
    )


def _description(evidence: Evidence) -> tuple[Description, tuple[str, ...]]:
    """That of a view with the experiment's rank, and the parameters to fix."""
    verdicts, names = evidence.verdicts, evidence.problem.names
    matching = [facts for facts in evidence.facts if facts.rank == evidence.rank]
    if not matching:
        return _without_a_view(evidence)
    facts = max(matching, key=lambda facts: bool(facts.description and facts.description.combinations))
    found = facts.description or Description(_plain(evidence))
    if all(verdicts[name].word == "global" for name in names):
        return replace(found, combinations=names, status="complete"), ()
    # Twins that the view does not know of may move what it takes to be determined.
    census = facts.census.twinned if facts.census else frozenset()
    unseen = {name for name in names if verdicts[name].word == "local" and name not in census}
    kept = [text for text in found.combinations if unseen.isdisjoint(prose.names_in(text))]
    is_settled = facts.is_upper or all(verdicts[name].word in ("global", "non") for name in names)
    is_complete = found.status == "complete" and is_settled and not unseen and evidence.trusts(facts)
    return replace(found, combinations=kept, status="complete" if is_complete else "partial"), facts.fix


def _plain(evidence: Evidence) -> list[str]:
    return [name for name in evidence.problem.names if evidence.verdicts[name].word in ("global", "at_least_local")]


def _without_a_view(evidence: Evidence) -> tuple[Description, tuple[str, ...]]:
    """An upper view's symmetries still hold, and those of its combinations that the numerical rank bears out."""
    numerical, plain = evidence.numerical, _plain(evidence)
    upper = next((f.description for f in evidence.facts if f.is_upper and f.description), Description())
    if numerical is None or numerical.rank is None:
        is_bound = bool(upper.symmetries) and any(
            f.is_upper and f.rank == len(upper.combinations) for f in evidence.facts
        )
        return Description(
            upper.combinations if is_bound else plain, "bound" if is_bound else "partial", symmetries=upper.symmetries
        ), ()
    kept = [text for text in upper.combinations if text not in evidence.problem.names and numerical.keeps(text)]
    if len(plain) + len(kept) < numerical.rank:
        kept = [*numerical.combinations] or kept
    return Description([*plain, *kept], symmetries=upper.symmetries), () if evidence.rank is None else numerical.fix


def _is_near(locus: Locus, point: Floats, study: Study | None) -> bool:
    terms = np.array([coefficient * math.prod(point ** np.array(powers)) for coefficient, powers in locus.terms])
    if abs(terms.sum()) <= _NEAR * np.abs(terms).sum():
        return True
    if study is None or len(terms) == 1 or not point.all():
        return False
    gradient = terms @ np.array([powers for _, powers in locus.terms]) / point
    return bool(abs(terms.sum()) < _STANDARD_ERRORS * study.information.sd(gradient[None])[0] < np.inf)
