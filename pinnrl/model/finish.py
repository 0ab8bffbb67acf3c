"""Checks the sensors, their noise and the priors against the whole problem."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from pinnrl.arrays import Mask
from pinnrl.language.diagnostics import Diagnostic, Errors, error, listed
from pinnrl.language.syntax import Node
from pinnrl.model.nodes import Comparison, jets_in, subexpressions
from pinnrl.model.noise import MEANINGS, arguments_of
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.priors import Prior
from pinnrl.model.problem import FileUse, Problem
from pinnrl.model.program import evaluate
from pinnrl.model.samples import check_total


def finish_sensors(problem: Problem, families: Mapping[str, Node], errors: Errors) -> Problem:
    beyond, files = list(problem.unsupported), list(problem.files)
    for sensor in problem.sensors:
        with errors.collect():
            if isinstance(sensor, Sample):
                check_total(problem, sensor)
                continue
            beyond += _limits_of_record(problem, sensor, families.get(sensor.name))
            if matrix := sensor.noise.covariance:
                _check_matrix_size(problem, sensor, families[sensor.name])
                files.append(FileUse(f"the noise of {sensor.name}", matrix.file, matrix.sha256, len(matrix.root), 0))
            elif not problem.gaps:
                _check_arguments(problem, sensor, arguments_of(families[sensor.name]))
    for prior in problem.priors:
        with errors.collect():
            _check_prior(problem, prior)
    sensors = tuple(_with_moved_noise(problem, sensor) for sensor in problem.sensors)
    return replace(problem, sensors=sensors, unsupported=tuple(beyond), files=tuple(files))


def _with_moved_noise(problem: Problem, sensor: Sensor) -> Sensor:
    """Where a parameter moves a sensor, noise that depends on the place moves with it."""
    if not (places := problem.namespace.moving.get(sensor.name)):
        return sensor
    arguments = {name: argument.xreplace(places) for name, argument in sensor.noise.arguments.items()}
    return replace(sensor, noise=replace(sensor.noise, arguments=arguments))


def _limits_of_record(problem: Problem, sensor: Sensor, family: Node | None) -> Iterator[Diagnostic]:
    """What keeps a continuous record from the numeric analyses; `structural` can still take it."""
    for axis in (problem.axes[name] for name in sensor.continuous):
        record = f"`{sensor.name}` is a continuous record along `{axis.name}`"
        fix = f"list its points with `at {axis.name} = …`"
        if family and (sensor.noise.family != "normal" or list(sensor.noise.arguments) != ["sd"]):
            yield Diagnostic(family.span, f"{record}, for which only `normal(sd)` noise is defined", fix)
        elif not math.isfinite(axis.upper - axis.lower) and (problem.evolution or axis == problem.time):
            yield Diagnostic(sensor.span, f"{record}, which has no end", f"give the axis a range, or {fix}")
        elif axis.ends:
            yield Diagnostic(sensor.span, f"{record}, whose ends depend on parameters", fix)
        elif any(isinstance(node, Comparison) and jets_in(node) for node in subexpressions([sensor.expression])):
            yield Diagnostic(
                sensor.span, f"{record} that may jump where a state decides", f"use `min` or `max`, or {fix}"
            )


def _check_matrix_size(problem: Problem, sensor: Sensor, family: Node) -> None:
    """One matrix serves each sensor of its line, or all of them together."""
    matrix = sensor.noise.covariance
    assert matrix is not None
    sharing = [other for other in problem.sensors if other.noise.covariance is matrix]
    sizes, count = [other.size for other in sharing], len(matrix.root)
    is_joint = count == sum(sizes) and len({other.replicates for other in sharing}) == 1
    if not (is_joint or set(sizes) == {count} or any(other.continuous for other in sharing)):
        has = f"{listed(other.name for other in sharing)} {'has' if len(sharing) == 1 else 'have'}"
        cause = f"the covariance in `{matrix.file}` has {count} rows, but {has} {' + '.join(map(str, sizes))} points"
        raise error(family.span, cause, "give a row and a column for each observation, in their order")


def _check_arguments(problem: Problem, sensor: Sensor, nodes: Mapping[str, Node]) -> None:
    """One that depends on the signal can be checked only after solving."""
    values = {**problem.values_at(problem.nominal), **sensor.coordinates, **sensor.columns}
    for name, expression in sensor.noise.arguments.items():
        if expression.has(sensor.symbol, *sensor.continuous):
            continue
        found = np.broadcast_to(evaluate(expression, values), sensor.size)
        is_sound, wanted = (found > 0) & np.isfinite(found), "positive"
        fix = "give the size of the measurement error, or estimate it as a parameter"
        if name == "n":
            is_sound, wanted = is_sound & np.isclose(found, found.round(), rtol=1e-12), "a positive whole number"
        if name not in ("sd", "scale"):
            fix = "correct it" + ", or estimate it as a positive parameter" * (name != "n")
        if not is_sound.all():
            cause = f"the noise's {MEANINGS[name]} must be {wanted}, but is {found[is_sound.argmin()]:g}"
            raise error(nodes[name].span, f"{cause} for {_first(sensor, ~is_sound)}", fix)
        if name == "n" and sensor.data is not None and (is_over := sensor.data > found.round()).any():
            row = is_over.argmax()
            cause = f"the count {sensor.data[row]:g} for {_first(sensor, is_over)} exceeds the {found[row]:g} trials"
            raise error(nodes[name].span, cause, "correct the count or the number of trials")


def _first(sensor: Sensor, is_faulty: Mask) -> str:
    row = is_faulty.argmax()
    return f"`{sensor.name}`" + "".join(f", {name} = {column[row]:g}" for name, column in sensor.coordinates.items())


def _check_prior(problem: Problem, prior: Prior) -> None:
    parameter = next(parameter for parameter in problem.parameters if parameter.symbol == prior.symbol)
    if prior.is_logarithmic and parameter.nominal <= 0:
        cause = f"a lognormal prior needs a positive parameter, but `{parameter.name}` is {parameter.nominal:g}"
        raise error(prior.span, cause, "give it a positive nominal value, or use `normal(mean, sd)`")
