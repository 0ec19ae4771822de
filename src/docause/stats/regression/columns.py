"""A column's fixed basis for a quick additive regression: indicators, or a linear spline."""

from collections.abc import Sequence

import numpy as np

from docause.base.arrays import Floats
from docause.stats.curves import standardised
from docause.tables.table import Categorical, Column


def column_basis(column: Column, knots: Sequence[float] = ()) -> Floats:
    """[term, row]: an indicator of each state but the first, or else the standardised number and a
    hinge at each of the quantiles `knots`. A missing cell gets the mean of the others."""
    missing = column.missing
    if isinstance(column, Categorical):
        terms = np.asarray(column.codes == np.arange(1, len(column.states))[:, None], np.float64)
    else:
        terms = standardised(column.values)[None]
        if knots and (seen := len(column) - int(missing.sum())):
            at = np.sort(terms[0])[(np.array(knots) * seen).astype(int)]
            terms = np.concatenate([terms, np.maximum(terms - at[:, None], 0)])
    if missing.any():
        terms[:, missing] = 0 if missing.all() else terms[:, ~missing].mean(axis=1, keepdims=True)
    return terms
