"""The first pass: what each column holds, in a summary whose size doesn't grow with the rows."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from docause.base.forks import uses_polars
from docause.streams.dataset import Partition
from docause.tables.columns import MAX_STATES, MOST_NUMERIC_STATES
from docause.tables.frames import frame_cells
from docause.tables.numbers import parse_numbers
from docause.tables.options import TableOptions
from docause.tables.raw import Labelled, as_text

_USUAL_ROLES = ("intervened", "shifted")


@dataclass
class Summary:
    """One column in some rows."""

    rows: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    """How often each text occurs, unless the column has `many` values: then only some."""
    many: bool = False
    numeric: bool = True
    """Whether every part stores it as numbers. Only then do the fields below hold."""
    declared: bool = False
    content: str = ""
    """What it holds, if that can't be a variable."""
    missing: int = 0
    low: float = math.inf
    high: float = -math.inf
    distinct: bool = True
    """Whether no piece repeats a value."""
    whole: bool = True
    counting: bool = True
    """Whether each piece holds a run of consecutive numbers."""

    def add(self, other: "Summary") -> None:
        """Take in more rows."""
        if len(self.labels) <= MAX_STATES:
            self.labels.update(other.labels)
        self.rows, self.missing = self.rows + other.rows, self.missing + other.missing
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.many |= other.many or len(self.labels) > MAX_STATES
        self.declared |= other.declared
        self.content = self.content or other.content
        self.numeric &= other.numeric
        self.distinct &= other.distinct
        self.whole &= other.whole
        self.counting &= other.counting


def names_targets(column: str, options: TableOptions) -> bool:
    """Whether a column may say what each row's experiment acted on."""
    return column in (options.intervened, options.shifted) or column.lower() in _USUAL_ROLES


@uses_polars
def survey(options: TableOptions, piece: Partition) -> dict[str, Summary]:
    """A summary of each of the piece's columns that is not excluded."""
    frame = piece.read()
    marks = parse_numbers(options.missing, ".")
    found = {}
    for series in frame:
        targets = names_targets(series.name, options)
        if series.name in options.exclude and not targets:
            continue
        few = MOST_NUMERIC_STATES + 2 + len(marks)  # with a null and a NaN
        named = targets or series.name in options.categorical
        if _is_number(series) and not named and _has_more_values(series, few):
            found[series.name] = _of_numbers(series, marks)
        else:
            found[series.name] = _of_labels(series, marks, piece.part.path)
    return found


def labelled(series: pl.Series, source: str) -> Labelled:
    """A column as text, spelled as the reader of tables spells it. Some labels may not occur."""
    if series.dtype.is_integer() and not series.null_count():
        values = series.to_numpy()
        low, high = int(values.min()), int(values.max())
        if high - low < 128:
            labels = [str(value) for value in range(low, high + 1)]
            return Labelled(labels, values - values.dtype.type(low))
    if series.dtype.is_float() or series.dtype.is_integer():
        seen = series.unique()  # hashing is quicker than the sort that `as_text` would do
        places = series.replace_strict(seen, pl.int_range(len(seen), eager=True))
        text = as_text(frame_cells(seen.to_frame(), source).columns[0])
        return Labelled(text.labels, text.codes[places.to_numpy()])
    return as_text(frame_cells(series.to_frame(), source).columns[0])


def _is_number(series: pl.Series) -> bool:
    return series.dtype.is_integer() or series.dtype.is_float()


def _has_more_values(series: pl.Series, few: int) -> bool:
    if series.dtype.is_integer():
        low, high = series.min(), series.max()
        if not isinstance(low, int) or not isinstance(high, int) or high - low < few:
            return False
    return series.head(1000).n_unique() > few or series.n_unique() > few


def _of_numbers(series: pl.Series, marks: np.typing.NDArray[np.float64]) -> Summary:
    values = series.cast(pl.Float64).to_numpy()
    seen = values[~np.isnan(values) & ~np.isin(values, marks)]
    low, high = float(seen.min(initial=math.inf)), float(seen.max(initial=-math.inf))
    whole = bool((seen == np.floor(seen)).all())
    distinct = series.head(1000).is_unique().all() and series.n_unique() == len(series)
    return Summary(
        len(values),
        many=True,
        missing=len(values) - len(seen),
        low=low,
        high=high,
        distinct=distinct,
        whole=whole,
        counting=whole and distinct and high - low == len(values) - 1,
    )


def _values(series: pl.Series, labels: Collection[str]) -> pl.Series:
    """The distinct values, which a few whole numbers' labels tell without another pass."""
    if series.dtype.is_integer() and not series.null_count() and len(labels) <= MAX_STATES:
        return pl.Series([float(label) for label in labels])
    return series.unique()


def _of_labels(series: pl.Series, marks: np.typing.NDArray[np.float64], source: str) -> Summary:
    text = labelled(series, source)
    times, labels = np.bincount(text.codes), Counter[str]()
    for code in np.flatnonzero(times).tolist():
        labels[text.labels[code]] += int(times[code])
        if len(labels) > MAX_STATES:
            break
    found = Summary(len(series), numeric=series.dtype == pl.Null, declared=text.declared)
    if _is_number(series):  # other pieces may show it to be continuous
        found = _of_numbers(_values(series, labels), marks)
        found.rows, found.distinct = len(series), found.rows == len(series)
        found.counting &= found.distinct
    found.labels, found.many = labels, len(labels) > MAX_STATES
    found.content = text.content
    found.missing += series.dtype == pl.Null
    return found
