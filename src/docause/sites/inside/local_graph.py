"""M-A CaDo inside a site: what its own rows show, and what the meeting site's linked rows show.

Each place lacks some variables, so each learns with hidden causes allowed. An edge stays if every
place that holds both ends keeps it, and an arrowhead found anywhere on such an edge is right. Every
v-structure, and every case of one of Meek's rules, lies within one site or among the shared
variables and their neighbours. So passing arrows to and from the meeting site finds the class.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from docause.discovery.constraint_based.pc import completed
from docause.discovery.pipeline import learn_table
from docause.discovery.result import Discovery
from docause.discovery.settings import Settings
from docause.graphs.graph import Graph
from docause.graphs.pag import Pag
from docause.graphs.pdag import Pdag
from docause.sites.inside.column_transfer import linked_table
from docause.sites.inside.parts import edges_among
from docause.sites.inside.synthetic_rows import learned_rows
from docause.sites.protocol.exchange_messages import Deposit, RatedEdge
from docause.sites.protocol.wire import Edge, Pair
from docause.tables.table import Table

Ends = frozenset[str]

SURE = 0.95
"""An answer has a value only if the arrows that decide it are as sure as its interval."""
_LEVELS = (0.6, 0.7, 0.8, 0.9, SURE, 0.99, 1.0)


def _ends(edge: tuple[str, str, str]) -> Ends:
    return frozenset((edge[0], edge[2]))


def _arrows(edges: Iterable[Edge], chance: float) -> dict[Pair, float]:
    return {(a, b): chance for a, mark, b in edges if mark == "->"}


@dataclass
class LocalGraph:
    """A skeleton with arrows, the surest first, while a graph is being learned."""

    nodes: tuple[str, ...]
    edges: list[Edge]
    """A pair may be listed again. Its first arrow counts, unless that would close a cycle."""
    directions: dict[Pair, float] = field(default_factory=dict)
    """The chance that an edge points from the first to the second, where that was seen."""
    presence: dict[Ends, float] = field(default_factory=dict)
    retested: dict[Ends, float] = field(default_factory=dict)
    """The meeting site's confidences."""

    @classmethod
    def learned(cls, table: Table, method: str, seed: int) -> "LocalGraph":
        """The adjacencies and arrowheads that hold whatever variables the table lacks."""
        found = learn_table(
            table, Settings(method=method, hidden_causes=True, factors=0, seed=seed)
        )
        return replace(cls.of(found), nodes=table.sorted().names)

    @classmethod
    def of(cls, found: Graph | Discovery) -> "LocalGraph":
        """The causal edges of a result, or those of an operator's graph, which are certain."""
        if isinstance(found, Graph):
            edges = [edge for edge in edges_among(found, found.nodes) if edge[1] != "<->"]
            return cls(found.nodes, edges, _arrows(edges, 1.0))
        graph = found.support.best if found.support else found.graph
        own = cls(graph.nodes, [])
        for a, mark, b in sorted(graph.edges, key=lambda e: -(found.confidence(*e[::2]) or 0)):
            own.edges.append((a, "->" if mark in ("->", "o->") else "--", b))
            if mark in ("->", "o->"):
                own.directions[a, b] = found.direction(a, b) or found.confidence(a, b) or 0.0
            if (chance := found.presence(a, b)) is not None:
                own.presence[frozenset((a, b))] = chance
        return own

    @classmethod
    def met(
        cls, deposits: Sequence[Deposit], method: str, seed: int, least_rows: int
    ) -> "LocalGraph":
        """The edges among all that was deposited, retested on the linked rows."""
        own = cls.learned(learned_rows(linked_table(deposits), least_rows), method, seed)
        firm = [edge for deposit in deposits if deposit.firm for edge in deposit.edges]
        claimed = [edge for deposit in deposits for edge in deposit.edges]
        kept = set(map(_ends, own.edges)) & set(map(_ends, claimed))
        for deposit in deposits:
            held, seen = set(deposit.variables), set(map(_ends, deposit.edges))
            kept = {ends for ends in kept if ends in seen or not ends <= held}
        edges = firm + [edge for edge in own.edges + claimed if _ends(edge) in kept]
        nodes = tuple(name for deposit in deposits for name in deposit.variables)
        return cls(nodes, edges, own.directions | _arrows(firm, 1.0), own.presence)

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

    def sureness(self, graph: Graph) -> dict[Pair, float]:
        """For each arrow, the confidence of the least sure one that Meek's rules need for it."""
        found, index = _arrows(edges_among(graph, graph.nodes), 0.5), graph.index
        for level in _LEVELS:
            pdag = Pdag.undirected(graph.to_pdag().adjacent)
            for a, b in (pair for pair in found if self.directions.get(pair, 0) >= level):
                pdag.orient(index[a], index[b])
            pdag.apply_meek_rules()
            found |= {(a, b): level for a, b in found if pdag.parents[index[b]] >> index[a] & 1}
        return found

    def doubtful(self, graph: Graph) -> frozenset[Pair]:
        """The graph's arrows that are not sure."""
        return frozenset(pair for pair, chance in self.sureness(graph).items() if chance < SURE)

    def rated(self, graph: Graph, names: Iterable[str]) -> list[RatedEdge]:
        """The edges among these names, with few digits of confidence: more would tell of rows."""
        sureness, found = self.sureness(graph), list[RatedEdge]()
        for edge in edges_among(graph, names):
            known = [
                own[_ends(edge)] for own in (self.presence, self.retested) if _ends(edge) in own
            ]
            found.append(
                (edge, round(min(*known, sureness.get(edge[::2], 1.0)), 2) if known else None)
            )
        return found

    def to_compare(self, names: Collection[str]) -> list[Edge]:
        """The edges among these names. An arrow that is not sure is listed again, as `--`."""
        doubtful, edges = self.doubtful(graph := self.graph()), edges_among(graph, names)
        return edges + [(a, "--", b) for a, _, b in edges if (a, b) in doubtful]

    def extend(self, edges: Sequence[Edge]) -> None:
        """Take in a sender's arrows on edges that are there, after those that were seen here."""
        known, listed = set(map(_ends, self.edges)), set(self.edges)
        self.edges += [edge for edge in edges if _ends(edge) in known and edge not in listed]
        self._trust(_arrows((e for e in edges if (e[0], "--", e[2]) not in edges), SURE))

    def overrule(self, names: Collection[str], rated: Sequence[RatedEdge]) -> None:
        """Among these names keep only the meeting site's edges, and let its arrows come first."""
        theirs = {_ends(edge): chance for edge, chance in rated}
        kept = [e for e in self.edges if _ends(e) in theirs or not _ends(e) <= set(names)]
        self.edges = list(dict.fromkeys([*(edge for edge, _ in rated), *kept]))
        self.retested = {ends: chance for ends, chance in theirs.items() if chance is not None}
        self._trust({(a, b): chance or 0.0 for (a, mark, b), chance in rated if mark == "->"})

    def _trust(self, directions: dict[Pair, float]) -> None:
        for pair, chance in directions.items():
            self.directions[pair] = max(chance, self.directions.get(pair, 0))
