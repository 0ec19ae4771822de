"""The columns whose codes repeat and whose rows are alike: stores, patients, firms."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.clocks import Steps, is_calendar, is_clock
from docause.tables.codes import count_of, levels_of
from docause.tables.table import Categorical, Column, Continuous, Table

UnitCodes = NDArray[np.int32]

MANY_UNITS = 10
"""With fewer, the unit is a category like any other."""

_NAMED_UNITS, UNNAMED_UNITS = 6, 30
"""The levels from which a column such as `store`, and one with any name, may be a unit. Few true
categories have 30."""
_LARGEST_SHARE = 0.3
"""Of the rows, in one of those 30. A true category, such as a country, often has more."""
_NAMED_ARMS, _UNNAMED_ARMS = 4, 8
"""The same where each level's rows share their treatment."""
_KINDS = (
    "subject|participant|patient|person|individual|user|customer|household|firm|company|store|shop"
    "|school|classroom|hospital|clinic|site|village|cluster|unit|machine|device|animal|batch"
)
_UNIT_NAME = re.compile(
    rf"(?i:(?:.*[\W_])?id|(?:{_KINDS})(?:[ _.]?(?:id|no|number|code|name))?)|.*[a-z](?:Id|ID)"
)
_ROUGH = 0.6
"""Von Neumann's ratio of groups' means: about 2 for clusters, and near 0 for a number's bins."""
_MOST_MISSING = 1 / 3
_ENOUGH_ROWS = 500
ALIKE = 4.0
"""In standard errors. One of fifty columns is beyond it by chance in one table of 600."""
_LEAST_COMPANY = 1.5
"""The size of the average row's group. Below it, most rows are alone, and show nothing within."""
_LEAST_SHARE = 0.05
"""Of a column's variance, that the codes of a column with any name must explain."""


class Grouping(NamedTuple):
    """A column as groups of rows."""

    name: str
    codes: UnitCodes
    levels: int
    named: bool
    """Whether its name says that it is a unit."""


def grouping(name: str, values: NDArray[np.generic], missing: NDArray[np.bool_]) -> Grouping:
    """Groups in the order of their values. A row without a value is a group of its own."""
    codes = np.empty(len(values), np.int32)
    seen = ~missing if missing.any() else slice(None)
    distinct, codes[seen] = levels_of(values[seen])
    codes[missing] = len(distinct) + np.arange(unknown := int(missing.sum()))
    return Grouping(name, codes, len(distinct) + unknown, _UNIT_NAME.fullmatch(name) is not None)


def grouping_of(column: Column) -> Grouping:
    """A typed column's groups."""
    return grouping(column.name, column.cells, column.missing)


def panel_units(table: Table, wide: Mapping[str, Grouping], steps: Steps) -> list[Grouping]:
    """The columns that may tell apart the rows of one step, the likeliest first.

    A number that is constant within units does so too, so codes that follow each other come first.
    """
    together = np.flatnonzero(steps == np.bincount(steps).argmax())[:_ENOUGH_ROWS]

    def differs(column: Column) -> bool:
        cells = column.cells
        return len(np.unique(cells[together])) > 0.7 * len(together) and _are_whole(cells)

    def rank(one: Grouping) -> tuple[bool, int, float]:
        numeric = one.name in table and isinstance(table[one.name], Continuous)
        return not one.named, one.levels, float(np.ptp(table[one.name].cells)) if numeric else 0

    return sorted(_groupings(table, wide, differs), key=rank)


def have_company(codes: NDArray[np.integer]) -> bool:
    """Whether the groups are more than single rows with a few pairs among them."""
    sizes = np.bincount(codes)
    return bool(sizes @ sizes >= _LEAST_COMPANY * len(codes))


def _groupings(
    table: Table, wide: Mapping[str, Grouping], holds_codes: Callable[[Column], bool]
) -> Iterator[Grouping]:
    """The columns that repeat, of those that are named as units or hold codes.

    `wide` holds the text with too many levels for a column of states.
    """
    targets = {name for regime in table.regimes for name in regime.cut + regime.shifted}
    named = {c.name for c in table.columns if _UNIT_NAME.fullmatch(c.name) and _are_codes(c)}
    coded = [c.name for c in table.columns if c.name in named or holds_codes(c)]
    coded = [name for name in coded if table[name].missing.mean() < _MOST_MISSING]
    for name in in_order({*coded, *wide} - targets):
        if name in wide or not (is_clock(table, name) or is_calendar(table, name)):
            one = wide.get(name) or grouping_of(table[name])
            if 1 < one.levels < 0.9 * len(table) and have_company(one.codes):
                yield one


def clusters(table: Table, wide: Mapping[str, Grouping]) -> list[Grouping]:
    """The groupings whose rows are alike, coarsest first, each beyond what the others explain.

    One of a few levels counts only where there is no other.
    """
    found = []
    for one in _groupings(table, wide, _holds_many_codes):
        many = one.levels >= UNNAMED_UNITS and _are_sized_like_units(table, one)
        several = one.levels >= _NAMED_UNITS and 2 * np.bincount(one.codes).max() < len(table)
        if (one.levels >= MANY_UNITS or several) if one.named else (many or one.name in wide):
            found.append(one)
    kept: list[Grouping] = []
    names, values = [one.name for one in found], None
    for one in sorted(found, key=lambda one: (one.levels < MANY_UNITS, not one.named, one.levels)):
        if kept and (not one.named or one.levels < MANY_UNITS):
            break
        values = standard_numbers(table, but=names) if values is None else values
        alike = likeness(values, one.codes) > ALIKE
        if alike.any() and _is_no_quantity(table, values[alike], one):
            kept.append(one)
            values = demeaned(values, one.codes)
    return kept


def assigned_by(table: Table, cause: str, but: Collection[str]) -> Grouping | None:
    """The coarsest groups that each got the cause as a whole, as in a trial randomised by store.

    A recoding of the cause, a threshold in a quantity and the cells of a factorial design are none.
    """
    first = slice(_ENOUGH_ROWS)

    def may_fix_it(column: Column) -> bool:
        cells = column.cells
        return _is_fixed(table[cause].cells[first], cells[first]) and _are_whole(cells)

    def are_arms(one: Grouping) -> bool:
        if one.name == cause or one.name in but or not _is_fixed(table[cause].cells, one.codes):
            return False
        if one.named:
            return one.levels >= _NAMED_ARMS
        rows = np.unique(one.codes, return_index=True)[1]
        doses = table[cause].cells[rows].astype(np.float64)
        if one.levels < max(_UNNAMED_ARMS, 2 * len(np.unique(doses))):
            return False
        moves = np.diff(doses)
        if isinstance(table[one.name], Continuous) and ((moves >= 0).all() or (moves <= 0).all()):
            return False
        fixed = [c.cells[rows] for c in table.columns if _is_fixed(c.cells, one.codes)]
        factors = [own for own in fixed if len(np.unique(own)) < one.levels]
        cells = math.prod(len(np.unique(own)) for own in factors)
        return not cells == one.levels == np.unique(factors, axis=1).shape[1]

    found = filter(are_arms, _groupings(table, {}, may_fix_it))
    return min(found, key=lambda one: (not one.named, one.levels), default=None)


def sampled_in_groups(table: Table, cause: str, but: Collection[str]) -> Grouping | None:
    """The coarsest groups that differ in the cause and in some other of the columns `but`, if they
    were drawn as groups: their rows stand together, or each has as many.

    Errors that are alike within groups matter as far as the cause is too (Moulton 1986).
    """

    def has_few_codes(column: Column) -> bool:
        if isinstance(column, Categorical):
            return len(column.states) >= _UNNAMED_ARMS
        return bool(np.ptp(column.values) < UNNAMED_UNITS) and _are_whole(column.values)

    def are_clusters(one: Grouping) -> bool:
        if one.name in but or one.levels < _UNNAMED_ARMS:
            return False
        sizes, runs = np.bincount(one.codes), 1 + np.count_nonzero(np.diff(one.codes))
        if runs > one.levels and sizes.std() > 2 * np.sqrt(sizes.mean()):
            return False
        rest = [name for name in in_order(but) if name in table and name != cause]
        values = np.vstack([standard_numbers(table.select(own), []) for own in ([cause], rest)])
        alike = likeness(values, one.codes) > ALIKE
        if not (alike[0] and alike[1:].any()):
            return False
        means = group_means(values[alike], one.codes)
        return bool((np.square(np.diff(means)).mean(axis=1) > _ROUGH * means.var(axis=1)).all())

    found = filter(are_clusters, _groupings(table, {}, has_few_codes))
    return min(found, key=lambda one: one.levels, default=None)


def has_many_units(table: Table) -> bool:
    """Whether the units are a sample, and not a few categories."""
    return table.units is not None and count_of(table.units) >= MANY_UNITS


def standard_numbers(table: Table, but: list[str], most: int = 48) -> Floats:
    """[column, row] of the first columns by name: standardised, clipped, and 0 where missing."""
    names = [name for name in in_order(table.names) if name not in but][:most]
    values = np.zeros((len(names), len(table)))
    for own, name in zip(values, names, strict=True):
        if (seen := ~table[name].missing).any():
            cells = table[name].cells[seen].astype(np.float64)
            cells /= np.abs(cells).max() or 1
            own[seen] = np.clip((cells - cells.mean()) / (cells.std() or 1), -3, 3)
    return values


def group_means(values: Floats, codes: NDArray[np.integer]) -> Floats:
    """[column, group] from [column, row]."""
    sizes = np.maximum(np.bincount(codes), 1)
    return np.array([np.bincount(codes, own) / sizes for own in values]).reshape(-1, len(sizes))


def demeaned(values: Floats, codes: NDArray[np.integer]) -> Floats:
    """[column, row] less the mean of each row's group."""
    return values - group_means(values, codes)[:, codes]


def likeness(values: Floats, codes: NDArray[np.integer]) -> Floats:
    """For each column, the F statistic of its groups as a normal deviate (Paulson 1942)."""
    sizes = np.bincount(codes)
    groups = int((sizes > 0).sum())
    centred = values - values.mean(axis=1, keepdims=True)
    between = group_means(centred, codes) ** 2 @ sizes
    within = np.maximum(np.square(centred).sum(axis=1) - between, 1e-9 * len(codes))
    first, second = max(groups - 1, 1), max(len(codes) - groups, 1)
    root, a, b = np.cbrt(between / first / (within / second)), 2 / (9 * first), 2 / (9 * second)
    return np.asarray(((1 - b) * root - (1 - a)) / np.sqrt(b * root**2 + a))


def _are_whole(cells: NDArray[Any]) -> bool:
    return not (cells % 1).any()


def _are_codes(column: Column) -> bool:
    """Fractions are measurements, whatever the column's name."""
    return _are_whole(column.cells[~column.missing])


def _is_fixed(cells: NDArray[Any], by: NDArray[Any]) -> bool:
    """Whether the rows that agree in `by` agree in their cells, if those are known."""
    order = np.argsort(by, kind="stable")
    return not ((np.diff(by[order]) == 0) & (np.abs(np.diff(cells[order])) > 0)).any()


def _holds_many_codes(column: Column) -> bool:
    """States, or whole numbers that nearly fill their range."""
    if isinstance(column, Categorical):
        return len(column.states) >= UNNAMED_UNITS
    values = column.values
    if not (_are_whole(values[:4]) and UNNAMED_UNITS <= np.ptp(values) + 1 <= len(values) / 2):
        return False
    if not _are_whole(values):
        return False
    return bool((np.bincount((values - values.min()).astype(np.intp)) > 0).mean() > 0.9)


def _are_even(one: Grouping) -> bool:
    sizes = np.bincount(one.codes)
    return bool(sizes.std() < 0.5 * sizes.mean() + 1)


def _are_sized_like_units(table: Table, one: Grouping) -> bool:
    """Evenly, or at random. The counts of a quantity's values rise and fall smoothly."""
    if (sizes := np.bincount(one.codes)).max() > _LARGEST_SHARE * len(table):
        return False
    if _are_even(one) or one.name not in table or isinstance(table[one.name], Categorical):
        return True
    return bool(np.square(np.diff(logs := np.log(sizes))).mean() > logs.var())


def _is_no_quantity(table: Table, values: Floats, one: Grouping) -> bool:
    """Whether the means of neighbouring codes are unrelated in most columns (von Neumann's ratio).

    What a quantity causes changes smoothly with it, so little is left between neighbours but noise.
    A name such as `school` may stand for years of school too, which are unevenly spread.
    """
    numeric = one.name in table and isinstance(table[one.name], Continuous)
    if one.named and (not numeric or _are_even(one) or not re.fullmatch(_KINDS, one.name.lower())):
        return True
    sizes, means, gaps = np.bincount(one.codes), group_means(values, one.codes), one.levels - 1
    noise = np.square(values - means[:, one.codes]).sum(axis=1) / (len(table) - one.levels)
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    jumps = (np.diff(means) ** 2 @ weights - gaps * noise) / (2 * weights.sum())
    spread = ((means - values.mean(axis=1, keepdims=True)) ** 2 @ sizes - gaps * noise) / len(table)
    chance = ALIKE * np.sqrt(3 * gaps) * noise / (2 * weights.sum())
    rough = jumps > spread / 2
    return bool(
        rough.mean() >= 0.5 and (one.named or (rough & (jumps > chance + _LEAST_SHARE)).any())
    )
