"""A table with a row for each reading, as time-series databases give it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from docause.tables.clocks import is_clock
from docause.tables.raw import Cells, as_text, check_size
from docause.tables.repeats import are_distinct, row_keys
from docause.tables.table import Categorical, Continuous, Table

_VALUES = ("value", "_value")
_NAMES = ("metric", "metric_name", "__name__", "_field")
"""In order of precedence. A `series` or a `variable` may as well be the arm of a trial."""


def metric_names(cells: Cells) -> Collection[str]:
    """The columns that widening may add."""
    name = _called(_NAMES, cells.header)
    return as_text(cells.columns[cells.header.index(name)]).labels if name else ()


def _called(spellings: Iterable[str], names: Collection[str]) -> str | None:
    return next((name for own in spellings for name in names if name.lower() == own), None)


def widened(table: Table, but: Collection[str | None]) -> Table:
    """With a column for each metric, if the other columns give each of its readings a time."""
    values, names = (
        table[name] if (name := _called(spellings, table.names)) and name not in but else None
        for spellings in (_VALUES, _NAMES)
    )
    if not isinstance(values, Continuous) or not isinstance(names, Categorical):
        return table
    keys = table.select(name for name in table.names if name not in (values.name, names.name))
    timed = any(is_clock(keys, name) for name in keys.names)
    if not timed or names.missing.any() or not set(names.states).isdisjoint(keys.names):
        return table
    _, firsts, places = np.unique(row_keys(keys), return_index=True, return_inverse=True)
    if 1.5 * len(firsts) > len(table) or not are_distinct(places * len(names.states) + names.codes):
        return table
    check_size(table.source, len(names.states), len(firsts))
    cells, order = np.full((len(names.states), len(firsts)), np.nan), np.argsort(firsts)
    cells[names.codes, places] = values.values
    rows, metrics = keys.take(firsts[order]), map(Continuous, names.states, cells[:, order])
    note = f"each {names.name!r} became a column, which holds its {values.name!r}"
    columns = (*rows.columns, *(own for own in metrics if not own.missing.all()))
    return replace(rows, columns=columns, notes=(*table.notes, note))
