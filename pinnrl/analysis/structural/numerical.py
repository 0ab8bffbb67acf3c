"""The rank of the Jacobian at the stated points, where no exact method reaches them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pinnrl.analysis.combinations import determined
from pinnrl.analysis.structural.verdicts import Numerical
from pinnrl.analysis.study import Study
from pinnrl.inference.accuracy import resolve
from pinnrl.inference.statistical_model import StatisticalModel
from pinnrl.kernels.formula import Formula
from pinnrl.language.diagnostics import SpecError
from pinnrl.model.completion import complete
from pinnrl.model.nodes import Switch, subexpressions, symbols_in
from pinnrl.model.problem import Problem
from pinnrl.model.standalone import lower_formula
from pinnrl.model.typical import typical_values
from pinnrl.progress import silent
from pinnrl.untrustworthy import Untrustworthy

_SPREADS = (0.1, 0.5, 0.5, 1.0)
_TOLERANCE = 1e-4
_GAP = 300.0  # between the least singular value that counts and the largest that does not
_NO_EFFECT = 1e-8


def numerical_rank(problem: Problem, most: int, study: Study | None) -> Numerical:
    """One point with the rank `most` settles it, since a rank is only ever lower at special points."""
    count, studies = len(problem.parameters), list[Study]()
    try:
        for found in _studies(problem, study):
            studies.append(found)
            if _rank(found, count) >= most:
                break
    except Untrustworthy as failure:
        return Numerical(failure=str(failure))
    rank = max(_rank(found, count) for found in studies)
    best = [found for found in studies if _rank(found, count) == rank]
    names = [*problem.names, *(quantity.name for quantity in problem.quantities)]
    bounds = [found.by_name(found.sd) for found in best]
    still = {name for name in names if 2 * sum(np.isfinite(bound[name]) for bound in bounds) > len(bounds)}
    is_clear = rank >= most or (len(best) > 1 and all(map(_has_gap, best)))
    loose = {name for name in names if all(np.isinf(bound[name]) for bound in bounds)} - _at_jumps(problem)
    first = best[0]
    faint = {
        name for name, is_faint in zip(problem.names, first.resolved.comparison.is_faint, strict=False) if is_faint
    }
    texts = [determined(found.information, found.resolved.point, found.problem.names) for found in best]
    return Numerical(
        rank,
        len(studies),
        is_clear,
        frozenset(still),
        frozenset(loose if is_clear else ()),
        frozenset(faint),
        fix=_to_fix(first, count),
        combinations=_shared(texts),
        keeps=lambda text: _keeps(first, text),
    )


def _shared(found: list[list[str]]) -> list[str]:
    """A combination that comes out the same at several points holds beyond first order."""
    texts = [text.replace("−", "-") for text in found[0] if len(found) > 1 and all(text in other for other in found)]
    return [text for text in texts if "…" not in text and "×" not in text]


def _studies(problem: Problem, study: Study | None) -> Iterator[Study]:
    if study:
        yield study
    completed = problem if study else complete(problem)
    model = study.resolved.model if study else StatisticalModel(completed)
    if study:
        parameters = zip(problem.parameters, study.resolved.point, strict=True)
        completed = replace(problem, parameters=tuple(replace(p, nominal=float(value)) for p, value in parameters))
    random, failure, is_solved = np.random.default_rng(0), None, study is not None
    for spread in _SPREADS:
        values = typical_values(completed, random, spread)
        try:
            resolved = resolve(model, np.array([values[p.symbol] for p in completed.parameters]), _TOLERANCE)
        except Untrustworthy as error:
            failure = error
            continue
        is_solved = True
        yield Study(resolved, 0, silent)
    if failure and not is_solved:
        raise failure


def _rank(study: Study, count: int) -> int:
    """Among the first parameters; the others are unknown initial values."""
    free = study.information.directions[~study.information.is_seen, :count]
    return count - int((np.linalg.svd(free, compute_uv=False) > 1e-4).sum()) if len(free) else count


def _has_gap(study: Study) -> bool:
    information, comparison = study.information, study.resolved.comparison
    if information.rank == len(comparison.fine.root[0]):  # there are too few observations for more
        return True
    seen, unseen = (
        information.singular[information.is_seen],
        (information.singular + information.errors)[~information.is_seen],
    )
    effects = np.linalg.norm(comparison.fine.root[0], axis=0) * study.resolved.model.ranges.sizes_at(
        study.resolved.point
    )
    is_nothing = (effects[comparison.is_faint] <= _NO_EFFECT * effects.max()).all()
    return bool(is_nothing and seen.min(initial=1) > _GAP * unseen.max(initial=0) and unseen.max(initial=0) < 1e-5)


def _at_jumps(problem: Problem) -> set[str]:
    """A continuous record shows where a jump lies, although no derivative does."""
    switches = (
        n for s in problem.sensors if s.continuous for n in subexpressions([s.expression]) if isinstance(n, Switch)
    )
    return {name.name for name in symbols_in(*(switch.args[0] for switch in switches))}


def _to_fix(study: Study, count: int) -> tuple[str, ...]:
    free, chosen = study.information.directions[~study.information.is_seen, :count], list[int]()
    for column in reversed(range(count)):
        if len(free) > len(chosen) and np.linalg.svd(free[:, [*chosen, column]], compute_uv=False)[-1] > 1e-2:
            chosen.append(column)
    return tuple(study.problem.names[column] for column in sorted(chosen))


def _keeps(study: Study, text: str) -> bool:
    symbols = [parameter.symbol for parameter in study.problem.parameters]
    with suppress(SpecError):  # it uses a generic constant
        slopes = Formula(lower_formula(text, symbols), symbols)(dict(zip(symbols, study.resolved.point, strict=True)))[
            1
        ]
        return bool(np.isfinite(study.information.sd(np.array([[slopes.get(symbol, 0.0) for symbol in symbols]]))[0]))
    return False
