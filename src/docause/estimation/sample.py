"""A table seen from a graph: its columns by node, its regimes, and their counts."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError, LimitError, suggestion
from docause.estimation.clusters import clusters_of, is_constant_within, numbered
from docause.estimation.numeric_states import cell_numbers, first_word
from docause.estimation.settings import AskSettings
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set
from docause.identification.id_algorithm import Source
from docause.models.network import Network
from docause.stats.intervals import Clusters
from docause.tables.table import MISSING, Categorical, Continuous, Table

Mask = NDArray[np.bool_]
Result = TypeVar("Result")

MAX_CELLS = 2_000_000
"""The cells of one table of counts."""

_BINS = 200
_RESULTS_KEPT = 8


class Sample:
    """The columns and regimes of a table, by the indices of a graph's nodes."""

    def __init__(
        self,
        graph: Graph,
        table: Table,
        asked: Sequence[str] = (),
        settings: AskSettings | None = None,
        seed: int = 0,
        offered: Sequence[str] | None = None,
        factors: NodeSet = 0,
    ) -> None:
        self.graph, self.settings, self.seed = graph, settings or AskSettings(), seed
        self.offered = offered and [
            name for name in offered if name not in (self.settings.row_weights, table.unit)
        ]
        """If the graph was learned, the columns that come before every cause."""
        self.factors = factors
        """If these are the runs of a designed experiment, what it set."""
        self.notes: list[str] = []
        table = self._usable_rows(table)
        self.weights = weights = _row_weights(table, self.settings.row_weights)
        if not weights.all():
            table, self.weights = table.take(weights > 0), weights[weights > 0]
        self.table = table = _with_unit(table, graph)
        self.clusters = clusters_of(table, [name for name in asked if name in table])
        named = {graph.index[c.name]: c for c in table.columns if c.name in graph.index}
        self.columns = {
            node: named[node] for node in sorted(named) if not named[node].missing.all()
        }
        self.hidden = (1 << len(graph.nodes)) - 1 & ~node_set(self.columns)
        self._check_names(asked)
        self.categorical = {n: c for n, c in self.columns.items() if isinstance(c, Categorical)}
        self.states = {node: column.states for node, column in self.categorical.items()}
        self.continuous = node_set(self.columns) & ~node_set(self.categorical)
        self.targets = [(graph.node_set(r.cut), graph.node_set(r.shifted)) for r in table.regimes]
        self.sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
        self.incomplete = 0
        """The nodes with a missing cell among rows that otherwise record them."""
        self.sources = self._sources()
        self.counted: dict[Hashable, Floats] = {}
        self.fitted: dict[Hashable, Network] = {}
        self._recent: dict[Hashable, Any] = {}

    @property
    def independence(self) -> list[str]:
        """In words, what the interval takes to be independent, if not the rows."""
        if (clusters := self.clusters) is None:
            return []
        table, count = self.table, clusters.max() + 1
        if table.units is None or not is_constant_within(clusters, numbered(table.units)):
            return [
                f"{count:,} stretches of time are nearly independent; the interval counts those"
            ]
        of = f" of {table.unit}" * bool(table.unit)
        return [f"the {count:,} clusters{of} are independent; the interval counts those, not rows"]

    def counts(self, nodes: tuple[int, ...], regimes: Mask) -> Floats:
        """The rows of these regimes in each cell, leaving out those with a missing cell."""
        if (key := (nodes, regimes.tobytes())) not in self.counted:
            shape = [len(self.states[node]) for node in nodes]
            if math.prod(shape) > MAX_CELLS:
                raise LimitError(
                    f"the answer needs a table of {math.prod(shape):,} cells over "
                    f"{self.graph.nodes[nodes[-1]]} and {len(nodes) - 1} other variables; "
                    f"the limit is {MAX_CELLS:,}"
                )
            cell, kept = np.zeros(len(self.table), np.int32), regimes[self.table.regime_codes]
            for node, size in zip(nodes, shape, strict=True):
                cell *= size
                cell += self.categorical[node].codes
                kept &= self.categorical[node].codes >= 0
            counts = np.bincount(cell[kept], minlength=math.prod(shape))
            self.counted[key] = counts.reshape(shape).astype(np.float64)
        return self.counted[key]

    def remembered(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The result of work that the terms and rows of an answer share. A few are kept."""
        result: Result = self._recent.pop(key) if key in self._recent else work()
        self._recent[key] = result
        if len(self._recent) > _RESULTS_KEPT:
            del self._recent[next(iter(self._recent))]
        return result

    def complete(self, nodes: NodeSet) -> Mask:
        """The rows with no missing cell among these nodes."""
        rows = np.ones(len(self.table), bool)
        for node in members(nodes):
            rows &= ~self.columns[node].missing
        return rows

    def clusters_in(self, rows: Mask) -> Clusters | None:
        """The cluster of each of these rows, unless rows are independent."""
        return None if self.clusters is None else numbered(self.clusters[rows])

    def binned(self, node: int, thresholds: Sequence[float]) -> "Sample":
        """The rows with a continuous column cut into fine bins, each named by its mean.

        The least value and each threshold have a bin of their own.
        """
        column = self.columns[node]
        assert isinstance(column, Continuous)
        seen = column.values[~column.missing]
        alone = np.array([seen.min(), *thresholds])
        quantiles = np.quantile(seen, np.linspace(0, 1, _BINS))
        edges = np.unique([*quantiles, *alone, *np.nextafter(alone, np.inf)])
        bins = np.unique(np.searchsorted(edges, seen, side="right"), return_inverse=True)[1]
        codes = np.full(len(column), MISSING, np.int16)
        codes[~column.missing] = bins
        least = np.full(bins.max() + 1, np.inf)
        np.minimum.at(least, bins, seen)
        means = least + np.bincount(bins, seen - least[bins]) / np.bincount(bins)
        cut_up = Categorical(column.name, tuple(map(repr, means.tolist())), codes)
        columns = tuple(cut_up if other is column else other for other in self.table.columns)
        table = replace(self.table, columns=columns, units=None, times=None)
        return Sample(self.graph, table, (), self.settings, self.seed)

    def _usable_rows(self, table: Table) -> Table:
        """An experiment on something outside the graph may have changed anything in it."""
        outside = [
            [n for n in r.cut + r.shifted if n not in self.graph.index] for r in table.regimes
        ]
        if names := sorted({name for own in outside for name in own}):
            kept = np.array([not own for own in outside])[table.regime_codes]
            self.notes.append(
                f"{int((~kept).sum()):,} rows were left out: they come from experiments on "
                f"{', '.join(names)}, which the graph lacks"
            )
            table = table.take(kept)
        if not len(table):
            raise InputError("; ".join([f"{table.source} has no rows to answer from", *self.notes]))
        return table

    def _check_names(self, asked: Sequence[str]) -> None:
        spare = [name for name in self.table.names if name not in self.graph.index]
        folded = {_folded(name) for name in spare}
        for name in (lacking := self.graph.names(self.hidden)):
            if name in self.table and name in asked:
                raise InputError(f"{self.table.source}: column {name!r} is missing in every row")
            if name not in self.table and (name in asked or _folded(name) in folded):
                hint = suggestion(name, spare)
                raise InputError(f"{self.table.source} has no column {name!r}{hint}")
        if lacking:
            self.notes.append(f"taken to be hidden, since no row records it: {', '.join(lacking)}")

    def _sources(self) -> list[Source]:
        """Observation first, then the experiments from the largest down."""
        unmeasured = [self.hidden] * len(self.targets)
        for node, column in self.columns.items():
            if (missing := column.missing).any():
                gaps = np.bincount(self.table.regime_codes[missing], minlength=len(self.sizes))
                for regime in np.flatnonzero(gaps == self.sizes):
                    unmeasured[regime] |= 1 << node
                self.incomplete |= int(((gaps > 0) & (gaps < self.sizes)).any()) << node
        rows: dict[Source, int] = {}
        for (setting, shifted), absent, size in zip(
            self.targets, unmeasured, self.sizes.tolist(), strict=True
        ):
            if size and not shifted:
                rows[Source(setting, absent)] = rows.get(Source(setting, absent), 0) + size
        return sorted(rows, key=lambda source: (bool(source.setting), -rows[source], source))


def _with_unit(table: Table, graph: Graph) -> Table:
    """The table with a column for a unit that the graph names, however many levels it has."""
    if table.units is None or table.unit is None or table.unit in table:
        return table
    if table.unit not in graph.index:
        return table
    codes: Any = numbered(table.units)
    column = Categorical(table.unit, tuple(map(str, range(codes.max() + 1))), codes)
    return replace(table, columns=(*table.columns, column))


def _row_weights(table: Table, name: str | None) -> Floats:
    """How many units each row stands for, scaled to a mean of 1."""
    if name is None:
        return np.ones(len(table))
    column, place = table[name], f"{table.source}: the row weights in {name!r}"
    if isinstance(column, Categorical) and (word := first_word(column.states)) is not None:
        raise InputError(f"{place} must be numbers, not {word!r}")
    column = Continuous(name, cell_numbers(column))
    if len(wrong := np.flatnonzero(~(column.values >= 0))):
        fault = "missing" if column.missing[wrong[0]] else f"negative, {column.values[wrong[0]]:g},"
        raise InputError(f"{place} must be 0 or more, but one is {fault} in row {wrong[0] + 1:,}")
    if not column.values.any():
        raise InputError(f"{place} are all 0")
    scaled = column.values / column.values.max()
    return np.asarray(scaled / scaled[scaled > 0].mean())


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
