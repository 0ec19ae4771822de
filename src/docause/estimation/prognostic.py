"""A trial's prognostic score: the outcome as the observed rows predict it from other columns.

Adjusting for it narrows a randomised comparison at the price of one coefficient (Schuler et al.
2022). It takes only columns that don't follow the cause. Rows show that only so precisely, so the
score's own slope on the cause is estimated too, and its error belongs in the interval.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import split_lag
from docause.identification.query import Query, as_number
from docause.stats.curves import standardised
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.columns import column_basis
from docause.stats.regression.forward_selection import select_columns, select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Column, Continuous, Table

_FEWEST_ROWS = 50
_MOST_ROWS = 20_000
_MOST_COLUMNS = 12
_RELATED = 3.0
"""The standard errors of a correlation past which a column may follow the cause."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class PrognosticScore:
    """In each row of a table, or NaN."""

    values: Floats
    """Less its estimated slope on the cause."""
    error: Floats
    """What one standard error of that slope adds."""
    columns: list[str]


def prognostic_score(
    table: Table, query: Query, runs: Mask, earlier: Collection[str] = ()
) -> PrognosticScore | None:
    """The score for the `runs`, if one cause with a dose or two states acts on a number."""
    causes = {one.variable for term in query.terms for one in term.do}
    if len(causes) != 1 or len(outcomes := set(query.variables) - causes) != 1:
        return None
    cause, outcome = table[causes.pop()], table[outcomes.pop()]
    if not isinstance(outcome, Continuous) or (doses := _doses(cause)) is None:
        return None
    log = np.array([not own.cut and not own.shifted for own in table.regimes])[table.regime_codes]
    log, runs = log & ~outcome.missing & ~cause.missing, runs & ~cause.missing
    log &= log.cumsum() <= _MOST_ROWS
    offered = [
        column
        for column in (table.sorted().columns if log.sum() >= _FEWEST_ROWS else ())
        if column.name not in query.variables and not split_lag(column.name)[1]
        if not column.missing[runs].any() and column.missing[log].mean() < 0.1
        if column.name in earlier or not any(follows(column, doses, own) for own in (log, runs))
    ]
    columns = _predictors(offered, doses, outcome.values, log)
    log &= ~np.any([cause.missing, *(column.missing for column in columns)], axis=0)
    if not columns or log.sum() < _FEWEST_ROWS:
        return None
    inputs = Inputs.of([Continuous(cause.name, doses), *columns], rows := log | runs)
    seen, target = inputs.values[log[rows]], outcome.values[log]
    terms = select_terms(seen, inputs.linear(), inputs.splines(), target)
    fit = WeightedLeastSquares(design(seen, terms), target)
    held = inputs.set_to({cause.name: doses[log].mean()}).clip(seen.min(axis=0), seen.max(axis=0))
    scores = np.full(len(table), np.nan)
    scores[rows] = design(held, terms) @ fit.coefficients
    names = [column.name for column in columns]
    slope, error = (0, 0) if {*names} <= {*earlier} else _slope(scores, doses, log, runs)
    if error == math.inf:
        return None
    doses = doses - doses[log].mean()
    return PrognosticScore(scores - slope * doses, error * doses, names)


def _doses(cause: Column) -> Floats | None:
    if isinstance(cause, Continuous):
        return cause.values
    numbers = [0.0, 1.0] if len(cause.states) == 2 else list(map(as_number, cause.states))
    return None if None in numbers else np.array([*numbers, np.nan], np.float64)[cause.codes]


def _predictors(offered: list[Column], doses: Floats, target: Floats, rows: Mask) -> list[Column]:
    """Those that add to the prediction, along a line or a bend."""
    bases = [column_basis(column.take(rows), (0.5,)) for column in offered]
    if not (owners := [at for at, basis in enumerate(bases) for _ in basis]):
        return []
    given, count = np.c_[np.ones(rows.sum()), standardised(doses[rows])], int(rows.sum())
    needed = max(2 * math.log(count) / count, 0.005)
    chosen = select_columns(given, np.concatenate(bases).T, target[rows], needed, _MOST_COLUMNS)
    return [offered[at] for at in sorted({owners[term] for term in chosen})]


def follows(column: Column, doses: Floats, rows: Mask) -> bool:
    """Whether it goes with the dose or its square, in the long run or from one row to the next."""
    if rows.sum() < 4 or not np.ptp(doses[rows]):
        return False
    line = standardised(doses[rows])
    for x in (line, line**2)[: 1 + (len(np.unique(line)) > 2)]:
        for w in column_basis(column.take(rows)):
            both = _persistence(x) * _persistence(w)
            count = len(x) * (1 - both) / (1 + both)  # Bartlett 1935
            if max(_share(x, w) * count, _share(*_whitened(x, w)) * len(x)) > _RELATED**2:
                return True
    return False


def _slope(scores: Floats, doses: Floats, *groups: Mask) -> tuple[float, float]:
    """The slope that these groups of rows share, and its standard error."""
    weight = total = 0.0
    for rows in (rows for rows in groups if rows.sum() > 3):
        x, w = _whitened(doses[rows], scores[rows])
        if noise := (1 - _share(x, w)) * (w @ w) / (len(x) - 2):
            weight, total = weight + float(x @ x / noise), total + float(x @ w / noise)
    return (total / weight, weight**-0.5) if weight else (0.0, math.inf)


def _whitened(x: Floats, w: Floats) -> tuple[Floats, Floats]:
    """Both centred, and less what a row of w repeats of the last (Cochrane and Orcutt 1949)."""
    kept = _persistence(w)
    x, w = (own[1:] - kept * own[:-1] if kept else own for own in (x, w))
    return x - x.mean(), w - w.mean()


def _persistence(values: Floats) -> float:
    """The correlation of neighbouring rows, unless chance would give it."""
    own = standardised(values)
    found = float(own[1:] @ own[:-1]) / len(own)
    return found if found * math.sqrt(len(own)) > _RELATED else 0.0


def _share(x: Floats, w: Floats) -> float:
    return float(standardised(x) @ standardised(w) / len(x)) ** 2
