"""The spectrum of the Fisher matrix, from its stiffest direction to its sloppiest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.combinations import product
from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import number
from pinnrl.inference.information import Spectrum

_SLOPPY = 1e6


@dataclass(frozen=True)
class Conditioning:
    absolute: Spectrum
    relative: Spectrum  # for relative changes, which a parameter at zero does not have
    directions: list[str]  # the relative eigenvectors as products of powers
    at_zero: list[str]

    @property
    def errors(self) -> list[float]:
        """The relative standard error of each direction's product, whose largest exponent is one."""
        weights = np.sqrt(self.relative.eigenvalues) * np.abs(self.relative.eigenvectors).max(1)
        return [1 / weight if weight else math.inf for weight in weights.tolist()]

    def to_json(self) -> dict[str, Any]:
        keys, spectra = ("eigenvalues", "eigenvectors", "condition"), {"": self.absolute, "relative_": self.relative}
        fields = {prefix + key: getattr(spectrum, key) for prefix, spectrum in spectra.items() for key in keys}
        return {**fields, "relative_directions": self.directions}

    def findings(self) -> list[Finding]:
        condition = self.relative.condition
        if not _SLOPPY < condition < math.inf:
            return []
        detail = (
            f"The relative condition number is {number(condition, 2)}, above {number(_SLOPPY)}: `{self.directions[0]}` "
            f"is known {number(self.errors[-1] / self.errors[0], 2)} times better than `{self.directions[-1]}`."
        )
        advice = "Sloppiness alone does not make a parameter unidentifiable; judge each by its own interval."
        return [Finding(Severity.NOTE, "The model is sloppy", detail, advice)]

    def methods(self) -> str:
        return (
            "Stiff and sloppy directions are the eigenvectors of the Fisher matrix for relative changes of the "
            "parameters (Gutenkunst et al. 2007)."
        )


def run(study: Study) -> Conditioning:
    names = study.problem.names
    sizes = study.magnitudes[: len(names)]
    relative = study.information.spectrum(sizes)
    directions = [product(names, vector) for vector in relative.eigenvectors]
    if (rank := np.count_nonzero(relative.eigenvalues)) < len(names) - 1:
        directions[rank:] = [""] * (len(names) - rank)  # any basis of the null space would do, so none is singled out
    at_zero = [name for name, size in zip(names, sizes, strict=True) if size == 0]
    return Conditioning(study.information.spectrum(), relative, directions, at_zero)
