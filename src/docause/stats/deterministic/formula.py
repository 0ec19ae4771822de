"""A fitted formula, and the test that it holds to within the recorded digits.

Arrays of inputs are [input, row].
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats, Integers
from docause.stats.deterministic.digits import is_rounding, size
from docause.stats.deterministic.function import Kind, Mask

COARSEST = 0.02
"""Rounding that leaves more than this share of a standard deviation can't be told from noise."""
COARSEST_SHARP = 0.1
"""The same for a plain total, and for a result that is rounded from several exact inputs."""
SPARE_ROWS = 10

_FINEST = 1e-9
_FLOATING = 3e-7
"""A smaller share of a number may be lost in floating point, which need not fill its bounds."""
_EXPECTED_PAST = 15
"""The rows expected past a bound, of which none then has a chance of e^-15."""


class Numbers(NamedTuple):
    """A target and its inputs on some rows, each with its greatest rounding error."""

    target: Floats
    inputs: Floats
    target_errors: Floats
    input_errors: Floats

    def take(self, rows: Mask | Integers | slice) -> "Numbers":
        """These rows."""
        return Numbers(*(own[..., rows] for own in self))


class Form(NamedTuple):
    """A fitted formula."""

    kind: Kind
    text: str
    bits: float
    predict: Callable[[Floats], Floats]


def holds(form: Form, numbers: Numbers, *, plain: bool = False) -> bool:
    """Whether rounding explains what the formula misses. A `plain` one has no fitted number."""
    misses, spread = form.predict(numbers.inputs) - numbers.target, numbers.target.std()
    if not size(misses) < (COARSEST_SHARP if len(numbers.inputs) > 1 else COARSEST) * spread:
        return False
    errors, values = _carried(form, numbers), np.vstack([numbers.target, numbers.inputs])
    own = np.vstack([numbers.target_errors, numbers.input_errors])
    floating = (errors * (own <= _FLOATING * np.abs(values))).sum(axis=0)
    floating += min(_FINEST * np.abs(numbers.target).mean(), 1e4 * _FINEST * spread)
    misses = np.sign(misses) * np.maximum(np.abs(misses) - floating - size(floating), 0.0)
    if form.kind == "copy":  # which holds both ways, whichever column was rounded from the other
        return is_rounding(misses, errors) or is_rounding(misses, errors[::-1])
    return is_rounding(misses, errors, inputs_exact=not plain and size(misses) > COARSEST * spread)


def allowance(form: Form, numbers: Numbers) -> Floats:
    """How far rounding alone can put each row off the formula."""
    return np.asarray(_carried(form, numbers).sum(axis=0) + _FINEST * np.abs(numbers.target).mean())


def exact_inputs(form: Form, numbers: Numbers) -> Mask:
    """The inputs that can't have been rounded: their errors would have pushed some of the misses
    past the result's own last digit. What falls on its digits so exactly wasn't computed."""
    misses, errors = np.abs(form.predict(numbers.inputs) - numbers.target), _carried(form, numbers)
    own = 1.02 * errors[0] + _FLOATING * np.abs(numbers.target) + _FINEST * numbers.target.std()
    if (misses > own).any():
        return np.zeros(len(numbers.inputs), np.bool_)
    return np.asarray((1 - own / np.maximum(errors[1:], own)).sum(axis=1) > _EXPECTED_PAST)


def slopes(predict: Callable[[Floats], Floats], inputs: Floats) -> Floats:
    """The derivative with respect to each input, in each row."""
    nudges = 1e-6 * (np.abs(inputs) + 1e-6 * inputs.std(axis=1, keepdims=True))
    steps = (unit[:, None] * nudges for unit in np.eye(len(inputs)))
    with np.errstate(all="ignore"):
        rises = np.array([predict(inputs + step) - predict(inputs - step) for step in steps])
        return np.asarray(np.nan_to_num(rises / (2 * nudges), posinf=0, neginf=0))


def _carried(form: Form, numbers: Numbers) -> Floats:
    """[column, row]: what each column's rounding can add to a miss, the target's first."""
    inputs = np.abs(slopes(form.predict, numbers.inputs)) * numbers.input_errors
    return np.vstack([numbers.target_errors, inputs])
