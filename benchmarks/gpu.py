"""The same work on the CPU and on a GPU. Each is run twice, and the first run on the GPU includes its compilation."""

from dataclasses import replace

import numpy as np
from measuring import OWN_SPECS, SPECS, seconds, table, timed

import pinnrl
from pinnrl import hardware
from pinnrl.analysis import calibration
from pinnrl.hardware import one_thread
from pinnrl.network.setup import Options, Setup
from pinnrl.network.training import train
from pinnrl.progress import silent


def study_of(spec, **options):
    return pinnrl.compile(spec, analyze="fisher", device="cpu", **options).fisher.study


def refits(spec):
    study = study_of(spec)
    return lambda: calibration.run(study, 10_000).refits.estimates


def solve_3d():
    resolved = study_of(OWN_SPECS / "colony_3d.pid").resolved
    model = resolved.model.at(replace(resolved.model.resolution, most_steps=None)).finer().finer()
    return lambda: model.afresh().predict(resolved.point[None]).jacobian


def training(**options):
    resolved = study_of(SPECS / "heat.pid").resolved
    return lambda: train(Setup(resolved, Options(**options), 0), silent).history[-1, 3:]


WORK = {
    "10,000 refits of `fisher_kpp_2d.pid`": lambda: refits(SPECS / "fisher_kpp_2d.pid"),
    "10,000 refits of `fisher_kpp.pid`": lambda: refits(SPECS / "fisher_kpp.pid"),
    "A solve of `colony_3d.pid`, 262,144 unknowns": solve_3d,
    "100 steps of the default network": lambda: training(steps=100),
    "20 steps of 3 × 32 units on 4,000 points": lambda: training(steps=20, width=32, depth=3, points=4000),
}


def twice(work, device):
    with hardware.using(hardware.Hardware(device)), one_thread(), np.errstate(all="ignore"):
        return timed(work)[1], *timed(work)


def rows():
    for name, prepare in WORK.items():
        work = prepare()
        (_, expected, on_cpu), (first, found, on_gpu) = twice(work, "cpu"), twice(work, "gpu")
        gap = np.nanmax(np.abs(found - expected)) / np.nanmax(np.abs(expected))
        yield name, seconds(on_cpu), seconds(on_gpu), f"{on_cpu / on_gpu:.1f}", seconds(first), f"{gap:.0e}"


def run():
    if gpu := hardware.find_gpu():
        headings = "Work", f"CPU, {hardware.cores()} cores", gpu.device_kind, "Ratio", "First run", "Difference"
        return table(headings, rows())
    return None
