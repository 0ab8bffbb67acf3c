"""Bounds and profile intervals by AMICI, pyPESTO and Fides. Usage: with_amici.py JOB BUILD_FOLDER

The model is built if the folder is empty. Profile steps are 0.2 standard deviations: the default ones are too coarse.
"""

import logging
import sys
from pathlib import Path

import amici
import numpy as np
import pypesto
import pypesto.optimize
import pypesto.profile
from amici.sim import sundials
from jobs import THRESHOLD, job_named, report


def build(job, folder):
    import sympy as sp
    from amici.importers.antimony import antimony2amici
    from amici.importers.utils import MeasurementChannel

    u, p = np.array(sp.symbols(f"u:{len(job.start)}")), sp.symbols("p:3")
    rates = job.rates(u, p, lambda matrix, vector: matrix.toarray() @ vector)
    lines = [f"{name} = 1" for name in p]
    for name, start, rate in zip(u, job.start, rates, strict=True):
        lines += [f"species {name} = {start}", f"{name}' = {rate}".replace("**", "^")]
    pairs = zip(job.observed, job.noise, strict=True)
    channels = [MeasurementChannel(f"y{row}", formula=f"u{row}", sigma=float(noise)) for row, noise in pairs]
    antimony2amici("\n".join(lines), model_name="job", output_dir=folder, observation_model=channels)


def audit(job, model):
    truth, solver = np.log(job.nominal), model.create_solver()
    model.set_timepoints(job.times)
    model.set_parameter_scale(sundials.ParameterScaling.ln)
    model.set_free_parameters(truth)
    solver.set_relative_tolerance(1e-5)
    solver.set_absolute_tolerance(job.absolute_tolerance / 10)
    data = sundials.ExpData(model.get())
    data.set_measurements(sundials.run_simulation(model, solver).y.ravel())
    objective = pypesto.AmiciObjective(model, solver, [data], guess_steadystate=False)
    problem = pypesto.Problem(objective, truth - 10, truth + 10, x_guesses=[truth])
    optimiser = pypesto.optimize.FidesOptimizer(verbose=logging.ERROR, options={"fatol": 1e-3})
    result = pypesto.optimize.minimize(problem, optimiser, n_starts=1, progress_bar=False)
    sd, ends = np.sqrt(np.diag(np.linalg.inv(objective.get_hess(truth)))), []
    for index, step in enumerate(0.2 * sd):
        options = pypesto.profile.ProfileOptions(
            default_step_size_absolute=step,
            min_step_size_absolute=step,
            max_step_size_absolute=step,
            default_step_size_relative=0,
            step_size_precheck_mode="off",
        )
        pypesto.profile.parameter_profile(
            problem, result, optimiser, None, [index], None, 0, "fixed_step", options, progress_bar=False
        )
        path = result.profile_result.list[-1][index]
        places = path.x_path[index]
        roots = np.sign(places - truth[index]) * np.sqrt(2 * (path.fval_path - path.fval_path.min()))
        ends.append(np.exp(np.interp(np.sqrt(THRESHOLD) * np.array([-1, 1]), roots, places)))
    return {"sd": sd * job.nominal, "profile": ends}


if __name__ == "__main__":
    job, folder = job_named(sys.argv[1]), Path(sys.argv[2])
    if not any(folder.glob("*")):
        build(job, folder)
    model = amici.import_model_module("job", folder).get_model()
    report(lambda: audit(job, model))
