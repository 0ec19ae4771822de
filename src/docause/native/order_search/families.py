"""The families that the order search has met, each with the changes of one parent worth making.

The search returns to the same families again and again, so it walks along links between them and
seldom asks the score. A memo holds only what could be worked out again: whichever thread's memo
is used, and whatever it holds, the search takes the same steps.

A family is an offset into the arena, where its words lie: SCORE, CHILD, KEY, VERSION, MOVES,
PAYING, MOVE_COUNT, WAITING, SIZE, and then its sorted parents. A move is three words: the variable
(complemented if it is removed), the score after it, and the family that it leads to, or 0 until
that is needed. Family 0 stands for one that can't be had.

Most families are only climbed through, so the PAYING moves come first, and additions that lose are
listed only once they are asked for: VERSION is twice that of the eligible parents, plus 1 if they
are. With a slow score, an addition waits with a score of NaN until the variable stands before the
child, which many never do.
"""

import math
from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call, popcount, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.toggling import UNCHANGED

SCORE, CHILD, KEY, VERSION, MOVES, PAYING, MOVE_COUNT, WAITING, SIZE, PARENTS = range(10)
STATUS, END, FILLED = range(3)
RUNNING, FULL, STOPPED = range(3)
IMPOSSIBLE = -1e12
"""Stands for minus infinity, so that differences stay numbers."""

_WORST_ADDITION = -7.0
_BUCKET = 4


class Shared(NamedTuple):
    """What all threads read. Sets of variables are bits, `words` words for each child."""

    variables: int
    words: int
    eligible: Integers  # the parents that may be tried; a child's set only ever grows
    versions: Integers  # the size of that set
    required: Integers
    keys: Integers  # Zobrist's: random words for each variable as a parent, then as a child
    cache: Integers  # pairs (key XOR score, score), so that a write torn by a thread is a miss
    cache_mask: int
    stop: Integers


class Memo(NamedTuple):
    """One thread's families."""

    shared: int
    score: int
    score_context: int
    score_scratch: Integers
    state: Integers  # STATUS, the arena's END, and the slots FILLED
    arena: Integers
    arena_size: int
    slots: Integers  # families by key, with open addressing
    slot_mask: int
    positions: Floats  # the walk's
    asked: Integers
    answers: Floats


_read_shared = reader(Shared)
_read_memo = reader(Memo)


@routine
def _place_in_cache(shared: Shared, key: int) -> int:
    """The place that holds `key`, or else the complement of the place to write it."""
    start = key & shared.cache_mask & -_BUCKET
    for place in range(start, start + _BUCKET):
        if shared.cache[2 * place] == 0:
            return ~place
        if shared.cache[2 * place] ^ shared.cache[2 * place + 1] == key:
            return place
    return ~(start + (key >> 40) % _BUCKET)


@routine
def _fill_scores(context: int, family: int, moves: Integers, count: int) -> None:
    """Give each of `moves` its score, from the cache or else from one call for all the rest.

    One whose last word is 0 can wait.
    """
    memo = _read_memo(context)
    shared, own = _read_shared(memo.shared), ahead(memo.arena, family)
    waiting, missing = ahead(memo.asked, shared.variables + 1), 0
    for move in range(count):
        other, due = moves[3 * move], moves[3 * move + 2]
        key = own[KEY] if other == UNCHANGED else own[KEY] ^ shared.keys[other]
        moves[3 * move + 2] = key
        place = _place_in_cache(shared, key) if shared.cache_mask else -1
        if place >= 0:
            moves[3 * move + 1] = shared.cache[2 * place + 1]
        if place < 0 or moves[3 * move + 1] ^ shared.cache[2 * place] != key:
            memo.asked[missing], waiting[missing] = other, move
            as_floats(moves)[3 * move + 1], missing = math.nan, missing + due
    if missing == 0:
        return
    question = own[CHILD], ahead(own, PARENTS), own[SIZE], memo.asked, missing, memo.answers
    if shared.stop[0] or call(memo.score, (memo.score_context, *question, memo.score_scratch)):
        memo.state[STATUS] = STOPPED
        return
    for answer in range(missing):
        slot, score = ahead(moves, 3 * waiting[answer]), memo.answers[answer]
        as_floats(slot)[1] = score if score > IMPOSSIBLE else IMPOSSIBLE
        if shared.cache_mask:
            place = _place_in_cache(shared, slot[2])
            if place < 0:
                shared.cache[2 * ~place], shared.cache[2 * ~place + 1] = slot[2] ^ slot[1], slot[1]


@routine
def _has_room(memo: Memo, words: int) -> bool:
    if memo.state[END] + words > memo.arena_size or 3 * memo.state[FILLED] > 2 * memo.slot_mask:
        memo.state[STATUS] = max(memo.state[STATUS], FULL)
    return bool(memo.state[STATUS] == RUNNING)


@routine
def _find(context: int, child: int, parents: Integers, size: int) -> int:
    memo = _read_memo(context)
    shared = _read_shared(memo.shared)
    key = shared.keys[shared.variables + child]
    for place in range(size):
        key ^= shared.keys[parents[place]]
    slot = key & memo.slot_mask
    while memo.slots[slot]:
        if memo.arena[memo.slots[slot] + KEY] == key:
            return int(memo.slots[slot])
        slot = (slot + 1) & memo.slot_mask
    if not _has_room(memo, PARENTS + size + 3):
        return 0
    family = memo.state[END]
    own = ahead(memo.arena, family)
    own[CHILD], own[KEY], own[VERSION], own[MOVE_COUNT], own[SIZE] = child, key, -1, 0, size
    own[PAYING] = own[WAITING] = 0
    for place in range(size):
        rank = 0
        for other in range(size):
            rank += parents[other] < parents[place]
        own[PARENTS + rank] = parents[place]
    itself = ahead(own, PARENTS + size)
    itself[0], itself[2] = UNCHANGED, 1
    _fill_scores(context, family, itself, 1)
    own[SCORE], memo.slots[slot] = itself[1], family
    memo.state[END] += PARENTS + size
    memo.state[FILLED] += 1
    return int(family) if memo.state[STATUS] == RUNNING else 0


@routine
def _list_moves(context: int, family: int, losing: int) -> None:
    memo = _read_memo(context)
    shared, own = _read_shared(memo.shared), ahead(memo.arena, family)
    child, moves, count = own[CHILD], ahead(memo.arena, memo.state[END]), 0
    if not _has_room(memo, 3 * shared.versions[child]):
        return
    limit = memo.positions[child] if shared.cache_mask else math.inf
    for word in range(shared.words):
        place = child * shared.words + word
        left = shared.eligible[place] & ~shared.required[place]
        while left:
            moves[3 * count] = other = 64 * word + popcount(~left & (left - 1))
            moves[3 * count + 2] = memo.positions[other] < limit
            for parent in range(own[SIZE] if shared.cache_mask else 0):
                moves[3 * count + 2] |= own[PARENTS + parent] == other
            count, left = count + 1, left & (left - 1)
    _fill_scores(context, family, moves, count)
    floor = max(as_floats(own)[SCORE] + losing * _WORST_ADDITION, IMPOSSIBLE)
    kept = waiting = later = 0
    for move in range(count):
        other, score = moves[3 * move], as_floats(moves)[3 * move + 1]
        for place in range(own[SIZE]):
            if own[PARENTS + place] == other:
                other = ~other
        if other < 0 or not score <= as_floats(own)[SCORE]:
            moves[3 * kept], as_floats(moves)[3 * kept + 1], moves[3 * kept + 2] = other, score, 0
            kept, waiting = kept + 1, waiting + math.isnan(score)
        elif score > floor:
            memo.asked[later], memo.answers[later], later = other, score, later + 1
    for move in range(kept, kept + later):
        moves[3 * move], moves[3 * move + 2] = memo.asked[move - kept], 0
        as_floats(moves)[3 * move + 1] = memo.answers[move - kept]
    if memo.state[STATUS] == RUNNING:
        own[VERSION] = 2 * shared.versions[child] + losing
        own[MOVES], own[PAYING], own[MOVE_COUNT] = memo.state[END], kept, kept + later
        own[WAITING] = waiting
        memo.state[END] += 3 * (kept + later)


@Entry
def consult(context: int, child: int, parents: Integers, size: int) -> float:
    """The family of `child` with these parents. With a negative `size`, `child` is a family
    instead, and its moves are brought up to date: with -2, the losing additions too."""
    if size >= 0:
        return float(_find(context, child, parents, size))
    _list_moves(context, child, ~size)
    return 0.0
