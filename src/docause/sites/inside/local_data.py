"""A site's rows and its part of the graph, and the checks on all that leaves it."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet
from docause.sites.errors import IN_BANDS, RefusalError
from docause.sites.inside.disclosure import MOST_STATES, is_small, protected, without_few
from docause.sites.protocol.messages import TableAxis
from docause.sites.protocol.wire import MAX_CELLS, WITHHELD, Pair
from docause.tables.table import Categorical, Table

_MOST_CELLS_INSIDE = 1 << 24


@dataclass(frozen=True, eq=False)
class LocalData:
    """Observed rows with no missing value in a named column. Every message rests on the same rows.

    Otherwise two answers could differ by a single row, and their difference would show it.
    """

    table: Table
    public: tuple[str, ...]
    least_rows: int
    keys: NDArray[np.object_] | None = None
    part: Graph | None = None
    most_states: int = MOST_STATES
    doubtful: frozenset[Pair] | None = None
    """If the part was learned, its arrows that may well point the other way."""

    @property
    def graph(self) -> Graph:
        """The site's part of the graph."""
        if self.part is None:
            raise RefusalError("it has no graph yet")
        return self.part

    @cached_property
    def named(self) -> NodeSet:
        """The nodes of the graph that may be named."""
        return self.graph.node_set(self.public)

    def checked(self, names: Iterable[str]) -> list[str]:
        """The names, if all are public. A private name gets the same refusal as an unknown one."""
        listed = list(names)
        if not self._public_set.issuperset(listed):
            raise RefusalError("the request names a variable that is not shared or askable there")
        return listed

    def distinct(self, names: Sequence[str]) -> list[str]:
        """The names, if all are public and none is repeated."""
        if len(set(names)) < len(names):
            raise RefusalError("the request names a variable twice", status=422)
        return self.checked(names)

    def nodes(self, names: Iterable[str]) -> NodeSet:
        """The nodes that a request names."""
        return self.graph.node_set(self.checked(names))

    def categorical(self, name: str) -> Categorical:
        """A column that has to be counted."""
        column = self.table[name]
        if not isinstance(column, Categorical):
            which = name if name in self.public else "a private variable"
            reason = f"the answer needs {which}, which is continuous: {IN_BANDS}"
            raise RefusalError(reason, private=f"the column is {name}")
        return column

    def counts(self, names: Sequence[str]) -> NDArray[np.int64]:
        """A count table for use inside the site, without the rows that miss a value in it."""
        columns = [self.categorical(name) for name in names]
        shape = [len(column.states) for column in columns]
        if math.prod(shape) > _MOST_CELLS_INSIDE:
            raise RefusalError(f"this needs a table of more than {_MOST_CELLS_INSIDE:,} cells")
        cells, whole = np.zeros(len(self.table), np.int64), np.ones(len(self.table), bool)
        for column, size in zip(columns, shape, strict=True):
            cells = cells * size + column.codes
            whole &= column.codes >= 0
        return np.bincount(cells[whole], minlength=math.prod(shape)).reshape(shape)

    def pooled_counts(
        self, given: Sequence[str], outcomes: Sequence[str], sent: Collection[str]
    ) -> NDArray[np.float64]:
        """The counts behind one probability in a table over `sent`, with small groups hidden."""
        names = [*given, *outcomes]
        known = [n for n in names if n in self._public_set and not self.table[n].missing.any()]
        if is_small(self.counts(known), self.least_rows).any():
            known = [name for name in known if name in sent]
        columns = [self.categorical(name) for name in names]
        common = [own if own.name in sent else without_few(own, self.least_rows) for own in columns]
        counts = replace(self, table=Table.of(common)).counts(names)
        summed_out = tuple(axis for axis, name in enumerate(names) if name not in known)
        return protected(counts, len(outcomes), summed_out, self.counts(known), self.least_rows)

    def cleared(self, names: Sequence[str]) -> list[TableAxis]:
        """The axes of a table that may leave: all public, and no cell with a handful of rows.

        A table leaves whole or not at all, since its margins would give a blanked cell away.
        """
        axes = [
            TableAxis(name=n, states=list(self.categorical(n).states)) for n in self.distinct(names)
        ]
        if math.prod(len(axis.states) for axis in axes) > MAX_CELLS:
            raise RefusalError(f"a table would have more than {MAX_CELLS:,} cells", status=413)
        if long := [axis.name for axis in axes if len(axis.states) > self.most_states]:
            reason = f"it withholds the states of {long[0]}, which are more than {self.most_states}"
            raise RefusalError(f"{reason} (--most-states)", status=WITHHELD)
        if is_small(self.counts(names), self.least_rows).any():
            raise RefusalError(
                f"it withholds its table over {', '.join(names)}, where a cell rests on fewer "
                f"than {self.least_rows} rows",
                status=WITHHELD,
            )
        return axes

    @cached_property
    def _public_set(self) -> frozenset[str]:
        return frozenset(self.public)
