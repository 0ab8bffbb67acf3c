"""The reference spectral element: a polynomial on [-1, 1], held by its values at the Gauss-Lobatto nodes."""

import numpy as np
from numpy.polynomial import legendre

from pinnrl.arrays import Floats, Indices

NODE_COUNT = 8  # fills a vector register, and resolves a front with about two elements

NODES = np.r_[-1.0, legendre.legroots(legendre.legder([0] * (NODE_COUNT - 1) + [1])).real, 1.0]
TO_MODES = np.linalg.inv(legendre.legvander(NODES, NODE_COUNT - 1))
WEIGHTS = 2 * TO_MODES[0]
SLOPES = legendre.legvander(NODES, NODE_COUNT - 2) @ legendre.legder(np.eye(NODE_COUNT)) @ TO_MODES


def node_positions(edges: Floats) -> Floats:
    """One row an element."""
    return (edges[:-1, None] * (1 - NODES) + edges[1:, None] * (1 + NODES)) / 2


def interpolation(edges: Floats, places: Floats, of_slope: bool = False) -> tuple[Indices, Floats]:
    """Each place's element, and the weights of that element's nodes that give the value or the slope there."""
    element = np.clip(np.searchsorted(edges, places, side="right") - 1, 0, len(edges) - 2)
    half = (edges[element + 1] - edges[element]) / 2
    weights = legendre.legvander((places - edges[element]) / half - 1, NODE_COUNT - 1) @ TO_MODES
    return element, weights @ SLOPES / half[:, None] if of_slope else weights
