"""The columns whose codes repeat and whose rows are alike: stores, patients, firms."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.clocks import is_calendar, is_clock
from docause.tables.codes import count_of, levels_of
from docause.tables.table import Categorical, Column, Table

UnitCodes = NDArray[np.int32]

MANY_UNITS = 10
"""With fewer, the unit is a category like any other."""

_UNNAMED_UNITS = 30
"""The levels from which a column with any name may be a unit. Few true categories have so many."""
_UNIT_NAME = re.compile(
    r"(?i:(?:.*[\W_])?id|(?:subject|participant|patient|person|individual|user|customer|household"
    r"|firm|company|store|shop|school|classroom|hospital|clinic|site|village|cluster|unit|machine"
    r"|device|animal|batch)(?:[ _.]?(?:id|no|number|code|name))?)|.*[a-z](?:Id|ID)"
)
ALIKE = 4.0
"""In standard errors. One of fifty columns is beyond it by chance in one table of 600."""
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
    return grouping(column.name, _cells(column), column.missing)


def groupings(table: Table, wide: Mapping[str, Grouping], fewest: int) -> Iterator[Grouping]:
    """The columns of codes that repeat, with at least `fewest` levels unless named as units.

    `wide` holds the text with too many levels for a column of states.
    """
    targets = {name for regime in table.regimes for name in regime.cut + regime.shifted}
    named = {name for name in table.names if _UNIT_NAME.fullmatch(name)}
    coded = [c.name for c in table.columns if c.name in named or _holds_codes(c, fewest)]
    for name in in_order({*coded, *wide} - targets):
        if name in wide or not (is_clock(table, name) or is_calendar(table, name)):
            one = wide.get(name) or grouping_of(table[name])
            if 1 < one.levels < 0.9 * len(table):
                yield one


def clusters(table: Table, wide: Mapping[str, Grouping]) -> list[Grouping]:
    """The groupings whose rows are alike, coarsest first, each beyond what the others explain."""
    found = []
    for one in groupings(table, wide, _UNNAMED_UNITS):
        sizes = np.bincount(one.codes)
        even = one.levels >= _UNNAMED_UNITS and sizes.std() < 0.5 * sizes.mean() + 1
        if one.levels >= MANY_UNITS if one.named else even or one.name in wide:
            found.append(one)
    kept: list[Grouping] = []
    names, values = [one.name for one in found], None
    for one in sorted(found, key=lambda one: (not one.named, one.levels)):
        if kept and not one.named:
            break
        values = standard_numbers(table, but=names) if values is None else values
        if (alike := likeness(values, one.codes) > ALIKE).any() and (
            one.named or _is_rough(values[alike], one)
        ):
            kept.append(one)
            values = values - group_means(values, one.codes)[:, one.codes]
    return kept


def has_many_units(table: Table) -> bool:
    """Whether the units are a sample, and not a few categories."""
    return table.units is not None and count_of(table.units) >= MANY_UNITS


def standard_numbers(table: Table, but: list[str], most: int = 48) -> Floats:
    """[column, row] of the first columns by name: standardised, clipped, and 0 where missing."""
    names = [name for name in in_order(table.names) if name not in but][:most]
    values = np.zeros((len(names), len(table)))
    for own, name in zip(values, names, strict=True):
        if (seen := ~table[name].missing).any():
            cells = _cells(table[name])[seen].astype(np.float64)
            cells /= np.abs(cells).max() or 1
            own[seen] = np.clip((cells - cells.mean()) / (cells.std() or 1), -3, 3)
    return values


def group_means(values: Floats, codes: NDArray[np.integer]) -> Floats:
    """[column, group] from [column, row]."""
    sizes = np.maximum(np.bincount(codes), 1)
    return np.array([np.bincount(codes, own) / sizes for own in values]).reshape(-1, len(sizes))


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


def _cells(column: Column) -> NDArray[np.generic]:
    return column.codes if isinstance(column, Categorical) else column.values


def _holds_codes(column: Column, fewest: int) -> bool:
    """States, or whole numbers that nearly fill their range."""
    if isinstance(column, Categorical):
        return len(column.states) >= fewest
    if not all(value.is_integer() for value in column.values[:4].tolist()):
        return False
    values, span = column.values, np.ptp(column.values) + 1
    if not fewest <= span <= len(values) / 2 or (values % 1).any():
        return False
    return bool((np.bincount((values - values.min()).astype(np.intp)) > 0).mean() > 0.9)


def _is_rough(values: Floats, one: Grouping) -> bool:
    """Whether the means of neighbouring codes are unrelated in some column (von Neumann's ratio).

    What a quantity causes changes smoothly with it, so little is left between neighbours but noise.
    """
    means = group_means(values, one.codes)
    noise = (values - means[:, one.codes]).var(axis=1) * len(one.codes)
    noise *= np.mean(1 / np.bincount(one.codes)) / (len(one.codes) - one.levels)
    jumps = np.mean(np.diff(means) ** 2, axis=1) / 2
    beyond_noise = jumps > noise * (1 + ALIKE * np.sqrt(3 / one.levels)) + _LEAST_SHARE
    return bool((beyond_noise & (jumps - noise > (means.var(axis=1) - noise) / 2)).any())
