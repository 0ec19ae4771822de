"""Categories whose states are numbers, such as grades and counts, read as those numbers."""

from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.identification.query import state_number
from docause.tables.table import Categorical, Column, Continuous


def cell_numbers(column: Column) -> Floats:
    """Each cell's number, or NaN where it is missing or a word."""
    if isinstance(column, Categorical):
        return np.array([*map(state_number, column.states), None], np.float64)[column.codes]
    return column.values


def first_word(states: Sequence[str]) -> str | None:
    """The first state that is no number, if there is one."""
    return next((state for state in states if state_number(state) is None), None)


def state_numbers(name: str, states: Sequence[str], need: object) -> Floats:
    """The number that each state stands for. `need` is what a message blames for a word."""
    if (word := first_word(states)) is not None:
        raise InputError(f"{need} needs numbers, but {name} has the state {word!r}")
    return np.array(list(map(state_number, states)), np.float64)


def as_continuous(column: Column, need: object) -> Continuous:
    """The column as numbers, which all its states must be."""
    if isinstance(column, Categorical):
        state_numbers(column.name, column.states, need)
    return Continuous(column.name, cell_numbers(column))
