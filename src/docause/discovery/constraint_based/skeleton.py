"""The search for sets that separate pairs, which PC and FCI share (Colombo and Maathuis 2014).

Tests go to the evidence in batches. Each pair tries its likeliest sets first and leaves the batch
once one works, so most pairs cost a single test for each size of set. A slow test brings a guide to
which sets those are.
"""

import math
from collections.abc import Iterable
from itertools import count

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Codes, Floats, Integers
from docause.base.threads import Progress, silent
from docause.discovery.constraint_based.sepset_candidates import (
    MOST_SETS,
    Indices,
    SepsetCandidates,
    most_covered,
)
from docause.graphs.nodesets import NodeSet, Relation, members, node_set
from docause.native.sepsets import APART, BEHIND, DOUBTED, SHARED, USELESS, record_findings
from docause.stats.independence.chi_squared import BEYOND_DOUBT
from docause.stats.independence.shortcuts import Guide, guide_of, in_standard_form
from docause.stats.protocols import IndependenceTest

_BATCH = 1 << 16
_LEAST_BATCH = 600
_GROWTH = 4
_FAILURES = 3


class Skeleton:
    """The pairs that no set has separated yet, and what separated the others."""

    def __init__(
        self, test: IndependenceTest, start: Relation | None = None, kept: Relation | None = None
    ) -> None:
        size = len(test.names)
        self.test, self.guide = test, guide_of(test)
        self.kept = _both_ways(kept or [0] * size)
        """1 for the pairs that stay joined whatever the tests say."""
        self._states = _both_ways([-1] * size if start is None else start) | self.kept
        self._separators: dict[int, NodeSet] = {}
        self._bits = np.array([1 << node for node in range(size)], object)
        self.log_p = np.full((size, size), -np.inf)
        """For each pair, the highest log p-value so far, or that of the set that separated it."""
        self.association = np.zeros((size, size))
        """For each pair, minus the log p-value with nothing given."""
        self.cut_short = False
        """Whether some pair had more sets than were tried."""

    @property
    def adjacent(self) -> list[NodeSet]:
        """For each node, those that are still joined to it, unsure pairs included."""
        return _node_sets(_is_joined(self._states))

    @property
    def unsure(self) -> list[NodeSet]:
        """The adjacent pairs for which some test showed neither dependence nor independence."""
        return _node_sets((self._states == DOUBTED) & (self.kept == 0))

    def separator(self, a: int, b: int) -> tuple[int, ...] | None:
        """The set that separated a pair, if one did."""
        (given,) = self.separators([a], [b])
        return None if given is None else tuple(members(given))

    def separators(self, a: Iterable[int], b: Iterable[int]) -> list[NodeSet | None]:
        """The same for each of many pairs."""
        size, state, found = len(self._bits), self._states.item, self._separators
        keys = (x * size + y if x < y else y * size + x for x, y in zip(a, b, strict=True))
        return [found.get(key, 0) if state(key) == APART else None for key in keys]

    def assume(self, a: int, b: int, given: Iterable[int]) -> None:
        """Record a separating set that is known without a test."""
        if not _is_joined(self._states[a, b]):
            self._states[a, b] = self._states[b, a] = APART
            self._separators[min(a, b) * len(self._bits) + max(a, b)] = node_set(given)

    def given_in(self, questions: Indices) -> list[NodeSet]:
        """The variables that each question gives."""
        sets: list[NodeSet] = self._bits[questions[:, 2:]].sum(axis=1).tolist()
        return sets

    def ranked(self, node: int, others: Iterable[int]) -> list[int]:
        """`others`, those most strongly tied to `node` first."""
        return sorted(others, key=self.association[node].__getitem__, reverse=True)

    def neighbours(self) -> tuple[Indices, Indices]:
        """[node, rank]: each node's neighbours, the most strongly tied first. And their numbers."""
        joined = _is_joined(self._states)
        a, b = joined.nonzero()
        degrees = np.bincount(a, minlength=len(joined))
        nodes = np.zeros((len(degrees), degrees.max(initial=0)), np.intp)
        weakness, held = np.full(nodes.shape, np.inf), np.arange(nodes.shape[1]) < degrees[:, None]
        nodes[held], weakness[held] = b, -self.association[a, b]
        return nodes[np.arange(len(nodes))[:, None], weakness.argsort(kind="stable")], degrees

    def search(self, depth: int | None = None, progress: Progress = silent) -> None:
        """PC's search among neighbours. They are fixed for each size, so order doesn't matter.

        One variable that separates a dependent pair on its own depends on both, so those that
        proved independent of either end are not tried alone. Each member of a minimal set that
        separates a and b depends on b given a, so those that a separated from b are left out of
        all but the likeliest set.
        """
        unrelated = self._measure()
        behind = np.zeros(unrelated.shape, np.int64)
        for size in count(1) if depth is None else range(1, depth + 1):
            nodes, degrees = self.neighbours()
            progress("separating sets", size, max(size, nodes.shape[1] - 1))
            if nodes.shape[1] <= size:
                return
            a, place = np.nonzero(np.arange(nodes.shape[1]) < (degrees * (degrees > size))[:, None])
            pools = SepsetCandidates.of(a, nodes[a, place], nodes, a, degrees[a] - 1, place)
            thorough = degrees <= most_covered(size) + 1
            roles = behind | self._states & thorough[:, None] * SHARED
            if size == 1:
                roles[unrelated] = USELESS
            if not self._try_sets(pools, size, roles) and size > 1:
                return
            if size == 1:
                behind.flat[list(self._separators)] = [
                    BEHIND * given.bit_length() for given in self._separators.values()
                ]
                behind += behind.T

    def _measure(self) -> NDArray[np.bool_]:
        """Test the joined pairs with nothing given. Returns those that came apart."""
        tested = _is_joined(self._states)
        pairs = np.column_stack(np.triu(tested).nonzero())
        for start in range(0, len(pairs), _BATCH):
            self.ask(pairs[start : start + _BATCH])
        self.association = np.where(tested, -self.log_p, 0.0)
        return tested & ~_is_joined(self._states)

    def search_pools(self, pools: SepsetCandidates, depth: int | None = None) -> bool:
        """Try the sets of every size, the smallest first. Returns whether any pair came apart."""
        before = len(self._separators)
        for size in count(1) if depth is None else range(1, depth + 1):
            if not self._try_sets(pools.where(pools.sizes >= size), size):
                break
        return len(self._separators) > before

    def _try_sets(self, pools: SepsetCandidates, size: int, roles: Integers | None = None) -> bool:
        """Try the sets of one size. Returns whether the rows could answer any of the questions."""
        ends, each, answered = pools.ends, MOST_SETS if self.guide else 1, False
        pools = pools.where(_is_joined(self._states[ends]) & (self.kept[ends] == 0))
        while waiting := len(pools.searches):
            each = max(min(max(each, _LEAST_BATCH // waiting), _BATCH // waiting), 1)
            questions = pools.advance(size, each, roles)
            for start in range(0, len(questions), _BATCH):
                answered |= self.ask(questions[start : start + _BATCH])
            pools, each = pools.where(pools.unfinished), each * _GROWTH
            if len(pools.searches):
                pools = pools.where(_is_joined(self._states[pools.ends]))
                self.cut_short |= not (going := ~pools.cut_short).all()
                pools = pools.where(going)
        return answered

    def ask(self, questions: Indices, least_log_p: float = -math.inf) -> bool:
        """Record the answers, and return whether there were any.

        Of several sets that separate a pair, the most convincing stays.
        """
        if self.guide and questions.shape[1] > 2 and len(questions) > 1:
            return self._ask_in_turn(questions, least_log_p, self.guide)
        return not np.isnan(self._ask_all(questions, least_log_p)).all()

    def _ask_in_turn(self, questions: Indices, least_log_p: float, guide: Guide) -> bool:
        """A pair tries its sets in the guide's order, until one separates it or three have left
        a dependence beyond doubt."""
        questions = np.unique(in_standard_form(questions), axis=0)
        a, b = questions.T[:2]
        _, pairs, counts = np.unique(
            a * len(self._bits) + b, return_inverse=True, return_counts=True
        )
        ranks = np.lexsort([guide(questions), pairs]).argsort() - (counts.cumsum() - counts)[pairs]
        log_p, done, reach = np.full(len(a), np.nan), 0, 1
        going = np.ones(len(a), np.bool_)
        while (asked := going & (done <= ranks) & (ranks < reach)).any():
            log_p[asked] = self._ask_all(questions[asked], least_log_p)
            failures = np.bincount(pairs, log_p < BEYOND_DOUBT)[pairs]
            going = _is_joined(self._states[a, b]) & (failures < _FAILURES)
            done, reach = reach, 2 * reach + 1
        return not np.isnan(log_p).all()

    def _ask_all(self, questions: Indices, least_log_p: float) -> Floats:
        asked = np.ascontiguousarray(questions, np.int64)
        log_p, independent = self.test.findings(asked)
        if least_log_p > -math.inf:
            independent = independent * np.where(log_p < least_log_p, 2, 1)
        found = np.ascontiguousarray(log_p, np.float64), independent.astype(np.int16)
        bar, keys = np.array([math.log(self.test.level)]), np.empty(len(asked), np.int64)
        own = self._states, self.kept, self.log_p, len(self._bits)
        record_findings(asked, *asked.shape, *found, bar, *own, keys)
        if asked.shape[1] > 2 and len(best := np.flatnonzero(keys)):
            sets = self.given_in(asked.take(best, axis=0))
            self._separators.update(zip(keys[best].tolist(), sets, strict=True))
        return log_p


def find_skeleton(
    test: IndependenceTest,
    *,
    start: Relation | None = None,
    kept: Relation | None = None,
    depth: int | None = None,
    progress: Progress = silent,
) -> Skeleton:
    """The pairs of `start` (by default all) that no neighbours separate, and those in `kept`."""
    skeleton = Skeleton(test, start, kept)
    skeleton.search(depth, progress)
    return skeleton


def _is_joined(states: Codes) -> NDArray[np.bool_]:
    return (states & 1).astype(np.bool_)


def _both_ways(relation: Relation) -> Codes:
    size = len(relation)
    width, everything = (size + 7) // 8, (1 << size) - 1
    packed = b"".join((row & everything).to_bytes(width, "little") for row in relation)
    rows = np.frombuffer(packed, np.uint8).reshape(size, width)
    matrix = np.unpackbits(rows, axis=1, count=size, bitorder="little")
    np.fill_diagonal(matrix, 0)
    return np.ascontiguousarray(matrix | matrix.T, np.int16)


def _node_sets(matrix: NDArray[np.bool_]) -> list[NodeSet]:
    rows = np.packbits(matrix, axis=1, bitorder="little")
    packed, width = rows.tobytes(), rows.shape[1]
    return [int.from_bytes(packed[n * width : (n + 1) * width], "little") for n in range(len(rows))]
