"""All that the command writes and prints for a spec, as plain data that a worker can send and the cache can keep."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinnrl.cli.shared import NOT_MET, UNTRUSTWORTHY, explained
from pinnrl.progress import Progress, silent
from pinnrl.report.bundle import Bundle
from pinnrl.report.terminal import Verdicts
lazy from pinnrl import compiler
lazy from pinnrl.analysis.results import Results
lazy from pinnrl.compiler import Checked
lazy from pinnrl.report import summary
lazy from pinnrl.report.paragraph import paragraph

_one_at_a_time = threading.RLock()  # a worker may have several threads, and Matplotlib's style is global


@dataclass(frozen=True)
class Request:
    formats: Sequence[str]
    analyze: str | None
    seed: int
    tolerance: float
    overrides: Sequence[str]
    device: str


@dataclass(frozen=True)
class Refused:
    status: int
    message: str


@dataclass(frozen=True)
class Finished:
    status: int
    bundle: Bundle
    complaints: list[str]
    verdicts: Verdicts
    title: str
    paragraph: str
    is_repeatable: bool  # another run would give the same

    @classmethod
    def of(cls, results: Results, spec: Path, request: Request, progress: Progress) -> Finished:
        bundle = compiler.render(results, request.formats, progress)
        missed = [requirement for requirement in results.requirements if not requirement.met]
        lines = [
            f"{spec}: no trustworthy result from {', '.join(names)}: {cause}"
            for cause, names in results.failures_by_cause.items()
        ]
        for each in missed:
            found = each.found.replace("`", "")
            lines.append(f"{spec}:{each.gate.line}: not met: require {each.gate.text}: {found}. {each.remedy}")
        return cls(
            UNTRUSTWORTHY if results.failures else NOT_MET * bool(missed),
            bundle,
            lines,
            Verdicts.of(results),
            results.problem.title,
            paragraph(results, summary.rows(results)),
            is_repeatable=not (bundle.notes or results.failures or (results.structural and results.structural.stopped)),
        )


def finish(checked: Checked, spec: Path, request: Request) -> Finished | Refused:
    """A task, for one of several specs."""
    with _one_at_a_time:
        try:
            return Finished.of(
                compiler.analyse(checked, request.seed, request.tolerance, silent), spec, request, silent
            )
        except Exception as failure:
            return Refused(*explained(failure))
