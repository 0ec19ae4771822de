"""A second test of each drawn edge, for what a score or a test of independent rows can't know.

Noise may swell and fade or drift, and a category keeps a trace of its unit and its season. So each
family is fitted within groups, with errors that allow for any spread (HC3) and
for dependence between neighbouring rows.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import lagged, split_lag
from docause.discovery.temporal.short_panels import by_earlier_rows, is_short_panel
from docause.graphs.graph import Graph
from docause.graphs.separation import representative
from docause.stats.intervals import by_cluster, critical_value
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.codes import numbered
from docause.tables.lags import blocks_of
from docause.tables.table import Table
from docause.tables.units import demeaned

_FALSE_ALARMS = 0.001
_UNSEEN = 2.5
"""In standard errors."""
_BASES_KEPT = 64
_QUARTILES = (0.25, 0.5, 0.75)


class RobustTests:
    """On a table with its `groups`, and the [term, row] of its trend and seasons. `measured` still
    has the groups' levels."""

    def __init__(
        self,
        table: Table,
        measured: Table,
        groups: Sequence[NDArray[np.integer]],
        terms: Floats | None,
    ) -> None:
        self.table, self.measured, self.groups = table, measured, groups
        self.terms = np.empty((0, len(table))) if terms is None else terms
        self.stretches = blocks_of(table)
        self._basis = lru_cache(_BASES_KEPT)(lambda name, knots: column_basis(table[name], knots))

    def refuted(self, graph: Graph) -> Iterator[tuple[str, str]]:
        """For each child, an edge that only independent rows would show, and the other lags of its
        cause that would do no better. What no regression shows, such as a spread, is left alone."""
        for child, own in zip(graph.nodes, representative(graph).parents, strict=True):
            parents = graph.names(own)
            yield from ((name, child) for name in self._from_levels(child, parents))
            for cause in (name for name in parents if split_lag(name)[0] != child):
                base, given = split_lag(cause)[0], [name for name in parents if name != cause]
                if self._holds(cause, child, given):
                    continue
                if self._predicts(cause, child, given, robust=False):
                    lags = (name for name in graph.nodes if split_lag(name)[0] == base != name)
                    rivals = (
                        n for n in lags if n not in parents and not self._holds(n, child, given)
                    )
                    yield from ((name, child) for name in (cause, *rivals))
                    break

    def _from_levels(self, child: str, parents: Sequence[str]) -> list[str]:
        """The lags that a short panel's fit within units shows, and its instrumented fit denies."""
        table, past = self.measured, [name for name in parents if split_lag(name)[1]]
        if not past or not is_short_panel(table):
            return []
        assert table.units is not None
        assert table.times is not None
        # The bias can hide the child's own last value, without which the instruments fail.
        parents = [name for name in dict.fromkeys([*parents, lagged(child, 1)]) if name in table]
        rows = ~(table[child].missing | table.rows_where_cut(child))
        parts = [column_basis(table[name])[:, rows] for name in (child, *parents)]
        if len(parts[0]) != 1 or rows.sum() < 2 * len(raw := np.concatenate(parts)):
            return []
        terms, units = raw, numbered(table.units[rows])
        for codes in self.groups:
            terms = demeaned(terms, codes[rows])
        within = WeightedLeastSquares(terms[1:].T, terms[0]).coefficients
        line = by_earlier_rows(terms, raw, units, table.times[rows])
        errors = np.linalg.norm(by_cluster(line.influence(), units), axis=1)
        denied = (np.abs(line.coefficients) < _UNSEEN * errors) & (
            np.abs(within) > _UNSEEN * errors
        )
        denied &= np.abs(line.coefficients) < np.abs(line.coefficients - within)
        owners = np.repeat(parents, [len(own) for own in parts[1:]])
        return [name for name in past if denied[owners == name].all()]

    def _holds(self, cause: str, child: str, given: Sequence[str]) -> bool:
        return any(self._predicts(cause, child, given, knots) for knots in ((), _QUARTILES))

    def _predicts(
        self,
        cause: str,
        child: str,
        given: Sequence[str],
        knots: Sequence[float] = (),
        *,
        robust: bool = True,
    ) -> bool:
        """Whether some term of the cause predicts one of the child's, or this test can't tell."""
        table = self.table
        rows = ~(table[cause].missing | table[child].missing | table.rows_where_cut(child))
        parts = [self._basis(child, ()), self._basis(cause, knots)]
        targets, inputs = map(len, parts)
        parts += [self.terms, *(self._basis(name, ()) for name in given)]
        if rows.sum() < 2 * len(terms := np.concatenate(parts)[:, rows]):
            return True
        for codes in self.groups if robust else ():
            terms = demeaned(terms, codes[rows])
        terms -= terms.mean(axis=1, keepdims=True)
        terms[~(varying := np.abs(terms).max(axis=1) > 1e-9)] = 0
        if not varying[:targets].any() or not varying[targets : targets + inputs].any():
            return True  # it differs only between groups, among which it has passed a test
        least = critical_value(1 - _FALSE_ALARMS / (targets * inputs)) ** 2
        for target in terms[:targets]:
            line = WeightedLeastSquares(terms[targets:].T, target)
            variances = line.inverse.diagonal()[:inputs] * line.residuals.var()
            if robust:
                influence = line.influence(slice(inputs))
                sums = by_cluster(influence, self.stretches[rows])
                variances = np.maximum(*(np.square(own).sum(axis=1) for own in (influence, sums)))
            if (line.coefficients[:inputs] ** 2 > least * variances).any():
                return True
        return False
