"""The loss: the spec's likelihood of the network's predictions, plus the weighted squares of its residuals.

Its argument is one vector: the parameters' places in a chart, then the network's weights.
"""

from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.chart import Chart
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.kernels.prediction import Prediction
from pinnrl.network.readout import Readout, Slopes


@dataclass(frozen=True)
class Value:
    data: float  # minus twice the log-likelihood, up to a constant
    rows: Floats  # of the physics, then of the data
    physics: int  # rows

    @property
    def total(self) -> float:
        total = self.data + float(self.rows[: self.physics] @ self.rows[: self.physics])
        return total if np.isfinite(total) else np.inf


@dataclass(frozen=True)
class Loss:
    physics: Readout
    outputs: Readout
    model: StatisticalModel | None  # None leaves out the data term
    chart: Chart
    stiffness: float  # multiplies the residuals

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        count = len(self.chart.point)
        return self.chart.value(vector[:count]), vector[count:]

    @np.errstate(all="ignore")
    def __call__(self, vector: Floats) -> Value:
        point, weights = self.split(vector)
        rows = self.stiffness * self.physics.values(point, weights)
        if self.model is None:
            return Value(0.0, rows, len(rows))
        at = self._likelihood(point, self.outputs.values(point, weights), np.zeros((self.outputs.size, len(point))))
        return Value(float(at.cost[0]), np.r_[rows, at.residual[0]], len(rows))

    @np.errstate(all="ignore")
    def with_slopes(self, vector: Floats) -> tuple[Value, Slopes, Floats]:
        """With the slopes of the physics' rows, and the Jacobian of the data's."""
        point, weights = self.split(vector)
        cost, of_data, root = self.data_term(vector)
        rows, slopes = self.physics.with_slopes(point, self.physics.jets(weights))
        slopes.cotangents[:] *= self.stiffness
        slopes.by_parameters[:] *= self.stiffness * self.chart.stretch(point)
        return Value(cost, np.r_[self.stiffness * rows, of_data], len(rows)), slopes, root

    def linearised(self, vector: Floats) -> tuple[Value, Floats]:
        """With the Jacobian of its rows."""
        value, slopes, root = self.with_slopes(vector)
        return value, self.jacobian(vector, slopes, root)

    def jacobian(self, vector: Floats, slopes: Slopes, of_data: Floats) -> Floats:
        jacobian = np.empty((self.physics.size + len(of_data), len(vector)))
        self.physics.jacobian(self.split(vector)[1], slopes, jacobian[: self.physics.size])
        jacobian[self.physics.size :] = of_data
        return jacobian

    @np.errstate(all="ignore")
    def with_gradient(self, vector: Floats, rows: Floats | None = None) -> tuple[Value, Floats]:
        """Without forming the physics' Jacobian. With `rows`, twice its transpose times those instead."""
        point, weights = self.split(vector)
        cost, of_data, root = self.data_term(vector)
        own, slopes = self.physics.with_slopes(point, self.physics.jets(weights))
        value = Value(cost, np.r_[self.stiffness * own, of_data], len(own))
        rows = value.rows if rows is None else rows
        gradient = self.physics.pulled(weights, slopes, self.stiffness * rows[: len(own)])
        gradient[: len(point)] *= self.chart.stretch(point)
        return value, 2 * (gradient + rows[len(own) :] @ root)

    def predicted(self, vector: Floats) -> tuple[Floats, Floats]:
        """The outputs, and their Jacobian by the parameters themselves and the weights."""
        point, weights = self.split(vector)
        values, slopes = self.outputs.with_slopes(point, self.outputs.jets(weights))
        jacobian = np.empty((len(values), len(vector)))
        self.outputs.jacobian(weights, slopes, jacobian)
        return values, jacobian

    def data_term(self, vector: Floats) -> tuple[float, Floats, Floats]:
        """Its cost, its rows and their Jacobian."""
        if self.model is None:
            return 0.0, np.zeros(0), np.zeros((0, len(vector)))
        point, weights = self.split(vector)
        at = self._likelihood(np.r_[point, weights], *self.predicted(vector))
        return float(at.cost[0]), at.residual[0], at.root[0] * np.r_[self.chart.stretch(point), np.ones(len(weights))]

    def _likelihood(self, point: Floats, values: Floats, jacobian: Floats) -> Linearisation:
        assert self.model is not None
        return self.model.given(point[None], Prediction(values[None], jacobian[None], None), (point[None], point[None]))
