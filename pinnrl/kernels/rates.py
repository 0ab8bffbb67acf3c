"""An Evolution as JAX functions of one element: continuous Galerkin with Gauss-Lobatto quadrature.

The form is conservative, and stable for advection and diffusion on any mesh, which a far start of a fit relies on.
An ODE is one element with one node.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import sympy as sp
from jax import Array

from pinnrl.kernels.elements import NODE_COUNT, NODES, SLOPES, TO_MODES, WEIGHTS
from pinnrl.kernels.features import side_of
from pinnrl.kernels.operations import Gathered, operations
from pinnrl.model.calculus import derivative
from pinnrl.model.long_sums import Polyline, with_long_sums
from pinnrl.model.nodes import Larger, jets_in, subexpressions, symbols_in
from pinnrl.model.problem import Evolution
from pinnrl.model.program import Program

_PARAMETERS = sp.Symbol("all parameters")


def mix(matrix: Any, stack: Array) -> Array:
    """`matrix @ stack` along the stack's first axis, in operations that XLA fuses into the surrounding loop."""
    return (matrix.T.reshape(matrix.T.shape + (1,) * (stack.ndim - 1)) * stack[:, None]).sum(0)


def _shortfall(diffusivities: Array) -> Array:
    """What keeps a diffusivity like D(u) = u smoothly above zero at a front, where the solution undershoots.

    It falls exponentially with the diffusivity over its change from node to node, so elsewhere it is nothing.
    """
    blur = 0.2 * jnp.sqrt((mix(SLOPES, diffusivities) ** 2).mean(0) + 1e-200)
    return blur * jnp.logaddexp(0.0, -diffusivities / blur)


class Element(NamedTuple):
    """What the rates need besides time, state and parameters."""

    left: Array
    right: Array
    is_first: Array
    is_last: Array
    middle_time: Array  # switches and tables are read in the middle of a step, which never straddles one
    known: Mapping[sp.Symbol, Any]


class Rates:
    """`inertia * dy/dt = rates(t, y)` on an element, whose `y` lists every field at one node, then at the next."""

    def __init__(self, evolution: Evolution, parameters: Sequence[sp.Symbol]) -> None:
        self._evolution, self._used = evolution, set[sp.Symbol]()
        self._columns = {parameter: column for column, parameter in enumerate(parameters)}
        self.fields = len(evolution.fields)
        self.nodes = NODE_COUNT if evolution.space else 1
        diffusivities = [
            derivative(flux, slope) for flux, slope in zip(evolution.fluxes, evolution.slopes, strict=True)
        ]
        self._diffusivities = self._program(diffusivities)
        self._can_vanish = np.array([bool(jets_in(diffusivity)) for diffusivity in diffusivities])
        self._inside = self._program([*evolution.sources, *evolution.fluxes])
        self._jumps = self._program(jump.value for jump in evolution.jumps)
        self.jumping = np.array([evolution.fields.index(jump.state) for jump in evolution.jumps], int)
        self.flags = [flag for flag, _ in evolution.switches]
        self._ends = [
            self._program(
                flux if value is None else value for value, flux in zip(end.constraints, end.fluxes, strict=True)
            )
            for end in evolution.ends
        ]
        self._is_held = [np.array([value is not None for value in end.constraints]) for end in evolution.ends]
        nodes = subexpressions(evolution.dynamics)
        self.has_functions = any(node.is_Function or (node.is_Pow and not node.exp.is_Integer) for node in nodes)
        self.can_run_backward = bool(symbols_in(*diffusivities))

    def _program(self, expressions: Iterable[sp.Expr]) -> Program:
        """A state that undershoots zero by its numerical error must not end the solve at a root or a Hill term."""

        def is_root_of_state(node: sp.Basic) -> bool:
            return node.is_Pow and not node.exp.is_Integer and bool(jets_in(node.base))

        def gathered(pieces: sp.Basic, argument: sp.Expr, *symbols: sp.Symbol) -> sp.Expr:
            return Gathered(pieces, argument, _PARAMETERS, *(self._columns[s] for s in symbols), evaluate=False)

        guarded = [e.replace(is_root_of_state, lambda n: Larger(n.base, sp.S.Zero) ** n.exp) for e in expressions]
        found = [e.replace(Polyline, gathered) for e in with_long_sums(guarded, self._columns)]
        self._used |= symbols_in(*found)
        return Program(found, polylines_in=())

    def mass(self, element: Element) -> Array:
        """Zero where a boundary condition holds the value."""
        if not self._evolution.space:
            return jnp.ones(self.fields)
        first, last = self._at_ends(element)
        is_held = (first & self._is_held[0]) | (last & self._is_held[1])
        return jnp.where(is_held, 0.0, WEIGHTS[:, None] * (element.right - element.left) / 2).ravel()

    def volumes(self, element: Element) -> Any:
        """What weights each node's row on a radius. The centre keeps a trace, for a diffusivity that vanishes there."""
        if not (self._evolution.space and (power := self._evolution.space.curvature)):
            return np.ones((self.nodes, self.fields))
        radii = element.left + (element.right - element.left) / 2 * (1 + NODES)
        diffuses = np.array([flux != 0 for flux in self._evolution.fluxes])
        return jnp.where(diffuses, jnp.maximum(radii**power, 1e-14 * element.right**power)[:, None], 1.0)

    def inertia(self, element: Element) -> Array:
        return self.mass(element) * self.volumes(element).ravel()

    def __call__(self, element: Element, t: Array, y: Array, theta: Array) -> Array:
        values = self._values(element, t, y, theta)
        terms = self._inside(values, operations())
        if not (space := self._evolution.space):
            return jnp.stack(terms)
        half = (element.right - element.left) / 2
        sources, fluxes = self._at_nodes(terms[: self.fields]), self._at_nodes(terms[self.fields :])
        if self._can_vanish.any():
            slopes = self._at_nodes([values[slope] for slope in self._evolution.slopes])
            fluxes += self._can_vanish * _shortfall(self.diffusivities(element, t, y, theta)) * slopes
        volumes = self.volumes(element)
        rates = half * WEIGHTS[:, None] * volumes * sources - mix(SLOPES.T * WEIGHTS, volumes * fluxes)
        varying = (space.symbol, *self._evolution.fields, *self._evolution.slopes)
        for end, (node, outward, here) in enumerate(zip((0, -1), (-1, 1), self._at_ends(element), strict=True)):
            at_end = {name: values[name][node] for name in varying}
            at_end[side_of(space.symbol)] = at_end[space.symbol]
            given = jnp.stack(self._ends[end](values | at_end, operations()))
            rates = jnp.where(here, jnp.where(self._is_held[end], given, rates + outward * volumes * given), rates)
        return rates.ravel()

    def change_by_jump(self, element: Element, t: Array, y: Array, theta: Array, index: Array) -> Array:
        """Of an ODE; nothing if the index is that of no jump."""
        changes = jnp.stack(self._jumps(self._values(element, t, y, theta), operations())) - y[self.jumping]
        is_chosen = (np.arange(len(changes)) == index)[:, None] & (self.jumping[:, None] == np.arange(self.fields))
        return jnp.where(is_chosen, changes[:, None], 0.0).sum(0)

    def diffusivities(self, element: Element, t: Array, y: Array, theta: Array) -> Array:
        """Each field's, at each node."""
        return self._at_nodes(self._diffusivities(self._values(element, t, y, theta), operations()))

    def unresolved(self, y: Array) -> Array:
        """The square of each field's two highest Legendre modes, for each row of `y`."""
        by_node = jnp.moveaxis(y.reshape(-1, self.nodes, self.fields), 1, 0)
        return (mix(TO_MODES[-2:], by_node) ** 2).sum(0)

    def _at_ends(self, element: Element) -> tuple[Array, Array]:
        node = np.arange(self.nodes)[:, None]
        return element.is_first & (node == 0), element.is_last & (node == self.nodes - 1)

    def _at_nodes(self, terms: Sequence[Any]) -> Array:
        return jnp.stack([jnp.broadcast_to(term, self.nodes) for term in terms], axis=1)

    def _values(self, element: Element, t: Array, y: Array, theta: Array) -> dict[sp.Symbol, Any]:
        evolution, time = self._evolution, self._evolution.time.symbol
        values = {**element.known, time: t, side_of(time): element.middle_time, _PARAMETERS: theta}
        values |= {name: theta[column] for name, column in self._columns.items() if name in self._used}
        if not evolution.space:
            return values | dict(zip(evolution.fields, y, strict=True))
        x, half = evolution.space.symbol, (element.right - element.left) / 2
        fields = y.reshape(self.nodes, self.fields)
        # Differences from the first node keep the slope of a level field exactly zero.
        slopes = mix(SLOPES, fields - fields[0]) / half
        values |= {x: element.left + half * (1 + NODES), side_of(x): element.left + half}
        return values | dict(zip((*evolution.fields, *evolution.slopes), (*fields.T, *slopes.T), strict=True))
