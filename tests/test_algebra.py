"""The exact kernels, against SymPy and closed forms."""

import math

import numpy as np
import pytest
import sympy as sp
from flint import fmpq

from pinnrl.algebra.derivatives import Expansion
from pinnrl.algebra.fields import PRIME, Balls, Modular, precisely
from pinnrl.algebra.graph import ONE, ZERO, Graph
from pinnrl.algebra.groebner import groebner_basis
from pinnrl.algebra.polynomials import Multiplier, context, resultant
from pinnrl.algebra.series import Flow, Trajectory
from pinnrl.algebra.system import Effort, TooHard, make_run
from pinnrl.views.translate import Translator

X = sp.Symbol("x", real=True)


def random_terms(random, variables, count, degree):
    exponents = (random.multinomial(random.integers(degree + 1), [1 / variables] * variables) for _ in range(count))
    return {tuple(map(int, each)): int(random.integers(1, PRIME)) for each in exponents}


@pytest.mark.parametrize("seed", range(12))
def test_the_groebner_basis_is_sympys(seed):
    random, names = np.random.default_rng(seed), sp.symbols("a b c")
    system = [random_terms(random, 3, 4, 3) for _ in range(random.integers(2, 4))]
    polynomials = [sp.Poly.from_dict(terms, *names, modulus=PRIME) for terms in system]
    expected = sp.groebner(polynomials, *names, order="grevlex", modulus=PRIME)
    found = {sp.Poly.from_dict(terms, *names, modulus=PRIME).as_expr() for terms in groebner_basis(system, Effort())}
    assert found == set(expected.exprs)


def test_random_combinations_of_many_rows_lose_nothing():
    """Dense quadrics in n variables meet in 2^n points, so that many monomials are left below the basis."""
    random, count = np.random.default_rng(0), 7
    system = [random_terms(random, count, 600, 2) for _ in range(count)]
    leads = np.array([next(iter(terms)) for terms in groebner_basis(system, Effort())])
    left, edge = set(), {(0,) * count}
    while edge:
        left |= edge
        grown = {tuple(np.add(monomial, step)) for monomial in edge for step in np.eye(count, dtype=int)}
        edge = {monomial for monomial in grown if not (leads <= monomial).all(1).any()}
    assert len(left) == 2**count
    with pytest.raises(TooHard):
        groebner_basis(system, Effort(1e4))


@pytest.mark.parametrize("seed", range(6))
def test_the_resultant_is_flints(seed):
    random, ring = np.random.default_rng(seed), context("abc", is_modular=True)
    first, second = (
        ring.from_dict(random_terms(random, 3, 8, 3)) + ring.gen(0) ** int(k) for k in random.integers(1, 5, 2)
    )
    found, expected = math.prod(resultant(first, second, 0, Multiplier(Effort()))), first.resultant(second, 0)
    assert found / found.leading_coefficient() == expected / expected.leading_coefficient()


def test_long_series_are_those_of_the_closed_form():
    graph = Graph()
    x = graph.variable("x")
    run = make_run(graph, {x: graph.power(graph.add(ONE, x), 3)}, {x: ZERO}, [x], (), {})
    point = Modular(graph, 0)
    (series,) = Trajectory(Flow(graph, run, ()), point).series([x], 150)
    assert [series[k] for k in range(1, 150)] == [point.number(fmpq(math.comb(2 * k, k), 2**k)) for k in range(1, 150)]
    assert point(Expansion(graph, run.rates, run.initial, ()).coefficients([x], 9)) == [series[9]]


FUNCTIONS = [sp.exp, sp.log, sp.sqrt, sp.tan, sp.asin, sp.acos, sp.atan, sp.sech, sp.tanh, sp.asinh, sp.erf, sp.erfc]
FORMULAS = [f(X / 2 + X**2) for f in FUNCTIONS] + [f(1, X) for f in (sp.besseli, sp.besselj, sp.besselk)] + [X**X]


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_a_function_made_a_state_has_its_taylor_series(formula):
    graph = Graph()
    translate = Translator(graph, [], [], {})
    run = make_run(graph, {translate(X): ONE}, {translate(X): graph.number(fmpq(2, 5))}, [translate(formula)], (), {})
    with precisely():
        (series,) = Trajectory(Flow(graph, run, ()), Balls(graph, 0)).series(run.outputs, 4)
    expected = [float(formula.diff(X, k).subs(X, 0.4)) / math.factorial(k) for k in range(4)]
    assert [float(series[k]) for k in range(4)] == pytest.approx(expected, rel=1e-9)
