"""Abridges the tables of a model with very many parameters."""

from dataclasses import replace

from pinnrl.analysis.wording import MOST_ROWS, number
from pinnrl.model.problem import Problem
from pinnrl.model.symbols import Parameter
from pinnrl.report.summary import Row

_TONES = ("bad", "weak", "good")
_FEW = 4


def brief(rows: list[Row]) -> list[Row]:
    """One row for all the members of a `per` or `knots` parameter, and of the rest the worst."""
    if len(rows) <= MOST_ROWS:
        return rows
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.name.partition("[")[0], []).append(row)
    merged = [row for group in groups.values() for row in (group if len(group) <= _FEW else [_merged(group)])]
    kept = sorted(merged, key=lambda row: ("…" not in row.name, *_rank(row)))[: MOST_ROWS * 2 // 3]
    return [row for row in merged if row in kept]


def _rank(row: Row) -> tuple[int, int, float]:
    return _TONES.index(row.tone), _TONES.index(row.structural_tone), -row.spread


def _merged(group: list[Row]) -> Row:
    worst, least_sure = min(group, key=_rank), min(group, key=lambda row: _TONES.index(row.structural_tone))
    good = sum(row.kind in ("bounded", "local") for row in group)
    verdict = f"{good} of {len(group)} bounded; the worst, `{worst.name}`: {worst.verdict}"
    name = f"{group[0].name} … {group[-1].name}"
    return replace(least_sure, name=name, value="", error="", interval="", verdict=verdict, tone=worst.tone)


def parameter_groups(problem: Problem) -> list[tuple[str, str, Parameter]]:
    """Names, nominal values, and a parameter with their unit and range, which the members of one family share."""
    groups: dict[str, list[Parameter]] = {}
    for parameter in problem.parameters:
        groups.setdefault(parameter.name.partition("[")[0], []).append(parameter)
    found = []
    for first, *rest in groups.values():
        values = [parameter.nominal for parameter in (first, *rest)]
        ends = dict.fromkeys(number(value, 6) for value in (min(values), max(values)))
        found.append((f"{first.name} … {rest[-1].name}" if rest else first.name, " to ".join(ends), first))
    return found
