"""What a worker does with its pieces. Only counts, moments and one small sample leave it."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.base.errors import LimitError
from docause.base.forks import free_after_fork
from docause.stats.counts import Counts
from docause.streams.blocks import Piece, Shuffled
from docause.streams.schema import Schema
from docause.streams.spool import Spool
from docause.tables.table import Categorical, Table

_BLOCK_ROWS = 1 << 16


class Batch(NamedTuple):
    """Count tables of equal width, over the rows in which none of `without_cut` was set.

    The variable after the schema's last is the regime.
    """

    questions: NDArray[np.int16]
    without_cut: tuple[int, ...]


class Spread(NamedTuple):
    """The number of some rows, their means, and their summed products about those."""

    rows: int
    means: Floats
    scatter: Floats

    def joined(self, other: "Spread") -> "Spread":
        """The spread of both sets of rows (Chan, Golub and LeVeque 1979)."""
        rows, shift = self.rows + other.rows, other.means - self.means
        share = other.rows / max(rows, 1)
        between = self.rows * share * np.outer(shift, shift)
        return Spread(rows, self.means + share * shift, self.scatter + other.scatter + between)


class _Shelf:
    """The pieces that this process has read, of one data set at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        free_after_fork(self._lock)
        self._key, self._spool = "", Spool()
        self._places: dict[Piece, list[int]] = {}

    def tables(self, schema: Schema, piece: Piece) -> Iterator[Table]:
        with self._lock:
            if self._key != schema.key:
                self._key, self._spool, self._places = schema.key, Spool(), {}
            spool, kept = self._spool, self._places
        if piece in kept:
            yield from map(spool.table, kept[piece])
            return
        places, whole = [], True
        for table in piece.tables(schema) if isinstance(piece, Shuffled) else [schema.table(piece)]:
            try:
                places += [spool.put(table)] if whole else []
            except LimitError:
                whole = False  # so it is read again in each pass
            yield table
        if whole:
            kept[piece] = places

    def clear(self) -> None:
        with self._lock:
            self._key, self._spool, self._places = "", Spool(), {}


_SHELF = _Shelf()


def forget() -> None:
    """Free the pieces that this process has kept."""
    _SHELF.clear()


def kept_tables(schema: Schema, piece: Piece) -> Iterator[Table]:
    """A piece's rows, which are read only if this process has not kept them."""
    return _SHELF.tables(schema, piece)


def count(
    schema: Schema, batches: Sequence[Batch], pieces: Sequence[Piece]
) -> list[NDArray[np.integer]]:
    """For each batch, its tables end to end, summed over the pieces, in the narrowest integers."""
    used = np.unique(np.concatenate([np.append(*batch) for batch in batches])).astype(int)
    asked = [[np.searchsorted(used, variables) for variables in batch] for batch in batches]
    sums: dict[int, Integers] = {}
    for table in (table for piece in pieces for table in kept_tables(schema, piece)):
        regime = Categorical("", ("",) * len(table.regimes), table.regime_codes.astype(np.int16))
        columns = *table.columns, regime
        table = replace(table, columns=tuple(columns[variable] for variable in used))
        for start in range(0, len(table), _BLOCK_ROWS):
            counts = Counts(table.take(slice(start, start + _BLOCK_ROWS)))
            for place, (questions, without_cut) in enumerate(asked):
                cells, _ = counts.tables(questions, without_cut=without_cut.tolist())
                sums[place] = np.add(cells, sums.get(place, 0), out=cells)
    return [cells.astype(np.min_scalar_type(cells.max())) for cells in sums.values()]


def spreads(schema: Schema, piece: Piece) -> list[tuple[int, Spread]]:
    """Spreads of the piece's rows, each with its regime."""
    found = []
    for table in kept_tables(schema, piece):
        values = np.empty((len(table.columns), len(table)))
        for line, column, coding in zip(values, table.columns, schema.codings, strict=True):
            np.divide(column, coding.unit, out=line)  # so that no square overflows or vanishes
        for code in np.flatnonzero(np.bincount(table.regime_codes)).tolist():
            own = values if len(table.regimes) == 1 else values[:, table.regime_codes == code]
            means = own.mean(axis=1)
            own -= means[:, None]
            found.append((code, Spread(own.shape[1], means, own @ own.T)))
    return found
