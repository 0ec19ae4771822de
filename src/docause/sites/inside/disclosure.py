"""Statistical disclosure control: counts and columns in which no small group of rows shows.

The methods are the usual ones for tables: a least cell size, recoding, rounding and a dominance
rule. The limits on parameters and on states are DataSHIELD's.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.sites.errors import RefusalError
from docause.sites.protocol.wire import WITHHELD
from docause.tables.table import MISSING, Categorical, Column, Table

LEAST_ROWS = 5
MOST_STATES = 40
ROWS_PER_PARAMETER = 3
_ROUNDS = 3

Axes = tuple[int, ...]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]


def is_small(counts: Counts, least_rows: int) -> Mask:
    """The cells that have rows, but too few."""
    return (counts > 0) & (counts < least_rows)


def check_parameters(parameters: int, rows: int, least_rows: int, what: str) -> None:
    """Withhold a model that comes close to being the rows, unless single rows may show."""
    if least_rows > 1 and parameters * ROWS_PER_PARAMETER > rows:
        raise RefusalError(
            f"it withholds {what}, which would have more than one parameter for every "
            f"{ROWS_PER_PARAMETER} rows",
            status=WITHHELD,
        )


def protected(
    counts: Counts, outcomes: int, summed_out: Axes, margin: Counts, least_rows: int
) -> Floats:
    """The counts behind a conditional probability, without what they say of small groups.

    The last `outcomes` axes are not given. The caller may know `margin`, the table of all rows
    over the axes but `summed_out`. A stratum that is too small comes out empty, so the answer is
    bounded as it is for one that no row shows.
    """
    strata = counts.sum(axis=tuple(range(-outcomes, 0)), keepdims=True)
    parameters = np.count_nonzero(strata) * (counts.size // strata.size - 1)
    check_parameters(int(parameters), int(margin.sum()), least_rows, "its share of the answer")
    usable = np.broadcast_to(strata >= least_rows, counts.shape)
    counts = _pooled(counts * usable, summed_out, margin, least_rows)
    if not is_small(counts, least_rows).any():
        return counts.astype(float)
    return _rounded(counts, usable & (counts < least_rows), outcomes, summed_out, least_rows)


def _pooled(counts: Counts, summed_out: Axes, margin: Counts, least_rows: int) -> Counts:
    """Where the counts lack just a few of the margin's rows, the difference would show those.

    So they join the largest stratum, and if possible one where their cell is not small.
    """
    front = range(len(summed_out))
    moved = np.moveaxis(counts, summed_out, front)
    cells = moved.reshape(-1, margin.size).copy()
    rest = margin.ravel() - cells.sum(axis=0)
    merit = (cells > 0) * (cells.sum(axis=1, keepdims=True) + cells.sum() * (cells >= least_rows))
    joining = rest * (rest < least_rows) * cells.any(axis=0)
    cells[merit.argmax(axis=0), np.arange(margin.size)] += joining
    return np.moveaxis(cells.reshape(moved.shape), front, summed_out)


def _rounded(
    counts: Counts, hidden: Mask, outcomes: int, summed_out: Axes, least_rows: int
) -> Floats:
    """Each count as the middle of its step, with the hidden cells, empty or not, imputed.

    An exact large cell, taken from an exact margin, would give the small cell beside it away.
    The hidden cells share their rounded total as the outcomes of the same private states suggest.
    Even shares would undo part of the adjustment.
    """

    def middle(values: Counts) -> Any:
        return values // least_rows * least_rows + (least_rows - 1) / 2

    def total(values: NDArray[Any], axes: Iterable[int]) -> Any:
        return values.sum(axis=tuple(axes), keepdims=True)

    def shares(values: NDArray[Any], axes: Iterable[int]) -> Any:
        return values / np.maximum(total(values, axes), 1e-300)

    last = range(counts.ndim - outcomes, counts.ndim)
    known = [axis for axis in range(last.start) if axis not in summed_out]
    shown, rest = (
        middle(counts) * (counts >= least_rows),
        middle(total(counts * hidden, summed_out)),
    )
    filled = shown + rest * shares(hidden * 1.0, summed_out)
    for _ in range(_ROUNDS):
        expected = hidden * total(filled, last) * shares(total(filled, known), last)
        expected /= 1 + expected / (least_rows - 1)  # about its mean, given that it is small
        rows = np.where(rest < least_rows, np.minimum(total(expected, summed_out), rest), rest)
        filled = shown + rows * shares(expected, summed_out)
    return np.asarray(filled)


def without_few(column: Categorical, least_rows: int) -> Categorical:
    """If a column's rare states are a small group even together, they join its commonest."""
    totals = _totals(column)
    is_few = totals[is_small(totals, least_rows)].sum() < least_rows
    return _without_rare(column, least_rows) if is_few else column


def to_learn_from(table: Table, least_rows: int) -> Table:
    """The table from which a site learns the edges that it tells of.

    A test can't leave a small stratum to bounds, as an answer does, so every rare state is recoded.
    Recoding or suppressing rare combinations too gives false edges around near functions.
    """
    is_large = np.bincount(table.regime_codes) >= least_rows
    table = table if is_large.all() else table.take(is_large[table.regime_codes])
    columns = (
        _without_rare(own, least_rows) if isinstance(own, Categorical) else own
        for own in table.columns
    )
    return replace(table, columns=tuple(columns))


def _totals(column: Categorical) -> Counts:
    return np.bincount(column.codes + 1, minlength=len(column.states) + 1)[1:]


def _without_rare(column: Categorical, least_rows: int) -> Categorical:
    totals = _totals(column)
    if not (rare := is_small(totals, least_rows)).any():
        return column
    hosts = np.where(rare, totals.argmax(), np.arange(len(rare)))
    kept, places = np.unique(hosts, return_inverse=True)
    states = tuple(column.states[state] for state in kept)
    codes = np.append(places, MISSING).astype(np.int16)[column.codes]
    return replace(column, states=states, codes=codes)


def dominant(values: Floats, least_rows: int) -> Mask:
    """The few rows that each weigh more in a sum of squares than all the rest together.

    A covariance with such a column would be little else than those rows' other values.
    """
    squares = (values - np.median(values)) ** 2
    ranked, few = np.sort(squares), slice(len(values) - least_rows + 1, None)
    outweighing = ranked[few][ranked[few] > np.append(0, ranked.cumsum()[:-1])[few]]
    return np.asarray(squares >= outweighing.min(initial=np.inf))


def with_used_states(table: Table) -> Table:
    """Without the states that no row has, which only the rows left out would have told of."""
    return Table.of([_used_states(column) for column in table.columns])


def _used_states(column: Column) -> Column:
    if not isinstance(column, Categorical):
        return column
    used = np.flatnonzero(np.bincount(column.codes[column.codes >= 0]))
    if len(used) in (0, len(column.states)):
        return column
    codes = np.where(column.codes < 0, -1, np.searchsorted(used, column.codes)).astype(np.int16)
    return Categorical(column.name, tuple(column.states[state] for state in used), codes)
