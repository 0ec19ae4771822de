"""The library of formulas.

A formula's bits count its variables and operations, never the size of a coefficient, so they don't
depend on units. Arrays of inputs are [input, row].
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from docause.base.arrays import Floats
from docause.stats.deterministic.digits import size
from docause.stats.deterministic.formula import COARSEST_SHARP, SPARE_ROWS, Form, Numbers, holds
from docause.stats.deterministic.function import OPERATION, Kind, spread
from docause.stats.deterministic.smooth import smooth_map

_MOST_CURVED_INPUTS = 4
_TRIAL_ROWS = 150
_SETTLED = 1e-5
"""A product that misses by so little of the spread has no shorter rival."""

Monomial = tuple[int, ...]


def simplest_form(numbers: Numbers, names: Sequence[str]) -> Form | None:
    """The shortest formula that uses every input and holds in every row, if there is one."""
    if len(np.unique(numbers.target)) <= SPARE_ROWS:
        return None
    with np.errstate(all="ignore"):
        total = _plain_total(numbers, names) if len(names) > 1 else None
        if total and holds(total, numbers, plain=True):
            return total
        if (line := _polynomial(numbers, names, 1)) and holds(line, numbers):
            return line
        if (product := _power_product(numbers, names)) and holds(product, numbers):
            miss = size(product.predict(numbers.inputs) - numbers.target)
            if miss < _SETTLED * numbers.target.std():
                return product
        if len(names) > 1 and (rows := len(numbers.target)) > 2 * _TRIAL_ROWS:
            trial = numbers.take(spread(rows, _TRIAL_ROWS))
            if not ((curve := _closest([*_curves(trial, names)], trial)) and holds(curve, trial)):
                return None
        curve = _closest([line, *_curves(numbers, names)], numbers)
        if curve and holds(curve, numbers):
            return curve
        return smooth_map(numbers, names[0]) if len(names) == 1 else None


def _closest(forms: Sequence[Form | None], numbers: Numbers) -> Form | None:
    """The shortest of those that fit about best. A longer one could only pass by fitting noise."""
    fitted = [(size(one.predict(numbers.inputs) - numbers.target), one) for one in forms if one]
    least = min((miss for miss, _ in fitted if miss < math.inf), default=0.0)
    bar = 2 * least + 1e-7 * numbers.target.std()
    return min((one for miss, one in fitted if miss <= bar), key=lambda f: f.bits, default=None)


def _plain_total(numbers: Numbers, names: Sequence[str]) -> Form | None:
    """A sum in which each input counts once, up or down."""
    target, terms = numbers.target, _monomials(len(names), 1)
    design = _values(terms, numbers.inputs)
    weights = np.rint(np.linalg.lstsq(design.T, target)[0])
    if (np.abs(weights[1:]) != 1).any() or not _is_overdetermined(design, target):
        return None
    weights[0] = np.rint((target - weights[1:] @ numbers.inputs).mean())
    return _sum_of(terms, weights, names)


def _curves(numbers: Numbers, names: Sequence[str]) -> Iterator[Form | None]:
    target, inputs = numbers.target, numbers.inputs
    yield _power_product(numbers, names)
    if len(names) > _MOST_CURVED_INPUTS:
        return
    for degree in (2, 3) if len(names) > 1 else (2, 3, 5):
        yield _polynomial(numbers, names, degree)
    for lead in [(), *((place,) for place in range(len(names)))]:
        yield _fraction(numbers, names, lead)
    if target.min() >= 0 and (inner := _polynomial(numbers._replace(target=target**2), names, 2)):
        yield _wrapped(inner, "sqrt", lambda squares: np.sqrt(np.maximum(squares, 0)), 2)
    if target.min() > 0 and (inner := _polynomial(numbers._replace(target=np.log(target)), names)):
        yield _wrapped(inner, "exp", np.exp, 1)
    logged = [f"log({name})" for name in names]
    if inputs.min() > 0 and (line := _polynomial(numbers._replace(inputs=np.log(inputs)), logged)):
        yield Form("curve", line.text, 2 * line.bits, lambda at: line.predict(np.log(at)))


def _wrapped(inner: Form, name: str, outer: Callable[[Floats], Floats], operations: int) -> Form:
    bits = inner.bits + OPERATION * operations
    return Form("curve", f"{name}({inner.text})", bits, lambda at: outer(inner.predict(at)))


def _polynomial(numbers: Numbers, names: Sequence[str], degree: int = 1) -> Form | None:
    terms = _monomials(len(names), degree)
    weights = _sparse_fit(_values(terms, numbers.inputs), numbers.target)
    if weights is None or not _uses_all(terms, weights, names):
        return None
    return _sum_of(terms, weights, names)


def _fraction(numbers: Numbers, names: Sequence[str], lead: Monomial) -> Form | None:
    """A quadratic over a line that has the term `lead`. Multiplied out, that is a linear fit."""
    above = _monomials(len(names), 2)
    below = [term for term in _monomials(len(names), 1) if term != lead]
    target, inputs = numbers.target, numbers.inputs
    design = np.vstack([_values(above, inputs), -target * _values(below, inputs)])
    weights = _sparse_fit(design, target * _values([lead], inputs)[0])
    if weights is None or not _uses_all([*above, *below, lead], np.append(weights, 1), names):
        return None
    top = _sum_of(above, weights[: len(above)], names)
    bottom = _sum_of([lead, *below], np.append(1, weights[len(above) :]), names)
    text, bits = f"({top.text}) / ({bottom.text})", top.bits + bottom.bits + 1.5 * OPERATION
    return Form("curve", text, bits, lambda at: top.predict(at) / bottom.predict(at))


def _power_product(numbers: Numbers, names: Sequence[str]) -> Form | None:
    """A product of powers, fitted to logarithms. Rows with a zero wait for the check."""
    own = numbers.take((numbers.target != 0) & numbers.inputs.all(axis=0))
    if len(own.target) < len(names) + SPARE_ROWS:
        return None
    doubt = own.target_errors / abs(own.target) + (own.input_errors / abs(own.inputs)).sum(axis=0)
    design = np.vstack([np.ones(len(doubt)), np.log(abs(own.inputs))])
    fitted = np.linalg.lstsq((design / doubt).T, np.log(abs(own.target)) / doubt)[0][1:]
    whole = np.abs(fitted - np.rint(fitted)) < 1e-3 + np.median(doubt)
    powers = np.where(whole, np.rint(fitted), fitted)
    if np.abs(powers).min() < 0.01:
        return None

    def product(at: Floats) -> Floats:
        return np.asarray((at ** powers[:, None]).prod(axis=0))

    factor = float(np.median(own.target / product(own.inputs)))
    factors = [
        f"{'/' if power < 0 else '*'} {name}" + f"^{abs(power):.4g}" * bool(abs(power) != 1)
        for power, name in sorted(zip(powers, names, strict=True), key=lambda one: one[0] < 0)
    ]
    text = " ".join([f"{factor:.4g}", *factors]).removeprefix("1 * ")
    operations = len(names) + 1 + (np.abs(powers) != 1).sum() - (len(names) == 1) + (~whole).sum()
    bits = OPERATION * max(int(operations), 2)
    return Form("curve", text, bits, lambda at: factor * product(at))


def _monomials(inputs: int, degree: int) -> list[Monomial]:
    sizes = range(degree + 1)
    return [term for own in sizes for term in combinations_with_replacement(range(inputs), own)]


def _values(terms: Sequence[Monomial], inputs: Floats) -> Floats:
    return np.array([inputs[list(term)].prod(axis=0) for term in terms]).reshape(
        len(terms), inputs.shape[1]
    )


def _uses_all(terms: Sequence[Monomial], weights: Floats, names: Sequence[str]) -> bool:
    return len({place for at in np.flatnonzero(weights).tolist() for place in terms[at]}) == len(
        names
    )


def _sparse_fit(design: Floats, target: Floats) -> Floats | None:
    """Least squares without the terms, last first, that the fit can spare. None if it is poor."""
    sizes = np.abs(both := np.vstack([design, target])).max(axis=1)
    if not (np.isfinite(sizes) & (sizes > 0)).all() or not _is_overdetermined(design, target):
        return None
    reduced = np.asarray(np.linalg.qr((both / sizes[:, None]).T, mode="r"))
    if abs(reduced[-1, -1]) * sizes[-1] > COARSEST_SHARP * target.std() * math.sqrt(len(target)):
        return None

    def fit(kept: list[int]) -> tuple[Floats, float]:
        weights = np.linalg.lstsq(reduced[:, kept], reduced[:, -1])[0]
        return weights, size(reduced[:, kept] @ weights - reduced[:, -1])

    kept = list(range(len(design)))
    bar = fit(kept)[1] * (1.1 + 30 / (len(target) - len(design))) + 1e-12
    for term in kept[::-1]:
        if len(kept) > 1 and fit(fewer := [other for other in kept if other != term])[1] <= bar:
            kept = fewer
    weights = np.zeros(len(design))
    weights[kept] = fit(kept)[0] * sizes[-1] / sizes[kept]
    return _tidied(weights, design, target)


def _is_overdetermined(design: Floats, target: Floats) -> bool:
    """Whether distinct rows outnumber the terms, without those at the target's commonest value."""
    levels, counts = np.unique(target, return_counts=True)
    if len(levels) >= (needed := len(design) + SPARE_ROWS):
        return True
    return len(np.unique(design.T[target != levels[counts.argmax()]], axis=0)) >= 2 * needed


def _tidied(weights: Floats, design: Floats, target: Floats) -> Floats:
    """With 1 for 0.9999 and the like, unless that fits worse than chance explains."""
    whole = np.rint(weights)
    tidy = np.where(np.abs(weights - whole) < 2e-3 * np.abs(whole), whole, weights)
    fitted, rounded = (size(own @ design - target) for own in (weights, tidy))
    return tidy if rounded <= fitted * min(1 + 20 / len(target), 1.15) else weights


def _sum_of(terms: Sequence[Monomial], weights: Floats, names: Sequence[str]) -> Form:
    kept, weights = (
        [terms[place] for place in np.flatnonzero(weights).tolist()],
        weights[weights != 0],
    )
    parts, operations = [], 0
    for term, weight in zip(kept, weights, strict=True):
        powers = [(names[place], term.count(place)) for place in dict.fromkeys(term)]
        factors = [name + f"^{power}" * (power > 1) for name, power in powers]
        text = " * ".join([f"{abs(weight):.4g}", *factors]).removeprefix("1 * ")
        parts.append(f"{'-' if weight < 0 else '+'} {text}")
        operations += len(powers) + (len(powers) > 1) + sum(power > 1 for _, power in powers)
    straight = all(len(term) <= 1 for term in kept)
    kind: Kind = "curve" if not straight else "copy" if len(names) == 1 else "line"
    text = " ".join(parts).removeprefix("+ ")
    text = f"-{text[2:]}" if text.startswith("- ") else text
    return Form(kind, text, OPERATION * operations, lambda at: weights @ _values(kept, at))
