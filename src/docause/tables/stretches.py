"""Clusters that have no code: stretches of rows in which several numbers stay the same.

A table of houses listed town by town repeats each town's tax and air quality, and so tells where
one town ends and the next begins.
"""

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.serial import (
    Mask,
    are_held,
    are_original,
    carried,
    is_serial,
    middle,
    scaled_cells,
)
from docause.tables.table import Continuous, Table
from docause.tables.units import UNNAMED_UNITS, UnitCodes

_MOST_COLUMNS = 64
_SHORTEST = 3
_CLEAR = 2.0
"""In standard errors."""
_TOGETHER = 0.8
"""The share of a column's changes, beyond chance, that must fall on those of another."""


def stretches(table: Table, runs: NDArray[np.integer]) -> UnitCodes | None:
    """Each row's cluster, unless there are none or a series runs on through them."""
    order = np.arange(len(table))
    names = in_order(c.name for c in table.columns if isinstance(c, Continuous))[:_MOST_COLUMNS]
    if len(names) < 2 or len(rows := middle(order)) < UNNAMED_UNITS:
        return None
    values = scaled_cells(table, names, rows)
    if (held := are_held(values)).sum() < 2:
        return None
    shared = np.flatnonzero(held)[_change_together(values[held])]
    if len(shared) < 2:
        return None
    levels = np.nan_to_num(carried(scaled_cells(table, [names[at] for at in shared], order)))
    starts = np.append(True, np.diff(levels).any(axis=0))
    distinct = np.unique(levels[:, starts], axis=1)
    if distinct.shape[1] < UNNAMED_UNITS or _SHORTEST * starts.sum() > len(table):
        return None
    ends = starts[rows[1:]]
    if not _changes(scaled_cells(table, table.names, rows))[:, ~ends].any():
        return None  # expanded from counts
    own = np.cumsum(starts) - 1
    if is_serial(table, order, own if _jump(values[~held], ends) else runs):
        return None
    return np.asarray(own, np.int32)


def _changes(values: Floats) -> Mask:
    """Where a column has another value than it last had."""
    return np.asarray(np.abs(np.diff(carried(values))) > 0)


def _change_together(values: Floats) -> Mask:
    """The most columns that change in the same places, without sort keys and their squares."""
    moved = _changes(values).astype(np.float64)
    moves, up = moved.sum(axis=1), (np.diff(values) > 0).sum(axis=1)
    free = are_original(values) & (np.minimum(up, moves - up) > np.maximum(0.2 * moves, 3))
    chance = moves / moved.shape[1]
    linked = moved @ moved.T > moves[:, None] * (chance + _TOGETHER * (1 - chance))
    linked &= linked.T & free & free[:, None]
    return np.asarray(linked[linked.sum(axis=1).argmax()])


def _jump(values: Floats, ends: Mask) -> bool:
    """Whether most columns change more at the stretches' ends than within them."""
    ranks = [np.searchsorted(np.sort(own), own) for own in values[are_original(values)]]
    if not ranks:
        return False
    sizes = np.sqrt(np.abs(np.diff(ranks)))
    excess = sizes[:, ends].mean(axis=1) - sizes[:, ~ends].mean(axis=1)
    errors = sizes.std(axis=1) * np.sqrt(1 / ends.sum() + 1 / (~ends).sum())
    return bool(2 * (excess > _CLEAR * errors).sum() > len(ranks))
