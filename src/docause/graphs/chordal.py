"""Walks over a chordal graph, as every chain component of a CPDAG is."""

import heapq
from collections.abc import Mapping, Sequence

from docause.graphs.nodesets import NodeSet, Relation, members, reach, step


def search_tree(
    adjacent: Relation, nodes: NodeSet, ties: Sequence[float] | None = None
) -> dict[int, int | None]:
    """Maximum cardinality search: the nodes in order, each with its latest earlier neighbour.

    A node's earlier neighbours form a clique (Tarjan and Yannakakis 1984), so the order gives a
    DAG with no v-structure.
    """
    ties = ties or range(len(adjacent))
    seen = dict.fromkeys(members(nodes), 0)
    heap = sorted((0, ties[node], node) for node in seen)
    latest: dict[int, int] = {}
    tree: dict[int, int | None] = {}
    while nodes:
        node = heapq.heappop(heap)[2]
        if node not in tree:
            tree[node] = latest.get(node)
            nodes ^= 1 << node
            for other in members(adjacent[node] & nodes):
                seen[other] += 1
                latest[other] = node
                heapq.heappush(heap, (-seen[other], ties[other], other))
    return tree


def layers(adjacent: Relation, nodes: NodeSet, target: int, parents: NodeSet) -> list[NodeSet]:
    """What is left undirected once `target` is known to have just these parents.

    Edges within a layer stay open, and every other edge points to the later layer. The first
    layer is all that the target doesn't reach. Below the target, the next layer of a branch is the
    nodes that are adjacent to everything upstream that the branch touches.
    """
    left = reach(1 << target, adjacent, nodes & ~parents)
    result, upstream, waiting = [nodes & ~left], parents, [target]
    while left:
        node = waiting.pop()
        if not left >> node & 1:
            continue
        alike = 0 if node == target else left
        for above in members(adjacent[node] & upstream):
            alike &= adjacent[above]
        layer = reach(1 << node, adjacent, alike)
        result.append(layer)
        upstream |= layer
        left ^= layer
        if left:
            touched = members(step(layer, adjacent) & left)
            waiting += sorted(touched, key=lambda other: (adjacent[other] & upstream).bit_count())
    return result


def centrality(adjacent: Relation, nodes: NodeSet) -> dict[int, float]:
    """For each node, a quick guess at the edges that setting it would orient beyond its own.

    In a tree, only the branch that holds the source stays open. A wider cut gets less credit.
    """
    tree = search_tree(adjacent, nodes)
    size, squares = dict.fromkeys(tree, 1), dict.fromkeys(tree, 0)
    guesses, earlier, total = {}, nodes, len(tree)
    for node, parent in reversed(tree.items()):
        earlier ^= 1 << node
        stays_open = (squares[node] + (total - size[node]) ** 2) / total
        guesses[node] = (total - stays_open) / max((adjacent[node] & earlier).bit_count(), 1)
        if parent is not None:
            size[parent] += size[node]
            squares[parent] += size[node] ** 2
    return guesses


def heaviest_independent_set(adjacent: Relation, weights: Mapping[int, float]) -> NodeSet:
    """The weighted nodes, no two of them adjacent, of greatest total weight (Frank 1975)."""
    left, marked = dict(weights), []
    nodes = sum(1 << node for node in weights)
    for node in reversed(search_tree(adjacent, nodes)):
        nodes ^= 1 << node
        if left[node] >= 0:
            marked.append(node)
            for other in members(adjacent[node] & nodes):
                left[other] -= left[node]
    chosen = 0
    for node in reversed(marked):
        if not adjacent[node] & chosen:
            chosen |= 1 << node
    return chosen
