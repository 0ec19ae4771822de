"""What questions to a network return, besides plain numbers."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError

_LARGEST_LOGARITHM = math.log(sys.float_info.max)


class ImpossibleError(InputError):
    """Evidence of probability zero, for which no posterior exists."""


class Unknown(float):
    """A number that the fitted rows leave open. It is NaN, so arithmetic can't hide it."""

    bounds: tuple[float, float]

    def __new__(cls, low: float = -math.inf, high: float = math.inf) -> "Unknown":
        self = super().__new__(cls, math.nan)
        self.bounds = float(low), float(high)
        return self

    def __repr__(self) -> str:
        return "Unknown({:.4g}, {:.4g})".format(*self.bounds)


class Estimate(float):
    """A number found by sampling, with its standard error."""

    error: float

    def __new__(cls, value: float, error: float = math.nan) -> "Estimate":
        self = super().__new__(cls, value)
        self.error = float(error)
        return self

    def __repr__(self) -> str:
        return f"Estimate({float(self):.4g}, {self.error:.2g})"


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of normal laws: the distribution of one continuous variable or of several.

    The first axis of each array is for the components. For several variables `means` has one more
    axis and `variances`, which are then covariances, two more.
    """

    weights: NDArray[np.float64]
    means: NDArray[np.float64]
    variances: NDArray[np.float64]

    @property
    def mean(self) -> Any:
        """A number, or an array for several variables."""
        mean = self.weights @ self.means
        return mean if mean.ndim else float(mean)

    @property
    def variance(self) -> Any:
        """A number, or the covariance matrix of several variables."""
        away = self.means - self.mean
        between = away**2 if away.ndim == 1 else away[:, :, None] * away[:, None]
        variance = np.tensordot(self.weights, self.variances + between, 1)
        return variance if variance.ndim else float(variance)

    def __repr__(self) -> str:
        mean, variance = (
            np.array2string(np.asarray(part), formatter={"float_kind": "{:.4g}".format})
            for part in (self.mean, self.variance)
        )
        return f"Mixture(mean={mean}, variance={variance}, components={len(self.weights)})"


class SampledMixture(Mixture):
    """Weighted draws, each a component with no variance."""

    @property
    def mean(self) -> Any:
        """An `Estimate`, or an array for several variables."""
        mean = super().mean
        if self.means.ndim > 1:
            return mean
        return Estimate(mean, float(np.linalg.norm(self.weights * (self.means - mean))))


@dataclass(frozen=True)
class Explanation:
    """The most probable states of all categorical variables together."""

    states: dict[str, str]
    log_probability: float
    """Of those states, given the evidence."""

    @property
    def probability(self) -> float:
        """Of those states, given the evidence."""
        return exponential(self.log_probability)


def exponential(logarithm: float) -> float:
    """`math.exp` that keeps the bounds of an unknown. A density may be too large for a float."""
    if isinstance(logarithm, Unknown):
        return Unknown(*map(exponential, logarithm.bounds))
    if isinstance(logarithm, Estimate):
        return Estimate(value := exponential(float(logarithm)), value * logarithm.error)
    return math.inf if logarithm > _LARGEST_LOGARITHM else math.exp(logarithm)
