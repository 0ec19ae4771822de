"""Joining tables end to end, such as one for each experiment."""

from collections.abc import Sequence

import numpy as np

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.tables.states import are_numbers, ordered_states
from docause.tables.table import MISSING, Categorical, Column, Continuous, Table


def concat(tables: Sequence[Table]) -> Table:
    """All rows in order, with every column and state. A column that a table lacks is missing."""
    if len(tables) == 1:
        return tables[0]
    names = dict.fromkeys(name for table in tables for name in table.names)
    regimes = tuple(sorted({regime for table in tables for regime in table.regimes}))
    index = {regime: code for code, regime in enumerate(regimes)}
    codes = [
        np.array([index[regime] for regime in table.regimes], np.int32)[table.regime_codes]
        for table in tables
    ]
    aside = {name: reason for table in tables for name, reason in table.set_aside.items()}
    return Table(
        tuple(_joined(name, tables) for name in names),
        regimes,
        np.concatenate(codes),
        " and ".join(dict.fromkeys(table.source for table in tables)),
        tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        {name: aside[name] for name in in_order(aside) if name not in names},
        frozenset(n for n in names if all(n in own.dated for own in tables if n in own)),
    )


def _as_continuous(column: Column) -> Continuous:
    """The column's numbers. Its states, if it has any, must be numbers."""
    if isinstance(column, Continuous):
        return column
    return Continuous(column.name, np.array([*map(float, column.states), np.nan])[column.codes])


def with_states(column: Categorical, states: Sequence[str]) -> Categorical:
    """The same cells, coded by `states`, which must hold all of the column's own."""
    index = {state: code for code, state in enumerate(states)}
    codes = np.array([*(index[state] for state in column.states), MISSING], np.int16)
    return Categorical(column.name, tuple(states), codes[column.codes])


def _joined(name: str, tables: Sequence[Table]) -> Column:
    parts = [table[name] for table in tables if name in table]
    coded = [part for part in parts if isinstance(part, Categorical)]
    if len(coded) < len(parts):
        return Continuous(name, np.concatenate([_numbers(name, table) for table in tables]))
    states = coded[0].states
    if any(part.states != states for part in coded):
        states = ordered_states(state for part in coded for state in part.states)
    own = iter(coded)
    codes = [
        with_states(next(own), states).codes if name in table else np.full(len(table), MISSING)
        for table in tables
    ]
    return Categorical(name, states, np.concatenate(codes).astype(np.int16))


def _numbers(name: str, table: Table) -> np.ndarray:
    if name not in table:
        return np.full(len(table), np.nan)
    column = table[name]
    if isinstance(column, Categorical) and not are_numbers(column.states):
        text = next(state for state in column.states if not are_numbers([state]))
        raise InputError(
            f"{table.source}: column {name!r} holds {text!r}, but elsewhere it holds numbers"
        )
    return _as_continuous(column).values
