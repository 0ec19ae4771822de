"""The first pass: what each column holds, in a summary whose size doesn't grow with the rows."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.streams.dataset import Partition
from docause.tables.columns import MAX_STATES, MOST_NUMERIC_STATES
from docause.tables.frames import frame_cells
from docause.tables.numbers import parse_numbers
from docause.tables.options import TableOptions
from docause.tables.raw import Labelled, Numerals, RawColumn, as_text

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


def survey(options: TableOptions, piece: Partition) -> dict[str, Summary]:
    """A summary of each of the piece's columns that is not excluded."""
    marks, found = parse_numbers(options.missing, "."), {}
    few = MOST_NUMERIC_STATES + 1 + len(marks)
    names = [n for n in piece.header if n not in options.exclude or names_targets(n, options)]
    for name, raw in raw_columns(piece, names).items():
        if isinstance(raw, Labelled):
            found[name] = _of_labels(Summary(len(raw), numeric=not any(raw.labels)), raw)
            found[name].missing = len(raw) * found[name].numeric
            continue
        values = raw.values if isinstance(raw, Numerals) else raw
        named = names_targets(name, options) or name in options.categorical
        found[name] = _of_numbers(values, marks)
        if named or len(np.unique(values[:1000])) <= few:  # other pieces may show more values
            _of_labels(found[name], labelled(raw))
            if not named and len(found[name].labels) > few:
                found[name].labels, found[name].many = Counter(), True
    return found


def raw_columns(piece: Partition, names: Collection[str]) -> dict[str, RawColumn]:
    """Those of these columns that the piece has, as the reader of tables finds them."""
    arrays = piece.read(names).items()
    return {name: frame_cells({name: own}, piece.part.path).columns[0] for name, own in arrays}


def labelled(raw: RawColumn) -> Labelled:
    """A column as text. Some labels may not occur, which spares small whole numbers a sort."""
    if isinstance(raw, np.ndarray):
        low, high = np.fmin.reduce(raw), np.fmax.reduce(raw)
        if -1e9 < low <= high < 1e9 and int(high) - int(low) < 127:
            labels = [*map(str, range(int(low), int(high) + 1)), ""]
            if raw.dtype.kind != "f":
                return Labelled(labels[:-1], raw - low)
            if not (raw > np.floor(raw)).any():
                return Labelled(labels, np.fmin(raw - low, len(labels) - 1).astype(np.int8))
    return as_text(raw)


def _of_numbers(values: NDArray[Any], marks: NDArray[np.float64]) -> Summary:
    absent = np.isnan(values) | np.isin(values, marks)
    seen = values[~absent] if absent.any() else values
    low, high = (float(seen.min()), float(seen.max())) if len(seen) else (math.inf, -math.inf)
    whole = seen.dtype.kind != "f" or bool((seen == np.floor(seen)).all())
    distinct = all(np.diff(np.sort(own)).all() for own in (seen[:1000], seen))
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


def _of_labels(found: Summary, text: Labelled) -> Summary:
    times = np.bincount(text.codes)
    for code in np.flatnonzero(times)[: 2 * MAX_STATES].tolist():
        found.labels[text.labels[code]] += int(times[code])
    found.many = len(found.labels) > MAX_STATES
    found.declared, found.content = text.declared, text.content
    return found
