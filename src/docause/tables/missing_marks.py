"""How programs spell a missing value, and a spreadsheet a failed formula."""

import re
from collections.abc import Sequence
from string import ascii_lowercase

_NOT_AVAILABLE = (
    "#N/A #NV #N/D #N/D! #N/B #I/T #SAKNAS! #PUUTTUU! #YOK #HIÁNYZIK #NENÍ_K_DISPOZICI "
    "#\u041d/\u0414 #\u0394/\u03a5"
)
"""Excel's mark, in its languages."""

ALWAYS_MISSING = frozenset(["", "*", "?", "NaN", "nan", "<NA>", "\\N", *_NOT_AVAILABLE.split()])
"""These are missing among text too. The one with a backslash is MySQL's and PostgreSQL's."""

_DOTTED = frozenset([".", "._", *(f".{letter}" for letter in ascii_lowercase)])
"""Stata's and SAS's."""
_AMONG_NUMBERS = _DOTTED | {"na", "n/a", "n.a.", "nan", "null", "-", "\u2013", "\u2014"}
_FORMULA_ERROR = re.compile(r"#[¡¿]?[\w/.]+[!?]|#{4,}|Err:5\d\d")


def is_missing_number(label: str) -> bool:
    """Whether this marks a missing value where it stands among numbers or dates."""
    return label in ALWAYS_MISSING or label.lower() in _AMONG_NUMBERS


def missing_among_text(labels: Sequence[str], *, file_uses_na: bool) -> frozenset[str]:
    """The marks of a missing value, less any that the other states resemble.

    `.c` may be a file's extension beside `.py`, and `NA` is a region beside `EU`.
    """
    if not file_uses_na and "." not in "".join(label[:1] for label in labels):
        return ALWAYS_MISSING
    dotted = {label for label in labels if label.lower() in _DOTTED}
    states = set(labels) - dotted - ALWAYS_MISSING - {"NA"}
    are_words = states and all(state[0] != "." and re.search(r"\w", state) for state in states)
    are_codes = any(re.fullmatch("[A-Z]{2,5}", state) for state in states)
    marks = ALWAYS_MISSING | {"NA"} if file_uses_na and not are_codes else ALWAYS_MISSING
    return marks | dotted if are_words else marks


def is_formula_error(label: str) -> bool:
    """Whether this is an error such as `#DIV/0!` or `#WERT!`, in any language."""
    found = label[:1] in "#E" and label not in ALWAYS_MISSING and _FORMULA_ERROR.fullmatch(label)
    return bool(found) and (label[0] == "E" or label == label.upper())
