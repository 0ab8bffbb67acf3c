"""Jumps, moving switches and steady starts of ODEs, in both solvers, against closed forms."""

import numpy as np
import pytest
from conftest import audit, checked

from pinnrl import hardware
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.general import General

SLOW = pytest.mark.slow
AXIS = "time t in [0, 4] | parameter k = 0.6 | noise y ~ normal(0.01)"
TIMES = "at t = [0, 0.3, 1, 2, 3.1, 4]"
# An algebraic equation sends a spec to the general solver.
SOLVERS = {"compiled": "", "general": " | state w | equation w = u"}


def since(time, shape="exp(-k*(t - {0}))"):
    return f"(if t >= {time} then {shape.format(f'({time})')} else 0)"


def filling(time):
    return since(time, "(1 - exp(-k*(t - {0})))/k")


CASES = {
    "a course of doses with a lag, each at an observation": (
        "parameter a = 0.1 | equation u' = -k*u | initial u = 0 | jump u = u + 1 at t = [0.2 + a, 0.9 + a, 3.9 + a]",
        " + ".join(since(f"{time} + a - 1e-13") for time in (0.2, 0.9, 3.9)),
    ),
    "two lags that are equal by chance": (
        "parameter a = 0.5 | parameter b = 0.5 | equation u' = -k*u | initial u = 0"
        " | jump u = u + 1 at t = a | jump u = u + 3 at t = b",
        f"{since('a')} + 3*{since('b')}",
    ),
    "two lags that are equal by chance, at observations": (
        "parameter a = 1 | parameter b = 1 | equation u' = -k*u | initial u = 0"
        " | jump u = u + 1 at t = [a, a + 3] | jump u = u + 3 at t = b",
        f"{since('a')} + {since('a + 3')} + 3*{since('b')}",
    ),
    "a fixed and a moving jump at one time": (
        "parameter a = 0.5 | equation u' = -k*u | initial u = 0 | jump u = u + 1 at t = a | jump u = u + 3 at t = 0.5",
        f"{since('a')} + 3*{since(0.5)}",
    ),
    "two switches that are equal by chance, beside a fixed one": (
        "parameter a = 0.5 | parameter b = 1 | initial u = 0 | equation u' = (if t > a then 1 else 0)"
        " + (if b < 2*t then 3 else 0) + (if t > 0.5 then 7 else 0) - k*u",
        f"{filling('a')} + 3*{filling('b/2')} + 7*{filling(0.5)}",
    ),
    "a switch at the start, and one before it": (
        "parameter a = 0 | parameter b = -1 | initial u = 0"
        " | equation u' = (if t > a then 1 else 0) + (if t > b then 3 else 0) - k*u",
        f"{filling('a')}*(if t > 0 then 1 else 0) + 3*{filling(0)}",
    ),
    "jumps at one time see the state before it": (
        "parameter a = 0.5 | state v | equation u' = -k*u | equation v' = -2*k*v | initial u = 1 | initial v = 2"
        " | jump v = u at t = a | jump u = t*v at t = a",
        "if t >= a then 2*a*exp(-2*k*a - k*(t - a)) else exp(-k*t)",
    ),
    "a time given twice counts twice": (
        "equation u' = -k*u | initial u = 1 | jump u = 2*u at t = [1, 1]",
        "exp(-k*t)*(if t >= 1 then 4 else 1)",
    ),
    "a kick to an oscillator": (
        "parameter a = 0.5 | equation u'' = -k^2*u | initial u = 0 | initial u' = 0 | jump u' = u' + 1 at t = a",
        since("a", "sin(k*(t - {0}))/k"),
    ),
    "a steady start that keeps a total, and then a jump": (
        "parameter a = 2 | state v | equation u' = k*(v - u) | equation v' = k*(u - v) | initial u = a | initial v = 0"
        " | initial steady | jump u = u + 1 at t = 0",
        "a/2 + (1 + exp(-2*k*t))/2",
    ),
    "a steady start that takes long": (
        "parameter a = 2 | equation u' = if t > 0 then -k*u else (a - u)/1e5 | initial u = 0 | initial steady",
        "a*exp(-k*t)",
    ),
}


def assert_equal(text, formula, sensor=TIMES):
    model = StatisticalModel(checked(f"{AXIS} | state u | {text} | sensor y = u {sensor}"))
    stated = " | ".join(part for part in text.split(" | ") if part.startswith(("parameter", "covariate")))
    truth = StatisticalModel(checked(f"{AXIS} | {stated} | sensor y = {formula} {sensor}".replace("|  |", "|")))
    point = model.ranges.nominal[None]
    found, expected = model.finer().predict(point), truth.predict(point)
    assert found.values == pytest.approx(expected.values, abs=1e-6)
    assert found.jacobian == pytest.approx(expected.jacobian, abs=1e-5)
    return model


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", [*list(CASES)[:2], *(pytest.param(name, marks=SLOW) for name in list(CASES)[2:])])
def test_values_and_sensitivities_are_those_of_the_closed_form(name, solver):
    model = assert_equal(CASES[name][0] + SOLVERS[solver], CASES[name][1])
    assert isinstance(model.problem.evolution, General) == (solver == "general")


def test_each_experiment_has_its_own_times_and_steady_state():
    text = (
        "covariate d | parameter a = 0.5 | equation u' = d - k*u | initial u = 0 | initial steady at d = min(d, 2)"
        " | jump u = u + 1 at t = a*d"
    )
    assert_equal(text, f"(d + (min(d, 2) - d)*exp(-k*t))/k + {since('a*d')}", f"{TIMES}, d = [1, 3, 5, 9]")


@SLOW
@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_members_meet_their_events_in_different_orders(gpu, device):
    text = "parameter a = 1 | parameter b = 1 | state u | equation u' = (if t > b then 1 else 0) - k*u | initial u = 1"
    model = StatisticalModel(checked(f"{AXIS} | {text} | jump u = 0 at t = a | sensor y = u {TIMES}"))
    formula = f"if t >= a then {filling('max(a, b)')} else exp(-k*t) + {filling('b')}"
    truth = StatisticalModel(checked(f"{AXIS} | parameter a = 1 | parameter b = 1 | sensor y = {formula} {TIMES}"))
    points = np.random.default_rng(0).uniform(0.1, 5, (40, 3))
    with hardware.using(hardware.Hardware(device)):
        found, expected = model.finer().predict(points), truth.predict(points)
    assert found.values == pytest.approx(expected.values, abs=1e-6)
    assert found.jacobian == pytest.approx(expected.jacobian, abs=1e-5)


@SLOW
@pytest.mark.parametrize("equation", ["u' = k", "u'' = -k*u | initial u' = 0", "u' = k*u^2"])
def test_a_start_that_never_settles_gives_no_numbers(equation):
    text = f"{AXIS} | state u | equation {equation} | initial u = 1 | initial steady | sensor y = u {TIMES}"
    assert "no steady state" in audit(text, "fisher").failures["fisher"]


@pytest.mark.parametrize("second", ["0.5", "b"])
def test_an_interface_moves_without_the_source_that_ends_at_it(second):
    shared = "space x in [0, 1] | parameter a = 0.5 | parameter b = 0.5 | noise y ~ normal(0.01) | sensor y ="
    text = (
        f"state u | {shared} u at x = [0.2, 0.7, 1] | boundary u = 0 at x = 0 | boundary u_x = 0 at x = 1"
        f" | equation diff((if x < a then 2 else 1)*u_x, x) = -1 - (if x < {second} then 5 else 0)"
    )

    def through(x):
        return f"({x} - {x}^2/2 + 5*(if {x} < {second} then {second}*{x} - {x}^2/2 else {second}^2/2))"

    formula = f"if x < a then {through('x')}/2 else {through('x')} - {through('a')}/2"
    model, truth = (StatisticalModel(checked(each)) for each in (text, f"{shared} {formula} at x = [0.2, 0.7, 1]"))
    found, expected = (each.predict(np.array([[0.5, 0.5]])) for each in (model, truth))
    assert found.values == pytest.approx(expected.values, abs=1e-9)
    assert found.jacobian == pytest.approx(expected.jacobian, abs=1e-5)


@SLOW
@pytest.mark.parametrize("axis", ["", "in [0, inf)"])
def test_a_steady_state_may_be_all_that_is_observed(axis):
    text = f"time t {axis} | parameter k = 4 | state u | equation u' = 1 - k*u^2 | initial u = 0 | initial steady"
    found = audit(f"{text} | sensor y = u at t = 0 | noise y ~ normal(0.01)", "fisher")
    assert found.fisher.sd["k"] == pytest.approx(0.01 / (0.5 * 4**-1.5), rel=1e-5)
