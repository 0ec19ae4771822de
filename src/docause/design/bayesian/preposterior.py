"""Imagined rows of an experiment, and how much each would say for or against one arrow."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.discovery.missing_values.conditionals import (
    CategoricalConditional,
    Floats,
    GaussianConditional,
    Grid,
)
from docause.discovery.missing_values.imputation import standardised
from docause.graphs.nodesets import NodeSet, Relation, members, reverse, step, topological_order
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Table

_ROWS = 400
_MOST_ROWS_FITTED = 10_000
_DEPTH = 3
"""An experiment is followed this many arrows downstream; further on, rows look as observed."""
_UNKNOWN_DISTANCE = 0.01
"""For variables that no row holds together: that of a correlation of about 0.3."""

Columns = dict[int, NDArray[Any]]


class Preposterior:
    """One fitted DAG, from which rows are drawn as observed and with each variable randomised."""

    def __init__(self, table: Table, dag: Relation, seed: int) -> None:
        table = sampled(table, _MOST_ROWS_FITTED) if len(table) > _MOST_ROWS_FITTED else table
        self._dag, self._children = dag, reverse(dag)
        self._generator = np.random.default_rng(seed)
        self._grid = Grid(
            [standardised(column) for column in table.columns],
            [len(c.states) if isinstance(c, Categorical) else 0 for c in table.columns],
            [None] * len(dag),
            table.regime_codes,
        )
        self._present = [~column.missing for column in table.columns]
        changed = [[name in r.cut + r.shifted for r in table.regimes] for name in table.names]
        self._natural = [~np.array(own)[table.regime_codes] for own in changed]
        self._models: dict[
            tuple[int, NodeSet, NodeSet], CategoricalConditional | GaussianConditional
        ] = {}
        order = topological_order(dag, self._children)
        self._place = {node: place for place, node in enumerate(order)}
        self._observed: Columns = {}
        self._redraw(order, self._observed)
        self._changed: dict[int | None, Columns] = {None: {}}

    def upstream(self, nodes: NodeSet) -> NodeSet:
        """These variables and those whose setting is taken to move them."""
        for _ in range(_DEPTH - 1):
            nodes |= step(nodes, self._dag)
        return nodes

    def distances(
        self, cause: int, effect: int, given: NodeSet, targets: list[int | None]
    ) -> Floats:
        """For each target, how far apart one row puts the arrow and its absence.

        This is the Bhattacharyya distance between the effect's models with and without the cause:
        n rows confuse the two with a chance below exp(-n d). A target of None only observes.
        """
        family, rows = given | 1 << cause | 1 << effect, np.arange(_ROWS * len(targets))
        if not self._whole(effect, family).any():
            return np.full(len(targets), _UNKNOWN_DISTANCE)
        blocks = [self._under(target) for target in targets]
        columns = {
            node: np.concatenate([block.get(node, self._observed[node]) for block in blocks])
            for node in members(given | 1 << cause)
        }
        full, bare = (
            self._reading(self._model(effect, own, family), columns)
            for own in (given | 1 << cause, given)
        )
        overlap = _overlap(full, bare, rows).reshape(len(targets), -1).mean(axis=1)
        return np.asarray(-np.log(np.clip(overlap, 1e-3, 1)).round(9))

    def _under(self, target: int | None) -> Columns:
        """The columns that randomising a target changes."""
        if target not in self._changed:
            assert target is not None
            size, below = self._grid.sizes[target], 1 << target
            for _ in range(_DEPTH - 1):
                below |= step(below, self._children)
            values = np.arange(_ROWS) % size if size else self._generator.standard_normal(_ROWS)
            self._changed[target] = columns = {target: values}
            self._redraw(sorted(members(below ^ 1 << target), key=self._place.__getitem__), columns)
        return self._changed[target]

    def _redraw(self, nodes: list[int], columns: Columns) -> None:
        for node in nodes:
            parents = self._dag[node] if self._whole(node, self._dag[node]).any() else 0
            inputs = {
                p: columns[p] if p in columns else self._observed[p] for p in members(parents)
            }
            model = self._reading(self._model(node, parents, parents | 1 << node), inputs)
            columns[node] = model.draw(np.arange(_ROWS), self._generator)

    def _whole(self, child: int, family: NodeSet) -> NDArray[np.bool_]:
        """The rows that hold a family and in which its child was left alone."""
        rows: NDArray[np.bool_] = self._natural[child] & self._present[child]
        for node in members(family):
            rows &= self._present[node]
        return rows

    def _model(
        self, child: int, parents: NodeSet, family: NodeSet
    ) -> CategoricalConditional | GaussianConditional:
        key = child, parents, family
        if key not in self._models:
            rows = self._whole(child, family)
            kind = CategoricalConditional if self._grid.sizes[child] else GaussianConditional
            chosen = np.flatnonzero(rows if rows.any() else self._present[child])
            self._models[key] = kind(self._grid, child, list(members(parents)), chosen)
        return self._models[key]

    def _reading(
        self, model: CategoricalConditional | GaussianConditional, columns: Columns
    ) -> CategoricalConditional | GaussianConditional:
        """The model as fitted, but reading these columns."""
        values = self._grid.values[:]
        for node, column in columns.items():
            values[node] = column
        moved = copy(model)
        moved.grid = replace(self._grid, values=values)
        return moved


def _overlap(
    first: CategoricalConditional | GaussianConditional,
    second: CategoricalConditional | GaussianConditional,
    rows: NDArray[np.intp],
) -> Floats:
    """For each row, the Bhattacharyya coefficient of two models of one variable."""
    if isinstance(first, CategoricalConditional):
        assert isinstance(second, CategoricalConditional)
        return np.asarray(np.exp((first.log_chances(rows) + second.log_chances(rows)) / 2).sum(1))
    assert isinstance(second, GaussianConditional)
    (mean, variance, _), (other_mean, other_variance, _) = first.moments(rows), second.moments(rows)
    both = variance + other_variance
    widths = np.sqrt(2 * np.sqrt(variance * other_variance) / both)
    return np.asarray(widths * np.exp(-((mean - other_mean) ** 2) / (4 * both)))
