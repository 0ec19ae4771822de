"""States from uniform numbers, by inverse transform sampling."""

import numpy as np
from numpy.typing import NDArray

from docause.native.kernel import kernel

_FEW_STATES = 16


def states_at(
    chances: NDArray[np.float64], lines: NDArray[np.int32], uniform: NDArray[np.float64]
) -> NDArray[np.int16]:
    """For each row, the first state whose running share of the row's line passes its number.

    `chances` is [line, state], up to a factor for each line. A single line may serve all rows.
    """
    sums, drawn = chances.cumsum(axis=1), np.zeros(len(uniform), np.int16)
    lines = lines if len(lines) == len(uniform) else lines.repeat(len(uniform))
    _search((sums / sums[:, -1:]).ravel(), sums.shape[1], lines, uniform, drawn)
    return drawn


@kernel
def _search(
    cells: NDArray[np.float64],
    states: int,
    lines: NDArray[np.int32],
    uniform: NDArray[np.float64],
    drawn: NDArray[np.int16],
) -> None:
    for state in range(states - 1 if states <= _FEW_STATES else 0):  # no branch to mispredict
        for row in range(len(drawn)):
            drawn[row] += cells[np.uint64(lines[row] * states + state)] <= uniform[row]
    for row in range(len(drawn) if states > _FEW_STATES else 0):
        low, span = 0, states
        while span > 1:
            half = span >> 1
            low += half * (cells[np.uint64(lines[row] * states + low + half - 1)] <= uniform[row])
            span -= half
        drawn[row] = low
