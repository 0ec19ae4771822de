"""Which mechanisms changed: tests of each variable's residuals, given its causes (Li et al. 2022).

Regressions are fitted to the baseline alone, so a handful of faulty rows is enough. Where the graph
doesn't order two variables, the change does. Those that didn't move come first. Given them, no
variable moves further than the root cause, in units of its residuals' spread, since that distance
is the Mahalanobis distance of the whole change. It comes next, then all that it accounts for.
"""

import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from docause.analysis.attribution.outcomes import numbers_of
from docause.analysis.attribution.result import Aspect, Attribution, Shift
from docause.analysis.attribution.shifts import among, shift, step
from docause.analysis.autocorrelation import follows_on, persistence, whitened
from docause.base.arrays import Floats
from docause.stats.intervals import critical_value
from docause.stats.regression.bases import Inputs, design
from docause.stats.regression.forward_selection import select_columns, select_terms
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.table import Categorical, Column, Table

FEWEST_ROWS = 10
"""In the baseline."""
MANY = 5
"""With so many changed mechanisms, the baseline didn't show how far metrics wander, and a sure
change may be a trifle. The z-scores' excess over their limit is then weighed by the fold change."""
_MOST_FOLD = 100
_MOST_CAUSES, _MOST_STATES = 12, 12
_FADING = np.array([0, 0.5, 0.8, 0.95])[:, None] ** np.arange(100)
"""How a cause's past may weigh on its effect, from one step back."""
_CALM = 1.5
"""The z-score below which a variable is taken to come before any root cause."""
_SHARPER = 1.2
_EXTRAPOLATION = 0.5
"""The error of a prediction, as a share of how far it goes past the baseline's range."""

Names = Mapping[str, Collection[str]]


class _Test(NamedTuple):
    """One variable, given some others."""

    z: float
    aspect: Aspect
    distance: float = 0.0
    """The mean square of the residuals' innovations, beyond chance, in the baseline's units."""
    misfit: float = 0.0
    """The size of the residuals."""
    given: tuple[str, ...] = ()


def root_causes(
    table: Table, rows: int, causes: Names, possible: Names, serial: bool, confidence: float
) -> Attribution:
    """The first `rows` are the baseline. Each variable has `causes`, and `possible` ones."""
    monitor, names = _Monitor(table, rows, serial), table.names
    limit = critical_value(1 - (1 - confidence) / len(names))
    near, found = monitor.neighbours(possible), dict[str, _Test]()

    @cache
    def given(name: str, offered: frozenset[str], curved: bool = False) -> _Test:
        return monitor.test(name, sorted(causes[name]), sorted(offered), curved=curved)

    def tested(name: str, *also: str, curved: bool = False) -> _Test:
        """Variables that moved are no causes if they would have moved this one otherwise."""
        offered = near[name].intersection([*found, *also])
        calm = frozenset(one for one in offered if one not in moved)
        return min((given(name, own, curved) for own in (calm, offered)), key=lambda t: t.misfit)

    def judged(name: str, *also: str) -> _Test:
        """Curves are fitted only where a line leaves a change."""
        own = tested(name, *also)
        curved = tested(name, *also, curved=True) if abs(own.z) >= limit and own.given else own
        return min(own, curved, key=lambda one: abs(one.z))

    def first_of(left: Mapping[str, _Test]) -> str:
        """A curve or a delay can make an effect move further than its cause. So a variable gives
        way to a neighbour that accounts for it, and that it doesn't account for. It also waits
        for one that strayed by chance, and given which it moved further."""
        passed = [max(left, key=lambda name: left[name].distance)]
        while others := [
            other
            for other in sorted(near[passed[-1]].intersection(left).difference(passed))
            if abs(judged(passed[-1], other).z) < limit <= abs(judged(other, passed[-1]).z)
        ]:
            passed.append(max(others, key=lambda name: left[name].distance))
        root = passed[-1]
        causes = [
            other
            for other in sorted(near[root].intersection(left))
            if abs(left[other].z) < min(limit, abs(left[root].z))
            and tested(root, other).distance > _SHARPER * left[root].distance
        ]
        return min(causes, key=lambda name: abs(left[name].z), default=root)

    moved = {name for name in names if abs(monitor.test(name, [], []).z) >= limit}
    while left := {name: tested(name) for name in names if name not in found}:
        ranked = sorted(left, key=lambda name: abs(left[name].z))
        bar = limit if abs(left[ranked[-1]].z) < limit else _CALM
        calm = [name for name in ranked if abs(left[name].z) < bar]
        calm = [name for name in calm if abs(left[name].z) < _CALM] or calm[:1]
        for name in calm or [first_of(left)]:
            found[name] = judged(name)
    shifts = {
        name: Shift(
            found[name].aspect,
            min(1.0, 2 * len(names) * float(ndtr(-abs(found[name].z)))),
            list(found[name].given),
            *(_typical(table[name].take(part)) for part in (slice(rows), slice(rows, None))),
        )
        for name in names
    }
    shares = {name: found[name].z for name in names}
    if len(changed := [name for name in names if abs(shares[name]) >= limit]) >= MANY:
        folds = {name: _log_fold(table[name], rows, shifts[name]) for name in changed}
        largest = max(filter(None, folds.values()), default=1.0)
        for name, fold in folds.items():
            excess = (abs(shares[name]) - limit) * (1 if fold is None else fold / largest)
            shares[name] = math.copysign(limit + excess + 1e-9, shares[name])
    intervals = {name: (z - limit, z + limit) for name, z in shares.items()}
    return Attribution("root causes", shares, intervals, confidence, shifts=shifts)


class _Monitor:
    """The columns as series of numbers, with the baseline's rows first."""

    def __init__(self, table: Table, rows: int, serial: bool) -> None:
        self._table, self._serial, self._old = table, serial, np.arange(len(table)) < rows
        self._series = {column.name: _series(column, self._old) for column in table.columns}
        self._forms = {name: self._as_cause(own) for name, own in self._series.items()}
        self._seen = {column.name: ~column.missing for column in table.columns}
        self._unbroken = serial and follows_on(np.vstack([*self._series.values()]), rows)

    def neighbours(self, possible: Names) -> dict[str, frozenset[str]]:
        """Of the possible causes, those that help to predict a variable, or that it helps to."""
        near, names = {name: set[str]() for name in possible}, self._table.names
        forms = {name: own[: 3 * len(self._series[name])] for name, own in self._forms.items()}
        owners = np.array([place for place, name in enumerate(names) for _ in forms[name]])
        every = np.vstack([*forms.values()])[:, self._old]
        for name in (name for name, others in possible.items() if others):
            wanted = np.isin(owners, [at for at, n in enumerate(names) if n in possible[name]])
            columns, kept = every[wanted], owners[wanted]
            for target in self._series[name][:, self._old]:
                for place in _selected(target, columns[:0], columns, self._rho(target)):
                    near[name].add(names[kept[place]])
                    near[names[kept[place]]].add(name)
        return {name: frozenset(own.intersection(possible[name])) for name, own in near.items()}

    def test(
        self, name: str, causes: list[str], offered: list[str], *, curved: bool = False
    ) -> _Test:
        """The largest shift in any of the variable's series, or in how often it is missing."""
        seen, old = self._seen[name], self._old
        usable = seen & ~self._table.rows_where_cut(name) | seen & ~old
        found = [_Test(0.0, "level")]
        if (usable & old).sum() >= FEWEST_ROWS and (usable & ~old).any():
            found += [
                self._test(own, usable, causes, offered, curved) for own in self._series[name]
            ]
        if not seen.all():
            gaps = (~seen).astype(float)
            z, _ = shift(gaps[old], gaps[~old], np.zeros(1), serial=self._serial)
            found.append(_Test(z, "missing"))
        best = max(reversed(found), key=lambda one: abs(one.z))
        if best.aspect == "spread" and numbers_of(self._table[name]) is None:
            best = best._replace(aspect="level")  # a state has only its chance
        z = among(best.z, len(found[1:]) or 1)
        return best._replace(z=z, misfit=sum(one.misfit for one in found))

    def _test(
        self,
        target: Floats,
        usable: NDArray[np.bool_],
        causes: list[str],
        offered: list[str],
        curved: bool,
    ) -> _Test:
        none, old = np.zeros((0, len(target))), usable & self._old
        fixed = np.vstack([none, *(self._series[name] for name in causes)])
        columns = np.vstack([none, *(self._forms[name] for name in causes + offered)])
        owners = [name for name in causes + offered for _ in self._forms[name]]
        rho = self._rho(target[old])
        chosen = _selected(target[old], fixed[:, old], columns[:, old], rho)
        given = tuple(sorted({*causes, *(owners[place] for place in chosen)}))
        whole = np.all([usable, *(self._seen[name] for name in given)], axis=0)
        if (whole & old).sum() >= FEWEST_ROWS and (whole & ~old).any():
            usable = whole
        inputs, rows = np.vstack([fixed, columns[chosen]])[:, usable], (usable & old).sum()
        left, shared = _residuals(target[usable], inputs.T, rows, rho, curved)
        z, aspect = shift(left[:rows], left[rows:], shared, serial=self._serial)
        if self._unbroken and abs(first := step(left[:rows], left[rows:], shared)) > abs(z):
            z, aspect = first, "level"
        fresh = whitened(left, self._rho(left[:rows]))
        later = fresh[rows - len(left) :] / (fresh[: rows - len(left)].std() or math.inf)
        distance = later.mean() ** 2 + max(later.var() - 1 - 3 * math.sqrt(2 / len(later)), 0)
        return _Test(z, aspect, float(distance), float(np.mean(left[rows:] ** 2)), given)

    def _rho(self, series: Floats) -> float:
        return persistence(series) if self._serial else 0.0

    def _as_cause(self, series: Floats) -> Floats:
        """Its present value and the square of that; in a series, its fading past too."""
        earlier = np.hstack([series[:, :1], series[:, :-1]])
        pasts = [
            np.convolve(own, weights / weights.sum())[: len(own)]
            for weights in _FADING[: len(_FADING) * self._serial]
            for own in earlier
        ]
        return np.vstack([series, series**2, *pasts])


def _series(column: Column, old: NDArray[np.bool_]) -> Floats:
    """[series, row]: a number or the commonest states' indicators, standardised by the baseline."""
    if (numbers := numbers_of(column)) is not None:
        values = numbers[None] / (np.fmax.reduce(np.abs(numbers), initial=0) or 1)
    else:
        assert isinstance(column, Categorical)
        counts = np.bincount(column.codes[~column.missing], minlength=2)
        states = np.argsort(-counts, kind="stable")[len(counts) == 2 : _MOST_STATES]
        values = (column.codes == states[:, None]).astype(float)
    if not (known := values[:, old & ~column.missing]).size:
        return np.zeros_like(values)
    values = np.where(column.missing, 0, values - np.median(known, axis=1, keepdims=True))
    spreads = values[:, old].std(axis=1, keepdims=True)
    return np.asarray((values / np.where(spreads > 1e-14, spreads, 1)).clip(-1e30, 1e30))


def _selected(target: Floats, fixed: Floats, columns: Floats, rho: float) -> list[int]:
    """The `columns` that pay the extended BIC, beside the `fixed` ones."""
    if not len(columns) or not target.any():
        return []
    rows = len(target)
    target, fixed, columns = (
        whitened(own, rho) for own in (target, np.vstack([np.ones(rows), fixed]), columns)
    )
    needed = -math.expm1(-math.log(rows * len(columns) ** 2) / rows)
    return select_columns(fixed.T, columns.T, target, needed, min(_MOST_CAUSES, rows // 10))


def _residuals(
    target: Floats, inputs: Floats, rows: int, rho: float, curved: bool
) -> tuple[Floats, Floats]:
    """From a fit to the first `rows`; and each later row's error of prediction, in their spread."""
    if not inputs.size:
        return target - target[:rows].mean(), np.zeros(1)
    known = Inputs(inputs[:rows].copy(), [""] * inputs.shape[1])
    inputs, terms = (inputs - known.centres) / known.scales, known.linear()
    if curved:
        terms = select_terms(known.values, terms, known.splines(), target[:rows])
    held = inputs.clip(known.values.min(axis=0), known.values.max(axis=0))
    steps = np.abs(inputs - held).max(axis=1, keepdims=True)
    matrix = design(held, terms)
    beyond = steps * (matrix - design(held - (inputs - held) / (steps + 1e-300), terms))
    matrix += beyond
    fit = WeightedLeastSquares(whitened(matrix[:rows].T, rho).T, whitened(target[:rows], rho))
    left = target - matrix @ fit.coefficients
    left -= left[:rows].mean()
    left[:rows] *= math.sqrt(rows / max(rows - len(terms) - 1, 1))
    left = left.round(9)  # a formula leaves only rounding
    away = matrix[rows:] - matrix[:rows].mean(axis=0)
    errors = ((away @ fit.inverse) * away).sum(axis=1).clip(0) * fit.residuals.var()
    errors += (_EXTRAPOLATION * np.abs(beyond[rows:]) @ np.abs(fit.coefficients)) ** 2
    never_moved = (inputs != held)[rows:, np.ptp(known.values, axis=0) == 0].any(axis=1)
    return left, np.sqrt(errors) / (left[:rows].std() + 1e-9) + 1e12 * never_moved


def _log_fold(column: Column, rows: int, found: Shift) -> float | None:
    """How many times as large the level became, or as small, if the variable is an amount."""
    numbers = numbers_of(column)
    if numbers is None or found.aspect == "missing" or np.nanmin(numbers) < 0:
        return None
    usual, later = np.nanmean(numbers[:rows]), numbers[rows:]
    peak = later[np.nanargmax(np.abs(later - usual))]
    low, high = sorted([usual, np.nanmean(later) if found.aspect == "level" else peak])
    return math.log(high / max(low, high / _MOST_FOLD)) if high else None


def _typical(column: Column) -> float | str | None:
    if column.missing.all():
        return None
    if (numbers := numbers_of(column)) is not None:
        return float(np.nanmean(numbers))
    assert isinstance(column, Categorical)
    return column.states[np.bincount(column.codes[~column.missing]).argmax()]
