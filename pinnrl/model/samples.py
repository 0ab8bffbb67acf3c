"""Lowers `sample`: independent draws from a probability mass function or a density."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import error
from pinnrl.language.syntax import Node
from pinnrl.model.data import located
from pinnrl.model.nodes import symbol
from pinnrl.model.outputs import UNIT_NOISE, Sample
from pinnrl.model.points import lies_outside, lower_list, outside, whole_count
from pinnrl.model.problem import FileUse, Problem
from pinnrl.model.program import evaluate
from pinnrl.model.sensors import OutputLowerer
from pinnrl.model.symbols import Axis
from pinnrl.model.typical import typical_values
from pinnrl.model.variables import lower_interval

_TOTAL_TOLERANCE = 1e-4


def lower_sample(outputs: OutputLowerer, statement: Node) -> tuple[Sample, FileUse | None]:
    lowerer = outputs.lowerer
    name, formula, names = statement[0], statement[1], lowerer.names
    listed = statement.find("binding")
    outcome = listed[0] if listed else statement[2]
    if outcome.kind != "name" or outcome.text in names.declared:
        raise error(outcome.span, "a sample runs over one new name", "choose a name that is not declared elsewhere")
    variable = symbol(outcome.text)
    expression = lowerer.within(formula, [*names.constants, variable], "a sample", bound={outcome.text: variable})
    if listed:
        values = lower_list(lowerer, listed[1])
        if len(set(values.tolist())) < len(values):
            raise error(listed[1].span, "an outcome is listed twice", "list each once")
        coordinates, ends = {variable: values}, (float(values.min()), float(values.max()))
    else:
        coordinates, ends = {}, lower_interval(lowerer, statement[3][0])
    axis, data, use = Axis(variable, "", outcome.span, *ends), None, None
    if statement.find("source"):
        data, use = _read_draws(outputs, statement, axis, coordinates.get(variable))
        coordinates = coordinates or {variable: data}
    return Sample(
        *(symbol(name.text), "", name.span, expression, coordinates),
        size=len(coordinates[variable]) if coordinates else 1,
        noise=UNIT_NOISE,
        columns={},
        data=data,
        continuous=() if listed else (variable,),
        outcome=axis,
        draws=use.rows if use else whole_count(statement[-1][0], "draws"),
        is_density=not listed,
    ), use


def _read_draws(outputs: OutputLowerer, statement: Node, axis: Axis, listed: Floats | None) -> tuple[Floats, FileUse]:
    """The draws, or the share of each listed outcome. The column has the outcome's name or the sample's."""
    name = statement[0].text
    selection = outputs.files.select(statement, name, [axis.name])
    own = axis.name if name not in selection.columns and selection.has(axis.name) else name
    if not selection.has(own) and all(len(row.cells) == 1 for row in selection.table.rows):
        selection = replace(selection, columns={own: 1})
    extract = outputs.files.extract(selection, outputs.lowerer, own, [])
    draws, use = extract.values[own], replace(extract.use, statement=name)
    if listed is None:
        data, faulty, fault = draws, outside(draws, axis), lies_outside(axis)
    else:
        order = np.argsort(listed)
        nearest = order[np.searchsorted((listed[order][1:] + listed[order][:-1]) / 2, draws)]
        data = np.bincount(nearest, minlength=len(listed)) / len(draws)
        faulty, fault = ~np.isclose(draws, listed[nearest], rtol=1e-9, atol=0), "is not among the outcomes listed"
    if faulty.any():
        with located(selection.span_of(own)):
            fix = "correct it, or include it after `over`"
            raise selection.table.fault(int(extract.rows[faulty.argmax()]), selection.column(own), fault, fix)
    return data, use


def check_total(problem: Problem, sample: Sample) -> None:
    """At several parameter values, since a total of 1 at the nominal ones alone could be chance."""
    outcome, random = sample.outcome, np.random.default_rng(0)
    for spread in (0.2, 0.2, 0.2, 0.0):
        known = {**problem.records, **typical_values(problem, random, spread)}
        if sample.is_density:
            masses = mass_table(sample.expression, outcome, known)[1]
        else:
            masses = np.broadcast_to(evaluate(sample.expression, {**known, **sample.coordinates}), sample.size)
        total, place = (
            float(masses.sum()),
            ", ".join(f"{p.name} = {known[p.symbol]:.3g}" for p in problem.parameters[:6]),
        )
        if not math.isclose(total, 1, abs_tol=_TOTAL_TOLERANCE):
            cause = (
                f"the total probability of `{sample.name}` over `{outcome.name}` is {total:.6g} and not 1, at {place}"
            )
            raise error(sample.span, cause, "divide by the total, or include every outcome")
        if not (spread or problem.gaps) and masses[masses < 0].sum() < -_TOTAL_TOLERANCE:
            cause = f"`{sample.name}` has a negative probability at {place}"
            raise error(sample.span, cause, "check the formula and the nominal values")


def mass_table(density: sp.Expr, outcome: Axis, known: dict) -> tuple[Floats, Floats]:
    """Places, and the mass between each two.

    The grid starts even in the logarithm of the distance from each end, from 0 and from each parameter's value. That
    finds a peak of any width there, and follows a pole at an end.
    """
    offsets = np.geomspace(1e-60, 1e60, 12_000)
    centres = {outcome.lower, outcome.upper, 0.0, *(value for value in known.values() if isinstance(value, float))}
    places = np.unique([centre + sign * offsets for centre in centres if math.isfinite(centre) for sign in (-1, 1)])
    for _ in range(3):
        places = places[(outcome.lower < places) & (places < outcome.upper)]
        heights = np.nan_to_num(evaluate(density, {**known, outcome.symbol: places}) + 0 * places, posinf=0)
        table, masses = places, np.diff(places) * (heights[1:] + heights[:-1]) / 2
        shares = np.r_[0, np.cumsum(np.abs(masses))]
        places = np.union1d(places, np.interp(np.linspace(0, shares[-1], 20_000), shares, places))
    return table, masses
