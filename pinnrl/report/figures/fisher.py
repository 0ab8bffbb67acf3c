"""The correlation matrix, and each unknown function with its band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnrl.analysis.fisher import Fisher
from pinnrl.analysis.study import Study
from pinnrl.arrays import Floats
from pinnrl.model.families import UnknownFunction
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, INK, WHOLE, Picture, picture
from pinnrl.report.figures.model import Scene


def draw(result: Fisher, scenes: list[Scene]) -> dict[str, list[Picture]]:
    functions = result.study.problem.namespace.functions
    width = WHOLE if len(functions) == 1 else HALF
    curves = [_function(result.study, name, function, width) for name, function in functions.items()]
    return {"correlation": _correlations(result), "functions": curves}


def _function(study: Study, name: str, function: UnknownFunction, width: float) -> Picture:
    """Between two knots the band narrows where their errors cancel, so it is computed there too."""
    problem, places = study.problem, np.array(function.places)
    columns = [problem.names.index(knot) for knot in function.names]
    grid = np.linspace(places[0], places[-1], (len(places) - 1) * max(2, 200 // len(places)) + 1)
    gradients = np.zeros((len(grid), len(problem.names)))
    gradients[:, columns] = np.column_stack([np.interp(grid, places, hat) for hat in np.eye(len(places))]).round(12)
    curve, reach = gradients @ study.resolved.point, 2 * study.information.sd(gradients) * study.widening
    figure, is_bounded = canvas.panel(width, 2.4), np.isfinite(reach)
    axes, reach = figure.subplots(), np.where(is_bounded, reach, np.nan)
    axes.fill_between(grid, curve - reach, curve + reach, color=COLOURS[0], alpha=0.2, lw=0)
    if not is_bounded.all():
        is_open = np.convolve(~is_bounded, np.ones(3), "same") > 0
        style: dict[str, Any] = {"fc": "none", "ec": FAINT, "hatch": "///", "lw": 0}
        axes.fill_between(grid, 0, 1, is_open.tolist(), transform=axes.get_xaxis_transform(), **style)
    axes.plot(grid, curve, color=COLOURS[0])
    axes.plot(places, study.resolved.point[columns], "o", color=COLOURS[0], ms=3 if len(places) < 40 else 1.2)
    if is_bounded.any():  # one very wide stretch must not flatten the rest
        margin = min(
            1.1 * np.nanmax(reach), max(3 * np.nanmedian(reach), np.ptp(curve)), 3 * np.abs(curve).max() or np.inf
        )
        margin = max(margin, 0.05 * np.ptp(curve), 1e-9 * np.abs(curve).max())
        axes.set_ylim(curve.min() - margin, curve.max() + margin)
    unit = next((variable.unit for variable in problem.coordinates.values() if variable.name == function.argument), "")
    canvas.label(axes.xaxis, function.argument, unit, 7)
    canvas.label(axes.yaxis, name, problem.parameters[columns[0]].unit)
    return picture(figure, f"The function {name} with its band")


def _correlations(result: Fisher) -> list[Picture]:
    bounded = np.flatnonzero(np.isfinite(np.diag(result.correlation)))
    if len(bounded) < 3:
        return []
    names = [result.study.problem.names[i] for i in bounded]
    figure = canvas.panel(*((HALF, 2.6) if len(names) <= 6 else (WHOLE, 5.6)))
    axes = signed_matrix(figure, result.correlation[np.ix_(bounded, bounded)], names, "correlation")
    canvas.name_ticks(axes.yaxis, names)
    return [picture(figure, "Correlations between the estimates")]


def signed_matrix(figure: Figure, matrix: Floats, column_names: list[str], meaning: str) -> Axes:
    """Entries from -1 to 1 as coloured cells, with their numbers while there is room."""
    axes = figure.subplots()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    canvas.label(figure.colorbar(image, pad=0.03).ax.yaxis, meaning, ticks=4)
    is_crowded = sum(map(len, column_names)) > 8 * figure.get_figwidth()
    canvas.name_ticks(axes.xaxis, column_names, rotation=90 if is_crowded else 0)
    axes.tick_params(length=0)
    for draw_line, count in ((axes.axhline, len(matrix)), (axes.axvline, len(column_names))):
        for between in np.arange(count - 1 if count <= 20 else 0) + 0.5:
            draw_line(between, color="white", lw=1.5)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(matrix if len(matrix) <= 2 * figure.get_figwidth() else []):
        text = f"{round(value, 2) + 0.0:.2f}" if abs(value) < 0.995 else f"{value:.3f}"
        colour = "white" if abs(value) > 0.6 else INK
        axes.text(
            column, row, text.replace("-", "−").replace("1.000", "1"), ha="center", va="center", size=7, color=colour
        )
    return axes
