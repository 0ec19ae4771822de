"""The form of all that passes between a caller and a site, or between two sites.

A message is one JSON object, checked on arrival at either end. A request's step is the name of its
class. No field has room for a name that the site's operator has not made public.
"""

import base64
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import Meta, Struct, json
from numpy.typing import NDArray

VERSION = 1
MAX_REQUEST_BYTES = 1 << 20
MAX_TABLE_BYTES = 128 << 20
"""For a reply, and for columns that one site sends to another."""
MAX_BATCH = 4000
MAX_CELLS = 10_000
MAX_AXES = 30
WITHHELD = 451
"""The status of a refusal for small cells."""

Name = Annotated[str, Meta(min_length=1, max_length=1000)]
Names = Annotated[list[Name], Meta(max_length=5000)]
Pair = tuple[Name, Name]
Edge = tuple[Name, Literal["->", "--", "<->"], Name]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]
Share = Annotated[float, Meta(ge=0, le=1 + 1e-6)]
Amount = Annotated[float, Meta(ge=0)]


def packed(values: NDArray[Any], kind: str) -> str:
    """An array as text: its items, of the NumPy type `kind`, in base 64."""
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def unpacked(text: str, kind: str) -> NDArray[Any]:
    """The flat array that `packed` wrote."""
    return np.frombuffer(base64.b64decode(text, validate=True), kind)


class Message(Struct, forbid_unknown_fields=True):
    """The base of requests, replies and their parts."""

    def encoded(self) -> bytes:
        """The JSON text."""
        return json.encode(self, enc_hook=str.__str__)  # a name may be of a subclass of str

    @classmethod
    def decoded(cls, body: bytes) -> Self:
        """The message in this JSON text, or a ValueError."""
        return json.decode(body, type=cls)


def step_of(kind: type[Message]) -> str:
    """The last part of the address to which such a request is posted."""
    return kind.__name__.lower()


def require(condition: object) -> None:
    """Refuse a message, by a ValueError, unless this holds."""
    if not condition:
        raise ValueError("the fields don't fit together")


class Failure(Message):
    """The body of every reply whose status is not 200."""

    error: Annotated[str, Meta(max_length=2000)]
