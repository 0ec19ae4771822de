"""A component whose goal is only that one query be identified."""

from collections.abc import Sequence

from docause.design.costs import Costs
from docause.design.orientation.chain_component import ChainComponent, Dag, Pair, Subcomponent
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, components, members, node_set, reach
from docause.graphs.pdag import Pdag
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.ida import open_edge
from docause.identification.identify import is_identified
from docause.identification.query import Query

_MOST_NODES_FORESEEN = 10
"""On parts up to this size, experiments stop as soon as no outcome can identify the query."""

_MOST_NODES_CONDITIONED = 12
"""On a larger component, look-ahead overlooks that conditions may identify the query sooner."""


class QueryComponent(ChainComponent):
    """The components of the variables that a query sets, which alone decide its value.

    A part holds the open pieces around those variables, and their known parents as its history.
    """

    def __init__(self, graph: Graph, pdag: Pdag, query: Query, costs: Costs) -> None:
        self.goals = estimands_of(graph, query)
        causes = node_set(cause for goal in self.goals for cause in members(goal.causes))
        loose = node_set(cause for cause in members(causes) if pdag.neighbours[cause])
        super().__init__(pdag, reach(loose, pdag.neighbours), costs)
        self.names, self.whole, self.query = graph.nodes, pdag, query
        self.causes = node_set(at for at, node in enumerate(self.places) if causes >> node & 1)
        self.special = self.start.nodes
        if not self.blocked:
            named = graph.node_set(query.variables)
            self.roles = [
                ~node if named >> node & 1 else pdag.adjacent[node] | 1 << node
                for node in self.places
            ]
        self._parents: dict[Subcomponent, Dag] = {self.start: self.pdag.parents}
        self._identified: dict[Subcomponent, bool] = {}
        self._hopeful: dict[Subcomponent, bool] = {}

    def options(self, part: Subcomponent) -> list[int]:
        """The possible experiments, or none if no outcomes of theirs would identify the query."""
        options = super().options(part)
        if options and self.blocked and part.nodes.bit_count() <= _MOST_NODES_FORESEEN:
            if part not in self._hopeful:
                self._hopeful[part] = any(
                    all(map(self.options, branch.parts))
                    for branch in self.branches(part, options[0])
                )
            return options if self._hopeful[part] else []
        return options

    def dead_ends(self, part: Subcomponent) -> list[Pair]:
        """The edges at a cause that nothing can examine. The others don't bear on the query."""
        return [(a, b) for a, b in super().dead_ends(part) if (1 << a | 1 << b) & self.causes]

    def _wanted(
        self, part: Subcomponent, node: int, parents: NodeSet, pieces: tuple[Subcomponent, ...]
    ) -> tuple[Subcomponent, ...]:
        whole = (nodes for piece in pieces for nodes in components(piece.nodes, self.adjacent))
        nodes = sum(nodes for nodes in whole if nodes & self.causes)
        if not nodes:
            return ()
        known = self._parents[part][:]
        for child, found in self.revealed(part, node, parents).items():
            known[child] |= found
        inside = ((child, known[child] & nodes) for child in members(nodes))
        history = tuple(known[cause] for cause in members(self.causes))
        left = Subcomponent(nodes, tuple((child, own) for child, own in inside if own), history)
        if left not in self._identified:
            self._identified[left] = self.identifies(known)
            self._parents[left] = known
        return () if self._identified[left] else (left,)

    def identifies(self, known: Dag) -> bool:
        """Whether the query is identified once these arrows are known, and all that they force."""
        self.spend(4 * len(self.places) + len(self.names) // 8)
        pdag = self.whole.copy()
        for child, parents in zip(self.places, known, strict=True):
            for parent in members(parents):
                pdag.orient(self.places[parent], child)
        if self.needs_meek_rules:
            self.spend(4 * self.size(self.start))
            pdag.apply_meek_rules(node_set(self.places))
        if not any(open_edge(pdag, goal) for goal in self.goals):
            return True
        if len(self.places) > _MOST_NODES_CONDITIONED or not any(g.given for g in self.goals):
            return False
        self.spend(400 + 40 * len(self.names))
        return is_identified(Graph.from_pdag(self.names, pdag), self.query)


def needed_edges(pdag: Pdag, goals: Sequence[Estimand]) -> list[NodeSet]:
    """For each node, its undirected edges among those whose direction identifies the goals.

    They join a cause to a neighbour from which a causal path may lead to something seen.
    """
    upwards = [up | loose for up, loose in zip(pdag.parents, pdag.neighbours, strict=True)]
    needed = [0] * len(upwards)
    for goal in goals:
        leading = reach(goal.seen, upwards, ~goal.causes)
        for cause in members(goal.causes):
            for other in members(pdag.neighbours[cause] & leading):
                needed[cause] |= 1 << other
                needed[other] |= 1 << cause
    return needed
