"""The messages that move columns between sites, learn a graph with them, and plan on it."""

from typing import Annotated

from msgspec import Meta

from docause.sites.protocol.messages import Scope
from docause.sites.protocol.wire import Amount, Count, Edge, Message, Name, Names, Share

RatedEdge = tuple[Edge, Share | None]
"""An edge with its confidence."""


class Transfer(Message, kw_only=True):
    """Asks a site whether it would send columns to another, or if `commit` is set to send them."""

    session: Name
    sender: Name
    to: Name
    columns: Names
    """The named columns. The site works out by itself which private ones must go with them."""
    commit: bool = False


class Lend(Transfer):
    """For a query: the families of the district with these members."""

    scope: Scope
    members: Names


class Contribute(Transfer):
    """For learning: the neighbours of the shared variables."""


class Consent(Message):
    """An operator's answer to a Transfer."""

    agreed: bool


class PackedColumn(Message):
    """One column: packed 16-bit states or, without `states`, packed doubles."""

    name: Name
    states: list[Name] | None
    cells: str


class Deposit(Message):
    """From site to site. A private column has an alias for its name and numbers for states."""

    session: Name
    ticket: Name
    """Shows later that a request comes from the same site."""
    keys: str
    """Packed keyed hashes, sorted, so that the order of the rows says nothing."""
    columns: list[PackedColumn]
    variables: Names
    edges: list[Edge]
    firm: bool
    """Whether the edges were given by the operator."""


class Begin(Message):
    """Asks a site to learn what its own rows show."""

    session: Name
    shared: Names
    method: Name
    seed: Count


class Join(Message):
    """Asks the meeting site to link what it was sent, and to learn from that."""

    session: Name
    method: Name
    seed: Count


class Settle(Message):
    """Asks a site to compare arrows with the meeting site. The reply is a Progress."""

    session: Name


class Compare(Message):
    """From site to site: the sender's arrows among the variables that it deposited."""

    session: Name
    ticket: Name
    edges: list[Edge]


class Keep(Message):
    """Asks a site to keep the part that it has learned, and for the named Edges of it."""

    session: Name


class Edges(Message):
    """Some edges of a learned graph."""

    edges: list[RatedEdge]


class Borders(Message):
    """The shared variables that have an arrowhead in a site's own graph, and those with `--`."""

    entered: Names
    loose: Names


class Progress(Message):
    """That a step is done."""

    changed: bool = False


class Propose(Message):
    """Asks for Proposals: to orient all open edges, or those that matter to one effect."""

    costs: dict[Name, tuple[Amount | None, Amount | None]]
    """Of setting and of measuring; None is impossible."""
    criterion: Name
    causes: Names
    outcomes: Names
    seed: Count


class Proposal(Message):
    """An experiment. `target` is None for a private variable, which the site's log names."""

    target: Name | None
    measure: Names
    measures_private: bool
    cost: Amount
    utility: float


class Proposals(Message):
    """A site's best experiments."""

    proposals: Annotated[list[Proposal], Meta(max_length=100)]
