"""Whether a triple is a collider, by a vote among the sets that separate its ends
(Ramsey, Zhang and Spirtes 2006; Colombo and Maathuis 2014)."""

import math
from typing import Literal

import numpy as np

from docause.base.errors import unknown_name
from docause.discovery.constraint_based.sepset_candidates import Pair, SepsetCandidates
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.graphs.nodesets import NodeSet, members
from docause.graphs.pag_rules import Triple, unshielded_triples

ColliderRule = Literal["majority", "conservative"]
COLLIDER_RULES: tuple[ColliderRule, ...] = ("majority", "conservative")

_VOTERS = 5
"""The sets of one size from one end that are asked."""
_BEYOND = 1
"""Sets far larger than one that separates the pair mostly show a lack of rows, so don't vote."""


_PRIOR_ODDS = 0.1
"""That an edge which has passed some tests is real."""
_WEAK = -20.0
"""The log p-value at which an edge counts as half weak."""


def belief(log_p: float, prior_odds: float) -> float:
    """A p-value as a chance, by the bound -e p ln p on the Bayes factor (Sellke et al. 2001)."""
    log_p = min(max(log_p, -700.0), -1.0)
    return 1 / (1 - math.exp(1 + log_p) * log_p / prior_odds)


class Votes:
    """The subsets of either end's neighbours that separate a pair, in a finished skeleton.

    By majority (Colombo and Maathuis 2014) the middle is a collider if fewer than half hold it.
    By the conservative rule (Ramsey, Zhang and Spirtes 2006) they must all agree.
    """

    def __init__(self, skeleton: Skeleton, rule: ColliderRule, depth: int | None) -> None:
        if rule not in COLLIDER_RULES:
            raise unknown_name("collider rule", rule, COLLIDER_RULES)
        self._skeleton, self._rule, self._depth = skeleton, rule, depth
        self._neighbours = skeleton.neighbours()
        self._sets: dict[Pair, set[NodeSet]] = {}
        self._tallies: dict[Triple, tuple[int, int]] = {}
        self.triples = list(unshielded_triples(skeleton.adjacent))
        """The unshielded ones, whose ends are asked about at once. Others are when first needed."""
        if self.triples:
            self._collect(sorted({(a, c) for a, _, c in self.triples}))

    def tally(self, a: int, middle: int, c: int) -> tuple[int, int]:
        """How many of the separating sets lack the middle, and how many hold it."""
        if c < a:
            a, c = c, a
        if (tally := self._tallies.get((a, middle, c))) is None:
            if (a, c) not in self._sets:
                self._collect([(a, c)])
            sets, bit = self._sets[a, c], 1 << middle
            containing = len([given for given in sets if given & bit])
            tally = self._tallies[a, middle, c] = len(sets) - containing, containing
        return tally

    def is_collider(self, a: int, middle: int, c: int) -> bool | None:
        """The verdict, or None if the vote is undecided."""
        lacking, containing = self.tally(a, middle, c)
        if lacking == containing or (self._rule == "conservative" and lacking and containing):
            return None
        return lacking > containing

    def support(self, a: int, middle: int, c: int) -> float:
        """The share of the vote for a collider, drawn a little towards a half."""
        lacking, containing = self.tally(a, middle, c)
        return (lacking + 0.05) / (lacking + containing + 0.1)

    def presence(self, a: int, b: int) -> float:
        """The chance that an edge is real, by its weakest test."""
        return belief(self._skeleton.log_p.item(a, b), _PRIOR_ODDS)

    def ground(self, a: int, middle: int, c: int) -> str:
        """Why the triple is a collider, in words."""
        lacking, containing = self.tally(a, middle, c)
        return f"{lacking} of the {lacking + containing} sets that separate them leave it out"

    def weak_edges(self, node: int, others: NodeSet) -> float:
        """How many of these edges are so weak that others like them were likely missed."""
        log_p = self._skeleton.log_p[node].item
        return sum(1 / (1 + (log_p(other) / _WEAK) ** 2) for other in members(others))

    def _collect(self, pairs: list[Pair]) -> None:
        """If a search found a set, no smaller one works, so those are not asked."""
        skeleton, (nodes, degrees) = self._skeleton, self._neighbours
        a, c = np.array(pairs).T
        found = skeleton.separators(a.tolist(), c.tolist())
        sets = {p: set() if own is None else {own} for p, own in zip(pairs, found, strict=True)}
        sizes = np.array([len(degrees) if own is None else own.bit_count() for own in found])
        searched = (sizes < len(degrees)) & (skeleton.log_p[a, c] > -np.inf)
        ends, twice = np.concatenate([a, c]), np.arange(2 * len(a)) % len(a)
        least, around = (np.maximum(sizes, 1) * searched)[twice], degrees[ends]
        most = np.minimum(sizes[twice] + _BEYOND, around).clip(max=self._depth)
        pools = SepsetCandidates.of(a[twice], c[twice], nodes, ends, around, around)
        for size in range(least.min(), most.max() + 1):
            if (asking := (least <= size) & (size <= most)).any():
                questions = pools.where(asking).advance(size, _VOTERS)
                voters = questions.compress(skeleton.test.findings(questions).independent, axis=0)
                for x, y, given in zip(
                    *voters.T[:2].tolist(), skeleton.given_in(voters), strict=True
                ):
                    sets[x, y].add(given)
        self._sets |= sets
