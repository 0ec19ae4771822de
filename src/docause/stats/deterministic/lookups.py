"""Columns that a table of other columns' values fixes, or thresholds on a number.

A compiled scan drops a candidate at its first contradiction, which comes within a few rows. What
survives must also be too good for chance, which an identifier or a rare event never is.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Codes, Floats, Integers
from docause.base.names import in_order
from docause.native.screens import MOST_INPUTS, MOST_SURVIVORS, SLOT, list_survivors
from docause.stats.deterministic.function import (
    OPERATION,
    Function,
    Mask,
    own_and_set_rows,
    spread,
    touched_rows,
    verdict_if_set,
)
from docause.tables.codes import cells_of
from docause.tables.table import MISSING, Categorical, Continuous, Table

_LEAST_REPEATS = 30
_CHANCE = math.log(1e-4)
"""For all candidates together."""
_FEW_CASES = 12
_MOST_LEVELS = 100
_SAMPLE = 500
_MOST_THRESHOLDS = 12
_VALLEY = 2.5


class Lookups:
    """The search in one table. Numbers take part if their values repeat."""

    def __init__(self, table: Table) -> None:
        coded = {c.name: c.codes for c in table.columns if isinstance(c, Categorical)}
        if len(coded) < len(table.columns):
            coded |= _levels([c for c in table.columns if isinstance(c, Continuous)])
        self._table = table
        self.names = list(coded)
        self.codes = np.array(list(coded.values()), np.int16).reshape(len(coded), len(table))
        """[column, row]"""
        self.sizes = self.codes.max(axis=1, initial=0).astype(np.int64) + 1
        self._own = self.codes
        if any(regime.cut or regime.shifted for regime in table.regimes):
            touched = np.array([touched_rows(table, name) for name in coded], bool)
            self._own = np.where(touched.reshape(self.codes.shape), np.int16(MISSING), self.codes)

    def tables(self, pools: Mask, least: int, most: int) -> list[Function]:
        """The look-ups with so many inputs, where `pools[target]` marks those worth trying."""
        if len(self._table) <= _LEAST_REPEATS or len(self.names) <= least:
            return []
        found = self._scan(pools, least, most, self._order, 0)
        return list(filter(None, (self._checked(target, inputs) for _, target, inputs in found)))

    def steps(self, most: int) -> list[Function]:
        """The categories that thresholds on a number fix, given up to `most` other categories."""
        table = self._table
        numbers = [column for column in table.columns if isinstance(column, Continuous)]
        if not 0 < len(numbers) < len(table.columns) or len(table) <= _LEAST_REPEATS:
            return []
        kinds = np.array([isinstance(table[name], Categorical) for name in self.names], bool)
        rows = spread(len(table), _SAMPLE)
        values = np.array([number.values[rows] for number in numbers])
        orders = np.where(np.isnan(values), -1, np.arange(values.shape[1]) * rows.step)
        orders = orders[np.arange(len(numbers))[:, None], values.argsort()]
        found = self._scan(kinds[:, None] & kinds, 0, most, orders, _MOST_THRESHOLDS)
        steps = (
            _step(table, self.names[target], numbers[number], [self.names[one] for one in given])
            for number, target, given in found
            if kinds[target]
        )
        return list(filter(None, steps))

    @cached_property
    def _order(self) -> Integers:
        """Every row, with a few from all over first, since the table may be sorted."""
        rows = np.arange(len(self._table))
        return np.concatenate([rows[spread(len(rows), 64)], rows])[None]

    @cached_property
    def _row_keys(self) -> Floats:
        """A number for each row, which only equal rows share."""
        keys = np.zeros(len(self._table))
        for column in self._table.columns:
            values = 1.0 * column.cells
            keys = np.sin(keys * 997 + np.nan_to_num(values) / (np.nanmax(np.abs(values)) or 1))
        return keys

    def _scan(
        self, pools: Mask, least: int, most: int, orders: Integers, slack: int
    ) -> Iterator[tuple[int, int, list[int]]]:
        """Each survivor's order of the rows, target and inputs."""
        count, rows = self.codes.shape
        room = min(4 * rows + 256, 1 << 20)
        limits = np.array([count, rows, *orders.shape, least, most, slack, room])
        out = np.empty((MOST_SURVIVORS, SLOT), np.int64)
        scratch = np.zeros(count + MOST_INPUTS + room, np.int64)
        given = self.codes, self._own, self.sizes, pools.astype(np.int16, "C"), orders
        found = out[: int(list_survivors(*given, limits, scratch, out))].tolist()
        return ((order, target, inputs[:size]) for order, target, size, *inputs in found)

    def _checked(self, target: int, inputs: list[int]) -> Function | None:
        name, by = self.names[target], in_order(self.names[one] for one in inputs)
        own, touched = own_and_set_rows(self._table, name, by)
        states, given = self.codes[target], self.codes[inputs]
        cells = cells_of(given)
        distinct, rows = np.count_nonzero(np.bincount(cells[own])), int(own.sum())
        if rows - distinct < max(_LEAST_REPEATS, rows / 2):
            return None
        sparse = len(by) == 1 or 2 * distinct < math.prod(self.sizes[inputs].tolist())
        many = sparse and distinct > _FEW_CASES
        if many and len(np.unique(self._row_keys[own])) < 1.5 * distinct:
            return None  # the inputs only number the rows, which are there several times over
        bar = _CHANCE - (len(inputs) + 1) * math.log(len(self._table.columns))
        for left_out in range(len(inputs)):
            rest = cells_of(np.delete(given, left_out, axis=0)[:, own])
            if _log_chance(states[own], cells[own], rest) > bar:
                return None
        value_of = np.full(cells.max() + 1, MISSING)
        value_of[cells[own]] = states[own]
        if_set = verdict_if_set(value_of[cells[touched]] == states[touched])
        if len(by) == 1 and distinct == np.count_nonzero(np.bincount(states[own])):
            return Function(name, by, "copy", "the same, relabelled", OPERATION, rows, if_set)
        formula = f"a look-up of {distinct:,} cases"
        bits = OPERATION * len(by) + distinct / (distinct + 1)
        return Function(name, by, "table", formula, bits, rows, if_set)


def _levels(columns: Sequence[Continuous]) -> dict[str, Codes]:
    """The columns that have few values, coded. Their first rows rule most of the others out."""
    first = np.sort([column.values[: _MOST_LEVELS + 20] for column in columns])
    distinct = (first[:, 1:] > first[:, :-1]).sum(axis=1)
    most, coded = min(_MOST_LEVELS, len(columns[0]) // 2), {}
    for column in (columns[place] for place in np.flatnonzero(distinct < most).tolist()):
        if len(levels := np.unique(column.values[~column.missing])) <= most:
            codes = np.where(column.missing, MISSING, levels.searchsorted(column.values))
            coded[column.name] = codes.astype(np.int16)
    return coded


def _log_chance(states: Codes, cells: NDArray[np.intp], rest: NDArray[np.intp]) -> float:
    """About the chance that each cell holds one state, if states depended on `rest` alone.

    A cell's first row is free, and each further one has to match it.
    """
    pairs = rest * (int(states.max()) + 1) + states
    _, pairs, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    shares = counts[pairs] / np.bincount(rest)[rest]
    return float(np.log(shares) @ (1 - 1 / np.bincount(cells)[cells]))


def _step(table: Table, name: str, number: Continuous, given: Sequence[str]) -> Function | None:
    own, touched = own_and_set_rows(table, name, [number.name, *given])
    codes = np.array(
        [c.codes for c in table.select([name, *given]).columns if isinstance(c, Categorical)]
    )
    states, cells = codes[0], cells_of(codes[1:])
    thresholds = _thresholds(number.values[own], states[own], cells[own])
    if not thresholds or len(thresholds) > 2 * len(np.unique(states[own])) * (1 + len(given)):
        return None
    rows = int(own.sum())
    freedom = len(thresholds) * math.log(rows * (int(states.max()) + 1))
    bar = _CHANCE - (len(given) + 2) * math.log(len(table.columns))
    if _log_chance(states[own], cells_of(codes[:, own]), cells[own]) + freedom > bar - 10:
        return None
    both = own | touched
    same = _thresholds(number.values[both], states[both], cells[both])
    agrees = np.full(touched.sum(), same is not None and len(same) == len(thresholds))
    places = ", ".join(f"{value:.6g}" for value in sorted(set(thresholds)))
    formula = f"steps where {number.name} reaches {places}"
    by = in_order([number.name, *given])
    bits = OPERATION * (len(by) + 0.5)
    return Function(name, by, "steps", formula, bits, rows, verdict_if_set(agrees))


def _thresholds(values: Floats, states: Codes, cells: NDArray[np.intp]) -> list[float] | None:
    """Where the state changes as the number grows, or None if that is no matter of thresholds."""
    order = np.lexsort((states, values, cells))
    values, states, cells = values[order], states[order], cells[order]
    changes = np.flatnonzero((states[1:] != states[:-1]) & (cells[1:] == cells[:-1]))
    if len(changes) > _MOST_THRESHOLDS or (values[changes] == values[changes + 1]).any():
        return None
    sharp = [_is_sharp(np.unique(values[cells == cells[at]]), values[at]) for at in changes]
    return values[changes + 1].tolist() if 2 * sum(sharp) > len(sharp) else None


def _is_sharp(levels: Floats, last: float) -> bool:
    """A threshold cuts through the values. Groups that merely lie apart have a valley between."""
    place = int(np.searchsorted(levels, last))
    reach = min(5, place + 1, len(levels) - place - 1)
    low, high = place + 1 - reach, place + reach
    sides = levels[max(low - 10, 0) : low + 1], levels[high : high + 11]
    spacings = [np.ptp(side) / (len(side) - 1) for side in sides if len(side) > 1]
    return bool(levels[high] - levels[low] <= _VALLEY * (high - low) * max(spacings, default=0))
