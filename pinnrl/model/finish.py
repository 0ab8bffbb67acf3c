"""Checks the sensors against the whole problem."""

from collections.abc import Mapping
from dataclasses import replace

from pinnrl.language.diagnostics import Errors, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.outputs import Sample
from pinnrl.model.problem import Problem
from pinnrl.model.samples import check_total
from pinnrl.model.sensors import check_noise


def finish_sensors(problem: Problem, scales: Mapping[str, Node], errors: Errors) -> Problem:
    beyond = list(problem.unsupported)
    for sensor in problem.sensors:
        with errors.collect():
            if isinstance(sensor, Sample):
                check_total(problem, sensor)
                beyond += unsupported(sensor.span, "numeric analyses of a `sample`").diagnostics
            elif sensor.continuous:
                beyond += unsupported(sensor.span, "numeric analyses of a continuous record").diagnostics
            elif not problem.gaps:
                check_noise(problem, sensor, scales[sensor.name])
    return replace(problem, unsupported=tuple(beyond))
