"""Stata's, SPSS's and SAS's files with their value labels, through ReadStat."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from docause.base.errors import InputError, located, optional_library
from docause.base.files import FilePath, extension, read_bytes
from docause.tables.frames import frame_cells
from docause.tables.numbers import number_text
from docause.tables.raw import Cells, Labelled, RawColumn, as_text, check_size, tidied

READERS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


def labelled_cells(path: FilePath, encoding: str) -> Cells:
    """The columns, in which every code that the file declares missing is missing."""
    program, reader = READERS[extension(path)]
    content = read_bytes(path)
    with located(path):
        library = optional_library("pyreadstat", "formats", f"a file of {program}")
    # These files state their encoding, so the option is only for one that is wrong about it.
    stated = {} if encoding == "utf-8" or reader == "read_por" else {"encoding": encoding}

    def read(function: str, file: FilePath, content: bytes, **options: bool) -> Any:
        try:
            given = io.BytesIO(content)
            return getattr(library, function)(given, output_format="dict", **stated, **options)
        except (library.ReadstatError, library.PyreadstatError, ValueError, OverflowError) as error:
            raise InputError(f"{file}: not a whole file of {program} ({error})") from None

    _, about = read(reader, path, content, metadataonly=True)
    check_size(str(path), about.number_columns, about.number_rows or 0)
    columns, about = read(reader, path, content)
    for name, own in columns.items():  # as short floats again, so that 0.1 stays the state 0.1
        is_short = about.readstat_variable_types[name] == "float"
        if is_short and all(cell is None or isinstance(cell, float) for cell in own):
            columns[name] = np.array(own, np.float32)
    labels = about.variable_value_labels
    if program == "SAS" and (catalogue := _catalogue(Path(path))):
        formats = read("read_sas7bcat", catalogue, read_bytes(catalogue))[1].value_labels
        labels = {  # a column states its format with a width, as in SEX6.
            name: formats.get(own.rstrip("0123456789."), {})
            for name, own in about.variable_to_label.items()
        }
    cells, notes = frame_cells(columns, str(path)), list[str]()
    labelled = tuple(
        _with_labels(name, raw, labels[name], notes) if labels.get(name) else raw
        for name, raw in zip(cells.header, cells.columns, strict=True)
    )
    return replace(cells, columns=labelled, notes=tuple(notes))


def _catalogue(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    beside = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, beside), None)


def _with_labels(
    name: str, raw: RawColumn, labels: Mapping[Any, str], notes: list[str]
) -> RawColumn:
    """Labels become the states if every value has its own. Else the values stay, as on a scale."""
    spelled = {
        code if isinstance(code, str) else number_text(code): label
        for code, label in zip(labels, tidied(labels.values()), strict=True)
    }
    text = as_text(raw)
    codes = set(text.labels) - {""}
    if len({spelled[code] for code in codes if spelled.get(code)}) == len(codes):
        numbers = np.unique(raw).astype(np.float64) if isinstance(raw, np.ndarray) else None
        states = [code and spelled[code] for code in text.labels]
        return Labelled(states, text.codes, declared=True, numbers=numbers)
    if named := [f"{code} ({label})" for code, label in spelled.items() if code in codes]:
        notes.append(
            f"kept the values of {name!r}, since not each has its own label; if any of "
            f"{', '.join(named[:5])} marks a missing value, say so with --missing"
        )
    return raw
