"""Graphs with hidden causes, and the ways from one kind to another.

DAG with hidden nodes -> semi-Markovian model -> MAG -> PAG: each step forgets something, and each
keeps the independences among the variables that are seen (Richardson and Spirtes 2002).
"""

from collections.abc import Iterator

from docause.base.errors import InputError
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    components,
    first,
    members,
    reach,
    reverse,
    step,
)
from docause.graphs.pag import Pag
from docause.graphs.pag_rules import Orienter
from docause.graphs.separation import Adjacency, Names, collider_connected, representative
from docause.graphs.text import check_edge_count


def districts(graph: Graph) -> list[list[str]]:
    """The groups of variables that chains of `<->` or `<?>` join, also called c-components."""
    if graph.kind == "pag":
        raise InputError("the MAGs of a PAG differ in their districts; choose one with to_mag")
    everything = (1 << len(graph.nodes)) - 1
    return [graph.names(part) for part in components(everything, representative(graph).spouses)]


def latent_projection(graph: Graph, hidden: Names) -> Graph:
    """The semi-Markovian model that is left of a DAG or such a model once `hidden` go unseen."""
    undecided = any(mark in ("--", "??") for _, mark, _ in graph.edges)
    if graph.kind in ("mag", "pag", "partial") or undecided:
        raise InputError("only a DAG or a semi-Markovian model has a latent projection")
    links, unseen, names = graph.links, graph.node_set(hidden), graph.nodes
    sure = projected(Adjacency(links.parents, links.children, links.spouses), unseen)
    possible = projected(representative(graph), unseen).spouses
    doubtful = [every & ~known for every, known in zip(possible, sure.spouses, strict=True)]
    relations = {"->": sure.children, "<->": sure.spouses, "<?>": doubtful}
    check_edge_count(sum(map(int.bit_count, [*sure.children, *sure.children, *possible])) // 2)
    edges = [
        (names[a], mark, names[b])
        for mark, relation in relations.items()
        for a, ends in enumerate(relation)
        for b in members(ends)
        if a < b or mark == "->"
    ]
    return Graph(edges, nodes=graph.names((1 << len(names)) - 1 & ~unseen), kind="admg")


def projected(arrows: Adjacency, hidden: NodeSet) -> Adjacency:
    """The latent projection, with every node keeping its index and the hidden ones left alone."""
    if not hidden:
        return arrows
    size = len(arrows.parents)
    parents, spouses = [0] * size, [0] * size
    for node in members((1 << size) - 1 & ~hidden):
        above = reach(1 << node, arrows.parents, hidden)
        parents[node] = step(above, arrows.parents) & ~hidden
        beside = step(above, arrows.spouses)
        below = reach((above | beside) & hidden, arrows.children, hidden)
        spouses[node] = (beside | step(below, arrows.children)) & ~hidden & ~(1 << node)
    return Adjacency(parents, reverse(parents), spouses)


def canonical_dag(graph: Graph) -> tuple[Graph, list[str]]:
    """A DAG with a new parent in place of each `<->` or `<?>`, and the names of those parents."""
    arrows = _decided(graph)
    pairs = [(a, b) for a, own in enumerate(arrows.spouses) for b in members(own) if a < b]
    prefix = "U"
    while any(name.startswith(prefix) for name in graph.nodes):
        prefix += "_"
    hidden = [f"{prefix}{number}" for number in range(1, len(pairs) + 1)]
    edges = Graph.from_parents(graph.nodes, arrows.parents).edges
    for name, pair in zip(hidden, pairs, strict=True):
        edges += [(name, "->", graph.nodes[end]) for end in pair]
    return Graph(edges, nodes=graph.nodes, kind="dag"), hidden


def inducing_path(graph: Graph, a: str, b: str) -> list[str] | None:
    """A path from a to b whose inner nodes are all colliders and ancestors of an end, or None.

    There is one just when no set of other variables separates a from b.
    """
    if a == b:
        raise InputError(f"a path needs two different ends, not {a!r} twice")
    arrows = _decided(graph)
    path = _inducing_path(arrows, _ancestors(arrows), graph.place(a), graph.place(b))
    return [graph.nodes[node] for node in path] if path else None


def to_mag(graph: Graph, hidden: Names = ()) -> Graph:
    """The MAG of a DAG or semi-Markovian model without `hidden`; of a class, one member's MAG."""
    graph = _without(graph, hidden)
    skeleton, ancestors = _mag(_decided(graph))
    return Graph(_mag_edges(graph.nodes, skeleton, ancestors), nodes=graph.nodes, kind="mag")


def to_pag(graph: Graph, hidden: Names = ()) -> Graph:
    """The marks shared by all MAGs with the independences that the graph has without `hidden`."""
    graph = _without(graph, hidden)
    skeleton, ancestors = _mag(_decided(graph))
    orienter = Orienter(
        Pag(skeleton), lambda a, middle, c: not (ancestors[a] | ancestors[c]) >> middle & 1
    )
    orienter.add_colliders()
    orienter.apply_rules()
    return orienter.pag.to_graph(graph.nodes)


def _without(graph: Graph, hidden: Names) -> Graph:
    unseen = graph.names(graph.node_set(hidden))
    if not unseen:
        return graph
    dag, added = canonical_dag(graph)
    return latent_projection(dag, unseen + added)


def _decided(graph: Graph) -> Adjacency:
    if any(graph.links.unsure):
        raise InputError("a graph with `??` edges has no one set of independences")
    if graph.kind in ("partial", "pdag"):
        raise InputError("a partly known model has no one set of independences")
    return representative(graph)


def _ancestors(arrows: Adjacency) -> list[NodeSet]:
    return [reach(1 << node, arrows.parents) for node in range(len(arrows.parents))]


def _mag(arrows: Adjacency) -> tuple[list[NodeSet], list[NodeSet]]:
    """The pairs that nothing separates, and each node's ancestors, which give the marks."""
    ancestors = _ancestors(arrows)
    skeleton = [up | down | across for up, down, across in zip(*arrows, strict=True)]
    for a in range(len(skeleton)):
        for b in members(collider_connected(arrows, a) & ~skeleton[a]):
            if a < b and _inducing_path(arrows, ancestors, a, b):
                skeleton[a] |= 1 << b
                skeleton[b] |= 1 << a
    return skeleton, ancestors


def _mag_edges(names: tuple[str, ...], skeleton: Relation, ancestors: Relation) -> Iterator[Edge]:
    for a, around in enumerate(skeleton):
        for b in members(around & ~ancestors[a]):
            yield names[a], "->" if ancestors[b] >> a & 1 else "<->", names[b]


def _inducing_path(arrows: Adjacency, ancestors: Relation, a: int, b: int) -> list[int] | None:
    """A shortest one: layers of colliders spread out from a, and the path is traced back."""
    if (arrows.parents[a] | arrows.children[a] | arrows.spouses[a]) >> b & 1:
        return [a, b]
    left = (ancestors[a] | ancestors[b]) & ~(1 << a | 1 << b)
    layers = [(arrows.children[a] | arrows.spouses[a]) & left]
    ahead = arrows.children[b] | arrows.spouses[b]
    while not layers[-1] & ahead:
        if not layers[-1]:
            return None
        left &= ~layers[-1]
        layers.append(step(layers[-1], arrows.spouses) & left)
    backwards = [b]
    for layer in reversed(layers):
        backwards.append(first(layer & ahead))
        ahead = arrows.spouses[backwards[-1]]
    return [a, *reversed(backwards)]
