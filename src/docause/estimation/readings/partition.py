"""Grouping orderings into a few readings, by a regression tree (Breiman et al. 1984) whose splits
are questions of order, and ranking those questions by how much they move the answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.base.arrays import Floats
from docause.estimation.readings.spanning import NEGLIGIBLE
from docause.stats.regression.least_squares import solve_gram

Mask = NDArray[np.bool_]

MOST_READINGS = 6
"""Before the splits among the query's own variables are counted. Each costs one estimate."""

_WORTH_A_SPLIT = 2.0
"""How far, in units of what counts as agreement, two sides of a question must lie apart."""


@dataclass(frozen=True)
class Leaf:
    """The orderings that give the same answers to some questions."""

    members: Mask
    answers: tuple[tuple[int, bool], ...] = ()


@dataclass(frozen=True)
class Orderings:
    """Weighted orderings, as a table."""

    answers: Mask
    """[ordering, question]: whether the other variable comes before the cause."""
    weights: Floats
    values: Floats
    """[ordering, any]: what the query comes to, in units of what counts as agreement."""

    def weight(self, leaf: Leaf) -> float:
        """Its share of all."""
        return float(self.weights[leaf.members].sum())

    def split(self, leaf: Leaf, question: int) -> list[Leaf]:
        """The leaf's two sides, or the leaf itself if it is all on one."""
        sides = [
            Leaf(
                leaf.members & (self.answers[:, question] == yes), (*leaf.answers, (question, yes))
            )
            for yes in (False, True)
        ]
        return sides if all(side.members.any() for side in sides) else [leaf]

    def shifts(self, leaf: Leaf) -> tuple[Floats, Floats]:
        """For each question, how far its answer moves the value, and the share that say yes.

        The shifts are fitted together, since variables tend to come early or late together.
        """
        weights = self.weights[leaf.members] / self.weight(leaf)
        answers, values = self.answers[leaf.members] * 1.0, self.values[leaf.members]
        shares = weights @ answers
        centred = (answers - shares).T * weights
        slopes = solve_gram(centred @ (answers - shares), (centred @ values).T, 0.01)
        direct = np.abs(centred @ values).max(axis=1, initial=0) / np.maximum(
            shares * (1 - shares), 1e-9
        )
        return np.sqrt(np.abs(slopes).max(axis=0, initial=0) * direct), shares

    def grown(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        """The leaves, split where that removes most of the variance, while it is worth it."""
        splits = [(leaf, *self._best_split(leaf)) for leaf in leaves]
        for _ in range(MOST_READINGS - 2):
            place = max(range(len(splits)), key=lambda at: splits[at][1], default=None)
            if place is None or not splits[place][1]:
                break
            leaf, _, question = splits[place]
            sides = self.split(leaf, question)
            splits[place : place + 1] = [(side, *self._best_split(side)) for side in sides]
        return [leaf for leaf, _, _ in splits]

    def _best_split(self, leaf: Leaf) -> tuple[float, int]:
        values, weights = self.values[leaf.members], self.weights[leaf.members] / self.weight(leaf)
        if np.ptp(values, axis=0).max(initial=0) < _WORTH_A_SPLIT:
            return 0.0, 0
        shifts, shares = self.shifts(leaf)
        lighter = np.minimum(shares, 1 - shares) * self.weight(leaf)
        # Many small shifts can add up to as much as one large one. A few stray orderings don't.
        widest = values[:, (weights @ np.square(values - weights @ values)).argmax()]
        deviation = np.ptp(widest[quantiles(widest, weights, [0.16, 0.84])]) / 2
        worth = (np.maximum(shifts, 1.5 * deviation) > _WORTH_A_SPLIT) & (lighter > NEGLIGIBLE / 2)
        gains = np.round(np.square(shifts) * lighter * worth, 9)
        return float(gains.max()), int(gains.argmax())


def quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> NDArray[np.intp]:
    """The places of the weighted quantiles."""
    order = np.argsort(values, kind="stable")
    passed = np.cumsum(weights[order]) / weights.sum()
    return order[np.minimum(np.searchsorted(passed, shares), len(order) - 1)]
