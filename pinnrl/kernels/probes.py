"""The places and times at which outputs need the solution, and the solution there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from pinnrl.arrays import Floats, Indices, Mask, distinct_rows
from pinnrl.model.nodes import Jet, jets_in, symbols_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Evolution, Problem


@dataclass(frozen=True)
class Probes:
    """In order of experiment, then of time. An experiment is one set of covariate values."""

    covariates: dict[sp.Symbol, Floats]  # those that the equations use, in each experiment
    bounds: Indices  # each experiment's first probe, and lastly the number of probes
    times: Floats
    sites: Indices  # rows of the next two
    places: Floats
    is_slope: Mask
    lookup: list[dict[Jet, tuple[Indices, int]]]  # for each output and jet: its rows' probes, and the field

    @property
    def experiments(self) -> list[dict[sp.Symbol, float]]:
        return [{name: own[index] for name, own in self.covariates.items()} for index in range(len(self.bounds) - 1)]


@dataclass(frozen=True)
class Fields:
    """A batch of solves."""

    values: Floats  # (member, probe, value then each parameter's sensitivity, field)
    failures: list[str]
    roughness: Floats  # (member, element)
    steps: Floats  # (member, experiment)

    @classmethod
    def joined(cls, parts: Sequence[Fields]) -> Fields:
        if len(parts) == 1:
            return parts[0]
        arrays = ((part.values, part.roughness, part.steps) for part in parts)
        values, roughness, steps = map(np.concatenate, zip(*arrays, strict=True))
        return cls(values, [cause for part in parts for cause in part.failures], roughness, steps)


def place_probes(problem: Problem, evolution: Evolution, outputs: Sequence[Output]) -> Probes:
    used = symbols_in(*evolution.dynamics, *evolution.initial)
    used |= symbols_in(*(value for name, value in (evolution.steady or {}).items() if name in used))
    covariates = [covariate.symbol for covariate in problem.covariates if covariate.symbol in used]
    time, space = evolution.time, evolution.space
    blocks: dict[tuple[Output, bool], Floats] = {}
    for output in outputs:
        for is_slope in {jet in evolution.slopes for jet in jets_in(output.expression)}:
            columns = [output.coordinates[name] for name in covariates]
            columns.append(np.clip(output.coordinates[time.symbol], time.lower, time.upper))
            columns.append(output.coordinates[space.symbol] if space else np.zeros(output.size))
            blocks[output, is_slope] = np.column_stack([*columns, np.full(output.size, is_slope)])
    rows, inverse = distinct_rows(np.concatenate(list(blocks.values())))
    ends = np.cumsum([len(block) for block in blocks.values()])
    probes = dict(zip(blocks, np.split(inverse, ends[:-1]), strict=True))
    fields = {jet: index % len(evolution.fields) for index, jet in enumerate((*evolution.fields, *evolution.slopes))}
    lookup = [
        {jet: (probes[output, jet in evolution.slopes], fields[jet]) for jet in jets_in(output.expression)}
        for output in outputs
    ]
    bounds = np.r_[0, 1 + np.flatnonzero(np.diff(rows[:, :-3], axis=0).any(1)), len(rows)]
    known, (places, sites) = dict(zip(covariates, rows[bounds[:-1]].T, strict=False)), distinct_rows(rows[:, -2:])
    return Probes(known, bounds, rows[:, -3].copy(), sites, places[:, 0], places[:, 1] == 1, lookup)
