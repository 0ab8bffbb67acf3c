"""The correlation matrix."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pinnrl.analysis.fisher import Fisher
from pinnrl.arrays import Floats
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import HALF, INK, WHOLE, Picture, picture
from pinnrl.report.figures.model import Scene


def draw(result: Fisher, scenes: list[Scene]) -> dict[str, list[Picture]]:
    bounded = np.flatnonzero(np.isfinite(np.diag(result.correlation)))
    if len(bounded) < 3:
        return {"correlation": []}
    names = [result.study.problem.names[i] for i in bounded]
    figure = canvas.panel(*((HALF, 2.6) if len(names) <= 6 else (WHOLE, 5.6)))
    axes = signed_matrix(figure, result.correlation[np.ix_(bounded, bounded)], names, "correlation")
    canvas.name_ticks(axes.yaxis, names)
    return {"correlation": [picture(figure, "Correlations between the estimates")]}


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
