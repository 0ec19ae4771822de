"""The score of a family: choose its terms, then judge the child as a number or as a category."""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call, reader, routine
from docause.native.entries import Entry
from docause.native.scores.additive_noise.features import Features, read_features
from docause.native.scores.additive_noise.terms import (
    FIT_SIZE,
    ROWS,
    TAKEN,
    fit_in,
)
from docause.native.scores.toggling import UNCHANGED, toggle


class Parts(NamedTuple):
    features: int
    choose_terms: int
    further_gain: int
    of_number: int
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
    """The score with all these parents. Their regression is left in `fit`."""
    data, space, numbers = read_features(parts.features), ahead(fit, FIT_SIZE), 0
    if not call(parts.choose_terms, (parts.features, child, parents, size, fit)):
        return -math.inf if size and fit_in(fit).sizes[ROWS] > 1 else 0.0
    question = parts.features, child, parents, size, fit, space
    if not data.states[child]:
        return call(parts.of_number, question)
    for place in range(size):
        numbers += not data.states[parents[place]]
    gain = call(parts.of_category, question) if numbers else 0.0
    return gain + _of_table(parts, data, child, parents, size, space)


@routine
def _near_ones(data: Features, child: int, family: Integers, size: int, out: Integers) -> int:
    count = 0
    for place in range(size):
        out[count] = family[place]
        count += data.near[child * data.variables + family[place]]
    return count


@routine
def _family(parts: Parts, child: int, family: Integers, size: int, last: Integers) -> float:
    """Parents far from the child are fitted only if the near ones leave them something to explain.

    Most candidates are far and idle, and cost a few sums. `last` holds the key and the score of the
    near parents' fit, which such candidates share, and then space.
    """
    data, kept = read_features(parts.features), ahead(last, 2)
    fit = ahead(kept, data.variables)
    count, key, idle = _near_ones(data, child, family, size, kept), 1, 0.0
    for place in range(count):
        key += data.keys[1 + kept[place]]
    if last[0] != key:
        last[0], as_floats(last)[1] = key, _fitted(parts, child, kept, count, fit)
    score, near = as_floats(last)[1], count
    if count == size or not fit_in(fit).sizes[TAKEN]:
        return float(score if count == size or not fit_in(fit).sizes[ROWS] > 1 else -math.inf)
    count = 0
    for place in range(size):
        kept[count], gain = family[place], 1.0
        if not data.near[child * data.variables + family[place]]:
            gain = call(parts.further_gain, (parts.features, child, family[place], fit))
        count, idle = count + (gain > 0), idle + min(gain, 0.0)
    if count > near:
        last[0], score = 0, _fitted(parts, child, kept, count, fit)
    return float(score + idle)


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
    data, family, last = read_features(parts.features), scratch, ahead(scratch, size + 1)
    last[0] = 0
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
            total = _family(parts, child, family, made, last)
        else:
            last[0], total = 0, _of_table(parts, data, child, family, made, ahead(last, 2))
        out[place] = np.rint((total - cost) * 1e4) / 1e4
    return 0.0
