"""The marks that an edge can have, and which of them each kind of graph allows."""

from typing import Literal

Mark = Literal["->", "--", "<->", "o->", "o-o", "<?>", "??"]
Kind = Literal["dag", "cpdag", "pdag", "admg", "mag", "pag", "partial"]
Edge = tuple[str, Mark, str]

MARKS: tuple[Mark, ...] = ("->", "--", "o->", "o-o", "??", "<->", "<?>")
MIRRORED: dict[str, Mark] = {"<-": "->", "<-o": "o->"}
SYMMETRIC: frozenset[Mark] = frozenset({"--", "<->", "o-o", "<?>", "??"})
CONFOUNDING: frozenset[Mark] = frozenset({"<->", "<?>"})

ALLOWED: dict[Kind, frozenset[Mark]] = {
    # Every common cause is a node.
    "dag": frozenset({"->"}),
    # A semi-Markovian model: arrows are direct causes, and hidden common causes are drawn.
    "admg": frozenset({"->", "<->", "<?>"}),
    # Every DAG that keeps the arrows and adds no v-structure, with any hidden causes drawn.
    "cpdag": frozenset({"->", "--", "??", "<->", "<?>"}),
    # Every DAG that keeps the arrows, so `--` edges may meet head to head.
    "pdag": frozenset({"->", "--", "??", "<->", "<?>"}),
    # A class of MAGs.
    "pag": frozenset({"->", "<->", "o->", "o-o"}),
    # An ancestral graph: an arrow means "is an ancestor of", and doesn't rule out confounding.
    "mag": frozenset({"->", "<->"}),
    # A semi-Markovian model that is partly known. A circle stands on an arrow that may be absent:
    # with `A o-> B`, A may be a direct cause of B, and with `o-o` either may be one of the other.
    "partial": frozenset({"->", "o->", "o-o", "<->", "<?>"}),
}
"""A graph whose kind isn't stated has the first kind here that allows all of its marks.

So it is never a `pdag`. Nor is it taken to be `partial`, whose circles claim more than a PAG's.
"""

ANCESTRAL: frozenset[Kind] = frozenset({"mag", "pag"})
"""The kinds with at most one edge on a pair; the others allow confounding beside an edge."""
