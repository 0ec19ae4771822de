"""Finding a parent that explains too little of its child, by a small regression of fixed form.

A family is judged without such a parent. The gain of least squares is about chi-squared whatever
the noise. That of a histogram or of a changing spread is not, so these never get to admit a parent.
Most families that a search meets have an idle parent, and so cost only a few sums.
"""

import math
from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.cholesky import extend, line_of, project
from docause.native.dialect import ahead, as_floats
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import (
    NOISE_FLOOR,
    ONES,
    Features,
    read_features,
)
from docause.native.scores.additive_noise.terms import (
    CHOSEN,
    MOST_PAIRED,
    MOST_RESPONSES,
    PICKING,
    sum_of_products,
)

_DEGREE = 4
"""Of a number's polynomial."""
_COLLINEAR = 1e-5


class _Screen(NamedTuple):
    mask: int
    responses: int
    terms: Integers  # [term, 2]: ones, each parent's curves and lines, and then one more
    factor: Floats
    along: Floats  # [response, term]: its coordinates, and last the sum of squares that is left
    spare: Floats


@routine
def _products(data: Features, screen: _Screen, term: Integers, count: int, out: Floats) -> None:
    """Those of a term with the first `count`, and then with itself."""
    for other in range(count + 1):
        second = ahead(screen.terms, 2 * other) if other < count else term
        out[other] = sum_of_products(data, term, second, screen.mask)


@routine
def _list_terms(data: Features, parent: int, terms: Integers, count: int) -> int:
    """A number's line comes after its curves. Its first curve, the rank, is too like that line."""
    curves = data.curves[parent] + 1, min(data.curves[parent] + _DEGREE, data.ends[parent])
    for first, last in (curves, (data.starts[parent], data.curves[parent])):
        for own in range(first, last):
            terms[2 * count], terms[2 * count + 1], count = own, ONES, count + 1
    return count


@routine
def _lost(screen: _Screen, count: int, first: int, last: int, lines: int) -> tuple[float, float]:
    """The share by which the remainders grow without these terms, and its part due to the lines.

    What a term alone adds lies along its unit vector's coordinates.
    """
    size, units = last - first, screen.spare
    small, whole, straight = ahead(units, size * count), 0.0, 0.0
    for own in range(size):
        unit = ahead(units, own * count)
        for place in range(count):
            unit[place] = place == first + own
        project(screen.factor, count, unit)
    for own in range(size + screen.responses):
        one = (
            ahead(units, own * count) if own < size else ahead(screen.along, (own - size) * CHOSEN)
        )
        line = line_of(small, min(own, size))
        for other in range(min(own + 1, size)):
            total = 0.0
            for place in range(first, count):
                total += one[place] * units[other * count + place]
            line[other] = total
        if own < size:
            extend(small, own, 0.0)
            continue
        whole += project(small, size, line) / one[count]
        for other in range(size - lines, size):
            straight += line[other] * line[other] / one[count]
    return whole, straight


@routine
def _added(data: Features, screen: _Screen, count: int, child: int, floor: float) -> float:
    """The share of the remainders that the term after the `count` would explain."""
    term, line, share = ahead(screen.terms, 2 * count), screen.spare, 0.0
    _products(data, screen, term, count, line)
    left = line[count] - project(screen.factor, count, line)
    for response in range(screen.responses if left > floor else 0):
        along, other = ahead(screen.along, response * CHOSEN), ahead(term, 2)
        other[0], other[1] = data.starts[child] + response, ONES
        shared = sum_of_products(data, term, other, screen.mask)
        for place in range(count):
            shared -= line[place] * along[place]
        share += shared * shared / (left * along[count])
    return share


@Entry
def idlest(
    context: int, child: int, parents: Integers, size: int, costs: Floats, space: Integers
) -> float:
    """The place of the parent that falls furthest short of its cost, or else -1.

    Its curves and its best interaction count towards that. The first float of `space` gets what its
    lines gain less their price. `costs` has each variable's cost for an edge.
    """
    data, starts, count = read_features(context), ahead(space, 1), 1
    terms = ahead(starts, CHOSEN + 1)
    terms[0] = terms[1] = ONES
    for place in range(size):
        starts[place], count = count, _list_terms(data, parents[place], terms, count)
        if max(count, place + 1) >= CHOSEN:
            return -1.0
    starts[size], along = count, as_floats(ahead(terms, 4 * CHOSEN))
    responses = min(data.curves[child] - data.starts[child], MOST_RESPONSES)
    factor = ahead(along, MOST_RESPONSES * CHOSEN)
    screen = _Screen(data.masks[child], responses, terms, factor, along, line_of(factor, count))
    rows, extra = sum_of_products(data, terms, terms, screen.mask), ahead(terms, 2 * count)
    if rows < 2 * count:
        return -1.0
    for term in range(count):
        _products(data, screen, ahead(terms, 2 * term), term, line_of(factor, term))
        extend(factor, term, rows * _COLLINEAR)
    for response in range(responses):
        own, extra[0], extra[1] = ahead(along, response * CHOSEN), data.starts[child] + response, 0
        _products(data, screen, extra, count, own)
        own[count] = max(own[count] - project(factor, count, own), 0.0) + rows * NOISE_FLOOR**2
    chosen, lowest, half = -1, 0.0, 0.5 * (rows - count)
    for place in range(size):
        parent = parents[place]
        if (
            data.spreads[parent * data.variables + child]
            or data.states[parent] * data.states[child]
        ):
            continue
        lines, price = data.curves[parent] - data.starts[parent], data.prices[parent] * responses
        whole, straight = _lost(screen, count, starts[place], starts[place + 1], lines)
        margin = half * math.log1p(whole) - price - min(costs[child], costs[parent])
        if margin < lowest:
            chosen, lowest, as_floats(space)[0] = place, margin, half * math.log1p(straight) - price
    price = responses * (0.5 * math.log(rows) + PICKING)
    for place in range(size if chosen >= 0 and size <= MOST_PAIRED else 0):
        one, other = parents[max(place, chosen)], parents[min(place, chosen)]
        if place != chosen and data.starts[one] < data.ends[one]:
            extra[0], extra[1] = data.starts[one], data.starts[other]
            if half * _added(data, screen, count, child, rows * _COLLINEAR) > price - lowest:
                return -1.0
    return float(chosen)
