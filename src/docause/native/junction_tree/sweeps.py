"""The compiled loops that multiply one clique's tables and sum variables out of the product.

A clique's table is never stored. Its cells are visited depth first, each table is multiplied in
as soon as its axes have values, and a zero skips everything below it.
"""

import math
from typing import NamedTuple

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, reader
from docause.native.entries import Entry
from docause.native.kernel import routine

PRODUCT, SUM, LOG_SUM, LOG_MAX = range(4)
"""What a pass works out: plain sums of products of any numbers; probabilities; the same from
tables of logarithms; or, from those, the most probable states."""

BLOCK = 24
WIDE_BLOCK = 400
"""A clique's innermost variables are looped over as one block of cells, between these sizes."""

DEEPEST = 64
COLUMN, LEVEL, STEPS, BASES, OFFSETS = 0, 1, 2, 2 + DEEPEST, 3 + 2 * DEEPEST
"""The line of a table in a sweep: its column in the tree, the deepest level among its axes, its
stride at each level, its address at each level, and its offset for each cell of the block."""


class Pass(NamedTuple):
    """One row's propagation. `work` holds each column's table, and `half` further on its posterior
    or, for a message, the message back."""

    sizes: Integers
    fixed: Integers
    starts: Integers
    scopes: Integers
    strides: Integers
    addresses: Integers
    work: Floats
    levels: Integers  # of each variable in the clique at hand, or -1
    loop: Integers  # the variable at each level
    states: Integers  # its state
    weights: Floats  # the product so far at each level, then for each cell of the block
    lines: Integers
    width: int
    mode: int
    spare: int  # the first of the columns that a product of matrices may define
    noted: Integers  # its notes on the listed tables
    room_at: int  # where its cells begin in `work`
    room: int


read_pass = reader(Pass)


@routine
def listed(now: Pass, count: int, column: int, address: int) -> int:
    """Put a table after the `count` that are listed for a sweep, and return their new number."""
    line = ahead(now.lines, count * now.width)
    line[COLUMN], line[BASES] = column, address
    return count + 1


@routine
def _times(a: float, b: float, mode: int) -> float:
    return a + b if mode >= LOG_SUM else a * b


@routine
def plus(a: float, b: float, mode: int) -> float:
    """The sum of two numbers, as the mode understands it."""
    if mode < LOG_SUM:
        return a + b
    high, low = (a, b) if a > b else (b, a)
    return high if mode == LOG_MAX or low == -math.inf else high + math.log1p(math.exp(low - high))


@routine
def _nest(now: Pass, count: int) -> tuple[int, int, int]:
    """Nest the listed tables' free variables, those of small tables outermost and a long axis last.

    Returns the number of levels, how many of them are outside the block, and the block's cells.
    """
    depth = longest = 0
    for table in range(count):
        line = ahead(now.lines, table * now.width)
        for i in range(now.starts[line[COLUMN]], now.starts[line[COLUMN] + 1]):
            variable = now.scopes[i]
            if now.fixed[variable] >= 0:
                line[BASES] += now.fixed[variable] * now.strides[i]
            elif now.levels[variable] < 0:
                now.levels[variable], now.loop[depth], now.states[depth] = depth, variable, 0
                longest = depth if now.sizes[variable] > now.sizes[now.loop[longest]] else longest
                depth += 1
        if depth:
            now.states[depth - 1] = 1  # a table ends at this level, so its zeros can be skipped
    if depth and now.sizes[now.loop[longest]] >= 4 * BLOCK:
        a, b = now.loop[longest], now.loop[depth - 1]
        now.loop[longest], now.loop[depth - 1] = b, a
        now.levels[b], now.levels[a] = longest, depth - 1
    outer, block = depth, 1
    while outer:
        wider = block * now.sizes[now.loop[outer - 1]]
        if block >= BLOCK and (now.states[outer - 1] or wider > WIDE_BLOCK):
            break
        outer, block = outer - 1, wider
    return depth, outer, block


@routine
def _describe(now: Pass, line: Integers, depth: int, outer: int) -> None:
    """Fill in a table's line for the nesting at hand."""
    line[LEVEL] = -1
    for level in range(depth):
        line[STEPS + level] = 0
    for i in range(now.starts[line[COLUMN]], now.starts[line[COLUMN] + 1]):
        level = now.levels[now.scopes[i]]
        if level >= 0:
            line[STEPS + level] = now.strides[i]
            line[LEVEL] = level if level > line[LEVEL] else line[LEVEL]
    offsets, filled = ahead(line, OFFSETS), 1
    offsets[0] = 0
    for level in range(depth - 1, outer - 1 if line[LEVEL] >= outer else depth, -1):
        stride, end = line[STEPS + level], filled * now.sizes[now.loop[level]]
        for cell in range(filled, end):
            offsets[cell] = offsets[cell - filled] + stride
        filled = end


@routine
def _visit_block(now: Pass, reads: int, count: int, outer: int, block: int, weight: float) -> None:
    cells, mode = ahead(now.weights, DEEPEST), now.mode
    for cell in range(block):
        cells[cell] = weight
    total = math.nan
    for table in range(count):
        line = ahead(now.lines, table * now.width)
        values, offsets = ahead(now.work, line[BASES + outer]), ahead(line, OFFSETS)
        inner = line[LEVEL] >= outer
        if mode >= LOG_SUM:
            if table >= reads:
                for cell in range(block):
                    at = offsets[cell * inner]
                    values[at] = plus(values[at], cells[cell], mode)
            elif inner:
                for cell in range(block):
                    cells[cell] += values[offsets[cell]]
        elif table < reads:
            if inner:
                possible = False
                for cell in range(block):
                    cells[cell] *= values[offsets[cell]]
                    possible |= cells[cell] != 0
                if not possible:
                    return
        elif inner:
            for cell in range(block):
                values[offsets[cell]] += cells[cell]
        else:
            if total != total:
                total, other = cells[block - 1] * (block & 1), 0.0
                for cell in range(block >> 1):
                    total += cells[2 * cell]
                    other += cells[2 * cell + 1]
                total += other
            values[0] += total


@routine
def _next_state(now: Pass, reads: int, level: int, zero: float) -> float:
    """Move a level to its next state that the tables ending there allow, and give the product."""
    for state in range(now.states[level] + 1, now.sizes[now.loop[level]]):
        weight = now.weights[level]
        for table in range(reads):
            line = ahead(now.lines, table * now.width)
            if line[LEVEL] == level:
                cell = now.work[line[BASES + level] + state * line[STEPS + level]]
                weight = _times(weight, cell, now.mode)
        if weight != zero:
            now.states[level] = state
            return float(weight)
    return zero


@Entry
def sweep(record: int, reads: int, count: int) -> float:
    """Add the product of the first `reads` listed tables into each of the others, up to `count`."""
    now = read_pass(record)
    depth, outer, block = _nest(now, count)
    for table in range(count):
        _describe(now, ahead(now.lines, table * now.width), depth, outer)
    for level in range(depth):
        now.levels[now.loop[level]] = -1
    zero, weight = (-math.inf, 0.0) if now.mode >= LOG_SUM else (0.0, 1.0)
    for table in range(reads):
        line = ahead(now.lines, table * now.width)
        if line[LEVEL] < 0:
            weight = _times(weight, now.work[line[BASES]], now.mode)
    level = 0
    while weight != zero:
        if level < outer:
            now.weights[level], now.states[level] = weight, -1
            level += 1
        else:
            _visit_block(now, reads, count, outer, block, weight)
        weight = zero
        while level and weight == zero:
            weight = _next_state(now, reads, level - 1, zero)
            level -= weight == zero
        for table in range(count * (level > 0)):
            line = ahead(now.lines, table * now.width)
            step = now.states[level - 1] * line[STEPS + level - 1]
            line[BASES + level] = line[BASES + level - 1] + step
    return 0.0
