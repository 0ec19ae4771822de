"""The best experiment on one target: what to measure, and how many rows to take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from docause.design.bayesian.edge_tests import Probe
from docause.design.costs import Costs
from docause.graphs.nodesets import NodeSet, members, node_set

FEWEST_ROWS = 50
_SURE = 6.0
"""Rows times distance at which an answer is wrong or undecided a few times in a thousand."""
_ROUND = (1, 1.5, 2, 3, 4, 5, 7, 10)
_SIZES_TRIED = 4
_TELLING = 0.05
"""The least share of an experiment's worth for which a free variable that is far off is listed."""
_TROUBLE = 0.25
"""Where rows have no price, the largest experiment still counts as this much dearer."""
_SETTING = 2.0
"""How many times its price a setting counts. By plain ratios a small experiment ties with one that
would finish its group of edges, though what it leaves open needs a setting of its own."""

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
    probes: list[Probe]
    places: NDArray[np.intp]
    """The doubts that it bears on."""
    kept: Reals
    """By world and place, the share of the doubt that would remain."""

    def surest_change(self, doubt: Reals) -> float:
        """The most that it takes from any one doubt."""
        return float((doubt[:, self.places] * (1 - self.kept)).mean(axis=0).max())

    def leaves(self, doubt: Reals) -> Reals:
        """The doubts, by world and pair, once it has been run."""
        left = doubt.copy()
        left[:, self.places] *= self.kept
        return left


class _Menu:
    """One target's probes, the variables that they need, and the doubts that they bear on."""

    def __init__(self, probes: Sequence[Probe], target: int, doubt: Reals, costs: Costs) -> None:
        self.probes, self.target = probes, target
        self.distances = np.array([probe.distance(target) for probe in probes])
        self.places = np.unique(np.concatenate([probe.bears_on for probe in probes]))
        self.doubt = doubt[:, self.places]
        self._answers = np.array([probe.answers for probe in probes])
        self._ends = np.zeros((len(probes), 2, len(self.places)))
        for ends, probe in zip(self._ends, probes, strict=True):
            ends[:, np.searchsorted(self.places, probe.bears_on)] = probe.ends
        needs = [list(members(probe.needs & ~(1 << target))) for probe in probes]
        self.variables, columns = np.unique(np.concatenate(needs), return_inverse=True)
        self.needs = np.zeros((len(probes), len(self.variables)), bool)
        self.needs[np.repeat(np.arange(len(probes)), list(map(len, needs))), columns] = True
        self.prices = np.array([costs.measure[node] for node in self.variables.tolist()])

    def power(self, rows: int) -> Reals:
        """For each probe, the share of a sure answer that these rows give."""
        return np.asarray(-np.expm1(-np.minimum(rows * self.distances, 30)))

    def gains(self, power: Reals, kept: Reals | float = 1.0) -> Reals:
        """For each probe, the doubt that it would remove from what is left."""
        left = self.doubt * kept / len(self.doubt)
        if_yes = self._answers.astype(float) @ left
        removed = self._ends[:, 1] * if_yes + self._ends[:, 0] * (left.sum(axis=0) - if_yes)
        return np.asarray(power * removed.sum(axis=1))

    def kept(self, power: Reals, asked: Mask) -> Reals:
        """The share of each doubt that these probes leave. Only a pair's strongest probe counts."""
        ranked = sorted(np.flatnonzero(asked).tolist(), key=power.item)
        once = list({(self.probes[k].cause, self.probes[k].effect): k for k in ranked}.values())
        kept = np.ones(self.doubt.shape)
        for k in once:
            kept *= (1 - power[k] * self._ends[k])[self._answers[k].astype(np.intp)]
        return kept


@dataclass(frozen=True)
class Designer:
    """Weighs probes against their prices."""

    costs: Costs
    rows: int | None
    """The rows of every experiment, if they are not ours to choose."""
    most_rows: int
    going_rate: float | None
    """What money earns in the poorest experiment that is still to come, if that is known."""
    relevant: NodeSet
    """The variables that are worth recording where that is free, though no probe needs them."""

    def best(
        self, target: int, probes: Sequence[Probe], doubt: Reals, budget: float
    ) -> Design | None:
        """The design that removes most of `doubt` for its cost. None if the budget buys none."""
        probes = [probe for probe in probes if probe.distance(target) > 0]
        if not probes:
            return None
        menu = _Menu(probes, target, doubt, self.costs)
        designs = [self._grown(menu, rows, budget) for rows in self._sizes(menu)]
        if not any(designs) and self.rows is None and (each := self.costs.per_row[target]):
            fixed = self.costs.intervene[target] + (menu.needs @ menu.prices).min()
            if (rows := min((budget - fixed) / each, self.most_rows)) >= FEWEST_ROWS:
                designs = [self._grown(menu, int(rows), budget)]
        return max(filter(None, designs), key=lambda design: design.utility, default=None)

    @cached_property
    def _free(self) -> NodeSet:
        return node_set(node for node, price in enumerate(self.costs.measure) if not price)

    def _sizes(self, menu: _Menu) -> list[int]:
        """The rows that make sure of the best probe worth asking, of the best two, and so on."""
        if self.rows is not None:
            return [self.rows]
        if (largest := self._grown(menu, self.most_rows, math.inf)) is None:
            return []
        worth, asked = menu.gains(menu.power(self.most_rows)), set(largest.probes)
        best = sorted((k for k, p in enumerate(menu.probes) if p in asked), key=lambda k: -worth[k])
        needed = np.maximum.accumulate(_SURE / menu.distances[best[:_SIZES_TRIED]]).tolist()
        return sorted({min(_rounded_up(max(rows, FEWEST_ROWS)), self.most_rows) for rows in needed})

    def _grown(self, menu: _Menu, rows: int, budget: float) -> Design | None:
        """Buy the probe that earns most for its price, and then each that earns enough."""
        power, bought = menu.power(rows), menu.prices == 0
        budget_left = budget - self.costs.of(1 << menu.target, 0, rows)
        while True:
            extra = menu.needs @ np.where(bought, 0, menu.prices)
            kept, paid = menu.kept(power, extra == 0), float(menu.prices @ bought)
            gained = float((menu.doubt * (1 - kept)).mean(axis=0).sum())
            spent = self._burden(menu.target, paid, rows)
            rate = self.costs.utility(gained, spent)
            outlay = self._burden(menu.target, paid + extra, rows) - (spent if gained else 0.0)
            rates = menu.gains(power, kept) / np.maximum(outlay, self.costs.least * 1e-9)
            rates[(extra == 0) | (paid + extra > budget_left * (1 + 1e-12))] = 0
            if rates.max() <= self._enough(rate):
                break
            bought |= menu.needs[(rates / rates.max()).round(9).argmax()]
        if not gained or budget_left < 0:
            return None
        telling = menu.needs[(extra == 0) & (menu.gains(power) >= _TELLING * gained)].any(axis=0)
        needed = node_set(menu.variables[telling | bought & (menu.prices > 0)])
        measured = (needed | self._free & self.relevant) & ~(1 << menu.target)
        cost = self.costs.of(1 << menu.target, measured & ~self._free, rows)
        asked = [one for one in menu.probes if not one.needs & ~measured & ~(1 << menu.target)]
        utility = float(f"{rate:.8g}")
        return Design(menu.target, measured, rows, cost, utility, asked, menu.places, kept)

    def _enough(self, rate: float) -> float:
        """What a further measurement must earn, in an experiment that earns `rate` so far."""
        return rate / 2 if self.going_rate is None else 0.9 * min(rate, self.going_rate)

    def _burden(self, target: int, measuring: Amount, rows: int) -> Amount:
        """The cost by which designs are compared, given the price of what they measure."""
        costs, each = self.costs, self.costs.per_row[target]
        fixed = costs.weights[0] * costs.intervene[target] * _SETTING + costs.weights[1] * measuring
        if each or self.rows is not None:
            return fixed + costs.weights[0] * rows * each
        return fixed * (1 + _TROUBLE * rows / self.most_rows)


def _rounded_up(rows: float) -> int:
    scale = 10 ** math.floor(math.log10(rows))
    return int(next(first * scale for first in _ROUND if first * scale >= rows))
