"""How each observation responds to each parameter, and which sensors and times carry the information."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.study import Study
from pinnrl.analysis.wording import named, percent
from pinnrl.arrays import Floats

_IDLE_SHARE = 1e-3


@dataclass(frozen=True)
class Sensitivity:
    """A share is of what the sensors add to a diagonal entry of the Fisher matrix; NaN if they add nothing."""

    study: Study
    jacobian: dict[str, Floats]
    sensor_shares: dict[str, Floats]
    times: Floats
    time_shares: Floats  # (time, parameter)

    def leading_sensors(self, parameter: int) -> list[tuple[str, float]]:
        shares = [(name, shares[parameter]) for name, shares in self.sensor_shares.items() if shares[parameter] >= 0.01]
        return sorted(shares, key=lambda pair: -pair[1])[:6]

    def to_json(self) -> dict[str, Any]:
        names = self.study.problem.names
        return {
            "jacobian": self.jacobian,
            "share_by_sensor": {s: dict(zip(names, shares, strict=True)) for s, shares in self.sensor_shares.items()},
            "times": self.times,
            "share_by_time": dict(zip(names, self.time_shares.T, strict=True)),
        }

    def findings(self) -> list[Finding]:
        in_signal = ~self.study.resolved.model.is_noise_parameter
        idle = [name for name, shares in self.sensor_shares.items() if not (shares[in_signal] >= _IDLE_SHARE).any()]
        if not idle or len(idle) == len(self.sensor_shares):
            return []
        detail = f"It carries under {percent(_IDLE_SHARE)} of the information on every parameter of the signal."
        advice = "Move it to where the sensitivities are large, or reduce its noise."
        return [Finding(Severity.NOTE, f"Little is learnt from {named(idle)}", detail, advice)]

    def methods(self) -> str:
        if self.study.resolved.at.prediction.solve:
            return "Sensitivities were computed together with the states, under the same error control."
        return "Sensitivities were obtained by symbolic differentiation."


def run(study: Study) -> Sensitivity:
    problem, at = study.problem, study.resolved.at
    squares = study.resolved.model.information_by_observation(at) * ~study.resolved.comparison.is_faint
    with np.errstate(invalid="ignore"):
        shares = squares / squares.sum(0)
    time, rows = problem.time.symbol if problem.time else None, problem.sensor_rows
    stamps = np.concatenate([sensor.coordinates.get(time, np.full(sensor.size, np.nan)) for sensor in rows])
    times, moment = np.unique(stamps[~np.isnan(stamps)], return_inverse=True)
    time_shares = np.array([np.bincount(moment, column, len(times)) for column in shares[~np.isnan(stamps)].T], float).T
    return Sensitivity(
        study,
        {sensor.name: at.prediction.jacobian[0, part] for sensor, part in rows.items()},
        {sensor.name: shares[part].sum(0) for sensor, part in rows.items()},
        times,
        time_shares,
    )
