"""Count tables of categorical columns, and the scores that are formulas of them."""

import math
from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Integers
from docause.base.errors import InputError, LimitError
from docause.native.counts import CELL_WORDS, FEW_CELLS, Bitsets, Scoring, tabulate, toggled
from docause.native.entries import Record
from docause.native.scores.multinomial import MAX_CELLS, SCRATCH_SIZE
from docause.stats.scores.compiled import CompiledScore
from docause.stats.scores.multinomial import MultinomialScore
from docause.tables.table import Categorical, Table

MAX_DENSE_CELLS = 1 << 27
MAX_BITSET_BYTES = 1 << 33
_STATES_AT_ONCE = 16


class Counts:
    """The count tables of a table whose columns are all categorical. Safe on threads."""

    def __init__(self, table: Table) -> None:
        self.names = table.names
        self.bitsets = _bitsets(table)
        self.sizes: tuple[int, ...] = tuple(self.bitsets.sizes.tolist())
        self._record = Record(self.bitsets)
        self._room = (CELL_WORDS + 2) * (len(table) + 2)
        self._table, self.regimes = table, len(table.regimes)

    def table(self, variables: Sequence[int], *, without_cut: Sequence[int] = ()) -> Integers:
        """Counts with one axis for each variable.

        Rows with a missing cell among them, or in which one of `without_cut` was set, are left out.
        """
        question = np.array(variables, np.int64).reshape(1, -1)
        counts, _ = self.tables(question, without_cut=without_cut)
        return counts.reshape([self.sizes[variable] for variable in variables])

    def tables(
        self, questions: Integers, *, without_cut: Sequence[int] = ()
    ) -> tuple[Integers, Integers]:
        """A table for each line of `questions`: table i is `counts[starts[i] : starts[i + 1]]`."""
        chosen = np.ascontiguousarray(questions, np.int64)
        cells = self.bitsets.sizes[chosen].prod(axis=1, dtype=float)
        if cells.sum() > MAX_DENSE_CELLS:
            raise LimitError(
                f"counting {', '.join(self.names[v] for v in chosen[cells.argmax()])} would take "
                f"{cells.sum():,.0f} cells; the limit is {MAX_DENSE_CELLS:,}"
            )
        starts = np.zeros(len(chosen) + 1, np.int64)
        starts[1:] = cells.cumsum()
        mask = np.bitwise_and.reduce(self.bitsets.uncut[[*without_cut, -1]])
        counts, scratch = np.zeros(starts[-1], np.int64), np.empty(self._room, np.int64)
        prefixes = np.empty((chosen.shape[1] + 1, self.bitsets.rows), np.int16)
        if cells.max(initial=0) > FEW_CELLS:
            flags = np.unpackbits(mask.view(np.uint8), count=self.bitsets.rows, bitorder="little")
            np.subtract(flags, 1, out=prefixes[0], dtype=np.int16)
        question = chosen, *chosen.shape, mask
        tabulate(self._record.address, *question, counts, starts, scratch, prefixes)
        return counts, starts

    def by_regime(self, family: Sequence[int]) -> Integers:
        """`table` with a first axis for the regime, of the rows in which the last was not set."""
        shape = [self.regimes, *(self.sizes[variable] for variable in family)]
        codes = self.bitsets.codes[list(family)]
        kept = (codes >= 0).all(axis=0) & ~self._table.rows_where_cut(self.names[family[-1]])
        cells = np.ravel_multi_index((self._table.regime_codes[kept], *codes[:, kept]), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def margins(self) -> list[Integers]:
        """For each variable, the counts of its states in the rows in which it was not set."""
        data = self.bitsets
        own = data.bits & np.repeat(data.uncut[:-1], data.sizes, axis=0)
        totals = np.bitwise_count(own.view(np.uint64)).sum(axis=1, dtype=np.int64)
        return [totals[a : a + size] for a, size in zip(data.firsts, self.sizes, strict=True)]

    def score(self, formula: MultinomialScore) -> CompiledScore:
        """The score that applies `formula` to each family's count table."""
        scoring = Scoring(
            self._record.address,
            len(self.names),
            formula.entry.address,
            formula.record.address,
            float(formula.edge_penalty),
        )
        return CompiledScore(
            self.names,
            toggled,
            Record(scoring, needs=(self, formula)),
            scratch_size=len(self.names) + 1 + self._room + 2 * MAX_CELLS + SCRATCH_SIZE,
            worth_caching=True,
        )


def _bitsets(table: Table) -> Bitsets:
    """The bit sets of a table whose columns are all categorical."""
    columns = [column for column in table.columns if isinstance(column, Categorical)]
    if len(columns) < len(table.columns):
        name = next(c.name for c in table.columns if not isinstance(c, Categorical))
        raise InputError(f"{table.source}: column {name!r} is continuous, so it can't be counted")
    rows, words = len(table), -(-len(table) // 64)
    sizes = np.array([max(len(column.states), 1) for column in columns], np.int64)
    if 8 * words * sizes.sum() > MAX_BITSET_BYTES:
        raise LimitError(
            f"{table.source}: {rows:,} rows with {sizes.sum():,} states in all are too many to "
            f"count in memory; rows times states may be at most {8 * MAX_BITSET_BYTES:,}"
        )
    codes, incomplete = np.empty((len(columns), rows), np.int16), np.empty(len(columns), np.int64)
    firsts, bits = np.cumsum(sizes) - sizes, np.zeros((sizes.sum(), words), np.int64)
    states = np.arange(sizes.max(initial=0), dtype=np.int16)[:, None]
    for place, (first, size) in enumerate(zip(firsts.tolist(), sizes.tolist(), strict=True)):
        codes[place] = columns[place].codes
        incomplete[place] = codes[place].min(initial=0) < 0
        for low in range(0, size, _STATES_AT_ONCE):
            high = min(low + _STATES_AT_ONCE, size)
            _pack(codes[place] == states[low:high], bits[first + low : first + high])
    uncut = np.zeros((len(columns) + 1, words), np.int64)
    _pack(np.ones((1, rows), bool), uncut)
    targets = {name for regime in table.regimes for name in regime.cut}
    for place, name in enumerate(table.names):
        if name in targets:
            _pack(~table.rows_where_cut(name)[None], uncut[place : place + 1])
    return Bitsets(rows, words, sizes, firsts, incomplete, bits, uncut, codes)


def _pack(flags: np.typing.NDArray[np.bool_], out: Integers) -> None:
    packed = np.packbits(flags, axis=1, bitorder="little")
    out.view(np.uint8)[:, : packed.shape[1]] = packed
