"""Reads and checks a covariance matrix."""

import numpy as np

from pinnrl.arrays import Floats
from pinnrl.files.errors import FileError
from pinnrl.files.numbers import proven_mark, read_number
from pinnrl.files.sheets import Sheet

_ASYMMETRY = 1e-6  # in the correlations, which leaves room for a file's rounding


def covariance_root(sheet: Sheet, name: str) -> Floats:
    """The lower Cholesky factor."""
    matrix = _read_matrix(sheet, name)
    if (is_faulty := np.diag(matrix) <= 0).any():
        row = int(is_faulty.argmax()) + 1
        raise FileError(f"the variance in row {row} of `{name}` is not positive", "give every observation some noise")
    sd = np.sqrt(np.diag(matrix))
    correlation = matrix / sd / sd[:, None]
    if (is_faulty := np.abs(correlation - correlation.T) > _ASYMMETRY).any():
        row, column = (np.argwhere(is_faulty)[0] + 1).tolist()
        cause = f"`{name}` is not symmetric: the entries ({row}, {column}) and ({column}, {row}) differ"
        raise FileError(cause, "give the whole covariance matrix")
    try:
        root = np.linalg.cholesky((correlation + correlation.T) / 2)
    except np.linalg.LinAlgError:
        root = np.zeros_like(matrix)
    if np.diag(root).min() < 1e-6:
        cause = f"the covariance in `{name}` is not positive definite: some combination of the data would have no noise"
        raise FileError(cause, "save it with more digits, or add the independent noise to its diagonal")
    return sd[:, None] * root


def _read_matrix(sheet: Sheet, name: str) -> Floats:
    rows = [row for row in sheet.rows if not row.is_comment]
    if not rows:
        raise FileError(f"`{name}` has no rows", "save the covariance matrix in it")
    mark = proven_mark(cell for row in rows for cell in row.cells) or ("," if sheet.separator == ";" else ".")
    matrix = []
    for row in rows:
        matrix.append(np.array([read_number(cell, mark) for cell in row.cells], dtype=float))
        if (is_faulty := ~np.isfinite(matrix[-1])).any():
            cause = f"`{name}`, line {row.line}: `{row.cells[is_faulty.argmax()][:60]}` is not a number"
            raise FileError(cause, "save the matrix without a header or row names")
        if len(row.cells) != len(rows):
            cause = f"`{name}` is not square: it has {len(rows)} rows, and line {row.line} has {len(row.cells)} entries"
            raise FileError(cause, "give a row and a column for each observation")
    return np.array(matrix)
