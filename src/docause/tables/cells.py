"""The cells of any source: text, a workbook, another program's file, or a frame."""

import os
from typing import Any

from docause.base.files import PARQUET, extension, holds_parquet, read_text
from docause.tables.files.anndata import anndata_cells
from docause.tables.files.labelled import READERS, labelled_cells
from docause.tables.frames import frame_cells
from docause.tables.raw import Cells

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FEATHER = (".feather", ".arrow", ".ipc")


def read_cells(source: Any, *, encoding: str = "utf-8", sheet: str | None = None) -> Cells:
    """The header and the untyped cells of a file or a frame."""
    if isinstance(source, Cells):
        return source
    if not isinstance(source, str | os.PathLike):
        return frame_cells(source)
    kind = extension(source)
    if kind in PARQUET + FEATHER or holds_parquet(source):
        from docause.tables.files.parquet import feather_cells, parquet_cells

        return feather_cells(source) if kind in FEATHER else parquet_cells(source)
    if kind in WORKBOOKS:
        from docause.tables.files.sheets import sheet_cells

        return sheet_cells(source, sheet)
    if kind in READERS:
        return labelled_cells(source, encoding)
    if kind == ".h5ad":
        return anndata_cells(source)
    from docause.tables.files.delimited import text_cells

    spaces = kind != ".csv"
    return text_cells(read_text(source, encoding), str(source), spaces_may_separate=spaces)
