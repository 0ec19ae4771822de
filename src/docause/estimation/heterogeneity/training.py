"""What the learners of an outcome's mean are given, and what they hand back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.clusters import numbered
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import Mask, taken

FLAT = 1e-6
"""The ridge of a coefficient that isn't shrunk."""


class Training(NamedTuple):
    """Rows whose inputs and target are standardised."""

    values: Floats
    causes: list[int]
    """The places of the inputs that a query sets."""
    target: Floats
    masses: Floats
    clusters: Clusters | None
    shared: float = 0.0
    """The variance of the noise that the rows of a cluster have in common."""

    def take(self, rows: Mask | NDArray[np.intp]) -> "Training":
        """Some of the rows."""
        clusters = None if self.clusters is None else numbered(self.clusters[rows])
        values = taken(self.values, rows)
        target, masses = self.target[rows], self.masses[rows]
        return self._replace(values=values, target=target, masses=masses, clusters=clusters)

    def by_cluster(self, parts: NDArray[Any]) -> NDArray[Any]:
        """The sums of an array [row, any] within each cluster."""
        if self.clusters is None:
            return parts
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        return np.add.reduceat(parts[order], starts)

    def with_shared(self, residuals: Floats) -> "Training":
        """The rows with that variance, from the products of residuals within clusters."""
        sums, sizes = (self.by_cluster(own) for own in (residuals, np.ones(len(residuals))))
        pairs = float(sizes @ sizes) - len(residuals)
        return self._replace(
            shared=pairs and max(float(sums @ sums - residuals @ residuals) / pairs, 0)
        )

    def clustered_noise(self, matrix: NDArray[Any]) -> Floats:
        """For each column, what that variance adds to the noise that its slope feels."""
        if not self.shared:
            return np.zeros(matrix.shape[1])
        sums, sizes = self.by_cluster(matrix), np.square(matrix).sum(axis=0) + 1e-12
        return np.asarray(self.shared * np.maximum(np.square(sums).sum(axis=0) / sizes - 1, 0))


class Ridges(NamedTuple):
    """Equally likely ridge regressions on the columns of one design."""

    design: Callable[[Floats], Floats]
    penalties: Floats
    """[regression, column], infinite where it lacks the column."""
