"""The class of DAGs that rows can't tell apart: drawing it, and counting, listing and sampling."""

import math
import random
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

import cliquepicking

from docause.base.errors import InputError, LimitError
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, Relation, components, members, topological_order
from docause.graphs.pdag import Pdag

MAX_SPLITS = 200_000
"""Counting is #P-hard where arrows lie inside an undirected component; this bounds the work."""

Piece = tuple[tuple[NodeSet, NodeSet], ...]
"""An undirected component renumbered from 0: each node's parents and neighbours within it."""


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
    """Independent, uniform draws from the DAGs that a graph stands for."""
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
    return _count(pdag, {})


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

    Each component has one source, which is drawn in proportion to the DAGs that it leaves.
    """
    graph = pdag.copy()
    pending = open_components(graph)
    while pending:
        part = pending.pop()
        piece = _piece(graph, part)
        graph.settle(list(members(part))[_drawn_source(piece, generator)], 0)
        pending += open_components(graph, part)
    return graph.parents


def _drawn_source(piece: Piece, generator: random.Random) -> int:
    ticket = generator.randrange(total := _count_piece(piece, {}))
    size, ends = len(piece), sum(around.bit_count() for _, around in piece)
    if ends in (2 * (size - 1), size * (size - 1)) and not any(parents for parents, _ in piece):
        return ticket // (total // size)  # in a tree or a clique, every source leaves as many
    passed = accumulate(_count_with_source(piece, root) for root in range(size))
    return next(root for root, dags in enumerate(passed) if dags > ticket)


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
    if not any(parents for parents, _ in piece):
        return _count_chordal(tuple(around for _, around in piece))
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
def _count_with_source(piece: Piece, root: int) -> int:
    return _count_rooted(piece, root, {})


@lru_cache(maxsize=1 << 14)
def _count_chordal(neighbours: tuple[NodeSet, ...]) -> int:
    """Clique-Picking (Wienöbst, Bannach and Liśkiewicz 2021), which takes polynomial time."""
    edges = [(a, b) for a, around in enumerate(neighbours) for b in members(around)]
    return int(cliquepicking.mec_size(edges))
