"""Equations that are stepped in the eigenvectors of their operators."""

from unittest import mock

import numpy as np
import pytest
import sympy as sp
from conftest import SPECS, audit, checked
from test_general import NOISE, assert_agrees

from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.kernels.collocation.solver import GeneralSolver

SQUARE = "time t in [0, 1] | space x in [0, 1] | space z in [0, 1] | state u | parameter k = 1"
PROBES = f"sensor y = u at x = [0.3, 0.8], z = 0.6, t = [0.2, 1] | {NOISE}"
INSULATED = "boundary u_x = 0 at x = [0, 1] | boundary u_z = 0 at z = [0, 1]"


def only_in_modes(text):
    with mock.patch.object(GeneralSolver, "_alone", side_effect=AssertionError):
        return audit(text, "sensitivity")


def manufactured(seed):
    """One or two reacting fields in two or three dimensions, under conditions that vary in time and along the faces."""
    random = np.random.default_rng(seed)
    t, a, b = sp.symbols("t a b")
    axes, names = sp.symbols("x z w")[: random.choice([2, 2, 2, 3])], "uv"[: random.choice([1, 2])]
    states = sp.symbols(list(names))

    def weight():
        return sp.Rational(int(random.integers(5, 25)), 10)

    truths = {
        s: sp.exp(-a * t) * sp.cos(b * axes[0] + weight() * sum(axes[1:])) + a * t * axes[0] ** 2 + 2 for s in states
    }
    lines = ["time t in [0, 1]", f"state {', '.join(names)}", f"parameter a = {weight()}", f"parameter b = {weight()}"]
    lines += (f"space {axis} in [0.5, 1.5]" for axis in axes)
    for state, truth in truths.items():
        terms = {(t,): -random.choice([1, b]), (axes[0],): random.choice([0, b / 2, 1 / axes[0]])}
        terms |= {(axis, axis): random.choice([a, weight(), 1 + b * axis]) / 4 for axis in axes}
        reaction = -state * random.choice(states) / 4
        left = sum(factor * sp.Symbol(f"{state}_{''.join(map(str, along))}") for along, factor in terms.items())
        right = sum(factor * truth.diff(*along) for along, factor in terms.items()) + reaction.xreplace(truths)
        lines += [f"equation {left + reaction} = {right}", f"initial {state} = {truth.subs(t, 0)}"]
        for axis in axes:
            for end, outward in ((0.5, -1), (1.5, 1)):
                flux, loss = [(0, 1), (1, 0), (a, outward * b)][random.integers(3)]
                condition = f"{flux}*{state}_{axis} + {loss}*{state} = {flux * truth.diff(axis) + loss * truth}"
                lines.append(f"boundary {condition} at {axis} = {end}")
    places = ", ".join(f"{axis} = [0.5, 1.2]" for axis in axes)
    lines += [f"sensor y = {names[-1]} + {random.choice(['u', 'u_x', 'u_t'])} at {places}, t = [0.4, 1]", NOISE]
    return "\n".join(lines), "\n".join(f"solution {state} = {truth}" for state, truth in truths.items())


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))])
def test_the_reported_error_bounds_the_true_one_on_manufactured_solutions(seed):
    text, solution = manufactured(seed)
    assert_agrees(only_in_modes(text), audit(f"{text}\n{solution}", "sensitivity"))


@pytest.mark.parametrize(
    ("equations", "solution"),
    [
        (
            "equation u_t + k*u_x = u_zz/10 + u_xx/50 | initial u = sin(2*pi*x)*cos(pi*z) | boundary periodic x"
            " | boundary u_z = 0 at z = [0, 1]",
            "exp(-0.18*pi^2*t)*sin(2*pi*(x - k*t))*cos(pi*z)",
        ),
        (
            f"equation u_t = (u_zz - k*u_xxxx)/100 | initial u = cos(pi*x)*cos(pi*z) | {INSULATED}"
            " | boundary u_xxx = 0 at x = [0, 1]",
            "exp(-(pi^2 + k*pi^4)*t/100)*cos(pi*x)*cos(pi*z)",
        ),
        (
            f"equation u_t = laplacian(u) + (if t > 0.5 then k else 2*k^2) | initial u = 0 | {INSULATED}",
            "if t > 0.5 then k^2 + k*(t - 0.5) else 2*k^2*t",
        ),
    ],
    ids=["advection on a ring", "fourth order", "a switch"],
)
def test_values_and_sensitivities_are_those_of_the_closed_form(equations, solution):
    exact = audit(f"{SQUARE} | solution u = {solution} | {PROBES}", "sensitivity")
    assert_agrees(only_in_modes(f"{SQUARE} | {equations} | {PROBES}"), exact)


def test_a_member_gives_the_same_in_any_batch():
    model = StatisticalModel(checked((SPECS / "fisher_kpp_2d.pid").read_text(encoding="utf-8")))
    points = model.ranges.nominal * np.array([[1, 1, 1], [30, 4, 0.5], [0.1, 0.2, 3]])
    for point, values in zip(points, model.predict(points).values, strict=True):
        assert model.predict(point[None]).values[0] == pytest.approx(values, rel=1e-11)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        pytest.param("u_t = laplacian(u) + 4*k*u^2", "t = 0.25", marks=pytest.mark.slow),
        ("u_t = u_xx - k*u_zz/1000", "ill-posed"),
    ],
)
def test_a_problem_without_a_solution_gives_no_numbers(equation, cause):
    text = f"{SQUARE} | equation {equation} | initial u = 1 | {INSULATED} | {PROBES}"
    assert cause in audit(text, "fisher").failures["fisher"]


def test_a_scaled_operator_with_a_function_in_it_and_a_forced_boundary():
    text = (
        f"{SQUARE} | parameter c = 2 | equation u_t = k*(2 + tanh(x))*u_xx + k*u_zz - c*u | initial u = 0"
        f" | boundary u = t^2 at x = 0 | boundary u_x = 0 at x = 1 | boundary u_z = 0 at z = [0, 1] | {PROBES}"
    )
    found = only_in_modes(text)
    differences = [
        (found.predict(np.add([1, 2], step)) - found.predict(np.subtract([1, 2], step))) / 0.02
        for step in 0.01 * np.eye(2)
    ]
    assert found.predict.jacobian([1, 2]) == pytest.approx(np.transpose(differences), rel=0.01, abs=1e-5)
