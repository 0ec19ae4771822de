"""A table as it was found, before any column has a type."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError
from docause.tables.numbers import DecimalMark, number_text

MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000
"""The most rows times columns that are read into memory."""

_GUARD = re.compile(r"^'(?='*+[=+\-@])")
_NO_WIDTH = dict.fromkeys([0x200B, 0xFEFF])

SAVED_INDEX = "Unnamed: 0"
"""What pandas calls an index that it saved and read back as a column."""
INDEX_NOTE = "set aside the first column, which is a saved index"


@dataclass(frozen=True, eq=False)
class Labelled:
    """A column of text. Row r holds `labels[codes[r]]`; a blank cell's label is empty."""

    labels: Sequence[str]
    codes: NDArray[np.integer[Any]]
    declared: bool = False
    """Whether the source says that these are categories, as a frame's categorical type does."""
    numbers: NDArray[np.float64] | None = None
    """The number that each label stands for, in a file with value labels."""
    content: str = ""
    """What the column holds, if its cells can't be used."""

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Labelled":
        """A label for each distinct cell. Two may be alike once they are tidied."""
        places: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return cls(tidied(places), codes)

    @classmethod
    def unusable(cls, rows: int, content: str) -> "Labelled":
        """A column of something that is neither numbers nor categories, such as "lists"."""
        return cls([""], np.zeros(rows, np.int8), content=content)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """For each label, whether it passes a test."""
        return np.fromiter(map(bool, map(test, self.labels)), np.bool_, len(self.labels))

    def among(self, chosen: NDArray[np.bool_]) -> set[str]:
        """The chosen labels."""
        return set(compress(self.labels, chosen.tolist()))

    def counts_rows(self) -> bool:
        """Whether the cells nearly always go up by one, as row numbers do."""
        numbers = [int(x) if x.isdecimal() and len(x) < 18 else -1 for x in self.labels]
        return bool((np.diff(np.take(numbers, self.codes)) == 1).sum() > 0.95 * len(self.codes))

    def first_row(self, chosen: NDArray[np.bool_]) -> tuple[int, str]:
        """The first row that holds one of the chosen labels, and its text."""
        row = int(chosen[self.codes].argmax())
        return row, self.labels[int(self.codes[row])]


@dataclass(frozen=True, eq=False)
class Numerals:
    """A file's column of many plain numbers, whose text is only made if it is needed."""

    values: NDArray[np.float64]
    """NaN where a cell is one of the `others`."""
    mark: DecimalMark | None
    """The decimal mark, unless no number has one."""
    sure: bool
    """Whether some number has the mark where no thousands mark can stand."""
    others: Sequence[str]
    text: Callable[[], Labelled]


RawColumn = Labelled | Numerals | NDArray[Any]
"""Text, a file's numbers, or a frame's numbers with NaN for a missing one."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Named columns of equal length, and where each row stands in its source."""

    source: str
    header: tuple[str, ...]
    columns: tuple[RawColumn, ...]
    lines: NDArray[np.intp]
    unit: str = "line"
    """What `lines` counts: the lines of a text file, or the rows of a sheet or frame."""
    separator: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if repeated := [name for name, times in Counter(self.header).items() if times > 1]:
            raise InputError(f"{self.source}: the column name {repeated[0]!r} is repeated")

    def place(self, row: int, column: str | None = None) -> str:
        """The start of a message about one row or one cell."""
        where = f"{self.source}, {self.unit} {self.lines[row]}"
        return where if column is None else f"{where}, column {column!r}"

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """Each row's place and its cells as text. For small tables."""
        texts = [as_text(column) for column in self.columns]
        for row in range(len(self.lines)):
            yield self.place(row), [text.labels[int(text.codes[row])] for text in texts]


def as_text(column: RawColumn) -> Labelled:
    """A column with any numbers spelled out."""
    if isinstance(column, Labelled):
        return column
    if isinstance(column, Numerals):
        return column.text()
    values, codes = np.unique(column, return_inverse=True)
    return Labelled(["" if x != x else number_text(x) for x in values.tolist()], codes)


def tidied(cells: Iterable[str]) -> list[str]:
    """Text without stray spaces, with composed accents, and without a spreadsheet's `'` guard."""
    texts = list(map(str.strip, cells))
    if (whole := "".join(texts)).isascii() and "'" not in whole:
        return texts
    visible = (text.translate(_NO_WIDTH).strip() for text in texts)
    return [_GUARD.sub("", unicodedata.normalize("NFC", text)) for text in visible]


def check_size(source: str | None, columns: int, rows: int = 0) -> None:
    """Refuse a table with more columns or cells than the limits."""
    start = "" if source is None else f"{source}: "
    if columns > MAX_COLUMNS:
        raise LimitError(f"{start}has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if columns * rows > MAX_CELLS:
        raise LimitError(
            f"{start}has {rows:,} rows of {columns:,} columns; "
            f"the limit for a table in memory is {MAX_CELLS:,} cells"
        )
