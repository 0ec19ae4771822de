"""Exact relations among numbers.

Screens on a few rows name the sets of columns that seem to satisfy an equation, and only those are
fitted. A linear equation may join any number of columns, and so may one among their logarithms.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations, compress, islice

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.blas import one_blas_thread
from docause.native.screens import mark_curves
from docause.stats.curves import standardised
from docause.stats.deterministic.digits import rounding_errors
from docause.stats.deterministic.forms import simplest_form
from docause.stats.deterministic.formula import (
    COARSEST,
    COARSEST_SHARP,
    SPARE_ROWS,
    Numbers,
    allowance,
    exact_inputs,
    slopes,
)
from docause.stats.deterministic.function import (
    Function,
    Mask,
    as_numbers,
    is_numeric,
    own_and_set_rows,
    spread,
    verdict_if_set,
)
from docause.stats.deterministic.screens import (
    MOST_FITTED,
    at_point_mass,
    explained,
    least_left,
    left_of,
    products_of,
    sample_rows,
)
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.table import Categorical, Continuous, Table

_CURVE_ROWS = 64
_MOST_TURNS = 8
_ONE_GROUP = 10
"""So many columns are screened for a curved equation together, and more in groups of partners."""
_ALL_SETS = 24
"""Up to so many columns, a table that is known to hold a function has all small sets screened."""
_MOST_SOLVED = 8
_MISSING = _ONE_GROUP + 1
"""A missing cell counts for more than any set's cells at point masses."""
_CLEARLY_CLOSER = 5
_CONFIRMING = 4
_ALL_DIGITS = 16
"""The characters of a number that was not rounded."""
_FLOOR = 1e-4
"""What the screens may leave unexplained of an equation that holds to all digits."""

Members = tuple[int, ...]
Sets = NDArray[np.intp]


def find_equations(table: Table, *, thorough: bool) -> list[Function]:
    """Each way to solve each minimal equation.

    Waves, sums of products, and products of signed numbers are sought only if `thorough`.
    """
    columns = [column for column in table.columns if isinstance(column, Continuous)]
    if not columns or len(table) < SPARE_ROWS + 2:
        return []
    with np.errstate(all="ignore"):
        found = _among_continuous(table, columns, thorough) if len(columns) > 1 else []
        return found + _with_ratings(table, columns)


def _among_continuous(table: Table, columns: list[Continuous], thorough: bool) -> list[Function]:
    search = _EquationSearch(table, columns)
    search.fit(search.curved_pairs(_MOST_TURNS if thorough else 1))
    if len(columns) > 2:
        search.fit(search.linear_sets(search.sample))
        if thorough or np.count_nonzero(~(search.sample < 0).any(axis=1)) > 2:
            search.fit(search.linear_sets(np.log(np.abs(search.sample)), logged=True))
        search.fit(search.shorter_sets())
        if thorough or search.found:
            search.fit_curved_sets()
    return search.found


def _with_ratings(table: Table, columns: list[Continuous]) -> list[Function]:
    """Sums and products with inputs that have so few values that they are categorical."""
    few = [c for c in table.columns if isinstance(c, Categorical) and is_numeric(c)]
    if not few or len(few) + len(columns) < 3:
        return []
    search = _EquationSearch(table, [*(Continuous(c.name, as_numbers(c)) for c in few), *columns])
    logs = np.log(np.abs(search.sample))
    _allow_for_zeros(search.sample[: len(few)], logs)
    for sets in (search.linear_sets(search.sample), search.linear_sets(logs, logged=True)):
        search.fit(own for own in sets if len(own) > 2 and own[0] < len(few) <= own[-1])
    return search.found


def _allow_for_zeros(ratings: Floats, logs: Floats) -> None:
    """A rate enters a product as 1 + rate or 1 - rate, so it stands for its own logarithm.

    Another 0 leaves its row out. The ratings with most are left out instead, to keep half the rows.
    """
    zeros, lost = (ratings == 0).mean(axis=1).tolist(), 0.0
    for place in sorted(np.flatnonzero(zeros).tolist(), key=zeros.__getitem__):
        if np.fmax.reduce(np.abs(ratings[place])) < 1:
            logs[place] = ratings[place]
        elif (lost := lost + zeros[place]) > 0.5:
            logs[place] = 0


class _EquationSearch:
    def __init__(self, table: Table, columns: Sequence[Continuous]) -> None:
        self._table, self._columns = table, columns
        self.sample = sample_rows(table, columns)
        """[column, row], from rows in which nothing was set."""
        self.found: list[Function] = []
        self._exact = np.array([isinstance(table[own.name], Categorical) for own in columns])
        self._tried: set[Members] = set()
        self._solved: list[frozenset[int]] = []
        self._copies: set[int] = set()

    def fit(self, sets: Iterable[Members]) -> None:
        """Solve each set for each of its members, unless it holds an equation already known."""
        fresh = (own for own in sets if own not in self._tried and self._is_minimal(own))
        for members in islice(fresh, MOST_FITTED + len(self._columns)):
            self._tried.add(members)
            with one_blas_thread():
                found = self._solutions(members)
            if found:
                self.found += found
                self._solved.append(frozenset(members))
                if found[0].kind == "copy" and len(found) == 2:
                    self._copies.add(members[1])

    def curved_pairs(self, most_turns: int) -> list[Members]:
        """The pairs in which one column seldom turns round as the other grows."""
        values = np.ascontiguousarray(self.sample[:, :_CURVE_ROWS])
        turns = np.zeros((len(values), len(values)), np.int64)
        most = min(most_turns, values.shape[1] // 5)
        if not mark_curves(values, values.argsort(axis=1), *values.shape, most, turns):
            return []
        return list(map(tuple, np.argwhere(np.triu(turns | turns.T)).tolist()))

    def linear_sets(self, values: Floats, *, logged: bool = False) -> Iterator[Members]:
        """The sets with a linear equation: among all columns at once, if the rows allow that."""
        whole = np.isfinite(values).all(axis=0)
        if whole.sum() >= len(values) + SPARE_ROWS:
            yield from self._linear_among(values[:, whole], np.arange(len(values)), logged)
            return
        for group in self._partners(min(12, len(values), values.shape[1] // 3)):
            own = values[group][:, np.isfinite(values[group]).all(axis=0)]
            if own.shape[1] >= len(group) + SPARE_ROWS:
                yield from self._linear_among(own, group, logged)

    def shorter_sets(self) -> list[Members]:
        """What is left of two equations once the columns that they share are eliminated."""
        pairs = ((a ^ b, max(len(a), len(b))) for a, b in combinations(self._solved, 2))
        return sorted({tuple(sorted(own)) for own, longer in pairs if 1 < len(own) < longer})

    def _linear_among(self, values: Floats, columns: Sets, logged: bool) -> Iterator[Members]:
        values = standardised(values[:, : len(values) + 4 * SPARE_ROWS])
        left = left_of(products := products_of(values)) + (products.diagonal() < 0.5)
        caps = _FLOOR, 2 * COARSEST, 2 * COARSEST_SHARP
        if left.min() > caps[-1]:
            return
        bar = _FLOOR + (30 if logged else 5) * self._coarseness[columns].max()
        for cap in sorted({min(bar, cap) for cap in caps}) if left.min() < bar else ():
            for places in explained(values, products, left < cap):
                yield tuple(sorted(columns[places].tolist()))

    @one_blas_thread()
    def fit_curved_sets(self) -> None:
        """Fit the sets of three to five columns on which some polynomial vanishes."""
        count = len(self._columns)
        together = math.comb(count + 2, 2) + count + SPARE_ROWS <= self._complete_rows
        if count <= _ONE_GROUP and together and not self.found:
            groups = self._vanishing(np.arange(count)[None], 2)
        elif count <= (_ALL_SETS if self.found else _ONE_GROUP):
            groups = np.arange(count)[None]
        else:
            groups = self._vanishing(self._partners(5), 2)
        for size in (3, 4, 5) if groups.shape[1] <= _ONE_GROUP else (3, 4):
            sets = {own for group in groups.tolist() for own in combinations(sorted(group), size)}
            if minimal := sorted(filter(self._is_minimal, sets)):
                likely = self._vanishing(np.array(minimal), 2 + (size == 3), whole=True)
                self.fit(map(tuple, likely.tolist()))

    def _vanishing(self, sets: Sets, degree: int, *, whole: bool = False) -> Sets:
        """Those on whose complete rows the cubes and monomials up to a degree are dependent.

        If `whole`, each member has to matter: two columns that merely go together closely would
        otherwise pass with any third.
        """
        size = sets.shape[1]
        rows = math.comb(size + degree, degree) + size * (degree < 3) + SPARE_ROWS
        if rows > self.sample.shape[1]:
            return sets[:0]
        values, complete = self._telling_rows(sets, rows)
        sets, values = sets[complete], values[complete]
        usable = (left := least_left(values, degree)) < COARSEST / 2
        if not usable.any():
            return sets[:0]
        usable &= left < (bars := _FLOOR + 10 * self._coarseness[sets].max(axis=1))
        for place in range(size if whole else 0):
            without = least_left(np.delete(values[usable], place, axis=1), degree)
            usable[usable] = left[usable] < without / _CLEARLY_CLOSER
        sets, bars = sets[usable], bars[usable].clip(max=COARSEST)
        if whole:  # skewed columns nearly satisfy some polynomial in so few rows
            values, complete = self._telling_rows(sets, _CONFIRMING * rows)
            complete[complete] = least_left(values[complete], degree) >= bars[complete]
            sets = sets[~complete]
        return sets

    def _telling_rows(self, sets: Sets, rows: int) -> tuple[Floats, Mask]:
        """[set, column, row], standardised, and whether each set has so many complete rows."""
        values = self.sample[:, :rows][sets]
        if self._idle.any():
            chosen = self._idle[sets].sum(axis=1, dtype=np.int8).argsort(axis=1, kind="stable")
            values = self.sample[sets[:, :, None], chosen[:, None, :rows]]
        return standardised(values), np.asarray(~np.isnan(values).any(axis=(1, 2)))

    def _partners(self, size: int) -> Sets:
        """Each column with those that it goes with most, given the others if they are few."""
        values = standardised(self.sample[:, :256])
        values[np.isnan(values)] = 0
        ties = values @ values.T / values.shape[1]
        if len(values) < values.shape[1] / 2:
            ties = gram_inverse(ties, 1e-3)
            ties /= np.sqrt(ties.diagonal())
        np.fill_diagonal(ties, np.inf)
        ties[:, list(self._copies)] = 0
        return np.argpartition(-np.abs(ties), size - 1, axis=1)[:, :size]

    @cached_property
    def _idle(self) -> NDArray[np.int8]:
        """How little each cell shows. Among rows at a point mass, a polynomial always vanishes."""
        return np.asarray(at_point_mass(self.sample) + _MISSING * np.isnan(self.sample), np.int8)

    @cached_property
    def _complete_rows(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.sample).any(axis=0)))

    @cached_property
    def _coarseness(self) -> Floats:
        """Each column's rounding error as a share of its spread. Ratings count as exact."""
        cells = zip(self.sample[:, 0].tolist(), self._exact.tolist(), strict=True)
        if all(exact or len(repr(value)) >= _ALL_DIGITS for value, exact in cells):
            return np.zeros(len(self.sample))
        errors = rounding_errors(self.sample[:, :6]).mean(axis=1) * ~self._exact
        spreads = (np.fmax.reduce(self.sample, axis=1) - np.fmin.reduce(self.sample, axis=1)) / 5
        return np.asarray(np.fmax(errors / np.fmin(self.sample.std(axis=1), spreads), 0.0))

    def _is_minimal(self, members: Members) -> bool:
        if len(members) > 2 and self._copies.intersection(members):
            return False
        return not any(known.issubset(members) for known in self._solved)

    def _solutions(self, members: Members) -> list[Function]:
        values = np.array([self._columns[member].values for member in members])
        errors, found = rounding_errors(values), []
        exact = self._exact[list(members)]
        errors[exact] = 0
        for place in _likeliest_results(values, np.flatnonzero(~exact)):
            rest = [other for other in range(len(members)) if other != place]
            name, *by = (self._columns[members[one]].name for one in (place, *rest))
            numbers = Numbers(values[place], values[rest], errors[place], errors[rest])
            if function := _function(name, by, numbers, *own_and_set_rows(self._table, name, by)):
                found.append(function)
        return found


def _likeliest_results(values: Floats, places: Sets) -> list[int]:
    """All of a few places. Of a long sum's, those that go most with the others."""
    if len(places) > _MOST_SOLVED:
        scaled = np.nan_to_num(standardised(values))
        ties = np.abs(scaled[places] @ scaled.T).sum(axis=1).round(6)
        places = places[np.argsort(-ties, kind="stable")[:_MOST_SOLVED]]
    return sorted(places.tolist())


def _function(
    name: str, by: Sequence[str], numbers: Numbers, own: Mask, touched: Mask
) -> Function | None:
    usual, when_set = numbers.take(own), numbers.take(touched)
    rows = len(usual.target)
    if rows > 2000 and not simplest_form(usual.take(spread(rows, 500)), by):
        return None
    if not (form := simplest_form(usual, by)):
        return None
    agrees = np.zeros(0, bool)
    if touched.any():
        slack = 3 * allowance(form, when_set) + 1e-3 * usual.target.std()
        agrees = np.abs(form.predict(when_set.inputs) - when_set.target) <= slack
    rising = bool((slopes(form.predict, usual.inputs).mean(axis=1) > 0).all())
    facts = form.kind, f"{name} = {form.text}", form.bits, rows, verdict_if_set(agrees), rising
    if form.kind == "steps":
        return Function(name, tuple(by), *facts)
    exact = tuple(compress(by, exact_inputs(form, usual)))
    return Function(name, tuple(by), *facts, exact, form.predict)
