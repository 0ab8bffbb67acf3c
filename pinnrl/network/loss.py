"""The loss: the spec's likelihood of the network's predictions, plus the weighted squares of its residuals.

Its argument is one vector: the parameters' places in a chart, then the network's weights.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pinnrl.arrays import Floats, assigned, either, namespace
from pinnrl.inference.chart import Chart
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.kernels.prediction import Prediction
from pinnrl.network.readout import Readout, Slopes


class Value(NamedTuple):
    data: Any  # minus twice the log-likelihood, up to a constant
    squares: Any  # of the physics' rows
    rows: Floats  # of the physics, then of the data

    @classmethod
    def of(cls, physics: Floats, cost: Any, of_data: Floats) -> Value:
        return cls(cost, physics @ physics, namespace(physics).concatenate([physics, of_data]))

    @property
    def total(self) -> Any:
        total = self.data + self.squares
        return either(abs(total) < np.inf, total, np.inf)


@dataclass(frozen=True)
class Loss:
    """NumPy runs it, and JAX can trace it."""

    physics: Readout
    outputs: Readout
    model: StatisticalModel | None  # None leaves out the data term
    chart: Chart
    stiffness: float  # multiplies the residuals

    @property
    def arrays(self) -> Any:
        """All that changes in a training."""
        own_data = self.model and self.model.own_data
        return self.physics.arrays, self.outputs.arrays, own_data, np.float64(self.stiffness)

    def traced(self, arrays: Any) -> Loss:
        physics, outputs, own_data, stiffness = arrays
        model = self.model and self.model.with_own_data(own_data)
        return Loss(self.physics.traced(physics), self.outputs.traced(outputs), model, self.chart, stiffness)

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        count = len(self.chart.point)
        return self.chart.value(vector[:count]), vector[count:]

    def miss(self, value: Value) -> float:
        """The size of the residuals."""
        return float(np.sqrt(value.squares)) / self.stiffness

    @np.errstate(all="ignore")
    def __call__(self, vector: Floats) -> Value:
        xp, (point, weights) = namespace(vector), self.split(vector)
        rows = self.stiffness * self.physics.values(point, weights)
        if self.model is None:
            return Value.of(rows, np.float64(0), np.zeros(0))
        at = self._likelihood(point, self.outputs.values(point, weights), xp.zeros((self.outputs.size, len(point))))
        return Value.of(rows, at.cost[0], at.residual[0])

    @np.errstate(all="ignore")
    def with_slopes(self, vector: Floats) -> tuple[Value, Slopes, Floats]:
        """With the slopes of the physics' rows, and the Jacobian of the data's."""
        (point, weights), (cost, of_data, root) = self.split(vector), self.data_term(vector)
        rows, own = self.physics.with_slopes(point, self.physics.jets(weights))
        slopes = Slopes(
            own.by_parameters * (self.stiffness * self.chart.stretch(point)), own.cotangents * self.stiffness
        )
        return Value.of(self.stiffness * rows, cost, of_data), slopes, root

    def linearised(self, vector: Floats) -> tuple[Value, Floats]:
        """With the Jacobian of its rows."""
        value, slopes, root = self.with_slopes(vector)
        return value, self.jacobian(vector, slopes, root)

    def jacobian(self, vector: Floats, slopes: Slopes, of_data: Floats) -> Floats:
        jacobian = self.physics.jacobian(self.split(vector)[1], slopes, spare_rows=len(of_data))
        return assigned(jacobian, np.s_[self.physics.size :], of_data)

    @np.errstate(all="ignore")
    def with_gradient(self, vector: Floats, rows: Floats | None = None) -> tuple[Value, Floats]:
        """Without forming the physics' Jacobian. With `rows`, twice its transpose times those instead."""
        (value, slopes, root), size = self.with_slopes(vector), self.physics.size
        rows = value.rows if rows is None else rows
        return value, 2 * (self.physics.pulled(self.split(vector)[1], slopes, rows[:size]) + rows[size:] @ root)

    def predicted(self, vector: Floats) -> tuple[Floats, Floats]:
        """The outputs, and their Jacobian by the parameters themselves and the weights."""
        point, weights = self.split(vector)
        values, slopes = self.outputs.with_slopes(point, self.outputs.jets(weights))
        return values, self.outputs.jacobian(weights, slopes)

    def data_term(self, vector: Floats) -> tuple[Any, Floats, Floats]:
        """Its cost, its rows and their Jacobian."""
        xp, (point, weights) = namespace(vector), self.split(vector)
        if self.model is None:
            return np.float64(0), np.zeros(0), xp.zeros((0, len(vector)))
        at = self._likelihood(xp.concatenate([point, weights]), *self.predicted(vector))
        stretch = xp.concatenate([self.chart.stretch(point), np.ones(len(weights))])
        return at.cost[0], at.residual[0], at.root[0] * stretch

    def _likelihood(self, point: Floats, values: Floats, jacobian: Floats) -> Linearisation:
        assert self.model is not None
        return self.model.exactly_at(point[None], Prediction(values[None], jacobian[None], None), is_search=True)
