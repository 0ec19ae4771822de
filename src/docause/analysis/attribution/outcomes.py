"""The number that is explained: a variable, or whether it is in one state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.identification.query import as_number
from docause.tables.table import Categorical, Column


class ScoredOutcome(NamedTuple):
    """A variable and, if it is categorical, the number that each state counts as."""

    variable: str
    label: str
    scores: Floats | None = None

    def of(self, values: NDArray[Any]) -> Floats:
        """For these numbers or codes."""
        return values if self.scores is None else self.scores[values]


def spelled_numbers(states: tuple[str, ...]) -> Floats | None:
    """The numbers that the states spell, if they all do."""
    numbers = list(map(as_number, states))
    return None if None in numbers else np.array(numbers, float)


def states_rise(states: tuple[str, ...]) -> bool:
    """Whether they have an upward direction: they are two, or rising numbers, or there are none."""
    numbers = spelled_numbers(states)
    return bool((np.diff(numbers) > 0).all()) if numbers is not None else len(states) == 2


def numbers_of(column: Column) -> Floats | None:
    """A column's cells as numbers, with NaN for a missing one, if they are numbers."""
    if not isinstance(column, Categorical):
        return column.values
    numbers = spelled_numbers(column.states)
    return None if numbers is None else np.append(numbers, np.nan)[column.codes]
