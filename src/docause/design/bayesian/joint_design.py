"""One experiment that sets several variables at once, where it is the runs that cost.

Targets, levels and measurements are chosen by coordinate exchange (Meyer and Nachtsheim 1995) for
the wrong edges that they should put right. Beside the doubtful pairs, those are the edges that no
plausible graph has yet. Such an edge shows once its test's noncentrality passes its penalty, and
that grows with the rows in which the cause varies while the effect could go either way.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from docause.base.arrays import Floats
from docause.base.experiment import Level
from docause.design.bayesian.edge_tests import EdgeTest
from docause.design.bayesian.posterior_dags import ABSENT, BACKWARD, FORWARD, UncertainPairs
from docause.design.bayesian.preposterior import Preposterior, Simulation
from docause.design.costs import Costs
from docause.design.levels import BLOCK, FEWEST_RUNS, design_factor
from docause.discovery.result import Discovery
from docause.graphs.nodesets import NodeSet, Relation, members, node_set, reach, reverse, step
from docause.identification.query import as_number
from docause.stats.independence.independence import make_test
from docause.stats.subsampling import sampled
from docause.tables.table import Table

_UNSEEN = 0.3
"""Further parents that a variable may have, of any strength, for each edge per variable."""
_NEARNESS = (1.0, 0.3, 0.03)
"""The relative chance of such a parent two edges away, three away, and further."""
_CONFOUNDED = 0.3
"""The arrows that a hidden cause is expected to spoil at a knob that no run has set."""
_FAVOUR = 4
"""A favoured level is this many times as common as all levels together otherwise are."""
_MOST_FAVOURED = 6
_MOST_TARGETS = 60
_SWEEPS = 2
_HINTED = 2.5
"""Unseen edges fall with the root of the information, and faster if the rows hint at them."""
_BETA = 0.4
_MOST_TESTED = 30
_MOST_ROWS_TESTED = 10_000

Setting = tuple[int, ...]
"""A target's states, each as often as it is to be used. A number has none, and keeps its spread."""


@dataclass(frozen=True, eq=False)
class JointDesign:
    """What is set and what is recorded, with rows drawn under it."""

    settings: Mapping[int, Setting]
    recorded: NodeSet
    simulation: Simulation

    @property
    def targets(self) -> NodeSet:
        """The variables that are set."""
        return node_set(self.settings)


class JointDesigner:
    """Weighs whole experiments by the wrong, open and missing edges that they should put right."""

    def __init__(
        self,
        found: Discovery,
        table: Table,
        costs: Costs,
        model: Preposterior,
        pairs: UncertainPairs,
        tests: Sequence[EdgeTest],
        unchecked: NodeSet,
    ) -> None:
        self._table, self._unchecked = table, unchecked
        self._costs, self._model, self._wrong, self._tests = costs, model, pairs.wrong, tests
        self._levels = {n: _levels(table, costs, n) for n in members(costs.settable)}
        self._distances = np.array([test.distance(test.cause) for test in tests])
        self._ends = np.zeros((len(tests), len(pairs.pairs)))
        for ends, test in zip(self._ends, tests, strict=True):
            yes = test.answers.mean()
            ends[test.bears_on] = np.array([1 - yes, yes]) @ test.ends
        penalties = _penalties(table, model.dag)
        self._past = penalties + model.information_so_far()
        prior = _weak_parents(found, model.dag) * np.sqrt(penalties / self._past)
        odds = prior * _bayes_factors(table, model.dag, prior)
        self._unseen = odds / (1 + odds)
        self.expected_wrong = float(self._unseen.sum() + self._wrong.sum())
        self.expected_wrong += _CONFOUNDED * unchecked.bit_count()
        for (a, b), shares in zip(pairs.pairs, pairs.shares, strict=True):
            cause, effect = (a, b) if shares[FORWARD] >= shares[BACKWARD] else (b, a)
            self._unseen[effect, cause] += min(shares[ABSENT], 1 - shares[ABSENT])
        self._decay = 0.5 + _HINTED * np.minimum(self._unseen, 1)
        self._start = JointDesign({}, costs.measurable, model.simulation())

    def best(self, rows: int, budget: float, most_targets: int) -> JointDesign | None:
        """The design that puts most right for its cost, with these rows or what the budget buys.

        While a knob is unchecked, it sets one, and nothing else that makes a run dearer.
        """
        costs = self._costs

        def utility(design: JointDesign) -> tuple[float, bool, float]:
            targets = design.targets
            left = self.affordable(targets, design.recorded, budget)
            paid = max(min(rows, left), 0)
            price = costs.weighted(targets, design.recorded)
            price += costs.weights[0] * paid * costs.of_run(targets)
            rate = costs.utility(self.gain(design, paid), price)
            knobs = targets & self._unchecked
            checks = bool(knobs) and costs.of_run(knobs) == costs.of_run(targets)
            return min(left - min(rows, FEWEST_RUNS), 0), checks, float(f"{rate:.9g}")

        singles = [self._with(self._start, n, next(self._settings(n))) for n in self._levels]
        singles = sorted(singles, key=utility, reverse=True)[:_MOST_TARGETS]
        if not singles:
            return None
        design, order = singles[0], [next(iter(one.settings)) for one in singles]
        priced = [node for node in members(costs.measurable) if costs.measure[node]]
        for _ in range(_SWEEPS):
            for node in order:
                options = (self._with(design, node, own) for own in (None, *self._settings(node)))
                allowed = (one for one in options if 0 < len(one.settings) <= most_targets)
                design = max((design, *allowed), key=utility)
            for node in priced:
                other = replace(design, recorded=design.recorded ^ 1 << node)
                design = max(design, other, key=utility)
        return None if utility(design)[0] or not self.gain(design, rows) else design

    def gain(self, design: JointDesign, rows: float) -> float:
        """The number of pairs that it should put right."""
        held, targets = design.recorded | design.targets, design.targets
        power = -np.expm1(-rows * self._distances) * [self._asks(design, t) for t in self._tests]
        decided = self._wrong @ (1 - (1 - power[:, None] * self._ends).prod(axis=0))
        families = [own | 1 << node for node, own in enumerate(self._model.dag)]
        effects = [not (own & ~held or targets >> node & 1) for node, own in enumerate(families)]
        causes = [held >> node & 1 for node in range(len(families))]
        added = rows * design.simulation.information * np.outer(effects, causes)
        shown = 1 - (1 + added / self._past) ** -self._decay
        checked = (self._unchecked & targets).bit_count() * -math.expm1(-rows / BLOCK)
        return float(decided + (self._unseen * shown).sum() + _CONFOUNDED * checked)

    def affordable(self, targets: NodeSet, recorded: NodeSet, budget: float) -> float:
        """The runs that a budget pays for. It is negative if even setting up is too dear."""
        left = budget * (1 + 1e-12) - self._costs.of(targets, recorded)
        each = self._costs.of_run(targets)
        return left / each if each else math.inf if left >= 0 else left

    def cost(self, design: JointDesign, rows: int) -> float:
        """Its bill."""
        return self._costs.of(design.targets, design.recorded, rows)

    def examined(self, design: JointDesign) -> list[EdgeTest]:
        """The tests of a direction that it makes."""
        return [test for test in self._tests if self._asks(design, test)]

    def levels(self, design: JointDesign) -> dict[str, list[Level]]:
        """The levels of each target with states, each as often as it is to be used. A knob's first
        runs span its range."""
        costs, chosen = self._costs, dict[str, list[Level]]()
        for node, own in design.settings.items():
            chosen[name := costs.variables[node]] = [self._levels[node][code] for code in own]
            if self._unchecked >> node & 1 and (name in costs.ranges or not own):
                factor = design_factor(name, costs, self._table)
                chosen[name] = [factor.levels[place] for place in factor.main_levels]
        return chosen

    def _asks(self, design: JointDesign, test: EdgeTest) -> bool:
        is_one_way = test.cause in design.settings and test.effect not in design.settings
        return is_one_way and all(
            n in design.settings for n in members(test.needs & ~design.recorded)
        )

    def _settings(self, node: int) -> Iterator[Setting]:
        """All states evenly, then each favoured, then each left out."""
        yield (even := tuple(self._levels[node]))
        for code in even if 1 < len(even) <= _MOST_FAVOURED else ():
            yield even + (code,) * (_FAVOUR * len(even))
            if len(even) > 2:
                yield tuple(other for other in even if other != code)

    def _with(self, design: JointDesign, node: int, setting: Setting | None) -> JointDesign:
        if design.settings.get(node) == setting:
            return design
        settings = {n: own for n, own in design.settings.items() if n != node}
        settings |= {} if setting is None else {node: setting}
        simulation = self._model.simulation(design.simulation, node, settings)
        return JointDesign(settings, design.recorded, simulation)


def _levels(table: Table, costs: Costs, node: int) -> dict[int, Level]:
    """By code, the states that the rows show and that the variable may be set to."""
    column = table.columns[node]
    if not (states := getattr(column, "states", ())):
        return {}
    factor = design_factor(column.name, costs, table)
    return {
        code: (as_number(state) or 0.0) if factor.is_numeric else state
        for code, state in enumerate(states)
        if factor.allows(state)
    }


def _penalties(table: Table, dag: Relation) -> Floats:
    """[effect, cause]: about the nats that the arrow costs a score."""
    sizes = [len(getattr(column, "states", "")) for column in table.columns]
    cells = [min(math.prod(sizes[n] or 1 for n in members(own)), len(table)) for own in dag]
    free = np.maximum(np.array(sizes) - 1, 1)
    return np.asarray(4 + np.outer(cells * free, free) / 2)


def _weak_parents(found: Discovery, dag: Relation) -> Floats:
    """[effect, cause]: the prior chance of an arrow that the DAG lacks."""
    size, children = len(dag), reverse(dag)
    adjacent = [own | other for own, other in zip(dag, children, strict=True)]
    chances = np.zeros((size, size))
    for effect, row in enumerate(chances):
        possible = found.constraints.allowed[effect] if found.constraints else (1 << size) - 1
        possible &= ~adjacent[effect] & ~reach(1 << effect, children)
        near = step(adjacent[effect], adjacent)
        for nodes, weight in zip((-1, step(near, adjacent), near), _NEARNESS[::-1], strict=True):
            row[list(members(nodes & possible))] = weight
    density = sum(own.bit_count() for own in dag) / size
    return np.asarray(_UNSEEN * density * chances / np.maximum(chances.sum(axis=1), 3)[:, None])


def _bayes_factors(table: Table, dag: Relation, prior: Floats) -> Floats:
    """[effect, cause]: what a test says of the likeliest such arrows, though no score draws them.

    A weak arrow's p-value is taken to have a beta law (Sellke, Bayarri and Berger 2001).
    """
    factors = np.ones(prior.shape)
    table = sampled(table, _MOST_ROWS_TESTED) if len(table) > _MOST_ROWS_TESTED else table
    for effect, row in enumerate(prior):
        causes = [n for n in np.argsort(-row, kind="stable")[:_MOST_TESTED].tolist() if row[n]]
        rows = ~table.rows_where_cut(table.names[effect])
        if causes and rows.any():
            nodes = [effect, *causes, *members(dag[effect])]
            test = make_test(Table.of([table.columns[node].take(rows) for node in nodes]))
            given = range(len(causes) + 1, len(nodes))
            questions = np.array([(0, at + 1, *given) for at in range(len(causes))])
            log_p = np.maximum(test.findings(questions).log_p, -30)
            factors[effect, causes] = np.nan_to_num(_BETA * np.exp((_BETA - 1) * log_p), nan=1)
    return factors
