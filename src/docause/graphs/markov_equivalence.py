"""Markov equivalence classes: a DAG's CPDAG (Chickering 1995), and the DAGs of a graph."""

import math
import random
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

from docause.base.errors import InputError, LimitError
from docause.graphs import acyclic_orientations
from docause.graphs.clique_picking import CliquePicker
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, components, members, topological_order
from docause.graphs.pdag import Pdag

MAX_SPLITS = 200_000
"""Counting is #P-hard where arrows lie inside an undirected component; this bounds the work."""

Piece = tuple[tuple[NodeSet, NodeSet], ...]
"""A chain component renumbered from 0: each node's parents and neighbours within it."""


def essential(parents: Relation, targets: Iterable[NodeSet] = (), known: Relation = ()) -> Pdag:
    """What observation, experiments on each set of `targets` and `known` arrows show of a DAG.

    An experiment shows the direction of each edge with exactly one end among its targets (Hauser
    and Bühlmann 2012). `known[i]` holds the parents of i whose direction is given beforehand.
    """
    pdag = _observed(parents)
    shown = list(known) or [0] * len(parents)
    for cut in targets:
        shown = [own | (~cut if cut >> node & 1 else cut) for node, own in enumerate(shown)]
    changed = 0
    for node, own in enumerate(parents):
        if arrows := own & shown[node] & pdag.neighbours[node]:
            changed |= arrows | 1 << node
            for parent in members(arrows):
                pdag.orient(parent, node)
    pdag.apply_meek_rules(changed)
    return pdag


def _observed(parents: Relation) -> Pdag:
    """The CPDAG in one pass (Chickering 1995): a node's last parent settles all edges into it."""
    pdag, last = Pdag.directed(parents), [0] * len(parents)
    for node in topological_order(parents, pdag.children):
        for child in members(pdag.children[node]):
            last[child] = node
        own, latest = parents[node], last[node]
        compelled = pdag.parents[latest]
        if own & ~parents[latest] == 1 << latest and not compelled & ~own:
            pdag.parents[node] = compelled
            pdag.neighbours[node] |= own ^ compelled
            for parent in members(own ^ compelled):
                pdag.children[parent] ^= 1 << node
                pdag.neighbours[parent] |= 1 << node
    return pdag


def cpdag(dag: Graph, experiments: Iterable[str | Iterable[str]] = ()) -> Graph:
    """The class of a DAG, narrowed by experiments: each a target's name or a set of names."""
    if any(mark != "->" for _, mark, _ in dag.edges):
        raise InputError("only a graph with every edge `->` has a CPDAG")
    targets = [dag.node_set(names) for names in experiments]
    return Graph.from_pdag(dag.nodes, essential(dag.links.parents, targets))


def count_dags(graph: Graph) -> int:
    """The number of DAGs that a graph stands for."""
    return count(closed(graph))


def list_dags(graph: Graph) -> Iterator[Graph]:
    """Each DAG that a graph stands for, one at a time."""
    return (Graph.from_parents(graph.nodes, parents) for parents in extensions(closed(graph)))


def sample_dags(graph: Graph, size: int = 1, *, seed: int = 0) -> list[Graph]:
    """Independent, uniform draws from a graph's DAGs. A PDAG's are only close to uniform."""
    pdag, generator = closed(graph), random.Random(seed)
    return [Graph.from_parents(graph.nodes, draw(pdag, generator)) for _ in range(size)]


def closed(graph: Graph) -> Pdag:
    """A graph of `->` and `--` edges with every arrow that follows from them."""
    if graph.kind in ("mag", "pag") or any(m not in ("->", "--") for _, m, _ in graph.edges):
        raise InputError("only a graph of `->` and `--` edges stands for a class of DAGs")
    pdag = graph.to_pdag()
    pdag.apply_meek_rules()
    return pdag


def open_components(pdag: Pdag, within: NodeSet = -1) -> list[NodeSet]:
    """The parts joined by undirected edges. In a closed graph each is oriented on its own."""
    loose = sum(1 << node for node, around in enumerate(pdag.neighbours) if around)
    return list(components(loose & within, pdag.neighbours))


def restricted(pdag: Pdag, nodes: NodeSet) -> Pdag:
    """The graph among `nodes` alone, renumbered from 0 in the same order."""
    return _as_pdag(_piece(pdag, nodes))


def count(pdag: Pdag) -> int:
    """The number of DAGs in a closed graph."""
    return _count(pdag, {}) if pdag.colliders_known else acyclic_orientations.count(pdag)


def extensions(pdag: Pdag) -> Iterator[list[NodeSet]]:
    """The parents of every node in each DAG of a closed graph."""
    stack = [pdag]
    while stack:
        graph = stack.pop()
        node = next((node for node, around in enumerate(graph.neighbours) if around), None)
        if node is None:
            yield graph.parents[:]
            continue
        other = next(members(graph.neighbours[node]))
        for cause, effect in ((other, node), (node, other)):  # in a closed graph both are possible
            branch = graph.copy()
            branch.orient(cause, effect)
            branch.apply_meek_rules(1 << cause | 1 << effect)
            stack.append(branch)


def draw(pdag: Pdag, generator: random.Random) -> list[NodeSet]:
    """The parents of every node in one uniform draw from a closed graph's DAGs.

    A component with arrows inside has its source drawn, in proportion to the DAGs that each leaves.
    """
    if not pdag.colliders_known:
        return acyclic_orientations.draw(pdag, generator)
    graph = pdag.copy()
    pending = open_components(graph)
    while pending:
        nodes = list(members(part := pending.pop()))
        if _has_arrows(piece := _piece(graph, part)):
            totals = _totals_by_source(piece)
            graph.settle(nodes[bisect_right(totals, generator.randrange(totals[-1]))], 0)
            pending += open_components(graph, part)
            continue
        for place in _picker(piece).order((1 << len(piece)) - 1, generator):
            part ^= 1 << nodes[place]
            graph.parents[nodes[place]] |= graph.neighbours[nodes[place]] & ~part
    return graph.parents


def _has_arrows(piece: Piece) -> bool:
    return any(parents for parents, _ in piece)


def _piece(pdag: Pdag, nodes: NodeSet) -> Piece:
    bits = {node: 1 << place for place, node in enumerate(members(nodes))}

    def renumbered(others: NodeSet) -> NodeSet:
        return sum(bits[other] for other in members(others & nodes))

    return tuple((renumbered(pdag.parents[n]), renumbered(pdag.neighbours[n])) for n in bits)


def _as_pdag(piece: Piece) -> Pdag:
    pdag = Pdag.directed([parents for parents, _ in piece])
    for node, (_, around) in enumerate(piece):
        pdag.neighbours[node] = around
        pdag.adjacent[node] |= around
    return pdag


def _count(pdag: Pdag, known: dict[Piece, int]) -> int:
    return math.prod(_count_piece(_piece(pdag, part), known) for part in open_components(pdag))


def _count_piece(piece: Piece, known: dict[Piece, int]) -> int:
    if not _has_arrows(piece):
        return _picker(piece).count((1 << len(piece)) - 1)
    if piece not in known:
        if len(known) > MAX_SPLITS // len(piece):
            raise LimitError(
                f"an undirected component of {len(piece)} or more variables with arrows inside "
                "it is too entangled to count"
            )
        known[piece] = sum(_count_rooted(piece, root, known) for root in range(len(piece)))
    return known[piece]


def _count_rooted(piece: Piece, root: int, known: dict[Piece, int]) -> int:
    """The number of a component's DAGs in which `root` is the source."""
    if piece[root][0]:
        return 0
    pdag = _as_pdag(piece)
    pdag.settle(root, 0)
    return _count(pdag, known)


@lru_cache(maxsize=1 << 14)
def _totals_by_source(piece: Piece) -> list[int]:
    known: dict[Piece, int] = {}
    return list(accumulate(_count_rooted(piece, root, known) for root in range(len(piece))))


@lru_cache(maxsize=1 << 10)
def _picker(piece: Piece) -> CliquePicker:
    return CliquePicker([around for _, around in piece])
