"""A data set's rows dealt at random into blocks, each of which is a fair sample of the whole.

A piece is not: files are often sorted by a column, or split by one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.streams.dataset import Partition
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.streams.spool import Spool
from docause.tables.combining import concat
from docause.tables.table import Categorical, Table

BLOCK_ROWS, BLOCK_CELLS = 250_000, 6_000_000
_MOST_THREADS = 4
"""Each task reads all pieces, and puts its own blocks' rows aside."""


@dataclass(frozen=True)
class Shuffled:
    """Some of `count` blocks, which together hold every row once."""

    pieces: tuple[Partition, ...]
    numbers: range
    count: int
    seed: int

    def tables(self, schema: Schema) -> Iterator[Table]:
        """The blocks in turn, with their missing cells drawn if the schema says how."""
        spool, places = Spool(), {number: list[int]() for number in self.numbers}
        for piece in self.pieces:
            generator = np.random.default_rng([self.seed, piece.number, 1])
            lots = generator.integers(self.count, size=piece.rows, dtype=np.int32)
            table = schema.table(piece)
            for number, own in places.items():
                own.append(spool.put(rows_of(table, np.flatnonzero(lots == number))))
        for number, own in places.items():
            block = widened(concat([spool.table(place) for place in own]))
            yield _with_codes(schema.fill(block, number) if schema.fill else block, np.int8)


Piece = Partition | Shuffled


def block_rows(schema: Schema) -> int:
    """The most rows that a block has on average."""
    return min(BLOCK_ROWS, BLOCK_CELLS // len(schema.names))


def shuffled(schema: Schema, passes: Passes, seed: int) -> Passes:
    """Passes over the same rows in blocks. Which block a row is in depends on the seed alone."""
    rows = sum(piece.rows for piece in passes.pieces)
    count = math.ceil(rows / block_rows(schema))
    jobs = min(passes.threads, _MOST_THREADS)
    tasks = min(count, jobs if passes.executor is None else passes.workers)
    pieces: Sequence[Piece] = [
        Shuffled(
            tuple(passes.pieces), range(count * at // tasks, count * (at + 1) // tasks), count, seed
        )
        for at in range(tasks)
    ]
    return replace(passes, pieces=pieces, jobs=jobs)


def rows_of(table: Table, rows: NDArray[np.intp]) -> Table:
    """As `Table.take`, but every regime keeps its code."""
    columns = tuple(column.take(rows) for column in table.columns)
    return replace(table, columns=columns, regime_codes=table.regime_codes[rows])


def widened(table: Table) -> Table:
    """The table with codes of the usual width. Those that are kept between passes take a byte."""
    return _with_codes(table, np.int16)


def _with_codes(table: Table, kind: Any) -> Table:
    columns = (
        replace(own, codes=own.codes.astype(kind, copy=False))
        if isinstance(own, Categorical) and len(own.states) < 128
        else own
        for own in table.columns
    )
    return replace(table, columns=tuple(columns))
