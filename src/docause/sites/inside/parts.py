"""What a site says of its part of the graph: only how its named variables are related."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import cast

from docause.graphs.ancestral import latent_projection
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, components, first, members, reach, step
from docause.sites.errors import RefusalError
from docause.sites.inside.local_data import LocalData
from docause.sites.protocol.messages import (
    Core,
    Outline,
    Piece,
    Pieces,
    Remains,
    Scope,
    Shrink,
    Sink,
    Sinks,
    View,
)
from docause.sites.protocol.wire import Edge, Pair


def edges_among(graph: Graph, names: Iterable[str]) -> list[Edge]:
    """The edges with both ends among these names."""
    inside = set(names)
    return [cast(Edge, edge) for edge in graph.edges if edge[0] in inside and edge[2] in inside]


def edges_into(graph: Graph, district: NodeSet) -> list[Edge]:
    """The edges that make up a district and join its parents to it."""
    family, inside = district | step(district, graph.links.parents), set(graph.names(district))
    edges = edges_among(graph, graph.names(family))
    return [(a, mark, b) for a, mark, b in edges if b in inside and (mark == "->" or a in inside)]


def is_open(graph: Graph) -> bool:
    """Whether the graph has an edge `--`."""
    return any(graph.links.neighbours)


def outline(data: LocalData, view: View) -> Outline:
    """The named variables' edges, and the paths between them through private variables."""
    graph, links = data.graph, data.graph.links
    private = [name for name in graph.nodes if name not in data.public]
    loose = list(links.neighbours)
    for a, b in (map(graph.index.get, pair) for pair in (view.sinks and data.doubtful) or ()):
        if a is not None and b is not None:
            loose[a], loose[b] = loose[a] | 1 << b, loose[b] | 1 << a
    onwards = [down | either for down, either in zip(links.children, loose, strict=True)]

    def paths(first_steps: Sequence[NodeSet]) -> list[Pair]:
        found = []
        for start in members(data.named):
            inner = reach(first_steps[start] & ~data.named, onwards, ~data.named)
            ends = (first_steps[start] | step(inner, onwards)) & data.named & ~(1 << start)
            found += [(graph.nodes[start], end) for end in graph.names(ends)]
        return found

    projection = Graph() if is_open(graph) else latent_projection(graph, private)
    return Outline(
        variables=graph.names(data.named),
        edges=edges_among(graph, data.public),
        projected=edges_among(projection, data.public),
        is_open=is_open(graph),
        possible=paths(onwards),
        undecided=paths(loose),
    )


class Peeling:
    """Dor and Tarsi's extension, in which the caller says when each named variable goes."""

    def __init__(self, data: LocalData, sinks: Sequence[str]) -> None:
        self._data, self._pdag = data, data.graph.to_pdag()
        self._parents, self._left = list(self._pdag.parents), (1 << len(self._pdag.parents)) - 1
        self._remove_private(self._left)
        for name in sinks:
            node = first(data.nodes([name]))
            if not self._left >> node & 1 or not self._can_go(node):
                raise RefusalError("the order of the variables doesn't fit its graph")
            self._remove_private(self._remove(node))

    def sinks(self) -> Sinks:
        """The named variables that could go next, as far as this site can tell."""
        graph, named, ready = self._data.graph, self._data.named, {}
        for node in filter(self._can_go, members(self._left & named)):
            around = self._pdag.adjacent[node] & self._left
            loose = self._pdag.neighbours[node] & self._left
            ready[graph.nodes[node]] = Sink(
                around=graph.names(around & named),
                loose=graph.names(loose & named),
                private_around=bool(around & ~named),
                private_loose=bool(loose & ~named),
            )
        return Sinks(ready=ready)

    def oriented(self) -> LocalData:
        """The local data with its share of the member that the order picks."""
        if self._left:
            raise RefusalError("the order of the variables doesn't fit its graph")
        graph = self._data.graph
        arrows = Graph.from_parents(graph.nodes, self._parents).edges
        confounding = [edge for edge in graph.edges if edge[1] == "<->"]
        part, doubtful = Graph(arrows + confounding, nodes=graph.nodes), self._data.doubtful
        picked = {(a, b) for a, mark, b in graph.edges if mark == "--"}
        return replace(
            self._data, part=part, doubtful=None if doubtful is None else doubtful | picked
        )

    def _can_go(self, node: int) -> bool:
        pdag, around = self._pdag, self._pdag.adjacent[node] & self._left
        loose = members(pdag.neighbours[node] & self._left)
        closed = all(around & ~pdag.adjacent[other] == 1 << other for other in loose)
        return closed and not pdag.children[node] & self._left

    def _remove(self, node: int) -> NodeSet:
        self._parents[node] |= self._pdag.neighbours[node] & self._left
        self._left ^= 1 << node
        return self._pdag.adjacent[node]

    def _remove_private(self, pending: NodeSet) -> None:
        while pending := pending & self._left & ~self._data.named:
            node = first(pending)
            pending ^= 1 << node
            if self._can_go(node):
                pending |= self._remove(node)


def marked(data: LocalData, scope: Scope) -> tuple[list[NodeSet], NodeSet]:
    """The site's pieces of the districts among a query's ancestors, and the nodes that it needs."""
    links = data.graph.links
    ancestors = reach(data.nodes(scope.ancestors), links.parents)
    needed = reach(data.nodes(scope.needed), links.parents, ~data.nodes(scope.causes))
    return list(components(ancestors, links.spouses)), needed


def pieces(data: LocalData, scope: Scope) -> Pieces:
    """Each piece of a district that has a named member, in the order of those members."""
    graph, named = data.graph, data.named
    districts, needed = marked(data, scope)
    found, cores = [], _cores(data, districts, needed)
    for district in sorted((d for d in districts if d & named), key=lambda d: first(d & named)):
        family = district | step(district, graph.links.parents)
        edges = edges_into(graph, district)
        piece = Piece(
            members=graph.names(district & named),
            edges=[edge for edge in edges if {edge[0], edge[2]} <= set(data.public)],
            family=graph.names(family & named),
            private=(family & ~named).bit_count(),
            cores=[
                Core(number=number, members=graph.names(core & named))
                for number, core in enumerate(cores)
                if core & district
            ],
        )
        found.append(piece)
    return Pieces(pieces=found)


def remains(data: LocalData, request: Shrink) -> Remains:
    """One round of the search for a hedge: drop the private variables that can't be in it."""
    graph, links = data.graph, data.graph.links
    districts, needed = marked(data, request.scope)
    cores, left = _cores(data, districts, needed), data.nodes(request.left)
    core = sum(own for number, own in enumerate(cores) if number in request.cores)
    anchors, before = core | left, 0
    kept = anchors | sum(districts) & ~data.named
    while kept != before:
        before, kept = kept, reach(anchors, links.spouses, reach(anchors, links.parents, kept))

    def ties(relation: Relation) -> tuple[list[str], list[Pair]]:
        reached = {graph.nodes[n]: reach(1 << n, relation, kept) for n in members(left)}
        pairs = [(a, b) for a, own in reached.items() for b in graph.names(own & left) if a != b]
        return [name for name, own in reached.items() if own & core], pairs

    (leading, leads), (joined, joins) = ties(links.children), ties(links.spouses)
    return Remains(leading=leading, leads=leads, joined=joined, joins=joins)


def _cores(data: LocalData, districts: Sequence[NodeSet], needed: NodeSet) -> list[NodeSet]:
    """The needed parts of the pieces, in an order that says nothing of private names."""
    named = data.named
    inside = needed & sum(district for district in districts if district & named)
    home = {n: district & named for district in districts for n in members(district & inside)}
    cores = components(inside, data.graph.links.spouses)
    return sorted(cores, key=lambda core: (home[first(core)], core & named))
