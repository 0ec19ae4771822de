"""How far a learned graph can be trusted, edge by edge and as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation

Pair = tuple[str, str]
"""Two names, in the order of the graph's nodes."""

Basis = Literal["knowledge", "experiment", "noise", "observation"]

Arrow = tuple[int, int]
"""A cause and its effect."""

DRAWN_FROM = 0.6
"""An arrow whose direction has no more than this chance is drawn without its head."""

UNFAITHFUL = 0.4
"""The trust up to which no arrow from observation is drawn."""

LEAST_TRUST = 0.3
"""Where faithfulness fails, about two learned arrows in three still point the right way."""

FULL_TRUST = 0.9
"""The trust below which a result says that its directions count for less."""


class EdgeSupport(NamedTuple):
    """The evidence on one pair that the graph joins."""

    presence: float
    forward: float
    """The chance that it leads from the pair's first node to the second, if it is there."""
    basis: Basis | None = None
    """What its arrow comes from, if it is drawn with one."""


class Strength(NamedTuple):
    """An edge's size, like a partial correlation."""

    value: float
    signed: bool
    """If not, as for a curve that turns or a category of several states, the value is positive."""


@dataclass(frozen=True, eq=False)
class Support:
    """A mixture: with the chance `trust` the graph is one of the plausible DAGs, and otherwise
    its variables come in any order that keeps what is `certain`."""

    best: Graph
    """The class that fits best, with every arrow that the learner gave it."""
    trust: float
    edges: Mapping[Pair, EdgeSupport]
    known: Relation
    """For each node, those that knowledge or randomisation puts before it. It has no cycle."""
    certain: Relation
    """The arrows that don't rest on absent edges: known, shown by experiment, or of a formula."""
    plausible: Sequence[Relation] = ()
    missed: float = 0.0
    """The chance that a pair without an edge has one that is too weak to see yet."""
    noise: Mapping[Arrow, float] = field(default_factory=dict)
    """The arrows that the noise shows, each with its chance wherever the mixture leaves it open."""
    spurious: float = 0.0
    """The share of the edges that errors of measurement are expected to have made."""
    causeless: NodeSet = 0
    """The variables that were stated to have no causes, measured or hidden."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a reader must know of it."""
        index = self.best.index
        settled = all(self.certain[index[b]] >> index[a] & 1 for a, _, b in self.best.edges)
        errors = (
            f"About {self.spurious:.0%} of these edges are likely to come from errors of "
            "measurement or hidden common causes, and not from an effect. Such edges have a low "
            "presence, and learned directions count for less.",
        ) * (self.spurious > 0)
        if self.trust >= FULL_TRUST * (1 - self.spurious) or settled:
            return errors
        are, little = ("are", "little") if self.trust <= LEAST_TRUST else ("may be", "less")
        return (
            f"Many variables that this graph doesn't join {are} related too, only too weakly to be "
            "drawn. Directions learned from observation rest on absent edges, so they count for "
            f"{little} here. Saying what comes first settles them.",
            *errors,
        )
