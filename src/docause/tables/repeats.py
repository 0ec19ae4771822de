"""Rows that recur more often than chance allows: an export that overlaps itself, or a bad join.

Rows that agree by chance have many neighbours that agree in all columns but one. Copies have none.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from docause.tables.table import MISSING, Categorical, Column, Table

Keys = NDArray[np.uint64]

_FEWEST_DISTINCT = 30
"""Fewer rows can't show how often rows agree by chance."""
_MOST_COPIES = 4
"""A row that is there more often is a common case, such as zero in every column."""
_BEYOND_CHANCE = 4


def row_keys(table: Table) -> Keys:
    """A number for each row, the same for rows with the same cells and regime."""
    keys = table.regime_codes.astype(np.uint64)
    for place, column in enumerate(table.columns):
        keys += _cell_keys(column, place)
    return keys


def first_copies(table: Table) -> NDArray[np.intp] | None:
    """The rows to keep, in order, if the others are copies of them."""
    numbers = (c.values for c in table.columns if not isinstance(c, Categorical))
    first = next((own for own in numbers if are_distinct(own[:_FEWEST_DISTINCT])), None)
    if first is not None and are_distinct(first):
        return None
    keys = row_keys(table)
    if (period := _period(keys)) is not None:
        return np.arange(period)
    counts = np.unique(keys, return_counts=True)[1]
    repeated = int(((counts > 1) & (counts <= _MOST_COPIES)).sum())
    if repeated <= _BEYOND_CHANCE or len(counts) < _FEWEST_DISTINCT:
        return None
    if (counts > _MOST_COPIES).sum() * _BEYOND_CHANCE > repeated:
        return None
    _, first_rows, places = np.unique(keys, return_index=True, return_inverse=True)
    if _chance_exceeds(table.take(first_rows).sorted(), repeated / _BEYOND_CHANCE - 1):
        return None
    return np.union1d(first_rows, np.flatnonzero(counts[places] > _MOST_COPIES))


def are_distinct(values: NDArray[np.int64] | NDArray[np.float64]) -> bool:
    """Whether no two are the same, and none is missing."""
    if (values[1:] > values[:-1]).all():
        return True
    ordered = np.sort(values)
    return bool((ordered[1:] > ordered[:-1]).all())


def _cell_keys(column: Column, place: int) -> Keys:
    if not isinstance(column, Categorical):
        return _scrambled((column.values + 0.0).view(np.uint64), place)
    return _state_keys(len(column.states), place).take(column.codes)


@lru_cache(maxsize=1024)
def _state_keys(states: int, place: int) -> Keys:
    """The last is that of a missing cell."""
    return _scrambled(np.append(np.arange(states), MISSING).astype(np.uint64), place)


def _scrambled(keys: Keys, place: int) -> Keys:
    keys += np.uint64((place + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for _ in range(2):
        keys ^= keys >> np.uint64(32)
        keys *= np.uint64(0xD6E8FEB86659FD93)
    return keys ^ keys >> np.uint64(32)


def _period(keys: Keys) -> int | None:
    """The length of a stretch that the table holds several times over.

    A design that was run again lists each setting in one place. Sampled rows recur anywhere.
    """
    for copies in range(2, _MOST_COPIES + 1):
        length, rest = divmod(len(keys), copies)
        if not rest and length >= _FEWEST_DISTINCT and (keys[length:] == keys[:-length]).all():
            head = keys[:length]
            runs = 1 + int((head[1:] != head[:-1]).sum())
            if runs > len(np.unique(head)):
                return _period(head) or length
    return None


def _chance_exceeds(distinct: Table, allowed: float) -> bool:
    """Whether more than so many pairs of rows like these would agree in every column.

    A pair that differs in one column alone could as well have agreed there. Where the columns are
    functions of each other there is no such pair, but the pairs that agree in the first columns
    then end abruptly at the column which completes the inputs.
    """
    whole, so_far = row_keys(distinct), distinct.regime_codes.astype(np.uint64)
    expected, agreeing = 0.0, _pairs(so_far)
    for place, column in enumerate(distinct.columns):
        own = _cell_keys(column, place)
        rate = _pairs(own) / (len(own) * (len(own) - 1) / 2)
        expected += _pairs(whole - own) * min(rate / (1 - rate + 1e-9), 1)
        if agreeing:
            so_far += own
            before, agreeing = agreeing, _pairs(so_far)
            expected += 0 if agreeing else before * rate
        if expected > allowed:
            return True
    return False


def _pairs(keys: Keys) -> float:
    counts = np.unique(keys, return_counts=True)[1].astype(np.float64)
    return float(counts @ (counts - 1) / 2)
