"""Bayesian ridge regression of a surface, with its prior variances chosen by the evidence."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.design.goals.polynomials import FactorBasis
from docause.stats.regression.least_squares import gram_inverse

_ROUNDS = 12
_HYPERPRIOR = 0.5
"""How many well determined coefficients a group's expected variance counts for."""
_HEREDITY = 0.04
"""An interaction's expected variance, against its main effects': a third their size at the ends."""
_CURVATURE = 4
"""Raises a factor's expected curvature, since ranges are chosen to hold the optimum."""
_VAGUE = 10.0
"""The least prior variance of a cause's line and parabola, against the outcome's variance. Runs
around an optimum show no slope, and the evidence would take that for no slope anywhere."""
_SPIKE = 1e-3
_LAGS = 50

Mask = NDArray[np.bool_]


class Bias(NamedTuple):
    """A way in which the rows where a factor wasn't set may mislead."""

    factor: str
    chance: float
    shape: Floats
    missed: float = 0.0
    is_assumed: bool = False
    """Whether its prior is the slab alone."""


class EvidenceRidge:
    """The columns are the basis, the biases, the blocks' offsets and the covariates."""

    def __init__(
        self,
        basis: FactorBasis,
        matrix: Floats,
        is_run: Mask,
        biases: list[Bias],
        blocks: int,
        causes: Collection[str],
    ) -> None:
        self._basis, self._is_run, self._is_effect = basis, is_run, bool(causes)
        self._chances = np.array([bias.chance for bias in biases])
        self._missed = np.array([bias.missed for bias in biases])
        self._assumed = np.array([bias.is_assumed for bias in biases], np.bool_)
        self._log, self._runs = matrix[~is_run], matrix[is_run]
        self._grams = self._log.T @ self._log, self._runs.T @ self._runs
        terms = len(basis.weights)
        self._biases = slice(terms, terms + len(biases))
        self._offsets = slice(self._biases.stop, self._biases.stop + blocks)
        # A range that was chosen to hold an optimum may turn anywhere, so its curve is one group.
        asked = basis.degrees[:, [one.name in causes for one in basis.factors]].any(axis=1)
        parts = np.minimum(basis.orders - 1, 1 + asked).tolist()
        keys = [
            (members, part, len(members)) if len(members) < 3 else ((), 1, 3)
            for members, part in zip(basis.members, parts, strict=True)
        ]
        self._least = _VAGUE * (
            asked & (basis.orders <= 2) & ((basis.degrees > 0).sum(axis=1) == 1)
        )
        self._kinds = list(dict.fromkeys(keys))
        """Each group's factors, its part and how many factors it has. The parts are the lines (0),
        the bends (1), and a cause's bends past the second order (2)."""
        self._groups = np.array([self._kinds.index(key) for key in keys])
        lines = [t for t, (_, curved, order) in enumerate(keys) if order == 1 and not curved]
        each = [_autocorrelations(self._log[:, t]) for t in lines]
        self._persistence = np.mean([own for own in each if own.any()] or [np.zeros(_LAGS)], axis=0)

    def fit(self, target: Floats) -> tuple[Floats, Floats, float, float, Floats]:
        """The terms' mean and covariance, the variances of a run and of a block, and the chance of
        each bias."""
        centre, scale = (target.mean(), target.std() or 1.0) if len(target) > 1 else (0.0, 1.0)
        log, runs = ((target[rows] - centre) / scale for rows in (~self._is_run, self._is_run))
        terms, moments = len(self._groups), (log @ self._log, runs @ self._runs)
        prior = np.ones(self._log.shape[1])
        prior[:terms] = self._basis.weights * [
            _HEREDITY ** (len(m) > 1) for m in self._basis.members
        ]
        prior[0], prior[self._offsets], prior[self._biases] = 1e4, 0.1, 0.25 * self._chances
        logged, noise, share = 0.25, 0.25, 1.0
        for _ in range(_ROUNDS):
            precisions = self._grams[0] * (share / logged), self._grams[1] / noise
            covariance = gram_inverse(precisions[0] + precisions[1], 1 / prior)
            mean = covariance @ (moments[0] * (share / logged) + moments[1] / noise)
            variances = np.maximum(covariance.diagonal(), 1e-300)
            determined = (1 - variances / prior).clip(0, 1)
            shrunk = covariance[:terms, :terms] / prior[:terms]  # off the mean, for each unit
            used = [float((covariance * own).sum()) for own in precisions]
            errors, misses = log - self._log @ mean, runs - self._runs @ mean
            share = 1 / max(1 + 2 * float(_autocorrelations(errors) @ self._persistence), 1)
            free = max(share * len(log) - used[0], 0)
            logged = max((share * float(errors @ errors) + 0.025) / (free + 0.1), 1e-7)
            borrowed = min(free, 4) + 0.5  # the runs' noise is about the log's, until they say more
            noise = (float(misses @ misses) + borrowed * logged) / (
                max(len(runs) - used[1], 0) + borrowed
            )
            days = mean[self._offsets]
            day = (days @ days + _HYPERPRIOR * noise / 4) / (
                determined[self._offsets].sum() + _HYPERPRIOR
            )
            own = self._biases
            chances, prior[own] = _spike_and_slab(
                mean[own], variances[own], prior[own], self._chances, logged if len(log) else noise
            )
            prior[own][self._assumed] = np.maximum(prior[own][self._assumed], logged)
            prior[1:terms] = self._term_variances(
                mean[:terms], variances[:terms], determined[:terms]
            )[1:]
            prior[self._offsets] = day
        shifts = covariance @ precisions[0][:, own]  # of the mean, for each unit of each bias
        covariance += (shifts * self._missed * logged) @ shifts.T
        if self._is_effect:
            bends = self._basis.inherited(_beyond_noise(mean, variances)[:terms])
            covariance[:terms, :terms] += (shrunk * bends) @ shrunk.T
        mean = mean[:terms] * scale
        mean[0] += centre
        return (
            mean,
            covariance[:terms, :terms] * scale**2,
            noise * scale**2,
            day * scale**2,
            chances,
        )

    def _term_variances(self, mean: Floats, variances: Floats, determined: Floats) -> Floats:
        """MacKay's update for each group, drawn toward what the factors' main effects suggest.

        A cause's higher orders take after the second, so three levels in line suggest a line.
        """
        groups, weights = self._groups, self._basis.weights
        squares = np.bincount(groups, mean**2 + variances)
        seen = _beyond_noise(mean, variances) + (1 - determined) * variances
        sizes = np.bincount(groups, seen / weights) / np.bincount(groups)
        second = {own: sizes[at] for at, (own, part, _) in enumerate(self._kinds) if part == 1}
        strengths, lines = np.zeros(len(self._basis.factors)), []
        for group, (members, curved, order) in enumerate(self._kinds):
            if order == 1:
                strengths[members[0]] += squares[group]
                lines += [squares[group] / weights[groups == group].sum()] * (not curved)
        typical = float(np.mean(lines or [1.0]))
        strengths += 0.02 * typical

        def expected(members: tuple[int, ...], part: int, count: int) -> float:
            if part == 2:
                return float(second[members])
            if count == 1:
                return float(_CURVATURE * strengths[members[0]]) if part else typical
            return _HEREDITY * (math.sqrt(strengths[list(members)].prod()) if members else typical)

        guesses = np.array([expected(*kind) for kind in self._kinds])
        shown = np.bincount(groups, mean**2 / weights) + _HYPERPRIOR * guesses
        each = shown / (np.bincount(groups, determined) + _HYPERPRIOR)
        return np.asarray(np.maximum(np.maximum(each, 1e-12)[groups] * weights, self._least))


def _beyond_noise(mean: Floats, variances: Floats) -> Floats:
    """The coefficients' squares, less what noise adds to them."""
    return np.asarray(np.maximum(mean**2 - variances, 0))


def _spike_and_slab(
    mean: Floats, variance: Floats, prior: Floats, chances: Floats, slab: float
) -> tuple[Floats, Floats]:
    """Each coefficient's chance of being in the slab, and its expected square.

    A hidden cause's bias is at most about the residual's spread for each of the factor's standard
    deviations (Cinelli and Hazlett 2020), which sets the slab.
    """
    precision, pull = np.maximum(1 / variance - 1 / prior, 0), mean / variance
    widths = np.array([[slab * _SPIKE], [slab]])
    left = 1 / (precision + 1 / widths)
    evidence = (np.log(left / widths) + pull**2 * left) / 2
    odds = evidence[1] - evidence[0] + np.log(chances / (1 - chances))
    inside = (1 + np.tanh(odds / 2)) / 2
    squares = (pull * left) ** 2 + left
    return inside, (1 - inside) * squares[0] + inside * squares[1]


def _autocorrelations(values: Floats) -> Floats:
    """From lag 1. A log's neighbouring rows repeat each other, and so count for less."""
    values = values - values.mean() if len(values) else values
    if len(values) < 2 * _LAGS or (total := values @ values) < 1e-20:
        return np.zeros(_LAGS)
    return np.array([values[lag:] @ values[:-lag] / total for lag in range(1, _LAGS + 1)])
