"""GFCI's second phase (Ogarrio, Spirtes and Ramsey 2016): removing a DAG's spurious edges.

A DAG can't draw `a -> m <-> c`. The best one draws `m -> c`, and then needs `a -> c` too, because
m is a collider between them. So a spurious edge closes a triangle, and it vanishes when the third
corner is left out of c's parents. Testing every edge against every set, as GFCI does, mostly
removes real edges that are weak.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from docause.base.threads import Progress
from docause.discovery.constraint_based.possible_dsep import check_colliders, search_possible_d_sep
from docause.discovery.constraint_based.sepset_candidates import MOST_SETS, Pair
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach

_CLEARLY_APART = math.log(0.1)
"""The score wanted the edge, so a p-value just above the test's level doesn't overrule it."""
_BY_TEST = 0.8
"""The chance that a triple is as one test has it."""
_WINDOWS = 25
"""Another set can cancel a real edge by chance, to within the window that the test takes for no
effect. An edge that is this many windows wide seldom does. Log p-values go with the square."""


class DagVotes:
    """Whether a triple is a collider, by the best DAG; how surely, by the plausible ones.

    A triple that only a test left unshielded is decided by the set that separated its ends.
    """

    def __init__(self, skeleton: Skeleton, best: Relation, plausible: Sequence[Relation]) -> None:
        self._skeleton, self._best, self._dags = skeleton, best, plausible or [best]
        self.ancestors = [reach(1 << node, best) for node in range(len(best))]

    def is_collider(self, a: int, middle: int, c: int) -> bool:
        """The verdict."""
        if _joined(self._best, a, c):
            return middle not in (self._skeleton.separator(a, c) or ())
        return not (self.ancestors[a] | self.ancestors[c]) >> middle & 1

    def support(self, a: int, middle: int, c: int) -> float:
        """The share of the vote for a collider. A DAG without the triple counts half."""
        if _joined(self._best, a, c):
            return _BY_TEST if self.is_collider(a, middle, c) else 1 - _BY_TEST
        ends = 1 << a | 1 << c
        votes = sum(
            not ends & ~dag[middle]
            if _joined(dag, a, middle) and _joined(dag, middle, c) and not _joined(dag, a, c)
            else 0.5
            for dag in self._dags
        )
        return (votes + 0.5) / (len(self._dags) + 1)

    def presence(self, a: int, b: int) -> float:
        """The chance that an edge is real."""
        return (sum(_joined(dag, a, b) for dag in self._dags) + 0.5) / (len(self._dags) + 1)

    def ground(self, a: int, middle: int, c: int) -> str:
        """Why the triple is a collider, in words."""
        if _joined(self._best, a, c):
            return "the set that separates them leaves it out"
        return "the search over orders found it"

    def weak_edges(self, node: int, others: NodeSet) -> float:
        """None are left to allow for: the plausible DAGs hold those that the best one missed."""
        return 0.0


def _joined(dag: Relation, a: int, b: int) -> bool:
    return bool((dag[a] >> b | dag[b] >> a) & 1)


def remove_spurious_edges(
    skeleton: Skeleton, parents: Relation, required: Relation, depth: int | None, progress: Progress
) -> None:
    """`skeleton` starts with every edge of the DAG kept.

    Edges that the rows leave in no doubt also go through all of FCI's search, so that with enough
    rows the result is FCI's.
    """
    drawn = skeleton.adjacent
    arrows = [(a, c) for c, own in enumerate(parents) for a in members(own)]
    _ask(skeleton, ([a, c, *members(parents[c] ^ 1 << a)] for a, c in arrows))
    needed = skeleton.log_p.copy()
    suspects = [
        (a, c)
        for a, c in arrows
        if drawn[a] & drawn[c]
        and needed[a, c] < math.log(skeleton.test.level)
        and not (required[c] >> a | required[a] >> c) & 1
    ]
    _keep(skeleton, suspects, kept=False)
    _ask(
        skeleton,
        (
            [a, c, *members(given)]
            for a, c in suspects
            for given in islice(_without(parents[c] ^ 1 << a, drawn[a]), MOST_SETS)
            if depth is None or given.bit_count() <= depth
        ),
    )
    overwhelming = _WINDOWS**2 * math.log(skeleton.test.level)
    _keep(skeleton, [pair for pair in suspects if needed[pair] > overwhelming], kept=True)
    skeleton.search(depth, progress)
    check_colliders(skeleton, depth)
    search_possible_d_sep(skeleton, depth)


def _without(parents: NodeSet, corners: NodeSet) -> Iterator[NodeSet]:
    """`parents` with one or more of `corners` left out."""
    optional = list(members(parents & corners))
    for size in range(1, len(optional) + 1):
        yield from (parents ^ node_set(left_out) for left_out in combinations(optional, size))


def _ask(skeleton: Skeleton, questions: Iterable[list[int]]) -> None:
    """The largest sets first: a pair that has come apart keeps the set nearest to the parents."""
    by_size = defaultdict(list)
    for question in questions:
        by_size[len(question)].append(question)
    for size in sorted(by_size, reverse=True):
        adjacent = skeleton.adjacent
        if left := [own for own in by_size[size] if adjacent[own[0]] >> own[1] & 1]:
            skeleton.ask(np.array(left), _CLEARLY_APART)


def _keep(skeleton: Skeleton, pairs: Iterable[Pair], *, kept: bool) -> None:
    for a, b in pairs:
        skeleton.kept[a, b] = skeleton.kept[b, a] = kept
