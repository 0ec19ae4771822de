"""Cells from what is already in memory: frames, arrays, and dictionaries of columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from docause.base.errors import InputError, located
from docause.base.names import as_names
from docause.tables.raw import (
    INDEX_NOTE,
    SAVED_INDEX,
    Cells,
    Labelled,
    Numerals,
    RawColumn,
    check_size,
    tidied,
)

UNNAMED_INDEX = r"^(?:__index_level_\d+__|__null_dask_index__)$"
"""What Arrow and Dask call an index without a name."""

_DAY = np.timedelta64(1, "D")
_LARGEST_EXACT = 1 << 53
_NESTED = {list: "lists", tuple: "lists", set: "lists", np.ndarray: "lists", dict: "records"}


def frame_cells(frame: Any, source: str = "the frame") -> Cells:
    """The columns of a frame. A pandas index is one of them only if it has a name."""
    named = [one for one in named_columns(frame) if not re.match(UNNAMED_INDEX, str(one[0]))]
    if hasattr(frame, "iloc"):
        taken = {None, SAVED_INDEX, *(name for name, _ in named)}
        levels = ((name, at) for at, name in enumerate(frame.index.names) if name not in taken)
        named = [*((name, frame.index.get_level_values(at)) for name, at in levels), *named]
    indexed = len(named) > 1 and named[0][0] == SAVED_INDEX and _all_differ(named[0][1])
    named = named[indexed:]
    rows = len(named[0][1]) if named else 0
    check_size(source, len(named), rows)
    header = tuple(tidied(str(name) for name, _ in named))
    columns = []
    for place, (name, (_, values)) in enumerate(zip(header, named, strict=True), start=1):
        with located(f"{source}, column {name or place!r}"):
            if not name:
                raise InputError("has no name")
            if len(values) != rows:
                raise InputError(f"has {len(values)} rows, but the first column has {rows}")
            columns.append(_raw(values))
    notes = (INDEX_NOTE,) * indexed
    return Cells(source, header, tuple(columns), np.arange(1, rows + 1), "row", notes=notes)


def is_records(rows: Any) -> bool:
    """Whether this is a list with a mapping of cells for each row, and not a list of tables."""
    if not isinstance(rows, list | tuple) or not all(isinstance(row, Mapping) for row in rows):
        return False
    return bool(rows) and not any(map(_is_column, rows[0].values()))


def named_columns(frame: Any) -> Iterable[tuple[Any, Any]]:
    """Each column of any kind of frame, with its label."""
    if is_records(frame):
        names = dict.fromkeys(name for row in frame for name in row)
        return [(name, [row.get(name) for row in frame]) for name in names]
    if isinstance(frame, Mapping):
        if all(map(_is_column, frame.values())):
            return frame.items()
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return list(frame.items())
    elif isinstance(frame, np.ndarray):
        return array_columns(frame).items()
    elif hasattr(frame, "obs") and hasattr(frame, "to_df"):  # AnnData
        return [*frame.to_df().items(), *frame.obs.items()]
    elif _is_polars(frame) and hasattr(frame, "collect"):
        return named_columns(frame.collect())
    elif _is_polars(frame) and hasattr(frame, "to_dict"):
        return list(frame.to_dict().items())
    elif hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        import pyarrow as pa

        from docause.tables.arrow import range_indices, table_columns

        table = pa.RecordBatchReader.from_stream(frame).read_all()
        return table_columns(table, range_indices(table.schema, table.num_rows))
    raise InputError(
        f"can't read a table from this {type(frame).__name__}; give a path, a pandas or Polars "
        "frame, an array, or a dictionary with a list for each column"
    )


def array_columns(array: Any, names: Sequence[object] | None = None) -> dict[str, Any]:
    """The columns of an array with a row for each case, or the fields of a structured one."""
    if not isinstance(array, np.ndarray):
        raise InputError(f"names are for an array's columns, not for a {type(array).__name__}")
    if array.ndim != (1 if array.dtype.names else 2):
        raise InputError(f"an array needs rows and columns, but this has the shape {array.shape}")
    array = np.asarray(array) if isinstance(array, np.matrix) else array
    fields = array.dtype.names
    columns = [array[name] for name in fields] if fields else list(array.T)
    labels = as_names(fields or range(len(columns)) if names is None else names)
    if not len(columns) == len(labels) == len(set(labels)):
        raise InputError(f"the array needs {len(columns)} different names, one for each column")
    return dict(zip(labels, columns, strict=True))


def _is_polars(thing: object) -> bool:
    """Told without importing Polars, which takes longer than reading most files."""
    return _is_of_polars(type(thing))  # type: ignore[arg-type]


@cache
def _is_of_polars(kind: type) -> bool:
    return any(own.__module__.startswith("polars.") for own in kind.__mro__)


def _is_arrow(thing: object) -> bool:
    return type(thing).__module__.startswith("pyarrow.")


def _all_differ(values: Any) -> bool:
    return len(set(values.to_pylist() if _is_arrow(values) else values)) == len(values)


def _is_column(values: Any) -> bool:
    is_known = isinstance(values, list | tuple | Labelled) or _is_polars(values)
    return is_known or _is_arrow(values) or np.ndim(values) == 1


def _raw(values: Any) -> RawColumn:
    if isinstance(values, Labelled):
        return values
    if _is_polars(values):
        if str(values.dtype) == "Object":
            return Labelled.unusable(len(values), "objects")
        values = values.to_list() if "Int128" in str(values.dtype) else values.to_arrow()
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "storage", "") == "pyarrow" and dtype.type is str:  # type: ignore[union-attr]
        values = getattr(values, "array", values).__arrow_array__()
    if _is_arrow(values):
        return _from_arrow(values)
    if isinstance(values, np.ma.MaskedArray):
        values, dtype = values.tolist(), None
    kind = getattr(dtype, "kind", "O")
    if kind == "m":
        return np.asarray(np.asarray(values) / _DAY)
    if kind in "iuf":
        plain = getattr(dtype, "numpy_dtype", None)  # pandas' nullable numbers have one
        if plain is not None and values.isna().any():
            if kind != "f":
                return _whole(values.to_numpy(plain, na_value=0), np.asarray(values.isna()))
            return _widened(values.to_numpy(plain, na_value=np.nan))
        array = values.to_numpy(plain) if hasattr(values, "to_numpy") else np.asarray(values)
        return (_widened if kind == "f" else _whole)(array)
    if content := _unusable_content(values, kind):
        return Labelled.unusable(len(values), content)
    if not hasattr(values, "factorize"):
        cells = [None if _is_missing(value) else value for value in values]
        return Labelled.of(_texts(cells)) if (found := _numbers(cells)) is None else found
    declared = str(dtype) == "category"
    codes, kinds = (values.array.codes, values.dtype.categories) if declared else values.factorize()
    cells, codes = [None, *kinds.tolist()], codes.astype(np.intp) + 1  # a missing cell's was -1
    if declared or (found := _numbers(cells)) is None:
        return Labelled(tidied(_texts(cells)), codes, declared)
    return np.asarray(found[codes])


def _whole(whole: np.ndarray, absent: np.ndarray | None = None) -> RawColumn:
    """Whole numbers, which become floats if some are absent."""
    values = whole if absent is None else np.where(absent, np.nan, whole)
    return _exact(values, whole) if _are_long(values) else values


def _are_long(values: np.ndarray) -> bool:
    ends = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    return max(abs(float(end)) for end in ends) >= _LARGEST_EXACT


def _exact(values: np.ndarray, exact: np.ndarray) -> RawColumn:
    """Numbers too long for a float keep their text, and are codes if floats would merge some."""
    floats = values.astype(np.float64)
    seen = floats == floats

    def text() -> Labelled:
        return Labelled.of(np.where(seen, exact.astype(str), "").tolist())

    merged = len(np.unique(floats[seen])) < len(np.unique(exact[seen]))
    return text() if merged else Numerals(floats, None, False, [], text)


def _unusable_content(values: Any, kind: str) -> str | None:
    """What the cells are, if some are neither numbers nor categories."""
    if kind == "c":
        return "complex numbers"
    if kind != "O" or str(getattr(values, "dtype", "")).startswith(("str", "category")):
        return None
    kinds = set(map(type, values))
    if complex in kinds:
        return "complex numbers"
    return next((_NESTED[own] for own in _NESTED if any(issubclass(k, own) for k in kinds)), None)


def _is_missing(value: Any) -> bool:
    same = value == value  # pandas' NA answers with itself
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _numbers(cells: Sequence[Any]) -> np.ndarray | None:
    """The cells if all are numbers that a float holds. As text, 1.234 could be misread."""
    cells = [cell / timedelta(days=1) if isinstance(cell, timedelta) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if bool in kinds or not all(issubclass(kind, Real) for kind in kinds):
        return None
    if any(isinstance(cell, int) and abs(cell) > _LARGEST_EXACT for cell in cells):
        return None
    return _widened(np.array(cells, np.float32 if kinds == {np.float32} else np.float64))


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells]


def _from_arrow(array: Any) -> RawColumn:
    import pyarrow as pa

    from docause.tables.arrow import in_one_chunk, nulls_of, values_of

    types, kind = pa.types, array.type
    if isinstance(kind, pa.BaseExtensionType):  # such as pandas' periods
        name = getattr(kind, "type_name", kind.extension_name)
        return Labelled.unusable(len(array), f"{name.rpartition('.')[2]}s")
    if types.is_nested(kind) or "binary" in str(kind):
        content = "records" if types.is_struct(kind) else "lists"
        return Labelled.unusable(len(array), content if types.is_nested(kind) else "bytes")
    if array.null_count == len(array):
        return Labelled([""], np.zeros(len(array), np.int8))
    array = in_one_chunk(array)
    absent = nulls_of(array)
    if types.is_duration(kind):
        return np.where(absent, np.nan, values_of(array).view(f"m8[{kind.unit}]") / _DAY)
    if types.is_integer(kind):
        return _whole(values_of(array), absent if array.null_count else None)
    if types.is_floating(kind):
        values = values_of(array)
        return _widened(np.where(absent, np.nan, values) if array.null_count else values)
    if types.is_decimal(kind):
        text = array.cast(pa.large_string())
        values = np.where(absent, np.nan, values_of(text.cast(pa.float64())))
        return _exact(values, np.array(_texts(text.to_pylist()))) if _are_long(values) else values
    if getattr(kind, "unit", "") == "ns":  # finer than Python's times
        coarser = pa.timestamp("us", kind.tz) if types.is_timestamp(kind) else pa.time64("us")
        array = array.cast(coarser, safe=False)
    coded = array.dictionary_encode()
    try:
        labels = tidied(_texts(coded.dictionary.to_pylist()))
    except (OverflowError, ValueError) as error:
        raise InputError(f"holds a value that can't be spelled ({error})") from None
    codes = values_of(coded.indices)
    if array.null_count:
        codes, labels = np.where(absent, len(labels), codes.astype(np.int32)), [*labels, ""]
    return Labelled(labels, codes, declared=types.is_dictionary(kind))


def _widened(values: np.ndarray) -> np.ndarray:
    """Short floats by way of their text where they are few, so that 0.1 stays the state 0.1."""
    if values.dtype.kind == "f" and values.itemsize < 8 and len(np.unique(values[:1000])) < 100:
        found, codes = np.unique(values, return_inverse=True)
        return found.astype(str).astype(np.float64)[codes]
    return values
