"""EM for categorical tables with missing cells (Lauritzen 1995).

The missing cells of a row fall into components that are independent given the rest of it. Those
over the same variables share a plan, and those with the same Markov blanket are worked out once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.models.junction_tree.engine import NOTHING, Engine
from docause.models.junction_tree.plans import InferencePlan, Scopes, make_plan
from docause.models.junction_tree.propagation import Tables, propagate
from docause.models.mechanisms import ConditionalTable
from docause.models.model import MEMORY_LIMIT
from docause.native.junction_tree.propagation import COLLECT, MULTIPLY
from docause.native.junction_tree.sweeps import SUM
from docause.tables.table import Categorical, Table


@dataclass(frozen=True, eq=False)
class _Components:
    """Components over one set of variables, as a small problem of their own for `propagate`."""

    cells: Integers
    """The places in the network's values of the tables that touch the component."""
    offsets: Integers
    sizes: Integers
    plan: InferencePlan
    kinds: NDArray[np.int16]
    """The different states of their Markov blanket."""
    weights: Floats
    """The components of each kind."""
    rows: Integers
    """The row of each component, kind by kind."""

    def expect(self, values: Floats, counts: Floats, weights: Floats) -> Floats:
        """Add the expected counts, and return each kind's log-likelihood."""
        roles = np.full(len(self.offsets) - 1, MULTIPLY | COLLECT)
        tables = Tables(values[self.cells], self.offsets, roles, self.sizes)
        out = np.zeros((1, len(self.cells) + 1))
        totals = propagate(tables, self.plan, self.kinds.astype(np.int64), weights, SUM, out)
        counts[self.cells] += out[0, :-1]
        return totals


class IncompleteTables:
    """The steps of EM, on the values of all tables in one array.

    It starts from tables fitted to the rows that show a whole family. The counts that they keep add
    up to those rows alone: guesses add no certainty.
    """

    def __init__(self, tables: Sequence[ConditionalTable], data: Table, prior: float) -> None:
        self._engine = engine = Engine({table.variable: table for table in tables})
        self._data = data
        self._codes = np.array([c.codes for c in data.columns if isinstance(c, Categorical)])
        self._components = list(
            _components(engine, self._codes, _informative(engine, self._codes, data))
        )
        self._whole = np.concatenate([np.ravel(t.counts) for t in tables if t.counts is not None])
        lengths = engine.lengths[: len(tables)]
        self.pseudo_counts = np.repeat(prior / lengths, lengths)
        self.start = self._shares(self._whole + 1)

    def weighed_round(self, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The next values if rows have these weights, and each row's log-likelihood at the old."""
        counts, logs, logarithms = self.pseudo_counts.copy(), np.zeros(len(weights)), np.log(values)
        for rows, cells in self._whole_families:
            np.add.at(counts, cells, weights[rows])
            logs[rows] += logarithms[cells]
        for component in self._components:
            kinds = np.repeat(np.arange(len(component.kinds)), component.weights.astype(np.int64))
            times = np.bincount(kinds, weights[component.rows]).astype(float)
            totals = component.expect(values, counts, times)
            logs[component.rows] += totals[kinds]
        return self._shares(counts), logs

    def _shares(self, counts: Floats) -> Floats:
        """Each line of each table divided by its sum."""
        return self._engine.shares(counts + 1e-100)

    def mechanisms(self, values: Floats) -> list[ConditionalTable]:
        """The tables that these values make."""
        engine, completed = self._engine, []
        for table, start, end in zip(
            engine.tables, engine.offsets, engine.offsets[1:], strict=False
        ):
            probabilities = values[start:end].reshape(table.probabilities.shape)
            counts = probabilities * np.expand_dims(np.asarray(table.support), -1)
            completed.append(replace(table, probabilities=probabilities, counts=counts))
        return completed

    def feasible(self, leap: Floats, near: Floats) -> Floats:
        """No probability may fall to less than a tenth."""
        return self._shares(np.maximum(leap, near / 10))

    def improved(self, values: Floats) -> tuple[Floats, float]:
        """The next values, and the mean log-likelihood at the old."""
        counts = self._whole + self.pseudo_counts
        score = counts @ np.log(values)
        score += sum(h.expect(values, counts, h.weights) @ h.weights for h in self._components)
        return self._shares(counts), score / len(self._data)

    @cached_property
    def _whole_families(self) -> list[tuple[Integers, Integers]]:
        """For each table, the rows that show its whole family, and the places of their cells."""
        engine, found = self._engine, []
        for variable, family in enumerate(engine.families):
            codes, cut = self._codes[family], self._data.rows_where_cut(engine.names[variable])
            rows = np.flatnonzero((codes >= 0).all(axis=0) & ~cut)
            cells = np.ravel_multi_index(tuple(codes[:, rows]), engine.sizes[family])
            found.append((rows, engine.offsets[variable] + cells))
        return found


def _informative(engine: Engine, codes: NDArray[np.int16], data: Table) -> NDArray[np.bool_]:
    """For each variable and row, whether its table is in force with a seen cell at or below."""
    order = TopologicalSorter({v: family[:-1] for v, family in enumerate(engine.families)})
    active = codes >= 0
    for variable in reversed(list(order.static_order())):
        active[variable] &= ~data.rows_where_cut(engine.names[variable])
        active[engine.families[variable][:-1]] |= active[variable]
    return active


def _components(
    engine: Engine, codes: NDArray[np.int16], active: NDArray[np.bool_]
) -> Iterator[_Components]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    missing = codes < 0
    cell_of = (np.cumsum(missing, dtype=np.int32) - 1).reshape(missing.shape)
    touches, links = [], [np.zeros((2, 0), np.int32)]
    for variable, family in enumerate(engine.families):
        rows = np.flatnonzero(active[variable] & missing[family].any(axis=0))
        cells = np.where(missing[family][:, rows], cell_of[np.array(family)[:, None], rows], -1)
        leader = cells.max(axis=0)
        touches.append(np.stack([leader, rows, np.full(len(rows), variable)]))
        links += [np.stack([leader, own])[:, own >= 0] for own in cells]
    ends, count = np.concatenate(links, axis=1), int(missing.sum())
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    leaders, rows, tables = np.concatenate(touches, axis=1)
    labels = connected_components(graph, directed=False)[1][leaders]
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1)).tolist()
    touched, rows_by_tables = tables[order].tolist(), defaultdict(list)
    for start, end in pairwise([*starts, len(order)]):
        rows_by_tables[tuple(touched[start:end])].append(order[start])
    for key in sorted(rows_by_tables):
        yield _problem(engine, key, codes, rows[rows_by_tables[key]])


def _problem(
    engine: Engine, tables: Sequence[int], codes: NDArray[np.int16], rows: Integers
) -> _Components:
    variables = sorted({variable for table in tables for variable in engine.families[table]})
    local = {variable: place for place, variable in enumerate(variables)}
    scopes = Scopes.of([[local[v] for v in engine.families[table]] for table in tables])
    found, weights = codes[np.array(variables)[:, None], rows].T, np.ones(1)
    if len(rows) > 1:
        order = np.lexsort(found.T)
        found, rows = found[order], rows[order]
        firsts = np.flatnonzero(np.append(True, (found[1:] != found[:-1]).any(axis=1)))
        found, weights = found[firsts], np.diff(firsts, append=len(rows)).astype(float)
    cells = np.concatenate([np.arange(*engine.offsets[t : t + 2]) for t in tables])
    sizes, used = engine.sizes[variables], np.ones(len(tables), np.int64)
    free = np.where(found.min(axis=0) < 0, sizes, 1)
    plan = make_plan(free, scopes, used, NOTHING, table_cells=len(cells), passes=2)
    plan.check(MEMORY_LIMIT, "; too many cells of one row are missing for EM")
    offsets = np.cumsum([0, *engine.lengths[list(tables)]])
    return _Components(cells, offsets, sizes, plan, np.ascontiguousarray(found), weights, rows)
