"""Judging every experiment on one board: exactly where the work allows, and else on random DAGs."""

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
    OutOfWorkError,
    Subcomponent,
    World,
)
from docause.design.orientation.policies import Chooser, Follower, Search, Totals, play
from docause.design.plan import rounded

EXACT_NODES = 12
"""A board of this size is given all the work that an exact search needs."""

_EXACT_WORK = 2_500_000
_MOST_NODES_FOLLOWED = 64  # following every outcome recurses for each experiment in a row
_MOST_WORLDS = 96
_LEAST_WORLDS = 8
_SHORTLIST = 12
_NARROW_WIDTHS = (3, 1)

Result = TypeVar("Result")


class Review(NamedTuple):
    """For each node worth proposing, its outcomes and what it is worth."""

    branches: dict[int, list[Branch]]
    utilities: dict[int, float]
    """The one-step utility, which under `optimal` only breaks ties."""
    burdens: dict[int, float]
    """Under `optimal`, the expected weighted cost of finishing if the node is set first."""
    totals: dict[int, Totals]
    """What finishing costs if the node is set first. Nodes for which it isn't known are absent."""
    sampled: bool = False
    """Whether the outcomes come from random DAGs."""
    simulated: bool = False
    """Whether the totals do."""
    narrowed: bool = False
    """Whether only promising experiments were tried."""


class Reviewer:
    """Reviews one board. Each attempt gets `work`, and a cheaper one follows if that runs out."""

    def __init__(
        self, board: ChainComponent, criterion: str, work: float, generator: random.Random
    ) -> None:
        self.board, self.criterion, self.generator = board, criterion, generator
        self.rule = criteria.ONE_STEP.get(criterion, criteria.expected)
        self.size = board.start.nodes.bit_count()
        self.work = work
        self.exact_work = _EXACT_WORK if self.size <= EXACT_NODES else work
        self.worlds: list[World] = []

    def review(self) -> Review:
        """The board's experiments, judged as well as the work allows."""
        board = self.board
        options = board.promising(board.start)
        if not options:
            return Review({}, {}, {}, {})
        followable = self.size <= _MOST_NODES_FOLLOWED
        found = self._attempt(self._listed, options, self.exact_work) if followable else None
        room = int(self.work) // (32 * board.size(board.start)) if board.tangled else _SHORTLIST
        review = found or self._sampled(options[: min(max(room, 2), _SHORTLIST)])
        ranked = self._ranked(board.start, review.utilities)
        if self.criterion != "optimal":
            best = ranked[0]
            if found and self.criterion != "random":
                followed = partial(self._followed, found)
                if exact := self._attempt(followed, best, self.exact_work):
                    return exact
            return self._simulated(review, [best])
        for width in (None, *_NARROW_WIDTHS) if found else ():
            searched = partial(self._searched, review, ranked[: width and 2 * width + 2])
            if exact := self._attempt(searched, width, self.exact_work):
                return exact
        return self._simulated(review, ranked[: 4 if self.size > _MOST_NODES_FOLLOWED else 6])

    def _attempt(
        self, job: Callable[[Result], Review], given: Result, work: float
    ) -> Review | None:
        self.board.allowance = work
        try:
            return job(given)
        except OutOfWorkError:
            return None
        finally:
            self.board.allowance = math.inf

    def _for_each(self, nodes: Sequence[int], job: Callable[[int], Result]) -> dict[int, Result]:
        """`job` for each node, done once for nodes that mirror each other."""
        board = self.board
        leaders: dict[Hashable, int] = {}
        done: dict[int, Result] = {}
        for node in nodes:
            kind = board.likeness(board.start, node), board.costs.prices(node)
            leader = leaders.setdefault(kind, node)
            done[node] = job(node) if leader == node else done[leader]
        return done

    def _utility(self, part: Subcomponent, node: int, branches: list[Branch]) -> float:
        return rounded(criteria.utility(self.board, part, node, branches, self.rule))

    def _listed(self, options: Sequence[int]) -> Review:
        start = self.board.start
        branches = self._for_each(options, lambda node: list(self.board.branches(start, node)))
        utilities = self._for_each(options, lambda n: self._utility(start, n, branches[n]))
        return Review(branches, utilities, {}, {})

    def _sampled(self, options: Sequence[int]) -> Review:
        board, start = self.board, self.board.start
        seen: dict[int, Counter[int]] = {node: Counter() for node in options}
        examples: dict[tuple[int, int], Branch] = {}
        drawn, spent = 0, board.spent
        while drawn < _LEAST_WORLDS or (drawn < _MOST_WORLDS and board.spent < spent + self.work):
            world = self._world(drawn)
            drawn += 1
            for node in options:
                parents = world[node] & board.measured(start, node)
                seen[node][parents] += 1
                if (node, parents) not in examples:
                    examples[node, parents] = board.after(start, node, world)
        branches = {
            node: [
                examples[node, key]._replace(chance=times / drawn) for key, times in keys.items()
            ]
            for node, keys in seen.items()
        }
        utilities = {node: self._utility(start, node, branches[node]) for node in options}
        return Review(branches, utilities, {}, {}, sampled=True, narrowed=True)

    def _world(self, place: int) -> World:
        while len(self.worlds) <= place:
            self.worlds.append(self.board.draw(self.generator))
        return self.worlds[place]

    def _greedy(self, part: Subcomponent) -> int | None:
        utilities = {
            node: self._utility(part, node, list(self.board.branches(part, node)))
            for node in self.board.options(part)
        }
        return next(iter(self._ranked(part, utilities)), None)

    def _ranked(self, part: Subcomponent, worth: dict[int, float]) -> list[int]:
        return sorted(worth, key=lambda n: criteria.precedence(self.board, part, n, worth[n]))

    def _followed(self, review: Review, node: int) -> Review:
        totals = Follower(self.board, self._greedy).first(self.board.start, node)
        return review._replace(totals={node: totals})

    def _searched(self, review: Review, nodes: Sequence[int], width: int | None) -> Review:
        search, start = Search(self.board, width), self.board.start
        follower = Follower(self.board, search.choose)
        return review._replace(
            burdens=self._for_each(nodes, partial(search.burden, start)),
            totals=self._for_each(nodes, partial(follower.first, start)),
            narrowed=width is not None,
        )

    def _quick_policy(self) -> Chooser:
        if self.criterion == "random":
            return lambda part: self.generator.choice(self.board.options(part) or [None])
        return cache(lambda part: next(iter(self.board.promising(part)), None))

    def _simulated(self, review: Review, nodes: Sequence[int]) -> Review:
        """Play each node to the end with a quick policy, on the same DAGs so that luck cancels."""
        board, choose = self.board, self._quick_policy()
        games: list[list[tuple[float, float]]] = []
        board.allowance = 2 * self.work
        with suppress(OutOfWorkError):
            while len(games) < min(_MOST_WORLDS, self.size**2):
                world = self._world(len(games))
                games.append([play(board, node, choose, world) for node in nodes])
        board.allowance = math.inf
        burdens, totals, risky = {}, {}, frozenset(board.dead_ends(board.start))
        for node, played in zip(nodes, zip(*games, strict=True), strict=False):
            weighted, costs = zip(*played, strict=True)
            burdens[node] = fmean(weighted)
            totals[node] = Totals(fmean(costs), max(costs), frozenset(), risky)
        if self.criterion != "optimal":
            return review._replace(totals=totals, simulated=True)
        return review._replace(burdens=burdens, totals=totals, simulated=True, narrowed=True)
