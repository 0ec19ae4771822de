"""The few variables that are worth trying as each one's parents.

A list only grows: by whatever would most improve a family of the best DAG so far, so that no
single parent that pays is ever overlooked, and by what turning one of its edges round would need.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.native import (
    Entry,
    Floats,
    Integers,
    Record,
    ahead,
    call,
    list_bits,
    reader,
    routine,
)
from docause.discovery.order_search.crossover import Addition
from docause.discovery.order_search.sweeps import Sweeper
from docause.graphs.nodesets import NodeSet, Relation
from docause.stats.scores.compiled import UNCHANGED

_BATCH = 20


class _Lists(NamedTuple):
    """Sets of variables are bits, as in `families.Shared`."""

    variables: int
    words: int
    length: int
    score: int
    score_context: int
    stop: Integers
    allowed: Integers
    eligible: Integers
    versions: Integers
    around: Integers
    best: Integers  # [child, rank]: the best additions to its last family, or else the child
    gains: Floats  # [child, rank]


_read_lists = reader(_Lists)


class CandidateParents:
    """Keeps a Sweeper's eligible parents up with the DAGs that it finds."""

    def __init__(self, sweeper: Sweeper, allowed: Relation) -> None:
        self._sweeper, length = sweeper, sweeper.work.shortlist
        self.best = np.empty((sweeper.size, length), np.int64)
        self.gains = np.empty((sweeper.size, length))
        self._ranked: set[tuple[int, NodeSet]] = set()
        shared, score = sweeper.shared, sweeper.compiled
        fields = _Lists(
            *(shared.variables, shared.words, length, score.address, score.context, shared.stop),
            *(sweeper.packed(allowed), shared.eligible, shared.versions, sweeper.around),
            *(self.best, self.gains),
        )
        self._record = Record(fields)

    def extend(self, parents: Relation) -> None:
        """Admit the candidates for this DAG. Not while a sweep is running."""
        fresh = np.array([f[0] for f in enumerate(parents) if f not in self._ranked], np.int64)
        self._ranked.update(enumerate(parents))
        size, score, dag = len(parents), self._sweeper.compiled, self._sweeper.packed(parents)

        def rank(children: Integers) -> None:
            space = np.empty(2 * size + 1, np.int64), np.empty(size + 1), score.scratch()
            _rank(self._record.address, dag, children, len(children), *space)
            score.raise_failure()

        list(self._sweeper.map(rank, [fresh[a : a + _BATCH] for a in range(0, len(fresh), _BATCH)]))
        _admit(self._record.address, dag, fresh, len(fresh), np.empty(2 * size, np.int64))

    def paying(self) -> list[Addition]:
        """For each family that was ranked last, the one more parent that would gain most."""
        firsts = zip(self.gains[:, 0].round(3).tolist(), self.best[:, 0].tolist(), strict=True)
        return [(gain, child, 1 << other) for child, (gain, other) in enumerate(firsts) if gain > 0]


@Entry
def _rank(
    context: int,
    dag: Integers,
    children: Integers,
    count: int,
    parents: Integers,
    scores: Floats,
    scratch: Integers,
) -> float:
    lists = _read_lists(context)
    others = ahead(parents, lists.variables)
    for place in range(count):
        child = children[place]
        own = ahead(dag, child * lists.words)
        size = list_bits(own, lists.words, parents)
        asked = list_bits(ahead(lists.allowed, child * lists.words), lists.words, others)
        others[asked] = UNCHANGED
        question = child, parents, size, others, asked + 1, scores, scratch
        if lists.stop[0] or call(lists.score, (lists.score_context, *question)):
            break
        for rank in range(child * lists.length, (child + 1) * lists.length):
            chosen, top = asked, -math.inf
            for other in range(asked):
                if scores[other] > top and not own[others[other] // 64] >> others[other] % 64 & 1:
                    chosen, top = other, scores[other]
            lists.best[rank], lists.gains[rank] = child, 0.0
            if chosen < asked:
                lists.best[rank], lists.gains[rank] = others[chosen], top - scores[asked]
                scores[chosen] = -math.inf
    return 0.0


@routine
def _join(lists: _Lists, a: int, b: int) -> None:
    """Make each eligible as the other's parent, as far as that is allowed."""
    for _ in range(2):
        word, bit = a * lists.words + b // 64, 1 << b % 64
        if lists.allowed[word] & ~lists.eligible[word] & bit:
            lists.eligible[word] |= bit
            lists.versions[a] += 1
        if lists.eligible[word] & bit:
            lists.around[word] |= bit
            lists.around[b * lists.words + a // 64] |= 1 << a % 64
        a, b = b, a


@Entry
def _admit(context: int, dag: Integers, children: Integers, count: int, parents: Integers) -> float:
    lists = _read_lists(context)
    above = ahead(parents, lists.variables)
    for place in range(count):
        child = children[place]
        for rank in range(child * lists.length, (child + 1) * lists.length):
            _join(lists, child, lists.best[rank])
        for one in range(list_bits(ahead(dag, child * lists.words), lists.words, parents)):
            _join(lists, child, parents[one])
            for other in range(one):
                _join(lists, parents[one], parents[other])
            theirs = ahead(dag, parents[one] * lists.words)
            for other in range(list_bits(theirs, lists.words, above)):
                _join(lists, child, above[other])
    return 0.0
