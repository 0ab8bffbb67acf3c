"""Diffusion along a radius in the compiled solver, against closed forms."""

import numpy as np
import pytest
from conftest import checked

from pinnrl.inference.accuracy import resolve
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.model.general import General

SLOW = pytest.mark.slow
SHARED = "time t in [0, 1] | parameter D = 0.02 | parameter k = 0.5 | noise y ~ normal(0.01)"
PLACES = "at r = [0, 0.03, 0.5, 1], t = [0.1, 1]"


def assert_solves(axis, equations, formula, sensor="u", places=PLACES):
    """Within the error that it reports."""
    model = StatisticalModel(
        checked(f"{SHARED} | space r in {axis} | state u | {equations} | sensor y = {sensor} {places}")
    )
    truth = StatisticalModel(checked(f"{SHARED} | space r in {axis} | sensor y = {formula} {places}"))
    resolved = resolve(model, model.ranges.nominal, 1e-4)
    found, expected = resolved.at.prediction, truth.predict(resolved.point[None])
    errors = np.linalg.norm((found.jacobian - expected.jacobian)[0], axis=0) / np.linalg.norm(
        expected.jacobian[0], axis=0
    )
    assert errors.max() < max(resolved.comparison.jacobian_error, 1e-7)
    assert found.values == pytest.approx(expected.values, rel=1e-4, abs=1e-6)
    return model.problem.evolution


@pytest.mark.parametrize(
    ("axis", "dimension"),
    [("[0, 1] spherical", 3), *(pytest.param(f"[{a}, 1] cylindrical", 2, marks=SLOW) for a in (0, 0.03))],
)
def test_a_spreading_gaussian(axis, dimension):
    formula = f"(1 + 40*D*t)^(-{dimension}/2)*exp(-k*t - 10*r^2/(1 + 40*D*t))"
    ends = "r = 1" if axis.startswith("[0,") else "r = [0.03, 1]"
    equations = f"equation u_t = D*laplacian(u) - k*u | initial u = exp(-10*r^2) | boundary u = {formula} at {ends}"
    places = "at r = [0.03, 0.5], t = [0.1, 1]" if "0.03" in axis else PLACES
    assert not isinstance(assert_solves(axis, equations, formula, places=places), General)


@SLOW
def test_a_flux_through_the_surface_and_a_state_that_stays_in_place():
    equations = (
        "state v | equation u_t = diff(D*r^2*u_r, r)/r^2 | equation v_t = u | initial u = k*r^2 | initial v = 0"
        " | boundary u_r = 0 at r = 0 | boundary u_r = 2*k at r = 1"
    )
    formula = "k*(r^2 + 6*D*t) + 2*k*r + k*(r^2*t + 3*D*t^2)"
    assert not isinstance(assert_solves("[0, 1] spherical", equations, formula, "u + u_r + v"), General)


@pytest.mark.parametrize(
    ("equations", "formula"),
    [
        ("equation u_t = D*u_rr - k*u | initial u = cos(pi*r) | boundary u_r = 0 at r = 1", "cos(pi*r)"),
        ("equation u_t = D*laplacian(u) - k*u | initial u = sin(pi*r)/r | boundary u = 0 at r = 1", "sin(pi*r)/r"),
    ],
    ids=["no curvature in the equation", "no value at the centre"],
)
def test_what_needs_the_general_solver_gets_it(equations, formula):
    places = "at r = [0.03, 0.6], t = [0.1, 1]"
    found = assert_solves("[0, 1] spherical", equations, f"{formula}*exp(-(D*pi^2 + k)*t)", places=places)
    assert isinstance(found, General)
