"""Least squares with an intercept for each unit and each period, none of which is a column.

They are taken out of every column first (Frisch and Waugh 1933; Lovell 1963). The factor with more
levels goes by its means, which leaves one small system for the other (Wansbeek and Kapteyn 1989).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import LimitError
from docause.stats.intervals import Clusters
from docause.stats.regression.bases import BasisTerm, design
from docause.stats.regression.forward_selection import select_terms
from docause.stats.regression.least_squares import COLLINEAR, WeightedLeastSquares, gram_inverse

MAX_PERIODS = 5_000
"""Or units, whichever are fewer, when both are absorbed."""

_CELLS_FOR_EACH_ROW = 4


class FixedEffects:
    """One factor or two. A row whose weight is 0 is predicted, and plays no part in the fit."""

    def __init__(self, factors: Sequence[Clusters], weights: Floats) -> None:
        *others, self._many = sorted(factors, key=np.max)
        self._few, self.weights = next(iter(others), None), weights
        sizes = np.bincount(self._many, weights)
        self._sizes = np.where(sizes > 0, sizes, np.inf)
        if self._few is None:
            return
        if len(sizes := np.bincount(self._few, weights)) > MAX_PERIODS:
            raise LimitError(
                f"the panel has {len(sizes):,} or more of both units and periods; the limit for "
                f"the fewer is {MAX_PERIODS:,}"
            )
        totals = _crossed(self._many, self._few, weights, (len(self._sizes), len(sizes)))
        self._means = totals * (1 / self._sizes[:, None])
        gram = np.diag(sizes) - totals.T @ self._means
        linked = gram.diagonal() > 1e-9 * sizes
        self._inverse = gram_inverse(gram * np.outer(linked, linked))

    def solved(self, totals: Floats) -> Floats:
        """Z (Z'WZ)⁻ Z' times a number for each row, where Z holds the levels' indicators."""
        sums = np.bincount(self._many, totals)
        if self._few is None:
            return np.asarray((sums / self._sizes)[self._many])
        few = self._inverse @ (np.bincount(self._few, totals) - sums @ self._means)
        return np.asarray((sums / self._sizes - self._means @ few)[self._many] + few[self._few])

    def net(self, column: Floats) -> Floats:
        """What the intercepts leave of a column: zeros if that is only rounding."""
        left = column - column.mean()
        left -= self.solved(self.weights * left)
        after, before = (np.einsum("i,i,i", self.weights, own, own) for own in (left, column))
        return left if after > COLLINEAR**2 * before else np.where(self.weights > 0, 0, left)

    def fitted(
        self, values: Floats, terms: Sequence[BasisTerm], target: Floats
    ) -> WeightedLeastSquares:
        """The regression on these terms and the intercepts. Its first column is all zeros."""
        matrix = design(values, terms)
        matrix[:, 0] = 0
        for column in matrix.T[1:]:
            column[:] = self.net(column)
        return WeightedLeastSquares(matrix, self.net(target), self.weights)

    def intercepts(self, inputs: Sequence[Floats], target: Floats) -> Floats:
        """For each row, the sum of its own intercepts in the regression on these inputs."""
        matrix = np.transpose([np.zeros(len(target)), *map(self.net, inputs)])
        slopes = WeightedLeastSquares(matrix, self.net(target), self.weights).coefficients[1:]
        left = target - sum(slope * own for slope, own in zip(slopes, inputs, strict=True))
        return self.solved(self.weights * (left - np.average(left, weights=self.weights)))

    def selected(
        self, values: Floats, terms: list[BasisTerm], splines: Sequence[BasisTerm], target: Floats
    ) -> tuple[list[BasisTerm], WeightedLeastSquares]:
        """These terms with those that their residuals ask for, and the fit on them."""
        line = self.fitted(values, terms, target)
        rows = slice(None) if self.weights.all() else self.weights > 0
        for _ in range(2):
            left, whole = line.residuals[rows], line.target[rows]
            if left @ left <= COLLINEAR * (whole @ whole):
                break
            more = select_terms(values[rows], terms, splines, left, self.weights[rows])
            if more == terms:
                break
            terms, line = more, self.fitted(values, more, target)
        return terms, line


def _crossed(many: Clusters, few: Clusters, weights: Floats, shape: tuple[int, int]) -> Any:
    """The weight in each pair of levels, as a sparse array unless many pairs occur."""
    if (cells := shape[0] * shape[1]) <= _CELLS_FOR_EACH_ROW * len(weights):
        return np.bincount(many * shape[1] + few, weights, cells).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((weights, (many, few)), shape)


def is_estimable(line: WeightedLeastSquares, direction: Floats) -> bool:
    """Whether the rows tell `direction @ coefficients`, or the intercepts have absorbed it."""
    return np.allclose(line.row_weights(direction) @ line.matrix, direction, 1e-5, 1e-6)
