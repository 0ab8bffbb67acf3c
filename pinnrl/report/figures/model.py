"""The sensors on the solution, and the data with the fit and its residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pinnrl.analysis import sweeps
from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats
from pinnrl.model.outputs import Sensor
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, MANY_POINTS, MARKERS, WHOLE, Picture, label, picture

MOST_SENSORS = 24
_MOST_DOTS = 20_000


@dataclass(frozen=True)
class Scene:
    """A sensor with what is drawn around it, computed once for all figures."""

    study: Study
    sensor: Sensor
    rows: slice

    @cached_property
    def curves(self) -> sweeps.Curves | None:
        return sweeps.curves(self.study, self.sensor)

    @cached_property
    def map(self) -> sweeps.Map | None:
        return sweeps.field_map(self.study, self.sensor)

    @property
    def sd(self) -> Floats:
        return self.study.resolved.at.sd[0, self.rows]

    @property
    def predicted(self) -> Floats:
        return self.study.resolved.at.prediction.values[0, self.rows]


def scenes(study: Study) -> list[Scene]:
    return [Scene(study, sensor, rows) for sensor, rows in list(study.problem.sensor_rows.items())[:MOST_SENSORS]]


def mapped(scenes: list[Scene]) -> list[tuple[sweeps.Map, list[Scene]]]:
    """One map for each thing that is measured, with the sensors that measure it."""
    alike: dict[object, list[Scene]] = {}
    for scene in scenes:
        alike.setdefault(scene.sensor.expression, []).append(scene)
    return [(field, group) for group in list(alike.values())[:4] if (field := group[0].map)]


def mark_sensors(axes: Axes, field: sweeps.Map, group: list[Scene]) -> None:
    across, up = (np.concatenate([s.sensor.coordinates[a.symbol] for s in group]) for a in (field.across, field.up))
    every = 1 + len(across) // _MOST_DOTS
    is_many = len(across) > MANY_POINTS
    style: dict[str, Any] = {
        "ms": 1 if is_many else 2.6,
        "mfc": "white",
        "mec": "black",
        "mew": 0.1 if is_many else 0.4,
    }
    axes.plot(across[::every], up[::every], "o", rasterized=is_many, clip_on=False, scalex=False, scaley=False, **style)
    label(axes.xaxis, field.across.name, field.across.unit, 4)
    label(axes.yaxis, field.up.name, field.up.unit)


def solution_maps(scenes: list[Scene]) -> list[Picture]:
    fields, pictures = mapped(scenes), []
    for field, group in fields:
        figure, sensor = canvas.panel(WHOLE if len(fields) == 1 else HALF, 2.5), group[0].sensor
        axes = figure.subplots()
        bar = figure.colorbar(canvas.heat(axes, field.columns, field.rows, field.values, cmap="cividis"), pad=0.02)
        label(bar.ax.yaxis, sensor.name, sensor.unit)
        mark_sensors(axes, field, group)
        axes.set_title(canvas.setting(field.fixed))
        pictures.append(
            picture(figure, f"{sensor.name} over {field.across.name} and {field.up.name}, with the sensors")
        )
    return pictures


def signals(scenes: list[Scene]) -> list[Picture]:
    return [_signal(scene, WHOLE if len(scenes) == 1 else HALF) for scene in scenes]


def _signal(scene: Scene, width: float) -> Picture:
    sensor, curves, data = scene.sensor, scene.curves, scene.sensor.data
    figure = canvas.panel(width, 2.4 + 0.9 * (data is not None))
    if data is None:
        top = bottom = figure.subplots()
    else:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1.15])
        bottom.axhspan(-2, 2, color=FAINT, alpha=0.16, lw=0)
        bottom.axhline(0, color=FAINT, lw=0.6)
    places = sensor.coordinates[curves.along.symbol] if curves else np.arange(1.0, sensor.size + 1)
    handles = []
    for index, rows in enumerate([series.rows for series in curves.series] if curves else [np.arange(sensor.size)]):
        rows, colour = rows[:: 1 + len(rows) // _MOST_DOTS], COLOURS[index]
        is_many = sensor.size > MANY_POINTS
        dots: dict[str, Any] = {
            "color": colour,
            "marker": MARKERS[index],
            "ms": 1 if is_many else 3,
            "ls": "",
            "rasterized": is_many,
        }
        if data is None:
            top.errorbar(
                places[rows], scene.predicted[rows], None if is_many else scene.sd[rows], elinewidth=0.7, **dots
            )
        else:
            top.plot(places[rows], data[rows], mfc="white", mew=0.7, alpha=0.4 if is_many else 1, **dots)
            bottom.plot(places[rows], ((data - scene.predicted) / scene.sd)[rows], mew=0, **dots)
        if curves:
            top.plot(curves.grid, curves.series[index].values, color=colour, zorder=3 if is_many else 1)
            handles.append(top.plot([], [], **{**dots, "ls": "-", "ms": 3, "rasterized": False})[0])
        elif data is not None:
            top.plot(places[rows], scene.predicted[rows], "_", color=COLOURS[1], rasterized=is_many)
    if curves and curves.is_logarithmic:
        bottom.set_xscale("log")
    if curves and len(handles) > 1:
        names = [canvas.setting(series.fixed) for series in curves.series]
        title = f"{len(names)} of {curves.series_in_all} series" if curves.series_in_all > len(names) else None
        place = {"loc": "outside right upper"} if width == WHOLE else {"loc": "outside upper center", "ncols": 3}
        figure.legend(handles, names, title=title, title_fontsize=7, **place)
    elif curves:
        top.set_title(canvas.setting(curves.series[0].fixed))
    label(top.yaxis, sensor.name, sensor.unit)
    label(
        bottom.xaxis,
        *((curves.along.name, curves.along.unit) if curves else ("observation", "")),
        7 if width == WHOLE else 5,
    )
    if data is not None:
        label(bottom.yaxis, "residual / noise", ticks=4)
    return picture(figure, f"The prediction for {sensor.name}" + ", with the data and residuals" * (data is not None))
