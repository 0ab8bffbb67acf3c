"""Which results lean on a prior. Every report says this, whichever analyses were asked for."""

import math
from collections.abc import Iterator

from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import joined, named, number

_FAR_FROM_PRIOR = 3.0


def prior_findings(study: Study) -> Iterator[Finding]:
    if carried := [name for name, ratio in study.leaning.items() if math.isinf(ratio)]:
        detail = "Without the priors, the experiment gives no bound there at all."
        advice = "State the priors and their sources beside the result, since an error in them passes into it."
        yield Finding(Severity.CAUTION, f"Only a prior bounds {named(carried)}", detail, advice)
    if narrowed := {name: ratio for name, ratio in study.leaning.items() if math.isfinite(ratio)}:
        factors = joined(f"{number(ratio, 2)} for `{name}`" for name, ratio in list(narrowed.items())[:6])
        detail = f"Without the priors, the bound would be wider by a factor of {factors}."
        advice = "State the priors and their sources beside the result."
        yield Finding(Severity.NOTE, f"A prior narrows the result for {named(narrowed)}", detail, advice)
    point = dict(zip((parameter.symbol for parameter in study.problem.parameters), study.resolved.point, strict=True))
    if far := [
        prior.symbol.name
        for prior in (() if study.problem.has_data else study.problem.priors)
        if abs(
            math.log(point[prior.symbol] / prior.centre) if prior.is_logarithmic else point[prior.symbol] - prior.centre
        )
        > _FAR_FROM_PRIOR * prior.sd
    ]:
        detail = (
            f"It lies over {_FAR_FROM_PRIOR:g} of the prior's standard deviations from its centre. Without data, "
            "everything is evaluated at the nominal values, and only a prior's width counts."
        )
        advice = "Check the units of the prior, or move the nominal value."
        yield Finding(Severity.CAUTION, f"The nominal value of {named(far)} contradicts its prior", detail, advice)
