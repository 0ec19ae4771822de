"""Zhang's (2008) complete rules for orienting a PAG.

Rules 5 to 7 concern selected rows, which docause takes not to occur. Some of the others are stated
a little more widely than in the paper. That changes nothing in a plain PAG, where the paper's are
complete, and draws more from marks that knowledge or experiments have added.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

from docause.graphs.nodesets import NodeSet, Relation, members, reach, step
from docause.graphs.pag import Pag

Triple = tuple[int, int, int]
"""An end, the middle and the other end."""

IsCollider = Callable[[int, int, int], bool | None]
"""Whether the middle of a triple is left out of the sets that separate its ends, if known."""


def unshielded_triples(adjacent: Relation) -> Iterator[Triple]:
    """Each path of two edges whose ends aren't adjacent, lower end first."""
    for middle, around in enumerate(adjacent):
        for a, c in combinations(members(around), 2):
            if not adjacent[a] >> c & 1:
                yield a, middle, c


class Orienter:
    """Applies the rules to a `Pag` in place. A triple in doubt is never used by any of them."""

    def __init__(self, pag: Pag, is_collider: IsCollider) -> None:
        self.pag, self._is_collider = pag, is_collider
        self.reasons: dict[tuple[int, int], tuple[str, tuple[int, ...]]] = {}
        """For (node, other): the rule that set the mark at `node`, and the nodes it rests on."""
        self._colliders: list[Triple] = []
        self._onward = [dict.fromkeys(members(around), 0) for around in pag.adjacent]
        """`_onward[middle][a]` holds each c for which a, middle, c is known to be no collider."""
        for a, middle, c in unshielded_triples(pag.adjacent):
            if collides := is_collider(a, middle, c):
                self._colliders.append((a, middle, c))
            elif collides is not None:
                self._onward[middle][a] |= 1 << c
                self._onward[middle][c] |= 1 << a

    def add_colliders(self) -> None:
        """Rule 0. A triple is left alone if a tail that is already there contradicts it."""
        for a, middle, c in self._colliders:
            if not self.pag.descendants[middle] & (1 << a | 1 << c):
                self._head(a, middle, "collider", a, c)
                self._head(c, middle, "collider", a, c)

    def apply_rules(self) -> None:
        """Apply the rules until none changes anything. The rules for tails wait for the others."""
        quick = (self._no_new_collider, self._no_cycle, self._no_forced_collider)
        while (
            self._sweep(*quick)
            or self._sweep(self._discriminating_path)
            or self._sweep(self._ancestor_either_way)
        ):
            pass

    def _sweep(self, *rules: Callable[[int, int], bool]) -> bool:
        changed = False
        for node in range(len(self._onward)):
            for other in members(self.pag.circles(node)):
                changed |= any(rule(node, other) for rule in rules)
        return changed

    def _no_new_collider(self, node: int, other: int) -> bool:
        """Rule 1. With a *-> node o-* other and no collider at node, node -> other."""
        starts = members(self.pag.into[node] & self._onward[node][other])
        return any(self._arrow(node, other, "no collider", start, node, other) for start in starts)

    def _no_cycle(self, node: int, other: int) -> bool:
        """Rules 2 and 8. An end that can't be an ancestor is a head; one that is, a tail."""
        if self.pag.descendants[node] >> other & 1:
            return self._arrow(node, other, "ancestor", node, other)
        return not self.pag.may_cause(node, other) and self._head(other, node, "no cycle")

    def _no_forced_collider(self, node: int, other: int) -> bool:
        """Rule 3. If node -> other, all that points into node would collide at other."""
        if not self.pag.into[node]:
            return False
        heads = self.pag.never_below(node) & self.pag.adjacent[other] | 1 << node
        return self._no_collider_among(heads, other) and self._head(other, node, "forced collider")

    def _discriminating_path(self, node: int, other: int) -> bool:
        """Rule 4. Along start *-> <-> ... <-* node o-* other, all between are parents of other.

        Any set that separates start from other must hold those, so whether it also holds node
        says whether node is a collider, though its triple is shielded.
        """
        pag, parents = self.pag, self.pag.parents[other]
        for last in members(pag.onto[node] & parents):
            spouses = {parent: pag.spouses(parent) for parent in members(parents)}
            colliders = reach(1 << last, spouses, parents)
            for start in members(step(colliders, pag.into) & ~pag.adjacent[other] & ~(1 << other)):
                collides = self._is_collider(start, node, other)
                if collides is None:
                    continue
                path = (start, other, node, *members(colliders))
                if not collides:
                    return self._arrow(node, other, "path", *path)
                ends = [(last, node), (other, node), (node, other)]
                return sum(self._head(*end, "path", *path) for end in ends) > 0
        return False

    def _ancestor_either_way(self, node: int, other: int) -> bool:
        """Rules 9 and 10. Of two edges that don't collide at node, one leads out of it.

        If either would make node an ancestor of other, then it is one.
        """
        if not self.pag.onto[node] >> other & 1:
            return False
        exits = [way for way in members(self.pag.circles(node)) if self._onward[node][way]]
        leading = sum(1 << way for way in exits if self._would_lead_to(node, way, other))
        return self._no_collider_among(leading, node) and self._arrow(
            node, other, "either way", node, other
        )

    def _would_lead_to(self, node: int, way: int, goal: int) -> bool:
        """Whether node -> way would, by rule 1 again and again, make node an ancestor of goal."""
        arrows, followed = [(node, way)], {node: 1 << way}
        for cause, effect in arrows:
            if self.pag.descendants[effect] >> goal & 1:
                return True
            ahead = self._onward[effect][cause] & ~self.pag.into[effect] & ~followed.get(effect, 0)
            followed[effect] = followed.get(effect, 0) | ahead
            arrows += [(effect, following) for following in members(ahead)]
        return False

    def _no_collider_among(self, ends: NodeSet, middle: int) -> bool:
        """Whether some two of `ends` are known not to collide at `middle`."""
        return any(self._onward[middle][end] & ends for end in members(ends))

    def _head(self, other: int, node: int, rule: str, *support: int) -> bool:
        if changed := self.pag.add_head(other, node):
            self.reasons[node, other] = rule, support
        return changed

    def _arrow(self, cause: int, effect: int, rule: str, *support: int) -> bool:
        was_circle = self.pag.circles(effect) >> cause & 1
        if changed := self.pag.add_arrow(cause, effect):
            self.reasons[cause, effect] = rule, support
            if was_circle:
                self.reasons[effect, cause] = rule, support
        return changed
