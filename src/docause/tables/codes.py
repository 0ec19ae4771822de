"""Groups of rows as whole numbers from 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SPARSEST = 10
"""The range of whole numbers, for each row, up to which counting is quicker than sorting."""


def levels_of(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values in order, and each row's place among them. None may be missing."""
    if len(values) and 0 <= values.min() <= (most := values.max()) <= _SPARSEST * len(values):
        whole = values.astype(np.intp, copy=False)
        if values.dtype.kind != "f" or (whole == values).all():
            seen = np.zeros(int(most) + 1, bool)
            seen[whole] = True
            places = whole if seen.all() else (np.cumsum(seen) - 1)[whole]
            return np.flatnonzero(seen).astype(values.dtype), places
    return np.unique(values, return_inverse=True)


def cells_of(codes: NDArray[np.int16]) -> NDArray[np.intp]:
    """A small number for each combination of states in [column, row]. Missing is a state."""
    cells = np.zeros(codes.shape[1], np.intp)
    for own in codes:
        cells = cells * (int(own.max(initial=0)) + 2) + own + 1
        if cells.max(initial=0) > 4 * len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
    return cells


def numbered(codes: NDArray[np.integer]) -> NDArray[np.intp]:
    """The codes counted from 0, in the same order and without gaps."""
    return levels_of(codes)[1]


def count_of(codes: NDArray[np.integer]) -> int:
    """How many different ones these rows have."""
    return len(levels_of(codes)[0])
