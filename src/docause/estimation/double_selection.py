"""Covariates chosen for the effect's sake: double selection (Belloni, Chernozhukov, Hansen 2014).

A learned graph lacks its weak edges, and many weak confounders add up. So every column that comes
before the causes is adjusted for while the rows can afford it. Past that, those are kept that
predict a cause or the outcome.
"""

from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.estimation.positivity import LEAST_UNEXPLAINED
from docause.stats.regression.bases import Mask
from docause.stats.regression.forward_selection import select_columns
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column, Continuous

_ROWS_FOR_EACH_INPUT = 5
"""So many inputs raise an estimate's variance by a quarter, which is less than a bias may cost."""

_ROWS_IN_A_TRIAL = 30
"""There an input removes no bias, so it is only taken unseen if it costs next to nothing."""

_MOST_INPUTS = 120
"""A regression's time grows with the square of this."""

_PLAINLY = 6.0
"""With a squared t statistic so much larger, noise passes in about one table in 200."""


def selected_covariates(
    offered: Sequence[Column],
    required: Sequence[Column],
    causes: Sequence[Column],
    outcomes: Sequence[Column],
    rows: Mask,
    *,
    randomised: bool = False,
) -> list[Column]:
    """What to adjust for beside the required columns. It has no missing cells among the rows."""
    candidates = [part for column in offered for part in _with_indicator(column, rows)]
    given = _matrix(required, rows)
    price = _ROWS_IN_A_TRIAL if randomised else _ROWS_FOR_EACH_INPUT
    room = min(int(rows.sum()) // price, _MOST_INPUTS) - given.shape[1]
    if candidates and sum(len(_levels(column, rows)) for column in candidates) > room:
        targets = [_matrix([column], rows)[:, 1:] for column in (*causes, *outcomes)]
        candidates = _predictive(candidates, given, np.hstack(targets), rows)
    return _leaving_variation(candidates, given, _matrix(causes, rows)[:, 1:], rows)


def outcome_predictors(
    candidates: Sequence[Column],
    required: Sequence[Column],
    arms: Floats,
    outcome: Floats,
    rows: Mask,
) -> list[Column]:
    """The candidates that plainly predict the outcome, beside the required columns and the arms."""
    given = np.hstack([_matrix(required, rows), arms])
    return _predictive(list(candidates), given, (outcome - outcome.mean())[:, None], rows, _PLAINLY)


def is_too_fine(column: Column) -> bool:
    """Whether it has more states than its rows can afford terms, as names and titles do."""
    states = len(column.states) if isinstance(column, Categorical) else 1
    return states > max(len(column) // _ROWS_FOR_EACH_INPUT, _MOST_INPUTS)


def restates(column: Column, cause: Column) -> bool:
    """Whether a column is the cause over again, such as its bands or its value in other units.

    Holding that fixed would leave the cause no room to change.
    """
    own, within, levels = _by_cause(column, cause)
    if len(own) < 3 or np.ptp(own) == 0:
        return False
    steps, states = np.diff(levels), len(np.unique(own))
    if isinstance(column, Continuous):
        return bool(within @ within + steps @ steps < 2 * LEAST_UNEXPLAINED * len(own) * own.var())
    in_runs = np.count_nonzero(steps) < 2 * states <= len(own) / _ROWS_FOR_EACH_INPUT
    return bool(not within.any() and (in_runs or len(levels) == states))


def is_rescaled(column: Column, cause: Column) -> bool:
    """Whether a number is a straight line in the cause."""
    if not isinstance(column, Continuous):
        return False
    rows = ~column.missing & ~cause.missing
    ties = np.min(np.abs(np.corrcoef([_numbers(one)[rows] for one in (column, cause)])))
    return bool(1 - ties**2 < LEAST_UNEXPLAINED)


def nests(column: Column, cause: Column) -> bool:
    """Whether a column groups the cause's states, as districts do schools.

    No regression on the cause can then show whether that confounds it.
    """
    if not isinstance(cause, Categorical):
        return False
    own, within, levels = _by_cause(column, cause)
    return bool(len(levels) < len(own) / 2 and not within.any() and np.ptp(own))


def _by_cause(column: Column, cause: Column) -> tuple[Floats, Floats, Floats]:
    """The column where both are known, what the cause leaves of it, and its value at each cause."""
    rows = ~column.missing & ~cause.missing
    own, its = (_numbers(one)[rows] for one in (column, cause))
    _, firsts, groups = np.unique(its, return_index=True, return_inverse=True)
    return own, own - own[firsts][groups], own[firsts]


def _numbers(column: Column) -> Floats:
    """Codes, or values in a unit in which no square overflows or vanishes."""
    if isinstance(column, Categorical):
        return column.codes.astype(np.float64)
    _, power = np.frexp(np.fmax.reduce(np.abs(column.values), initial=0))
    return np.asarray(np.ldexp(column.values, -power))


def _with_indicator(column: Column, rows: Mask) -> list[Column]:
    """The missing indicator method, which loses no row: a missing cell is a state of its own."""
    missing = column.missing
    if not (seen := rows & ~missing).any():
        return []
    if isinstance(column, Categorical):
        codes = np.where(missing, len(column.states), column.codes).astype(np.int16)
        parts: list[Column] = [Categorical(column.name, (*column.states, ""), codes)]
    else:
        values = column.values
        filled = Continuous(column.name, np.where(missing, values[seen].mean(), values))
        parts = [filled, Categorical(column.name, ("", "missing"), missing.astype(np.int16))]
    return [part for part in parts if np.ptp(_numbers(part)[rows])]


def _levels(column: Column, rows: Mask) -> list[int]:
    """One for each input: the states that occur but for the commonest, or -1 for a number."""
    if isinstance(column, Continuous):
        return [-1]
    counts = np.bincount(column.codes[rows], minlength=1)
    return [int(code) for code in np.flatnonzero(counts) if code != counts.argmax()]


def _matrix(columns: Sequence[Column], rows: Mask) -> Floats:
    """Ones, then each input, centred."""
    inputs = [
        own if level < 0 else own == level
        for column in columns
        for own in [_numbers(column)[rows]]
        for level in _levels(column, rows)
    ]
    return np.transpose([np.ones(int(rows.sum())), *(own - own.mean() for own in inputs)])


def _net(matrix: Floats, given: Floats) -> Floats:
    """What least squares on the given inputs leaves of each column."""
    return WeightedLeastSquares(given, matrix).residuals


def _predictive(
    candidates: list[Column], given: Floats, targets: Floats, rows: Mask, more: float = 0
) -> list[Column]:
    """The columns with an input that predicts some target. Other states are merged into one."""
    inputs = [(at, level) for at, one in enumerate(candidates) for level in _levels(one, rows)]
    matrix, kept = _matrix(candidates, rows)[:, 1:], dict[int, list[int]]()
    most = max(min(len(matrix) // _ROWS_FOR_EACH_INPUT, _MOST_INPUTS) // targets.shape[1], 1)
    # The best squared t statistic must be so much more than noise would give.
    needed = (2 * np.log(max(matrix.shape[1], 2)) + more) / len(matrix)
    for target in targets.T:
        for place in select_columns(given, matrix, target, needed, most):
            kept.setdefault(inputs[place][0], []).append(inputs[place][1])
    return [_merged(candidates[at], kept[at]) for at in sorted(kept)]


def _merged(column: Column, levels: list[int]) -> Column:
    if isinstance(column, Continuous):
        return column
    codes = np.where(np.isin(column.codes, levels), column.codes + 1, 0).astype(np.int16)
    return Categorical(column.name, ("", *column.states), codes)


def _leaving_variation(
    candidates: list[Column], given: Floats, causes: Floats, rows: Mask
) -> list[Column]:
    """Without the columns that, together with those before them, determine a cause."""
    least = LEAST_UNEXPLAINED * (causes**2).sum(axis=0)
    blocks = [_matrix([column], rows)[:, 1:] for column in candidates]

    def varies(inputs: list[Floats]) -> bool:
        return bool(((_net(causes, np.hstack([given, *inputs])) ** 2).sum(axis=0) > least).all())

    if varies(blocks):
        return candidates
    kept: list[int] = []
    for at in sorted(range(len(blocks)), key=lambda at: -(_net(causes, blocks[at]) ** 2).sum()):
        kept += [at] * varies([blocks[one] for one in (*kept, at)])
    return [candidates[at] for at in sorted(kept)]
