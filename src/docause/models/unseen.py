"""The rules for parent combinations that no row shows, for networks and formulas alike.

With their shares set to 0, a sum of products gives what is known: a lower bound. With them set to
1 it gives an upper one. The fillers may replace them only while the gap between the two is
within the sampling error.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Side = Literal["low", "high", "filled"]

NEGLIGIBLE = 1e-9
LARGEST_ERROR = 0.1


def with_unseen(
    shares: NDArray[np.float64], unseen: NDArray[np.bool_], side: Side, width: int
) -> NDArray[np.float64]:
    """The shares, with those that `unseen` marks along the first axes put at one side.

    `width` is the number of shares that add up to 1. If nothing is unseen, no copy is made.
    """
    if not unseen.any():
        return shares
    shares = shares.copy()
    shares[unseen] = {"low": 0.0, "high": 1.0, "filled": 1 / width}[side]
    return shares


def share_bound(known: Any, total: Any, slack: Any, side: Side) -> NDArray[np.float64]:
    """The least or the most that `known` can be of a `total` to which `slack` may be added."""
    above, below = known + slack * (side == "high"), total + slack
    return np.where(below > 0, above / np.where(below > 0, below, 1), float(side == "high"))


def sampling_error(rows: Any) -> Any:
    """Half the 95% interval of a share of so many rows, at its widest, and at most 0.1."""
    return 1 / np.sqrt(np.maximum(rows, LARGEST_ERROR**-2))


def outweighs(gap: Any, error: Any) -> Any:
    """Whether what no row shows makes an answer unknown, rather than a little less certain."""
    return gap > error + NEGLIGIBLE
