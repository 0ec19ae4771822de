"""The score of a family: choose its terms, then judge the child as a number or as a category."""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import Features, read_features
from docause.native.scores.additive_noise.terms import (
    FIT_SIZE,
    ROWS,
    fit_in,
)
from docause.native.scores.toggling import UNCHANGED, toggle


class Parts(NamedTuple):
    """The addresses of the steps, and of what they read."""

    features: int
    choose_terms: int
    idlest: int
    of_number: int
    of_gaussian: int
    of_category: int
    of_counts: int
    counts: int
    places: Integers  # each category's place among the categories
    edge_costs: Floats  # an edge costs the lesser of its ends'


_read_parts = reader(Parts)


@routine
def _of_table(
    parts: Parts, data: Features, child: int, parents: Integers, size: int, space: Integers
) -> float:
    """A category's score with its categorical parents alone."""
    given, count = ahead(space, 2), 0
    for place in range(size):
        given[count] = parts.places[parents[place]]
        count += data.states[parents[place]] > 0
    space[0], out = UNCHANGED, as_floats(ahead(space, 1))
    call(
        parts.of_counts,
        (parts.counts, parts.places[child], given, count, space, 1, out, ahead(given, count + 1)),
    )
    return float(out[0])


@routine
def _fitted(parts: Parts, child: int, parents: Integers, size: int, fit: Integers) -> float:
    """The score with all these parents. The noise is Gaussian unless the child shows a shape."""
    data, space, numbers = read_features(parts.features), ahead(fit, FIT_SIZE), 0
    if not call(parts.choose_terms, (parts.features, child, parents, size, fit)):
        return -math.inf if size and fit_in(fit).sizes[ROWS] > 1 else 0.0
    question = parts.features, child, parents, size, fit, space
    if not data.states[child]:
        return call(parts.of_number if data.shaped[child] else parts.of_gaussian, question)
    for place in range(size):
        numbers += not data.states[parents[place]]
    gain = call(parts.of_category, question) if numbers else 0.0
    return gain + _of_table(parts, data, child, parents, size, space)


@routine
def _family(parts: Parts, child: int, family: Integers, size: int, space: Integers) -> float:
    """Idle parents leave `family` one by one, and the rest are fitted. Many families share that."""
    data, idle = read_features(parts.features), 0.0
    while size:
        place = int(
            call(parts.idlest, (parts.features, child, family, size, parts.edge_costs, space))
        )
        if place < 0:
            break
        idle, size = idle + as_floats(space)[0], size - 1
        for later in range(place, size):
            family[later] = family[later + 1]
    key = 11 * data.keys[1 + child]
    for place in range(size):
        key += 13 * data.keys[1 + family[place]]
    slot = ahead(data.memory, 2 * (key & data.memory_mask))
    space[0] = slot[1]
    if slot[0] ^ space[0] != key:
        as_floats(space)[0] = _fitted(parts, child, family, size, space)
        slot[0], slot[1] = key ^ space[0], space[0]
    return float(as_floats(space)[0] + idle)


@Entry
def toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    candidates: Integers,
    count: int,
    out: Floats,
    scratch: Integers,
) -> float:
    parts = _read_parts(context)
    data, family, space = read_features(parts.features), scratch, ahead(scratch, size + 1)
    for place in range(count):
        made, numbers = (
            toggle(parents, size, candidates[place], data.ranks, family),
            not data.states[child],
        )
        cost = 0.0
        for parent in range(made):
            numbers |= not data.states[family[parent]]
            cost += min(parts.edge_costs[child], parts.edge_costs[family[parent]])
        if numbers:
            total = _family(parts, child, family, made, space)
        else:
            total = _of_table(parts, data, child, family, made, space)
        out[place] = np.rint((total - cost) * 1e4) / 1e4
    return 0.0
