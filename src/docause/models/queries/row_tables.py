"""Rows in a source's own terms. An empty row is a question too, and is kept."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from docause.base.errors import InputError, located
from docause.base.files import FilePath
from docause.base.names import matching
from docause.models.mechanisms import state_place
from docause.models.model import Model, is_single, number
from docause.tables.states import are_numbers
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table

Kinds = Mapping[str, Sequence[str] | None]
"""Each variable's states, or None if it is continuous."""


def evidence_table(model: Model, rows: Any) -> Table:
    """Rows in the network's terms. Only a fitted variable may have a state that it lacks."""
    table = typed_rows(rows, {v: model.states.get(v) for v in model.variables}, "the evidence")
    for column in table.columns:
        own = model.mechanisms[column.name]
        if isinstance(column, Categorical) and own.counts is None:
            with located(table.source):
                state_place(column.name, model.states[column.name], column.states[-1])
    return table


def typed_rows(rows: Any, kinds: Kinds, source: str) -> Table:
    """From a table, a file, a frame, a mapping of columns or a list of mappings.

    Other columns are set aside. States that `kinds` lacks come after those that it has.
    """
    if isinstance(rows, str | PathLike):
        rows = _read(kinds, rows)
    if isinstance(rows, Table):
        with located(rows.source):
            columns = tuple(_recoded(c, kinds[c.name]) for c in rows.columns if c.name in kinds)
        aside = {name: "unknown" for name in rows.names if name not in kinds}
        return replace(rows, columns=columns, set_aside=aside)
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        cells, length = {name: [row.get(name) for row in rows] for name in names}, len(rows)
    else:
        cells = dict(rows) if isinstance(rows, Mapping) else _frame_cells(rows, source)
        length = _length(cells, source)
    cells = {matching(str(name), kinds) or str(name): own for name, own in cells.items()}
    with located(source):
        columns = tuple(_column(v, kinds[v], own) for v, own in cells.items() if v in kinds)
    aside = {name: "unknown" for name in cells if name not in kinds}
    return Table(columns, (Regime(),), np.zeros(length, np.int32), source, set_aside=aside)


def _read(kinds: Kinds, path: FilePath) -> Table:
    """The source says which columns are categories, so `NA` among numbers can be a state."""
    from docause.tables.cells import read_cells
    from docause.tables.options import TableOptions
    from docause.tables.reading import read_sources

    names = (matching(name, kinds) for name in read_cells(path).header)
    coded = [name for name in names if name is not None and kinds[name] is not None]
    return read_sources(path, TableOptions(categorical=coded), kinds)


def _length(cells: Mapping[str, Any], source: str) -> int:
    lengths = {-1 if is_single(own) or own is None else len(own) for own in cells.values()}
    if len(lengths) > 1 or -1 in lengths:
        raise InputError(f"{source}: the columns must be lists of one length")
    return max(lengths, default=0)


def _frame_cells(rows: Any, source: str) -> dict[str, list[Any]]:
    from docause.tables.frames import named_columns

    def listed(column: Any) -> list[Any]:
        if getattr(column, "hasnans", False):  # pandas has several kinds of missing value
            column = column.astype(object).where(column.notna(), None)
        return list(column)

    with located(source):
        return {name: listed(column) for name, column in named_columns(rows)}


def _recoded(column: Column, states: Sequence[str] | None) -> Column:
    if isinstance(column, Continuous):
        return column if states is None else _column(column.name, states, column.values.tolist())
    used = np.bincount(column.codes + 1, minlength=len(column.states) + 1)[1:] > 0
    shown = [state if kept else None for state, kept in zip(column.states, used, strict=True)]
    return _column(column.name, states, [*shown, None]).take(column.codes.astype(np.intp))


def _code(name: str, states: Sequence[str], cell: object) -> int | None:
    """As in any table, text may differ in case, spell a number or mark a missing value."""
    if isinstance(cell, str) and cell not in states:
        from docause.tables.missing_marks import is_missing_number

        if not (state := matching(cell, states)) and is_missing_number(cell):
            return MISSING
        cell = state or (float(cell) if are_numbers([cell]) else cell)
    with suppress(InputError):
        return state_place(name, states, cell)
    return None


def _numbers(name: str, cells: list[object]) -> dict[object, float]:
    """Dates, percentages and the like are read as they are in any table."""
    try:
        return {cell: number(name, cell) for cell in cells}
    except InputError:
        from docause.tables.options import TableOptions
        from docause.tables.reading import read_sources

        with suppress(InputError):
            rows = {name: cells, f"not {name}": [0.5] * len(cells)}  # so that no row is empty
            column = read_sources(rows, TableOptions(continuous=[name]))[name]
            if isinstance(column, Continuous) and len(column) == len(cells):
                return dict(zip(cells, column.values.tolist(), strict=True))
        raise


def _column(name: str, states: Sequence[str] | None, cells: Sequence[object]) -> Column:
    """None and NaN are missing cells."""
    try:
        filled = [cell for cell in dict.fromkeys(cells) if cell not in (None, "") and cell == cell]
    except TypeError:
        raise InputError(f"a row's evidence on {name!r} must be one value or None") from None
    if states is None:
        values = _numbers(name, filled)
        return Continuous(name, np.array([values.get(cell, math.nan) for cell in cells]))
    codes = {cell: _code(name, states, cell) for cell in filled}
    new = [cell for cell, code in codes.items() if code is None]
    if len(states) + len(new) > np.iinfo(np.int16).max:
        raise InputError(f"{name!r} is categorical, but has {len(new):,} values that are no state")
    codes |= {cell: len(states) + place for place, cell in enumerate(new)}
    coded = np.array([codes.get(cell, MISSING) for cell in cells], np.int16)
    return Categorical(name, (*states, *map(str, new)), coded)
