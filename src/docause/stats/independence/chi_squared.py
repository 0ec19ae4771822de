"""G², Pearson's χ² and Fisher's z, from count tables or covariances that come from anywhere.

Statistics are arrays with a row for each question: the value, its degrees of freedom, and the
number of rows behind it. All three add up over separate groups of rows, such as experiments or
sites. With no degrees of freedom, the rows say nothing.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.native.chi_squared import (
    DETERMINED,
    RIDGE,
    SMALL_COUNTS,
    fill_from_counts,
    fill_from_covariance,
    fill_log_p_values,
)
from docause.stats.protocols import Finding, IndependenceTest

Questions = NDArray[np.intp]
"""Each row is a, b, and then the variables given."""

Statistic = Callable[[Questions], Floats]

BEYOND_DOUBT = -15.0
"""A log p-value that more rows won't bring back to any level."""
_ENTROPIES = np.arange(SMALL_COUNTS) * np.log(np.arange(SMALL_COUNTS).clip(1))
_BOUND_LEVEL = 0.05
_LEAST_SIGNAL = 3.84
"""With less, the tolerance is within the noise, and only a fluke could put the bound below it."""


def finding_of(test: IndependenceTest, a: int, b: int, given: Sequence[int]) -> Finding:
    """The answer to one question, from a test's answers to many."""
    (log_p,), (independent,) = test.findings(np.array([[a, b, *given]], np.intp))
    p_value = 1.0 if math.isnan(log_p) else math.exp(log_p)
    if p_value < test.level:
        return Finding(p_value, "dependent")
    return Finding(p_value, "independent" if independent else "unsure")


def of_counts(
    counts: Integers, starts: Integers, sizes: Integers, questions: Questions, *, pearson: bool
) -> Floats:
    """G², or Pearson's χ², where variable v has `sizes[v]` states.

    Question i's table begins at `counts[starts[i]]` and has its variables for axes, the lowest
    first, so that one table can serve several. Each combination of the variables given adds
    degrees of freedom only for the states that occur in it.
    """
    given = [np.ascontiguousarray(own, np.int64) for own in (counts, starts, sizes, questions)]
    out, margins = np.zeros((len(questions), 3)), np.empty(2 * sizes.max(initial=0), np.int64)
    fill_from_counts(*given, *questions.shape, int(pearson), _ENTROPIES, margins, out)
    return out


def of_covariance(matrix: Floats, rows: int, questions: Questions) -> Floats:
    """The square of Fisher's z, from the covariance of standardised variables."""
    asked, out = np.ascontiguousarray(questions, np.int64), np.zeros((len(questions), 3))
    own, space = np.ascontiguousarray(matrix, np.float64), np.empty(asked.shape[1] ** 2)
    fill_from_covariance(own, len(own), rows, asked, *asked.shape, space, out)
    return out


def of_partial_correlations(rows: Floats, left: Floats, used: Floats) -> Floats:
    """The square of Fisher's z, from two regressions as `of_regressions` takes them."""
    spare = rows - used[:, 0] - 2
    able = (spare > 0) & (used[:, 1] > used[:, 0]) & (left[:, 0] > DETERMINED)
    z = np.arcsinh(np.sqrt(np.maximum(left[:, 0] - left[:, 1], 0) / np.maximum(left[:, 1], RIDGE)))
    return np.where(able[:, None], np.column_stack([spare * z * z, np.ones_like(z), rows]), 0.0)


def of_regressions(rows: Floats, left: Floats, used: Floats) -> Floats:
    """The likelihood ratio of two nested regressions, with Bartlett's correction.

    Column 0 of `left` and `used` is the smaller one's mean squared residual and parameters.
    """
    added = used[:, 1] - used[:, 0]
    able = (added > 0) & (rows > used[:, 1] + 1) & (left[:, 0] > DETERMINED)
    ratio = np.log(np.maximum(left[:, 0], RIDGE) / np.maximum(left[:, 1], RIDGE))
    value = (rows - used[:, 0] - added / 2 - 1) * np.maximum(ratio, 0.0)
    return np.where(able[:, None], np.column_stack([value, added, rows]), 0.0)


def log_p_values(statistics: Floats) -> Floats:
    """The logs of the p-values, which keep their order where the p-values would all round to 0."""
    own, log_p = np.ascontiguousarray(statistics, np.float64), np.empty(len(statistics))
    fill_log_p_values(own, *own.shape, log_p)
    return log_p


def is_weaker(statistics: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Whether the upper 95% bound on the effect size (Cohen's w) lies below `tolerance`."""
    from scipy.special import chndtr

    value, freedom, rows = statistics.T
    chance = chndtr(value, np.maximum(freedom, 1), rows * tolerance**2)
    weaker: NDArray[np.bool_] = (chance < _BOUND_LEVEL) & (rows * tolerance**2 > _LEAST_SIGNAL)
    return weaker
