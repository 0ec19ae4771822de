"""Numbers as people write them: decimal points or commas, with or without thousands marks."""

import re
import unicodedata
from collections import Counter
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
_NEGATIVE = re.compile(r"^(?:\((\d+[.,][\d.,]+)\)|(\d+[.,][\d.,]+)-)$")
"""As accounts write one. Without a mark, `(1)` and `65-` are rather states."""
_MEASURED = re.compile(
    r"(?P<number>[+\-]?[0-9][0-9.,]*)(?:\s|(?![A-Z]$|st$|nd$|rd$|th$))"
    r"(?P<unit>(?:[KM] ?)?(?:°|[^\W\d_])(?:[^\W\d_]|/)*)"
)
"""`12B` is rather a seat, and `3rd` a rank."""
_NOT_ZERO = re.compile(r"[+\-]?[0.,]*[1-9]")
"""Only zero needs no unit: beside `290`, `306 K` may be kelvins or thousands."""
_SECONDS = {"ns": 1e-9, "µs": 1e-6, "\u03bcs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1.0} | {
    word + plural: length
    for word, length in (("min", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800))
    for plural in ("", "s")
}
_LARGE = {"": 1.0, "k": 1e3, "Mil": 1e6, "Bil": 1e9} | {
    letter + binary: float(step**power)
    for power, letter in enumerate("KMGT", start=1)
    for binary, step in (("", 1000), ("i", 1024))
}
_PREFIXES = _LARGE | {"n": 1e-9, "µ": 1e-6, "\u03bc": 1e-6, "m": 1e-3}
"""The small ones need a unit after them: `1.2m` may be metres or millions."""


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
    texts = (_NEGATIVE.sub(r"-\1\2", x) if x.endswith((")", "-")) else x for x in texts)
    return np.array([float(x.translate(plain)) if fits(x) else np.nan for x in texts], np.float64)


def without_unit(labels: Sequence[str]) -> tuple[list[str], str, list[float]] | None:
    """The labels without their unit, that unit, and how many of it each label's own unit is.

    A unit is one currency or percent sign, or a word after the number. Dashboards choose each
    cell's multiple, as in `950 ms` and `1.2 s`; the commonest is kept.
    """
    signs = [x for x in set("".join(labels)) if x == "%" or unicodedata.category(x) == "Sc"]
    if len(signs) == 1:
        sign = re.escape(signs[0])
        unit = re.compile(rf"^([+\-]?){sign}\s*|{sign}$")
        bare = [unit.sub(r"\1", label, count=1).rstrip() for label in labels]
        return bare, signs[0], [1.0] * len(labels)
    found = [_MEASURED.fullmatch(label) for label in labels]
    words = Counter(one["unit"] for one in found if one)
    if 2 * words.total() <= len(labels):
        return None
    plain = (x for x, one in zip(labels, found, strict=True) if not one and _NOT_ZERO.match(x))
    if any(plain) or (sizes := _multiples(set(words))) is None:
        return None
    usual = max(sorted(words), key=words.__getitem__)
    bare = [one["number"] if one else label for one, label in zip(found, labels, strict=True)]
    return bare, usual, [sizes[one["unit"] if one else usual] / sizes[usual] for one in found]


def _multiples(units: set[str]) -> dict[str, float] | None:
    """The size of each, if all measure the same thing."""
    if len(units) == 1:
        return dict.fromkeys(units, 1.0)
    if units <= _SECONDS.keys():
        return _SECONDS
    shortest = min(sorted(units), key=len)
    for base in (shortest[cut:] for cut in (2, 1, 0)):
        prefixes = {unit: unit.removesuffix(base).strip() for unit in units if unit.endswith(base)}
        known = _PREFIXES if base else _LARGE
        if len(prefixes) == len(units) and set(prefixes.values()) <= known.keys():
            return {unit: _PREFIXES[prefix] for unit, prefix in prefixes.items()}
    return None


def number_text(value: float) -> str:
    """The one spelling of a number as a state, so that 1 and 1.0 are the same state."""
    whole = isinstance(value, int) or (value.is_integer() and abs(value) < 1e15)
    return str(int(value)) if whole else repr(value)
