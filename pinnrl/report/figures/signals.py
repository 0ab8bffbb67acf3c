"""What each sensor would record with its noise, or its data with the fit and the residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from pinnrl.model.outputs import Sample
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, MANY_POINTS, MARKERS, WHOLE, Picture, label, picture
from pinnrl.report.figures.model import MOST_DOTS, Scene


def draw(scenes: list[Scene]) -> list[Picture]:
    return [_signal(scene, WHOLE if len(scenes) == 1 else HALF) for scene in scenes]


def _signal(scene: Scene, width: float) -> Picture:
    sensor, has_data = scene.sensor, scene.sensor.data is not None
    figure = canvas.panel(width, 2.4 + 0.9 * has_data)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1.15]) if has_data else [figure.subplots()] * 2
    if has_data:
        bottom.axhline(0, color=FAINT, lw=0.6)
    if has_data and not (isinstance(sensor, Sample) and sensor.is_density):
        bottom.axhspan(-2, 2, color=FAINT, alpha=0.16, lw=0)
    if isinstance(sensor, Sample):
        (_density if sensor.is_density else _outcomes)(scene, sensor, top, bottom)
        label(top.yaxis, f"{'density' if sensor.is_density else 'probability'} of {sensor.name}")
        along = sensor.outcome.name, ""
    else:
        _series(scene, figure, top, bottom)
        label(top.yaxis, sensor.name, "share of the trials" if sensor.noise.family == "binomial" else sensor.unit)
        along = (scene.curves.along.name, scene.curves.along.unit) if scene.curves else ("observation", "")
    label(bottom.xaxis, *along, 7 if width == WHOLE else 5)
    if has_data:
        is_plain = sensor.noise.family == "normal" and not isinstance(sensor, Sample)
        label(bottom.yaxis, "residual / noise" if is_plain else "normal score", ticks=4)
    return picture(figure, f"The prediction for {sensor.name}" + ", with the data and residuals" * has_data)


def _series(scene: Scene, figure: Figure, top: Axes, bottom: Axes) -> None:
    sensor, curves, handles = scene.sensor, scene.curves, []
    lower, upper, data, _, scores = (part if part is None else part[scene.rows] for part in scene.study.scatter[:5])
    assert lower is not None and upper is not None
    places = sensor.coordinates[curves.along.symbol] if curves else np.arange(1.0, sensor.size + 1)
    is_many = sensor.size > MANY_POINTS
    for index, rows in enumerate([series.rows for series in curves.series] if curves else [np.arange(sensor.size)]):
        rows, colour = rows[:: 1 + len(rows) // MOST_DOTS], COLOURS[index]
        marker = "" if sensor.is_record and curves else MARKERS[index]
        dots: dict[str, Any] = {"color": colour, "marker": marker, "ms": 1 if is_many else 3, "ls": ""}
        dots["rasterized"] = is_many
        if data is not None and scores is not None:
            top.plot(places[rows], data[rows], mfc="white", mew=0.7, alpha=0.4 if is_many else 1, **dots)
            bottom.plot(places[rows], scores[rows], mew=0, **dots)
        elif sensor.is_record and curves:
            top.fill_between(places[rows], lower[rows], upper[rows], color=colour, alpha=0.15, lw=0)
            top.set_xlim(curves.grid[0], curves.grid[-1])
        else:
            top.plot(places[rows], scene.predicted[rows], **dots)
            style: dict[str, Any] = {"lw": 0.7, "alpha": 0.15 if is_many else 1, "rasterized": is_many}
            top.vlines(places[rows], lower[rows], upper[rows], color=colour, **style)
        if curves:
            top.plot(curves.grid, curves.series[index].values, color=colour, zorder=3 if is_many else 1)
            handles.append(top.plot([], [], **{**dots, "ls": "-", "ms": 3, "rasterized": False})[0])
        elif data is not None:
            top.plot(places[rows], scene.predicted[rows], "_", color=COLOURS[1], rasterized=is_many)
    if sensor.noise.family in ("lognormal", "log_laplace") and upper.max() > 30 * lower.min() > 0:
        shown = np.r_[lower, upper, [] if data is None else data]
        top.set(yscale="log", ylim=(shown.min() / 1.5, shown.max() * 1.5))
    if curves and curves.is_logarithmic:
        bottom.set_xscale("log")
    if curves and len(handles) > 1:
        names = [canvas.setting(series.fixed) for series in curves.series]
        is_part = curves.series_in_all > len(names) and len(sensor.continuous) < 2
        title = f"{len(names)} of {curves.series_in_all} series" if is_part else None
        is_wide = figure.get_figwidth() > HALF + 0.1
        place = {"loc": "outside right upper"} if is_wide else {"loc": "outside upper center", "ncols": 3}
        figure.legend(handles, names, title=title, title_fontsize=7, **place)
    elif curves:
        top.set_title(canvas.setting(curves.series[0].fixed))


def _outcomes(scene: Scene, sample: Sample, top: Axes, bottom: Axes) -> None:
    places, scatter = sample.coordinates[sample.outcome.symbol], scene.study.scatter
    width = 0.7 * np.diff(np.sort(places)).min() if len(places) > 1 else 0.7
    if len(places) > MANY_POINTS // 3:
        top.vlines(places, 0, scene.predicted, color=COLOURS[0], alpha=0.35, rasterized=True)
    else:
        top.bar(places, scene.predicted, width, color=COLOURS[0], alpha=0.35)
    if sample.data is None or scatter.scores is None:
        top.vlines(places, scatter.lower[scene.rows], scatter.upper[scene.rows], color=COLOURS[0], lw=1)
    else:
        top.plot(places, sample.data, "o", color=COLOURS[0], mfc="white", mew=0.7, ms=4)
        bottom.plot(places, scatter.scores[scene.rows], "o", color=COLOURS[0], mew=0, ms=3)


def _density(scene: Scene, sample: Sample, top: Axes, bottom: Axes) -> None:
    if curves := scene.curves:
        top.plot(curves.grid, curves.series[0].values, color=COLOURS[0])
    if sample.data is None or (scores := scene.study.scatter.scores) is None:
        return
    count = sample.size
    top.hist(sample.data, int(np.clip(2 * count ** (1 / 3), 5, 80)), density=True, color=COLOURS[0], alpha=0.25)
    order = np.argsort(sample.data)[:: 1 + count // MOST_DOTS]
    shares = (np.arange(count)[:: 1 + count // MOST_DOTS] + 0.5) / count
    expected, is_many = special.ndtri(shares), count > MANY_POINTS
    reach = 2 * np.sqrt(shares * (1 - shares) / count * 2 * np.pi) * np.exp(expected**2 / 2)
    bottom.fill_between(sample.data[order], -reach, reach, color=FAINT, alpha=0.16, lw=0, rasterized=is_many)
    misses = scores[scene.rows][order] - expected
    bottom.plot(sample.data[order], misses, "o", color=COLOURS[0], mew=0, ms=1.5, rasterized=is_many)
