"""Training as one traced program, against the same steps in NumPy."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from conftest import HEAT, audit, save

from pinnrl import hardware
from pinnrl.inference.simulation import Simulated
from pinnrl.model.program import Program
from pinnrl.network import descent
from pinnrl.network.loss import Loss
from pinnrl.network.marquardt import Marquardt
from pinnrl.network.programs import on_its_device
from pinnrl.network.setup import Options, Setup
from pinnrl.network.tangent import tangent

pytestmark = pytest.mark.usefixtures("gpu")
DECAY = (
    "time t in [0, 4] | parameter k = 0.7 in (0, 5) | parameter A = 0.6 in (0, inf) | state u"
    " | equation u' = -k*u | initial u = A"
)
PLANNED = "at t = linspace(0.5, 4, 8)"
SLOW = pytest.mark.slow


def losses(text, points=40):
    """On the CPU and on the GPU, with a vector near the start of a training."""
    resolved, found = audit(text, "fisher", device="cpu").fisher.study.resolved, []
    for device in ("cpu", "gpu"):
        setup, random = Setup(resolved, Options(start=1.1, width=5, depth=2), 0), np.random.default_rng(0)
        with hardware.using(hardware.Hardware("cpu")):
            assert setup.reference.error < 1
            assert setup.model.size
        with hardware.using(hardware.Hardware(device)):
            collocation = setup.collocation(setup.first_sizes, points)
            found.append(setup.loss(collocation.even(random), 1.0))
    assert [bool(loss.physics.features.gpu) for loss in found] == [False, True]
    weights = collocation.network.perceptron.initial(random)
    return *found, np.r_[random.normal(0, 0.1, len(resolved.point)), weights]


def assert_alike(on_cpu, on_gpu, vector):
    (expected, jacobian), (found, traced) = on_cpu.linearised(vector), on_its_device(Loss.linearised, on_gpu, vector)
    assert np.isfinite(expected.total)
    assert found.total == pytest.approx(expected.total, rel=1e-10)
    assert found.rows == pytest.approx(expected.rows, rel=1e-8, abs=1e-11)
    assert np.abs(traced - jacobian).max() < 1e-9 * np.abs(jacobian).max()


@pytest.mark.parametrize("has_data", [True, pytest.param(False, marks=SLOW)])
@pytest.mark.parametrize(
    ("signal", "noise"),
    [
        ("u", "normal(0.02*s + 0.1*y)"),
        *(
            pytest.param(signal, noise, marks=SLOW)
            for signal, noise in [
                ("u", "lognormal(s)"),
                ("u", "laplace(s)"),
                ("u", "student(4*s, 0.1*s)"),
                ("u", "normal(0.1*s, tau = s)"),
                ("s*40*u", "poisson"),
                ("40*u", "negative_binomial(5*s)"),
                ("s*u", "binomial(40)"),
            ]
        ),
    ],
)
def test_every_likelihood_is_traced(signal, noise, has_data):
    times, counts = np.linspace(0.5, 4, 8), np.array([17, 12, 8, 6, 4, 3, 2, 1])
    is_count = "binomial" in noise or noise == "poisson"
    save("y.csv", t=times, y=counts if is_count else counts / 40)
    where = 'from "y.csv"' if has_data else PLANNED
    priors = "prior s ~ lognormal(1, 0.2) | prior k ~ normal(0.7, 0.3)"
    sensor = f"parameter s = 1 in (0, inf) | sensor y = {signal} {where} | noise y ~ {noise} | {priors}"
    assert_alike(*losses(f"{DECAY} | {sensor}"))


@SLOW
def test_tables_experiments_and_limits_of_derivatives_are_traced():
    save("f.csv", t=[0, 1, 4], f=[0, 2, 1])
    text = DECAY.replace("-k*u", "-k*u + dose^n*f") + (
        ' | covariate dose | parameter n = 1.5 in (0, inf) | input f from "f.csv"'
        " | sensor y = u at dose = [0, 2], t = [1, 3] | noise y ~ normal(0.02)"
        " | sensor z = u^2 at dose = 2, t = 2 | noise z ~ laplace(0.1)"
    )
    assert_alike(*losses(text))


@SLOW
def test_each_draw_keeps_its_own_data_in_a_shared_program():
    on_cpu, on_gpu, vector = losses(
        f"{DECAY} | sensor y = u {PLANNED} | noise y ~ normal(0.02) | prior k ~ normal(1, 1)"
    )
    draws = Simulated(on_cpu.model, on_cpu.chart.point, np.arange(2), 0)
    for model in (draws.among(np.array([draw])) for draw in range(2)):
        assert_alike(replace(on_cpu, model=model), replace(on_gpu, model=model), vector)


@pytest.mark.parametrize("points", [pytest.param(20, marks=SLOW), 100], ids=["wide", "tall"])
def test_steps_agree_and_evaluate_nothing_on_the_host(points):
    on_cpu, on_gpu, vector = losses(f"{DECAY} | sensor y = u {PLANNED} | noise y ~ normal(0.02)", points)
    is_free, first, second = np.array([True, False]), Marquardt(vector), Marquardt(vector)
    second.step(on_gpu, is_free)
    with mock.patch.object(Program, "__call__", side_effect=AssertionError):
        steps = [second.step(on_gpu, is_free) for _ in range(7)]
    expected = [first.step(on_cpu, is_free) for _ in range(8)][1:]
    assert [step.value.total for step in steps] == pytest.approx([step.value.total for step in expected], rel=1e-6)
    assert steps[-1].value.total < 0.1 * on_cpu(vector).total
    assert (second.vector[1], second.damping) == (vector[1], first.damping)


@SLOW
def test_the_qr_factorisations_agree():
    on_cpu, on_gpu, vector = losses(HEAT, 150)
    is_free = np.ones(len(on_cpu.chart.point), bool)
    expected, found = (Marquardt(vector, 1e-17).step(loss, is_free) for loss in (on_cpu, on_gpu))
    assert (found.has_moved, found.damping) == (expected.has_moved, expected.damping)
    assert found.value.total == pytest.approx(expected.value.total, rel=1e-4)
    assert tangent(on_gpu, vector, 1e-10)[1] == pytest.approx(tangent(on_cpu, vector, 1e-10)[1], abs=1e-6)


@SLOW
def test_adam_takes_the_same_course_and_lbfgs_a_like_one():
    *pair, vector = losses(f"{DECAY} | sensor y = u {PLANNED} | noise y ~ normal(0.02)")
    expected, found = (descent.descend(loss, vector, "adam", 100, 1e-2, lambda *_: None) for loss in pair)
    assert found == pytest.approx(expected, abs=1e-8)
    for loss in pair:
        reached = descent.descend(loss, vector, "lbfgs", 1500, 1e-2, lambda *_: None)
        assert loss.split(reached)[0] == pytest.approx([0.7, 0.6], rel=0.01)


def test_a_function_that_only_numpy_has_keeps_the_training_on_the_cpu():
    text = f"{DECAY.replace('-k*u', '-k*u*besseli(0, t/4)')} | sensor y = u {PLANNED} | noise y ~ normal(0.02)"
    found = audit(text, "pinn.fit(steps = 3)", device="gpu")
    assert not found.pinn.fit.fitted.loss.physics.features.gpu
