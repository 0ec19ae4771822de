"""The count tables of all rows that are known so far, and those that a learner has asked for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from docause.base.arrays import Integers
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.streams.dataset import NeedsRowsError
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.streams.tasks import Batch, count

CELLS_IN_A_PASS = 1 << 23
MAX_KEPT_CELLS = 1 << 27

_Key = tuple[NodeSet, NodeSet]
"""A table's variables, and those that must not have been set in its rows."""


class Ledger:
    """A table that isn't known yet is noted, and one pass then counts all that were."""

    def __init__(self, schema: Schema, passes: Passes) -> None:
        self.names = schema.names
        self.sizes = (*(len(coding.states or ()) for coding in schema.codings), len(schema.regimes))
        """The number of each variable's states. One more variable, the last, is the regime."""
        self._schema, self._passes = schema, passes
        self._tables: dict[_Key, tuple[tuple[int, ...], Integers]] = {}
        self.wanted: dict[_Key, tuple[int, ...]] = {}
        """The tables that the next pass would count."""
        self._cells = 0

    def table(self, variables: Sequence[int], without_cut: NodeSet = 0) -> Integers | None:
        """Counts with an axis for each variable, or None if they are still to be made.

        Tables that differ only in their last variable are the cheapest to count together.
        """
        key = node_set(variables), without_cut & self._schema.ever_cut
        if (found := self._tables.get(key)) is None:
            self.wanted.setdefault(key, tuple(variables))
            return None
        axes, counts = found
        return counts.transpose([axes.index(variable) for variable in variables])

    def settle(self) -> None:
        """Count all tables that are wanted: in one pass, unless they are very large."""
        wanted = sorted((cut, len(axes), axes) for (_, cut), axes in self.wanted.items())
        self.wanted.clear()
        self._cells += sum(self._size(axes) for *_, axes in wanted)
        if self._cells > MAX_KEPT_CELLS:
            raise NeedsRowsError(f"the count tables would take over {MAX_KEPT_CELLS:,} cells")
        for groups in self._loads(wanted):
            self._count(groups)

    def _size(self, axes: Sequence[int]) -> int:
        return math.prod(self.sizes[variable] for variable in axes)

    def _loads(
        self, wanted: Sequence[tuple[NodeSet, int, tuple[int, ...]]]
    ) -> Iterator[dict[tuple[NodeSet, int], list[tuple[int, ...]]]]:
        """For each pass, its tables by their rows and their width."""
        groups, cells = defaultdict[tuple[NodeSet, int], list[tuple[int, ...]]](list), 0
        for cut, width, axes in wanted:
            groups[cut, width].append(axes)
            if (cells := cells + self._size(axes)) >= CELLS_IN_A_PASS:
                yield groups
                groups, cells = defaultdict(list), 0
        if groups:
            yield groups

    def _count(self, groups: dict[tuple[NodeSet, int], list[tuple[int, ...]]]) -> None:
        batches = [
            Batch(np.array(tables, np.int16), tuple(members(cut)))
            for (cut, _), tables in groups.items()
        ]
        sums = [np.zeros(sum(map(self._size, tables)), np.int64) for tables in groups.values()]
        stage = f"counting {sum(map(len, groups.values())):,} tables"
        for share in self._passes.shared(stage, partial(count, self._schema, batches)):
            for total, cells in zip(sums, share, strict=True):
                total += cells.astype(np.int64)
        for ((cut, _), tables), total in zip(groups.items(), sums, strict=True):
            start, narrow = 0, np.min_scalar_type(total.max())
            for axes in tables:
                own: Integers = total[start : (start := start + self._size(axes))].astype(narrow)
                shaped = own.reshape([self.sizes[variable] for variable in axes])
                self._tables[node_set(axes), cut] = axes, shaped
