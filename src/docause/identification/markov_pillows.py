"""The PR-representation: a DAG that holds the distribution of a semi-Markovian model.

Each node's parents are its Markov pillow in some order (Meganck 2008, section 6.2). Its arrows are
for storage and conditioning; they are not causes.
"""

import heapq
import math
from collections.abc import Mapping, Sequence

from docause.graphs.nodesets import NodeSet, members, node_set, step
from docause.graphs.separation import Adjacency
from docause.identification.id_algorithm import markov_pillow

SEARCH_STEPS = 200_000
"""The search is exact while every ancestral set fits in this many steps: 12 confounded nodes do."""


def pillow_parents(arrows: Adjacency, order: Sequence[int]) -> list[NodeSet]:
    """Each node's parents in the representation. Nodes that aren't in the order have none."""
    parents, earlier = [0] * len(arrows.parents), 0
    for node in order:
        parents[node] = markov_pillow(arrows, node, earlier)
        earlier |= 1 << node
    return parents


def cheapest_order(arrows: Adjacency, sizes: Mapping[int, int]) -> list[int]:
    """The order of the nodes in `sizes` that needs the fewest parameters.

    A node's cost depends only on the set before it, so this is a shortest path over ancestral sets,
    cut to a beam where there are many. Nodes without hidden causes cost the same anywhere.
    """
    nodes = node_set(sizes)
    confounded = node_set(node for node in sizes if arrows.spouses[node])
    width = max(1, SEARCH_STEPS // max(confounded.bit_count(), 1) ** 2)

    def cost(node: int, parents: NodeSet) -> int:
        return (sizes[node] - 1) * math.prod(sizes[parent] for parent in members(parents))

    def closed(order: list[int], placed: NodeSet, waiting: NodeSet) -> NodeSet:
        while ready := [n for n in members(waiting & ~confounded) if is_ready(n, placed)]:
            order += ready
            placed |= node_set(ready)
            waiting = step(node_set(ready), arrows.children)
        return placed

    def is_ready(node: int, placed: NodeSet) -> bool:
        return not arrows.parents[node] & ~placed

    start: list[int] = []
    level = {closed(start, 0, nodes): (0, start)}
    for _ in range(confounded.bit_count()):
        following: dict[NodeSet, tuple[int, list[int]]] = {}
        for placed, (spent, order) in level.items():
            for node in (n for n in members(confounded & ~placed) if is_ready(n, placed)):
                pillow = markov_pillow(arrows, node, placed)
                total = spent + cost(node, pillow) - cost(node, arrows.parents[node])
                longer = [*order, node]
                grown = closed(longer, placed | 1 << node, arrows.children[node])
                if grown not in following or total < following[grown][0]:
                    following[grown] = total, longer
        level = dict(heapq.nsmallest(width, following.items(), key=lambda item: item[1][0]))
    return level[nodes][1]
