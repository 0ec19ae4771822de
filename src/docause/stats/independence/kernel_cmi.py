"""Conditional mutual information from kernel density estimates, as Lemeire et al. (2007) test it.

The paper gives no bandwidth and no threshold. Here the bandwidth is Scott's, on ranks, and the
estimate is compared with what it becomes when one variable is shuffled among similar rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.stats.curves import centred_ranks
from docause.stats.independence.chi_squared import Questions, Statistic
from docause.tables.table import Categorical, Table

MOST_ROWS = 400
"""A test takes time with the square of its rows, so it uses no more than these."""

_FEWEST_ROWS = 20
_SHUFFLES = 24
_FREEDOM = 3
"""The shuffled estimates are taken to be as skewed as a chi-squared with this freedom."""


def kernel_density(table: Table) -> Statistic:
    """The estimate's distance from its shuffled values, on the scale of a chi-squared."""

    def statistic(questions: Questions) -> Floats:
        return np.array([_tested(table, question) for question in questions.tolist()])

    return statistic


def _tested(table: Table, question: Sequence[int]) -> Sequence[float]:
    columns = [table.columns[one] for one in (*sorted(question[:2]), *sorted(question[2:]))]
    states = [isinstance(column, Categorical) for column in columns]
    values = np.array([c.cells for c in columns], float)
    values = values[:, ~np.any([column.missing for column in columns], axis=0)]
    generator = np.random.default_rng(0)
    values = values[:, np.lexsort(values)[generator.permutation(values.shape[1])[:MOST_ROWS]]]
    if (rows := values.shape[1]) < _FEWEST_ROWS:
        return 0, 0, 0
    width = rows ** (-1 / (states.count(False) + 4)) / math.sqrt(3)
    apart = [_distances(own, width, state) for own, state in zip(values, states, strict=True)]
    between: Floats = sum(apart[2:], 0 * apart[0])
    a, b, given = (np.exp(-own / 2) for own in (*apart[:2], between))
    with_b = given * b

    def information(own: Floats) -> float:
        """The terms of the estimate that a shuffle of a can change."""
        return float(np.log((own * with_b).sum(axis=1) / (own * given).sum(axis=1)).mean())

    shuffles = (_shuffle(between, generator) for _ in range(_SHUFFLES))
    chance = np.array([information(a[order][:, order]) for order in shuffles])
    if chance.std() < 1e-6:
        return 0, 0, 0
    distance = (information(a) - chance.mean()) / chance.std(ddof=1)
    return max(_FREEDOM + distance * math.sqrt(2 * _FREEDOM), 0.0), _FREEDOM, rows


def _distances(values: Floats, width: float, categorical: bool) -> Floats:
    """Squared, in bandwidths. Different states are too far apart to count."""
    if categorical:
        return np.asarray(60 * (values != values[:, None]), np.float32)
    scaled = centred_ranks(values) / width
    return np.asarray((scaled - scaled[:, None]) ** 2, np.float32)


def _shuffle(distances: Floats, generator: np.random.Generator) -> list[int]:
    """Each row in turn changes places with the nearest that hasn't yet, ties broken by chance."""
    turns = generator.permutation(len(distances))
    near, order = distances[turns][:, turns], list(range(len(turns)))
    gone = np.zeros(len(turns), np.float32)
    for place, row in enumerate(turns.tolist()):
        if not gone[place]:
            gone[place] = np.inf
            other = int((near[place] + gone).argmin())
            if near[place, other] + gone[other] < 30:
                gone[other], order[row], order[turns[other]] = np.inf, int(turns[other]), row
    return order
