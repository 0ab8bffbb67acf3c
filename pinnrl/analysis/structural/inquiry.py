"""The course of the analysis: the local test at once, hard algebra in a child, and a numerical rank for the rest."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from pinnrl.algebra.facts import Facts, View, survey
from pinnrl.algebra.system import TooHard
from pinnrl.algebra.worker import Job, Outcome, started
from pinnrl.analysis.structural.result import Structural, describe
from pinnrl.analysis.structural.verdicts import Evidence
from pinnrl.arrays import Floats
from pinnrl.model.nodes import jets_in
from pinnrl.model.problem import Problem
from pinnrl.progress import Progress
from pinnrl.views.choice import choose_views, is_rational
from pinnrl.views.observables import observables
from pinnrl.views.translate import NotAnalytic
from pinnrl.views.visible import visible_view
lazy from pinnrl.analysis.structural.numerical import numerical_rank
lazy from pinnrl.analysis.study import Study

DEFAULT_TIME_LIMIT = 60.0


@contextmanager
def begin(
    problem: Problem, progress: Progress, time_limit: float = DEFAULT_TIME_LIMIT, seed: int = 0
) -> Iterator[Inquiry]:
    """The seed is not the user's, so that theirs can change no verdict."""
    progress("structural: the local test", 0, 0)
    shown, seconds = observables(problem), max(time_limit, DEFAULT_TIME_LIMIT)
    views, fields = choose_views(problem, shown)
    surveyed = _surveyed(views, seed, seconds)
    is_bounded = any(f.is_lower and not f.fix for f in surveyed.values()) or any(
        f.is_upper and f.is_lower and f.is_final for f in surveyed.values()
    )
    if not is_bounded and jets_in(*(observable.expression for observable in shown)):
        with suppress(NotAnalytic, ZeroDivisionError):
            surveyed |= _surveyed([visible_view(problem, shown)], seed, seconds)
    is_plain = is_rational(problem, shown) or any(
        v.kind == "points" and v.is_upper and v.is_deep and v.system.is_rational for v in views
    )
    with started(Job(list(surveyed), fields, seed, time_limit)) as outcome:
        yield Inquiry(problem, progress, list(surveyed.values()), outcome, is_plain)


def _surveyed(views: Sequence[View], seed: int, seconds: float) -> dict[View, Facts]:
    found = {}
    for view in views:
        with suppress(ZeroDivisionError, TooHard):
            found[view] = survey(view, seed, seconds)[0]
    return found


class Inquiry:
    def __init__(
        self, problem: Problem, progress: Progress, local: list[Facts], wait: Callable[[], Outcome], is_rational: bool
    ) -> None:
        self._problem, self._progress, self._local, self._wait, self._is_rational = (
            problem,
            progress,
            local,
            wait,
            is_rational,
        )

    @cached_property
    def _outcome(self) -> Outcome:
        self._progress("structural: looking for twins", 0, 0)
        outcome = self._wait()
        return Outcome(dict(enumerate(self._local)) | outcome.facts, outcome.stopped)

    def twins_of(self, point: Floats) -> Floats:
        """The real ones within the ranges, where there are finitely many; the nearest first."""
        names, upper = self._problem.names, [facts for facts in self._outcome.facts.values() if facts.is_upper]
        finders = [] if any(facts.fix for facts in upper) else [facts.twins for facts in upper if facts.twins]
        found = [twin for finder in finders for twin in finder.twins_of(dict(zip(names, point.tolist(), strict=True)))]
        twins = np.array([[twin[name] for name in names] for twin in found]).reshape(-1, len(names))
        twins = twins[np.argsort(np.linalg.norm((twins - point) / np.where(point, point, 1), axis=1), kind="stable")]
        is_repeat = np.tril(np.isclose(twins[:, None], twins, rtol=1e-6, atol=0).all(-1), -1).any(1)
        return np.array([[float(f"{value:.12g}") for value in twin] for twin in twins[~is_repeat]]).reshape(
            -1, len(names)
        )

    def conclude(self, study: Study | None) -> Structural:
        problem, outcome = self._problem, self._outcome
        evidence = Evidence(problem, list(outcome.facts.values()))
        if not evidence.is_exact:
            self._progress("structural: a numerical rank", 0, 0)
            evidence = replace(evidence, numerical=numerical_rank(problem, evidence.upper_rank, study))
        point = study.resolved.point if study else problem.nominal
        has_point = not any(map(math.isnan, point)) and (study is not None or not problem.has_data)
        twins = study.twins if study else self.twins_of(point) if has_point else None
        return describe(evidence, outcome.stopped, self._is_rational, point if has_point else None, twins, study)
