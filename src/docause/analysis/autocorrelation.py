"""How much the rows of a series tell, by Geyer's (1992) initial positive sequence."""

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.tables.codes import count_of
from docause.tables.table import Table
from docause.tables.units import group_means


def in_sequence(table: Table) -> NDArray[np.intp] | None:
    """The rows unit by unit and in time, so that related ones are neighbours; None if none are."""
    keys = [key for key in (table.times, table.units) if key is not None]
    return np.lexsort(keys) if keys else None


def persistence(series: Floats) -> float:
    """The coefficient of the autoregression whose mean is as uncertain as this series' mean.

    A short series looks less persistent than it is, by the bias that Kendall (1954) gives.
    """
    rows, centred = len(series), series - series.mean() if len(series) else series
    if rows < 4 or not np.ptp(series):
        return 0.0
    spectrum = np.abs(np.fft.rfft(centred / np.abs(centred).max(), 2 * rows)) ** 2
    covariances = np.fft.irfft(spectrum)[: rows - rows % 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    inflation = max(2 * np.minimum.accumulate(pairs).clip(0).sum() - 1, 1)
    found = max(covariances[1] / covariances[0], (inflation - 1) / (inflation + 1))
    return float(min(found + (1 + 3 * found) / rows, 1 - 1 / rows))


def drift(series: Floats) -> float:
    """The share of its variance in the three slowest cosines (Müller and Watson 2008), beyond what
    its likeness from one row to the next accounts for. A random walk has four fifths there."""
    rows, centred = len(series), series - series.mean()
    if not np.ptp(series) or not (total := centred @ centred):
        return 0.0
    waves = np.cos(np.pi / rows * np.outer([1, 2, 3], np.arange(rows) + 0.5))
    rho = max(centred[1:] @ centred[:-1] / total, 0)
    usual = min(3 * (1 + rho) / (1 - rho) / rows, 0.3)
    return float(max(2 / rows * np.sum((waves @ centred) ** 2) / total - usual, 0))


def whitened(series: Floats, coefficient: float) -> Floats:
    """The innovations along the last axis (Cochrane and Orcutt 1949)."""
    return series[..., 1:] - coefficient * series[..., :-1] if coefficient else series


def follows_on(series: Floats, rows: int) -> bool:
    """Whether series [series, row] go on without a gap after so many rows.

    Each says whether its step is likelier as an innovation or as a fresh start, and none can say
    much, since a fault makes steps too.
    """
    evidence = 0.0
    for own in series[np.ptp(series[:, :rows], axis=1) > 0]:
        own = (own - own[:rows].mean()) / own[:rows].std()
        fresh = whitened(own[: rows + 1], rho := persistence(own[:rows]))
        spread = max(fresh[:-1].std(), 1e-6) if rho else 1.0
        odds = (own[rows] ** 2 - (fresh[-1] / spread) ** 2) / 2 - np.log(spread)
        evidence += np.clip(odds, -1, 1)
    return bool(evidence > 1)


def design_effect(series: Floats) -> float:
    """How many times the variance of its mean is that of independent rows, and at least 1."""
    return max(len(series) * mean_variance(persistence(series), len(series)), 1.0)


def product_effects(these: Floats, those: Floats, units: NDArray[np.integer] | None) -> Floats:
    """[one of these, one of those]: the design effect of their product, were they unrelated.

    This is Bartlett's (1935) sum of the products of their autocorrelations, from the periodograms,
    or Moulton's (1986) factor from their shares of variance between units, if that is more.
    """
    first, second = (np.abs(np.fft.fft(own)) ** 2 + 1e-150 for own in (these, those))
    rows = these.shape[1]
    effects = rows * first @ second.T / np.outer(first.sum(axis=1), second.sum(axis=1))
    if units is not None and (count := count_of(units)) < rows:
        sizes = np.bincount(units)
        a, b = (group_means(x, units) ** 2 @ sizes / (x * x).sum(axis=1) for x in (these, those))
        inside = np.outer(1 - a, 1 - b) * rows / (rows - count)
        effects = np.maximum(effects, np.outer(a, b) * (sizes @ sizes) / rows + inside)
    return np.asarray(np.maximum(effects, 1))


def mean_variance(coefficient: float, rows: int) -> float:
    """Of the mean of so many rows on end of an autoregression whose variance is 1."""
    lags = np.arange(1, rows)
    return float(1 + 2 * (1 - lags / rows) @ coefficient**lags) / rows
