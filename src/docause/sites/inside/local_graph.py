"""M-A CaDo inside a site: what its own rows show, and what the meeting site's linked rows show.

Each place lacks some variables, so each learns with hidden causes allowed. An edge stays if every
place that holds both ends keeps it, and an arrowhead found anywhere on such an edge is right. Every
v-structure, and every case of one of Meek's rules, lies within one site or among the shared
variables and their neighbours. So passing arrows to and from the meeting site finds the class.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from docause.discovery.constraint_based.pc import completed
from docause.discovery.pipeline import learn_table
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.pag import Pag
from docause.sites.inside.column_transfer import linked_table
from docause.sites.inside.parts import edges_among
from docause.sites.protocol.exchange_messages import Deposit, RatedEdge
from docause.sites.protocol.wire import Edge
from docause.tables.table import Table

Ends = frozenset[str]


def _ends(edge: tuple[str, str, str]) -> Ends:
    return frozenset((edge[0], edge[2]))


@dataclass
class LocalGraph:
    """A skeleton with arrows, the surest first, while a graph is being learned."""

    nodes: tuple[str, ...]
    edges: list[Edge]
    """A pair may be listed again. Its first arrow counts, unless that would close a cycle."""
    confidences: dict[Ends, float] = field(default_factory=dict)
    """With two digits, since more would tell of single rows."""

    @classmethod
    def learned(cls, table: Table, method: str, seed: int) -> "LocalGraph":
        """The adjacencies and arrowheads that hold whatever variables the table lacks."""
        found = learn_table(table, Settings(method=method, hidden_causes=True, seed=seed))
        rated = [(edge, found.confidence(edge[0], edge[2])) for edge in found.graph.edges]
        rated.sort(key=lambda one: -(one[1] or 0))
        return cls(
            table.sorted().names,
            [(a, "->" if mark in ("->", "o->") else "--", b) for (a, mark, b), _ in rated],
            {_ends(edge): round(chance, 2) for edge, chance in rated if chance is not None},
        )

    @classmethod
    def given(cls, graph: Graph) -> "LocalGraph":
        """The causal edges of an operator's graph."""
        return cls(graph.nodes, [e for e in edges_among(graph, graph.nodes) if e[1] != "<->"])

    @classmethod
    def met(cls, deposits: Sequence[Deposit], method: str, seed: int) -> "LocalGraph":
        """The edges among all that was deposited, retested on the linked rows."""
        own = cls.learned(linked_table(deposits), method, seed)
        firm = [edge for deposit in deposits if deposit.firm for edge in deposit.edges]
        claimed = [edge for deposit in deposits for edge in deposit.edges]
        kept = set(map(_ends, own.edges)) & set(map(_ends, claimed))
        for deposit in deposits:
            held, seen = set(deposit.variables), set(map(_ends, deposit.edges))
            kept = {ends for ends in kept if ends in seen or not ends <= held}
        edges = firm + [edge for edge in own.edges + claimed if _ends(edge) in kept]
        nodes = tuple(name for deposit in deposits for name in deposit.variables)
        return cls(nodes, edges, own.confidences)

    def around(self, shared: Collection[str]) -> list[str]:
        """The shared variables and their neighbours."""
        near = {name for edge in self.edges if _ends(edge) & set(shared) for name in _ends(edge)}
        return [name for name in self.nodes if name in near or name in shared]

    def graph(self) -> Graph:
        """The class: the arrows that fit together, and all that follows from them."""
        skeleton = Graph([(a, "o-o", b) for a, _, b in self.edges], nodes=self.nodes)
        arrows = Pag(list(skeleton.links.circle_neighbours))
        for a, mark, b in self.edges:
            if mark == "->":
                arrows.add_arrow(skeleton.index[a], skeleton.index[b])
        return Graph.from_pdag(skeleton.nodes, completed(arrows, [0] * len(skeleton.nodes)))

    def rated(self, graph: Graph, names: Iterable[str]) -> list[RatedEdge]:
        """The graph's edges among these names, with their confidences."""
        return [(edge, self.confidences.get(_ends(edge))) for edge in edges_among(graph, names)]

    def extend(self, edges: Iterable[Edge]) -> None:
        """Take in arrows on edges that are there, as less sure than the others."""
        known, listed = set(map(_ends, self.edges)), set(self.edges)
        self.edges += [edge for edge in edges if _ends(edge) in known and edge not in listed]

    def overrule(self, names: Collection[str], rated: Sequence[RatedEdge]) -> None:
        """Among these names keep only the meeting site's edges, and let its arrows come first."""
        theirs = {_ends(edge): chance for edge, chance in rated}
        kept = [e for e in self.edges if _ends(e) in theirs or not _ends(e) <= set(names)]
        self.edges = list(dict.fromkeys([*(edge for edge, _ in rated), *kept]))
        for ends, chance in theirs.items():
            if chance is not None:
                self.confidences[ends] = min(chance, self.confidences.get(ends, 1.0))
