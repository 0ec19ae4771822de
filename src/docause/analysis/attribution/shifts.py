"""Whether later residuals differ from a baseline's, however skewed, tied or persistent they are.

Residuals become normal scores (van der Waerden 1952), and Bennett's (1962) bound turns a difference
in their mean into a deviate, so that one rare event doesn't count as many standard errors.
"""

import math

import numpy as np
from scipy.special import ndtri

from docause.analysis.attribution.result import Aspect
from docause.analysis.autocorrelation import drift, mean_variance, persistence, whitened
from docause.base.arrays import Floats

_BURST = 5
_WALK = 5.0
"""A random walk's mean square distance from its baseline's mean, for each unit of `drift`, is 2.4.
A walk that has moved little so far moves further than it suggests."""
_MOVED = 3.0
"""With a level so far off, the spread is taken about the new level."""
_ROWS_OF_A_STEP = 8
"""A constant doesn't show how long a departure from it lasts, so one counts for no more rows."""
_TAIL = 1.28
"""The normal score at which the last tenth of the rows starts."""
_LEAST_BEND = 0.4
"""Past the baseline's range, residuals grow at least as fast as exp(0.4 * normal score)."""


def shift(before: Floats, after: Floats, shared: Floats, *, serial: bool) -> tuple[float, Aspect]:
    """The largest deviate, with the search allowed for. `shared` is each later row's error of
    prediction, as a multiple of the baseline's spread; it doesn't average out."""
    widened = np.hypot(1, shared)
    old, new = _normal_scores(before, after / widened)
    rho = persistence(old if old.any() else new) if serial else 0.0
    rho += (1 - rho) * serial / (1 + math.sqrt(len(old) * (1 - rho) / (1 + rho)))  # its error
    rho = min(rho, 1 - 1 / len(old))
    start, common = mean_variance(rho, len(old)), float(np.mean(shared / widened)) ** 2
    walk = _WALK * (1 + len(new) / len(old)) * drift(old) if serial else 0.0

    def variance(rows: int) -> float:
        own = max(mean_variance(rho, rows), 0 if old.any() else 1 / _ROWS_OF_A_STEP)
        return ((own + start) / (1 - start) + walk) * float(np.mean(1 / widened)) ** 2 + common

    rows, width = len(new), _BURST if serial else 1
    level = _deviate(old, new, new.mean(), variance(rows))
    sizes = np.abs(new - new.mean() * (moved := abs(level) > _MOVED))
    spread = _deviate(np.abs(old), sizes, sizes.mean(), variance(rows))
    found: list[tuple[float, Aspect]] = [
        (level, "level"),
        (among(max(spread, 0) if moved else spread, 4), "spread"),
    ]
    if rows > width:
        means = np.convolve(new, np.full(width, 1 / width), "valid")
        furthest = means[np.abs(means).argmax()]
        found.append(
            (among(_deviate(old, new, furthest, variance(width)), 4 * len(means)), "burst")
        )
    z, aspect = max(found, key=lambda one: abs(one[0]))
    if serial and aspect == "level" and 4 * rows > len(old):  # a short walk stays near
        z = math.copysign(min(abs(z), _against_a_walk(before, after)), z)
    return z, aspect


def _against_a_walk(before: Floats, after: Floats) -> float:
    """A deviate for the baseline's return to its mean and the later level together, were the series
    a random walk. The tail of Dickey and Fuller's (1979) statistic falls by e every 4.5."""
    if not (steps := float(np.mean(np.diff(before) ** 2))):
        return math.inf
    level = (after.mean() - before.mean()) ** 2 / (steps * (len(before) + len(after)) / 3)
    return math.sqrt(level + max(len(before) * steps / before.var() / 4.5 - 4, 0))


def step(before: Floats, after: Floats, shared: Floats) -> float:
    """The deviate of the first later innovations. A persistent series shows a fault there first."""
    fresh = whitened(np.append(before, after[:_BURST]), persistence(before))
    rows, found = min(len(after), _BURST), 0.0
    if not fresh[:-rows].any():
        return found
    errors = shared[:_BURST] * before.std() / (fresh[:-rows].std() + 1e-9)
    old, new = _normal_scores(fresh[:-rows], fresh[-rows:] / np.hypot(1, errors))
    for width in (1, rows):
        common = np.mean(errors[:width] / np.hypot(1, errors[:width])) ** 2
        variance = mean_variance(max(persistence(old), 0), width) * (1 - common) + common
        found = max(found, _deviate(old, new, new[:width].mean(), variance), key=abs)
    return among(found, 8)


def among(z: float, tries: int) -> float:
    """The deviate that is about as unlikely as this one is as the largest of so many."""
    return math.copysign(math.sqrt(max(z * z - 2 * math.log(tries), 0)), z)


def _normal_scores(before: Floats, after: Floats) -> tuple[Floats, Floats]:
    """By the baseline's ranks. Past its range they go on as its tails suggest, but more slowly."""
    values, places, counts = np.unique(before, return_inverse=True, return_counts=True)
    scores = ndtri((counts.cumsum() - counts / 2) / len(before))
    top, new = -float(ndtri(0.5 / len(before))), np.interp(after, values, scores)
    for sign in (1, -1):
        own, heights = (sign * one[::sign] for one in (values, scores))
        if not (past := sign * after > own[-1]).any():
            continue
        if len(values) == 1:
            new[past] = sign * top
            continue
        middle, knee = np.interp([0, _TAIL], heights, own)
        inner, outer = (knee - middle) / _TAIL, (own[-1] - knee) / (top - _TAIL)
        bend = min(max(math.log(outer / inner) * 2 / top, 0), 1) if min(inner, outer) > 0 else 1
        slope = max(outer * math.exp(bend * (top - _TAIL) / 2), before.std() / 2)
        bend += _LEAST_BEND
        beyond = (sign * after[past] - own[-1]) / slope
        rise = (top - heights[-1]) * np.minimum(beyond, 1) + np.log1p(bend * beyond) / bend
        new[past] += sign * rise
    return scores[places], new


def _deviate(old: Floats, new: Floats, mean: float, variance: float) -> float:
    """Of a mean of new scores from the old ones', given its variance for scores of variance 1."""
    top = -float(ndtri(0.5 / len(old)))
    pooled, difference = np.append(old, new.clip(-top, top)), mean - old.mean()
    pooled -= pooled.mean()
    if not (spread := float(pooled @ pooled) / len(pooled)) > 1e-12:
        return 0.0
    skew = max(float(pooled**2 @ pooled) / len(pooled) * difference / spread**2, 1e-4)
    kept = 2 * ((1 + skew) * math.log1p(skew) - skew) / skew**2
    return float(difference * math.sqrt(kept / (spread * variance)))
