"""An estimate with its influence values, from which its interval follows (Hampel 1974)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.stats.intervals import Clusters, by_cluster, upper_margin
from docause.tables.codes import count_of

_PLAIN_REACH = 0.75
"""A plain regression's value is the more precise, and is given up to this share of the margin.

By twice as far the rows have refuted it, and it counts for nothing.
"""


class Mean(NamedTuple):
    """The estimate, then the lower and the upper bound, and each row's part in their errors."""

    values: Floats
    influence: Floats
    uncovered: float = 0.0
    """The share of units like whom nobody had the treatment that is asked about."""
    to_plain: float = 0.0
    """How far off a plainer regression's estimate lies, if the rows show no fault in that one."""
    extrapolation: float = 0.0
    """How far the regression may be off because it reaches to those units."""
    freedom: float = math.inf
    """The most degrees of freedom that the residuals have."""

    @classmethod
    def exact(cls, value: float, influence: Floats) -> "Mean":
        """A mean whose bounds meet."""
        return cls(np.full(3, value), np.broadcast_to(influence, (3, len(influence))))

    @classmethod
    def unknown(cls, extremes: tuple[float, float], rows: int, uncovered: float = 0.0) -> "Mean":
        """A mean that could be anywhere in the outcome's range."""
        return cls(np.array([np.nan, *extremes]), np.zeros((3, rows)), uncovered)

    def spread_over(self, rows: NDArray[np.bool_]) -> "Mean":
        """The same, with a column for each row of the whole table."""
        if rows.all():
            return self
        influence = np.zeros((3, len(rows)))
        influence[:, rows] = self.influence
        return self._replace(influence=influence)

    def by_cluster(self, clusters: Clusters | None) -> "Mean":
        """The same with a column for each cluster. Those that play a part give the freedom."""
        if clusters is None:
            return self
        distinct = self.influence if self.influence.strides[0] else self.influence[:1]
        playing = distinct.any(axis=0)
        count = count_of(clusters if playing.all() else clusters[playing])
        freedom = min(self.freedom, count - 1 if count > 1 else math.inf)
        sums = by_cluster(distinct, clusters)
        return self._replace(influence=np.broadcast_to(sums, (3, sums.shape[1])), freedom=freedom)

    def plus(self, other: "Mean", factor: float = 1.0) -> "Mean":
        """This and a multiple of the other. A negative one swaps the other's bounds."""
        sides = [0, 1, 2] if factor > 0 else [0, 2, 1]
        return Mean(
            self.values + factor * other.values[sides],
            self.influence + factor * other.influence[sides],
            max(self.uncovered, other.uncovered),
            self.to_plain + factor * other.to_plain,
            self.extrapolation + abs(factor) * other.extrapolation,
            min(self.freedom, other.freedom),
        )

    @property
    def standard_error(self) -> float:
        """That of the value."""
        largest = float(np.abs(own := self.influence[0]).max(initial=0))
        return largest and largest * float(np.linalg.norm(own / largest))

    def numbers(self, confidence: float) -> list[float]:
        """The value, its bounds and the interval."""
        down, up = (
            math.hypot(upper_margin(sign * side, confidence, self.freedom), self.extrapolation)
            for sign, side in zip((-1, 1), self.influence[1:], strict=True)
        )
        reach, away = _PLAIN_REACH * (up if self.to_plain > 0 else down), abs(self.to_plain)
        moved = math.copysign(max(min(away, 2 * reach - away), 0), self.to_plain)
        return [*(self.values + moved), self.values[1] - down, self.values[2] + up]


def with_rare_rows(errors: Floats, arms: NDArray[np.intp], square: float) -> Floats:
    """The errors, raised until each arm has the spread that two rare outcomes would give it.

    A rare outcome that didn't turn up is not impossible. `square` is its squared error.
    """
    lacking = np.maximum(2 * square - np.bincount(arms, errors**2), 0) / np.bincount(arms)
    return np.asarray(np.copysign(np.hypot(errors, np.sqrt(lacking)[arms]), errors))
