"""The conditional independences that a graph implies: the local Markov property, in the form that
also holds with hidden causes (Richardson 2003).

Among the ancestors of two variables, the Markov blanket of one separates it from the other, if
anything does. In a DAG that blanket is its parents.
"""

from collections import defaultdict
from functools import cached_property

from docause.graphs.ancestral import projected
from docause.graphs.nodesets import NodeSet, members, reach, reverse, step
from docause.graphs.separation import Adjacency


class Implications:
    """What arrows imply of the measured nodes. An edge that may point either way has both."""

    def __init__(self, arrows: Adjacency, hidden: NodeSet) -> None:
        self.arrows, self.hidden = arrows, hidden
        self._seen = projected(arrows, hidden)

    def sepsets(self, node: int, others: NodeSet = -1) -> dict[NodeSet, NodeSet]:
        """For each set given, those of the others that it separates from the node.

        Its descendants are left out, as that pair is tested from their side.
        """
        parents, children, spouses = self._seen
        own, above = 1 << node, self._ancestors[node]
        others &= (1 << len(parents)) - 1 & ~self.hidden & ~own & (above | ~reach(own, children))
        near, groups = reach(own | children[node], spouses), defaultdict[NodeSet, NodeSet](int)
        for other in members(others):
            groups[near & (above | self._ancestors[other])] |= 1 << other
        found = defaultdict[NodeSet, NodeSet](int)
        for within, group in groups.items():
            colliders = reach((own | children[node]) & within, spouses, within)
            given = (colliders | step(colliders, parents)) & ~own
            if group & ~given:
                found[given] |= group & ~given
        return dict(found)

    def with_arrow(self, cause: int, effect: int) -> "Implications | None":
        """With this arrow, in place of any opposite one. None if it would close a cycle."""
        parents = list(self.arrows.parents)
        parents[cause] &= ~(1 << effect)
        if reach(1 << cause, parents) >> effect & 1:
            return None
        parents[effect] |= 1 << cause
        return Implications(Adjacency(parents, reverse(parents), self.arrows.spouses), self.hidden)

    @cached_property
    def _ancestors(self) -> list[NodeSet]:
        return [reach(1 << node, self._seen.parents) for node in range(len(self._seen.parents))]
