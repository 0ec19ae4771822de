"""Greedy searches over single DAGs: hill climbing (Heckerman, Geiger and Chickering 1995), tabu
search (Glover 1989) and K2 (Cooper and Herskovits 1992).
"""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from docause.base.threads import Progress, silent
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.score_based.gains import Gains
from docause.graphs.nodesets import NodeSet, members, reach, reverse, step
from docause.stats.protocols import Score

TABU_STEPS = 100
"""Tabu search stops after this many steps without a new best graph."""

_TABU_TENURE = 20
_LEAST_GAIN = 1e-3

Move = tuple[float, int, int, bool]
"""The loss, the parent to toggle, the child, and whether the arrow is turned round."""


def climb(
    score: Score, constraints: Constraints, *, patience: int = 0, progress: Progress = silent
) -> list[NodeSet]:
    """Add, remove or turn the best arrow until none helps.

    With `patience` this is tabu search: it goes on downhill for that many steps, never touching a
    pair that it has changed lately unless that gives a new best graph, and returns the best seen.
    """
    moves = _Moves(Gains(score, constraints, losing=min(patience, _TABU_TENURE)))
    parents = moves.parents
    best, record, idle, steps = parents[:], moves.total, 0, 0
    recent: deque[NodeSet] = deque(maxlen=min(_TABU_TENURE, len(parents) // 2 + 1))
    while idle <= patience:
        needed = round(moves.total - record, 4) - _LEAST_GAIN
        for loss, other, child, turns in moves.acyclic():
            if loss < needed or 1 << child | 1 << other not in recent:
                moves.make(child, other, turns)
                break
        else:
            break
        recent.append(1 << child | 1 << other)
        # Judged by the total itself: rounded losses drift, and a cycle of moves could seem to gain.
        if moves.total > record + _LEAST_GAIN:
            best, record, idle = parents[:], moves.total, 0
        else:
            idle += 1
        progress("greedy search", steps := steps + 1, steps + len(parents))
    progress("greedy search", steps, steps)
    return best


class _Moves:
    """A DAG, its score, and every move that the knowledge allows, best first."""

    def __init__(self, gains: Gains) -> None:
        self._gains, self.parents = gains, list(gains.constraints.required)
        self._children = reverse(self.parents)
        self._above = [reach(1 << node, self.parents) for node in range(len(self.parents))]
        self._toggles = [gains.toggles(child, own) for child, own in enumerate(self.parents)]
        self._scores = [own.score for own in self._toggles]
        self._own = [self._moves_of(child) for child in range(len(self.parents))]
        self._ranked = sorted(chain.from_iterable(self._own))
        self.total = math.fsum(self._scores)

    def acyclic(self) -> Iterator[Move]:
        """The moves that close no cycle. Most of the best ones would, so this must be quick."""
        parents, above = self.parents, self._above
        for move in self._ranked:
            _, other, child, turns = move
            if turns:
                if not step(parents[child] ^ 1 << other, above) >> other & 1:
                    yield move
            elif not above[other] >> child & 1:
                yield move

    def make(self, child: int, other: int, turns: bool) -> None:
        changed = 0
        for effect, cause in [(child, other), (other, child)][: 1 + turns]:
            self.parents[effect] ^= 1 << cause
            self._children[cause] ^= 1 << effect
            self._renew_ancestors(effect)
            self._toggles[effect] = self._gains.toggles(effect, self.parents[effect])
            self._scores[effect] = self._toggles[effect].score
            changed |= 1 << effect
        for node in members(changed | step(changed, self._children)):
            before, self._own[node] = self._own[node], self._moves_of(node)
            for move in before - self._own[node]:
                del self._ranked[bisect_left(self._ranked, move)]
            for move in self._own[node] - before:
                insort(self._ranked, move)
        self.total = math.fsum(self._scores)

    def _renew_ancestors(self, changed: int) -> None:
        """Those of this node and its descendants, which have more the further down they lie."""
        above, below = self._above, members(reach(1 << changed, self._children))
        for node in sorted(below, key=lambda node: above[node].bit_count()):
            above[node] = 1 << node | step(self.parents[node], above)

    def _moves_of(self, child: int) -> set[Move]:
        own = self._toggles[child]
        moves = {(loss, other, child, False) for loss, other in own.additions + own.removals}
        for loss, parent in own.removals:
            if (turning := loss + self._toggles[parent].losses.item(child)) < math.inf:
                moves.add((round(turning, 4), parent, child, True))
        return moves


def grow_in_order(
    score: Score, constraints: Constraints, order: Sequence[int], *, max_parents: int | None = None
) -> list[NodeSet]:
    """K2 (Cooper and Herskovits 1992): add each variable's best earlier parent while that helps."""
    allowed, earlier = list(constraints.allowed), 0
    for child in order:
        allowed[child] &= earlier
        earlier |= 1 << child
    gains, parents = Gains(score, replace(constraints, allowed=allowed)), list(constraints.required)
    for child in order:
        while max_parents is None or parents[child].bit_count() < max_parents:
            additions = gains.toggles(child, parents[child]).additions
            if not additions or additions[0][0] >= 0:
                break
            parents[child] |= 1 << additions[0][1]
    return parents
