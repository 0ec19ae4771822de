"""Rows of evidence in the network's own terms. An empty row is a question too, and is kept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from docause.base.errors import InputError, located
from docause.base.files import FilePath
from docause.base.names import matching
from docause.models.mechanisms import CategoricalMechanism, Mechanism
from docause.models.model import Model, is_single, number
from docause.tables.states import are_numbers
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table


def evidence_table(model: Model, rows: Any) -> Table:
    """From a table, a file, a frame, a mapping of columns or a list of mappings."""
    if isinstance(rows, str | PathLike):
        rows = _read(model, rows)
    if isinstance(rows, Table):
        with located(rows.source):
            columns = tuple(_recoded(model.mechanism(c.name), c) for c in rows.columns)
        return replace(rows, columns=columns)
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        cells, length = {name: [row.get(name) for row in rows] for name in names}, len(rows)
    else:
        cells = dict(rows) if isinstance(rows, Mapping) else _frame_cells(rows)
        length = _length(cells)
    columns = tuple(_column(model.mechanism(str(name)), own) for name, own in cells.items())
    return Table(columns, (Regime(),), np.zeros(length, np.int32), "the evidence")


def _read(model: Model, path: FilePath) -> Table:
    """The network says which columns are categories, so `NA` among numbers can be a state."""
    from docause.tables.cells import read_cells
    from docause.tables.options import TableOptions
    from docause.tables.reading import read_sources

    names = (matching(name, model.variables) for name in read_cells(path).header)
    coded = [name for name in names if name is not None and name in model.states]
    return read_sources(path, TableOptions(categorical=coded), model.variables)


def _length(cells: Mapping[str, Any]) -> int:
    lengths = {-1 if is_single(own) or own is None else len(own) for own in cells.values()}
    if len(lengths) > 1 or -1 in lengths:
        raise InputError("columns of evidence must be lists of one length")
    return max(lengths, default=0)


def _frame_cells(rows: Any) -> dict[str, list[Any]]:
    from docause.tables.frames import named_columns

    def listed(column: Any) -> list[Any]:
        if hasattr(column, "notna"):  # pandas has several kinds of missing value
            column = column.astype(object).where(column.notna(), None)
        return list(column)

    with located("the evidence"):
        return {name: listed(column) for name, column in named_columns(rows)}


def _recoded(own: Mechanism, column: Column) -> Column:
    if isinstance(column, Continuous):
        return (
            _column(own, column.values.tolist())
            if isinstance(own, CategoricalMechanism)
            else column
        )
    used = np.bincount(column.codes + 1, minlength=len(column.states) + 1)[1:] > 0
    states = [state if shown else None for state, shown in zip(column.states, used, strict=True)]
    return _column(own, [*states, None]).take(column.codes.astype(np.intp))


def _code(own: CategoricalMechanism, cell: object) -> int:
    """As in any table, text may differ in case, spell a number or mark a missing value."""
    if not isinstance(cell, str) or cell in own.states:
        return own.index(cell)
    from docause.tables.missing_marks import is_missing_number

    if state := matching(cell, own.states):
        return own.index(state)
    if is_missing_number(cell):
        return MISSING
    return own.index(float(cell) if are_numbers([cell]) else cell)


def _column(own: Mechanism, cells: Sequence[object]) -> Column:
    """None and NaN are missing cells."""
    try:
        filled = [cell for cell in dict.fromkeys(cells) if cell not in (None, "") and cell == cell]
    except TypeError:
        raise InputError(
            f"a row's evidence on {own.variable!r} must be one value or None"
        ) from None
    if not isinstance(own, CategoricalMechanism):
        values = {cell: number(own.variable, cell) for cell in filled}
        return Continuous(own.variable, np.array([values.get(cell, math.nan) for cell in cells]))
    codes = {cell: _code(own, cell) for cell in filled}
    return Categorical(
        own.variable, own.states, np.array([codes.get(c, MISSING) for c in cells], np.int16)
    )
