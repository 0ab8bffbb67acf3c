"""The GPU's kernels against the CPU's."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import HEAT, SMALL, SPECS, audit, checked, invoke
from test_modal import manufactured

from pinnrl import hardware
from pinnrl.inference.statistical_model import StatisticalModel

HAS_GPU = hardware.find_gpu() is not None
SQUARE = (SPECS / "fisher_kpp_2d.pid").read_text(encoding="utf-8")
DOSES = (
    "time t | covariate dose | parameter k = 1 | parameter c = 1 | state y | equation y' = k*y^2 - c*y"
    " | initial y = dose | sensor s = y at dose = [0.2, 0.6, 0.9], t = [1, 2, 4] | noise s ~ normal(0.01)"
)


def on_both(text, count):
    model = StatisticalModel(checked(text))
    points = model.ranges.nominal * np.exp(np.random.default_rng(0).normal(0, 0.3, (count, len(model.ranges.nominal))))
    with hardware.using(hardware.Hardware("cpu")):
        expected = model.predict(points)
    with hardware.using(hardware.Hardware("gpu")) as used:
        found = model.afresh().predict(points)
    assert used.gpus_used
    assert found.solve.failures == expected.solve.failures
    assert found.values.dtype == np.float64
    solved = np.array([not cause for cause in expected.solve.failures])
    for ours, theirs in ((found.values, expected.values), (found.jacobian, expected.jacobian)):
        assert np.array_equal(np.isnan(ours), np.isnan(theirs))
        assert np.abs(ours - theirs)[solved].max() < 1e-9 * np.abs(theirs[solved]).max()
    return solved


def test_odes_agree_also_where_some_experiments_blow_up(gpu):
    assert 0 < on_both(DOSES, 20).sum() < 20


@pytest.mark.parametrize("text", [pytest.param(HEAT, marks=pytest.mark.slow), SQUARE], ids=["line", "square"])
def test_pdes_agree(gpu, text):
    assert on_both(text, 5).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_fields_with_varying_conditions_agree(gpu, seed):
    assert on_both(manufactured(seed)[0], 3).all()


@pytest.mark.slow
@pytest.mark.parametrize("text", [DOSES, SQUARE], ids=["ode", "square"])
def test_a_batch_beyond_the_memory_goes_in_parts(gpu, monkeypatch, text):
    monkeypatch.setattr(hardware, "gpu_bytes", lambda _: 2**24 if text is SQUARE else 2**16)
    assert on_both(text, 11).any()


@pytest.mark.slow
def test_a_network_trains_to_the_same_answer_and_the_report_names_the_device(gpu):
    found = audit(HEAT, "fisher, pinn.fit(accuracy = 1e-5), pinn.sensitivity", device="gpu").results
    assert found["pinn"]["fit"]["trusted"]
    assert found["pinn"]["fit"]["estimate"]["alpha"] == pytest.approx(0.1, rel=1e-4)
    assert found["pinn"]["sensitivity"]["implicit"]["sd"] == pytest.approx(found["fisher"]["sd"], rel=1e-3)
    assert found["provenance"]["device"] == f"CPU and {gpu.device_kind}"


def test_auto_keeps_a_small_problem_on_the_cpu(gpu):
    assert audit(HEAT, "profile, calibration(draws = 50)").results["provenance"]["device"] == "CPU"


def test_the_page_names_the_device(gpu):
    assert invoke(DOSES, "--analyze", "fisher", "--device", "gpu", "--format", "html,json").exit_code == 0
    named = json.loads(Path("reports/a/results.json").read_text())["provenance"]["device"]
    assert named == f"CPU and {gpu.device_kind}"
    assert f"computed on the {named}" in Path("reports/a/report.html").read_text()


@pytest.mark.skipif(HAS_GPU, reason="there is one")
def test_asking_for_a_gpu_that_is_not_there_is_refused():
    done = invoke(SMALL, "--device", "gpu")
    assert (done.exit_code, Path("reports").exists()) == (2, False)
    assert "finds no GPU" in done.stderr
    assert ".[cuda]" in done.stderr


@pytest.mark.slow
def test_moved_sensors_never_get_an_earlier_program(gpu):
    for places in ("[0.2, 0.5, 0.8]", "[0.1, 0.4, 0.7]"):
        assert on_both(SQUARE.replace("[0.2, 0.5, 0.8]", places), 2).all()
