"""Numbers as people write them: decimal points or commas, with or without thousands marks."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

DecimalMark = Literal[".", ","]

LONGEST_WHOLE = 15
"""More digits than a float holds exactly make a code, and so does a leading zero: 007 is not 7."""

BETWEEN_CELLS = "\0"
"""Joins a column's cells in one string. No table's text holds it."""

_SPACES = " \u00a0\u202f\u2009'\u2019"
_WHOLE = rf"0|[1-9][0-9]{{0,{LONGEST_WHOLE - 1}}}"
_EXPONENT = r"[eE][+-]?[0-9]{1,3}"
LONG_WHOLE = re.compile(rf"[+-]?[1-9][0-9]{{{LONGEST_WHOLE},}}")

_NOT_PLAIN = re.compile(
    rf"\0(?! *+-?(?:{_WHOLE}|(?:0|[1-9][0-9]*+)(?=[.eE])(?:\.[0-9]++)?(?:[eE][+-]?[0-9]{{1,2}})?)"
    r" *+(?![^\0]))([^\0]*+)"
)
_NOT_THOUSANDS = re.compile(r"\.(?![0-9]{3} *+(?![^\0]))|\0 *+-?(?:0|[0-9]{4,})\.")
_OTHER_MARK = str.maketrans(".,", ",.")


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:[{thousands}][0-9]{{3}})+|(?:[{_SPACES}][0-9]{{3}})+)"
    if thousands == ",":
        grouped += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs
    fraction = rf"(?:{_WHOLE}|[1-9][0-9]*|{grouped})?[{decimal}][0-9]+"
    number = rf"(?:{_WHOLE}|{grouped})[{decimal}]?|{fraction}"
    return rf"[+\-\u2212]?(?:{number})(?:{_EXPONENT})?"


_STYLES = {
    decimal: (
        re.compile(_pattern(decimal, thousands)).fullmatch,
        str.maketrans(f"{decimal}\u2212", ".-", thousands + _SPACES),
    )
    for decimal, thousands in ((".", ","), (",", "."))
}


def parse_numbers(labels: Sequence[str], decimal: DecimalMark) -> NDArray[np.float64]:
    """Each label's value, or NaN where it isn't a number written with this decimal mark."""
    fits, plain = _STYLES[decimal]
    return np.array([float(x.translate(plain)) if fits(x) else np.nan for x in labels], np.float64)


def plain_numbers(joined: str) -> tuple[NDArray[np.float64], DecimalMark | None, bool, list[str]]:
    """A whole column at once, through msgspec: JSON has no number such as 007 or 1,000.5.

    Gives each cell's number or NaN; the decimal mark, if any number has one; whether one has it
    where no thousands mark can stand; and the distinct cells that aren't plain numbers.
    """
    mark: DecimalMark = "," if "," in joined[:10_000] else "."
    text = BETWEEN_CELLS + (joined.translate(_OTHER_MARK) if mark == "," else joined)
    values, others = None, list[str]()
    if "," not in text:
        with suppress(msgspec.DecodeError):
            values = _decoded(text, list[float])
    if values is None or np.abs(values).max(initial=0) >= 10**LONGEST_WHOLE:
        pieces = _NOT_PLAIN.split(text)
        others, text = list(dict.fromkeys(pieces[1::2])), f"{BETWEEN_CELLS}null".join(pieces[::2])
        others = [cell.translate(_OTHER_MARK) for cell in others] if mark == "," else others
        values = _decoded(text, list[float | None])
    if "." not in text:
        return values, None, False, others
    return values, mark, bool(_NOT_THOUSANDS.search(text)), others


def _decoded(text: str, kind: type) -> NDArray[np.float64]:
    listed = f"[{text[1:].replace(BETWEEN_CELLS, ',')}]"
    values: list[float] = msgspec.json.decode(listed, type=kind)
    return np.fromiter(values, np.float64, len(values))


def without_unit(labels: Sequence[str]) -> tuple[list[str], str] | None:
    """The labels without the one currency or percent sign that they carry, and that sign."""
    signs = [x for x in set("".join(labels)) if x == "%" or unicodedata.category(x) == "Sc"]
    if len(signs) != 1:
        return None
    sign = re.escape(signs[0])
    unit = re.compile(rf"^([+\-]?){sign}\s*|{sign}$")
    return [unit.sub(r"\1", label, count=1).rstrip() for label in labels], signs[0]


def number_text(value: float) -> str:
    """The one spelling of a number as a state, so that 1 and 1.0 are the same state."""
    whole = isinstance(value, int) or (value.is_integer() and abs(value) < 1e15)
    return str(int(value)) if whole else repr(value)
