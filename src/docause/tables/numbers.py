"""Numbers as people write them: decimal points or commas, with or without thousands marks."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

DecimalMark = Literal[".", ","]

LONGEST_WHOLE = 15
"""More digits than a float holds exactly make a code, and so does a leading zero: 007 is not 7."""

_SPACES = " \u00a0\u202f\u2009'\u2019"
_NARROW = {ord(sign) + 0xFEE0: sign for sign in "0123456789+-.,"}
"""East Asian keyboards type these in full width."""
_WHOLE = rf"0|[1-9][0-9]{{0,{LONGEST_WHOLE - 1}}}"
_EXPONENT = r"[eE][+-]?[0-9]{1,3}"
LONG_WHOLE = re.compile(rf"[+-]?[1-9][0-9]{{{LONGEST_WHOLE},}}")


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
    texts = (x if x.isascii() else x.translate(_NARROW) for x in labels)
    return np.array([float(x.translate(plain)) if fits(x) else np.nan for x in texts], np.float64)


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
