"""Bounds with all interval ends, and refits, once everything is compiled."""

import numpy as np
from measuring import OWN_SPECS, SPECS, medians, seconds, table, timed

import pinnrl
from pinnrl.analysis import calibration
from pinnrl.hardware import one_thread
from pinnrl.inference.accuracy import resolve
from pinnrl.inference.confirmation import confirm, confirming_starts, draw_curves
from pinnrl.inference.information import Information
from pinnrl.inference.sides import sides_of, targets
from pinnrl.inference.slices import Slicer
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.inference.walk import walk_all

# Each job's spec, the tolerance of its reference, its peers, and the rounds.
JOBS = {
    "kpp": (SPECS / "fisher_kpp.pid", 1e-8, ["script", "casadi", "amici", "lmfit"], 5),
    "robertson": (SPECS / "robertson.pid", 1e-8, ["script", "casadi", "amici", "lmfit"], 5),
    "kpp2d": (SPECS / "fisher_kpp_2d.pid", 1e-6, ["script", "casadi"], 5),
    "sharp2d": (OWN_SPECS / "sharp_2d.pid", 1e-5, ["casadi"], 3),
    "kpp3d": (OWN_SPECS / "colony_3d.pid", 2e-5, ["casadi"], 3),
}
NAMES = {"script": "CasADi, hand-tuned script", "casadi": "CasADi, ours", "amici": "AMICI", "lmfit": "lmfit"}


def bounds_and_ends(model, threshold):
    point = model.ranges.nominal
    at = model.linearise(point[None])
    sd, slicer = Information.of(at.root[0], np.zeros_like(at.root[0])).parameter_sd, Slicer(model, point)
    sides = [side for target in targets(model, at) for side in sides_of(model, at, target, threshold)]
    return sd, slicer, walk_all(slicer, sides)


def of_job(peers, job):
    spec, tolerance, names, rounds = JOBS[job]
    exact = pinnrl.compile(spec, analyze="fisher, profile", tolerance=tolerance)
    exact_sd, problem = np.array(list(exact.fisher.sd.values())), exact.fisher.study.problem
    exact_ends = np.array([(found.lower, found.upper) for found in exact.profile.intervals.values()])
    names, found = [name for name in names if name != "script" or peers.script], {}

    def errors(sd, ends):
        in_ends = np.abs(ends - exact_ends) / np.abs(exact_ends - problem.nominal[:, None])
        return f"{np.abs(sd / exact_sd - 1).max():.3%} / {in_ends.max():.3%}"

    def one_round():
        resolved, refining = timed(resolve, StatisticalModel(problem), problem.nominal, 1e-3)
        (sd, slicer, ends), solving = timed(bounds_and_ends, resolved.model.afresh(), exact.profile.threshold)
        starts = confirming_starts(resolved, problem.nominal[None], len(ends), 0)
        checking = timed(lambda: confirm(slicer, ends, draw_curves(slicer, ends), starts))[1]
        found["own"] = errors(sd, np.reshape([end.side.target.value(end.last.coordinate) for end in ends], (-1, 2)))
        for name in names:
            if name not in found or name in ("script", "casadi"):  # the others are far behind, and slow to wait for
                found[name] = peers.run(name, job, *[peers.python.parents[1] / job] * (name == "amici"))
        return solving, refining + checking, *(found[name]["solve_seconds"] for name in names)

    with one_thread(), np.errstate(all="ignore"):
        ours, checks, *theirs = medians(one_round, rounds)
    yield f"`{spec.name}`", f"pinnrl; its checks and curves add {seconds(checks)}", seconds(ours), "", found["own"]
    for name, time in zip(names, theirs, strict=True):
        yield "", NAMES[name], seconds(time), f"{time / ours:.1f}", errors(found[name]["sd"], found[name]["profile"])


def of_refits(peers, job, draws):
    study = pinnrl.compile(JOBS[job][0], analyze=f"fisher, calibration(draws = {draws})").fisher.study
    names = ["script", "casadi"] if peers.script else ["casadi"]

    def one_round():
        with one_thread(), np.errstate(all="ignore"):
            ours = timed(calibration.run, study, draws)[1]
        return ours, *(peers.run(name, job, draws)["solve_seconds"] for name in names)

    ours, *theirs = one_round()
    yield f"{draws:,} refits of `{JOBS[job][0].name}`", "pinnrl", seconds(ours), "", ""
    yield from (("", NAMES[n], seconds(time), f"{time / ours:.1f}", "") for n, time in zip(names, theirs, strict=True))


def run(peers):
    def rows():
        for job in JOBS:
            yield from of_job(peers, job)
        yield from of_refits(peers, "kpp", 1000)
        yield from of_refits(peers, "kpp2d", 200)

    return table(("Work", "By", "Time", "Ratio", "Error of bounds / ends"), rows())
