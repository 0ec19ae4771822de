"""Choosing experiments one after another, and what a way of choosing costs in the end."""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

from docause.design.orientation.chain_component import ChainComponent, Pair, Subcomponent, World
from docause.graphs.nodesets import NodeSet, members

Chooser = Callable[[Subcomponent], int | None]
"""A policy: the node to set next, or None if nothing more can be done."""

_ALWAYS_IN_FULL = 6
"""A part with this many nodes is searched in full, however narrow the search."""


class Totals(NamedTuple):
    """What a policy costs from some point on, and the edges that it leaves open."""

    expected: float = 0.0
    worst: float = 0.0
    never_oriented: frozenset[Pair] = frozenset()
    not_always_oriented: frozenset[Pair] = frozenset()


class Search:
    """The policy of least expected weighted cost, by recursion over the parts that outcomes leave.

    With a `width`, only that many promising experiments are tried on each larger part.
    """

    def __init__(self, board: ChainComponent, width: int | None = None) -> None:
        self.board, self.width = board, width
        self._best: dict[Subcomponent, tuple[float, int | None]] = {}
        self._sums: dict[NodeSet, float] = {}

    def choose(self, part: Subcomponent) -> int | None:
        """The best node to set."""
        return self._solved(part)[1]

    def burden(self, part: Subcomponent, node: int, bound: float = math.inf) -> float:
        """The expected weighted cost of finishing if `node` is set first, or at least `bound`."""
        total = self.board.burden(part, node)
        if total < bound and self.board.is_plain_clique(part):
            return total + 2 * self._prefixes(part.nodes ^ 1 << node) / part.nodes.bit_count()
        if total < bound:
            for chance, _, parts, _ in self.board.branches(part, node):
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
            self.board.spend(clique.bit_count())
            prices = {node: self.board.costs.prices(node) for node in members(clique)}
            last = {price: node for node, price in prices.items()}
            shorter = [self._prefixes(clique ^ 1 << last[price]) for price in prices.values()]
            self._sums[clique] = self._solved(Subcomponent(clique))[0] + sum(shorter) / len(shorter)
        return self._sums[clique]

    def _solved(self, part: Subcomponent) -> tuple[float, int | None]:
        if part not in self._best:
            least, choice = math.inf, None
            for node in self._candidates(part):
                if (total := self.burden(part, node, least)) < least:
                    least, choice = total, node
            self._best[part] = (0.0 if choice is None else least), choice
        return self._best[part]

    def _candidates(self, part: Subcomponent) -> list[int]:
        if self.width and part.nodes.bit_count() > _ALWAYS_IN_FULL:
            return self._undominated(part, self.board.promising(part))[: self.width]
        options = self._undominated(part, self.board.options(part))
        return sorted(options, key=lambda node: self.board.burden(part, node))

    def _undominated(self, part: Subcomponent, options: list[int]) -> list[int]:
        """Of two like nodes, one that is no dearer to set and no cheaper to measure is better."""
        self.board.spend(2 * len(options))
        costs, kept = self.board.costs, set()
        dearest: dict[Hashable, float] = {}
        for node in sorted(options, key=lambda n: (costs.intervene[n], -costs.measure[n], -n)):
            kind = self.board.likeness(part, node)
            if costs.measure[node] > dearest.get(kind, -1):
                dearest[kind] = costs.measure[node]
                kept.add(node)
        return [node for node in options if node in kept]


class Follower:
    """The exact totals of a policy, over every outcome."""

    def __init__(self, board: ChainComponent, choose: Chooser) -> None:
        self.board, self.choose = board, choose
        self._known: dict[Subcomponent, Totals] = {}

    def totals(self, part: Subcomponent) -> Totals:
        """The totals from `part` on."""
        if part not in self._known:
            node = self.choose(part)
            self._known[part] = _stuck(self.board, part) if node is None else self.first(part, node)
        return self._known[part]

    def first(self, part: Subcomponent, node: int) -> Totals:
        """The totals if `node` is set first and the policy takes over."""
        expected = worst = 0.0
        left_open = []
        for chance, _, parts, _ in self.board.branches(part, node):
            ends, dearest = list(map(self.totals, parts)), 0.0
            for end in ends:
                expected += chance * end.expected
                dearest += end.worst
            worst = max(worst, dearest)
            if self.board.blocked:
                left_open.append(ends)
        cost = self.board.cost(part, node)
        never = [frozenset().union(*(end.never_oriented for end in ends)) for ends in left_open]
        return Totals(
            cost + expected,
            cost + worst,
            frozenset.intersection(*never) if never else frozenset(),
            frozenset().union(*(end.not_always_oriented for ends in left_open for end in ends)),
        )


def play(board: ChainComponent, node: int, choose: Chooser, world: World) -> tuple[float, float]:
    """The weighted cost and the cost of finishing if `world` is true and `node` is set first."""
    burden = cost = 0.0
    turns = [(board.start, node)]
    while turns:
        part, node = turns.pop()
        burden += board.burden(part, node)
        cost += board.cost(part, node)
        for left in board.after(part, node, world).parts:
            if (choice := choose(left)) is not None:
                turns.append((left, choice))
    return burden, cost


def _stuck(board: ChainComponent, part: Subcomponent) -> Totals:
    edges = frozenset(board.dead_ends(part))
    return Totals(0.0, 0.0, edges, edges)
