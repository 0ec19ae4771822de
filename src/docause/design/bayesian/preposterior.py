"""Preposterior analysis (Raiffa and Schlaifer 1961): an experiment's rows before it is run.

They are drawn from a fitted DAG, and show how much each would say for or against one arrow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.graphs.nodesets import NodeSet, Relation, members, reverse, step, topological_order
from docause.models.fitting.smoothed import fit_smoothed
from docause.models.mechanisms import CategoricalMechanism, Mechanism, NumericMechanism, values_of
from docause.models.sampling import ancestral
from docause.stats.curves import standardised
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Continuous, Table

_ROWS = 400
_MOST_ROWS_FITTED = 10_000
_DEPTH = 3
"""An experiment is followed this many arrows downstream; further on, rows look as observed."""
_UNKNOWN_DISTANCE = 0.01
"""For variables that no row holds together: that of a correlation of about 0.3."""

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Simulation:
    """Rows drawn under an experiment."""

    values: Columns
    spreads: Floats
    """As `Preposterior._spreads` gives them, by kind, variable and row."""

    @property
    def information(self) -> Floats:
        """[effect, cause]: what one row tells of a weak arrow."""
        return np.asarray(self.spreads[0] @ self.spreads[1].T / _ROWS)


class Preposterior:
    """One fitted DAG, from which rows are drawn as observed and with each variable randomised."""

    def __init__(self, table: Table, dag: Relation, seed: int) -> None:
        self._share = min(_MOST_ROWS_FITTED / max(len(table), 1), 1)
        table = sampled(table, _MOST_ROWS_FITTED) if len(table) > _MOST_ROWS_FITTED else table
        self.dag, self._children, self._names = dag, reverse(dag), table.names
        self._generator = np.random.default_rng(seed)
        self._columns = [
            own if isinstance(own, Categorical) else Continuous(own.name, standardised(own.values))
            for own in table.columns
        ]
        self._present = [~column.missing for column in table.columns]
        changed = [[name in r.cut + r.shifted for r in table.regimes] for name in table.names]
        self._natural = [~np.array(own)[table.regime_codes] for own in changed]
        self._mechanisms: dict[tuple[int, NodeSet, NodeSet], Mechanism] = {}
        self._parents = [own if self._complete(n, own).any() else 0 for n, own in enumerate(dag)]
        self._order = topological_order(dag, self._children)
        self._rows: dict[int | None, Columns] = {None: self._drawn(-1, {})}

    def upstream(self, nodes: NodeSet) -> NodeSet:
        """These variables and those whose setting is taken to move them."""
        return _near(nodes, self.dag)

    def distances(
        self, cause: int, effect: int, given: NodeSet, targets: list[int | None]
    ) -> Floats:
        """For each target, how far apart one row puts the arrow and its absence.

        This is the Bhattacharyya distance between the effect's models with and without the cause:
        n rows confuse the two with a chance below exp(-n d). A target of None only observes.
        """
        parents = given | 1 << cause
        if not self._complete(effect, parents).any():
            return np.full(len(targets), _UNKNOWN_DISTANCE)
        blocks, names = list(map(self._under, targets)), (self._names[n] for n in members(parents))
        values = {name: np.concatenate([block[name] for block in blocks]) for name in names}
        full, bare = (self._mechanism(effect, own, parents) for own in (parents, given))
        overlap = np.broadcast_to(_overlap(full, bare, values), _ROWS * len(targets))
        means = overlap.reshape(len(targets), -1).mean(axis=1)
        return np.asarray(-np.log(np.clip(means, 1e-3, 1)).round(9))

    def information_so_far(self) -> Floats:
        """[effect, cause]: what the table's rows tell of a weak arrow."""
        values = {
            name: np.where(present, own, 0)
            for (name, own), present in zip(
                values_of(self._columns).items(), self._present, strict=True
            )
        }
        spreads = np.zeros((2, len(self.dag), len(self._present[0])))
        for node, present in enumerate(self._present):
            free = self._complete(node, self._parents[node])
            for rows, is_set in ((free, False), (present & ~free, True)):
                names = (self._names[n] for n in members(self._parents[node] | 1 << node))
                if rows.any():
                    own = {name: values[name][rows] for name in names}
                    spreads[:, node, rows] = self._spreads(node, own, is_set=is_set)
        return np.asarray(spreads[0] @ spreads[1].T / self._share)

    def simulation(
        self,
        base: Simulation | None = None,
        changed: int = 0,
        settings: Mapping[int, Sequence[int]] | None = None,
    ) -> Simulation:
        """Rows under these settings, from those of a `base` that differs in one variable's.

        A setting lists the states to draw from. All simulations share their noise.
        """
        values, settings = dict(base.values if base else {}), settings or {}
        spreads = base.spreads.copy() if base else np.zeros((2, len(self.dag), _ROWS))
        stale = 1 << changed if base else -1
        for node in (node for node in self._order if stale >> node & 1):
            noise, name = self._noise[node], self._names[node]
            if node not in settings:
                values[name] = self._own(node).outcome(values, noise)
            elif states := settings[node]:
                values[name] = np.array(states, np.int16)[(noise * len(states)).astype(np.intp)]
            else:
                values[name] = self._mechanism(node, 0, 0).outcome(values, noise)
            spreads[:, node] = self._spreads(node, values, is_set=node in settings)
            stale |= sum(1 << n for n in members(self._children[node]) if n not in settings)
        return Simulation(values, spreads)

    def _spreads(self, node: int, values: Columns, *, is_set: bool) -> Floats:
        """For each row, how freely the variable could respond to a further cause, and how far it
        stands from its usual value, both alone and given its parents. For states these are Gini
        impurities, and for numbers squares."""
        own, mechanism = values[self._names[node]], self._own(node)
        spreads = np.zeros((2, len(own)))
        if isinstance(mechanism, CategoricalMechanism):
            spreads[1] = 1 - np.bincount(own)[own] / len(own)
            if not is_set:
                chances = mechanism.chances(values)
                spreads[0] = 1 - (chances**2).sum(axis=0)
                spreads[1] += 1 - np.take_along_axis(chances, own[None], 0)[0]
        else:
            assert isinstance(mechanism, NumericMechanism)
            spreads[1] = (own - own.mean()) ** 2
            if not is_set:
                spreads[0] = 1
                spreads[1] += (own - mechanism.moments(values)[0]) ** 2
        spreads[1] /= 2 - is_set
        return spreads

    @cached_property
    def _noise(self) -> list[Floats]:
        return [self._own(n).new_noise(self._generator, _ROWS) for n in range(len(self.dag))]

    def _own(self, node: int) -> Mechanism:
        return self._mechanism(node, self._parents[node], self._parents[node])

    def _under(self, target: int | None) -> Columns:
        """The rows with a target randomised."""
        if target not in self._rows:
            assert target is not None
            column, normal = self._columns[target], self._generator.standard_normal
            levels = len(column.states) if isinstance(column, Categorical) else 0
            setting = np.arange(_ROWS, dtype=np.int16) % levels if levels else normal(_ROWS)
            moved = _near(1 << target, self._children) ^ 1 << target
            self._rows[target] = self._drawn(moved, self._rows[None] | {column.name: setting})
        return self._rows[target]

    def _drawn(self, nodes: NodeSet, values: Columns) -> Columns:
        mechanisms = (self._own(node) for node in self._order if nodes >> node & 1)
        return ancestral(mechanisms, values, _ROWS, self._generator)

    def _complete(self, child: int, others: NodeSet) -> NDArray[np.bool_]:
        """The rows that hold all of these variables, and in which the child was left alone."""
        rows: NDArray[np.bool_] = self._natural[child] & self._present[child]
        for node in members(others):
            rows &= self._present[node]
        return rows

    def _mechanism(self, child: int, parents: NodeSet, held: NodeSet) -> Mechanism:
        """Fitted to the rows that hold the child and `held`, so that rival models share them."""
        if (key := (child, parents, held)) not in self._mechanisms:
            rows = self._complete(child, held)
            chosen = np.flatnonzero(rows if rows.any() else self._present[child])
            own, *others = (self._columns[n].take(chosen) for n in (child, *members(parents)))
            self._mechanisms[key] = fit_smoothed(own, others)
        return self._mechanisms[key]


def _near(nodes: NodeSet, relation: Relation) -> NodeSet:
    for _ in range(_DEPTH - 1):
        nodes |= step(nodes, relation)
    return nodes


def _overlap(first: Mechanism, second: Mechanism, values: Columns) -> Floats:
    """For each row, the Bhattacharyya coefficient of two mechanisms of one variable."""
    if isinstance(first, CategoricalMechanism) and isinstance(second, CategoricalMechanism):
        return np.asarray(np.sqrt(first.chances(values) * second.chances(values)).sum(axis=0))
    assert isinstance(first, NumericMechanism)
    assert isinstance(second, NumericMechanism)
    (mean, variance), (other_mean, other_variance) = first.moments(values), second.moments(values)
    both = variance + other_variance
    widths = np.sqrt(2 * np.sqrt(variance * other_variance) / both)
    return np.asarray(widths * np.exp(-((mean - other_mean) ** 2) / (4 * both)))
