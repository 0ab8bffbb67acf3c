"""The relative spectrum, and the parameters in each of its directions."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from pinnrl.analysis.conditioning import Conditioning
from pinnrl.report.figures import canvas
from pinnrl.report.figures.canvas import COLOURS, FAINT, HALF, WHOLE, Picture, label, picture
from pinnrl.report.figures.fisher import signed_matrix
from pinnrl.report.figures.model import Scene


def draw(result: Conditioning, scenes: list[Scene]) -> dict[str, list[Picture]]:
    values, names = result.relative.eigenvalues, scenes[0].study.problem.names
    if len(values) < 2 or not values[0]:
        return {"spectrum": []}
    is_small, order, is_zero = len(values) <= 6, np.arange(1, len(values) + 1), values == 0
    spectrum = canvas.panel(HALF if is_small else WHOLE, 2.4)
    axes, floor = spectrum.subplots(), min(values[~is_zero].min(), 1) / 30
    axes.axhline(1, color=FAINT, ls="--", lw=0.8)
    axes.text(0.6, 1, "100% error", color=FAINT, size=6.5, va="bottom")
    axes.plot(order[~is_zero], values[~is_zero], "o", color=COLOURS[0], ms=5 if is_small else 3)
    axes.plot(order[is_zero], np.full(is_zero.sum(), floor), "v", color=COLOURS[1], ms=6)
    if is_zero.any():
        place = (order[is_zero].mean(), floor)
        axes.annotate("zero", place, (0, 6), textcoords="offset points", ha="center", size=7, color=COLOURS[1])
    axes.set(yscale="log", xlim=(0.5, len(values) + 0.5), ylim=(floor / 3, max(values[0], 1) * 10))
    axes.set_xlabel("direction, stiffest first")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    label(axes.yaxis, "relative eigenvalue")
    vectors = canvas.panel(*((HALF, 2.4) if is_small else (WHOLE, 5.2)))
    axes = signed_matrix(vectors, result.relative.eigenvectors, names, "weight")
    canvas.name_ticks(axes.yaxis, list(map(str, order)))
    axes.set_ylabel("direction")
    return {"spectrum": [picture(spectrum, "The eigenvalues"), picture(vectors, "The eigenvectors")]}
