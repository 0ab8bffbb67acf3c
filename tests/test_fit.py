import numpy as np
import pytest
import references
from conftest import SPECS, audit, save
from scipy import optimize, stats

import pinnrl

T = np.linspace(0.25, 10, 40)
LINE = 'time t | parameter a = 0 | parameter b = 1 | sensor y = a + b*t from "data.csv" | '
ESTIMATED = "parameter s = 1 in (0, inf) | noise y ~ normal(s)"


def noisy(values, sd, seed=0):
    return values + np.random.default_rng(seed).normal(0, sd, len(values))


def test_a_line_matches_ordinary_regression():
    save("data.csv", t=T, y=(y := noisy(2 - 0.3 * T, 0.5)))
    found, exact = audit(LINE + ESTIMATED), stats.linregress(T, y)
    fit, rss = found.results["fit"], np.sum((y - exact.intercept - exact.slope * T) ** 2)
    assert fit["estimate"] == pytest.approx({"a": exact.intercept, "b": exact.slope, "s": np.sqrt(rss / 40)}, rel=1e-9)
    assert fit["standard_error"]["b"] == pytest.approx(exact.stderr, rel=1e-9)
    assert fit["rss"] == pytest.approx(rss)
    assert fit["neg_log_likelihood"] == pytest.approx(
        -stats.norm.logpdf(y, exact.intercept + exact.slope * T, np.sqrt(rss / 40)).sum()
    )
    assert found.profile.intervals["b"].upper == pytest.approx(
        exact.slope + stats.t.ppf(0.975, 38) * exact.stderr, rel=1e-6
    )


def test_a_start_beside_a_local_optimum_finds_the_global_one():
    save("data.csv", t=T, y=noisy(2 * np.sin(3.1 * T), 0.2))
    found = audit(
        "time t | parameter A = 1 in (0, inf) | parameter w = 2.35 in [1, 6]"
        ' | sensor y = A*sin(w*t) from "data.csv" | noise y ~ normal(0.2)'
    )
    assert found.point["w"] == pytest.approx(3.1, abs=0.02)
    assert found.fit.adequate


@pytest.mark.parametrize("seed", range(3))
def test_a_start_that_is_decades_off_reaches_the_optimum(seed):
    x = np.linspace(50, 125, 16)
    save("data.csv", x=x, y=(y := noisy(0.0056 * np.exp(6180 / (x + 345)), 2.5, seed)))
    exact = optimize.least_squares(
        lambda p: np.exp(p[0] + p[1] / (x + p[2])) - y,
        [np.log(0.0056), 6180, 345],
        x_scale="jac",
        xtol=1e-15,
        ftol=1e-15,
    ).x
    text = (
        "covariate x | parameter a = 2 | parameter b = 4e5 | parameter c = 25000"
        f' | sensor y = a*exp(b/(x + c)) from "data.csv" | {ESTIMATED}'
    )
    assert audit(text, "fisher", seed=seed).point["b"] == pytest.approx(exact[1], rel=1e-5)


@pytest.mark.parametrize(("start", "expected"), [((3, 0.1), (2, 0.2)), ((0.1, 3), (0.2, 2))])
def test_of_twin_optima_the_one_nearest_to_the_start_is_reported(start, expected):
    save("data.csv", t=T, y=noisy(np.exp(-2 * T) + np.exp(-0.2 * T), 0.001))
    found = audit(
        (
            'time t | parameter a = {} | parameter b = {} | sensor y = exp(-a*t) + exp(-b*t) from "data.csv"'
            " | noise y ~ normal(0.001)"
        ).format(*start)
    )
    assert tuple(found.point.values()) == pytest.approx(expected, rel=0.01)
    assert len(found.profile.intervals["a"].pieces) == 2
    assert "Other parameter values fit about as well" in [finding.title for finding in found.findings]


def test_of_a_line_of_optima_the_nearest_point_is_reported():
    save("data.csv", t=T, y=8 * T)
    found = audit(
        (
            "time t | parameter a = 1 | parameter b = 2 | parameter idle = 7"
            ' | sensor y = (a + b)*t from "data.csv" | noise y ~ normal(1)'
        ),
        "fisher",
    )
    assert found.point == pytest.approx({"a": 2, "b": 6, "idle": 7}, rel=1e-6)


def test_an_estimate_reaches_a_closed_end_exactly():
    save("data.csv", t=T, y=noisy(T - 1, 0.1))
    found = audit(LINE.replace("a = 0", "a = 5 in [0, inf)") + "noise y ~ normal(0.1)")
    assert found.point["a"] == 0
    assert found.profile.intervals["a"].verdict == "one_sided"


def test_no_starts_stay_at_the_nominal_values():
    save("data.csv", t=T, y=T + 1)
    found = audit(LINE + "noise y ~ normal(1)", "fit(starts = 0), profile")
    assert (found.point, found.fit.rss) == ({"a": 0, "b": 1}, pytest.approx(40))
    assert "no optimum" in found.failures["profile"]


def test_with_no_degrees_of_freedom_there_is_no_standard_error():
    save("data.csv", t=[1, 2], y=[1, 3])
    found = audit(LINE + ESTIMATED)
    assert set(found.results["fit"]["standard_error"].values()) == {None}
    assert "profile" in found.failures


@pytest.mark.parametrize(
    ("y", "noise", "kind"),
    [
        (noisy(T, 1), "noise y ~ normal(0.3)", "size"),
        (noisy(T, 1), "noise y ~ normal(5)", "size"),
        (noisy(T + np.sin(T), 0.2), ESTIMATED, "serial"),
        (noisy(T + np.arange(40) % 4, 0.2), f"covariate batch | {ESTIMATED}", "means"),
    ],
)
def test_each_way_of_contradicting_the_noise_is_noticed(y, noise, kind):
    save("data.csv", t=T, y=y, batch=np.arange(40) % 4)
    fit = audit(LINE + noise, "fisher").fit
    assert not fit.adequate
    assert kind in [check.kind for check in fit.checks if not check.passes]


@pytest.mark.parametrize("noise", ["noise y ~ normal(1)", ESTIMATED])
def test_the_checks_have_uniform_p_values_under_a_right_model(noise):
    found = []
    for seed in range(150):
        save("data.csv", t=T, y=noisy(T, 1, seed), batch=np.arange(40) % 4)
        checks = audit(f"{LINE} covariate batch | {noise}", "fit(starts = 1)").fit.checks
        found.append([check.p_value for check in checks])
    assert len(found[0]) >= 2
    assert all(stats.kstest(column, "uniform").pvalue > 0.01 for column in np.transpose(found))


def test_a_pde_fit_matches_an_independent_one():
    hours, places, densities = np.loadtxt(SPECS / "wound_healing.csv", delimiter=",", skiprows=1).T
    truth = np.array([900, 0.05, 1800])

    def misses(factors):
        points = np.unique(places), np.unique(hours)
        solved = references.fisher_kpp(*factors * truth, lambda x: 700.0 * (abs(x - 1000) > 400), 2000, *points, 200)
        return solved.T.ravel() - densities

    exact = optimize.least_squares(misses, np.ones(3), diff_step=1e-4).x * truth
    found = pinnrl.compile(SPECS / "wound_healing.pid", analyze="fisher")
    assert list(found.point.values())[:3] == pytest.approx(exact, rel=5e-4)
    assert found.fit.adequate


def test_a_time_counted_from_a_distant_origin_is_searched_on_its_own_scale():
    save("data.csv", t=1.7e9 + 10 * T, y=noisy(np.exp(-((T - 3) ** 2)), 0.05))
    text = "time t | parameter t0 = 1700000080 | parameter w = 8 in (0, inf) | noise y ~ normal(0.05)"
    found = audit(text + ' | sensor y = exp(-((t - t0)/w)^2) from "data.csv"', "fisher")
    assert found.point["t0"] - 1.7e9 == pytest.approx(30, abs=1)
