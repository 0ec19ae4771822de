"""Lags in a panel of few steps, where a unit's mean makes its rows seem to oppose each other."""

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.codes import count_of, numbered
from docause.tables.table import Table
from docause.tables.units import demeaned, group_means, has_many_units

_SHORT = 20


def is_short_panel(table: Table, fewest: float = 0) -> bool:
    """Whether taking out the units' levels biases the lags by a twentieth or more."""
    if table.times is None or table.units is None or not has_many_units(table):
        return False
    return fewest <= len(table) / count_of(table.units) < _SHORT


def free_rows(table: Table, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> int:
    """How many of these rows are left once each of many units has spent one on its level."""
    spent = table.units[chosen] if table.units is not None and has_many_units(table) else None
    return len(table.regime_codes[chosen]) - (0 if spent is None else count_of(spent))


def leads(
    terms: Floats, units: NDArray[np.integer], last: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    """[earlier term, later term]: how far their correlation is from that of shuffled steps, and the
    same as a normal deviate. `terms` have no unit's mean, and `last` is each row's previous, or -1.

    If time plays no part, any two of a unit's T rows share -1 / (T - 1) of a row's own product.
    """
    units, follows = numbered(units), last >= 0
    sizes = np.bincount(units)
    share = np.bincount(units, follows) / np.maximum(sizes * (sizes - 1), 1)
    earlier = terms[:, last] * follows + share[units] * terms
    sums = (group_means(own * terms, units) * sizes for own in earlier)
    totals, squares = np.array([(s.sum(axis=1), np.square(s).sum(axis=1)) for s in sums]).swapaxes(
        0, 1
    )
    norms = np.linalg.norm(terms, axis=1) * np.sqrt(follows.mean()) + 1e-9
    return np.abs(totals) / np.outer(norms, norms), np.abs(totals) / np.sqrt(squares + 1e-9)


def by_earlier_rows(
    terms: Floats, raw: Floats, units: NDArray[np.intp], times: NDArray[np.int64]
) -> WeightedLeastSquares:
    """A unit's mean holds its later noise, which biases the lags of a short panel (Nickell 1981).

    So each row is taken less the mean of its unit's later rows, and is instrumented by its own
    level and its departure from the earlier rows, which that noise can't have touched.
    """
    order = np.lexsort((times, units))
    back, sizes = np.argsort(order), np.bincount(units)[units]
    before = (np.arange(len(order)) - np.searchsorted(units[order], units[order]))[back]
    after = sizes - before - 1
    running = np.pad(terms[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    earlier = running[:, back] - running[:, back - before]
    later = running[:, back + after + 1] - running[:, back + 1]
    forward = (terms - later / np.maximum(after, 1)) * np.sqrt(after / (after + 1))
    backward = (terms - earlier / np.maximum(before, 1)) * (before > 0)
    periods = numbered(times)
    levels = demeaned(raw, periods)
    instruments = np.concatenate([backward[1:], levels[1:], levels[1:] * (before == 0)]) * (
        after > 0
    )
    predicted = forward[1:].T - WeightedLeastSquares(instruments.T, forward[1:].T).residuals
    if np.linalg.matrix_rank(predicted, rtol=1e-6) < np.linalg.matrix_rank(terms[1:], rtol=1e-6):
        return WeightedLeastSquares(terms[1:].T, terms[0])  # as for a grant that comes only once
    line = WeightedLeastSquares(predicted, forward[0])
    line.residuals = forward[0] - line.coefficients @ forward[1:]
    return line
