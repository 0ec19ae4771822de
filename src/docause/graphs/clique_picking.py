"""Counting and sampling the DAGs without v-structures of a chordal graph, in polynomial time.

Clique-Picking (Wienöbst, Bannach and Liśkiewicz 2021). Each such DAG has a topological order that
starts with a maximal clique. It is counted at just one clique of a rooted clique tree, since the
orders of a clique that start with a separator on its way to the root are forbidden. The rest of
the DAG falls into smaller chordal graphs, one behind each edge of the tree that leads away.
"""

import math
import random
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

from docause.graphs.chordal import search_tree
from docause.graphs.nodesets import NodeSet, Relation, members, node_set

TreeEdge = tuple[int, int]
"""From one clique to the next, by their numbers."""


class CliquePicker:
    """Serves any connected set of nodes of one chordal graph, and remembers its subproblems."""

    def __init__(self, adjacent: Relation) -> None:
        self._adjacent = adjacent
        self._trees: dict[NodeSet, _CliqueTree] = {}
        self._totals: dict[NodeSet, list[int]] = {}

    def count(self, nodes: NodeSet) -> int:
        """The number of DAGs. Subproblems wait on a stack, as they nest as deep as a clique."""
        waiting = [nodes]
        while waiting:
            if (part := waiting.pop()) in self._totals:
                continue
            if part in self._trees:
                self._totals[part] = self._trees[part].running_totals(self._totals)
            else:
                tree = self._trees[part] = _CliqueTree(self._adjacent, part)
                waiting += [part, *(subproblem for subproblem, _ in tree.behind.values())]
        return self._totals[nodes][-1]

    def order(self, nodes: NodeSet, generator: random.Random) -> list[int]:
        """A topological order of a DAG that is drawn uniformly."""
        order, waiting = list[int](), [nodes]
        while waiting:
            ticket = generator.randrange(self.count(part := waiting.pop()))
            tree, picked = self._trees[part], bisect_right(self._totals[part], ticket)
            start, forbidden = list(members(tree.cliques[picked])), tree.prefixes[picked]
            generator.shuffle(start)
            while any(node_set(start[: own.bit_count()]) == own for own in forbidden):
                generator.shuffle(start)  # at least half of all orders are allowed
            order += start
            edges = tree.leaving[picked][:]
            for edge in edges:
                edges += tree.behind[edge][1]
            waiting += [tree.behind[edge][0] for edge in reversed(edges)]
        return order


class _CliqueTree:
    """The maximal cliques of a connected chordal graph, by maximum cardinality search."""

    def __init__(self, adjacent: Relation, nodes: NodeSet) -> None:
        self.cliques = [0]
        self.prefixes = [list[NodeSet]()]
        """The sets with which an order of each clique may not start. Each holds those before it."""
        self.leaving = [list[TreeEdge]()]
        home, seen, downwards = dict[int, int](), 0, list[TreeEdge]()
        chained: dict[NodeSet, int] = {}  # so that a hub's cliques form a path, not a star
        for node, latest in search_tree(adjacent, nodes).items():
            separator = adjacent[node] & seen
            if latest is not None and separator != self.cliques[-1]:
                parent, child = chained.get(separator, home[latest]), len(self.cliques)
                chained[separator] = child
                inherited = (own for own in self.prefixes[parent] if _is_inside(own, separator))
                self.prefixes.append([*inherited, separator])
                self.cliques.append(separator)
                self.leaving[parent].append((parent, child))
                self.leaving.append([(child, parent)])
                downwards.append((parent, child))
            self.cliques[-1] |= 1 << node
            home[node], seen = len(self.cliques) - 1, seen | 1 << node
        edges = [*reversed(downwards), *((child, parent) for parent, child in downwards)]
        self.behind = {edge: self._behind(edge) for edge in edges}
        """For each edge, its subproblem and the edges beyond that, which come earlier here."""

    def running_totals(self, solved: Mapping[NodeSet, list[int]]) -> list[int]:
        """The DAGs that are counted at each clique and those before it."""
        dags: dict[TreeEdge, int] = {}
        for edge, (subproblem, beyond) in self.behind.items():
            dags[edge] = solved[subproblem][-1] * math.prod(dags[other] for other in beyond)
        starts = map(_allowed_orders, self.cliques, self.prefixes)
        rests = (math.prod(dags[edge] for edge in edges) for edges in self.leaving)
        return list(accumulate(start * rest for start, rest in zip(starts, rests, strict=True)))

    def _behind(self, edge: TreeEdge) -> tuple[NodeSet, list[TreeEdge]]:
        """The nodes that are next to all of the edge's separator, which stay undirected."""
        separator = self.cliques[edge[0]] & self.cliques[edge[1]]
        nodes, inside, beyond = 0, [edge], list[TreeEdge]()
        for before, clique in inside:
            nodes |= self.cliques[clique]
            for onward in self.leaving[clique]:
                if onward[1] != before:
                    shared = self.cliques[clique] & self.cliques[onward[1]]
                    (inside if _is_inside(separator, shared) else beyond).append(onward)
        return nodes ^ separator, beyond


def _is_inside(smaller: NodeSet, larger: NodeSet) -> bool:
    return smaller != larger and smaller | larger == larger


def _allowed_orders(clique: NodeSet, prefixes: list[NodeSet]) -> int:
    """The paper's phi: all orders, less those whose shortest forbidden prefix is each in turn."""
    allowed: dict[int, int] = {}
    for size in map(int.bit_count, [*prefixes, clique]):
        barred = sum(ways * math.factorial(size - shorter) for shorter, ways in allowed.items())
        allowed[size] = math.factorial(size) - barred
    return allowed[size]
