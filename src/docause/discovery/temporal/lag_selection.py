"""Which earlier values may matter: Granger's (1969) test of each lag, given the shorter ones.

It only offers candidates. The learner decides which of them are causes, and of what.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.discovery.temporal.short_panels import free_rows, is_short_panel, leads
from docause.stats.intervals import critical_value
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.codes import count_of
from docause.tables.lags import FEWEST_ROWS, check_past, earlier_rows
from docause.tables.table import Continuous, Table
from docause.tables.units import demeaned

MOST_LAGS = 10

_MOST_TERMS, _MOST_ROWS = 1200, 10_000
_FALSE_ALARMS = 0.005
_CANDIDATE = 3.3
"""In standard errors. Once a lag is known to matter, a score could want any column beyond it."""
_LEAST_CORRELATION = 0.1
"""A long real series shows a trace of every lag."""
_FEWEST_STEPS = 2.5
"""Of the average unit. In two, a lag and a level leave no row."""
_LONG_MEMORY = 0.5
_TREND = 5.0
"""In standard errors. A random walk's own drift reaches 4 (Dickey and Fuller 1981)."""


class Past(NamedTuple):
    """What the earlier rows say of the later ones."""

    lags: list[tuple[str, int]]
    trending: list[str]


class _PartialCorrelations:
    """Among the terms of one Gram matrix, given those that have been swept out."""

    def __init__(self, gram: Floats, freedom: int) -> None:
        self.gram, self.freedom, self.tiny = gram.copy(), freedom, 1e-9 * gram.diagonal() + 1e-9

    def sweep(self, places: NDArray[np.intp]) -> None:
        """Condition on these terms too."""
        if len(places := places[self.gram.diagonal()[places] > self.tiny[places]]):
            side = self.gram[places]
            self.gram -= side.T @ (gram_inverse(side[:, places]) @ side)
            self.freedom -= len(places)

    def between(self, these: NDArray[np.intp], those: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """[this, that]: the correlations' sizes, and the same as normal deviates."""
        left = self.gram.diagonal()
        scales = np.sqrt(np.where(left > self.tiny, left, np.inf))
        sizes = np.abs(self.gram[np.ix_(these, those)]) / np.outer(scales[these], scales[those])
        return sizes, np.arctanh(sizes.clip(max=1 - 1e-12)) * np.sqrt(max(self.freedom - 3, 0))

    def needed(self, these: NDArray[np.intp], those: NDArray[np.intp]) -> NDArray[np.intp]:
        """These terms after backward elimination: each predicts one of those, given the others."""
        inverse, across = gram_inverse(self.gram[np.ix_(these, these)]), self.gram[these][:, those]
        slopes, kept = inverse @ across, np.ones(len(these), bool)
        noise = np.maximum(
            self.gram[those, those] - (slopes * across).sum(axis=0), self.tiny[those]
        )
        noise /= max(self.freedom - len(these), 1)
        while kept.any():
            squares = (slopes**2 / noise).max(axis=1) / np.maximum(inverse.diagonal(), 1e-300)
            if squares[idle := np.where(kept, squares, np.inf).argmin()] > _CANDIDATE**2:
                break
            share, kept[idle] = inverse[:, [idle]] / max(inverse[idle, idle], 1e-300), False
            slopes, inverse = slopes - share * slopes[idle], inverse - share * inverse[idle]
        return these[kept]

    def independent(self, places: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Whether each term is more than a sum of those before it."""
        block, new = self.gram[np.ix_(places, places)], np.zeros(len(places), bool)
        for at, place in enumerate(places):
            if block[at, at] > self.tiny[place]:
                new[at], rest = True, block[at, at + 1 :]
                block[at + 1 :, at + 1 :] -= np.outer(rest, rest / block[at, at])
        return new


def select_lags(
    table: Table,
    names: Sequence[str],
    fixed: Floats,
    trend: Floats,
    groups: Sequence[NDArray[np.integer]],
    stated: int | None,
) -> Past:
    """The lags of these columns that are worth a node: all up to `stated`, if that is given.

    `fixed` and `trend` are the [term, row] that time alone gives, and each of the `groups` has
    a level of its own.
    """
    names = sorted(names, key=lambda name: _spread(table, name))  # a sum comes after its parts
    bases = [column_basis(table[name], (0.5,)).clip(-4, 4)[:MOST_LAGS] for name in names]
    owners = np.repeat(np.arange(len(names)), [len(own) for own in bases])
    numeric = np.array([isinstance(table[name], Continuous) for name in names])
    hinges = numeric[owners] & (np.diff(owners, prepend=-1) == 0)
    terms, earlier = np.concatenate(bases), _usable_past(table, len(owners), stated)
    terms[~hinges & numeric[owners]] = [
        column_basis(table[name])[0] for name in np.compress(numeric, names)
    ] or 0
    for codes in groups:
        terms = demeaned(terms, codes)
    rows = np.flatnonzero((earlier >= 0).all(axis=0))
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    parts = [fixed[:, rows], trend[:, rows], terms[~hinges][:, rows]]
    parts += [terms[:, own[rows]] for own in earlier]
    matrix = np.concatenate(parts)
    matrix -= matrix.mean(axis=1, keepdims=True)
    ends = np.cumsum([len(part) for part in parts])[:-1]
    given, drift, now, *blocks = np.split(np.arange(len(matrix)), ends)
    partial = _PartialCorrelations(gram := matrix @ matrix.T, len(rows))
    partial.sweep(np.append(given, drift))
    sure = critical_value(1 - _FALSE_ALARMS / max(len(now) * len(owners) * len(blocks), 1))
    least, lines, curves = _least_correlation(table), [given[:0]], [given[:0]]
    for block in blocks:
        chosen = np.full(len(names), stated is not None)
        new = np.zeros(len(block), bool)
        new[~hinges] = partial.independent(block[~hinges])
        lines.append(block[chosen[owners] & new])
        for _ in range(3):  # what has a long memory hides the rest until it is given
            sizes, deviates = partial.between(block, now)
            if (
                chosen.any() or ((deviates > sure) & (sizes > least)).any()
            ) and partial.freedom > 9:
                chosen[owners[((deviates > _CANDIDATE) & (sizes > least)).any(axis=1)]] = True
                lines.append(block[chosen[owners] & new])
                partial.sweep(lines[-1])
        bent = hinges & chosen[owners] & (partial.between(block, now)[1] > sure).any(axis=1)
        partial.sweep(block[bent])
        curves.append(block[bent & np.roll(new, 1)])
    offered, partial = (
        np.unique(np.concatenate(lines + curves)),
        _PartialCorrelations(gram, len(rows)),
    )
    if stated is None and len(offered):  # a short lag may only have stood in for a longer one
        partial.sweep(np.append(given, drift))
        offered = partial.needed(offered, now)
    partial = _PartialCorrelations(gram, len(rows))
    partial.sweep(given)
    if blocks:  # in a short series, the trend or the others' drift may hide a column's own memory
        last = blocks[0][~hinges]
        is_new = partial.independent(last)
        sizes, deviates = (own.diagonal() for own in partial.between(last, now))
        lines.append(last[is_new & (deviates > _CANDIDATE) & (sizes > max(least, _LONG_MEMORY))])
    memories = lines[-1]
    partial.sweep(np.unique(np.concatenate(lines)))
    drifts = np.zeros(len(now), bool)
    for term in np.split(drift, len(drift)) if len(drift) else ():
        drifts |= partial.between(term, now)[1][0] > _TREND
        partial.sweep(term)
    trending = [names[at] for at in np.unique(owners[~hinges][drifts])]
    if stated is None and not trending:
        offered = np.union1d(offered, memories)
    if (
        stated is None
        and blocks
        and table.units is not None
        and is_short_panel(table, _FEWEST_STEPS)
    ):
        sizes, deviates = leads(terms[~hinges], table.units, earlier[0])
        pairs = (deviates > sure) & (sizes > _LEAST_CORRELATION / 2)
        offered = np.union1d(offered, last[is_new & (pairs.any(axis=0) | pairs.any(axis=1))])
    steps, places = np.divmod(offered - ends[2], len(owners)) if blocks else (offered, offered)
    lags = sorted(
        {(int(step) + 1, int(at)) for step, at in zip(steps, owners[places], strict=True)}
    )
    return Past([(names[at], lag) for lag, at in lags], trending)


def made_by_hand(table: Table, names: Sequence[str]) -> tuple[str, str] | None:
    """A column that holds another's last value, and that other."""
    last = earlier_rows(table, [1])[0]
    rows = np.flatnonzero(last >= 0)[:200]
    columns = [own for name in names if isinstance(own := table[name], Continuous)]
    moving = [own for own in columns if np.count_nonzero(np.diff(own.values[rows])) > FEWEST_ROWS]
    earlier = {own.values[last[rows[1:]]].tobytes(): own.name for own in moving}
    copies = ((own.name, earlier.get(own.values[rows[1:]].tobytes())) for own in moving)
    return next(((name, other) for name, other in copies if other), None)


def _spread(table: Table, name: str) -> tuple[float, str]:
    column = table[name]
    if not isinstance(column, Continuous):
        return 0.0, name
    largest = np.nanmax(np.abs(column.values))  # so that no square overflows
    return float(largest * np.nanstd(column.values / largest)), name


def _usable_past(table: Table, terms: int, stated: int | None) -> NDArray[np.intp]:
    """[lag, row] for the lags that were stated, or else for those that cost few of the rows."""
    if stated is not None:
        check_past(table, stated, len(table) - stated if stated else FEWEST_ROWS)
        earlier = earlier_rows(table, range(1, stated + 1))
        whole = np.asarray((earlier >= 0).all(axis=0))
        check_past(table, stated, free_rows(table, whole) if stated else FEWEST_ROWS)
        return earlier
    most = max(min(MOST_LAGS, _MOST_TERMS // terms, len(table) // 30), 1)
    earlier = earlier_rows(table, range(1, most + 1))
    left = np.array([free_rows(table, own) for own in np.logical_and.accumulate(earlier >= 0)])
    least = max(0.7 * left[0], free_rows(table, np.ones(len(table), bool)) / 3, FEWEST_ROWS)
    return earlier[: int((left >= least).sum())]


def _least_correlation(table: Table) -> float:
    """Taking out a unit's mean makes its T rows correlate by about -1/T (Nickell 1981)."""
    units = 1 if table.units is None else count_of(table.units)
    return max(_LEAST_CORRELATION, 2 * units / len(table))
