"""The errors that users are meant to read. Any other exception is a fault of ours."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any

_MOST_NAMES_LISTED = 12
_LONGEST_NAME = 200
_WITHIN_FILE = re.compile(r"(line|row) \d+[:,]")


class InputError(ValueError):
    """Input that can't be used. The message names the file, the place and the cause."""


class LimitError(InputError):
    """Input past a stated limit, refused before the time or the memory is spent."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that isn't among `known`, with the nearest one suggested."""
    name = _shortened(name)
    return InputError(f"unknown {what} {name!r}{suggestion(name, known)}")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause to end a message with: the nearest known name, or else some of the choices."""
    choices = list(known)
    by_folded = {choice.casefold(): choice for choice in reversed(choices)}
    if nearest := get_close_matches(_shortened(name).casefold(), by_folded, n=1, cutoff=0.55):
        return f"; did you mean {by_folded[nearest[0]]!r}?"
    if not choices:
        return ""
    more = ", ..." if len(choices) > _MOST_NAMES_LISTED else ""
    listed = (repr(_shortened(choice)) for choice in choices[:_MOST_NAMES_LISTED])
    return f"; the choices are {', '.join(listed)}{more}"


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def optional_library(name: str, extra: str, purpose: str) -> Any:
    """A library of one of our extras, or an error that says how to get it."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f'{purpose} needs {name}; run: pip install "docause[{extra}]"') from None


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` (a file, a line, a variable) before the message of any InputError inside."""
    try:
        yield
    except InputError as error:
        sign = "," if _WITHIN_FILE.match(str(error)) else ":"
        raise type(error)(f"{place}{sign} {error}") from None
