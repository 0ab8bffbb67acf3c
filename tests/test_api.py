import html

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy as sp
from conftest import HEAT, SPECS, audit

import pinnrl

POINTS = {"x": np.array([0.25, 0.5, 0.75])[:, None], "t": np.linspace(0.1, 1, 10)}
X, T = (grid.ravel() for grid in np.broadcast_arrays(*POINTS.values()))


def heat(alpha):
    return np.exp(-alpha * np.pi**2 * T) * np.sin(np.pi * X)


SD = 0.01 / np.linalg.norm(np.pi**2 * T * heat(0.1))


def test_a_path_and_a_text_give_the_same_results():
    assert (
        pinnrl.compile(SPECS / "heat.pid").results
        == pinnrl.compile(str(SPECS / "heat.pid")).results
        == pinnrl.compile(HEAT).results
    )


def test_errors_are_exceptions_that_say_where():
    with pytest.raises(pinnrl.SpecError, match=r"spec\.pid:9:16"):
        pinnrl.compile(HEAT.replace("alpha*", "beta*"))
    with pytest.raises(pinnrl.FileError, match="does not exist"):
        pinnrl.compile("nowhere.pid")
    with pytest.raises(AttributeError, match="analyze profile"):
        _ = audit(HEAT, "fisher").profile


def test_a_notebook_shows_the_report_in_a_frame():
    found = audit(HEAT, "fisher")
    assert "<h1>Thermal diffusivity of a rod</h1>" in html.unescape(found._repr_html_())
    assert "<h1>" not in found._repr_html_()
    assert [path.name for path in found.write("out", ["json"])] == ["results.json"]


def test_the_prediction_map_is_accurate_far_from_the_point():
    predict = audit(HEAT, "fisher").predict
    assert predict({"alpha": 2.0}) == pytest.approx(heat(2.0), abs=1e-5)
    assert predict([[0.1], [0.01]]) == pytest.approx(np.array([heat(0.1), heat(0.01)]), abs=1e-5)
    assert predict.jacobian([2.0])[:, 0] == pytest.approx(-(np.pi**2) * T * heat(2.0), abs=1e-5)
    with pytest.raises(ValueError, match="alpha"):
        predict([1.0, 2.0])


def test_jax_can_differentiate_batch_and_compile_the_prediction_map():
    predict = audit(HEAT, "fisher").predict
    gradients = jax.jit(jax.vmap(jax.grad(lambda point: predict(point).sum())))(jnp.array([[0.1], [0.2]]))
    assert np.ravel(gradients) == pytest.approx(
        [np.sum(-(np.pi**2) * T * heat(alpha)) for alpha in (0.1, 0.2)], rel=1e-4
    )
    assert not jax.config.jax_enable_x64


def test_the_closed_form_bound_from_text_and_from_sympy():
    x, t, alpha = sp.symbols("x t alpha")
    form = sp.Piecewise((sp.exp(-alpha * sp.pi**2 * t) * sp.sin(sp.pi * x), t > 0), (0, True))
    for solution in ("exp(-alpha*pi^2*t)*sin(pi*x)", form):
        bound = pinnrl.analysis.closed_form_bound(solution, {"alpha": 0.1}, POINTS, 0.01)
        assert bound.sd == pytest.approx([SD], rel=1e-12)
        assert bound.fisher @ bound.covariance == pytest.approx(np.eye(1))


def test_the_closed_form_bound_is_infinite_only_along_null_directions():
    bound = pinnrl.analysis.closed_form_bound("A*exp(-k/c*pi^2*t)*sin(pi*x)", {"k": 0.2, "c": 2, "A": 1}, POINTS, 0.01)
    reduced = pinnrl.analysis.closed_form_bound("A*exp(-a*pi^2*t)*sin(pi*x)", {"a": 0.1, "A": 1}, POINTS, 0.01)
    assert (bound.rank, bound.eigenvalues[-1]) == (2, 0)
    assert bound.sd == pytest.approx([np.inf, np.inf, reduced.sd[1]])
    assert bound.eigenvectors.T * bound.eigenvalues @ bound.eigenvectors == pytest.approx(bound.fisher)
    assert reduced.correlation == pytest.approx(reduced.covariance / np.outer(reduced.sd, reduced.sd))


@pytest.mark.parametrize(
    ("solution", "sigma", "words"), [("log(a - t)", 1, "undefined"), ("a*t", 0, "positive"), (sp.Symbol("z"), 1, "z")]
)
def test_the_closed_form_bound_refuses_what_has_no_value(solution, sigma, words):
    with pytest.raises(ValueError, match=words):
        pinnrl.analysis.closed_form_bound(solution, {"a": 0.5}, {"t": [0.1, 1]}, sigma)
