"""What the rows that really measured a family say of its edges.

Filled cells echo the graph that they were drawn from. That is harmless where they are few, but a
column that is mostly filled would keep any edge, and hide any other. Such edges are judged here,
by comparing two sets of parents on one and the same set of rows.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from docause.discovery.knowledge.order import joined
from docause.discovery.knowledge.rules import Constraints
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse
from docause.models.imputation import measuring_regimes
from docause.stats.protocols import Score
from docause.stats.scores.scores import Scorer
from docause.tables.table import Table

_MOSTLY_MEASURED = 2 / 3
_LEAST_ROWS = 10
_MOST_CANDIDATES = 8
_FEW_COLUMNS, _MOST_KEPT = 40, 8


class Measured:
    """Score differences on the rows that hold a family's incomplete columns."""

    def __init__(self, incomplete: Table, filled: Table, scorer: Scorer) -> None:
        self.filled, self._scorer = filled, scorer
        self._all_rows = _as_bits(np.ones(len(incomplete), np.bool_))
        self._whole: dict[int, Score] = {}
        self._as_end: dict[int, int] = {}
        self._as_given: dict[int, int] = {}
        for node, measuring in enumerate(measuring_regimes(incomplete)):
            present, asked = ~incomplete.columns[node].missing, measuring[incomplete.regime_codes]
            if present.sum() < _MOSTLY_MEASURED * asked.sum():
                self._as_end[node], self._as_given[node] = (
                    _as_bits(present),
                    _as_bits(present | ~asked),
                )
            elif not asked.all():
                self._as_end[node] = _as_bits(asked)
        self.incomplete = node_set(self._as_end)
        """The columns that some regime left out, or that lack more than a third of their cells."""

    def rows(self, child: int, parents: NodeSet, other: int) -> int:
        """The rows that can judge the edge from `other`, as bits.

        An experiment that measured both ends counts even if it left the other parents out.
        """
        rows = self._as_end.get(child, self._all_rows) & self._as_end.get(other, -1)
        for node in members(parents & self.incomplete):
            rows &= self._as_given.get(node, -1)
        return rows

    def worth(self, child: int, parents: NodeSet, others: NodeSet) -> dict[int, float]:
        """For each of `others`, the score with it as a parent less the score without it."""
        groups: dict[int, list[int]] = {}
        for other in members(others):
            groups.setdefault(self.rows(child, parents, other), []).append(other)
        found = {}
        for rows, group in groups.items():
            if rows.bit_count() < _LEAST_ROWS:
                continue
            score, place = self._score_on(rows, parents | 1 << child | node_set(group))
            family = place(child), [place(parent) for parent in members(parents)]
            if np.isfinite(base := score.family(*family)):
                gains = score.toggled(*family, [place(other) for other in group]) - base
                for other, gain in zip(group, gains.round(4).tolist(), strict=True):
                    found[other] = -gain if parents >> other & 1 else gain
        return found

    def mended(self, dag: Relation, constraints: Constraints, *, adds: bool) -> list[NodeSet]:
        """The DAG without the edges that these rows reject, and with those they call for."""
        parents = list(dag)
        for child in range(len(parents) if self.incomplete else 0):
            while adds and (added := self._addition(child, parents, constraints)):
                parents[child] |= added
            while (parents[child] | 1 << child) & self.incomplete:
                own = parents[child]
                worth = self.worth(child, own, own & ~constraints.required[child])
                if min(worth.values(), default=0) >= 0:
                    break
                parents[child] ^= 1 << min(worth, key=worth.__getitem__)
        return parents

    def _addition(self, child: int, parents: Relation, constraints: Constraints) -> NodeSet:
        """The best further parent, if any, among those that the filled rows find likeliest."""
        own = parents[child]
        below = reach(1 << child, reverse(joined(parents, constraints.order)))
        candidates = constraints.allowed[child] & ~own & ~below
        if not (own | 1 << child) & self.incomplete:
            candidates &= self.incomplete
        listed = list(members(candidates))
        score, _ = self._score_on(self._all_rows, (1 << len(parents)) - 1)
        losses = -score.toggled(child, list(members(own)), listed).round(4)
        likeliest = np.argsort(losses, kind="stable")[:_MOST_CANDIDATES]
        worth = self.worth(child, own, node_set(listed[place] for place in likeliest))
        return 1 << max(worth, key=worth.__getitem__) if max(worth.values(), default=0) > 0 else 0

    def _score_on(self, rows: int, needed: NodeSet) -> tuple[Score, Callable[[int], int]]:
        """A score of these rows and at least these columns, and each column's place in it.

        The rows of one incomplete column serve many families, so their score is made once, for all.
        """
        size = len(self.filled.columns)
        common = size <= _FEW_COLUMNS and self.incomplete.bit_count() <= _MOST_KEPT
        if rows == self._all_rows or (common and rows in self._as_end.values()):
            if rows not in self._whole:
                self._whole[rows] = self._scorer(self.filled.take(_as_rows(rows, self.filled)))
            return self._whole[rows], int
        columns = list(members(needed))
        table = self.filled.select(self.filled.names[node] for node in columns)
        return self._scorer(table.take(_as_rows(rows, table))), columns.index


def _as_rows(bits: int, table: Table) -> NDArray[np.intp]:
    packed = np.frombuffer(bits.to_bytes(-(-len(table) // 8)), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, count=len(table)))


def _as_bits(rows: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(rows).tobytes())
