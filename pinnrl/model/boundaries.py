"""Gives each diffusing state its one condition at each end, as a constraint on its value or as a flux."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, unsupported
from pinnrl.model.linear import solve_linear
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import Jet, jets_in
from pinnrl.model.problem import End, Relation
from pinnrl.model.symbols import Axis


def lower_ends(
    names: Namespace,
    conditions: Sequence[Relation],
    fluxes: Mapping[Jet, sp.Expr],
    diffusing: Sequence[Jet],
    space: Axis,
    errors: Errors,
) -> tuple[End, ...]:
    ends = []
    for position in (space.lower, space.upper):
        with errors.collect():
            here = [_expanded(names, condition, space) for condition in conditions if condition.position == position]
            owners = _assign(here, diffusing, space)
            for field in diffusing:
                if field not in owners:
                    place = f"{space.name} = {position:g}"
                    fix = f"add `boundary {field} = … at {place}`, or `{field}_{space.name} = 0` there for no flux"
                    cause = f"`{field}` has no boundary condition at {place}"
                    errors.add(error(names.declared[field.state].name.span, cause, fix))
            natural = {field.along(space.symbol): c for field, c in owners.items() if _slopes(c)}
            slopes = solve_linear(list(natural.values()), list(natural), "the slopes at the boundary")
            values = {field: c.residual for field, c in owners.items() if not _slopes(c)}
            ends.append(End(tuple(map(values.get, fluxes)), tuple(flux.xreplace(slopes) for flux in fluxes.values())))
    return tuple(ends)


def _expanded(names: Namespace, condition: Relation, space: Axis) -> Relation:
    condition = replace(condition, left=names.expand_fluxes(condition.left), right=names.expand_fluxes(condition.right))
    for jet in jets_in(condition.residual):
        if jet.axes not in ([], [space.name]):
            raise unsupported(condition.span, f"`{jet.label}` in a boundary condition", "use the state and its slope")
    return condition


def _slopes(condition: Relation) -> list[Jet]:
    return [jet for jet in jets_in(condition.residual) if jet.axes]


def _assign(conditions: list[Relation], diffusing: Sequence[Jet], space: Axis) -> dict[Jet, Relation]:
    owners: dict[Jet, Relation] = {}

    def candidates(condition: Relation) -> list[Jet]:
        states = {jet.state for jet in _slopes(condition) or jets_in(condition.residual)}
        return [field for field in diffusing if field.state in states and field not in owners]

    while conditions:
        condition = conditions.pop(min(range(len(conditions)), key=lambda i: len(candidates(conditions[i]))))
        if not (free := candidates(condition)):
            cause = f"this boundary condition is surplus at {space.name} = {condition.position:g}"
            raise error(condition.span, cause, "keep one at each end for each state that diffuses, and none for others")
        owners[free[0]] = condition
    return owners
