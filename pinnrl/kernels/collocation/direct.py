"""Newton's matrix, assembled and factored. It serves any model, but is slow in three dimensions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import get_lapack_funcs
from scipy.sparse.linalg import splu

from pinnrl.kernels.collocation.discrete import Discrete, Slopes

Solve = Callable[[np.ndarray], np.ndarray]
_MOST_DENSE = 100


class Singular(Exception): ...


class Direct:
    def __init__(self, discrete: Discrete, slopes: Slopes) -> None:
        layout, self._size = discrete.layout, discrete.layout.size
        rows, columns, values, is_rate = [], [], [], []
        for term, found in slopes.items():
            for (index, jet), slope in found.items():
                matrix = term.matrix(jet)
                rows.append(np.broadcast_to(term.rows[index], term.shape).ravel()[matrix.row])
                columns.append(matrix.col + layout.fields[jet.state].start)
                values.append(matrix.data * slope.ravel()[matrix.row])
                is_rate.append(np.full(matrix.nnz, layout.compiled.time in jet.axes))
        self._rows, self._columns, self._values, self._is_rate = map(np.concatenate, (rows, columns, values, is_rate))

    def factor(self, shift: complex) -> Solve:
        """Of the Jacobian by the state, plus `shift` times that by its rate. Rows are scaled to one size."""
        values = np.where(self._is_rate, shift * self._values, self._values)
        sizes = np.bincount(self._rows, np.abs(values), self._size)
        if not (np.isfinite(sizes).all() and sizes.all()):
            raise Singular
        shape, is_entry = (self._size, self._size), values != 0
        entries = (values / sizes[self._rows])[is_entry], (self._rows[is_entry], self._columns[is_entry])
        try:
            solve = (
                _dense(sparse.coo_array(entries, shape).toarray())
                if self._size <= _MOST_DENSE
                else splu(sparse.csc_array(entries, shape)).solve
            )
        except RuntimeError:
            raise Singular from None
        return lambda right: solve(right / sizes[:, None])


def _dense(matrix: np.ndarray) -> Solve:
    factor, solve = get_lapack_funcs(("getrf", "getrs"), (matrix,))
    *factors, singular = factor(matrix)
    if singular:
        raise Singular
    substitute = partial(solve, *factors)
    return lambda right: substitute(right)[0]
