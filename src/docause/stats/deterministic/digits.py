"""How far a recorded number may lie from the computed one, and whether rounding explains a miss.

A column is either exact, as a count is, or rounded, and then its errors spread evenly over its last
digit. So misses have to stay within the digits, and also to fill them: `100 * x + noise` with a
whole x misses by too much for an exact x, and by too little for a rounded one.
"""

import math
from collections.abc import Iterator

import numpy as np

from docause.base.arrays import Floats

_STEPS = 10.0 ** np.arange(6, -13, -1)
_SINGLE, _DOUBLE = 2.4e-7, 1e-14
"""The share of a number that a few operations in floating point can lose."""
_CHANCE = 4.0
"""The standard errors that a sum over the rows may be off."""
_EXACT = 0.05
"""A row that misses by less than this share of the usual miss was probably not rounded at all."""


def rounding_errors(values: Floats) -> Floats:
    """The most that each cell of [column, row] can have lost, judged by the digits in its column.

    A column may have been cut to some decimals, to some significant digits, or to single precision.
    """
    sizes = np.fmax(np.abs(values), 0.0)
    some = np.sort(sizes, axis=1)[:, :: -max(values.shape[1] // 200, 1)]
    with np.errstate(over="ignore", invalid="ignore"):
        single = (some.astype(np.float32) == some).all(axis=1, keepdims=True)
        decimals, digits = _last_place(np.array([some, some / _leading(some)]))
    floating = sizes * np.where(single & (digits < 1e-5), _SINGLE, _DOUBLE)
    widest: Floats = np.maximum(
        np.maximum(decimals, digits.clip(max=1) * _leading(sizes)) / 2, floating
    )
    return widest


def is_rounding(misses: Floats, errors: Floats, *, inputs_exact: bool = False) -> bool:
    """Whether rounding the result, and perhaps some inputs, would leave these misses.

    `errors[column, row]` is the most that a column's rounding can add to a miss, the result first.
    """
    sizes, slack = errors.mean(axis=1), size(misses)
    finest = sizes[0] <= 1.5 * sizes.min(initial=np.inf, where=sizes > 0)
    lopsided = abs((misses**3).sum()) > _CHANCE * math.sqrt((misses**6).sum())
    for rounded in _choices(sizes[1:], inputs_exact or lopsided):
        own = errors[[0, *rounded]]
        bound, expected = own.sum(axis=0), (own**2).sum(axis=0) / 3
        over = np.abs(misses) - 1.02 * bound  # the fitted coefficients are a little off too
        if over.max() > 2 * slack or np.mean(over > 6 * slack / math.sqrt(len(over))) > 0.03:
            continue
        if slack > size(bound) or (rounded and excess(misses, expected) > 1):
            continue
        inexact = np.abs(misses) > _EXACT * np.sqrt(expected)
        if (finest and not rounded) or excess(misses[inexact], expected[inexact]) > -1:
            return True
    return False


def excess(misses: Floats, expected: Floats) -> float:
    """How far the squares of the misses exceed those expected. Within 1 either way is chance."""
    if not misses.any():
        return 0.0
    chance = 0.2 + _CHANCE * math.sqrt(expected @ expected) / expected.sum()
    return float(math.log(misses @ misses / expected.sum()) / chance)


def size(values: Floats) -> float:
    """The root of the mean square."""
    return math.sqrt(values @ values / len(values))


def _choices(sizes: Floats, exact: bool) -> Iterator[list[int]]:
    """Which inputs may have been rounded: none, one, or the finest few."""
    yield []
    order = [] if exact else (1 + sizes.argsort()).tolist()
    yield from ([place] for place in order)
    yield from (order[:count] for count in range(2, len(order) + 1))


def _leading(sizes: Floats) -> Floats:
    return np.asarray(10.0 ** np.floor(np.log10(np.maximum(sizes, 1e-300))))


def _last_place(sizes: Floats) -> Floats:
    """Along the last axis, the greatest power of ten of which all are multiples, or else 0."""
    scaled = sizes[..., None, :] * (1 / _STEPS[:, None])
    whole = ((np.abs(scaled - np.rint(scaled)) <= 1e-15 * scaled) & (scaled < 1e13)).all(axis=-1)
    return np.asarray((whole * _STEPS).max(axis=-1, keepdims=True))
