"""Cycles in time, from the peaks of the periodogram (Schuster 1898; Whittle 1952).

A peak is judged against the frequencies around it, so that a long memory isn't taken for a cycle.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Continuous

_MOST_CYCLES = 16
_NEIGHBOURS = 20
"""The frequencies on each side that give the background."""
_FEWEST_TURNS = 3
_FALSE_ALARMS = 0.002
_SURE = 4.0
_TREND_KNOTS = (1 / 3, 2 / 3)


def trend_terms(steps: NDArray[np.integer]) -> Floats:
    """[term, row]: a line in time that may bend twice."""
    return column_basis(Continuous("", steps.astype(np.float64)), _TREND_KNOTS)


def waves(steps: NDArray[np.integer], frequencies: list[float]) -> Floats:
    """[term, row]: a sine and a cosine for each frequency, in cycles for each step."""
    angles = 2 * np.pi * np.outer(frequencies, steps)
    return np.concatenate([np.sin(angles), np.cos(angles)])


def cycles(values: Floats, steps: NDArray[np.integer]) -> list[float]:
    """The frequencies at which some of the [series, row] repeat, strongest first."""
    counts = np.bincount(steps := steps - steps.min())
    if np.count_nonzero(counts) < 4 * _NEIGHBOURS + 4 or not len(values):
        return []
    means = np.array([np.bincount(steps, own) for own in values]) / np.maximum(counts, 1)
    # Prewhitening keeps the power of a trend or a random walk from leaking to other frequencies.
    paired = np.flatnonzero((counts[1:] > 0) & (counts[:-1] > 0))
    now, last = (
        own - own.mean(axis=1)[:, None] for own in (means[:, paired + 1], means[:, paired])
    )
    memory = (now * last).sum(axis=1) / np.maximum((last * last).sum(axis=1), 1e-300)
    left, found = now - memory.clip(0, 1)[:, None] * last, list[float]()
    while len(found) < _MOST_CYCLES and (peak := _peak(left, paired, len(counts))) is not None:
        found.append(peak)
        left = WeightedLeastSquares(waves(paired, [peak]).T, left.T).residuals.T
    ratios = _periodogram(left, paired, len(counts))[1] if found else left
    for frequency in sorted(found):
        found += _harmonics(frequency, ratios, found, len(counts))
    return found


def _harmonics(frequency: float, ratios: Floats, found: list[float], length: int) -> list[float]:
    """A cycle with a sharp edge has many multiples, which only stand out together."""
    if abs(1 / round(1 / frequency) - frequency) < 0.25 / length:
        frequency = 1 / round(1 / frequency)
    multiples = frequency * np.arange(2, min(int(0.5 / frequency + 1e-9), _MOST_CYCLES) + 1)
    multiples = multiples[np.abs(multiples[:, None] - found).min(axis=1) > 0.5 / length]
    own = ratios[:, np.rint(multiples * 2 * length).astype(int)]
    excess, counts = (own - 1.1).cumsum(axis=1), np.arange(1, len(multiples) + 1)
    deviates = np.vstack([excess, excess.sum(axis=0) / np.sqrt(len(own))]) / np.sqrt(counts)
    return list(multiples) if (deviates > _SURE).any() else []


def _periodogram(values: Floats, steps: NDArray[np.intp], length: int) -> tuple[Floats, Floats]:
    """[series, half turn in the whole length]: the power, and its ratio to the background."""
    spread = np.zeros((len(values), length))
    spread[:, steps] = values
    power = np.abs(np.fft.rfft(spread, 2 * length)) ** 2
    padded = np.pad(power[:, ::2], ((0, 0), (_NEIGHBOURS, 2 * _NEIGHBOURS)), "reflect")
    windows = sliding_window_view(padded, 2 * _NEIGHBOURS + 1, axis=1)[:, :: _NEIGHBOURS // 2]
    nearest = (np.arange(power.shape[1]) + _NEIGHBOURS // 2) // _NEIGHBOURS
    ratios = power / (np.median(windows, axis=2)[:, nearest] / np.log(2) + 1e-9 * length)
    ratios[:, : 2 * _FEWEST_TURNS] = 0
    return power, ratios


def _peak(values: Floats, steps: NDArray[np.intp], length: int) -> float | None:
    power, ratios = _periodogram(values, steps, length)
    # The background is itself an estimate, so the ratio has an F distribution's longer tail.
    least = _NEIGHBOURS * ((ratios.size / _FALSE_ALARMS) ** (1 / _NEIGHBOURS) - 1)
    series, place = np.unravel_index(np.where(ratios > least, power, -1).argmax(), power.shape)
    if ratios[series, place] <= least:
        return None
    best, width = place / (2 * length), 1 / (2 * length)
    for _ in range(3):
        tried = best + width * np.linspace(-1, 1, 9)
        sums = np.exp(2j * np.pi * np.outer(tried, steps)) @ values[series]
        best, width = tried[np.abs(sums).argmax()], width / 4
    return float(best)
