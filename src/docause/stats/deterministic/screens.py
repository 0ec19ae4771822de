"""Quick looks at a few rows, which say what is worth fitting."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.stats.deterministic.formula import SPARE_ROWS
from docause.stats.deterministic.function import Mask, spread
from docause.stats.regression.least_squares import gram_inverse
from docause.tables.table import Continuous, Table

MOST_FITTED = 300

_RIDGE = 5e-15
"""For each term, a little more than summing and factorising can lose."""


def explained(values: Floats, products: Floats, fixed: Mask) -> Iterator[list[int]]:
    """Each fixed column with those of the earlier free ones that it needs."""
    for last in np.flatnonzero(fixed)[:MOST_FITTED]:
        before = np.flatnonzero(~fixed[:last])
        inverse = gram_inverse(products[np.ix_(before, before)], 0.0)
        weights = inverse @ products[before, last]
        error = (values[last] - weights @ values[before]).std() + 1e-9
        spare = math.sqrt(values.shape[1] - len(before))
        needed = before[np.abs(weights) * spare > 4.5 * error * np.sqrt(inverse.diagonal())]
        if len(needed):
            yield [*needed, last]


def products_of(terms: Floats) -> Floats:
    """The mean products of [..., term, row], with the ridge that lets dependent terms factorise."""
    products: Floats = terms @ terms.swapaxes(-1, -2) / terms.shape[-1]
    diagonal = np.einsum("...ii->...i", products)
    diagonal += _RIDGE * max(terms.shape[-2], 10) * (diagonal + 1)
    return products


def left_of(products: Floats) -> Floats:
    """The spread of each term that those before it leave unexplained."""
    return np.asarray(np.linalg.cholesky(products).diagonal(axis1=-2, axis2=-1))


def least_left(values: Floats, degree: int) -> Floats:
    """For each of [set, column, row], how near its cubes and monomials come to being dependent."""
    count, size, rows = values.shape
    padded = np.concatenate([np.ones((count, 1, rows)), values], axis=1)
    first, second, third = _factors(size, degree)
    terms = padded.take(first, axis=1)
    terms *= padded.take(second, axis=1)
    terms[:, -len(third) :] *= padded.take(third, axis=1)
    return np.asarray(left_of(products_of(terms)).min(axis=1))


@lru_cache(maxsize=32)
def _factors(size: int, degree: int) -> tuple[Integers, Integers, Integers]:
    """Each monomial's first and second factor, where 0 stands for 1, and the last ones' third."""
    places = range(1, size + 1)
    cubes = (
        [*combinations_with_replacement(places, 3)] if degree > 2 else [(p, p, p) for p in places]
    )
    pairs = [*combinations_with_replacement(range(size + 1), 2), *(cube[:2] for cube in cubes)]
    first, second = np.array(pairs).T.copy()
    return first, second, np.array(cubes)[:, 2].copy()


def at_point_mass(values: Floats) -> Mask:
    """The cells of [column, row] at a value that fills a whole quarter of its column."""
    places = np.arange(5) * (values.shape[1] - 1) // 4
    quartiles = np.sort(values, axis=1)[:, places]
    masses = np.where(quartiles[:, 1:] == quartiles[:, :-1], quartiles[:, 1:], np.nan)
    return np.asarray((values[:, :, None] == masses[:, None]).any(axis=2))


def sample_rows(table: Table, columns: Sequence[Continuous]) -> Floats:
    """Rows from the least disturbed regime that has enough; more if cells are missing or tied."""
    wanted, rows = max(len(columns) + 4 * SPARE_ROWS, 128), None
    if len(table.regimes) > 1:
        sizes = np.bincount(table.regime_codes, minlength=len(table.regimes))
        ranks = [
            (size < 3 * SPARE_ROWS, len(regime.cut + regime.shifted), -size, regime)
            for size, regime in zip(sizes.tolist(), table.regimes, strict=True)
        ]
        if not min(ranks)[0]:
            rows = np.flatnonzero(table.regime_codes == ranks.index(min(ranks)))

    def drawn(count: int) -> Floats:
        places = (
            _scattered(len(table), count) if rows is None else rows[_scattered(len(rows), count)]
        )
        return np.array([column.values[places] for column in columns])

    sample = drawn(wanted)
    return drawn(8 * wanted) if (np.isnan(sample) | at_point_mass(sample)).any() else sample


@lru_cache(maxsize=32)
def _scattered(rows: int, count: int) -> Integers:
    """Rows from all over, in an order in which the first few are from all over too."""
    places = np.array(range(rows)[spread(rows, count)], np.int64)
    return places[np.argsort(np.arange(len(places)) * 0.618034 % 1)]
