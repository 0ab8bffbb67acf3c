"""What a singular Fisher matrix means. Every report says this, whichever analyses were asked for."""

import numpy as np

from pinnrl.analysis.combinations import determined
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import named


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
