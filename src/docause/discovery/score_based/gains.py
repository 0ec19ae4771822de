"""What adding or removing one parent gains: the evidence for every greedy method."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from docause.discovery.knowledge.rules import Constraints
from docause.graphs.nodesets import NodeSet, members
from docause.stats.protocols import Score

_DECIMALS = 4
"""Gains are rounded so that equivalent moves tie exactly, whatever the order of the rows."""

_SPARE_FAMILIES = 1000
_FAMILIES_PER_VARIABLE = 6

Ranking = list[tuple[float, int]]
"""Pairs of a loss (minus the gain) and a variable, best first."""


class Toggles(NamedTuple):
    """The losses of one family's allowed changes, without those that can't be scored."""

    additions: Ranking
    """Every one that gains, and the best few of the others."""
    removals: Ranking
    losses: NDArray[np.float64]
    """For each variable, the loss of toggling it: infinite if that is ruled out."""
    score: float
    """The family's own, or 0 if it can't be scored."""


class Gains:
    """A score's differences between a family and those one parent away, cached."""

    def __init__(self, score: Score, constraints: Constraints, *, losing: int = 0) -> None:
        """`losing` is the number of additions that are ranked although they gain nothing."""
        self._score, self.constraints, self._losing = score, constraints, losing
        room = _SPARE_FAMILIES + _FAMILIES_PER_VARIABLE * len(score.names)
        self.toggles = lru_cache(room)(self._toggles)
        self._candidates = [
            np.flatnonzero(np.frombuffer(f"{allowed & ~required:b}".encode(), "S1")[::-1] == b"1")
            for allowed, required in zip(constraints.allowed, constraints.required, strict=True)
        ]

    def _toggles(self, child: int, parents: NodeSet) -> Toggles:
        own, others = list(members(parents)), self._candidates[child]
        losses = np.full(len(self._candidates), math.inf)
        scores = self._score.toggled(child, own, others.tolist()) if len(others) else losses[:0]
        base, scored = self._score.family(child, own), np.isfinite(scores)
        losses[others[scored]] = (base - scores[scored]).round(_DECIMALS)
        best = losses.argsort(kind="stable")[
            : np.count_nonzero(losses < 0) + len(own) + self._losing
        ]
        ranked = zip(losses[best].tolist(), best.tolist(), strict=True)
        removals = zip(losses[own].tolist(), own, strict=True)
        return Toggles(
            [move for move in ranked if move[0] < math.inf and not parents >> move[1] & 1],
            sorted(move for move in removals if move[0] < math.inf),
            losses,
            base if math.isfinite(base) else 0.0,
        )
