"""The part of a surface that no few terms give, by ridge regression on radial basis functions.

It is a Gaussian process with a subset of regressors (Rasmussen and Williams 2006, section 8.3.1).
The marginal likelihood chooses the width and the ridge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.models.regressions import radial
from docause.stats.regression.bases import BasisTerm
from docause.stats.regression.forward_selection import enough_rows, spread_rows
from docause.stats.regression.least_squares import WeightedLeastSquares

_WIDTHS = (1.1, 1.6, 2.6)
"""In the inputs' standard deviations."""

_CENTRES_FOR_EACH_INPUT, _ROWS_FOR_EACH_CENTRE = 40, 10
_RIDGES = np.logspace(-4, 3, 22)
_LEAST_EVIDENCE = 6.0
"""Twice the log of the Bayes factor."""


class RadialPart(NamedTuple):
    """Its terms. Times `whitening`, they have independent standard normal coefficients a priori,
    in units of the noise."""

    terms: list[BasisTerm]
    whitening: Floats
    columns: Floats
    """For all rows, the terms times `whitening`."""


def radial_part(inputs: Floats, count: int, known: Floats, target: Floats) -> RadialPart | None:
    """In so many of the first inputs, if the rows show that the `known` columns miss something."""
    some = spread_rows(inputs, target, enough_rows(len(target)))
    points, known, target = inputs[some, :count], known[some], target[some]
    most = min(_CENTRES_FOR_EACH_INPUT * count, len(target) // _ROWS_FOR_EACH_CENTRE)
    centres, fit = _spread_out(points, most), WeightedLeastSquares(known, target)
    left, best, found = fit.residuals, _LEAST_EVIDENCE, None
    for width in _WIDTHS if left @ left > 1e-20 * (target @ target) else ():
        prior = radial(centres, centres, width) + 1e-6 * np.eye(len(centres))
        whitening = np.linalg.inv(np.linalg.cholesky(prior)).T
        columns = radial(points, centres, width) @ whitening
        shared = known.T @ columns
        squares, axes = np.linalg.eigh(columns.T @ columns - shared.T @ fit.inverse @ shared)
        squares = np.maximum(squares, 0)[:, None]
        explained = (left @ columns @ axes) ** 2 @ (1 / (squares + _RIDGES)) / (left @ left)
        evidence = (known.shape[1] - len(left)) * np.log1p(-np.minimum(explained, 1 - 1e-12))
        evidence -= np.log1p(squares / _RIDGES).sum(axis=0)
        if evidence.max() > best:
            best, found = evidence.max(), (width, whitening / np.sqrt(_RIDGES[evidence.argmax()]))
    if found is None:
        return None
    width, whitening = found
    terms = [_term(range(count), centre, width) for centre in centres.tolist()]
    return RadialPart(terms, whitening, radial(inputs[:, :count], centres, width) @ whitening)


def _spread_out(points: Floats, count: int) -> Floats:
    """Each is the point farthest from those before it, starting in the middle."""
    chosen, gaps = [int((points**2).sum(axis=1).argmin())], np.full(len(points), np.inf)
    while len(chosen) < count:
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if not gaps.max():
            break
        chosen.append(int(gaps.round(9).argmax()))
    return points[chosen]


def _term(places: Sequence[int], centre: Sequence[float], width: float) -> BasisTerm:
    rest = _term(places[1:], centre[1:], width) if places[1:] else None
    return BasisTerm("bump", places[0], centre[0], width, rest)
