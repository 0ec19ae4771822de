"""Counters: running totals, such as a server's requests since it started.

What acts on other columns, and is acted on, is a counter's increase in each step. The total is a
trend that hides it. A weight, a cumulative dose or a count of subscribers only rises too, but its
level matters. So a counter must both be named as one and behave as one.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.clocks import is_calendar, is_clock
from docause.tables.lags import earlier_rows
from docause.tables.table import Continuous, Table

_NAME = re.compile(r".*_(total|count|sum|bucket)(\{.*\})?", re.IGNORECASE)
"""Prometheus's endings, with any labels."""
_FEWEST_STEPS = 100
"""A yearly total that only rises, such as a population, has fewer."""
_FIRST_ROWS = 200
_RESETS = 0.02
"""The share of steps in which a counter may start again."""
_SURE = 5.0
"""In standard errors."""


def with_increases(table: Table, but: Collection[str]) -> Table:
    """Each counter as its increase, which is missing after a gap and where it started again."""
    if table.times is None or min(len(table), int(np.ptp(table.times))) < _FEWEST_STEPS:
        return table
    last = earlier_rows(table, [1])[0]
    if 2 * len(rows := np.flatnonzero(last >= 0)) < len(table):
        return table
    numbers = {c.name: c.values for c in table.columns if isinstance(c, Continuous)}
    rising = {
        name: _increases(own, last)
        for name, own in numbers.items()
        if _NAME.fullmatch(name)
        and all(_counts_up(own[some], own[last[some]]) for some in (rows[:_FIRST_ROWS], rows))
    }
    if not rising:
        return table
    changes = np.array([_direction(_changes(own, last)) for own in (numbers | rising).values()])
    found = {}
    for name in in_order(rising):
        if name in but or is_clock(table, name) or is_calendar(table, name):
            continue
        seen = rising[name][~np.isnan(rising[name])]
        if not seen.any() or not np.ptp(seen) > 0.01 * seen.mean():
            continue  # an age
        others = np.array([own != name for own in numbers])
        resets = (_changes(numbers[name], last) < 0).any()
        if resets or _acts_by_rate(rising[name], changes, others, last):
            found[name] = Continuous(name, rising[name])
    notes = [
        f"read the counter {name!r} as its increase in each step (--continuous keeps the total)"
        for name in found
    ]
    columns = tuple(found.get(own.name, own) for own in table.columns)
    return replace(table, columns=columns, notes=(*table.notes, *notes)) if found else table


def _counts_up(now: Floats, before: Floats) -> bool:
    """Whether it falls but seldom, and then by half at least."""
    falls = now < before
    return bool(falls.mean() <= _RESETS and (2 * now[falls] <= before[falls]).all())


def _changes(values: Floats, last: NDArray[np.intp]) -> Floats:
    return np.where(last < 0, np.nan, values - values[last])


def _increases(values: Floats, last: NDArray[np.intp]) -> Floats:
    return np.where((moves := _changes(values, last)) < 0, np.nan, moves)


def _acts_by_rate(
    increases: Floats, changes: Floats, others: NDArray[np.bool_], last: NDArray[np.intp]
) -> bool:
    """Whether the `others` change along with its increase, and more than with its level in this
    step or the last."""
    moves = _changes(increases, last)
    rate, *levels = (
        np.abs(changes @ _direction(own))[others].max(initial=0)
        for own in (moves, increases, increases - moves)
    )
    return bool(rate > max(*levels, _SURE / np.sqrt(len(last))))


def _direction(values: Floats) -> Floats:
    """Centred and of length 1, with 0 where missing."""
    if not (seen := ~np.isnan(values)).any():
        return np.zeros(len(values))
    centred = np.where(seen, values - values[seen].mean(), 0)
    centred /= np.abs(centred).max() or 1
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
