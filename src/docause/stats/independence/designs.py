"""Regressions on curves of the continuous columns, within the cells of the categorical ones.

Arrays of terms are [term, row].
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.curves import centred_ranks, polynomials, standardised
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.codes import cells_of
from docause.tables.table import Categorical, Continuous, Table

_MOST_PAIRED = 5
"""Among more columns than this, products are left out."""
_MOST_PRODUCTS = 40
_MOST_SLOPES = 30
_RIDGE = 1e-9
_CACHED_TERMS = 1 << 23

Rows = NDArray[np.intp]


class DesignMatrix:
    """Least squares on some terms and an intercept for each cell."""

    def __init__(self, terms: Floats, cells: Rows) -> None:
        self._terms, self._cells, self._sizes = terms, cells, np.bincount(cells)
        products, means = terms @ terms.T, self._means(terms)
        ridges = _RIDGE * (products.diagonal() + len(cells))
        self._inverse = gram_inverse(products - means * self._sizes @ means.T, ridges)
        rank = round(len(terms) - float(self._inverse.diagonal() @ ridges))
        self._term_means, self.parameters = means, rank + int(np.count_nonzero(self._sizes))

    def residuals(self, targets: Floats) -> Floats:
        """What the fit leaves of each target."""
        means = self._means(targets)
        weights = targets @ self._terms.T - means * self._sizes @ self._term_means.T
        weights = weights @ self._inverse
        levels = means - weights @ self._term_means
        left = targets - weights @ self._terms
        left -= levels if len(self._sizes) == 1 else levels.take(self._cells, axis=1)
        return np.asarray(left)

    def _means(self, terms: Floats) -> Floats:
        """[term, cell]"""
        if len(self._sizes) == 1:
            return np.asarray(np.add.reduce(terms, axis=1, keepdims=True) / terms.shape[1])
        sums = np.array([np.bincount(self._cells, term) for term in terms])
        return np.asarray(sums.reshape(len(terms), len(self._sizes)) / np.maximum(self._sizes, 1))


class Columns:
    """A table's columns as regressions take them."""

    def __init__(self, table: Table) -> None:
        self._table, columns = table, list(enumerate(table.columns))
        self.values = {p: standardised(c.values) for p, c in columns if isinstance(c, Continuous)}
        """The continuous columns, standardised."""
        self.codes = {p: c.codes for p, c in columns if isinstance(c, Categorical)}
        self.incomplete = {place for place, column in columns if column.missing.any()}
        self.constant = {
            p for p, own in (self.values | self.codes).items() if (own == own[:1]).all()
        }
        kept = max(_CACHED_TERMS // (self._degree * len(table) + 1), _MOST_PAIRED)
        self._curves = lru_cache(kept)(self._curves_of)

    def complete_rows(self, variables: Sequence[int]) -> Rows:
        """The rows that have all of these."""
        complete = np.ones(len(self._table), np.bool_)
        for variable in self.incomplete.intersection(variables):
            complete &= ~self._table.columns[variable].missing
        return np.flatnonzero(complete)

    def cells(self, variables: Sequence[int], rows: Rows) -> Rows:
        """For each row, its combination of the categorical ones among these, numbered from 0."""
        codes = [self.codes[variable][rows] for variable in variables if variable in self.codes]
        cells = cells_of(np.array(codes, np.int16).reshape(len(codes), len(rows)))
        return np.asarray(((np.bincount(cells) > 0).cumsum() - 1)[cells]) if codes else cells

    def lines(self, variables: Sequence[int], rows: Rows) -> Floats:
        """The continuous ones among these."""
        lines = [self.values[variable][rows] for variable in variables if variable in self.values]
        return np.array(lines).reshape(len(lines), len(rows))

    def curves(self, variables: Sequence[int], rows: Rows, cells: Rows) -> Floats:
        """The lines, their squares and cubes, polynomials in their ranks, products of these, and
        slopes for the commonest cells, as far as the rows allow."""
        numbers = [variable for variable in variables if variable in self.values]
        degree = min(max(int(1.5 * len(rows) ** 0.25) - len(numbers), 2), self._degree)
        own = [self._curves(variable)[: 3 + degree] for variable in numbers]
        if not np.array_equal(rows, np.arange(len(self._table))):
            own = [curves.take(rows, axis=1) for curves in own]
        terms = [term for curves in own for term in curves]
        if 1 < len(own) <= _MOST_PAIRED:
            terms += [x[0] * y[0] for x, y in combinations(own, 2)]
            if len(own) == 2:
                terms += [own[0][1] * own[1][0], own[0][0] * own[1][1]]
            room = min(int(1.5 * len(rows) ** 0.4), _MOST_PRODUCTS)
            for powers in _mixed_powers(len(own), degree, room):
                first, *others = (own[place][2 + power] for place, power in powers)
                terms.append(math.prod(others, start=first))
        if own and cells.any():
            most = min(len(rows) // (20 * len(own)), _MOST_SLOPES)
            terms += [x[0] * flag for flag in indicators(cells, most + 1)[1:] for x in own]
        return np.array(terms).reshape(len(terms), len(rows))

    def design(self, variables: Sequence[int], rows: Rows) -> DesignMatrix:
        """The regression on the curves and cells of these."""
        cells = self.cells(variables, rows)
        return DesignMatrix(self.curves(variables, rows, cells), cells)

    @cached_property
    def _degree(self) -> int:
        return min(max(int(1.5 * len(self._table) ** 0.25), 2), 12)

    def _curves_of(self, variable: int) -> Floats:
        line = self.values[variable]
        ranked = polynomials(centred_ranks(line), self._degree)
        return np.vstack([line, line**2, line * line**2, ranked])


def indicators(codes: NDArray[np.integer], most: int) -> Floats:
    """A flag for each of the commonest states."""
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:most]
    return np.array(codes == commonest[:, None], np.float64)


@lru_cache(maxsize=256)
def _mixed_powers(count: int, highest: int, room: int) -> list[list[tuple[int, int]]]:
    """Products of several columns as (column, power), up to the degree for which there is room."""
    found: list[list[tuple[int, int]]] = []
    for degree in range(2, highest + 2):
        terms = (
            own for own in combinations_with_replacement(range(count), degree) if own[0] != own[-1]
        )
        more = [[(place, own.count(place)) for place in dict.fromkeys(own)] for own in terms]
        if found and len(found) + len(more) > room:
            break
        found += more
    return found
