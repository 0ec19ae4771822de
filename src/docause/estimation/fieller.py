"""Fieller's (1954) interval for a ratio of two estimates."""

from typing import Any

import numpy as np

from docause.base.arrays import Floats


def fieller(above: Any, below: Any, upper: Any, lower: Any, apart: Any) -> Floats:
    """Its two ends along the first axis, or NaN where the denominator may be zero.

    `upper`, `lower` and `apart` are the margins of the two estimates, and of their difference.
    """
    scale = np.abs(below) + lower + 1e-300  # squares could overflow
    above, below, upper, lower, apart = (own / scale for own in (above, below, upper, lower, apart))
    square, constant = below**2 - lower**2, above**2 - upper**2
    middle = above * below - (upper**2 + lower**2 - apart**2) / 2
    reach = np.sqrt(np.abs(middle**2 - square * constant))
    return np.asarray(
        np.array([middle - reach, middle + reach]) / np.where(square > 0, square, np.nan)
    )
