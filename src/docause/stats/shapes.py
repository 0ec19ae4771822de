"""Which of three nested models a table's numbers call for, and on what scale.

Straight lines with Gaussian noise come first, then the same between normal scores, and last curves
with noise of any shape. The first two score all DAGs of a class alike. The third prefers directions
by shape, rightly only if it fits, so it is used only where the second clearly misses something.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.copula import departures, normal_scores, ranks_of
from docause.stats.curves import MOST_STATES, linear_terms, orthonormal, polynomials, standardised
from docause.stats.outliers import blanked_rows, unexplained, without_outliers
from docause.stats.subsampling import at_most, sampled
from docause.tables.table import Categorical, Continuous, Table

CURVED_WORK = 1_500_000
"""Rows times columns, where a category counts as its states (up to 6) squared."""
_FEWEST_CURVED_ROWS, MOST_CURVED_ROWS = 2000, 30_000
_CURVED = 0.01
"""The nats for each row that a curve must add to the copula: 2% of the variance that is left."""
_SPREAD = 0.05
"""The same for a changing spread, which biases no slope: about a doubling between two halves."""
_FEWEST_ROWS = 100
"""For logistic regressions, which fewer rows often separate perfectly."""
_MOST_PRODUCTS = 2e9
"""Beyond so many rows times pairs of columns, each column is only looked at alone."""
_MOST_TERMS = 30_000_000
_SCALE_ROWS = 2000
"""The rows that decide between a column and its normal scores."""
_CLEARLY_BETTER = 1.15
"""Where effects add, either scale explains about as much, and only the numbers' own is right."""
_BLOCK = 256

Numbers = NDArray[np.floating[Any]]


def suits_curves(table: Table, kind: str) -> tuple[str | None, tuple[str, ...]]:
    """The name of the score or test that the rows call for, or None for the usual, and notes."""
    sample = kind == "score" and curved_rows(table) < len(table)
    how = f", on a sample of {curved_rows(table):,} rows" * sample
    if not is_gaussian(table):
        sign = "the numbers depart from straight lines with Gaussian noise"
        name = "copula" if is_gaussian_copula(table) else "nonlinear"
        how *= name == "nonlinear" or any(isinstance(c, Categorical) for c in table.columns)
        return name, (f"{sign}, so the {kind} {name} was used{how}",)
    if kind == "score" and len(table) >= _FEWEST_ROWS and has_free_category(table):
        return "logistic", (f"the score logistic was used{how}",) * sample
    return None, ()


def has_free_category(table: Table) -> bool:
    """Whether a number may cause a category: one that the experiments' labels don't fix."""
    states = [c.codes for c in table.columns if isinstance(c, Categorical)]
    if len(states) == len(table.columns) or not len(table):
        return False
    examples = np.zeros(len(table.regimes), np.intp)
    examples[table.regime_codes] = np.arange(len(table))
    return any((codes != codes[examples][table.regime_codes]).any() for codes in states)


def curved_rows(table: Table) -> int:
    """The most rows that a score with regressions looks at. A category takes longer than a number.

    An effect that only more rows would show is no larger than the error of the fitted curves.
    """
    sizes = (min(len(c.states), 6) if isinstance(c, Categorical) else 1 for c in table.columns)
    rows = CURVED_WORK // max(sum(size * size for size in sizes), 1)
    return min(max(rows, _FEWEST_CURVED_ROWS), MOST_CURVED_ROWS)


def is_gaussian_copula(table: Table) -> bool:
    """Whether straight lines between normal scores miss little of any pair's dependence."""
    found = departures(sampled(table, curved_rows(table)))
    return bool(found.curve.max() < _CURVED and found.spread.max() < _SPREAD)


def is_gaussian(table: Table) -> bool:
    """Whether the third and fourth moments are those of the conditional-Gaussian model.

    Curves, skew, outliers and changes of slope or spread all show in them. Of rows with different
    variables set, the largest group is looked at.
    """
    if all(isinstance(column, Categorical) for column in table.columns):
        return True
    cuts = [regime.cut for regime in table.regimes]
    groups = np.array([cuts.index(cut) for cut in cuts])[table.regime_codes]
    largest = max(
        zip(np.bincount(groups, minlength=len(cuts)), cuts, range(len(cuts)), strict=True)
    )[2]
    rows = table if len(set(cuts)) == 1 else table.take(groups == largest)
    terms = sum(
        min(len(c.states), MOST_STATES) if isinstance(c, Categorical) else 1 for c in rows.columns
    )
    rows = at_most(rows, max(_MOST_TERMS // terms, _SCALE_ROWS))
    free = {
        c.name: c.values
        for c in rows.columns
        if isinstance(c, Continuous) and c.name not in cuts[largest]
    }
    if not free or len(rows) < 2:
        return True
    given = [
        terms
        for column in rows.columns
        if column.name not in free
        for terms in linear_terms(column)
    ]
    levels = np.array(given).reshape(len(given), len(rows))
    if 4 * len(levels) > len(rows):
        return False
    left: Numbers = standardised(np.array(list(free.values()))).astype(np.float32)
    present = ~np.isnan(left)
    left[~present] = 0
    if len(levels):
        levels = orthonormal(levels - levels.mean(axis=1, keepdims=True))
        left = (left - left @ levels.T @ levels / len(rows)) * present
    counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
    left /= np.sqrt((left * left).sum(axis=1, keepdims=True) / counts + 1e-12)
    excess = _excess(left, present, levels) / np.sqrt(counts)
    return bool(abs(excess).max() < math.sqrt(2 * math.log(excess.size)) + 2.5)


def _excess(values: Numbers, present: NDArray[np.bool_], levels: Floats) -> Floats:
    """[column, moment]: sums of Hermite's polynomials, with at most unit variance for each row."""
    squares = values * values
    second, third = squares - present, values * (squares - 3)
    if len(values) * values.size > _MOST_PRODUCTS:
        skew, tails = ((own * values).sum(axis=1, keepdims=True) for own in (second, third))
    else:
        skew, tails = second @ values.T, third @ values.T
    if len(levels) * len(values) * values.size > _MOST_PRODUCTS / 10:
        changes = [second @ levels.T]
    else:
        changes = [(values * level) @ values.T for level in levels]
    return np.hstack([skew / 6**0.5, tails / 24**0.5, *(own / 2**0.5 for own in changes)])


def straightened(table: Table) -> Table:
    """The table with missing values for outliers, and normal scores where the scale misleads."""
    return _straightened(table)[0]


def drop_outliers(table: Table) -> tuple[Table, list[int]]:
    """Straightened, and without rows that hold an outlier, unless those are many; and the places
    of the columns that are now normal scores.

    With a typical value for an outlier, other columns would be its proxies. Where some errors lie
    far out, others land among the usual values, and only the rest of their rows gives them away.
    """
    straight, places = _straightened(table)
    far = blanked_rows(table, straight.columns)
    if not 0 < far.sum() < len(table) / 4:
        return straight, places
    rest = straight.take(~far)
    return rest.take(~blanked_rows(rest, without_outliers(rest, unexplained(rest)))), places


def _straightened(table: Table) -> tuple[Table, list[int]]:
    tame = replace(table, columns=tuple(without_outliers(table)))
    places = _better_as_scores(at_most(tame, _SCALE_ROWS))
    columns = list(tame.columns)
    for place in places:
        columns[place] = Continuous(table.names[place], normal_scores(np.asarray(columns[place])))
    return replace(table, columns=tuple(columns)), places


def _has_point_mass(values: Floats) -> bool:
    """Whether one value is clearly over twice as common as any other, unlike rounded ones."""
    ties = np.sort(np.unique(values[~np.isnan(values)], return_counts=True)[1])
    return len(ties) > 1 and bool(ties[-1] > 2 * ties[-2] + 3 * math.sqrt(ties[-1]))


def _better_as_scores(table: Table) -> list[int]:
    """The numbers that have a point mass, that no other column explains, or whose normal scores the
    others explain clearly better, as with effects that multiply."""
    rivals, blocks = {}, []
    for place, column in enumerate(table.columns):
        terms = linear_terms(column)
        if isinstance(column, Continuous):
            scores = np.nan_to_num(normal_scores(column.values))
            rivals[place] = np.vstack([terms, standardised(scores)])
            terms = np.vstack([rivals[place], polynomials(ranks_of(scores), 4) * ~column.missing])
        centred = terms - terms.mean(axis=1, keepdims=True)
        blocks.append(orthonormal(centred) if centred.any() else np.zeros((1, len(table))))
    sizes, places, better = np.array([len(block) for block in blocks]), list(rivals), []
    basis = np.vstack(blocks, dtype=np.float32)
    chance = (sizes + 10 + 2 * math.log(len(sizes))) / len(table)
    for part in (places[start : start + _BLOCK] for start in range(0, len(places), _BLOCK)):
        products = np.vstack([rivals[place] for place in part], dtype=np.float32) @ basis.T
        shares = np.add.reduceat((products / len(table)) ** 2, sizes.cumsum() - sizes, axis=1)
        nats = -np.log1p(-np.clip(shares - chance, 0, 1 - 1e-6)).reshape(len(part), 2, -1)
        nats[range(len(part)), :, part] = 0
        plain, scored = nats.sum(axis=2).T
        masses = [_has_point_mass(np.asarray(table.columns[place])) for place in part]
        better += np.array(part)[
            (scored > _CLEARLY_BETTER * plain) | (scored == 0) | masses
        ].tolist()
    return better
