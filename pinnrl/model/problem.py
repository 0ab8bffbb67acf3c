"""The checked, frozen form of a spec."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import Diagnostic
from pinnrl.language.source import Source, Span
from pinnrl.language.syntax import Node
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import Comparison, Jet, Record
from pinnrl.model.outputs import Output, Sensor, rows_of
from pinnrl.model.priors import Prior
from pinnrl.model.program import Rows
from pinnrl.model.symbols import Axis, Parameter, Variable
lazy from pinnrl.model.general import General

MOST_OBSERVATIONS = 10_000_000


@dataclass(frozen=True)
class FileUse:
    """What one statement took from a data file."""

    statement: str
    file: str
    sha256: str
    rows: int
    left_out: int


@dataclass(frozen=True)
class Relation:
    """`left = right`, everywhere or only where `axis` has the value `position`."""

    left: sp.Expr
    right: sp.Expr
    span: Span
    axis: sp.Symbol | None = None
    position: float = 0.0
    place: sp.Expr | None = None  # the position, where parameters move it

    @property
    def residual(self) -> sp.Expr:
        return self.left - self.right


@dataclass(frozen=True)
class Jump:
    state: Jet
    value: sp.Expr
    times: tuple[sp.Expr, ...]
    span: Span


@dataclass(frozen=True)
class System:
    """The equations and conditions, as stated."""

    equations: tuple[Relation, ...]
    initial: tuple[Relation, ...]
    boundary: tuple[Relation, ...]
    solution: tuple[Relation, ...]
    jumps: tuple[Jump, ...] = ()
    periodic: tuple[sp.Symbol, ...] = ()
    steady: Mapping[sp.Symbol, sp.Expr] | None = None  # the covariates under which the start is left to settle


@dataclass(frozen=True)
class End:
    """One end of the space axis. Each field has a constraint on its value, or else the flux through that end."""

    constraints: tuple[sp.Expr | None, ...]
    fluxes: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Evolution:
    """The equations as `field_t = diff(flux, x) + source`; an ODE has no fluxes and no ends.

    On a radius with a centre, the first term is the flux's divergence.
    """

    fields: tuple[Jet, ...]
    sources: tuple[sp.Expr, ...]
    initial: tuple[sp.Expr, ...]
    time: Axis
    space: Axis | None = None
    fluxes: tuple[sp.Expr, ...] = ()
    ends: tuple[End, ...] = ()
    # The rest is of ODEs alone.
    jumps: tuple[Jump, ...] = ()
    switches: tuple[tuple[Comparison, sp.Expr], ...] = ()  # those that a parameter moves, each with its time
    steady: Mapping[sp.Symbol, sp.Expr] | None = None  # the covariates under which the start is left to settle

    @property
    def slopes(self) -> tuple[Jet, ...]:
        return tuple(jet.along(self.space.symbol) for jet in self.fields) if self.space else ()

    @property
    def dynamics(self) -> list[sp.Expr]:
        at_ends = [e for end in self.ends for e in (*end.constraints, *end.fluxes) if e is not None]
        return [*self.sources, *self.fluxes, *at_ends, *(e for jump in self.jumps for e in (jump.value, *jump.times))]


type _Solved = Evolution | General | None  # None where a closed form is already inside the outputs


@dataclass(frozen=True, eq=False)
class Problem:
    source: Source
    statements: tuple[Node, ...]
    namespace: Namespace
    title: str
    notes: tuple[str, ...]
    time: Axis | None
    space: tuple[Axis, ...]
    covariates: tuple[Variable, ...]
    parameters: tuple[Parameter, ...]
    constants: Mapping[str, float]
    system: System
    evolution: _Solved
    sensors: tuple[Sensor, ...]
    quantities: tuple[Output, ...]
    records: Mapping[Record, Rows]
    files: tuple[FileUse, ...]
    priors: tuple[Prior, ...]
    gaps: tuple[Diagnostic, ...]  # what is left generic
    unsupported: tuple[Diagnostic, ...] = ()  # what else keeps the numeric analyses from running
    carried: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # what was read from the files
    stated: Mapping[str, sp.Expr] = field(default_factory=dict)  # each output, before the states were eliminated

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def nominal(self) -> Floats:
        return np.array([parameter.nominal for parameter in self.parameters])

    @property
    def axes(self) -> dict[sp.Symbol, Axis]:
        return {axis.symbol: axis for axis in (self.time, *self.space) if axis}

    @property
    def coordinates(self) -> dict[sp.Symbol, Variable]:
        return {**self.axes, **{covariate.symbol: covariate for covariate in self.covariates}}

    @property
    def of_states(self) -> list[sp.Expr]:
        """Everything that the states follow from."""
        return defining(self.namespace, self.system, self.space)

    @property
    def has_data(self) -> bool:
        return self.sensors[0].data is not None

    @cached_property
    def sensor_rows(self) -> dict[Sensor, slice]:
        return dict(zip(self.sensors, rows_of(self.sensors), strict=True))

    def values_at(self, points: Floats) -> dict[sp.Symbol, Any]:
        """The records, and the parameters of each point with a last axis to broadcast over observations."""
        return {**self.records, **{p.symbol: points[..., i, None] for i, p in enumerate(self.parameters)}}


def defining(names: Namespace, system: System, space: Iterable[Axis]) -> list[sp.Expr]:
    gathered = [part for gather in names.gathers.values() for part in gather.parts]
    if system.solution:
        return [*(relation.residual for relation in system.solution), *gathered]
    return [
        *(relation.residual for relation in (*system.equations, *system.initial, *system.boundary)),
        *(part for jump in system.jumps for part in (jump.value, *jump.times)),
        *(system.steady or {}).values(),
        *(end for axis in space for end in axis.ends or ()),
        *gathered,
    ]
