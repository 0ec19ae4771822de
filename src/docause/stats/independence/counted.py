"""Tests among categories. The questions about one set of variables share a count table."""

from collections.abc import Callable, Sequence

import numpy as np

from docause.base.native import Entry, Floats, Integers, ahead
from docause.stats.counts import Counts
from docause.stats.independence.chi_squared import Questions, Statistic, of_counts
from docause.tables.table import Table

MOST_CELLS = 1 << 24
"""Of one table. Given anything, one with more cells than rows (and than 1,000) is too thin."""

_CELLS_AT_ONCE = 1 << 21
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
        able = int(_sort_each(asked, count, width, sizes, len(sizes), most, sets, keys))
        order = keys.argsort()[:able]
        distinct, numbers = np.empty_like(asked), np.empty(count, np.int64)
        while len(order):
            taken = int(_group(sets, width, sizes, order, len(order), distinct, numbers))
            flat, starts = tables(distinct[: numbers[taken - 1] + 1])
            own, order = order[:taken], order[taken:]
            starts, batch = starts[numbers[:taken]], asked.take(own, axis=0)
            out[own] = of_counts(flat, starts, sizes, batch, pearson=pearson)
        return out

    return statistic


@Entry
def _sort_each(
    questions: Integers,
    count: int,
    width: int,
    sizes: Integers,
    variables: int,
    most: int,
    sets: Integers,
    keys: Floats,
) -> float:
    """Each question's variables in order, and a key by which like sets sort together.

    Those with more than `most` cells sort last. Returns the number of the others.
    """
    able = 0
    for question in range(count):
        asked, own = ahead(questions, question * width), ahead(sets, question * width)
        key, cells = 0.0, 1.0
        for place in range(width):
            rank = 0
            for other in range(width):
                rank += asked[other] < asked[place] or (
                    asked[other] == asked[place] and other < place
                )
            own[rank] = asked[place]
        for place in range(width):
            key, cells = key * variables + own[place], cells * sizes[own[place]]
        keys[question] = min(key, 1e300) if cells <= most else np.inf
        able += cells <= most
    return float(able)


@Entry
def _group(
    sets: Integers,
    width: int,
    sizes: Integers,
    order: Integers,
    count: int,
    distinct: Integers,
    numbers: Integers,
) -> float:
    """List the distinct sets along `order` and number each question's, until their cells fill a
    batch. Returns how many questions that covers."""
    made = total = 0
    for step in range(count):
        own, slot = ahead(sets, order[step] * width), ahead(distinct, made * width)
        cells, new = 1, made == 0
        for place in range(width):
            slot[place], cells = own[place], cells * sizes[own[place]]
            new = new or own[place] != slot[place - width]
        if new and total > _CELLS_AT_ONCE:
            return float(step)
        made, total = made + new, total + new * cells
        numbers[step] = made - 1
    return float(count)
