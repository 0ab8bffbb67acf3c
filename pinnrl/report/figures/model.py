"""The sensors on the solution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pinnrl.analysis import sweeps
from pinnrl.analysis.maps import Map, field_maps
from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats, distinct_rows
from pinnrl.model.outputs import Sensor
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import HALF, MANY_POINTS, THIRD, WHOLE, Picture, label, picture

MOST_SENSORS = 24
MOST_DOTS = 20_000
_MOST_LINES = 50
_MOST_MAPPED = 4


@dataclass(frozen=True)
class Scene:
    """A sensor with what is drawn around it, computed once for all figures."""

    study: Study
    sensor: Sensor
    rows: slice
    curves: sweeps.Curves | None
    maps: list[Map]  # only with the first sensor of those that measure one thing

    @property
    def sd(self) -> Floats:
        return self.study.resolved.at.sd[0, self.rows]

    @property
    def predicted(self) -> Floats:
        return self.study.resolved.at.prediction.values[0, self.rows]


def scenes(study: Study) -> list[Scene]:
    shown = dict(list(study.problem.sensor_rows.items())[:MOST_SENSORS])
    firsts = [next(s for s in shown if s.expression == thing) for thing in dict.fromkeys(s.expression for s in shown)]
    wanted = [
        sweep
        for sensor in shown
        for sweep in (
            sweeps.curves(study, sensor),
            field_maps(study, sensor) if sensor in firsts[:_MOST_MAPPED] else None,
        )
    ]
    found = iter(sweeps.follow(study, wanted))
    return [Scene(study, sensor, rows, next(found), next(found) or []) for sensor, rows in shown.items()]


def mapped(scenes: list[Scene]) -> list[tuple[list[Map], list[Scene]]]:
    """The maps of each thing that is measured, with the sensors that measure it."""
    return [
        (first.maps, [scene for scene in scenes if scene.sensor.expression == first.sensor.expression])
        for first in scenes
        if first.maps
    ]


def mark_sensors(axes: Axes, field: Map, group: list[Scene]) -> None:
    """Those beside a slice through a body are drawn as crosses."""
    symbols = field.across.symbol, field.up.symbol
    depth = [(axis, place) for axis, place in field.fixed.items() if axis in group[0].study.problem.space]
    style: dict[str, Any] = {"clip_on": False, "scalex": False, "scaley": False}
    for sensor in (scene.sensor for scene in group if all(name in scene.sensor.coordinates for name in symbols)):
        is_beside = np.any([~np.isclose(sensor.coordinates[a.symbol], place, atol=0) for a, place in depth], axis=0)
        points = np.column_stack([*(sensor.coordinates[name] for name in symbols), is_beside + np.zeros(sensor.size)])
        if len(lines := [i for i, name in enumerate(symbols) if name in sensor.continuous]) == 1:
            for place in np.unique(points[:, 1 - lines[0]])[:_MOST_LINES]:
                (axes.axhline, axes.axvline)[lines[0]](place, color="white", lw=1, clip_on=False)
        if lines:
            continue
        points = distinct_rows(points)[0]
        points, is_many = points[:: 1 + len(points) // MOST_DOTS], len(points) > MANY_POINTS
        size = 1 if is_many else 2.6 if len(points) > 20 else 4
        beside, inside = points[points[:, 2] == 1], points[points[:, 2] == 0]
        axes.plot(
            *beside.T[:2], "X", ms=1.3 * size, mfc="white", mec="black", mew=size / 10, rasterized=is_many, **style
        )
        axes.plot(*inside.T[:2], "o", ms=size, mfc="white", mec="black", mew=size / 7, rasterized=is_many, **style)
    label(axes.xaxis, field.across.name, field.across.unit, 4)
    label(axes.yaxis, field.up.name, field.up.unit)
    if (
        field.is_in_space
        and field.across.unit == field.up.unit
        and 0.7 < np.ptp(field.rows) / np.ptp(field.columns) < 2
    ):
        axes.set_aspect("equal")


def colour_bar(image: Any, axes: Axes, side: str) -> Axes:
    """Fixed to the map, since a map with true proportions does not fill its place in the layout."""
    if axes.get_aspect() == "auto":
        return axes.figure.colorbar(image, ax=axes, location=side, aspect=24, pad=0.03).ax
    bounds = {"right": (1.03, 0, 0.035, 1), "top": (0, 1.04, 1, 0.05), "bottom": (0, -0.33, 1, 0.05)}[side]
    return axes.figure.colorbar(image, cax=axes.inset_axes(bounds), location=side).ax


def solution_maps(scenes: list[Scene]) -> list[Picture]:
    """The maps of one signal share a colour scale."""
    found, pictures = mapped(scenes), []
    count = sum(len(fields) for fields, _ in found)
    width = THIRD if count % 3 == 0 else WHOLE if count == 1 and not found[0][0][0].is_in_space else HALF
    for fields, group in found:
        values, sensor = np.concatenate([field.values.ravel() for field in fields]), group[0].sensor
        finite = values[np.isfinite(values)]
        scale = {"vmin": finite.min(), "vmax": finite.max()} if len(finite) else {}
        for field in fields:
            figure = canvas.panel(width, 2.7 if width == THIRD else 2.5)
            axes = figure.subplots()
            image = canvas.heat(axes, field.columns, field.rows, field.values, cmap="cividis", **scale)
            mark_sensors(axes, field, group)
            if width == THIRD:
                label(colour_bar(image, axes, "bottom").xaxis, sensor.name, sensor.unit, 4)
            else:
                label(colour_bar(image, axes, "right").yaxis, sensor.name, sensor.unit)
            axes.set_title(canvas.setting(field.fixed), size=7.5)
            about = f"{sensor.name} over {field.across.name} and {field.up.name}, with the sensors"
            pictures.append(picture(figure, about))
    return pictures
