"""Tables and listed results as frames and as files."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, extension, write_atomically
from docause.base.forks import uses_polars
from docause.base.outputs import writes
from docause.tables.table import Categorical, Column, Continuous, Table

if TYPE_CHECKING:
    import polars as pl

Columns = Mapping[str, Column | Sequence[str | float | None]]
"""What a frame is made from: by name, typed columns or lists of cells."""

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_FORMULA = re.compile(r"(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)\s*'*[=+\-@]")


def columns_of(table: Table) -> Columns:
    """The columns, then `intervened`, `shifted` and `condition` if any row needs them."""
    columns: dict[str, Any] = {column.name: column for column in table.columns}
    described = {
        "intervened": [";".join(regime.cut) for regime in table.regimes],
        "shifted": [";".join(regime.shifted) for regime in table.regimes],
        "condition": [regime.condition for regime in table.regimes],
    }
    for name, labels in described.items():
        if any(labels):
            if name in table:
                raise InputError(f"the variable {name!r} has the name of a column that we need")
            cells = np.array([label or None for label in labels], object)
            columns[name] = cells[table.regime_codes].tolist()
    return columns


def to_polars(columns: Columns) -> "pl.DataFrame":
    """A Polars frame. Categories become an Enum, and a column without values holds floats."""
    import polars as pl

    def series(cells: Any) -> pl.Series:
        if isinstance(cells, Continuous):
            return pl.Series(cells.values, nan_to_null=True)
        if isinstance(cells, Categorical):
            states = pl.Series([*cells.states, None], dtype=pl.Enum(cells.states))
            return states.gather(np.where(cells.missing, len(cells.states), cells.codes))
        listed = pl.Series(cells, strict=False)
        return listed.cast(pl.Float64) if listed.dtype == pl.Null else listed

    return pl.DataFrame({name: series(cells) for name, cells in columns.items()})


def to_pandas(columns: Columns) -> Any:
    """The same frame in pandas."""
    import pandas as pd

    def series(cells: Any) -> Any:
        if isinstance(cells, Categorical):
            return pd.Categorical.from_codes(cells.codes, list(cells.states))
        is_empty = not isinstance(cells, Continuous) and all(cell is None for cell in cells)
        return np.array(cells, float) if is_empty or isinstance(cells, Continuous) else cells

    return pd.DataFrame({name: series(cells) for name, cells in columns.items()})


@writes("path")
def write_table(table: Any, path: FilePath) -> None:
    """Write a table, or whatever `read_table` takes, as CSV, TSV or Parquet, by the extension."""
    if not isinstance(table, Table):
        from docause.tables.reading import read_table

        table = read_table(table)
    write_columns(columns_of(table), path)


def write_columns(columns: Columns, path: FilePath) -> None:
    """`write_table`, for any columns."""
    if (kind := extension(path)) in PARQUET:
        write_atomically(path, _parquet(columns))
    elif kind in _SEPARATORS:
        write_atomically(path, delimited(columns, _SEPARATORS[kind]))
    else:
        raise InputError(f"{path}: a table is written as .csv, .tsv or .parquet")


@uses_polars
def _parquet(columns: Columns) -> bytes:
    to_polars(columns).write_parquet(content := io.BytesIO())
    return content.getvalue()


@uses_polars
def delimited(columns: Columns, separator: str = ",") -> str:
    """Columns as text in which no cell can be taken for a spreadsheet's formula."""

    def guarded(cells: Any) -> Any:
        if isinstance(cells, Categorical):
            return Categorical(cells.name, tuple(map(_guarded, cells.states)), cells.codes)
        if isinstance(cells, Continuous):
            return cells
        texts = {cell: _guarded(cell) for cell in dict.fromkeys(cells) if isinstance(cell, str)}
        return list(map(texts.get, cells, cells))

    safe = {_guarded(name): guarded(cells) for name, cells in columns.items()}
    return to_polars(safe).write_csv(separator=separator)


def _guarded(text: str) -> str:
    """Put `'` before text that starts like a formula. The reader takes it off again."""
    return f"'{text}" if _FORMULA.match(text) else text
