"""Taking out of the columns what their unit, their period, a trend or a season gives them.

This is the within transformation (Frisch and Waugh 1933). A column that is constant within groups
has as many observations as there are groups, so its edges must first pass a test among those.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.discovery.relations import HiddenFactor
from docause.stats.copula import TiedResiduals, normal_scores
from docause.stats.intervals import critical_value
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse
from docause.tables.clocks import is_calendar
from docause.tables.codes import numbered
from docause.tables.table import Column, Continuous, Table
from docause.tables.units import (
    ALIKE,
    demeaned,
    group_means,
    has_many_units,
    likeness,
    standard_numbers,
)

Pairs = list[tuple[str, str]]
Mask = NDArray[np.bool_]

TREND, SEASON = "trend", "season"
"""The kinds of factor that time alone gives."""

_FALSE_ALARMS = 0.02
_MOST_CURVES = 6
_MOST_TIED = 0.1


def absorbed_groups(table: Table, *, few: bool) -> Iterator[NDArray[np.integer]]:
    """The units, unless they are a few that have a node. Among many, also periods that differ."""
    if table.units is not None and (few or has_many_units(table)):
        yield table.units
    if table.times is not None and has_many_units(table):
        assert table.units is not None
        values = standard_numbers(table, [n for n in table.names if is_calendar(table, n)])
        values = demeaned(values, table.units)
        if (likeness(values, table.times) > ALIKE).any():
            yield table.times


def within(table: Table, groups: NDArray[np.integer]) -> tuple[Table, Pairs]:
    """The numbers less their group's level, and the pairs that only the groups could join.

    The part of a level that the groups' own columns explain stays. Categories and tied numbers keep
    a trace of their group, so their edges must pass a test within the groups.
    """
    groups = numbered(groups)
    bases = [column_basis(column) for column in table.columns]
    owners = np.repeat(np.arange(len(bases)), [len(own) for own in bases])
    means = group_means(terms := np.concatenate(bases), groups)
    terms -= means[:, groups]
    constant = np.bincount(owners, np.abs(terms).max(axis=1) > 1e-9, len(bases)) == 0
    for place, column in enumerate(table.columns):
        if column.missing.any() and isinstance(column, Continuous):
            seen = ~column.missing
            constant[place] = np.nanstd(_less_levels(column.values, groups)[seen]) < 1e-12
    numeric = np.array([isinstance(column, Continuous) for column in table.columns])
    between = constant[:, None] | constant
    traced = np.array([keeps_traces(column) for column in table.columns])
    tested = between | traced[:, None] | traced
    level = 1 - _FALSE_ALARMS / max(tested[np.ix_(owners, owners)].sum() / 2, 1)
    count = means.shape[1]
    passed = np.where(
        between[np.ix_(owners, owners)],
        _beyond(np.atleast_2d(np.cov(means, ddof=0)), count - 2, level)
        & _directly_related(means, constant[owners]),
        _related_anywhere(terms, level) if traced.any() else True,
    )
    joined = _of_columns(passed, owners, len(bases))
    columns = list(table.columns)
    for place in np.flatnonzero(numeric & ~constant).tolist():
        values = np.asarray(columns[place])
        inner = _less_levels(values, groups)
        causes = means[(constant & joined[place])[owners]][:, groups]
        kind = TiedResiduals if traced[place] else Continuous
        columns[place] = kind(table.names[place], inner + _fitted(causes, values - inner))
    return replace(table, columns=tuple(columns)), _pairs(table, tested & ~joined)


def keeps_traces(column: Column) -> bool:
    """Whether a column still shows what was taken out of it."""
    return type(column) is not Continuous


def with_ties_marked(table: Table, but: Collection[str]) -> Table:
    """Normal scores for each column of which one value holds many rows, as a count's zero does."""

    def marked(column: Column) -> Column:
        if not isinstance(column, Continuous) or column.name in but or column.missing.all():
            return column
        ties = np.unique(column.values[~column.missing], return_counts=True)[1]
        is_tied = ties.max() > max(_MOST_TIED * ties.sum(), 1)
        return TiedResiduals(column.name, normal_scores(column.values)) if is_tied else column

    return replace(table, columns=tuple(map(marked, table.columns)))


def apart_given(table: Table, terms: Floats, but: Collection[str]) -> Pairs:
    """The pairs with a category or a tied number that only the [term, row] could join."""
    table = table.select(name for name in table.names if name not in but)
    if not (traced := np.array([keeps_traces(column) for column in table.columns])).any():
        return []
    bases, tested = [column_basis(column) for column in table.columns], traced[:, None] | traced
    owners = np.repeat(np.arange(len(bases)), [len(own) for own in bases])
    matrix = np.column_stack([np.ones(len(table)), *terms])
    left = WeightedLeastSquares(matrix, np.concatenate(bases).T).residuals.T
    level = 1 - _FALSE_ALARMS / max(tested[np.ix_(owners, owners)].sum() / 2, 1)
    return _pairs(table, tested & ~_of_columns(_related_anywhere(left, level), owners, len(bases)))


def without_terms(table: Table, terms: Floats, but: Collection[str]) -> Table:
    """Each numeric column less its regression on the [term, row], about its own mean."""
    columns = [
        replace(own, values=own.values - _fitted(terms, own.values) + np.nanmean(own.values))
        if isinstance(own, Continuous) and own.name not in but
        else own
        for own in table.columns
    ]
    return replace(table, columns=tuple(columns))


def as_factors(table: Table, names: Sequence[str], terms: Floats, kind: str) -> list[HiddenFactor]:
    """The few curves in the span of the [term, row] that these columns follow.

    They are the canonical variates. Beside its cause's curve, what an effect
    follows on its own may seem small, yet it is just what confounds the two.
    """
    if not len(terms) or not names:
        return []
    values = np.concatenate([column_basis(table[name]) for name in names])
    values -= values.mean(axis=1, keepdims=True)
    owners = np.repeat(names, [len(column_basis(table[name])) for name in names])
    fitted = np.array([_fitted(terms, own) for own in values])
    scatter = np.atleast_2d(np.cov(values - fitted))
    scatter += np.diag(scatter.diagonal() * len(values) / len(table) + 1e-6)
    whitened = np.linalg.solve(np.linalg.cholesky(scatter), fitted)
    _, sizes, curves = np.linalg.svd(whitened, full_matrices=False)
    noise = np.sqrt(len(terms)) + np.sqrt(len(values))
    curves = curves[: np.clip((sizes > noise).sum(), 1, _MOST_CURVES)] * np.sqrt(len(table))
    factors = []
    for number, curve in enumerate(curves, start=1):
        loadings = values @ curve / len(table) / np.maximum(values.std(axis=1), 1e-12)
        sign = np.sign(loadings[np.abs(loadings).argmax()])
        moved = np.abs(loadings) >= min(4 / np.sqrt(len(table)), np.abs(loadings).max())
        shown = dict(zip(owners[moved].tolist(), (sign * loadings[moved]).tolist(), strict=True))
        factors.append(HiddenFactor(f"{kind} {number}", shown, sign * curve))
    return factors


def is_curve_in_time(factor: HiddenFactor) -> bool:
    """Whether it is a trend or a season, and no random cause."""
    return factor.name.split()[0] in (TREND, SEASON)


def _of_columns(passed: Mask, owners: NDArray[np.intp], size: int) -> Mask:
    joined = np.zeros((size, size), bool)
    np.logical_or.at(joined, (owners[:, None], owners), passed)
    return joined


def _pairs(table: Table, chosen: Mask) -> Pairs:
    return [(table.names[a], table.names[b]) for a, b in np.argwhere(np.triu(chosen, 1))]


def _related_anywhere(residuals: Floats, level: float) -> Mask:
    """For each pair, the generalised covariance measure's test (Shah and Peters 2020), which
    allows for spreads that rise and fall together."""
    squares = residuals * residuals
    variances = critical_value(level) ** 2 * (squares @ squares.T)
    return np.asarray((residuals @ residuals.T) ** 2 > variances + 1e-18)


def _less_levels(values: Floats, groups: NDArray[np.intp]) -> Floats:
    seen = ~np.isnan(values)
    sums, sizes = np.bincount(groups, np.where(seen, values, 0)), np.bincount(groups, seen)
    return np.asarray(values - (sums / np.maximum(sizes, 1))[groups])


def _fitted(terms: Floats, values: Floats) -> Floats:
    seen, matrix = ~np.isnan(values), np.column_stack([np.ones(len(values)), *terms])
    return np.asarray(matrix @ WeightedLeastSquares(matrix[seen], values[seen]).coefficients)


def _directly_related(means: Floats, given: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each term and each of the `given` are still related given the rest of those."""
    related, freedom = np.ones((len(means),) * 2, bool), means.shape[1] - int(given.sum()) - 1
    if given.sum() > 1 and freedom > means.shape[1] / 2:
        covariances = np.cov(means)
        for term in range(len(means)):
            places = np.union1d(np.flatnonzero(given), term)
            precision = gram_inverse(covariances[np.ix_(places, places)])
            own = _beyond(precision, freedom, 1 - _FALSE_ALARMS)[np.searchsorted(places, term)]
            related[term, places] = related[places, term] = own
    return related


def _beyond(gram: Floats, freedom: int, level: float) -> NDArray[np.bool_]:
    square = critical_value(level, max(freedom, 1)) ** 2
    scale = np.outer(gram.diagonal(), gram.diagonal()) + 1e-18
    return np.asarray(gram**2 > square / (square + max(freedom, 1)) * scale)
