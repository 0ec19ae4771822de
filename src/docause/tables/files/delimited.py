"""CSV, TSV and space-separated text, through Arrow's reader."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from docause.base.errors import InputError, LimitError
from docause.tables.arrow import in_one_chunk
from docause.tables.files.layout import find_table
from docause.tables.files.records import Records
from docause.tables.raw import MAX_COLUMNS, Cells, check_size

MAX_RECORD_BYTES = 1 << 26

_BLOCK_BYTES, _BYTES_FOR_A_COLUMN = 1 << 21, 1 << 12
"""A block that stays in the processor's cache is parsed a third quicker."""
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_SEPARATORS = ("\t", ";", "|", ",", " ")
_RECORDS_SAMPLED = 101
_FIRST_LINES = re.compile(rf"(?:.*+\n){{{4 * _RECORDS_SAMPLED - 1}}}.*")
_OTHER_TEXT = {
    "a web page or XML": r"(?i)\s*<(?:!doctype|html|table|\?xml)[\s>]",
    "JSON": r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:',
    "a Git LFS pointer to a file that has not been fetched": r"version https://git-lfs",
}


def text_cells(text: str, source: str, *, spaces_may_separate: bool) -> Cells:
    """The table in some text."""
    for kind, start in _OTHER_TEXT.items():
        if re.match(start, text):
            raise InputError(f"{source}: is {kind}, not a table of delimited text")
    if stated := re.match(r'"?sep=([\t -!#-~])"?\n', text):  # as Excel is told the separator
        separator, text = stated[1], text[stated.end() - 1 :]
    else:
        separator = _separator(_start(text), spaces_may_separate)
    if separator == " " or _has_stray_quote(text, separator):
        text = _closed_up(text, separator)
        _check_quotes(text, separator, source)
    marked = _without_bare_na(text, separator)
    notes = ("read NA without quotes as missing, as R writes it",) * (marked != text)
    records, breaks = _records(marked, separator, source)
    lines = np.arange(1, len(records) + 1)
    if '"' in text and breaks + (text[-1] != "\n") > len(records):
        lines[1:] += records.breaks().cumsum()[:-1]
    cells = find_table(records, lines, source, separator=separator)
    return replace(cells, notes=(*cells.notes, *notes))


def _records(text: str, separator: str, source: str) -> tuple[Records, int]:
    """The records, and the number of line breaks.

    Arrow takes records of one width, and hands back the others, such as a title.
    """
    head, odd = _first_records(text, separator), {}
    widths = Counter(map(len, head))
    if max(widths, default=0) > MAX_COLUMNS:
        limit = f"the limit is {MAX_COLUMNS:,}"
        raise LimitError(f"{source}: has at least {max(widths):,} columns; {limit}")
    width = max(widths, key=lambda width: (widths[width] * bool(width), width), default=0) or 1
    content = text.encode(errors="replace") or b"\n"
    breaks = int(np.count_nonzero(np.frombuffer(content, np.uint8) == 10))
    check_size(source, width, breaks - 1)

    def set_apart(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = list(map(str, range(width)))
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_apart,
    )
    as_text = pyarrow.csv.ConvertOptions(
        check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
    )
    for size in (max(_BLOCK_BYTES, _BYTES_FOR_A_COLUMN * width), MAX_RECORD_BYTES):
        reading = pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
        with suppress(pa.ArrowInvalid):  # a record must fit in a block
            table = pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, as_text)
            break
    else:
        limit = f"the limit of {MAX_RECORD_BYTES >> 20} MiB"
        raise LimitError(f"{source}: a row is longer than {limit}")
    rows = dict(zip(odd, _reader(odd.values(), separator), strict=True))
    return Records(list(map(in_one_chunk, table.columns)), rows, head[:-1]), breaks


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))  # one for all readers
    return csv.reader(lines, delimiter=separator, strict=True)


def _first_records(text: str, separator: str) -> list[list[str]]:
    """The last of them may be cut short."""
    records = list[list[str]]()
    with suppress(csv.Error):
        records.extend(islice(_reader(io.StringIO(_start(text)), separator), _RECORDS_SAMPLED))
    return records


def _start(text: str) -> str:
    lines = _FIRST_LINES.match(text, endpos=1 << 20)
    return text[: 1 << 20] if lines is None else lines[0]


def _has_stray_quote(text: str, separator: str) -> bool:
    """Whether some quote neither opens a cell, closes one nor is doubled inside one."""
    if '"' not in text:
        return False
    signs = np.frombuffer(f"\n{text}\n".encode(errors="replace"), np.uint8)
    quotes = np.flatnonzero(signs == ord('"'))
    outside = np.append(signs[quotes[::2] - 1], signs[quotes[1::2] + 1]).tobytes()
    return bool(len(quotes) % 2 or outside.translate(None, f'"\n{separator}'.encode()))


def _closed_up(text: str, separator: str) -> str:
    """The text without spaces around a quoted cell or, if they separate, with one at a time."""
    if separator == " ":
        text = re.sub(r"(?<! ) ++$", "", text.replace("\t", " "), flags=re.MULTILINE)
        return re.sub(rf"(?<![^ \n])(?:({_QUOTED})| +)", r"\1", text)
    if not (' "' in text or '" ' in text):
        return text
    return re.sub(rf'(?<![^{re.escape(separator)}\n]) *+(?:({_QUOTED}) *+|("))', r"\1\2", text)


def _check_quotes(text: str, separator: str, source: str) -> None:
    """Arrow would let a quote that is never closed swallow the rows after it."""
    inside = rf"[^{re.escape(separator)}\n]"
    sound = rf'(?:[^"]*+(?:(?<={inside})"|{_QUOTED}(?!{inside})))*+[^"]*+'
    if (found := re.match(sound, text)) and found.end() < len(text):
        line = text.count("\n", 0, found.end()) + 1
        raise InputError(f"{source}, line {line}: a quoted cell doesn't end where it should")


def _without_bare_na(text: str, separator: str) -> str:
    """R puts every name and text in quotes, so that NA without them is missing and "NA" is not."""
    if not text.startswith('"') or "NA" not in text:
        return text
    pieces = text.split('"')
    bare, inside = "\0".join(pieces[::2]), rf"[^\n{re.escape(separator)}]"
    has_bare_words = re.search(r"[^\W\deETZ]", re.sub("NA|NaN|TRUE|FALSE|Inf", "", bare))
    if not has_bare_words:
        pieces[::2] = re.sub(rf"NA(?<!{inside}NA)(?!{inside})", '""', bare).split("\0")
    return '"'.join(pieces)


def _separator(start: str, spaces_may_separate: bool) -> str:
    """The separator that cuts the most records into one same number of fields."""

    def agreement(separator: str) -> int:
        widths = Counter(map(len, _first_records(_closed_up(start, separator), separator)))
        narrowest = 2 if separator != " " or spaces_may_separate else 3
        best = max((count for width, count in widths.items() if width >= narrowest), default=0)
        return best if best >= widths[1] or separator == "," else 0

    present = [sign for sign in _SEPARATORS if sign in start]
    scores = {} if present == [","] else {sign: agreement(sign) for sign in present}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","
