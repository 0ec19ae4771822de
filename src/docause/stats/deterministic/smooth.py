"""Curves without a formula: each point lies where its neighbours put it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from docause.base.arrays import Floats, Integers
from docause.stats.deterministic.digits import excess
from docause.stats.deterministic.formula import COARSEST, SPARE_ROWS, Form, Numbers
from docause.stats.deterministic.function import OPERATION

_WIDEST_STEP = 1.7
"""A threshold cuts through the values. Groups that merely lie apart have wider gaps between."""
_MOST_STAIRS = 25
_FLAT = 0.2
"""If the target stays as it is in this share of the steps, it is a staircase."""
_MOST_WINDOWS = 2000


class _Points(NamedTuple):
    """Each distinct x with its mean y, and what rounding y and rounding x can add to a miss."""

    x: Floats
    y: Floats
    repeats: Integers
    errors: Floats
    carried: Floats

    @property
    def variances(self) -> Floats:
        return np.asarray((self.errors**2 + self.carried**2) / (3 * self.repeats))


def smooth_map(numbers: Numbers, name: str) -> Form | None:
    """The curve or staircase through all points, if there is one.

    Two running totals rise together too, but their increments are unrelated.
    """
    order = np.lexsort([numbers.target, numbers.inputs[0]])
    x, first, repeats = np.unique(numbers.inputs[0, order], return_index=True, return_counts=True)
    if len(x) < 3 * SPARE_ROWS:
        return None
    low, high = numbers.target[order[first]], numbers.target[order[first + repeats - 1]]
    y = low + np.add.reduceat(numbers.target[order] - np.repeat(low, repeats), first) / repeats

    def between(at: Floats) -> Floats:
        return np.asarray(np.interp(at[0], x, y))

    rises = np.diff(y)
    width = _step_width(x, rises)
    if width > _WIDEST_STEP:
        return None
    if (levels := len(np.unique(low))) <= _MOST_STAIRS:
        stairs = (low == high).all() and 0 < np.count_nonzero(rises) <= min(3 * levels, len(x) / 5)
        return Form("steps", f"steps in {name}", OPERATION, between) if stairs else None
    points = _Points(x, y, repeats, *_errors(numbers.take(order[first]), np.gradient(y, x)))
    if not _is_smooth(points, high - low):
        return None
    if math.isnan(width) and (_scatters(points, numbers.target[order]) or _is_noisy(points)):
        return None
    monotone = (rises >= 0).all() or (rises <= 0).all()
    text = f"a {'monotone' if monotone else 'smooth'} curve in {name}"
    return Form("curve", text, 5 * OPERATION, between)


def _errors(numbers: Numbers, slopes: Floats) -> tuple[Floats, Floats]:
    return numbers.target_errors, np.abs(slopes) * numbers.input_errors[0]


def _is_smooth(points: _Points, ranges: Floats) -> bool:
    """Whether nearly every point lies close to the line between its neighbours."""
    rises, runs = np.diff(points.y), np.diff(points.x)
    rounding = 2 * (points.errors + points.carried)[1:-1]
    misses = np.abs(rises[:-1] * runs[1:] - rises[1:] * runs[:-1]) / (runs[1:] + runs[:-1])
    rough = misses > rounding + 0.05 * (np.abs(rises[1:]) + np.abs(rises[:-1]))
    share = 0.1 if (rises >= 0).all() or (rises <= 0).all() else 0.25
    close = np.median(misses) <= COARSEST * points.y.std() / 2
    return bool(
        close and (ranges[1:-1] <= 2 * rounding).all() and rough.sum() <= 6 + share * len(rough)
    )


def _scatters(points: _Points, targets: Floats) -> bool:
    """Whether rows with the same x differ, and otherwise than rounding x would make them."""
    repeats = points.repeats
    misses = (targets - np.repeat(points.y, repeats))[np.repeat(repeats > 1, repeats)]
    expected = np.repeat(points.variances * (repeats - 1), repeats * (repeats > 1))
    return int(np.count_nonzero(misses)) >= 2 * SPARE_ROWS and abs(excess(misses, expected)) > 1


def _step_width(x: Floats, rises: Floats) -> float:
    """A staircase's usual gap at a step, over the spacings on its two sides. NaN if it is none."""
    if not 0 < len(steps := np.flatnonzero(rises)) <= (1 - _FLAT) * len(rises):
        return math.nan
    firsts, lasts = np.append(0, steps + 1), np.append(steps, len(rises))
    spacings = (x[lasts] - x[firsts]) / (lasts - firsts)
    ratios = (x[steps + 1] - x[steps]) / (spacings[1:] + spacings[:-1])
    heights = np.abs(rises[steps])
    ratios = ratios[np.isfinite(ratios) & (heights <= 1.5 * np.quantile(heights, 0.25))]
    return float(np.median(ratios)) if len(ratios) >= SPARE_ROWS / 2 else math.nan


def _is_noisy(points: _Points) -> bool:
    """Whether the points lie off the curve, and otherwise than rounding would make them.

    A polynomial through more neighbours follows a curve more closely, but never follows noise.
    """
    x, y = points.x, points.y
    coarse, fine = (_roughness(x, y, np.ones(len(x)), count) for count in (5, 7))
    if fine < 0.4 * coarse or fine < 1e-9 * np.abs(y).mean():
        return False
    alone, both = (_roughness(x, y, own, 7) for own in (points.errors**2 / 3, points.variances))
    chance = 1.25 + 5 / len(x) ** 0.5
    finest = np.median(points.errors) <= 1.5 * np.median(points.carried)
    return (
        not (alone < chance and (finest or alone > 1 / chance)) and not 1 / chance < both < chance
    )


def _roughness(x: Floats, y: Floats, variances: Floats, points: int) -> float:
    """The usual divided difference over so many points, as a multiple of what errors would give."""
    step = len(x) // _MOST_WINDOWS + 1
    xs, ys, own = (sliding_window_view(one, points)[::step] for one in (x, y, variances))
    gaps = (xs[:, :, None] - xs[:, None]) / np.ptp(xs, axis=1)[:, None, None]
    weights = 1 / (gaps + np.eye(points)).prod(axis=2)
    differences = (weights * (ys - ys[:, :1])).sum(axis=1) / np.sqrt((weights**2 * own).sum(axis=1))
    return float(np.median(np.abs(differences))) / 0.6745
