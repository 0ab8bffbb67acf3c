"""The command from start to end, beside the peers' whole processes."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import SPECS, command, medians, seconds, table, timed_process

# Each job's spec, and its first parameter a tenth larger.
JOBS = {"kpp": ("fisher_kpp.pid", "D=0.011"), "robertson": ("robertson.pid", "k1=0.044")}


def of_job(peers, job):
    name, edit = JOBS[job]
    casadi = "script" if peers.script else "casadi"

    def one_round():
        with TemporaryDirectory() as scratch:
            cache, empty, build = (Path(scratch, folder) for folder in ("cache", "empty", "build"))
            full = "compile", SPECS / name, "-o", Path(scratch, "out")
            to_json = *full, "--format", "json"
            return (
                peers.run("amici", job, build)["seconds"],
                command(cache, *to_json),
                command(empty, *full),
                peers.run("amici", job, build, env={"EDIT": "1.1"})["seconds"],
                command(cache, *to_json, "--set", edit),
                command(cache, *to_json),
                peers.run(casadi, job)["seconds"],
                timed_process(sys.executable, "-c", "import jax")[1],
            )

    building, cold, report, built, edited, unchanged, script, importing = medians(one_round, 3)
    for work, ours, peer, theirs in (
        (f"`{name}`, never seen before", cold, "AMICI, building", building),
        ("… with the HTML and PDF report", report, "AMICI, building", building),
        ("… after a value is edited", edited, "AMICI, built", built),
        ("… after a value is edited", edited, "CasADi", script),
        ("… unchanged", unchanged, "CasADi", script),
        ("`import jax` alone", importing, "CasADi", script),
    ):
        yield work, seconds(ours), peer, seconds(theirs), f"{theirs / ours:.2g}"


def run(peers):
    return table(("Work", "pinnrl", "Peer", "Time", "Ratio"), (row for job in JOBS for row in of_job(peers, job)))
