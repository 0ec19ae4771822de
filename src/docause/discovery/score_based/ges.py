"""Greedy equivalence search (Chickering 2002), with Hauser and Bühlmann's (2012) turning phase.

The state is the class that observation, experiments and knowledge leave, so this is also GIES.
As in XGES (Nazaret and Blei 2024), an edge is deleted as soon as that gains and not only when no
insertion is left: the search ends by the same rule, and builds less on its early mistakes.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import product
from operator import or_

from docause.base.threads import Progress, silent
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.score_based.gains import Gains
from docause.discovery.score_based.ges_operators import Change, DagClass, is_choice
from docause.graphs.nodesets import NodeSet, Relation, members, reach
from docause.graphs.pdag import Pdag
from docause.stats.protocols import Score

_STAGE = "greedy search"
_LEAST_TURN = 1e-3
"""A turn within a class gains nothing but for rounding."""


def search_classes(
    score: Score,
    constraints: Constraints,
    targets: Sequence[NodeSet] = (),
    *,
    start: Relation | None = None,
    progress: Progress = silent,
) -> list[NodeSet]:
    """The parents in one DAG of the class at which inserting, deleting and turning all stop."""
    first = DagClass.of(start or constraints.required, targets, constraints.known)
    search, visited = _Ges(Gains(score, constraints), first, progress), 0
    while visited < len(search.visited):
        visited = len(search.visited)
        search.toggle_while_better()
        search.turn_while_better()
    progress(_STAGE, visited, visited)
    return search.state.member


class _Ges:
    def __init__(self, gains: Gains, first: DagClass, progress: Progress) -> None:
        self.gains, self.progress = gains, progress
        known = gains.constraints.known
        self.informed = any(own & ~(1 << node) for node, own in enumerate(known))
        self._enter(first, 0)
        self.visited = {0}
        """No class is entered twice, so the search ends even if its members' scores differ."""

    def toggle_while_better(self) -> None:
        """Delete or else insert the best edge, until neither gains.

        The heap holds, for each node and each set of parents that it may have, the best move of
        each kind not yet tried. A step changes few nodes' choices, and only those are scored again.
        """
        heap: list[tuple[bool, float, int, int, NodeSet, int]] = []
        queued: set[tuple[bool, int, NodeSet]] = set()

        def offer(adds: bool, node: int, parents: NodeSet, rank: int) -> None:
            toggles = self.gains.toggles(node, parents)
            moves = toggles.additions if adds else toggles.removals
            if rank < len(moves) and moves[rank][0] < 0:
                heapq.heappush(heap, (adds, moves[rank][0], node, moves[rank][1], parents, rank))
                queued.add((adds, node, parents))

        changed = (1 << len(self.state.member)) - 1
        while changed or heap:
            for node in members(changed):
                for parents, adds in product(self.state.choices(node), (False, True)):
                    if (adds, node, parents) not in queued:
                        offer(adds, node, parents, 0)
            changed = 0
            while heap and not changed:
                adds, _, node, other, parents, rank = heapq.heappop(heap)
                queued.discard((adds, node, parents))
                if is_choice(self.state.pdag, node, parents):
                    offer(adds, node, parents, rank + 1)
                    if not adds or self._may_insert(node, parents, other):
                        changed = self._apply([(node, parents, other)])

    def turn_while_better(self) -> None:
        """Turn the best edge, until none gains."""
        while any(self._apply(turn) for _, turn in sorted(self._turns())):
            pass

    def _turns(self) -> Iterator[tuple[float, list[Change]]]:
        pdag, gains = self.state.pdag, self.gains
        choices = [self.state.choices(node) for node in range(len(pdag.parents))]
        for effect, own in enumerate(choices):
            for old in own:
                for loss, cause in gains.toggles(effect, old).removals:
                    for new in choices[cause]:
                        total = loss + gains.toggles(cause, new).losses[effect]
                        if total < -_LEAST_TURN and not new >> effect & 1:
                            yield round(total, 4), [(effect, old, cause), (cause, new, effect)]

    def _may_insert(self, node: int, parents: NodeSet, other: int) -> bool:
        """A quick first check. Chickering's condition on paths holds only without knowledge."""
        if self.state.pdag.adjacent[node] >> other & 1:
            return False
        return self.informed or not reach(1 << node, self.onwards, ~parents) >> other & 1

    def _apply(self, changes: Sequence[Change]) -> NodeSet:
        """Make a move, if it is valid and new. Returns the nodes whose choices it changed."""
        if (outcome := self.state.moved(changes)) is None:
            return 0
        before, after = self.state.pdag, outcome[0].pdag
        node, _, other = changes[0]
        changed, key = 1 << node | after.neighbours[node] & after.neighbours[other], self.key
        for node in members(outcome[1] | 1 << other):
            if _marks(before, node) != _marks(after, node):
                changed |= 1 << node
                key ^= hash(repr(_marks(before, node))) ^ hash(repr(_marks(after, node)))
        if key in self.visited:
            return 0
        self.visited.add(key)
        self._enter(outcome[0], key)
        self.progress(_STAGE, len(self.visited), len(self.visited) + len(after.parents))
        return changed

    def _enter(self, state: DagClass, key: int) -> None:
        self.state, self.key = state, key
        self.onwards = list(map(or_, state.pdag.children, state.pdag.neighbours))


def _marks(pdag: Pdag, node: int) -> tuple[int, NodeSet, NodeSet]:
    """Hashed as text, since the hashes of sets that are 61 nodes apart collide."""
    return node, pdag.parents[node], pdag.neighbours[node]
