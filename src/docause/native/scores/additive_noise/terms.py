"""Forward selection of the terms of a child's regression, from sums of products alone.

A term is the product of two features. The parents' lines are always taken, and then those of their
curves and interactions that pay for themselves. Families share most sums, so these are remembered,
and a family whose sums are known costs the same however many rows there are.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import (
    NOISE_FLOOR,
    ONES,
    Features,
    feature,
    read_features,
)
from docause.native.scores.additive_noise.vectors import BLOCK, ZERO, dot, plus

TERMS, CHOSEN = 500, 160
ROWS, COUNT, RESPONSES, PLAIN, TAKEN = range(5)
MOST_RESPONSES = 3
MOST_PAIRED = 6
_PAIRED_LINES = 3
PICKING = 2.5
"""The nats that a term costs beyond BIC, for being the best of a dozen."""
FIT_SIZE = 8 + 3 * CHOSEN + TERMS * (4 + MOST_RESPONSES + CHOSEN)


class Fit(NamedTuple):
    """One regression. The child's first lines, its responses, follow the COUNT terms."""

    sizes: Integers  # ROWS, COUNT, RESPONSES, and the chosen that are PLAIN lines or are TAKEN
    terms: Integers  # [term, 2]
    chosen: Integers
    costs: Floats  # [term]: the nats that it costs for each response
    left: Floats  # each term's sum of squares beyond the chosen
    shared: Floats  # [response, term]: its sum of products with a response, likewise
    factor: Floats  # [place among the chosen, term] (Cholesky)
    weights: Floats  # [place]: scratch space


@routine
def fit_in(space: Integers) -> Fit:
    """The Fit that lies in FIT_SIZE words."""
    chosen = ahead(space, 8 + 2 * TERMS)
    costs = as_floats(ahead(chosen, CHOSEN))
    factor = ahead(costs, (2 + MOST_RESPONSES) * TERMS)
    left, shared, weights = (
        ahead(costs, TERMS),
        ahead(costs, 2 * TERMS),
        ahead(factor, TERMS * CHOSEN),
    )
    return Fit(space, ahead(space, 8), chosen, costs, left, shared, factor, weights)


@routine
def _summed(data: Features, a: int, b: int, c: int, d: int, mask: int) -> float:
    if b == d == mask == ONES:
        return dot(data.rows, feature(data, a), feature(data, c))
    total, plain = 0.0, mask == ONES and ONES in (b, d)
    b, d = (b + d, ONES) if plain else (b, d)
    for start in range(0, data.rows, BLOCK):
        one, two = ahead(feature(data, a), start), ahead(feature(data, b), start)
        three, four = ahead(feature(data, c), start), ahead(feature(data, d), start)
        kept, part = ahead(feature(data, mask), start), ZERO
        length = min(BLOCK, data.rows - start)
        for row in range(length if plain else 0):
            part = plus(part, one[row] * two[row] * three[row])
        for row in range(0 if plain else length):
            part = plus(part, one[row] * two[row] * kept[row] * (three[row] * four[row]))
        total += float(part)
    return total


@routine
def sum_of_products(data: Features, one: Integers, other: Integers, mask: int) -> float:
    """The sum of two terms' products over the rows of a mask."""
    a, b, c, d = one[0], one[1], other[0], other[1]
    if b == d == mask == ONES and data.tabulated:
        return float(data.products[a * data.tabulated + c])
    if (a, b) > (c, d):
        a, b, c, d = c, d, a, b
    keys = data.keys
    key = 1 + keys[a] + 2 * keys[b] + 3 * keys[c] + 5 * keys[d] + 7 * keys[mask]
    spot = 16 * data.spots[a] + data.spots[c] + 2 * keys[b] + 5 * keys[d] + 7 * keys[mask]
    slot = ahead(data.memory, 2 * (spot & data.memory_mask))
    bits = slot[1]
    if slot[0] ^ bits != key:
        bits = np.float64(_summed(data, a, b, c, d, mask)).view(np.int64)
        slot[0], slot[1] = key ^ bits, bits
    return float(np.int64(bits).view(np.float64))


@routine
def _add_term(fit: Fit, count: int, one: int, other: int, cost: float) -> int:
    fit.terms[2 * count], fit.terms[2 * count + 1], fit.costs[count] = one, other, cost
    return min(count + 1, TERMS - MOST_RESPONSES - 2)


@routine
def _list_products(data: Features, fit: Fit, count: int, a: int, b: int, cost: float) -> int:
    """Those of two parents' first lines and, if both have curves, of their first two."""
    for one in range(data.starts[a], min(data.starts[a] + _PAIRED_LINES, data.curves[a])):
        for other in range(data.starts[b], min(data.starts[b] + _PAIRED_LINES, data.curves[b])):
            count = _add_term(fit, count, one, other, cost)
    for pair in range(3 if data.curves[a] < data.ends[a] and data.curves[b] < data.ends[b] else 0):
        count = _add_term(fit, count, data.curves[a] + pair // 2, data.curves[b] + pair % 2, cost)
    return count


@routine
def _list_extras(
    data: Features, fit: Fit, count: int, child: int, parents: Integers, size: int
) -> int:
    """The interactions, and the curves unless both ends fit the copula."""
    cost = 0.5 * math.log(fit.sizes[ROWS]) + PICKING
    for place in range(size):
        first, last = data.curves[parents[place]], data.ends[parents[place]]
        for curve in range(first, last if data.shaped[child] | data.shaped[parents[place]] else 0):
            count = _add_term(fit, count, curve, ONES, cost)
    for place in range(size if size <= MOST_PAIRED else 0):
        for earlier in range(place):
            count = _list_products(data, fit, count, parents[place], parents[earlier], cost)
    return count


@routine
def _take_out(count: int, out: Floats, weight: float, values: Floats) -> None:
    for term in range(count):
        out[term] -= weight * values[term]


@routine
def _choose(data: Features, fit: Fit, mask: int, taken: int, term: int) -> int:
    """Add a term to the `taken` ones, and take it out of all the others."""
    count, responses = fit.sizes[COUNT], fit.sizes[RESPONSES]
    line, scale = ahead(fit.factor, taken * TERMS), 1 / math.sqrt(fit.left[term])
    for other in range(count + responses):
        line[other] = sum_of_products(
            data, ahead(fit.terms, 2 * term), ahead(fit.terms, 2 * other), mask
        )
    for place in range(taken):
        earlier = ahead(fit.factor, place * TERMS)
        _take_out(count + responses, line, earlier[term], earlier)
    for other in range(count + responses):
        line[other] *= scale
        fit.left[other] -= line[other] * line[other]
    for response in range(responses):
        _take_out(count, ahead(fit.shared, response * TERMS), line[count + response], line)
    fit.left[term], fit.chosen[taken] = 0.0, term
    return taken + 1


@routine
def _gain(fit: Fit, term: int) -> float:
    """The share of the responses' remainders that a term would explain."""
    floor, share = fit.sizes[ROWS] * NOISE_FLOOR**2, 0.0
    for response in range(fit.sizes[RESPONSES] if fit.left[term] > 1000 * floor else 0):
        rest = fit.left[fit.sizes[COUNT] + response] + floor
        share += fit.shared[response * TERMS + term] ** 2 / (fit.left[term] * rest)
    return share


@routine
def _nats(fit: Fit, share: float) -> float:
    return float(-0.5 * fit.sizes[ROWS] * math.log(max(1 - share, 1e-9)))


@routine
def _add_extras(data: Features, fit: Fit, mask: int) -> int:
    """Choose terms greedily, and return how many pay, the plain ones included.

    Two may pay only together, so the search takes up to two that earn half of their cost.
    """
    plain: int = fit.sizes[PLAIN]
    taken, best, total, lead = plain, plain, 0.0, 0.0
    while taken < min(best + 2, CHOSEN, fit.sizes[ROWS] // 4):
        term, most = 0, 0.0
        for other in range(fit.sizes[COUNT]):
            share = _gain(fit, other)
            if share > most:
                term, most = other, share
        cost = fit.costs[term] * fit.sizes[RESPONSES]
        if _nats(fit, most) <= 0.5 * cost:
            break
        total += _nats(fit, most) - cost
        taken = _choose(data, fit, mask, taken, term)
        if total > lead:
            best, lead = taken, total
    return best


@Entry
def choose_terms(context: int, child: int, parents: Integers, size: int, space: Integers) -> float:
    """Fill the Fit in `space`. Returns 0 if the rows are too few for the parents' lines."""
    data, fit = read_features(context), fit_in(space)
    mask, lines = data.masks[child], _add_term(fit, 0, ONES, ONES, 0.0)
    for place in range(size):
        for line in range(data.starts[parents[place]], data.curves[parents[place]]):
            lines = _add_term(fit, lines, line, ONES, 0.0)
    rows = fit.sizes[ROWS] = int(sum_of_products(data, fit.terms, fit.terms, mask))
    if rows < 2 * lines or lines > CHOSEN:
        fit.sizes[TAKEN] = 0
        return 0.0
    count = fit.sizes[COUNT] = _list_extras(data, fit, lines, child, parents, size)
    responses = fit.sizes[RESPONSES] = min(data.curves[child] - data.starts[child], MOST_RESPONSES)
    for response in range(responses):
        _add_term(fit, count + response, data.starts[child] + response, ONES, 0.0)
    for term in range(count + responses):
        own = ahead(fit.terms, 2 * term)
        fit.left[term] = sum_of_products(data, own, own, mask)
        for response in range(responses):
            other = ahead(fit.terms, 2 * (count + response))
            fit.shared[response * TERMS + term] = sum_of_products(data, own, other, mask)
    plain = 0
    for term in range(lines):
        if fit.left[term] > rows * NOISE_FLOOR**2:
            plain = _choose(data, fit, mask, plain, term)
    fit.sizes[PLAIN] = plain
    fit.sizes[TAKEN] = _add_extras(data, fit, mask)
    return 1.0


@routine
def extras_cost(fit: Fit) -> float:
    """The nats that the chosen curves and interactions cost."""
    total = 0.0
    for place in range(fit.sizes[PLAIN], fit.sizes[TAKEN]):
        total += fit.costs[fit.chosen[place]]
    return total


@routine
def left_over(data: Features, fit: Fit, child: int) -> float:
    """The sum of squares that the chosen terms leave of a number."""
    own = ahead(fit.terms, 2 * fit.sizes[COUNT])
    total = sum_of_products(data, own, own, data.masks[child])
    for place in range(fit.sizes[TAKEN]):
        total -= fit.factor[place * TERMS + fit.sizes[COUNT]] ** 2
    return float(max(total, 0.0) + fit.sizes[ROWS] * NOISE_FLOOR**2)
