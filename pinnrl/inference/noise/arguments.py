"""One argument of the noise over a block's observations, with its slopes by the parameters."""

from collections.abc import Sequence

import numpy as np

from pinnrl.arrays import Floats, added, assigned, namespace
from pinnrl.inference.noise.block import Signal
from pinnrl.kernels.formula import Formula
from pinnrl.model.noise import MEANINGS
from pinnrl.model.outputs import Sensor, rows_of
from pinnrl.model.problem import Problem


class Argument:
    def __init__(self, problem: Problem, sensors: Sequence[Sensor], name: str) -> None:
        self._problem, self._parts = problem, list(zip(sensors, rows_of(sensors), strict=True))
        self._columns = {parameter.symbol: column for column, parameter in enumerate(problem.parameters)}
        self._formulas = [Formula(s.noise.arguments[name], [*self._columns, s.symbol]) for s in sensors]
        self.varies = any(formula.variables for formula in self._formulas)
        self.fault = f"has a noise whose {MEANINGS[name]} is not positive"
        blank = np.zeros((1, sum(sensor.size for sensor in sensors)))
        self._fixed = None if self.varies else self._evaluate(Signal(problem.nominal[None], blank, blank[..., None]))[0]

    def __call__(self, signal: Signal) -> tuple[Floats, Floats | None]:
        """NaN where it is not positive."""
        return self._evaluate(signal) if self._fixed is None else (self._fixed, None)

    def values(self, signal: Signal) -> Floats:
        return self._evaluate(signal, with_slopes=False)[0] if self._fixed is None else self._fixed

    def _evaluate(self, signal: Signal, with_slopes: bool = True) -> tuple[Floats, Floats]:
        xp, known = namespace(signal.values), self._problem.values_at(signal.points)
        values, slopes = xp.empty(signal.values.shape), xp.zeros(signal.jacobian.shape if with_slopes else 0)
        for (sensor, rows), formula in zip(self._parts, self._formulas, strict=True):
            own = {**sensor.coordinates, **sensor.columns, sensor.symbol: signal.values[:, rows]}
            value, partials = formula({**known, **own}, xp=xp)
            values = assigned(values, np.s_[:, rows], value)
            for variable, slope in partials.items() if with_slopes else ():
                if variable in self._columns:
                    slopes = added(slopes, np.s_[:, rows, self._columns[variable]], slope)
                else:
                    slopes = added(slopes, np.s_[:, rows], xp.asarray(slope)[..., None] * signal.jacobian[:, rows])
        return xp.where(values > 0, values, np.nan), slopes
