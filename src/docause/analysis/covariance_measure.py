"""The generalised covariance measure (Shah and Peters 2020), also weighted (Scheidegger, Hörrmann
and Bühlmann 2022): whether what a regression leaves of one variable goes with another.

It errs only as far as the regressions of both miss the same thing. One regression screens all the
others at once, and a closer one decides on the few that stand out. Arrays are [term, row].
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.analysis.autocorrelation import product_effects
from docause.base.arrays import Floats
from docause.stats.curves import centred_ranks, orthonormal, polynomials
from docause.stats.independence.designs import Columns, DesignMatrix, Rows, indicators
from docause.stats.regression.bases import Inputs, Mask, design
from docause.stats.regression.forward_selection import select_terms
from docause.tables.table import Table

_SHARES = np.array([0.75, 0.05, 0.05])
"""Of the level: for a trend, a curve, and an interaction with those given. Most are trends.

The rest is kept back for what the regressions miss."""

_MOST_STATES = 10
_MOST_WEIGHTED = 12
_CURVE_DEGREE, _INDEX_DEGREE = 4, 7
_FARTHEST = 4.0
"""In standard deviations. A value beyond counts as this far, so that no few rows decide."""

_UNEQUAL = 1.15
"""A smaller ratio of variances shifts a p-value less than the noise in estimating it does."""

_SPARE_ROWS = 10
_ROUNDING = 1e-9


class Dependence(NamedTuple):
    """One test's outcome. The size is on the scale of a partial correlation."""

    p_value: float
    size: float


class CovarianceMeasure:
    """Tests among a table's columns, by place. Each uses the rows that have all its variables."""

    def __init__(self, table: Table) -> None:
        """Rows with a time or a unit must come unit by unit and in time."""
        self.table, self.columns = table, Columns(table)
        features = [self._features(place) for place in range(len(table.columns))]
        self.trends, self.curves = [own for own, _ in features], [own for _, own in features]

    @cached_property
    def states(self) -> dict[int, tuple[NDArray[np.intp], Floats]]:
        """For a column of few states, its codes, and its trends by code. The last is missing."""
        found = {}
        for place, codes in self.columns.codes.items():
            if codes.max(initial=0) < _MOST_STATES:
                own, one_row = (
                    codes % np.intp(_MOST_STATES + 1),
                    np.zeros(_MOST_STATES + 1, np.intp),
                )
                one_row[own] = np.arange(len(own))
                found[place] = own, self.trends[place][:, one_row]
        return found

    def effects(self, these: Floats, those: Floats, rows: Rows) -> Floats | float:
        """The design effect of each product of two terms in these rows."""
        units, times = self.table.units, self.table.times
        if units is None and times is None:
            return 1.0
        return product_effects(these, those, None if units is None else units[rows]).ravel()

    def _features(self, place: int) -> tuple[Floats, Floats]:
        """A column's trend or states, and its curves. They are centred, and 0 where missing."""
        seen = ~self.table.columns[place].missing
        if place in self.columns.codes:
            codes = self.columns.codes[place][seen]
            trends = indicators(codes, min(len(np.bincount(codes).nonzero()[0]), _MOST_STATES))[1:]
            curves = trends[:0]
        else:
            trends = self.columns.values[place][None, seen]
            curves = polynomials(centred_ranks(trends[0]), _CURVE_DEGREE)[1:]
            trends = trends.clip(-_FARTHEST, _FARTHEST)
        both = np.vstack([trends, curves])
        both -= both.sum(axis=1, keepdims=True) / max(both.shape[1], 1)
        if not seen.all():
            both, own = np.zeros((len(both), len(seen))), both
            both[:, seen] = own
        return both[: len(trends)], both[len(trends) :]


class LocalRegression:
    """One variable on those given, in some rows."""

    def __init__(
        self, measure: CovarianceMeasure, child: int, given: Sequence[int], rows: Rows
    ) -> None:
        self._measure, self._child, self._given, columns = measure, child, given, measure.columns
        if len(rows):  # a row that is alone in its cell has no residual
            cells = columns.cells(given, rows)
            rows = rows[np.bincount(cells)[cells] > 1]
        self.rows, self._enough = rows, len(rows) > _SPARE_ROWS
        if self._enough:
            self._cells, self._lines = columns.cells(given, rows), columns.lines(given, rows)
            self._terms = columns.curves(given, rows, self._cells)
            if 4 * len(self._terms) > len(rows) - self._cells.max():
                self._terms = np.vstack([self._lines, self._lines**2])
            states = child in columns.codes
            self._target = (
                measure.trends[child][:, rows] if states else columns.lines([child], rows)
            )

    def screened(self, others: Sequence[int]) -> Floats:
        """A rough p-value for each, or NaN where the rows can't speak."""
        from scipy.special import chdtrc

        measure, rows, unknown = self._measure, self.rows, np.full(len(others), np.nan)
        if not self._enough:
            return unknown
        fit = DesignMatrix(self._terms, self._cells)
        if fit.parameters + _SPARE_ROWS > len(rows) or not len(left := _left(fit, self._target)):
            return unknown
        probes = np.vstack([left, self._weighted(left, slice(None))])
        counted = not len(self._terms) and self._child in measure.columns.codes
        squares = (self._counted_scores if counted else self._scores)(fit, others, probes)
        owners = np.repeat(np.arange(len(others)), [len(measure.trends[o]) for o in others])
        sums, freedom = np.zeros((2, 3, len(others)))
        for kind, own in ((0, squares[:, : len(left)]), (2, squares[:, len(left) :])):
            sums[kind] = np.bincount(owners, own.sum(axis=1), len(others))
            freedom[kind] = np.bincount(owners, (own > 0).sum(axis=1), len(others))
        for place, curves in enumerate(measure.curves[other] for other in others):
            if len(curves):
                own = _squared_scores(self._in_rows(curves), left)
                sums[1, place], freedom[1, place] = own.sum(), np.count_nonzero(own)
        p_values = (chdtrc(np.maximum(freedom, 1), sums) / _SHARES[:, None]).min(axis=0)
        return np.where(freedom[0] > 0, p_values, unknown)

    def _scores(self, fit: DesignMatrix, others: Sequence[int], probes: Floats) -> Floats:
        """[trend, probe]: the squared scores of what the fit leaves of the others' trends."""
        measure = self._measure
        trends = fit.residuals(self._in_rows(np.vstack([measure.trends[o] for o in others])))
        ends = np.cumsum([len(measure.trends[other]) for other in others])
        for other, own in zip(others, np.split(trends, ends[:-1]), strict=True):
            if other in measure.columns.incomplete:
                own *= ~measure.table.columns[other].missing[self.rows]
        return _squared_scores(trends, probes)

    def _counted_scores(self, fit: DesignMatrix, others: Sequence[int], probes: Floats) -> Floats:
        """The same among categories, where rows with the same cell and states count alike."""
        measure, codes = self._measure, self._measure.columns.codes
        width = int(codes[self._child].max()) + 1
        kinds, count = self._cells * width + codes[self._child][self.rows], self._cells.max() + 1
        states = [measure.states.get(other) for other in others]
        shown = [own for own in states if own is not None]
        if len(shown) < len(others) or count * width * _MOST_STATES > len(self.rows):
            return self._scores(fit, others, probes)
        one_row = np.zeros(count * width, np.intp)
        one_row[kinds] = np.arange(len(kinds))
        probes, found, starts = probes[:, one_row].T, [], kinds * (_MOST_STATES + 1)
        for own, trends in shown:
            rows = np.bincount(starts + self._in_rows(own), None, len(probes) * (_MOST_STATES + 1))
            rows = rows.reshape(count, width, -1)
            shares = rows.sum(axis=1) / rows.sum(axis=(1, 2))[:, None]
            left = (trends[:, None] - (trends @ shares.T)[..., None])[:, :, None, :-1]
            sums, squares = ((rows[..., :-1] * own).sum(axis=3) for own in (left, left**2))
            found.append(np.reshape([sums, squares], (2, len(trends), len(probes))))
        sums, squares = np.concatenate(found, axis=1)
        return _squared_ratio(sums @ probes, squares @ probes**2, len(self.rows))

    def _in_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if len(self.rows) == values.shape[-1] else values[..., self.rows]

    def tested(self, other: int) -> Dependence:
        """The test that decides, for a variable that the screen could speak of."""
        measure, kept = self._measure, ~self._measure.table.columns[other].missing[self.rows]
        if kept.sum() <= _SPARE_ROWS:
            return Dependence(1.0, 0.0)
        rows, sizes = self.rows[kept], np.bincount(self._cells[kept])
        straight, close = self._whole_fits if kept.all() else self._fits(kept)
        both = np.vstack([self._target[:, kept], measure.trends[other][:, rows]])
        fit = close if _is_curved(both, straight, close) else straight
        left = _left(fit, self._target[:, kept])
        if (spare := len(rows) - fit.parameters) < _SPARE_ROWS:
            return Dependence(1.0, 0.0)
        # Fitting shrinks residuals, and most in small cells.
        shrunk = (sizes / np.maximum(sizes - 1, 1))[self._cells[kept]]
        shrunk *= (len(rows) - np.count_nonzero(sizes)) / spare
        trends = orthonormal(fit.residuals(measure.trends[other][:, rows]))
        curves = orthonormal(close.residuals(measure.curves[other][:, rows]))
        pairs = (trends, left), (curves, left), (trends, orthonormal(self._weighted(left, kept)))
        found = [_score_test(*pair, shrunk, spare, measure.effects(*pair, rows)) for pair in pairs]
        p_value = min(1.0, *(one.p_value / s for one, s in zip(found, _SHARES, strict=True)))
        return Dependence(float(p_value), max(found, key=lambda one: (-one.p_value, one.size)).size)

    def _weighted(self, left: Floats, kept: Mask | slice) -> Floats:
        """The residuals times each variable given, for a dependence that changes sign with it."""
        products = self._weights[: _MOST_WEIGHTED // max(len(left), 1), None, kept] * left
        return np.asarray(products.reshape(-1, left.shape[1]))

    @cached_property
    def _weights(self) -> Floats:
        codes = self._measure.columns.codes
        flags = [indicators(codes[v][self.rows], 3)[1:] for v in self._given if v in codes]
        weights = np.vstack([np.tanh(self._lines), *flags])
        return np.asarray(weights - weights.mean(axis=1, keepdims=True))

    @cached_property
    def _whole_fits(self) -> list[DesignMatrix]:
        return self._fits(slice(None))

    def _fits(self, kept: Mask | slice) -> list[DesignMatrix]:
        terms = self._lines, self._close_terms
        return [DesignMatrix(own[:, kept], self._cells[kept]) for own in terms]

    @cached_property
    def _close_terms(self) -> Floats:
        """Also the splines and interactions that selection finds, and curves of the predictions,
        since causes often act through their sum."""
        if not len(self._lines):
            return self._terms
        table, everywhere = self._measure.table, np.ones(len(self.rows), bool)
        inputs = Inputs.of([table.columns[v].take(self.rows) for v in self._given], everywhere)
        terms, straight = [self._terms], DesignMatrix(self._lines, self._cells)
        for target in self._target[:3]:
            chosen = select_terms(inputs.values, inputs.linear(), inputs.splines(), target)
            terms.append(design(inputs.values, chosen).T[1:])
            for fit in (straight, DesignMatrix(terms[-1], self._cells)):
                index = (target - fit.residuals(target[None])[0]).round(9)
                terms.append(polynomials(centred_ranks(index), _INDEX_DEGREE))
        close = np.vstack(terms)
        return close if 2 * len(close) < len(self.rows) - self._cells.max() else self._terms


def _is_curved(targets: Floats, straight: DesignMatrix, close: DesignMatrix) -> bool:
    """Whether curves predict any target better, by Akaike's criterion. Idle ones cost power."""
    rough, fine = (np.square(fit.residuals(targets)).sum(axis=1) for fit in (straight, close))
    added, spare = close.parameters - straight.parameters, targets.shape[1] - close.parameters
    return bool(((rough - fine) * spare > 2 * added * fine).any())


def _left(fit: DesignMatrix, target: Floats) -> Floats:
    """Uncorrelated residuals of unit variance. A variable that those given determine has none."""
    left = fit.residuals(target)
    farthest = _FARTHEST * left.std(axis=1, keepdims=True)
    return orthonormal(fit.residuals(left.clip(-farthest, farthest)))


def _squared_scores(these: Floats, those: Floats) -> Floats:
    """[one of these, one of those]: the squared t statistic of their product's mean."""
    return _squared_ratio(these @ those.T, np.square(these) @ np.square(those).T, these.shape[1])


def _squared_ratio(sums: Floats, variances: Floats, rows: int) -> Floats:
    able = variances > _ROUNDING * rows
    return np.asarray(able * np.square(sums) / np.where(able, variances, 1))


def _score_test(
    these: Floats, those: Floats, shrunk: Floats, spare: int, effects: Floats | float
) -> Dependence:
    """Whether all products have mean 0. Their variance is the sandwich estimate where that exceeds
    what equal variances give: each alone is far too small for some rare states or tails.

    Each product's variance is multiplied by its design effect.
    """
    from scipy.special import chdtrc

    rows = these.shape[1]
    if not len(products := (these[:, None] * those).reshape(-1, rows)):
        return Dependence(1.0, 0.0)
    means = products.mean(axis=1)
    products -= means[:, None]
    ratios, axes = np.linalg.eigh(products * shrunk @ products.T * spare / rows**2)
    worth = means / np.sqrt(effects)
    statistic = spare * (np.square(worth @ axes) / np.where(ratios > _UNEQUAL, ratios, 1)).sum()
    size = np.sqrt(np.clip(means @ means - (len(means) - 1) / spare, 0, 1))
    return Dependence(float(chdtrc(len(means), statistic)), float(size))
