"""Parquet data sets: one file, or a folder of parts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, existing_file, extension, read_bytes
from docause.base.forks import uses_polars
from docause.base.outputs import outputs_within
from docause.tables.frames import frame_cells
from docause.tables.raw import Cells, check_size

_PANDAS_INDEX = ("__index_level_0__", "__null_dask_index__")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPart:
    """One file, and the columns that its folders' names give it, as in `year=2020/`."""

    path: str
    constants: tuple[tuple[str, str], ...] = ()

    def shape(self) -> tuple[int, list[str]]:
        """The number of rows and the columns' names, from the file's footer alone."""
        with self._reading() as frame:
            return frame.select(pl.len()).collect().item(), frame.collect_schema().names()

    def read(self, start: int = 0, rows: int | None = None) -> pl.DataFrame:
        """Some rows, or all."""
        with self._reading() as frame:
            return frame.slice(start, rows).collect()

    @contextmanager
    def _reading(self) -> Iterator[pl.LazyFrame]:
        file = existing_file(self.path)
        stored = read_bytes(file) if file.suffix.lower() == ".gz" else file
        try:
            frame = pl.scan_parquet(stored, glob=False, hive_partitioning=False)
            constants = [pl.lit(value).alias(name) for name, value in self.constants]
            yield frame.drop(_PANDAS_INDEX, strict=False).with_columns(constants)
        except pl.exceptions.PanicException:  # whose text speaks only of Polars' insides
            raise InputError(f"{self.path}: not a whole Parquet file; it is damaged") from None
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"{self.path}: not a whole Parquet file ({error})") from None


def find_parts(path: FilePath) -> list[ParquetPart]:
    """A file itself, or the Parquet files in a folder and below it that aren't hidden."""
    if not Path(path).is_dir():
        return [ParquetPart(os.fspath(path))]
    for output in outputs_within(path):
        if extension(output) in PARQUET:
            raise InputError(
                f"{output}: would be read as a part of the input {path}; choose a place outside it"
            )
    parts = []
    for file in sorted(Path(path).rglob("*")):
        steps = file.relative_to(path).parts
        hidden = any(step.startswith((".", "_")) and "=" not in step for step in steps)
        if extension(file) in PARQUET and not hidden and not file.is_dir():
            parts.append(
                ParquetPart(str(file), tuple(_constant(s) for s in steps[:-1] if "=" in s))
            )
    if not parts:
        raise InputError(f"{path}: the folder holds no Parquet file that is not hidden")
    return parts


@uses_polars
def parquet_cells(path: FilePath) -> Cells:
    """All rows. A column that a part lacks is missing there."""
    parts = find_parts(path)
    shapes = [part.shape() for part in parts]
    names = {name for _, own in shapes for name in own}
    check_size(str(path), len(names), sum(rows for rows, _ in shapes))
    return frame_cells(_joined([part.read() for part in parts], path), str(path))


def _joined(frames: list[pl.DataFrame], path: FilePath) -> pl.DataFrame:
    if len(frames) == 1:
        return frames[0]
    loose = [frame.with_columns(pl.col(pl.Enum).cast(pl.Categorical)) for frame in frames]
    try:
        return pl.concat(loose, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: the parts give a column different types ({error})") from None


def _constant(folder: str) -> tuple[str, str]:
    name, _, value = folder.partition("=")
    return unquote(name), "" if value == _HIVE_NULL else unquote(value)
