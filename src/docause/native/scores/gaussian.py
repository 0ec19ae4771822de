"""Gaussian BIC (Schwarz 1978) from a covariance matrix."""

import math
from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.cholesky import extend, line_of, project
from docause.native.dialect import ahead, as_floats, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.toggling import UNCHANGED

MAX_PARENTS = 500
_NOISE_FLOOR = 1e-10
"""The least share of a column's variance that counts as unexplained; below it lies rounding."""


class Covariances(NamedTuple):
    variables: int
    matrix_of: Integers  # for each child, the matrix of the rows in which it was not set
    rows: Floats  # [matrix]
    matrices: Floats  # [matrix, variable, variable]
    edge_penalty: float


_read_gaussian = reader(Covariances)


@routine
def _gathered(row: Floats, parents: Integers, size: int, out: Floats) -> Floats:
    for place in range(size):
        out[place] = row[parents[place]]
    return out


@routine
def _bic(variance: float, rows: float, parents: int, cost: float) -> float:
    if parents > MAX_PARENTS or 2 * parents > max(rows - 2, 0):
        return -math.inf
    # Among few rows a chance parent explains more than BIC allows for (Hurvich and Tsai 1989).
    price = cost * parents * rows / max(rows - parents - 2, 1.0)
    return -0.5 * rows * math.log(max(variance, _NOISE_FLOOR)) - price


@Entry
def toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    candidates: Integers,
    count: int,
    out: Floats,
    scratch: Integers,
) -> float:
    data = _read_gaussian(context)
    width, rows = data.variables, data.rows[data.matrix_of[child]]
    matrix = ahead(data.matrices, data.matrix_of[child] * width * width)
    cost = 0.5 * math.log(max(rows, 1.0)) + data.edge_penalty
    if size > MAX_PARENTS:
        for place in range(count):
            out[place] = -math.inf
        return 0.0
    own = as_floats(scratch)
    other, factor = ahead(own, size), ahead(own, 2 * size)
    for a in range(size):
        _gathered(ahead(matrix, parents[a] * width), parents, a + 1, line_of(factor, a))
        extend(factor, a, _NOISE_FLOOR)
    row = ahead(matrix, child * width)
    variance = row[child] - project(factor, size, _gathered(row, parents, size, own))
    for place in range(count):
        candidate, step = candidates[place], 1
        if candidate == UNCHANGED:
            out[place] = _bic(variance, rows, size, cost)
            continue
        for a in range(size):
            if parents[a] == candidate:
                step = -1
        if step < 0:
            for a in range(size):
                other[a] = parents[a] == candidate
            length, shared = project(factor, size, other), 0.0
        else:
            column = ahead(matrix, candidate * width)
            length = column[candidate] - project(
                factor, size, _gathered(column, parents, size, other)
            )
            shared = row[candidate]
        for a in range(size):
            shared -= own[a] * other[a]
        change = shared * shared / length if length > _NOISE_FLOOR else 0.0
        out[place] = _bic(variance - step * change, rows, size + step, cost)
    return 0.0
