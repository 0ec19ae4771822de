"""Chi-squared statistics of independence, from count tables or covariances that come from anywhere.

Statistics are arrays with a row for each question: the value, its degrees of freedom, and the
number of rows behind it. All three add up over separate groups of rows, such as experiments or
sites. With no degrees of freedom, the rows say nothing.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.native import Entry, Floats, Integers, ahead, routine
from docause.stats.protocols import Finding, IndependenceTest

Questions = NDArray[np.intp]
"""Each row is a, b, and then the variables given."""

Statistic = Callable[[Questions], Floats]

RIDGE = 1e-10
DETERMINED = 1e-8
"""A standardised variable with less variance left than this is a function of those given."""

BEYOND_DOUBT = -15.0
"""A log p-value that more rows won't bring back to any level."""

_SMALL = 2048
_ENTROPIES = np.arange(_SMALL) * np.log(np.arange(_SMALL).clip(1))
_FAR = 600.0
"""Beyond this half of a statistic, its exponential nears the end of what a float holds."""
_NEGLIGIBLE = 1e-14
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
    _of_counts(*given, *questions.shape, int(pearson), _ENTROPIES, margins, out)
    return out


def of_covariance(matrix: Floats, rows: int, questions: Questions) -> Floats:
    """The square of Fisher's z, from the covariance of standardised variables."""
    asked, out = np.ascontiguousarray(questions, np.int64), np.zeros((len(questions), 3))
    own, space = np.ascontiguousarray(matrix, np.float64), np.empty(asked.shape[1] ** 2)
    _of_covariance(own, len(own), rows, asked, *asked.shape, space, out)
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
    _log_p_values(own, *own.shape, log_p)
    return log_p


def is_weaker(statistics: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Whether the upper 95% bound on the effect size (Cohen's w) lies below `tolerance`."""
    from scipy.special import chndtr

    value, freedom, rows = statistics.T
    chance = chndtr(value, np.maximum(freedom, 1), rows * tolerance**2)
    weaker: NDArray[np.bool_] = (chance < _BOUND_LEVEL) & (rows * tolerance**2 > _LEAST_SIGNAL)
    return weaker


@routine
def _entropy(small: Floats, count: int) -> float:
    return small[count] if count < _SMALL else count * math.log(count)


@Entry
def _of_counts(
    counts: Integers,
    starts: Integers,
    sizes: Integers,
    questions: Integers,
    count: int,
    axes: int,
    pearson: int,
    small: Floats,
    margins: Integers,
    out: Floats,
) -> float:
    cells = 0.0
    for question in range(count):
        asked, own = ahead(questions, question * axes), ahead(out, 3 * question)
        first, second = min(asked[0], asked[1]), max(asked[0], asked[1])
        before = between = after = 1
        for axis in range(2, axes):
            before *= sizes[asked[axis]] if asked[axis] < first else 1
            between *= sizes[asked[axis]] if first < asked[axis] < second else 1
            after *= sizes[asked[axis]] if second < asked[axis] else 1
        height, width = sizes[first], sizes[second]
        down, table = between * width * after, ahead(counts, starts[question])
        if not question or starts[question] != starts[question - 1]:
            cells = 0.0
            for cell in range(before * height * down):
                cells += _entropy(small, table[cell])
        own[0] = 0.0 if pearson else 2 * cells
        for outer in range(before):
            for middle in range(between):
                corner = outer * height * down + middle * width * after
                for inner in range(corner, corner + after):
                    face = ahead(table, inner)
                    _add_face(face, height, width, down, after, pearson, small, margins, own)
        own[0] = max(own[0], 0.0) if own[1] else 0.0
    return 0.0


@routine
def _add_face(
    face: Integers,
    height: int,
    width: int,
    down: int,
    along: int,
    pearson: int,
    small: Floats,
    columns: Integers,
    out: Floats,
) -> None:
    """Add the statistic of one two-way table, whose cells lie `down` and `along` apart.

    G² lacks the terms of the cells themselves, which are the same for all questions about a table.
    """
    lines, total, seen_lines, seen_columns, half = ahead(columns, width), 0, 0, 0, 0.0
    for a in range(height):
        line = 0
        for b in range(width):
            count = face[a * down + b * along]
            line += count
            columns[b] = columns[b] + count if a else count
        lines[a] = line
        total += line
        seen_lines += line > 0
        half -= _entropy(small, line)
    if not total:
        return
    for b in range(width):
        seen_columns += columns[b] > 0
        half -= _entropy(small, columns[b])
    out[2] += total
    out[1] += (seen_lines - 1) * (seen_columns - 1)
    out[0] += -total if pearson else 2 * (half + _entropy(small, total))
    for a in range(height if pearson else 0):
        for b in range(width):
            seen = float(face[a * down + b * along])
            out[0] += seen * seen * total / max(lines[a] * float(columns[b]), 1.0)


@Entry
def _of_covariance(
    matrix: Floats,
    width: int,
    rows: int,
    questions: Integers,
    count: int,
    size: int,
    left: Floats,
    out: Floats,
) -> float:
    """Take the given variables out of `left` from the last one on, which leaves a and b."""
    for question in range(count if rows > size + 1 else 0):
        asked, own = ahead(questions, question * size), ahead(out, 3 * question)
        for i in range(size):
            for j in range(i + 1):
                left[i * size + j] = matrix[asked[i] * width + asked[j]]
        for given in range(size - 1, 1, -1):
            line = ahead(left, given * size)
            inverse = 1 / (max(line[given], 0.0) + RIDGE)
            for i in range(given):
                for j in range(i + 1):
                    left[i * size + j] -= line[i] * line[j] * inverse
        if min(left[0], left[size + 1]) > DETERMINED:
            r = abs(left[size]) / math.sqrt((left[0] + RIDGE) * (left[size + 1] + RIDGE))
            z = 0.5 * math.log((1 + r) / max(1 - r, RIDGE))
            own[0], own[1], own[2] = (rows - size - 1) * z * z, 1, rows
    return 0.0


@Entry
def _log_p_values(statistics: Floats, count: int, width: int, out: Floats) -> float:
    """The upper incomplete gamma function, by its series below the mean, and above it by its
    finite sum, which whole degrees of freedom allow (Abramowitz and Stegun 6.5.29 and 26.4)."""
    for question in range(count):
        half = max(statistics[question * width], 0.0) / 2
        shape = max(statistics[question * width + 1], 1.0) / 2
        if shape == 0.5 and half < _FAR:
            out[question] = math.log(math.erfc(math.sqrt(half)))
            continue
        front = (shape - 1) * math.log(half + 1e-300) - half - math.lgamma(shape)
        term = total = 1.0
        if half < shape:
            top = shape
            while term > _NEGLIGIBLE * total:
                top += 1
                term *= half / top
                total += term
            out[question] = math.log1p(-math.exp(front) * total * half / shape)
            continue
        while shape > (1 if half < _FAR else -3) and abs(term) > _NEGLIGIBLE * total:
            shape -= 1
            term *= shape / half
            total += term
        if shape == 0.5:  # the last term stands for the tail with one degree of freedom
            tail = math.sqrt(math.pi * half) * math.exp(half) * math.erfc(math.sqrt(half))
            total += term * (tail - 1 if half < _FAR else 0.0)
        out[question] = front + math.log(total)
    return 0.0
