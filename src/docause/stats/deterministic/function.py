"""A functional dependency among columns, and the rows in which it has to hold."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.tables.table import Categorical, Column, Table

OPERATION = 8.0
"""The bits that a variable or an operation adds to a formula. A smaller lead is a tie."""

Kind = Literal["copy", "line", "curve", "table", "steps"]
"""A copy is a relabelling or a change of units. A table is a look-up. Steps are thresholds."""

Mask = NDArray[np.bool_]

_FEWEST_SET_ROWS = 5


@dataclass(frozen=True)
class Function:
    """`variable` follows from `by`, and from no part of it, in every row where it wasn't set."""

    variable: str
    by: tuple[str, ...]
    kind: Kind
    formula: str
    bits: float
    rows: int
    """The rows that bear it out."""
    if_set: Literal["untried", "holds", "breaks"] = "untried"
    """If it holds although the variable was set, it is the others that follow the variable."""
    rising: bool = False
    """Whether it grows with every input, as a total does."""
    exact: tuple[str, ...] = ()
    """The inputs whose digits show that they were not computed from the rest."""
    predict: Callable[[Floats], Floats] | None = field(default=None, compare=False, repr=False)
    """For a formula, its values at inputs given as [input, row]."""

    @property
    def members(self) -> frozenset[str]:
        """The variable and its inputs."""
        return frozenset((self.variable, *self.by))


def is_numeric(column: Column) -> bool:
    """Whether it is continuous, or has numbers for states as a rating or a quantity does."""
    if not isinstance(column, Categorical):
        return True
    try:
        return all(math.isfinite(float(state)) for state in column.states)
    except ValueError:
        return False


def as_numbers(column: Column) -> Floats:
    """The values of a numeric column, with NaN where the cell is missing."""
    if not isinstance(column, Categorical):
        return column.values
    return np.array([*map(float, column.states), math.nan])[column.codes]


def own_and_set_rows(table: Table, variable: str, by: Sequence[str]) -> tuple[Mask, Mask]:
    """The complete rows in which the variable's own mechanism ran, and those where it did not."""
    complete = ~np.any([table[name].missing for name in (variable, *by)], axis=0)
    touched = touched_rows(table, variable)
    return complete & ~touched, complete & touched


def touched_rows(table: Table, variable: str) -> Mask:
    """The rows in which an experiment set or shifted the variable."""
    return np.array([variable in r.cut + r.shifted for r in table.regimes])[table.regime_codes]


def verdict_if_set(agrees: Mask) -> Literal["untried", "holds", "breaks"]:
    """What a function did in the rows that set its variable, given whether each agrees with it."""
    if not agrees.all():
        return "breaks"
    return "holds" if len(agrees) >= _FEWEST_SET_ROWS else "untried"


def spread(rows: int, most: int) -> slice:
    """At least `most` rows, or all, from every part of a table that may be sorted."""
    step = max(rows // most, 1)
    return slice(0, step * most, step)


def clusters(functions: Iterable[Function]) -> list[list[Function]]:
    """The functions in groups that share no variable."""
    groups: list[tuple[frozenset[str], list[Function]]] = []
    for function in functions:
        linked = [group for group in groups if group[0] & function.members]
        groups = [group for group in groups if not group[0] & function.members]
        names = function.members.union(*(names for names, _ in linked))
        groups.append((names, [*(one for _, own in linked for one in own), function]))
    return [own for _, own in sorted(groups, key=lambda group: min(group[0]))]
