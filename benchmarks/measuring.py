"""What the benchmarks share."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SPECS, OWN_SPECS = HERE.parent / "specs", HERE / "specs"


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def seconds(value):
    if value < 0.1:
        return f"{1e3 * value:.{int(value < 0.01)}f} ms"
    return f"{value:.{2 if value < 1 else 1 if value < 100 else 0}f} s"


def table(headings, rows):
    """In Markdown. Each row is shown as soon as it has been measured."""
    lines = []
    for row in (headings, ["---"] * len(headings)):
        lines.append(f"| {' | '.join(row)} |")
    print(*lines, sep="\n", flush=True)
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def timed_process(*words, **options):
    """What it printed, and its time from start to end."""
    environment = {**os.environ, **options.pop("env", {})}
    done, elapsed = timed(lambda: subprocess.run(words, capture_output=True, text=True, env=environment, **options))
    if done.returncode > 1 or "Traceback" in done.stderr:  # `fmt` and `diff` exit with 1 for a difference
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stderr[-2000:]}")
    return done.stdout, elapsed


def command(cache, *words):
    return timed_process(sys.executable, "-m", "pinnrl", *words, env={"PINNRL_CACHE_DIR": str(cache)})[1]


def medians(measure, rounds):
    """Of each time that `measure` returns. Both sides run in each round, so that a slow spell hits both."""
    return [statistics.median(times) for times in zip(*(measure() for _ in range(rounds)), strict=True)]


@dataclass(frozen=True)
class Peers:
    python: Path
    script: Path | None  # a further CasADi script, with the interface of peers/with_casadi.py

    def run(self, name, *words, **options):
        """The JSON that a peer prints last, with the time of its whole process."""
        script = self.script if name == "script" else HERE / "peers" / f"with_{name}.py"
        environment = {"PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}", **options.pop("env", {})}
        printed, elapsed = timed_process(self.python, script, *map(str, words), env=environment, **options)
        return json.loads(printed.splitlines()[-1]) | {"seconds": elapsed}
