"""Counting and sampling the DAGs of a PDAG whose undirected edges may make any colliders.

Counting is #P-hard (Linial 1986). It goes by inclusion and exclusion over the sets of sources
(Robinson 1973), after taking away the nodes that only multiply the count.
"""

import math
import random
from collections.abc import Iterator
from functools import cache
from graphlib import TopologicalSorter

from docause.base.errors import LimitError
from docause.graphs.nodesets import NodeSet, components, is_clique, members, node_set, reach
from docause.graphs.pdag import Pdag

MAX_TERMS = 3_000_000
"""The terms of all sums, each counted once for every node of its graph."""

_SWEEPS = 10
"""In a tree one sweep is exact, and in a clique none is needed."""


def count(pdag: Pdag) -> int:
    """The number of acyclic orientations."""
    terms = 0

    @cache
    def orientations(nodes: NodeSet) -> int:
        factor, core = _peeled(pdag, nodes)
        return factor * math.prod(map(by_sources, components(core, pdag.adjacent)))

    @cache
    def by_sources(nodes: NodeSet) -> int:
        nonlocal terms
        choices, size = [], nodes.bit_count()
        for sources in _source_sets(pdag, nodes):
            choices.append(sources)
            if (terms := terms + size) > MAX_TERMS:
                raise LimitError("the graph's `--` edges are too entangled to count its DAGs")
        return -sum((-1) ** own.bit_count() * orientations(nodes ^ own) for own in choices)

    return orientations((1 << len(pdag.parents)) - 1)


def draw(pdag: Pdag, generator: random.Random) -> list[NodeSet]:
    """The parents in one orientation: a random order's, after Gibbs sweeps that turn single edges.

    The sweeps' stationary law is uniform, where a random order favours DAGs that fit many orders.
    """
    parents, earlier, ready = pdag.parents[:], 0, list[int]()
    sorter = TopologicalSorter({node: members(own) for node, own in enumerate(parents)})
    sorter.prepare()
    while ready := [*ready, *sorter.get_ready()]:
        sorter.done(node := ready.pop(generator.randrange(len(ready))))
        parents[node] |= pdag.neighbours[node] & earlier
        earlier |= 1 << node
    edges = [(a, b) for a, own in enumerate(pdag.neighbours) for b in members(own) if a < b]
    for a, b in edges * _SWEEPS:
        cause, effect = (a, b) if parents[b] >> a & 1 else (b, a)
        others = parents[effect] ^ 1 << cause
        if generator.random() < 0.5 and not reach(others, parents) >> cause & 1:
            parents[effect] = others
            parents[cause] |= 1 << effect
    return parents


def _peeled(pdag: Pdag, nodes: NodeSet) -> tuple[int, NodeSet]:
    """A factor, and the nodes left without those that can't close a cycle or are simplicial.

    A simplicial node's neighbours come in one order, and it may take any place among them.
    """
    factor, pending = 1, nodes
    while pending:
        pending ^= 1 << (node := pending.bit_length() - 1)
        around, loose = pdag.adjacent[node] & nodes, pdag.neighbours[node] & nodes
        is_end = around in (pdag.parents[node] & nodes, pdag.children[node] & nodes)
        if is_end or (around == loose and is_clique(around, pdag.adjacent)):
            factor *= loose.bit_count() + 1
            nodes ^= 1 << node
            pending |= around
    return factor, nodes


def _source_sets(pdag: Pdag, nodes: NodeSet) -> Iterator[NodeSet]:
    """Each set of nodes, but the empty one, that can all be sources at once."""
    growing = [(0, node_set(node for node in members(nodes) if not pdag.parents[node] & nodes))]
    while growing:
        sources, candidates = growing.pop()
        for added in members(candidates):
            candidates ^= 1 << added
            yield sources | 1 << added
            growing.append((sources | 1 << added, candidates & ~pdag.adjacent[added]))
