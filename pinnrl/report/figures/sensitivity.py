"""Sensitivity curves, maps of where the information lies, and how it accumulates in time."""

import numpy as np

from pinnrl.analysis.sensitivity import Sensitivity
from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats
from pinnrl.model.noise import SIGNATURES
from pinnrl.model.outputs import Sample
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, THIRD, WHOLE, Picture, label, picture, short
from pinnrl.report.figures.model import Scene, colour_bar, mapped, mark_sensors

MOST_SHOWN = 12
_DASHES = ("-", "--", "-.", ":")


def draw(result: Sensitivity, scenes: list[Scene]) -> dict[str, list[Picture]]:
    study = result.study
    columns = _shown(study)
    with_curves = [scene for scene in scenes if scene.curves and not isinstance(scene.sensor, Sample)][:MOST_SHOWN]
    return {
        "curves": [drawn for scene in with_curves for drawn in _curves(scene, columns, len(with_curves) == 1)],
        "maps": _maps(study, scenes, columns),
        "time": _accumulation(result, columns) if len(result.times) > 2 and columns else [],
    }


def _shown(study: Study) -> list[int]:
    """The signal's parameters; of too many, those with a name of their own and an even choice of the numbered ones."""
    columns = np.flatnonzero(~study.resolved.model.is_noise_parameter).tolist()
    numbered = [column for column in columns if "[" in study.problem.names[column]]
    plain = [column for column in columns if column not in numbered][: MOST_SHOWN - min(len(numbered), 3)]
    picks = np.linspace(0, len(numbered) - 1, min(len(numbered), MOST_SHOWN - len(plain))).round().astype(int)
    return sorted([*plain, *(numbered[pick] for pick in picks)])


def _in_noise_levels(scene: Scene, values: Floats, jacobian: Floats) -> Floats:
    """Noise that follows the signal is read off the observations with such a signal; any other is its median."""
    point, sensor, sd = scene.study.resolved.point, scene.sensor, np.full(values.shape, np.median(scene.sd))
    if SIGNATURES[sensor.noise.family].measures != "real" or any(
        argument.has(sensor.symbol) for argument in sensor.noise.arguments.values()
    ):
        order = np.argsort(scene.predicted)
        sd = np.sqrt(np.interp(values, scene.predicted[order], scene.sd[order] ** 2))
    return jacobian * np.where(point == 0, 1, point) / sd[..., None]


def _curves(scene: Scene, columns: list[int], is_alone: bool) -> list[Picture]:
    """A panel a parameter, with a line a series; or for a sensor with one series, one panel with a line a parameter."""
    curves, names = scene.curves, scene.study.problem.names
    assert curves is not None
    effects = [_in_noise_levels(scene, series.values, series.jacobian) for series in curves.series]
    if len(effects) > 1 and is_alone:
        panels = {
            names[c]: {canvas.setting(s.fixed): e[:, c] for s, e in zip(curves.series, effects, strict=True)}
            for c in columns
        }
    else:
        middle = len(effects) // 2
        title = ", ".join(filter(None, [short(scene.sensor.name), canvas.setting(curves.series[middle].fixed)]))
        panels = {title: {short(names[column]): effects[middle][:, column] for column in columns}}
    pictures = []
    for position, (title, lines) in enumerate(panels.items()):
        width = WHOLE if is_alone and len(panels) == 1 else THIRD if len(panels) % 3 == 0 else HALF
        figure = canvas.panel(width, 2.1)
        axes = figure.subplots()
        axes.axhline(0, color=FAINT, lw=0.6)
        handles = [axes.plot(curves.grid, line, **_line_style(i))[0] for i, line in enumerate(lines.values())]
        axes.set(title=short(title, 44), xscale="log" if curves.is_logarithmic else "linear")
        label(axes.xaxis, curves.along.name, curves.along.unit, 4)
        label(axes.yaxis, "sensitivity / noise")
        if len(panels) == 1 and lines:
            figure.legend(handles, list(lines), loc="outside right upper")
        elif position == 0 and len(lines) <= 5:
            axes.legend(handles, list(lines), fontsize=6, labelspacing=0.2)
        pictures.append(picture(figure, f"Sensitivity curves: {title}"))
    return pictures


def _line_style(index: int) -> dict:
    return {"color": COLOURS[index % len(COLOURS)], "ls": _DASHES[index % len(_DASHES)]}


def _maps(study: Study, scenes: list[Scene], columns: list[int]) -> list[Picture]:
    fields, pictures = mapped(scenes), []
    for views, group in fields:
        field = views[len(views) // 2] if views[0].up == views[-1].up else views[0]
        effects = np.abs(_in_noise_levels(group[0], field.values, field.jacobian))
        for column in columns:
            figure = canvas.panel(THIRD if len(columns) % 3 == 0 else HALF, 2.6 if field.is_in_space else 2.3)
            axes, effect = figure.subplots(), effects[..., column]
            finite = effect[np.isfinite(effect)]
            top = (np.quantile(finite, 0.998) or finite.max()) if len(finite) else 0
            image = canvas.heat(axes, field.columns, field.rows, effect, cmap="viridis", vmin=0, vmax=top or 1)
            name = study.problem.names[column]
            title = f"{short(name)} by {short(group[0].sensor.name)}" if len(fields) > 1 else short(name)
            mark_sensors(axes, field, group)
            where = f" at {canvas.setting(field.fixed)}" * bool(field.fixed)
            label(colour_bar(image, axes, "top").xaxis, title + where, ticks=4)
            pictures.append(picture(figure, f"Where {group[0].sensor.name} is sensitive to {name}"))
    return pictures


def _accumulation(result: Sensitivity, columns: list[int]) -> list[Picture]:
    problem, times = result.study.problem, result.times
    assert problem.time is not None
    gathered, is_logarithmic = 100 * np.cumsum(result.time_shares, axis=0), np.median(times) < 0.02 * times[-1]
    if any(sensor.is_record for sensor in problem.sensors):  # its nodes reach far into where nothing happens
        mean = np.nan_to_num(gathered[:, columns]).mean(1)
        is_kept = mean >= 1e-5 * mean[-1]
        times, gathered, is_logarithmic = (
            times[is_kept],
            gathered[is_kept],
            times[np.argmax(mean >= mean[-1] / 2)] < 0.02 * times[-1],
        )
    figure, every = canvas.panel(WHOLE, 1.9), 1 + len(times) // 1000
    axes, gathered = figure.subplots(), gathered[::every]
    marker = "o" if len(times) < 25 else ""
    handles = [
        axes.plot(times[::every], gathered[:, c], marker=marker, ms=3, **_line_style(i))[0]
        for i, c in enumerate(columns)
    ]
    axes.set(ylim=(0, 104), xscale="log" if times[0] > 0 and is_logarithmic else "linear")
    label(axes.xaxis, problem.time.name, problem.time.unit, 7)
    label(axes.yaxis, "information so far", "%")
    figure.legend(
        handles, [short(problem.names[c]) for c in columns], loc="outside right upper", ncols=1 + len(columns) // 8
    )
    return [picture(figure, "The share of each parameter's information gathered by each time")]
