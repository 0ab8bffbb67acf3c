"""The Cramér-Rao bound of a closed-form solution, by symbolic differentiation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from pinnrl.arrays import Floats
from pinnrl.inference.information import Information
from pinnrl.kernels.formula import Formula
from pinnrl.model.nodes import symbol
from pinnrl.model.standalone import lower_formula


@dataclass(frozen=True)
class ClosedFormBound:
    """Vectors and matrices follow `parameters`. An unbounded parameter has an infinite variance and NaN covariances."""

    parameters: list[str]
    fisher: Floats
    covariance: Floats
    sd: Floats
    correlation: Floats
    eigenvalues: Floats  # largest first
    eigenvectors: Floats  # one a row
    rank: int


def closed_form_bound(
    solution: str | sp.Expr,
    parameters: Mapping[str | sp.Symbol, float],
    points: Mapping[str | sp.Symbol, ArrayLike],
    sigma: ArrayLike,
) -> ClosedFormBound:
    """The bound for measuring `solution` at `points` with independent Gaussian noise of standard deviation `sigma`.

    `solution` is a SymPy expression, or text as in a spec. The arrays in `points`, and `sigma`, broadcast together.
    """
    unknowns, coordinates = [symbol(str(name)) for name in parameters], [symbol(str(name)) for name in points]
    if not unknowns or len({*unknowns, *coordinates}) < len(unknowns) + len(coordinates):
        raise ValueError("give at least one parameter, and each name only once")
    noise, *columns = (
        array.ravel() for array in np.broadcast_arrays(*(np.asarray(a, float) for a in (sigma, *points.values())))
    )
    if not (noise.size and np.all((noise > 0) & np.isfinite(noise))):
        raise ValueError("give at least one point, and a positive and finite sigma")
    values: dict[sp.Symbol, Any] = dict(
        zip([*unknowns, *coordinates], [*map(np.float64, parameters.values()), *columns], strict=True)
    )
    formula = Formula(lower_formula(solution, [*unknowns, *coordinates]), unknowns)

    def whitened(roughly: bool) -> Floats:
        value, partials = formula(values, roughly)
        root = np.column_stack([partials.get(unknown, 0.0) / noise for unknown in unknowns])
        if (faulty := ~np.isfinite(value + root.sum(1))).any():
            place = ", ".join(f"{name} = {values[name][faulty.argmax()]:g}" for name in coordinates)
            raise ValueError(f"the solution or its derivative is undefined at {place or 'these parameters'}")
        return root

    root = whitened(roughly=False)
    error = whitened(roughly=True) - root
    is_real = np.linalg.norm(root, axis=0) > 10 * np.linalg.norm(error, axis=0)  # sin(pi) is not information
    information = Information.of(root * is_real, error * is_real)
    spectrum = information.spectrum()
    return ClosedFormBound(
        parameters=[unknown.name for unknown in unknowns],
        fisher=information.matrix,
        covariance=information.covariance,
        sd=information.parameter_sd,
        correlation=information.correlation,
        eigenvalues=spectrum.eigenvalues,
        eigenvectors=spectrum.eigenvectors,
        rank=information.rank,
    )
