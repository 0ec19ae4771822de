"""The requests with which sites that have the same columns learn one graph, and their replies."""

from typing import Annotated

from msgspec import Meta, field

from docause.sites.protocol.wire import MAX_AXES, MAX_BATCH, Amount, Message, Name, Names, Pair


class Prepare(Message):
    """Asks for the Basis, which takes a while the first time."""


class Basis(Message, kw_only=True):
    """What the site's scores and statistics rest on."""

    is_altered: bool = field(name="stands_in")
    """Whether those are synthetic rows, or only some of the real ones."""
    copies: list[Pair]
    """Categorical columns that are the same but for their labels, the earlier name first."""


class Orient(Message):
    """Asks for Arrows."""


class Arrows(Message):
    """The causes and effects that the site's own experiments show."""

    arrows: list[Pair]


class Family(Message):
    """A child with its parents as they are, and then with each candidate added or removed."""

    child: Name
    parents: Annotated[list[Name], Meta(max_length=MAX_AXES)]
    candidates: Names


class Rate(Message):
    """Asks for Scores."""

    score: Name | None
    families: Annotated[list[Family], Meta(max_length=MAX_BATCH)]


class Scores(Message):
    """In nats, without a prior on edges. None is a family too large to score."""

    scores: list[float | None]


class Examine(Message):
    """Asks for Statistics. Each question is a, b, and equally many variables given."""

    test: Name | None
    questions: Annotated[
        list[Annotated[list[Name], Meta(min_length=2, max_length=MAX_AXES)]],
        Meta(min_length=1, max_length=MAX_BATCH),
    ]


class Statistics(Message):
    """For each question the value, its degrees of freedom and the rows behind it."""

    statistics: list[tuple[Amount, Amount, Amount]]
