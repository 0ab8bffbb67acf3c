"""The parameters that act only on the noise, and the closed form for those that merely multiply its scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Mask
from pinnrl.inference.noise.block import Block, Signal
from pinnrl.inference.noise.independent import Independent
from pinnrl.model.nodes import symbols_in
from pinnrl.model.outputs import Sensor
from pinnrl.model.problem import Problem

_SCALES = ("sd", "scale")


class NoiseParameters:
    def __init__(self, problem: Problem, blocks: Sequence[Block]) -> None:
        symbols, sensors = [parameter.symbol for parameter in problem.parameters], problem.sensors
        stated = problem.of_states if problem.evolution else ()
        places = (place for moving in problem.namespace.moving.values() for place in moving.values())
        in_signal = symbols_in(*(sensor.expression for sensor in sensors), *stated, *places)
        in_noise = symbols_in(*(argument for sensor in sensors for argument in sensor.noise.arguments.values()))
        self.is_noise: Mask = np.array([symbol in in_noise - in_signal for symbol in symbols])
        in_scales = symbols_in(*map(_scale_of, sensors))
        self.is_scale: Mask = self.is_noise & np.array([symbol in in_scales for symbol in symbols])
        elsewhere = symbols_in(*(q.expression for q in problem.quantities), *(p.symbol for p in problem.priors))
        self._multipliers: dict[int, list[tuple[int, Floats]]] = {}  # by block: columns, with each row's share in them
        for column in np.flatnonzero(self.is_scale).tolist():
            symbol = symbols[column]
            users = [i for i, block in enumerate(blocks) if any(_uses(sensor, symbol) for sensor in block.sensors)]
            block = blocks[users[0]]
            if (
                len(users) > 1
                or symbol in elsewhere
                or not (isinstance(block, Independent) and block.family.scale_power)
            ):
                continue
            factors = [_scale_of(sensor).as_independent(symbol, as_Add=False)[1] for sensor in block.sensors]
            if all(factor in (1, symbol) for factor in factors):
                weights = np.concatenate(
                    [s.weights * (f == symbol) for s, f in zip(block.sensors, factors, strict=True)]
                )
                self._multipliers.setdefault(users[0], []).append((column, weights / weights.sum()))

    def rescale(self, index: int, block: Block, signal: Signal, aim: Any, bounds: tuple[Floats, Floats]) -> None:
        """In place. A far start can be wrong by many decades in its noise, which Newton steps would cross slowly."""
        misses, moved = None, np.zeros(len(block.indices), dtype=bool)
        for column, shares in self._multipliers.get(index, ()):
            assert isinstance(block, Independent)
            rows = shares > 0
            if misses is None or moved[rows].any():
                misses = block.relative_misses(signal, aim)
            best = signal.points[:, column] * (misses[:, rows] @ shares[rows]) ** (1 / block.family.scale_power)
            signal.points[:, column] = np.clip(best, bounds[0][:, column], bounds[1][:, column])
            moved |= rows


def _scale_of(sensor: Sensor) -> sp.Expr:
    return next((argument for key, argument in sensor.noise.arguments.items() if key in _SCALES), sp.S.One)


def _uses(sensor: Sensor, symbol: sp.Symbol) -> bool:
    return symbol in symbols_in(*sensor.noise.arguments.values())
