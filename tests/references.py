"""Independent solutions to hold pinnrl against. Nothing here imports it."""

import numpy as np
from scipy.fft import dct, idct
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, least_squares


def central_differences(function, point, step=1e-5):
    point = np.asarray(point, dtype=float)
    columns = [(function(point + h) - function(point - h)) / (2 * h.sum()) for h in np.diag(step * np.abs(point))]
    return np.column_stack(columns)


def bounds(jacobian, sd):
    root = jacobian / np.reshape(sd, (-1, 1))
    return np.sqrt(np.diag(np.linalg.inv(root.T @ root)))


def profile_end(residuals, point, index, bracket, threshold):
    """Where the least sum of squares, with one parameter held, exceeds its minimum by the threshold."""
    point = np.asarray(point, dtype=float)

    def excess(value):
        held = lambda factors: residuals(np.insert(factors * np.delete(point, index), index, value))  # noqa: E731
        best = least_squares(held, np.ones(len(point) - 1), xtol=1e-12, ftol=1e-12, diff_step=1e-6)
        return 2 * best.cost - np.sum(residuals(point) ** 2) - threshold

    return brentq(excess, *bracket, rtol=1e-9)


def fisher_kpp(diffusivity, rate, capacity, initial, length, places, times, cells=64):
    """By a cosine series; a row a place."""
    centres, waves = (np.arange(cells) + 0.5) * length / cells, np.pi * np.arange(cells) / length

    def slope(_, u):
        return idct(-diffusivity * waves**2 * dct(u)) + rate * u * (1 - u / capacity)

    solved = solve_ivp(slope, (0, times[-1]), initial(centres), "LSODA", times, rtol=1e-10, atol=1e-12).y
    modes = dct(solved, axis=0) / cells
    modes[0] /= 2
    return np.cos(np.outer(places, waves)) @ modes


def cole_hopf(viscosity, x, t):
    """Burgers' equation from -sin(pi x)."""
    shifts = np.sqrt(4 * viscosity * t) * np.linspace(-20, 20, 8001)
    exponent = -np.cos(np.pi * (x - shifts)) / (2 * np.pi * viscosity) - shifts**2 / (4 * viscosity * t)
    weights = np.exp(exponent - exponent.max())
    return -np.sum(np.sin(np.pi * (x - shifts)) * weights) / weights.sum()


def robertson(rates, times):
    k1, k2, k3 = rates

    def slope(_, y):
        a, b, c = y
        return [-k1 * a + k3 * b * c, k1 * a - k2 * b * b - k3 * b * c, k2 * b * b]

    return solve_ivp(slope, (0, times[-1]), [1, 0, 0], "LSODA", times, rtol=1e-11, atol=1e-16).y
