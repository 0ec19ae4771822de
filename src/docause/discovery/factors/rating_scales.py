"""The order of a questionnaire's answers that are given in words, in any language.

It is found by optimal scaling (Guttman 1941): the scores for the answers under which the items
correlate the most, whatever the signs.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from docause.stats.subsampling import sampled
from docause.tables.states import are_numbers
from docause.tables.table import MISSING, Categorical, Table

_POINTS = range(4, 12)
_MOST_ROWS, _MOST_ITEMS = 2000, 100
_LEAD = 1.4
"""Of the best scoring over the next, which on a true scale sets its ends against its middle."""


def with_rating_scales(table: Table, fewest: int) -> Table:
    """With ranks for the words, where the `fewest` columns or more have the same few answers."""
    worded = [c for c in table.columns if isinstance(c, Categorical) and not are_numbers(c.states)]
    ranked = {}
    for states, count in Counter(column.states for column in worded).items():
        if count >= fewest and len(states) in _POINTS:
            items = [column for column in worded if set(column.states) <= set(states)]
            full = [column.name for column in items if column.states == states][:_MOST_ITEMS]
            ranks = _ranks(sampled(table.select(full), _MOST_ROWS), len(states))
            for column in items if ranks else ():
                codes = [*(ranks[states.index(state)] for state in column.states), MISSING]
                labels = tuple(map(str, range(len(states))))
                ranked[column.name] = Categorical(
                    column.name, labels, np.array(codes, np.int16)[column.codes]
                )
    if not ranked:
        return table
    return replace(table, columns=tuple(ranked.get(c.name, c) for c in table.columns))


def _ranks(items: Table, points: int) -> list[int]:
    """Empty, unless one scoring of the answers stands out from all others."""
    codes = np.array([column.codes for column in items.columns if isinstance(column, Categorical)])
    flags = 1.0 * (codes[:, None] == np.arange(points)[:, None])
    answered = flags.sum(axis=1, keepdims=True)
    shares = flags.sum(axis=2, keepdims=True) / answered.sum(axis=2, keepdims=True).clip(1)
    spreads = np.sqrt(shares.mean(axis=0)).clip(1e-3)
    flat = ((flags - shares * answered) / spreads).reshape(-1, len(items))
    across = flat @ flat.T * (1 - np.kron(np.eye(len(codes)), np.ones((points, points))))
    by_answer = across.reshape(len(codes), points, -1).swapaxes(0, 1).reshape(points, -1)
    sizes, axes = np.linalg.eigh(by_answer @ by_answer.T)
    if sizes[-1] < _LEAD * sizes[-2]:
        return []
    scores = axes[:, -1] / spreads[:, 0]
    return list((scores * np.sign(scores[0])).round(6).argsort(kind="stable").argsort())
