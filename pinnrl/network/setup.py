"""The network and its loss for a problem, from the options of `pinn.fit`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pinnrl.inference.accuracy import Resolved, accuracy_excess, refine
from pinnrl.inference.chart import Chart
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.kernels.operations import are_traceable
from pinnrl.network.collocation import Collocation
from pinnrl.network.domain import Domain
from pinnrl.network.loss import Loss
from pinnrl.network.perceptron import Perceptron
from pinnrl.network.readout import Group, Network, Readout
from pinnrl.network.reference import Reference, reference_of
from pinnrl.network.statement import outputs_of, statement_of

TERMS = ("residual", "initial", "boundary", "data")
_USUAL_ACCURACY = 3e-7
_POINTS = {1: 250, 2: 1000, 3: 2500, 4: 4000}  # by the number of axes
_TARGET_EFFORT = 5e5
_USUAL_STEPS = 200


@dataclass(frozen=True)
class Options:
    """Zero leaves the choice to the training."""

    problem: str = "inverse"
    start: float = 2.0
    accuracy: float = 0.0
    optimiser: str = "lm"
    steps: float = 0
    learning_rate: float = 1e-3
    width: float = 0
    depth: float = 0
    points: float = 0
    fourier: float = 0
    frequency: float = 1.0
    residual_weight: float = 0.0
    initial_weight: float = 0.0
    boundary_weight: float = 0.0
    data_weight: float = 0.0

    @property
    def weights(self) -> dict[str, float]:
        """Relative to the data's."""
        return {term: (getattr(self, f"{term}_weight") or 1) / (self.data_weight or 1) for term in TERMS}

    @property
    def raises_physics(self) -> bool:
        """Whether the weight of the physics is raised until the data no longer bend it."""
        return self.optimiser == "lm" and not any(getattr(self, f"{term}_weight") for term in TERMS)

    @property
    def is_forward(self) -> bool:
        """Whether the parameters are held at the point, and the data left out."""
        return self.problem == "forward"

    @property
    def wanted(self) -> float:
        return self.accuracy or _USUAL_ACCURACY


@dataclass(frozen=True)
class Setup:
    resolved: Resolved
    options: Options
    seed: int

    @cached_property
    def model(self) -> StatisticalModel:
        """Without data the solver's prediction is the target, so it is made more exact than the network will be."""
        model, wanted = self.resolved.model, 10 * self.options.wanted
        if model.data is not None or not model.is_solved:
            return self.resolved.finest
        excess = accuracy_excess(model, wanted, with_shift=False)
        finest = refine(model, self.resolved.point, excess, _TARGET_EFFORT).finer()
        return finest.at(replace(finest.resolution, most_steps=None))

    @cached_property
    def domain(self) -> Domain:
        problem = self.resolved.model.problem
        statement = statement_of(problem, problem.source.span())
        return Domain(statement, int(self.options.fourier), self.options.frequency, self.seed)

    @cached_property
    def reference(self) -> Reference:
        return reference_of(self.resolved.model, self.resolved.point, self.domain, self.options.wanted)

    @cached_property
    def chart(self) -> Chart:
        """About the start. A start that would leave a range lies halfway to that end."""
        ranges = self.resolved.model.ranges
        if self.options.is_forward:
            return Chart.stretched(self.resolved.point, self.resolved.model.problem.parameters, closed_too=True)
        wanted = self.options.start * ranges.nominal
        end = np.clip(wanted, ranges.lower, ranges.upper)
        start = np.where(ranges.at_an_end(end), (end + ranges.nominal) / 2, wanted)
        return Chart.stretched(start, self.resolved.model.problem.parameters, closed_too=True)

    @property
    def first_sizes(self) -> tuple[int, ...]:
        statement, options = self.domain.statement, self.options
        width = options.width or min(14 + 2 * len(statement.states) + 4 * max(len(statement.axes) - 2, 0), 40)
        depth = options.depth or (2 if len(statement.axes) == 1 else 3)
        return self.domain.width, *[int(width)] * int(depth), len(statement.states)

    @property
    def first_points(self) -> int:
        statement = self.domain.statement
        return int(self.options.points or _POINTS[len(statement.axes)] * len(statement.experiments) ** 0.7)

    @cached_property
    def effort(self) -> float | None:
        """None if the loss has a function that only NumPy has."""
        statement, sensors = self.domain.statement, self.resolved.model.problem.sensors
        expressions = [argument for sensor in sensors for argument in sensor.noise.arguments.values()]
        expressions += [each.expression for each in statement.requirements] + [o.expression for o in statement.outputs]
        if not are_traceable(expressions):
            return None
        weights = Perceptron(self.first_sizes, statement.derivatives).count
        return _USUAL_STEPS * step_effort(self.first_points * len(statement.states), weights)

    def network(self, sizes: tuple[int, ...]) -> Network:
        values = self.reference.values
        offsets, halves = values.mean(0), np.ptp(values, axis=0) / 2
        scales = np.where(halves > 1e-9 * np.abs(offsets), halves, np.where(offsets == 0, 1, np.abs(offsets)))
        perceptron = Perceptron(tuple(sizes), self.domain.statement.derivatives)
        return Network(self.resolved.model.problem, self.domain, perceptron, offsets, scales, self.effort)

    def collocation(self, sizes: tuple[int, ...], points: int) -> Collocation:
        return Collocation.of(self.network(sizes), self.reference, self.chart.point, points, self.options.weights)

    def loss(self, physics: Readout, weight: float, model: StatisticalModel | None = None) -> Loss:
        """`weight` multiplies the residuals; at 1, physics and data count alike."""
        model = model or self.model
        return Loss(physics, _outputs(physics.network, model), model, self.chart, weight * self.signal)

    @cached_property
    def signal(self) -> float:
        """By how many noise levels an error of one whole scale in the states would move the data."""
        network, model = self.network(self.first_sizes), self.model
        outputs = _outputs(network, model)
        jets = np.full((len(network.perceptron.derivatives), outputs.size, len(network.scales)), 0.3)
        sizes = np.abs(outputs.with_slopes(self.chart.point, jets)[1].cotangents).sum((0, 2))[: model.size]
        at = model.linearise(self.resolved.point[None])
        change = np.where(np.isfinite(sizes), sizes, 0.0)
        # A noise that shrinks with the signal would let the smallest observation set the scale.
        levels = np.abs(model.whitened(at, change))
        return float(np.linalg.norm(np.minimum(levels, 10 * np.quantile(levels, 0.7) or np.inf))) or 1.0


def _outputs(network: Network, model: StatisticalModel) -> Readout:
    outputs = outputs_of(model.problem)
    return Readout(
        network, [Group(network.formula(o.expression), dict(o.coordinates), np.ones(o.size)) for o in outputs]
    )


def step_effort(rows: int, weights: int) -> float:
    """Roughly the microseconds of a Levenberg-Marquardt step; counted and not timed, so that results repeat."""
    return 5e3 + rows * weights * (0.045 + 3.8e-5 * min(rows, weights))
