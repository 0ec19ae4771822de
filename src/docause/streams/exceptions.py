"""Looking through all rows for exceptions to the functions that a sample shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.discovery.relations import Determined
from docause.streams import tasks
from docause.streams.dataset import NeedsRowsError, Partition
from docause.streams.passes import Passes
from docause.streams.schema import Schema
from docause.tables.table import Categorical, Table

_MOST_FROM_A_PIECE = 5


def exceptions(
    schema: Schema, passes: Passes, sample: Table, functions: Sequence[Determined]
) -> list[Table]:
    """A few rows that break each function, if any does, from one pass."""
    rules: list[_Lookup | _Linear] = []
    for function in functions:
        coded = [
            isinstance(sample[name], Categorical) for name in (function.variable, *function.by)
        ]
        if any(coded) and not all(coded):
            raise NeedsRowsError(f"{function.variable!r} is a function of another kind of column")
        kind = _Lookup if all(coded) else _Linear
        rules.append(kind.fitted(sample.take(_holding(sample, function)), function))
    found = passes.each("checking functions", partial(_breaking, schema, rules))
    return [table for table in found if len(table)]


@dataclass(frozen=True)
class _Lookup:
    """The state that goes with each combination of the inputs that the sample has."""

    function: Determined
    keys: Integers
    states: Integers

    @classmethod
    def fitted(cls, rows: Table, function: Determined) -> "_Lookup":
        keys, places = np.unique(_keys(rows, function.by), return_index=True)
        return cls(function, keys, _keys(rows, [function.variable])[places])

    def broken(self, rows: Table) -> NDArray[np.bool_]:
        keys, states = _keys(rows, self.function.by), _keys(rows, [self.function.variable])
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.asarray((self.keys[places] == keys) & (self.states[places] != states))


@dataclass(frozen=True)
class _Linear:
    """A linear formula, and how far rounding takes the sample's rows from it at most."""

    function: Determined
    centre: Floats
    weights: Floats
    slack: float

    @classmethod
    def fitted(cls, rows: Table, function: Determined) -> "_Linear":
        values = _numbers(rows, function)
        centre = values.mean(axis=0)
        scale = abs(values - centre).max(axis=0)
        scaled = (values - centre) / scale
        weights = np.append(1, -np.linalg.lstsq(scaled[:, 1:], scaled[:, 0])[0])
        return cls(function, centre, weights / scale, 2 * abs(scaled @ weights).max() + 1e-12)

    def broken(self, rows: Table) -> NDArray[np.bool_]:
        return abs((_numbers(rows, self.function) - self.centre) @ self.weights) > self.slack


def _breaking(schema: Schema, rules: Sequence[_Lookup | _Linear], piece: Partition) -> Table:
    (table,) = tasks.kept_tables(schema, piece)
    broken = (rule.broken(table) & _holding(table, rule.function) for rule in rules)
    rows = [np.flatnonzero(own)[:_MOST_FROM_A_PIECE] for own in broken]
    return table.take(np.unique(np.concatenate(rows)))


def _holding(rows: Table, function: Determined) -> NDArray[np.bool_]:
    gaps = [rows[name].missing for name in (function.variable, *function.by)]
    return np.asarray(~np.any(gaps, axis=0) & ~rows.rows_where_cut(function.variable))


def _keys(rows: Table, names: Sequence[str]) -> Integers:
    keys = np.zeros(len(rows), np.int64)
    for column in rows.select(names).columns:
        assert isinstance(column, Categorical)
        keys = keys * len(column.states) + column.codes
    return keys


def _numbers(rows: Table, function: Determined) -> Floats:
    return np.column_stack([np.asarray(rows[name]) for name in (function.variable, *function.by)])
