"""Sensitivity, Fisher information and conditioning."""

import numpy as np
import pytest
from conftest import HEAT, SPECS, audit, save

import pinnrl

DECAY = (
    "time t | parameter A = {A} | parameter k = {k} | sensor y = A*exp(-k*t) at t = linspace(0, {end}, 9)"
    " | noise y ~ normal({sd})"
)


def test_a_straight_line_by_hand():
    found = audit(
        "time t | parameter a = 3 | parameter b = -2 | quantity end = a + b"
        " | sensor y = a + b*t at t = [0, 1] | noise y ~ normal(1)"
    )
    assert found.fisher.matrix.tolist() == [[2, 1], [1, 1]]
    assert found.fisher.covariance == pytest.approx(np.array([[1, -1], [-1, 2]]))
    assert found.fisher.sd == pytest.approx({"a": 1, "b": np.sqrt(2), "end": 1})
    assert found.conditioning.absolute.eigenvalues == pytest.approx([(3 + np.sqrt(5)) / 2, (3 - np.sqrt(5)) / 2])
    relative = found.conditioning.relative
    assert relative.eigenvectors.T * relative.eigenvalues @ relative.eigenvectors == pytest.approx(
        np.array([[18, 6], [6, 4]])
    )
    assert found.results["sensitivity"]["share_by_time"] == {"a": [0.5, 0.5], "b": [0, 1]}


def test_units_change_no_verdict_and_small_eigenvalues_keep_their_digits():
    plain, extreme = (
        audit(DECAY.format(A=2, k=0.5, end=4, sd=0.1)),
        audit(DECAY.format(A=2e25, k=5e-14, end=4e13, sd=1e24)),
    )
    assert extreme.fisher.rank == 2
    assert extreme.fisher.relative_sd == pytest.approx(plain.fisher.relative_sd, rel=1e-12)
    assert extreme.conditioning.relative.condition == pytest.approx(plain.conditioning.relative.condition, rel=1e-12)
    assert extreme.profile.intervals["k"].upper * 1e13 == pytest.approx(plain.profile.intervals["k"].upper, rel=1e-6)
    assert extreme.conditioning.absolute.eigenvalues[1] * extreme.fisher.sd["A"] ** 2 == pytest.approx(1, rel=1e-10)


def test_a_confounded_product_has_no_bounds_but_its_combination_has():
    found = pinnrl.compile(SPECS / "heat_confounded.pid", analyze="fisher, conditioning")
    assert (found.fisher.rank, found.fisher.combinations) == (1, ["k/(rho*c)"])
    assert [np.isinf(sd) for sd in found.fisher.sd.values()] == [True, True, True, False]
    assert found.results["conditioning"]["condition"] is None
    assert found.conditioning.errors[0] == pytest.approx(found.fisher.relative_sd[-1])
    assert "Fix 2 of them" in found.findings[0].advice


def test_discretisation_error_does_not_pass_for_information():
    text = HEAT.replace("alpha*u_xx", "alpha*u_xx + r*u") + "parameter r = 0.5 | quantity decay = alpha - r/pi^2"
    fisher = audit(text, "fisher").fisher
    assert (fisher.rank, fisher.combinations) == (1, ["alpha − 0.101*r"])
    assert np.isinf(fisher.sd["alpha"])
    assert np.isfinite(fisher.sd["decay"])


def test_weak_information_does_not_pass_for_error():
    text = (
        HEAT.replace("alpha*u_xx", "alpha*u_xx + r*u").replace("sin(pi*x)", "sin(pi*x) + 1e-5*sin(2*pi*x)")
        + "parameter r = 0.5"
    )
    exact = audit(
        text + " | solution u = exp(r*t)*(exp(-alpha*pi^2*t)*sin(pi*x) + 1e-5*exp(-4*alpha*pi^2*t)*sin(2*pi*x))",
        "fisher",
    )
    assert audit(text, "fisher").fisher.sd == pytest.approx(exact.fisher.sd, rel=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "space x in [0, 1] | parameter alpha = 2 | sensor y = alpha*sin(pi*x) at x = 1 | noise y ~ normal(0.01)",
        HEAT.replace("sin(pi*x)", "sin(2*pi*x)").replace("[0.25, 0.5, 0.75]", "0.5"),
    ],
)
def test_a_sensor_on_a_node_sees_nothing(text):
    assert audit(text, "fisher").fisher.sd == {"alpha": np.inf}


def test_noise_that_depends_on_the_signal_is_information():
    fisher = audit("parameter m = 5 | parameter c = 0.2 | sensor y = m | noise y ~ normal(c*y)", "fisher").fisher
    draws = np.random.default_rng(0).normal(5, 1, 400_000)
    z = draws - 5
    scores = np.stack([z + (z**2 - 1) / 5, (z**2 - 1) / 0.2])
    assert fisher.matrix == pytest.approx(np.cov(scores), rel=0.02)


def test_known_errors_come_from_a_column():
    save("data.csv", t=[1, 2], y=[1, 2], SE=[0.5, 2])
    found = audit(
        'time t | parameter a = 3 | sensor y = a*t from "data.csv" | noise y ~ normal(column("SE"))', "fisher"
    )
    assert found.fisher.matrix[0, 0] == pytest.approx(5)


def test_a_derivative_that_is_only_a_limit_is_found():
    text = (
        "covariate d | parameter K = 2 | parameter n = 1.5"
        " | sensor y = d^n/(K^n + d^n) at d = [{}1, 4] | noise y ~ normal(0.1)"
    )
    assert audit(text.format("0, "), "fisher").fisher.sd == pytest.approx(audit(text.format(""), "fisher").fisher.sd)


def test_a_prediction_has_the_bound_of_its_closed_form():
    found = audit(HEAT + "quantity solved = u at x = 0.5, t = 0.7 | quantity exact = exp(-alpha*pi^2*0.7)")
    assert found.fisher.sd["solved"] == pytest.approx(found.fisher.sd["exact"], rel=1e-4)
    assert found.profile.intervals["solved"].lower == pytest.approx(found.profile.intervals["exact"].lower, rel=1e-5)


@pytest.mark.parametrize(("quantity", "cause"), [("log(k - 1)", "`q` is undefined"), ("p at t = 3", "blows up")])
def test_a_quantity_without_a_value_costs_no_other_result(quantity, cause):
    model = "time t | parameter k = 0.5 | state p | equation p' = k*p^2 | initial p = 1 | sensor y = p at t = 1"
    found = audit(f"{model} | noise y ~ normal(0.1) | quantity q = {quantity}")
    assert list(found.failures) == ["quantity q"]
    assert cause in found.failures["quantity q"]
    assert found.results["fisher"]["sd"] == {"k": pytest.approx(0.025), "q": None}
    assert list(found.profile.intervals) == ["k"]
    assert "no result" in found.html
