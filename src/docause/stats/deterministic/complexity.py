"""The complexity criterion (Lemeire et al. 2007) in a form that doesn't depend on units."""

import math
from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Codes
from docause.stats.deterministic.function import OPERATION, own_and_set_rows
from docause.tables.codes import cells_of
from docause.tables.table import Categorical, Table

_MOST_ROWS = 20_000
_MOST_INPUTS = 20
"""Among more, the smaller set is the simpler."""
_BINS = 5


def code_lengths(table: Table, target: str, choices: Sequence[Sequence[str]]) -> list[float]:
    """The bits that describe the target from each set of inputs, on the rows that hold them all.

    They are those of the residuals, log2(rows) / 2 for each parameter, and 8 for each variable and
    operation. Only differences mean anything.
    """
    inputs = sorted({name for choice in choices for name in choice})
    rows = np.flatnonzero(own_and_set_rows(table, target, inputs)[0])
    if len(rows) < 3 or len(inputs) > _MOST_INPUTS:
        return [OPERATION * len(choice) for choice in choices]
    own = Table.of(table.select([target, *inputs]).take(rows).columns)
    places = [[own.names.index(name) for name in choice] for choice in choices]
    if isinstance(own.columns[0], Categorical):
        return _of_tables(own, places)
    from docause.stats.deterministic.terms import CURVE, TermScore

    if len(own) > _MOST_ROWS:
        own = own.take(np.argsort(own.columns[0], kind="stable")[:: len(own) // _MOST_ROWS + 1])
    score = TermScore(own, edge_penalty=CURVE)
    return [-score.family(0, choice) / math.log(2) for choice in places]


def tell_the_same(codes: Codes) -> bool:
    """Whether the first of three columns depends on each of the others, and no more on both."""
    codes = codes[:, (codes >= 0).all(axis=0)]
    if not codes.size:
        return False
    (none, _), *singles, (both, many) = (_table_fit(codes, own) for own in ([], [1], [2], [1, 2]))
    return all(
        fit - both < many - few + 4 * math.sqrt(many - few + 1) < (none - fit) / 4
        for fit, few in singles
    )


def _of_tables(table: Table, choices: Sequence[Sequence[int]]) -> list[float]:
    from docause.stats.curves import binned

    codes = np.array([c.codes for c in binned(table, _BINS).columns if isinstance(c, Categorical)])
    fits = ((len(choice), *_table_fit(codes, choice)) for choice in choices)
    price = math.log2(len(table)) / 2
    return [round(fit + price * many + OPERATION * size, 3) for size, fit, many in fits]


def _table_fit(codes: Codes, inputs: Sequence[int]) -> tuple[float, int]:
    """The bits of the first column given a table over some others, and that table's parameters."""
    counts = (np.bincount(cells_of(codes[own])) for own in ([*inputs], [0, *inputs], [0]))
    cells, joint, states = (own[own > 0] for own in counts)
    return float(cells @ np.log2(cells) - joint @ np.log2(joint)), len(cells) * (len(states) - 1)
