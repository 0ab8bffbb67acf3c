"""Each family against SciPy's distributions, and fits against general-purpose optimisers."""

from pathlib import Path

import numpy as np
import pytest
from conftest import audit, checked, refusal, save
from scipy import integrate, optimize, stats

import pinnrl
from pinnrl.inference.statistical_model import StatisticalModel

TIMES = np.linspace(0.25, 5, 20)
DECAY = "time t | parameter A = 40 in (0, inf) | parameter k = 0.6 in (0, inf)"
EXTRA = "parameter a = 0.3 in (0, inf) | parameter b = 4 in (0, inf)"
PLANNED = "sensor y = A*exp(-k*t) at t = linspace(0.25, 5, 20)"
MEASURED = 'sensor y = A*exp(-k*t) from "y.csv"'
NOMINAL = np.array([40, 0.6, 0.3, 4])


def log_laplace(median, scale):
    return stats.loglaplace(1 / scale, scale=median)


FAMILIES = {
    "normal(a*y + b/4)": lambda m, a, b: stats.norm(m, a * m + b / 4),
    "lognormal(a + t/b/10)": lambda m, a, b: stats.lognorm(a + TIMES / b / 10, scale=m),
    "laplace(a*y + b/4)": lambda m, a, b: stats.laplace(m, a * m + b / 4),
    "log_laplace(a)": lambda m, a, b: log_laplace(m, a),
    "student(b, a*sqrt(y))": lambda m, a, b: stats.t(b, m, a * np.sqrt(m)),
    "student(30*b, a)": lambda m, a, b: stats.t(30 * b, m, a),
    "poisson": lambda m, a, b: stats.poisson(m),
    "negative_binomial(b + a*y)": lambda m, a, b: stats.nbinom(b + a * m, (b + a * m) / (b + a * m + m)),
    "negative_binomial(a)": lambda m, a, b: stats.nbinom(a, a / (a + m)),
    "negative_binomial(50*b)": lambda m, a, b: stats.nbinom(50 * b, 50 * b / (50 * b + m)),
    "binomial(30)": lambda m, a, b: stats.binom(30, m / 100),
}


def law(family, point):
    return FAMILIES[family](point[0] * np.exp(-point[1] * TIMES), *point[2:])


def log_density(family, point, data):
    found = law(family, point)
    return found.logpmf(data) if hasattr(found.dist, "logpmf") else found.logpdf(data)


def text(family, sensor):
    sensor = sensor.replace("A*", "A/100*") if family.startswith("binomial") else sensor
    return f"{DECAY} | {EXTRA} | {sensor} | noise y ~ {family}"


def outcomes(family):
    """Nodes and weights for an expectation at the nominal values, a column an observation."""
    truth = law(family, NOMINAL)
    if hasattr(truth.dist, "logpmf"):
        counts = np.arange(truth.isf(1e-13).max() + 1)[:, None]
        return counts, truth.pmf(counts)
    tails = np.exp(-np.exp(np.linspace(-12, 3.4, 1500)))[:, None] / 2
    weights = tails * -np.log(2 * tails) * np.ones(len(TIMES))
    return np.r_[truth.ppf(tails), truth.isf(tails)], np.r_[weights, weights] / (2 * weights.sum(0))


def slopes(function, point, step=1e-6):
    return np.array([(function(point + h) - function(point - h)) / (2 * h.sum()) for h in np.diag(step * point)])


def gradient(at):
    return 2 * at.root[0].T @ at.residual[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_information_is_the_variance_of_the_score(family):
    data, weights = outcomes(family)
    scores = slopes(lambda point: log_density(family, point, data), NOMINAL)
    root = StatisticalModel(checked(text(family, PLANNED))).linearise(NOMINAL[None]).root[0]
    expected = np.einsum("pko,qko,ko->pq", scores, scores, weights)
    sizes = np.sqrt(np.diag(expected)) + 1e-30
    assert root.T @ root / sizes / sizes[:, None] == pytest.approx(expected / sizes / sizes[:, None], abs=2e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_cost_without_data_is_twice_the_divergence(family):
    data, weights = outcomes(family)
    model, other = StatisticalModel(checked(text(family, PLANNED))), NOMINAL * [1.1, 0.9, 1.3, 0.7]
    divergence = np.sum(weights * (log_density(family, NOMINAL, data) - log_density(family, other, data)))
    assert np.diff(model.linearise(np.array([NOMINAL, other])).cost)[0] == pytest.approx(2 * divergence, rel=1e-4)
    expected = slopes(lambda point: model.linearise(point[None]).cost[0], other, 1e-4)
    assert gradient(model.linearise(other[None])) == pytest.approx(expected, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_likelihood_gradient_and_bars(family):
    truth = law(family, NOMINAL)
    data = truth.rvs(random_state=1)
    save("y.csv", t=TIMES, y=data)
    model = StatisticalModel(checked(text(family, MEASURED)))
    at = model.linearise(NOMINAL[None])
    scatter, unit = model.scatter(at, seed=0), 30 if family.startswith("binomial") else 1
    assert scatter.log_likelihood == pytest.approx(log_density(family, NOMINAL, data).sum(), rel=1e-10)
    expected = slopes(lambda point: -2 * log_density(family, point, data).sum(), NOMINAL)
    assert gradient(at) == pytest.approx(expected, rel=1e-3, abs=1e-5)
    assert scatter.upper * unit == pytest.approx(truth.ppf(stats.norm.cdf(1)))
    assert scatter.lower * unit == pytest.approx(truth.ppf(stats.norm.cdf(-1)))
    shares = stats.norm.cdf(scatter.scores)
    assert np.all((truth.cdf(data - 1e-9) - 1e-7 <= shares) & (shares <= truth.cdf(data) + 1e-7))


def correlated(point, times):
    mean = point[0] * np.exp(-point[1] * times)
    sd = point[2] * mean + 1
    return mean, sd * sd[:, None] * np.exp(-np.abs(times - times[:, None]) / point[3])


def test_correlation_in_time_is_that_of_the_full_matrix():
    family, times = "normal(a*y + 1, tau = b)", np.array([3.0, 0.1, 0.5, 0.6, 2.0, 4.5])
    planned = f"sensor y = A*exp(-k*t) at t = {times.tolist()} replicates 3"
    model, other = StatisticalModel(checked(text(family, planned))), NOMINAL * [1.1, 0.9, 1.3, 0.7]
    (mean, matrix), (other_mean, other_matrix) = correlated(NOMINAL, times), correlated(other, times)
    of_mean, inverse = slopes(lambda p: correlated(p, times)[0], NOMINAL), np.linalg.inv(matrix)
    of_matrix = inverse @ slopes(lambda p: correlated(p, times)[1], NOMINAL)
    root = model.linearise(NOMINAL[None]).root[0]
    expected = of_mean @ inverse @ of_mean.T + np.einsum("pij,qji->pq", of_matrix, of_matrix) / 2
    assert root.T @ root == pytest.approx(3 * expected, rel=1e-6)
    ratio, miss = np.linalg.solve(other_matrix, matrix), other_mean - mean
    twice = np.trace(ratio) - len(times) - np.linalg.slogdet(ratio)[1] + miss @ np.linalg.solve(other_matrix, miss)
    assert np.diff(model.linearise(np.array([NOMINAL, other])).cost)[0] == pytest.approx(3 * twice)
    expected = slopes(lambda point: model.linearise(point[None]).cost[0], other)
    assert gradient(model.linearise(other[None])) == pytest.approx(expected, rel=1e-5)

    truth = stats.multivariate_normal(mean, matrix)
    data = truth.rvs(2, random_state=0)  # the times recur, so these are two replicates
    save("y.csv", t=np.tile(times, 2), y=data.ravel())
    model = StatisticalModel(checked(text(family, MEASURED)))
    at = model.linearise(NOMINAL[None])
    assert model.scatter(at, 0).log_likelihood == pytest.approx(truth.logpdf(data).sum())
    expected = slopes(lambda p: -2 * stats.multivariate_normal(*correlated(p, times)).logpdf(data).sum(), NOMINAL)
    assert gradient(at) == pytest.approx(expected, rel=1e-5)


def test_one_covariance_over_two_sensors_gives_generalised_least_squares():
    matrix = 0.5 + np.diag(np.arange(1.0, 6))
    np.savetxt("sigma.csv", matrix, delimiter=",")
    data = np.array([1.0, 2.5, 2.8, 0.3, 1.9])
    save("u.csv", t=[1, 2, 3], u=data[:3])
    save("v.csv", t=[1, 2], v=data[3:])
    found = audit(
        'time t | parameter c = 1 | sensor u = c*t from "u.csv" | sensor v = c from "v.csv" | '
        'noise u, v ~ normal(covariance = "sigma.csv")',
        "fisher",
    )
    design = np.array([1.0, 2, 3, 1, 1])
    weights = np.linalg.solve(matrix, design)
    best = weights @ data / (weights @ design)
    assert (found.point["c"], found.fisher.sd["c"]) == pytest.approx((best, (weights @ design) ** -0.5))
    assert found.fit.neg_log_likelihood == pytest.approx(-stats.multivariate_normal(best * design, matrix).logpdf(data))


def least_absolute(design, data):
    count = len(data)
    found = optimize.linprog(
        np.r_[np.zeros(design.shape[1]), np.ones(2 * count)],
        A_eq=np.c_[design, np.eye(count), -np.eye(count)],
        b_eq=data,
        bounds=[(None, None)] * design.shape[1] + [(0, None)] * 2 * count,
    )
    return found.x[: design.shape[1]], found.fun


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_a_laplace_fit_and_its_profile_are_those_of_linear_programming(seed):
    times = np.linspace(0, 2, 25 + 40 * seed)
    design = times[:, None] ** np.arange(3)
    data = design @ [1, -2, 0.5] + np.random.default_rng(seed).laplace(0, 0.2, len(times))
    save("y.csv", t=times, y=data)
    found = audit(
        "time t | parameter a = 5 | parameter b = 1 | parameter c = 1 | "
        'sensor y = a + b*t + c*t^2 from "y.csv" | noise y ~ laplace(0.2)',
        "fit(starts = 4), profile",
    )
    best, least = least_absolute(design, data)
    assert found.fit.neg_log_likelihood == pytest.approx(least / 0.2 + len(times) * np.log(0.4), abs=1e-3)
    assert list(found.point.values()) == pytest.approx(best, abs=2e-3)
    for end in (found.profile.intervals["c"].lower, found.profile.intervals["c"].upper):
        drop = 2 * (least_absolute(design[:, :2], data - end * design[:, 2])[1] - least) / 0.2
        assert drop == pytest.approx(3.841, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_fit_and_profile_agree_with_the_simplex_method(family):
    data = law(family, NOMINAL).rvs(random_state=3)
    save("y.csv", t=TIMES, y=data)
    fixed = text(family, MEASURED).replace("parameter b = 4 in (0, inf)", "let b = 4").replace("A = 40", "A = 9")
    found = audit(fixed, "profile")

    def least(start, build):
        def cost(logs):
            return -np.nan_to_num(log_density(family, build(np.exp(logs)), data).sum(), nan=-1e9)

        for _ in range(3):
            start = np.exp(optimize.minimize(cost, np.log(start), method="Nelder-Mead", tol=1e-8).x)
        return cost(np.log(start))

    best = least(NOMINAL[:3], lambda p: np.r_[p, 4])
    assert found.fit.neg_log_likelihood == pytest.approx(best, abs=2e-3)
    assert found.fit.adequate
    upper = found.profile.intervals["k"].upper
    drop = 2 * (least(NOMINAL[[0, 2]], lambda p: np.array([p[0], upper, p[1], 4])) - best)
    assert drop == pytest.approx(found.profile.threshold, abs=0.06)


@pytest.mark.parametrize(("sign", "stated"), [(True, "negative_binomial(2)"), (False, "poisson")])
def test_overdispersed_counts_contradict_poisson_noise(sign, stated):
    times = np.linspace(0, 8, 200)
    save("y.csv", t=times, y=stats.nbinom(2, 2 / (2 + 40 * np.exp(-0.6 * times))).rvs(random_state=0))
    assert audit(f"{DECAY} | {MEASURED} | noise y ~ {stated}", "fit(starts = 3)").fit.adequate is sign


@pytest.mark.slow
@pytest.mark.parametrize("family", ["laplace(a*y + b/4)", "student(b, a*sqrt(y))", "poisson", "binomial(30)"])
def test_the_checks_keep_their_level(family):
    known = text(family, MEASURED).replace(EXTRA, "let a = 0.3 | let b = 4")
    p_values = []
    for seed in range(60):
        save("y.csv", t=TIMES, y=law(family, NOMINAL).rvs(random_state=seed))
        p_values += [check.p_value for check in audit(known, "fit(starts = 1)", seed=seed).fit.checks]
    assert 0.03 < np.mean(np.array(p_values) < 0.1) < 0.18


def test_a_count_that_starts_at_zero():
    found = audit("time t | parameter r = 3 | sensor y = r*t at t = [0, 1, 2] | noise y ~ poisson", "fisher")
    assert found.fisher.sd["r"] == pytest.approx(1)
    assert not found.findings


def test_an_outcome_that_never_occurs_has_an_interval_but_no_standard_error():
    spec = "parameter p = 0 in [0, 1] | sample y ~ (if k == 1 then p else 1 - p) over k = [0, 1] size 30"
    found = audit(spec, "profile")
    assert found.profile.intervals["p"].upper == pytest.approx(-np.expm1(-3.841459 / 60), rel=1e-3)
    assert "No standard error describes `p`" in [finding.title for finding in found.findings]


def test_noise_moves_with_its_sensor():
    spec = "space x in [0, 1] | parameter p = 0.5 in (0, 1) | sensor y = x at x = p | noise y ~ normal(x)"
    assert audit(spec, "fisher").fisher.matrix[0, 0] == pytest.approx(3 / 0.5**2)


def test_a_prior_is_one_more_observation():
    save("y.csv", y=[1.0, 1.4, 0.9, 1.1])
    found = audit(
        'parameter a = 1 | parameter b = 1 | prior b ~ normal(2, 0.1) | sensor y = a - b from "y.csv" | '
        "noise y ~ normal(0.2) | quantity gap = a - b",
        "structural, fisher, profile",
    )
    assert found.point == pytest.approx({"a": 3.1, "b": 2, "gap": 1.1})
    assert found.fisher.sd == pytest.approx({"a": np.hypot(0.1, 0.1), "b": 0.1, "gap": 0.1})
    assert found.fisher.sd_without_priors == pytest.approx({"a": np.inf, "b": np.inf, "gap": 0.1})
    assert found.profile.intervals["b"].upper == pytest.approx(2.196, abs=1e-3)
    assert found.structural.verdict["a"] == "non"
    titles = [finding.title for finding in found.findings]
    assert "Only a prior bounds `a` and `b`" in titles
    assert not any("contradict" in title for title in titles)


def test_a_prior_that_the_data_refute_makes_the_fit_inadequate():
    save("y.csv", y=[1.0, 1.4, 0.9, 1.1])
    spec = 'parameter a = 1 | prior a ~ normal(2, 0.1) | sensor y = a from "y.csv" | noise y ~ normal(0.2)'
    (check,) = [check for check in audit(spec, "fisher").fit.checks if not check.passes]
    assert (check.kind, check.statistic) == ("prior", pytest.approx(0.9 / np.hypot(0.1, 0.1)))


def test_structural_sees_every_argument_of_the_noise():
    family = "normal(a, tau = b)"
    assert set(audit(text(family, PLANNED), "structural").structural.verdict.values()) == {"global"}
    alone = text(family, "covariate c | sensor y = A*c + k at c = [1, 2], t = 1")
    assert audit(alone, "structural").structural.verdict["b"] == "non"


def test_random_points_follow_the_seed():
    spec = "time t in [0, 2] | parameter a = 1 | sensor y = a*t at random 2000 | noise y ~ normal(1)"
    first, again, other = (audit(spec, "fisher", seed=seed).fisher.matrix[0, 0] for seed in (0, 0, 1))
    assert first == again != other
    assert [first, other] == pytest.approx([2000 * 4 / 3] * 2, rel=0.08)


@pytest.mark.parametrize("rate", [1e-3, 1, 1e7])
def test_a_record_of_a_fast_decay_on_a_long_axis(rate):
    spec = f"time t in [0, 1e3] | parameter k = {rate} in (0, inf) | sensor y = k*t*exp(-k*t) | noise y ~ normal(0.01)"
    expected = integrate.quad(lambda s: (s * (1 - s) * np.exp(-s)) ** 2, 0, min(1e3 * rate, 60))[0] / rate**3 / 1e-4
    assert audit(spec, "fisher").fisher.matrix[0, 0] == pytest.approx(expected, rel=1e-6)


def test_the_profile_of_a_record_with_a_switch():
    spec = "time t in [0, 3] | parameter k = 2 | sensor y = (if t > 1.234 then k else 0) | noise y ~ normal(0.5)"
    interval = audit(spec, "profile").profile.intervals["k"]
    assert interval.upper == pytest.approx(2 + 1.959964 * 0.5 / np.sqrt(3 - 1.234), rel=1e-5)


@pytest.mark.slow
def test_a_record_over_space_and_time():
    found = audit(
        "time t in [0, 50] | space x in [0, 1] | parameter alpha = 1 in (0, inf) | state u | "
        "equation u_t = alpha*u_xx | initial u = sin(pi*x) | boundary u = 0 at x = [0, 1] | sensor y = u | "
        "noise y ~ normal(0.001)",
        "fisher, profile",
    )
    assert found.fisher.matrix[0, 0] == pytest.approx(1e6 / (8 * np.pi**2), rel=2e-3)
    assert found.profile.intervals["alpha"].verdict == "bounded"


def test_a_narrow_pulse_in_a_long_record():
    spec = "time t in [0, 1000] | parameter m = 333.3 | sensor y = exp(-(t - m)^2/0.0002) | noise y ~ normal(1)"
    assert audit(spec, "fisher").fisher.matrix[0, 0] == pytest.approx(np.sqrt(np.pi) / 0.02, rel=1e-5)


def test_a_record_may_have_a_moving_kink_but_no_moving_jump():
    spec = "time t in [0, 3] | parameter a = 1.2 | sensor y = (if t > a then {} else 0) | noise y ~ normal(1)"
    assert audit(spec.format("t - a"), "fisher").fisher.matrix[0, 0] == pytest.approx(1.8)
    assert "jumps at t = 1.2" in audit(spec.format("t"), "fisher").failures["fisher"]


def test_a_record_with_infinite_information_gives_no_number():
    found = audit("time t in [0, 1] | parameter a = 1 | sensor y = a/sqrt(t) | noise y ~ normal(1)", "fisher")
    assert "cannot be integrated" in found.failures["fisher"]


BELL = "parameter m = 1 | parameter s = 2 in (0, inf) | sample z ~ exp(-(x - m)^2/(2*s^2))/(s*sqrt(2*pi))"


def test_a_density_without_data():
    found = audit(f"{BELL} over x in (-inf, inf) size 20", "fisher, profile")
    assert found.fisher.sd == pytest.approx({"m": 2 / np.sqrt(20), "s": 2 / np.sqrt(40)}, rel=1e-7)
    reach = 2 * np.sqrt(np.expm1(3.841459 / 20))
    assert found.profile.intervals["m"].upper == pytest.approx(1 + reach, rel=2e-3)


def test_a_density_fitted_to_draws():
    draws = np.random.default_rng(0).normal(50, 0.5, 300)
    save("z.csv", x=draws)
    found = audit(f'{BELL} over x in (-inf, inf) from "z.csv"'.replace("m = 1", "m = 45"), "fisher, sensitivity")
    assert found.point == pytest.approx({"m": draws.mean(), "s": draws.std()}, rel=1e-7)
    assert found.fisher.sd["s"] == pytest.approx(draws.std() / np.sqrt(600), rel=1e-6)
    assert found.fit.neg_log_likelihood == pytest.approx(-stats.norm(draws.mean(), draws.std()).logpdf(draws).sum())
    assert found.fit.adequate
    save("z.csv", x=np.random.default_rng(0).exponential(1, 300))
    assert not audit(f'{BELL} over x in (-inf, inf) from "z.csv"', "fisher").fit.adequate


def test_a_density_whose_end_moves_has_no_bound():
    spec = "parameter w = 2 in (0, inf) | sample z ~ (if x < w then 1/w else 0) over x in (0, inf) size 20"
    assert "moves a jump or an end" in audit(spec, "fisher").failures["fisher"]


def test_listed_outcomes_fitted_to_draws():
    mass = "choose(4, k)*p^k*(1 - p)^(4 - k)"
    spec = f'parameter p = 0.5 in [0, 1] | sample z ~ {mass} over k = [0, 1, 2, 3, 4] from "z.csv"'
    draws = np.random.default_rng(0).binomial(4, 0.2, 150)
    save("z.csv", k=draws)
    found, best = audit(spec, "fisher"), draws.mean() / 4
    assert (found.point["p"], found.fisher.sd["p"]) == pytest.approx((best, np.sqrt(best * (1 - best) / 600)))
    assert found.fit.neg_log_likelihood == pytest.approx(-stats.binom(4, best).logpmf(draws).sum())
    assert found.fit.adequate
    save("z.csv", k=[0, 4] * 40)
    assert not audit(spec, "fisher").fit.adequate


def test_a_prediction_outside_the_family_is_explained():
    found = audit("time t | parameter a = 1 | sensor y = a - t at t = [0, 2] | noise y ~ lognormal(0.1)", "fisher")
    with pytest.raises(pinnrl.Untrustworthy, match="`y` is not positive, as `lognormal` noise needs, at t = 2"):
        _ = found.fisher


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (f"{MEASURED} | noise y ~ poisson", "line 3, column `y`: `2.5` is not a count"),
        (f"{MEASURED} | noise y ~ lognormal(0.1)", "line 4, column `y`: `0` is not positive"),
        (f'{MEASURED} where "t" < 2 | noise y ~ binomial(2)', "the count 3 for `y`, t = 1 exceeds the 2 trials"),
        (f"{MEASURED} replicates 2 | noise y ~ normal(1)", "a file lists what was measured"),
        (f"{PLANNED} replicates 2.5 | noise y ~ normal(1)", "not a positive whole number"),
        (f"{PLANNED} replicates 1e9 | noise y ~ normal(1)", "more than 10,000,000"),
        (f"{PLANNED} | noise y ~ binomial(2.5)", "must be a positive whole number"),
        (f"{PLANNED} | noise y ~ binomial(A)", "number of trials of `y` cannot depend on the parameter"),
        (f"{PLANNED} | noise y ~ student(1)", "two arguments"),
        (f"{PLANNED} | noise y ~ student(-1, 1)", "degrees of freedom must be positive"),
        (f"{PLANNED} | noise y ~ poisson(3)", "takes no argument"),
        (f"{PLANNED} | noise y ~ laplace(1, tau = 2)", "only `normal` noise takes `tau`"),
        (f"{PLANNED} | noise y ~ normal(1, tau = t)", "correlation time of `y` cannot depend on the axis"),
        (f'{PLANNED} | noise y ~ normal(covariance = "good.csv")', "has 2 rows, but `y` has 20 points"),
        (f'{PLANNED} | noise y ~ normal(covariance = "bad.csv")', "not positive definite"),
        (f'{PLANNED} | noise y ~ normal(covariance = "y.csv")', "without a header"),
        (f"{PLANNED} | noise y ~ normal(1) | prior y ~ normal(1, 1)", "not a parameter"),
        (f"{PLANNED} | noise y ~ normal(1) | prior A ~ normal(1, 0)", "must be positive"),
        (f"{PLANNED} | noise y ~ normal(1) | prior A ~ uniform(1, 2)", "not a family of priors"),
        ("sensor y = A*t at random 5 | noise y ~ normal(1)", "need a finite range"),
        ("sensor y = A*t | noise y ~ normal(1)", "which has no end"),
        ("sensor y = A*t | noise y ~ poisson", "only `normal(sd)`"),
        ('sample z ~ 0.5 over n = [0, 3] from "y.csv" with n = "y"', "`2.5` is not among the outcomes"),
    ],
)
def test_refusals(lines, words):
    Path("y.csv").write_text("t,y\n1,3\n2,2.5\n3,0\n")
    Path("good.csv").write_text("1,0\n0,1\n")
    Path("bad.csv").write_text("1,2\n2,1\n")
    assert words in str(refusal(f"{DECAY} | {lines}"))
