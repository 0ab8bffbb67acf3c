"""Trains the network and the parameters together."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.inference.optimiser import minimise
from pinnrl.inference.statistical_model import Linearisation, StatisticalModel
from pinnrl.kernels.prediction import Prediction
from pinnrl.network import descent
from pinnrl.network.loss import Loss
from pinnrl.network.marquardt import Marquardt
from pinnrl.network.readout import Readout
from pinnrl.network.setup import Setup, step_effort
from pinnrl.network.tangent import entries_on_a_gpu, output_slopes, tangent
from pinnrl.progress import Progress
from pinnrl.untrustworthy import Untrustworthy

_ROUND = 10  # steps on one set of points
_EFFORT = 7e7
_MOST_WEIGHTS, _MOST_ENTRIES = 2200, 1.5e8  # that it grows to, and of the Jacobian
_JOINT_PHYSICS, _MOST_PHYSICS = 8.0, 1000.0  # weights, against the data
_REACH = 0.2  # of the parameters in one move
_UNSEEN = 0.03  # a residual that moves the data by fewer noise levels is good enough, once progress slows
_PATIENCE = 5  # rounds


@dataclass(frozen=True)
class Trained:
    sizes: tuple[int, ...]
    vector: Floats
    points: int
    weight: float  # of the physics, at the end
    history: Floats  # rows of step, seconds, the loss with physics and data weighted alike, and the parameters


@dataclass
class _Log:
    """The data's cost and the squared residual are kept apart, since the weight between them changes."""

    setup: Setup
    started: float = field(default_factory=time.perf_counter)
    rows: list[list[float]] = field(default_factory=list)

    def add(self, step: int, loss: Loss, vector: Floats, data: float, total: float) -> None:
        squares = (total - data) * (self.setup.signal / loss.stiffness) ** 2
        self.rows.append([step, time.perf_counter() - self.started, data + squares, *loss.split(vector)[0]])


def train(setup: Setup, progress: Progress) -> Trained:
    optimiser, steps = setup.options.optimiser, int(setup.options.steps)

    def show(done: float, total: float) -> None:
        progress(f"pinn: training by {descent.NAMES[optimiser]}", int(done), int(total))

    return _Rounds(setup, steps, show).run() if optimiser == "lm" else _descended(setup, optimiser, steps, show)


def _loss(setup: Setup, physics: Readout, weight: float) -> Loss:
    loss = setup.loss(physics, weight)
    return replace(loss, model=None) if setup.options.is_forward else loss


def _descended(setup: Setup, optimiser: str, steps: int, show: Callable[[float, float], None]) -> Trained:
    """On one set of even points and with fixed loss weights, as is usual in papers."""
    random, log = np.random.default_rng(setup.seed), _Log(setup)
    collocation = setup.collocation(setup.first_sizes, setup.first_points)
    vector = np.r_[np.zeros(len(setup.chart.point)), collocation.network.perceptron.initial(random)]
    loss, steps = _loss(setup, collocation.even(random), 1.0), steps or descent.USUAL_STEPS

    def watch(step: int, vector: Floats, data: float, total: float) -> None:
        show(step, steps)
        if step >= descent.SPACING * (log.rows[-1][0] if log.rows else 0):
            log.add(step, loss, vector, data, total)

    vector = descent.descend(
        loss, vector, optimiser, steps, setup.options.learning_rate, watch, not setup.options.is_forward
    )
    return Trained(setup.first_sizes, vector, setup.first_points, 1.0, np.array(log.rows))


class _Rounds:
    """Between rounds the points are drawn anew, and whatever the options leave open is adapted.

    With a weak physics, the data bend the network; with a strong one, the parameters drift to where the network finds
    the equations easiest. So once they have settled, the parameters are moved by the data alone, between the rounds.
    """

    def __init__(self, setup: Setup, steps: int, show: Callable[[float, float], None]) -> None:
        self._setup, self._steps, self._show, self._log = setup, steps, show, _Log(setup)
        self._random, self._weight = np.random.default_rng(setup.seed), 1.0
        self._collocation, self._count = (
            setup.collocation(setup.first_sizes, setup.first_points),
            len(setup.chart.point),
        )
        weights = self._collocation.network.perceptron.initial(self._random)
        self._optimiser = Marquardt(np.r_[np.zeros(self._count), weights])
        self._step, self._spent, self._reach = 0, 0.0, _REACH

    @property
    def _is_apart(self) -> bool:
        return self._weight > _JOINT_PHYSICS

    def run(self) -> Trained:
        setup, options, optimiser, count = self._setup, self._setup.options, self._optimiser, self._count
        physics, misses = self._collocation.even(self._random), list[float]()
        room = min(_MOST_ENTRIES, entries_on_a_gpu(physics) or _MOST_ENTRIES)
        if (physics.size + setup.model.size) * len(optimiser.vector) > room:
            raise Untrustworthy(
                'the network is too large for Levenberg–Marquardt; shrink it, or write `optimiser = "adam"`'
            )
        while not self._is_spent:
            before, loss = optimiser.vector[:count], _loss(setup, physics, self._weight)
            trained_miss = self._round(loss)
            if self._is_apart and not options.is_forward:
                self._move_parameters(loss)
            moved, point = float(np.abs(optimiser.vector[:count] - before).max()), loss.split(optimiser.vector)[0]
            physics, miss = self._collocation.adapted(point, optimiser.vector[count:], self._random)
            misses += [miss] * (self._is_apart or not options.raises_physics)
            is_slow = len(misses) > _PATIENCE and min(misses[-_PATIENCE:]) > 0.6 * min(misses[:-_PATIENCE])
            is_enough = is_slow and miss * setup.signal < _UNSEEN and not (options.accuracy or self._steps)
            is_last = self._is_accurate(miss) or (is_enough and miss <= 1.5 * min(misses))
            if self._is_spent or (is_last and moved < 0.03 and (self._is_apart or not options.raises_physics)):
                break
            if options.raises_physics:
                factor = _JOINT_PHYSICS if miss < 1e-5 else 2.5 if moved < 0.03 or self._is_apart else 1.2
                self._weight = min(self._weight * factor, _MOST_PHYSICS)
            if self._grow(is_overfitted=miss > 2.5 * trained_miss and moved < 0.03, is_stuck=is_slow and not is_enough):
                physics, misses = (
                    self._collocation.adapted(point, optimiser.vector[count:], self._random)[0],
                    misses[-1:],
                )
        sizes, history = self._collocation.network.perceptron.sizes, np.array(self._log.rows)
        return Trained(sizes, optimiser.vector, self._collocation.points, self._weight, history)

    @property
    def _is_spent(self) -> bool:
        return self._step >= self._steps if self._steps else self._spent >= _EFFORT

    def _is_accurate(self, miss: float) -> bool:
        """An `accuracy` is of the state, whose error is usually several times smaller than the residual."""
        setup, weights = self._setup, self._optimiser.vector[self._count :]
        wanted, reference = setup.options.wanted, setup.reference
        if not setup.options.accuracy or reference.error > wanted or miss > 100 * wanted:
            return miss <= wanted
        return reference.miss(self._collocation.network.states(weights, reference.places)) <= 0.8 * wanted

    def _round(self, loss: Loss) -> float:
        """The residual's size on the points that were trained on."""
        setup, optimiser = self._setup, self._optimiser
        # A free noise scale would shrink to nothing while the network can still bend through the data.
        is_free = ~(setup.model.is_noise_parameter & setup.options.raises_physics) & (
            loss.model is not None and not self._is_apart
        )
        for _ in range(min(_ROUND, self._steps - self._step) if self._steps else _ROUND):
            _, value, _, has_moved = optimiser.step(loss, is_free)
            if np.isinf(value.total):
                raise Untrustworthy("the network's loss has no value where its training starts; try another `start`")
            self._step += 1
            self._spent += step_effort(len(value.rows), len(optimiser.vector)) * (1 + optimiser.needs_qr)
            self._log.add(self._step, loss, optimiser.vector, value.data, value.total)
            self._show(*((self._step, self._steps) if self._steps else (self._spent, _EFFORT)))
            if not has_moved:
                break
        return loss.miss(value)

    def _move_parameters(self, loss: Loss) -> None:
        """To the best fit of the network's tangent, with the weights following."""
        model, chart, vector = self._setup.model, loss.chart, self._optimiser.vector
        along = tangent(replace(loss, model=None), vector, max(self._optimiser.damping / 10, 1e-15))[0]
        point, place = loss.split(vector)[0], vector[: self._count]
        linear, reach = (
            _Tangent(model, point, *output_slopes(loss, vector, along)),
            np.where(model.is_noise_parameter, 50, self._reach),
        )
        found = minimise(
            linear, point[None], 1e-14, 30, (chart.value(place - reach)[None], chart.value(place + reach)[None])
        )
        change, gain = chart.place(found.points[0]) - place, linear.linearise(point[None]).cost[0] - found.cost[0]
        if np.isfinite(change).all() and np.isfinite(loss(moved := vector + along @ change).total):
            self._optimiser.vector = moved
        if gain < 0.05 and (np.abs(change) > 0.9 * reach).any():  # along a direction that the data hardly see
            self._reach /= 4

    def _grow(self, is_overfitted: bool, is_stuck: bool) -> bool:
        """Says whether the points or the network grew."""
        setup, options, perceptron = self._setup, self._setup.options, self._collocation.network.perceptron
        sizes, points = perceptron.sizes, self._collocation.points
        wider = replace(perceptron, sizes=(sizes[0], *(int(1.35 * size) for size in sizes[1:-1]), sizes[-1]))
        if is_overfitted and points < 8 * setup.first_points and not options.points:
            points = int(1.4 * points)
        elif is_stuck and wider.count <= _MOST_WEIGHTS and not options.width:
            place, weights = np.split(self._optimiser.vector, [self._count])
            self._optimiser.vector = np.r_[place, perceptron.grown(weights, wider, self._random)]
            sizes, points = wider.sizes, points if options.points else int(1.3 * points)
        else:
            return False
        self._collocation = setup.collocation(sizes, points)
        return True


class _Tangent(StatisticalModel):
    """Its predictions are linear in the parameters."""

    def __init__(self, model: StatisticalModel, point: Floats, values: Floats, jacobian: Floats) -> None:
        vars(self).update(vars(model))
        self._exact, self._point, self._values, self._jacobian = model, point, values, jacobian

    def linearise(self, points: Floats, bounds: tuple[Floats, Floats] | None = None) -> Linearisation:
        values = self._values + (points - self._point) @ self._jacobian.T
        return self._exact.given(points, Prediction(values, self._jacobian[None].repeat(len(points), 0), None), bounds)
