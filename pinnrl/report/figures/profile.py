"""Each profile, with the threshold and the Fisher parabola, on one vertical scale."""

import math
from collections.abc import Mapping

import numpy as np

from pinnrl.analysis.profile import Profile
from pinnrl.inference.confidence import Interval
from pinnrl.model.symbols import Variable
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, MOST_PANELS, THIRD, Picture, label, picture
from pinnrl.report.figures.model import Scene

_OPEN_VIEW = 1e3
_MOST_PATH_PANELS, _MOST_PATHS, _FURTHEST_PATH = 12, 3, 8.0


def draw(result: Profile, scenes: list[Scene]) -> dict[str, list[Picture]]:
    shown = _profiled(result)[: _MOST_PATH_PANELS * (len(result.study.problem.names) > 1)]
    return {"profiles": profiles(result, {}), "paths": [_paths(result, *row, _width(result)) for row in shown]}


def _profiled(result: Profile) -> list[tuple[Variable, float, float]]:
    rows = zip(result.study.estimands, result.study.values, result.study.sd, strict=True)
    return [row for row in rows if row[0].name in result.intervals]


def _width(result: Profile) -> float:
    return HALF if len(result.intervals) in (1, 2, 4) else THIRD


def profiles(result: Profile, others: Mapping[str, Interval]) -> list[Picture]:
    """With other profiles of the same names drawn over them."""
    pictures, top, width = [], 2 * result.threshold, _width(result)
    for estimand, value, sd in _profiled(result)[:MOST_PANELS]:
        interval, figure = result.intervals[estimand.name], canvas.panel(width, 2.0)
        axes, (left, right) = figure.subplots(), _view(interval, value, sd)
        if other := others.get(estimand.name):
            axes.plot(other.values, other.drops, "o", mfc="none", mec=COLOURS[6], ms=4, mew=0.8, zorder=3)
            left, right = min(left, other.values[0]), max(right, other.values[-1])
        is_logarithmic = left > 0 and right > 20 * left
        ruler = np.log if is_logarithmic else np.asarray
        grid = np.union1d(np.geomspace(left, right, 300) if is_logarithmic else np.linspace(left, right, 300), value)
        known = interval.values > (0 if is_logarithmic else -np.inf)
        values, drops = interval.values[known], interval.drops[known]
        # The root of the drop is nearly straight, so it is the one to interpolate.
        curve = np.interp(ruler(grid), ruler(values), np.sqrt(drops), np.nan, np.nan) ** 2
        for lower, upper in np.clip(interval.pieces, left, right):
            axes.axvspan(lower, upper, color=COLOURS[0], alpha=0.1, lw=0)
        for (_, end), (start, _) in zip(interval.pieces, interval.pieces[1:], strict=False):
            between = values[(values >= end) & (values <= start)]
            if len(between) > 1:  # nothing was computed between two pieces
                gap = np.diff(between).argmax()
                curve[(grid > between[gap]) & (grid < between[gap + 1])] = np.nan
        axes.axhline(result.threshold, color=COLOURS[1], lw=0.9)
        if 0 < sd < math.inf:
            axes.plot(grid, np.minimum(np.abs(grid - value) / sd, 1e3) ** 2, color=FAINT, ls="--", lw=1)
        axes.plot(grid, curve, color=COLOURS[0], lw=1.6)
        axes.plot([value], [0], "o", color=COLOURS[0], ms=4)
        for end, place, side, text in ((interval.lower, 0.02, "left", "← {}"), (interval.upper, 0.98, "right", "{} →")):
            if not math.isfinite(end):
                word = text.format("open" if math.isinf(end) else "unknown")
                axes.text(place, 0.42, word, transform=axes.transAxes, ha=side, size=7, color=COLOURS[0])
        axes.set(xscale="log" if is_logarithmic else "linear", xlim=(left, right), ylim=(-0.04 * top, top))
        label(
            axes.xaxis,
            canvas.short(estimand.name, 20 if width == THIRD else 34),
            estimand.unit,
            4 if width == THIRD else 5,
        )
        label(axes.yaxis, "2 × drop in log L", ticks=4)
        pictures.append(picture(figure, f"The profile of {estimand.name}: {interval.verdict.replace('_', ' ')}"))
    return pictures


def _paths(result: Profile, estimand: Variable, value: float, sd: float, width: float) -> Picture:
    study, interval, figure = result.study, result.intervals[estimand.name], canvas.panel(width, 2.1)
    names, point, ranges = study.problem.names, study.resolved.point, study.resolved.model.ranges
    axes, (left, right) = figure.subplots(), _view(interval, value, sd)
    is_logarithmic = ranges.is_positive & (study.magnitudes[: len(point)] > 0)
    changes = np.where(
        is_logarithmic, np.log(interval.paths / point), (interval.paths - point) / ranges.sizes_at(point)
    )
    is_inside = interval.drops <= 1.5 * result.threshold
    is_shown = is_inside & (left <= interval.values) & (interval.values <= right)
    moves = np.abs(np.nan_to_num(changes[is_shown])).clip(0, _FURTHEST_PATH).max(0, initial=0)
    others = [index for index in np.argsort(-moves, kind="stable") if names[index] != estimand.name][:_MOST_PATHS]
    axes.axhline(0, color=FAINT, lw=0.6)
    for rank, index in enumerate(sorted(others)):
        colour, path = COLOURS[index if len(names) <= 7 else rank], np.where(is_inside, changes[:, index], np.nan)
        axes.plot(interval.values, path, color=colour, label=f" {canvas.short(names[index], 8)}")
    reach = 1.1 * max(moves[others].max(), 1e-3)
    axes.set(xscale="log" if left > 0 and right > 20 * left else "linear", xlim=(left, right), ylim=(-reach, reach))
    label(axes.xaxis, canvas.short(estimand.name, 20), estimand.unit, 4)
    label(axes.yaxis, "relative change", ticks=4)
    figure.legend(loc="outside upper right", ncols=_MOST_PATHS, columnspacing=0.7, handlelength=0.9, handletextpad=0.1)
    return picture(figure, f"The other parameters along the profile of {estimand.name}")


def _view(interval: Interval, value: float, sd: float) -> tuple[float, float]:
    """All that was computed, but only the near part of an open side."""
    left, right = interval.values[0], interval.values[-1]
    widths = [abs(end - value) for end in (interval.lower, interval.upper) if math.isfinite(end)]
    reach = 8 * max([*widths, *[sd] * math.isfinite(sd)], default=abs(value) or 1.0)
    is_positive = left > 1e-30 * value and value > 0
    if math.isinf(interval.lower):
        left = max(left, value / _OPEN_VIEW if is_positive else value - reach)
    if math.isinf(interval.upper):
        right = min(right, value * _OPEN_VIEW if is_positive else value + reach)
    return (
        (left, right)
        if right - left > 1e-14 * abs(value)
        else (value - (abs(value) or 1) / 10, value + (abs(value) or 1) / 10)
    )
