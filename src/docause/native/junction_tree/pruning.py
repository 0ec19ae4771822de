"""Finding the tables that a question needs (Shachter 1998)."""

import numpy as np

from docause.base.arrays import Integers
from docause.native.dialect import ahead
from docause.native.junction_tree.pointers import hold, pointer
from docause.native.kernel import kernel, routine


@routine
def _leader(leaders: Integers, variable: int) -> int:
    while leaders[variable] != variable:
        leaders[variable] = leaders[leaders[variable]]
        variable = leaders[variable]
    return variable


@routine
def _reach(reached: Integers, queue: Integers, end: int, variable: int) -> int:
    if reached[variable]:
        return end
    reached[variable], queue[end] = 1, variable
    return end + 1


@kernel
def mark_needed(
    starts: Integers,
    axes: Integers,
    fixed: Integers,
    targets: Integers,
    suspects: Integers,
    roles: Integers,
) -> None:
    """Clear the roles of the tables that don't matter, in the layout of an `Engine`.

    A variable's own table sums to 1 unless a target or evidence lies at or below it. The tables
    left fall into parts joined by free variables. A part is a constant factor unless it holds a
    target, and is then kept only if `suspects` marks a variable whose own table is in it.
    """
    count, tables = len(fixed), len(roles)
    start, axis, state, role = pointer(starts), pointer(axes), pointer(fixed), pointer(roles)
    scratch = np.zeros(4 * count + 2 * tables, np.int64)
    reached, queue = pointer(scratch), ahead(pointer(scratch), count)
    leaders = ahead(queue, count)  # of each variable, then of each table
    wanted, end = ahead(leaders, count + tables), 0
    for i in range(len(targets)):
        end = _reach(reached, queue, end, pointer(targets)[i])
    for table in range(tables):
        leaders[table], leaders[count + table] = table, count + table
        if state[table] >= 0 if table < count else role[table] > 0:
            for i in range(
                start[table + 1] - 1 if table < count else start[table], start[table + 1]
            ):
                end = _reach(reached, queue, end, axis[i])
    place = 0
    while place < end:
        variable, place = queue[place], place + 1
        for i in range(start[variable], start[variable + 1] * (role[variable] > 0)):
            end = _reach(reached, queue, end, axis[i])
    for table in range(tables):
        role[table] *= table >= count or reached[table] > 0
        for i in range(start[table], start[table + 1] * (role[table] > 0)):
            if state[axis[i]] < 0:
                leaders[_leader(leaders, count + table)] = _leader(leaders, axis[i])
    for i in range(len(targets)):
        wanted[_leader(leaders, pointer(targets)[i])] = 1
    for table in range(tables * (len(suspects) == count)):
        if role[table] > 0 and (table >= count or pointer(suspects)[table] > 0):
            wanted[_leader(leaders, count + table)] = 1
    for table in range(tables):
        role[table] *= wanted[_leader(leaders, count + table)]
    hold(scratch)
