"""Confidence intervals: from a standard error, from influence values and from draws."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats

Clusters = NDArray[np.intp]
"""For each row, the number of its cluster."""

CONFIDENCE = 0.95

_DRAWS_IN_A_TAIL = 10
"""With fewer beyond it, a quantile of the draws is noisier than one from their spread."""


def normal_quantile(share: float) -> float:
    """The number below which this share of a standard normal distribution lies."""
    return NormalDist().inv_cdf(share)


def critical_value(confidence: float = CONFIDENCE, freedom: float = math.inf) -> float:
    """The standard errors in half of a two-sided interval: normal, or Student's given `freedom`."""
    if math.isinf(freedom):
        return normal_quantile((1 + confidence) / 2)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def by_cluster(influence: Floats, clusters: Clusters | None) -> Floats:
    """Each cluster's part in an error, from its rows' parts along the last axis."""
    if clusters is None:
        return influence
    return np.apply_along_axis(lambda own: np.bincount(clusters, own), -1, influence)


def upper_margin(
    influence: Floats, confidence: float = CONFIDENCE, freedom: float = math.inf
) -> float:
    """How far an interval reaches above an estimate whose error is the sum of these rows' parts.

    Few rows may carry the variance, which Satterthwaite's degrees of freedom allow for. And a
    sample that lacks its share of a long upper tail has both too low a mean and too small a spread,
    for which the first term of Edgeworth's series allows. The lower margin is that of `-influence`.
    """
    if not (largest := np.abs(influence).max(initial=0)):
        return 0.0
    parts = influence / largest
    squares = parts * parts
    total = squares.sum()
    skew = max(squares @ parts, 0) / total**1.5
    errors = critical_value(confidence, min(2 * total**2 / (squares @ squares), freedom))
    errors += skew * (2 * critical_value(confidence) ** 2 + 1) / 6
    return float(errors * largest * np.sqrt(total))


def lower_limit(estimate: Floats, draws: Floats, confidence: float = CONFIDENCE) -> Floats:
    """The lower end of an interval, from draws of a posterior along the last axis.

    The prior rows of many small tables add up to a pull that the estimate doesn't have. It is taken
    out, except as far as it widens the interval of a share near 0 or 1.
    """
    count, tail = draws.shape[-1], (1 - confidence) / 2
    centre, spread = np.median(draws, axis=-1), draws.std(axis=-1, ddof=1)
    if count * tail < _DRAWS_IN_A_TAIL:
        reach_down = critical_value(confidence, count - 1) * spread
    else:
        reach_down = centre - np.quantile(draws, tail, axis=-1)
    return np.asarray(estimate - reach_down - np.clip(estimate - centre, 0, spread / 2))


def upper_limit(estimate: Floats, draws: Floats, confidence: float = CONFIDENCE) -> Floats:
    """The upper end of the same interval."""
    return -lower_limit(-estimate, -draws, confidence)
