"""What a singular or infinite Fisher matrix means. Every report says this, whichever analyses were asked for."""

import numpy as np

from pinnrl.analysis.combinations import determined
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import named
from pinnrl.model.noise import SIGNATURES
from pinnrl.model.outputs import Sample

_CERTAIN = 1e-10


def rank_findings(study: Study) -> list[Finding]:
    information, names, found = study.information, np.array(study.problem.names), []
    has_effect = np.diag(information.matrix) > 0
    if len(idle := names[~has_effect]):
        detail = "At this point, no observation responds to a small change by more than its numerical error."
        advice = "Fix the value with `let`, or measure where and when it acts."
        found.append(Finding(Severity.PROBLEM, f"The sensors do not respond to {named(idle)}", detail, advice))
    if len(loose := names[has_effect & np.isinf(information.parameter_sd)]):
        detail = (
            f"The Fisher matrix has rank {information.rank} for {len(names)} parameters: to numerical accuracy, a "
            "change in one can be undone by the others."
        )
        if combinations := determined(information, study.resolved.point, study.problem.names):
            verb = "is" if len(combinations) == 1 else "are"
            detail += f" Near this point, only {named(combinations)} {verb} determined; less noise would not help."
        surplus = int(has_effect.sum()) - information.rank
        advice = f"Fix {surplus} of them from other measurements, or add a sensor that responds to them differently."
        found.append(Finding(Severity.PROBLEM, f"{named(loose)} cannot be told apart", detail, advice))
    return found


def certainty_findings(study: Study) -> list[Finding]:
    """A count that cannot vary, but would if a parameter changed, has infinite information."""
    model, at = study.resolved.model, study.resolved.at
    is_certain = np.zeros(model.size, dtype=bool)
    for sensor, rows in study.problem.sensor_rows.items():
        values, family = at.prediction.values[0, rows], sensor.noise.family
        if SIGNATURES[family].measures == "count" or (isinstance(sensor, Sample) and not sensor.is_density):
            is_certain[rows] = (values < _CERTAIN) | ((values > 1 - _CERTAIN) & (family == "binomial"))
    if not is_certain.any():
        return []
    squares = model.information_by_observation(at) * model.ranges.sizes_at(study.resolved.point) ** 2
    if not (is_affected := squares[is_certain].sum(0) > np.maximum(squares[~is_certain].sum(0), 1)).any():
        return []
    names = named(np.array(study.problem.names)[is_affected])
    detail = "At this point a count is certain, such as zero from a mean of zero, so the bound is misleadingly small."
    return [Finding(Severity.PROBLEM, f"No standard error describes {names}", detail, "Quote the profile interval.")]
