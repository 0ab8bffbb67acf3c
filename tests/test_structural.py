"""Structural verdicts, against results worked by hand or published."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from conftest import SPECS, audit, save, spec, structural

from pinnrl.algebra import worker

ROD = "time t in [0, 1] | space x in [0, 1] | state u"
FIELD = "time t | space x in [0, 1]"
ORAL = (SPECS / "oral_dose.pid").read_text(encoding="utf-8")
WORDS = {"g": "global", "l": "local", "a": "at_least_local", "n": "non", "u": "unknown"}

# A spec; the first letter of each verdict; the combinations that are not a single parameter.
CASES = {
    "line through two points": ("time t | parameter a, b | sensor y = a + b*t at t = [0, 1]", "gg", []),
    "parabola through two": ("time t | parameter a, b, c | sensor y = a + b*t + c*t^2 at t = [0, 1]", "gnn", ["b + c"]),
    "square": ("parameter p | sensor y = p^2", "l", ["p^2"]),
    "square of a positive": ("parameter p in (0, inf) | sensor y = p^2", "g", []),
    "cubic with a turn": ("parameter p = 2 | sensor y = p^3 - p", "l", ["p - p^3"]),
    "cubic beyond its turn": ("parameter p = 2 in (0.6, inf) | sensor y = p^3 - p", "g", []),
    "size of a number": ("time t | parameter a | sensor y = abs(a)*t at t = [1, 2]", "l", ["a^2"]),
    "decay at two odd times": ("time t | parameter A, k | sensor y = A*exp(-k*t) at t = [0.137, 1.52]", "gg", []),
    "large literals stay exact": (
        "parameter a, b | sensor y = a/30000 + b/70000 | sensor z = (7*a + 3*b)^2",
        "nn",
        ["7*a + 3*b"],
    ),
    "a sine seen at its zeros": ("time t | parameter a, b | sensor y = a*sin(t) + b at t = [pi, 2*pi]", "ng", []),
    "a sampled sine has aliases": (
        "time t | parameter w = 2 in (0, inf) | sensor y = sin(w*t) at t = linspace(0.5, 5, 10)",
        "l",
        [],
    ),
    "an identity between roots": (
        "parameter a, b in (0, inf) | sensor y = (sqrt(a) + sqrt(b))^2 | sensor z = a + b + 2*sqrt(a)*sqrt(b)",
        "nn",
        [],
    ),
    "doses as jumps": (
        "time t | covariate d | parameter k = 1 | parameter f = 2 | parameter V = 3 | state A | equation A' = -k*A | "
        "initial A = 0 | jump A = A + f*d at t = [1, 2] | sensor y = A/V at d = [1, 2], t = linspace(0.3, 4, 12)",
        "ann",
        ["f/V"],
    ),
    "a step's place is not denied": (
        "time t in [0, 2] | parameter a = 1 | parameter s = 1 | sensor y = if t < s then 0 else a",
        "au",
        [],
    ),
    "the size of the noise": (
        "time t | parameter a = 1 | parameter s = 1 in (0, inf) | sensor y = a*t at t = 1 | noise y ~ normal(s*y)",
        "gg",
        [],
    ),
    "a density": (
        "parameter a, b in (0, inf) | sample c ~ a*b*exp(-a*b*z) over z in (0, inf) size 10",
        "nn",
        ["a*b"],
    ),
    "a mixture kept apart by ranges": (
        "parameter w in [0, 1] | parameter m in (-inf, 0) | parameter n in (0, inf) | let f(u) = exp(-u^2/2)/sqrt(2*pi)"
        " | sample c ~ w*f(z - m) + (1 - w)*f(z - n) over z in (-inf, inf) size 10",
        "ggg",
        [],
    ),
    "gain and input": (
        "time t | parameter a, b, c | input u | state x | equation x' = a*x + b*u | sensor y = c*x",
        "gnn",
        ["b*c"],
    ),
    "a known start gives the gain": (
        "time t | parameter a, c | let d | state x | equation x' = a*x | initial x = d | sensor y = c*x",
        "gg",
        [],
    ),
    "a constant start is not an unknown": (
        "time t | parameter a, b, c | state x | equation x' = -a*x + b*exp(-x) | initial x = 2 | sensor y = c*x",
        "ggg",
        [],
    ),
    "an effect at the twelfth order": (
        "time t | parameter a, b | state x | equation x' = b + a*x^11 | initial x = 0 | sensor y = x",
        "gg",
        [],
    ),
    "a twin that needs an imaginary start": (
        "time t | parameter a | state x, z | equation x' = 0 | equation z' = a*x^2 | sensor y = z | sensor w = a^2",
        "g",
        [],
    ),
    "an input inside a function": (
        "time t | parameter a, b, c | input u | state x | equation x' = -a*x + b*exp(c*u) | sensor y = x",
        "ggg",
        [],
    ),
    "an algebraic equation": (
        "time t | parameter k, K, V | state s, v | equation s' = -v | equation v*(K + s) = V*k*s | sensor y = s",
        "ngn",
        ["k*V"],
    ),
    "two temperatures": (
        "time t | covariate T | parameter A, E in (0, inf) | state c | equation c' = -A*exp(-E/T)*c^2 | initial c = 1"
        " | sensor y = c at T = [3, 4]",
        "gg",
        [],
    ),
    "one sample of a logistic curve": (
        "time t | parameter r, K in (1, inf) | state x | equation x' = r*x*(1 - x/K) | initial x = 0.5"
        " | sensor y = x at t = 2",
        "nn",
        [],
    ),
    "a sampled oscillator is not called global": (
        "time t | parameter w = 2 in (0, inf) | state x | equation x'' = -w^2*x | initial x = 1 | initial x' = 0"
        " | sensor y = x at t = linspace(0.5, 5, 10)",
        "a",
        ["w^2"],
    ),
    "an infusion": (
        "time t | parameter k, V, F in (0, inf) | state x | equation x' = F*(if t < 2 then 10 else 0) - k*x"
        " | initial x = 0 | sensor y = x/V at t = linspace(0.2, 10, 50)",
        "gnn",
        ["V/F"],
    ),
    "one mode": (
        f"{ROD} | parameter D, r | equation u_t = D*u_xx + r*u | initial u = sin(pi*x) | boundary u = 0 at x = [0, 1]"
        " | sensor y = u at x = 0.3, t = [0.1, 0.2]",
        "nn",
        ["r - D*pi^2"],
    ),
    "a sensor at a node": (
        f"{ROD} | parameter D | equation u_t = D*u_xx | initial u = sin(2*pi*x) | boundary u = 0 at x = [0, 1]"
        " | sensor y = u at x = 0.5",
        "n",
        [],
    ),
    "a level profile hides diffusion": (
        f"{ROD} | parameter D, r, K | equation u_t = D*u_xx + r*u*(1 - u/K) | initial u = 0.1"
        " | boundary u_x = 0 at x = [0, 1] | sensor y = u at x = 0.5",
        "ngg",
        [],
    ),
    "a wall seen whole": (
        f"{ROD} | parameter k, c, h | equation c*u_t = k*u_xx | boundary k*u_x = h*u at x = 0 | boundary u = 0 at x = 1"
        " | sensor y = u",
        "nnn",
        ["k/c", "k/h"],
    ),
    "an unknown exponent of diffusion": (
        f"{ROD} | parameter D, m | equation u_t = diff(D*u^m*u_x, x) | sensor y = u",
        "gg",
        [],
    ),
    "a hidden competitor": (
        f"{FIELD} | parameter d, e, a, b, c, f | state u, v | equation u_t = d*u_xx + u*(a - b*v)"
        " | equation v_t = e*v_xx + v*(c*u - f*v) | sensor y = u",
        "gggngn",
        ["b/f"],
    ),
    "two phases counted together": (
        f"{FIELD} | parameter d, e, j, k | state r, g | equation r_t = d*r_xx - j*r + 2*k*g"
        " | equation g_t = e*g_xx + j*r - k*g | sensor y = r + g",
        "llll",
        ["d*e", "d + e", "j + k", "d*k + e*j"],
    ),
}


@pytest.mark.parametrize(("text", "verdicts", "combinations"), CASES.values(), ids=CASES.keys())
def test_verdicts_and_combinations(text, verdicts, combinations):
    result = structural(text)
    assert list(result.verdict.values()) == [WORDS[letter] for letter in verdicts]
    assert [text for text in result.combinations if text not in result.verdict] == combinations


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_viral_load_model_as_published_for_any_seed(seed):
    result = structural((SPECS / "viral_load.pid").read_text(encoding="utf-8"), seed)
    assert list(result.algebraic.values()) == [WORDS[letter] for letter in "ngglnl"]
    assert result.combinations[2:] == ["lysis*clearance", "lysis + clearance", "supply*lysis*burst"]
    assert (result.rank, result.fix, result.description.measure) == (5, ("burst",), {"T": 1, "I": 1})
    assert [(s.kind, s.changes) for s in result.description.symmetries] == [("scaling", {"supply": "1", "burst": "-1"})]
    assert all(0 < verdict.error < 1e-5 for verdict in result.verdicts.values())


def test_the_input_output_equation_holds_on_the_solution():
    (equation,) = structural(ORAL).description.equations
    t, ka, ke = sp.symbols("t ka ke")
    curve = sp.exp(-ka * t) - sp.exp(-ke * t)
    left = equation.removesuffix(" = 0").replace("plasma''", "y2").replace("plasma'", "y1").replace("plasma", "y0")
    assert sp.expand(sp.sympify(left, {f"y{k}": curve.diff(t, k) for k in range(3)})) == 0
    assert "y2" in left


def test_a_prediction_is_identifiable_if_the_data_fix_it():
    text = (
        "time t | parameter k, g | state x, z | equation x' = -k*x | equation z' = g*x | initial z = 0 | sensor y = x"
    )
    result = structural(
        f"{text} | quantity seen = 2*x at t = 1 | quantity made = z at t = 1 | quantity nil = z at t = 0"
    )
    assert result.verdict == {"k": "global", "g": "non", "seen": "global", "made": "non", "nil": "global"}


def test_too_many_twins_to_list_are_still_found():
    states = [f"x{i}" for i in range(8)]
    flows = [f"equation x{i}' = {f'x{i - 1}' if i else 0} - k{i}*x{i} | parameter k{i} = {i + 1}" for i in range(8)]
    result = structural(f"time t | state {', '.join(states)} | {' | '.join(flows)} | sensor y = x7")
    assert set(result.verdict.values()) == {"local"}
    assert all(sorted(twin.values()) == list(range(1, 9)) for twin in result.equivalent_points)
    assert len(result.equivalent_points) == 28


def test_twins_give_the_profile_its_other_piece_and_the_fit_its_nearest_optimum():
    times = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24])
    save("a.csv", t=times, plasma=100 * 1.5 / (30 * 1.3) * (np.exp(-0.2 * times) - np.exp(-1.5 * times)))
    text = ORAL.replace("at t = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]", 'from "a.csv"').replace("= 30 ", "= 5 ")
    found = audit(
        text.replace("= 1.5 in", "= 0.3 in").replace("= 0.2 in", "= 0.3 in"), "structural, profile, fit(starts = 1)"
    )
    assert [found.point[name] for name in found.parameters] == pytest.approx([0.2, 1.5, 4], rel=1e-4)
    assert found.structural.equivalent_points == [pytest.approx({"ka": 1.5, "ke": 0.2, "V": 30}, rel=1e-4)]
    assert any(lower < 30 < upper for lower, upper in found.profile.intervals["V"].pieces)


def test_a_special_point_is_flagged_and_so_is_its_lower_numerical_rank():
    text = "time t | parameter a = 2 | parameter b = 2 | sensor y = exp(-a*t) + exp(-b*t) at t = [1, 2, 3]"
    found = audit(f"{text} | noise y ~ normal(0.01)", "structural, fisher")
    assert (found.structural.rank, found.fisher.rank) == (2, 1)
    assert [locus.text for locus in found.structural.near] == ["a - b"]
    titles = {finding.title for finding in found.findings}
    assert titles >= {"The point lies near a special case", "Less is determined here than almost everywhere"}


HARD = (
    "time t | parameter a, b, c, d, e, f, g | state w, x, y, z | equation w' = a*(x - w) - e*w/(f + g*w + y^2)"
    " | equation x' = b*(w - x*z) | equation y' = c*(z - y) - y/(f + w + x) | equation z' = d*(y - z^2) | sensor s = w"
)


def test_at_the_time_limit_the_local_verdict_stays():
    start = time.monotonic()
    result = audit(HARD, "structural(time_limit = 1)").structural
    assert set(result.verdict.values()) == {"at_least_local"}
    assert "time limit" in result.stopped
    assert time.monotonic() - start < 30  # without the limit it would not end


def test_a_child_that_dies_leaves_the_local_verdict(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    result = audit("time t | parameter a, b, c | sensor y = a*b*t + c").structural
    assert result.verdict == {"a": "non", "b": "non", "c": "at_least_local"}
    assert result.stopped


def test_a_generic_spec_needs_neither_jax_nor_matplotlib(tmp_path):
    (tmp_path / "a.pid").write_text(spec("time t | parameter k | state x | equation x' = -k*x | sensor y = x"))
    script = "import pinnrl, sys; pinnrl.compile('a.pid').write('out', ['html', 'json']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "matplotlib"} & set(loaded)
    assert json.loads((tmp_path / "out" / "results.json").read_text())["structural"]["verdict"] == {"k": "global"}


HELD = f"{ROD} | equation u_t = u_xx | initial u = sin(pi*x) | boundary u = 0 at x = [0, 1]"


@pytest.mark.parametrize(
    ("text", "name", "wrong"),
    [
        (f"{HELD} | parameter a, b, c | sensor y = u + a + b*x + c*x^2", "c", "non"),
        (f"{HELD} | parameter g(x) = 1 knots 4 | sensor y = g*u", "g[2]", "non"),
        (
            f"{ROD} | parameter k(x) = 1 knots 12 | parameter m(x) = 1 knots 12 | equation u_t = u_xx - (k + m)*u"
            " | sensor y = u | sensor first = k(0)",
            "k[1]",
            "non",
        ),
        (
            f"{HELD} | parameter L = 0.3 in (0, 1) | sensor y = u at x = L | quantity q = u_x at x = L, t = 1",
            "q",
            "global",
        ),
        ("space x in (-inf, 0] | state u | parameter k | equation u_xx = k*u | sensor y = u at x = -1", "k", "global"),
    ],
    ids=["a trend in space", "a gain with knots", "one knot", "a moving prediction", "an infinite end"],
)
def test_a_shortcut_gives_no_false_verdict(text, name, wrong):
    assert structural(text).verdict[name] != wrong


def test_what_a_library_prints_as_it_aborts_spoils_no_answer(monkeypatch):
    Path("sitecustomize.py").write_text(
        "import os, pinnrl.algebra.worker as worker\n"
        "def work(job, report):\n"
        "    report(0, 'an answer')\n"
        "    os.write(1, b'FLINT exception (General error):\\n')\n"
        "    os._exit(1)\n"
        "worker.work = work\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    with worker.started(worker.Job([], None, 0, 30)) as outcome:
        found = outcome()
    assert found.facts == {0: "an answer"}
    assert "ended early" in found.stopped
