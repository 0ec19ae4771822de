"""Rows that belong together: which they are, and residuals that know of it.

Clusters are taken to be independent of each other, and their rows to be related in any way (Liang
and Zeger 1986). In a series, stretches of time are the clusters (Bester, Conley and Hansen 2011).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.stats.intervals import Clusters
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares, solve_gram
from docause.tables.codes import count_of as count_of
from docause.tables.codes import numbered as numbered
from docause.tables.table import Column, Table
from docause.tables.units import demeaned

FEW_CLUSTERS = 8
"""With fewer, Student's t makes an interval over a fifth wider."""

_FEWEST_STEPS = 4
"""In a stretch of time."""

_FEW = 0.1
"""A share of the rows."""

_MOST_REFITS = 100
"""Beyond so many clusters, those of less leverage barely move a fit."""


def clusters_of(table: Table, asked: Iterable[str] = ()) -> Clusters | None:
    """Each row's cluster, or None if the rows are independent.

    A few long series are cut into stretches, unless one of the `asked` columns compares whole
    units. A question that names the unit is about those very units, so they are no sample.
    """
    asked, times = list(asked), table.times
    units = None if table.units is None else numbered(table.units)
    if units is not None and table.unit not in asked:
        short = times is None or np.ptp(times) < FEW_CLUSTERS * _FEWEST_STEPS
        if times is None and not units.any():
            raise InputError(
                f"{table.source}: every row has the same {table.unit or 'unit'}, and a single "
                "cluster can't show how clusters differ; if the rows are independent, say so with "
                "--independent-rows"
            )
        if units.any() and (short or units.max() + 1 >= FEW_CLUSTERS):
            return units
        if units.any() and not all(varies_within(table[name], units) for name in asked):
            return units
    if times is None:
        return None
    steps = numbered(times)
    count = max(round(np.sqrt(steps.max() + 1) / 2), FEW_CLUSTERS)
    stretches = steps * count // (steps.max() + 1)
    return numbered(stretches if units is None else units * count + stretches)


def one_row_each(clusters: Clusters) -> NDArray[np.intp]:
    """For each cluster, the place of one of its rows."""
    places = np.zeros(clusters.max(initial=0) + 1, np.intp)
    places[clusters] = np.arange(len(clusters))
    return places


def is_constant_within(values: NDArray[Any], clusters: Clusters) -> bool:
    """Whether the rows of each cluster agree."""
    return bool((values == values[one_row_each(clusters)][clusters]).all())


def varies_within(column: Column, clusters: Clusters) -> bool:
    """Whether the recorded cells of some cluster differ."""
    seen = ~column.missing
    return not is_constant_within(column.cells[seen], clusters[seen])


def moves_within(column: Column, clusters: Clusters) -> bool:
    """Whether clusters can serve as their own controls: it varies within more than a few of them,
    or much of its variance lies within them."""
    seen = ~column.missing
    if not varies_within(column, clusters):
        return False
    values, codes = column_basis(column)[:, seen], clusters[seen]
    squares = np.square(demeaned(values, codes)).sum(axis=0)
    changing = (np.bincount(codes, squares) > 1e-12)[codes].mean()
    return bool(changing > _FEW or squares.mean() > _FEW / 2 * values.var(axis=1).sum())


def held_out(line: WeightedLeastSquares, weights: Floats, clusters: Clusters | None) -> Floats:
    """Each row's residual from the fit to the other clusters (CR3; Bell and McCaffrey 2002).

    A fit follows its own clusters' errors, so with few of them its residuals are much too small.
    """
    if clusters is None:
        return line.loo_residuals
    matrix = line.matrix
    each = np.einsum("ji,ji,i->i", line.inverse @ matrix.T, matrix.T, weights)
    leverages = np.bincount(clusters, each)
    least = np.sort(leverages)[-_MOST_REFITS:][0] * (1 - 1e-9)
    if not len(refitted := np.flatnonzero(leverages >= max(least, 0.1 / _MOST_REFITS))):
        return np.asarray(line.residuals / (1 - each))
    weighted, errors = matrix * weights[:, None], line.loo_residuals.copy()
    rows, gram = np.flatnonzero(np.isin(clusters, refitted)), weighted.T @ matrix
    rows = rows[np.argsort(clusters[rows], kind="stable")]
    for own in np.split(rows, np.flatnonzero(np.diff(clusters[rows])) + 1):
        others, pull = gram - weighted[own].T @ matrix[own], line.residuals[own] @ weighted[own]
        moved = solve_gram(others, pull, 1e-8 * gram.diagonal() + 1e-12)
        errors[own] = line.residuals[own] + matrix[own] @ moved
    return errors
