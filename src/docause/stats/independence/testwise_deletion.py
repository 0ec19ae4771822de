"""Test-wise deletion (Strobl, Visweswaran and Spirtes 2018), with a guard.

Giving a column with many missing values throws rows away, and a real dependence can vanish with
them. Such a test would delete the edge although the column explains nothing.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.independence.chi_squared import Questions, Statistic, log_p_values
from docause.tables.table import Categorical, Column, Continuous, Table


def with_testwise_deletion(
    build: Callable[[Table], Statistic], table: Table, level: float
) -> Statistic:
    """The statistic, left out where losing a given column's rows is enough to hide a dependence.

    That is told by asking again with the column replaced by a constant that lacks the same rows.
    """
    incomplete = np.array([column.missing.any() for column in table.columns], bool)
    if not incomplete.any():
        return build(table)
    prefix = max(table.names, key=len)
    constants = [
        _constant(table.columns[place], f"{prefix} {place}") for place in np.flatnonzero(incomplete)
    ]
    plain = build(replace(table, columns=(*table.columns, *constants)))
    constant_of = len(incomplete) + np.cumsum(incomplete) - 1

    def shows_nothing(statistics: Floats) -> NDArray[np.bool_]:
        return log_p_values(statistics) >= math.log(level)

    def statistic(questions: Questions) -> Floats:
        out = plain(questions)
        apart = shows_nothing(out) & (out[:, 1] > 0)
        for place in range(2, questions.shape[1]):
            doubted = np.flatnonzero(apart & incomplete[questions[:, place]])
            fewer_rows = questions[doubted]
            fewer_rows[:, place] = constant_of[fewer_rows[:, place]]
            doubted = doubted[shows_nothing(plain(fewer_rows))]
            out[doubted[~shows_nothing(plain(np.delete(questions[doubted], place, axis=1)))]] = 0
        return out

    return statistic


def _constant(column: Column, name: str) -> Column:
    if isinstance(column, Continuous):
        return Continuous(name, column.values * 0.0)
    return Categorical(name, ("seen",), np.minimum(column.codes, 0))
