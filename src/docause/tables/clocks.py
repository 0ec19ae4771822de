"""The columns that tell the time, and their readings as whole steps."""

import re
from collections.abc import Iterator
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.names import in_order
from docause.tables.codes import levels_of
from docause.tables.dates import first_day
from docause.tables.lags import earlier_rows
from docause.tables.states import are_numbers
from docause.tables.table import Categorical, Continuous, Table

Steps = NDArray[np.int64]

_CYCLIC = "quarter|month|mnth|week|day|hour|hr|minute|second"
_RUNNING = "t|time|time_?stamp|date|date_?time|(?:time_?)?step|tick|period|wave|visit|year|yr"
_CLOCK = re.compile(
    rf"(?:(?P<cyclic>{_CYCLIC})|{_RUNNING})(?:[ _.]?(?:id|index|no|number|s|ms))?", re.IGNORECASE
)
_KIND_OF_DAY = re.compile(
    r"(?:is_?)?(?:season|holiday|week_?end|work(?:ing)?_?day|(?<=[s_])week_?day)", re.IGNORECASE
)
_DAY_OF = re.compile(r"week_?day|dow|day_?of_?\w+", re.IGNORECASE)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, None)
}
_REGULAR = 0.45
"""The share of a cyclic clock's moves that are its usual one. Half hours have half."""
_SLACK = 0.25
"""The share of a step by which a reading may be early or late. Months differ by a tenth."""


class Clock(NamedTuple):
    """One column, or a coarse and a fine one, that runs in steps."""

    names: tuple[str, ...]
    steps: Steps
    even: bool = True
    """If not, the steps are a panel's waves, counted in their order."""

    @property
    def length(self) -> int:
        """The steps from the first to the last, gaps included."""
        return int(self.steps.max()) + 1


def is_clock(table: Table, name: str) -> bool:
    """Whether a column holds dates, or has a name such as `step` or `year`."""
    return is_dated(table, name) or _CLOCK.fullmatch(name) is not None


def is_dated(table: Table, name: str) -> bool:
    """Whether a column holds dates, or a few months, quarters or weeks that were kept as text."""
    states = own.states if name in table and isinstance(own := table[name], Categorical) else ()
    return name in table.dated or (bool(states) and not any(map(isnan, map(first_day, states))))


def is_cyclic(table: Table, name: str) -> bool:
    """Whether a clock may start again while time goes on, as the hour does."""
    found = _CLOCK.fullmatch(name)
    return not is_dated(table, name) and found is not None and found["cyclic"] is not None


def is_kind_of_day(name: str) -> bool:
    """Whether a column sorts days into kinds, which may follow from the calendar's other parts."""
    return _KIND_OF_DAY.fullmatch(name) is not None


def is_calendar(table: Table, name: str) -> bool:
    """Whether time alone fixes a column: a clock with whole readings, or such as `weekday`."""
    if name == table.time or is_kind_of_day(name) or _DAY_OF.fullmatch(name):
        return True
    values = readings(table, name) if is_clock(table, name) and len(name) > 1 else None
    if values is None or is_dated(table, name):
        return values is not None
    return not (values % 1 > 0).any() and (table.times is None or _ticks(table, values))


def _ticks(table: Table, values: Floats) -> bool:
    """Whether readings move on as a clock's do, unlike a patient's `visits` or a worker's `hours`:
    never back, or mostly by the same amount."""
    last = earlier_rows(table, [1])[0]
    moves = (values - values[last])[last >= 0]
    moves = moves[np.abs(moves) > 0]
    usual = np.unique(moves[moves > 0], return_counts=True)[1].max(initial=0)
    return bool((moves > 0).all() or usual >= _REGULAR * len(moves))


def readings(table: Table, name: str) -> Floats | None:
    """A column's numbers, days or months, unless it holds other text."""
    column = table[name]
    if isinstance(column, Continuous):
        return column.values
    if name in table.dated:
        values = np.array(column.states, "datetime64[ms]").astype(np.float64) / 86_400_000
    elif is_dated(table, name):
        values = np.array([*map(first_day, column.states)])
    elif are_numbers(column.states):
        values = np.array(column.states, np.float64)
    elif all(months := [_MONTHS.get(state.lower().rstrip(".")) for state in column.states]):
        values = np.array(months, np.float64)
    else:
        return None
    return np.append(values, np.nan)[column.codes]


def even_steps(values: Floats, *, dated: bool = False) -> Steps | None:
    """Each reading's step, if most readings are one step apart and the rest several.

    Days that never fall on a weekend are working days, so Monday follows Friday.
    """
    distinct, places = levels_of(values)
    if len(distinct) < 2:
        return None
    if dated and np.median(np.diff(distinct)) == 1 and not (distinct % 1).any():
        days = distinct.astype("datetime64[D]")
        if np.is_busday(days).all():
            distinct = np.busday_count(days[0], days).astype(np.float64)
    gaps = np.diff(distinct)
    gaps /= np.quantile(gaps, 0.5, method="lower")
    whole = np.clip(np.rint(gaps), 1, len(values))
    if (np.abs(gaps - whole) < _SLACK).mean() < 0.9:
        return None
    return np.append(0, whole.cumsum()).astype(np.int64)[places]


def _fineness(table: Table, clock: Clock) -> int:
    """0 for a clock that runs on, and more for a day than for a month."""
    found = _CLOCK.fullmatch(name := clock.names[0])
    if found is None or not is_cyclic(table, name):
        return 0
    return 1 + _CYCLIC.split("|").index(found["cyclic"].lower())


def waves(table: Table, only: str | None = None) -> Iterator[Clock]:
    """Each clock whose steps are uneven, but whose readings are shared by several rows."""
    for name, values in _complete_readings(table, only):
        if only in (None, name) and even_steps(values, dated=name in table.dated) is None:
            distinct, places = levels_of(values)
            if 1 < len(distinct) <= len(values) / 2:
                yield Clock((name,), places.astype(np.int64), even=False)


def _complete_readings(table: Table, also: str | None) -> Iterator[tuple[str, Floats]]:
    for name in in_order(name for name in table.names if name == also or is_clock(table, name)):
        values = readings(table, name)
        if values is not None and not np.isnan(values).any():
            yield name, values


def clocks(table: Table, only: str | None = None) -> Iterator[Clock]:
    """Each even clock, those with more steps first, and then each with a cyclic one within it."""
    found = []
    for name, values in _complete_readings(table, only):
        steps = even_steps(values, dated=name in table.dated)
        # Two values of `t` are rather a treatment.
        if steps is not None and (steps.max() > 1 or len(name) > 1 or name == only):
            found.append(Clock((name,), steps))
    found.sort(key=lambda clock: -clock.length)
    leading = [clock for clock in found if only in (None, *clock.names)]
    yield from leading
    for coarse in sorted(leading, key=lambda clock: _fineness(table, clock) > 0):
        for fine in found:
            if _fineness(table, fine) > _fineness(table, coarse):
                yield Clock(coarse.names + fine.names, coarse.steps * fine.length + fine.steps)
