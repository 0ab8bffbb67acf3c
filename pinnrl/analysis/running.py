"""Runs the planned analyses, and judges the spec's demands by them."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from pinnrl import hardware
from pinnrl.analysis.catalogue import Plan
from pinnrl.analysis.demands import Demands
from pinnrl.analysis.gates import judge
from pinnrl.analysis.results import Results, Settings
from pinnrl.analysis.structural.inquiry import begin
from pinnrl.model.fingerprint import fingerprint
from pinnrl.model.problem import Problem
from pinnrl.progress import Progress
from pinnrl.untrustworthy import INTERRUPTED, Untrustworthy
lazy from pinnrl.analysis.advice import advise
lazy from pinnrl.analysis.claims import audit_claim
lazy from pinnrl.analysis.numeric import Runner

_FIRST = ("structural", "fit")  # the others start from what these find


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the analyses that had finished."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


@np.errstate(all="ignore")  # overflow far out is expected; what is not finite is tested for where it matters
def run_analyses(
    problem: Problem,
    plan: Plan,
    demands: Demands,
    settings: Settings,
    progress: Progress,
    earlier: Results | None = None,
) -> Results:
    """Of `earlier` results, those whose inputs are unchanged are used again."""
    results = Results(problem, settings, plan)
    with hardware.using(replace(hardware.current(), gpus_used=set())) as used:
        try:
            resumed = earlier and _resumed(results, earlier, progress)
            results = resumed or _from_the_start(results, progress)
            results = _concluded(results, demands, earlier if resumed else None)
        except Interrupted as interruption:
            raise Interrupted(replace(interruption.results, device=used.description)) from None
        except KeyboardInterrupt:
            failures = {**results.failures, "the conclusions": INTERRUPTED}
            raise Interrupted(replace(results, failures=failures, device=used.description)) from None
    return replace(results, device=earlier.device if earlier and resumed and not used.gpus_used else used.description)


def _from_the_start(results: Results, progress: Progress) -> Results:
    """The algebra goes on in a process of its own while the model is solved and fitted."""
    problem, plan, settings = results.problem, results.plan, results.settings
    with begin(problem, progress, **plan["structural"]) if "structural" in plan else nullcontext() as inquiry:
        if numeric := {name: options for name, options in plan.items() if name != "structural"}:
            twins_of = inquiry.twins_of if inquiry else lambda point: np.zeros((0, len(point)))
            ran = Runner(numeric, settings.seed, settings.tolerance, progress, twins_of).run(problem)
            results = replace(results, study=ran.study, analyses=ran.analyses, failures=ran.failures)
        stopped = replace(results, failures={**results.failures, **({"structural": INTERRUPTED} if inquiry else {})})
        if INTERRUPTED in results.failures.values():
            raise Interrupted(stopped)
        if inquiry:
            try:
                structural = inquiry.conclude(results.study and results.study.without_priors)
            except KeyboardInterrupt:
                raise Interrupted(stopped) from None
            results = replace(results, analyses={"structural": structural, **results.analyses})
    return results


def _resumed(results: Results, earlier: Results, progress: Progress) -> Results | None:
    plan, settings = results.plan, results.settings
    is_same = (settings.seed, settings.tolerance) == (earlier.settings.seed, earlier.settings.tolerance)
    if not is_same or any(plan.get(name) != earlier.plan.get(name) for name in _FIRST):
        return None
    if fingerprint(results.problem) != fingerprint(earlier.problem) or earlier.failures:
        return None
    changed = {name for name in plan if plan[name] != earlier.plan.get(name)}
    changed |= {name for name in plan if name.startswith("pinn.") and "pinn.fit" in changed}
    kept = {name: earlier.analyses[name] for name in plan if name not in changed}
    numeric = {name: options for name, options in plan.items() if name != "structural"}
    if not (numeric and earlier.study):
        return replace(results, analyses=kept) if not (numeric or earlier.study) else None
    runner = Runner(numeric, settings.seed, settings.tolerance, progress, lambda point: point[:0])
    ran = runner.continued(replace(earlier.study, progress=progress), kept, may_restart=False)
    results = replace(
        results,
        study=ran.study,
        analyses={n: ran.analyses[n] for n in plan if n in ran.analyses},
        failures=ran.failures,
    )
    if INTERRUPTED in ran.failures.values():
        raise Interrupted(results)
    return None if ran.failures else results  # a better optimum, for one, needs the fit again


def _concluded(results: Results, demands: Demands, earlier: Results | None) -> Results:
    study, analyses, failures, claims = results.study, results.analyses, dict(results.failures), {}
    results = replace(results, requirements=[judge(gate, study, analyses) for gate in demands.gates])
    if study is None:
        return results
    for claim in demands.claims:
        try:
            claims[claim.name] = audit_claim(claim, study, analyses)
        except Untrustworthy as failure:
            failures[f"claim {claim.name}"] = str(failure)
    doubted = {
        name for each in results.requirements if not each.met for measure in each.readings for name in measure.names
    }
    doubted |= {
        name for name, own in getattr(analyses.get("profile"), "intervals", {}).items() if own.verdict != "bounded"
    }
    advice = advise(study, doubted, earlier.advice if earlier else {})
    return replace(results, claims=claims, advice=advice, failures=failures)
