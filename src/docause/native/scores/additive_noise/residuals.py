"""What a number's regression leaves in each row, and two ways of improving on least squares."""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Integers
from docause.native.dialect import ahead
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import NOISE_FLOOR, Features, feature
from docause.native.scores.additive_noise.terms import COUNT, ROWS, TERMS, Fit
from docause.native.scores.additive_noise.vectors import (
    ONE,
    ZERO,
    Singles,
    append_unit,
    as_singles,
    dot,
    plus,
    take_out,
)

LINKS = 6
"""The terms of a curve through the fitted values, a line's two included."""
VECTORS = 4 + LINKS


class Residuals(NamedTuple):
    """Scratch space, with a value for each row."""

    noise: Singles  # 0 in the rows that don't count
    sharpness: Singles  # 1 / spread
    spare: Singles
    change: Singles
    links: Singles  # [term, row]


@routine
def residuals_in(space: Integers, rows: int) -> Residuals:
    """Those that lie in VECTORS singles for each row."""
    first = as_singles(space)
    return Residuals(
        first,
        ahead(first, rows),
        ahead(first, 2 * rows),
        ahead(first, 3 * rows),
        ahead(first, 4 * rows),
    )


@routine
def leave(data: Features, fit: Fit, used: int, child: int, own: Residuals) -> None:
    """Start from what least squares on the first `used` terms leaves."""
    truth, mask = feature(data, data.truths[child]), feature(data, data.masks[child])
    for row in range(data.rows):
        own.noise[row] = truth[row]
    for place in range(used):
        fit.weights[place] = -fit.factor[place * TERMS + fit.sizes[COUNT]]
    _add_fitted(data, fit, used, own.noise)
    for row in range(data.rows):
        own.noise[row] *= mask[row]
        own.sharpness[row] = 1


@routine
def _add_fitted(data: Features, fit: Fit, used: int, out: Singles) -> None:
    """Add the sum of terms whose coordinates on the orthonormal ones are `fit.weights`."""
    for place in range(used - 1, -1, -1):
        term, line = fit.chosen[place], ahead(fit.factor, place * TERMS)
        for later in range(place + 1, used):
            fit.weights[place] -= line[fit.chosen[later]] * fit.weights[later]
        fit.weights[place] /= line[term]
        one, other = feature(data, fit.terms[2 * term]), feature(data, fit.terms[2 * term + 1])
        weight = np.float32(fit.weights[place])
        for row in range(data.rows):
            out[row] += weight * one[row] * other[row]


@routine
def sizes_of(rows: int, own: Residuals) -> tuple[float, float]:
    """The sums of the absolute and of the squared noise, in units of its spread."""
    total = ZERO
    for row in range(rows):
        own.spare[row] = size = abs(own.noise[row] * own.sharpness[row])
        total = plus(total, size)
    return float(total), dot(rows, own.spare, own.spare)


@routine
def refit(data: Features, fit: Fit, used: int, own: Residuals, mask: Singles) -> None:
    """One step towards the fit that gives less weight to rows with a wide spread or far out.

    Otherwise a false parent could gain merely by mending the error of least squares.
    """
    rows, pull, stiffness = data.rows, ZERO, np.float32(1e-30)
    inverse = np.float32(1 / ((3 * sizes_of(rows, own)[0] / fit.sizes[ROWS]) ** 2 + NOISE_FLOOR**2))
    for row in range(rows):
        weight = own.sharpness[row] * own.sharpness[row] * mask[row]
        own.spare[row] = weight / (ONE + own.spare[row] * own.spare[row] * inverse)
        own.change[row] = 0
    for place in range(used):
        term, along = fit.chosen[place], ZERO
        one, other = feature(data, fit.terms[2 * term]), feature(data, fit.terms[2 * term + 1])
        for row in range(rows):
            along = plus(along, own.spare[row] * own.noise[row] * one[row] * other[row])
        total = float(along)
        for earlier in range(place):
            total -= fit.weights[earlier] * fit.factor[earlier * TERMS + term]
        fit.weights[place] = total / fit.factor[place * TERMS + term]
    _add_fitted(data, fit, used, own.change)
    for row in range(rows):
        pull = plus(pull, own.spare[row] * own.change[row] * own.noise[row])
        stiffness = plus(stiffness, own.spare[row] * own.change[row] * own.change[row])
    step = np.float32(pull / stiffness)
    for row in range(rows):
        own.noise[row] -= step * own.change[row] * mask[row]


@routine
def link_gain(data: Features, child: int, own: Residuals, counted: int) -> float:
    """About the sum of squares that a curve of the fitted values would take out of the noise.

    Leaves those values, standardised, in `spare`, and a sigmoid of them in `change`.
    """
    truth, mask, rows = (
        feature(data, data.truths[child]),
        feature(data, data.masks[child]),
        data.rows,
    )
    fitted, soft, both = own.spare, own.change, own.links
    mean = np.float32(dot(rows, truth, mask) / counted)
    for row in range(rows):
        fitted[row] = (truth[row] - mean) * mask[row] - own.noise[row]
    scale, total = np.float32(math.sqrt(counted / (dot(rows, fitted, fitted) + 1e-9))), 0.0
    for row in range(rows):
        fitted[row] = value = fitted[row] * scale
        soft[row] = bounded = value / np.sqrt(ONE + value * value)
        both[row] = value * bounded
    for curve in (soft, both):
        known = (dot(rows, curve, mask) ** 2 + dot(rows, curve, fitted) ** 2) / counted
        total += dot(rows, curve, own.noise) ** 2 / max(
            dot(rows, curve, curve) - known, 1e-3 * counted
        )
    return total


@routine
def fit_link(rows: int, own: Residuals, mask: Singles) -> None:
    """Take that curve out, as the link of a single-index model.

    It is a cubic in the sigmoid, and the fitted values times a line in it.
    """
    count = 0
    for term in range(LINKS):
        link, first = ahead(own.links, count * rows), own.spare if term > 3 else mask
        for row in range(rows):
            link[row] = first[row]
        for _ in range(term % 4):
            for row in range(rows):
                link[row] *= own.change[row]
        if append_unit(rows, own.links, count) > count:
            take_out(rows, own.noise, link)
            count += 1
