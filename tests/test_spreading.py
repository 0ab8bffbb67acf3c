"""Work on other cores and on a Dask cluster gives the bytes that one core gives."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from click.testing import CliRunner
from conftest import HEAT, SMALL, SPECS, audit, checked, invoke, spec
from distributed import Client, LocalCluster

import pinnrl
from pinnrl import hardware, spreading, workers
from pinnrl.cli import main
from pinnrl.inference.records import model_of
from pinnrl.model.points import with_seed

SQUARE = (SPECS / "fisher_kpp_2d.pid").read_text(encoding="utf-8")
DECAY = (
    "time t | parameter k = 1 in (0, inf) | parameter a = 2 | state y | equation y' = -k*y | initial y = a"
    " | sensor s = y at t = [0.5, 1, 2] | noise s ~ normal(0.05) | quantity half = log(2)/k"
)
needs_cores = pytest.mark.skipif(hardware.cores() < 2, reason="there is one core")


def slow_pid(fails=None):
    time.sleep(0.05)
    if fails:
        raise ValueError(fails)
    return os.getpid()


def other_pids():
    """Once a worker has started."""
    while not (found := set(spreading.on_processes([slow_pid] * 8)) - {os.getpid()}):
        pass
    return found


@needs_cores
def test_the_first_failure_in_order_is_raised_wherever_it_ran():
    other_pids()
    tasks = [slow_pid, partial(slow_pid, "second"), partial(slow_pid, "third"), slow_pid]
    for run in (spreading.on_processes, partial(spreading.on_threads, effort=np.inf)):
        with pytest.raises(ValueError, match="second"):
            list(run(tasks))


@needs_cores
@pytest.mark.slow
def test_a_process_that_is_killed_leaves_its_tasks_to_this_one(monkeypatch):
    monkeypatch.setattr(spreading, "processes", lambda own=workers.Processes(): own)  # noqa: B008
    threading.Timer(0.1, lambda pids: [os.kill(pid, signal.SIGKILL) for pid in pids], [other_pids()]).start()
    assert len(list(spreading.on_processes([slow_pid] * 20))) == 20


@needs_cores
@pytest.mark.slow
def test_other_cores_change_no_digit(monkeypatch):
    analyze = "profile, calibration(draws = 150)"
    other_pids()
    monkeypatch.setattr(workers.Processes, "are_worth", lambda *_: True)
    shared = audit(SQUARE, analyze).results
    monkeypatch.setattr(workers.Processes, "are_worth", lambda *_: False)
    monkeypatch.setattr(hardware, "cores", lambda: 1)
    assert audit(SQUARE, analyze).results == shared


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SPECS.glob("*.pid")), ids=lambda path: path.stem)
def test_a_model_gives_the_same_digits_after_travelling_and_in_any_batch(path, monkeypatch):
    monkeypatch.chdir(SPECS)
    problem = checked(path.read_text(encoding="utf-8").replace(" | ", "  "))
    if problem.gaps:
        pytest.skip("a generic spec has no numbers")
    with np.errstate(all="ignore"), hardware.one_thread():
        model, points = model_of(with_seed(problem, 0), 1e-3), problem.nominal * np.array([[1], [1.01], [0.98]])
        arrived = pickle.loads(cloudpickle.dumps(model.afresh()))
        together, alone = model.linearise(points), arrived.linearise(points[1:2])
    np.testing.assert_array_equal(together.prediction.jacobian[1], alone.prediction.jacobian[0])
    np.testing.assert_array_equal(together.cost[1], alone.cost[0])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(n_workers=2, **options) as started, Client(started, set_as_default=False) as client:
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_draws_and_profiles_on_a_cluster_equal_the_local_ones(cluster):
    analyze, before = "profile, calibration(draws = 1200)", tasks_run(cluster)
    spread = audit(DECAY, analyze, seed=3, scheduler=cluster.scheduler.address).results
    assert spread == audit(DECAY, analyze, seed=3).results
    assert tasks_run(cluster) - before >= 4


def test_a_folder_on_a_cluster_gives_the_local_reports(cluster):
    Path("specs").mkdir()
    for name, text in {"decay": DECAY, "gated": f"{SMALL} | require rel_sd(k) < 0.01%", "wrong": "state"}.items():
        Path("specs", f"{name}.pid").write_text(spec(text))
    words, before = ["compile", "specs", "--format", "json", "--fresh", "-o"], tasks_run(cluster)
    spread = CliRunner().invoke(main, [*words, "spread", "--scheduler", cluster.scheduler.address])
    local = CliRunner().invoke(main, [*words, "local"])
    assert tasks_run(cluster) - before == 2
    assert (spread.exit_code, spread.output.replace("spread", "local")) == (2, local.output)
    for name in ("decay/results.json", "gated/results.json", "index.html"):
        assert Path("spread", name).read_bytes() == Path("local", name).read_bytes()


@pytest.mark.slow
def test_retraining_on_a_cluster_equals_the_local_one(cluster, monkeypatch):
    analyze, before = "pinn.fit(accuracy = 1e-5), pinn.profile, pinn.calibration(draws = 40)", tasks_run(cluster)
    spread = audit(HEAT, analyze, scheduler=cluster.scheduler.address).results["pinn"]
    assert tasks_run(cluster) - before >= 3
    monkeypatch.setenv("PINNRL_CACHE_DIR", "another")
    local = audit(HEAT, analyze).results["pinn"]
    assert (spread["profile"], spread["calibration"]) == (local["profile"], local["calibration"])


@pytest.mark.slow
def test_a_worker_that_is_killed_midway_changes_nothing(cluster):
    Path("a.pid").write_text(SQUARE)
    analyze, pids, before = "calibration(draws = 600)", cluster.run(os.getpid), tasks_run(cluster)
    words = ["compile", "a.pid", "--format", "json", "--analyze", analyze, "--scheduler", cluster.scheduler.address]
    with subprocess.Popen([sys.executable, "-m", "pinnrl", *words], stdout=subprocess.DEVNULL) as running:
        while running.poll() is None and not (tasks_run(cluster) > before and any(cluster.processing().values())):
            time.sleep(0.05)
        os.kill(next(pids[worker] for worker, tasks in cluster.processing().items() if tasks), signal.SIGKILL)
    assert running.returncode == 0
    assert json.loads(Path("reports/a/results.json").read_text()) == pinnrl.compile("a.pid", analyze=analyze).results


def test_a_scheduler_that_does_not_answer_is_an_error(monkeypatch):
    monkeypatch.setattr("pinnrl.cluster._CONNECTING_SECONDS", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unheard.getsockname()[1]}", "nonsense://"):
            done = invoke(SMALL, "--scheduler", address)
            assert (done.exit_code, Path("reports").exists()) == (2, False)
            assert "no Dask scheduler answers" in done.stderr


def test_a_difference_of_long_sums_survives_the_journey():
    model = model_of(
        checked(
            "time t in [0, 2] | parameter f(t) = 1 + t^2 knots 14 | parameter lag = 0.3"
            " | sensor y = f(t) - f(t - lag) at t = linspace(0, 2, 30) | noise y ~ normal(0.1)"
        ),
        1e-3,
    )
    point, knots, t = model.ranges.nominal[None], np.linspace(0, 2, 14), np.linspace(0, 2, 30)
    expected = np.interp(t, knots, knots**2) - np.interp(t - 0.3, knots, knots**2)
    assert pickle.loads(cloudpickle.dumps(model)).predict(point).values[0] == pytest.approx(expected)
