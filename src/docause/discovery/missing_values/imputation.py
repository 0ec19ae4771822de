"""Drawing a table's missing cells from a DAG's model, given the rest of each row."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.discovery.missing_values.conditionals import (
    CategoricalConditional,
    Floats,
    GaussianConditional,
    Grid,
    Indices,
    draw_states,
)
from docause.graphs.nodesets import Relation, members, reverse, topological_order
from docause.stats import moments
from docause.stats.shapes import straightened
from docause.tables.table import Categorical, Column, Continuous, Table

_SPARSE_ROW = 0.3
"""A row that lacks more than this share of its cells also has them all proposed at once."""
_STEP_SIZES = (1.0, 0.6, 0.2)


class Imputer:
    """A Markov chain over the missing cells. It starts from draws of each column's own values.

    If the table is `curved`, the chain runs on the straightened columns, and effects may bend.
    """

    def __init__(
        self, table: Table, generator: np.random.Generator, *, curved: bool = False
    ) -> None:
        self._table, self._generator = table, generator
        self._straight = straightened(table) if curved else table
        self._missing = [column.missing for column in self._straight.columns]
        self._gaps = [np.flatnonzero(missing) for missing in self._missing]
        self._sparse = np.flatnonzero(np.mean(self._missing, axis=0) > _SPARSE_ROW)
        self._measuring = measuring_regimes(table)
        ever_cut = {name for regime in table.regimes for name in regime.cut}
        self._grid = Grid(
            [standardised(column) for column in self._straight.columns],
            [len(c.states) if isinstance(c, Categorical) else 0 for c in table.columns],
            [table.rows_where_cut(name) if name in ever_cut else None for name in table.names],
            table.regime_codes,
            np.linspace(-2, 2, min(int(len(table) ** (1 / 3)), 11) | 1).tolist() if curved else (),
        )
        for values, missing, gaps in zip(self._grid.values, self._missing, self._gaps, strict=True):
            values[gaps] = generator.choice(values[~missing], len(gaps))

    def filled(self) -> Table:
        """The table with the chain's present values in its gaps."""
        both = zip(self._table.columns, self._straight.columns, self._grid.values, strict=True)
        columns = [
            replace(column, codes=values.astype(np.int16))
            if isinstance(column, Categorical)
            else _rescaled(column, values, ~straight.missing, to_seen=straight is not column)
            for column, straight, values in both
        ]
        return replace(self._table, columns=tuple(columns))

    def run(self, parents: Relation, sweeps: int, *, fit_on: Indices | None = None) -> None:
        """Fit the DAG to the filled rows, or to some of them, and draw the gaps again, in turn."""
        children = reverse(parents)
        order = topological_order(parents, children)
        gappy = sum(1 << node for node, gaps in enumerate(self._gaps) if len(gaps))
        involved = [node for node in order if (parents[node] | 1 << node) & gappy]
        rows = np.arange(len(self._table)) if fit_on is None else fit_on
        for sweep in range(sweeps):
            if sweep % 2 == 0:
                models = {node: self._fit(node, parents, rows) for node in involved}
            if len(self._sparse):
                self._propose_rows(models)
            for node in members(gappy):
                model, below = models[node], [models[child] for child in members(children[node])]
                if isinstance(model, CategoricalConditional):
                    self._redraw_state(model, below)
                elif len(self._grid.knots) and below:
                    self._wander(model, below)
                else:
                    self._redraw_number(model, below)

    def _fit(
        self, node: int, parents: Relation, rows: Indices
    ) -> CategoricalConditional | GaussianConditional:
        """Regimes that never measured the child are left out: they could only echo the last fit."""
        kind = CategoricalConditional if self._grid.sizes[node] else GaussianConditional
        if not self._measuring[node].all():
            rows = rows[self._measuring[node][self._table.regime_codes[rows]]]
        return kind(self._grid, node, list(members(parents[node])), rows)

    def _redraw_state(
        self,
        model: CategoricalConditional,
        children: list[CategoricalConditional | GaussianConditional],
    ) -> None:
        rows, values = self._gaps[model.child], self._grid.values[model.child]
        logits = model.log_chances(rows)
        for state in range(logits.shape[1] if children else 0):
            values[rows] = state
            logits[:, state] += sum(child.log_density(rows) for child in children)
        values[rows] = draw_states(logits, self._generator)

    def _redraw_number(
        self,
        model: GaussianConditional,
        children: list[CategoricalConditional | GaussianConditional],
    ) -> None:
        """An exact draw given the continuous children, which the categorical ones may refuse."""
        rows, values = self._gaps[model.child], self._grid.values[model.child]
        old = values[rows]
        means, variances, _ = model.moments(rows)
        precisions, pulls = 1 / variances, means / variances
        for line in (child for child in children if isinstance(child, GaussianConditional)):
            means, variances, slopes = line.moments(rows)
            slope = slopes[:, line.inputs.index(model.child)]
            precisions += slope**2 / variances
            pulls += slope * (self._grid.values[line.child][rows] - means + slope * old) / variances
        choices = [child for child in children if isinstance(child, CategoricalConditional)]
        before = sum((child.log_density(rows) for child in choices), np.zeros(len(rows)))
        values[rows] = self._generator.normal(pulls / precisions, precisions**-0.5)
        refused = self._refused(sum(child.log_density(rows) for child in choices) - before)
        values[rows[refused]] = old[refused]

    def _wander(
        self,
        model: GaussianConditional,
        children: list[CategoricalConditional | GaussianConditional],
    ) -> None:
        """Metropolis steps of all sizes, since children that bend leave no exact draw.

        A step keeps a share of the way from the mean, so that the parents need not be asked.
        """
        rows, values = self._gaps[model.child], self._grid.values[model.child]
        means, variances, _ = model.moments(rows)
        fit = sum((child.log_density(rows) for child in children), np.zeros(len(rows)))
        for size in _STEP_SIZES:
            old, noise = values[rows], self._generator.normal(size=len(rows)) * np.sqrt(variances)
            values[rows] = means + (1 - size**2) ** 0.5 * (old - means) + size * noise
            new = sum((child.log_density(rows) for child in children), np.zeros(len(rows)))
            refused = self._refused(new - fit)
            values[rows[refused]], fit = old[refused], np.where(refused, fit, new)

    def _propose_rows(
        self, models: dict[int, CategoricalConditional | GaussianConditional]
    ) -> None:
        """Draw all of a row's gaps, parents first, and accept by what was measured.

        One cell at a time would never move a group of gaps that all but determine each other.
        """
        rows, values = self._sparse, self._grid.values
        old = {node: values[node][rows] for node in models}
        gaps = {node: self._missing[node][rows] for node in models}
        ratios = np.zeros(len(rows))
        for node, model in models.items():
            ratios[~gaps[node]] -= model.log_density(rows[~gaps[node]])
        for node, model in models.items():
            values[node][rows[gaps[node]]] = model.draw(rows[gaps[node]], self._generator)
            ratios[~gaps[node]] += model.log_density(rows[~gaps[node]])
        refused = self._refused(ratios)
        for node in models:
            values[node][rows[refused]] = old[node][refused]

    def _refused(self, log_ratios: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Metropolis's rule."""
        return log_ratios < -self._generator.exponential(size=len(log_ratios))


def _rescaled(
    column: Continuous, chain: Floats, seen: NDArray[np.bool_], *, to_seen: bool
) -> Continuous:
    """The column with the chain's values in its gaps, on its own scale.

    Where that scale is not the chain's, or has steps, a gap takes the nearest value seen.
    """
    if not (gaps := column.missing).any():
        return column
    levels, places = np.unique(chain[seen], return_index=True)
    known, values = column.values[seen][places], column.values.copy()
    if to_seen or 2 * len(levels) < seen.sum() or len(levels) < 2:
        values[gaps] = known[np.searchsorted((levels[1:] + levels[:-1]) / 2, chain[gaps])]
    else:
        share = (chain[gaps] - levels[0]) / (levels[-1] - levels[0])
        values[gaps] = np.nan_to_num(known[0] * (1 - share) + known[-1] * share)
    return replace(column, values=values)


def measuring_regimes(table: Table) -> NDArray[np.bool_]:
    """By column and then regime, whether any of the regime's rows has that cell."""
    counts = [
        np.bincount(table.regime_codes[~column.missing], minlength=len(table.regimes))
        for column in table.columns
    ]
    return np.array(counts) > 0


def standardised(column: Column) -> NDArray[np.generic]:
    """A column as a `Grid` holds it."""
    if isinstance(column, Categorical):
        return column.codes.astype(np.intp)
    return moments.standardised(column.values)
