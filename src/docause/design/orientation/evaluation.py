"""The worth of each experiment on a chain component: exact if the work allows, else by rollouts."""

import math
import random
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple, TypeVar

from docause.design.orientation import criteria
from docause.design.orientation.chain_component import (
    Branch,
    ChainComponent,
    Dag,
    OutOfWorkError,
    Subcomponent,
)
from docause.design.orientation.policies import (
    Policy,
    PolicyEvaluator,
    PolicySearch,
    Totals,
    rollout,
)
from docause.design.plan import rounded

EXACT_NODES = 12
"""A component of this size is given all the work that an exact search needs."""

_EXACT_WORK = 2_500_000
_MOST_NODES_FOLLOWED = 64  # following every outcome recurses for each experiment in a row
_MOST_DAGS = 96
_LEAST_DAGS = 8
_SHORTLIST = 12
_NARROW_WIDTHS = (3, 1)

Result = TypeVar("Result")


class Evaluation(NamedTuple):
    """For each node worth proposing, its outcomes and what it is worth."""

    branches: dict[int, list[Branch]]
    utilities: dict[int, float]
    """The one-step utility, which under `optimal` only breaks ties."""
    costs_to_go: dict[int, float]
    """Under `optimal`, the expected weighted cost of finishing if the node is set first."""
    totals: dict[int, Totals]
    """What finishing costs if the node is set first. Nodes for which it isn't known are absent."""
    sampled: bool = False
    """Whether the outcomes come from random DAGs."""
    simulated: bool = False
    """Whether the totals do."""
    narrowed: bool = False
    """Whether only promising experiments were tried."""


class CriterionEvaluator:
    """Each attempt on the component gets `work`, and a cheaper one follows if that runs out."""

    def __init__(
        self, component: ChainComponent, criterion: str, work: float, generator: random.Random
    ) -> None:
        self.component, self.criterion, self.generator = component, criterion, generator
        self.rule = criteria.ONE_STEP.get(criterion, criteria.expected)
        self.size = component.start.nodes.bit_count()
        self.work = work
        self.exact_work = _EXACT_WORK if self.size <= EXACT_NODES else work
        self.dags: list[Dag] = []

    def evaluation(self) -> Evaluation:
        """The component's experiments, judged as well as the work allows."""
        component = self.component
        options = component.promising(component.start)
        if not options:
            return Evaluation({}, {}, {}, {})
        followable = self.size <= _MOST_NODES_FOLLOWED
        found = self._attempt(self._listed, options, self.exact_work) if followable else None
        room = (
            int(self.work) // (32 * component.size(component.start))
            if component.needs_meek_rules
            else _SHORTLIST
        )
        evaluation = found or self._sampled(options[: min(max(room, 2), _SHORTLIST)])
        ranked = self._ranked(component.start, evaluation.utilities)
        if self.criterion != "optimal":
            best = ranked[0]
            if found and self.criterion != "random":
                followed = partial(self._followed, found)
                if exact := self._attempt(followed, best, self.exact_work):
                    return exact
            return self._simulated(evaluation, [best])
        for width in (None, *_NARROW_WIDTHS) if found else ():
            searched = partial(self._searched, evaluation, ranked[: width and 2 * width + 2])
            if exact := self._attempt(searched, width, self.exact_work):
                return exact
        return self._simulated(evaluation, ranked[: 4 if self.size > _MOST_NODES_FOLLOWED else 6])

    def _attempt(
        self, job: Callable[[Result], Evaluation], given: Result, work: float
    ) -> Evaluation | None:
        self.component.allowance = work
        try:
            return job(given)
        except OutOfWorkError:
            return None
        finally:
            self.component.allowance = math.inf

    def _for_each(self, nodes: Sequence[int], job: Callable[[int], Result]) -> dict[int, Result]:
        """`job` for each node, done once for nodes that mirror each other."""
        component = self.component
        leaders: dict[Hashable, int] = {}
        done: dict[int, Result] = {}
        for node in nodes:
            kind = component.likeness(component.start, node), component.costs.prices(node)
            leader = leaders.setdefault(kind, node)
            done[node] = job(node) if leader == node else done[leader]
        return done

    def _utility(self, part: Subcomponent, node: int, branches: list[Branch]) -> float:
        return rounded(criteria.utility(self.component, part, node, branches, self.rule))

    def _listed(self, options: Sequence[int]) -> Evaluation:
        start = self.component.start
        branches = self._for_each(options, lambda node: list(self.component.branches(start, node)))
        utilities = self._for_each(options, lambda n: self._utility(start, n, branches[n]))
        return Evaluation(branches, utilities, {}, {})

    def _sampled(self, options: Sequence[int]) -> Evaluation:
        component, start = self.component, self.component.start
        seen: dict[int, Counter[int]] = {node: Counter() for node in options}
        examples: dict[tuple[int, int], Branch] = {}
        drawn, spent = 0, component.spent
        while drawn < _LEAST_DAGS or (drawn < _MOST_DAGS and component.spent < spent + self.work):
            dag = self._dag(drawn)
            drawn += 1
            for node in options:
                parents = dag[node] & component.measured(start, node)
                seen[node][parents] += 1
                if (node, parents) not in examples:
                    examples[node, parents] = component.after(start, node, dag)
        branches = {
            node: [
                examples[node, key]._replace(chance=times / drawn) for key, times in keys.items()
            ]
            for node, keys in seen.items()
        }
        utilities = {node: self._utility(start, node, branches[node]) for node in options}
        return Evaluation(branches, utilities, {}, {}, sampled=True, narrowed=True)

    def _dag(self, place: int) -> Dag:
        while len(self.dags) <= place:
            self.dags.append(self.component.draw(self.generator))
        return self.dags[place]

    def _greedy(self, part: Subcomponent) -> int | None:
        utilities = {
            node: self._utility(part, node, list(self.component.branches(part, node)))
            for node in self.component.options(part)
        }
        return next(iter(self._ranked(part, utilities)), None)

    def _ranked(self, part: Subcomponent, worth: dict[int, float]) -> list[int]:
        return sorted(worth, key=lambda n: criteria.precedence(self.component, part, n, worth[n]))

    def _followed(self, evaluation: Evaluation, node: int) -> Evaluation:
        totals = PolicyEvaluator(self.component, self._greedy).first(self.component.start, node)
        return evaluation._replace(totals={node: totals})

    def _searched(
        self, evaluation: Evaluation, nodes: Sequence[int], width: int | None
    ) -> Evaluation:
        search, start = PolicySearch(self.component, width), self.component.start
        evaluator = PolicyEvaluator(self.component, search.choose)
        return evaluation._replace(
            costs_to_go=self._for_each(nodes, partial(search.weighted_cost, start)),
            totals=self._for_each(nodes, partial(evaluator.first, start)),
            narrowed=width is not None,
        )

    def _quick_policy(self) -> Policy:
        if self.criterion == "random":
            return lambda part: self.generator.choice(self.component.options(part) or [None])
        return cache(lambda part: next(iter(self.component.promising(part)), None))

    def _simulated(self, evaluation: Evaluation, nodes: Sequence[int]) -> Evaluation:
        """Rollouts from each node with a quick policy, on the same DAGs so that luck cancels."""
        component, choose = self.component, self._quick_policy()
        rollouts: list[list[tuple[float, float]]] = []
        component.allowance = 2 * self.work
        with suppress(OutOfWorkError):
            while len(rollouts) < min(_MOST_DAGS, self.size**2):
                dag = self._dag(len(rollouts))
                rollouts.append([rollout(component, node, choose, dag) for node in nodes])
        component.allowance = math.inf
        costs_to_go, totals, risky = {}, {}, frozenset(component.dead_ends(component.start))
        for node, results in zip(nodes, zip(*rollouts, strict=True), strict=False):
            weighted, costs = zip(*results, strict=True)
            costs_to_go[node] = fmean(weighted)
            totals[node] = Totals(fmean(costs), max(costs), frozenset(), risky)
        if self.criterion != "optimal":
            return evaluation._replace(totals=totals, simulated=True)
        return evaluation._replace(
            costs_to_go=costs_to_go, totals=totals, simulated=True, narrowed=True
        )
