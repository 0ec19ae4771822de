"""The sets that the search for a sepset tries, and their order."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Integers
from docause.native.sepsets import (
    ALL_TRIED,
    CUT_SHORT,
    DONE,
    END_A,
    END_B,
    FIELDS,
    NEXT,
    SIZE,
    advance_searches,
)

MOST_SETS = 1000
"""The sets of one size that are tried from one end of a pair."""
_SMALL_SET = 4

Indices = NDArray[np.intp]
Pair = tuple[int, int]


class SepsetCandidates(NamedTuple):
    """Searches for a separating set, each of which remembers how far it has come.

    A search is a line (a, b, row, size, skipped, next). It draws on the first `size` of
    `nodes[row]`, the likeliest first, not counting the place `skipped`. So the edges of one node
    can share a row. `next` is the rank of its next set, and negative once there is none.
    """

    searches: Integers
    nodes: Integers

    @classmethod
    def of(
        cls, a: Indices, b: Indices, nodes: Indices, rows: Indices, sizes: Indices, skipped: Indices
    ) -> "SepsetCandidates":
        """Searches that are about to start."""
        searches = np.zeros((len(a), FIELDS), np.int64)
        searches.T[:NEXT] = a, b, rows, sizes, skipped
        return cls(searches, np.ascontiguousarray(nodes, np.int64))

    @classmethod
    def listed(cls, pairs: Sequence[Pair], pools: Sequence[Sequence[int]]) -> "SepsetCandidates":
        """The searches in which each pair has its own list of nodes."""
        sizes = np.array([len(pool) for pool in pools], np.intp)
        nodes = np.zeros((len(pools), sizes.max(initial=0)), np.intp)
        nodes[np.arange(nodes.shape[1]) < sizes[:, None]] = [n for pool in pools for n in pool]
        a, b = np.array(pairs, np.intp).reshape(-1, 2).T
        return cls.of(a, b, nodes, np.arange(len(pools)), sizes, sizes)

    @property
    def sizes(self) -> Integers:
        """The number of nodes that each search draws on."""
        return self.searches[:, SIZE]

    @property
    def ends(self) -> tuple[Integers, Integers]:
        """Each search's a, and its b."""
        return self.searches[:, END_A], self.searches[:, END_B]

    @property
    def unfinished(self) -> NDArray[np.bool_]:
        """Whether each search has sets left."""
        return np.not_equal(self.searches[:, NEXT], DONE)

    @property
    def cut_short(self) -> NDArray[np.bool_]:
        """Whether each search stopped with sets left."""
        return np.equal(self.searches[:, NEXT], CUT_SHORT)

    def where(self, chosen: NDArray[np.bool_]) -> "SepsetCandidates":
        """Copies of these searches."""
        return SepsetCandidates(self.searches.compress(chosen, axis=0), self.nodes)

    def first(self, size: int, most: int) -> Indices:
        """The questions for each search's likeliest sets of `size`. The searches stay in place."""
        return SepsetCandidates(self.searches.copy(), self.nodes).advance(size, most)

    def advance(self, size: int, most: int, roles: Integers | None = None) -> Indices:
        """The questions for each search's next sets of `size`.

        With `roles[b, node]`, a set is passed over if it holds a node that is USELESS to b. So is,
        past the first, one with a node BEHIND a or, from the higher end, with all SHARED with b.
        """
        out, width = np.empty((len(self.searches) * most, size + 2), np.int64), self.nodes.shape[1]
        known = (0, 0) if roles is None else (roles, len(roles))
        own = self.searches, len(self.searches), self.nodes, width
        return out[
            : int(
                advance_searches(*own, _choices(size), size, most, _most_tried(size), *known, out)
            )
        ]


def most_covered(size: int) -> int:
    """The largest pool of which all sets of `size` are tried."""
    return max(int(_choices(size)[_most_tried(size), -1]), ALL_TRIED)


def _most_tried(size: int) -> int:
    return max(int(MOST_SETS * (_SMALL_SET / max(size, _SMALL_SET)) ** 4), 1)


@lru_cache(maxsize=64)
def _choices(size: int) -> Integers:
    """The first sets of `size` places, ordered so that those among the first k come first."""
    if not size:
        return np.zeros((1, 0), np.int64)
    tops = count(size - 1)
    sets = ((*rest, top) for top in tops for rest in combinations(range(top), size - 1))
    return np.array(list(islice(sets, MOST_SETS + 1)), np.int64)
