"""A true graph as a test of independence that is never wrong."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, node_set, reverse
from docause.graphs.separation import Adjacency, Names, connected, representative
from docause.stats.protocols import Contrast, Finding, Findings


class OracleTest:
    """Answers by separation among the variables at `places` in a graph. Made by `oracle_test`."""

    level = 0.01

    def __init__(
        self,
        names: Sequence[str],
        arrows: Adjacency,
        places: Sequence[int],
        experiments: Sequence[NodeSet] = (),
    ) -> None:
        self.names = tuple(names)
        self._arrows, self._places, self._experiments = arrows, places, experiments

    def test(self, a: int, b: int, given: Sequence[int]) -> Finding:
        """Whether a and b are dependent once `given` are known."""
        known = node_set(self._places[node] for node in given)
        if connected(self._arrows, 1 << self._places[a], known) >> self._places[b] & 1:
            return Finding(0.0, "dependent")
        return Finding(1.0, "independent")

    def findings(self, questions: NDArray[np.intp]) -> Findings:
        """Many tests at once."""
        apart = (
            np.array([self.test(a, b, given).p_value for a, b, *given in questions.tolist()]) > 0
        )
        return Findings(np.where(apart, 0.0, -np.inf), apart)

    def contrasts(self) -> Iterator[Contrast]:
        """Each experiment as the graph with its targets cut, and as one with a switch for them."""
        for targets in self._experiments:
            cut = node_set(self._places[node] for node in members(targets))
            label = f"do({', '.join(self.names[node] for node in members(targets))})"
            within = OracleTest(self.names, _cut(self._arrows, cut), self._places)
            places = [*self._places, len(self._arrows.parents)]
            against = OracleTest([*self.names, label], _switched(self._arrows, cut), places)
            yield Contrast(label, targets, targets, within, against)


def oracle_test(graph: Graph, hidden: Names = (), experiments: Iterable[Names] = ()) -> OracleTest:
    """The test for endless rows of all but `hidden`, observed and under each experiment."""
    unseen = graph.node_set(hidden)
    places = [node for node in range(len(graph.nodes)) if not unseen >> node & 1]
    seen = Graph(nodes=[graph.nodes[node] for node in places])
    targets = [seen.node_set(names) for names in experiments]
    return OracleTest(seen.nodes, representative(graph), places, targets)


def _cut(arrows: Adjacency, cut: NodeSet) -> Adjacency:
    parents = [0 if cut >> node & 1 else own for node, own in enumerate(arrows.parents)]
    spouses = [0 if cut >> node & 1 else own & ~cut for node, own in enumerate(arrows.spouses)]
    return Adjacency(parents, reverse(parents), spouses)


def _switched(arrows: Adjacency, cut: NodeSet) -> Adjacency:
    switch = 1 << len(arrows.parents)
    parents = [own | switch * (cut >> node & 1) for node, own in enumerate(arrows.parents)]
    return Adjacency([*parents, 0], [*arrows.children, cut], [*arrows.spouses, 0])
