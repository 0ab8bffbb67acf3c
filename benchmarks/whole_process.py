"""Times the command from start to end, and prints a Markdown table.

python benchmarks/whole_process.py SPEC...
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3


def seconds(cache, *words):
    start = time.perf_counter()
    command = [sys.executable, "-m", "pinnrl", *words]
    subprocess.run(command, check=True, capture_output=True, env={**os.environ, "PINNRL_CACHE_DIR": cache})
    return time.perf_counter() - start


def one_round(spec):
    with tempfile.TemporaryDirectory() as scratch:
        to_json = ("compile", spec, "-o", f"{scratch}/out", "--format", "json")
        return (
            seconds(scratch, "check", spec),
            seconds(scratch, *to_json),
            seconds(scratch, *to_json),
            seconds(f"{scratch}/empty", *to_json[:-2]),
        )


if __name__ == "__main__":
    print("| Spec | `check` | JSON, empty cache | JSON, cached | Full report, empty cache |")
    print("|---" * 5 + "|")
    for spec in sys.argv[1:]:
        medians = (statistics.median(times) for times in zip(*(one_round(spec) for _ in range(ROUNDS)), strict=True))
        print(f"| `{Path(spec).name}` |", *(f"{median:.1f} s |" for median in medians), flush=True)
