"""The heat problem of specs/heat.pid in DeepXDE, by the best recipe that we found. Prints JSON."""

import contextlib
import json
import os
import sys
import time

os.environ["DDE_BACKEND"] = "pytorch"

import numpy as np

ALPHA = 0.1


def exact(points):
    return np.exp(-ALPHA * np.pi**2 * points[:, 1:]) * np.sin(np.pi * points[:, :1])


def train():
    import deepxde as dde

    start = time.perf_counter()
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    alpha = dde.Variable(5 * ALPHA)
    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))
    probes = np.array([(x, t) for x in (0.25, 0.5, 0.75) for t in np.linspace(0.1, 1, 10)])
    conditions = [
        dde.icbc.DirichletBC(domain, lambda _: 0, lambda _, is_on: is_on),
        dde.icbc.IC(domain, exact, lambda _, is_on: is_on),
        dde.icbc.PointSetBC(probes, exact(probes)),
    ]

    def residual(points, u):
        return dde.grad.jacobian(u, points, j=1) - alpha * dde.grad.hessian(u, points)

    data = dde.data.TimePDE(domain, residual, conditions, num_domain=400, num_boundary=80, num_initial=40)
    model = dde.Model(data, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, external_trainable_variables=alpha)
    model.train(iterations=1000)
    model.compile("L-BFGS", loss_weights=[1e6] * 4, external_trainable_variables=alpha)
    model.train()
    seconds, points = time.perf_counter() - start, np.random.default_rng(0).random((6000, 2))
    error = np.linalg.norm(model.predict(points) - exact(points)) / np.linalg.norm(exact(points))
    return {"solve_seconds": seconds, "l2_error": float(error), "alpha_error": abs(alpha.item() / ALPHA - 1)}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        found = train()
    print(json.dumps(found))
