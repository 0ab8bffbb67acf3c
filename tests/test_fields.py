"""Ten fields, in SI units and from rough starting values, each against an independent computation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from conftest import audit, save
from scipy import integrate, linalg, optimize, special, stats


@dataclass
class Field:
    text: str  # its sensor is `y`, from "data.csv"
    points: dict
    truth: list
    model: Callable  # of the parameters, then the points
    noise: float | None  # None for counts
    is_logarithmic: bool = False


def grid(**axes):
    return dict(zip(axes, (each.ravel() for each in np.meshgrid(*axes.values())), strict=True))


def diode(p, V):
    saturation, slope, series = p[0], p[1] * 0.02585, p[2]
    exponent = np.log(saturation * series / slope) + (V + saturation * series) / slope
    return slope / series * special.wrightomega(exponent).real - saturation


def orbit(p, t):
    amplitude, eccentricity, omega = p
    mean = 2 * np.pi * t / 3.2e7
    anomaly = optimize.newton(lambda E: E - eccentricity * np.sin(E) - mean, mean, tol=1e-13)
    true = 2 * np.arctan(np.sqrt((1 + eccentricity) / (1 - eccentricity)) * np.tan(anomaly / 2))
    return amplitude * (np.cos(true + omega) + eccentricity * np.cos(omega))


def borehole(p, z):
    flux, snowfall = p
    length = np.sqrt(2 * 1.09e-6 * 3000 / snowfall)
    return 243 + flux / 2.1 * length * np.sqrt(np.pi) / 2 * (special.erf(3000 / length) - special.erf(z / length))


def reactor(p, t):
    rho, decay, rate = p
    matrix = np.array([[(rho - 0.0065) / 2e-5, decay], [0.0065 / 2e-5, -decay]])
    return rate * np.array([linalg.expm(matrix * each)[0] @ [1, 0.0065 / (2e-5 * decay)] for each in t])


def rail(p, x):
    """A beam on an elastic bed, pinned at both ends, as a sine series."""
    waves = np.arange(1, 4001, 2)[:, None] * np.pi / 6
    return (4 * 2e4 / (6 * waves) * np.sin(waves * x) / (p[0] * waves**4 + p[1])).sum(0)


def impedance(p, f):
    return np.abs(p[0] + p[1] / (1 + 2j * np.pi * f * p[1] * p[2]))


def settlement(p, t):
    roots = (np.arange(400)[:, None] + 0.5) * np.pi
    return p[1] * 1e5 * 0.01 * (1 - (2 / roots**2 * np.exp(-(roots**2) * p[0] * t / 0.01**2)).sum(0))


def recovery(p, t):
    return np.abs(p[0] * (1 - p[1] * np.exp(-t / p[2])))


def shuttlecock(p, t):
    def rates(_, state):
        return [state[2], state[3], *(-p[0] * np.hypot(*state[2:]) * state[2:] - [0, 9.81])]

    start = [0, 2, p[1] * np.cos(p[2]), p[1] * np.sin(p[2])]
    return integrate.solve_ivp(rates, (0, t[-1]), start, "DOP853", t, rtol=1e-12, atol=1e-12).y[1]


def chip(p, x, z):
    """A die that is heated by one cosine from above and cooled below."""
    k, h, wave = p[0], p[1], np.pi / 0.01
    shape = np.cosh(wave * z) + h / (k * wave) * np.sinh(wave * z)
    slope = k * wave * np.sinh(wave * 0.002) + h * np.cosh(wave * 0.002)
    return 300 + 5e5 * (1 / h + z / k + np.cos(wave * x) * shape / slope)


FIELDS = {
    "semiconductors": Field(
        "covariate V | parameter Is = 1e-13 in (0, inf) | parameter n = 1.2 in [1, 3] | parameter Rs = 1 in (0, inf)"
        " | state I | equation I = Is*(exp((V - I*Rs)/(n*0.02585)) - 1) | noise y ~ lognormal(0.02)"
        ' | sensor y = I from "data.csv"',
        {"V": np.linspace(0.2, 1.2, 21)},
        [2e-12, 1.5, 4.7],
        diode,
        0.02,
        is_logarithmic=True,
    ),
    "astronomy": Field(
        "time t | parameter K = 20 in (0, inf) | parameter e = 0.1 in [0, 0.95] | parameter w = 0.3 in [-3.2, 3.2]"
        " | state E | equation E - e*sin(E) = 2*pi*t/3.2e7 | let r = 1 - e*cos(E) | noise y ~ normal(2)"
        ' | sensor y = K*(((cos(E) - e)*cos(w) - sqrt(1 - e^2)*sin(E)*sin(w))/r + e*cos(w)) from "data.csv"',
        {"t": np.linspace(1e6, 6e7, 30)},
        [55, 0.45, 1.1],
        orbit,
        2,
    ),
    "glaciology": Field(
        "space z in [0, 3000] | parameter G = 0.1 in (0, inf) | parameter a = 1e-9 in (0, inf) | state T"
        " | equation 1.09e-6*T_zz + a*z/3000*T_z = 0 | boundary -2.1*T_z = G at z = 0 | boundary T = 243 at z = 3000"
        ' | sensor y = T from "data.csv" | noise y ~ normal(0.05)',
        {"z": np.linspace(0, 2800, 15)},
        [0.045, 6e-9],
        borehole,
        0.05,
    ),
    "reactor physics": Field(
        "time t | parameter rho = -0.005 in [-0.1, 0.006] | parameter lam = 0.3 in (0, inf)"
        " | parameter rate = 1000 in (0, inf) | state n, c | equation n' = (rho - 0.0065)/2e-5*n + lam*c"
        " | equation c' = 0.0065/2e-5*n - lam*c | initial n = 1 | initial c = 0.0065/(2e-5*lam)"
        ' | sensor y = rate*n from "data.csv" | noise y ~ poisson()',
        {"t": np.r_[0, np.geomspace(1e-3, 60, 25)]},
        [-0.002, 0.08, 5000],
        reactor,
        None,
    ),
    "railways": Field(
        "space x in [0, 6] | parameter EI = 2e6 in (0, inf) | parameter k = 1e8 in (0, inf) | state w"
        " | equation EI*w_xxxx + k*w = 2e4 | boundary w = 0 at x = [0, 6] | boundary w_xx = 0 at x = [0, 6]"
        ' | sensor y = w from "data.csv" | noise y ~ normal(5e-6)',
        {"x": np.linspace(0.25, 3, 12)},
        [6.4e6, 3e7],
        rail,
        5e-6,
    ),
    "electrochemistry": Field(
        "covariate f | parameter Rs = 5 in (0, inf) | parameter Rct = 1000 in (0, inf) | parameter C = 1e-6 in (0, inf)"
        " | let q = 2*pi*f*Rct*C | noise y ~ lognormal(0.01)"
        ' | sensor y = sqrt((Rs + Rct/(1 + q^2))^2 + (Rct*q/(1 + q^2))^2) from "data.csv"',
        {"f": np.geomspace(0.1, 1e5, 25)},
        [20, 250, 2e-5],
        impedance,
        0.01,
        is_logarithmic=True,
    ),
    "soil mechanics": Field(
        "time t | space z in [0, 0.01] | parameter cv = 1e-7 in (0, inf) | parameter mv = 1e-7 in (0, inf) | state u"
        " | equation u_t = cv*u_zz | initial u = 1e5 | boundary u = 0 at z = 0 | boundary u_z = 0 at z = 0.01"
        ' | sensor y = mv*integral(1e5 - u, z, 0, 0.01) from "data.csv" | noise y ~ normal(2e-6)',
        {"t": np.geomspace(15, 86400, 14)},
        [3e-8, 4e-7],
        settlement,
        2e-6,
    ),
    "magnetic resonance": Field(
        "time t | parameter M = 1e-3 in (0, inf) | parameter b = 1.5 in [1, 2] | parameter T1 = 0.3 in (0, inf)"
        " | state m | equation m' = (M - m)/T1 | initial m = M*(1 - b)"
        ' | sensor y = abs(m) from "data.csv" | noise y ~ normal(2e-5)',
        {"t": np.geomspace(0.05, 6, 12)},
        [2.4e-3, 1.9, 1.3],
        recovery,
        2e-5,
    ),
    "sports": Field(
        "time t | parameter drag = 0.05 in (0, inf) | parameter v = 15 in (0, inf) | parameter angle = 0.5 in (0, 1.5)"
        " | state X, Y | let speed = sqrt(X'^2 + Y'^2) | equation X'' = -drag*speed*X'"
        " | equation Y'' = -9.81 - drag*speed*Y' | initial X = 0 | initial Y = 2 | initial X' = v*cos(angle)"
        ' | initial Y\' = v*sin(angle) | sensor y = Y from "data.csv" | noise y ~ normal(0.01)',
        {"t": np.linspace(0.04, 2, 50)},
        [0.21, 40, 0.8],
        shuttlecock,
        0.01,
    ),
    "microelectronics": Field(
        "space x in [0, 0.01] | space z in [0, 0.002] | parameter k = 50 in (0, inf) | parameter h = 1e5 in (0, inf)"
        " | state T | equation T_xx + T_zz = 0 | boundary T_x = 0 at x = [0, 0.01]"
        " | boundary k*T_z = h*(T - 300) at z = 0 | boundary k*T_z = 5e5*(1 + cos(pi*x/0.01)) at z = 0.002"
        ' | sensor y = T from "data.csv" | noise y ~ normal(0.3)',
        grid(x=np.linspace(0.001, 0.009, 5), z=[0.001, 0.002]),
        [148, 2e4],
        chip,
        0.3,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("field", FIELDS.values(), ids=FIELDS)
def test_estimates_errors_and_intervals(field):
    random, truth, scale = np.random.default_rng(1), np.array(field.truth), np.log if field.is_logarithmic else np.array

    def signal(shares):
        return scale(field.model(shares * truth, **field.points))

    clean = signal(np.ones(len(truth)))
    data = random.normal(clean, field.noise) if field.noise else random.poisson(clean)

    def residuals(shares):
        mean = signal(shares)
        if field.noise:
            return (mean - data) / field.noise
        return np.sign(mean - data) * np.sqrt(2 * special.kl_div(data, mean))

    def fitted(misses, start):
        return optimize.least_squares(misses, start, "3-point", diff_step=1e-5, xtol=1e-12, ftol=1e-12, gtol=1e-12)

    best = fitted(residuals, np.ones(len(truth)))
    slopes = np.transpose([signal(best.x + step) - signal(best.x - step) for step in 1e-5 * np.eye(len(truth))]) / 2e-5
    root = slopes / (field.noise or np.sqrt(signal(best.x))[:, None])
    errors = np.sqrt(np.diag(np.linalg.inv(root.T @ root))) * np.abs(truth)

    save("data.csv", **field.points, y=np.exp(data) if field.is_logarithmic else data)
    found = audit(field.text)
    assert not found.failures
    assert "<svg" in found.html or "image/svg" in found.html
    assert np.abs(list(found.point.values()) - best.x * truth) / errors == pytest.approx(0, abs=0.02)
    assert list(found.fisher.sd.values()) == pytest.approx(errors, rel=3e-3)
    assert not {"non", "unknown"} & set(found.structural.verdict.values())
    for index, interval in enumerate(found.profile.intervals.values()):
        for end in np.array([interval.lower, interval.upper]) / truth[index]:
            held = fitted(
                lambda rest, i=index, value=end: residuals(np.insert(rest, i, value)), np.delete(best.x, index)
            )
            assert 2 * (held.cost - best.cost) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=0.01)
