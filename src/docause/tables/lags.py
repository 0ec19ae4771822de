"""A table with its columns' earlier values beside them."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError
from docause.base.names import lagged, split_lag
from docause.tables.table import Table

FEWEST_ROWS = 10
"""With their whole past, for a lag to be of any use."""


def places_in_time(table: Table) -> NDArray[np.int64]:
    """Each row's step on one long clock, with a series' whole length between two units."""
    assert table.times is not None
    span = 2 * (int(table.times.max()) + 1)
    return table.times + (0 if table.units is None else span * table.units.astype(np.int64))


def blocks_of(table: Table) -> NDArray[np.intp]:
    """Each row's block, of about √n rows that follow each other or share their units."""
    places = table.units if table.times is None else places_in_time(table)
    assert places is not None
    return np.searchsorted(np.sort(places), places) // math.isqrt(len(table))


def earlier_rows(table: Table, lags: Iterable[int]) -> NDArray[np.intp]:
    """[lag, row]: the same unit's row so many steps earlier, or -1 if there is none."""
    assert table.times is not None
    order = np.argsort(places := places_in_time(table), kind="stable")
    wanted = places - np.minimum(np.array([*lags], np.int64), table.times.max() + 1)[:, None]
    found = order[np.searchsorted(places[order], wanted).clip(max=len(order) - 1)]
    return np.where(places[found] == wanted, found, -1)


def undated_runs(table: Table) -> NDArray[np.bool_]:
    """The rows of experiments that no clock places, such as those of a run sheet."""
    runs = np.array([bool(regime.cut) for regime in table.regimes])[table.regime_codes]
    if table.time is None:
        return runs
    return np.asarray(runs & (table.time in table and table[table.time].missing))


def with_lags(table: Table, names: Iterable[str]) -> Table:
    """With each name such as `X:2` that it lacks as a column, in the rows whose past is there."""
    pairs = [split_lag(name) for name in dict.fromkeys(names) if name not in table]
    if not (pairs := [(name, lag) for name, lag in pairs if lag and name in table]):
        return table
    if table.times is None:
        raise InputError(
            f"{table.source}: {lagged(*pairs[0])!r} is an earlier value, but the rows have no "
            "time; name its column with --time"
        )
    lags = sorted({lag for _, lag in pairs})
    earlier = earlier_rows(table, lags)
    if table.units is None:
        # An experiment's runs are too dear to drop. Without a clock, each starts from rest.
        runs = undated_runs(table)
        earlier = np.where((earlier < 0) & runs & ~runs.all(), np.arange(len(table)), earlier)
    whole = np.flatnonzero((earlier >= 0).all(axis=0))
    check_past(table, lags[-1], len(whole))
    rows, kept = dict(zip(lags, earlier[:, whole], strict=True)), table.take(whole)
    past = [replace(table[name].take(rows[lag]), name=lagged(name, lag)) for name, lag in pairs]
    return replace(kept, columns=(*kept.columns, *past), unlagged=without_lags(table))


def without_lags(table: Table) -> Table:
    """The table as it was before any lags were added, with the rows that lack a past."""
    return table if table.unlagged is None else table.unlagged


def check_past(table: Table, lag: int, rows: int) -> None:
    """Refuse a lag for which only so many rows have their past."""
    if rows < FEWEST_ROWS:
        beyond = "" if table.units is None else " and aren't needed for their unit's level"
        raise InputError(
            f"{table.source}: a lag of {lag:,} is too long for this series: {max(rows, 0)} of its "
            f"{len(table):,} rows have a past that reaches so far{beyond}, and {FEWEST_ROWS} are "
            "needed"
        )
