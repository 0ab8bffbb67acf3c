"""The places and times at which outputs need the solution, and the solution there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, Mask
from pinnrl.model.nodes import Jet, jets_in, symbols_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Evolution, Problem


@dataclass(frozen=True)
class Experiment:
    """One set of covariate values, with its probes in order of time."""

    covariates: dict[sp.Symbol, float]
    probes: Indices
    times: Floats
    places: Floats
    is_slope: Mask


@dataclass(frozen=True)
class Probes:
    covariates: dict[sp.Symbol, Floats]  # those that the equations use
    times: Floats
    places: Floats
    is_slope: Mask
    lookup: list[dict[Jet, tuple[Indices, int]]]  # for each output and jet: its rows' probes, and the field

    def experiments(self) -> Iterator[Experiment]:
        changes = np.any([np.diff(values) != 0 for values in self.covariates.values()], axis=0)
        for own in np.split(np.arange(len(self.times)), np.flatnonzero(changes) + 1):
            covariates = {name: values[own[0]] for name, values in self.covariates.items()}
            yield Experiment(covariates, own, self.times[own], self.places[own], self.is_slope[own])


@dataclass(frozen=True)
class Fields:
    """A batch of solves."""

    values: Floats  # (member, probe, value then each parameter's sensitivity, field)
    failures: list[str]
    roughness: Floats  # (member, element)
    steps: Floats  # (member, experiment)


def place_probes(problem: Problem, evolution: Evolution, outputs: Sequence[Output]) -> Probes:
    used = symbols_in(*evolution.dynamics, *evolution.initial)
    covariates = [covariate.symbol for covariate in problem.covariates if covariate.symbol in used]
    time, space = evolution.time, evolution.space
    blocks: dict[tuple[Output, bool], Floats] = {}
    for output in outputs:
        for is_slope in {jet in evolution.slopes for jet in jets_in(output.expression)}:
            columns = [output.coordinates[name] for name in covariates]
            columns.append(np.clip(output.coordinates[time.symbol], time.lower, time.upper))
            columns.append(output.coordinates[space.symbol] if space else np.zeros(output.size))
            blocks[output, is_slope] = np.column_stack([*columns, np.full(output.size, is_slope)])
    rows, inverse = np.unique(np.concatenate(list(blocks.values())), axis=0, return_inverse=True)
    ends = np.cumsum([len(block) for block in blocks.values()])
    probes = dict(zip(blocks, np.split(inverse.ravel(), ends[:-1]), strict=True))
    fields = {jet: index % len(evolution.fields) for index, jet in enumerate((*evolution.fields, *evolution.slopes))}
    lookup = [
        {jet: (probes[output, jet in evolution.slopes], fields[jet]) for jet in jets_in(output.expression)}
        for output in outputs
    ]
    return Probes(dict(zip(covariates, rows.T, strict=False)), rows[:, -3], rows[:, -2], rows[:, -1] == 1, lookup)
