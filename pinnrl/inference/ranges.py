"""The parameters' ranges as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats, Mask
from pinnrl.model.symbols import Parameter


@dataclass(frozen=True)
class Ranges:
    nominal: Floats
    lower: Floats  # an open end is moved a hair inside
    upper: Floats

    @classmethod
    def of(cls, parameters: Sequence[Parameter]) -> Ranges:
        def inside(end: float, is_included: bool, nominal: float) -> float:
            return end if is_included or np.isinf(end) else end + (nominal - end) * (1e-10 if end else 1e-40)

        return cls(
            np.array([p.nominal for p in parameters]),
            np.array([inside(p.lower, p.includes_lower, p.nominal) for p in parameters]),
            np.array([inside(p.upper, p.includes_upper, p.nominal) for p in parameters]),
        )

    @property
    def is_positive(self) -> Mask:
        """These move by factors, since they may lie decades from their nominal values."""
        return self.lower >= 0

    @property
    def typical(self) -> Floats:
        return np.where(self.nominal == 0, 1.0, np.abs(self.nominal))

    def sizes_at(self, point: Floats) -> Floats:
        """What counts as a whole change of each parameter there, even of one that is near zero."""
        return np.maximum(np.abs(point), self.typical)

    def at_an_end(self, point: Floats) -> Mask:
        return (point <= self.lower) | (point >= self.upper)

    def distance_from_nominal(self, points: Floats) -> Floats:
        return np.linalg.norm((points - self.nominal) / self.typical, axis=-1)
