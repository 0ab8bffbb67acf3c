"""Sensors and Gaussian noise over a solution: the likelihood, or the divergence, and a root of the information."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.ranges import Ranges
from pinnrl.kernels.formula import Formula
from pinnrl.kernels.prediction import Prediction, Predictor
from pinnrl.kernels.resolution import Resolution
from pinnrl.model.nodes import symbols_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem

_REMEMBERED = 6
_ROUNDING = 2.0**-51  # no datum is more exact than this, so a perfect fit has a noise scale above zero


@dataclass(frozen=True)
class Linearisation:
    """At each point, cost(point + step) ≈ cost + |residual + root @ step|² - |residual|², and information = rootᵀroot.

    The cost is minus twice the log-likelihood, or without data twice the divergence, up to a constant. It is infinite
    where the model has no value. The first rows of `root` and `residual` are the observations, over their noise.
    """

    points: Floats
    cost: Floats
    root: Floats
    residual: Floats
    prediction: Prediction
    sd: Floats

    def is_defined(self, row: int) -> bool:
        return bool(np.isfinite(self.prediction.values[0, row] + self.prediction.jacobian[0, row]).all())


class StatisticalModel:
    """A problem's distribution of data, at one resolution. Its predictions list the sensors, then the quantities."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.ranges = problem, Ranges.of(problem.parameters)
        self.predictor = Predictor(problem, (*problem.sensors, *problem.quantities))
        self.size = sum(sensor.size for sensor in problem.sensors)
        self.resolution, self._rounds_badly = self.predictor.coarsest(), False
        self._recent: dict[object, Prediction] = {}  # shared with the copies at other resolutions
        symbols = [parameter.symbol for parameter in problem.parameters]
        self._noise = [Formula(sensor.noise_sd, [*symbols, sensor.symbol]) for sensor in problem.sensors]
        self._columns = {symbol: column for column, symbol in enumerate(symbols)}
        stated = (*problem.evolution.dynamics, *problem.evolution.initial) if problem.evolution else ()
        in_signal = symbols_in(*(sensor.expression for sensor in problem.sensors), *stated)
        in_noise = symbols_in(*(sensor.noise_sd for sensor in problem.sensors))
        self.is_noise_scale = np.array([symbol in in_noise - in_signal for symbol in symbols])
        self._scaled_rows = {column: rows for column in range(len(symbols)) if (rows := self._scaled_by(column)).any()}
        noise_varies = any(formula.variables for formula in self._noise)
        self._fixed_sd = None if noise_varies else self._sd(problem.nominal[None], None)[0]
        self.data = (
            np.concatenate([s.data for s in problem.sensors if s.data is not None]) if problem.has_data else None
        )
        self._target: tuple[Floats, Floats] | None = None

    @property
    def is_solved(self) -> bool:
        """Whether predictions come from a solver, and not from a formula."""
        return self.problem.evolution is not None

    @property
    def noise_scales(self) -> list[str]:
        return [name for name, is_scale in zip(self.problem.names, self.is_noise_scale, strict=True) if is_scale]

    @property
    def degrees_of_freedom(self) -> int | None:
        """Where a noise scale is estimated, the observations less the other parameters."""
        return self.size - int((~self.is_noise_scale).sum()) if self.is_noise_scale.any() else None

    def at(self, resolution: Resolution) -> "StatisticalModel":
        other = copy.copy(self)
        other.resolution, other._target = resolution, None
        return other

    def finer(self) -> "StatisticalModel":
        return self.at(self.resolution.finer())

    def rounding_badly(self) -> "StatisticalModel":
        """The same model with other rounding errors in its formulas."""
        other = self.at(self.resolution)
        other._rounds_badly = True
        return other

    def second_opinion(self) -> "StatisticalModel":
        """A model whose numerical errors are other than this one's, and not larger."""
        return self.finer() if self.is_solved else self.rounding_badly()

    def predict(self, points: Floats) -> Prediction:
        """The last few single solves are remembered, since error control keeps returning to them."""
        if len(points) > 1 or not self.is_solved:
            return self.predictor(points, self.resolution, self._rounds_badly)
        key = points.tobytes(), self.resolution.key
        prediction = self._recent.pop(key, None) or self.predictor(points, self.resolution)
        if prediction.solve and not prediction.solve.failures[0]:
            self._recent[key] = prediction
        if len(self._recent) > _REMEMBERED:
            self._recent.pop(next(iter(self._recent)), None)
        return prediction

    def linearise(self, points: Floats, bounds: tuple[Floats, Floats] | None = None) -> Linearisation:
        """With `bounds`, each parameter that only multiplies the noise first takes its best value within them."""
        prediction, (mean, variance) = self.predict(points), self._aim()
        with np.errstate(all="ignore"):
            misses = prediction.values[:, : self.size] - mean
            sd, sd_slopes = (self._fixed_sd, None) if self._fixed_sd is not None else self._sd(points, prediction)
            if bounds and self._scaled_rows and sd_slopes is not None:
                points = self._rescale(points.copy(), bounds, misses**2 + variance, sd, sd_slopes)
            residual, root = misses / sd, prediction.jacobian[:, : self.size] / sd[..., None]
            squares = residual**2 + variance / sd**2
            cost = squares.sum(1)
            if sd_slopes is not None:
                cost += 2 * np.log(sd).sum(1)
                root = np.concatenate([root, math.sqrt(2) * sd_slopes], axis=1)
                residual = np.concatenate([residual, (1 - squares) / math.sqrt(2)], axis=1)
            is_usable = np.isfinite(
                cost + np.einsum("bkp,bkp->b", root, root) + np.einsum("bk,bk->b", residual, residual)
            )
        return Linearisation(points, np.where(is_usable, cost, np.inf), root, residual, prediction, sd)

    def neg_log_likelihood(self, at: Linearisation) -> float:
        return float(np.sum(at.residual[0, : self.size] ** 2 / 2 + np.log(at.sd[0] * math.sqrt(2 * math.pi))))

    def effort(self, at: Linearisation) -> float:
        """Roughly the microseconds of one evaluation, counted and not timed so that results stay reproducible."""
        return 0.02 * self.size * (1 + len(self._columns)) + self.predictor.effort(at.prediction, self.resolution)

    def why_undefined(self, at: Linearisation, only: Output | None = None) -> str:
        """Why the first point has no cost, or why one quantity has no value or gradient there."""
        prediction = at.prediction
        if prediction.solve and prediction.solve.failures[0]:
            return prediction.solve.failures[0]
        for output, rows in zip(self.predictor.outputs, self.predictor.rows, strict=True):
            if only not in (None, output):
                continue
            faults = {"is undefined": ~np.isfinite(prediction.values[0, rows])}
            for name, slopes in zip(self.problem.names, prediction.jacobian[0, rows].T, strict=True):
                faults[f"has no finite derivative by `{name}`"] = ~np.isfinite(slopes)
            if rows.start < self.size:
                faults["has a noise whose standard deviation is not positive"] = ~(at.sd[0, rows] > 0)
            for fault, is_faulty in faults.items():
                if is_faulty.any():
                    place = ", ".join(f"{c} = {v[is_faulty.argmax()]:.3g}" for c, v in output.coordinates.items())
                    return f"`{output.name}` {fault}{' at ' * bool(place)}{place}"
        return "the likelihood does not fit a 64-bit float"

    def _aim(self) -> tuple[Floats, Floats]:
        """The mean and variance of what is fitted: the data, or else the distribution at the nominal values."""
        if self._target is None and self.data is not None:
            self._target = self.data, (_ROUNDING * self.data) ** 2
        elif self._target is None:
            nominal = self.ranges.nominal[None]
            prediction = self.predict(nominal)
            variance = self._sd(nominal, prediction)[0][0] ** 2 if self._fixed_sd is None else np.zeros(self.size)
            self._target = prediction.values[0, : self.size], variance
        return self._target

    def _sd(self, points: Floats, prediction: Prediction | None) -> tuple[Floats, Floats]:
        """The noise's standard deviation, and the slopes of its logarithm."""
        sd = np.empty((len(points), self.size))
        slopes = np.zeros((*sd.shape, points.shape[1] if prediction else 0))
        known = self.problem.values_at(points)
        for (sensor, rows), formula in zip(self.problem.sensor_rows.items(), self._noise, strict=True):
            signal = {sensor.symbol: prediction.values[:, rows]} if prediction else {}
            sd[:, rows], partials = formula({**known, **sensor.coordinates, **sensor.columns, **signal})
            for variable, slope in partials.items():
                if variable in self._columns:
                    slopes[:, rows, self._columns[variable]] += slope
                elif prediction:
                    slopes[:, rows] += np.asarray(slope)[..., None] * prediction.jacobian[:, rows]
        with np.errstate(all="ignore"):
            return sd, slopes / sd[..., None]

    def _scaled_by(self, column: int) -> Mask:
        """The observations whose noise is proportional to a parameter, if that is all the parameter does."""
        symbol, sensors = self.problem.parameters[column].symbol, self.problem.sensors
        factors = [sensor.noise_sd.as_independent(symbol, as_Add=False)[1] for sensor in sensors]
        is_scale = self.is_noise_scale[column] and all(factor in (1, symbol) for factor in factors)
        is_scale &= not any(quantity.expression.has(symbol) for quantity in self.problem.quantities)
        return np.repeat([is_scale and factor == symbol for factor in factors], [sensor.size for sensor in sensors])

    def _rescale(
        self, points: Floats, bounds: tuple[Floats, Floats], squares: Floats, sd: Floats, sd_slopes: Floats
    ) -> Floats:
        """In place. A far start can be wrong by many decades in its noise, which Newton steps would cross slowly."""
        for column, rows in self._scaled_rows.items():
            best = points[:, column] * np.sqrt((squares[:, rows] / sd[:, rows] ** 2).mean(1))
            best = np.clip(best, bounds[0][:, column], bounds[1][:, column])
            sd[:, rows] *= (best / points[:, column])[:, None]
            sd_slopes[:, rows, column], points[:, column] = 1 / best[:, None], best
        return points
