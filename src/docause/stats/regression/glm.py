"""Logistic, multinomial and Poisson regression by iteratively reweighted least squares.

Nelder and Wedderburn (1972), with canonical links, a ridge, and steps halved until the likelihood
rises. Here arrays of targets and predictors are [output, row]; only the multinomial has several.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from docause.stats.regression.least_squares import Floats, gram_inverse

Family = Literal["logistic", "multinomial", "poisson"]

RIDGE = 2e-5
"""Enough to keep the coefficients finite where a term separates the states."""
_SETTLED = 1e-2
"""A gain in log-likelihood of this size is a move of a seventh of a standard error."""
_LARGEST_PREDICTOR = 100.0


class GlmFit(NamedTuple):
    """A fitted model. For the multinomial both arrays have a last axis for the states."""

    coefficients: Floats
    means: Floats
    """Each row's probability or expected count."""


def inverse_link(family: Family, predictors: Floats) -> tuple[Floats, Floats]:
    """The means, and each row's log normalising constant."""
    if family == "poisson":
        means = np.exp(np.minimum(predictors, _LARGEST_PREDICTOR))
        return means, means[0]
    if family == "logistic":
        held = np.clip(predictors, -30, 30)
        means = 1 / (1 + np.exp(-held))
        return means, (np.maximum(predictors, held) - np.log(means))[0]
    peaks = predictors.max(axis=0)
    odds = np.exp(predictors - peaks)
    totals = odds.sum(axis=0)
    return odds / totals, peaks + np.log(totals)


def variances(family: Family, means: Floats) -> Floats:
    """Of the targets at these means, which are also the working weights."""
    return means if family == "poisson" else means * (1 - means)


def predicted(family: Family, matrix: Floats, coefficients: Floats) -> Floats:
    """The probabilities or expected counts of new rows."""
    means = inverse_link(family, np.atleast_2d(coefficients.T) @ matrix.T)[0]
    return means.T if family == "multinomial" else means[0]


def fit_glm(
    family: Family,
    matrix: Floats,
    target: Floats,
    weights: Floats | None = None,
    *,
    start: Floats | None = None,
    ridge: Floats | float = RIDGE,
    steps: int = 100,
) -> GlmFit:
    """The greatest penalised likelihood. The matrix is [row, column], with ones in the first.

    The target holds shares from 0 to 1, counts, or for the multinomial shares [row, state].
    `start` holds the first columns' coefficients. `ridge` is their prior precision.
    """
    targets = np.ascontiguousarray(np.atleast_2d(target.T), np.float64)
    times = np.ones(len(matrix)) if weights is None else weights

    def judged(coefficients: Floats) -> tuple[float, Floats]:
        means, constants = inverse_link(family, coefficients @ matrix.T)
        penalty = (ridge * coefficients / 2 - seen) * coefficients
        return float(times @ constants + penalty.sum()), means

    seen, found = (targets * times) @ matrix, np.zeros((len(targets), matrix.shape[1]))
    if start is not None:
        found[:, : len(start)] = start.T
    elif family != "logistic":
        found[:, 0] = np.log((seen[:, 0] + 0.5) / (times.sum() + 1))
    loss, means = judged(found)
    for _ in range(steps):
        slope = seen - (means * times) @ matrix - ridge * found
        step = _newton_step(family, matrix, means, times, slope, ridge)
        while (tried := judged(found + step))[0] > loss + 1e-6 + 1e-12 * abs(loss):
            step /= 2
        found, gained, (loss, means) = found + step, loss - tried[0], tried
        if not gained >= _SETTLED:
            break
    return GlmFit(found.T, means.T) if family == "multinomial" else GlmFit(found[0], means[0])


def _newton_step(
    family: Family,
    matrix: Floats,
    means: Floats,
    times: Floats,
    slope: Floats,
    ridge: Floats | float,
) -> Floats:
    """One weighted least-squares fit for each output; conjugate gradients then couple them.

    The multinomial's whole Hessian would grow with the square of the number of states.
    """
    scaled = (matrix * root[:, None] for root in np.sqrt(times * variances(family, means)))
    grams = np.array([own.T @ own for own in scaled])
    inverses = gram_inverse(grams, ridge + 1e-13 * np.diagonal(grams, 0, 1, 2)[:, None])

    def apart(slope: Floats) -> Floats:
        return np.asarray((inverses @ slope[..., None])[..., 0])

    def curvature(direction: Floats) -> Floats:
        moves = means * (direction @ matrix.T)
        moves -= means * moves.sum(axis=0)
        return np.asarray((moves * times) @ matrix + ridge * direction)

    return apart(slope) if len(means) == 1 else _conjugate_gradients(curvature, apart, slope)


def _conjugate_gradients(
    product: Callable[[Floats], Floats], roughly_solve: Callable[[Floats], Floats], left: Floats
) -> Floats:
    """Solve to a thousandth of the first residual's size, which the next Newton step mends."""
    found, direction = np.zeros_like(left), roughly_solve(left)
    first = size = np.vdot(left, direction)
    for _ in range(left.size):
        if size <= 1e-3 * first:
            break
        pushed = product(direction)
        length = size / np.vdot(direction, pushed)
        found, left = found + length * direction, left - length * pushed
        rough, before = roughly_solve(left), size
        size = np.vdot(left, rough)
        direction = rough + size / before * direction
    return found
