"""Which variables a graph says are independent: d-separation and its form for hidden causes."""

from collections.abc import Iterable
from functools import lru_cache
from operator import or_
from typing import NamedTuple

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, reach, reverse, step
from docause.graphs.pag import Pag

Names = str | Iterable[str]


class Adjacency(NamedTuple):
    """A graph with every end of every edge decided: a DAG, a semi-Markovian model or a MAG."""

    parents: Relation
    children: Relation
    spouses: Relation


def representative(graph: Graph) -> Adjacency:
    """A member of the graph's class, with each edge that may be absent taken to be there.

    It separates just those variables that every member separates.
    """
    if graph.kind in ("dag", "mag"):
        return Adjacency(graph.links.parents, graph.links.children, graph.links.spouses)
    return _chosen_member(graph)


@lru_cache(maxsize=4)
def _chosen_member(graph: Graph) -> Adjacency:
    """Choosing takes longer than most questions, and they come in runs about one graph."""
    links = graph.links
    spouses = tuple(map(or_, links.spouses, links.possible_spouses))
    if graph.kind == "pag":
        pag = Pag.of(graph)
        pag.choose_member()
        parents, spouses = pag.parents, tuple(map(pag.spouses, range(len(spouses))))
    elif graph.kind == "partial":
        ways = zip(links.parents, links.circle_parents, links.circle_neighbours, strict=True)
        parents = [sure | one_way | either for sure, one_way, either in ways]
    elif graph.kind == "pdag":  # its members differ in their independences, so take all arrows
        pdag = graph.to_pdag()
        pdag.apply_meek_rules()
        parents = [both & ~down for both, down in zip(pdag.adjacent, pdag.children, strict=True)]
    elif graph.kind == "cpdag":
        member = graph.to_pdag().extension()
        assert member is not None  # checked when the graph was made
        parents = list(map(or_, member, links.unsure))
    else:
        return Adjacency(links.parents, links.children, spouses)
    return Adjacency(tuple(parents), tuple(reverse(parents)), spouses)


class _OpenSteps:
    """The steps of an open walk. With n nodes, state i is arrival at i by a tail, n + i by a head.

    A walk that arrives by an arrowhead goes on downwards past a node that isn't given, and turns
    back up at one that is. A walk that arrives by a tail goes on anywhere unless the node is given.
    """

    def __init__(self, arrows: Adjacency, given: NodeSet) -> None:
        self.arrows, self.given, self.size = arrows, given, len(arrows.parents)

    def __getitem__(self, state: int) -> NodeSet:
        by_head, node = divmod(state, self.size)
        up = self.arrows.parents[node] | self.arrows.spouses[node] << self.size
        if self.given >> node & 1:
            return up if by_head else 0
        down = self.arrows.children[node] << self.size
        return down if by_head else up | down


def connected(arrows: Adjacency, start: NodeSet, given: NodeSet) -> NodeSet:
    """The nodes outside `given` that an open path joins to `start`, `start` included."""
    size = len(arrows.parents)
    states = reach(start, _OpenSteps(arrows, given))
    return (states | states >> size) & ((1 << size) - 1) & ~given


def separated(graph: Graph, these: Names, those: Names, given: Names = ()) -> bool:
    """Whether the graph implies that `these` are independent of `those` once `given` are known."""
    left, right, known = (graph.node_set(names) for names in (these, those, given))
    return not connected(representative(graph), left, known) & right


def markov_blanket(graph: Graph, name: str) -> list[str]:
    """The smallest set that separates a variable from all others.

    In a DAG these are its parents, its children and their other parents.
    """
    return graph.names(collider_connected(representative(graph), graph.place(name)))


def collider_connected(arrows: Adjacency, node: int) -> NodeSet:
    """The nodes joined to `node` by an edge, or by a path whose inner nodes are all colliders."""
    colliders = reach(1 << node | arrows.children[node], arrows.spouses)
    return (colliders | step(colliders, arrows.parents)) & ~(1 << node)
