"""How finely a model is solved. It stays fixed during an optimisation, and is refined between them."""

from dataclasses import dataclass, field, replace

import numpy as np

from pinnrl.arrays import Floats

MOST_ELEMENTS = 4096
# To start from. They bound an estimate of lower order than the method, so the real error is far smaller.
ODE_TOLERANCE, PDE_TOLERANCE = 1e-5, 1e-2
_TIGHTEST = 1e-12
_TIGHTENING = 30


@dataclass(frozen=True, eq=False)
class Resolution:
    """The default is that of a formula, whose only error is rounding."""

    edges: Floats = field(default_factory=lambda: np.zeros(0))
    stops: Floats = field(default_factory=lambda: np.zeros(0))
    tolerance: float = 0.0  # of one time step
    most_steps: int | None = None
    sizes: tuple[float, ...] = ()  # the power of ten that each field of an ODE reaches

    @property
    def elements(self) -> int:
        return max(len(self.edges) - 1, 0)

    @property
    def can_tighten(self) -> bool:
        """Whether a tighter resolution would still have a finer one to be checked against."""
        return self.tolerance >= _TIGHTEST * _TIGHTENING * 3

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for resolutions that give the same solution."""
        return self.edges.tobytes(), self.stops.tobytes(), self.tolerance, self.sizes

    def tighter(self, factor: float = _TIGHTENING) -> Resolution:
        return replace(self, tolerance=max(self.tolerance / factor, min(_TIGHTEST, self.tolerance)))

    def finer(self) -> Resolution:
        """What this one is checked against: every element halved, and much smaller steps."""
        more_steps = self.most_steps and 4 * self.most_steps
        return replace(self.tighter(), most_steps=more_steps)._halved(np.arange(self.elements))

    def refined(self, roughness: Floats) -> Resolution:
        """Halves the elements that hold nearly all of the error."""
        worst = np.argsort(-roughness, kind="stable")
        left_over = np.cumsum(roughness[worst[::-1]])[::-1]
        return self._halved(worst[left_over >= 0.01 * left_over[0]])

    def _halved(self, elements: np.ndarray) -> Resolution:
        return replace(self, edges=np.union1d(self.edges, (self.edges[elements] + self.edges[elements + 1]) / 2))
