"""Ways to spare a slow test the questions whose answer is plain.

Most questions of a search are about real edges, which are dependent whatever is given.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.stats.curves import centred_ranks, polynomials, standardised
from docause.stats.independence.chi_squared import BEYOND_DOUBT, Questions, Statistic, log_p_values
from docause.stats.independence.designs import DesignMatrix, indicators
from docause.stats.protocols import IndependenceTest
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Table

_FEWEST_SAMPLED = 500
_SAMPLED_ONE_IN = 4
_TERMS = 5
"""Of each column in the additive model."""
_ADDITIVE_CELLS = 1 << 21
_GUIDE_ROWS = 10_000
_MOST_GUIDED = 1000
"""Columns. Their products then take 200 MB."""
_RIDGE = 1e-6
_MOST_REMEMBERED = 100_000

Guide = Callable[[Questions], Floats]
"""A quick and rough measure of each question's dependence, which says what to try first."""


def guide_of(test: IndependenceTest) -> Guide | None:
    """A slow test has one."""
    return getattr(test, "guide", None)


def in_standard_form(questions: Questions) -> Questions:
    """With a before b and the given variables in order, so that the same questions are equal."""
    return np.hstack([np.sort(questions[:, :2]), np.sort(questions[:, 2:])])


def sample_first(build: Callable[[Table], Statistic], table: Table) -> Statistic:
    """A dependence that is beyond doubt in a sample is not tested on all the rows."""
    whole, size = build(table), len(table) // _SAMPLED_ONE_IN
    if size < _FEWEST_SAMPLED:
        return whole
    sample = cache(lambda: sample_first(build, sampled(table, size)))

    def statistic(questions: Questions) -> Floats:
        if questions.shape[1] == 2:
            return whole(questions)
        out = sample()(questions)
        unsettled = log_p_values(out) > BEYOND_DOUBT
        out[:, 0] += (_SAMPLED_ONE_IN - 1) * (out[:, 0] - out[:, 1])
        out[:, 2] *= _SAMPLED_ONE_IN
        out[unsettled] = whole(questions[unsettled])
        return out

    return statistic


def remembered(slow: Statistic) -> Statistic:
    """Votes and later rounds ask again what a search has asked."""
    known: dict[tuple[int, ...], Floats] = {}

    def statistic(questions: Questions) -> Floats:
        keys = list(map(tuple, in_standard_form(questions).tolist()))
        answers = known if len(known) < _MOST_REMEMBERED else {}
        if new := [key for key in dict.fromkeys(keys) if key not in answers]:
            answers.update(zip(new, slow(np.array(new, np.intp)), strict=True))
        return np.array([answers[key] for key in keys]).reshape(-1, 3)

    return statistic


def additive_guide(table: Table) -> Guide | None:
    """The dependence that an additive model leaves, which takes no pass over the rows."""
    products = cache(partial(_additive_products, table))
    numbers = np.array([not isinstance(column, Categorical) for column in table.columns], np.bool_)

    def guide(questions: Questions) -> Floats:
        places = _TERMS * questions[:, ::-1, None] + np.arange(_TERMS)
        zeros = -1 - np.arange(2 * _TERMS - 2).reshape(2, -1)  # as a or b, a number is its line
        np.copyto(places[:, -2:, 1:], zeros, where=numbers[questions[:, 1::-1, None]])
        return _dependence_left(products(), places.reshape(len(places), -1))

    return guide if len(numbers) <= _MOST_GUIDED else None


def _additive_products(table: Table) -> Floats:
    """The mean products, within regimes, of each column's curves or commonest states.

    Two columns of zeros come last.
    """
    count = len(table.columns)
    rows = sampled(table, min(_ADDITIVE_CELLS // (_TERMS * count) + _FEWEST_SAMPLED, _GUIDE_ROWS))
    terms = np.zeros((count + 2, _TERMS, len(rows)))
    for own, column in zip(terms, rows.columns, strict=False):
        if isinstance(column, Categorical):
            flags = indicators(column.codes + 1, _TERMS)
            own[: len(flags)] = flags
        else:
            own[0] = np.nan_to_num(standardised(column.values))
            own[1:] = polynomials(centred_ranks(column.values) * ~column.missing, _TERMS - 1)
    regimes = DesignMatrix(np.empty((0, len(rows))), rows.regime_codes.astype(np.intp))
    centred = regimes.residuals(terms.reshape(-1, len(rows))) / np.sqrt(len(rows))
    products: Floats = centred @ centred.T
    products.flat[:: len(products) + 1] += _RIDGE
    return products


@one_blas_thread()
def _dependence_left(products: Floats, places: Questions) -> Floats:
    """Twice the information that the last two columns' terms share, were all jointly Gaussian."""
    parts = []
    for own in np.array_split(places, places.size * places.shape[1] // _ADDITIVE_CELLS + 1):
        last = np.linalg.cholesky(products[own[:, :, None], own[:, None]])[:, -_TERMS:]
        with_other, without = last[:, :, -_TERMS:], last[:, :, -2 * _TERMS :]
        sizes = [np.linalg.slogdet(left @ left.mT)[1] for left in (without, with_other)]
        parts.append(sizes[0] - sizes[1])
    return np.concatenate(parts).round(6)
