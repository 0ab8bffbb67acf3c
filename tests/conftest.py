import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

import pinnrl
from pinnrl import compiler, hardware
from pinnrl.algebra import worker
from pinnrl.analysis.structural import inquiry
from pinnrl.cli import main
from pinnrl.files.paths import DataFolder
from pinnrl.language.source import Source
from pinnrl.progress import silent

ROOT = Path(__file__).parent.parent
SPECS = ROOT / "specs"
HEAT = (SPECS / "heat.pid").read_text(encoding="utf-8")
SMALL = "time t | parameter k = 2 | sensor y = exp(-k*t) at t = [1, 2] | noise y ~ normal(0.01)"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["PINNRL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spec(text):
    """Statements may be separated by ` | `, to keep small specs short."""
    return text.replace(" | ", "\n") + "\n"


def checked(text):
    return compiler.check(Source.of("spec.pid", spec(text)), DataFolder(Path.cwd())).problem


def refusal(text):
    with pytest.raises(pinnrl.SpecError) as caught:
        checked(text)
    return caught.value


def audit(text, analyze=None, **options):
    return pinnrl.compile(spec(text), analyze=analyze, **options)


def invoke(text, *options):
    Path("a.pid").write_text(spec(text), encoding="utf-8")
    return CliRunner().invoke(main, ["compile", "a.pid", *options], catch_exceptions=False)


def save(name, **columns):
    np.savetxt(name, np.column_stack(list(columns.values())), delimiter=",", header=",".join(columns), comments="")


def structural(text, seed=0):
    """In this process, which is quicker than a child and shows where a failure lies."""

    @contextmanager
    def started(job):
        facts = {}
        stopped = worker.work(job, facts.__setitem__)
        yield lambda: worker.Outcome(facts, stopped)

    problem = compiler.check(Source.of("spec.pid", spec(text)), DataFolder(Path.cwd()), "structural").problem
    with (
        mock.patch.object(inquiry, "started", started),
        np.errstate(all="ignore"),
        inquiry.begin(problem, silent, seed=seed) as running,
    ):
        return running.conclude(None)


@pytest.fixture
def gpu(monkeypatch):
    """Without one, JAX's CPU device stands in and runs the same programs."""
    device = hardware.find_gpu() or jax.devices("cpu")[0]
    monkeypatch.setattr(hardware, "find_gpu", lambda: device)
    return device
