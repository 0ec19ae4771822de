"""Parquet data sets, as one file or a folder of parts, and Feather files."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from docause.base.errors import InputError
from docause.base.files import PARQUET, FilePath, existing_file, extension, read_bytes
from docause.base.outputs import outputs_within
from docause.tables.arrow import Array, range_indices, table_columns, taken, texts_of
from docause.tables.frames import UNNAMED_INDEX, frame_cells
from docause.tables.raw import Cells, check_size

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ROWS_AT_ONCE = 1 << 16

Arrays = dict[str, Array]
"""Columns by name."""


@dataclass(frozen=True)
class ParquetPart:
    """One file, and the columns that its folders' names give it, as in `year=2020/`."""

    path: str
    constants: tuple[tuple[str, str], ...] = ()

    def shape(self) -> tuple[int, list[str]]:
        """The number of rows and the columns' names, from the file's footer alone."""
        with self._reading() as file:
            return file.metadata.num_rows, list(self._names(file))

    def read(self, start: int, rows: int, but: Collection[int] = ()) -> Arrays:
        """Some rows, without the columns at these places among the names."""
        with self._reading() as file:
            names = [name for at, name in enumerate(self._names(file)) if at not in but]
            ranges = range_indices(file.schema_arrow, file.metadata.num_rows)
            stored = [name for name in names if name not in dict(self.constants) | ranges]
            table = _rows_of(file, stored, start, rows)
            if stored and table.num_rows != rows:
                raise InputError(f"{self.path}: not a whole Parquet file (it lacks some rows)")
            found = dict(table_columns(table, {n: own[start:][:rows] for n, own in ranges.items()}))
        for name, value in self.constants:
            found[name] = taken(texts_of([value]), np.zeros(rows, np.intp))
        return {name: found[name] for name in names}

    def _names(self, file: Any) -> dict[str, None]:
        stored = [name for name in file.schema_arrow.names if not re.match(UNNAMED_INDEX, name)]
        if len(set(stored)) < len(stored):
            raise InputError(f"{self.path}: a column's name is repeated")
        ranges = range_indices(file.schema_arrow, file.metadata.num_rows)
        return dict.fromkeys([*ranges, *stored, *dict(self.constants)])

    @contextmanager
    def _reading(self) -> Iterator[Any]:
        path = existing_file(self.path)
        with (
            _whole(self.path, "Parquet"),
            pa.BufferReader(read_bytes(path))
            if path.suffix.lower() == ".gz"
            else pa.OSFile(str(path)) as stored,
        ):
            yield pyarrow.parquet.ParquetFile(stored, buffer_size=1 << 16, pre_buffer=False)


def _rows_of(file: Any, names: list[str], start: int, rows: int) -> Any:
    """Only the row groups that hold these rows are decoded, and only up to the last of them."""
    sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
    groups, batches = np.flatnonzero(np.cumsum(sizes) > start).tolist(), []
    start -= sum(sizes[: groups[0]]) if groups else 0
    for batch in file.iter_batches(_ROWS_AT_ONCE, groups, names, use_threads=False):
        if start < batch.num_rows:
            batches.append(batch.slice(max(start, 0), rows + min(start, 0)))
            batches[-1].validate(full=True)
        if (start := start - batch.num_rows) <= -rows:
            break
    return pa.Table.from_batches(batches, None if batches else file.schema_arrow)


@contextmanager
def _whole(path: FilePath, form: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a whole {form} file ({cause})") from None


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


def parquet_cells(path: FilePath) -> Cells:
    """All rows. A column that a part lacks is missing there."""
    parts = find_parts(path)
    shapes = [part.shape() for part in parts]
    names = {name for _, own in shapes for name in own}
    check_size(str(path), len(names), sum(rows for rows, _ in shapes))
    read = [part.read(0, rows) for part, (rows, _) in zip(parts, shapes, strict=True)]
    return frame_cells(joined(read, path), str(path))


def feather_cells(path: FilePath) -> Cells:
    """The rows of a file in Arrow's own format, which Feather is from version 2 on."""
    if (content := read_bytes(path)).startswith(b"FEA1"):
        raise InputError(f"{path}: is in version 1 of Feather; save it again as version 2")
    with _whole(path, "Feather"):
        file = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(use_threads=False))
        check_size(str(path), len(file.schema), _rows_in(file))
        (table := file.read_all()).validate(full=True)
        return frame_cells(table, str(path))


def _rows_in(file: Any) -> int:
    return sum(file.get_batch(at).num_rows for at in range(file.num_record_batches))


def joined(parts: Sequence[Mapping[str, Array]], source: FilePath) -> Arrays:
    """The rows of all parts. A column whose types differ is widened, if need be to text."""
    sizes, found = [len(next(iter(part.values()), ())) for part in parts], {}
    for name in dict.fromkeys(name for part in parts for name in part):
        own = [
            part[name] if name in part else pa.nulls(size)
            for part, size in zip(parts, sizes, strict=True)
        ]
        try:
            kind = _widest({cells.type for cells in own} - {pa.null()})
            cast = [cells if cells.type == kind else _cast(cells, kind) for cells in own]
        except pa.ArrowException as error:
            fault = f"the parts give the column {name!r} different types ({error})"
            raise InputError(f"{source}: {fault}") from None
        chunks = [chunk for cells in cast for chunk in getattr(cells, "chunks", [cells])]
        found[name] = pa.chunked_array(chunks, kind)
    return found


def _widest(kinds: set[Any]) -> Any:
    if len(kinds) > 1 and all(map(pa.types.is_dictionary, kinds)):
        return pa.dictionary(pa.int32(), pa.large_string())
    try:
        schemas = [pa.schema([("", kind)]) for kind in (*kinds, pa.null())]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        return pa.large_string()


def _cast(cells: Array, kind: Any) -> Array:
    return cells.cast(kind, safe=not pa.types.is_floating(kind))


def _constant(folder: str) -> tuple[str, str]:
    name, _, value = folder.partition("=")
    return unquote(name), "" if value == _HIVE_NULL else unquote(value)
