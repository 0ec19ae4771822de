"""Counters: running totals, such as a server's requests since it started.

What acts on other columns, and is acted on, is a counter's increase in each step. The total is a
trend that hides it. A tool's wear only rises too, but acts by its level, and so it is left alone.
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

_NAME = re.compile(r".*_(total|count|sum|bucket)(\{.*\})?|.*cumulative.*", re.IGNORECASE)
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
    rising = [
        name
        for name, own in numbers.items()
        if all(_counts_up(own[some], own[last[some]]) for some in (rows[:_FIRST_ROWS], rows))
    ]
    others = [own for name, own in numbers.items() if name not in rising]
    found = {}
    for name in in_order(rising):
        if name in but or is_clock(table, name) or is_calendar(table, name):
            continue
        increases = np.where((moves := _changes(numbers[name], last)) < 0, np.nan, moves)
        seen = increases[~np.isnan(increases)]
        if not seen.any() or not np.ptp(seen) > 0.01 * seen.mean():
            continue  # an age
        if _NAME.fullmatch(name) or _acts_by_rate(moves, increases, others, last):
            found[name] = Continuous(name, increases)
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


def _acts_by_rate(
    moves: Floats, increases: Floats, others: list[Floats], last: NDArray[np.intp]
) -> bool:
    """Whether other columns change along with its increase, and more than with its level."""
    if not others or np.mean(increases > 0) < 0.5:
        return False
    changes = np.array([_direction(_changes(own, last)) for own in others])
    rivals = moves, _changes(increases, last)
    level, rate = (np.abs(changes @ _direction(own)).max() for own in rivals)
    return bool(rate > max(level, _SURE / np.sqrt(len(last))))


def _direction(values: Floats) -> Floats:
    """Centred and of length 1, with 0 where missing."""
    if not (seen := ~np.isnan(values)).any():
        return np.zeros(len(values))
    centred = np.where(seen, values - values[seen].mean(), 0)
    centred /= np.abs(centred).max() or 1
    return np.asarray(centred / (np.linalg.norm(centred) or 1))
