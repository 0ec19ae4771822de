"""A graph's implications, tested on a table with Bonferroni's correction.

Each target of an experiment gets a parent that says in which rows it was one, and a condition is a
parent of everything (Mooij, Magliacane and Claassen 2020). So experiments test directions too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from docause.analysis.autocorrelation import in_sequence
from docause.analysis.background import Background
from docause.analysis.covariance_measure import CovarianceMeasure, Dependence, LocalRegression
from docause.analysis.implications import Implications
from docause.estimation.temporal.paths import is_lag
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reach, reverse
from docause.graphs.separation import Adjacency
from docause.stats.outliers import without_outliers
from docause.stats.subsampling import sampled
from docause.tables.clocks import is_calendar
from docause.tables.table import Categorical, Column, Continuous, Table

_SCREEN = 10.0
"""How many times its threshold a rough p-value may be and still earn the closer test."""

_SELECTION_LEVEL = 0.001
_LEVELS_SHARE = 0.1
"""Of a test's level, for a series as it is, which shows curves. The rest is for its innovations."""


class FailedTest(NamedTuple):
    """The node depends on the other, although `given` should separate them."""

    node: int
    other: int
    given: NodeSet
    p_value: float
    size: float


class LocalTests:
    """Tests by the graph's indices. The indicators of experiments come after its nodes."""

    def __init__(self, graph: Graph, arrows: Adjacency, background: Background, most: int) -> None:
        """At most so many of the rows are used."""
        table, names = background.table, graph.nodes
        others = [*background.shared, *background.lasts.values()]
        seen = [name for name in names if name in table and not table[name].missing.all()]
        table = table.select([*seen, *others])
        table = sampled(table, most) if len(table) > most else table
        table = table if (order := in_sequence(table)) is None else table.take(order)
        self._missing = {name: table[name].missing for name in seen}
        table = replace(table, columns=tuple(without_outliers(table)))
        added = list(_indicators(table, names))
        self.targets = {at: own for at, (_, own) in enumerate(added, len(names))}
        """For each indicator, the nodes whose mechanisms it may change."""
        constant = np.zeros(len(table), np.int16)
        columns = [
            table[name] if name in table else Categorical(name, ("",), constant) for name in names
        ]
        columns += [column for column, _ in added]
        self.names = [column.name for column in columns]
        children = [*arrows.children, *self.targets.values()]
        arrows = Adjacency(reverse(children), children, [*arrows.spouses, *[0] * len(added)])
        hidden = node_set(node for node, name in enumerate(names) if name not in table)
        self.implications, self.measured = Implications(arrows, hidden), ~hidden % (1 << len(names))
        timed = (n for n in seen if table.times is not None and is_calendar(table, n))
        outside = [*timed, *(name for name in names if is_lag(graph, name))]
        self.claimed = self.measured & ~graph.node_set(outside)
        """The nodes whose causes the graph gives, unlike an earlier value's or a clock's."""
        self.table = table
        places = {name: at for at, name in enumerate(others, len(columns))}
        self._shared = [places[name] for name in background.shared]
        self._lasts = {graph.index[name]: places[own] for name, own in background.lasts.items()}
        columns += [table[name] for name in others]
        numeric = [node for node in self._lasts if isinstance(columns[node], Continuous)]
        self._fresh = {node: at for at, node in enumerate(numeric, len(columns))}
        columns += [_innovations(columns[node], columns[self._lasts[node]]) for node in numeric]
        numbered = [replace(column, name=str(at)) for at, column in enumerate(columns)]
        self._measure = CovarianceMeasure(replace(table, columns=tuple(numbered)))
        self._known: dict[tuple[int, int, NodeSet], Dependence | None] = {}

    def count(self, nodes: NodeSet) -> int:
        """The number of distinct independences that the graph implies of these nodes."""
        implied = {node: self.implications.sepsets(node) for node in members(nodes)}
        return sum(
            other not in implied or other > node or not implied[other].get(given, 0) >> node & 1
            for node, own in implied.items()
            for given, others in own.items()
            for other in members(others)
        )

    @property
    def untested(self) -> int:
        """The number of independences so far on which the rows couldn't speak."""
        spoken: dict[tuple[int, int], bool] = {}
        for (node, other, given), found in self._known.items():
            key = 1 << node | 1 << other, given
            spoken[key] = spoken.get(key, False) or found is not None
        return len(spoken) - sum(spoken.values())

    def failures(
        self, graph: Implications, node: int, threshold: float, others: NodeSet = -1
    ) -> list[FailedTest]:
        """The node's implications whose p-values lie below the threshold."""
        failures = []
        for given, group in graph.sepsets(node, others).items():
            if new := [o for o in members(group) if (node, o, given) not in self._known]:
                self._test(node, new, given, threshold)
            for other in members(group):
                if (found := self._known[node, other, given]) and found.p_value < threshold:
                    failures.append(FailedTest(node, other, given, *found))
        return failures

    def may_be_selection(self, failure: FailedTest) -> bool:
        """Whether the rows that lack either of the two differ in both, or in effects of both.

        Leaving them out then conditions on a collider, which makes a dependence by itself.
        """
        columns, pair = self._measure.table.columns, (failure.node, failure.other)
        names = (self.names[v] for v in (*pair, *members(failure.given)))
        lost = np.any([self._missing[name] for name in names if name in self._missing], axis=0)
        if not lost.any():
            return False
        children = self.implications.arrows.children
        sides = [reach(1 << end, children, ~failure.given) & self.measured for end in pair]
        given = [v for v in members(failure.given) if v not in self._measure.columns.incomplete]
        suspects = list(members(sides[0] | sides[1]))
        flag = Categorical("lost", ("no", "yes"), lost.astype(np.int16))
        measure = CovarianceMeasure(Table.of([flag, *(columns[v] for v in (*given, *suspects))]))
        places = range(1, len(measure.trends))
        fit = LocalRegression(measure, 0, places[: len(given)], np.arange(len(lost)))
        shown = fit.screened(places[len(given) :]) < _SELECTION_LEVEL / max(len(suspects), 1)
        related = node_set(np.array(suspects)[shown])
        return all(side & related for side in sides)

    def _test(self, node: int, others: Sequence[int], given: NodeSet, threshold: float) -> None:
        known = list(members(given))
        known += self._shared + [self._lasts[v] for v in (node, *known) if v in self._lasts]
        rows = self._measure.columns.complete_rows([node, *known])
        rows = rows[~self.table.rows_where_cut(self.names[node])[rows]]
        fit = LocalRegression(self._measure, node, known, rows)
        places = [*others, *(self._fresh[other] for other in others if other in self._fresh)]
        found = {
            at: fit.tested(at) if rough < _SCREEN * threshold else Dependence(1.0, 0.0)
            for at, rough in zip(places, fit.screened(places).tolist(), strict=True)
            if not np.isnan(rough)
        }
        for other in others:
            fresh = self._fresh.get(other)
            shares = {other: _LEVELS_SHARE, fresh: 1 - _LEVELS_SHARE} if fresh else {other: 1.0}
            own = (
                Dependence(found[at].p_value / share, found[at].size)
                for at, share in shares.items()
                if at in found
            )
            self._known[node, other, given] = min(own, default=None)


def _innovations(now: Column, last: Column) -> Continuous:
    """A smooth series has few independent values, but a fresh innovation at each step."""
    values, before = (np.asarray(own) - np.nanmean(own) for own in (now, last))
    slope = np.nansum(values * before) / (np.nansum(before**2) + 1e-300)
    return Continuous(now.name, values - slope * before)


def _indicators(table: Table, names: Sequence[str]) -> Iterator[tuple[Column, NodeSet]]:
    """A column for each way in which the regimes differ, with the nodes that it may change.

    A target that the graph lacks may act on anything, as a condition may.
    """
    regimes, drawn = table.regimes, set(names)
    labelled = [
        (f"do({name})", 1 << node, [str((name in r.cut, name in r.shifted)) for r in regimes])
        for node, name in enumerate(names if len(regimes) > 1 else ())
    ]
    contexts = [str((r.condition, sorted({*r.cut, *r.shifted} - drawn))) for r in regimes]
    for name, changed, labels in (*labelled, ("the condition", (1 << len(names)) - 1, contexts)):
        if len(states := sorted(set(labels))) > 1:
            codes = np.searchsorted(states, labels).astype(np.int16)[table.regime_codes]
            yield Categorical(name, tuple(states), codes), changed
