"""Lowers `sample`: independent draws from a probability mass function or a density."""

import math

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import error, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.nodes import symbol
from pinnrl.model.outputs import Sample
from pinnrl.model.points import lower_list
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
    if source := statement.find("source"):
        raise unsupported(source.span, "fitting a `sample` to draws from a file", "write `size N` instead")
    listed = statement.find("binding")
    outcome = listed[0] if listed else statement[2]
    if outcome.kind != "name" or outcome.text in names.declared:
        raise error(outcome.span, "a sample runs over one new name", "choose a name that is not declared elsewhere")
    variable = symbol(outcome.text)
    expression = lowerer.within(formula, [*names.constants, variable], "a sample", bound={outcome.text: variable})
    draws = float(statement[-1][0].text)
    if draws < 1 or not draws.is_integer():
        raise error(statement[-1].span, "the size is not a positive whole number", "give the number of draws")
    if listed:
        values = lower_list(lowerer, listed[1])
        if len(set(values.tolist())) < len(values):
            raise error(listed[1].span, "an outcome is listed twice", "list each once")
        coordinates, ends = {variable: values}, (float(values.min()), float(values.max()))
    else:
        coordinates, ends = {}, lower_interval(lowerer, statement[3][0])
    return Sample(
        *(symbol(name.text), "", name.span, expression, coordinates),
        size=len(coordinates[variable]) if listed else 1,
        noise_sd=sp.S.One,
        columns={},
        data=None,
        continuous=() if listed else (variable,),
        outcome=Axis(variable, "", outcome.span, *ends),
        draws=int(draws),
    ), None


def check_total(problem: Problem, sample: Sample) -> None:
    """At several parameter values, since a total of 1 at the nominal ones alone could be chance."""
    outcome, random = sample.outcome, np.random.default_rng(0)
    for _ in range(3):
        known = {**problem.records, **typical_values(problem, random, spread=0.2)}
        if sample.continuous:
            total = _integral(sample, known)
        else:
            total = float(
                np.broadcast_to(evaluate(sample.expression, {**known, **sample.coordinates}), sample.size).sum()
            )
        if not math.isclose(total, 1, abs_tol=_TOTAL_TOLERANCE):
            place = ", ".join(f"{p.name} = {known[p.symbol]:.3g}" for p in problem.parameters[:6])
            cause = (
                f"the total probability of `{sample.name}` over `{outcome.name}` is {total:.6g} and not 1, at {place}"
            )
            raise error(sample.span, cause, "divide by the total, or include every outcome")


def _integral(sample: Sample, known: dict) -> float:
    """On a grid that is even in the logarithm of the distance from each end, from 0 and from each parameter's value.

    That finds a peak of any width there, and follows a pole at an end.
    """
    outcome, offsets = sample.outcome, np.geomspace(1e-60, 1e60, 12_000)
    centres = {outcome.lower, outcome.upper, 0.0, *(value for value in known.values() if isinstance(value, float))}
    places = np.unique([centre + sign * offsets for centre in centres if math.isfinite(centre) for sign in (-1, 1)])
    for _ in range(3):
        places = places[(outcome.lower < places) & (places < outcome.upper)]
        heights = np.nan_to_num(evaluate(sample.expression, {**known, outcome.symbol: places}) + 0 * places, posinf=0)
        masses = np.diff(places) * (heights[1:] + heights[:-1]) / 2
        shares = np.r_[0, np.cumsum(np.abs(masses))]
        places = np.union1d(places, np.interp(np.linspace(0, shares[-1], 20_000), shares, places))
    return float(masses.sum())
