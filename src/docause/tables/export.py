"""Tables and listed results as files."""

import io
import re
from typing import Any

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, extension, write_atomically
from docause.base.forks import uses_polars
from docause.base.outputs import writes
from docause.tables.table import Categorical, Continuous, Table, columns_of
from docause.tables.table import Columns as Columns
from docause.tables.table import to_pandas as to_pandas
from docause.tables.table import to_polars as to_polars

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_FORMULA = re.compile(r"(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)\s*'*[=+\-@]")


@writes("path")
def write_table(table: Any, path: FilePath) -> None:
    """Write a table, or whatever `read_table` takes, as CSV, TSV or Parquet, by the extension."""
    if not isinstance(table, Table):
        from docause.tables.reading import read_table

        table = read_table(table, independent_rows=True)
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
