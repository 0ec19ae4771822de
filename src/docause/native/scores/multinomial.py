"""From one family's count table to its score. The counts may come from anywhere.

A formula's entry takes (context, child, parents, number of parents, table, lines, combinations,
scratch). The table has a line of the child's states for each combination of the parents' states,
and may leave out empty lines. `combinations` numbers the lines, last parent fastest. Every term
is rounded to a multiple of 2^-20, so that sums are exact and the order of the lines can't change
a bit of the score.
"""

import math
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import LANES, add_lanes, ahead, as_floats, reader
from docause.native.entries import Entry
from docause.native.kernel import routine

MAX_CELLS = 1 << 20
"""A family whose full table is larger scores minus infinity."""
SCRATCH_SIZE = 1 << 18

GRAIN = 2.0**20
TABULATED = 128
_FEW_STATES = 12
FLAT_WEIGHTS = (0.02, 0.12, 0.45, 1.5)
"""Imagined rows in each cell, for the priors that favour no state."""
_FLAT = len(FLAT_WEIGHTS)
PRIORS = LANES


class Classical(NamedTuple):
    sizes: Integers
    per_table: float  # BDeu's imagined rows
    per_cell: float  # K2's


class Likelihood(NamedTuple):
    sizes: Integers
    normalised: int  # qNML, or else BIC
    crowding: float
    entropies: Floats  # n log n for small n


class DirichletMixture(NamedTuple):
    """Each variable has a slot for each state and then one for its lines' totals."""

    sizes: Integers
    firsts: Integers
    weights: Floats  # [slot, prior]: the Dirichlet parameter
    rising: Floats  # [slot, n, prior]: log Gamma(weight + n) - log Gamma(weight) for small n
    offsets: Floats  # [slot, prior]: what to add to Stirling's series for that
    chances: Floats  # [prior]: its log probability
    worth: float  # what one row counts for


_read_classical = reader(Classical)
_read_likelihood = reader(Likelihood)
_read_mixture = reader(DirichletMixture)


@routine
def _rounded(term: float) -> float:
    return float(np.rint(term * GRAIN)) / GRAIN


@routine
def _all_lines(sizes: Integers, parents: Integers, size: int) -> float:
    lines = 1.0
    for place in range(size):
        lines *= sizes[parents[place]]
    return lines


@Entry
def dirichlet(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    table: Integers,
    lines: int,
    combinations: Integers,
    scratch: Integers,
) -> float:
    prior = _read_classical(context)
    states = prior.sizes[child]
    weight = prior.per_cell + prior.per_table / (states * _all_lines(prior.sizes, parents, size))
    empty_cell, empty_line, score = math.lgamma(weight), math.lgamma(states * weight), 0.0
    for line in range(lines):
        rows = 0
        for cell in range(line * states, (line + 1) * states):
            if table[cell]:
                rows += table[cell]
                score += _rounded(math.lgamma(weight + table[cell]) - empty_cell)
        if rows:
            score -= _rounded(math.lgamma(states * weight + rows) - empty_line)
    return score


@routine
def _entropy(entropies: Floats, rows: int) -> float:
    return float(entropies[rows]) if rows < 8 * TABULATED else _rounded(rows * math.log(rows))


@routine
def _regret(rows: int, states: float) -> float:
    """Szpankowski and Weinberger's (2012) approximation, which holds for any number of states."""
    if states == 1:
        return 0.0
    ratio = states / rows
    root = 0.5 + 0.5 * math.sqrt(1 + 4 / ratio)
    bulk = math.log(ratio) + (ratio + 2) * math.log(root) - 1 / root
    return rows * bulk - 0.5 * math.log(root + 2 / ratio)


@Entry
def penalised(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    table: Integers,
    lines: int,
    combinations: Integers,
    scratch: Integers,
) -> float:
    form = _read_likelihood(context)
    states, total, score = form.sizes[child], 0, 0.0
    for line in range(lines):
        rows = 0
        for cell in range(line * states, (line + 1) * states):
            rows += table[cell]
            score += _entropy(form.entropies, table[cell])
        score -= _entropy(form.entropies, rows)
        total += rows
    every, total = _all_lines(form.sizes, parents, size), max(total, 1)
    score -= form.crowding * max(every * (states - 1) - total / 2, 0.0)
    if form.normalised:
        return score - _regret(total, every * states) + _regret(total, every)
    return score - 0.5 * math.log(total) * every * int(states - 1)


@routine
def _rising(mixture: DirichletMixture, place: int, rows: int) -> float:
    """log Gamma(weight + rows) - log Gamma(weight), by Stirling's series."""
    top, product = mixture.weights[place] + mixture.worth * rows, 1.0
    while top < 12:
        top, product = top + 1, product * top
    series = (top - 0.5) * math.log(top) - top + 1 / (12 * top) + mixture.offsets[place]
    return _rounded(series if product == 1 else series - math.log(product))


@Entry
def tabulate_rising(context: int, slots: int) -> float:
    mixture = _read_mixture(context)
    for place in range(slots * PRIORS):
        mixture.offsets[place] = -_rising(mixture, place, 0)
        own = ahead(mixture.rising, place // PRIORS * TABULATED * PRIORS + place % PRIORS)
        for rows in range(TABULATED):
            own[rows * PRIORS] = _rising(mixture, place, rows)
    return 0.0


@routine
def _add_large_rising(mixture: DirichletMixture, slot: int, rows: int, sums: Floats) -> None:
    for prior in range(PRIORS):
        sums[prior] += _rising(mixture, slot * PRIORS + prior, rows)


@routine
def _add_rising(mixture: DirichletMixture, slot: int, rows: int, sums: Floats) -> None:
    if rows < TABULATED:
        add_lanes(sums, ahead(mixture.rising, (slot * TABULATED + rows) * PRIORS))
    else:
        _add_large_rising(mixture, slot, rows, sums)


@Entry
def mixed_dirichlet(
    context: int,
    child: int,
    parents: Integers,
    size: int,
    table: Integers,
    lines: int,
    combinations: Integers,
    scratch: Integers,
) -> float:
    mixture = _read_mixture(context)
    states, first = mixture.sizes[child], mixture.firsts[child]
    fits, norms = as_floats(scratch), ahead(as_floats(scratch), PRIORS)
    for prior in range(PRIORS):
        fits[prior], norms[prior] = mixture.chances[prior], 0.0
    total, used = 0, 0
    for line in range(lines):
        counts, rows = ahead(table, line * states), 0
        for state in range(states):
            rows += counts[state]
        if rows == 0:
            continue
        for state in range(states):
            if states <= _FEW_STATES or counts[state]:  # a branch costs more than a few zeros
                _add_rising(mixture, first + state, counts[state], fits)
        _add_rising(mixture, first + states, rows, norms)
        total, used = total + rows, used + 1
    best = even = mixture.chances[0] - mixture.worth * total * math.log(states)
    for prior in range(PRIORS):
        fits[prior] -= norms[prior]
        if prior >= _FLAT and total:
            # The centre was taken from the same rows, so it is paid for as in BIC.
            imagined = used * mixture.weights[(first + states) * PRIORS + prior]
            evidence = 1 / (1 / (mixture.worth * total) + 1 / imagined)
            fits[prior] -= 0.5 * (states - 1) * math.log(1 + evidence / states)
        best = max(best, fits[prior])
    share = math.exp(even - best)
    for prior in range(PRIORS):
        if fits[prior] > best - 20:
            share += math.exp(fits[prior] - best)
    return float(best) + math.log(share)
