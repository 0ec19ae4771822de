"""Shapley values of swapping each variable's noise or mechanism, along random orders.

For noise see Budhathoki et al. (2022) and Janzing et al. (2024); for mechanisms, Budhathoki et al.
(2021). Every draw has its own order, and all its steps go through the mechanisms in one pass, so
each draw's contributions add up to its whole difference.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from docause.analysis.attribution.decomposition import RowDecomposition
from docause.analysis.attribution.outcomes import ScoredOutcome
from docause.analysis.attribution.periods import PERIOD
from docause.base.arrays import Floats
from docause.models.mechanisms import CategoricalMechanism, Mechanism, NumericMechanism, Values
from docause.models.noise_shapes import NumericSupport
from docause.models.regressions import AdditiveNoise

Swap = Callable[[Mechanism, dict[str, NDArray[Any]], NDArray[np.bool_], "Draws"], NDArray[Any]]
"""A variable's values [step * draw], given its parents' and where it has been swapped."""


@dataclass(frozen=True)
class System:
    """The mechanisms of an outcome and its ancestors, parents first."""

    mechanisms: Sequence[Mechanism]
    outcome: ScoredOutcome
    rivals: Sequence[Mechanism] = ()
    """The mechanisms with the curves that their fit may have missed."""
    rows: RowDecomposition | None = None
    """They give the shares in a series, and where a period is too short for mechanisms."""


class Draws:
    """Batches of draws. Each is a Latin hypercube, in which every order also runs backwards."""

    def __init__(self, players: int, batches: int, size: int, seed: int) -> None:
        self.generator, self._shape = np.random.default_rng(seed), (batches, size)
        self.count, self._steps = batches * size, players + 1
        ranks = self.generator.random((players, self.count // 2)).argsort(axis=0)
        self.ranks = np.stack([ranks, players - 1 - ranks], axis=2).reshape(players, -1)
        self.pushes = dict[str, Floats]()
        """How far each variable's noise was raised by its swap."""

    def noise(self, own: Mechanism) -> Floats:
        """For each draw."""
        strata = np.broadcast_to(np.arange(self._shape[1]), self._shape)
        shares = self.generator.permuted(strata, axis=1) + self.generator.random(self._shape)
        shares = shares.ravel().clip(1e-9) / self._shape[1]
        return shares if isinstance(own, CategoricalMechanism) else np.asarray(ndtri(shares))

    def repeated(self, values: NDArray[Any]) -> NDArray[Any]:
        """The same for each step of the order."""
        return np.tile(values, self._steps)


def contributions(system: System, swap: Swap, draws: Draws) -> Floats:
    """[variable, draw]: what swapping it added to the outcome."""
    steps = np.arange(len(system.mechanisms) + 1)[:, None]
    values = dict[str, NDArray[Any]]()
    for own, ranks in zip(system.mechanisms, draws.ranks, strict=True):
        values[own.variable] = swap(own, values, (ranks < steps).ravel(), draws)
    outcomes = system.outcome.of(values[system.outcome.variable]).reshape(len(steps), -1)
    return np.take_along_axis(np.diff(outcomes, axis=0), draws.ranks, axis=0)


def other_noise(
    own: Mechanism, values: dict[str, NDArray[Any]], swapped: NDArray[np.bool_], draws: Draws
) -> NDArray[Any]:
    """Swaps a variable's noise for an independent draw."""
    first, second = draws.noise(own), draws.noise(own)
    draws.pushes[own.variable] = second - first
    return own.outcome(values, np.where(swapped, draws.repeated(second), draws.repeated(first)))


def other_period(
    own: Mechanism, values: dict[str, NDArray[Any]], swapped: NDArray[np.bool_], draws: Draws
) -> NDArray[Any]:
    """Swaps a variable's mechanism for that of the later period."""
    values[PERIOD] = swapped.astype(np.int16)
    return own.outcome(values, draws.repeated(draws.noise(own)))


def noise_of(row: Values) -> Swap:
    """Swaps a variable's noise for that of one row."""

    def swap(
        own: Mechanism, values: dict[str, NDArray[Any]], swapped: NDArray[np.bool_], draws: Draws
    ) -> NDArray[Any]:
        # A state, a count or a rounded number leaves a range of noise; others fix it.
        count = (
            1 if isinstance(own, AdditiveNoise) and own.support == NumericSupport() else draws.count
        )
        family = {name: row[name].repeat(count) for name in (own.variable, *own.parents)}
        with np.errstate(invalid="ignore"):
            noise = own.noise(family, draws.generator)
        noise = np.broadcast_to(np.where(np.isfinite(noise), noise, 0), draws.count)
        usual = draws.repeated(draws.noise(own))
        found = own.outcome(values, np.where(swapped, draws.repeated(noise), usual))
        if not isinstance(own, NumericMechanism):
            return found
        # No noise gives a number that breaks a formula, or lies past a limit.
        rest = family[own.variable] - found[-draws.count :]
        return np.asarray(found + swapped * draws.repeated(rest))

    return swap
