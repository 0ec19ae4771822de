"""Which rows belong together: a table's time and its unit, as stated or as the rows show them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.base.names import in_order
from docause.tables.clocks import (
    Clock,
    Steps,
    clocks,
    is_cyclic,
    is_dated,
    readings,
    waves,
)
from docause.tables.codes import count_of
from docause.tables.columns import MAX_STATES
from docause.tables.dates import date_text
from docause.tables.listings import is_listing
from docause.tables.numbers import number_text
from docause.tables.options import TableOptions
from docause.tables.repeats import are_distinct, first_copies
from docause.tables.serial import is_serial, is_series
from docause.tables.stretches import stretches
from docause.tables.table import Categorical, Continuous, Table
from docause.tables.units import (
    ALIKE,
    MANY_UNITS,
    Grouping,
    assigned_by,
    clusters,
    grouping_of,
    has_many_units,
    likeness,
    panel_units,
    sampled_in_groups,
    standard_numbers,
)

_SWITCH = "--independent-rows switches this off"
_SHORTEST_RUN = 8
_SLIPS = 0.02
"""The share of rows up to which a repeated time is a slip. More are several draws at one time."""
_BREAK = 1000
"""The steps between two files or experiments that have no clock: more than any lag."""


def with_structure(
    table: Table,
    options: TableOptions,
    wide: Mapping[str, Grouping],
    files: NDArray[np.integer],
) -> Table:
    """The table without copied rows, and with its times, its units and notes that say so.

    `wide` holds the text with too many levels for a column, and `files` each row's source.
    """
    if options.independent_rows:
        return replace(table, time=None, times=None, unit=None, units=None, independent=True)
    kept = first_copies(table) if not wide else None
    if kept is not None and not _are_stale_readings(table, kept, files):
        note = (
            f"set aside {len(table) - len(kept):,} of {len(table):,} rows, which repeat earlier "
            f"ones more often than chance allows ({_SWITCH})"
        )
        table, files = _noted(table.take(kept), note), files[kept]
    unit = _stated_unit(table, options.unit, wide)
    if options.time is not None:
        _check_time(table, options.time)
    slipped: list[tuple[Grouping, Clock]] = []
    for clock in chain(clocks(table, options.time), waves(table, options.time)):
        found = _along(table, clock, unit, wide, slipped, stated=bool(options.time))
        if found is not None and (found.unit or not slipped):
            return found
    for one, clock in slipped:
        order = np.lexsort((clock.steps, one.codes.astype(np.int64)))
        _check_distinct(
            replace(table, unit=one.name), clock.names[0], order, one.codes, clock.steps
        )
    if unit is None and (alike := clusters(table, wide)):
        if len(alike) > 1:
            raise InputError(
                f"{table.source}: rows with the same {alike[0].name!r} are alike, and so are those "
                f"with the same {alike[1].name!r}; say which is the unit with --unit, or pass "
                "--independent-rows"
            )
        unit = alike[0]
    return _in_order(_with_unit(table, unit), options.time, files)


def with_assigned_unit(table: Table, causes: Iterable[str], but: Collection[str]) -> Table:
    """Rows that got a cause together, or much the same one, are one draw, however few such groups
    there are."""
    if table.times is not None or table.units is not None or table.independent:
        return table
    for cause in in_order(name for name in causes if name in table):
        fixed = assigned_by(table, cause, but)
        if one := fixed or sampled_in_groups(table, cause, but):
            share = "have the same" if fixed else "are alike in"
            note = (
                f"rows with the same {one.name!r} {share} {cause!r}, so its "
                f"{one.levels:,} levels are the units ({_SWITCH})"
            )
            return replace(_noted(table, note), unit=one.name, units=one.codes)
    return table


def dependence(table: Table) -> str | None:
    """Why these rows can't be taken for independent ones, for whatever can't act on their time
    and unit. A date or a code alone is no reason: the rows must show it."""
    if table.units is not None and has_many_units(table):
        values = standard_numbers(table, but=[str(table.unit)])
        if (likeness(values, table.units) > ALIKE).any():
            group = f"with the same {table.unit!r}" if table.unit else "of the same group"
            return f"rows {group} are alike"
    if is_series(table):
        along = f" along {table.time!r}" if table.time else ""
        return f"the rows follow on from each other{along}"
    return None


def check_independent(table: Table, taker: str) -> None:
    """Refuse rows that belong together. The `taker` can't act on that: "a site", say."""
    if reason := dependence(table):
        raise InputError(
            f"{table.source}: {reason}, and {taker} takes independent rows only; give the table "
            "itself to learn or ask, or pass --independent-rows if its rows are independent"
        )


def _noted(table: Table, note: str) -> Table:
    return replace(table, notes=(*table.notes, note))


def _are_stale_readings(table: Table, kept: NDArray[np.intp], files: NDArray[np.integer]) -> bool:
    """A log without a clock repeats its last row while nothing changes."""
    if next(clocks(table), None) is not None:
        return False
    last = kept[np.searchsorted(kept, np.arange(len(table)), "right") - 1]
    cells = next((c.values for c in table.columns if isinstance(c, Continuous)), None)
    adjacent = cells is not None and np.mean(cells[last] == cells) > 0.99
    return bool(adjacent and is_serial(table, kept, files))


def _stated_unit(table: Table, name: str | None, wide: Mapping[str, Grouping]) -> Grouping | None:
    if name is None:
        return None
    if name not in wide:
        _check_present(table, name, "unit")
    unit = wide.get(name) or grouping_of(table[name])
    if unit.levels < 2:
        raise InputError(
            f"{table.source}: every row has the same {name!r}, and one unit can't show how units "
            "differ; for a single series, leave out --unit"
        )
    return unit


def _check_present(table: Table, name: str, role: str) -> None:
    if name not in table:
        why = table.set_aside.get(name, "no variable")
        raise InputError(f"{table.source}: {name!r} can't be the {role}, since it is {why}")
    if (missing := table[name].missing).any():
        raise InputError(
            f"{table.source}, row {missing.argmax() + 1}, column {name!r}: the {role} is missing"
        )


def _check_time(table: Table, name: str) -> None:
    _check_present(table, name, "time")
    if readings(table, name) is None:
        raise InputError(
            f"{table.source}, row 1, column {name!r}: a time is a number or a date, "
            f"not {next(iter(table[name]))!r}"
        )


def _along(
    table: Table,
    clock: Clock,
    unit: Grouping | None,
    wide: Mapping[str, Grouping],
    slipped: list[tuple[Grouping, Clock]],
    *,
    stated: bool,
) -> Table | None:
    """The table on this clock, if no unit has two rows at one step. A panel in which only a few
    do joins the `slipped`."""
    rows, count = len(table), clock.length
    if unit is None and count >= rows and are_distinct(clock.steps):
        if stated or _SHORTEST_RUN <= rows >= count / 2:
            return _with_time(table, clock.names, clock.steps)
        return None
    if unit is None and not stated and (steps := _despite_slips(clock)) is not None:
        return _with_time(table, clock.names, steps)
    candidates = [unit] if unit else panel_units(table, wide, clock.steps)
    if unit is None and not is_cyclic(table, clock.names[0]):
        runs = np.append(0, np.cumsum(np.diff(clock.steps) <= 0))
        levels = int(runs[-1]) + 1
        # Short runs come by chance too, but not so that each has every step.
        if runs[-1] < rows / _SHORTEST_RUN or MANY_UNITS <= levels == rows / count:
            candidates.append(Grouping("", runs.astype(np.int32), levels, stated))
    for one in candidates:
        # A grid that is mostly filled has no two rows in one place by chance.
        least = 0 if stated and (one.named or unit) else 0.3 if one.named or unit else 0.7
        least = least if clock.even else 0.7
        if not least <= rows / (one.levels * count) <= 1 + _SLIPS or one.name in clock.names:
            continue
        if are_distinct(places := one.codes.astype(np.int64) * count + clock.steps):
            return _with_time(_with_unit(table, one), clock.names, clock.steps, even=clock.even)
        if one.name and (one.named or unit) and count_of(places) > (1 - _SLIPS) * rows > count:
            slipped.append((one, clock))
    return None


def _despite_slips(clock: Clock) -> Steps | None:
    """A log's steps if its clock stalls or is put back in a few rows, as summer time ends. Each of
    those is then one step after the last."""
    rows, ahead = len(clock.steps), 1 if clock.steps[0] <= clock.steps[-1] else -1
    moves = np.diff(clock.steps[::ahead])
    if (moves < 1).sum() > _SLIPS * rows or count_of(clock.steps) < (1 - _SLIPS) * rows:
        return None
    steps = np.append(0, moves.clip(1).cumsum())
    return steps[::ahead] if steps[-1] < min(2 * rows, clock.length + _SLIPS * rows) else None


def _in_order(table: Table, time: str | None, files: NDArray[np.integer]) -> Table:
    """Without an even clock, each row is one step after the last, by time or else in the file."""
    name = time or next(iter(in_order(table.dated.intersection(table.names))), None)
    values = None if name is None else readings(table, name)
    if table.units is not None:
        runs: NDArray[np.integer] = table.units
    elif time is None:
        runs = np.append(0, np.cumsum((np.diff(files) != 0) | _new_experiments(table)))
    else:
        runs = np.zeros(len(table), np.intp)
    order = np.argsort(runs, kind="stable") if values is None else np.lexsort([values, runs])
    if name is None and table.units is None and (codes := stretches(table, runs)) is not None:
        note = f"the rows come in {count_of(codes):,} groups that each share several columns"
        return replace(_noted(table, f"{note}, so each group is a unit ({_SWITCH})"), units=codes)
    if time is not None and values is not None:
        _check_distinct(table, time, order, runs, values)
    elif (
        _share_dates(values, order, runs)
        or not is_serial(table, order, runs)
        or (values is None and is_listing(table, order, runs))
    ):
        return table
    along = runs[order]
    places = np.arange(len(order))
    steps = np.empty(len(order), np.int64)
    own = table.units is not None
    steps[order] = places - np.searchsorted(along, along) if own else places + _BREAK * along
    return _with_time(table, [name] if name else [], steps, even=False)


def _share_dates(dates: Floats | None, order: NDArray[np.intp], runs: NDArray[np.integer]) -> bool:
    """Whether most rows have their neighbour's date, in a file that isn't in their order."""
    if dates is None:
        return False
    tied = (np.diff(dates[order]) == 0) & (np.diff(runs[order]) == 0)
    moves = np.diff(dates[np.argsort(runs, kind="stable")])[np.diff(runs[order]) == 0]
    return bool(2 * tied.sum() > len(tied) and min((moves < 0).sum(), (moves > 0).sum()) > 1)


def _new_experiments(table: Table) -> NDArray[np.bool_]:
    """Where one block of rows ends and another experiment's begins. Pulses are within a series."""
    changes = np.diff(table.regime_codes) != 0
    return np.asarray(changes & (changes.sum() < 2 * len(table.regimes)))


def _check_distinct(
    table: Table,
    name: str,
    order: NDArray[np.intp],
    runs: NDArray[np.integer],
    steps: Steps | NDArray[np.float64],
) -> None:
    values = readings(table, name)
    assert values is not None
    if (same := (np.diff(steps[order]) == 0) & (np.diff(runs[order]) == 0)).any():
        first, second = order[same.argmax() :][:2]
        when = (date_text if is_dated(table, name) else number_text)(float(values[first]))
        advice = "; name the unit with --unit"
        if table.unit:
            advice = f" for one {table.unit!r}; mend that row, or --exclude the column"
        raise InputError(
            f"{table.source}, rows {first + 1} and {second + 1}, column {name!r}: "
            f"the time {when} is repeated{advice}"
        )


def _with_time(table: Table, names: Sequence[str], steps: Steps, *, even: bool = True) -> Table:
    along = " and ".join(map(repr, names))
    if not names:
        note = f"the rows follow on from each other, so their order is the time ({_SWITCH})"
    elif even:
        note = f"the time is {along}, with {count_of(steps):,} steps ({_SWITCH})"
    else:
        note = f"the time is {along}; its steps are uneven, so each counts as one ({_SWITCH})"
    return replace(_noted(table, note), time=names[0] if names else None, times=steps)


def _with_unit(table: Table, unit: Grouping | None) -> Table:
    """Codes are no quantity, so whole numbers become states, or are set aside if too many."""
    if unit is None:
        return table
    if not unit.name:
        note = f"the clock starts {unit.levels:,} times, so each run is a series of its own"
        return replace(_noted(table, note), units=unit.codes)
    if unit.levels == len(table):
        rest = table.select(name for name in table.names if name != unit.name)
        return replace(rest, set_aside={**rest.set_aside, unit.name: "the unit"})
    name = unit.name
    table = _noted(table, f"the unit is {name!r}, with {unit.levels:,} levels ({_SWITCH})")
    if name in table and isinstance(column := table[name], Continuous):
        columns = [own for own in table.columns if own is not column]
        if unit.levels <= MAX_STATES:
            states = tuple(map(number_text, np.unique(column.values[~column.missing]).tolist()))
            codes = np.where(column.missing, -1, unit.codes).astype(np.int16)
            columns.insert(table.names.index(name), Categorical(name, states, codes))
        table = replace(table, columns=tuple(columns))
    aside = table.set_aside if name in table else {**table.set_aside, name: "the unit"}
    firsts = np.unique(unit.codes, return_index=True)[1]
    names = table[name].take(firsts) if name in table else None
    return replace(table, unit=name, units=unit.codes, unit_names=names, set_aside=aside)
