"""Sorting questions so that those about one set of variables share a count table."""

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead
from docause.native.entries import Entry

_CELLS_AT_ONCE = 1 << 21


@Entry
def sort_each(
    questions: Integers,
    count: int,
    width: int,
    sizes: Integers,
    variables: int,
    most: int,
    sets: Integers,
    keys: Floats,
) -> float:
    """Each question's variables in order, and a key by which like sets sort together.

    Those with more than `most` cells sort last. Returns the number of the others.
    """
    able = 0
    for question in range(count):
        asked, own = ahead(questions, question * width), ahead(sets, question * width)
        key, cells = 0.0, 1.0
        for place in range(width):
            rank = 0
            for other in range(width):
                rank += asked[other] < asked[place] or (
                    asked[other] == asked[place] and other < place
                )
            own[rank] = asked[place]
        for place in range(width):
            key, cells = key * variables + own[place], cells * sizes[own[place]]
        keys[question] = min(key, 1e300) if cells <= most else np.inf
        able += cells <= most
    return float(able)


@Entry
def group_sets(
    sets: Integers,
    width: int,
    sizes: Integers,
    order: Integers,
    count: int,
    distinct: Integers,
    numbers: Integers,
) -> float:
    """List the distinct sets along `order` and number each question's, until their cells fill a
    batch. Returns how many questions that covers."""
    made = total = 0
    for step in range(count):
        own, slot = ahead(sets, order[step] * width), ahead(distinct, made * width)
        cells, new = 1, made == 0
        for place in range(width):
            slot[place], cells = own[place], cells * sizes[own[place]]
            new = new or own[place] != slot[place - width]
        if new and total > _CELLS_AT_ONCE:
            return float(step)
        made, total = made + new, total + new * cells
        numbers[step] = made - 1
    return float(count)
