import math

import numpy as np
import pytest
from conftest import HEAT, checked, spec
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from pinnrl import SpecError
from pinnrl.language.parser import parse
from pinnrl.language.source import Source
from pinnrl.model.calculus import derivative
from pinnrl.model.nodes import symbol
from pinnrl.model.program import evaluate
from pinnrl.model.standalone import lower_formula

A, B = symbol("a"), symbol("b")


def value_of(text, a=2.0, b=3.0):
    return float(evaluate(lower_formula(text, [A, B]), {A: np.float64(a), B: np.float64(b)}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2", -4),
        ("a^b^2", 512),
        ("a**-1", 0.5),
        ("12/a/b", 2),
        ("1 - a - b", -4),
        ("a − 1e−1", 1.9),
        ("5% * a", 0.1),
        ("if a < b and b != 3 or a == 2 then 1 else 0", 1),
        ("if a > b then 1 else if 1 < a <= 2 then 2 else 3", 2),
        ("min(a, b, 1) + max(a, b) + abs(-a)", 6),
        ("log10(1000*a/2) + sqrt(b^2) + sech(0)", 7),
        ("choose(5, a)", 10),
        ("expint1(a) + erfc(a)", special.exp1(2) + math.erfc(2)),
        ("besselk(0, a) + besseli(1, a) + besselj(2, b)", special.k0(2) + special.i1(2) + special.jv(2, 3)),
    ],
)
def test_expressions_mean_what_the_manual_says(text, expected):
    assert value_of(text) == pytest.approx(expected, rel=1e-13)


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "0.5", "3"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({})".format, st.sampled_from(["sin", "tanh", "atan", "erf", "asinh", "-"]), inner),
        st.builds("({} / (1 + ({})**2))".format, inner, inner),
        st.builds("(2 + cos({}))**sin({})".format, inner, inner),
        st.builds("max({}, 0.123 + {})".format, inner, inner),
    ),
    max_leaves=8,
)


@given(EXPRESSIONS)
def test_values_and_derivatives_agree_with_python(text):
    def in_python(a):
        return eval(text, {**vars(math), "a": a, "b": 1.37})

    assert value_of(text, 0.71, 1.37) == pytest.approx(in_python(0.71), abs=1e-10)
    slope = evaluate(derivative(lower_formula(text, [A, B]), A), {A: np.float64(0.71), B: np.float64(1.37)})
    assert slope == pytest.approx((in_python(0.71 + 1e-6) - in_python(0.71 - 1e-6)) / 2e-6, abs=1e-6)


@pytest.mark.parametrize(
    "statement",
    [
        'space r in [0, R] spherical unit "m"',
        "parameter D(c) = 1 in (0, inf) knots 5 over [0, 1]",
        "parameter A = 2 in (0, inf) per subject",
        "parameter a, b",
        "input v",
        "state u, c(t)",
        "initial steady at dose = 0",
        "jump A = A + dose at t = [12, 24]",
        "boundary periodic x",
        "sensor s = u at (x, y) = [(0.2, 0.3), (0.7, 0.6)], t = 1 replicates 3",
        "sensor s = u at random 200",
        'noise a, b ~ normal(column("SE"), tau = 0.5)',
        "sample heads ~ p^k over k = [0, 1] size 200",
        'sample z ~ f(w) over w in (-inf, inf) from "f.csv"',
        "prior D ~ lognormal(1, 0.1)",
        'analyze pinn.fit(start = 2), design(sensor = y, t = linspace(0, 1, 3), criterion = "D")',
        "require abs(correlation(D, r)) < 95%",
        "claim D = -0.011 +- 2e-4",
    ],
)
def test_the_grammar_has_the_whole_language(statement):
    (parsed,) = parse(Source.of("spec.pid", statement))
    assert parsed.span.text == statement


def test_statement_words_and_sympy_names_are_ordinary_names():
    names = ["time", "unit", "at", "E", "I", "S", "N", "e", "beta", "lambda", "ν", "k_on", "mean"]
    declared = " | ".join(f"parameter {name} = {value}" for value, name in enumerate(names))
    problem = checked(f"{declared} | sensor noise = {' + '.join(names)} | noise noise ~ normal(1)")
    assert problem.names == names
    assert evaluate(problem.sensors[0].expression, problem.values_at(problem.nominal)) == sum(range(len(names)))


def test_lines_continue_inside_brackets_and_after_operators():
    text = "parameter a = 1 +  # one\n\n  2\nsensor y = a*t at t = [1,\n 2\n],\n c = 3 | time t | covariate c"
    problem = checked(text + " | noise y ~ normal(1)")
    assert (problem.nominal[0], problem.sensors[0].size) == (3, 2)


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark_change_nothing(ending):
    assert checked("\ufeff" + HEAT.replace("\n", ending)).source.text.split() == HEAT.split()
    assert checked(HEAT.replace("\n", ending)).sensors[0].span.line == checked(HEAT).sensors[0].span.line


def test_the_order_of_statements_changes_nothing():
    assert checked("\n".join(reversed(HEAT.split("\n")))).evolution == checked(HEAT).evolution


def test_a_grid_varies_fastest_in_its_last_name():
    x, t = checked(HEAT).sensors[0].coordinates.values()
    assert x[9:11].tolist() == [0.25, 0.5]
    assert t[:3].tolist() == [0.1, 0.2, 0.3]


def test_nesting_up_to_the_limit_works():
    assert value_of("(1 + a*" * 190 + "1" + ")" * 190, a=0.5) == pytest.approx(2)


@given(st.data())
def test_a_damaged_spec_is_accepted_or_refused_but_never_crashes(data):
    words = HEAT.replace("\n", " \n ").split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        replacement = data.draw(st.sampled_from([*words, "", "inf", "(", "'", '"', "0", "-1", "u_tt", "[]", "1/0"]))
        words[data.draw(st.integers(0, len(words) - 1))] = replacement
    try:
        assert checked(" ".join(words)).parameters
    except SpecError as failure:
        assert "spec.pid:" in str(failure)
        assert all(found.span.line <= spec(" ".join(words)).count("\n") for found in failure.diagnostics)
