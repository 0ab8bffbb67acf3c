"""Times `structural` on ODE specs, and its local test beside symident's. Prints a Markdown table.

pip install -e ".[benchmarks]" && python benchmarks/structural.py SPEC...

A SPEC.json beside a spec may quote a published time, as "published time is 12.3 s". symident is left out for specs
with an `initial` line.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import symident

from pinnrl import compiler
from pinnrl.algebra.facts import survey
from pinnrl.files.paths import DataFolder, read_spec
from pinnrl.model.nodes import Signal
from pinnrl.views.choice import choose_views
from pinnrl.views.dynamics import solve_equations
from pinnrl.views.observables import observables

ROUNDS = 7


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def our_freedom(problem):
    """From the equations in SymPy to the number of free directions."""
    (view,), _ = choose_views(problem, observables(problem))
    return len(survey(view, 0, 60)[2].directions)


def peer_model(problem):
    def text(expression):
        return str(expression.replace(Signal, lambda record, *_: record))

    rates = {state.name: text(rate) for state, rate in solve_equations(problem).rates.items()}
    sensors = {sensor.name: text(sensor.expression) for sensor in problem.sensors}
    return rates, sensors, [signal.name.text for signal in problem.namespace.of_kind("input")]


def peer_freedom(rates, sensors, inputs):
    """Without its check of the directions, which is its quickest setting."""
    return len(symident.detect(symident.Model(rates, sensors, known_inputs=inputs), verify=False).symmetries)


def local_tests(problem):
    model = None if problem.system.initial else peer_model(problem)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(timed(lambda: our_freedom(problem)))
        theirs += [timed(lambda: peer_freedom(*model))] if model else []
    own = statistics.median(seconds for _, seconds in ours)
    if not model:
        return f"{1e3 * own:.1f} ms", "", ""
    other = statistics.median(seconds for _, seconds in theirs)
    return (
        f"{1e3 * own:.1f} ms",
        f"{1e3 * other:.1f} ms",
        f"{other / own:.1f}" + " (ranks differ)" * (ours[0][0] != theirs[0][0]),
    )


def whole_process(spec):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pinnrl", "compile", spec, "-o", scratch, "--format", "html,json"]
        return timed(lambda: subprocess.run(command, check=True, capture_output=True))[1]


def published(spec):
    notes = spec.with_suffix(".json")
    found = notes.is_file() and re.search(r"published time is ([\d.]+) s", notes.read_text(encoding="utf-8"))
    return f"{found[1]} s" if found else ""


if __name__ == "__main__":
    print("| Model | Local test | symident | Ratio | Whole process | Published |")
    print("|---" * 6 + "|")
    for spec in map(Path, sys.argv[1:]):
        problem = compiler.check(read_spec(spec), DataFolder(spec.parent)).problem
        cells = spec.stem, *local_tests(problem), f"{whole_process(spec):.1f} s", published(spec)
        print("|", " | ".join(cells), "|", flush=True)
