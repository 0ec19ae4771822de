"""EM (Dempster, Laird and Rubin 1977), sped up by SQUAREM (Varadhan and Roland 2008)."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from docause.base.arrays import Floats
from docause.models.mechanisms import Mechanism

MOST_ROUNDS = 500
_SETTLED = 1e-9
"""EM stops when a round gains less than this in log-likelihood for each row."""


class IncompleteData(Protocol):
    """Rows with missing cells, and a model of them whose parameters lie in one array."""

    start: Floats

    def improved(self, parameters: Floats) -> tuple[Floats, float]:
        """One E step and M step, and the mean log-likelihood at the old parameters."""

    def feasible(self, leap: Floats, near: Floats) -> Floats:
        """Valid parameters for ones that were extrapolated past the valid `near`."""

    def mechanisms(self, parameters: Floats) -> Sequence[Mechanism]:
        """What the last M step's parameters stand for."""


def fit_by_em(data: IncompleteData) -> Sequence[Mechanism]:
    """The mechanisms at EM's fixed point. After every two rounds it leaps along their path."""
    parameters = data.start
    for _ in range(MOST_ROUNDS // 3):
        once, before = data.improved(parameters)
        twice, after = data.improved(once)
        if abs(after - before) < _SETTLED:
            return data.mechanisms(twice)
        step, change = once - parameters, twice - 2 * once + parameters
        length = max(1.0, float(np.linalg.norm(step) / (np.linalg.norm(change) + 1e-100)))
        leap = data.feasible(parameters + 2 * length * step + length**2 * change, twice)
        landed, score = data.improved(leap)
        parameters = landed if score >= after else twice
    return data.mechanisms(data.improved(parameters)[0])
