"""The best experiment on one target: what to measure, and how many rows to take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from docause.design.bayesian.edge_tests import EdgeTest
from docause.design.costs import Costs
from docause.graphs.nodesets import NodeSet, members, node_set

FEWEST_ROWS = 50
_FEWEST_TELLING = 12
"""What a budget must pay for. The learner draws no arrow from much fewer rows."""
_SURE = 6.0
"""Rows times distance at which an answer is wrong or undecided a few times in a thousand."""
_ROUND = (1, 1.5, 2, 3, 4, 5, 7, 10)
_SIZES_TRIED = 4
_TELLING = 0.05
"""The least share of an experiment's worth for which a free variable that is far off is listed."""
_ROW_PENALTY = 0.25
"""Where rows have no price, the largest experiment still counts as this much dearer."""

Reals = NDArray[np.float64]
Mask = NDArray[np.bool_]
Amount = TypeVar("Amount", float, Reals)


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment and its prospects."""

    target: int
    measured: NodeSet
    rows: int
    cost: float
    utility: float
    tests: list[EdgeTest]
    places: NDArray[np.intp]
    """The uncertain pairs that it bears on."""
    kept: Reals
    """By DAG and place, the share of the loss that would remain."""

    def surest_change(self, loss: Reals) -> float:
        """The most that it takes from any one pair's loss."""
        return float((loss[:, self.places] * (1 - self.kept)).mean(axis=0).max())

    def leaves(self, loss: Reals) -> Reals:
        """The loss, by DAG and pair, once it has been run."""
        left = loss.copy()
        left[:, self.places] *= self.kept
        return left


class _TargetTests:
    """One target's tests, the variables that they need, and the pairs that they bear on."""

    def __init__(self, tests: Sequence[EdgeTest], target: int, loss: Reals, costs: Costs) -> None:
        self.tests, self.target = tests, target
        self.distances = np.array([test.distance(target) for test in tests])
        self.places = np.unique(np.concatenate([test.bears_on for test in tests]))
        self.loss = loss[:, self.places]
        self._answers = np.array([test.answers for test in tests])
        self._ends = np.zeros((len(tests), 2, len(self.places)))
        self._bears_on = [np.searchsorted(self.places, test.bears_on) for test in tests]
        for ends, places, test in zip(self._ends, self._bears_on, tests, strict=True):
            ends[:, places] = test.ends
        needs = [list(members(test.needs & ~(1 << target))) for test in tests]
        self.variables, columns = np.unique(np.concatenate(needs), return_inverse=True)
        self.needs = np.zeros((len(tests), len(self.variables)), bool)
        self.needs[np.repeat(np.arange(len(tests)), list(map(len, needs))), columns] = True
        self.prices = np.array([costs.measure[node] for node in self.variables.tolist()])

    def power(self, rows: int) -> Reals:
        """For each test, the share of a sure answer that these rows give."""
        return np.asarray(-np.expm1(-np.minimum(rows * self.distances, 30)))

    def gains(self, power: Reals, kept: Reals | float = 1.0) -> Reals:
        """For each test, the loss that it would remove from what is left."""
        left = self.loss * kept / len(self.loss)
        if_yes = self._answers.astype(float) @ left
        removed = self._ends[:, 1] * if_yes + self._ends[:, 0] * (left.sum(axis=0) - if_yes)
        return np.asarray(power * removed.sum(axis=1))

    def kept(self, power: Reals, asked: Mask) -> Reals:
        """The share of each pair's loss that these tests leave. Only its strongest counts."""
        ranked = sorted(np.flatnonzero(asked).tolist(), key=power.item)
        once = list({(self.tests[k].cause, self.tests[k].effect): k for k in ranked}.values())
        kept = np.ones(self.loss.shape[::-1])
        for k in once:
            left = 1 - power[k] * self.tests[k].ends.T
            kept[self._bears_on[k]] *= left[:, self._answers[k].astype(np.intp)]
        return kept.T


@dataclass(frozen=True)
class Designer:
    """Weighs tests against their prices."""

    costs: Costs
    rows: int | None
    """The rows of every experiment, if they are not ours to choose."""
    most_rows: int
    shadow_price: float | None
    """What money earns in the poorest experiment that is still to come, if that is known."""
    relevant: NodeSet
    """The variables that are worth recording where that is free, though no test needs them."""

    def best(
        self, target: int, tests: Sequence[EdgeTest], loss: Reals, budget: float
    ) -> Design | None:
        """The design that removes most of `loss` for its cost. None if the budget buys none."""
        tests = [test for test in tests if test.distance(target) > 0]
        if not tests:
            return None
        available = _TargetTests(tests, target, loss, self.costs)
        designs = [self._grown(available, rows, budget) for rows in self._sizes(available)]
        if not any(designs) and self.rows is None and (each := self.costs.of_run(1 << target)):
            fixed = self.costs.intervene[target] + (available.needs @ available.prices).min()
            if (rows := min((budget - fixed) / each, self.most_rows)) >= _FEWEST_TELLING:
                designs = [self._grown(available, int(rows), budget)]
        return max(filter(None, designs), key=lambda design: design.utility, default=None)

    @cached_property
    def _free(self) -> NodeSet:
        return node_set(node for node, price in enumerate(self.costs.measure) if not price)

    def _sizes(self, available: _TargetTests) -> list[int]:
        """The rows that make sure of the best test worth asking, of the best two, and so on."""
        if self.rows is not None:
            return [self.rows]
        if (largest := self._grown(available, self.most_rows, math.inf)) is None:
            return []
        worth, asked = available.gains(available.power(self.most_rows)), set(largest.tests)
        best = sorted(
            (k for k, p in enumerate(available.tests) if p in asked), key=lambda k: -worth[k]
        )
        needed = np.maximum.accumulate(_SURE / available.distances[best[:_SIZES_TRIED]]).tolist()
        return sorted({min(_rounded_up(max(rows, FEWEST_ROWS)), self.most_rows) for rows in needed})

    def _grown(self, available: _TargetTests, rows: int, budget: float) -> Design | None:
        """Buy the test that earns most for its price, and then each that earns enough."""
        power, bought = available.power(rows), available.prices == 0
        budget_left = budget - self.costs.of(1 << available.target, 0, rows)
        while True:
            extra = available.needs @ np.where(bought, 0, available.prices)
            kept, paid = available.kept(power, extra == 0), float(available.prices @ bought)
            gained = float((available.loss * (1 - kept)).mean(axis=0).sum())
            spent = self._weighted_cost(available.target, paid, rows)
            rate = self.costs.utility(gained, spent)
            outlay = self._weighted_cost(available.target, paid + extra, rows) - (
                spent if gained else 0.0
            )
            rates = available.gains(power, kept) / np.maximum(outlay, self.costs.least * 1e-9)
            rates[(extra == 0) | (paid + extra > budget_left * (1 + 1e-12))] = 0
            if rates.max() <= self._enough(rate):
                break
            bought |= available.needs[(rates / rates.max()).round(9).argmax()]
        if not gained or budget_left < 0:
            return None
        telling = available.needs[(extra == 0) & (available.gains(power) >= _TELLING * gained)].any(
            axis=0
        )
        needed = node_set(available.variables[telling | bought & (available.prices > 0)])
        measured = (needed | self._free & self.relevant) & ~(1 << available.target)
        cost = self.costs.of(1 << available.target, measured & ~self._free, rows)
        asked = [
            one for one in available.tests if not one.needs & ~measured & ~(1 << available.target)
        ]
        utility = float(f"{rate:.8g}")
        return Design(
            available.target, measured, rows, cost, utility, asked, available.places, kept
        )

    def _enough(self, rate: float) -> float:
        """What a further measurement must earn, in an experiment that earns `rate` so far."""
        return rate / 2 if self.shadow_price is None else 0.9 * min(rate, self.shadow_price)

    def _weighted_cost(self, target: int, measuring: Amount, rows: int) -> Amount:
        """The cost by which designs are compared, given the price of what they measure."""
        costs, each = self.costs, self.costs.of_run(1 << target)
        fixed = costs.weights[0] * costs.intervene[target] + costs.weights[1] * measuring
        if each or self.rows is not None:
            return fixed + costs.weights[0] * rows * each
        return fixed * (1 + _ROW_PENALTY * rows / self.most_rows)


def _rounded_up(rows: float) -> int:
    scale = 10 ** math.floor(math.log10(rows))
    return int(next(first * scale for first in _ROUND if first * scale >= rows))
