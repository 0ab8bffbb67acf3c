"""Adam and L-BFGS, from Optax and SciPy, for imitating the training in a paper."""

import math
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
lazy import optax
lazy from scipy.optimize import minimize

from pinnrl.arrays import Floats, either, namespace, while_loop
from pinnrl.kernels.executables import cpu
from pinnrl.network.loss import Loss, Value
from pinnrl.network.programs import on_its_device

NAMES = {"lm": "Levenberg–Marquardt", "adam": "Adam", "lbfgs": "L-BFGS", "adam+lbfgs": "Adam, then L-BFGS"}
USUAL_STEPS = 5000
SPACING = 1.03  # between the steps that are watched
_ADAM_SHARE = 0.2  # of the steps, where L-BFGS follows
_MEMORY = 50

Watch = Callable[[int, Floats, float, float], None]  # the step, the vector, the data's cost and the whole loss


class _Course(NamedTuple):
    vector: Floats  # the last with a loss
    value: Value
    change: Floats  # that comes next
    state: Any
    evaluations: Any
    is_going: Any


def descend(
    loss: Loss, vector: Floats, optimiser: str, steps: int, rate: float, watch: Watch, moves_parameters: bool = True
) -> Floats:
    size, chart = len(loss.chart.point), loss.chart
    is_free = (np.arange(len(vector)) >= size) | moves_parameters

    def follow(advance: Callable[..., _Course], vector: Floats, state: Any, done: int, last: int) -> Floats:
        """In stretches, each of which a GPU runs by itself."""
        course = _Course(vector, loss(vector), np.zeros(len(vector)), jax.device_get(state), np.int64(done), np.True_)
        while course.is_going and course.evaluations < last:
            until = np.int64(min(max(math.ceil(SPACING * course.evaluations), 1), last))
            course = on_its_device(advance, loss, course.vector, course, until, is_free, np.float64(rate))
            watch(int(course.evaluations), course.vector, course.value.data, course.value.total)
        return course.vector

    first = {"adam": steps, "lbfgs": 0}.get(optimiser, int(_ADAM_SHARE * steps))
    with jax.enable_x64(True), jax.default_device(cpu()):
        vector = follow(_adam, vector, optax.scale_by_adam().init(vector), 0, first) if first else vector
        if steps > first and loss.physics.features.gpu:
            vector = follow(_lbfgs_in_optax, vector, optax.lbfgs(memory_size=_MEMORY).init(vector), first, steps)
        elif steps > first:
            vector = _lbfgs_in_scipy(loss, vector, is_free, first, steps, watch)
    return np.r_[np.clip(vector[:size], chart.lower, chart.upper), vector[size:]]


def _evaluated(loss: Loss, vector: Floats, is_free: Any) -> tuple[Value, Any, Floats]:
    """With the cost and its gradient as mean squares of order one, which the optimisers' defaults expect."""
    value, gradient = loss.with_gradient(vector)
    return value, value.total / loss.stiffness**2, gradient * is_free / loss.stiffness**2


def _adam(loss: Loss, _: Floats, start: _Course, until: Any, is_free: Any, rate: Any) -> _Course:
    xp = namespace(start.vector)

    def advance(last: _Course) -> _Course:
        value, cost, gradient = _evaluated(loss, vector := last.vector + last.change, is_free)
        direction, state = _adam_update()(gradient, last.state)
        course = _Course(vector, value, -rate * xp.asarray(direction), state, last.evaluations + 1, np.True_)
        return either(xp.isfinite(cost + gradient.sum()), course, last._replace(is_going=np.False_))

    return while_loop(xp, lambda course: course.is_going & (course.evaluations < until), advance, start)


@cache
def _adam_update() -> Any:
    return jax.jit(optax.scale_by_adam().update)


def _lbfgs_in_scipy(loss: Loss, vector: Floats, is_free: Any, done: int, last: int, watch: Watch) -> Floats:
    counter = count(done + 1)

    def evaluate(vector: Floats) -> tuple[float, Floats]:
        value, cost, gradient = _evaluated(loss, vector, is_free)
        watch(next(counter), vector, value.data, value.total)
        return cost, gradient

    options = {"maxfun": last - done, "maxiter": last - done, "maxcor": _MEMORY, "ftol": 0, "gtol": 0}
    return minimize(evaluate, vector, jac=True, method="L-BFGS-B", options=options).x


def _lbfgs_in_optax(loss: Loss, _: Floats, start: _Course, until: Any, is_free: Any, __: Any) -> _Course:
    """For a GPU: its search along the line is traced too."""
    cost = jax.custom_vjp(lambda vector: _evaluated(loss, vector, is_free)[1])
    cost.defvjp(lambda vector: _evaluated(loss, vector, is_free)[1:], lambda gradient, factor: (factor * gradient,))
    optimiser, known = optax.lbfgs(memory_size=_MEMORY), optax.value_and_grad_from_state(cost)

    def advance(last: _Course) -> _Course:
        before, gradient = known(last.vector, state=last.state)
        change, state = optimiser.update(gradient, last.state, last.vector, value=before, grad=gradient, value_fn=cost)
        spent = last.evaluations + optax.tree.get(state, "num_linesearch_steps")
        course = last._replace(vector=last.vector + change, state=state, evaluations=spent)
        return either(optax.tree.get(state, "value") < before, course, last._replace(is_going=np.False_))

    found = jax.lax.while_loop(lambda course: course.is_going & (course.evaluations < until), advance, start)
    return found._replace(value=loss(found.vector))
