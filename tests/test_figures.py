"""What the report draws and says for planes, bodies, unknown functions and each kind of noise."""

import numpy as np
import pytest
from conftest import audit, save

from pinnrl.analysis.wording import named
from pinnrl.report import digest, summary
from pinnrl.report.figures.model import scenes

PLANE = "space x in [0, 2] | space y in [0, 1] | parameter k = 2"
RAMP = (
    "space x in [0, 1] | parameter f(x) = 1 + x knots 41 | sensor y = f at x = linspace(0, 0.5, 90) | "
    "noise y ~ normal(0.1)"
)


def scene_of(text):
    return scenes(audit(text, "fisher").fisher.study)[0]


def test_a_plane_is_mapped_at_three_times():
    sensor = "sensor v = k*x*t + y at (x, y) = [(0.2, 0.3), (1, 0.6)], t = [1, 2, 3, 4, 5]"
    maps = scene_of(f"time t | {PLANE} | {sensor} | noise v ~ normal(1)").maps
    assert [list(field.fixed.values()) for field in maps] == [[1], [3], [5]]
    last = maps[-1]
    assert last.values == pytest.approx(10 * last.columns + last.rows[:, None])
    assert (last.columns[-1], last.rows[-1]) == (2, 1)


def test_a_body_is_sliced_through_its_middle_sensor():
    sensor = "sensor v = k*x + y*z at (x, y, z) = [(0, 0, 0), (1.1, 0.4, 0.6)]"
    maps = scene_of(f"{PLANE} | space z in [0, 1] | {sensor} | noise v ~ normal(1)").maps
    assert [(f.across.name, f.up.name, *f.fixed.values()) for f in maps] == [
        ("x", "y", 0.6),
        ("x", "z", 0.4),
        ("y", "z", 1.1),
    ]
    assert maps[2].values == pytest.approx(2.2 + maps[2].columns * maps[2].rows[:, None])


def test_a_record_is_drawn_where_it_changes():
    text = "time t in [0, 1e4] | parameter k = 10 | sensor y = exp(-k*t) | noise y ~ normal(0.01)"
    grid = scene_of(text).curves.grid
    assert grid[0] == 0
    assert 0.3 < grid[-1] < 3


def test_many_knots_share_a_row():
    (row,) = digest.brief(summary.rows(audit(RAMP, "fisher")._results))
    assert (row.name, row.tone) == ("f[1] … f[41]", "bad")
    assert row.verdict.startswith("21 of 41 bounded")
    assert named(["a", "k[1]", "k[2]", "k[3]", "k[4]", "k[7]"]) == "`a`, `k[1]` to `k[4]` and `k[7]`"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RAMP, ["The function f with its band", "Every parameter"]),
        ("parameter a = 3 | sensor y = a replicates 4 | noise y ~ poisson", ["central 68%", "1 × 4", "Poisson"]),
        ('time t | parameter a = 3 | sensor y = a from "y.csv" | noise y ~ lognormal(1)', ["normal score", "median"]),
        ('time t | parameter a = 3 | sensor y = a from "y.csv" | noise y ~ normal(1, tau = 1)', ["foretell"]),
        ('parameter a = 3 in (0, inf) | sample y ~ a*exp(-a*z) over z in (0, inf) from "y.csv"', ["histogram"]),
        ("parameter p = 0.3 in [0, 1] | sample y ~ p^k*(1 - p)^(1 - k) over k = [0, 1] size 50", ["50 draws"]),
        (
            f"{PLANE} | sensor v = k*x*y | noise v ~ normal(1) | prior k ~ normal(2, 0.1)",
            ["leans on a prior", "record"],
        ),
    ],
)
def test_the_report_explains_what_it_shows(text, words):
    save("y.csv", t=np.arange(8.0), y=[2, 3, 1, 4, 3, 2, 5, 3])
    page = audit(text, "fisher, sensitivity, conditioning, profile" if "knots" not in text else "fisher").html
    assert [word for word in words if word not in page] == []
