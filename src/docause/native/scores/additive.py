"""Families whose parents add up on the log-odds scale, as a second model beside the full table.

A full table multiplies its parameters with each parent, so weak parents never pay. Here each state
of each parent multiplies the child's odds by one factor for each of the child's states. The factors
have Gamma(1, 1) priors and are fitted to the count table by iterative scaling; Laplace's
approximation, with each parent's state taken on its own, gives the marginal likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead, as_floats, call, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.multinomial import SCRATCH_SIZE

_CYCLES = 3
_GRAIN = 2.0**10
"""The result is rounded to this, so that the order of the table's lines leaves no trace."""


class Either(NamedTuple):
    sizes: Integers
    full: int
    full_context: int
    most_cells: int


class _AdditiveFit(NamedTuple):
    """A level is one state of one parent. Parents are in the order of their indices."""

    states: int
    lines: int
    levels: int
    starts: Integers  # [parent]: its first level
    level_of: Integers  # [parent, line]
    rows: Floats  # [line]
    odds: Floats  # [line, state]
    sums: Floats  # [line]: of its odds
    seen: Floats  # [level, state]
    factors: Floats  # [level, state]
    expected: Floats  # [level, state]
    margin: Floats  # [state]


_read_either = reader(Either)


@routine
def _load(
    fit: _AdditiveFit,
    sizes: Integers,
    parents: Integers,
    size: int,
    table: Integers,
    codes: Integers,
) -> int:
    """Take in the lines that aren't empty, and return their number."""
    for cell in range(fit.states * fit.levels):
        fit.seen[cell], fit.factors[cell] = 0.0, 1.0
    for state in range(fit.states):
        fit.margin[state] = 0.0
    ranks, used = ahead(fit.starts, size + 1), 0
    for place in range(size):
        ranks[place], start = 0, 0
        for other in range(size):
            if parents[other] < parents[place]:
                ranks[place], start = ranks[place] + 1, start + sizes[parents[other]]
        fit.starts[ranks[place]] = start
    fit.starts[size] = fit.levels
    for line in range(fit.lines):
        counts, rows, code = ahead(table, line * fit.states), 0, codes[line]
        for state in range(fit.states):
            rows += counts[state]
            fit.margin[state] += counts[state]
        for place in range(size - 1 if rows else -1, -1, -1):
            code, level = divmod(code, sizes[parents[place]])
            level += fit.starts[ranks[place]]
            fit.level_of[ranks[place] * fit.lines + used] = level
            for state in range(fit.states):
                fit.seen[level * fit.states + state] += counts[state]
        fit.rows[used], used = rows, used + (rows > 0)
    return used


@routine
def _rescale(fit: _AdditiveFit, used: int, parent: int) -> None:
    """Move one parent's factors so that the counts expected at its levels near those seen."""
    states, level_of = fit.states, ahead(fit.level_of, parent * fit.lines)
    cells = range(fit.starts[parent] * states, fit.starts[parent + 1] * states)
    for cell in cells:
        fit.expected[cell] = fit.factors[cell]
    for line in range(used):
        odds, weight = ahead(fit.odds, line * states), fit.rows[line] / fit.sums[line]
        expected = ahead(fit.expected, level_of[line] * states)
        for state in range(states):
            expected[state] += odds[state] * weight
    for cell in cells:
        fit.expected[cell] = (fit.seen[cell] + 1) / fit.expected[cell]
        fit.factors[cell] *= fit.expected[cell]
    for line in range(used):
        odds, total = ahead(fit.odds, line * states), 0.0
        ratios = ahead(fit.expected, level_of[line] * states)
        for state in range(states):
            odds[state] *= ratios[state]
            total += odds[state]
        fit.sums[line] = total


@routine
def _occam(counts: Floats, states: int) -> float:
    """Half the log determinant of one level's curvature, relative to its prior's."""
    logs, volume, rest, rows = 0.0, 1.0, 0.0, 0.0
    for state in range(states):
        count = counts[state]
        volume, rest, rows = volume * (1 + count), rest + count / (1 + count), rows + count
        if volume > 1e200:  # a log for each state would be slow
            logs, volume = logs + math.log(volume), 1.0
    return 0.5 * (logs + math.log(volume * rest / rows)) if rows else 0.0


@routine
def _evidence(fit: _AdditiveFit, used: int, size: int) -> float:
    score, total = -_occam(fit.margin, fit.states), 0.0
    for state in range(fit.states):
        total += fit.margin[state] + 0.5
        score += fit.margin[state] * math.log(fit.margin[state] + 0.5)
        for line in range(used):
            fit.odds[line * fit.states + state] = fit.margin[state] + 0.5
    for line in range(used):
        fit.sums[line] = total
    for step in range(_CYCLES * size):
        _rescale(fit, used, step % size)
    for line in range(used):
        score -= fit.rows[line] * math.log(fit.sums[line])
    for cell in range(fit.states * fit.levels):
        score += (fit.seen[cell] + 1) * math.log(fit.factors[cell]) + 1 - fit.factors[cell]
    for parent in range(size):
        free = 1 - 1 / (fit.starts[parent + 1] - fit.starts[parent])  # the margin is paid for
        for level in range(fit.starts[parent], fit.starts[parent + 1]):
            score -= free * _occam(ahead(fit.seen, level * fit.states), fit.states)
    return score


@Entry
def of_either(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    table: Integers,
    lines: int,
    combinations: Integers,
    scratch: Integers,
) -> float:
    either = _read_either(context)
    question = child, parents, size, table, lines, combinations, scratch
    full = call(either.full, (either.full_context, *question))
    states, levels, every = either.sizes[child], 0, 1
    for place in range(size):
        levels, every = levels + either.sizes[parents[place]], every * either.sizes[parents[place]]
    room = 2 * size + 1 + every * (size + states + 2) + 3 * states * levels + states
    if size < 2 or every * states > either.most_cells or room > SCRATCH_SIZE:
        return full
    level_of = ahead(scratch, 2 * size + 1)
    rows = as_floats(ahead(level_of, size * lines))
    odds, sums = ahead(rows, 2 * lines), ahead(rows, lines)
    seen = ahead(odds, states * lines)
    factors, expected = ahead(seen, states * levels), ahead(seen, 2 * states * levels)
    arrays = scratch, level_of, rows, odds, sums, seen, factors, expected
    fit = _AdditiveFit(states, lines, levels, *arrays, ahead(expected, states * levels))
    used = _load(fit, either.sizes, parents, size, table, combinations)
    additive = _evidence(fit, used, size)
    both = max(full, additive) + math.log(0.5 + 0.5 * math.exp(-abs(full - additive)))
    return float(np.rint(both * _GRAIN)) / _GRAIN
