from pathlib import Path

import pytest
from conftest import HEAT, checked, refusal, save

EQUATION, INITIAL, BOUNDARY = "equation u_t = alpha*u_xx", "initial  u = sin(pi*x)", "boundary u = 0 at x = [0, 1]"
END = "noise  probes ~ normal(0.01)"

# What to replace in the heat spec, by what; the text under the carets; words of the cause or the fix.
MISTAKES = [
    ("alpha*u_xx", "alpah*u_xx", "alpah", "did you mean `alpha`"),
    ("alpha*u_xx", "alpha u_xx", "u_xx", "`*`"),
    ("alpha*u_xx", "alphat*u_xx", "alphat", "did you mean"),
    ("alpha*u_xx", "alpha(u_xx)", "alpha(u_xx)", "not a function"),
    ("alpha*u_xx", "alpha*u_yy", "u_yy", "declare the axis `y`"),
    ("alpha*u_xx", "alpha*u_xxxxx", "u_xxxxx", "fourth order"),
    ("alpha*u_xx", "alpha*u_xx +", "+", "continuation"),
    ("alpha*u_xx", "-alpha*u_xx", "equation u_t = -alpha*u_xx", "ill-posed"),
    ("alpha*u_xx", "alpha*(u_xx + u_x/x)", "equation u_t = alpha*(u_xx + u_x/x)", "undefined at x = 0"),
    ("u_t = ", "u_t == ", "==", "write `=`"),
    ("sin(pi*x)", "sin(pi*x", "(", "never closed"),
    ("sin(pi*x)", "ln(x + 1)", "ln", "`log`"),
    ("sin(pi*x)", "sin(pi, x)", "sin(pi, x)", "takes 1 argument"),
    ("sin(pi*x)", "x²", "x²", "x^2"),
    ("sin(pi*x)", "2 × x", "×", "`*`"),
    ("sin(pi*x)", "2*if x < 1 then 1 else 0", "if", "brackets"),
    ("sin(pi*x)", "x < 1", "x < 1", "not a number"),
    ("sin(pi*x)", "9^9^9^9", "9^9^9", "too large"),
    ("sin(pi*x)", "exp(1e14*log(2))", "exp(1e14*log(2))", "too large"),
    ("sin(pi*x)", "1e999", "1e999", "does not fit"),
    ("sin(pi*x)", "sqrt(-1)", "sqrt(-1)", "no real value"),
    ("sin(pi*x)", "log(x)", "initial  u = log(x)", "undefined at x = 0"),
    ("sin(pi*x)", "u + 1", "u", "cannot depend on the state"),
    ("sin(pi*x)", '__import__("os").getpid()', ".", "unexpected"),
    ("sin(pi*x)", "(" * 201 + "x" + ")" * 201, "(", "200 levels"),
    ("sin(pi*x)", "-" * 300 + "x", "-" * 100 + "x", "200 levels"),
    ("= 0.1 in", "= 0,1 in", ",", "with a point"),
    ("= 0.1 in", "= 0 in", "0", "outside its range"),
    ("(0, inf)", "(1, 0)", "(1, 0)", "empty"),
    ("state u", "stat u", "stat", "did you mean `state`"),
    ("state u", "state u, v", "v", "as many equations as states"),
    (INITIAL, f"{INITIAL} | initial u_t = 0", "initial u_t = 0", "surplus"),
    (INITIAL, f"{INITIAL} | initial u = 1", "initial u = 1", "already"),
    (BOUNDARY, "boundary u = 0 at x = 0", "u", "no boundary condition at x = 1"),
    (BOUNDARY, f"{BOUNDARY} | boundary u_x = 0 at x = 1", "boundary u_x = 0 at x = 1", "surplus"),
    (BOUNDARY, "boundary u = 0 at x = [0, 0.9]", "[0, 0.9]", "not an end"),
    ("0.75]", "1.75]", "1.75", "outside"),
    ("1, 10)", "1, 1e12)", "1e12", "10,000,000"),
    ("1, 10)", "1, 9e6)", "t = linspace(0.1, 1, 9e6)", "10,000,000"),
    ("linspace(0.1", "geomspace(0", "geomspace(0, 1, 10)", "not 0"),
    ("normal(0.01)", "normal(0)", "0", "must be positive"),
    ("normal(0.01)", "normal(0, 1)", "normal(0, 1)", "one argument"),
    ("normal(0.01)", "nromal(1)", "nromal", "did you mean `normal`"),
    (END, f"{END} | analyze structural(time_limit = 0)", "0", "seconds"),
    (BOUNDARY, f"{BOUNDARY} | boundary periodic x", BOUNDARY, "surplus"),
    (BOUNDARY, "boundary periodic t", "t", "axis of space"),
    (EQUATION, "equation u_t = -alpha*u_xxxx", "u", "too few boundary conditions"),
    (EQUATION, "equation u_t = -alpha*u_x", BOUNDARY, "surplus"),
    (EQUATION, f"{EQUATION} + v | state v | equation u = x", "equation u = x", "index of 2"),
    (EQUATION, f"{EQUATION} | state c(t) | initial c = 0 | equation c' = u", "equation c' = u", "varies with `x`"),
    (END, f"{END} | jump u = 0 at x = 0.5", "at x = 0.5", "at times"),
    (END, f"{END} | jump u_t = 0 at t = 0.5", "jump u_t = 0 at t = 0.5", "surplus"),
    (END, f"{END} | initial steady at x = 0", "x", "covariates"),
    (END, f"{END} | parameter k(x) = 1 knots 1", "knots 1", "from 2"),
    (END, f"{END} | parameter k(c) = 1 knots 3", "knots 3", "over [a, b]"),
    (END, f"{END} | covariate s | parameter k = 1 per s", "per s", "0 values"),
    ("probes = u", "probes = value(u, 1)", "value(u, 1)", "x = 1"),
    ("probes = u", "probes = integral(u, t, 0, 1)", "t", "add a state"),
    (END, f"{END} | let f(c)", "f", "no value"),
    (END, f"{END} | input f(c)", "f", "function of the time axis"),
    (END, f"{END} | let c | parameter d = c", "c", "generic constant"),
    (END, f"{END} | sample z ~ alpha over k = [0, 1] size 3", "z", "total probability"),
    (END, f"{END} | sample z ~ exp(-alpha*k) over k in (0, inf) size 3", "z", "total probability"),
    (END, f"{END} | sample z ~ 1 over x = [0] size 3", "x", "new name"),
    (END, f"{END} | sample z ~ 0.5 over k = [0, 0] size 3", "[0, 0]", "twice"),
    (END, f"{END} | let alpha = 1", "alpha", "already declared"),
    (END, f"{END} | let u_x = 1", "u_x", "derivative"),
    (END, f"{END} | let pi = 3", "pi", "reserved"),
    (END, f"{END} | let a = b + 1 | let b = 2*a", "a", "a -> b -> a"),
    (END, f"{END} | quantity q = u at x = 0.5", "q", "depends on `t`"),
    (END, f"{END} | analyze fischer", "fischer", "did you mean `fisher`"),
    (END, f"{END} | analyze fit", "fit", "needs data"),
    (END, f"{END} | analyze profile(level = 95)", "95", "probability"),
    (END, f"{END} | analyze profile(levle = 0.9)", "levle", "did you mean `level`"),
    (
        END,
        f"{END} | solution u = exp(-alpha*pi*t)*sin(pi*x)",
        "solution u = exp(-alpha*pi*t)*sin(pi*x)",
        "the equation",
    ),
    (
        END,
        f"{END} | solution u = exp(-0.1*pi^2*t)*sin(pi*x)",
        "solution u = exp(-0.1*pi^2*t)*sin(pi*x)",
        "the equation",
    ),
    (END, f"{END} | solution u = 0", "solution u = 0", "initial condition"),
]


@pytest.mark.parametrize(("old", "new", "marked", "words"), MISTAKES, ids=[str(i) for i in range(len(MISTAKES))])
def test_a_mistake_gets_its_place_cause_and_fix(old, new, marked, words):
    assert old in HEAT
    (found,) = refusal(HEAT.replace(old, new, 1)).diagnostics
    assert found.span.text == marked
    assert words in f"{found.cause} {found.fix}"


GENERIC = [
    ("= 0.1 in", "in", "alpha", "no nominal value"),
    (INITIAL, "", "u", "no initial condition"),
    (BOUNDARY, "", "u", "no boundary condition"),
    (END, "", "probes", "no noise model"),
    (END, f"{END} | let c", "c", "no value"),
    (END, f"{END} | input v", "v", "no data"),
]


@pytest.mark.parametrize(("old", "new", "marked", "words"), GENERIC)
def test_a_generic_spec_is_enough_for_structural_and_for_nothing_else(old, new, marked, words):
    text = HEAT.replace(old, new, 1)
    assert len(checked(text).gaps) == 1
    (found,) = refusal(f"{text} | analyze structural, fisher").diagnostics
    assert found.span.text == marked
    assert words in found.cause


NOT_YET = [
    ("probes = u", "probes = integral(u, x, 0, x)", "limit that moves"),
    ("probes = u", "probes = integral(s*u, s, 0, 1)", "over a new name"),
    ("probes = u", "probes = u_tt", "u_tt"),
]


@pytest.mark.parametrize(("old", "new", "name"), NOT_YET)
def test_what_is_not_lowered_is_refused_by_name(old, new, name):
    cause = refusal(HEAT.replace(old, new, 1)).diagnostics[0].cause
    assert cause.startswith("not supported yet")
    assert name in cause


def test_the_message_has_position_excerpt_and_caret():
    assert str(refusal(HEAT.replace("alpha*u_xx", "alpah*u_xx"))).split("\n") == [
        "spec.pid:9:16: error: unknown name `alpah`",
        "  9 | equation u_t = alpah*u_xx",
        "    |                ^^^^^",
        "    = fix: did you mean `alpha`?",
    ]


def test_several_errors_come_in_one_run_in_order():
    broken = HEAT.replace("alpha*u_xx", "a*b*u_xx").replace("0.75]", "2]") + "analyze fischer"
    assert [found.span.text for found in refusal(broken).diagnostics] == ["a", "b", "2", "fischer"]
    assert [found.span.line for found in refusal("time t in [0\nstate 1\nlet a = 2 b").diagnostics] == [1, 2, 3]


def test_an_exponential_chain_of_lets_is_refused():
    chain = " | ".join(f"let a{i + 1} = sin(a{i}) + cos(a{i})" for i in range(100))
    assert "100,000 operations" in str(refusal(f"{HEAT} | let a0 = alpha | {chain}"))


def test_an_empty_spec_says_what_it_lacks():
    assert "no parameter" in str(refusal(""))


def test_a_spec_cannot_send_escape_codes_to_the_terminal():
    assert "\x1b" not in str(refusal('title "\x1b[2J" oops'))


def test_data_outside_the_roots_is_refused_even_through_a_link(tmp_path_factory):
    secret = tmp_path_factory.mktemp("elsewhere") / "secret.csv"
    secret.write_text("t,y\n1,2\n")
    Path("link.csv").symlink_to(secret)
    for name in (secret, "link.csv", f"../{secret.parent.name}/secret.csv"):
        message = str(refusal(f'time t | parameter a = 1 | sensor y = a*t from "{name}" | noise y ~ normal(1)'))
        assert "--data-root" in message


def test_a_profile_with_too_many_positions_for_a_mesh_is_refused():
    save("start.csv", x=range(5001), u0=range(5001))
    assert "5,000 positions" in str(refusal(HEAT.replace("sin(pi*x)", "u0") + 'input u0 from "start.csv"'))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            "parameter k = 1 per n | sensor y = k*t at n = [1, 2], t = 1 | quantity q = k at n = 3",
            "no value for `n` = 3",
        ),
        ("parameter k = 1 | sensor y = t*n at n = 1, t = sqrt(k - 2)", "no real value"),
    ],
)
def test_a_place_without_a_value_is_refused(lines, words):
    assert words in str(refusal(f"time t | covariate n | {lines} | noise y ~ normal(1)"))
