"""Adam and L-BFGS, from Optax and SciPy, for imitating the training in a paper."""

from collections.abc import Callable
from itertools import count

import jax
import numpy as np
lazy import optax
lazy from scipy.optimize import minimize

from pinnrl.arrays import Floats
from pinnrl.kernels.executables import cpu
from pinnrl.network.loss import Loss

NAMES = {"lm": "Levenberg–Marquardt", "adam": "Adam", "lbfgs": "L-BFGS", "adam+lbfgs": "Adam, then L-BFGS"}
USUAL_STEPS = 5000
_ADAM_SHARE = 0.2  # of the steps, where L-BFGS follows

Watch = Callable[[int, Floats, float, float], None]  # the step, the vector, the data's cost and the whole loss


def descend(
    loss: Loss, vector: Floats, optimiser: str, steps: int, rate: float, watch: Watch, moves_parameters: bool = True
) -> Floats:
    counter, size, chart = count(1), len(loss.chart.point), loss.chart

    def evaluate(vector: Floats) -> tuple[float, Floats]:
        """As mean squares of order one, which the optimisers' defaults expect."""
        value, gradient = loss.with_gradient(vector)
        watch(next(counter), vector, value.data, value.total)
        gradient[:size] *= moves_parameters
        return value.total / loss.stiffness**2, gradient / loss.stiffness**2

    first = {"adam": steps, "lbfgs": 0}.get(optimiser, int(_ADAM_SHARE * steps))
    vector = _adam(evaluate, vector, first, rate) if first else vector
    vector = _lbfgs(evaluate, vector, steps - first) if steps > first else vector
    return np.r_[np.clip(vector[:size], chart.lower, chart.upper), vector[size:]]


def _adam(evaluate: Callable[[Floats], tuple[float, Floats]], vector: Floats, steps: int, rate: float) -> Floats:
    with jax.enable_x64(True), jax.default_device(cpu()):
        optimiser = optax.adam(rate)
        state, update, usable = optimiser.init(vector), jax.jit(optimiser.update), vector
        for _ in range(steps):
            cost, gradient = evaluate(vector)
            if not np.isfinite(cost + gradient.sum()):
                break
            change, state = update(gradient, state)
            usable, vector = vector, vector + np.asarray(change)
    return usable


def _lbfgs(evaluate: Callable[[Floats], tuple[float, Floats]], vector: Floats, steps: int) -> Floats:
    options = {"maxfun": steps, "maxiter": steps, "maxcor": 50, "ftol": 0, "gtol": 0}
    return minimize(evaluate, vector, jac=True, method="L-BFGS-B", options=options).x
