"""The conditional-Gaussian fit of a set of variables, and the scores and regressions from it."""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Codes, Floats, Integers
from docause.native.cholesky import extend, line_of
from docause.native.dialect import ahead, as_floats, reader
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.toggling import toggle

MAX_FAMILY = 64
_RIDGE = 1e-8
"""Added to every variance, so that an exact function fits very well but not infinitely well."""
_IMAGINED_ROWS = 4.0
MEMORY = 1 << 18
_ROWS_IN_A_KEPT_CELL = 32
_NOBODY = -1


class MixedRows(NamedTuple):
    rows: int
    width: int  # the number of continuous variables
    room: int  # for the sums of all cells
    sizes: Integers  # each variable's states, or 0 if it is continuous
    slots: Integers  # where a continuous variable is in `values`
    missing: Integers  # each variable's missing cells
    ranks: Integers  # its place among the variables, if the more complete come first
    cut_slots: Integers  # where a variable is in `cut`, or -1 if it was never set
    codes: Codes  # [variable, row]: the state, 0 for a number, or -1 if missing
    cut: Codes  # [slot, row]
    values: Floats  # [slot, row]: standardised, and 0 if missing
    products: Floats  # [slot, slot]: summed over all rows
    keys: Integers  # [variable, role]: random words, which add up to the key of a fit
    memory: Integers  # [place]: a fit's key xor its bits, and its bits, so threads need no lock
    edge_penalty: float


class _SetFit(NamedTuple):
    rows: int
    cells: int
    rank: int  # of the continuous variables before the last
    left: float  # the last one's mean squared residual
    score: float


_read_rows = reader(MixedRows)


@routine
def _place_rows(
    data: MixedRows,
    model: Integers,
    size: int,
    needed: Integers,
    count: int,
    child: int,
    out: Integers,
) -> None:
    """Each row's cell, or -1 if it lacks one of `needed` or `child` was set in it."""
    for row in range(data.rows):
        out[row] = 0
    for place in range(size):
        states, codes = data.sizes[model[place]], ahead(data.codes, model[place] * data.rows)
        for row in range(data.rows if states else 0):
            out[row] = out[row] * states + codes[row]
    for place in range(count):
        codes = ahead(data.codes, needed[place] * data.rows)
        for row in range(data.rows if data.missing[needed[place]] else 0):
            out[row] |= codes[row] >> 15
    if child != _NOBODY:
        cut = ahead(data.cut, data.cut_slots[child] * data.rows)
        for row in range(data.rows):
            out[row] |= -cut[row]


@routine
def _add_rows(
    data: MixedRows,
    cells: Integers,
    slots: Integers,
    k: int,
    possible: int,
    sums: Floats,
    scatter: Floats,
) -> None:
    """Add each row to its cell's count and sums. One that is left out comes off the scatter."""
    for place in range(possible * (k + 1)):
        sums[place] = 0.0
    for row in range(data.rows):
        values = ahead(data.values, row)
        if cells[row] >= 0:
            own = ahead(sums, cells[row] * (k + 1))
            own[k] += 1
            for i in range(k):
                own[i] += values[slots[i] * data.rows]
            continue
        for i in range(k):
            for j in range(i + 1):
                line_of(scatter, i)[j] -= (
                    values[slots[i] * data.rows] * values[slots[j] * data.rows]
                )


@routine
def _recall(
    data: MixedRows, key: int, slots: Integers, k: int, possible: int, sums: Floats
) -> bool:
    """Whether the cells' sums are known. Each serves every set with these categories."""
    for i in range(k + 1):
        first = key ^ data.keys[3 * slots[i]] if i < k else key
        for cell in range(possible):
            slot = ahead(data.memory, 2 * ((first + cell) % MEMORY))
            bits = slot[1]
            if slot[0] ^ bits != first + cell:
                return False
            sums[cell * (k + 1) + i] = np.int64(bits).view(np.float64)
    return True


@routine
def _keep(data: MixedRows, key: int, slots: Integers, k: int, possible: int, sums: Floats) -> None:
    for i in range(k + 1):
        first = key ^ data.keys[3 * slots[i]] if i < k else key
        for cell in range(possible):
            slot = ahead(data.memory, 2 * ((first + cell) % MEMORY))
            bits = np.float64(sums[cell * (k + 1) + i]).view(np.int64)
            slot[0], slot[1] = (first + cell) ^ bits, bits


@routine
def _summed_up(sums: Floats, possible: int, scatter: Floats, k: int) -> _SetFit:
    """Take the cells' means out of the scatter, and factorise what is left (Cholesky)."""
    rows, cells, score, prior = 0, 0, 0.0, _IMAGINED_ROWS / possible
    for cell in range(possible):
        own = ahead(sums, cell * (k + 1))
        if own[k]:
            rows, cells = rows + int(own[k]), cells + 1
            score += math.lgamma(own[k] + prior) - 0.5 * k * math.log(1 + own[k])
            for i in range(k):
                for j in range(i + 1):
                    line_of(scatter, i)[j] -= own[i] * own[j] / own[k]
    if rows < 2 or 2 * (cells + k - 1) > rows:
        return _SetFit(0, 0, 0, 0.0, -math.inf)
    score += math.lgamma(_IMAGINED_ROWS) - math.lgamma(rows + _IMAGINED_ROWS)
    score -= cells * math.lgamma(prior) + k * (k + 1) / 4 * math.log(rows)
    rank, left = 0, 0.0
    for i in range(k):
        rank += left > 0
        for j in range(i + 1):
            line_of(scatter, i)[j] = line_of(scatter, i)[j] / (rows - cells) + _RIDGE * (i == j)
        left = extend(scatter, i, 0.0)
        score -= 0.5 * rows * math.log(left)
        left *= left > 100 * _RIDGE
    return _SetFit(rows, cells, rank, left * (rows - cells) / rows, score)


@routine
def _fit(
    data: MixedRows,
    model: Integers,
    size: int,
    needed: Integers,
    count: int,
    child: int,
    out: Integers,
) -> _SetFit:
    """The fit of `model` on the rows that `_place_rows` keeps. `out` is scratch space."""
    slots, scatter = out, as_floats(ahead(out, MAX_FAMILY))
    cells = ahead(out, MAX_FAMILY + MAX_FAMILY**2)
    sums, k, possible, whole = as_floats(ahead(cells, data.rows)), 0, 1, child == _NOBODY
    key = 0
    for place in range(size):
        if data.sizes[model[place]]:
            key = 3 * (key + data.keys[3 * model[place] + 1])
            possible = min(possible * data.sizes[model[place]], data.room + 1)
        else:
            slots[k] = data.slots[model[place]]
            k += 1
    if possible * (k + 1) > data.room:
        return _SetFit(0, 0, 0, 0.0, -math.inf)
    for place in range(count):
        whole &= not data.missing[needed[place]]
    for i in range(k):
        for j in range(i + 1):
            line_of(scatter, i)[j] = data.products[slots[i] * data.width + slots[j]]
    shared = whole and _ROWS_IN_A_KEPT_CELL * possible < data.rows
    if whole and possible == 1:
        for i in range(k + 1):
            sums[i] = data.rows * (i == k)
    elif not (shared and _recall(data, key, slots, k, possible, sums)):
        _place_rows(data, model, size, needed, count, child, cells)
        _add_rows(data, cells, slots, k, possible, sums, scatter)
        _keep(data, key, slots, k, possible * shared, sums)
    return _summed_up(sums, possible, scatter, k)


@routine
def _remembered(
    data: MixedRows,
    model: Integers,
    size: int,
    needed: Integers,
    count: int,
    child: int,
    out: Integers,
) -> float:
    """The score of `_fit`. A set is a family of each of its members, so it is often met again."""
    key = 1 if child == _NOBODY else data.keys[3 * child]
    for place in range(size):
        key ^= data.keys[3 * model[place] + 1]
    for place in range(count):
        key ^= data.keys[3 * needed[place] + 2] * (data.missing[needed[place]] > 0)
    slot = ahead(data.memory, 2 * (key % MEMORY))
    out[0] = slot[1]
    if slot[0] ^ out[0] != key:
        as_floats(out)[0] = _fit(data, model, size, needed, count, child, out).score
        slot[0], slot[1] = key ^ out[0], out[0]
    return float(as_floats(out)[0])


@routine
def _set_score(data: MixedRows, members: Integers, size: int, child: int, space: Integers) -> float:
    """The fit of a set whose members are sorted by what they lack, less that of each alone.

    Each incomplete member is scored given those before it, on the rows that have them all. Where
    missingness is monotone this is the exact likelihood (Anderson 1957), and wastes no row.
    """
    whole = 0
    while whole < size and not data.missing[members[whole]]:
        whole += 1
    total = 0.0
    for last in range(max(whole, 2), size + 1):
        joint = _remembered(data, members, last, members, last, child, space)
        if joint == -math.inf:
            return joint
        apart = 0 if last == whole else last - 1
        if apart:
            joint -= _remembered(data, members, apart, members, last, child, space)
        for place in range(apart, last):
            joint -= _remembered(data, ahead(members, place), 1, members, last, child, space)
        total += joint
    return total


@Entry
def toggled(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    candidates: Integers,
    count: int,
    out: Floats,
    scratch: Integers,
) -> float:
    data, given, members = _read_rows(context), scratch, ahead(scratch, MAX_FAMILY)
    space = ahead(members, MAX_FAMILY)
    target = child if data.cut_slots[child] >= 0 else _NOBODY
    for place in range(count):
        out[place] = -math.inf
        if size + 2 > MAX_FAMILY:
            continue
        made = toggle(parents, size, candidates[place], data.ranks, given)
        without = _set_score(data, given, made, target, space)
        whole = toggle(given, made, child, data.ranks, members)
        joint = _set_score(data, members, whole, target, space)
        if math.isfinite(joint - without):
            out[place] = joint - without - data.edge_penalty * made
    return 0.0


@Entry
def regress(
    context: int, questions: Integers, count: int, size: int, out: Floats, scratch: Integers
) -> float:
    """Here each question ends with b and then a."""
    data, model, space = _read_rows(context), scratch, ahead(scratch, MAX_FAMILY)
    for number in range(count):
        question, own = ahead(questions, number * size), ahead(out, 5 * number)
        for with_b in range(2):
            for place in range(size):
                model[place] = question[place]
            model[size - 2 + with_b] = question[size - 1]
            fit = _fit(data, model, size - 1 + with_b, question, size, _NOBODY, space)
            own[0], own[1 + with_b], own[3 + with_b] = fit.rows, fit.left, fit.cells + fit.rank
    return 0.0
