"""Sensors and noise over a solution: the likelihood, or the divergence, and a root of the information."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.inference.linearisation import Linearisation, joined
from pinnrl.inference.noise.block import Block, Scatter, Signal
from pinnrl.inference.noise.priors import Priors
from pinnrl.inference.noise.scales import NoiseParameters
from pinnrl.inference.noise.table import blocks_of
from pinnrl.inference.ranges import Ranges
from pinnrl.kernels.prediction import Prediction, Predictor
from pinnrl.kernels.resolution import Resolution
from pinnrl.model.general import General
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem

__all__ = ["Linearisation", "StatisticalModel", "signal_of"]

_REMEMBERED = 6


@dataclass(frozen=True)
class _Later:
    problem: Callable[[], Problem]

    @cached_property
    def model(self) -> StatisticalModel:
        return StatisticalModel(self.problem())


class StatisticalModel:
    """A problem's distribution of data, at one resolution. Its predictions list the sensors, then the quantities.

    A problem with continuous records goes through `records.model_of`, which gives the last two arguments.
    """

    def __init__(
        self, problem: Problem, quadrature_error: float = 0.0, on_more_nodes: Callable[[], Problem] | None = None
    ) -> None:
        self.problem, self.ranges, self.quadrature_error = problem, Ranges.of(problem.parameters), quadrature_error
        self.predictor = Predictor(problem, (*problem.sensors, *problem.quantities))
        self.size = sum(sensor.size for sensor in problem.sensors)
        self.resolution, self._rounds_badly = self.predictor.coarsest(), False
        self._recent: dict[object, Prediction] = {}  # shared with the copies at other resolutions
        with np.errstate(all="ignore"):
            self.blocks, self.priors = blocks_of(problem), Priors(problem)
        self._noise = NoiseParameters(problem, self.blocks)
        self.is_noise_parameter = self._noise.is_noise
        self.data = (
            np.concatenate([s.data for s in problem.sensors if s.data is not None]) if problem.has_data else None
        )
        self._aims: list[Any] | None = None
        self._on_more_nodes = on_more_nodes and _Later(on_more_nodes)

    @property
    def is_solved(self) -> bool:
        """Whether predictions come from a solver, and not from a formula."""
        return self.problem.evolution is not None

    @property
    def is_in_arrays(self) -> bool:
        """Whether an evaluation is a few large array operations, and so gains from threads."""
        return not isinstance(self.problem.evolution, General)

    @property
    def noise_parameters(self) -> list[str]:
        return [name for name, is_noise in zip(self.problem.names, self.is_noise_parameter, strict=True) if is_noise]

    @property
    def count(self) -> int:
        """The observations and draws, with their replicates but without continuous records."""
        return sum(sensor.count for sensor in self.problem.sensors if not sensor.is_record)

    @property
    def degrees_of_freedom(self) -> int | None:
        """Where a noise scale is estimated, the observations less the other parameters. A record has no such count."""
        if not self._noise.is_scale.any() or any(sensor.is_record for sensor in self.problem.sensors):
            return None
        return self.count - int((~self.is_noise_parameter).sum())

    def at(self, resolution: Resolution) -> Self:
        other = copy.copy(self)
        other.resolution, other._aims = resolution, None
        return other

    def afresh(self) -> Self:
        """For a task, which must not depend on what others have solved before it."""
        other = self.at(self.resolution)
        other._recent = {}
        return other

    def without_priors(self) -> StatisticalModel:
        other = copy.copy(self)
        other.priors = Priors(replace(self.problem, priors=()))
        return other

    def finer(self) -> Self:
        return self.at(self.resolution.finer())

    def rounding_badly(self) -> Self:
        """The same model with other rounding errors in its formulas."""
        other = self.at(self.resolution)
        other._rounds_badly = True
        return other

    def second_opinion(self) -> StatisticalModel:
        """A model whose numerical errors are other than this one's, and not larger."""
        model = self._on_more_nodes.model.at(self.resolution) if self._on_more_nodes else self
        return model.finer() if self.is_solved else model.rounding_badly()

    def predict(self, points: Floats) -> Prediction:
        """The last few single solves are remembered, since error control keeps returning to them."""
        if len(points) > 1 or not self.is_solved:
            return self.predictor(points, self.resolution, self._rounds_badly)
        key = points.tobytes(), self.resolution.key
        if_failed = *key, self.resolution.most_steps  # another budget of steps may mend a failure
        prediction = self._recent.pop(key, None) or self._recent.pop(if_failed, None)
        prediction = prediction or self.predictor(points, self.resolution)
        self._recent[if_failed if prediction.solve and prediction.solve.failures[0] else key] = prediction
        for oldest in list(self._recent)[:-_REMEMBERED]:
            self._recent.pop(oldest, None)
        return prediction

    def linearise(self, points: Floats, bounds: tuple[Floats, Floats] | None = None) -> Linearisation:
        """`bounds` mark a search: the root then serves its steps, and noise scales first take their best values."""
        return self.given(points, self.predict(points), bounds)

    def given(
        self, points: Floats, prediction: Prediction, bounds: tuple[Floats, Floats] | None = None
    ) -> Linearisation:
        """For a prediction from elsewhere."""
        if bounds:
            points = points.copy()
            with np.errstate(all="ignore"):
                for index, (block, aim) in enumerate(zip(self.blocks, self._aim(), strict=True)):
                    self._noise.rescale(index, block, signal_of(block, points, prediction), aim, bounds)
        return self.exactly_at(points, prediction, is_search=bool(bounds))

    @np.errstate(all="ignore")
    def exactly_at(self, points: Floats, prediction: Prediction, is_search: bool) -> Linearisation:
        """JAX can trace it. The prediction may depend on further unknowns, which follow the parameters."""
        pairs = zip(self.blocks, self._aim(), strict=True)
        terms = [block.terms(signal_of(block, points, prediction), aim, is_search) for block, aim in pairs]
        return joined(points, prediction, self.blocks, terms, self.priors)

    @property
    def own_data(self) -> Any:
        """The arrays in which members differ."""
        return ()

    def with_own_data(self, arrays: Any) -> Self:
        return self

    def among(self, members: Indices) -> Self:
        """The model for those members of a batch; it differs only where each has data of its own."""
        return self

    def whitened(self, at: Linearisation, change: Floats) -> Floats:
        """A change in the predictions at the first point, as one in the residuals."""
        return self._by_block(at, change, lambda block: block.whitened)

    def embedded(self, at: Linearisation, values: Floats) -> Floats:
        """Predictions, a row each, as places whose distances near the first point are in its noise levels."""
        return self._by_block(at, values, lambda block: block.embedded)

    def _by_block(self, at: Linearisation, values: Floats, method: Callable[[Block], Callable[..., Floats]]) -> Floats:
        found = np.empty((*values.shape[:-1], self.size))
        for block in self.blocks:
            signal = signal_of(block, at.points, at.prediction)
            found[..., block.rows] = method(block)(signal, at.sd[0, block.rows], values[..., block.rows])
        return found

    def information_by_observation(self, at: Linearisation) -> Floats:
        """What each adds to each diagonal entry of the information at the first point, given those before it."""
        squares = at.root[0, : at.observed] ** 2
        np.add.at(squares[: self.size], at.owners, squares[self.size :])
        return squares[: self.size]

    def scatter(self, at: Linearisation, seed: int) -> Scatter:
        """At the first point. The seed spreads the scores of counts, which would otherwise be discrete."""
        random, order = np.random.default_rng(seed), np.argsort(np.concatenate([b.indices for b in self.blocks]))
        with np.errstate(all="ignore"):
            parts = [block.scatter(signal_of(block, at.points, at.prediction), random) for block in self.blocks]
        columns = zip(*(part[:-1] for part in parts), strict=True)
        log_likelihood = sum(part.log_likelihood for part in parts) + self.priors.log_likelihood(at.points[0])
        merged: list[Any] = [None if column[0] is None else np.concatenate(column)[order] for column in columns]
        return Scatter._make([*merged, log_likelihood])

    def effort(self, at: Linearisation) -> float:
        """Roughly the microseconds of one evaluation, counted and not timed so that results stay reproducible."""
        of_noise = sum(block.expectation_effort for block in self.blocks) * (self.data is None)
        of_rows = 0.02 * self.size * (1 + len(self.ranges.nominal))
        return of_rows + of_noise + self.predictor.effort(at.prediction, self.resolution)

    def why_undefined(self, at: Linearisation, only: Output | None = None) -> str:
        """Why the first point has no cost, or why one quantity has no value or gradient there."""
        prediction = at.prediction
        if prediction.solve and prediction.solve.failures[0]:
            return prediction.solve.failures[0]
        of_noise: dict[str, Mask] = {}
        for block in self.blocks if only is None and np.isfinite(prediction.values[0, : self.size]).all() else ():
            with np.errstate(all="ignore"):
                for fault, is_faulty in block.faults(signal_of(block, at.points, prediction)).items():
                    of_noise.setdefault(fault, np.zeros(prediction.values.shape[1], bool))[block.rows] = is_faulty
        for output, rows in zip(self.predictor.outputs, self.predictor.rows, strict=True):
            if only not in (None, output):
                continue
            faults = {"is undefined": ~np.isfinite(prediction.values[0, rows])}
            for name, slopes in zip(self.problem.names, prediction.jacobian[0, rows].T, strict=True):
                faults[f"has no finite derivative by `{name}`"] = ~np.isfinite(slopes)
            faults |= {fault: is_faulty[rows] for fault, is_faulty in of_noise.items()}
            for fault, is_faulty in faults.items():
                if is_faulty.any():
                    place = ", ".join(f"{c} = {v[is_faulty.argmax()]:.3g}" for c, v in output.coordinates.items())
                    return f"`{output.name}` {fault}{' at ' * bool(place)}{place}"
        return "the likelihood does not fit a 64-bit float"

    def _aim(self) -> list[Any]:
        if self._aims is None and self.data is not None:
            self._aims = [block.aim_at(self.data[block.rows]) for block in self.blocks]
        elif self._aims is None:
            nominal = self.ranges.nominal[None]
            prediction = self.predict(nominal)
            self._aims = [block.expected(signal_of(block, nominal, prediction)) for block in self.blocks]
        return self._aims


def signal_of(block: Block, points: Floats, prediction: Prediction) -> Signal:
    return Signal(points, prediction.values[:, block.rows], prediction.jacobian[:, block.rows])
