"""Experiments that decide the open links of a model with hidden causes.

The tests are those of `graphs.checks`, after Kocaoglu, Shanmugam and Bareinboim (2017).
Single targets come first. A set of targets is proposed only once no single one can tell anything
more: it is the possible parents of a link's ends, less those that the check can do without.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from docause.design.costs import Costs
from docause.graphs.checks import Check, Checker, Trial
from docause.graphs.nodesets import NodeSet, members
from docause.graphs.partial import Link, Partial

_EITHER_WAY = 0.5
"""The worth of a check that decides its links only if it shows independence."""


class Use(NamedTuple):
    """What an experiment is good for: a check, and its worth for each link."""

    check: Check
    worth: float


class LinkDesign(NamedTuple):
    """An experiment, as sets of nodes."""

    targets: NodeSet
    measured: NodeSet
    uses: tuple[Use, ...]

    def gain(self, covered: frozenset[Link] = frozenset()) -> float:
        """The links that it should decide, besides these."""
        best = {
            link: use.worth for use in sorted(self.uses, key=_worth) for link in use.check.links
        }
        return math.fsum(worth for link, worth in best.items() if link not in covered)


@dataclass
class DesignSearch:
    """Finds designs for the pairs within `scope`, given the trials that are `done`."""

    state: Partial
    costs: Costs
    done: Sequence[Trial]
    is_spent: Callable[[Check], bool]
    """Whether a check on trials that are done has told all that it is going to."""
    scope: NodeSet = -1
    most_targets: float = math.inf
    is_lopsided: Callable[[Check], bool] = lambda _: False
    """Whether a comparison wants rows on its other side, and not from the new experiment."""
    pairs: list[tuple[int, int]] = field(init=False)

    def __post_init__(self) -> None:
        self._checker = Checker(self.state)
        self._near, self._tried = cache(self._checker.near), cache(self._tried_links)
        self.pairs = [
            p for p in self.state.open_pairs() if self.scope >> p[0] & self.scope >> p[1] & 1
        ]

    def designs(self) -> list[LinkDesign]:
        """Each single target that can tell something or, if there is none, sets of targets."""
        singles = (self._design(1 << node, []) for node in members(self.costs.settable))
        if found := [design for design in singles if design.uses]:
            return found
        halves: dict[NodeSet, list[Use]] = {}
        for link in (link for pair in self.pairs for link in self.state.open_links(*pair)):
            recipe = self._recipe(link)
            for targets, check in recipe:
                halves.setdefault(targets, []).append(Use(check, 1 / len(recipe)))
        return [self._design(targets, halves[targets]) for targets in sorted(halves)]

    def is_observable(self, a: int, b: int) -> bool:
        """Whether enough observed rows would decide a link of this pair."""
        return any(len(check.links) == 1 for check in self._checker.within(Trial(), a, b))

    def _design(self, targets: NodeSet, uses: list[Use]) -> LinkDesign:
        """The experiment that records what the cheapest check of each link needs."""
        uses = uses + list(self._responses(targets))
        for a, b in (pair for pair in self.pairs if self._near(*pair) & targets):
            for check in self._new_checks(a, b, [targets]):
                several = len(check.links)
                uses.append(Use(check, 1.0 if several == 1 else _EITHER_WAY / several))
        measured, kept, covered = 0, list[Use](), set[tuple[object, ...]]()
        for use in sorted(uses, key=lambda use: self._price(targets, use.check)):
            if (purpose := (use.check.links, use.worth)) not in covered:
                covered.add(purpose)
                kept.append(use)
                measured |= use.check.variables
        return LinkDesign(targets, measured & ~targets, tuple(kept))

    def _responses(self, targets: NodeSet) -> Iterator[Use]:
        """Whatever a neighbour does, it rules out one of the two arrows or shows a cause."""
        if targets.bit_count() > 1:
            return
        state, x = self.state, targets.bit_length() - 1
        unknown = state.possible.children[x] & ~state.below(x) & self.costs.measurable
        for y in members(unknown & self.scope if self.scope & targets else 0):
            if not any(map(self.is_spent, self._checker.responses(x, y, self.done))):
                yield Use(Check(self._fresh(targets), None, x, y, 0, (Link(x, y),)), 0.99)

    def _new_checks(self, a: int, b: int, fresh: Sequence[NodeSet]) -> Iterator[Check]:
        """The checks that need all of these experiments, and that would tell something new."""
        trials, tried = [self._fresh(targets) for targets in fresh], self._tried(a, b)
        for check in self._checker.checks(a, b, [*trials, *self.done], involving=trials):
            idle = check.baseline is None and not check.trial.cut & (1 << a | 1 << b)
            if check.baseline is not None and not check.given >> check.a & 1:
                continue  # with a randomised target, the check within the experiment is better
            new = not any(set(old) <= set(check.links) for old in tried[idle])
            if new and not self.is_lopsided(check):
                yield check

    def _tried_links(self, a: int, b: int) -> tuple[list[tuple[Link, ...]], ...]:
        """The links of the checks that are spent, and then with those that observation allows."""
        spent = [c.links for c in self._checker.checks(a, b, self.done) if self.is_spent(c)]
        return spent, spent + [check.links for check in self._checker.within(Trial(), a, b)]

    def _recipe(self, link: Link) -> list[tuple[NodeSet, Check]]:
        """The cheapest one or two experiments found that decide a link whatever they show."""
        parents, pair = self.state.possible.parents, 1 << link.a | 1 << link.b
        above = parents[link.b] | (parents[link.a] if link.hidden else 0)
        others = above & ~pair & self.costs.settable
        best = self._cheapest(link, others)
        for node in sorted(members(others), key=lambda node: -self.costs.intervene[node]):
            fewer = self._cheapest(link, others & ~(1 << node))
            if fewer[0] <= best[0]:
                best, others = fewer, others & ~(1 << node)
        earlier = [self._cheapest(link, t.cut & ~pair) for t in self.done if t.cut & above]
        price, recipe = min([*earlier, best], key=lambda found: (found[0], len(found[1])))
        return recipe if price < math.inf else []

    def _cheapest(self, link: Link, others: NodeSet) -> tuple[float, list[tuple[NodeSet, Check]]]:
        """With `others` set, and perhaps one end: in one experiment, or one with it and without."""
        ends = [1 << end for end in link[: 2 if link.hidden else 1]]
        ways = [[others], *([others | end] for end in ends), *([others, others | e] for e in ends)]
        found: list[tuple[float, list[tuple[NodeSet, Check]]]] = [(math.inf, [])]
        for way in ways:
            if way[0] and not way[-1] & ~self.costs.settable:
                for check in self._new_checks(min(link[:2]), max(link[:2]), way):
                    if check.links == (link,) and way[-1].bit_count() <= self.most_targets:
                        price = sum(self._price(targets, check) for targets in way)
                        found.append((price, [(targets, check) for targets in way]))
        return min(found, key=lambda one: one[0])

    def _fresh(self, targets: NodeSet) -> Trial:
        return Trial(targets, self.costs.measurable | targets)

    def _price(self, targets: NodeSet, check: Check) -> float:
        return self.costs.weighted(targets, check.variables)


def _worth(use: Use) -> float:
    return use.worth
