"""What the past doesn't predict: the shape of the noise, and the hidden factors in it."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from docause.base.arrays import Floats
from docause.base.names import split_lag
from docause.discovery.relations import HiddenFactor
from docause.discovery.temporal.absorbing import without_terms
from docause.discovery.temporal.dynamic_factors import factor_paths, factor_weights
from docause.stats.regression.columns import column_basis
from docause.stats.regression.least_squares import WeightedLeastSquares
from docause.tables.lags import places_in_time
from docause.tables.table import Continuous, Table

_CURVED, _SURE = 0.1, 4.5
"""The correlation with a hinge that counts as a curve, and the same in standard errors."""


class Innovations(NamedTuple):
    """The residuals of a table's numbers from their past."""

    residuals: Table
    curved: bool
    """Whether some column depends on the past in more than a straight line."""
    factors: list[HiddenFactor]
    adjusted: Table
    """The whole table, with the factors taken out."""


def innovations(
    table: Table, present: list[str], past: list[str], given: Floats, most: int, seed: int
) -> Innovations:
    """`given` is the [term, row] of all that is known beforehand. `most` limits the factors."""
    matrix = np.concatenate([np.ones((1, len(table))), given]).T
    targets = np.concatenate([column_basis(table[name]) for name in present])
    hinges = [column_basis(table[n], (0.5,))[1:] for n in past if isinstance(table[n], Continuous)]
    line = WeightedLeastSquares(matrix, np.concatenate([targets, *hinges]).T)
    residuals, bends = np.split(line.residuals.T, [len(present)])
    spreads = np.maximum(residuals.std(axis=1, keepdims=True), 1e-9)
    residuals, factors = residuals / spreads, []
    if (weights := factor_weights(residuals, most)) is not None:
        lags, places = max(split_lag(name)[1] for name in past), places_in_time(table)
        # EM is slow to give a factor a long memory, or to rid it of a column's. So it starts twice.
        starts = weights @ residuals, weights @ (targets / spreads)
        fits = (factor_paths(start, targets, given, places, lags, seed) for start in starts)
        paths = min(fits, key=lambda fit: fit[0])[1]
        others = set(table.names) - {*present, *past}
        table = without_terms(table, paths.reshape(-1, len(table)), but=others)
        for number, draw in enumerate(paths[-1], start=1):
            loadings = (targets @ draw / len(draw)).round(4)
            moved = np.abs(loadings) >= min(_CURVED, np.abs(loadings).max())
            shown = dict(zip(compress(present, moved), loadings[moved].tolist(), strict=True))
            factors.append(HiddenFactor(f"factor {number}", shown, draw))
    sizes = np.outer(np.linalg.norm(bends, axis=1), np.linalg.norm(residuals, axis=1)) + 1e-6
    largest = np.abs(bends @ residuals.T / sizes).max(initial=0)
    curved = largest > max(_CURVED, _SURE / np.sqrt(len(table) - len(given)))
    left = tuple(Continuous(name, own) for name, own in zip(present, residuals, strict=True))
    return Innovations(replace(table, columns=left), bool(curved), factors, table)
