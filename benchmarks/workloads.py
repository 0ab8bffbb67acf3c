"""Specs that grow with one size. Each function writes its data into a folder and returns the spec's text."""

import numpy as np


def _save(path, **columns):
    np.savetxt(path, np.column_stack(list(columns.values())), "%.8g", ",", header=",".join(columns), comments="")


def formula_fit(folder, observations):
    t = np.linspace(0, 10, observations)
    y = 2 * np.exp(-0.3 * t) * np.cos(2.1 * t + 0.4) + 0.5 + np.random.default_rng(0).normal(0, 0.2, observations)
    _save(folder / "ring.csv", t=t, y=y)
    return """
time t
parameter A = 1 in (0, inf)
parameter decay = 0.5 in (0, inf)
parameter omega = 2 in (0, inf)
parameter phase = 0.1 in [-3.2, 3.2]
parameter offset = 0.3
sensor y = A*exp(-decay*t)*cos(omega*t + phase) + offset from "ring.csv"
noise y ~ normal(0.2)
"""


def ode_fit(folder, observations):
    t = np.linspace(0.01, 20, observations)
    y = 5 / (1 + 24 * np.exp(-0.6 * t)) + np.random.default_rng(0).normal(0, 0.3, observations)
    _save(folder / "growth.csv", t=t, y=y)
    return """
time t
parameter r = 1 in (0, inf)
parameter K = 3 in (0, inf)
parameter n0 = 0.1 in (0, inf)
state n
equation n' = r*n*(1 - n/K)
initial n = n0
sensor y = n from "growth.csv"
noise y ~ normal(0.3)
"""


def pde_camera(folder, observations):
    side = round(observations**0.5)
    return f"""
time t in [0, 4]
space x in [0, 1]
parameter D = 0.02 in (0, inf)
parameter r = 1.2 in (0, inf)
parameter K = 1 in (0, inf)
state u
equation u_t = D*u_xx + r*u*(1 - u/K)
initial u = 0.3*exp(-(x/0.25)^2)
boundary u_x = 0 at x = [0, 1]
sensor film = u at x = linspace(0, 1, {side}), t = linspace(0.1, 4, {side})
noise film ~ normal(0.1)
"""


def coefficient_function(folder, knots):
    return f"""
time t in [0, 0.5]
space x in [0, 1]
parameter k(x) = 1 + 0.5*sin(3*x) in (0, inf) knots {knots}
state u
equation u_t = diff(k*u_x, x)
initial u = 0
boundary u = 1 - exp(-40*t) at x = 0
boundary u = 0 at x = 1
sensor probes = u at x = linspace(0.002, 0.998, {2 * knots}), t = linspace(0.02, 0.5, 10)
noise probes ~ normal(1e-4)
analyze structural, sensitivity, fisher, conditioning
"""


def reaction_chain(folder, parameters):
    lines = ["time t", "state " + ", ".join(f"c{i}" for i in range(parameters))]
    for i in range(parameters):
        inflow = f"k{i - 1}*c{i - 1}/(1 + c{i - 1})" if i else "0"
        lines += [
            f"parameter k{i} = {1 + i % 5 / 4} in (0, inf)",
            f"equation c{i}' = {inflow} - k{i}*c{i}/(1 + c{i})",
            f"initial c{i} = {2 - i % 2}",
            f"sensor y{i} = c{i} at t = linspace(0.5, 6, 12)",
            f"noise y{i} ~ normal(0.05)",
        ]
    return "\n".join(lines)


def doses(folder, experiments):
    return f"""
time t
covariate dose
parameter ka = 1.1 in (0, inf)
parameter vmax = 4 in (0, inf)
parameter km = 8 in (0, inf)
state gut, body
equation gut' = -ka*gut
equation body' = ka*gut - vmax*body/(km + body)
initial gut = dose
initial body = 0
sensor level = body at dose = geomspace(1, 100, {experiments}), t = [0.5, 1, 2, 4, 8, 16]
noise level ~ normal(0.5)
"""


def course_of_doses(folder, count):
    times = ", ".join(f"{12 * index} + lag" for index in range(count))
    return f"""
time t
parameter ka = 1.1 in (0, inf)
parameter vmax = 4 in (0, inf)
parameter km = 8 in (0, inf)
parameter lag = 0.4 in (0, 0.9)
state gut, body
equation gut' = -ka*gut
equation body' = ka*gut - vmax*body/(km + body)
initial gut = 0
initial body = 0
jump gut = gut + 20 at t = [{times}]
sensor level = body at t = [1, 2, 4, 8, {", ".join(str(12 * count - hours) for hours in (11, 10, 8, 1))}]
noise level ~ normal(0.3)
"""


def logged_forcing(folder, rows):
    random, t = np.random.default_rng(0), np.linspace(0, 240, rows)
    outside = 8 + 6 * np.sin(2 * np.pi * t / 24) + random.normal(0, 0.3, rows)
    _save(folder / "weather.csv", t=t, outside=outside)
    return """
time t in [0, 240] unit "h"
input outside from "weather.csv"
parameter wall_time = 20 in (0, inf) unit "h"
parameter room_time = 3 in (0, inf) unit "h"
parameter gain = 1.5 in (0, inf) unit "K/h"
state wall, room
equation wall' = (outside + room - 2*wall)/wall_time
equation room' = (wall - room)/room_time + (outside - room)/30 + gain
initial wall = 12
initial room = 18
sensor inside = room at t = linspace(1, 240, 240)
noise inside ~ normal(0.2)
"""


def logged_boundary(folder, rows):
    random, t = np.random.default_rng(0), np.linspace(0, 10, rows)
    _save(folder / "surface.csv", t=t, surface=15 + 8 * np.sin(2 * np.pi * t) + random.normal(0, 0.2, rows))
    return """
time t in [0, 10] unit "d"
space z in [0, 1] unit "m"
input surface from "surface.csv"
parameter kappa = 0.04 in (0, inf) unit "m^2/d"
parameter flow = 0.05 unit "m/d"
state T
equation T_t = kappa*T_zz - flow*T_z
initial T = 15
boundary T = surface at z = 0
boundary T_z = 0 at z = 1
sensor soil = T at z = [0.05, 0.1, 0.3], t = linspace(0.1, 10, 100)
noise soil ~ normal(0.1)
"""


def thin_front(folder, sharpness):
    """The front's width is one over `sharpness`, so the grid grows with it."""
    return f"""
time t in [0, 1]
space x in [0, 1]
parameter D = {0.3 / sharpness:g} in (0, inf)
parameter r = {0.3 * sharpness:g} in (0, inf)
state u
equation u_t = D*u_xx + r*u*(1 - u)*(u + 0.5)
initial u = (1 - tanh({sharpness}*(x - 0.1)/3))/2
boundary u_x = 0 at x = [0, 1]
sensor probes = u at x = linspace(0.15, 0.5, 8), t = linspace(0.02, 1, 50)
noise probes ~ normal(0.05)
"""


# Each with a size, and ten times that.
GROWING = [
    ("Observations, formula fit", formula_fit, 100_000),
    ("Observations, ODE fit", ode_fit, 100_000),
    ("Observations, PDE", pde_camera, 100_000),
    ("Knots of a coefficient, without profiles", coefficient_function, 20),
    ("States and parameters", reaction_chain, 4),
    ("Experiments", doses, 100),
    ("Doses with a lag", course_of_doses, 30),
    ("Rows of forcing, ODE", logged_forcing, 1000),
    ("Rows of forcing, PDE", logged_boundary, 1000),
    ("Sharpness of a front", thin_front, 30),
]
