"""The greatest likelihood of a multinomial logistic regression, by L-BFGS (Nocedal 1980)."""

from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.native.dialect import ahead
from docause.native.kernel import routine
from docause.native.scores.additive_noise.vectors import (
    Singles,
    add_scaled,
    dot,
    exp,
    plus,
    sum_of,
    sum_of_logs,
)

STEPS = 25
HISTORY = 2 * STEPS + 5
"""The copies of the weights that `Model.history` has room for."""


class LogisticModel(NamedTuple):
    """Rows are sorted by cell. Weights are [cell or shift, state], and are 0 for state 0."""

    rows: int  # with the imagined ones
    states: int
    cells: int
    starts: Integers  # each cell's first row, which is its imagined one
    places: Integers  # where each row of the table lies, or the first place past all rows
    seen: Floats  # as the weights: the sums that the fit must match
    expected: Floats  # as the weights: about the curvature
    weights: Floats
    history: (
        Floats  # [step, change of the weights or of the gradient, weight], and then spare lines
    )
    shifts: Singles  # [shift, row]: the terms, uncorrelated with each other and with the cells
    chances: Singles  # [state, row], and one more line


@routine
def _normalise(model: LogisticModel) -> float:
    """Turn the log odds in `chances` into chances, and return the sum of the divisors' logs."""
    rows, spare = model.rows, ahead(model.chances, model.states * model.rows)
    first = model.chances
    for row in range(rows):
        spare[row] = 0
    for state in range(1, model.states):
        own = ahead(first, state * rows)
        for row in range(rows):
            spare[row] = own[row] if own[row] > spare[row] else spare[row]
    for row in range(rows):
        first[row] = exp(-spare[row])
    for state in range(1, model.states):
        own = ahead(first, state * rows)
        for row in range(rows):
            own[row] = exp(own[row] - spare[row])
            first[row] += own[row]
    for state in range(1, model.states):
        own = ahead(first, state * rows)
        for row in range(rows):
            own[row] /= first[row]
    return sum_of(rows, spare) + sum_of_logs(rows, first)


@routine
def _evaluate(model: LogisticModel, count: int, gradient: Floats) -> float:
    """The log-likelihood at the present weights, and its gradient."""
    rows, states, cells = model.rows, model.states, model.cells
    for state in range(1, states):
        own = ahead(model.chances, state * rows)
        for cell in range(cells):
            inside, level = (
                ahead(own, model.starts[cell]),
                np.float32(model.weights[cell * states + state]),
            )
            for row in range(model.starts[cell + 1] - model.starts[cell]):
                inside[row] = level
        for shift in range(count):
            add_scaled(
                rows,
                own,
                model.weights[(cells + shift) * states + state],
                ahead(model.shifts, shift * rows),
            )
    total = -_normalise(model)
    for line in range(cells + count):
        gradient[line * states] = 0.0
        for state in range(1, states):
            own, place = ahead(model.chances, state * rows), line * states + state
            if line < cells:
                fitted = sum_of(
                    model.starts[line + 1] - model.starts[line], ahead(own, model.starts[line])
                )
            else:
                fitted = dot(rows, own, ahead(model.shifts, (line - cells) * rows))
            gradient[place] = model.seen[place] - fitted
            total += model.seen[place] * model.weights[place]
    return total


@routine
def _product(size: int, one: Floats, other: Floats) -> float:
    total = 0.0
    for place in range(size):
        total = plus(total, one[place] * other[place])
    return total


@routine
def _move(size: int, out: Floats, weight: float, values: Floats) -> None:
    for place in range(size):
        out[place] += weight * values[place]


@routine
def _divide(model: LogisticModel, size: int, values: Floats, scale: float, out: Floats) -> None:
    """Divide by the curvature that the likelihood has where the numbers have no effect."""
    for line in range(0, size, model.states):
        common = out[line] = 0.0
        for place in range(line + 1, line + model.states):
            common += values[place] / model.expected[line]
        for place in range(line + 1, line + model.states):
            out[place] = scale * (values[place] / model.expected[place] + common)


@routine
def _precondition(model: LogisticModel, size: int, steps: int, out: Floats) -> None:
    """Multiply by the inverse curvature, as the cells' counts and the last steps suggest it."""
    along = ahead(out, size)
    for step in range(steps - 1, -1, -1):
        moved, turned = (
            ahead(model.history, 2 * step * size),
            ahead(model.history, (2 * step + 1) * size),
        )
        along[step] = _product(size, moved, out) / _product(size, moved, turned)
        _move(size, out, -along[step], turned)
    scale = 1.0
    if steps:
        moved, turned = (
            ahead(model.history, 2 * (steps - 1) * size),
            ahead(model.history, (2 * steps - 1) * size),
        )
        _divide(model, size, turned, 1.0, ahead(along, STEPS))
        scale = _product(size, moved, turned) / _product(size, turned, ahead(along, STEPS))
    _divide(model, size, out, scale, out)
    for step in range(steps):
        moved, turned = (
            ahead(model.history, 2 * step * size),
            ahead(model.history, (2 * step + 1) * size),
        )
        _move(
            size,
            out,
            along[step] - _product(size, turned, out) / _product(size, moved, turned),
            moved,
        )


@routine
def maximise(model: LogisticModel, count: int, needed: float) -> float:
    """The greatest log-likelihood with so many shifts, to about a nat, unless far from `needed`."""
    size, steps = (model.cells + count) * model.states, 0
    gradient = ahead(model.history, 2 * STEPS * size)
    trial, direction = ahead(gradient, size), ahead(gradient, 2 * size)
    value = _evaluate(model, count, gradient)
    while steps < STEPS:
        for place in range(size):
            direction[place] = gradient[place]
        _precondition(model, size, steps, direction)
        slope = _product(size, gradient, direction)
        length = 1.0 if steps else 1 / max(1 - slope / model.rows, 0.3)
        if not slope > max(0.7, 1e-4 * model.rows, (needed - value) / 6):
            return value + 0.5 * max(0.0, slope)
        _move(size, model.weights, length, direction)
        reached = _evaluate(model, count, trial)
        while not reached > value:
            _move(size, model.weights, -0.75 * length, direction)
            length *= 0.25
            if length < 1e-3:
                return value
            reached = _evaluate(model, count, trial)
        moved, turned = (
            ahead(model.history, 2 * steps * size),
            ahead(model.history, (2 * steps + 1) * size),
        )
        for place in range(size):
            moved[place], turned[place] = length * direction[place], gradient[place] - trial[place]
            gradient[place] = trial[place]
        value, steps = reached, steps + 1
    return value
