"""Each variable's share in an outcome's variance, in one row's outcome, or in a change of its mean.

Shares are averaged over the likely DAGs. An interval is that of the mixture of those DAGs, each
with the sampling error of its mechanisms, their lack of fit, and the error of the random draws.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from docause.analysis.attribution.outcomes import states_rise
from docause.analysis.attribution.shapley import (
    Draws,
    Swap,
    System,
    contributions,
    other_noise,
)
from docause.base.arrays import Floats
from docause.base.errors import LimitError
from docause.base.threads import tracked
from docause.estimation.answer import Span
from docause.estimation.network_inference import drawn_mechanism
from docause.models.mechanisms import CategoricalMechanism, Mechanism
from docause.models.regressions import Regression

MAX_VARIABLES = 300
"""Behind one outcome. Time and memory grow with their square."""
_BATCHES, _REDRAWS, _FEWEST_REDRAWS = 16, 24, 8
"""Regressions are slow to redraw, and get half as many; Student's t allows for that."""
_CELLS = 150_000
"""The values of mechanisms that an estimate takes. Its redraws take about as many together."""
_LEAST_AGREEMENT = 0.3
"""For a sign: what more noise adds to the outcome, as a share of what it adds or takes away."""


class Shares(NamedTuple):
    """By variable. A share of the variance is negative if the variable lowers the outcome."""

    values: dict[str, float]
    intervals: dict[str, Span]
    unsigned: list[str]
    """Those that move it both ways."""


def estimated_shares(
    systems: Sequence[tuple[System, float]],
    swap: Swap,
    total: float | None,
    variables: Collection[str],
    confidence: float,
    seed: int,
) -> Shares:
    """The shares, made to add up to `total` if the rows give one. Swapping all noise gives shares
    of the variance."""
    places = {name: place for place, name in enumerate(variables)}
    values, errors, net, gross = found = np.zeros((4, len(systems), len(places)))
    weights = np.array([weight for _, weight in systems])
    slow = any(isinstance(own, Regression) for own in systems[0][0].mechanisms)
    redraws = np.maximum(_REDRAWS / (1 + slow) * weights, _FEWEST_REDRAWS).astype(int)
    for at, (system, weight) in enumerate(tracked(systems)):
        own = [places[one.variable] for one in system.mechanisms]
        found[:, at, own] = _in_system(system, swap, weight, redraws[at], seed + at)
        if total is not None and (variances := errors[at] ** 2 + 1e-30 * values[at] ** 2).any():
            values[at] += (total - values[at].sum()) * variances / variances.sum()
    signs = _signs(weights @ net, weights @ gross)
    mean = weights @ values * np.where(signs < 0, -1, 1)
    values *= np.where(_signs(net, gross) + signs / 2 < 0, -1, 1)
    levels = (np.arange(400) + 0.5) / 400
    quantiles = stdtrit(redraws[:, None] - 1, levels)[..., None] * errors[:, None] + values[:, None]
    low, high = np.quantile(
        quantiles.reshape(-1, len(places)),
        [(1 - confidence) / 2, (1 + confidence) / 2],
        axis=0,
        weights=weights.repeat(len(levels)),
        method="inverted_cdf",
    )
    if swap is other_noise:
        low, high = low.clip(-1), high.clip(max=1)
    spans = (np.array([np.minimum(low, mean), np.maximum(high, mean)]).T + 0.0).tolist()
    return Shares(
        {name: float(mean[at]) + 0.0 for name, at in places.items()},
        {name: (spans[at][0], spans[at][1]) for name, at in places.items()},
        [name for name, at in places.items() if not signs[at]],
    )


def _signs(net: Floats, gross: Floats) -> Floats:
    return np.asarray(np.sign(net) * (np.abs(net) >= _LEAST_AGREEMENT * gross))


def _in_system(system: System, swap: Swap, weight: float, redraws: int, seed: int) -> Floats:
    """Each variable's share, its standard error, and its net and gross push on the outcome."""
    if (players := len(system.mechanisms)) > MAX_VARIABLES:
        raise LimitError(
            f"{system.outcome.variable} has {players - 1:,} causes, direct or not; "
            f"the limit is {MAX_VARIABLES - 1}"
        )
    if system.rows is not None:
        return system.rows.shares(system.mechanisms, system.rivals, system.outcome, redraws)
    # States jump where numbers glide, so small differences take more draws; tables are quick.
    coded = sum(isinstance(own, CategoricalMechanism) for own in system.mechanisms)
    cells = _CELLS * weight * (1 + 16 * bool(coded) + 16 * (swap is other_noise))
    size = 2 * int(np.clip(cells / (players * (players + 1) * 2 * _BATCHES), 8, 2048))
    summary: Callable[[Floats], Floats] = _of_variance if swap is other_noise else _of_mean
    draws = Draws(players, _BATCHES, size, seed)
    parts = contributions(system, swap, draws)
    batches = summary(parts.reshape(players, _BATCHES, size))
    variances = batches.var(axis=1, ddof=1) / _BATCHES

    def again(mechanisms: Sequence[Mechanism]) -> Floats:
        """With the same random numbers each time, so that few are enough."""
        few = Draws(players, 1, max(size // 4 * 2, 64), seed)
        return summary(contributions(replace(system, mechanisms=mechanisms), swap, few))

    if any(own.counts is not None for own in system.mechanisms):
        generator = np.random.default_rng(seed)
        drawn = ([drawn_mechanism(m, generator) for m in system.mechanisms] for _ in range(redraws))
        variances += np.var(list(map(again, drawn)), axis=0, ddof=1)
    if system.rivals:
        variances += (again(system.rivals) - again(system.mechanisms)) ** 2
    pushes = parts * [_rise(own, draws) for own in system.mechanisms]
    return np.array([summary(parts), variances**0.5, pushes.mean(1), np.abs(pushes).mean(1)])


def _of_mean(parts: Floats) -> Floats:
    return np.asarray(parts.mean(axis=-1))


def _of_variance(parts: Floats) -> Floats:
    """A contribution's covariance with the whole is its Shapley effect (Owen 2014)."""
    whole = parts.sum(axis=0)
    return np.asarray((parts * whole).sum(axis=-1) / ((whole * whole).sum(axis=-1) + 1e-300))


def _rise(own: Mechanism, draws: Draws) -> Floats:
    """How far the swap raised a variable."""
    rising = states_rise(getattr(own, "states", ()))
    return draws.pushes.get(own.variable, np.zeros(draws.count)) * rising
