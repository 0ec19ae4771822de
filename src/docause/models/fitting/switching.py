"""EM where a categorical parent of a continuous variable is missing, so both kinds inform.

Such a row is written once for each way to fill its missing switches. The copies share the row's
mass in proportion to their likelihoods, and both plain kinds of EM take a step on the weighted rows
(the method of weights, Ibrahim 1990).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.graphs.graph import Graph
from docause.models.fitting.categorical_em import IncompleteTables
from docause.models.fitting.linear_gaussian import IncompleteGaussians
from docause.models.mechanisms import ConditionalTable, LinearGaussian, Mechanism
from docause.tables.table import Categorical, Continuous, Table

MAX_COPIES = 500_000
"""Or four for each row. Past it, the rows with most missing switches inform the tables alone."""


class IncompleteSwitches:
    """The steps of EM. The parameters are the tables' and then the lines'."""

    def __init__(
        self,
        dag: Graph,
        tables: Sequence[ConditionalTable],
        lines: Sequence[LinearGaussian],
        data: Table,
        prior: float,
    ) -> None:
        copies, self._origins = _copied(data, sorted({v for own in lines for v in own.switches}))
        self._tables = IncompleteTables(tables, copies.select(t.variable for t in tables), prior)
        self._lines, self._cut = IncompleteGaussians(dag, copies, lines), len(self._tables.start)
        self._firsts = np.flatnonzero(np.diff(self._origins, prepend=-1))
        self.start = np.append(self._tables.start, self._lines.start)

    def improved(self, parameters: Floats) -> tuple[Floats, float]:
        """The next parameters, and the mean log-likelihood at the old."""
        (values, lines), origins = np.split(parameters, [self._cut]), self._origins
        logs, bonus = self._lines.expect(lines, np.ones(len(origins)))
        logs += self._tables.weighed_round(values, np.ones(len(origins)))[1]
        totals = np.logaddexp.reduceat(logs, self._firsts)
        masses = np.exp(logs - totals[origins])
        self._lines.expect(lines, masses)
        found = self._tables.weighed_round(values, masses)[0], self._lines.maximise(masses)
        bonus += float(self._tables.pseudo_counts @ np.log(values))
        return np.concatenate(found), (totals.sum() + bonus) / len(totals)

    def feasible(self, leap: Floats, near: Floats) -> Floats:
        """As each kind has it."""
        values = self._tables.feasible(leap[: self._cut], near[: self._cut])
        return np.append(values, self._lines.feasible(leap[self._cut :], near[self._cut :]))

    def mechanisms(self, parameters: Floats) -> list[Mechanism]:
        """The tables and the lines."""
        values, lines = np.split(parameters, [self._cut])
        return [*self._tables.mechanisms(values), *self._lines.mechanisms(lines)]


def _copied(data: Table, switches: Sequence[str]) -> tuple[Table, Integers]:
    """The rows with their missing switches filled in every way, and the row that each came from."""
    columns = {c.name: c for c in data.columns if c.name in switches and isinstance(c, Categorical)}
    completions = np.prod(
        [np.where(c.missing, len(c.states), 1.0) for c in columns.values()], axis=0
    )
    completions[np.all([c.missing for c in data.columns if isinstance(c, Continuous)], axis=0)] = 1
    ordered = np.sort(completions)
    beyond = ordered[np.cumsum(ordered - 1) > max(MAX_COPIES, 4 * len(data))]
    counts = np.where(completions < beyond.min(initial=np.inf), completions, 1).astype(np.int64)
    origins = np.repeat(np.arange(len(data)), counts)
    rest, copies = np.arange(len(origins)) - (counts.cumsum() - counts)[origins], data.take(origins)
    for name, column in columns.items():
        codes = column.codes[origins]
        filled = (codes < 0) & (counts[origins] > 1)
        rest[filled], codes[filled] = np.divmod(rest[filled], len(column.states))
        columns[name] = replace(column, codes=codes)
    return replace(copies, columns=tuple(columns.get(c.name, c) for c in copies.columns)), origins
