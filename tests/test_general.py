"""The general solver, against closed forms. Each spec is also run with its `solution`, which needs no solver."""

import numpy as np
import pytest
import sympy as sp
from conftest import audit
from scipy import special

from pinnrl.model.general import General

NOISE = "noise y ~ normal(0.01)"
LINE = "time t in [0, 1] | space x in [0, 1] | state u"
PROBES = "sensor y = u at x = [0.2, 0.55], t = [0.3, 1]"
ODE = "time t in [0, 4] | state u"
J0 = float(special.jn_zeros(0, 1)[0])

# What both share; what only the solved one has; the closed form.
CASES = {
    "wave": (
        f"{LINE} | parameter c = 1.3 | {PROBES}",
        "equation u_tt = c^2*u_xx | initial u = sin(pi*x) | initial u_t = 0 | boundary u = 0 at x = [0, 1]",
        "solution u = cos(c*pi*t)*sin(pi*x)",
    ),
    "fourth order": (
        f"{LINE} | parameter k = 0.02 | {PROBES}",
        "equation u_t = -k*u_xxxx | initial u = cos(pi*x) | boundary u_x = 0 at x = [0, 1] | "
        "boundary u_xxx = 0 at x = [0, 1]",
        "solution u = exp(-k*pi^4*t)*cos(pi*x)",
    ),
    "dispersion on a ring": (
        f"{LINE} | parameter b = 0.01 | parameter v = -0.4 | {PROBES}",
        "equation u_t + v*u_x + b*u_xxx = 0 | initial u = sin(2*pi*x) | boundary periodic x",
        "solution u = sin(2*pi*(x - v*t) + 8*pi^3*b*t)",
    ),
    "advection to the left": (
        f"{LINE} | parameter v = 0.7 | {PROBES}",
        "equation u_t = v*u_x | initial u = sin(3*x) | boundary u = sin(3*(1 + v*t)) at x = 1",
        "solution u = sin(3*(x + v*t))",
    ),
    "a mixed derivative": (
        f"{LINE} | parameter a = 0.3 | {PROBES}",
        "equation u_t - a*u_xxt = u_xx | initial u = sin(pi*x) | boundary u = 0 at x = [0, 1]",
        "solution u = exp(-pi^2*t/(1 + a*pi^2))*sin(pi*x)",
    ),
    "a cylinder and its mean": (
        "time t in [0, 1] | space r in [0, 1] cylindrical | state u | parameter D = 0.2"
        " | sensor y = mean(u, r, 0, 1) + value(u, r = 0) at t = [0.3, 1]",
        f"equation u_t = D*laplacian(u) | initial u = besselj(0, {J0}*r) | boundary u = 0 at r = 1",
        f"solution u = exp(-D*{J0}^2*t)*besselj(0, {J0}*r)",
    ),
    "an end and a sensor that move": (
        "time t in [0, 1] | space x in [0, L] | state u | parameter L = 2 | parameter s = 0.4"
        " | sensor y = x*u_x + u at x = [s, 1, 0.9*L], t = [0.3, 1]",
        "equation u_t = u_xx | initial u = sin(pi*x/L) | boundary u = 0 at x = [0, L]",
        "solution u = exp(-pi^2*t/L^2)*sin(pi*x/L)",
    ),
    "a steady wall with an interface that moves": (
        "space x in [0, 1] | state u | parameter k = 3 | parameter d = 0.4 | sensor y = u at x = [0.2, 0.7]",
        "equation diff((if x < d then k else 1)*u_x, x) = 0 | boundary u = 0 at x = 0 | boundary u_x = 1 at x = 1",
        "solution u = if x < d then x/k else d/k + x - d",
    ),
    "a steady nonlinear end": (
        "space x in [0, 1] | state u | parameter q = 5 | sensor y = u at x = [0.2, 0.7]",
        "equation u_xx = 0 | boundary u_x = -q at x = 0 | boundary -u_x = u^4 at x = 1",
        "solution u = q^0.25 + q*(1 - x)",
    ),
    "a plate": (
        f"{LINE} | space z in [0, 2] | parameter a = 0.1 | parameter b = 0.3 | {PROBES}, z = 0.6",
        "equation u_t = a*u_xx + b*u_zz | initial u = sin(pi*x)*cos(pi*z) | boundary u = 0 at x = [0, 1] | "
        "boundary periodic z",
        "solution u = exp(-(a + b)*pi^2*t)*sin(pi*x)*cos(pi*z)",
    ),
    "a membrane": (
        f"{LINE} | space z in [0, 1] | parameter c = 0.5 | {PROBES}, z = 0.6",
        "equation u_tt = c^2*laplacian(u) | initial u = sin(pi*x)*sin(pi*z) | initial u_t = 0"
        " | boundary u = 0 at x = [0, 1] | boundary u = 0 at z = [0, 1]",
        "solution u = cos(sqrt(2)*c*pi*t)*sin(pi*x)*sin(pi*z)",
    ),
    "a steady cube": (
        "space x in [0, 1] | space w in [0, 1] | space z in [0, 1] | state u | parameter k = 1.5"
        " | sensor y = u at x = [0.2, 0.7], w = 0.3, z = 0.6",
        "equation laplacian(u) = k^2*u | boundary u_x = k*u at x = 0 | boundary u = exp(k) at x = 1"
        " | boundary u_w = 0 at w = [0, 1] | boundary u_z = 0 at z = [0, 1]",
        "solution u = exp(k*x)",
    ),
    "a tank fed through a wall": (
        f"{LINE}, c(t) | parameter D = 0.1 | sensor y = c at t = [0.3, 1]",
        "equation u_t = D*u_xx | equation c' = -D*value(u_x, x = 1) | initial u = sin(pi*x) | initial c = 0"
        " | boundary u = 0 at x = [0, 1]",
        "solution u = exp(-D*pi^2*t)*sin(pi*x) | solution c = (1 - exp(-D*pi^2*t))/pi",
    ),
    "an algebraic equation": (
        f"{ODE}, v | parameter k = 0.6 | sensor y = u + v at t = [0, 1, 4]",
        "equation u' = -k*v^3 | equation v^3 = u | initial u = 8",
        "solution u = 8*exp(-k*t) | solution v = 2*exp(-k*t/3)",
    ),
    "a system of first order": (
        f"{LINE} | state v | parameter c = 0.8 | {PROBES}",
        "equation u_t = c*v_x | equation v_t = c*u_x | initial u = sin(2*pi*x) | initial v = 0 | boundary periodic x",
        "solution u = sin(2*pi*x)*cos(2*pi*c*t) | solution v = cos(2*pi*x)*sin(2*pi*c*t)",
    ),
    "a switch time": (
        f"{ODE} | parameter k = 0.6 | parameter s = 1.2 | sensor y = u at t = [1, 2, 4]",
        "state w | equation u' = (if t > s then 1 else 0) - w | equation w = k*u | initial u = 0",
        "solution u = if t > s then (1 - exp(-k*(t - s)))/k else 0",
    ),
    "a threshold": (
        f"{ODE} | parameter a = 1.5 | parameter b = 3 | sensor y = u at t = [1, 2, 4]",
        "equation u' = if u < a then 1 else b | initial u = 0",
        "solution u = if t < a then t else a + b*(t - a)",
    ),
    "jumps, one at an observation and one that moves": (
        f"{ODE} | parameter k = 0.6 | parameter s = 2.5 | parameter f = 0.5 | sensor y = u at t = [0, 1, 2, 4]",
        "state w | equation u' = -w | equation w = k*u | initial u = 1 | jump u = u + 1 at t = [0, 2]"
        " | jump u = f*u + 1 at t = s",
        "solution u = (2*exp(-k*t) + (if t >= 2 then exp(-k*(t - 2)) else 0))*(if t > s then f else 1)"
        " + (if t > s then exp(-k*(t - s)) else 0)",
    ),
    "a steady start": (
        f"{ODE} | covariate d | parameter k = 0.6 | parameter b = 2 | sensor y = u at d = [1, 3], t = [0, 1, 4]",
        "state w | equation u' = b + d - w | equation w = k*u | initial u = 0 | initial steady at d = d/2",
        "solution u = (b + d - d/2*exp(-k*t))/k",
    ),
    "many knots": (
        "space x in [0, 1] | state u | parameter f(x) = 1 + x^2 knots 17 | sensor y = u at x = linspace(0.03, 1, 20)",
        "equation u_x = diff(f, x) | boundary u = f(0) at x = 0",
        "solution u = f",
    ),
    "an unknown function": (
        "space x in [0, 1] | state u | parameter f(x) = 1 + x^2 knots 2 | sensor y = u at x = [0.2, 0.7]",
        "equation u_x = f | boundary u = 0 at x = 0",
        "solution u = f(0)*x + (f(1) - f(0))*x^2/2",
    ),
}


def assert_agrees(solved, exact):
    """The reported error must bound the true one, column by column."""
    assert isinstance(solved.sensitivity.study.problem.evolution, General)
    found, truth = solved.sensitivity.jacobian["y"], exact.sensitivity.jacobian["y"]
    errors = np.linalg.norm(found - truth, axis=0) / np.linalg.norm(truth, axis=0)
    assert errors.max() <= max(solved.results["accuracy"]["relative_error"], 1e-7) <= 1e-3
    assert solved.results["prediction"]["y"] == pytest.approx(exact.results["prediction"]["y"], rel=2e-4, abs=2e-5)


@pytest.mark.parametrize(("shared", "equations", "solution"), CASES.values(), ids=CASES.keys())
def test_values_and_sensitivities_are_those_of_the_closed_form(shared, equations, solution):
    assert_agrees(*(audit(f"{shared} | {part} | {NOISE}", "sensitivity") for part in (equations, solution)))


def manufactured(seed):
    """A random operator, geometry and set of conditions, with the source that makes a chosen function the solution."""
    random = np.random.default_rng(seed)
    t, a, b = sp.symbols("t a b")
    axes = sp.symbols("x z")[: random.choice([1, 1, 2])]
    x, weights = axes[0], [sp.Rational(int(n), 10) for n in random.integers(5, 25, 4)]
    time_order, order = random.choice([0, 1, 1, 2]), 4 if len(axes) == 1 and random.random() < 0.3 else 2
    curvature = random.choice([0, 0, 1, 2]) if order == 2 else 0
    truth = sp.exp(-a * t * min(time_order, 1)) * sp.cos(weights[0] * b * x + sum(axes[1:]) * weights[1]) + a * x**2 + 2

    def jet(*along):
        return sp.Symbol("u" + "_" * bool(along) + "".join(map(str, along)))

    operator = (
        -jet(x, x, x, x) / 10 if order == 4 else jet(x, x) + curvature * jet(x) / x + sum(jet(z, z) for z in axes[1:])
    )
    operator = a * operator * (1 + x * int(random.random() < 0.4)) - jet() ** random.choice([1, 3]) / 4
    operator -= jet(*[t] * time_order) if time_order else b * jet(x)
    values = {
        s: truth.diff(*map(sp.Symbol, s.name[2:])) if "_" in s.name else truth
        for s in operator.free_symbols
        if s.name[0] == "u"
    }
    lines = ["time t in [0, 1]"] * bool(time_order) + [f"equation {operator} = {operator.xreplace(values)}"]
    lines += (f"initial {jet(*[t] * k)} = {truth.diff(t, k).subs(t, 0)}" for k in range(time_order))
    for axis in axes:
        geometry = ["", "cylindrical", "spherical"][curvature if axis == x else 0]
        lines.append(f"space {axis} in [0.5, 1.5] {geometry}")
        for end, outward in ((0.5, -1), (1.5, 1)):
            slope = truth.diff(axis)
            kinds = [f"u = {truth}", f"u_{axis} + {outward}*b*u = {slope + outward * b * truth}"]
            kinds.append(f"u_{axis} + {outward}*u^3 = {slope + outward * truth**3}")
            chosen = [kinds[0], f"u_x = {slope}"] if order == 4 else [random.choice(kinds)]
            lines += (f"boundary {condition} at {axis} = {end}" for condition in chosen)
    places = ", ".join([*(f"{axis} = [0.7, 1.2]" for axis in axes), *["t = [0.4, 1]"] * bool(time_order)])
    lines += [
        "state u",
        f"parameter a = {weights[2]}",
        f"parameter b = {weights[3]}",
        f"sensor y = u at {places}",
        NOISE,
    ]
    return "\n".join(lines), f"solution u = {truth}"


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))])
def test_the_reported_error_bounds_the_true_one_on_manufactured_solutions(seed):
    text, solution = manufactured(seed)
    # Only the general solver takes `value`, so this sends every model to it.
    solved = audit(text.replace("state u", "state u\nquantity inner = value(u, x = 1) " + _at(text)), "sensitivity")
    assert_agrees(solved, audit(f"{text}\n{solution}", "sensitivity"))


def _at(text):
    others = [f"{axis} = 1" for axis in ("z", "t") if f" {axis} in" in text]
    return f"at {', '.join(others)}" if others else ""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "space x in [0, 1] | state u | equation u_xx = k*cos(pi*x) | boundary u_x = 0 at x = [0, 1]",
            "no single one",
        ),
        ("space x in [0, 1] | state u | equation u_xx = -5*k*exp(u) | boundary u = 0 at x = [0, 1]", "no solution"),
        (f"{LINE} | equation u_t = k*u^2 | initial u = 2 + x | boundary periodic x", "t = 0.33"),
        (f"{LINE} | equation u_t = -k*u_xx/1000 | initial u = sin(2*pi*x) | boundary periodic x", "ill-posed"),
        (f"{LINE} | equation u_t + k*u_x/100 = 0 | initial u = 1 - x | boundary u = 0 at x = 1", "where it enters"),
        (f"{LINE} | equation u_t = k | initial u = 0 | initial steady", "no steady state"),
    ],
)
def test_a_problem_without_one_solution_gives_no_numbers(text, cause):
    times = ", t = 1" * text.startswith("time")
    failures = audit(f"{text} | parameter k = 1 | sensor y = u at x = 0.3{times} | {NOISE}", "fisher").failures
    assert cause in failures["fisher"]


def test_an_integral_of_a_formula_has_its_limits_sensitivities():
    shared = f"time t | parameter a = 0.7 | parameter b = 2 | {NOISE} | sensor y ="
    found = audit(f"{shared} integral(exp(-b*s)/s, s, a*t, inf) at t = [0.1, 1]", "sensitivity")
    exact = audit(f"{shared} expint1(a*b*t) at t = [0.1, 1]", "sensitivity")
    assert found.sensitivity.jacobian["y"] == pytest.approx(exact.sensitivity.jacobian["y"], rel=1e-8)


def test_per_gives_each_value_its_own_parameter():
    text = "covariate g | parameter m = 1 per g | sensor y = m at g = [3, 1, 3, 3, 3]"
    assert audit(f"{text} | {NOISE}", "fisher").fisher.sd == pytest.approx({"m[1]": 0.01, "m[3]": 0.005})


def test_a_function_with_many_knots_is_straight_between_them():
    knots, places = np.linspace(0, 1, 30), np.linspace(0, 1, 47)
    text = "space x in [0, 1] | parameter f(x) = exp(x) knots 30 | sensor y = f^2 at x = linspace(0, 1, 47)"
    found, hats = audit(f"{text} | {NOISE}", "sensitivity"), np.array([np.interp(places, knots, h) for h in np.eye(30)])
    assert found.sensitivity.jacobian["y"] == pytest.approx((2 * np.exp(knots) @ hats * hats).T, abs=1e-10)


def test_integrals_inside_functions_keep_their_own_variables():
    text = "parameter k = 1 | let f(a) = integral(a*s, s, 0, 1) | let g(b) = integral(b*f(s), s, 0, 1)"
    found = audit(f"{text} | sensor y = g(k) | {NOISE}", "sensitivity")
    assert found.results["prediction"]["y"] == pytest.approx([1 / 4])


@pytest.mark.parametrize(
    "lines",
    [
        "parameter k = 2 | let probe(c) = value(u, x = c) | sensor y = probe(0.5) + 0*n at n = 1",
        "parameter k = 2 per n | let total = integral(k*u, x, 0, 1) | sensor y = total*3/4 at n = 1",
    ],
)
def test_a_let_may_gather_a_state(lines):
    text = f"space x in [0, 1] | covariate n | state u | equation -u_xx = k | boundary u = 0 at x = [0, 1] | {lines}"
    assert audit(f"{text} | {NOISE}", "sensitivity").results["prediction"]["y"] == pytest.approx([1 / 4])


@pytest.mark.parametrize("seed", range(2))
def test_a_function_of_many_knots_agrees_with_few_on_a_straight_line(seed):
    text = (
        "time t in [0, 1] | space x in [0, 1] | parameter k(x) = 1 + x knots {} | state u | initial u = sin(pi*x)"
        f" | equation u_t = diff(k*u_x, x){' - 0.1*mean(u, x, 0, 1)' * seed} | boundary u = 0 at x = [0, 1]"
        f" | sensor y = u at x = [0.3, 0.6], t = 0.1 | {NOISE}"
    )
    few, many = (audit(text.format(count), "sensitivity") for count in (2, 14))
    shares = np.linspace([1, 0], [0, 1], 14)
    assert many.predict(many.point) == pytest.approx(few.predict(few.point), rel=1e-3)
    assert many.predict.jacobian(many.point) @ shares == pytest.approx(few.predict.jacobian(few.point), rel=3e-3)
