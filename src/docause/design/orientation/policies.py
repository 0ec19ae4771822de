"""Policies for choosing experiments: the optimal one by dynamic programming, and their cost."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

from docause.design.orientation.chain_component import ChainComponent, Dag, Pair, Subcomponent
from docause.graphs.nodesets import NodeSet, members

Policy = Callable[[Subcomponent], int | None]
"""A policy: the node to set next, or None if nothing more can be done."""

_ALWAYS_IN_FULL = 6
"""A part with this many nodes is searched in full, however narrow the search."""


class Totals(NamedTuple):
    """What a policy costs from some point on, and the edges that it leaves open."""

    expected: float = 0.0
    worst: float = 0.0
    never_oriented: frozenset[Pair] = frozenset()
    not_always_oriented: frozenset[Pair] = frozenset()


class PolicySearch:
    """The policy of least expected weighted cost, by recursion over the parts that outcomes leave.

    With a `width`, only that many promising experiments are tried on each larger part.
    """

    def __init__(self, component: ChainComponent, width: int | None = None) -> None:
        self.component, self.width = component, width
        self._best: dict[Subcomponent, tuple[float, int | None]] = {}
        self._sums: dict[NodeSet, float] = {}

    def choose(self, part: Subcomponent) -> int | None:
        """The best node to set."""
        return self._solved(part)[1]

    def weighted_cost(self, part: Subcomponent, node: int, bound: float = math.inf) -> float:
        """The expected weighted cost of finishing if `node` is set first, or at least `bound`."""
        total = self.component.weighted_cost(part, node)
        if total < bound and self.component.is_plain_clique(part):
            return total + 2 * self._prefixes(part.nodes ^ 1 << node) / part.nodes.bit_count()
        if total < bound:
            for chance, _, parts, _ in self.component.branches(part, node):
                for left in parts:
                    total += chance * self._solved(left)[0]
                if total >= bound:
                    break
        return total

    def _prefixes(self, clique: NodeSet) -> float:
        """The expected sum of the costs of finishing each prefix of a clique in a random order.

        What comes before a target is such a prefix, and so by symmetry is what comes after. This
        takes 2^n steps where going through the outcomes takes 3^n.
        """
        if not clique & clique - 1:
            return 0.0
        if clique not in self._sums:
            self.component.spend(clique.bit_count())
            prices = {node: self.component.costs.prices(node) for node in members(clique)}
            last = {price: node for node, price in prices.items()}
            shorter = [self._prefixes(clique ^ 1 << last[price]) for price in prices.values()]
            self._sums[clique] = self._solved(Subcomponent(clique))[0] + sum(shorter) / len(shorter)
        return self._sums[clique]

    def _solved(self, part: Subcomponent) -> tuple[float, int | None]:
        if part not in self._best:
            least, choice = math.inf, None
            for node in self._candidates(part):
                if (total := self.weighted_cost(part, node, least)) < least:
                    least, choice = total, node
            self._best[part] = (0.0 if choice is None else least), choice
        return self._best[part]

    def _candidates(self, part: Subcomponent) -> list[int]:
        if self.width and part.nodes.bit_count() > _ALWAYS_IN_FULL:
            return self._undominated(part, self.component.promising(part))[: self.width]
        options = self._undominated(part, self.component.options(part))
        return sorted(options, key=lambda node: self.component.weighted_cost(part, node))

    def _undominated(self, part: Subcomponent, options: list[int]) -> list[int]:
        """Of two like nodes, one that is no dearer to set and no cheaper to measure is better."""
        self.component.spend(2 * len(options))
        costs, kept = self.component.costs, set()
        dearest: dict[Hashable, float] = {}
        for node in sorted(options, key=lambda n: (costs.intervene[n], -costs.measure[n], -n)):
            kind = self.component.likeness(part, node)
            if costs.measure[node] > dearest.get(kind, -1):
                dearest[kind] = costs.measure[node]
                kept.add(node)
        return [node for node in options if node in kept]


class PolicyEvaluator:
    """The exact totals of a policy, over every outcome."""

    def __init__(self, component: ChainComponent, choose: Policy) -> None:
        self.component, self.choose = component, choose
        self._known: dict[Subcomponent, Totals] = {}

    def totals(self, part: Subcomponent) -> Totals:
        """The totals from `part` on."""
        if part not in self._known:
            node = self.choose(part)
            self._known[part] = (
                _stuck(self.component, part) if node is None else self.first(part, node)
            )
        return self._known[part]

    def first(self, part: Subcomponent, node: int) -> Totals:
        """The totals if `node` is set first and the policy takes over."""
        expected = worst = 0.0
        left_open = []
        for chance, _, parts, _ in self.component.branches(part, node):
            ends, dearest = list(map(self.totals, parts)), 0.0
            for end in ends:
                expected += chance * end.expected
                dearest += end.worst
            worst = max(worst, dearest)
            if self.component.blocked:
                left_open.append(ends)
        cost = self.component.cost(part, node)
        never = [frozenset().union(*(end.never_oriented for end in ends)) for ends in left_open]
        return Totals(
            cost + expected,
            cost + worst,
            frozenset.intersection(*never) if never else frozenset(),
            frozenset().union(*(end.not_always_oriented for ends in left_open for end in ends)),
        )


def rollout(component: ChainComponent, node: int, choose: Policy, dag: Dag) -> tuple[float, float]:
    """The weighted cost and the cost of finishing if `dag` is true and `node` is set first."""
    weighted_cost = cost = 0.0
    turns = [(component.start, node)]
    while turns:
        part, node = turns.pop()
        weighted_cost += component.weighted_cost(part, node)
        cost += component.cost(part, node)
        for left in component.after(part, node, dag).parts:
            if (choice := choose(left)) is not None:
                turns.append((left, choice))
    return weighted_cost, cost


def _stuck(component: ChainComponent, part: Subcomponent) -> Totals:
    edges = frozenset(component.dead_ends(part))
    return Totals(0.0, 0.0, edges, edges)
