"""The requests about a site's graph and rows, and their replies."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, field

from docause.sites.protocol.wire import (
    MAX_AXES,
    MAX_BATCH,
    Count,
    Edge,
    Message,
    Name,
    Names,
    Pair,
    Share,
    require,
    unpacked,
)

GIVEN, SAVED = "given", "saved"
"""A site was started with its part: as its operator's assumption, or as a result of learning."""


class Hello(Message):
    """Asks for a Greeting."""


class Variable(Message):
    """A rare state is left out, and then so are all counts, which would give it away."""

    states: list[Name] | None
    """None for a continuous variable."""
    counts: list[Count] | None

    def __post_init__(self) -> None:
        require(self.counts is None or len(self.counts) == len(self.states or ()))


class Greeting(Message):
    """What a site says of itself. A neutral site has no variables."""

    variables: dict[Name, Variable]
    shared: Names
    rows: Count
    has_private: bool
    has_experiments: bool
    graph: Name | None
    """GIVEN, SAVED, or the session in which the site learned its part."""
    links_rows: bool
    receives: bool
    releases: Names
    allows_counts: bool


class View(Message):
    """Which form of its part a site is to use."""

    sinks: Names = field(default_factory=list)
    """The order in which named variables were peeled, which orients the open edges."""
    session: Name | None = None
    """The session whose transferred columns count."""


class Describe(Message):
    """Asks for an Outline."""

    view: View


class Outline(Message):
    """What a site's part says of its named variables."""

    variables: Names
    edges: list[Edge]
    projected: list[Edge]
    """The edges, with one more for each path or common cause among private variables."""
    is_open: bool
    possible: list[Pair]
    """The ends of each path through private variables that may be causal."""
    undecided: list[Pair]
    """Those of them whose first edge is `--` or, in a view with `sinks`, a doubtful arrow."""


class Peel(Message):
    """Asks for the Sinks that are left after these."""

    sinks: Names


class Sink(Message):
    """What is still adjacent to a variable that could come last, as far as one site can tell."""

    around: Names
    loose: Names
    private_around: bool
    private_loose: bool


class Sinks(Message):
    """The named variables that could be peeled next."""

    ready: dict[Name, Sink]


class Scope(Message):
    """The flags that one query puts on a site's named variables."""

    view: View
    ancestors: Names
    needed: Names
    """The ancestors that are left when the causes are taken out."""
    causes: Names


class Claim(Message):
    """Asks for Pieces."""

    scope: Scope


class Core(Message):
    """A part of a piece that is needed and hangs together without the rest."""

    number: Count
    members: Names


class Piece(Message):
    """A site's share of one district."""

    members: Annotated[Names, Meta(min_length=1)]
    edges: list[Edge]
    """Those between named variables, with an arrowhead at a member."""
    family: Names
    private: Count
    """The number of private variables among its members and their parents."""
    cores: list[Core]


class Pieces(Message):
    """The pieces that have a named member."""

    pieces: list[Piece]


class Shrink(Message):
    """Asks for the Remains of a district around these cores, with these named variables left."""

    scope: Scope
    cores: list[Count]
    left: Names


class Remains(Message):
    """Of those left, who reaches the cores by `->` and by `<->`, and who reaches whom."""

    leading: Names
    leads: list[Pair]
    joined: Names
    joins: list[Pair]


class Multiply(Message):
    """Asks for the Factors of the site's own districts, summed over all but `keep`."""

    scope: Scope
    owned: Names
    keep: Names
    above: dict[Name, Names]
    """The ancestors of each named variable, by paths at any site.

    Where a learned part has no such path, the site allows for a weak edge that it may have missed.
    """
    seed: Count


class TableAxis(Message):
    """One variable of a table."""

    name: Name
    states: Annotated[list[Name], Meta(min_length=1)]


class Tabular(Message):
    """A message with axes. Cells are listed with the last axis running fastest."""

    axes: Annotated[list[TableAxis], Meta(min_length=1)]

    @property
    def shape(self) -> list[int]:
        """The length of each axis."""
        return [len(axis.states) for axis in self.axes]

    def __post_init__(self) -> None:
        require(len({axis.name for axis in self.axes}) == len(self.axes))
        require(all(len(set(axis.states)) == len(axis.states) for axis in self.axes))


class Distribution(Tabular):
    """The chances of the last `outcomes` axes when the others are set."""

    outcomes: Annotated[int, Meta(ge=1)]
    shares: list[Share]
    least: list[Share]
    """Lower where the shares lean on cases that no row shows."""
    draws: str
    """Packed 32-bit floats: the shares again, with one more axis, for the interval."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.outcomes <= len(self.axes))
        require(len(self.shares) == len(self.least) == math.prod(self.shape))
        width, draws = math.prod(self.shape[-self.outcomes :]), unpacked(self.draws, "<f4")
        require(np.allclose(np.reshape(self.shares, (-1, width)).sum(axis=1), 1))
        require((np.array(self.least) <= np.array(self.shares) + 1e-9).all())
        require(len(draws) and not len(draws) % len(self.shares))
        require(((draws >= 0) & (draws <= 1.001)).all())


class Factors(Message):
    """Distributions whose product is the site's share of an answer."""

    factors: list[Distribution]


class Tabulate(Message):
    """Asks for Tallies."""

    tables: Annotated[
        list[Annotated[list[Name], Meta(min_length=1, max_length=MAX_AXES)]],
        Meta(max_length=MAX_BATCH),
    ]


class Tally(Tabular):
    """A count table."""

    counts: list[Count]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.counts) == math.prod(self.shape))


class Tallies(Message):
    """A count table for each list of variables."""

    tables: list[Tally]


class Pool(Message):
    """Asks for the Joint count table, which needs the operator's consent for every column."""


class Joint(Tabular):
    """The count table over all named variables, without its empty cells."""

    cells: str
    """Packed 16-bit states, cell by cell; -1 is a missing value."""
    counts: list[Count]

    def __post_init__(self) -> None:
        super().__post_init__()
        cells = unpacked(self.cells, "<i2").reshape(len(self.counts), len(self.axes))
        require(((cells >= -1) & (cells < self.shape)).all())
        require(sum(self.counts) * len(self.axes) <= 1 << 29)
