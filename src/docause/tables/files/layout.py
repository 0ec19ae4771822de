"""Finding the table among a file's records: below any title, and without empty rows.

Records pass through in blocks, and only each column's joined text is kept.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, compress, islice, pairwise

import numpy as np

from docause.base.errors import InputError, located
from docause.tables.numbers import BETWEEN_CELLS, parse_numbers
from docause.tables.raw import (
    INDEX_NOTE,
    SAVED_INDEX,
    Cells,
    Labelled,
    Numerals,
    as_text,
    check_size,
    text_column,
    tidied,
)

_RECORDS_AT_ONCE = 200
_FEWEST_TELLING = 8
_INDEX_NAMES = ("", SAVED_INDEX)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,/:eE+\- ]*")

_Found = Labelled | Numerals


@dataclass
class _Block:
    """Records that aren't blank, and the line or row on which each starts."""

    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def __getitem__(self, part: slice) -> "_Block":
        return _Block(self.rows[part], self.lines[part])

    def is_apart(self, place: int) -> bool:
        """Whether a blank record follows this one."""
        return self.lines[place + 1] > self.lines[place] + 1 + "".join(self.rows[place]).count("\n")


def find_table(records: Iterator[list[str]], source: str, *, separator: str = "") -> Cells:
    """The named columns of a text's records or, without a separator, of a sheet's."""
    unit, notes = "line" if separator else "row", list[str]()
    with located(source):
        blocks = _blocks(records, counts_lines=bool(separator))
        if not (first := next(blocks)).rows:
            raise InputError("the file is empty")
        top = _header_place(first[:100])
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
        body, last = _Body(written, unit), first[top + 1 + skipped :]
        for block in blocks:
            if len(block.rows) < _RECORDS_AT_ONCE:  # the end, where footnotes may stand
                last = _Block(last.rows + block.rows, last.lines + block.lines)
            else:
                body.add(last)
                last = block
        if len(header) > 1 and (end := _footnotes_place(last)) < len(last.rows):
            notes.append(f"skipped the remarks from {unit} {last.lines[end]} on")
            last = last[:end]
        body.add(last)
        header, columns = body.columns()
    lines = np.concatenate([np.zeros(0, np.intp), *body.lines])
    return _named(Cells(source, (), (), lines, unit, separator, tuple(notes)), header, columns)


def _blocks(records: Iterator[list[str]], *, counts_lines: bool) -> Iterator[_Block]:
    """Full blocks, then one that is not. The fence of a Markdown block counts as blank."""
    block, line = _Block(), 1
    while rows := list(islice(records, _RECORDS_AT_ONCE)):
        whole = "".join(texts := list(map("".join, rows)))
        *lines, line = range(line, line + len(rows) + 1)
        if counts_lines and "\n" in whole:
            *lines, line = accumulate((1 + text.count("\n") for text in texts), initial=lines[0])
        filled = list(map(str.strip, texts))
        if "```" in whole:
            filled = ["" if text[:3] == "```" else text.strip() for text in texts]
        block.rows += compress(rows, filled)
        block.lines += compress(lines, filled)
        if len(block.rows) >= _RECORDS_AT_ONCE:
            yield block
            block = _Block()
    yield block


class _Body:
    """The rows below a header. One of the wrong length is an error."""

    def __init__(self, written: list[str], unit: str) -> None:
        self._written, self._header, self._unit = written, tidied(written), unit
        self._named = max((at for at, name in enumerate(self._header) if name), default=0) + 1
        self._pieces: list[list[str]] = []
        self._rows = 0
        self._if_unnamed: InputError | None = None
        """What is wrong with the first row, should its extra cell not be a row name."""
        self.lines: list[np.ndarray] = []

    def add(self, block: _Block) -> None:
        if not (rows := block.rows):
            return
        if not self._rows:
            self._fit_header(block)
        self._rows += len(rows)
        check_size(None, width := len(self._header), self._rows)
        if self._written in rows:
            raise InputError(
                f"{self._unit} {block.lines[rows.index(self._written)]}: the header is repeated "
                "here, or else the table has no header"
            )
        if set(map(len, rows)) != {width}:
            for line, row in zip(block.lines, rows, strict=True):
                if len(row) < self._named or "".join(row[width:]).strip():
                    raise self._wrong_length(line, row)
            rows = [(row + [""] * width)[:width] for row in rows]
        self._pieces.append(list(map(BETWEEN_CELLS.join, zip(*rows, strict=True))))
        self.lines.append(np.array(block.lines, np.intp))

    def columns(self) -> tuple[list[str], list[_Found]]:
        texts = map(BETWEEN_CELLS.join, zip(*self._pieces, strict=True))
        columns = list(map(text_column, texts)) or [Labelled.of([])] * len(self._header)
        if self._if_unnamed and not _all_differ(columns[0]):
            raise self._if_unnamed
        return self._header, columns

    def _fit_header(self, block: _Block) -> None:
        header, widths = self._header, set(map(len, block.rows))
        if header[0] == "#" and widths == {len(header) - 1}:  # as NumPy writes it
            self._header, self._named = header[1:], self._named - 1
        elif widths == {len(header) + 1}:  # R writes row names, and no name for their column
            for line, row in zip(block.lines, block.rows, strict=True):
                if row[-1].strip():
                    self._if_unnamed = self._wrong_length(line, row)
                    self._header, self._named = ["", *header], len(row)
                    break

    def _wrong_length(self, line: int, row: list[str]) -> InputError:
        wanted = self._named if len(row) < self._named else len(self._header)
        expected = "the rows above have" if self._if_unnamed else "the header has"
        return InputError(
            f"{self._unit} {line}: the row has {len(row)} cells, but {expected} {wanted}"
        )


def _header_place(block: _Block) -> int:
    """The header is the first record that isn't a title, a remark, or a narrow block of details."""
    sample = block.rows
    sizes = [len(fields) - list(map(str.strip, fields)).count("") for fields in sample]
    usual = Counter(sizes).most_common(1)[0][0]
    start = 0
    for place, (size, following) in enumerate(pairwise(sizes)):
        remark = sample[place][0].startswith("#") and size < usual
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
