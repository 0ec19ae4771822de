"""Best order score search (BOSS; Andrews et al. 2023), compiled, with annealing.

Each variable has a position, a real number, and takes its parents from those before it. The basic
step moves one variable to the best place among the variables that it might be joined to, with
parents grown and shrunk as it passes each (as in FLOP; Wienöbst et al. 2025).
With heat, each choice is drawn in proportion to exp(score / heat) instead of being the best: a
falling heat leaves local optima, and a heat of 1 visits DAGs about as often as they are probable.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call, list_bits, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.order_search.families import (
    CHILD,
    IMPOSSIBLE,
    MOVE_COUNT,
    MOVES,
    PARENTS,
    PAYING,
    SCORE,
    SIZE,
    STATUS,
    VERSION,
    WAITING,
)

TIE = 1e-3
"""A smaller difference between scores is rounding."""

_DIVE_LOSS = 7.0
_QUANTILES = 2048
GUMBEL = -np.log(-np.log((np.arange(_QUANTILES) + 0.5) / _QUANTILES))


class Walk(NamedTuple):
    """One thread's walk. Sets of variables are bits, as in `families.Shared`."""

    variables: int
    words: int
    valley: float  # as in `efforts.Work`
    dives: int
    gumbel: Floats  # its quantiles
    eligible: Integers
    versions: Integers
    required: Integers
    ordered: int  # whether any variable must stand before another
    earlier: Integers  # those that must stand before each variable
    around: Integers  # eligible as a parent or as a child
    consult: int
    memo: int
    memo_state: Integers
    arena: Integers
    positions: Floats
    random: Integers  # the generator's word
    families: Integers
    roots: Integers  # each variable's family of required parents alone
    order: Integers  # the variables by position, as of the last hoist
    unsettled: Integers  # whether a variable is next to a gain, and worth moving again
    listed: Integers  # from here on, scratch
    passed: Integers
    own_at: Integers
    other_at: Integers
    marked: Integers


WORK_ARRAYS = Walk._fields[Walk._fields.index("random") :]
"""The fields that need no more than a word for each variable, and one more."""

_read_walk = reader(Walk)


@routine
def _uniform(walk: Walk) -> float:
    """Marsaglia's xorshift, strictly between 0 and 1."""
    word = walk.random[0]
    word ^= word << 13
    word ^= (word >> 7) & (2**57 - 1)
    word ^= word << 17
    walk.random[0] = word
    return float(((word >> 12) & (2**52 - 1)) + 0.5) / 2**52


@routine
def _jittered(walk: Walk, score: float, heat: float, best: float) -> float:
    """With Gumbel noise added, the highest score is a draw in proportion to exp(score / heat)."""
    if score > best - 12 * heat:
        return score + heat * float(walk.gumbel[int(_uniform(walk) * _QUANTILES)])
    return score


@routine
def _members(walk: Walk, sets: Integers, variable: int, out: Integers) -> int:
    return list_bits(ahead(sets, variable * walk.words), walk.words, out)


@routine
def _score(walk: Walk, family: int) -> float:
    return float(as_floats(walk.arena)[family + SCORE])


@routine
def _moves(walk: Walk, family: int, losing: int) -> range:
    own = ahead(walk.arena, family)
    due = family > 0 and own[VERSION] < 2 * walk.versions[own[CHILD]] + losing
    for move in range(own[MOVES], own[MOVES] + 3 * own[PAYING] * (own[WAITING] > 0), 3):
        if math.isnan(as_floats(walk.arena)[move + 1]):
            due |= walk.positions[walk.arena[move]] < walk.positions[own[CHILD]]
    if due:
        call(walk.consult, (walk.memo, family, own, ~losing))
    return range(own[MOVES], own[MOVES] + 3 * own[MOVE_COUNT if losing else PAYING], 3)


@routine
def _follow(walk: Walk, family: int, move: int) -> int:
    if not walk.arena[move + 2]:
        own, other, size = ahead(walk.arena, family), walk.arena[move], 0
        for place in range(own[SIZE]):
            walk.listed[size] = own[PARENTS + place]
            size += own[PARENTS + place] != ~other
        walk.listed[size] = other
        question = walk.memo, own[CHILD], walk.listed, size + (other >= 0)
        walk.arena[move + 2] = int(call(walk.consult, question))
    return int(walk.arena[move + 2])


@routine
def _without(walk: Walk, family: int, parent: int) -> int:
    """The family without this parent: itself if it has none such, and 0 if it is required."""
    for place in range(walk.arena[family + SIZE]):
        if walk.arena[family + PARENTS + place] == parent:
            for move in _moves(walk, family, 0):
                if walk.arena[move] == ~parent:
                    return _follow(walk, family, move)
            return 0
    return family


@routine
def _climb(walk: Walk, family: int) -> int:
    """Add or remove the best parent for as long as that pays."""
    limit = walk.positions[walk.arena[family + CHILD]]
    while True:
        chosen, best = 0, _score(walk, family) + TIE
        for move in _moves(walk, family, 0):
            other, score = walk.arena[move], as_floats(walk.arena)[move + 1]
            if score > best and (other < 0 or walk.positions[other] < limit):
                chosen, best = move, score
        following = _follow(walk, family, chosen) if chosen else 0
        if not _score(walk, following) > _score(walk, family):
            return family
        family = following


@routine
def _dive(walk: Walk, family: int) -> int:
    """Add the best few parents even at a loss, in case they pay together."""
    best, limit = family, walk.positions[walk.arena[family + CHILD]]
    for _ in range(walk.dives):
        chosen, top = 0, _score(walk, best) - _DIVE_LOSS
        for move in _moves(walk, family, 1):
            other, score = walk.arena[move], as_floats(walk.arena)[move + 1]
            if score > top and other >= 0 and walk.positions[other] < limit:
                chosen, top = move, score
        if not chosen:
            break
        family = _follow(walk, family, chosen)
        if _score(walk, family) > _score(walk, best) + TIE:
            best = family = _climb(walk, family)
    return best


@routine
def _fit(walk: Walk, family: int) -> int:
    """The better of climbing from this family and climbing afresh."""
    if family == 0:
        return 0
    warm = _climb(walk, family)
    cold = _climb(walk, walk.roots[walk.arena[family + CHILD]])
    return _dive(walk, cold if _score(walk, cold) > _score(walk, warm) + TIE else warm)


@routine
def _refit(walk: Walk, family: int) -> int:
    """After one step in the order, climbing afresh seldom pays; only a search with dives tries."""
    return _fit(walk, family) if walk.dives or not family else _climb(walk, family)


@routine
def _turned(walk: Walk, cause: int, effect: int) -> int:
    """The family of a cause that has just been put after its effect.

    It may need the effect and the effect's other parents all at once, as with an exclusive or.
    """
    best, child = _refit(walk, cause), walk.arena[cause + CHILD]
    if walk.arena[effect + SIZE] < 2:
        return best
    size = walk.arena[cause + SIZE]
    for place in range(size):
        walk.listed[place] = walk.arena[cause + PARENTS + place]
    for place in range(walk.arena[effect + SIZE]):
        other = walk.arena[effect + PARENTS + place]
        other = walk.arena[effect + CHILD] if other == child else other
        fresh = walk.eligible[child * walk.words + other // 64] >> other % 64 & 1
        for earlier in range(size):
            fresh &= walk.listed[earlier] != other
        walk.listed[size] = other
        size += fresh
    joined = int(call(walk.consult, (walk.memo, child, walk.listed, size)))
    return _climb(walk, joined) if _score(walk, joined) > _score(walk, best) + TIE else best


@routine
def _adopt(walk: Walk, variable: int, family: int, paid: bool) -> None:
    if paid and family != walk.families[variable]:
        walk.unsettled[variable] = 1
        for place in range(walk.arena[family + SIZE]):
            walk.unsettled[walk.arena[family + PARENTS + place]] = 1
    walk.families[variable] = family


@routine
def _holds(sets: Integers, member: int) -> int:
    return int(sets[member >> 6] >> (member & 63) & 1)


@routine
def _room(walk: Walk, variable: int) -> tuple[float, float]:
    """The positions between which a variable keeps to the known order."""
    first, last = -math.inf, math.inf
    for other in range(walk.variables * walk.ordered):
        if _holds(ahead(walk.earlier, variable * walk.words), other):
            first = max(first, walk.positions[other])
        if _holds(ahead(walk.earlier, other * walk.words), variable):
            last = min(last, walk.positions[other])
    return first, last


@routine
def _reinsert(walk: Walk, variable: int, heat: float) -> None:
    """Move one variable. Slot i lies just before the i-th of the variables around it."""
    positions, passed, home = walk.positions, walk.passed, 0
    count = _members(walk, walk.around, variable, passed)
    for end in range(count):
        other, place = passed[end], end
        home += positions[other] < positions[variable]
        while place and positions[passed[place - 1]] > positions[other]:
            passed[place], place = passed[place - 1], place - 1
        passed[place] = other
    walk.own_at[home] = walk.families[variable]
    chosen, chosen_gain, best = home, 0.0, _jittered(walk, 0.0, heat, 0.0)
    spot, (first, last) = positions[variable], _room(walk, variable)
    for step in range(-1, 2, 2):
        slot, own, gain = home, walk.families[variable], 0.0
        while 0 <= slot + step <= count:
            other = passed[slot + min(step, 0)]
            slot += step
            low = positions[passed[slot - 1]] if slot else positions[other] - 1
            high = positions[passed[slot]] if slot < count else positions[other] + 1
            low, high = max(low, first), min(high, last)
            if not low < (low + high) / 2 < high:
                break
            positions[variable] = (low + high) / 2
            theirs = walk.families[other]
            early, late = (own, theirs) if step > 0 else (theirs, own)
            freed = _without(walk, late, variable if step > 0 else other)
            now_early = _refit(walk, freed) if freed != late else late
            now_late = _turned(walk, early, late) if freed != late else _refit(walk, early)
            gain += _score(walk, now_early) - _score(walk, late)
            gain += _score(walk, now_late) - _score(walk, early)
            if gain < -walk.valley - 6 * heat:
                break
            own, theirs = (now_late, now_early) if step > 0 else (now_early, now_late)
            walk.own_at[slot], walk.other_at[other] = own, theirs
            drawn = _jittered(walk, gain, heat, best)
            if drawn > best + TIE * TIE:  # equivalent orders may draw the same noise
                chosen, chosen_gain, best = slot, gain, drawn
                spot = low + (high - low) * (0.25 + _uniform(walk) / 2)
                spot = spot if low < spot < high else positions[variable]
    positions[variable] = spot
    paid = chosen_gain > 10 * TIE
    for place in range(min(home, chosen), max(home, chosen)):
        _adopt(walk, passed[place], walk.other_at[passed[place]], paid)
    _adopt(walk, variable, walk.own_at[chosen], paid)


@routine
def _hoist(walk: Walk, variable: int) -> None:
    """Put a variable and its ancestors before all else. The DAG stays; other moves open up."""
    order, positions = walk.order, walk.positions
    for end in range(walk.variables):
        other, place = order[end], end
        while place and positions[order[place - 1]] > positions[other]:
            order[place], place = order[place - 1], place - 1
        order[place], walk.marked[other] = other, other == variable
    rest, back, earlier = 0, walk.variables, walk.passed
    for word in range(walk.words):
        earlier[word] = 0
    for place in range(walk.variables - 1, -1, -1):
        other = order[place]
        if walk.marked[other] | _holds(earlier, other):
            for word in range(walk.words * walk.ordered):
                earlier[word] |= walk.earlier[other * walk.words + word]
            family = ahead(walk.arena, walk.families[other])
            for parent in range(family[SIZE]):
                walk.marked[family[PARENTS + parent]] = 1
            walk.listed[rest], rest = other, rest + 1
        else:
            back -= 1
            order[back] = other
    for place in range(walk.variables):
        if place < rest:
            order[place] = walk.listed[rest - 1 - place]
        positions[order[place]] = place


@routine
def _visit(walk: Walk, variable: int, heat: float) -> None:
    """Move a variable, after clearing its way to one of its children, if one is soon found."""
    count, other = _members(walk, walk.around, variable, walk.passed), variable
    for _ in range(min(count, 6)):
        other = walk.passed[int(_uniform(walk) * count)]
        if _without(walk, walk.families[other], variable) != walk.families[other]:
            break
    _hoist(walk, other)
    walk.families[variable] = _fit(walk, walk.families[variable])
    walk.unsettled[variable] = 0
    _reinsert(walk, variable, heat)


@routine
def _redrawn(walk: Walk, family: int, heat: float) -> int:
    """The family after it could take one more parent, and then drop or exchange each old one."""
    first, limit = family, walk.positions[walk.arena[family + CHILD]]
    for place in range(-1, walk.arena[first + SIZE]):
        base = _without(walk, family, walk.arena[first + PARENTS + place]) if place >= 0 else family
        chosen, best = 0, _jittered(walk, _score(walk, base), heat, -math.inf)
        for move in _moves(walk, base, 1):
            if walk.arena[move] >= 0 and walk.positions[walk.arena[move]] < limit:
                drawn = _jittered(walk, as_floats(walk.arena)[move + 1], heat, best)
                if drawn > best:
                    chosen, best = move, drawn
        if best > IMPOSSIBLE:
            family = _follow(walk, base, chosen) if chosen else base
    return family


@Entry
def sweep(
    context: int, parents: Integers, scores: Floats, visits: Integers, heats: Floats, count: int
) -> float:
    """Move every variable at each of `count` heats, and return the memo's status.

    `parents` holds the DAG to start from, and then the one reached, with its families' `scores`.
    If the last heat is TIE, variables go on moving for as long as that pays.
    """
    walk, last = _read_walk(context), heats[count - 1]
    for child in range(walk.variables):
        size = _members(walk, walk.required, child, walk.listed)
        walk.roots[child] = int(call(walk.consult, (walk.memo, child, walk.listed, size)))
        size = _members(walk, parents, child, walk.listed)
        family = int(call(walk.consult, (walk.memo, child, walk.listed, size)))
        walk.families[child] = _fit(walk, family)
        walk.order[int(walk.positions[child])], visits[child] = child, child
    for done in range(count + (100 if last == TIE else 0)):
        moved = False
        for place in range(walk.variables):
            drawn = place + int(_uniform(walk) * (walk.variables - place))
            variable, visits[drawn] = visits[drawn], visits[place]
            visits[place] = variable
            if (done < count or walk.unsettled[variable]) and not walk.memo_state[STATUS]:
                _visit(walk, variable, heats[min(done, count - 1)])
                moved = True
        if not moved:
            break
    for child in range(walk.variables):
        family = _redrawn(walk, walk.families[child], min(last, 1.0))
        scores[child], own = _score(walk, family), ahead(parents, child * walk.words)
        for word in range(walk.words):
            own[word] = 0
        for place in range(walk.arena[family + SIZE]):
            parent = walk.arena[family + PARENTS + place]
            own[parent // 64] |= 1 << parent % 64
    return float(walk.memo_state[STATUS])
