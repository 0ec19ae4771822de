"""The baseline's rows, and those that are compared with them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, located, unknown_name
from docause.base.names import in_order, matching
from docause.identification.query import as_number
from docause.tables.numbers import number_text
from docause.tables.table import Categorical, Table

PERIOD = "\0period"
"""A parent of every mechanism of a change: 0 in the baseline, and 1 after it."""

_MOST_NAMED = 3


class Periods(NamedTuple):
    """The rows of both, without the condition's column."""

    table: Table
    later: NDArray[np.bool_]
    labels: tuple[str, str]
    condition: str


def two_periods(table: Table, condition: str, baseline: object, against: object) -> Periods:
    """By default the first row's label is the baseline, and all others are compared with it."""
    labels, codes = _labels(table, condition)
    if len(seen := [labels[c] for c in dict.fromkeys(codes.tolist()) if labels[c]]) < 2:
        only = f"every row has the {condition} {seen[0]!r}" if seen else f"no row has a {condition}"
        raise InputError(f"{table.source}: {only}, and a change needs two periods or groups")
    if baseline is None and len(set(seen)) > 2:
        raise InputError(
            f"{table.source}: {condition!r} has more than two labels; name the baseline"
        )
    with located(table.source):
        first = seen[0] if baseline is None else _label(baseline, seen, condition)
        others = in_order(seen) if against is None else [_label(against, seen, condition)]
    if not (others := [label for label in others if label != first]):
        raise InputError(f"the baseline {first!r} can't be compared with itself")
    later = np.isin(labels, others)[codes]
    kept = later | (np.array(labels) == first)[codes]
    rows = table.select(name for name in table.names if name != condition).take(kept)
    if blank := int((np.array(labels) == "")[codes].sum()):
        rows = replace(rows, notes=(*rows.notes, f"left out {blank:,} rows without a {condition}"))
    name = ", ".join(others) if len(others) <= _MOST_NAMED else "the others"
    return Periods(rows, later[kept], (first, name), condition)


def as_conditions(periods: Periods, *, everywhere: bool = False) -> Table:
    """The rows as learning takes them: the later ones under a condition with unknown targets, or
    as a soft intervention `everywhere`."""
    table, label = periods.table, periods.labels[1]
    before = [replace(own, condition="") for own in table.regimes]
    after = [
        replace(own, shifted=in_order({*table.names} - {*own.cut}))
        if everywhere
        else replace(own, condition=label)
        for own in before
    ]
    codes = (table.regime_codes + len(before) * periods.later).astype(np.int32)
    return replace(table, regime_codes=codes).with_regimes(before + after).take(slice(None))


def rejoined(table: Table) -> Table:
    """Without a clock, each block of a condition was read as a series of its own. As one series,
    a fault's first rows keep their past."""
    if table.times is None or table.time or table.units is not None:
        return table
    conditions = np.array([regime.condition for regime in table.regimes])[table.regime_codes]
    steps = np.where(conditions[1:] != conditions[:-1], 1, np.diff(table.times))
    return replace(table, times=np.append(table.times[0], steps).cumsum())


def _labels(table: Table, condition: str) -> tuple[list[str], NDArray[np.integer]]:
    """A table that was read before may hold the condition as a column."""
    if condition not in table and any(regime.condition for regime in table.regimes):
        return [regime.condition for regime in table.regimes], table.regime_codes
    if isinstance(column := table[condition], Categorical):
        return [*column.states, ""], column.codes
    values, codes = np.unique(column.values, return_inverse=True)
    return [number_text(one) if one == one else "" for one in values.tolist()], codes


def _label(given: object, labels: list[str], condition: str) -> str:
    text = str(given)
    number = as_number(text)
    same = (label for label in labels if number is not None and as_number(label) == number)
    if (found := matching(text, labels) or next(same, None)) is None:
        raise unknown_name(condition, text, in_order(labels))
    return found
