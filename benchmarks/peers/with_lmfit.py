"""Bounds and profile intervals by SciPy's LSODA and lmfit. Usage: with_lmfit.py JOB"""

import sys

import lmfit
import numpy as np
from jobs import job_named, report
from scipy.integrate import odeint
from scipy.special import chdtr

job = job_named(sys.argv[1])


def signal(logs):
    def rates(u, _):
        return job.rates(u, point, lambda matrix, vector: matrix @ vector)

    point = np.exp([each.value for each in logs.values()])
    states = odeint(rates, job.start, np.r_[0, job.times], rtol=1e-6, atol=job.absolute_tolerance / 100, mxstep=9999)
    return (states[1:, job.observed] / job.noise).ravel()


def audit():
    logs = lmfit.create_params(**{f"p{index}": value for index, value in enumerate(np.log(job.nominal))})
    clean = signal(logs)
    minimiser = lmfit.Minimizer(lambda own: signal(own) - clean, logs, scale_covar=False, epsfcn=1e-8, ftol=1e-4)
    best = minimiser.leastsq()
    sd = np.array([each.stderr for each in best.params.values()]) * job.nominal
    found = lmfit.conf_interval(minimiser, best, sigmas=[0.95], prob_func=lambda _, held: chdtr(1, held.chisqr))
    return {"sd": sd, "profile": np.exp([[ends[0][1], ends[-1][1]] for ends in found.values()])}


if __name__ == "__main__":
    report(audit)
