"""A table with a row for each reading, as time-series databases and pandas' `melt` give it."""

from dataclasses import replace

import numpy as np

from docause.tables.clocks import is_clock
from docause.tables.raw import check_size
from docause.tables.repeats import are_distinct, row_keys
from docause.tables.table import Categorical, Continuous, Table

_VALUES = ("value", "_value")
_NAMES = ("metric", "metric_name", "__name__", "_field", "series", "variable")


def widened(table: Table) -> Table:
    """With a column for each metric, if the other columns give each of its readings a time."""
    values, names = (
        next((own for own in table.columns if own.name.lower() in spelled), None)
        for spelled in (_VALUES, _NAMES)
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
