"""A file's column of text, as labels or, if it holds many plain numbers, as those."""

import re
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from docause.tables.arrow import Texts, bytes_of, from_bytes, taken, values_of
from docause.tables.numbers import LONGEST_WHOLE, DecimalMark
from docause.tables.raw import Labelled, Numerals, tidied

_MOST_LABELS = 20
"""Where a column's ends show more numbers than this, it is quicker not to tell its cells apart."""
_CELLS_AT_AN_END = 100
_NUMERAL = re.compile(r" *-?[0-9][0-9.,]*(?:[eE][+-]?[0-9]+)? *")
_PLAIN = (
    rf"^-?(?:[0-9]{{1,{LONGEST_WHOLE}}}|[0-9]+\.[0-9]+|[0-9]+(?:\.[0-9]+)?[eE][+-]?[0-9]{{1,2}})$"
)
_NOT_THOUSANDS = r"^-?(?:0|[0-9]{4,})\.|\.(?:[0-9]{0,2}|[0-9]{3}.+|.*[^0-9].*)$"
_OTHER_MARK = bytes.maketrans(b".,", b",.")

Mask = NDArray[np.bool_]


def text_column(cells: Texts) -> Labelled | Numerals:
    """The numbers are those that need no second look: not 007, 1,000.5 or a very long code."""
    ends = pa.concat_arrays([cells[:_CELLS_AT_AN_END], cells[-_CELLS_AT_AN_END:]]).unique()
    sample = ends[: 3 * _MOST_LABELS].to_pylist() if len(ends) > _MOST_LABELS else []
    if len([*islice(filter(_NUMERAL.fullmatch, sample), _MOST_LABELS + 1)]) <= _MOST_LABELS:
        return _labelled(cells)
    content, starts = bytes_of(cells)
    if b" " in content:
        content, starts = bytes_of(pc.ascii_trim(cells, " "))
    mark: DecimalMark = "," if b"," in content[:10_000] else "."
    content = content.translate(_OTHER_MARK) if mark == "," else content
    text, plain = from_bytes(content, starts), _like_numbers(content, starts)
    try:
        values = _numbers(text, plain)
    except pa.ArrowInvalid:
        values = np.full(1, np.inf)
    if (np.abs(values) >= 10**LONGEST_WHOLE).any():
        values = _numbers(text, plain := plain & _matching(text, _PLAIN))
    others = [] if plain.all() else taken(cells, np.flatnonzero(~plain)).unique().to_pylist()
    if b"." not in content:
        return Numerals(values, None, False, tidied(others), partial(_labelled, cells))
    first = (text[at].as_py() for at in np.flatnonzero(plain[:_MOST_LABELS]).tolist())
    sure = any(re.search(_NOT_THOUSANDS, cell) for cell in first)
    sure = sure or bool((_matching(text, _NOT_THOUSANDS) & plain).any())
    marked = mark if sure or (_matching(text, r"\.") & plain).any() else None
    return Numerals(values, marked, sure, tidied(others), partial(_labelled, cells))


def _labelled(cells: Texts) -> Labelled:
    coded = cells.dictionary_encode()
    return Labelled(tidied(coded.dictionary.to_pylist()), values_of(coded.indices))


def _like_numbers(content: bytes, starts: NDArray[np.int64]) -> Mask:
    """The cells that start and end with a digit, but for a minus, and have no leading zero."""
    signs = np.frombuffer(content + b"  ", np.uint8) - np.uint8(ord("0"))
    first, ends = starts[:-1], starts[1:]
    first = first + (signs.take(first) == (ord("-") - ord("0")) % 256)
    lead = signs.take(first)
    padded = (lead == 0) & (signs[1:].take(first, mode="clip") < 10) & (first + 1 < ends)
    return np.asarray((first < ends) & (lead < 10) & (signs.take(ends - 1) < 10) & ~padded)


def _numbers(text: Texts, plain: Mask) -> NDArray[np.float64]:
    if plain.all():
        return values_of(text.cast(pa.float64()))
    values = np.full(len(plain), np.nan)
    values[plain] = values_of(taken(text, np.flatnonzero(plain)).cast(pa.float64()))
    return values


def _matching(text: Texts, pattern: str) -> Mask:
    return values_of(pc.match_substring_regex(text, pattern))
