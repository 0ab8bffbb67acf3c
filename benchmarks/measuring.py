"""What the benchmarks share."""

import time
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
