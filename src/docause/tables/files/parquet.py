"""Parquet data sets, as one file or a folder of parts, and Feather files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from urllib.parse import unquote

import polars as pl

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, existing_file, extension, read_bytes
from docause.base.forks import free_after_fork, uses_polars
from docause.base.outputs import outputs_within
from docause.tables.frames import UNNAMED_INDEX, frame_cells
from docause.tables.raw import Cells, check_size

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_holding_errors = Lock()
free_after_fork(_holding_errors)


@dataclass(frozen=True)
class ParquetPart:
    """One file, and the columns that its folders' names give it, as in `year=2020/`."""

    path: str
    constants: tuple[tuple[str, str], ...] = ()

    def shape(self) -> tuple[int, list[str]]:
        """The number of rows and the columns' names, from the file's footer alone."""
        with _without_panic_text(), self._reading() as frame:
            return frame.select(pl.len()).collect().item(), frame.collect_schema().names()

    def read(self, start: int = 0, rows: int | None = None) -> pl.DataFrame:
        """Some rows, or all."""
        with self._reading() as frame:
            return frame.slice(start, rows).collect()

    @contextmanager
    def _reading(self) -> Iterator[pl.LazyFrame]:
        file = existing_file(self.path)
        stored = read_bytes(file) if file.suffix.lower() == ".gz" else file
        with _whole(self.path, "Parquet"):
            frame = pl.scan_parquet(stored, glob=False, hive_partitioning=False)
            constants = [pl.lit(value).alias(name) for name, value in self.constants]
            yield frame.drop(pl.selectors.matches(UNNAMED_INDEX)).with_columns(constants)


@contextmanager
def _whole(path: FilePath, form: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PanicException:  # whose text speaks only of Polars' insides
        raise InputError(f"{path}: not a whole {form} file; it is damaged") from None
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a whole {form} file ({cause})") from None


@contextmanager
def _without_panic_text() -> Iterator[None]:
    """Polars prints a report before it raises. Hold standard error back, and drop it on a fault."""
    with _holding_errors, ExitStack() as stack:
        try:
            real = stack.enter_context(os.fdopen(os.dup(2), "wb"))
            held = stack.enter_context(TemporaryFile())
        except OSError:  # a read-only machine, or no standard error
            yield
            return
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
        held.seek(0)
        real.write(held.read())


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
    with _without_panic_text(), _whole(path, "Parquet"):
        return frame_cells(_joined([part.read() for part in parts], path), str(path))


@uses_polars
def feather_cells(path: FilePath) -> Cells:
    """The rows of a file in Arrow's own format, which Feather is from version 2 on."""
    if (content := read_bytes(path)).startswith(b"FEA1"):
        raise InputError(f"{path}: is in version 1 of Feather; save it again as version 2")
    with _without_panic_text(), _whole(path, "Feather"):
        frame = pl.scan_ipc(content)
        check_size(str(path), len(frame.collect_schema()), frame.select(pl.len()).collect().item())
        return frame_cells(frame, str(path))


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
