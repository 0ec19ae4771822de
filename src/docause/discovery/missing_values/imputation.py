"""Names that have moved to `models.imputation`, and what `conditionals.py` needs."""

import numpy as np
from numpy.typing import NDArray

from docause.models.imputation import Imputer, measuring_regimes
from docause.stats import moments
from docause.tables.table import Categorical, Column

__all__ = ["Imputer", "measuring_regimes", "standardised"]


def standardised(column: Column) -> NDArray[np.generic]:
    """A column as a `Grid` holds it."""
    if isinstance(column, Categorical):
        return column.codes.astype(np.intp)
    return moments.standardised(column.values)
