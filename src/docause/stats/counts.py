"""Count tables of categorical columns, and the scores that are formulas of them."""

import math
from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Integers
from docause.base.errors import LimitError
from docause.native.counts import FEW_CELLS, Scoring, tabulate, toggled
from docause.native.entries import Record
from docause.native.scores.multinomial import MAX_CELLS, SCRATCH_SIZE
from docause.stats.bitsets import bitsets_of
from docause.stats.scores.compiled import CompiledScore
from docause.stats.scores.multinomial import MultinomialScore
from docause.tables.table import Table

MAX_DENSE_CELLS = 1 << 27


class Counts:
    """The count tables of a table whose columns are all categorical. Safe on threads."""

    def __init__(self, table: Table) -> None:
        self.names = table.names
        self.bitsets = bitsets_of(table)
        self.sizes: tuple[int, ...] = tuple(self.bitsets.sizes.tolist())
        self._record = Record(self.bitsets)
        self._room = len(table) + 2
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
        counts, scratch = np.zeros(starts[-1], np.int64), np.empty(10 * self._room, np.int64)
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
            scratch_size=len(self.names) + 1 + 12 * self._room + 2 * MAX_CELLS + SCRATCH_SIZE,
            worth_caching=True,
        )
