"""Setting aside the columns that can't take part in a causal graph."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, LimitError
from docause.discovery.knowledge.rules import Constraints, Knowledge
from docause.discovery.knowledge.waves import with_waves
from docause.graphs.nodesets import NodeSet, members, node_set, step
from docause.tables.table import Categorical, Column, Table, varies

MAX_COLUMNS = 5000
MIN_IDENTIFIER_ROWS = 12
"""With fewer rows, a value of its own in each is no sign of an identifier."""
_FEWEST_REPEATS = 30
_COUNTED_STEPS = 60

_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|index|key|serial|timestamp))|.*[a-z](?:Id|ID)"
)


class Screened(NamedTuple):
    """A sorted table without its unusable columns, and the knowledge about those that are left."""

    table: Table | None
    constraints: Constraints
    set_aside: dict[str, str]
    notes: list[str]


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is too short or too wide to learn from."""
    if rows < 2:
        raise InputError(f"{source}: learning needs at least two rows, not {rows}")
    if columns > MAX_COLUMNS:
        raise LimitError(f"{source}: {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def screen(table: Table, known: Knowledge, gone: Mapping[str, str] | None = None) -> Screened:
    """`gone` holds the columns that were set aside before, which the knowledge may still name."""
    table, read = table.sorted(), {n: why for n, why in table.set_aside.items() if n not in table}
    gone = read | dict(gone or {})
    stated = known
    known = known if table.times is not None else with_waves(known, table.names, gone)
    constraints = known.constraints(table.names, gone)
    set_aside = unusable_columns(table, _wanted(table, constraints))
    if set_aside:
        table = table.select(name for name in table.names if name not in set_aside)
        if not table.columns:
            raise InputError(f"{table.source}: every column is constant, empty or a row identifier")
        constraints = known.constraints(table.names, gone | set_aside)
    notes = [f"set aside {name!r}, which is {fault}" for name, fault in set_aside.items()]
    notes += ["the columns that are named by years are taken in that order"] * (known != stated)
    randomised = _always_set(table)
    notes += [
        f"{table.names[node]!r} was set in every row, so the rows say nothing of its own causes"
        for node in members(randomised)
    ]
    constraints = constraints.with_randomised(randomised)
    return Screened(table, constraints, read | set_aside, [*table.notes, *notes])


def unusable_columns(table: Table, wanted: Mapping[str, bool]) -> dict[str, str]:
    """Each empty, constant, identifying or labelling column, and which of these it is.

    A column among `wanted` is never taken for an identifier, and if it maps to True, it also stays
    when it is constant.
    """
    found = {}
    for column in table.columns:
        if not varies(column):
            if column.missing.all():
                found[column.name] = "empty"
            elif not wanted.get(column.name):
                found[column.name] = "constant"
        elif column.name not in wanted and _is_identifier(column, table):
            found[column.name] = "a row identifier"
        elif column.name not in wanted and _labels_experiments(column, table):
            found[column.name] = "a label of the experiments"
    return found


def _wanted(table: Table, constraints: Constraints) -> dict[str, bool]:
    """Targets, the time, the unit and what knowledge names; and which have a required edge."""
    wanted = {name: False for regime in table.regimes for name in regime.cut + regime.shifted}
    wanted |= {name: False for name in (table.time, table.unit) if name is not None}
    stated = (name for rule, _, _ in constraints.sources for name in rule.causes + rule.effects)
    wanted |= dict.fromkeys(stated, False)
    effects = node_set(node for node, own in enumerate(constraints.required) if own)
    ends = effects | step(effects, constraints.required)
    return wanted | {table.names[node]: True for node in members(ends)}


def _always_set(table: Table) -> NodeSet:
    names = set.intersection(*(set(regime.cut) for regime in table.regimes))
    return node_set(node for node, name in enumerate(table.names) if name in names)


def _is_identifier(column: Column, table: Table) -> bool:
    """Labels that hardly repeat, a counter, or numbers that never repeat under such a name."""
    if isinstance(column, Categorical):
        if len(column.states) < MIN_IDENTIFIER_ROWS:
            return False
        parts = _by_regime(column.codes, column, table)
        distinct = sum(len(np.unique(part)) for part in parts)
        return distinct >= max(2 / 3 * sum(map(len, parts)), MIN_IDENTIFIER_ROWS * len(parts))
    named = _IDENTIFIER_NAME.fullmatch(column.name) is not None
    if not named and (column.values[:8] % 1 > 0).any():
        return False
    whole = [column.values[~column.missing]]
    return any(
        sum(map(len, parts)) >= MIN_IDENTIFIER_ROWS * len(parts)
        and all(
            _is_counter(part) or (named and len(np.unique(part)) == len(part)) for part in parts
        )
        for parts in (whole, _by_regime(column.values, column, table))
    )


def _labels_experiments(column: Column, table: Table) -> bool:
    """Whether each state, as a guide's name does, tells which of three or more targets its row
    had. No response to them is so exact."""
    if len({(own.cut, own.shifted) for own in table.regimes}) < 3:
        return False
    if not isinstance(column, Categorical) or len(table) < len(column.states) + _FEWEST_REPEATS:
        return False
    if len(column.states) < len(table.regimes):
        return False
    parts = [np.unique(part) for part in _by_regime(column.codes, column, table)]
    shared = sum(map(len, parts)) > len(np.unique(np.concatenate(parts)))
    return len(parts) == len(table.regimes) and not shared


def _by_regime(
    values: NDArray[np.generic], column: Column, table: Table
) -> list[NDArray[np.generic]]:
    """Each experiment's file may number its rows afresh."""
    present = ~column.missing
    parts = [values[present & (table.regime_codes == code)] for code in range(len(table.regimes))]
    return [part for part in parts if len(part)]


def _is_counter(values: NDArray[np.generic]) -> bool:
    """It may have gaps. A measurement with so many values next to each other would repeat some."""
    steps = np.diff(np.sort(values.astype(np.float64, copy=False)))
    unbroken = np.count_nonzero(steps == 1) >= min(len(steps), _COUNTED_STEPS)
    return bool(unbroken and steps.all() and not (steps % 1).any())
