"""Weighted least squares by the normal equations, from rows or from a Gram matrix."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

COLLINEAR = 1e-11
"""A direction whose eigenvalue in the correlation matrix is below this holds rounding alone."""
_LEAST_RIDGE = 1e-14
"""As a share of the diagonal. A ridge below it would be lost in rounding."""


def gram_inverse(gram: Floats, ridge: Floats | float | None = None) -> Floats:
    """The inverse of a Gram matrix, or of each in a stack, with `ridge` added to the diagonal.

    With no ridge it is a generalised inverse that doesn't depend on the columns' scales.
    """
    if ridge is not None:
        diagonal = (ridge + _LEAST_RIDGE * gram) * np.eye(gram.shape[-1])
        return np.asarray(np.linalg.inv(gram + diagonal), np.float64)
    scales = np.sqrt(np.diagonal(gram, axis1=-2, axis2=-1))[..., None]
    scales = np.where(scales > 0, scales, 1)
    values, vectors = np.linalg.eigh(gram / scales / scales.mT)
    kept = values > COLLINEAR * values.max(axis=-1, keepdims=True, initial=0)
    vectors /= scales
    return np.asarray(vectors / np.where(kept, values, np.inf)[..., None, :] @ vectors.mT)


def solve_gram(gram: Floats, moments: Floats, ridge: Floats | float | None = None) -> Floats:
    """The coefficients from X'X and X'y, or from stacks of them."""
    return np.asarray((gram_inverse(gram, ridge) @ moments[..., None])[..., 0])


class WeightedLeastSquares:
    """The fit of a target [row], or of several [row, target], on a matrix [row, column]."""

    def __init__(
        self,
        matrix: Floats,
        target: Floats,
        weights: Floats | None = None,
        *,
        ridge: Floats | float | None = None,
    ) -> None:
        self.matrix, self.target = matrix, target
        plain = weights is None or (weights == 1).all()
        self._weighted = matrix if weights is None or plain else matrix * weights[:, None]
        self.inverse = gram_inverse(self._weighted.T @ matrix, ridge)
        self.coefficients: Floats = self.inverse @ (self._weighted.T @ target)
        self.residuals: Floats = target - matrix @ self.coefficients

    @cached_property
    def loo_residuals(self) -> Floats:
        """Each row's residual from the fit to the other rows (leave one out), for one target."""
        leverage = np.einsum("ij,ij->j", self.inverse @ self.matrix.T, self._weighted.T)
        if not (alone := leverage > 1 - 1e-6).any():
            return np.asarray(self.residuals / (1 - leverage))
        errors = self.residuals / np.where(alone, 1, 1 - leverage)
        return np.where(alone, (self.target if alone.all() else errors).std(), errors)

    def influence(self, columns: slice = slice(None)) -> Floats:
        """[coefficient, row]: times its transpose, the HC3 sandwich covariance."""
        return np.asarray((self.inverse[columns] @ self._weighted.T) * self.loo_residuals)

    def row_weights(self, direction: Floats) -> Floats:
        """How much each row's target counts in `direction @ coefficients`."""
        return np.asarray(self._weighted @ (self.inverse @ direction))
