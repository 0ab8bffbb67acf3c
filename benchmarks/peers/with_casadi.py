"""Bounds and profile intervals by CVODES in CasADi, and Gauss-Newton steps. Usage: with_casadi.py JOB [DRAWS]"""

import sys
from functools import partial

import casadi
import numpy as np
from jobs import THRESHOLD, job_named, report
from scipy import sparse


def linearisation(job):
    """From the parameters' logarithms to the whitened predictions and their Jacobian."""
    u, p, logs = casadi.SX.sym("u", len(job.start)), casadi.SX.sym("p", 3), casadi.MX.sym("logs", 3)
    rates = job.rates(u, p, lambda matrix, vector: casadi.DM(sparse.csc_matrix(matrix)) @ vector)
    options = {"reltol": 1e-4, "abstol": job.absolute_tolerance}
    if not job.is_stiff:
        options |= {"linear_multistep_method": "adams", "nonlinear_solver_iteration": "functional"}
    system = {"x": u, "p": p, "ode": casadi.vcat(rates) if isinstance(rates, list) else rates}
    states = casadi.integrator("solve", "cvodes", system, 0, job.times, options)(x0=job.start, p=casadi.exp(logs))["xf"]
    signal = casadi.vec(np.diag(1 / job.noise) @ states[job.observed.tolist(), :])
    both = casadi.Function("both", [logs], [signal, casadi.jtimes(signal, logs, casadi.DM.eye(3))])
    return lambda point: tuple(np.array(part).squeeze() for part in both(point))


def interval_end(linearised, data, point, index, side):
    """Each step goes to the linearised model's own end."""
    for _ in range(30):
        signal, jacobian = linearised(point)
        covariance = np.linalg.inv(jacobian.T @ jacobian)
        to_best = covariance @ jacobian.T @ (data - signal)
        room = max(THRESHOLD - np.sum((signal + jacobian @ to_best - data) ** 2), 0)
        step = to_best + side * covariance[index] * np.sqrt(room / covariance[index, index])
        point = point + step
        if np.linalg.norm(jacobian @ step) < 0.1:
            break
    return np.exp(point[index])


def least_cost(linearised, data, point, free):
    for _ in range(30):
        signal, jacobian = linearised(point)
        step = np.linalg.lstsq(jacobian * free, data - signal)[0]
        step /= max(1, np.abs(step).max())
        point = point + step
        if np.sum((jacobian @ step) ** 2) < 0.02:
            break
    return np.sum((signal + jacobian @ step - data) ** 2), point


def audit(linearised, nominal, draws):
    truth = np.log(nominal)
    clean, jacobian = linearised(truth)
    covariance = np.linalg.inv(jacobian.T @ jacobian)
    sd = np.sqrt(np.diag(covariance))
    reach = np.sqrt(THRESHOLD) * covariance / sd[:, None]
    ends = [[interval_end(linearised, clean, truth + side * reach[i], i, side) for side in (-1, 1)] for i in range(3)]
    covered = np.zeros(3)
    for data in clean + np.random.default_rng(0).normal(size=(draws, len(clean))):
        least, best = least_cost(linearised, data, truth, np.ones(3))
        for index, is_held in enumerate(np.eye(3, dtype=bool)):
            held = least_cost(linearised, data, np.where(is_held, truth, best), ~is_held)[0]
            covered[index] += held - least < THRESHOLD
    return {"sd": sd * nominal, "profile": ends, "coverage": covered / max(draws, 1)}


if __name__ == "__main__":
    job = job_named(sys.argv[1])
    report(partial(audit, linearisation(job), job.nominal, int(sys.argv[2]) if sys.argv[2:] else 0))
