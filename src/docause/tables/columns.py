"""Giving each column its type. A cell that doesn't fit its column is an error, never missing."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError
from docause.tables.dates import date_readings, date_text, duration_days, first_day
from docause.tables.decimal_marks import DecimalMarks
from docause.tables.missing_marks import (
    is_formula_error,
    is_missing_number,
    missing_among_text,
)
from docause.tables.numbers import LONG_WHOLE, number_text, parse_numbers, without_unit
from docause.tables.options import TableOptions
from docause.tables.raw import Cells, Labelled, Numerals, RawColumn, as_text
from docause.tables.states import RareTwinError, ordered_states, respellings
from docause.tables.table import MISSING, Categorical, Column, Continuous

MOST_NUMERIC_STATES = 10
MAX_STATES = 10_000
TOO_MANY_STATES = f"text with more than {MAX_STATES:,} states"

_DIGIT = re.compile(r"\d")
_OPEN_RANGE = re.compile(r"\d+ ?(\+|- ?\d+|or more)|(?i:none)")
_CENSORED = {False: re.compile(r"[<>] ?[A-Za-z]"), True: re.compile(r"[<>]")}
"""A reading past an instrument's range. Among whole numbers, `>5` is rather a state."""


class _RowNumbersError(Exception):
    """A cell that isn't a number stands among row numbers, where it can harm nothing."""


@dataclass
class ColumnReader:
    """Types the columns of one source, and keeps notes of what it decided."""

    cells: Cells
    options: TableOptions
    notes: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    dated: set[str] = field(default_factory=set)

    def read(self, name: str, raw: RawColumn) -> Column | None:
        """The typed column, or None if it is set aside."""
        if isinstance(raw, Labelled) and raw.content:
            self.notes.append(f"set aside the column {name!r}, which holds {raw.content}")
            self.set_aside[name] = f"a column of {raw.content}"
            return None
        try:
            if isinstance(raw, Numerals):
                column = self._from_numerals(name, raw)
            elif isinstance(raw, Labelled):
                column = self._from_text(name, raw)
            else:
                column = self._from_numbers(name, raw)
        except _RowNumbersError:
            self.notes.append(f"set aside the column {name!r}, which numbers the rows")
            self.set_aside[name] = "a row identifier"
            return None
        if column is not None and column.missing.all():
            self.notes.append(f"set aside the column {name!r}, which is empty")
            self.set_aside[name] = "empty"
            return None
        return column

    def _from_numerals(self, name: str, raw: Numerals) -> Column | None:
        """The numbers as they are, if nothing calls for a look at their text."""
        options = self.options
        plain = all(x in options.missing or is_missing_number(x) for x in raw.others)
        as_states = name in options.categorical or _are_few(raw.values)
        if as_states or not (plain and self._marks.accepts(raw)):
            return self._from_text(name, raw.text())
        self._note_missing(name, raw.others)
        return self._from_numbers(name, raw.values)

    def _from_numbers(self, name: str, raw: NDArray[Any]) -> Column | None:
        if self.options.missing and (marked := np.isin(raw, self._missing_numbers)).any():
            raw = np.where(marked, np.nan, raw)
        if raw.dtype.kind == "f" and np.isinf(raw).any():
            where = self.cells.place(int(np.isinf(raw).argmax()), name)
            raise InputError(f"{where}: the number is infinite")
        if name not in self.options.continuous:
            if raw.dtype.kind in "iu" and raw.min() >= 0 and raw.max() <= MOST_NUMERIC_STATES:
                seen = np.bincount(raw.astype(np.intp, copy=False)) > 0
                if seen.sum() <= MOST_NUMERIC_STATES:
                    states = tuple(map(str, np.flatnonzero(seen).tolist()))
                    codes = raw if seen.all() else (seen.cumsum() - 1).take(raw)
                    return Categorical(name, states, codes.astype(np.int16))
            if name in self.options.categorical or _are_few(raw):
                text = as_text(raw)
                return self._categories(name, text, text.labels)
        return Continuous(name, raw.astype(np.float64))

    def _from_text(self, name: str, text: Labelled) -> Column | None:
        if text.numbers is not None:
            marked = np.isin(text.numbers, self._missing_numbers)
            marked |= text.where(self.options.missing.__contains__)
            if name in self.options.continuous:
                return self._from_numbers(name, np.where(marked, np.nan, text.numbers)[text.codes])
            text = replace(text, labels=np.where(marked, "", text.labels).tolist())
        marks = {"", *self.options.missing}
        verbatim = text.declared or name in self.options.categorical
        verbatim &= name not in self.options.continuous
        if not verbatim:
            uses_na = "NA" in text.labels and self._uses_na
            marks |= missing_among_text(text.labels, file_uses_na=uses_na)
            self._refuse_formula_errors(name, text)
        blank = text.where(marks.__contains__)
        if name not in self.options.continuous and _are_words(text.labels):
            return self._states(name, text, blank, merge=not verbatim)
        values = None if verbatim else self._dates(name, text, blank)
        spell: Callable[[float], str] = number_text if values is None else date_text
        if values is None and not verbatim:
            values = self._durations(name, text, blank)
        if values is None and not verbatim:
            values = self._amounts(name, text, blank)
        if values is None:
            values = self._numbers(name, text, blank, verbatim)
        if verbatim and values is not None and _would_merge(text, values):
            blank, values = np.isnan(values), None
        if values is None:
            return self._states(name, text, blank, merge=not verbatim)
        self._note_missing(name, text.among(np.isnan(values)))
        if name in self.options.continuous or not (verbatim or _are_few(values)):
            return Continuous(name, values[text.codes])
        labels = ["" if value != value else spell(value) for value in values.tolist()]
        return self._categories(name, text, labels)

    def _states(
        self, name: str, text: Labelled, blank: NDArray[np.bool_], *, merge: bool
    ) -> Categorical | None:
        self._note_missing(name, absent := text.among(blank))
        labels = ["" if label in absent else label for label in text.labels]
        return self._categories(name, text, labels, merge=merge)

    @cached_property
    def _marks(self) -> DecimalMarks:
        return DecimalMarks(self.cells, self.options.decimal)

    @cached_property
    def _uses_na(self) -> bool:
        """Whether a text file's measurements show that NA is how it spells a missing value."""
        numerals = (raw for raw in self.cells.columns if isinstance(raw, Numerals))
        return bool(self.cells.separator) and any(list(raw.others) == ["NA"] for raw in numerals)

    @cached_property
    def _missing_numbers(self) -> NDArray[np.float64]:
        """The marks of a missing cell that are numbers, so that -999 also finds -999.0."""
        marks = parse_numbers(self.options.missing, ".")
        return marks[~np.isnan(marks)]

    def _refuse_formula_errors(self, name: str, text: Labelled) -> None:
        if errors := set(filter(is_formula_error, text.labels)).difference(self.options.missing):
            row, cell = text.first_row(text.where(errors.__contains__))
            raise InputError(
                f"{self.cells.place(row, name)}: a spreadsheet's formula failed with {cell}; "
                f"correct it, or count such cells as missing with --missing '{cell}'"
            )

    def _amounts(
        self, name: str, text: Labelled, blank: NDArray[np.bool_]
    ) -> NDArray[np.float64] | None:
        """The numbers in labels such as `12%` or `3.5 ms`, if they are too many to be states."""
        few = len(text.labels) <= MOST_NUMERIC_STATES and name not in self.options.continuous
        if few or (found := without_unit(text.labels)) is None:
            return None
        labels, unit, multiples = found
        words = text.where(lambda x: x[:1].isalpha() and not is_missing_number(x)) & ~blank
        # Such as `placebo` among doses. A rare word is a slip, and gets a message.
        is_state = unit[-1].isalpha() and 100 * words[text.codes].sum() > len(text)
        if is_state and name not in self.options.continuous:
            return None
        values = self._numbers(name, replace(text, labels=labels), blank, verbatim=False)
        if values is None or (_are_few(values) and name not in self.options.continuous):
            return None
        self.notes.append(f"read {name!r} as numbers in {unit}")
        return values * multiples

    def _numbers(
        self, name: str, text: Labelled, blank: NDArray[np.bool_], verbatim: bool
    ) -> NDArray[np.float64] | None:
        """Each label's number, or None for a column of text."""
        values = np.where(blank, np.nan, self._marks.numbers(name, text))
        if not verbatim:
            self._add_long_numbers(name, text, values, blank)
        stray = np.isnan(values) & ~blank
        if self.options.missing:
            values[np.isin(values, self._missing_numbers)] = np.nan
        if not stray.any():
            return self._finite(name, text, values)
        forced = name in self.options.continuous
        if verbatim or (not forced and np.isnan(values).all()):
            return None
        many, fractions = forced or not _are_few(values), bool((values > np.floor(values)).any())
        coded = any(label.isdecimal() for label in text.among(stray))  # such as 007
        if coded and not forced and not (many and fractions):
            return None
        stray &= ~text.where(lambda x: is_missing_number(x) or (many and x.lower() == "none"))
        if not stray.any():
            return self._finite(name, text, values)
        if not forced and many and text.counts_rows():
            raise _RowNumbersError
        censored = all(map(_CENSORED[fractions].match, text.among(stray)))
        if forced or censored or _is_stray(text, stray, ~np.isnan(values), many):
            raise self._misfit(name, text, stray, "a number")
        return None

    def _add_long_numbers(
        self, name: str, text: Labelled, values: NDArray[np.float64], blank: NDArray[np.bool_]
    ) -> None:
        """Very long whole numbers are codes, unless they are the top end of shorter amounts."""
        forced, unread = name in self.options.continuous, np.flatnonzero(np.isnan(values) & ~blank)
        if forced or (len(unread) < np.isfinite(values).sum() and not _are_few(values)):
            for place in unread.tolist():
                if LONG_WHOLE.fullmatch(text.labels[place]):
                    values[place] = float(text.labels[place])

    def _finite(
        self, name: str, text: Labelled, values: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        if np.isinf(values).any():
            raise self._misfit(name, text, np.isinf(values), "a finite number")
        return values

    def _dates(
        self, name: str, text: Labelled, blank: NDArray[np.bool_]
    ) -> NDArray[np.float64] | None:
        """Each label's day, or None if the column doesn't hold dates."""
        readings = date_readings(text.labels) or self._periods(text, blank)
        if self.options.dates in readings:
            readings = {"stated": readings[self.options.dates]}
        if not readings:
            return None
        blank = blank | text.where(is_missing_number)
        best, *others = sorted(readings.values(), key=lambda days: int(np.isnan(days).sum()))
        if (stray := np.isnan(best) & ~blank).any():
            if stray[text.codes].sum() * 2 > (~blank)[text.codes].sum():
                return None
            raise self._misfit(name, text, stray, "a date")
        for other in others:
            if not np.isnan(other[~blank]).any() and (differ := ~blank & (other != best)).any():
                row, cell = text.first_row(differ)
                raise InputError(
                    f"{self.cells.place(row, name)}: in the date {cell!r} the day or the month may "
                    "come first; say which with --dates dmy or --dates mdy, or if it is no date, "
                    "name the column with --categorical"
                )
        self.dated.add(name)
        if not _are_few(best):
            self.notes.append(f"read the dates in {name!r} as days since 1970")
        return np.where(blank, np.nan, best)

    def _periods(self, text: Labelled, blank: NDArray[np.bool_]) -> dict[str, NDArray[np.float64]]:
        days = _many_values(text, blank, first_day)
        return {} if days is None else {"plain": days}

    def _durations(
        self, name: str, text: Labelled, blank: NDArray[np.bool_]
    ) -> NDArray[np.float64] | None:
        forced = name in self.options.continuous
        if (days := _many_values(text, blank, duration_days, however_few=forced)) is not None:
            self.notes.append(f"read the hours and minutes in {name!r} as a number of days")
        return days

    def _categories(
        self, name: str, text: Labelled, labels: Sequence[str], *, merge: bool = False
    ) -> Categorical | None:
        counts: Counter[str] = Counter()
        rows = text.codes.astype(np.intp, copy=False)
        times = np.bincount(rows, minlength=len(labels)).tolist()
        for label, count in zip(labels, times, strict=True):
            if label and count:
                counts[label] += count
        if len(counts) > MAX_STATES:
            self.notes.append(
                f"set aside the column {name!r}: it has {len(counts):,} states, "
                f"and the limit is {MAX_STATES:,}"
            )
            self.set_aside[name] = TOO_MANY_STATES
            return None
        changes = self._respellings(name, text, counts) if merge else {}
        states = ordered_states(changes.get(label, label) for label in counts)
        index = {state: code for code, state in enumerate(states)}
        codes = [index.get(changes.get(label, label), MISSING) for label in labels]
        return Categorical(name, states, np.array(codes, np.int16).take(rows))

    def _respellings(self, name: str, text: Labelled, counts: Counter[str]) -> dict[str, str]:
        try:
            changes = respellings(counts)
        except RareTwinError as error:
            row, _ = text.first_row(text.where(error.rare.__eq__))
            raise InputError(f"{self.cells.place(row, name)}: {error}") from None
        if changes:
            rare, usual = next(iter(changes.items()))
            more = f", and likewise {len(changes) - 1} more" if len(changes) > 1 else ""
            self.notes.append(f"read {rare!r} as {usual!r} in {name!r}{more}")
        if doubtful := [state for state in counts if state.lower() in ("na", "n/a", "null")]:
            self.notes.append(
                f"kept {doubtful[0]!r} as a state of {name!r}; "
                f"if it marks a missing cell, say so with --missing {doubtful[0]}"
            )
        return changes

    def _note_missing(self, name: str, labels: Iterable[str]) -> None:
        if marks := set(labels) - {"", *self.options.missing}:
            listed = ", ".join(f"'{mark}'" for mark in sorted(marks))
            self.notes.append(f"read {listed} as missing in {name!r}")

    def _misfit(self, name: str, text: Labelled, stray: NDArray[np.bool_], what: str) -> InputError:
        row, cell = text.first_row(stray)
        return InputError(
            f"{self.cells.place(row, name)}: {cell[:60]!r} is not {what}, as most in the column "
            "are; correct it, name it with --missing, or name the column with --categorical"
        )


def _many_values(
    text: Labelled,
    blank: NDArray[np.bool_],
    read: Callable[[str], float],
    *,
    however_few: bool = False,
) -> NDArray[np.float64] | None:
    """Each label's value, if all have one. A few months or times stay states, as spelled."""
    filled = (label for label in compress(text.labels, ~blank) if not is_missing_number(label))
    if (len(text.labels) <= MOST_NUMERIC_STATES and not however_few) or any(
        map(math.isnan, map(read, filled))
    ):
        return None
    values = np.where(blank, np.nan, list(map(read, text.labels)))
    return values if however_few or not _are_few(values) else None


def _are_words(labels: Sequence[str]) -> bool:
    """Whether none has a digit, as any number, date or duration does."""
    return _DIGIT.search("".join(labels)) is None


def _would_merge(text: Labelled, values: NDArray[np.float64]) -> bool:
    """Whether two spellings, such as 1.1 and 1.10, are one number."""
    seen = ~np.isnan(values)
    return len(set(values[seen].tolist())) < len(text.among(seen))


def _are_few(values: NDArray[np.float64]) -> bool:
    if (
        len({value for value in values[:: len(values) // 50 + 1].tolist() if value == value})
        > MOST_NUMERIC_STATES
    ):
        return False
    return len(values) <= 50 or len(np.unique(values[values == values])) <= MOST_NUMERIC_STATES


def _is_stray(
    text: Labelled, stray: NDArray[np.bool_], numeric: NDArray[np.bool_], many: bool
) -> bool:
    """Whether the text among numbers is a typing error, and not a state such as `3+` or `none`."""
    if many:
        return len(text.among(stray)) < len(text.among(numeric))
    if all(map(_OPEN_RANGE.fullmatch, text.among(stray))):
        return False
    strays, numbers = int(stray[text.codes].sum()), int(numeric[text.codes].sum())
    return strays < numbers and strays <= max(1, numbers // 100)
