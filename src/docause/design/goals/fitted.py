"""A goal with its factors and its fitted surfaces, and the search for its best setting."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from docause.base.arrays import Floats
from docause.base.errors import InputError, unknown_name
from docause.base.experiment import Level
from docause.base.names import in_order
from docause.design.costs import Costs, SettingRange
from docause.design.goals.goal import Goal
from docause.design.goals.polynomials import Settings
from docause.design.goals.surface import SurfacePosterior, SurfaceRows
from docause.design.levels import BLOCK, DesignFactor, design_factor, level_text
from docause.design.problem import known_settable
from docause.discovery.confidence.support import FULL_TRUST
from docause.discovery.result import Discovery
from docause.graphs.nodesets import members, reach, reverse
from docause.identification.query import Mention
from docause.stats.intervals import critical_value
from docause.tables.table import Continuous, Table

_DRAWS = 200
_STARTS = 1000
_SWEEPS = 3
_CLIMBS = 2
_PENALTY = 1e3
"""What it costs to pass a limit by one standard deviation of a run, in those of the outcome."""


def goal_factors(goal: Goal, found: Discovery, costs: Costs) -> list[DesignFactor]:
    """What a goal sets, in order of name. To find drivers, that is all that can be set."""
    table, outcome = found.table, goal.outcome.variable
    for name in goal.variables:
        if name not in costs.variables:
            raise unknown_name("variable", name, costs.variables)
    settable = {costs.variables[node] for node in members(costs.settable)} - {outcome}
    held = {
        m.variable: SettingRange(levels=(m.value,)) for m in goal.factors if m.value is not None
    }
    names = {one.variable for one in goal.factors}
    if not goal.sign:
        names = settable & known_settable(found, costs)
        if not names and outcome in found.graph.nodes:
            edges = (edge for edge in found.graph.edges if edge[:2] != (outcome, "->"))
            names = settable & {n for a, _, b in edges if outcome in (a, b) for n in (a, b)}
        if not names:
            raise goal.no_cause
    costs = replace(costs, ranges={**costs.ranges, **held})
    factors = [design_factor(name, costs, table) for name in in_order(names)]
    fixed = [one.name for one in factors if len(one.levels) == 1 and one.name not in costs.ranges]
    if fixed:
        raise InputError(
            f"{fixed[0]} has one value in all rows; to have it varied, give it low and high, or "
            "levels, in the costs"
        )
    if all(len(one.levels) == 1 for one in factors):
        raise InputError("every factor has just one level, so there is nothing to choose")
    return factors


class FittedGoal:
    """What the rows so far say of a goal."""

    def __init__(
        self,
        goal: Goal,
        found: Discovery,
        costs: Costs,
        seed: int = 0,
        *,
        trusting: bool = False,
        causes: Sequence[str] = (),
    ) -> None:
        self.goal, self.factors = goal, goal_factors(goal, found, costs)
        names = [one.name for one in self.factors]
        for one in self.factors:
            if one.name in goal.prices and not one.is_numeric:
                raise InputError(f"{one.name} has states, so it can't have a price for each unit")
        table = found.table
        if table is None:
            table = Table.of([Continuous(name, np.zeros(0)) for name in costs.variables])
        later, earlier = known_order(found, names)
        beside = (own.cut for own in table.regimes if not set(names).isdisjoint(own.cut))
        others = {name for cut in beside for name in cut if name in table}
        others -= {*names, *later, *goal.variables}
        self.rows = SurfaceRows(
            table,
            self.factors,
            [design_factor(name, replace(costs, ranges={}), table) for name in in_order(others)],
            earlier - set(goal.variables),
            found.blocks,
        )
        self.basis, self.generator = self.rows.basis, np.random.default_rng([seed, len(table)])
        self.surface = self.rows.posterior(goal.outcome, trusting=trusting, causes=causes)
        self.limited = [
            self.rows.posterior(Mention(limit.variable), trusting=trusting) for limit in goal.limits
        ]
        self.never_set = self.rows.never_set(len(names))
        self.runs = int(self.rows.is_run.sum())

    @property
    def _surfaces(self) -> list[SurfacePosterior]:
        return [self.surface, *self.limited]

    @cached_property
    def best(self) -> Settings:
        """[1, factor]: the setting whose posterior mean, less its standard deviation, is best.

        The best mean alone would often lie where it is least known, at the end of a slope that
        the rows never followed.
        """
        starts = np.vstack([self.usual, self.rivals])
        starts = starts[np.argsort(-self._assured(starts), kind="stable")[:_CLIMBS]]
        settings = np.vstack([self.usual, starts])
        for j in list(range(len(self.factors))) * _SWEEPS:
            tried = self._at_each_level(settings, j)
            settings[:, j] = np.array([self._assured(own).argmax() for own in tried])
        return settings[[int(self._assured(settings).argmax())]]

    @cached_property
    def rivals(self) -> Settings:
        """The best setting of each draw from the posterior, as in Thompson sampling."""
        starts = self.random_settings(_STARTS)
        scores = self._score(self._draws @ self.basis.at(starts).T, starts)
        return self._maximisers(self._draws, starts[scores.argmax(axis=1)])

    @cached_property
    def losses(self) -> Floats:
        """In each draw, how much better its own best setting is than `best`."""
        gaps = ((self.basis.at(self.rivals) - self.basis.at(self.best)) * self._draws[0]).sum(
            axis=1
        )
        gaps += self.paid(self.rivals) - self.paid(self.best)
        return np.asarray(np.maximum(self.goal.sign * gaps, 0))

    @cached_property
    def usual(self) -> Settings:
        """[1, factor]: the levels at which the log mostly stands."""
        places = [0] * len(self.basis.factors)
        for j, one in enumerate(self.factors):
            cells = self.rows.cells[j][~self.rows.cut[j]]
            if one.is_numeric:
                middle = np.median(cells) if len(cells) else one.points.mean()
                places[j] = int(np.abs(one.points - middle).argmin())
            elif len(cells):
                places[j] = int(np.bincount(cells.astype(np.intp)).argmax())
        return np.array([places])

    def critical(self, confidence: float) -> float:
        """Student's t. Away from the log, the prior variances rest on the few runs."""
        rows = min(len(self.rows.is_run), max(self.runs, BLOCK))
        return critical_value(confidence, max(rows // 2, 1))

    def random_settings(self, count: int, *, main: bool = False) -> Settings:
        """Settings in which each factor's levels, or its `main` ones, are equally common."""
        settings = np.zeros((count, len(self.basis.factors)), np.intp)
        for j, one in enumerate(self.factors):
            places = one.main_levels if main else range(len(one.levels))
            rounds = np.resize(self.generator.permutation(np.array(places)), count)
            settings[:, j] = self.generator.permutation(rounds)
        return settings

    def levels(self, settings: Settings) -> dict[str, list[Level]]:
        """Each factor's level in each setting."""
        return {
            one.name: [one.levels[place] for place in settings[:, j].tolist()]
            for j, one in enumerate(self.factors)
        }

    def spelled(self, setting: Settings) -> dict[str, str]:
        """One setting as text."""
        return {name: level_text(own[0]) for name, own in self.levels(setting).items()}

    def paid(self, settings: Settings) -> Floats:
        """What the prices of the levels add to the outcome."""
        total, prices = np.zeros(settings.shape[:-1]), self.goal.prices
        for j, one in enumerate(self.factors):
            total += prices.get(one.name, 0) * one.points[settings[..., j]]
        return total

    @cached_property
    def _draws(self) -> Floats:
        """[surface, draw, term]."""
        return np.array([own.draws(_DRAWS, self.generator) for own in self._surfaces])

    def _score(self, means: Floats, settings: Settings) -> Floats:
        """How good settings are, given each surface's means there."""
        score = self.goal.sign * (means[0] + self.paid(settings))
        for limit, own, surface in zip(self.goal.limits, means[1:], self.limited, strict=True):
            over = (own - float(limit.value or "")) * (1 if "<" in limit.sign else -1)
            score = score - over.clip(0) * _PENALTY * math.sqrt(self.surface.noise / surface.noise)
        return np.asarray(score)

    def _assured(self, settings: Settings) -> Floats:
        terms = self.basis.at(settings)
        means = np.array([terms @ own.mean for own in self._surfaces])
        return self._score(means, settings) - self.surface.spread(terms)

    def _at_each_level(self, settings: Settings, j: int) -> Settings:
        """[setting, level, factor]: the settings with one factor moved."""
        count = len(self.basis.at_levels[j])
        tried = np.repeat(settings[:, None], count, axis=1)
        tried[..., j] = np.arange(count)
        return tried

    def _maximisers(self, coefficients: Floats, starts: Settings) -> Settings:
        """Coordinate ascent, for each draw from its own start."""
        settings, basis = starts.copy(), self.basis
        for j in list(range(len(self.factors))) * _SWEEPS:
            own = basis.at_levels[j][:, basis.degrees[:, j]]
            means = (coefficients * basis.at(settings, but=j)) @ own.T
            settings[:, j] = self._score(means, self._at_each_level(settings, j)).argmax(axis=1)
        return settings


def known_order(found: Discovery, factors: Sequence[str]) -> tuple[set[str], set[str]]:
    """The variables that surely come after some factor, and those that surely come after none.

    A learned graph's arrows count only if it is trusted. Otherwise just what is known does.
    """
    graph, support = found.graph, found.support
    own = graph.node_set(name for name in factors if name in graph.nodes)
    if support is not None and support.trust < FULL_TRUST:
        before = (1 << len(graph.nodes)) - 1 if own else 0
        for node in members(own):
            before &= reach(1 << node, support.known)
        after = reach(own, reverse(support.known))
        return set(graph.names(after)), set(graph.names(before))
    onward = [0] * len(graph.nodes)
    for a, mark, b in graph.edges:
        onward[graph.index[a]] |= (mark not in ("<->", "<?>")) << graph.index[b]
        onward[graph.index[b]] |= (mark in ("--", "o-o", "??")) << graph.index[a]
    after = (
        reach(own, graph.links.children) if support is None else reach(own, reverse(support.known))
    )
    return set(graph.names(after)), set(graph.nodes) - set(graph.names(reach(own, onward)))
