"""A single-index model (Ichimura 1993) with a link for each treatment, by Gauss-Newton steps.

It serves where many covariates each matter a little, and where the effect goes with the baseline,
as on a log or logit scale. Each group of coefficients has a ridge that the rows choose (MacKay
1992), and so has a linear term in each covariate for the effect itself.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.heterogeneity.training import FLAT, Ridges, Training
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.least_squares import WeightedLeastSquares, gram_inverse

_STEPS, _UPDATES = 3, 3
_MOST_COLUMNS = 500
_KNOTS = (-1.0, 0.0, 1.0, 2.0)


@dataclass(frozen=True)
class _Linearised:
    """The model around one direction, and one set of links."""

    causes: list[int]
    covariates: list[int]
    arms: list[BasisTerm]
    direction: Floats
    links: Floats | None = None
    """[arm, curve], with all arms together first. Without it the link is the identity."""

    def blocks(self, values: Floats) -> list[Floats]:
        """The causes, a change of direction, the effect's own slopes, and each arm's curves."""
        covariates, arms = values[:, self.covariates], design(values, self.arms)
        curves, slopes = _curves(covariates @ self.direction)
        steepness = 1.0 if self.links is None else (arms @ self.links * slopes).sum(1)[:, None]
        blocks = [design(values, [BasisTerm("power", place, 1) for place in self.causes])]
        blocks += [covariates * steepness]
        blocks += [np.hstack([covariates * values[:, [place]] for place in self.causes])]
        return blocks + [own * arm[:, None] for arm in arms.T for own in np.hsplit(curves, [1])]

    def design(self, values: Floats) -> Floats:
        return np.hstack(self.blocks(values))


def single_index(rows: Training, covariates: list[int]) -> Ridges | None:
    """The fit, if the rows can afford a slope for each covariate."""
    values, causes, masses = rows.values, rows.causes, rows.masses
    if not 0 < len(covariates) * (1 + len(causes)) <= min(len(values), _MOST_COLUMNS):
        return None
    lines = design(values, [BasisTerm("power", place, 1) for place in (*covariates, *causes)])
    start = WeightedLeastSquares(lines, rows.target, masses, ridge=1.0).coefficients
    arms = [term for place in causes for term in _arms(place, values[:, place])]
    model = _Linearised(causes, covariates, arms, start[1 : len(covariates) + 1])
    variances = np.full(3 + 2 * (len(arms) + 1), 0.01)
    for step in range(_STEPS):
        spread = (values[:, covariates] @ model.direction).std()
        model = fitted = replace(model, direction=model.direction / (spread or 1))
        blocks = model.blocks(values)
        groups = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        found, ridges = _by_evidence(
            np.hstack(blocks), groups, variances, rows, 1 / len(covariates)
        )
        turned = model.direction + found[groups == 1] * (step > 0)
        model = replace(model, direction=turned, links=found[groups > 2].reshape(len(arms) + 1, -1))
    return Ridges(fitted.design, ridges[None])


def _by_evidence(
    matrix: Floats, groups: NDArray[np.intp], variances: Floats, rows: Training, turning: float
) -> tuple[Floats, Floats]:
    """The coefficients and their ridges. Each group's prior variance is updated in place.

    Half a degree of freedom keeps it off zero (Chung et al. 2013), where an interval would ignore
    the group. The variance of a change of direction stays at `turning`.
    """
    roots = np.sqrt(rows.masses)
    matrix, target = matrix * roots[:, None], rows.target * roots
    gram, moments, noise = matrix.T @ matrix, target @ matrix, 0.5
    clustered = rows.clustered_noise(matrix)
    for _ in range(_UPDATES):
        variances[:2] = 1 / FLAT, turning
        ridges = np.maximum((noise + clustered * (groups > 0)) / variances[groups], FLAT)
        inverse = gram_inverse(gram, ridges)
        found, used = inverse @ moments, 1 - ridges * inverse.diagonal()
        left = target @ target - found @ (moments + ridges * found)
        noise = max(float(left) / max(len(target) - float(used.sum()), 1), 1e-8)
        squares = np.bincount(groups, found**2) + variances / 2
        variances[:] = np.clip(squares / np.maximum(np.bincount(groups, used), 1e-6), 1e-12, 1)
    return found, ridges


def _arms(place: int, column: Floats) -> list[BasisTerm]:
    """Both sides of an indicator, or a dose and its square."""
    if len(levels := np.unique(column)) == 2:
        return [BasisTerm("below", place, levels.mean()), BasisTerm("above", place, levels.mean())]
    return [BasisTerm("power", place, 1), BasisTerm("power", place, 2)]


def _curves(index: Floats) -> tuple[Floats, Floats]:
    """A line and a quadratic spline, [row, curve], and their slopes."""
    hinges = [np.minimum(index + 2, 0), *(np.maximum(index - knot, 0) for knot in _KNOTS)]
    bends = np.transpose([index, *hinges])
    return np.column_stack([index, bends**2]), np.column_stack([np.ones(len(index)), 2 * bends])
