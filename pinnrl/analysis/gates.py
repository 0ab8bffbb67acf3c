"""Whether each `require` is met, and what would meet one that is not."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.demands import TESTS, Clause, Gate, Measure
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.wording import joined, number, percent
from pinnrl.model.program import evaluate
lazy from pinnrl.analysis.repeats import in_words, least_repeats
lazy from pinnrl.analysis.study import Study

_STRUCTURAL = {"identifiable": ("global",), "locally_identifiable": ("global", "local", "at_least_local")}
_MOST_SHOWN = 4

Reading = tuple[float, str]  # NaN if there is none; and in words


@dataclass(frozen=True)
class Requirement:
    gate: Gate
    met: bool
    readings: dict[Measure, Reading]  # of a gate that is not met, those that fail it
    replicates: float = math.inf  # of the whole experiment that would meet it
    remedy: str = ""

    @property
    def found(self) -> str:
        items = [f"`{measure}` {words}" for measure, (_, words) in self.readings.items()]
        return joined(items[:_MOST_SHOWN] + ["more"] * (len(items) > _MOST_SHOWN))

    def to_json(self) -> dict[str, Any]:
        values = {str(measure): value for measure, (value, _) in self.readings.items()}
        more = {} if self.met else {"replicates_needed": self.replicates}
        return {"text": self.gate.text, "met": self.met, "values": values, **more}

    def findings(self) -> list[Finding]:
        title = f"The gate `{self.gate.text}` is not met"
        return [] if self.met else [Finding(Severity.PROBLEM, title, f"{self.found}.", self.remedy)]


def judge(gate: Gate, study: Study | None, analyses: Mapping[str, Any]) -> Requirement:
    def reader(repeats: float) -> Callable[[Measure], Reading]:
        return _Readers(study, analyses, repeats).read

    read = reader(1)
    failing = _failing(gate.clause, read)
    readings = {measure: read(measure) for measure in failing or gate.clause.every_measure()}
    if not failing:
        return Requirement(gate, True, readings)
    if study is None or not getattr(analyses.get("fit"), "adequate", True):
        is_structural = all(measure.kind in _STRUCTURAL for measure in failing)
        remedy = (
            "Add another kind of measurement, or fix a parameter." if is_structural else "Mend the model or its noise."
        )
        return Requirement(gate, False, readings, remedy=remedy)
    repeats = least_repeats(lambda repeats: not _failing(gate.clause, reader(repeats)))
    remedy = "Repeating this experiment is not known to meet it; change what is measured."
    if math.isfinite(repeats):
        remedy = f"It would take {in_words(study, repeats, [name for measure in failing for name in measure.names])}."
    return Requirement(gate, False, readings, math.ceil(repeats) if math.isfinite(repeats) else repeats, remedy)


def _failing(clause: Clause, read: Callable[[Measure], Reading]) -> list[Measure]:
    """The measures of the comparisons that fail it; none if it holds. A measure without a value fails its own."""
    if clause.condition is None:
        parts = [_failing(part, read) for part in clause.parts]
        return [measure for part in parts for measure in part] * (clause.needs_all or all(parts))
    values = {symbol: np.float64(read(measure)[0]) for symbol, measure in clause.measures}
    holds = np.isfinite(list(values.values())).all() and evaluate(clause.condition, values)
    return [] if holds else [measure for _, measure in clause.measures]


class _Readers:
    """The measures as they would be with the experiment repeated so often."""

    def __init__(self, study: Study | None, analyses: Mapping[str, Any], repeats: float) -> None:
        self._study, self._analyses, self._repeats = study, analyses, repeats
        self._information = None if study is None else study.information if repeats == 1 else study.repeated(repeats)

    def read(self, measure: Measure) -> Reading:
        if measure.kind in _STRUCTURAL and "structural" in self._analyses:
            verdict = self._analyses["structural"].verdict[measure.names[0]]
            return float(verdict in _STRUCTURAL[measure.kind]), f"has the verdict {verdict.replace('_', ' ')}"
        if self._study is None or (measure.kind in TESTS and "profile" not in self._analyses):
            return math.nan, "has no trustworthy result"
        if not getattr(self._analyses.get("fit"), "adequate", True):
            return math.nan, "cannot be relied on, since the fit is inadequate"
        if measure.kind == "bounded":
            return self._bounded(self._study, measure.names[0])
        value = self._number(self._study, measure)
        shown = percent(value) if measure.kind == "rel_sd" else number(value)
        return value, f"is {shown}" if math.isfinite(value) else "has no finite value"

    def _bounded(self, study: Study, name: str) -> Reading:
        """Without data or priors, repeats multiply the whole profile."""
        profile = self._analyses["profile"]
        if (interval := profile.intervals.get(name)) is None:
            return math.nan, "has no trustworthy result"
        is_bounded = interval.verdict == "bounded"
        if interval.verdict in ("one_sided", "unbounded") and not (study.problem.has_data or study.problem.priors):
            heights = interval.drops[[0, -1]][np.isinf([interval.lower, interval.upper])]
            is_bounded = self._repeats > 1 and heights.min() > max(1e-3, 1.05 * profile.threshold / self._repeats)
        return float(is_bounded), f"has the verdict {interval.verdict.replace('_', ' ')}"

    def _number(self, study: Study, measure: Measure) -> float:
        information, names = self._information, list(study.by_name(study.values))
        assert information is not None
        if measure.kind == "relative_condition":
            return information.spectrum(study.magnitudes[: len(study.problem.names)]).condition
        rows = [names.index(name) for name in measure.names]
        gradients, errors = (part[rows] for part in study.gradients)
        sd = information.sd(gradients, errors) + 0 * study.values[rows]
        if measure.kind == "correlation":
            first, second = information.spread(gradients)
            return float(first @ second / sd.prod()) if np.isfinite(sd).all() else math.nan
        return float(np.divide(sd[0] * study.widening, study.magnitudes[rows[0]] if measure.kind == "rel_sd" else 1))
