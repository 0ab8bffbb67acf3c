"""Runs the hard algebra in a child process, which a time limit or a lack of memory can end without harm."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryFile
from typing import IO
lazy import resource

import flint
import numpy as np

from pinnrl.algebra.deepen import Deepening
from pinnrl.algebra.differential import Fields, eliminate_fields
from pinnrl.algebra.facts import Facts, View, survey, with_description
from pinnrl.algebra.system import Effort, TooHard

MEMORY_CAP = 3 * 2**30
_EFFORT_A_SECOND = 2e8
_SIDE_EFFORT_A_SECOND = 2e6  # for work that seldom ends at all unless it ends soon


@dataclass(frozen=True)
class Job:
    views: Sequence[View]
    fields: tuple[Fields, View] | None  # a PDE to eliminate, and the view that the result is to be put in
    seed: object
    seconds: float


@dataclass(frozen=True)
class Outcome:
    facts: dict[int, Facts]  # by the view's position; those made from the fields come after the others
    stopped: str  # why the work is unfinished, if it is


@contextmanager
def started(job: Job) -> Iterator[Callable[[], Outcome]]:
    """Gives a function that waits for the outcome. The child does not outlive the block."""
    with ExitStack() as stack:
        orders, answers = stack.enter_context(TemporaryFile()), stack.enter_context(TemporaryFile())
        pickle.dump(job, orders)
        orders.seek(0)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
        child = subprocess.Popen(command, stdin=orders, stdout=answers, stderr=subprocess.DEVNULL, env=environment)
        stack.callback(child.wait)
        stack.callback(child.kill)
        deadline = time.monotonic() + job.seconds

        def outcome() -> Outcome:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
            is_late = child.poll() in (None, -getattr(signal, "SIGALRM", 0) or None)
            child.kill()
            child.wait()
            if is_late:
                return _read(answers, f"it reached the time limit of {job.seconds:g} s")
            return _read(answers, f"its process ended early, as it does at the memory cap of {MEMORY_CAP >> 30} GB")

        yield outcome


def _read(answers: IO[bytes], stopped: str) -> Outcome:
    facts: dict[int, Facts] = {}
    answers.seek(0)
    with suppress(EOFError, pickle.UnpicklingError):  # the child may have ended in the middle of an answer
        while not isinstance(answer := pickle.load(answers), str):
            facts.update(answer)
        stopped = answer
    return Outcome(facts, stopped)


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, job.seconds)
        with suppress(ValueError):  # there is a lower limit already, or the system has none
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    flint.ctx.threads = min(os.process_cpu_count() or 1, 4)

    # FLINT prints to the standard output when its memory runs out, which must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(answer: object) -> None:
        answers.write(pickle.dumps(answer))
        answers.flush()

    try:
        send(work(job, lambda index, facts: send({index: facts})))
    except MemoryError:
        return
    except Exception as failure:
        send(f"it failed ({type(failure).__name__}: {failure})"[:200])


@np.errstate(all="ignore")
def work(job: Job, report: Callable[[int, Facts], None]) -> str:
    """Says why the work is unfinished, if more time could finish it."""
    steps = [step for step in _steps(job, report) if not step.facts.has_hidden_identity]
    principal = _principal(steps)
    if principal:
        principal.outline()
    for step in sorted(steps, key=lambda step: step is not principal):
        view = step.view
        if view.is_deep and (step is principal or step.facts.still - _settled([other.facts for other in steps])):
            is_main = step is principal and (view.kind != "points" or view.system.is_rational)
            with suppress(TooHard):
                step.find_twins(job.seconds * (_EFFORT_A_SECOND if is_main else _SIDE_EFFORT_A_SECOND))
        if step is principal:
            step.describe()
    is_cut_short = principal and principal.is_cut_short and principal.view.kind != "points"
    return f"it had done the work that fits the time limit of {job.seconds:g} s" if is_cut_short else ""


def _steps(job: Job, report: Callable[[int, Facts], None]) -> Iterator[Deepening]:
    views, equations = dict(enumerate(job.views)), list[str]()
    if job.fields:
        with suppress(TooHard):
            made, equations = _views_of_fields(*job.fields, _SIDE_EFFORT_A_SECOND * job.seconds)
            views = dict(enumerate(made, len(views))) | views
    for index, view in views.items():
        with suppress(ZeroDivisionError, TooHard):
            facts, test, tangents = survey(view, job.seed, job.seconds)
            facts = with_description(facts, equations=equations) if view.kind == "fields" else facts
            report(index, facts)
            yield Deepening(view, facts, test, tangents, partial(report, index))


def _views_of_fields(fields: Fields, view: View, limit: float) -> tuple[list[View], list[str]]:
    found = eliminate_fields(fields, Effort(limit))
    is_one = found.bounding is found.shown
    views = [replace(view, system=found.shown, is_upper=view.is_upper and is_one)]
    if view.is_upper and found.bounding and not is_one:
        views.append(replace(view, system=found.bounding, is_lower=False))
    return views, found.equations


def _principal(steps: list[Deepening]) -> Deepening | None:
    """The view that describes the experiment: one with the rank of the tightest bound, and better a lower one."""
    upper = [step.facts.rank for step in steps if step.facts.is_upper]
    rank = min(upper) if upper else max((step.facts.rank for step in steps), default=0)
    return max((step for step in steps if step.facts.rank == rank), key=lambda step: step.facts.is_lower, default=None)


def _settled(facts: list[Facts]) -> set[str]:
    """What no other view could change."""
    names: set[str] = set()
    for each in facts:
        if each.is_lower and not each.by_rule:
            names |= each.unique | (each.census.alone if each.census else frozenset())
        if each.is_upper:
            names |= each.moving | (each.census.twinned if each.census else frozenset())
    return names
