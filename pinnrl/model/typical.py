"""Random values for the parameters and generic constants: in their ranges, and near any nominal value."""

import math

import numpy as np
import sympy as sp

from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Parameter


def typical_values(problem: Problem, random: np.random.Generator, spread: float) -> dict[sp.Symbol, float]:
    """Each lies within a factor exp(spread) of its centre, as measured from the nearest finite end."""
    values = {parameter.symbol: _near_centre(parameter, random, spread) for parameter in problem.parameters}
    return values | {name: np.exp(random.uniform(-0.5, 0.5)) for name in problem.namespace.generic}


def centre(parameter: Parameter) -> float:
    """The nominal value, or something plain where there is none or it lies at an end."""
    lower, upper = parameter.lower, parameter.upper
    if lower < parameter.nominal < upper:
        return parameter.nominal
    if math.isfinite(upper - lower):
        return (lower + upper) / 2
    return lower + (abs(lower) or 1) if math.isfinite(lower) else upper - (abs(upper) or 1) if upper < math.inf else 1.0


def _near_centre(parameter: Parameter, random: np.random.Generator, spread: float) -> float:
    middle = centre(parameter)
    spread = spread if middle == parameter.nominal else max(spread, 0.6)
    room = min(middle - parameter.lower, parameter.upper - middle, abs(middle) or 1.0)
    towards = np.sign(middle) or 1.0
    shift = towards * room * np.expm1(spread * random.uniform(-1, 1))
    return np.float64(np.clip(middle + shift, *np.array([parameter.lower, parameter.upper]) * 0.9 + 0.1 * middle))
