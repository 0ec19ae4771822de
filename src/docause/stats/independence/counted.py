"""Tests among categories. The questions about one set of variables share a count table."""

from collections.abc import Callable, Sequence

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.batches import group_sets, sort_each
from docause.stats.counts import Counts
from docause.stats.independence.chi_squared import Questions, Statistic, of_counts
from docause.tables.table import Table

MOST_CELLS = 1 << 24
"""Of one table. Given anything, one with more cells than rows (and than 1,000) is too thin."""
_ALWAYS_ENOUGH = 1000


def categorical(table: Table, *, pearson: bool = False) -> Statistic:
    """G² or Pearson's χ²."""
    counts = Counts(table)
    return from_tables(counts.tables, counts.sizes, len(table), pearson=pearson)


def from_tables(
    tables: Callable[[Integers], tuple[Integers, Integers]],
    states: Sequence[int],
    rows: int,
    *,
    pearson: bool = False,
) -> Statistic:
    """G² or Pearson's χ², from anything that counts as `Counts.tables` does."""
    sizes, thin = np.array(states, np.int64), min(max(rows, _ALWAYS_ENOUGH), MOST_CELLS)

    def statistic(questions: Questions) -> Floats:
        asked = np.ascontiguousarray(questions, np.int64)
        count, width = asked.shape
        sets, keys, out = np.empty_like(asked), np.empty(count), np.zeros((count, 3))
        most = thin if width > 2 else MOST_CELLS
        able = int(sort_each(asked, count, width, sizes, len(sizes), most, sets, keys))
        order = keys.argsort()[:able]
        distinct, numbers = np.empty_like(asked), np.empty(count, np.int64)
        while len(order):
            taken = int(group_sets(sets, width, sizes, order, len(order), distinct, numbers))
            flat, starts = tables(distinct[: numbers[taken - 1] + 1])
            own, order = order[:taken], order[taken:]
            starts, batch = starts[numbers[:taken]], asked.take(own, axis=0)
            out[own] = of_counts(flat, starts, sizes, batch, pearson=pearson)
        return out

    return statistic
