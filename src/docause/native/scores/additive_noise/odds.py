"""What the numbers among a category's parents add to the table of its categorical ones.

Each cell of that table has its own log odds of the states, and the numeric terms shift them: a
multinomial logistic regression. One imagined row in each cell keeps it finite.
"""

import math

import numpy as np

from docause.base.arrays import Integers
from docause.native.dialect import ahead, as_floats
from docause.native.entries import Entry
from docause.native.kernel import routine
from docause.native.scores.additive_noise.features import Features, feature, read_features
from docause.native.scores.additive_noise.logistic import HISTORY, LogisticModel, maximise
from docause.native.scores.additive_noise.terms import PICKING, PLAIN, TAKEN, Fit, fit_in
from docause.native.scores.additive_noise.vectors import append_unit, as_singles, plus, sum_of

_STATES = 6
"""Rarer states than so many share their log odds' slopes."""
_POSSIBLE_CELLS, _CELLS, _SHIFTS = 1 << 16, 1000, 24
_CURVES = 8
_WEIGHTS = (_CELLS + _SHIFTS) * _STATES


def odds_space(rows: int) -> int:
    """The words of scratch space that `of_category` needs."""
    vectors = (_SHIFTS + _STATES + 2) * (rows + _CELLS + 1) // 2
    return _POSSIBLE_CELLS + _CELLS + 1 + rows + (HISTORY + 3) * _WEIGHTS + vectors + 1


@routine
def _sort_rows(
    data: Features, child: int, parents: Integers, size: int, starts: Integers, places: Integers
) -> int:
    """Fill `starts` and `places`, and return the number of cells, or 0 if there are too many."""
    nexts, mask, possible = ahead(starts, _CELLS + 1), feature(data, data.masks[child]), 1
    for row in range(data.rows):
        places[row] = 0
    for place in range(size):
        states, codes = data.states[parents[place]], ahead(data.codes, parents[place] * data.rows)
        possible *= max(states, 1)
        if possible > _POSSIBLE_CELLS:
            return 0
        for row in range(data.rows if states else 0):
            places[row] = places[row] * states + codes[row]
    for cell in range(possible):
        nexts[cell] = 0
    for row in range(data.rows):
        nexts[places[row]] += mask[row] > 0
    cells = starts[0] = 0
    for cell in range(possible):
        if nexts[cell]:
            if cells == _CELLS:
                return 0
            starts[cells + 1] = starts[cells] + nexts[cell] + 1
            nexts[cell], cells = starts[cells], cells + 1
    for row in range(data.rows):
        nexts[places[row]] += mask[row] > 0
        places[row] = nexts[places[row]] if mask[row] else starts[cells]
    return cells


@routine
def _start(data: Features, model: LogisticModel, child: int) -> float:
    """The log-likelihood of the cells alone. The last line of `chances` gets the rows' states."""
    states, codes = model.states, ahead(data.codes, child * data.rows)
    own, margin, total = ahead(model.chances, (states + 1) * model.rows), model.history, 0.0
    for row in range(data.rows):
        own[model.places[row]] = min(codes[row], states - 1)
    for state in range(states):
        margin[state] = 1.0
    for cell in range(model.cells):
        seen = ahead(model.seen, cell * states)
        for state in range(states):
            seen[state] = 0.0
        own[model.starts[cell]] = 0
        for row in range(model.starts[cell] + 1, model.starts[cell + 1]):
            seen[int(own[row])] += 1
        for state in range(states):
            margin[state] += seen[state]
    for place in range((model.cells + _SHIFTS) * states):
        cell, state = divmod(place, states)
        model.expected[place], model.weights[place] = margin[state] / model.rows, 0.0
        if cell < model.cells:
            model.seen[place] += margin[state] / (model.rows - model.cells + states)
            seen = model.expected[place] = model.seen[place]
            model.weights[place] = math.log(seen / model.seen[place - state])
            total += seen * math.log(seen / (model.starts[cell + 1] - model.starts[cell]))
    return total


@routine
def _add_shift(data: Features, model: LogisticModel, count: int, term: Integers) -> int:
    """Append a term to the `count` shifts, unless those and the cells already span it."""
    own, one, other = (
        ahead(model.shifts, count * model.rows),
        feature(data, term[0]),
        feature(data, term[1]),
    )
    for row in range(data.rows):
        own[model.places[row]] = one[row] * other[row]
    for cell in range(model.cells):
        own[model.starts[cell]], inside = 0, ahead(own, model.starts[cell] + 1)
        rows = model.starts[cell + 1] - model.starts[cell] - 1
        mean = np.float32(sum_of(rows, inside) / rows)
        for row in range(rows):
            inside[row] -= mean
    if append_unit(model.rows, model.shifts, count) == count:
        return count
    seen = ahead(model.seen, (model.cells + count) * model.states)
    states = ahead(model.chances, (model.states + 1) * model.rows)
    for state in range(model.states):
        total, code = 0.0, np.float32(state)
        for row in range(model.rows):
            total = plus(total, own[row] if states[row] == code else np.float32(0))
        seen[state] = total
    return count + 1


@routine
def _with_terms(
    data: Features, fit: Fit, model: LogisticModel, count: int, first: int, last: int
) -> int:
    for place in range(first, last):
        term = ahead(fit.terms, 2 * fit.chosen[place])
        if count < _SHIFTS and (data.numeric[term[0]] or data.numeric[term[1]]):
            count = _add_shift(data, model, count, term)
    return count


@Entry
def of_category(
    context: int, child: int, parents: Integers, size: int, chosen: Integers, space: Integers
) -> float:
    """The gain of the straight terms of the Fit in `chosen`, or of all, less their cost."""
    data, fit, places = (
        read_features(context),
        fit_in(chosen),
        ahead(space, _CELLS + 1 + _POSSIBLE_CELLS),
    )
    cells, states = (
        _sort_rows(data, child, parents, size, space, places),
        min(data.states[child], _STATES),
    )
    if not cells:
        return -math.inf
    seen, rows = as_floats(ahead(places, data.rows)), space[cells]
    shifts = as_singles(ahead(places, data.rows + (HISTORY + 3) * _WEIGHTS))
    model = LogisticModel(
        rows,
        states,
        cells,
        space,
        places,
        seen,
        ahead(seen, _WEIGHTS),
        ahead(seen, 2 * _WEIGHTS),
        ahead(seen, 3 * _WEIGHTS),
        shifts,
        ahead(shifts, _SHIFTS * rows + 1),
    )
    alone, price, numbers = _start(data, model, child), 0.0, 0
    for state in range(1, states):
        price += 0.5 * math.log(rows * model.expected[cells * states + state]) + 0.5
    for place in range(size):
        numbers += not data.states[parents[place]]
    plain = _with_terms(data, fit, model, 0, 0, fit.sizes[PLAIN])
    best = maximise(model, plain, alone)
    count = _with_terms(
        data, fit, model, plain, fit.sizes[PLAIN], min(fit.sizes[TAKEN], fit.sizes[PLAIN] + _CURVES)
    )
    if count > plain:
        cost = (price + PICKING) * (count - plain)
        best = max(best, maximise(model, count, best + cost) - cost)
    return best - alone - price * numbers
