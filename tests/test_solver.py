"""The solver against closed forms, manufactured solutions and independent solvers."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import references
import sympy as sp
from conftest import HEAT, SPECS, audit, checked, save
from scipy import special

import pinnrl
from pinnrl.kernels.prediction import Predictor
from pinnrl.kernels.resolution import Resolution

X, T = (grid.ravel() for grid in np.meshgrid([0.25, 0.5, 0.75], np.linspace(0.1, 1, 10), indexing="ij"))


def heat(alpha):
    return np.exp(-alpha * np.pi**2 * T) * np.sin(np.pi * X)


def solved(text, **options):
    """The predictions and Jacobian of all sensors, and the reported error."""
    results = audit(text, "sensitivity", **options).results
    assert not results["failures"]
    values, jacobian = (
        np.concatenate(list(part.values())) for part in (results["prediction"], results["sensitivity"]["jacobian"])
    )
    return values, jacobian, results["accuracy"]["relative_error"]


def column_error(jacobian, exact):
    return (np.linalg.norm(jacobian - exact, axis=0) / np.linalg.norm(exact, axis=0)).max()


def test_finite_differences_automatic_differentiation_and_the_closed_form_agree():
    exact = (-(np.pi**2) * T * heat(0.1))[:, None]
    predict = audit(HEAT, "fisher", tolerance=1e-8).predict
    with jax.enable_x64(True):
        automatic = jax.jacfwd(predict)(jax.numpy.array([0.1]))
    symbolic = solved(HEAT + "solution u = exp(-alpha*pi^2*t)*sin(pi*x)")[1]
    assert column_error(references.central_differences(predict.frozen(), [0.1], 1e-4), exact) < 1e-6
    assert column_error(np.asarray(automatic), exact) < 1e-8
    assert column_error(symbolic, exact) < 1e-14


def test_the_error_in_space_is_of_eighth_order():
    places = np.linspace(0, 1, 201)
    problem = checked(
        HEAT.replace("sin(pi*x)", "sin(5*pi*x)").replace(
            "[0.25, 0.5, 0.75], t = linspace(0.1, 1, 10)", "linspace(0, 1, 201), t = 0.05"
        )
    )
    predictor, errors = Predictor(problem, problem.sensors), []
    for elements in (4, 8, 16):
        values = predictor(
            problem.nominal[None], Resolution(np.linspace(0, 1, elements + 1), np.array([0.0, 1]), 1e-11)
        ).values
        errors.append(np.linalg.norm(values[0] - np.exp(-0.1 * 25 * np.pi**2 * 0.05) * np.sin(5 * np.pi * places)))
    assert np.log2(errors[1] / errors[2]) == pytest.approx(8, abs=0.5)
    assert errors[0] > 100 * errors[1]


@pytest.mark.parametrize(
    ("text", "exact", "order"),
    [
        (
            HEAT.replace("= 0.1 in", "= 1 in").replace("linspace(0.1, 1, 10)", "1"),
            np.exp(-(np.pi**2)) * np.sin(np.pi / 4),
            5,
        ),
        (
            "time t | parameter w = 40 | state y | equation y'' = -w^2*y | initial y = 1 | initial y' = 0"
            " | sensor s = y at t = 1 | noise s ~ normal(1)",
            np.cos(40),
            9,
        ),
    ],
)
def test_the_error_in_time_has_the_order_of_radau_iia(text, exact, order):
    problem = checked(text)
    predictor, errors = Predictor(problem, problem.sensors), []
    for steps in (30, 60):  # so loose a tolerance leaves the stops to set the steps
        resolution = replace(predictor.coarsest(), stops=np.linspace(0, 1, steps + 1), tolerance=1e3)
        resolution = resolution.finer().finer() if resolution.elements else resolution
        errors.append(abs(predictor(problem.nominal[None], resolution).values[0, 0] - exact))
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.4)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_the_reported_error_bounds_the_true_one_on_manufactured_systems(seed):
    """Two nonlinear fields, with a random kind of condition at each end."""
    random = np.random.default_rng(seed)
    x, t, a, b = sp.symbols("x t a b")
    k = [sp.Rational(n, 10) for n in random.integers(5, 40, 4)]
    exact = {"u": 2 + sp.exp(-a * t) * sp.sin(3 * k[0] * x + b * t), "v": 2 + sp.tanh(4 * k[1] * (x - b * t / 2)) * a}
    u, v = exact.values()
    sources = {
        "u": (
            u.diff(t) - (a * (1 + u / 4) * u.diff(x)).diff(x) + k[2] * u.diff(x) + u * v,
            f"diff(a*(1 + u/4)*u_x, x) - {k[2]}*u_x - u*v",
        ),
        "v": (v.diff(t) - b * (1 + x) * v.diff(x, 2) - k[3] * (u - v), f"b*(1 + x)*v_xx + {k[3]}*(u - v)"),
    }
    lines = ["time t in [0, 1] | space x in [0, 1] | parameter a = 0.7 | parameter b = 1.3 | state u, v"]
    for name, field in exact.items():
        lines += [f"equation {name}_t = {sources[name][1]} + {sources[name][0]}", f"initial {name} = {field}"]
        for end, outward in ((0, -1), (1, 1)):
            value, slope = [(1, 0), (0, 1), (2, outward)][random.integers(3)]
            lines.append(
                f"boundary {value}*{name} + {slope}*{name}_x = {value * field + slope * field.diff(x)} at x = {end}"
            )
    lines.append("sensor y = u*v + u_x at x = [0.25, 0.5, 0.75], t = linspace(0.1, 1, 10) | noise y ~ normal(0.1)")
    values, jacobian, reported = solved(" | ".join(lines))
    measured = u * v + u.diff(x)
    truth = sp.lambdify((x, t, a, b), [measured, measured.diff(a), measured.diff(b)])(X, T, 0.7, 1.3)
    assert values == pytest.approx(truth[0], abs=2e-3)
    assert column_error(jacobian, np.column_stack(truth[1:])) <= reported <= 1e-3


def test_a_shock_against_cole_hopf():
    problem = checked(text := (SPECS / "burgers.pid").read_text())
    values, jacobian, reported = solved(text)

    def exact(point):
        return np.array(
            [references.cole_hopf(point[0], *p) for p in zip(*problem.sensors[0].coordinates.values(), strict=True)]
        )

    assert values == pytest.approx(exact(problem.nominal), abs=2e-4)
    assert column_error(jacobian, references.central_differences(exact, problem.nominal)) <= reported


def test_a_moving_front_against_the_travelling_wave():
    values, _, _ = solved(
        "time t | space x in [0, 1] | parameter nu = 0.003 | state u | equation u_t + u*u_x = nu*u_xx"
        " | initial u = 0.5 - 0.5*tanh((x - 0.2)/(4*nu)) | boundary u = 1 at x = 0 | boundary u = 0 at x = 1"
        " | sensor y = u at x = 0.6, t = [0.78, 0.8, 0.81] | noise y ~ normal(0.001)"
    )
    assert values == pytest.approx(0.5 - 0.5 * np.tanh((0.4 - np.array([0.78, 0.8, 0.81]) / 2) / 0.012), abs=2e-5)


def test_a_degenerate_front_against_barenblatt():
    values, _, _ = solved(
        "time t | space x in [-3, 3] | parameter D = 0.1 | state u | equation u_t = diff(D*u*u_x, x)"
        " | initial u = max(0, 1 - x^2) | boundary u = 0 at x = [-3, 3]"
        " | sensor y = u at x = [0, 0.9, 2], t = 4 | noise y ~ normal(0.01)"
    )
    width = (1 + 6 * 0.1 * 4) ** (1 / 3)
    assert values == pytest.approx(np.maximum(0, 1 - (np.array([0, 0.9, 2]) / width) ** 2) / width, abs=2e-4)


@pytest.mark.parametrize("condition", ["(if t < 1000 then cs else 0)", "cs*record"])
def test_steps_at_the_boundary_in_si_units_against_erfc(condition):
    Path("pulse.csv").write_text("t,record\n0,1\n1000,1\n1000,0\n")
    values, jacobian, reported = solved(
        'time t | space x in [0, 4e-4] | parameter D = 1e-13 | parameter cs = 2e25 | input record from "pulse.csv"'
        f" | state c | equation c_t = D*c_xx | initial c = 0 | boundary c = {condition} at x = 0"
        " | boundary c_x = 0 at x = 4e-4 | sensor y = c at x = 1e-5, t = [600, 1100, 3600] | noise y ~ normal(2e23)"
    )

    def exact(point):
        times = np.array([[600, 1100, 3600], [1e-9, 100, 2600]])
        return point[1] * np.subtract(*special.erfc(1e-5 / (2 * np.sqrt(point[0] * times))))

    assert values == pytest.approx(exact([1e-13, 2e25]), rel=1e-4)
    assert column_error(jacobian, references.central_differences(exact, [1e-13, 2e25])) <= reported


def test_a_measured_initial_profile_against_its_cosine_series():
    knots, heights = np.linspace(0, 1, 9), np.random.default_rng(0).random(9)
    save("start.csv", x=knots, u0=heights)
    values, _, _ = solved(
        HEAT.replace("sin(pi*x)", "u0").replace("u = 0 at", "u_x = 0 at") + 'input u0 from "start.csv"'
    )
    series = references.fisher_kpp(0.1, 0, 1, lambda x: np.interp(x, knots, heights), 1, X[::10], T[:10], cells=128)
    assert values == pytest.approx(series.ravel(), abs=1e-4)


def test_the_flux_is_continuous_between_layers():
    values, _, _ = solved(
        "time t | space x in [0, 1] | parameter k = 1 | state T"
        " | equation T_t = diff((if x < 0.4 then k else 0.2)*T_x, x)"
        " | initial T = 0 | boundary T = 1 at x = 0 | boundary T = 0 at x = 1"
        " | sensor y = T at x = [0.4, 0.7], t = 20 | noise y ~ normal(0.001)"
    )
    assert values == pytest.approx(np.array([3, 1.5]) / 3.4, abs=1e-5)


def test_a_pulse_that_is_narrow_in_space_and_time_is_not_missed():
    values, _, _ = solved(
        "time t | space x in [0, 1] | parameter q = 1000 | state u | initial u = 0 | boundary u_x = 0 at x = [0, 1]"
        " | equation u_t = 0.1*u_xx + q*exp(-((t - 43.21)/0.01)^2 - ((x - 0.3137)/0.002)^2)"
        " | sensor y = u at x = 0.9, t = 100 | noise y ~ normal(1e-4)"
    )
    assert values == pytest.approx(1000 * np.pi * 0.01 * 0.002, rel=1e-4)


def test_a_field_that_does_not_diffuse_needs_no_boundary_condition():
    values, _, _ = solved(
        "time t | space x in [0, 1] | parameter k = 2 | state c, s | equation c_t = 0.1*c_xx | equation s_t = k*c"
        " | initial c = sin(pi*x) | initial s = 0 | boundary c = 0 at x = [0, 1]"
        " | sensor y = s at x = [0.25, 0.5, 0.75], t = linspace(0.1, 1, 10) | noise y ~ normal(0.001)"
    )
    assert values == pytest.approx(2 * (np.sin(np.pi * X) - heat(0.1)) / (0.1 * np.pi**2), abs=1e-5)


def test_stiff_reactions_against_lsoda():
    values, jacobian, _ = solved((SPECS / "robertson.pid").read_text())

    def exact(rates):
        return references.robertson(rates, np.geomspace(1e-3, 1e4, 20)).ravel()

    assert values == pytest.approx(exact([0.04, 3e7, 1e4]), rel=1e-5, abs=1e-12)
    assert column_error(jacobian, references.central_differences(exact, [0.04, 3e7, 1e4], 1e-4)) < 1e-5


ODE = "time t | parameter k = 0.5 | noise y ~ normal(0.001) | {}"
TIMES = np.array([1.0, 3, 6])


@pytest.mark.parametrize(
    ("model", "exact"),
    [
        (
            "state p | equation p''' = k | initial p = 1 | initial p' = 0 | initial p'' = 2 | sensor y = p",
            lambda k: 1 + TIMES**2 + k * TIMES**3 / 6,
        ),
        ("state p | equation p' = -k*p | initial p = 1 | sensor y = p'", lambda k: -k * np.exp(-k * TIMES)),
        (
            (
                "state p, q | equation p' + q' = 0 | equation p' - q' = -2*k*p"
                " | initial p = 1 | initial q = 0 | sensor y = q"
            ),
            lambda k: 1 - np.exp(-k * TIMES),
        ),
        (
            "state h | equation h' = -k*sqrt(h) | initial h = 1 | sensor y = h",
            lambda k: np.maximum(1 - k * TIMES / 2, 0) ** 2,
        ),
        ("state s | equation s' = -k*t^(k - 1)*s | initial s = 1 | sensor y = s", lambda k: np.exp(-(TIMES**k))),
        (
            "state p | equation p' = (if abs(t - 2) < 1e-6 then 1e6*k else 0) | initial p = 0 | sensor y = p",
            lambda k: 2 * k * (TIMES > 2),
        ),
        (
            "state p | equation p' = (if sin(pi*t) > 0 then k else 0) | initial p = 0 | sensor y = p",
            lambda k: k * np.ceil(TIMES / 2),
        ),
        (
            "state p | equation p' = max(0, t - 4*k) | initial p = k | sensor y = p",
            lambda k: k + np.maximum(TIMES - 4 * k, 0) ** 2 / 2,
        ),
    ],
)
def test_odes_against_closed_forms(model, exact):
    values, jacobian, _ = solved(ODE.format(model) + " at t = [1, 3, 6]")
    assert values == pytest.approx(exact(0.5), abs=2e-5)
    assert column_error(jacobian, references.central_differences(lambda point: exact(point[0]), [0.5])) < 1e-4


@pytest.mark.parametrize(("axis", "frequency"), [("time t in [0, 1e9]", 1), ("time t", 16384)])
def test_a_square_wave_is_followed_however_long_the_axis_or_fast_the_wave(axis, frequency):
    wave = f"equation p' = (if sin(2*pi*{frequency}*t) > 0.5 then k else 0)"
    values, _, _ = solved(
        ODE.format(f"state p | {wave} | initial p = 0 | sensor y = p at t = 1").replace("time t", axis)
    )
    assert values == pytest.approx(0.5 / 3, rel=1e-9)


def test_each_value_of_a_covariate_is_an_experiment():
    values, _, _ = solved(
        ODE.format(
            "covariate c | state p | equation p' = -k*c*p | initial p = c | sensor y = p at t = [2, 1], c = [3, 1]"
        )
    )
    assert values == pytest.approx([c * np.exp(-0.5 * c * t) for t in (2, 1) for c in (3, 1)], rel=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            ODE.format("state p | equation p' = k*p^2 | initial p = 1 | sensor y = p at t = [1, 3]"),
            "t = 2, where the solution blows up",
        ),
        (HEAT.replace("alpha*u_xx", "alpha*(0.5 - t)*u_xx"), "ill-posed"),
        (ODE.format("sensor y = log(t - 4*k) at t = [1, 3]"), "`y` is undefined at t = 1"),
        (
            ODE.format(
                "state a, b, c | equation a' = 20*k*(b - a) | equation b' = a*(28 - c) - b | equation c' = a*b - 8/3*c"
            )
            + " | initial a = 1 | initial b = 1 | initial c = 1 | sensor y = a at t = 100",
            "above the tolerance",
        ),
    ],
)
def test_a_model_without_a_trustworthy_solution_gives_a_reason_and_no_numbers(text, words):
    results = audit(text, "fisher").results
    assert words in results["failures"]["fisher"]
    assert "fisher" not in results


def test_the_planned_invasion_against_a_cosine_series():
    found = pinnrl.compile(SPECS / "fisher_kpp.pid", analyze="fisher, profile")
    point = np.array([0.01, 1.5, 1])

    def exact(parameters):
        places, times = np.linspace(0.1, 0.9, 5), np.linspace(0.25, 4, 16)
        return references.fisher_kpp(
            *parameters, lambda x: 0.05 + 0.45 * np.exp(-((x / 0.2) ** 2)), 1, places, times, 32
        ).ravel()

    truth = exact(point)
    upper = references.profile_end(lambda p: (exact(p) - truth) / 0.05, point, 0, (0.014, 0.016), 3.841459)
    assert list(found.fisher.sd.values()) == pytest.approx(
        references.bounds(references.central_differences(exact, point, 1e-3), 0.05), rel=1e-4
    )
    assert found.profile.intervals["D"].upper == pytest.approx(upper, rel=1e-4)


def test_a_tabulated_function_of_the_state_and_a_delayed_record():
    save("table.csv", c=[-5, 0, 5], G=[-5, 0, 5])
    save("ramp.csv", t=[0, 10], v=[0, 10])
    inputs = 'input G(c) from "table.csv" | input v from "ramp.csv" | state p, q | initial p = 1 | initial q = 0'
    model = f"{inputs} | equation p' = -k*G(p) | equation q' = v(t - k) | sensor y = p + q at t = [1, 3, 6]"
    values, jacobian, _ = solved(ODE.format(model))
    assert values == pytest.approx(np.exp(-TIMES / 2) + (TIMES - 0.5) ** 2 / 2, abs=1e-5)
    assert jacobian[:, 0] == pytest.approx(-TIMES * np.exp(-TIMES / 2) - (TIMES - 0.5), abs=1e-4)


def test_a_root_of_a_negative_parameter_has_no_value():
    text = ODE.format("state p | equation p' = -sqrt(k - 1)*p | initial p = 1 | sensor y = p at t = 1")
    assert "undefined" in audit(text, "fisher").failures["fisher"]


@pytest.mark.slow
def test_more_elements_points_and_experiments_than_the_usual_kernel_holds():
    places = np.linspace(0, 1, 600)
    save("start.csv", x=places, u0=np.sin(np.pi * places))
    text = (
        HEAT.replace("sin(pi*x)", "u0").replace("alpha*u_xx", "c*alpha*u_xx")
        + 'input u0 from "start.csv" | covariate c'
    )
    values, _, _ = solved(text.replace("x = [0.25, 0.5, 0.75]", "c = [1, 2], x = linspace(0, 1, 200)"))
    c, x, t = (grid.ravel() for grid in np.meshgrid([1, 2], np.linspace(0, 1, 200), T[:10], indexing="ij"))
    assert values == pytest.approx(np.exp(-0.1 * c * np.pi**2 * t) * np.sin(np.pi * x), abs=1e-5)
