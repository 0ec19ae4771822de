"""Between Arrow's arrays and NumPy's, through their buffers.

PyArrow's own conversions import pandas wherever it is installed, which takes longer than reading
most files. For the same reason no Python value is passed to a compute function.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = Any
Texts: TypeAlias = Any
"""An array of `large_string` without nulls."""


def texts_of(cells: Sequence[str]) -> Texts:
    """These cells as an array."""
    encoded = [cell.encode(errors="replace") for cell in cells]
    return from_bytes(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int64))


def from_bytes(content: bytes, starts: NDArray[np.int64]) -> Texts:
    """The cells that lie between these places."""
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_string(), len(starts) - 1, buffers)


def bytes_of(cells: Texts) -> tuple[bytes, NDArray[np.int64]]:
    """The cells end to end, and where each starts and the last one ends."""
    _, places, content = cells.buffers()
    starts = np.frombuffer(places, np.int64, len(cells) + 1, 8 * cells.offset)
    return content[starts[0] : starts[-1]].to_pybytes(), starts - starts[0]


def in_one_chunk(array: Array) -> Array:
    """A plain array, which is copied only if it has several chunks."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def taken(array: Array, places: NDArray[np.integer]) -> Array:
    """The cells at these places."""
    return taker(places)(array)


def taker(places: NDArray[np.integer]) -> Callable[[Array], Array]:
    """What takes the cells at these places from any array. A run of them is not copied."""
    if len(places) and (np.diff(places) == 1).all():
        return methodcaller("slice", places[0], len(places))
    return methodcaller("take", _integers(places))


def _integers(values: NDArray[np.integer]) -> Array:
    buffers = [None, pa.py_buffer(values.astype(np.int64))]
    return pa.Array.from_buffers(pa.int64(), len(values), buffers)


def range_indices(schema: Any, rows: int) -> dict[str, range]:
    """A named pandas index of evenly spaced numbers, which only the schema's metadata holds."""
    with suppress(LookupError, TypeError, ValueError):
        listed = [one for one in schema.pandas_metadata["index_columns"] if isinstance(one, dict)]
        return {
            str(one["name"]): steps
            for one in listed
            if one["name"] is not None and str(one["name"]) not in schema.names
            if len(steps := range(one["start"], one["stop"], one["step"])) == rows
        }
    return {}


def table_columns(table: Any, indices: Mapping[str, range]) -> list[tuple[str, Array]]:
    """The named columns. pandas' periods are bare numbers to Arrow until pandas is imported."""
    found = [(name, _integers(np.arange(s.start, s.stop, s.step))) for name, s in indices.items()]
    for field, cells in zip(table.schema, table.columns, strict=True):
        if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
            cells = pa.opaque(field.type, "period", "pandas").wrap_array(cells)
        found.append((field.name, cells))
    return found


def values_of(array: Array) -> NDArray[Any]:
    """The numbers or truth values, with anything in the place of a null."""
    if pa.types.is_boolean(kind := array.type):
        return _bits(array.buffers()[1], array)
    letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    stored = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    start, size = array.offset * kind.byte_width, len(array) * kind.byte_width
    return stored[start : start + size].view(f"{letter}{kind.byte_width}")


def nulls_of(array: Array) -> NDArray[np.bool_]:
    """For each cell, whether it is null."""
    return ~_bits(array.buffers()[0], array) if array.null_count else np.zeros(len(array), bool)


def _bits(buffer: Any, array: Array) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(buffer or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)
