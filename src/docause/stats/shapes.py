"""Whether a table's numbers depart from straight lines with Gaussian noise, and on what scale."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats, Integers
from docause.stats.curves import centred_ranks, orthonormal, polynomials
from docause.stats.moments import standardised
from docause.stats.subsampling import sampled
from docause.tables.table import Categorical, Column, Continuous, Table

CURVED_WORK = 1_500_000
"""Rows times columns, where a category counts as its states (up to 6) squared."""
_CURVED_ROWS = (2000, 30_000)
_MOST_STATES = 32
"""The states of one column that get a term of their own."""
_FEWEST_ROWS = 100
_MOST_PRODUCTS = 2e9
"""Beyond so many rows times pairs of columns, each column is only looked at alone."""
_MOST_TERMS = 30_000_000
_SCALE_ROWS = 2000
"""The rows that decide between a column and its normal scores."""
_CLEARLY_BETTER = 1.15
_CROWDED = 10.0
_BLOCK = 256

Numbers = NDArray[np.floating[Any]]


def suits_curves(table: Table, kind: str) -> tuple[str | None, tuple[str, ...]]:
    """The name of the score or test that the rows call for, or None for the usual, and notes."""
    sample = kind == "score" and curved_rows(table) < len(table)
    how = f", on a sample of {curved_rows(table):,} rows" * sample
    if not is_gaussian(table):
        sign = "the numbers depart from straight lines with Gaussian noise"
        return "nonlinear", (f"{sign}, so the {kind} nonlinear was used{how}",)
    if kind == "score" and _suits_logistic(table):
        return "logistic", (f"the score logistic was used{how}",) * sample
    return None, ()


def _suits_logistic(table: Table) -> bool:
    """Whether a number may cause a category: one that the experiments' labels don't fix."""
    states = [c.codes for c in table.columns if isinstance(c, Categorical)]
    if len(states) == len(table.columns) or len(table) < _FEWEST_ROWS:
        return False
    examples = np.zeros(len(table.regimes), np.intp)
    examples[table.regime_codes] = np.arange(len(table))
    return any((codes != codes[examples][table.regime_codes]).any() for codes in states)


def curved_rows(table: Table) -> int:
    """The most rows that a score with regressions looks at. A category takes longer than a number.

    An effect that only more rows would show is no larger than the error of the fitted curves.
    """
    sizes = (min(len(c.states), 6) if isinstance(c, Categorical) else 1 for c in table.columns)
    return int(np.clip(CURVED_WORK // max(sum(size * size for size in sizes), 1), *_CURVED_ROWS))


def is_gaussian(table: Table) -> bool:
    """Whether the third and fourth moments are those of the conditional-Gaussian model.

    Curves, skew, outliers and changes of slope or spread all show in them. Too few rows show
    nothing. Of rows with different variables set, the largest group is looked at.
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
        min(len(c.states), _MOST_STATES) if isinstance(c, Categorical) else 1 for c in rows.columns
    )
    if len(rows) > (most := max(_MOST_TERMS // terms, _SCALE_ROWS)):
        rows = sampled(rows, most)
    free = {
        c.name: c.values
        for c in rows.columns
        if isinstance(c, Continuous) and c.name not in cuts[largest]
    }
    if not free or len(rows) < _FEWEST_ROWS:
        return True
    given = [
        terms for column in rows.columns if column.name not in free for terms in _lines(column)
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


def _lines(column: Column) -> Floats:
    """[term, row]: the standardised numbers, or a flag for each state but one. Gaps are 0."""
    if isinstance(column, Continuous):
        return np.nan_to_num(standardised(column.values))[None]
    codes = np.minimum(by_frequency(column), _MOST_STATES - 1)
    return np.array(codes == np.arange(1, codes.max(initial=0) + 1)[:, None], np.float64)


def by_frequency(column: Categorical) -> Integers:
    """Each row's state, numbered from the commonest, which gaps join."""
    counts = np.bincount(column.codes + 1, minlength=2)[1:]
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.append(ranks, 0)[column.codes]


def straightened(table: Table) -> Table:
    """The table with gaps for wild values, and normal scores for numbers whose scale misleads.

    So it does with effects that multiply. The sign of it is that the other columns explain clearly
    more of the normal scores than of the numbers.
    """
    if len(table) < _FEWEST_ROWS:
        return table
    columns = _tamed(table)
    tame = replace(table, columns=tuple(columns))
    for place in _better_as_scores(sampled(tame, _SCALE_ROWS) if len(tame) > _SCALE_ROWS else tame):
        column = columns[place]
        assert isinstance(column, Continuous)
        scores = np.where(column.missing, np.nan, _normal_scores(centred_ranks(column.values)))
        columns[place] = replace(column, values=scores)
    return replace(table, columns=tuple(columns))


def drop_outliers(table: Table) -> Table:
    """Straightened, and without the rows that hold a slip, unless those are many.

    With a typical value for a wild one, other columns would stand in for it. Where some slips lie
    far out, others land among the usual values, and only the rest of their rows gives them away.
    """
    straight = straightened(table)
    wild = _blanked(table, straight.columns)
    if not 0 < wild.sum() < len(table) / 4:
        return straight
    rest = straight.take(~wild)
    return rest.take(~_blanked(rest, _tamed(rest, _unexplained(rest))))


def _blanked(table: Table, columns: Sequence[Column]) -> NDArray[np.bool_]:
    pairs = zip(table.columns, columns, strict=True)
    return np.asarray(np.any([old.missing != new.missing for old, new in pairs], axis=0))


def _unexplained(table: Table) -> dict[int, Floats]:
    """For each number, what a straight regression on all other columns leaves, up to scale."""
    blocks = [_lines(column) for column in table.columns]
    lines, starts = np.vstack(blocks), np.cumsum([0, *map(len, blocks)])
    if 4 * len(lines) > len(table):
        return {}
    lines -= lines.mean(axis=1, keepdims=True)
    left = np.linalg.solve(lines @ lines.T + 1e-4 * len(table) * np.eye(len(lines)), lines)
    return {p: left[starts[p]] for p, c in enumerate(table.columns) if isinstance(c, Continuous)}


def _normal_scores(ranks: Floats) -> Floats:
    """Tukey's lambda approximation, which spares the import of SciPy. Ranks of gaps give 0."""
    shares = np.where(ranks < 1, (ranks + 1) / 2, 0.5)
    return np.asarray(4.91 * (shares**0.14 - (1 - shares) ** 0.14))


def _better_as_scores(table: Table) -> list[int]:
    rivals, blocks = {}, []
    for place, column in enumerate(table.columns):
        terms = _lines(column)
        if isinstance(column, Continuous):
            ranks = centred_ranks(column.values)
            rivals[place] = np.vstack([terms, standardised(_normal_scores(ranks))])
            terms = np.vstack([rivals[place], polynomials(ranks, 4) * ~column.missing])
        centred = terms - terms.mean(axis=1, keepdims=True)
        blocks.append(orthonormal(centred) if centred.any() else np.zeros((1, len(table))))
    sizes, places, better = np.array([len(block) for block in blocks]), list(rivals), []
    basis, chance = np.vstack(blocks, dtype=np.float32), (sizes + 15) / len(table)
    for part in (places[start : start + _BLOCK] for start in range(0, len(places), _BLOCK)):
        products = np.vstack([rivals[place] for place in part], dtype=np.float32) @ basis.T
        shares = np.add.reduceat((products / len(table)) ** 2, sizes.cumsum() - sizes, axis=1)
        nats = -np.log1p(-np.clip(shares - chance, 0, 1 - 1e-6)).reshape(len(part), 2, -1)
        nats[range(len(part)), :, part] = 0
        plain, scored = nats.sum(axis=2).T
        better += np.array(part)[scored > _CLEARLY_BETTER * plain].tolist()
    return better


def _tamed(table: Table, judged: dict[int, Floats] | None = None) -> list[Column]:
    """The columns with gaps for wild values that nothing else in their rows explains or follows.

    Such are slips and glitches. Values that crowd into one experiment, one state or one tail of
    another column stay, since leaving out their rows would make their causes depend on each other.
    Values are wild by themselves, or by what `judged` holds for their column.
    """
    columns = list(table.columns)
    placed = {p: _tails(c.values) for p, c in enumerate(columns) if isinstance(c, Continuous)}
    for place, values in (judged or {}).items():
        placed[place] = placed[place][0], _tails(values)[1]
    if not any(wild.any() for _, wild in placed.values()):
        return columns
    states = [column.codes + 1 for column in columns if isinstance(column, Categorical)]
    groups = np.array([table.regime_codes, *states, *(own for own, _ in placed.values())], np.int32)
    groups[1:] += (groups.max(axis=1) + 1).cumsum()[:-1, None]
    shares = np.bincount(groups.ravel()) / len(table)
    for line, (place, (_, wild)) in enumerate(placed.items(), start=1 + len(states)):
        seen = np.bincount(np.delete(groups[:, wild], line, 0).ravel(), minlength=len(shares))
        expected = shares * wild.sum() + 1e-9
        surprise = (seen * np.log(seen / expected + 1e-9) - seen + expected) * (seen > expected)
        if wild.any() and surprise.max() < _CROWDED:
            values = np.where(wild, np.nan, np.asarray(columns[place]))
            columns[place] = Continuous(table.names[place], values)
    return columns


def _tails(values: Floats) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    """1 and 2 in the lowest and highest tenth but for wild values, and which those are.

    A value is wild if it lies far beyond where its tail points.
    """
    values = values / 16  # so that no difference overflows
    seen = np.sort(values[~np.isnan(values)])
    places = (np.array([0.02, 0.1, 0.9, 0.98]) * len(seen)).astype(int)
    lowest, low, high, highest = seen[places] if len(seen) >= _FEWEST_ROWS else np.zeros(4)
    below, above = (3 * max(step, (high - low) / 4) for step in (low - lowest, highest - high))
    wild = ((values < lowest - below) | (values > highest + above)) & (high > low)
    return (((values < low) + 2 * (values > high)) * ~wild).astype(np.int8), wild
