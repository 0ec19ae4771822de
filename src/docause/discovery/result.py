"""What `learn` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from docause.base.errors import InputError
from docause.base.shown import Shown
from docause.discovery.confidence.support import Basis, EdgeSupport, Pair, Strength, Support
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.relations import (
    Determined,
    Equivalence,
    HiddenFactor,
    separated_by_functions,
)
from docause.graphs.graph import Graph
from docause.graphs.nodesets import Relation
from docause.graphs.separation import Names

if TYPE_CHECKING:
    from docause.tables.table import Table


@dataclass(frozen=True, eq=False)
class Discovery(Shown):
    """A learned class of graphs, with the support for each edge and the reason for it."""

    graph: Graph
    confidences: Mapping[Pair, float] = field(default_factory=dict, repr=False)
    explain: Callable[[str, str], str] | None = field(default=None, repr=False)
    table: "Table | None" = field(default=None, repr=False)
    """The rows that it was learned from. A saved result never holds them."""
    notes: tuple[str, ...] = ()
    determined: tuple[Determined, ...] = ()
    equivalences: tuple[Equivalence, ...] = ()
    targets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each condition but the baseline, the variables that it was found to act on."""
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """The columns that are not in the graph, and what was wrong with each."""
    score: float | None = None
    """The score of the best DAG found, in nats, if the method has a score."""
    plausible: Sequence[Relation] = field(default=(), repr=False)
    """Equally weighted DAGs that fit the rows about as well: the parents of each node."""
    arrows: Mapping[tuple[str, str], float] = field(default_factory=dict, repr=False)
    """From the exact method, the posterior probability of each (cause, effect)."""
    pag: Graph | None = field(default=None, repr=False)
    """Where experiments have led past it, the PAG. It also says which triples are no colliders."""
    tolerance: float | None = None
    """With hidden causes, the effect size below which experiments ruled a link out."""
    constraints: Constraints | None = field(default=None, repr=False)
    """What was known beforehand, over the graph's nodes. None where that isn't known."""
    factors: tuple[HiddenFactor, ...] = ()
    """The hidden factors. They are no nodes of the graph, which was learned given them."""
    presences: Mapping[Pair, float] = field(default_factory=dict, repr=False)
    """From a method with a test, the chance that each edge is there, whichever way."""
    support: Support | None = field(default=None, repr=False)
    """How far it can be trusted. None for a graph that was given, and while it is being learned."""
    strengths: Mapping[Pair, Strength] = field(default_factory=dict, repr=False)
    lags: int = 0
    """For rows in time order, how many steps back the graph looks."""
    true_levels: bool = False
    """Whether the numbers are measured with error, and the edges are among their true levels."""
    blocks: tuple[int, ...] = field(default=(), repr=False)
    """From a study or a campaign, the size of each stretch of rows taken under like conditions."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """Plain sentences on how far the learned directions can be trusted."""
        return self.support.caveats if self.support else ()

    def confidence(self, a: str, b: str) -> float | None:
        """The chance that the edge between a and b is there as drawn, direction included.

        For a pair without an edge, the chance that one was missed. None where it isn't known.
        """
        if (pair := self._kept_pair(a, b)) is None:
            return None
        chance = self.confidences.get(pair)
        if chance is not None and self.support and pair not in self.support.edges:
            return max(chance, self.support.missed * self._may_be_joined(pair))
        return chance

    def presence(self, a: str, b: str) -> float | None:
        """The chance that a and b are joined, whichever way."""
        edge = self._edge(a, b)
        return self.confidence(a, b) if edge is None else edge.presence

    def direction(self, a: str, b: str) -> float | None:
        """The chance that the edge between a and b, if it is there, leads from a to b."""
        if (edge := self._edge(a, b)) is None:
            return None
        return edge.forward if self._pair(a, b)[0] == str(a) else 1 - edge.forward

    def basis(self, a: str, b: str) -> Basis | None:
        """What the arrow between a and b comes from. None if there is no arrow."""
        edge = self._edge(a, b)
        return None if edge is None else edge.basis

    def strength(self, a: str, b: str) -> float | None:
        """The edge's size from 0 to 1, like a partial correlation, and negative if one end falls as
        the other rises. None if there is no edge, or if no rows measured it."""
        pair = self._kept_pair(a, b)
        return self.strengths[pair].value if pair and pair in self.strengths else None

    def why(self, a: str, b: str) -> str:
        """Why the edge between a and b is there and points as it does, or why there is none."""
        a, b = str(a), str(b)
        if name := next((name for name in (a, b) if name in self.set_aside), None):
            return f"{name} has no edges: it was set aside, since it is {self.set_aside[name]}."
        pair = self._pair(a, b)
        if self.explain is None:
            return "A saved graph holds no rows, so its reasons are gone: learn it again."
        return self.explain(*pair)

    def separated(self, these: Names, those: Names, given: Names = ()) -> bool:
        """Whether graph and functions imply independence once `given` are known."""
        return separated_by_functions(self.graph, self.determined, these, those, given)

    def _edge(self, a: str, b: str) -> EdgeSupport | None:
        pair = self._kept_pair(a, b)
        return self.support.edges.get(pair) if pair and self.support else None

    def _may_be_joined(self, pair: Pair) -> bool:
        a, b = map(self.graph.place, pair)
        allowed = self.constraints.allowed if self.constraints else ()
        return not allowed or bool(allowed[a] >> b & 1 or allowed[b] >> a & 1)

    def _kept_pair(self, a: str, b: str) -> Pair | None:
        return None if str(a) in self.set_aside or str(b) in self.set_aside else self._pair(a, b)

    def _pair(self, a: str, b: str) -> Pair:
        a, b = str(a), str(b)
        if a == b:
            raise InputError(f"an edge needs two different variables, not {a!r} twice")
        return (a, b) if self.graph.place(a) < self.graph.place(b) else (b, a)


def as_discovery(model: Any) -> Discovery:
    """A learned result as it is, and a graph or a network as a result that holds only its graph."""
    if isinstance(model, Discovery):
        return model
    return Discovery(model if isinstance(model, Graph) else model.graph)
