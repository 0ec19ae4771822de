"""Values that lie far beyond their column's tail, and that nothing else in their rows explains."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.curves import linear_terms
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.table import Categorical, Column, Continuous, Table

_FEWEST_ROWS = 100
"""Two rows must lie beyond the 2% quantile, from which the tail is extended."""
_CROWDED = 10.0
"""The nats by which far values must gather in one group to be explained by it."""


def blanked_rows(table: Table, columns: Sequence[Column]) -> NDArray[np.bool_]:
    """The rows in which these columns lack a value that the table has."""
    pairs = zip(table.columns, columns, strict=True)
    return np.asarray(np.any([old.missing != new.missing for old, new in pairs], axis=0))


def unexplained(table: Table) -> dict[int, Floats]:
    """For each number, what a straight regression on all other columns leaves, up to scale."""
    blocks = [linear_terms(column) for column in table.columns]
    lines, starts = np.vstack(blocks), np.cumsum([0, *map(len, blocks)])
    if 4 * len(lines) > len(table):
        return {}
    lines -= lines.mean(axis=1, keepdims=True)
    left = gram_inverse(lines @ lines.T, 1e-4 * len(table)) @ lines
    return {p: left[starts[p]] for p, c in enumerate(table.columns) if isinstance(c, Continuous)}


def without_outliers(table: Table, judged: dict[int, Floats] | None = None) -> list[Column]:
    """The columns without the far values that nothing else in their rows explains or follows.

    Such are typing errors and glitches. Values that crowd into one experiment, one state or one
    tail of another column stay, since leaving out their rows would make their causes depend on each
    other. Values are judged by themselves, or by what `judged` holds for their column.
    """
    columns = list(table.columns)
    placed = {p: _tails(c.values) for p, c in enumerate(columns) if isinstance(c, Continuous)}
    for place, values in (judged or {}).items():
        placed[place] = placed[place][0], _tails(values)[1]
    if not any(far.any() for _, far in placed.values()):
        return columns
    states = [column.codes + 1 for column in columns if isinstance(column, Categorical)]
    groups = np.array([table.regime_codes, *states, *(own for own, _ in placed.values())], np.int32)
    groups[1:] += (groups.max(axis=1) + 1).cumsum()[:-1, None]
    shares = np.bincount(groups.ravel()) / len(table)
    for line, (place, (_, far)) in enumerate(placed.items(), start=1 + len(states)):
        seen = np.bincount(np.delete(groups[:, far], line, 0).ravel(), minlength=len(shares))
        expected = shares * far.sum() + 1e-9
        surprise = (seen * np.log(seen / expected + 1e-9) - seen + expected) * (seen > expected)
        if far.any() and surprise.max() < _CROWDED:
            values = np.where(far, np.nan, np.asarray(columns[place]))
            columns[place] = Continuous(table.names[place], values)
    return columns


def _tails(values: Floats) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """1 and 2 in the lowest and highest tenth but for outliers, and which those are.

    An outlier lies far beyond where its tail points.
    """
    values = values / 16  # so that no difference overflows
    seen = np.sort(values[~np.isnan(values)])
    places = (np.array([0.02, 0.1, 0.9, 0.98]) * len(seen)).astype(int)
    lowest, low, high, highest = seen[places] if len(seen) >= _FEWEST_ROWS else np.zeros(4)
    below, above = (3 * max(step, (high - low) / 4) for step in (low - lowest, highest - high))
    far = ((values < lowest - below) | (values > highest + above)) & (high > low)
    return (((values < low) + 2 * (values > high)) * ~far).astype(np.int8), far
