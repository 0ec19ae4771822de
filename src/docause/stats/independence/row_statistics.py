"""The statistics of independence for each kind of table, from rows that share one regime.

Every test uses the rows that are complete for its own variables.
"""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.native.chi_squared import DETERMINED
from docause.stats.curves import binned
from docause.stats.independence import chi_squared
from docause.stats.independence.chi_squared import Questions, Statistic
from docause.stats.independence.counted import categorical
from docause.stats.independence.designs import Columns, DesignMatrix
from docause.stats.independence.nonlinear import of_residuals
from docause.stats.independence.shortcuts import sample_first
from docause.stats.moments import Moments
from docause.stats.scores.conditional_gaussian import MixedScore
from docause.stats.shapes import straightened
from docause.stats.subsampling import sampled
from docause.tables.table import Continuous, Table

MOST_CURVED_ROWS = 10_000
"""An effect that only more rows would show is no larger than the error of the fitted curves."""
_SHOWN = math.log(0.1)


def gaussian(table: Table) -> Statistic:
    """Fisher's z."""
    incomplete = np.array([column.missing.any() for column in table.columns], bool)
    _, whole = Moments(table).covariance(np.flatnonzero(~incomplete).tolist())
    if not incomplete.any():
        return partial(chi_squared.of_covariance, whole, len(table))
    model, places = MixedScore(table), np.cumsum(~incomplete) - 1

    def on_all_rows(questions: Questions) -> Floats:
        return chi_squared.of_covariance(whole, len(table), places[questions])

    def on_complete_rows(questions: Questions) -> Floats:
        return chi_squared.of_partial_correlations(*model.regressions(questions))

    return lambda asked: _routed(
        asked, incomplete[asked].any(axis=1), [on_all_rows, on_complete_rows]
    )


def mixed(table: Table) -> Statistic:
    """The conditional-Gaussian likelihood ratio, if a or b is continuous.

    Between two categories that ratio is biased by any continuous variable given, since a mixture
    of Gaussians is not one. There those are cut into bins. Bins leave some dependence of their own,
    so where they show one, regressions on a curve of their weighted sum decide.
    """
    model, continuous = MixedScore(table), _continuous(table)

    def regression(questions: Questions) -> Floats:
        swapped = np.hstack([questions[:, 1::-1], questions[:, 2:]])
        ordered = np.where(continuous[questions[:, :1]], questions, swapped)
        return chi_squared.of_regressions(*model.regressions(ordered))

    @cache
    def in_bins(numbers: int) -> Statistic:
        bins = min(len(table) ** 0.4, (len(table) / 20) ** (1 / numbers)) if numbers else 1
        return categorical(binned(table, max(round(bins), 3)), pearson=numbers > 0)

    curved = cache(partial(sample_first, partial(of_residuals, sums_only=True), table))

    def between_categories(numbers: int, questions: Questions) -> Floats:
        out = in_bins(numbers)(questions)
        if numbers and (shown := (chi_squared.log_p_values(out) < _SHOWN) | (out[:, 1] == 0)).any():
            out[shown] = curved()(questions[shown])
        return out

    def statistic(questions: Questions) -> Floats:
        numbers = continuous[questions]
        routes = np.where(numbers[:, :2].any(axis=1), 0, 1 + np.minimum(numbers.sum(axis=1), 4))
        binning = [partial(between_categories, count) for count in range(5)]
        return _routed(questions, routes, [regression, *binning])

    return statistic


def nonlinear(table: Table) -> Statistic:
    """The test that sees curves. Among categories alone, G²."""
    continuous, counted = _continuous(table), categorical(binned(table, 1))
    rows = sampled(table, MOST_CURVED_ROWS) if len(table) > MOST_CURVED_ROWS else table
    curved = sample_first(of_residuals, straightened(rows))
    return lambda asked: _routed(asked, continuous[asked].any(axis=1), [counted, curved])


def with_slopes(table: Table, plain: Statistic, *, curved: bool = False) -> Statistic:
    """`plain`, but a continuous b also depends on the last column if that changes slope or spread.

    These are Chow's and Levene's tests. An experiment can leave every mean as it was.
    """
    columns, continuous, switch = Columns(table), _continuous(table), len(table.columns) - 1

    def compared(_: int, y: int, *given: int) -> Floats:
        rows = columns.complete_rows([y, *given])
        inside = columns.codes[switch][rows] > 0
        if not 0 < (count := int(inside.sum())) < len(rows):
            return np.zeros(3)
        rows = np.concatenate([rows[inside], rows[~inside]])
        cells, values = columns.cells(given, rows), columns.lines([y], rows)
        terms = columns.curves(given, rows, cells) if curved else columns.lines(given, rows)

        def fitted(own: slice) -> tuple[Floats, int]:
            design = DesignMatrix(terms[:, own], cells[own])
            return design.residuals(values[:, own])[0], design.parameters

        (one, first), (other, second) = fitted(slice(count)), fitted(slice(count, None))
        pooled, few = fitted(slice(None))
        left = np.array([[pooled @ pooled, one @ one + other @ other]]) / len(rows)
        used = np.array([[few, first + second]])
        total: Floats = chi_squared.of_regressions(np.array([len(rows)]), left, used)[0]
        if total[1] and len(one) > 5 * first and len(other) > 5 * second:
            total[:2] += _levene(one, first, other, second), 1
        return total

    @one_blas_thread()
    def slopes(questions: Questions) -> Floats:
        return np.array([compared(*question) for question in questions.tolist()])

    def statistic(questions: Questions) -> Floats:
        sloped = (questions[:, 0] == switch) & continuous[questions[:, 1]]
        return _routed(questions, sloped, [plain, slopes])

    return statistic


def _levene(one: Floats, first: int, other: Floats, second: int) -> float:
    """Whether two fits with so many parameters leave residuals of different size."""
    sizes = [
        abs(own) / np.sqrt(1 - used / len(own)) for own, used in ((one, first), (other, second))
    ]
    variance = np.concatenate(sizes).var() * (1 / len(one) + 1 / len(other))
    return float((sizes[0].mean() - sizes[1].mean()) ** 2 / (variance + DETERMINED))


def _routed(questions: Questions, routes: ArrayLike, handlers: Sequence[Statistic]) -> Floats:
    """Each question's statistic, from the handler that `routes` names for it."""
    out = np.zeros((len(questions), 3))
    for route, handler in enumerate(handlers):
        if (chosen := np.equal(routes, route)).any():
            out[chosen] = handler(questions[chosen])
    return out


def _continuous(table: Table) -> NDArray[np.bool_]:
    return np.array([isinstance(column, Continuous) for column in table.columns], bool)
