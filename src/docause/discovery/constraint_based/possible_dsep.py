"""FCI's search of Possible-D-SEP (Spirtes, Glymour and Scheines 2000), for the sepsets that PC's
search among neighbours misses when there are hidden causes.
"""

from collections.abc import Sequence

from docause.discovery.constraint_based.sepset_candidates import Pair, SepsetCandidates
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.graphs.nodesets import NodeSet, members, reach
from docause.graphs.pag_rules import unshielded_triples


def check_colliders(skeleton: Skeleton, depth: int | None) -> None:
    """RFCI's check (Colombo et al. 2012, lemma 3.1), after which a collider's heads are right.

    A set that separates the ends of a collider must leave both of its edges dependent.
    """
    checked: set[tuple[Pair, tuple[int, ...]]] = set()
    while True:
        claims = {
            ((end, middle), given)
            for a, middle, c in unshielded_triples(skeleton.adjacent)
            if (given := skeleton.separator(a, c)) and middle not in given
            for end in (a, c)
        }
        if not retest(skeleton, sorted(claims - checked), depth):
            return
        checked |= claims


def retest(
    skeleton: Skeleton, claims: Sequence[tuple[Pair, Sequence[int]]], depth: int | None
) -> bool:
    """Test each pair given the subsets of its set. Returns whether any came apart."""
    pools = [[node for node in given if node not in pair] for pair, given in claims]
    return skeleton.search_pools(
        SepsetCandidates.listed([pair for pair, _ in claims], pools), depth
    )


def search_possible_d_sep(skeleton: Skeleton, depth: int | None) -> None:
    """FCI's second search (Spirtes, Glymour and Scheines 2000), for the pairs that need it.

    If a and b can be separated at all, D-SEP(a, b) does it: the ancestors of either that a path of
    colliders, all such ancestors too, joins to a. So does D-SEP(b, a). If one of the two can hold
    only neighbours, PC has tried it; otherwise it is enough to try the smaller.
    """
    paths = _ColliderPaths(skeleton)
    pairs = [(a, b) for a, own in enumerate(skeleton.adjacent) for b in members(own) if a < b]
    needy, pools = [], []
    for a, b in pairs:
        if skeleton.kept[a, b] or not (from_a := paths.from_end(a, b))[0]:
            continue
        if (from_b := paths.from_end(b, a))[0]:
            needy.append((a, b))
            pools.append(min(from_a[1], from_b[1], key=len))
    skeleton.search_pools(SepsetCandidates.listed(needy, pools), depth)


class _ColliderPaths:
    """The paths that may be made of colliders, by what the separating sets have shown."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._adjacent = skeleton, skeleton.adjacent
        self._possible_parents = self._adjacent[:]
        self._barred = [dict.fromkeys(members(around), 0) for around in self._adjacent]
        for a, middle, c in unshielded_triples(self._adjacent):
            given = skeleton.separator(a, c)
            if given is not None and middle in given:
                self._barred[middle][a] |= 1 << c
                self._barred[middle][c] |= 1 << a
            elif given is not None:
                self._possible_parents[a] &= ~(1 << middle)
                self._possible_parents[c] &= ~(1 << middle)

    def from_end(self, a: int, b: int) -> tuple[bool, list[int]]:
        """Whether D-SEP(a, b) may reach past a's neighbours, and what it may hold, nearest first.

        A collider next to a is no ancestor of a, so it must be one of b, by a way that avoids a.
        """
        above_b = reach(1 << b, self._possible_parents, ~(1 << a)) ^ 1 << b
        above = reach(above_b | 1 << a, self._possible_parents, ~(1 << b)) ^ 1 << a
        near = self._adjacent[a] & above
        found, steps = near, [(a, first) for first in members(near & above_b)]
        pool = self._skeleton.ranked(a, members(near))
        taken: dict[int, NodeSet] = {}
        for last, node in steps:
            ahead = self._adjacent[node] & above & ~self._barred[node][last] & ~(1 << last)
            ahead &= ~taken.get(node, 0)
            taken[node] = taken.get(node, 0) | ahead
            steps += [(node, following) for following in members(ahead)]
            pool += members(ahead & ~found)
            found |= ahead
        return found != near, pool
