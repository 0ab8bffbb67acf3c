"""Checks the options of `design` against the problem."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pinnrl.language.diagnostics import error, listed, suggest
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.families import check_levels
from pinnrl.model.nodes import symbol
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.points import lies_outside, lower_list, outside
from pinnrl.model.problem import Problem

_OWN = ("sensor", "choose", "criterion")
_MOST_CANDIDATES, _MOST_ENTRIES = 20_000, 5e7


def design_options(path: Node, keywords: Sequence[Node], problem: Problem, lowerer: Lowerer) -> dict[str, Any]:
    given, example = {key.text: (key, value) for key, value in keywords}, "`x = linspace(0, 1, 21)`"
    sensor = _sensor(path, given.get("sensor"), problem)
    along = [key for name, (key, _) in given.items() if name not in _OWN]
    for key in (
        key for key in along if symbol(key.text) not in sensor.coordinates or symbol(key.text) in sensor.continuous
    ):
        choices = [*_OWN, *map(str, sensor.coordinates)]
        cause = f"`{key.text}` is neither an option of `design` nor a coordinate that `{sensor.name}` lists"
        raise error(key.span, cause, suggest(key.text, choices, f"use one of {listed(choices)}"))
    if len(along) != 1:
        cause = "`design` takes the candidates of exactly one axis or covariate"
        raise error((along[1:] or [path])[0].span, cause, f"give one list, like {example}")
    (key, value), coordinate = given[along[0].text], symbol(along[0].text)
    candidates = np.unique(lower_list(lowerer, value))
    _check_candidates(key, value, candidates, sensor, problem)
    choose = float(min(len(np.unique(sensor.coordinates[coordinate])), len(candidates)))
    if "choose" in given and (choose := lowerer.constant(given["choose"][1], "an option")) not in range(
        1, len(candidates) + 1
    ):
        cause = f"cannot choose {choose:g} of {len(candidates)} different candidates"
        raise error(given["choose"][1].span, cause, f"write a whole number from 1 to {len(candidates)}")
    criterion = given["criterion"][1].text.upper() if "criterion" in given else "D"
    if criterion not in ("D", "A", "E"):
        raise error(given["criterion"][1].span, "there is no such criterion", 'write "D", "A" or "E"')
    return {
        "sensor": sensor.name,
        "along": key.text,
        "candidates": candidates.tolist(),
        "choose": int(choose),
        "criterion": criterion,
    }


def _sensor(path: Node, option: tuple[Node, Node] | None, problem: Problem) -> Sensor:
    sensors = {sensor.name: sensor for sensor in problem.sensors if not isinstance(sensor, Sample)}
    name, span = (
        (option[1].text, option[1].span) if option else (next(iter(sensors)) if len(sensors) == 1 else "", path.span)
    )
    if name not in sensors:
        fix = suggest(name, sensors, f"write `sensor = NAME` with one of {listed(sensors)}" if sensors else "add one")
        raise error(span, f"`{name}` is not a sensor" if name else "`design` needs the sensor to move", fix)
    if sensors[name].noise.covariance:
        raise error(span, f"the covariance of `{name}` is known only at its present points", "state it with `tau`")
    return sensors[name]


def _check_candidates(key: Node, value: Node, candidates: np.ndarray, sensor: Sensor, problem: Problem) -> None:
    coordinate, names = symbol(key.text), problem.namespace
    if coordinate in names.moving.get(sensor.name, ()):
        raise error(
            key.span, f"a parameter moves `{sensor.name}` along `{key.text}`", "choose along another coordinate"
        )
    if (is_outside := outside(candidates, problem.axes.get(coordinate)) | ~np.isfinite(candidates)).any():
        cause = f"the candidate {candidates[is_outside][0]:g} {lies_outside(problem.axes.get(coordinate))}"
        raise error(value.span, cause, "widen the axis, or leave it out")
    check_levels(names.families.values(), coordinate, candidates, value.span)
    rows, count = sensor.size / len(np.unique(sensor.coordinates[coordinate])), len(problem.parameters)
    if len(candidates) > _MOST_CANDIDATES or len(candidates) * max(rows, count) * count > _MOST_ENTRIES:
        raise error(value.span, f"{len(candidates):,} candidates are too many for this model", "list fewer")
