"""Whether a graph's absent edges are independences, or only edges that are too weak to see yet.

Every direction learned from observation rests on absent edges. In many real tables all variables
are related, by sizes that run down to nothing, so that strong faithfulness fails (Uhler, Raskutti,
Bühlmann and Yu 2013). This is an empirical Bayes two-groups model (Efron 2008) of the pairs'
statistics: a share of the pairs has a dependence, whose size is log-normal, and the rest have none.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.discovery.confidence.residual_dependence import Dependences

_STEP = 0.35
_SIZES = np.exp(np.arange(-1.4, 5.0, _STEP))
"""A dependence's possible sizes, in standard errors."""

_FOUND_FROM = 4.0
"""The size from which a learner draws an edge."""

_MISSED_FROM = 1.0
"""The size from which a dependence that is not drawn can mislead it."""

_TOLERATED = (0.1, 0.15)
"""The share of the absent edges that may be missed ones before colliders mean little: for pairs
with one degree of freedom, and with two or more, over which a dependence of one size is spread."""

_CLEAR_FROM = 4.5
"""The normal deviate that chance gives to none of some hundreds of pairs."""

_REFUTING = 10
"""The Bayes factor of any such pair without an edge, which the score of a faithful table draws."""

_TEMPERING = (21, 66), (1.0, 0.38)
"""For so many pairs, the power to which odds in favour are raised. A faithful table with many pairs
leaves hardly any doubt, while many real ones with wrong arrows reach a chance of 0.9."""

_ALL_RELATED = 0.3
"""The prior chance that every pair has some dependence."""

_SHARED_NOISE = 0.01
"""The prior chance that effects of the same causes are related otherwise than the other pairs are,
as sensors on one circuit are. No collider rests on such a pair."""


class Faithfulness(NamedTuple):
    """What the pairs' statistics say of the absent edges."""

    chance: float
    """That few of them are missed ones."""
    missed: float
    """The expected share that are."""


def faithfulness(
    found: Dependences, siblings: NDArray[np.bool_], joined: NDArray[np.bool_] | None = None
) -> Faithfulness:
    """The posterior. `siblings` marks the pairs whose dependence no collider denies.

    Where a graph calls all others independent, `joined` marks its edges. A clear dependence that
    it lacks, as when two paths cancel in a test, then counts against it too.
    """
    pairs = np.triu(found.freedom > 0, 1)
    apart = siblings[pairs]
    likelihoods = _likelihoods(found.statistics[pairs], found.freedom[pairs])
    shares, prior, missed = _populations()
    logs = np.log(likelihoods @ shares + 1e-300)
    others, own = logs[~apart].sum(axis=0), logs[apart].sum(axis=0)
    alone = np.logaddexp.reduce(own + prior) + math.log(_SHARED_NOISE / (1 - _SHARED_NOISE))
    posterior = prior + others + np.logaddexp(own, alone)
    weights = np.exp(posterior - posterior.max())
    weights /= weights.sum()
    freedom = np.median(found.freedom[pairs]) if pairs.any() else 1
    chance = float(weights[missed < np.interp(freedom, (1, 2), _TOLERATED)].sum())
    power = float(np.interp(pairs.sum(), *_TEMPERING))
    chance = min(chance, chance**power / (chance**power + max(1 - chance, 0) ** power))
    if joined is not None and (edges := joined[pairs].sum()):
        refuted = (_is_clear(found)[pairs] & ~joined[pairs] & ~apart).sum()
        chance /= chance + (1 - chance) * (_REFUTING if refuted else 1)
        chance *= float(edges / (edges + refuted))
    return Faithfulness(chance, float(weights @ missed))


def _is_clear(found: Dependences) -> NDArray[np.bool_]:
    """By Wilson and Hilferty's (1931) normal approximation."""
    freedom = np.maximum(found.freedom, 1)
    variance = 2 / (9 * freedom)
    deviates = (np.cbrt(found.statistics / freedom) - 1 + variance) / np.sqrt(variance)
    return np.asarray(deviates > _CLEAR_FROM)


def _likelihoods(statistics: Floats, freedom: Floats) -> Floats:
    """[pair, size], with no dependence first: noncentral chi-squared densities after Patnaik
    (1949), each widened to reach the neighbouring sizes."""
    degrees, which = np.unique(freedom, return_inverse=True)
    shifts = np.square([0, *_SIZES])
    means = degrees[:, None] + shifts
    scales = (2 * means + 2 * shifts + np.square(_STEP * shifts)) / means
    shapes = means / scales
    constants = np.vectorize(math.lgamma, otypes=[float])(shapes) + shapes * np.log(scales)
    seen = np.clip(statistics, 0.1 * freedom, shifts[-1])[:, None]
    logs = shapes[which] * np.log(seen) - seen / scales[which] - constants[which]
    return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)))


@cache
def _populations() -> tuple[Floats, Floats, Floats]:
    """The candidates: the chance of each size [size, candidate], the log prior, and the share of
    the pairs too weak to be drawn that have a dependence after all."""
    related = np.array([0.01, 0.03, 0.06, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0])
    grid = np.meshgrid(related, np.arange(-0.5, 4.1, 0.5), [0.5, 0.9, 1.3])
    share, centre, spread = (axis.ravel() for axis in grid)
    sizes = np.exp(-0.5 * np.square((np.log(_SIZES)[:, None] - centre) / spread))
    shares = np.vstack([1 - share, share * sizes / sizes.sum(axis=0)])
    wide = (share == 1) & (spread == spread.max())
    prior = np.where(share < 1, (1 - _ALL_RELATED) / (share < 1).sum(), 1e-12)
    prior[wide] = _ALL_RELATED / wide.sum()
    weak = np.array([True, *(_SIZES < _FOUND_FROM)])
    misleading = weak & np.array([False, *(_SIZES >= _MISSED_FROM)])
    return shares, np.log(prior), shares[misleading].sum(axis=0) / shares[weak].sum(axis=0)
