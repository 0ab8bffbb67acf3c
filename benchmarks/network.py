"""Training as a whole process from an empty cache, beside DeepXDE at the same state error."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import SPECS, command, seconds, table

FORWARD = {"heat": 7e-10, "kdv_soliton": 2e-9, "burgers": 1e-5}


def row(name, options, theirs=None):
    with TemporaryDirectory() as scratch:
        words = "compile", SPECS / f"{name}.pid", "-o", scratch, "--format", "json", "--analyze", f"pinn.fit({options})"
        ours = command(scratch, *words)
        error = json.loads(Path(scratch, "results.json").read_text())["pinn"]["fit"]["l2_error"]
    return f"`{name}.pid`", f"`{options}`", f"{error:.1e}", seconds(ours), f"{theirs / ours:.1f}" if theirs else ""


def run(peers):
    def rows():
        peer = peers.run("deepxde")
        yield "`heat.pid`", "DeepXDE", f"{peer['l2_error']:.1e}", seconds(peer["solve_seconds"]), ""
        yield row("heat", f"start = 5, accuracy = {min(peer['l2_error'], 8e-6):.0e}", peer["solve_seconds"])
        yield from (row(name, f'problem = "forward", accuracy = {accuracy:g}') for name, accuracy in FORWARD.items())

    return table(("Spec", "Training", "State error", "Time", "Ratio"), rows())
