"""The whole pipeline: text -> syntax tree -> problem and plan -> results -> report."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from pinnrl.analysis import catalogue
from pinnrl.analysis.demands import Demands, lower_demands
from pinnrl.files.paths import DataFolder
from pinnrl.language.diagnostics import MOST_ERRORS, Errors, SpecError, error
from pinnrl.language.overrides import with_overrides
from pinnrl.language.parser import parse
from pinnrl.language.source import Source
from pinnrl.model.carried import Carried
from pinnrl.model.expressions import Lowerer
from pinnrl.model.lower import lower
from pinnrl.model.problem import Problem
from pinnrl.progress import Progress
lazy from pinnrl.analysis.results import Results, Settings
lazy from pinnrl.analysis.running import run_analyses
lazy from pinnrl.hardware import one_thread
lazy from pinnrl.network.statement import statement_of
lazy from pinnrl.report import rendering
lazy from pinnrl.report.bundle import Bundle


@dataclass(frozen=True)
class Checked:
    problem: Problem
    plan: catalogue.Plan
    demands: Demands
    analyze: str | None
    overrides: tuple[str, ...]


def check(
    source: Source, folder: DataFolder | Carried, analyze: str | None = None, overrides: Sequence[str] = ()
) -> Checked:
    """`analyze` replaces the spec's `analyze` lines, and each override is `name = value`."""
    source = with_overrides(source, overrides)
    statements = parse(source)
    requests = tuple(statement for statement in statements if statement.kind == "analyze")
    if analyze is not None:
        requests = parse(Source.of("--analyze", f"analyze {analyze}"))
        if len(requests) > 1:
            raise error(requests[1].span, "`--analyze` takes a list of analyses only", "separate them with commas")
    has_data = any(statement.kind in ("sensor", "sample") and statement.find("source") for statement in statements)

    def plan(problem: Problem, lowerer: Lowerer, errors: Errors) -> tuple[catalogue.Plan, Demands]:
        demands = lower_demands(statements, problem, lowerer, errors)
        planned = catalogue.plan(requests, {*demands.analyses, *["fit"] * has_data}, problem, lowerer, errors)
        if catalogue.needs_numbers(planned):
            errors.add(SpecError(*problem.gaps[:MOST_ERRORS]))
        return planned, demands

    problem, planned = lower(source, statements, folder, plan)
    checked = Checked(problem, *planned, analyze, tuple(overrides))
    if catalogue.needs_numbers(checked.plan) and checked.problem.unsupported:
        raise SpecError(*checked.problem.unsupported)
    if "pinn.fit" in checked.plan:
        asked = (request[0] for statement in requests for request in statement if request[0][0].text == "pinn")
        statement_of(checked.problem, next(asked).span)
    return checked


def analyse(
    checked: Checked, seed: int, tolerance: float, progress: Progress, earlier: Results | None = None
) -> Results:
    """Of `earlier` results, those whose inputs are unchanged are used again."""
    settings = Settings(seed, tolerance, checked.analyze, checked.overrides)
    with one_thread() if catalogue.needs_numbers(checked.plan) else nullcontext():
        return run_analyses(checked.problem, checked.plan, checked.demands, settings, progress, earlier)


def render(results: Results, formats: Collection[str], progress: Progress) -> Bundle:
    return rendering.render(results, formats, progress)
