"""Ranks, bins and polynomials: the terms from which curves are fitted."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.tables.table import MISSING, Categorical, Column, Continuous, Table

MOST_STATES = 32
"""The states of one column that get a term of their own."""


def orthonormal(terms: Floats) -> Floats:
    """Uncorrelated terms with a mean square of 1 that span these, rounding noise aside."""
    squares, axes = np.linalg.eigh(terms @ terms.T / max(terms.shape[1], 1))
    kept = squares > max(1e-9, 1e-13 * squares.max(initial=0))
    basis: Floats = (axes[:, kept] / np.sqrt(squares[kept])).T @ terms
    return basis


def centred_ranks(values: Floats) -> Floats:
    """Ranks scaled to lie between -1 and 1. Ties share theirs, and missing cells rank last."""
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    seen = max(int(np.count_nonzero(~np.isnan(values))), 1)
    ranks: Floats = ((2 * np.cumsum(ties) - ties) / seen - 1)[places]
    return ranks


def polynomials(ranks: Floats, degree: int) -> Floats:
    """Legendre's, from degree 1. On ranks they are bounded and nearly uncorrelated."""
    terms = np.ones((degree + 1, *ranks.shape))
    terms[1:2] = ranks
    for n in range(2, degree + 1):
        terms[n] = (terms[n - 1] * ranks * (2 * n - 1) - terms[n - 2] * (n - 1)) / n
    return terms[1:]


def linear_terms(column: Column) -> Floats:
    """[term, row]: the standardised numbers, or a flag for each state but one. Missing is 0."""
    if isinstance(column, Continuous):
        return np.where(column.missing, 0, standardised(column.values))[None]
    codes = np.minimum(by_frequency(column), MOST_STATES - 1)
    return np.array(codes == np.arange(1, codes.max(initial=0) + 1)[:, None], np.float64)


def by_frequency(column: Categorical) -> Integers:
    """Each row's state, numbered from the commonest, which missing values join."""
    counts = np.bincount(column.codes + 1, minlength=2)[1:]
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.append(ranks, 0)[column.codes]


def binned(table: Table, bins: int) -> Table:
    """The table with each continuous column cut into bins of about equally many rows."""
    states = tuple(map(str, range(bins)))

    def cut(column: Column) -> Column:
        if isinstance(column, Categorical):
            return column
        codes = np.where(column.missing, MISSING, (centred_ranks(column.values) + 1) / 2 * bins)
        return Categorical(column.name, states, codes.astype(np.int16))

    return replace(table, columns=tuple(map(cut, table.columns)))


def standardised(values: Floats) -> Floats:
    """Along the last axis: mean 0 and variance 1, or all 0 if all are the same. NaN stays NaN."""
    low = np.fmin.reduce(values, axis=-1, initial=np.inf, keepdims=True)
    high = np.fmax.reduce(values, axis=-1, initial=-np.inf, keepdims=True)
    size = np.where(low < high, np.maximum(-low, high), np.inf)
    scaled: Floats = values / size  # so that no square overflows or vanishes
    missing: NDArray[np.bool_] | np.bool_ = np.isnan(scaled)
    seen = np.asarray(max(values.shape[-1], 1))
    if missing.any():
        seen = np.maximum(values.shape[-1] - np.count_nonzero(missing, axis=-1, keepdims=True), 1)
    else:
        missing = np.False_  # as an index, it costs nothing
    scaled[missing] = 0
    scaled -= scaled.sum(axis=-1, keepdims=True) / seen
    scaled[missing] = 0
    scaled /= np.sqrt(np.vecdot(scaled, scaled)[..., None] / seen) + 1e-300
    scaled[missing] = np.nan
    return scaled
