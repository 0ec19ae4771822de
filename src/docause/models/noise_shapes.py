"""Noise of any shape, as a rising, piecewise linear function of standard normal noise.

The knots are the residuals' quantiles at evenly spaced normal scores, so the function is their
normal Q-Q plot. Past the last knots it goes on straight, which gives normal tails. The outcome is
then censored and rounded to the numbers that the variable can take.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError

_TIED = 1e-10
"""The least rise between two knots, which stands for a tie."""
_MOST_DECIMALS = 6
_NEWTON_STEPS = 8
_GRID = np.linspace(-6, 6, 481)
_MASSES = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()


@dataclass(frozen=True, eq=False)
class NoiseShape:
    """The residual is `quantiles[k]` where the normal noise is `scores[k]`."""

    scores: Floats
    quantiles: Floats

    def __post_init__(self) -> None:
        alike = self.scores.shape == self.quantiles.shape == (max(self.scores.size, 2),)
        if not alike or np.diff([self.scores, self.quantiles]).min() <= 0:
            raise InputError("the noise needs two or more scores and as many quantiles, all rising")

    @classmethod
    def normal(cls, deviation: float = 1.0) -> "NoiseShape":
        """Normal noise."""
        return cls(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]) * max(deviation, _TIED))

    @classmethod
    def of(cls, residuals: Floats) -> "NoiseShape":
        """The shape of these. Its knots grow in number as a histogram's bins do.

        One more knot at each end keeps the tails from vanishing where the last residuals are tied.
        """
        from scipy.special import ndtr, ndtri

        knots = int(2 * len(residuals) ** (1 / 3))
        scores = ndtri(0.5 / len(residuals)) * np.linspace(1, -1, knots)
        quantiles = np.quantile(residuals, ndtr(scores), method="hazen")
        quantiles += _TIED * max(np.abs(quantiles).max(), 1) * np.arange(knots)
        tail = residuals.std() / 2 + _TIED
        scores = np.r_[scores[0] - 1, scores, scores[-1] + 1]
        return cls(scores, np.r_[quantiles[0] - tail, quantiles, quantiles[-1] + tail])._centred()

    @cached_property
    def variance(self) -> float:
        """Of the residuals."""
        return float(_MASSES @ self._on_grid**2)

    def at(self, noise: Floats) -> Floats:
        """The residuals that this normal noise gives."""
        return _interpolated(noise, self.scores, self.quantiles)

    def score(self, residuals: Floats) -> Floats:
        """The normal noise that gives these residuals."""
        return _interpolated(residuals, self.quantiles, self.scores)

    def redrawn(self, rows: float, generator: np.random.Generator) -> "NoiseShape":
        """With the mass between the knots from a Bayesian bootstrap of so many rows (Rubin 1981).

        The mean stays, since its error is the intercept's.
        """
        from scipy.special import ndtr, ndtri

        masses = generator.dirichlet(1 + rows * np.diff(ndtr(self.scores), prepend=0, append=1))
        return NoiseShape(ndtri(masses.cumsum()[:-1]), self.quantiles)._centred()

    def shifts(self, below: Floats, above: Floats) -> Floats:
        """What to add to the residuals so that, kept between these limits, their mean is still 0.

        Newton's method on E max(t - residual, 0), whose slope is the share below t.
        """
        grid, shares = self._on_grid, _MASSES.cumsum() - _MASSES / 2
        shortfalls = grid * _MASSES.cumsum() - (grid * _MASSES).cumsum()
        limits, found = (
            np.array(np.broadcast_arrays(below, above)),
            np.zeros(np.broadcast(below, above).size),
        )
        rows = np.arange(len(found))
        for _ in range(_NEWTON_STEPS):
            at = np.minimum(limits[:, rows] - found[rows], grid[-1])
            low, high = np.interp(at, grid, shortfalls)
            error = found[rows] + at[1] + low - high
            inside = np.diff(np.interp(at, grid, shares), axis=0)[0]
            found[rows] -= np.clip(error / (inside + 1e-9), -1, 1) * (far := abs(error) > 1e-3)
            if not len(rows := rows[far]):
                break
        return found

    @cached_property
    def _on_grid(self) -> Floats:
        return self.at(_GRID)

    def _centred(self) -> "NoiseShape":
        """With a mean of 0, by moving the scores, which leaves tied residuals where they are."""
        moves = np.linspace(-0.5, 0.5, 21)
        means = self.at(_GRID + moves[:, None]) @ _MASSES
        return NoiseShape(self.scores - np.interp(0, means, moves), self.quantiles)


@dataclass(frozen=True)
class NumericSupport:
    """The numbers that a variable can take."""

    least: float | None = None
    most: float | None = None
    decimals: int | None = None
    levels: tuple[float, ...] = ()
    """If there are any, they are the only numbers."""

    def __post_init__(self) -> None:
        rising = self.limits[0] <= self.limits[1] and (np.diff(self.levels) > 0).all()
        if not rising or not 0 <= (self.decimals or 0) <= _MOST_DECIMALS:
            raise InputError(f"a support needs rising numbers, and 0 to {_MOST_DECIMALS} decimals")

    @classmethod
    def of(cls, values: Floats) -> "NumericSupport":
        """An end at which rows pile up is a limit, and so is a 0 that they near and never pass.

        Between two such ends, the values seen are taken as all there are if each was seen again.
        """
        seen, times = np.unique(values, return_counts=True)
        low, high = times[[0, -1]] >= max(5, len(values) / 200)
        least = float(seen[0]) if low else 0.0 if 0 <= seen[0] <= 2 * values.std() else None
        held = (d for d in range(_MOST_DECIMALS + 1) if np.abs(seen).max() * 10**d < 1e13)
        decimals = next((d for d in held if (seen.round(d) == seen).all()), None)
        levels = seen.tolist() if low and high and times.min() > 1 else []
        return cls(least, float(seen[-1]) if high else None, decimals, tuple(levels))

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the most, which may be infinite."""
        least, most = self.least, self.most
        return -math.inf if least is None else least, math.inf if most is None else most

    def nearest(self, numbers: Floats) -> Floats:
        """The nearest that the variable can take."""
        if self.levels:
            return np.take(self.levels, self._borders[1:-1].searchsorted(numbers))
        numbers = numbers.clip(*self.limits)
        return numbers if self.decimals is None else numbers.round(self.decimals) + 0.0

    def edges(self, values: Floats, steps: Floats) -> Floats:
        """[end, row]: the numbers that each value stands for, which are none if it can't occur."""
        if self.levels:
            places = self._borders[1:-1].searchsorted(values)
            return self._borders[np.array([places, places + 1])]
        (least, most), edges = self.limits, values + np.array([[-0.5], [0.5]]) * steps
        return np.where(edges < least, -np.inf, np.where(edges > most, np.inf, edges))

    @cached_property
    def _borders(self) -> Floats:
        return np.convolve([-np.inf, *self.levels, np.inf], [0.5, 0.5], "valid")


def normal_mass(ranges: Floats) -> Floats:
    """The log probability that standard normal noise lies in each range [end, row]."""
    low, high, _ = _left_tails(ranges)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(high > low, high + np.log(-np.expm1(low - high)), -np.inf)


def normal_between(ranges: Floats, generator: np.random.Generator) -> Floats:
    """Standard normal noise, given that it lies in each range [end, row]."""
    from scipy.special import ndtri_exp

    (low, high, signs), shares = _left_tails(ranges), generator.random(ranges.shape[1])
    with np.errstate(divide="ignore"):
        logs = np.logaddexp(low + np.log(shares), high + np.log1p(-shares))
    return np.asarray(signs * ndtri_exp(logs))


def _left_tails(ranges: Floats) -> tuple[Floats, Floats, Floats]:
    """The log probabilities below both ends, with ranges mirrored to the side that keeps digits."""
    from scipy.special import log_ndtr

    signs = np.where(ranges[0] > 0, -1.0, 1.0)
    ends = ranges * signs
    return log_ndtr(ends.min(axis=0)), log_ndtr(ends.max(axis=0)), signs


def _interpolated(x: Floats, knots: Floats, heights: Floats) -> Floats:
    """The heights of a broken line that goes on past its ends."""
    piece = knots[1:-1].searchsorted(x) if len(knots) > 2 else 0
    slopes = ((heights[1:] - heights[:-1]) / (knots[1:] - knots[:-1]))[piece]
    return heights[piece] + slopes * (x - knots[piece])
