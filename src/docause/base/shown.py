"""Lets a result show itself in a notebook and turn into a frame.

A notebook asks the value itself, yet how a value looks is decided in a higher folder. So this file
only states what views must do, and the package's root supplies them.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    import polars as pl


class Views(Protocol):
    """The forms that a result can take."""

    def polars_frame(self, result: object) -> "pl.DataFrame":
        """The result as a Polars frame."""

    def pandas_frame(self, result: object) -> Any:
        """The result as a pandas frame."""

    def notebook_html(self, result: object) -> str:
        """The result as a piece of HTML."""

    def plain_text(self, result: object) -> str:
        """The result as the command prints it."""

    def chart(self, result: object, kind: str) -> str:
        """An answer as the text of an SVG file."""


class Shown:
    """The base of graphs, networks, learned results, plans and answers."""

    __slots__ = ()

    load_views: ClassVar[Callable[[], Views]]

    def to_polars(self) -> "pl.DataFrame":
        """A Polars frame with a row for each edge, experiment or answer."""
        return Shown.load_views().polars_frame(self)

    def to_pandas(self) -> Any:
        """A pandas frame with a row for each edge, experiment or answer."""
        return Shown.load_views().pandas_frame(self)

    def plot(self, kind: str = "effect") -> str:
        """An answer's "effect", "dose-response", "overlap", "balance" or "sensitivity", as SVG."""
        return Shown.load_views().chart(self, kind)

    def __str__(self) -> str:
        return Shown.load_views().plain_text(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return Shown.load_views().notebook_html(self)
