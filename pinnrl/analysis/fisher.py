"""The Fisher information, its rank, and the Cramér-Rao bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.combinations import determined
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import MOST_ROWS, joined, named, number, percent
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
        return self.study.relative(self.study.sd)

    @property
    def sd_without_priors(self) -> dict[str, float]:
        return self.study.by_name(self.study.without_priors.sd.tolist())

    @property
    def inflation(self) -> Floats:
        """Each parameter's bound over what it would be were the others known; NaN for a quantity."""
        with np.errstate(invalid="ignore"):
            return self.study.sd * np.sqrt(
                np.r_[np.diag(self.matrix), np.full(len(self.sd) - len(self.matrix), np.nan)]
            )

    @property
    def widest(self) -> list[int]:
        """The estimands for a table: all, or of very many those with the largest finite relative bounds."""
        if len(self.sd) <= MOST_ROWS:
            return list(range(len(self.sd)))
        order = np.argsort(-np.nan_to_num(self.relative_sd, posinf=0), kind="stable")
        return sorted(order[: MOST_ROWS // 2].tolist())

    @property
    def pairs(self) -> list[tuple[str, str, float]]:
        """Each two bounded parameters with their correlation, the strongest first."""
        names, known = self.study.problem.names, np.argwhere(np.triu(np.isfinite(self.correlation), 1))
        return sorted(((names[i], names[j], self.correlation[i, j]) for i, j in known), key=lambda pair: -abs(pair[2]))

    def to_json(self) -> dict[str, Any]:
        keys = ("matrix", "rank", "covariance", "correlation", "sd", "combinations")
        information = self.study.information
        return {
            **{key: getattr(self, key) for key in keys},
            "sd_without_priors": self.sd_without_priors,
            "singular_values": information.singular,
            "singular_value_errors": information.errors,
        }

    def findings(self) -> list[Finding]:
        return [*self._weak(), *self._correlated()]

    def methods(self) -> str:
        return (
            "The expected Fisher information and the Cramér–Rao bounds (Rao 1945) were computed from the singular "
            "value decomposition of the noise-weighted Jacobian, its columns scaled to unit length; a singular value "
            "within three times its numerical error was counted as zero."
        )

    def _weak(self) -> list[Finding]:
        shares = self.study.by_name(self.study.relative(self.study.standard_errors))
        weak = {name: share for name, share in shares.items() if _WEAK < share < np.inf}
        if not weak:
            return []
        sizes = joined(f"{percent(share)} for `{name}`" for name, share in list(weak.items())[:6])
        detail = f"The standard error is over {percent(_WEAK)} of the value: {sizes}."
        advice = "Trust the profile interval over the standard error. Halving the error takes four times the data."
        return [Finding(Severity.CAUTION, f"Large error for {named(weak)}", detail, advice)]

    def _correlated(self) -> list[Finding]:
        pairs = [pair for pair in self.pairs if abs(pair[2]) > _STRONG_CORRELATION]
        if not pairs:
            return []
        listing = joined(f"`{first}` with `{second}` ({number(value, 4)})" for first, second, value in pairs[:4])
        detail = (
            f"Beyond ±{_STRONG_CORRELATION}: {listing}{', and more' * (len(pairs) > 4)}. "
            "An error in one hides an error in the other."
        )
        advice = "Report the correlation with the estimates, or add measurements in which the two act differently."
        return [Finding(Severity.CAUTION, "Some estimates are strongly correlated", detail, advice)]


def run(study: Study) -> Fisher:
    information = study.information
    combinations = determined(information, study.resolved.point, study.problem.names)
    sd = study.by_name(study.sd.tolist())
    return Fisher(
        study, information.matrix, information.rank, information.covariance, information.correlation, sd, combinations
    )
