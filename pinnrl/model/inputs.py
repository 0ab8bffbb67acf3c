"""Lowers `input`: a measured function, linear between its rows and level beyond them."""

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.language.diagnostics import error, listed
from pinnrl.model.data import DataFiles, Selection, located
from pinnrl.model.expressions import Lowerer
from pinnrl.model.namespace import Declaration, Namespace
from pinnrl.model.problem import FileUse
from pinnrl.model.program import Rows


def open_input(files: DataFiles, names: Namespace, declaration: Declaration) -> tuple[Selection | None, str]:
    """The input's table (none if it is generic), and the name of the axis or argument that it is a function of."""
    name, statement = declaration.name, declaration.statement
    if statement.find("source") is None:
        if names.time is None or [argument.text for argument in declaration.arguments] not in ([], [names.time.name]):
            cause = f"the input `{name.text}` has no data, so it must be a function of the time axis"
            raise error(name.span, cause, f'add `from "file.csv"`, or write a formula with `let {name.text} = …`')
        return None, names.time.name
    if len(declaration.arguments) > 1:
        raise error(statement[1].span, "an input is a function of one argument", "keep one")
    candidates = [argument.text for argument in declaration.arguments] or list(map(str, names.axes))
    selection = files.select(statement, name.text, candidates)
    found = [axis for axis in candidates if axis in selection.columns] or list(filter(selection.has, candidates))
    if len(candidates) == 1:
        with located(selection.span_of(candidates[0])):
            selection.table.index(selection.column(candidates[0]))
        return selection, candidates[0]
    if len(found) != 1:
        cause = f"`{name.text}` must be a function of one axis, and its file has columns for {listed(found) or 'none'}"
        raise error(statement.span, cause, f"name exactly one in `with`, or give it an argument: `{name.text}(c)`")
    return selection, found[0]


def read_input(files: DataFiles, lowerer: Lowerer, selection: Selection, name: str, axis: str) -> tuple[Rows, FileUse]:
    extract = files.extract(selection, lowerer, name, [axis])
    order = np.argsort(extract.values[axis], kind="stable")
    places, heights = extract.values[axis][order], extract.values[name][order]
    knots, first, counts = np.unique(places, return_index=True, return_counts=True)
    if axis != str(lowerer.names.time):
        means = np.add.reduceat(heights, first) / counts
        return straight_pieces(knots, means, means), extract.use
    if counts.max() > 2:
        with located(selection.span_of(axis)):
            row = int(extract.rows[order[first[counts.argmax()] + 2]])
            fix = "keep one row a time, or two for a step; `where` selects one series"
            raise selection.table.fault(row, selection.column(axis), "is the time of three or more rows", fix)
    return straight_pieces(knots, heights[first], heights[first + counts - 1]), extract.use


def straight_pieces(knots: Floats, before: Floats, after: Floats) -> Rows:
    slopes = (before[1:] - after[:-1]) / np.diff(knots)
    return Rows(knots, np.r_[knots[0], knots], np.r_[before[0], after], np.r_[0.0, slopes, 0.0])


def has_steps(rows: Rows) -> bool:
    arriving = rows.heights[:-1] + rows.slopes[:-1] * (rows.knots - rows.anchors[:-1])
    return not np.allclose(arriving, rows.heights[1:], rtol=0, atol=1e-9 * np.abs(rows.heights).max())
