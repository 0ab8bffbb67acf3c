"""What must not change an audit, and what must change it in a known way."""

import math
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import audit, save
from hypothesis import given, settings
from hypothesis import strategies as st

seeds = st.integers(0, 10_000)
few = settings(max_examples=6)


def absorption(seed, second=1.0, gram=1.0):
    """With `second` and `gram` as the size of those units. Without the gut's sensor, F and V are confounded."""
    ka, ke = np.random.default_rng(seed).uniform([1, 0.05], [3, 0.4]) / second
    lines = [
        "time t",
        f"parameter ka = {ka} in (0, inf)",
        f"parameter ke = {ke} in (0, inf)",
        f"parameter F = {2 * gram} in (0, inf)",
        "parameter V = 3 in (0, inf)",
        "state gut, body",
        "equation gut' = -ka*gut",
        "equation body' = ka*gut - ke*body",
        "initial gut = F",
        "initial body = 0",
        f"sensor y = body/V at t = geomspace({0.2 * second}, {20 * second}, 9)",
        f"noise y ~ normal({0.01 * gram})",
    ]
    return lines + [f"sensor g = gut at t = {second}", f"noise g ~ normal({0.05 * gram})"] * (seed % 2)


def conclusions(found):
    intervals = {name: interval.verdict for name, interval in found.profile.intervals.items()}
    return found.structural.verdict, found.fisher.rank, intervals


def relative_bounds(found):
    return {name: bound / found.point[name] for name, bound in found.fisher.sd.items()}


@pytest.mark.slow
@few
@given(seeds, st.integers(-9, 9), st.integers(-20, 20))
def test_units_change_no_verdict(seed, of_time, of_mass):
    plain, scaled = (audit("\n".join(absorption(seed, *units))) for units in ((), (10.0**of_time, 10.0**of_mass)))
    assert conclusions(scaled) == conclusions(plain)
    assert relative_bounds(scaled) == pytest.approx(relative_bounds(plain), rel=1e-3)


@pytest.mark.slow
@few
@given(seeds)
def test_the_order_of_statements_changes_no_verdict(seed):
    lines = absorption(seed)
    plain, shuffled = audit("\n".join(lines)), audit("\n".join(random.Random(seed).sample(lines, len(lines))))
    assert conclusions(shuffled) == conclusions(plain)
    assert shuffled.fisher.sd == pytest.approx(plain.fisher.sd, rel=1e-3)


@few
@given(seeds)
def test_the_order_of_rows_and_the_shape_of_a_table_change_nothing(seed):
    generator, t = np.random.default_rng(seed), np.linspace(0.2, 4, 12)
    a, b = (curve + generator.normal(0, 0.03, 12) for curve in (2 * np.exp(-0.7 * t), 2 - 2 * np.exp(-0.7 * t)))
    save("wide.csv", t=t, A=a, B=b)
    order = generator.permutation(12)
    save("shuffled.csv", B=b[order], t=t[order], A=a[order])
    rows = [f"{name},{time},{value}" for name, own in (("A", a), ("B", b)) for time, value in zip(t, own, strict=True)]
    Path("long.csv").write_text("\n".join(["species,t,value", *generator.permutation(rows)]))
    model = (
        "time t | parameter k = 1 in (0, inf) | parameter c = 1 | noise A, B ~ normal(0.03)"
        " | sensor A = c*exp(-k*t) from {} | sensor B = c - c*exp(-k*t) from {}"
    )
    sources = ['"wide.csv"'] * 2, ['"shuffled.csv"'] * 2
    long = [f'"long.csv" with {name} = "value" where "species" == "{name}"' for name in "AB"]
    wide, *others = (audit(model.format(*pair), "fisher, profile") for pair in (*sources, long))
    for other in others:
        assert other.point == pytest.approx(wide.point, rel=1e-7)
        assert other.results["verdicts"] == wide.results["verdicts"]
        assert [check.p_value for check in other.fit.checks] == pytest.approx(
            [c.p_value for c in wide.fit.checks], 1e-4
        )


@few
@given(seeds, st.sampled_from(["gut", "body", "gut + body", "body'", "log(1 + gut)"]), st.floats(0.1, 30))
def test_another_sensor_never_raises_a_bound(seed, measured, time):
    text = "\n".join(absorption(seed))
    before = audit(text, "fisher").fisher
    after = audit(f"{text} | sensor more = {measured} at t = {time} | noise more ~ normal(0.02)", "fisher").fisher
    assert after.rank >= before.rank
    assert all(after.sd[name] <= bound * (1 + 1e-3) for name, bound in before.sd.items())


@settings(max_examples=15)
@given(st.integers(2, 1000), st.sampled_from(["normal(0.1)", "poisson()", "student(0.1, 4)", "normal(0.1*y)"]))
def test_replicates_divide_each_bound_by_their_root(count, noise):
    text = (
        "time t | parameter k = 1 | parameter c = 50 | sensor y = c*exp(-k*t) at t = [0.5, 1, 2] {} | noise y ~ "
        + noise
    )
    once, often = (audit(text.format(clause), "fisher").fisher.sd for clause in ("", f"replicates {count}"))
    assert often == pytest.approx({name: bound / math.sqrt(count) for name, bound in once.items()}, rel=1e-9)
