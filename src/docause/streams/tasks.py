"""What a worker does with its pieces. Only counts, moments and one small sample leave it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.base.forks import free_after_fork
from docause.stats.counts import Counts
from docause.streams.blocks import Piece, Shuffled
from docause.streams.schema import Schema
from docause.tables.table import Categorical, Table

KEPT_BYTES = 550 << 20
"""A process keeps this much of its pieces between passes, and reads the rest again."""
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
        self._key, self._bytes = "", 0
        self._tables: dict[Piece, list[Table]] = {}

    def tables(self, schema: Schema, piece: Piece) -> list[Table]:
        with self._lock:
            if self._key == schema.key and piece in self._tables:
                return self._tables[piece]
        tables = piece.tables(schema) if isinstance(piece, Shuffled) else [schema.table(piece)]
        columns = [column for table in tables for column in table.columns]
        cells = [c.codes if isinstance(c, Categorical) else c.values for c in columns]
        size = sum(own.nbytes for own in (*cells, *(table.regime_codes for table in tables)))
        with self._lock:
            if self._key != schema.key:
                self._key, self._bytes, self._tables = schema.key, 0, {}
            if self._bytes + size <= KEPT_BYTES:
                self._tables[piece], self._bytes = tables, self._bytes + size
        return tables

    def clear(self) -> None:
        with self._lock:
            self._bytes, self._tables = 0, {}


_SHELF = _Shelf()


def forget() -> None:
    """Free the pieces that this process has kept."""
    _SHELF.clear()


def kept_tables(schema: Schema, piece: Piece) -> list[Table]:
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
