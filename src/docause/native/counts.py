"""Count tables of categorical columns, by AND and popcount over one bit set of rows for each state.

The rows are split by one variable after another into cells. A large cell keeps all of its words,
which go through vector instructions. A small one keeps only those that aren't empty, so a table
never costs much more than a pass over the rows, however many cells it has.
A family's cells are found once and shared by all the candidates for one more parent. Where the
cells are many, each holds too few rows of a word for that to pay, and rows are counted one by one.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Codes, Floats, Integers
from docause.native.dialect import ahead, call, popcount, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.multinomial import MAX_CELLS
from docause.native.scores.toggling import UNCHANGED


class Bitsets(NamedTuple):
    """Row r is bit r % 64 of word r // 64. Each bit set is `words` long."""

    rows: int
    words: int
    sizes: Integers  # the number of states of each variable
    firsts: Integers  # where each variable's states start in `bits`
    incomplete: Integers  # whether each variable has missing cells
    bits: Integers  # [state, word]: the rows in that state; a missing cell is in none
    uncut: Integers  # [variable, word]: the rows in which it was not set; last, all rows
    codes: Codes  # [variable, row]


CELL_WORDS = 18
"""The scratch space of a split, for each row."""
_VECTOR_GAIN = 4
"""About how many words go through vector instructions in the time of one that is looked up."""
FEW_CELLS = 400
"""A larger table is counted sooner by a pass over the rows."""


class Scoring(NamedTuple):
    bitsets: int
    variables: int
    formula: int
    formula_context: int
    edge_penalty: float


class _Cells(NamedTuple):
    """Cell c has the words `starts[c]` to `starts[c + 1]`, in the order of its combination."""

    combinations: Integers
    starts: Integers
    places: Integers  # of a cell with fewer than all words
    masks: Integers
    rows: Integers  # the number in each cell


class _Lines(NamedTuple):
    """The combinations of a family's parents that occur."""

    combinations: Integers
    line_of: Integers  # never cleared: an entry holds only if `combinations` agrees with it


_read_bitsets = reader(Bitsets)
_read_scoring = reader(Scoring)


@routine
def _cells_at(space: Integers, room: int) -> _Cells:
    words = ahead(space, 2 * room), ahead(space, 5 * room)
    return _Cells(space, ahead(space, room), *words, ahead(space, 8 * room))


@routine
def _add_cell(
    data: Bitsets, cells: _Cells, cell: int, bits: Integers, finer: _Cells, at: int
) -> int:
    """Write the part of a cell that lies in `bits` as the cell `at`, and return its rows."""
    start, length = cells.starts[cell], cells.starts[cell + 1] - cells.starts[cell]
    masks, places, total, size = ahead(cells.masks, start), ahead(cells.places, start), 0, 0
    kept, spots = ahead(finer.masks, finer.starts[at]), ahead(finer.places, finer.starts[at])
    if length < data.words:
        for word in range(length):
            spots[size], kept[size] = places[word], masks[word] & bits[places[word]]
            total, size = total + popcount(kept[size]), size + (kept[size] != 0)
    else:
        for word in range(length):
            kept[word] = both = masks[word] & bits[word]
            total += popcount(both)
        if _VECTOR_GAIN * total >= length and 2 * finer.starts[at] < 3 * data.rows:
            size = length
        for word in range(length if total and not size else 0):
            spots[size], kept[size], size = word, kept[word], size + (kept[word] != 0)
    finer.starts[at + 1], finer.rows[at] = finer.starts[at] + size, total
    return total


@routine
def _split(
    data: Bitsets, variables: Integers, count: int, mask: Integers, space: Integers
) -> tuple[_Cells, int]:
    """The cells of these variables that hold a row of `mask`, and their number."""
    room = data.rows + 2
    cells, finer = _cells_at(space, room), _cells_at(ahead(space, 9 * room), room)
    total = 0
    for word in range(data.words):
        cells.masks[word], total = mask[word], total + popcount(mask[word])
    cells.combinations[0], cells.starts[0], cells.starts[1] = 0, 0, data.words
    number, cells.rows[0] = 1, total
    for level in range(count):
        size, made = data.sizes[variables[level]], 0
        finer.starts[0] = 0
        for cell in range(number):
            for state in range(size):
                bits = ahead(data.bits, (data.firsts[variables[level]] + state) * data.words)
                finer.combinations[made] = cells.combinations[cell] * size + state
                made += _add_cell(data, cells, cell, bits, finer, made) > 0
        cells, finer, number = finer, cells, made
    return cells, number


@routine
def _count_cells(
    data: Bitsets, cells: _Cells, number: int, variable: int, out: Integers, line: int, step: int
) -> None:
    """Write the rows of each cell and state to `out[combination * line + state * step]`."""
    size = data.sizes[variable]
    counted = size - 1 + data.incomplete[variable]
    for cell in range(number):
        start, length = cells.starts[cell], cells.starts[cell + 1] - cells.starts[cell]
        masks, places = ahead(cells.masks, start), ahead(cells.places, start)
        own, rest = ahead(out, cells.combinations[cell] * line), cells.rows[cell]
        for state in range(counted):
            bits, total = ahead(data.bits, (data.firsts[variable] + state) * data.words), 0
            if length == data.words:
                for word in range(length):
                    total += popcount(masks[word] & bits[word])
            else:
                for word in range(length):
                    total += popcount(masks[word] & bits[places[word]])
            own[state * step], rest = total, rest - total
        if counted < size:
            own[counted * step] = rest


@routine
def _place_rows(
    data: Bitsets, family: Integers, size: int, known: _Lines, lines: int, out: Integers
) -> int:
    """Give each row its cell in the family's table, or -1, and return the number of lines.

    The first `lines` are known, and others are added as rows come upon them.
    """
    child = family[size]
    mask = ahead(data.uncut, child * data.words)
    for row in range(data.rows):
        out[row] = (mask[row >> 6] >> (row & 63) & 1) - 1
    for place in range(size):
        width, codes = data.sizes[family[place]], ahead(data.codes, family[place] * data.rows)
        for row in range(data.rows):
            out[row] = (out[row] * width + codes[row]) | (out[row] | codes[row]) >> 63
    for line in range(lines):
        known.line_of[known.combinations[line]] = line
    states, codes = data.sizes[child], ahead(data.codes, child * data.rows)
    for row in range(data.rows):
        combination, out[row] = out[row], -1
        if combination | codes[row] >= 0:
            line = known.line_of[combination]
            if not 0 <= line < lines or known.combinations[line] != combination:
                line, lines = lines, lines + 1
                known.line_of[combination], known.combinations[line] = line, combination
            out[row] = line * states + codes[row]
    return lines


@routine
def _combine(data: Bitsets, earlier: Codes, variable: int, out: Codes) -> None:
    """Add a variable to each row's combination. 16 bits let 16 rows go in one instruction."""
    size, codes = data.sizes[variable], ahead(data.codes, variable * data.rows)
    for row in range(data.rows):
        out[row] = np.int16(earlier[row] * size + codes[row]) | (earlier[row] | codes[row]) >> 15


@Entry
def tabulate(
    bitsets: int,
    questions: Integers,
    count: int,
    width: int,
    mask: Integers,
    out: Integers,
    starts: Integers,
    space: Integers,
    prefixes: Codes,
) -> float:
    """`prefixes` has a line of rows for each variable, after one with -1 outside `mask`, else 0."""
    data, last = _read_bitsets(bitsets), width - 1
    cells, number = _split(data, questions, 0, mask, space)
    split, combined = 0, 0  # how many of the question's variables the cells and prefixes hold
    for question in range(count):
        variables, table = ahead(questions, question * width), ahead(out, starts[question])
        for place in range(width if question else 0):
            if variables[place] != variables[place - width]:
                split, combined = min(split, place), min(combined, place)
        if not width:
            table[0] = cells.rows[0]
        elif FEW_CELLS < starts[question + 1] - starts[question] < 1 << 15:
            for place in range(combined, width):
                earlier = ahead(prefixes, place * data.rows)
                _combine(data, earlier, variables[place], ahead(earlier, data.rows))
            combined, whole = width, ahead(prefixes, width * data.rows)
            for row in range(data.rows):
                if whole[row] >= 0:
                    table[whole[row]] += 1
        else:
            if split < last:
                (cells, number), split = _split(data, variables, last, mask, space), last
            _count_cells(
                data, cells, number, variables[last], table, data.sizes[variables[last]], 1
            )
    return 0.0


@routine
def _extend(
    scoring: Scoring, family: Integers, size: int, added: Integers, count: int, out: Floats
) -> None:
    """Score `family` (`size` parents, then the child) with each of `added` whose `out` is NaN.

    The scratch space follows the family. A table has a block of lines for each added state.
    """
    data, child = _read_bitsets(scoring.bitsets), family[size]
    room, states = data.rows + 2, data.sizes[child]
    combinations = ahead(family, scoring.variables + 1)
    corners, space = ahead(combinations, room), ahead(combinations, 2 * room)
    table = ahead(space, CELL_WORDS * room)
    numbers, spare = ahead(table, MAX_CELLS), ahead(table, 2 * MAX_CELLS)
    whole, lines, known = float(states), 0, _Lines(combinations, table)
    for place in range(size):
        whole *= data.sizes[family[place]]
    split, mask = whole <= FEW_CELLS, ahead(data.uncut, child * data.words)
    cells, number = _split(data, family, size + 1 if split else 0, mask, space)
    placed = False  # whether `corners` holds each row's cell
    effort = 0
    for cell in range(number if split else 0):
        length = cells.starts[cell + 1] - cells.starts[cell]
        effort += 4 + (length // _VECTOR_GAIN if length == data.words else length)
        combination, state = divmod(cells.combinations[cell], states)
        if lines == 0 or combination != combinations[lines - 1]:
            combinations[lines] = combination
            lines += 1
        cells.combinations[cell] = (lines - 1) * states + state
    for place in range(count):
        other = added[place]
        width = 1 if other == UNCHANGED else data.sizes[other]
        if not math.isnan(out[place]):
            continue
        if whole * width > MAX_CELLS:
            out[place] = -math.inf
            continue
        by_rows = not split or (width - 1) * effort >= (2 + 4 / count) * data.rows
        if by_rows and not placed:
            family[size], placed = child, True
            lines = _place_rows(data, family, size, known, lines, corners)
        for cell in range(lines * width * states):
            table[cell] = 0
        for state in range(width):
            for line in range(lines):
                numbers[state * lines + line] = combinations[line] * width + state
        if by_rows:
            step = lines * states * (other != UNCHANGED)
            codes = ahead(data.codes, (child if other == UNCHANGED else other) * data.rows)
            for row in range(data.rows):
                if corners[row] | codes[row] >= 0:
                    table[corners[row] + codes[row] * step] += 1
        elif other == UNCHANGED:
            for cell in range(number):
                table[cells.combinations[cell]] = cells.rows[cell]
        else:
            _count_cells(data, cells, number, other, table, 1, lines * states)
        family[size], parents = other, size + (other != UNCHANGED)
        question = child, family, parents, table, lines * width, numbers, spare
        out[place] = call(scoring.formula, (scoring.formula_context, *question))
        out[place] -= scoring.edge_penalty * parents
    family[size] = child


@Entry
def toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    candidates: Integers,
    count: int,
    out: Floats,
    family: Integers,
) -> float:
    scoring, shared = _read_scoring(context), False
    for place in range(count):
        other, kept = candidates[place], 0
        for parent in range(size):
            family[kept] = parents[parent]
            kept += parents[parent] != other
        out[place] = math.nan
        if kept == size:
            shared = True
            continue
        family[kept], family[kept + 1] = child, UNCHANGED
        _extend(scoring, family, kept, ahead(family, kept + 1), 1, ahead(out, place))
    if shared:
        for parent in range(size):
            family[parent] = parents[parent]
        family[size] = child
        _extend(scoring, family, size, candidates, count, out)
    return 0.0
