"""Imputing a table's missing cells by stochastic EM (Celeux and Diebolt 1985) on a DAG.

The cells are drawn by Gibbs sampling, with Metropolis steps where no exact draw is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.graphs.nodesets import Relation, members, reverse, topological_order
from docause.models.fitting.smoothed import fit_smoothed
from docause.models.inverse_transform import states_at
from docause.models.mechanisms import (
    CategoricalMechanism,
    LinearGaussian,
    Mechanism,
    NumericMechanism,
    values_of,
)
from docause.models.sampling import ancestral
from docause.stats.curves import standardised
from docause.stats.shapes import straightened
from docause.tables.table import Categorical, Column, Continuous, Table

Indices = NDArray[np.intp]

_SPARSE_ROW = 0.3
"""A row that lacks more than this share of its cells also has them all proposed at once."""
_STEP_SIZES = np.array([1.0, 0.4])
_PROPOSALS = 7
_REGIME = "regime"


@dataclass(frozen=True, eq=False)
class _Factor:
    """A variable's mechanism in the rows that left it alone, or in those that set it."""

    mechanism: Mechanism
    holds: NDArray[np.bool_]
    missing: Indices
    """Those of its rows that lack the variable."""


class Imputer:
    """A Markov chain over the missing cells. It starts from draws of each column's own values.

    If the table is `curved`, the chain runs on the straightened columns, and effects may curve.
    Inside, columns are standardised and named by their places.
    """

    def __init__(
        self, table: Table, generator: np.random.Generator, *, curved: bool = False
    ) -> None:
        self._table, self._generator, self._curved = table, generator, curved
        self._straight = straightened(table) if curved else table
        self._missing = {str(v): c.missing for v, c in enumerate(self._straight.columns)}
        self._sparse = np.flatnonzero(np.mean([*self._missing.values()], axis=0) > _SPARSE_ROW)
        self._measuring, self._fitted = measuring_regimes(table), dict[Any, Mechanism]()
        self._columns: list[Column] = [
            Categorical(name, own.states, own.codes.copy())
            if isinstance(own, Categorical)
            else Continuous(name, standardised(own.values))
            for name, own in zip(self._missing, self._straight.columns, strict=True)
        ]
        codes: Any = table.regime_codes
        self._regime = Categorical(_REGIME, tuple(map(str, range(len(table.regimes)))), codes)
        self._values = values_of([*self._columns, self._regime])
        for name, missing in self._missing.items():
            self._values[name][missing] = generator.choice(
                self._values[name][~missing], missing.sum()
            )

    def filled(self) -> Table:
        """The table with the chain's present values in its missing cells."""
        both = zip(self._table.columns, self._straight.columns, self._values.values(), strict=False)
        columns = [
            replace(column, codes=values.copy())
            if isinstance(column, Categorical)
            else _rescaled(column, values, ~straight.missing, to_seen=straight is not column)
            for column, straight, values in both
        ]
        return replace(self._table, columns=tuple(columns))

    def run(self, parents: Relation, sweeps: int, *, fit_on: Indices | None = None) -> None:
        """Fit the DAG to the filled rows, or to some of them, and draw the cells again, in turn."""
        lacking = sum(1 << node for node, own in enumerate(self._missing.values()) if own.any())
        order = topological_order(parents, reverse(parents))
        involved = [node for node in order if (parents[node] | 1 << node) & lacking]
        rows = np.arange(len(self._table)) if fit_on is None else fit_on
        for sweep in range(sweeps):
            if sweep % 2 == 0:
                factors = [own for node in involved for own in self._fit(node, parents, rows)]
                children: dict[str, list[_Factor]] = {name: [] for name in self._values}
                for factor in factors:
                    for parent in factor.mechanism.parents:
                        children[parent].append(factor)
            if len(self._sparse):
                self._propose_rows(factors)
            for factor in (factor for factor in factors if len(factor.missing)):
                self._redraw(factor, children[factor.mechanism.variable])

    def _fit(self, node: int, parents: Relation, rows: Indices) -> list[_Factor]:
        """Where a variable was set, it depends on the regime alone.

        Regimes that never measured it are left out of the fit: they could only echo the last one.
        """
        child, table, factors = self._columns[node], self._table, []
        cut, measured = table.rows_where_cut(table.names[node]), self._measuring[node]
        rows = rows if measured.all() else rows[measured[table.regime_codes[rows]]]
        for holds in (~cut, cut) if cut.any() else (~cut,):
            missing = np.flatnonzero(holds & self._missing[child.name])
            if holds is cut and not len(missing):
                break
            causes = (
                [self._regime]
                if holds is cut
                else [self._columns[p] for p in members(parents[node])]
            )
            some = rows[holds[rows]]
            some = some if len(some) else np.flatnonzero(~self._missing[child.name])
            own, *causes = (c if len(some) == len(c) else c.take(some) for c in (child, *causes))
            key = (own.name, *(column.name for column in causes))
            fitted = fit_smoothed(own, causes, curved=self._curved, start=self._fitted.get(key))
            self._fitted[key] = fitted
            factors.append(_Factor(fitted, holds, missing))
        return factors

    def _redraw(self, factor: _Factor, children: Sequence[_Factor]) -> None:
        """One variable's missing cells, given their Markov blanket."""
        own, rows, name = factor.mechanism, factor.missing, factor.mechanism.variable
        families = [(one.mechanism.variable, *one.mechanism.parents) for one in (factor, *children)]
        values = {v: self._values[v].take(rows) for v in set().union(*families)}
        if not children:
            self._values[name][rows] = ancestral([own], values, len(rows), self._generator)[name]
            return
        options: NDArray[Any]
        if isinstance(own, CategoricalMechanism):
            options = np.arange(len(own.states), dtype=np.int16)[:, None].repeat(len(rows), axis=1)
            logs = np.log(own.chances(values) + 1e-300)
        else:
            assert isinstance(own, NumericMechanism)
            options, children = self._proposals(own, values, rows, children)
            logs = np.zeros((1, 1))
        if children:
            many = {v: np.concatenate([own] * len(options)) for v, own in values.items()}
            many[name] = options.ravel()
            for child in children:
                logs = (
                    logs
                    + child.mechanism.log_density(many).reshape(options.shape) * child.holds[rows]
                )
            odds, places = np.exp(logs - logs.max(axis=0)).T, np.arange(len(rows), dtype=np.int32)
            options = options[states_at(odds, places, self._generator.random(len(rows))), places]
        self._values[name][rows] = options.ravel()

    def _proposals(
        self,
        own: NumericMechanism,
        values: dict[str, NDArray[Any]],
        rows: Indices,
        children: Sequence[_Factor],
    ) -> tuple[Floats, list[_Factor]]:
        """[option, row], and the children by whose likelihood one of them is to be picked.

        Given the parents and the linear children the law is normal. For the other children, steps
        of any size keep that law (multiproposal pCN; Glatt-Holtz et al. 2024).
        """
        old, (means, variances), others = values[own.variable], own.moments(values), []
        precisions, pulls = 1 / variances, means / variances
        for child in children:
            if isinstance(line := child.mechanism, LinearGaussian):
                means, variances = line.moments(values)
                slopes = line.weights[..., line.inputs.index(own.variable)].take(line.cells(values))
                weights = slopes * child.holds[rows] / variances
                precisions = precisions + weights * slopes
                pulls = pulls + weights * (values[line.variable] - means + slopes * old)
            else:
                others.append(child)
        means, shape = pulls / precisions, (1 + _PROPOSALS * bool(others), len(rows))
        noise = self._generator.standard_normal(shape) / np.sqrt(precisions)
        if not others:
            return means + noise, others
        sizes = _STEP_SIZES[self._generator.integers(len(_STEP_SIZES), size=len(rows))]
        kept = np.sqrt(1 - sizes**2)
        options = means + kept * (kept * (old - means) + sizes * noise[0]) + sizes * noise
        options[0] = old
        return options, others

    def _propose_rows(self, factors: Sequence[_Factor]) -> None:
        """Draw all of a row's missing cells, parents first, and accept by what was measured.

        One cell at a time would never move a group of cells that all but determine each other.
        """
        rows = self._sparse
        old = {name: own.take(rows) for name, own in self._values.items()}
        new, ratios = dict(old), np.zeros(len(rows))
        for factor in factors:
            own, holds = factor.mechanism, factor.holds[rows]
            lacks = holds & self._missing[own.variable][rows]
            if lacks.any():
                before = new[own.variable]
                ancestral([own], new, len(rows), self._generator)
                new[own.variable] = np.where(lacks, new[own.variable], before)
            if (seen := holds & ~lacks).any():
                ratios += (own.log_density(new) - own.log_density(old)) * seen
        accepted = ratios >= -self._generator.exponential(size=len(rows))
        for name, values in new.items():
            self._values[name][rows[accepted]] = values[accepted]


def _rescaled(
    column: Continuous, chain: Floats, seen: NDArray[np.bool_], *, to_seen: bool
) -> Continuous:
    """The column with the chain's values in its missing cells, on its own scale.

    Where that scale is not the chain's, or has steps, a missing cell takes the nearest value seen.
    """
    if not (missing := column.missing).any():
        return column
    levels, places = np.unique(chain[seen], return_index=True)
    known, values = column.values[seen][places], column.values.copy()
    if to_seen or 2 * len(levels) < seen.sum() or len(levels) < 2:
        values[missing] = known[np.searchsorted((levels[1:] + levels[:-1]) / 2, chain[missing])]
    else:
        share = (chain[missing] - levels[0]) / (levels[-1] - levels[0])
        values[missing] = np.nan_to_num(known[0] * (1 - share) + known[-1] * share)
    return replace(column, values=values)


def measuring_regimes(table: Table) -> NDArray[np.bool_]:
    """By column and then regime, whether any of the regime's rows has that cell."""
    counts = [
        np.bincount(table.regime_codes[~column.missing], minlength=len(table.regimes))
        for column in table.columns
    ]
    return np.array(counts) > 0
