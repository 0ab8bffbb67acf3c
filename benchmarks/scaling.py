"""Time and memory at one size and at ten times that; and every command, analysis and call on two inputs."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import workloads
from measuring import command, seconds, table, timed_process

ANALYSES = ["structural", "sensitivity", "fisher", "conditioning", "profile", "region", "multiscale", "manifold"]
API = "import pinnrl, sys; audit = pinnrl.compile(sys.argv[1]); audit.results; audit.predict.jacobian(audit.point)"
# A process inherits its parent's peak memory, so the parent must be small.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[2:], timeout=float(sys.argv[1])).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def with_memory(scratch, spec, limit=3600):
    """From an empty cache. The memory is that of the largest process."""
    words = [sys.executable, "-m", "pinnrl", "compile", spec, "-o", scratch, "--format", "json"]
    launcher = [sys.executable, "-c", LAUNCHER, str(limit), *words]
    done = subprocess.run(launcher, capture_output=True, text=True, env={**os.environ, "PINNRL_CACHE_DIR": scratch})
    if "TimeoutExpired" in done.stderr:
        return f"stopped after {limit} s"
    status, elapsed, peak = map(float, done.stdout.split()[-3:])
    return f"{seconds(elapsed)}, {peak / 2**20:.1f} GB" + f" (exit {status:g})" * bool(status)


def written(scratch, workload, size):
    spec = Path(scratch, "spec.pid")
    spec.write_text(workload(spec.parent, size), encoding="utf-8")
    return spec


def growth():
    def cell(workload, size):
        with TemporaryDirectory() as scratch:
            return with_memory(scratch, written(scratch, workload, size))

    rows = ((name, f"{n:,}", cell(work, n), cell(work, 10 * n)) for name, work, n in workloads.GROWING)
    return table(("What grows", "Size", "At that size", "At ten times that"), rows)


def petab(problems):
    def row(problem):
        with TemporaryDirectory() as scratch:
            spec = Path(scratch, "spec.pid")
            importing = command(scratch, "import", problem, "-o", spec, "--data-root", problem.parent)
            return problem.stem, seconds(importing), with_memory(scratch, spec, limit=300)

    return table(("Problem", "`import`", "Default analyses"), map(row, problems)) if problems else None


def commands():
    def column(workload, size, sensor, candidates):
        with TemporaryDirectory() as scratch:
            spec, out = written(scratch, workload, size), Path(scratch, "out")
            to_json = "compile", spec, "-o", Path(scratch, "json"), "--format", "json", "--analyze"
            yield command(scratch, "--help")
            yield from (command(scratch, *words) for words in (("check", spec), ("fmt", "--check", spec)))
            yield from (command(scratch, "compile", spec, "-o", out) for _ in range(2))
            yield from (command(scratch, *words) for words in (("verify", out), ("diff", out, out)))
            design = f'design(sensor = "{sensor}", t = {candidates}, choose = 4)'
            yield from (command(scratch, *to_json, name) for name in (*ANALYSES, "calibration", design))
            yield timed_process(sys.executable, "-c", API, spec, env={"PINNRL_CACHE_DIR": scratch})[1]

    names = ["`--help`", "`check`", "`fmt`", "`compile`, empty cache", "`compile`, unchanged", "`verify`", "`diff`"]
    names += [f"`--analyze {name}`" for name in (*ANALYSES, "calibration", "design")]
    small = column(workloads.doses, 3, "level", "linspace(0.1, 24, 200)")
    large = column(workloads.logged_forcing, 10_000, "inside", "linspace(1, 240, 2000)")
    rows = zip([*names, "`pinnrl.compile` and a prediction"], map(seconds, small), map(seconds, large), strict=True)
    return table(("Whole process", "Three doses", "10,000 rows of forcing"), rows)
