"""The bookkeeping of PC's search for sepsets: which sets to try next, and what the tests showed."""

from docause.base.arrays import Codes, Floats, Integers
from docause.native.dialect import ahead
from docause.native.entries import Entry

ALL_TRIED = 12
"""In a larger pool, ever fewer of the sets beyond _SMALL_SET are tried: they seldom separate."""

SHARED, USELESS = 1, 2
"""What a node can be to the far end of a search: in the pool of that end, or no use to it."""
BEHIND = 4
"""Times 1 + a, the role of a node that a alone separates from the far end."""

END_A, END_B, ROW, SIZE, SKIPPED, NEXT = range(FIELDS := 6)
DONE, CUT_SHORT = -1, -2


@Entry
def advance_searches(
    searches: Integers,
    count: int,
    nodes: Integers,
    width: int,
    choices: Integers,
    size: int,
    most: int,
    last: int,
    roles: Integers,
    variables: int,
    out: Integers,
) -> float:
    made = 0
    for number in range(count):
        search, end = ahead(searches, number * FIELDS), made + most
        a, b, rank = search[END_A], search[END_B], search[NEXT]
        pool, tried = ahead(nodes, search[ROW] * width), rank > 0
        while rank >= 0:
            places, question = ahead(choices, rank * size), ahead(out, made * (size + 2))
            if places[size - 1] >= search[SIZE] if size else rank > 0:
                rank = DONE
            elif rank == last and search[SIZE] > ALL_TRIED:
                rank = CUT_SHORT
            elif made == end:
                break
            else:
                question[0], question[1], in_all, in_any = a, b, SHARED * tried * (a > b), 0
                for at in range(size):
                    node = question[2 + at] = pool[places[at] + (places[at] >= search[SKIPPED])]
                    role = roles[b * variables + node] if variables else 0
                    in_all &= role
                    in_any |= role | USELESS * (rank > 0 and role == BEHIND * (1 + a))
                rank += 1
                if not (in_all | in_any & USELESS):
                    made, tried = made + 1, variables > 0
        search[NEXT] = rank
    return float(made)


UNASKED, OPEN, APART, DOUBTED = range(4)
"""The states of a pair. The odd ones are joined."""


@Entry
def record_findings(
    questions: Integers,
    count: int,
    width: int,
    log_p: Floats,
    independent: Codes,
    level: Floats,
    states: Codes,
    kept: Codes,
    highest: Floats,
    size: int,
    keys: Integers,
) -> float:
    """`independent` is 1 where that separates the pair.

    `keys` gets the pair's number where the set is the best so far to separate it, and else 0.
    """
    for number in range(count):
        question, own = ahead(questions, number * width), log_p[number]
        one, other = question[0] * size + question[1], question[1] * size + question[0]
        state, keys[number] = states[one], 0
        if independent[number] == 1 and not kept[one]:
            keys[number] = min(one, other) if state != APART or own >= highest[one] else 0
            state = APART
        elif state == OPEN and not independent[number] and own >= level[0]:
            state = DOUBTED
        states[one] = states[other] = state
        if own > highest[one]:
            highest[one] = highest[other] = own
    return 0.0
