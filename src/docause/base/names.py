"""Ordering and matching names, so that the order and letter case of the input change nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable

_DIGITS = re.compile(r"[0-9]{1,18}")


def natural_key(name: str) -> str:
    """Sort key that ignores letter case and puts X2 before X10."""
    return f"{_DIGITS.sub(_padded, name.casefold())}\0\0{name}"


def _padded(digits: re.Match[str]) -> str:
    return f"\0{digits[0]:0>18}"


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names, sorted by `natural_key`."""
    return tuple(sorted(set(names), key=natural_key))


def matching(name: str, known: Collection[str]) -> str | None:
    """`name` if it is known, else the one known name that differs only in letter case or in how
    its accents are stored."""
    if name in known:
        return name
    folded = _folded(name)
    alike = [other for other in known if _folded(other) == folded]
    return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def as_names(labels: object) -> list[str]:
    """One name or several, as text. A frame's or an array's columns may be labelled by numbers."""
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return list(map(str, labels))
    return [str(labels)]


def lagged(name: str, lag: int) -> str:
    """The name of a variable so many steps earlier, as Tetrad writes it: `X:2`."""
    return f"{name}:{lag}" if lag else name


def split_lag(name: str) -> tuple[str, int]:
    """The variable and the lag that such a name stands for. Any other has the lag 0."""
    found = re.fullmatch(r"(.+):([1-9][0-9]{0,8})", name, re.DOTALL)
    return (found[1], int(found[2])) if found else (name, 0)


def is_named_after(name: str, other: str) -> bool:
    """Whether a name is the other with letters added, as `log_wage` and `agesq` are."""
    name, other = name.casefold(), other.casefold()
    return other in name and any(map(str.isalpha, name.replace(other, "", 1)))
