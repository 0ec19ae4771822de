"""A semi-Markovian model while experiments establish it.

Each pair has three links that are decided apart: an arrow each way, and a hidden common cause.
"""

from collections.abc import Iterator
from typing import NamedTuple

from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL, CONFOUNDING, Edge
from docause.graphs.nodesets import NodeSet, Relation, components, first, members, reach, step
from docause.graphs.pag import Pag
from docause.graphs.pag_rules import Orienter
from docause.graphs.separation import Adjacency, representative

FROM_THE_PAG = ("arrowhead", "visible")
"""The rules that are only as right as the PAG is."""


class Link(NamedTuple):
    """The arrow a -> b or, with the lower node first, a hidden cause of both."""

    a: int
    b: int
    hidden: bool = False

    @classmethod
    def shared(cls, a: int, b: int) -> "Link":
        """The hidden cause of a pair that is given in either order."""
        return cls(min(a, b), max(a, b), True)


class LinkSet:
    """A set of links, laid out as the graph that has them all. It may have cycles."""

    def __init__(self, size: int) -> None:
        self.parents, self.children, self.spouses = [0] * size, [0] * size, [0] * size

    @classmethod
    def of(cls, arrows: Adjacency) -> "LinkSet":
        """The links of a graph."""
        links = cls(0)
        links.parents, links.children, links.spouses = map(list, arrows)
        return links

    @property
    def arrows(self) -> Adjacency:
        """The graph. It changes when the set does."""
        return Adjacency(self.parents, self.children, self.spouses)

    def __contains__(self, link: Link) -> bool:
        return bool((self.spouses if link.hidden else self.children)[link.a] >> link.b & 1)

    def around(self, node: int) -> NodeSet:
        """The nodes that some link joins to this one."""
        return self.parents[node] | self.children[node] | self.spouses[node]

    def put(self, link: Link, *, present: bool) -> None:
        """Add a link or take it away."""
        if (link in self) != present:
            (self.spouses if link.hidden else self.children)[link.a] ^= 1 << link.b
            (self.spouses if link.hidden else self.parents)[link.b] ^= 1 << link.a


class Partial:
    """The links that are `sure`, among those that are still `possible`.

    A PAG, if there is one, takes each new fact of ancestry and gives back what follows from it.
    """

    def __init__(self, possible: Adjacency, orienter: Orienter | None = None) -> None:
        self.size = len(possible.parents)
        self.possible, self.sure = LinkSet.of(possible), LinkSet(self.size)
        self.effects = [0] * self.size
        """For each node, some that it is known to cause, directly or not."""
        self.rules: dict[Link, str] = {}
        """What decided each link that `deduce` did."""
        self.orienter = orienter

    @classmethod
    def of(cls, graph: Graph, pag: Graph | None = None) -> "Partial":
        """What a graph of any kind says, with what is left of the PAG that it came from."""
        pag = graph if graph.kind in ANCESTRAL else pag
        orienter = None if pag is None else orienter_like(pag, Pag.of(pag))
        if graph.kind in ANCESTRAL:
            around = Pag.of(graph).adjacent
            state = cls(Adjacency(around, around, around), orienter)
        else:
            possible, parents = _drawn(graph)
            state = cls(possible, orienter)
            for node in range(state.size):
                for other in members(parents[node]):
                    state.decide(Link(other, node), present=True)
                for other in members(graph.links.spouses[node]):
                    state.decide(Link.shared(other, node), present=True)
        state.deduce()
        return state

    def open_links(self, a: int, b: int) -> list[Link]:
        """Those of a pair that are not yet decided."""
        three = (Link(a, b), Link(b, a), Link.shared(a, b))
        return [link for link in three if link in self.possible and link not in self.sure]

    def open_pairs(self) -> list[tuple[int, int]]:
        """The pairs that have an open link, lower node first."""
        pairs = ((a, b) for b in range(self.size) for a in members(self.possible.around(b)))
        return sorted((a, b) for a, b in pairs if a < b and self.open_links(a, b))

    def below(self, node: int) -> NodeSet:
        """The node and those that it is known to cause."""
        return reach(1 << node, self.effects)

    def add_effect(self, cause: int, effect: int) -> bool:
        """Record ancestry, unless it would close a cycle. Returns whether it holds now."""
        if self.below(effect) >> cause & 1:
            return False
        self.effects[cause] |= 1 << effect
        return True

    def decide(self, link: Link, *, present: bool) -> bool:
        """Settle an open link, unless that would close a cycle. Returns whether it did."""
        if link not in self.possible or link in self.sure:
            return False
        if present and not link.hidden and not self.add_effect(link.a, link.b):
            return False
        (self.sure if present else self.possible).put(link, present=present)
        return True

    def deduce(self) -> None:
        """Decide all links that follow from the others."""
        while True:
            self._orient()
            decided = len(self.rules)
            for rule, present, links in (
                ("cycle", False, self._closing_cycles()),
                ("arrowhead", False, self._against_arrowheads()),
                ("visible", False, self._beside_visible_arrows()),
                ("only way", True, self._only_ways()),
            ):
                self.rules |= {link: rule for link in links if self.decide(link, present=present)}
            if len(self.rules) == decided:
                return

    def to_graph(self, names: tuple[str, ...]) -> Graph:
        """A semi-Markovian model if every arrow is decided, or else a partial one."""
        known = self.possible.parents == self.sure.parents
        return Graph(self._edges(names), nodes=names, kind="admg" if known else "partial")

    def _edges(self, names: tuple[str, ...]) -> Iterator[Edge]:
        for a, name in enumerate(names):
            for b in members(self.possible.children[a]):
                if Link(a, b) in self.sure:
                    yield name, "->", names[b]
                else:
                    yield name, "o-o" if Link(b, a) in self.possible else "o->", names[b]
            for b in members(self.possible.spouses[a]):
                yield name, "<->" if Link.shared(a, b) in self.sure else "<?>", names[b]

    def _orient(self) -> None:
        """An edge of the PAG with no link left may have been false, so it is given no marks."""
        if self.orienter is None:
            return
        pag = self.orienter.pag
        for node in range(self.size):
            if circles := pag.circles(node) & self.possible.around(node):
                for other in members(circles & self.below(node)):
                    pag.add_arrow(node, other)
                for other in members(circles & ~reach(1 << node, self.possible.children)):
                    pag.add_head(other, node)
        self.orienter.apply_rules()
        for node, children in enumerate(pag.children):
            for child in members(children & ~self.effects[node]):
                self.add_effect(node, child)

    def _closing_cycles(self) -> Iterator[Link]:
        for node, parents in enumerate(self.possible.parents):
            yield from (Link(other, node) for other in members(parents & self.below(node)))

    def _against_arrowheads(self) -> Iterator[Link]:
        if self.orienter is not None:
            for node, parents in enumerate(self.possible.parents):
                for other in members(parents & ~self.sure.parents[node]):
                    if not self.orienter.pag.may_cause(other, node):
                        yield Link(other, node)

    def _beside_visible_arrows(self) -> Iterator[Link]:
        """A hidden cause there would join two variables that the rows separate (Zhang 2008)."""
        if self.orienter is not None:
            pag = self.orienter.pag
            spouses = [pag.spouses(node) for node in range(self.size)]
            for node, parents in enumerate(pag.parents):
                for chain in components(parents, spouses):
                    if step(chain, pag.into) & ~pag.adjacent[node] & ~(1 << node):
                        yield from (Link.shared(parent, node) for parent in members(chain))

    def _only_ways(self) -> Iterator[Link]:
        """If every possible path from a cause to its effect starts or ends alike, so does one."""
        parents, children = self.possible.parents, self.possible.children
        for cause in range(self.size):
            for effect in members(self.effects[cause] & ~self.sure.children[cause]):
                starts = children[cause] & reach(1 << effect, parents, ~(1 << cause))
                ends = parents[effect] & reach(1 << cause, children, ~(1 << effect))
                if starts.bit_count() == 1:
                    yield Link(cause, first(starts))
                if ends.bit_count() == 1:
                    yield Link(first(ends), effect)


def orienter_like(graph: Graph, pag: Pag) -> Orienter:
    """Zhang's rules for `pag`, with the colliders that a MAG or PAG of the same skeleton shows."""
    shown = Pag.of(graph)

    def is_collider(a: int, middle: int, c: int) -> bool | None:
        if shown.adjacent[middle] >> a & 1:
            return bool(shown.into[middle] >> a & shown.into[middle] >> c & 1)
        return None if shown.circles(middle) >> c & 1 else bool(shown.into[middle] >> c & 1)

    return Orienter(pag, is_collider)


def widened(graph: Graph) -> Graph:
    """A partial model or a PDAG as a graph of another kind, whose members hold all of its own.

    An arrow that may be absent is drawn, unless it may lie on a cycle; then the pair is `??`.
    So are the ends of each triple that a PDAG may make a new collider.
    """
    if graph.kind == "pdag":
        return _shielded(graph)
    if graph.kind != "partial":
        return graph
    children, edges = representative(graph).children, []
    for a, mark, b in graph.edges:
        if mark in ("o->", "o-o"):
            mark = "??" if reach(graph.node_set(b), children) & graph.node_set(a) else "->"
        edges.append((a, mark, b))
    unsure = any(mark == "??" for _, mark, _ in edges)
    return Graph(edges, nodes=graph.nodes, kind="cpdag" if unsure else "admg")


def _shielded(graph: Graph) -> Graph:
    pdag = graph.to_pdag()
    pdag.apply_meek_rules()
    into = [around & ~down for around, down in zip(pdag.adjacent, pdag.children, strict=True)]
    for loose, heads in zip(pdag.neighbours, into, strict=True):
        for end in members(heads if loose else 0):
            pdag.adjacent[end] |= (heads if loose >> end & 1 else loose) & ~(1 << end)
    hidden = [edge for edge in graph.edges if edge[1] in CONFOUNDING]
    edges = Graph.from_pdag(graph.nodes, pdag).edges
    return Graph([*edges, *hidden], nodes=graph.nodes, kind="cpdag")


def _drawn(graph: Graph) -> tuple[Adjacency, Relation]:
    """The possible links and the sure parents of a graph whose arrows are direct causes."""
    possible = representative(graph)
    if graph.kind != "cpdag":
        return possible, graph.links.parents
    pdag = graph.to_pdag()
    pdag.apply_meek_rules()
    parents = [around & ~down for around, down in zip(pdag.adjacent, pdag.children, strict=True)]
    children = [around & ~up for around, up in zip(pdag.adjacent, pdag.parents, strict=True)]
    return Adjacency(parents, children, possible.spouses), pdag.parents
