"""Compiles specs for the command, once or whenever they change."""

import math
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import click

from pinnrl import hardware
from pinnrl.cli.finished import Finished, Refused, Request, finish
from pinnrl.cli.shared import INTERRUPTED, explained
from pinnrl.files.cache import Entry as CacheEntry
from pinnrl.files.paths import DataFolder, read_spec
from pinnrl.language.diagnostics import printable
from pinnrl.report.index import Entry
from pinnrl.report.terminal import progress_bar
lazy from pinnrl import compiler
lazy from pinnrl.analysis.results import Results
lazy from pinnrl.analysis.running import Interrupted
lazy from pinnrl.compiler import Checked
lazy from pinnrl.spreading import spread

# `dataclass` would load a lazy import that a field names, but it does not look into an alias.
type _Earlier = Results | None

_PAUSE = 0.25  # seconds between looks at the files


@dataclass
class Job:
    """One spec, with what its last run read and gave."""

    spec: Path
    folder: Path
    request: Request
    data_root: Path | None
    is_fresh: bool  # whatever the cache has
    is_watched: bool
    _results: _Earlier = None
    _stamps: dict[Path, object] = field(default_factory=dict)
    _store: Callable[[Finished], None] = lambda _: None

    @property
    def is_stale(self) -> bool:
        return not self._stamps or any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    def begin(self) -> Checked | Finished | Refused:
        """Finished already, if the cache has a run of the same spec, data and options."""
        self._stamps, request = {self.spec: _stamp(self.spec)}, self.request
        data = DataFolder(self.spec.parent, self.data_root, lambda path: self._stamps.setdefault(path, _stamp(path)))
        try:
            source = read_spec(self.spec)
            entry = CacheEntry("reports", (source.name, source.text, request))
            if stored := not (self.is_fresh or self.is_watched) and entry.read():
                digests, finished = pickle.loads(stored)
                if replace(data, digests={}).has(digests):
                    return finished
            self._store = lambda finished: entry.write(pickle.dumps((data.digests, finished)))
            return compiler.check(source, data, request.analyze, request.overrides)
        except Exception as failure:
            return Refused(*explained(failure))

    def finish_here(self, checked: Checked) -> Finished | Refused:
        """With its progress shown, and reusing what it can of the run before."""
        request, earlier = self.request, self._results
        try:
            with progress_bar() as progress:
                results = compiler.analyse(checked, request.seed, request.tolerance, progress, earlier)
                try:
                    finished = Finished.of(results, self.spec, request, progress)
                except KeyboardInterrupt:  # a second one ends the run
                    raise Interrupted(results) from None
        except Exception as failure:
            return Refused(*explained(failure))
        if kept := [name for name, own in results.analyses.items() if earlier and own is earlier.analyses.get(name)]:
            click.echo(f"unchanged: {', '.join(kept)}")
        self._results = results if self.is_watched else None
        return finished

    def deliver(self, outcome: Finished | Refused, is_new: bool) -> Entry:
        if isinstance(outcome, Finished):
            if is_new and outcome.is_repeatable and not self.is_watched:
                self._store(outcome)
            try:
                written = outcome.bundle.write(self.folder)
            except Exception as failure:
                outcome = Refused(*explained(failure))
        if isinstance(outcome, Refused):
            click.echo(outcome.message, err=True)
            return Entry(str(self.spec), outcome.status, outcome.message)
        for line in (*(f"note: {note}" for note in written.notes), *outcome.complaints):
            click.echo(printable(line), err=True)
        for path in written.paths:
            click.echo(printable(f"wrote {path}") + " (from the cache)" * (not is_new))
        outcome.verdicts.print()
        link = f"{self.folder.name}/{written.paths[0].name}" if written.paths else ""
        return Entry(str(self.spec), outcome.status, outcome.paragraph, outcome.title, link)


def run_all(jobs: Sequence[Job]) -> Iterator[tuple[Job, Entry]]:
    """After Ctrl-C, the spec at hand gets a report of the analyses that had finished."""
    pending: list[tuple[Job, Checked]] = []
    for job in jobs:
        if isinstance(begun := job.begin(), Finished | Refused):
            yield job, job.deliver(begun, is_new=False)
        else:
            pending.append((job, begun))
    if not pending:
        return
    try:
        for (job, _), outcome in zip(pending, _outcomes(pending), strict=True):
            yield job, job.deliver(outcome, is_new=True)
    except Interrupted as interruption:
        results = interruption.results
        job = next(job for job, checked in pending if checked.problem is results.problem)
        if results.analyses and not job.is_watched:
            with progress_bar() as progress:
                finished = Finished.of(results, job.spec, job.request, progress)
            job.deliver(finished, is_new=True)
        sys.exit(INTERRUPTED)


def _outcomes(pending: Sequence[tuple[Job, Checked]]) -> Iterator[Finished | Refused]:
    if len(pending) == 1 or pending[0][0].is_watched:
        yield from (job.finish_here(checked) for job, checked in pending)
        return
    tasks = [partial(finish, checked, job.spec, job.request) for job, checked in pending]
    outcomes = spread(tasks, math.inf, hardware.gpu_for(math.inf))
    for done, (job, _) in enumerate(pending):
        with progress_bar() as progress:
            progress(printable(str(job.spec)), done, len(pending))
            outcome = next(outcomes)
        yield outcome


def wait_for_a_change(is_changed: Callable[[], bool]) -> None:
    click.echo("watching for changes; Ctrl-C ends it")
    sys.stdout.flush()
    while not is_changed():
        time.sleep(_PAUSE)
    time.sleep(_PAUSE)  # an editor may save in several steps


def _stamp(path: Path) -> object:
    with suppress(OSError):
        found = path.stat()
        return found.st_mtime_ns, found.st_size, found.st_ino
    return None
