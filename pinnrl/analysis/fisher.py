"""The Fisher information, its rank, and the Cramér-Rao bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.combinations import determined
from pinnrl.analysis.study import Finding, Severity, Study
from pinnrl.analysis.wording import joined, named, number, percent
from pinnrl.arrays import Floats

_STRONG_CORRELATION = 0.98
_WEAK = 0.5


@dataclass(frozen=True)
class Fisher:
    study: Study
    matrix: Floats
    rank: int
    covariance: Floats
    correlation: Floats
    sd: dict[str, float]
    combinations: list[str]  # what is determined among the unbounded parameters, to first order

    @property
    def relative_sd(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.study.values == 0, np.nan, self.study.sd / np.abs(self.study.values))

    @property
    def inflation(self) -> Floats:
        """Each parameter's bound over what it would be were the others known; NaN for a quantity."""
        with np.errstate(invalid="ignore"):
            return self.study.sd * np.sqrt(np.r_[np.diag(self.matrix), np.full(len(self.sd) - len(self.matrix), np.nan)])

    def to_json(self) -> dict[str, Any]:
        keys = ("matrix", "rank", "covariance", "correlation", "sd", "combinations")
        information = self.study.information
        return {
            **{key: getattr(self, key) for key in keys},
            "sd_without_priors": self.sd,
            "singular_values": information.singular,
            "singular_value_errors": information.errors,
        }

    def findings(self) -> list[Finding]:
        return [*self._without_effect(), *self._confounded(), *self._weak(), *self._correlated()]

    def methods(self) -> str:
        return (
            "The expected Fisher information and the Cramér–Rao bounds (Rao 1945) were computed from the singular value "
            "decomposition of the noise-weighted Jacobian, its columns scaled to unit length; a singular value within "
            "three times its numerical error was counted as zero."
        )

    def _without_effect(self) -> list[Finding]:
        idle = [name for name, own in zip(self.study.problem.names, np.diag(self.matrix), strict=True) if not own]
        detail = "At this point, no observation responds to a small change by more than its numerical error."
        advice = "Fix the value with `let`, or measure where and when it acts."
        return [Finding(Severity.PROBLEM, f"The sensors do not respond to {named(idle)}", detail, advice)] if idle else []

    def _confounded(self) -> list[Finding]:
        names, has_effect = self.study.problem.names, np.diag(self.matrix) > 0
        loose = [name for name, acts in zip(names, has_effect, strict=True) if acts and np.isinf(self.sd[name])]
        if not loose:
            return []
        surplus = int(has_effect.sum()) - self.rank
        detail = f"The Fisher matrix has rank {self.rank} for {len(names)} parameters: a change in one can be undone by the others."
        if self.combinations:
            verb = "is" if len(self.combinations) == 1 else "are"
            detail += f" Near this point, only {named(self.combinations)} {verb} determined; less noise would not help."
        advice = f"Fix {surplus} of them from other measurements, or add a sensor that responds to them differently."
        return [Finding(Severity.PROBLEM, f"{named(loose)} cannot be told apart", detail, advice)]

    def _weak(self) -> list[Finding]:
        study = self.study
        with np.errstate(all="ignore"):
            shares = study.standard_errors / np.abs(study.values)
        weak = {name: share for name, share in study.by_name(shares).items() if _WEAK < share < np.inf}
        if not weak:
            return []
        sizes = joined(f"{percent(share)} for `{name}`" for name, share in list(weak.items())[:6])
        detail = f"The standard error is over {percent(_WEAK)} of the value: {sizes}."
        advice = "Trust the profile interval over the standard error. Halving the error takes four times the data."
        return [Finding(Severity.CAUTION, f"Large error for {named(weak)}", detail, advice)]

    def _correlated(self) -> list[Finding]:
        names, upper = self.study.problem.names, np.triu(np.nan_to_num(self.correlation), 1)
        pairs = sorted(np.argwhere(np.abs(upper) > _STRONG_CORRELATION).tolist(), key=lambda ij: -abs(upper[tuple(ij)]))
        if not pairs:
            return []
        listing = joined(f"`{names[i]}` with `{names[j]}` ({number(upper[i, j], 4)})" for i, j in pairs[:4])
        detail = f"Beyond ±{_STRONG_CORRELATION}: {listing}{', and more' * (len(pairs) > 4)}. An error in one hides an error in the other."
        advice = "Report the correlation with the estimates, or add measurements in which the two act differently."
        return [Finding(Severity.CAUTION, "Some estimates are strongly correlated", detail, advice)]


def run(study: Study) -> Fisher:
    information = study.information
    combinations = determined(information, study.resolved.point, study.problem.names)
    sd = study.by_name(study.sd.tolist())
    return Fisher(study, information.matrix, information.rank, information.covariance, information.correlation, sd, combinations)
