"""CSV, TSV and space-separated text, through the standard library's reader."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from docause.base.errors import InputError, LimitError
from docause.tables.files.layout import find_table
from docause.tables.raw import MAX_COLUMNS, Cells

MAX_CELL_LENGTH = 1 << 24
"""The most characters in one cell."""

_SEPARATORS = ("\t", ";", "|", ",", " ")
_RECORDS_SAMPLED = 100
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
        separator = _separator(text[: 1 << 20], spaces_may_separate)
    text = _closed_up(text, " ") if separator == " " else text
    _check_width(text[: 1 << 20], separator, source)
    marked = _without_bare_na(text, separator)
    notes = ("read NA without quotes as missing, as R writes it",) * (marked != text)
    try:
        cells = find_table(_reader(marked, separator), source, separator=separator)
    except csv.Error:  # the reader takes spaces before a quoted cell, but not after it
        marked = _closed_up(marked, separator)
        _check_quotes(_reader(marked, separator), source)
        cells = find_table(_reader(marked, separator), source, separator=separator)
    return replace(cells, notes=(*cells.notes, *notes))


def _check_width(start: str, separator: str, source: str) -> None:
    """Refuse a table that is too wide before whole lines of it become strings."""
    with suppress(csv.Error):
        widest = max(map(len, islice(_reader(start, separator), _RECORDS_SAMPLED)), default=0)
        if widest > MAX_COLUMNS:
            limit = f"the limit is {MAX_COLUMNS:,}"
            raise LimitError(f"{source}: has at least {widest:,} columns; {limit}")


def _check_quotes(reader: Any, source: str) -> None:
    line = 1
    try:
        for _ in reader:
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line}: a quoted cell doesn't end where it should ({error})"
        ) from None


def _reader(text: str, separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))  # one for all readers
    # A StringIO would take four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="\n")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _closed_up(text: str, separator: str) -> str:
    """The text without spaces after a closing quote or, if they separate, at a line's end."""
    if separator == " ":
        return re.sub(r"(?<! ) ++$", "", text.replace("\t", " "), flags=re.MULTILINE)
    return re.sub(rf'" ++(?={re.escape(separator)}|$)', '"', text, flags=re.MULTILINE)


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
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            reader = _reader(_closed_up(start, separator), separator)
            for fields in islice(reader, _RECORDS_SAMPLED):
                widths[len(fields)] += 1
        narrowest = 2 if separator != " " or spaces_may_separate else 3
        best = max((count for width, count in widths.items() if width >= narrowest), default=0)
        return best if best >= widths[1] or separator == "," else 0

    start = "\n".join(start.split("\n", 4 * _RECORDS_SAMPLED)[: 4 * _RECORDS_SAMPLED])
    present = [sign for sign in _SEPARATORS if sign in start]
    scores = {} if present == [","] else {sign: agreement(sign) for sign in present}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","
