"""What the past doesn't predict: the shape of the noise, and the hidden factors in it.

In the levels of a series, a long memory alone looks like both. The factors make the model a sparse
autoregression plus one of low rank (Basu, Li and Michailidis 2019).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.discovery.factors.model import FEWEST_MOVED, FactorModel, count_candidates, fit_factors
from docause.discovery.relations import HiddenFactor
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares, solve_gram
from docause.tables.table import Continuous, Table

_CURVED, _SURE = 0.1, 4.5
"""The correlation with a hinge that counts as a curve, and the same in standard errors."""
_REWEIGHTINGS = 30
_MOST_PARENTS = 3
"""For each column, within one step. More are rather standing in for further factors."""


class Innovations(NamedTuple):
    """The residuals of a table's numbers from their past, given any factors."""

    residuals: Table
    curved: bool
    """Whether some column depends on the past in more than a straight line."""
    factors: list[HiddenFactor]
    adjusted: Table
    """The whole table, with the factors taken out of the present."""


def innovations(
    table: Table, present: list[str], past: list[str], given: Floats, most: int, seed: int
) -> Innovations:
    """`given` is the [term, row] of all that is known beforehand. `most` limits the factors."""
    matrix = np.concatenate([np.ones((1, len(table))), given]).T
    targets = np.concatenate([column_basis(table[name]) for name in present])
    hinges = [column_basis(table[n], (0.5,))[1:] for n in past if isinstance(table[n], Continuous)]
    line = WeightedLeastSquares(matrix, np.concatenate([targets, *hinges]).T)
    residuals, bends = np.split(line.residuals.T, [len(present)])
    spreads = np.maximum(residuals.std(axis=1, keepdims=True), 1e-9)
    residuals, factors = residuals / spreads, []
    if (scores := _scores(residuals, most, seed)) is not None:
        loadings = WeightedLeastSquares(scores.T, residuals.T).coefficients.T
        residuals -= loadings @ scores
        slopes = line.coefficients[1:, : len(present)] / spreads.T
        scores += _shared(slopes, loadings).T @ given
        common, columns = spreads * (loadings @ scores), {own.name: own for own in table.columns}
        for name, part in zip(present, common, strict=True):
            values = np.asarray(table[name])
            columns[name] = Continuous(name, values - np.nanstd(values) * part)
        table = replace(table, columns=tuple(columns.values()))
        for number, (own, draw) in enumerate(zip(loadings.T, scores, strict=True), start=1):
            moved = {n: round(x, 4) for n, x in zip(present, own.tolist(), strict=True)}
            least = min(_CURVED, max(map(abs, moved.values())))
            shown = {name: x for name, x in moved.items() if abs(x) >= least}
            factors.append(HiddenFactor(f"factor {number}", shown, draw))
    sizes = np.outer(np.linalg.norm(bends, axis=1), np.linalg.norm(residuals, axis=1)) + 1e-6
    largest = np.abs(bends @ residuals.T / sizes).max(initial=0)
    curved = largest > max(_CURVED, _SURE / np.sqrt(len(table) - len(given)))
    left = tuple(Continuous(name, own) for name, own in zip(present, residuals, strict=True))
    return Innovations(replace(table, columns=left), bool(curved), factors, table)


def _scores(residuals: Floats, most: int, seed: int) -> Floats | None:
    """[factor, row]: a draw from the posterior, given which the columns are independent."""
    size, rows = residuals.shape
    if not most or size < FEWEST_MOVED:
        return None
    correlations = residuals @ residuals.T / rows
    if np.linalg.eigvalsh(correlations)[0] < 1e-6:  # a function of the others would be a factor
        return None
    count = count_candidates(correlations, rows, most)
    if not count or not (model := fit_factors(correlations, rows, count, most, 0)):
        return None
    if sum(own.bit_count() for own in model.parents) > _MOST_PARENTS * size:
        counts = range(model.count, max(min(most, size // 3), model.count) + 1)
        model = max((_alone(correlations, k) for k in counts), key=lambda own: own.score(rows))
    weights, covariance = model.posterior()
    noise = np.random.default_rng(seed).normal(size=(model.count, rows))
    return np.asarray(weights.T @ residuals + np.linalg.cholesky(covariance) @ noise)


def _alone(correlations: Floats, count: int) -> FactorModel:
    """So many factors and no edges, by Lawley's (1940) iteration for the maximum likelihood."""
    size, noise = len(correlations), 1 / np.linalg.inv(correlations).diagonal()
    for _ in range(_REWEIGHTINGS):
        scales = np.sqrt(noise)
        values, vectors = np.linalg.eigh(correlations / np.outer(scales, scales))
        loadings = scales[:, None] * vectors[:, -count:] * np.sqrt((values[-count:] - 1).clip(1e-6))
        noise = (1 - np.square(loadings).sum(axis=1)).clip(0.005)
    return FactorModel([0] * size, np.eye(size), loadings, noise)


def _shared(slopes: Floats, loadings: Floats) -> Floats:
    """[term, factor]: what each earlier value says of the factors.

    It is a direct cause of few columns, so the fit to its slopes is by least absolute deviations.
    """
    weights = np.ones_like(slopes)
    for _ in range(_REWEIGHTINGS):
        weighted = weights[:, None, :] * loadings.T
        shared = solve_gram(weighted @ loadings, (weighted @ slopes[..., None])[..., 0])
        weights = 1 / (np.abs(slopes - shared @ loadings.T) + 1e-3)
    return shared
