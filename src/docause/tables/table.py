"""Rows in memory: typed columns, and how each row was produced."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, unknown_name
from docause.base.names import in_order

if TYPE_CHECKING:
    import polars as pl

MISSING = -1
"""The code of a categorical cell that is blank or was not measured."""

Result = TypeVar("Result")
Rows = NDArray[np.bool_] | NDArray[np.intp] | slice


@dataclass(frozen=True, eq=False)
class Categorical:
    """A column of states. `codes[row]` is the state's index, or MISSING."""

    name: str
    states: tuple[str, ...]
    codes: NDArray[np.int16]

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[str | None]:
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array([*self.states, None], dtype or object)[self.codes]

    @property
    def missing(self) -> NDArray[np.bool_]:
        """For each row, whether the cell is missing."""
        return self.codes < 0

    @property
    def cells(self) -> NDArray[Any]:
        """The codes, for what takes either kind of column."""
        return self.codes

    def take(self, rows: Rows) -> "Categorical":
        """The column for these rows, with the same states."""
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True, eq=False)
class Continuous:
    """A column of finite numbers, with NaN where the cell is missing."""

    name: str
    values: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[float]:
        return map(float, self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    @property
    def missing(self) -> NDArray[np.bool_]:
        """For each row, whether the cell is missing."""
        return np.isnan(self.values)

    @property
    def cells(self) -> NDArray[Any]:
        """The values, for what takes either kind of column."""
        return self.values

    def take(self, rows: Rows) -> "Continuous":
        """The column for these rows."""
        return replace(self, values=self.values[rows])


Column = Categorical | Continuous
Columns = Mapping[str, Column | Sequence[str | float | None]]
"""What a frame is made from: by name, typed columns or lists of cells."""


def varies(column: Column) -> bool:
    """Whether the cells that are not missing hold more than one value."""
    first = set(column.cells[:64].tolist()) - {MISSING}
    if len([value for value in first if value == value]) > 1:
        return True
    present = column.cells[~column.missing]
    return bool((present != present[:1]).any())


@dataclass(frozen=True, order=True)
class Regime:
    """How some rows were produced. The default is plain observation."""

    cut: tuple[str, ...] = ()
    """Variables that were set, so that their own mechanism played no part. Sorted by name."""
    shifted: tuple[str, ...] = ()
    """Variables whose mechanism was changed but not cut: a soft intervention. Sorted by name."""
    condition: str = ""
    """The user's name for the condition, if any."""


class Blocks(Protocol):
    """All rows of a data set that a table is a sample of, in random blocks that fit in memory."""

    def map(self, work: Callable[["Table"], Result], sample: "Table") -> list[Result]:
        """A result for each block, or none if the sample was changed in more than its columns."""


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Row r was produced under `regimes[regime_codes[r]]`."""

    columns: tuple[Column, ...]
    regimes: tuple[Regime, ...]
    regime_codes: NDArray[np.int32]
    source: str = "the table"
    """What messages call it: the file's name, if it came from one."""
    notes: tuple[str, ...] = field(default=())
    """What the reader set aside or changed."""
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """Each column that the reader left out, and what it is: "excluded" or "empty", say."""
    dated: frozenset[str] = frozenset()
    """The columns that were written as dates."""
    time: str | None = None
    """The column that says when each row was taken, if one does."""
    times: NDArray[np.int64] | None = None
    """Each row's step, from 0 and with gaps kept. Without a column, the rows' own order gave it."""
    unit: str | None = None
    """The column that says of whom each row was taken, if one does. It may be set aside."""
    units: NDArray[np.int32] | None = None
    """Each row's unit, as a code. Without a column, a clock's runs or shared values gave it."""
    blocks: Blocks | None = None
    """All rows, if these are only a sample of them."""
    unlagged: "Table | None" = field(default=None, repr=False)
    """If lags were added, the table before that, which still has the rows that lack a past."""
    independent: bool = False
    """Whether the rows were stated to be independent draws."""
    unit_names: Column | None = field(default=None, repr=False)
    """The unit column's cell for each code in `units`, which outlasts setting the column aside."""

    def __post_init__(self) -> None:
        if repeated := [name for name, times in Counter(self.names).items() if times > 1]:
            raise InputError(f"{self.source}: the column name {repeated[0]!r} is repeated")
        for column in self.columns:
            if len(column) != len(self):
                raise InputError(
                    f"{self.source}: column {column.name!r} has {len(column)} rows, not {len(self)}"
                )

    @classmethod
    def of(cls, columns: Sequence[Column], regime: Regime | None = None) -> "Table":
        """A table whose rows were all observed, or all produced under one regime."""
        rows = len(columns[0]) if columns else 0
        return cls(tuple(columns), (regime or Regime(),), np.zeros(rows, np.int32))

    __iter__ = None  # or Python would take `table[0]`, `table[1]` and so on for its items

    def __len__(self) -> int:
        return len(self.regime_codes)

    def __contains__(self, name: object) -> bool:
        return str(name) in self._by_name

    def __getitem__(self, name: str | int) -> Column:
        if (name := str(name)) not in self._by_name:
            raise InputError(f"{self.source}: {unknown_name('column', name, self.names)}")
        return self._by_name[name]

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows and {len(self.columns):,} columns from {self.source}>"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns' names, in the table's order."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def with_regimes(self, regimes: Sequence[Regime]) -> "Table":
        """The table with each regime replaced by the one in its place. Equal ones become one."""
        distinct = tuple(dict.fromkeys(regimes))
        codes = np.array(list(map(distinct.index, regimes)), np.int32)
        return replace(self, regimes=distinct, regime_codes=codes[self.regime_codes])

    def rows_where_cut(self, name: str) -> NDArray[np.bool_]:
        """The rows in which a variable was set. They say nothing about its own mechanism."""
        return np.array([str(name) in regime.cut for regime in self.regimes])[self.regime_codes]

    def select(self, names: Iterable[str]) -> "Table":
        """These columns in this order. Regimes may go on naming targets that were left out."""
        return replace(self, columns=tuple(self[name] for name in names))

    def sorted(self) -> "Table":
        """The columns in the order that a graph keeps its nodes in, so that indices agree."""
        return self.select(in_order(self.names))

    def take(self, rows: Rows) -> "Table":
        """These rows, which may repeat. A regime that is left without rows is dropped."""
        codes = self.regime_codes[rows]
        used = np.bincount(codes, minlength=len(self.regimes)) > 0
        return replace(
            self,
            columns=tuple(column.take(rows) for column in self.columns),
            regimes=tuple(regime for regime, kept in zip(self.regimes, used, strict=True) if kept)
            or (Regime(),),
            regime_codes=(np.cumsum(used) - 1).astype(np.int32)[codes],
            times=None if self.times is None else self.times[rows],
            units=None if self.units is None else self.units[rows],
            blocks=None,
            unlagged=None,
        )

    def to_polars(self) -> "pl.DataFrame":
        """The rows as a Polars frame, with a column `intervened` if any variable was set."""
        return to_polars(columns_of(self))

    def to_pandas(self) -> Any:
        """The rows as a pandas frame, with a column `intervened` if any variable was set."""
        return to_pandas(columns_of(self))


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
