"""Ranking the additions to a DAG's families, and admitting the best as candidate parents."""

import math
from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, call, list_bits, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.toggling import UNCHANGED


class Lists(NamedTuple):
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


_read_lists = reader(Lists)


@Entry
def rank_additions(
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
def _join(lists: Lists, a: int, b: int) -> None:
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
def admit(context: int, dag: Integers, children: Integers, count: int, parents: Integers) -> float:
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


@Entry
def best_pair(
    score: int,
    context: int,
    stop: Integers,
    child: int,
    others: Integers,
    count: int,
    pair: Integers,
    scores: Floats,
    scratch: Integers,
) -> float:
    best = -math.inf
    for one in range(1, count):
        if stop[0]:
            break
        call(score, (context, child, ahead(others, one), 1, others, one, scores, scratch))
        for other in range(one):
            if scores[other] > best:
                best, pair[0], pair[1] = scores[other], others[one], others[other]
    return best
