"""The `pinnrl` command. It imports the compiler only once there is work to do, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys

import click

from pinnrl.cli.check import check
from pinnrl.cli.compile import compile_spec
from pinnrl.cli.diff import diff
from pinnrl.cli.fmt import fmt
from pinnrl.cli.importing import import_problem
from pinnrl.cli.new import new
from pinnrl.cli.verify import verify


@click.group(
    commands=[check, compile_spec, diff, fmt, import_problem, new, verify],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pinnrl")
def main() -> None:
    """Audit whether an experiment can determine a model's parameters."""
    # Imports and SymPy make many lasting objects, and looking them over again and again takes a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the analyses use no more, and starting them takes time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a redirected stream may have no Greek letters
