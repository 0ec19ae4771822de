"""Positivity: whether the rows hold units like those asked about (Petersen et al. 2012)."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.clusters import count_of, is_constant_within
from docause.stats.intervals import Clusters

Mask = NDArray[np.bool_]

FEW_UNITS = 0.1
"""The share of units without a counterpart up to which the regression may speak for them."""

LEAST_UNEXPLAINED = 1e-3
"""With less of its variance left by the covariates, a cause varies by rounding alone."""

FEWEST_VALUES = 10
"""With fewer, a number has levels and no range."""

EDGE = 0.01
"""How many standard deviations past the last row a value may lie: a range's end is seldom hit."""

LEAST_OVERLAP = 1 / 3
"""The share of units that could have had either treatment, if a regression is to go by them."""

_ALIKE = 0.5
"""The standardised difference up to which regression can be trusted to adjust (Rubin 2001)."""

_HEAVY_WEIGHT = 5.0
"""In mean weights. However few the rows, a lighter one is never cut."""

_FARTHEST_GAP = 0.5
"""How many standard deviations a value asked about may lie from the nearest one seen."""


def has_counterpart(chances: Floats, arm: Mask, rows: Mask, clusters: Clusters | None) -> Mask:
    """For each row, whether the arm has rows like it, judging by the propensities among `rows`.

    It has none if the propensity is next to nothing. Some units always lie past the arm's last one,
    so that counts only if they are many, and if the arm should have had ten of them.
    """
    typical, draws = arm.sum() / rows.sum(), int(rows.sum())
    if clusters is not None and is_constant_within(arm[rows], clusters[rows]):
        draws = count_of(clusters[rows])
    with np.errstate(invalid="ignore"):
        never = chances < min(0.1 / np.sqrt(rows.sum()), 0.05 * typical)
        beyond = chances < chances[arm].min() * (1 - 1e-6)
    if (share := beyond.sum() / rows.sum()) > 2 * FEW_UNITS and share * draws * typical > 10:
        never |= beyond
    return np.asarray(arm | ~never)


def are_alike(scores: Iterable[Floats], apart: Mask, common: Mask) -> bool:
    """Whether the units `apart` are like those with overlap in each prognostic score (Hansen 2008).

    Overlap then fails in covariates that hardly predict the outcome, and so hardly confound.
    """
    return common.mean() >= LEAST_OVERLAP and all(
        abs(own[apart].mean() - own[common].mean()) < _ALIKE * own[common].std() for own in scores
    )


def truncated(chances: Floats, arm: Mask) -> Floats:
    """Propensities held so high that no row's weight adds more than a third to a standard error.

    The bound falls with the rows, as in Ionides (2008). The regression makes up for what it cuts.
    """
    typical = arm.sum() / np.count_nonzero(~np.isnan(chances))
    return np.asarray(np.fmax(chances, typical / max(np.sqrt(arm.sum()) / 3, _HEAVY_WEIGHT)))


def trimmed(chances: Sequence[Floats]) -> Mask:
    """The rows in which the arms' contrast is most precise (Crump et al. 2009)."""
    costs = np.sum(1 / np.maximum(chances, 1e-12), axis=0)
    ranked = np.sort(costs)
    return np.asarray(costs <= ranked[ranked <= 2 * ranked.cumsum() / range(1, len(costs) + 1)][-1])


def is_surrounded(offsets: Floats) -> bool:
    """Whether rows that lie so far from some values surround them, one by one and together."""
    if not offsets.shape[1]:
        return True
    if not all(map(_surrounds_zero, offsets.T)):
        return False
    if offsets.shape[1] == 1:
        return True
    away = np.vstack([offsets, np.zeros(offsets.shape[1])]) - offsets.mean(axis=0)
    scatter = away[:-1].T @ away[:-1] + 1e-9 * np.eye(offsets.shape[1])
    distances = (away @ np.linalg.inv(scatter) * away).sum(axis=1)
    return bool(distances[-1] <= distances[:-1].max() + 1e-6)


def _surrounds_zero(offsets: Floats) -> bool:
    """A few levels say nothing of the curve between them."""
    fewest, gap = min(FEWEST_VALUES, len(offsets) / 2), np.abs(offsets).min()
    if all(len(np.unique(own)) < fewest for own in (offsets[:100], offsets)):
        return bool(gap <= 1e-9)
    return bool(offsets.min() <= EDGE and offsets.max() >= -EDGE and gap <= _FARTHEST_GAP)
