"""Finding the table among a file's records: below any title, and without empty rows."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from docause.base.errors import InputError, located
from docause.tables.files.numerals import text_column
from docause.tables.files.records import Places, Records
from docause.tables.numbers import parse_numbers
from docause.tables.raw import (
    INDEX_NOTE,
    SAVED_INDEX,
    Cells,
    Labelled,
    Numerals,
    as_text,
    check_size,
    tidied,
)

_RECORDS_AT_AN_END = 100
_FEWEST_TELLING = 8
_INDEX_NAMES = ("", SAVED_INDEX)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,/:eE+\- ]*")

_Found = Labelled | Numerals


@dataclass
class _Block:
    """Records that aren't blank, and the line or row on which each starts."""

    rows: list[list[str]]
    lines: list[int]

    def is_apart(self, place: int) -> bool:
        """Whether a blank record follows this one."""
        return self.lines[place + 1] > self.lines[place] + 1 + "".join(self.rows[place]).count("\n")


def find_table(records: Records, lines: Places, source: str, *, separator: str = "") -> Cells:
    """The named columns of a text's records or, without a separator, of a sheet's."""
    unit, notes = "line" if separator else "row", list[str]()

    def block(places: Places) -> _Block:
        return _Block(records.rows(places), lines[places].tolist())

    with located(source):
        if not len(filled := _filled(records)):
            raise InputError("the file is empty")
        top = _header_place(first := block(filled[:_RECORDS_AT_AN_END]))
        written, place = first.rows[top], f"{unit} {first.lines[top]}"
        check_size(None, len(header := tidied(written)))
        if _are_readings(header, below_title=top > 0):
            raise InputError(
                f"{place}: holds numbers where the columns' names should be; add a header"
            )
        if top:
            notes.append(f"took {place} for the header, and skipped what is above it")
        if skipped := _qualtrics_rows(header, first.rows[top + 1 : top + 3]):
            notes.append("skipped the further rows of the header that Qualtrics writes")
        body = filled[top + 1 + skipped :]
        if len(header) > 1 and len(records.blank(body[-1:], 1)):
            last = block(body[-_RECORDS_AT_AN_END:])
            if remarks := len(last.rows) - _footnotes_place(last):
                notes.append(f"skipped the remarks from {unit} {last.lines[-remarks]} on")
                body = body[:-remarks]
        header, columns = _Body(records, lines, unit, body).columns(written)
    cells = Cells(source, (), (), lines[body], unit, separator, tuple(notes))
    return _named(cells, header, columns)


def _filled(records: Records) -> Places:
    """The records that aren't blank. The fence of a Markdown block counts as blank."""
    kept = np.ones(len(every := np.arange(len(records))), bool)
    kept[records.blank(every)] = kept[records.starting(every, "```")] = False
    return every[kept]


@dataclass
class _Body:
    """The rows below a header. One of the wrong length is an error."""

    records: Records
    lines: Places
    unit: str
    places: Places

    def columns(self, written: list[str]) -> tuple[list[str], list[_Found]]:
        records, places, header = self.records, self.places, tidied(written)
        named = max((at for at, name in enumerate(header) if name), default=0) + 1
        widths, if_unnamed = set(records.widths[places[:_RECORDS_AT_AN_END]].tolist()), None
        if header[0] == "#" and widths == {len(header) - 1}:  # as NumPy writes it
            header, named = header[1:], named - 1
        elif widths == {len(header) + 1} and len(long := self._beyond(len(header))):
            if_unnamed = self._wrong_length(long[0], "the header has", len(header))
            header, named = ["", *header], len(header) + 1  # R doesn't name its row names
        self._check_not_repeated(written)
        wrong = np.append(places[records.widths[places] < named], self._beyond(len(header)))
        if len(wrong):
            wanted = named if records.widths[wrong.min()] < named else len(header)
            expected = "the rows above have" if if_unnamed else "the header has"
            raise self._wrong_length(wrong.min(), expected, wanted)
        columns = list(map(text_column, records.columns(range(len(header)), places)))
        if if_unnamed and not _all_differ(columns[0]):
            raise if_unnamed
        return header, columns

    def _beyond(self, width: int) -> Places:
        """The rows with something past this many cells."""
        long = self.places[self.records.widths[self.places] > width]
        return np.setdiff1d(long, self.records.blank(long, width), assume_unique=True)

    def _check_not_repeated(self, written: list[str]) -> None:
        same = self.places[self.records.widths[self.places] == len(written)]
        for number, name in enumerate(written):
            same = self.records.holding(same, number, name) if len(same) else same
        if len(same):
            raise InputError(
                f"{self.unit} {self.lines[same[0]]}: the header is repeated here, or else the "
                "table has no header"
            )

    def _wrong_length(self, place: int, expected: str, wanted: int) -> InputError:
        where, width = f"{self.unit} {self.lines[place]}", self.records.widths[place]
        return InputError(f"{where}: the row has {width} cells, but {expected} {wanted}")


def _header_place(block: _Block) -> int:
    """The header is the first record that isn't a title, a remark, or a narrow block of details."""
    sample = block.rows
    sizes = [len(fields) - list(map(str.strip, fields)).count("") for fields in sample]
    usual = Counter(sizes).most_common(1)[0][0]
    start = 0
    for place, (size, following) in enumerate(pairwise(sizes)):
        remark = sample[place][0].lstrip().startswith("#") and size < usual
        apart = block.is_apart(place)
        unlike = size != following and all(map(str.strip, sample[place][:size]))
        titled = (apart or unlike) and place == start and _heads(sample[place + 1 :])
        if place == start and (remark or size == 1 < usual or titled):
            start = place + 1
        elif size >= usual:
            break
        elif apart and following >= usual:
            start = place + 1
    return start


def _qualtrics_rows(header: list[str], below: list[list[str]]) -> int:
    """Below the names stand the questions and then, but for a workbook, each one's import ID."""
    if len(below) == 2 and any(cell.startswith('{"ImportId":') for cell in below[1]):
        return 2
    described = {("ResponseId", "Response ID"), ("StartDate", "Start Date"), ("V1", "ResponseID")}
    return int(bool(below) and not described.isdisjoint(zip(header, below[0], strict=False)))


def _heads(sample: list[list[str]]) -> bool:
    """Whether the first record is all words, above columns of numbers or of other states."""
    first, *rest = sample
    if len(rest) < _FEWEST_TELLING or any(len(fields) != len(first) for fields in rest):
        return False
    for name, cells in zip(first, zip(*rest, strict=True), strict=True):
        numeric = all(_NUMBER.fullmatch(cell.strip()) for cell in cells)
        if not name.strip() or _NUMBER.fullmatch(name.strip()) or name in cells:
            return False
        if not numeric and 3 * len(set(cells)) > len(cells):
            return False
    return len(set(first)) == len(first) > 1


def _are_readings(header: list[str], *, below_title: bool) -> bool:
    """Whether the names are numbers, and neither labels such as 0, 1, 2 nor a rising scale."""
    values = parse_numbers(header, ".")
    if np.isnan(values).any() or (len(values) > 3 and (np.diff(values) > 0).all()):
        return False
    return below_title or bool((values != np.floor(values)).any())


def _footnotes_place(block: _Block) -> int:
    """Where lone phrases start that end the file, after an empty row. Else the block's length."""
    end = len(rows := block.rows)
    for place in range(len(rows) - 1, 0, -1):
        first, *others = rows[place]
        if any(map(str.strip, others)) or " " not in first.strip():
            break
        if block.is_apart(place - 1):
            end = place
    if end < len(rows):
        first = rows[end][0]
        if _NUMBER.fullmatch(first) or any(row[0].startswith(first) for row in rows[:end]):
            return len(rows)
    return end


def _all_differ(column: _Found) -> bool:
    if isinstance(column, Numerals) and not column.others:
        return len(np.unique(column.values)) == len(column.values)
    text = as_text(column)
    return len(set(text.labels)) == len(text.codes)


def _named(cells: Cells, header: list[str], columns: list[_Found]) -> Cells:
    """Drop a saved index and nameless empty columns; any other column needs a name."""
    kept: list[tuple[str, _Found]] = []
    notes = list(cells.notes)
    for place, (name, column) in enumerate(zip(header, columns, strict=True)):
        if not name and isinstance(column, Labelled) and not any(column.labels):
            continue
        may_be_index = name in _INDEX_NAMES and not kept
        if may_be_index and (_all_differ(column) or as_text(column).counts_rows()):
            notes.append(INDEX_NOTE)
        elif name:
            kept.append((name, column))
        else:
            raise InputError(
                f"{cells.source}: column {place + 1} has no name in the header "
                "(a header must be one row that names every column)"
            )
    names, named = zip(*kept, strict=True) if kept else ((), ())
    return replace(cells, header=names, columns=named, notes=tuple(notes))
