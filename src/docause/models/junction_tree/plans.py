"""Plans for sums of products: their work and memory are known before anything runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from docause.base.arrays import Integers
from docause.base.errors import LimitError
from docause.native.junction_tree.triangulation import (
    FILL,
    FRONT,
    STEP_ROOM,
    WEIGHT,
    WEIGHTED_FILL,
    assemble,
    eliminate,
)

_WORK_FOR_EACH_BYTE = 50
"""The cells that a question may visit for each byte of the limit: some minutes at the default."""

_HOPELESS_WORK = 1e17
_MOST_ROOM = 2**23
_WORTH_COMPILING = 100_000
"""A smaller tree takes a fraction of a millisecond without products of matrices."""
_RULES = (WEIGHTED_FILL, FRONT, WEIGHT, FILL)
_MOST_PLANNING = 1_000_000
_CELLS_FOR_EACH_STEP = 1500
"""Another order is tried while the cells to visit outweigh the planning so far at this rate."""


@dataclass(frozen=True, eq=False)
class Scopes:
    """Tables by their axes: table t has the variables `axes[starts[t]:starts[t + 1]]`."""

    starts: Integers
    axes: Integers

    @classmethod
    def of(cls, scopes: Sequence[Sequence[int]]) -> "Scopes":
        """Pack one list of variables for each table."""
        starts = np.fromiter(accumulate(map(len, scopes), initial=0), np.int64)
        return cls(starts, np.fromiter(chain.from_iterable(scopes), np.int64))


@dataclass(frozen=True, eq=False)
class InferencePlan:
    """A junction tree. Passing its messages inwards alone is variable elimination."""

    tree: Integers
    scopes: Integers
    work: float
    """The cells visited, at most: zeros and evidence skip many."""
    largest: float
    """The cells of the largest clique."""
    cells: float
    """The numbers held at once."""
    complete: bool = True
    """False if planning stopped at a hopeless size, which makes the figures lower limits."""
    room: int = 0
    """Those of the `cells` that are kept for products of matrices."""

    @property
    def memory(self) -> int:
        """The bytes needed."""
        return int(8 * self.cells)

    def fits(self, memory_limit: float) -> bool:
        """Whether the memory, and the work that goes with so much memory, are within the limit."""
        within = self.memory <= memory_limit and self.work <= _WORK_FOR_EACH_BYTE * memory_limit
        return self.complete and within

    def check(self, memory_limit: float, advice: str = "") -> None:
        """Refuse a plan that doesn't fit, saying what it would need."""
        if not self.fits(memory_limit):
            raise LimitError(
                f"an exact answer would need {self}; the limit is {in_bytes(memory_limit)} and "
                f"{_count(_WORK_FOR_EACH_BYTE * memory_limit)} cells{advice}"
            )

    def __repr__(self) -> str:
        return (
            f"{'' if self.complete else 'more than '}{in_bytes(self.memory)} of memory and "
            f"{_count(self.work)} cells of work, {_count(self.largest)} in the largest clique"
        )


def make_plan(
    sizes: Integers,
    scopes: Scopes,
    used: Integers,
    keep: Integers,
    *,
    table_cells: int,
    passes: int = 1,
    uses: int = 1,
) -> InferencePlan:
    """The best of several orders in which to sum all but `keep` out of the used tables.

    The effort grows with the work that is at stake over so many `uses` of the plan.
    """
    problem = sizes, scopes.starts, scopes.axes, used, keep
    room = np.empty(STEP_ROOM * len(sizes), np.int64)
    least, length = eliminate(*problem, FILL, 0, _HOPELESS_WORK, room)
    steps, effort = room[:length], _CELLS_FOR_EACH_STEP * (length / 4 + 10)
    for attempt in range(len(_RULES) + _MOST_PLANNING // (length + 1000)):
        hopeless = least > _HOPELESS_WORK / 1e4 and attempt >= len(_RULES)
        if hopeless or least * uses < effort * (attempt + 1):
            break
        room, bound = np.empty_like(room), min(least, _HOPELESS_WORK)
        rule, seed = _RULES[attempt % len(_RULES)], attempt * (attempt >= len(_RULES) - 1)
        work, length_found = eliminate(*problem, rule, seed, bound, room)
        if work < bound:
            least, steps = work, room[:length_found]
    tree, axes, work, stored, largest = assemble(*problem, steps)
    spare = int(min(largest, 2 * (stored + table_cells), _MOST_ROOM)) * (work > _WORTH_COMPILING)
    cells = passes * (stored + table_cells) + spare
    return InferencePlan(tree, axes, passes * work, largest, cells, least <= _HOPELESS_WORK, spare)


def _count(cells: float) -> str:
    return f"{cells:,.0f}" if cells < 1e10 else f"{cells:.1e}"


def in_bytes(size: float) -> str:
    """An amount of memory, for a message."""
    size = min(size, 10**300)
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
