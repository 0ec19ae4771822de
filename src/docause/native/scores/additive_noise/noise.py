"""The log-likelihood of a number given its regression, with no assumption about the noise.

Gaussian noise can't be assumed: with any other, the regression of a cause on its effect is curved,
and would win. So what the fit leaves is judged by its own histogram, once it has been divided by a
spread that may depend on the parents.
"""

import math

import numpy as np

from docause.base.arrays import Integers
from docause.native.dialect import ahead, as_floats
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import (
    NOISE_FLOOR,
    Features,
    feature,
    read_features,
)
from docause.native.scores.additive_noise.residuals import (
    LINKS,
    VECTORS,
    Residuals,
    fit_link,
    leave,
    link_gain,
    refit,
    residuals_in,
    sizes_of,
)
from docause.native.scores.additive_noise.terms import (
    COUNT,
    PLAIN,
    ROWS,
    TAKEN,
    TERMS,
    Fit,
    extras_cost,
    fit_in,
    left_over,
)
from docause.native.scores.additive_noise.vectors import ZERO, Singles, dot, exp, plus

_HALF = 128
_NODES = 2 * _HALF + 2
_REACH = 2.5
"""Half of a histogram's nodes lie within so many standard deviations of 0."""
_INSIDE = 0.998
"""Keeps the furthest values off the last node."""
_SPREAD_TERMS = 4
_MOST_SPREADS = 64
_MOST_DOUBT, _DOUBTFUL_ROWS = 0.15, 300
"""The share of a changing spread's gain that is withheld, and the rows' worth that it stops at.

Such a spread often lets an effect explain its cause nearly as well as the reverse, and a coarse
histogram blurs the sharp edges of noise that would tell the two apart."""


def noise_space(rows: int) -> int:
    """The words of scratch space that `of_number` needs."""
    return _NODES + _MOST_SPREADS + VECTORS * rows // 2 + 1


@routine
def _residuals(data: Features, space: Integers) -> Residuals:
    """They follow the histogram's bins and the slopes of the log of the spread."""
    return residuals_in(ahead(space, _NODES + _MOST_SPREADS), data.rows)


@routine
def _histogram(
    rows: int, counted: int, own: Residuals, bins: Integers, scale: float, half: int
) -> float:
    """The noise's log-likelihood. A row is shared between the two nearest of 2 half + 1 nodes."""
    reach, top, total = np.float32(_REACH * scale), np.float32(half * 65_536 * _INSIDE), 0.0
    for row in range(rows):
        value = own.noise[row] * own.sharpness[row]
        own.change[row] = top * value / (reach + abs(value))
    for node in range(2 * half + 1):
        bins[node] = 0
    for row in range(rows):
        place = int(own.change[row]) + (half << 16)
        bins[place >> 16 & 2 * _HALF - 1] += (1 << 40) + (place & 65_535)
    bins[half] -= rows - counted << 40
    passed = 0.0
    for node in range(2 * half + 1):
        ahead_share = (bins[node] & (1 << 40) - 1) / 65_536
        held, passed = (bins[node] >> 40) - ahead_share + passed, ahead_share
        inward = max(half - abs(node - half), 0.5)
        total += held * math.log(held * inward * inward / (counted * reach * half) + 1e-300)
        total -= min(held, 0.5)
    return total + counted * math.log(_INSIDE)


@routine
def _density(rows: int, counted: int, own: Residuals, bins: Integers) -> tuple[float, float]:
    """The log-likelihood under the histogram or else a Gaussian, and how heavy the tails are.

    The histogram pays for its nodes, so that its chance fit never decides between Gaussian DAGs.
    """
    total, squares = sizes_of(rows, own)
    half = min(int(4 * math.pow(counted, 1 / 3)) + 2, _HALF)
    scale, variance = 1.25 * total / counted + NOISE_FLOOR, squares / counted + NOISE_FLOOR**2
    gaussian = -0.5 * counted * math.log(2 * math.pi * math.e * variance)
    free = _histogram(rows, counted, own, bins, scale, half) - 0.25 * half
    return max(free, gaussian), variance / scale**2


@routine
def _tilt(
    rows: int, own: Residuals, values: Singles, mask: Singles, mean: float
) -> tuple[float, float]:
    """The slope and curvature of the Laplace likelihood, if the log spread follows `values`."""
    slope, curvature, inverse = ZERO, ZERO, np.float32(1 / mean)
    for row in range(rows):
        size = own.spare[row] * inverse
        slope = plus(slope, (size - mask[row]) * values[row])
        curvature = plus(curvature, (size + mask[row]) * values[row] * values[row])
    return float(slope), 0.5 * float(curvature) + 1e-9


@routine
def _widen(rows: int, own: Residuals, values: Singles, step: float) -> float:
    """Add to the log of the spread, which is in `change`, and return about the sum of the sizes."""
    single, total = np.float32(step), ZERO
    for row in range(rows):
        power = single * values[row]
        own.change[row] += power
        own.spare[row] = size = own.spare[row] * exp(-power)
        total = plus(total, size)
    return float(total)


@routine
def _spreads(
    data: Features, space: Integers, mask: Singles, counted: int, parents: Integers, size: int
) -> int:
    """Let the spread follow those first features of the parents that pay, and count them."""
    own, every = _residuals(data, space), as_floats(ahead(space, _NODES))
    rows, taken, moved = data.rows, 0, math.inf
    total, squares = sizes_of(rows, own)
    cost = (0.5 * math.log(counted) + 1.5) * max(counted * squares / (total**2 + 1e-9) - 1, 0.5)
    for place in range(_MOST_SPREADS):
        every[place] = 0.0
    for row in range(rows):
        own.change[row] = 0
    for _ in range(8):
        if moved < 0.015 * counted:
            break
        moved = 0.0
        for place in range(min(size, _MOST_SPREADS // _SPREAD_TERMS)):
            first = data.starts[parents[place]] + (not data.states[parents[place]])
            slopes = ahead(every, place * _SPREAD_TERMS)
            for number in range(min(_SPREAD_TERMS, data.ends[parents[place]] - first)):
                if number > 1 and not (slopes[0] or slopes[1] or data.states[parents[place]]):
                    break
                values = feature(data, first + number)
                slope, curvature = _tilt(rows, own, values, mask, total / counted + NOISE_FLOOR)
                gain = 0.5 * slope * slope / curvature
                if gain > (1.0 if slopes[number] else cost):
                    taken, moved = taken + (not slopes[number]), moved + gain
                    slopes[number] += slope / curvature
                    total = _widen(rows, own, values, slope / curvature)
    for row in range(rows if taken else 0):
        own.sharpness[row] = exp(-own.change[row])
    return taken


@routine
def _likelihood(
    data: Features, fit: Fit, used: int, child: int, space: Integers, parents: Integers, size: int
) -> float:
    """That of the residuals in `space`, with a changing spread and a better fit if these pay."""
    own, counted, mask = _residuals(data, space), fit.sizes[ROWS], feature(data, data.masks[child])
    best, tails = _density(data.rows, counted, own, space)
    taken = _spreads(data, space, mask, counted, parents, size)
    if taken or (size and tails > 1.15):
        change = -dot(data.rows, own.change, mask)
        refit(data, fit, used, own, mask)
        cost = taken * (0.5 * math.log(counted) + 1.5)
        gain = _density(data.rows, counted, own, space)[0] + change - cost - best
        best += (1 - min(_MOST_DOUBT, _DOUBTFUL_ROWS / counted)) * max(gain, 0.0)
    return best


@routine
def _straight(
    data: Features,
    fit: Fit,
    child: int,
    parents: Integers,
    size: int,
    space: Integers,
    curved: float,
    left: float,
) -> float:
    """The score of the straight fit, or of one curve through it, if either can match the curves.

    Those explain a sum of squares `curved` and leave `left`.
    """
    own, counted, cost = _residuals(data, space), fit.sizes[ROWS], 0.0
    leave(data, fit, fit.sizes[PLAIN], child, own)
    price, link = (LINKS - 2) * 0.5 * math.log(counted), link_gain(data, child, own, counted)
    if size > 1 and link > max(0.9 * curved, 2 * price * left / counted):
        fit_link(data.rows, own, feature(data, data.masks[child]))
        cost = price
    elif curved > 2 * (extras_cost(fit) / counted + 0.01) * left:
        return -math.inf
    return _likelihood(data, fit, fit.sizes[PLAIN], child, space, parents, size) - cost


@routine
def _costs(data: Features, fit: Fit, parents: Integers, size: int) -> tuple[float, float]:
    """Those of the parents' lines and of the further terms.

    Among few rows a chance term explains more than BIC allows for (Hurvich and Tsai 1989).
    """
    price, few = 0.0, fit.sizes[ROWS] / max(fit.sizes[ROWS] - fit.sizes[TAKEN] - 1, 1)
    for place in range(size):
        price += data.prices[parents[place]]
    return few * price, few * extras_cost(fit)


@Entry
def of_number(
    context: int, child: int, parents: Integers, size: int, chosen: Integers, space: Integers
) -> float:
    """The log-likelihood of the Fit in `chosen`, less the cost of its terms."""
    data, fit = read_features(context), fit_in(chosen)
    own, counted, taken = _residuals(data, space), fit.sizes[ROWS], fit.sizes[TAKEN]
    (price, extras), curved = _costs(data, fit, parents, size), 0.0
    for place in range(fit.sizes[PLAIN], taken):
        curved += fit.factor[place * TERMS + fit.sizes[COUNT]] ** 2
    leave(data, fit, taken, child, own)
    left = dot(data.rows, own.noise, own.noise) + counted * NOISE_FLOOR**2
    best = _likelihood(data, fit, taken, child, space, parents, size) - extras
    if curved:
        best = max(best, _straight(data, fit, child, parents, size, space, curved, left))
    return float(best - price)


@Entry
def of_gaussian(
    context: int, child: int, parents: Integers, size: int, chosen: Integers, _: Integers
) -> float:
    """As `of_number`, but for Gaussian noise, which needs no look at the rows."""
    data, fit = read_features(context), fit_in(chosen)
    (price, extras), rows = _costs(data, fit, parents, size), fit.sizes[ROWS]
    variance = left_over(data, fit, child) / rows
    return float(-0.5 * rows * math.log(2 * math.pi * math.e * variance) - price - extras)
