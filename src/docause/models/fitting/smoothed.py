"""Quick fits that are shrunk so that any parents get an answer, for imputation and simulation."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from docause.models.fitting.regressions import FamilyInputs
from docause.models.mechanisms import (
    ConditionalTable,
    LinearGaussian,
    Mechanism,
    flat_index,
)
from docause.models.noise_shapes import NoiseShape
from docause.models.regressions import AdditiveNoise, Logistic, Predictor
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.glm import fit_glm
from docause.stats.regression.least_squares import WeightedLeastSquares, solve_gram
from docause.tables.table import Categorical, Column, Continuous

_MOST_CELLS = 1 << 16
"""Categorical parents past so many combinations are left out."""
_MOST_PAIRED = 4
_MOST_INTERACTIONS = 40
_RIDGE = 0.5
_LEAST_VARIANCE = 1e-12
_NORMAL = NoiseShape.normal()


def fit_smoothed(
    child: Column,
    parents: Sequence[Column],
    *,
    curved: bool = False,
    start: Mechanism | None = None,
) -> Mechanism:
    """A mechanism from rows without missing cells. Numbers get normal noise.

    `start` is the same family's fit to similar rows, from which one step of IRLS is enough.
    """
    numeric = [column for column in parents if isinstance(column, Continuous)]
    switches: list[Categorical] = []
    for column in (column for column in parents if isinstance(column, Categorical)):
        if math.prod(len(own.states) for own in (*switches, column)) <= _MOST_CELLS:
            switches.append(column)
    if isinstance(child, Categorical):
        return (
            _logistic(child, [*numeric, *switches], start) if numeric else _table(child, switches)
        )
    if curved and numeric:
        return _curve(child, [*numeric, *switches])
    return _lines(child, numeric, switches)


def _table(child: Categorical, parents: Sequence[Categorical]) -> ConditionalTable:
    """Each line gets one imagined row, spread as the child's states are over all rows."""
    shape = [len(column.states) for column in (*parents, child)]
    cells = flat_index([column.codes for column in (*parents, child)], shape)
    counts = np.bincount(cells, minlength=math.prod(shape)).reshape(-1, shape[-1])
    smoothed = counts + (counts.sum(axis=0) + 1) / (len(child) + shape[-1])
    shares = (smoothed / smoothed.sum(axis=1, keepdims=True)).reshape(shape)
    return ConditionalTable.unchecked(child.name, child.states, _names(parents), shares)


def _lines(
    child: Continuous, inputs: Sequence[Continuous], switches: Sequence[Categorical]
) -> LinearGaussian:
    """Each cell's line and variance are shrunk towards those of all rows."""
    shape, rows = tuple(len(column.states) for column in switches), len(child)
    values = np.array([np.ones(rows), *(column.values for column in inputs)])
    centres = np.append(0, values[1:].sum(axis=1) / rows)
    values -= centres[:, None]
    pooled = WeightedLeastSquares(values.T, child.values, ridge=1e-9)
    weights, left, size = pooled.coefficients[None], pooled.residuals, math.prod(shape)
    counts, squares = np.array([rows]), np.array([left @ left])
    if switches:
        cells = flat_index([column.codes for column in switches], shape).astype(np.intp)
        sums = np.array(
            [[np.bincount(cells, a * b, size) for a in values] for b in (*values, left)]
        ).T
        ridge = 0.1 * sums[..., :-1].sum(axis=0).diagonal() / rows + 1e-9
        moves = solve_gram(sums[..., :-1], sums[..., -1], ridge)
        weights, left = weights + moves, left - np.einsum("ri,ir->r", moves[cells], values)
        counts, squares = sums[:, 0, 0], np.asarray(np.bincount(cells, left**2, size))
    variances = (squares + len(values) * squares.sum() / rows) / np.maximum(counts, len(values))
    return LinearGaussian(
        child.name,
        _names(switches),
        _names(inputs),
        (weights[:, 0] - weights @ centres).reshape(shape),
        weights[:, 1:].reshape(*shape, len(inputs)),
        np.maximum(variances, _LEAST_VARIANCE).reshape(shape),
    )


def _logistic(child: Categorical, parents: Sequence[Column], start: Mechanism | None) -> Logistic:
    known = FamilyInputs(child, parents)
    terms = known.linear + _interactions(known)
    shares = np.eye(len(child.states)).take(child.codes, axis=0)
    before = start.predictor.coefficients.T if isinstance(start, Logistic) else None
    matrix, steps = design(known.inputs.values, terms), 4 if before is None else 1
    fit = fit_glm("multinomial", matrix, shares, start=before, ridge=_RIDGE, steps=steps)
    predictor = Predictor(tuple(terms), fit.coefficients.T)
    return Logistic(**known.fields, predictor=predictor, states=child.states)


def _curve(child: Continuous, parents: Sequence[Column]) -> AdditiveNoise:
    """Ridge regression on linear splines, and on products of the parents' sigmoids.

    Hinges open outwards, so that one with few rows leaves the line as it is.
    """
    known = FamilyInputs(child, parents)
    inputs, numbers = known.inputs.values, range(len(known.inputs.names))
    knots = np.linspace(-2, 2, min(int(len(child) ** (1 / 3)), 11) | 1).tolist()
    terms = [BasisTerm("hinge", i, knot, math.copysign(1, knot)) for i in numbers for knot in knots]
    sigmoids = [BasisTerm("sigmoid", i, 0, 1.5) for i in numbers if len(numbers) <= _MOST_PAIRED]
    terms += sigmoids if len(sigmoids) > 1 else []
    for a, b in combinations(sigmoids, 2):
        both = a._replace(times=b)
        terms += [both, a._replace(times=both), b._replace(times=both)]
    terms += _interactions(known)
    ridge = np.repeat([1e-9, _RIDGE], [1 + len(known.linear), len(terms)])
    terms = known.linear + terms
    fit = WeightedLeastSquares(design(inputs, terms), child.values, ridge=ridge)
    variance = max(float(fit.residuals @ fit.residuals) / len(child), _LEAST_VARIANCE)
    log_scale = Predictor((), np.full((1, 1), math.log(variance) / 2))
    if states := tuple(known.linear[len(numbers) :]):
        squares = fit.residuals**2 / variance
        logs = fit_glm("poisson", design(inputs, states), squares, ridge=2.0, steps=3).coefficients
        logs[0] += math.log(variance)
        log_scale = Predictor(states, logs[None] / 2)
    predictor = Predictor(tuple(terms), fit.coefficients[None])
    everywhere = [replace(own, low=-math.inf, high=math.inf) for own in known.fields["numeric"]]
    fields: dict[str, Any] = known.fields | {"numeric": tuple(everywhere), "shape": _NORMAL}
    return AdditiveNoise(**fields, predictor=predictor, log_scale=log_scale)


def _interactions(known: FamilyInputs) -> list[BasisTerm]:
    """Each state's indicator times the other parents' inputs, unless those are too many."""
    owners, numbers = known.owners, len(known.inputs.names)
    pairs = combinations(known.linear, 2)
    found = [
        a._replace(times=b)
        for a, b in pairs
        if b.input >= numbers and owners[a.input] != owners[b.input]
    ]
    return found if len(found) <= _MOST_INTERACTIONS else []


def _names(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.name for column in columns)
