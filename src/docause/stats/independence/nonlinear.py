"""The test that sees curves: correlations between curves of what is left of a and of b, once each
is regressed on curves of the variables given.

Like the generalised covariance measure (Shah and Peters 2020), it errs only where both regressions
miss something, and the same thing.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.native.chi_squared import DETERMINED
from docause.stats.curves import orthonormal, polynomials
from docause.stats.independence.chi_squared import Questions, Statistic
from docause.stats.independence.designs import Columns, DesignMatrix, Rows, indicators
from docause.tables.table import Table

_CACHED_CELLS = 1 << 21
_MOST_WEIGHTED = 30
_MOST_STATES = 50
_GRID = 2048
"""The steps in which ranks are told apart."""


def of_residuals(table: Table, *, sums_only: bool = False) -> Statistic:
    """Questions with the same variables given and the same rows share their regressions.

    With `sums_only` these hold no curves but those of one weighted sum, which is far quicker.
    """
    columns = Columns(table)

    @one_blas_thread()
    def statistic(questions: Questions) -> Floats:
        out, groups = np.zeros((len(questions), 3)), defaultdict(list)
        for place, (a, b, *given) in enumerate(questions.tolist()):
            if not columns.constant & {a, b}:
                groups[tuple(sorted(given)), tuple(sorted(columns.incomplete & {a, b}))].append(
                    place
                )
        for (given, incomplete), places in groups.items():
            if len(rows := columns.complete_rows([*incomplete, *given])) > 4:
                pairs = questions[places, :2].tolist()
                out[places] = _traces(columns, pairs, given, rows, sums_only)
        return out

    return statistic


def _traces(
    columns: Columns,
    pairs: Sequence[Sequence[int]],
    given: Sequence[int],
    rows: Rows,
    sums_only: bool,
) -> Floats:
    """Pillai's trace, scaled down if both residuals tend to be large in the same rows.

    The dependence of two categories may change sign with those given, as in an exclusive or, so
    there the products are also weighted by each of those.
    """
    cells, out = columns.cells(given, rows), np.zeros((len(pairs), 3))
    if 2 * cells.max() + 6 > len(rows):
        return out
    lines = columns.lines(given, rows)
    summed = sums_only or (len(lines) and len(given) > 1)
    straight = DesignMatrix(lines, cells) if summed else None
    design = (
        straight
        if straight and sums_only
        else DesignMatrix(columns.curves(given, rows, cells), cells)
    )
    if 2 * design.parameters + 4 > len(rows):
        return out
    flags = [indicators(columns.codes[v][rows], 3)[1:] for v in given if v in columns.codes]
    most = min(len(rows) // 20, _MOST_WEIGHTED)

    @lru_cache(maxsize=max(_CACHED_CELLS // len(rows), 3))
    def left_of(variable: int, weighted: bool) -> tuple[Floats, Floats]:
        if weighted:
            own, weights = left_of(variable, False)[0], np.vstack([np.tanh(lines), *flags])
            own = np.vstack([own, *(own * weight for weight in weights[: most // (len(own) + 1)])])
        else:
            own = _left(columns, variable, rows, design, straight)
        own = orthonormal(own)
        return own, np.einsum("ij,ij->j", own, own)

    for place, pair in sorted(enumerate(pairs), key=lambda one: max(one[1])):  # suits the cache
        states = bool(given) and columns.codes.keys() >= {*pair}
        (left, one), (right, other) = left_of(min(pair), False), left_of(max(pair), states)
        if freedom := len(left) * len(right):
            spread = max(one @ other / len(rows) / freedom, 1.0)
            trace = ((left @ right.T / len(rows)) ** 2).sum()
            out[place] = (len(rows) - design.parameters) * trace / spread, freedom, len(rows)
    return out


def _left(
    columns: Columns, variable: int, rows: Rows, design: DesignMatrix, straight: DesignMatrix | None
) -> Floats:
    """What the regression leaves of a variable's states, or of curves of its residual's rank.

    Several causes often act through their weighted sum, so curves of that are taken out too.
    """
    if variable in columns.codes:
        own = indicators(columns.codes[variable][rows], min(len(rows) // 4, _MOST_STATES))
    else:
        own = columns.lines([variable], rows)
    left, curves = design.residuals(own), own[:0]
    if straight and (index := _index(own, left, straight, design)) is not None:
        curves = orthonormal(design.residuals(_rank_curves(index, _degree(rows) + 4)))
        left -= left @ curves.T @ curves / len(rows)
    if variable in columns.codes:
        return left
    if left[0] @ left[0] <= DETERMINED * len(rows):
        return left[:0]
    left = design.residuals(_rank_curves(left[0], _degree(rows)))
    return np.asarray(left - left @ curves.T @ curves / len(rows)) if len(curves) else left


def _index(
    own: Floats, left: Floats, straight: DesignMatrix, design: DesignMatrix
) -> Floats | None:
    """The weighted sum that predicts best, or None if curves do no better than lines."""
    rough = left if straight is design else straight.residuals(own)
    gain = own.shape[1] * (1 - np.vdot(left, left) / (np.vdot(rough, rough) + DETERMINED))
    added = design.parameters - straight.parameters
    if added > 0 and gain < added + 2 * math.sqrt(2 * added):
        return None
    fitted = own - rough
    return np.asarray(fitted[fitted.var(axis=1).round(9).argmax() if len(own) > 1 else 0])


def _degree(rows: Rows) -> int:
    return min(max(int(len(rows) ** 0.2), 2), 5)


def _rank_curves(values: Floats, degree: int) -> Floats:
    """Polynomials in the ranks. Values that differ by no more than rounding share theirs."""
    order = values.argsort()
    ordered, new = values.take(order), np.ones(len(order) + 1, np.bool_)
    np.greater(ordered[1:] - ordered[:-1], 1e-9, out=new[1:-1])
    edges, halves = new.nonzero()[0], np.empty_like(order)
    halves[order] = (edges[1:] + edges[:-1]).repeat(edges[1:] - edges[:-1])
    return _even_curves(degree).take(halves * _GRID // (2 * len(order)), axis=1)


@cache
def _even_curves(degree: int) -> Floats:
    return np.ascontiguousarray(polynomials((2 * np.arange(_GRID) + 1) / _GRID - 1, degree))
