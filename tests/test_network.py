"""The physics-informed network, against closed forms and the exact layer."""

import json
import os
from itertools import product
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from click.testing import CliRunner
from conftest import HEAT, SPECS, audit, refusal, save, spec

from pinnrl.analysis import conditioning
from pinnrl.cli import main
from pinnrl.network import tangent
from pinnrl.network.blocks import BLOCK, Blocks
from pinnrl.network.marquardt import Marquardt
from pinnrl.network.perceptron import Perceptron

DECAY = (
    "time t in [0, 4] | parameter k = 0.7 in (0, inf) | parameter A = 3e-9 | state u"
    " | equation u' = -k*u | initial u = A"
)
PLANNED = f"{DECAY} | sensor y = u at t = linspace(0.5, 4, 8) | noise y ~ normal(5e-11) | quantity late = u at t = 4"
ROD = "time t in [0, 1] | space x in [0, 1] | state u | parameter k = 0.1 in (0, inf)"
PROBES = "sensor y = u at x = [0.2, 0.55], t = [0.3, 0.6, 1] | noise y ~ normal(0.01)"
SLOW = pytest.mark.slow


def test_derivatives_of_any_order_are_those_of_automatic_differentiation():
    derivatives = tuple(sorted(product(range(3), range(3)), key=lambda orders: (sum(orders), orders)))
    network, random, place = Perceptron((2, 5, 4, 1), derivatives), np.random.default_rng(0), np.array([0.3, -0.6])
    weights, cotangents = random.normal(size=network.count), random.normal(size=(len(derivatives), 1, 1))
    features = np.array([[np.array(o) * (sum(o) == 1) if any(o) else place] for o in derivatives])

    def value(weights, *inputs):
        units = jnp.array(inputs)
        for index, layer in enumerate(network.layers(weights)):
            units = (jnp.tanh(units) if index else units) @ layer[:-1] + layer[-1]
        return units[0]

    def along(function, axis):
        return jax.jacfwd(function, 1 + axis)

    def derivative(orders):
        function = value
        for axis in np.repeat([0, 1], orders):
            function = along(function, int(axis))
        return function

    with jax.enable_x64(True):
        truth = jax.jit(lambda w: jnp.array([derivative(orders)(w, *place) for orders in derivatives]))
        expected, gradient = truth(weights), cotangents.ravel() @ np.array(jax.jacfwd(truth)(weights))
    jets = network.jets(weights, Blocks(features))
    rows = np.asarray(network.rows(weights, Blocks(features), cotangents)[0])
    assert jets.shape == (len(derivatives), BLOCK, 1)
    assert jets[:, 0, 0] == pytest.approx(np.array(expected), rel=1e-10)
    assert rows[0] == pytest.approx(gradient, rel=1e-8, abs=1e-10)


@pytest.fixture(scope="module")
def decay():
    return audit(
        PLANNED, "fisher, pinn.sensitivity, pinn.profile, pinn.calibration(draws = 20), calibration(draws = 20)"
    )


def test_the_network_finds_parameters_decades_apart(decay):
    found = decay.pinn.fit
    assert found.trusted
    assert found.l2_error < 1e-6
    assert found.estimate == pytest.approx({"k": 0.7, "A": 3e-9, "late": 3e-9 * np.exp(-2.8)}, rel=1e-5)


@pytest.mark.parametrize("method", ["implicit", "retrain", "laplace", "differences"])
def test_each_method_gives_the_exact_bound(decay, method):
    assert decay.results["pinn"]["sensitivity"][method]["sd"] == pytest.approx(decay.fisher.sd, rel=2e-3)


def test_the_laplace_bound_holds_where_a_small_start_is_easily_bent():
    text = (
        "time t in [0, 40] | parameter r = 0.4 in (0, inf) | state n | equation n' = r*n*(1 - n) | initial n = 1e-4"
        " | sensor y = n at t = linspace(4, 40, 10) | noise y ~ normal(0.02)"
    )
    found = audit(text, "pinn.sensitivity").results["pinn"]["sensitivity"]
    assert found["laplace"]["sd"] == pytest.approx(found["exact"]["sd"], rel=0.01)


def test_the_profile_is_the_exact_one(decay):
    for name, exact in decay.pinn.profile.exact.intervals.items():
        found = decay.pinn.profile.intervals[name]
        assert (found.lower, found.upper) == pytest.approx(
            (exact.lower, exact.upper), abs=0.005 * (exact.upper - exact.lower)
        )


def test_each_refit_is_that_of_the_solver_on_the_same_draw(decay):
    gaps = decay.pinn.calibration.refits.estimates - decay.calibration.refits.estimates
    assert np.abs(gaps / decay.calibration.study.sd).max() < 0.03


def test_without_a_matrix_the_tangent_is_the_same(decay):
    fitted = decay.pinn.fit.fitted
    with mock.patch.object(tangent, "_MOST_ENTRIES", 0):
        free = tangent.best_tangent(fitted.loss, fitted.trained.vector, fitted.fresh)[0]
    first, second = (tangent.output_slopes(fitted.loss, fitted.trained.vector, a)[1] for a in (free, fitted.tangent[0]))
    assert np.linalg.norm(first - second, axis=0) / np.linalg.norm(second, axis=0) == pytest.approx(0, abs=0.01)


@SLOW
def test_a_weak_physics_flattens_the_profile():
    found = audit(PLANNED, "pinn.fit(residual_weight = 1, steps = 40), pinn.profile")
    assert found.pinn.profile.widths["k"] > 1.5
    assert "The network's profile is too flat" in [finding.title for finding in found.findings]


@pytest.mark.parametrize("noise", ["normal(s)", "lognormal(s/1e-9)", pytest.param("student(4, s)", marks=SLOW)])
def test_with_data_the_estimate_is_the_maximum_of_the_likelihood(noise):
    times = np.linspace(0.2, 2, 15)
    save("y.csv", t=times, y=3e-9 * np.exp(-0.7 * times) + np.random.default_rng(0).normal(0, 5e-11, 15))
    text = f'{DECAY} | parameter s = 1e-10 in (0, inf) | sensor y = u from "y.csv" | noise y ~ {noise}'
    found = audit(f"{text} | prior k ~ normal(0.6, 0.1)", "pinn.fit").pinn.fit
    assert found.trusted
    assert np.abs(found.misses).max() < 0.01


@pytest.mark.parametrize(
    "text",
    [
        "time t in [0, 3] | covariate dose | parameter k = 0.8 in (0, inf) | state a, b | equation a' = -k*a"
        " | equation b' = k*a - b/2 | initial a = dose | initial b = 0 | sensor y = b at dose = [1, 3], t = [1, 3]"
        " | noise y ~ normal(0.02)",
        "space r in [0, 1] spherical | state u | parameter k = 3 in (0, inf) | equation laplacian(u) = k*u"
        " | boundary u = 1 at r = 1 | sensor y = u + u_r at r = [0, 0.5] | noise y ~ normal(0.01)",
        pytest.param(
            f"{ROD} | equation u_t + u_x/2 = k*u_xx/5 | initial u = sin(2*pi*x) | boundary periodic x | {PROBES}",
            marks=SLOW,
        ),
        pytest.param(
            f"{ROD} | equation u_tt = -k*u_xxxx | solution u = cos(sqrt(k)*pi^2*t)*sin(pi*x) | {PROBES}", marks=SLOW
        ),
        pytest.param(
            f"{ROD} | space z in [0, 1] | space w in [0, 1] | equation u_t = k*laplacian(u)"
            f" | solution u = exp(-3*k*t)*sin(x)*cos(z)*cos(w) | {PROBES.replace(' |', ', z = 0.5, w = 0.3 |')}",
            marks=SLOW,
        ),
    ],
    ids=["two experiments", "a sphere", "a ring", "a beam", "a cube"],
)
def test_each_kind_of_equation_is_trained(text):
    found = audit(text, "pinn.fit(start = 1.5, accuracy = 1e-4)").pinn.fit
    assert found.trusted
    assert found.l2_error < 1e-4
    assert found.values == pytest.approx(found.study.values, rel=2e-3)


def test_a_weak_set_up_is_not_trusted_and_the_finding_says_why():
    burgers = (SPECS / "burgers.pid").read_text(encoding="utf-8")
    found = audit(burgers, 'pinn.fit(start = 5, optimiser = "adam", steps = 200)')
    assert found.results["pinn"]["fit"]["trusted"] is False
    assert found.findings[0].title == "The network's estimate cannot be trusted"
    assert "noise levels from what the equations give" in found.findings[0].detail
    assert "does not confirm" in repr(found)


def test_the_spectra_are_those_of_the_loss():
    found = audit(PLANNED, 'pinn.fit(width = 4, steps = 3), pinn.training(optimisers = "adam+lbfgs", steps = 50)')
    training, fitted = found.pinn.training, found.pinn.fit.fitted
    loss, vector = fitted.setup.loss(fitted.loss.physics, 1.0), fitted.trained.vector
    steps = 1e-4 * np.eye(len(vector))
    totals = [
        [sum(i * j * loss(vector + i * a + j * b).total for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    truth = np.linalg.eigvalsh(np.array(totals) / 4e-8 / loss.stiffness**2)[::-1]
    assert training.hessian.values == pytest.approx(truth, abs=1e-5 * truth[0])
    assert training.kernels.keys() == {"residual", "initial", "data"}
    assert training.runs["adam+lbfgs"].loss[-1] < training.runs["adam+lbfgs"].loss[0] / 100
    assert "Conditioning of training" in found.html


def test_a_new_title_trains_nothing_and_a_new_value_does():
    first = audit(PLANNED, "pinn.sensitivity", seed=3).results["pinn"]
    with mock.patch.object(Marquardt, "step", side_effect=AssertionError):
        assert audit(f'title "Again"  # and a comment | {PLANNED}', "pinn.sensitivity", seed=3).results["pinn"] == first
        with pytest.raises(AssertionError):
            audit(PLANNED.replace("5e-11", "6e-11"), "pinn.fit", seed=3)
    for path in Path(os.environ["PINNRL_CACHE_DIR"], "networks").iterdir():
        path.write_text(path.read_text().replace("1", "2"))
    assert audit(PLANNED, "pinn.sensitivity", seed=3).results["pinn"] == first


def test_an_interruption_keeps_what_had_finished():
    Path("a.pid").write_text(HEAT, encoding="utf-8")
    with mock.patch.object(conditioning, "run", side_effect=KeyboardInterrupt):
        done = CliRunner().invoke(main, ["compile", "a.pid", "-o", "out", "--format", "json"])
    results = json.loads(Path("out/results.json").read_text())
    assert done.exit_code == 130
    assert results["fisher"]["rank"] == 1
    assert results["failures"].keys() == {"conditioning", "profile", "structural"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{PLANNED} | jump u = u + A at t = 1", "`jump`"),
        ("parameter k = 1 | sensor y = k | noise y ~ normal(1)", "no state"),
        (HEAT.replace("= u at x = [0.25, 0.5, 0.75],", "= mean(u, x, 0, 1) at"), "`mean`"),
        (HEAT.replace("alpha*u_xx", "diff((if x < 0.5 then alpha else 1)*u_x, x)"), "jumps inside `diff`"),
    ],
)
def test_what_it_cannot_represent_is_refused_by_name(text, words):
    (diagnostic,) = refusal(spec(text) + "analyze pinn.profile").diagnostics
    assert "cannot represent" in diagnostic.cause
    assert words in diagnostic.cause
