"""The local test beside symident's, and the whole process with the global verdicts."""

import json
import re
from tempfile import TemporaryDirectory

from measuring import SPECS, command, medians, seconds, table, timed

from pinnrl import compiler
from pinnrl.algebra.facts import survey
from pinnrl.files.paths import DataFolder
from pinnrl.language.source import Source
from pinnrl.model.nodes import Signal
from pinnrl.views.choice import choose_views
from pinnrl.views.dynamics import solve_equations
from pinnrl.views.observables import observables

MODELS = [SPECS / f"{name}.pid" for name in ("oral_dose", "robertson", "sir", "viral_load")]


def generic(spec):
    """Continuous records from unknown initial values, which is all that symident takes."""
    text = re.sub(r"(?m)^(initial|noise|analyze|quantity|require|claim)\b.*", "", spec.read_text(encoding="utf-8"))
    text = re.sub(r"(?m)^(sensor .*?)\s+at .*", r"\1", text)
    return compiler.check(Source.of(spec.name, text), DataFolder(spec.parent)).problem


def free_directions(problem):
    (view,), _ = choose_views(problem, observables(problem))
    return len(survey(view, 0, 60)[2].directions)


def for_symident(problem):
    def text(expression):
        return str(expression.replace(Signal, lambda record, *_: record))

    rates = {state.name: text(rate) for state, rate in solve_equations(problem).rates.items()}
    sensors = {sensor.name: text(sensor.expression) for sensor in problem.sensors}
    return json.dumps([rates, sensors, [signal.name.text for signal in problem.namespace.of_kind("input")]])


def row(peers, spec):
    problem = generic(spec)
    peer, (ours,) = (
        peers.run("symident", input=for_symident(problem)),
        medians(lambda: timed(free_directions, problem)[1:], 7),
    )
    with TemporaryDirectory() as scratch:
        whole = command(scratch, "compile", spec, "-o", scratch, "--format", "json", "--analyze", "structural")
    ratio = f"{peer['solve_seconds'] / ours:.1f}" + " (ranks differ)" * (peer["free"] != free_directions(problem))
    return spec.stem, seconds(ours), seconds(peer["solve_seconds"]), ratio, seconds(whole)


def run(peers, models):
    headings = "Model", "Local test", "symident", "Ratio", "Whole process"
    return table(headings, (row(peers, spec) for spec in models or MODELS))
