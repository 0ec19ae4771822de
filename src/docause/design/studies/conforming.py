"""Reading an experiment's rows as more of a table that exists: its columns, types and states."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from docause.base.errors import InputError, located, suggestion, unknown_name
from docause.base.names import in_order, matching
from docause.design.costs import Costs
from docause.design.levels import design_factor
from docause.tables.cells import read_cells
from docause.tables.combining import with_states
from docause.tables.numbers import number_text
from docause.tables.options import TableOptions
from docause.tables.reading import read_sources
from docause.tables.states import RareTwinError, are_numbers, respellings
from docause.tables.table import MISSING, Categorical, Column, Continuous, Regime, Table


def inherited(
    source: Any, options: TableOptions, first: TableOptions, like: Table, ignored: Collection[str]
) -> TableOptions:
    """`options`, with what the first table's said of the columns that this source has too."""
    if isinstance(source, Table):
        return options
    header = read_cells(source, encoding=options.encoding, sheet=options.sheet).header

    def present(*names: str | None) -> list[str]:
        found = (matching(name, header) for name in names if name)
        return list(dict.fromkeys(name for name in found if name))

    roles: dict[str, Any] = {
        role: getattr(options, role) or next(iter(present(getattr(first, role))), None)
        for role in ("intervened", "shifted", "condition")
    }
    spelled = [c.name for c in like.columns if isinstance(c, Categorical) and _is_mixed(c)]
    return replace(
        options,
        **roles,
        categorical=[*options.categorical, *present(*first.categorical, *spelled)],
        exclude=[*options.exclude, *present(*first.exclude, *ignored)],
        missing=list(dict.fromkeys([*first.missing, *options.missing])),
        dates=options.dates or first.dates,
        control=options.control or (first.control if any(roles.values()) else None),
    )


def read_alike(
    source: Any,
    options: TableOptions,
    like: Table,
    *,
    ignored: Collection[str] = (),
    new_states: bool = False,
) -> Table:
    """The source's rows, with each column of the type and the states that it has in `like`."""
    if isinstance(source, Table):
        table = _set_throughout(source, options, like)
    else:
        table = read_sources(source, options, like.names)
    table = table.select(name for name in table.names if name not in ignored)
    with located(table.source):
        if not len(table) or not table.columns:
            raise InputError("the table has no rows")
        if strange := [name for name in table.names if name not in like]:
            hint = suggestion(strange[0], like.names)
            raise InputError(
                f"the study has no column {strange[0]!r}"
                + (hint if hint.endswith("?") else "; leave it out with --exclude")
            )
        _check_targets(table, like)
        columns = tuple(_typed(column, like[column.name], new_states) for column in table.columns)
    return replace(table, columns=columns)


def as_numbers(table: Table, names: Collection[str]) -> Table:
    """The table with these columns as numbers, where their states are such."""
    return replace(
        table,
        columns=tuple(
            _typed(own, Continuous(own.name, np.empty(0)), False)
            if own.name in names and are_numbers(getattr(own, "states", ()))
            else own
            for own in table.columns
        ),
    )


def ranged(costs: Costs, table: Table) -> list[str]:
    """The variables that may be set to numbers which the table has no states for."""
    return [
        name
        for name, (low, high, levels) in costs.ranges.items()
        if name in table
        and are_numbers(states := getattr(table[name], "states", ()))
        and are_numbers(levels)
        and ((low, high) != (None, None) or not {*map(float, levels)} <= {*map(float, states)})
    ]


def with_levels(like: Table, costs: Costs) -> Table:
    """The table with the levels that the costs state among its states, so that none is new."""
    columns = list(like.columns)
    for place, own in enumerate(columns):
        if isinstance(own, Categorical) and own.name in costs.ranges:
            levels = design_factor(own.name, costs, like).levels
            new = [one for one in levels if isinstance(one, str) and one not in own.states]
            columns[place] = with_states(own, [*own.states, *new])
    return replace(like, columns=tuple(columns))


def _is_mixed(column: Categorical) -> bool:
    """Whether some states are numbers and some not, which a few rows would not show."""
    return len({are_numbers([state]) for state in column.states}) == 2


def _set_throughout(table: Table, options: TableOptions, like: Table) -> Table:
    """A table that has been read already, with `do` applied."""
    if replace(options, do=(), soft=False) != TableOptions():
        raise InputError("the table has been read already, so options for reading can't apply")
    targets = [matching(name, like.names) or name for name in options.do]
    regimes = [
        replace(own, shifted=in_order([*own.shifted, *targets]))
        if options.soft
        else replace(own, cut=in_order([*own.cut, *targets]))
        for own in table.regimes
    ]
    distinct: list[Regime] = sorted(set(regimes))
    codes = np.array([distinct.index(own) for own in regimes], np.int32)[table.regime_codes]
    return replace(table, regimes=tuple(distinct), regime_codes=codes)


def _check_targets(table: Table, like: Table) -> None:
    for regime in table.regimes:
        for name in regime.cut + regime.shifted:
            if name not in like:
                raise unknown_name("target", name, like.names)
            if name not in table:
                raise InputError(
                    f"the target {name!r} has no column here; add one with the value that it "
                    "had in each row"
                )


def _typed(column: Column, like: Column, new_states: bool) -> Column:
    if isinstance(like, Continuous):
        if isinstance(column, Continuous):
            return column
        numbers = [_number(state, column.name) for state in column.states]
        return Continuous(column.name, np.array([*numbers, np.nan])[column.codes])
    labels, codes = _labelled(column)
    used = np.bincount(codes[codes >= 0], minlength=len(labels)) > 0
    spelled = [
        _state(one, like, new_states) if own else None
        for one, own in zip(labels, used, strict=True)
    ]
    states = tuple(dict.fromkeys(filter(None, spelled)))
    places = np.array([*(states.index(one) if one else MISSING for one in spelled), MISSING])
    own = Categorical(column.name, states, places[codes].astype(np.int16))
    return with_states(own, list(dict.fromkeys([*like.states, *states])))


def _labelled(column: Column) -> tuple[list[str], np.ndarray]:
    if isinstance(column, Categorical):
        return list(column.states), column.codes
    values = np.unique(column.values[~column.missing])
    codes = np.where(column.missing, MISSING, np.searchsorted(values, column.values))
    return [number_text(value) for value in values.tolist()], codes


def _number(state: str, column: str) -> float:
    """The reader takes a few distinct numbers or dates for states."""
    if are_numbers([state]):
        return float(state)
    with suppress(ValueError):
        if state.count("-") == 2:
            return float((np.datetime64(state) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    raise InputError(f"column {column!r} holds {state!r}, but in the study it holds numbers")


def _state(label: str, like: Categorical, new_states: bool) -> str:
    """The state that a label spells."""
    if label in like.states:
        return label
    with suppress(RareTwinError):
        if usual := respellings({**dict.fromkeys(like.states, 2), label: 1}).get(label):
            return usual
    with suppress(ValueError):
        if same := [state for state in like.states if float(state) == float(label)]:
            return same[0]
    if new_states:
        return label
    hint = suggestion(label, like.states)
    raise InputError(
        f"column {like.name!r} holds {label!r}, which is not one of its states in the study{hint}"
        f"{' If' if hint.endswith('?') else '. If'} it is a real state, accept it with --new-states"
    )
