"""EM where a categorical parent of a continuous variable is blank, so each kind tells of the other.

Such a row is written once for each way to fill its blank switches. The copies share the row's mass
in proportion to their likelihoods, and the two plain kinds of EM take turns on the weighted rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from docause.graphs.graph import Graph
from docause.models.fitting.categorical_em import MOST_ROUNDS, TableFilling
from docause.models.fitting.regression import LineFilling
from docause.models.junction_tree.triangulation import Integers
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.tables.table import Categorical, Continuous, Table

MAX_COPIES = 500_000
"""Or four for each row. Past it, the rows with most blank switches inform the tables alone."""

_SETTLED = 1e-5


def complete_both(
    dag: Graph,
    tables: Sequence[ConditionalTable],
    lines: Sequence[LinearGaussian],
    data: Table,
    prior: float,
) -> list[Mechanism]:
    """Mechanisms fitted to all cells, from those fitted to the rows that show a whole family."""
    copies, origins = _copied(data, sorted({name for own in lines for name in own.switches}))
    discrete = TableFilling(tables, copies.select(own.variable for own in tables), prior)
    continuous = LineFilling(dag, copies, lines)
    masses, values = 1 / np.bincount(origins)[origins], discrete.start
    firsts = np.flatnonzero(np.diff(origins, prepend=-1))
    for _ in range(MOST_ROUNDS):
        before = values
        values, logs = discrete.weighed_round(values, masses)
        logs += continuous.weighed_round(masses)
        odds = np.exp(logs - np.maximum.reduceat(logs, firsts)[origins])
        masses, last = odds / np.bincount(origins, odds)[origins], masses
        moved = max(np.abs(masses - last).max(), np.abs(values - before).max())
        if moved < _SETTLED and continuous.settled:
            break
    return [*discrete.tables(values), *continuous.lines()]


def _copied(data: Table, switches: Sequence[str]) -> tuple[Table, Integers]:
    """The rows with their blank switches filled in every way, and the row that each came from."""
    columns = {c.name: c for c in data.columns if c.name in switches and isinstance(c, Categorical)}
    ways = np.prod([np.where(c.missing, len(c.states), 1.0) for c in columns.values()], axis=0)
    ways[np.all([c.missing for c in data.columns if isinstance(c, Continuous)], axis=0)] = 1
    ordered = np.sort(ways)
    beyond = ordered[np.cumsum(ordered - 1) > max(MAX_COPIES, 4 * len(data))]
    counts = np.where(ways < beyond.min(initial=np.inf), ways, 1).astype(np.int64)
    origins = np.repeat(np.arange(len(data)), counts)
    rest, copies = np.arange(len(origins)) - (counts.cumsum() - counts)[origins], data.take(origins)
    for name, column in columns.items():
        codes = column.codes[origins]
        filled = (codes < 0) & (counts[origins] > 1)
        rest[filled], codes[filled] = np.divmod(rest[filled], len(column.states))
        columns[name] = replace(column, codes=codes)
    return replace(copies, columns=tuple(columns.get(c.name, c) for c in copies.columns)), origins
