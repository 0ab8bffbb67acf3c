"""One verdict for each parameter and quantity, from whatever ran."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

from pinnrl.analysis.finding import Doubt
from pinnrl.analysis.results import Results
from pinnrl.analysis.wording import named, number, percent, to_error, unit_text
from pinnrl.model.symbols import Parameter
lazy from pinnrl.analysis.fit import Fit
lazy from pinnrl.analysis.profile import Profile
lazy from pinnrl.analysis.study import Study
lazy from pinnrl.inference.confidence import Interval

Tone = Literal["good", "weak", "bad"]
_STRUCTURAL: dict[str, tuple[str, Tone]] = {
    "global": ("global", "good"),
    "at_least_local": ("at least local", "weak"),
    "local": ("local only", "weak"),
    "non": ("not identifiable", "bad"),
    "unknown": ("undecided", "bad"),
}


@dataclass(frozen=True)
class Row:
    name: str
    value: str
    unit: str
    is_quantity: bool = False
    error: str = "–"
    interval: str = "–"
    verdict: str = "no result"
    tone: Tone = "bad"
    kind: str = "failed"  # the profile's verdict, or else "local", "open" or "unbounded"
    spread: float = math.inf  # relative to the value
    structural: str = ""
    structural_tone: Tone = "bad"
    evidence: str = ""
    is_misleading: bool = False  # its standard error


def fit_of(results: Results) -> Fit | None:
    return cast("Fit | None", results.analyses.get("fit"))


def profile_of(results: Results) -> Profile | None:
    return cast("Profile | None", results.analyses.get("profile"))


def rows(results: Results) -> list[Row]:
    problem, structural = results.problem, results.structural
    if study := results.study:
        doubts = _doubts(results)
        found = [
            _row(study, index, profile_of(results), fit_of(results), doubts) for index in range(len(study.estimands))
        ]
    else:
        found = [Row(p.name, number(p.nominal, 4), unit_text(p.unit)) for p in problem.parameters]
        found += [Row(q.name, "–", unit_text(q.unit), is_quantity=True) for q in problem.quantities if structural]
    for index, row in enumerate(found if structural else ()):
        words, tone = _STRUCTURAL[structural.verdict[row.name] if structural else ""]
        evidence = structural.verdicts[row.name].evidence if structural else ""
        found[index] = replace(row, structural=words, structural_tone=tone, evidence=evidence)
    return found


def _doubts(results: Results) -> dict[str, list[Doubt]]:
    found: dict[str, list[Doubt]] = {}
    for result in results.analyses.values():
        for name, doubt in getattr(result, "doubts", dict)().items():
            found.setdefault(name, []).append(doubt)
    return found


def _remark(doubts: list[Doubt], has_interval: bool) -> str:
    """The gravest doubt, beyond what the verdict already says."""
    if grave := next((doubt for doubt in doubts if doubt.is_open or doubt.is_of_interval), None):
        return f", but {grave.text}"
    if mild := next((doubt for doubt in doubts if not doubt.is_split), None):
        return "; the standard error misleads" + f": {mild.text}" * (not has_interval)
    return ""


def _row(study: Study, index: int, profile: Profile | None, fit: Fit | None, doubted: dict[str, list[Doubt]]) -> Row:
    estimand, error = study.estimands[index], study.standard_errors[index]
    value = study.values[index] if study.magnitudes[index] else 0.0
    spread, is_split = float(error) / abs(float(value)) if value else math.inf, False
    if estimand.name in study.undefined:
        return Row(estimand.name, number(value, 4), unit_text(estimand.unit), is_quantity=True)
    if profile:
        interval = profile.intervals[estimand.name]
        kind, ends, is_split = interval.verdict, _ends(interval, value), len(interval.pieces) > 1
        verdict, spread = _verdict(interval, value)
    else:
        kind, ends = "local" if math.isfinite(error) else "unbounded", "–"
        verdict = f"locally {_precision(spread, error)}" if kind == "local" else "not determined"
    is_determined, is_rejected = kind in ("bounded", "local"), bool(fit and not fit.adequate)
    doubts = doubted.get(estimand.name, []) * is_determined
    is_split, is_open = is_split or any(d.is_split for d in doubts), any(d.is_open for d in doubts)
    remark = _remark(doubts, profile is not None)
    is_doubted = remark.startswith(", but") or bool(remark and not profile)
    is_borrowed = study.leaning.get(estimand.name, 1.0) > 2
    return Row(
        name=estimand.name,
        value=to_error(value, error) if fit else number(value, 4),
        unit=unit_text(estimand.unit),
        is_quantity=index >= len(study.problem.parameters),
        error=number(error, 2, keep_zeros=True, beside=value),
        interval=ends,
        verdict=verdict
        + ", with a prior" * (is_determined and estimand.name in study.leaning)
        + " if the model held" * (is_determined and is_rejected)
        + remark
        + "; other values fit too" * is_split,
        tone="bad"
        if not is_determined or (is_open and not profile)
        else "weak"
        if spread >= 0.5 or is_split or is_rejected or is_borrowed or is_doubted
        else "good",
        kind="open" if is_open and not profile else kind,
        spread=spread,
        is_misleading=any(not doubt.is_split for doubt in doubts),
    )


def _precision(spread: float, half_width: float) -> str:
    return f"determined to ±{percent(spread)}" if spread < 1 else f"determined to ±{number(half_width, 2)}"


def _ends(interval: Interval, value: float) -> str:
    def end(bound: float) -> str:
        return "?" if math.isnan(bound) else to_error(bound, abs(bound - value) / 2, value)

    match math.isinf(interval.lower), math.isinf(interval.upper):
        case True, True:
            return "open"
        case True, False:
            return f"up to {end(interval.upper)}"
        case False, True:
            return f"from {end(interval.lower)} up"
    return f"{end(interval.lower)} to {end(interval.upper)}"


def extent(ends: Sequence[float], parameter: Parameter | None, value: float) -> str:
    """An open end is written as that of the parameter's range."""
    limits = (parameter.lower, parameter.upper) if parameter else ends
    width = min(ends[1] - ends[0], *(abs(end - value) for end in ends)) / 2
    return " to ".join(
        number(limit) if math.isinf(end) else "?" if math.isnan(end) else to_error(end, width)
        for end, limit in zip(ends, limits, strict=True)
    )


def _verdict(interval: Interval, value: float) -> tuple[str, float]:
    lower, upper = interval.lower, interval.upper
    match interval.verdict:
        case "undetermined":
            return "unknown: the profile could not be followed", math.inf
        case "unbounded":
            return "not determined: its whole range fits", math.inf
        case "range_limited":
            return f"limited only by the range of {named(interval.limited_by, 3)}", math.inf
        case "one_sided" if math.isfinite(lower):
            return f"at least {to_error(lower, abs(value - lower))}; no upper limit", math.inf
        case "one_sided":
            return f"at most {to_error(upper, abs(value - upper))}; no lower limit", math.inf
    half_width = max(value - lower, upper - value)
    spread = half_width / abs(value) if value else math.inf
    if spread < 0.5:
        text = _precision(spread, half_width)
    elif lower * upper > 0:
        text = (
            "determined within a factor of "
            f"{number(max(upper / value, value / upper, lower / value, value / lower), 2)}"
        )
    else:
        text = "bounded, but compatible with zero"
    return text, spread
