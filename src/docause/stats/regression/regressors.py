"""The slots for a regression and a classifier, in scikit-learn's terms, and ours to fill them."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from docause.stats.regression.bases import BasisTerm, Inputs, design
from docause.stats.regression.forward_selection import select_glm_terms, select_terms
from docause.stats.regression.glm import predicted
from docause.stats.regression.least_squares import Floats, WeightedLeastSquares


class Regressor(Protocol):
    """A model of a mean. Covariates are [row, column]."""

    def fit(self, covariates: Floats, target: Floats, /, sample_weight: Any = None) -> Any:
        """Learn from these rows, in place."""

    def predict(self, covariates: Floats, /) -> Floats:
        """The mean in each row."""


class Classifier(Protocol):
    """A model of the probabilities of states."""

    def fit(self, covariates: Floats, target: NDArray[Any], /, sample_weight: Any = None) -> Any:
        """Learn from these rows, in place."""

    def predict_proba(self, covariates: Floats, /) -> Floats:
        """[row, state], with the states that the fit saw in sorted order."""


class _SplineModel:
    terms: list[BasisTerm]
    coefficients: Floats

    def _candidates(self, covariates: Floats) -> tuple[Floats, list[BasisTerm], list[BasisTerm]]:
        """The standardised rows, their linear terms, and splines in columns of over 2 values."""
        values = np.array(covariates, np.float64, order="F")
        inputs = Inputs(values, list(map(str, range(values.shape[1]))))
        self._centres, self._scales = inputs.centres, inputs.scales
        between = (values > values.min(axis=0)) & (values < values.max(axis=0))
        return values, inputs.linear(), inputs.splines(np.flatnonzero(between.any(axis=0)).tolist())

    def _design(self, covariates: Floats) -> Floats:
        return design((covariates - self._centres) / self._scales, self.terms)


class SplineRegressor(_SplineModel):
    """Least squares on every column, and on the splines and interactions that selection adds."""

    def fit(self, covariates: Floats, target: Floats, /, sample_weight: Any = None) -> Self:
        """Learn from these rows, in place."""
        values, linear, splines = self._candidates(covariates)
        self.terms = select_terms(values, linear, splines, target, sample_weight)
        fit = WeightedLeastSquares(design(values, self.terms), target, sample_weight)
        self.coefficients = fit.coefficients
        return self

    def predict(self, covariates: Floats, /) -> Floats:
        """The mean in each row."""
        return self._design(covariates) @ self.coefficients


class SplineClassifier(_SplineModel):
    """Multinomial logistic regression on terms that are chosen in the same way."""

    def fit(self, covariates: Floats, target: NDArray[Any], /, sample_weight: Any = None) -> Self:
        """Learn from these rows, in place."""
        shares = 1.0 * (target[:, None] == np.unique(target))
        self.terms, (self.coefficients, _) = select_glm_terms(
            "multinomial", *self._candidates(covariates), shares, sample_weight
        )
        return self

    def predict_proba(self, covariates: Floats, /) -> Floats:
        """[row, state], with the states that the fit saw in sorted order."""
        return predicted("multinomial", self._design(covariates), self.coefficients)
