"""The maximum-likelihood fit, with checks of its residuals."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.residuals import LEVEL, Check, check_residuals
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import counted, joined, named, number, percent
from pinnrl.arrays import Floats
from pinnrl.inference.accuracy import resolve
from pinnrl.inference.multistart import find_optimum
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.progress import Progress

_ADVICE = {
    "size": "check the noise model, or estimate its scale with a parameter",
    "serial": "look for a pattern in the residuals that the model misses",
    "means": "check for an offset that the model lacks",
    "shape": "try another form of density",
    "prior": "check the prior against its source, and the model against the prior",
}


@dataclass(frozen=True)
class Fit:
    study: Study
    checks: list[Check]
    starts: int
    hits: int
    rivals: Floats
    rival_drops: Floats

    @property
    def adequate(self) -> bool:
        return all(check.passes for check in self.checks)

    @property
    def residuals(self) -> Floats:
        """Data less prediction; NaN for the draws from a density."""
        assert self.study.scatter.misses is not None
        return self.study.scatter.misses

    @property
    def rss(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def neg_log_likelihood(self) -> float:
        return -self.study.scatter.log_likelihood

    def to_json(self) -> dict[str, Any]:
        study = self.study
        return {
            "estimate": study.by_name(study.values),
            "standard_error": study.by_name(study.standard_errors),
            "neg_log_likelihood": self.neg_log_likelihood,
            "rss": self.rss,
            "adequate": self.adequate,
            "checks": [{**asdict(check), "passes": check.passes} for check in self.checks],
            "starts": self.starts,
            "starts_at_optimum": self.hits,
            "other_optima": [
                {"point": dict(zip(study.problem.names, point, strict=True)), "drop": drop}
                for point, drop in zip(self.rivals, self.rival_drops, strict=True)
            ],
        }

    def findings(self) -> list[Finding]:
        study, found = self.study, []
        names, model, point = study.problem.names, study.resolved.model, study.resolved.point
        if failed := [check for check in self.checks if not check.passes]:
            evidence = "; ".join(
                f"{f'for `{c.subject}`, ' if c.subject and c.kind not in ('means', 'prior') else ''}{c.observed} "
                f"(p {'< 10⁻¹²' if c.p_value < 1e-12 else '= ' + number(c.p_value, 1)})"
                for c in failed[:4]
            )
            detail = (
                f"These checks fail: {evidence}. Standard errors and intervals assume the model and its "
                "noise, so here they are not reliable; with a misfit or correlated errors they are too narrow."
            )
            advice = joined(dict.fromkeys(_ADVICE[check.kind] for check in failed)).capitalize() + "."
            found.append(Finding(Severity.PROBLEM, "The residuals contradict the noise model", detail, advice))
        if (freedom := model.degrees_of_freedom) is not None and freedom < 1:
            detail = (
                f"There are only {counted(model.count, 'observation')}, which the other parameters can match exactly."
            )
            advice = "State the noise scale, or add observations."
            found.append(Finding(Severity.PROBLEM, "The noise scale cannot be estimated", detail, advice))
        elif study.noise_is_rounding:
            detail = "The data lie on the model to the last digit, so the standard errors measure only rounding."
            advice = "If the data are simulated, add noise to them or state its size."
            found.append(Finding(Severity.CAUTION, "The data have no noise", detail, advice))
        if self.starts and (ends := [names[i] for i in np.flatnonzero(model.ranges.at_an_end(point))]):
            detail = "The best fit may lie beyond it, and a standard error does not describe an estimate at an end."
            advice = "Read the profile interval instead, and check that the range is what the physics demands."
            found.append(
                Finding(Severity.CAUTION, f"The estimate of {named(ends)} is at an end of its range", detail, advice)
            )
        if len(close := self.rivals[self.rival_drops < 4]):
            gaps = np.abs(close[0] - point) / study.information.parameter_sd
            moved = np.flatnonzero((gaps > 3) | (np.arange(len(gaps)) == gaps.argmax()))
            where = joined(f"`{names[i]}` = {number(close[0, i])}" for i in moved[:6])
            detail = (
                f"The search found {counted(len(close), 'other optimum', 'other optima')}; the nearest has {where}."
            )
            advice = (
                "Exclude the others by ranges if they are unphysical or mere relabellings; otherwise report them too."
            )
            found.append(Finding(Severity.CAUTION, "Other parameter values fit about as well", detail, advice))
        if self.starts > 3 and self.hits == 1:
            detail = f"Only one of {self.starts} starts reached it, so a better optimum may have been missed."
            advice = f"Search harder with `analyze fit(starts = {5 * self.starts})`."
            found.append(Finding(Severity.CAUTION, "The optimum was found only once", detail, advice))
        if not self.starts:
            detail = "With `starts = 0`, every result is for the nominal values, whether or not they fit best."
            found.append(Finding(Severity.NOTE, "Nothing was fitted", detail, "Remove the option to fit."))
        return found

    def methods(self) -> str:
        search = (
            f"Parameters were estimated by maximum likelihood{', priors included' * bool(self.study.problem.priors)}, "
            "with a bounded Levenberg–Marquardt method (Moré 1978) "
            f"from {counted(self.starts, 'start')}, of which {self.hits} reached the reported optimum. "
        )
        widened = self.study.resolved.model.degrees_of_freedom is not None
        is_gaussian = all(block.is_gaussian for block in self.study.resolved.model.blocks)
        return (
            (search if self.starts else "Parameters were kept at their nominal values. ")
            + "Standard errors are Cramér–Rao bounds"
            + (", multiplied by √(n/(n − p)) because the noise scale was estimated. " if widened else ". ")
            + ("Residuals" if is_gaussian else "Quantile residuals (Dunn and Smyth 1996)")
            + " were tested for size, lag-one correlation (Durbin and Watson 1950) and group means, each at "
            + f"the {percent(LEVEL)} level."
        )


def run(
    model: StatisticalModel, tolerance: float, seed: int, hints: Floats, progress: Progress, starts: float | None = None
) -> Fit:
    """Unlike the other analyses, the fit makes the Study, since it chooses the point."""
    if starts == 0:
        none = np.zeros((0, len(model.problem.parameters)))
        study = Study(resolve(model, model.ranges.nominal, tolerance), seed, progress, none)
        return Fit(study, check_residuals(study, is_fitted=False), 0, 0, none, np.zeros(0))
    optimum = find_optimum(model, tolerance, int(starts or 0), seed, hints, progress)
    study = Study(optimum.resolved, seed, progress, optimum.rivals)
    return Fit(
        study, check_residuals(study, is_fitted=True), optimum.starts, optimum.hits, optimum.rivals, optimum.rival_drops
    )
