"""Which block and family each sensor's noise means."""

from collections.abc import Hashable

from pinnrl.inference.noise.block import Block
from pinnrl.inference.noise.correlated import FullCovariance, Markov
from pinnrl.inference.noise.counts import Binomial, NegativeBinomial, Poisson
from pinnrl.inference.noise.draws import Draws, Outcomes
from pinnrl.inference.noise.family import Family
from pinnrl.inference.noise.independent import Independent
from pinnrl.inference.noise.symmetric import Laplace, Normal, Student
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.problem import Problem

# The family, and whether it holds for the logarithm.
FAMILIES: dict[str, tuple[Family, bool]] = {
    "normal": (Normal(), False),
    "lognormal": (Normal(), True),
    "laplace": (Laplace(), False),
    "log_laplace": (Laplace(), True),
    "student": (Student(), False),
    "poisson": (Poisson(), False),
    "negative_binomial": (NegativeBinomial(), False),
    "binomial": (Binomial(), False),
}


def blocks_of(problem: Problem) -> list[Block]:
    """Sensors of one kind share a block, so that many sensors cost no more than one long one."""
    groups: dict[Hashable, list[Sensor]] = {}
    for sensor in problem.sensors:
        matrix = sensor.noise.covariance
        is_alone = isinstance(sensor, Sample) or (matrix and len(matrix.root) == sensor.size)
        groups.setdefault(sensor if is_alone else matrix or (sensor.noise.family, *sensor.noise.arguments), []).append(
            sensor
        )
    return [_block(problem, sensors) for sensors in groups.values()]


def _block(problem: Problem, sensors: list[Sensor]) -> Block:
    first = sensors[0]
    if isinstance(first, Sample):
        return Draws(problem, first) if first.is_density else Outcomes(problem, first)
    if first.noise.covariance:
        return FullCovariance(problem, sensors, first.noise.covariance.root)
    if "tau" in first.noise.arguments:
        return Markov(problem, sensors)
    return Independent(problem, sensors, *FAMILIES[first.noise.family])
