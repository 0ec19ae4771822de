"""Cross-fitting (Chernozhukov et al. 2018): each row is predicted by a model that never saw it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.base.errors import InputError
from docause.base.threads import tracked
from docause.stats.intervals import Clusters
from docause.stats.regression.forward_selection import row_keys

FOLDS = 5

_LEAST_GAIN = 0.05
"""The share of held-out squared error that trees must remove to be worth five more fits."""


class CrossFit:
    """A scikit-learn estimator, fitted once without each fold. The rows' order doesn't matter."""

    def __init__(
        self,
        model: Any,
        values: Floats,
        target: NDArray[Any],
        masses: Floats,
        seed: int,
        clusters: Clusters | None,
    ) -> None:
        self.order, self.folds = split_folds(values, target, seed, clusters)
        self.classifies = target.dtype == bool
        self.models = [
            _fitted(model, values[rows], target[rows], masses[rows], seed)
            for fold in tracked(range(self.folds.max() + 1))
            for rows in [self.order[self.folds[self.order] != fold]]
        ]

    def __call__(self, values: Floats) -> Floats:
        """For each row, the mean or the chance of True, at these values of its inputs."""
        predicted = np.empty(len(values))
        for fold, model in enumerate(self.models):
            rows = self.folds == fold
            try:
                if self.classifies:
                    predicted[rows] = model.predict_proba(values[rows])[:, 1]
                else:
                    predicted[rows] = np.ravel(model.predict(values[rows]))
            except Exception as error:
                raise _failed(model, error) from None
            if not np.isfinite(predicted[rows]).all():
                raise _failed(model, "it predicted a number that isn't finite")
        return predicted


def boosted_trees(
    values: Floats,
    target: Floats,
    residuals: Floats,
    masses: Floats,
    seed: int,
    clusters: Clusters | None,
) -> CrossFit | None:
    """Gradient boosting (Friedman 2001), if it adds to a regression that left these residuals.

    The two are stacked (Wolpert 1992), and held-out rows judge the stack.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(
        learning_rate=0.2, max_iter=200, max_leaf_nodes=16, early_stopping=True, n_iter_no_change=5
    )
    order, folds = split_folds(values, target, seed, clusters)
    held_out, rest = order[folds[order] == 0], order[folds[order] > 0]
    trial = _fitted(trees, values[rest], target[rest], masses[rest], seed)
    step = trial.predict(values[held_out]) - (target - residuals)[held_out]
    left, weights = residuals[held_out], masses[held_out]
    shared = float(weights @ (step * left))
    if shared <= np.sqrt(_LEAST_GAIN * (weights @ step**2) * (weights @ left**2)):
        return None
    return CrossFit(trees, values, target, masses, seed, clusters)


def split_folds(
    values: Floats, target: NDArray[Any], seed: int, clusters: Clusters | None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """An order of the rows that depends on what they hold, and each row's fold.

    Whole clusters are dealt to the folds in that order, which keeps a classifier's states together.
    """
    order = np.lexsort((target, np.round(row_keys(values), 9)))
    order = np.random.default_rng(seed).permutation(order)
    order = order[np.argsort(target[order], kind="stable")] if target.dtype == bool else order
    clusters = np.arange(len(order)) if clusters is None else clusters
    _, firsts, places = np.unique(clusters[order], return_index=True, return_inverse=True)
    folds = np.empty_like(order)
    folds[order] = (np.argsort(np.argsort(firsts)) % FOLDS)[places]
    return order, folds


def _fitted(model: Any, values: Floats, target: NDArray[Any], masses: Floats, seed: int) -> Any:
    from sklearn.base import clone

    try:
        model = clone(model, safe=False)
        parameters = model.get_params() if hasattr(model, "get_params") else {}
        for name, value in parameters.items():
            if name.endswith("random_state") and value is None:
                model.set_params(**{name: seed % 2**32})
        weights = {} if (masses == 1).all() else {"sample_weight": masses}
        model.fit(values, target, **weights)
    except Exception as error:
        raise _failed(model, error) from None
    return model


def _failed(model: Any, cause: Exception | str) -> InputError:
    return InputError(f"{type(model).__name__} failed on these rows: {str(cause).strip()[:300]}")
