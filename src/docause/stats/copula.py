"""The Gaussian copula: each number is some rising function of a Gaussian one (the nonparanormal of
Liu, Lafferty and Wasserman 2009). Ranks alone then hold the evidence, whatever a column's shape.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.curves import linear_terms, polynomials
from docause.stats.subsampling import at_most, sampled
from docause.tables.table import Continuous, Table

_DEGREE = 4
_BLOCK = 64
_MOST_ROWS = 5000
"""Enough to show a departure of 0.003 nats for each row."""


@dataclass(frozen=True, eq=False)
class TiedResiduals(Continuous):
    """What a regression leaves of the normal scores of a column with ties.

    Among tied rows they vary only with the regressors, so the ranks and curves of two such columns
    agree, however independent they are given those. Only their correlations count.
    """


def normal_scores(
    values: Floats, generator: np.random.Generator | None = None, apart: float = 1.0
) -> Floats:
    """The mean of the standard Gaussian over each value's share of the ranks. Missing stays NaN.

    With a generator, tied values move `apart` of the way to draws from that stretch. The whole way
    makes the result exactly Gaussian (the randomised quantiles of Dunn and Smyth 1996).
    """
    order = values.argsort()[: len(values) - np.count_nonzero(np.isnan(values))]
    ordered, scores = values[order], np.full(len(values), np.nan)
    breaks = np.ones(len(order) + 1, np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=breaks[1:-1])
    edges = breaks.nonzero()[0]
    ties, heights = edges[1:] - edges[:-1], _heights(len(order))[edges]
    means = (heights[:-1] - heights[1:]) * len(order) / ties
    scores[order] = means.repeat(ties) if len(ties) < len(order) else means
    if generator is not None and len(ties) < len(order):
        from scipy.special import ndtri

        shares = generator.uniform(1e-9, 1 - 1e-9, len(values))[order]
        drawn = ndtri((edges[:-1].repeat(ties) + shares * ties.repeat(ties)) / len(order))
        scores[order] += apart * (drawn - scores[order]) * (ties > 1).repeat(ties)
    return scores


@lru_cache(maxsize=4)
def _heights(rows: int) -> Floats:
    """The standard Gaussian's density at each of its quantiles."""
    from scipy.special import ndtri

    return np.asarray(np.exp(-0.5 * ndtri(np.linspace(0, 1, rows + 1)) ** 2) / math.sqrt(math.tau))


def blurred_scores(values: Floats, generator: np.random.Generator) -> Floats:
    """Normal scores whose ties are moved a little apart, ever less with more rows.

    Two columns that are nearly constant correlate fully if their rare values share a row, though
    the chance of that is 1 / rows. A blur that adds 2 / sqrt(rows) of the variance that the ties
    hide leaves such a coincidence about the evidence that it deserves, and other pairs all theirs.
    """
    return normal_scores(values, generator, min(4 / max(len(values), 1), 1) ** 0.25)


def ranks_of(scores: Floats) -> Floats:
    """From normal scores, about the centred ranks, without sorting again."""
    return np.asarray(np.tanh(0.85 * scores))


def in_normal_scores(table: Table) -> Table:
    """The table with `blurred_scores` for every number, in an order that the rows' values fix."""
    table, generator = sampled(table, len(table)), np.random.default_rng(0)
    columns = (
        replace(c, values=blurred_scores(c.values, generator)) if type(c) is Continuous else c
        for c in table.columns
    )
    return replace(table, columns=tuple(columns))


class Departures(NamedTuple):
    """[a, b]: the nats for each row that a tells of the number b, beyond chance and ties."""

    line: Floats  # by a straight line through the normal scores
    curve: Floats  # by a curve, beyond that
    spread: Floats  # by the spread around the line

    @property
    def columns(self) -> NDArray[np.bool_]:
        """Whether each column is in a pair that departs."""
        pairs = (self.curve > 0) | (self.spread > 0)
        return np.asarray(pairs.any(axis=0) | pairs.any(axis=1))

    @property
    def spread_alone(self) -> NDArray[np.bool_]:
        """Where the spread tells more than the mean does."""
        return np.asarray(self.spread > np.maximum(self.line + self.curve, 0))


def departures(table: Table) -> Departures:
    """How far each pair of columns is from the Gaussian copula, by score tests.

    The responses are exactly Gaussian, so chance is the same for columns of any shape. Ties hide a
    share of the Gaussian behind them, and so curve up to that share of a line: this is allowed for.
    """
    table = at_most(table, _MOST_ROWS)
    rows, size, generator = len(table), len(table.columns), np.random.default_rng(0)
    responses, hidden = np.zeros((size, rows), np.float32), np.zeros(size)
    terms = np.zeros((size, _DEGREE + 3, rows), np.float32)
    seen = ~np.array([column.missing for column in table.columns])
    for place, column in enumerate(table.columns):
        if not isinstance(column, Continuous):
            flags = linear_terms(column)[:2]
            terms[place, 1 : 1 + len(flags)], terms[place, : len(flags[:1])] = flags, flags[:1]
            continue
        terms[place, 0] = scores = np.where(seen[place], normal_scores(column.values), 0)
        responses[place] = np.where(seen[place], normal_scores(column.values, generator), 0)
        hidden[place] = 1 - scores @ scores / max(np.count_nonzero(seen[place]), 1)
        terms[place, 3:] = polynomials(ranks_of(scores), _DEGREE)
        terms[place, 1:3] = terms[place, 3:5]
    _make_orthonormal(terms, seen, [1, 2])
    _make_orthonormal(terms, seen, [0, *range(3, _DEGREE + 3)])
    parts = [_told(terms[start : start + _BLOCK], responses) for start in range(0, size, _BLOCK)]
    line, curve, spread = np.concatenate(parts, axis=1)
    chance = (_DEGREE + 2 * math.log(size) + 4) / rows
    allowed = chance + (hidden[:, None] + hidden) * line + np.diag(np.full(size, np.inf))
    return Departures(line, curve - allowed, spread - allowed)


def _make_orthonormal(
    terms: NDArray[np.float32], seen: NDArray[np.bool_], places: list[int]
) -> None:
    """For all columns at once: these terms get mean 0, and are 0 in the rows that are not seen."""
    earlier = [seen / np.sqrt(seen.mean(axis=1, keepdims=True, dtype=np.float32) + 1e-9)]
    for own in (terms[:, place] for place in places):
        own *= seen
        for unit in earlier:
            own -= np.vecdot(own, unit)[:, None] / own.shape[1] * unit
        squares = np.vecdot(own, own)[:, None] / own.shape[1]
        own *= (squares > 1e-6) / np.sqrt(squares + 1e-12)
        earlier.append(own)


def _told(terms: NDArray[np.float32], responses: NDArray[np.float32]) -> Floats:
    """[kind, a, b]. Each a has its line, two terms for the spread, and its further curves."""

    def means(own: NDArray[np.float32], other: NDArray[np.float32]) -> Floats:
        products = own.reshape(-1, own.shape[-1]) @ other.T
        return np.asarray(products.reshape(*own.shape[:2], -1), np.float64) / len(responses.T)

    lines, sizes, linear = terms[:, :1], terms[:, 1:3], means(terms, responses)
    slopes = linear[:, :1]
    left = np.maximum((responses**2).mean(axis=1) - slopes[:, 0] ** 2, 1e-4)
    squares = means(sizes, responses**2) - 2 * slopes * means(sizes * lines, responses)
    squares += slopes**2 * (sizes * lines**2).mean(axis=2, keepdims=True)
    line, curve = 0.5 * np.log1p(slopes[:, 0] ** 2 / left), (linear[:, 3:] ** 2).sum(axis=1)
    return np.array(
        [line, curve / (2 * left), (squares**2).sum(axis=1) / (4 * left**2)], np.float64
    )
