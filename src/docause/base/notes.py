"""Notes on a result: text to users, and a kind by which code tells them apart."""

from typing import Self


class Note(str):
    """A sentence with a `kind`. Stored results keep only the text."""

    kind: str

    def __new__(cls, text: str, kind: str = "") -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note


def kind_of(note: str) -> str:
    """A note's kind, or "" for plain text."""
    return note.kind if isinstance(note, Note) else ""
