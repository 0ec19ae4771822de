"""Passing messages along a junction tree, in compiled code. Only the messages take memory."""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call
from docause.native.junction_tree.pointers import hold, pointer, recorded
from docause.native.junction_tree.products import GROUPS, NOTED
from docause.native.junction_tree.sweeps import (
    BLOCK,
    DEEPEST,
    LOG_MAX,
    LOG_SUM,
    OFFSETS,
    PRODUCT,
    SUM,
    WIDE_BLOCK,
    Pass,
    listed,
    plus,
)
from docause.native.junction_tree.triangulation import FIRST, HOME, NEXT, ROWS, START, VARIABLE
from docause.native.kernel import kernel, routine

MULTIPLY, COLLECT = 1, 2
"""The bits of a table's role: it is a factor of the product; its posterior is wanted."""

_SAFE_TOTAL = 1e250
"""Underflow loses at most 1e-308 for each cell. If the total is further from 1 than this factor,
logarithms are used instead."""


class _Tree(NamedTuple):
    tables: int
    root: int
    variables: int
    roles: Integers
    first: Integers
    next: Integers
    home: Integers
    variable: Integers
    downward: bool
    sources: Integers  # where each column is read, counted from the start of `work`


@routine
def _lay_out(now: Pass, tree: _Tree, values: int, offsets: Integers, to_logs: bool) -> None:
    """Give each table its place. Messages have no axis for a fixed variable.

    The given tables lie `values` cells from `work`, and are read there unless logarithms are taken.
    """
    for variable in range(tree.variables):
        now.levels[variable] = -1
        if now.sizes[variable] == 1:
            now.fixed[variable] = 0
    now.addresses[0] = 0
    for column in range(tree.root + 1):
        cells, given = 0, column < tree.tables
        if tree.roles[column] if given else tree.home[column] == column:
            cells = 1
            for i in range(now.starts[column + 1] - 1, now.starts[column] - 1, -1):
                now.strides[i] = 0
                if given | (column == tree.root) | (now.fixed[now.scopes[i]] < 0):
                    now.strides[i] = cells
                    cells *= now.sizes[now.scopes[i]]
        now.addresses[column + 1] = now.addresses[column] + cells
        start = now.addresses[column]
        tree.sources[column] = values + offsets[column] if given and not to_logs else start
        for cell in range(cells * (given & to_logs)):
            now.work[start + cell] = math.log(now.work[values + offsets[column] + cell])
    zero, half = -math.inf if now.mode >= LOG_SUM else 0.0, now.addresses[tree.root + 1]
    for at in range(now.addresses[tree.tables], half):
        now.work[at] = zero
    for column in range((tree.root + 1) * tree.downward):
        if column >= tree.tables or tree.roles[column] >= COLLECT:
            for at in range(half + now.addresses[column], half + now.addresses[column + 1]):
                now.work[at] = zero


@routine
def _prepare(now: Pass, tree: _Tree, column: int, upward: bool) -> tuple[int, int]:
    """List what a clique reads and writes on the way in, on the way out, or to choose a state."""
    clique, half, count, reads = tree.home[column], now.addresses[tree.root + 1], 0, 0
    outward = not upward and now.mode != LOG_MAX
    for writing in range(1 + outward):
        table = tree.first[clique]
        while table >= 0:
            if table >= tree.tables or tree.roles[table] & (COLLECT if writing else MULTIPLY):
                address = now.addresses[table] + half if writing else tree.sources[table]
                count = listed(now, count, table, address)
            table = tree.next[table]
        if outward and not writing and clique < tree.root:
            up, down = now.work, ahead(now.work, half)
            for at in range(now.addresses[clique], now.addresses[clique + 1]):
                if now.mode == SUM:
                    down[at] /= up[at] + (up[at] == 0)
                elif up[at] > -math.inf:
                    down[at] -= up[at]
            count = listed(now, count, clique, now.addresses[clique] + half)
        reads = reads if writing else count
    if not outward:
        table = clique if upward else tree.tables - tree.variables + tree.variable[column]
        count = listed(now, count, table, now.addresses[table] + half * (not upward))
    return reads, count


@routine
def _total(values: Floats, cells: int, mode: int) -> float:
    total = values[0]
    for cell in range(1, cells):
        total = plus(total, values[cell], mode)
    return float(total)


@routine
def _emit(now: Pass, tree: _Tree, weight: float, out: Floats) -> None:
    """Add the collected tables' posteriors, and then the result, to `out`."""
    for place in range(tree.tables + 1):
        if place == tree.tables or tree.roles[place] >= COLLECT:
            column = place if place < tree.tables else tree.root
            start, cells = now.addresses[column], now.addresses[column + 1] - now.addresses[column]
            values = ahead(
                now.work, start + now.addresses[tree.root + 1] * (column == place < tree.tables)
            )
            total = 1.0 if now.mode == PRODUCT else _total(values, cells, now.mode)
            for cell in range(cells):
                share = (
                    math.exp(values[cell] - total) if now.mode == LOG_SUM else values[cell] / total
                )
                out[cell] += weight * share
            out = ahead(out, cells)


@kernel
def pass_messages(
    sweeper: int,
    multiplier: int,
    room: int,
    values: Floats,
    offsets: Integers,
    roles: Integers,
    sizes: Integers,
    tree: Integers,
    scopes: Integers,
    rows: Integers,
    weights: Floats,
    mode: int,
    work: Floats,
    out: Floats,
) -> Floats:
    tables, variables, columns = len(roles), len(sizes), len(tree) // ROWS
    root, cursor, size, role = columns - 2, pointer(tree), pointer(sizes), pointer(roles)
    first, following = ahead(cursor, FIRST * columns), ahead(cursor, NEXT * columns)
    home, eliminated = ahead(cursor, HOME * columns), ahead(cursor, VARIABLE * columns)
    downward, block, most = mode == LOG_MAX, WIDE_BLOCK, 0
    for column in range(root + 1):
        downward |= column < tables and role[column] >= COLLECT
        count, table = 2, first[column]
        while table >= 0:
            count, table = count + 2, following[table]
        most = count if count > most else most
    for variable in range(variables):
        needed = size[variable] * (BLOCK if size[variable] < 4 * BLOCK else 1)
        block = needed if needed > block else block
    width, axes = OFFSETS + block, len(scopes) + GROUPS * DEEPEST
    scratch = np.empty(
        2 * axes
        + 3 * columns
        + GROUPS
        + variables
        + 2 * DEEPEST
        + (most + 2) * width
        + (most + GROUPS) * NOTED,
        np.int64,
    )
    totals = np.empty(len(rows), np.float64)
    addresses = pointer(scratch)
    sources = ahead(addresses, columns)
    strides = ahead(sources, columns)
    scope = ahead(strides, axes)
    starts = ahead(scope, axes)
    noted = ahead(starts, columns + GROUPS)
    levels = ahead(noted, (most + GROUPS) * NOTED)
    for i in range(len(scopes)):
        scope[i] = pointer(scopes)[i]
    for column in range(columns):
        starts[column] = cursor[START * columns + column]
    loop = ahead(levels, variables)
    states = ahead(loop, DEEPEST)
    products = ahead(states, DEEPEST)
    shape = _Tree(
        tables, root, variables, role, first, following, home, eliminated, downward, sources
    )
    given = int(np.int64(values.ctypes.data) - np.int64(work.ctypes.data)) >> 3

    row, current = 0, mode
    while row < len(rows):
        fixed = ahead(pointer(rows), row * variables)
        now = Pass(
            size,
            fixed,
            starts,
            scope,
            strides,
            addresses,
            pointer(work),
            levels,
            loop,
            states,
            as_floats(products),
            ahead(products, width),
            width,
            current,
            root + 1,
            noted,
            len(work) - room,
            room,
        )
        record = recorded(now)
        _lay_out(now, shape, given, pointer(offsets), current != mode)
        total, half, usable = 0.0, addresses[root + 1], True
        for turn in range(tables, 2 * root + 2 - tables if downward else root + 1):
            column = turn if turn <= root else 2 * root + 1 - turn
            decoding, variable = current == LOG_MAX and turn > root, eliminated[column]
            if (column == root or fixed[variable] >= 0) if decoding else home[column] != column:
                continue
            reads, count = _prepare(now, shape, column, turn <= root)
            may_multiply = (room > 0) & (current == SUM) & (reads > 1)
            if not (may_multiply and call(multiplier, (record, reads, count, sweeper))):
                call(sweeper, (record, reads, count))
            if decoding:
                scores, best = ahead(now.work, half + addresses[tables - variables + variable]), 0
                for state in range(size[variable]):
                    best = state if scores[state] > scores[best] else best
                fixed[variable] = best
            elif turn == root:
                total = _total(ahead(now.work, addresses[root]), half - addresses[root], current)
                safe = (total > 1 / _SAFE_TOTAL) & (total < _SAFE_TOTAL)
                usable = safe if current == SUM else current == PRODUCT or total > -math.inf
                if not usable:
                    break
        if current == SUM and not usable:
            current = LOG_SUM
            continue
        pointer(totals)[row] = total if current >= LOG_SUM else math.log(total)
        if usable and current != LOG_MAX:
            line = ahead(pointer(out), row * out.shape[1] * (len(out) > 1))
            _emit(now, shape, pointer(weights)[row], line)
        row, current = row + 1, mode
    hold(scratch)
    return totals
