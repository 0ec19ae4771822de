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

    def take(self, rows: Mask | NDArray[np.intp]) -> "Training":
        """Some of the rows."""
        clusters = None if self.clusters is None else numbered(self.clusters[rows])
        values = taken(self.values, rows)
        return Training(values, self.causes, self.target[rows], self.masses[rows], clusters)

    def by_cluster(self, parts: NDArray[Any]) -> NDArray[Any]:
        """The sums of an array [row, any] within each cluster."""
        if self.clusters is None:
            return parts
        order = np.argsort(self.clusters, kind="stable")
        starts = np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        return np.add.reduceat(parts[order], starts)


class Ridges(NamedTuple):
    """Equally likely ridge regressions on the columns of one design."""

    design: Callable[[Floats], Floats]
    penalties: Floats
    """[regression, column], infinite where it lacks the column."""
