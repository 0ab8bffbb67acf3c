"""Parts switches, jumps and interfaces that meet by chance.

Those at one place share a stop or an edge, and so would all move with one parameter. The solve is therefore made a hair
from the point, where each has its own, and the sensitivities carry its values back.
"""

from collections.abc import Iterable

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.kernels.collocation.complex_step import STEP

GAP = 1e-7  # of the axis


def parting(axes: Iterable[tuple[np.ndarray, float]], count: int) -> Floats:
    """The relative change of the parameters that moves each such place forward, and no two equally far.

    Each axis has its places as (place, column), and its length.
    """
    movements = [np.zeros((0, count))]
    for places, length in axes:
        places = places[np.argsort(places.real[:, 0], kind="stable")] / length
        slopes = places.imag / STEP
        differs = ~np.isclose(slopes[1:], slopes[:-1], rtol=1e-9, atol=1e-12).all(1)
        is_tied = differs & (np.diff(places.real[:, 0]) < GAP / 50)
        movements += [slopes[1:][is_tied], slopes[:-1][is_tied]]
    moving = np.unique(np.concatenate(movements), axis=0)
    moving = moving[moving.any(1) & np.isfinite(moving).all(1)]
    return np.linalg.lstsq(moving, GAP * np.linspace(1, 2, len(moving)))[0] if len(moving) else np.zeros(count)
