"""Learning a PAG: FCI (Spirtes, Glymour and Scheines 2000), its quicker form RFCI (Colombo et al.
2012), and GFCI (Ogarrio, Spirtes and Ramsey 2016), which starts from a DAG that a score found."""

from collections.abc import Sequence
from itertools import combinations

from docause.base.threads import Progress, silent
from docause.discovery.constraint_based.colliders import ColliderRule, Votes
from docause.discovery.constraint_based.directions import find_directions
from docause.discovery.constraint_based.edge_confidence import EdgeEvidence, MarkEvidence
from docause.discovery.constraint_based.gfci import DagVotes, remove_spurious_edges
from docause.discovery.constraint_based.possible_dsep import (
    check_colliders,
    retest,
    search_possible_d_sep,
)
from docause.discovery.constraint_based.resuming import skeleton_of
from docause.discovery.constraint_based.skeleton import Skeleton
from docause.discovery.knowledge.order import OrderedPag
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.nodesets import Relation, members
from docause.graphs.pag import Pag
from docause.graphs.pag_rules import Orienter, unshielded_triples
from docause.graphs.pdag import Pdag
from docause.stats.protocols import IndependenceTest

_BY_TESTS_ALONE = 0.85
"""Caps the confidence: a weak edge that the tests miss turns marks far away, and leaves no sign."""


def learn_fci(
    test: IndependenceTest,
    known: Constraints | None = None,
    *,
    colliders: ColliderRule = "majority",
    depth: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """FCI (Spirtes, Glymour and Scheines 2000) with Zhang's (2008) rules.

    A forbidden arrow says "is no cause of", so a pair that is forbidden both ways may still share a
    hidden cause.
    """
    known = known or Constraints.free(len(test.names))
    skeleton = _skeleton(test, known, depth, progress)
    check_colliders(skeleton, depth)
    search_possible_d_sep(skeleton, depth)
    grounds = EdgeEvidence(skeleton, Votes(skeleton, colliders, depth), known)
    return grounds.discovery(_oriented(grounds).to_graph(test.names), _BY_TESTS_ALONE)


def learn_rfci(
    test: IndependenceTest,
    known: Constraints | None = None,
    *,
    colliders: ColliderRule = "majority",
    depth: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """RFCI (Colombo et al. 2012). Its marks are right, but it may keep an edge that FCI removes.

    In place of FCI's second search, it tests the edges that a collider or a discriminating path
    rests on, given the subsets of the set that separates the ends.
    """
    known = known or Constraints.free(len(test.names))
    skeleton = _skeleton(test, known, depth, progress)
    while True:
        check_colliders(skeleton, depth)
        grounds = EdgeEvidence(skeleton, Votes(skeleton, colliders, depth), known)
        pag = _oriented(grounds)
        paths = sorted({ground.nodes for ground in grounds.marks.values() if ground.rule == "path"})
        claims = [
            (pair, skeleton.separator(*path[:2]) or ())
            for path in paths
            for pair in combinations(path, 2)
        ]
        if not retest(skeleton, claims, depth):
            return grounds.discovery(pag.to_graph(test.names), _BY_TESTS_ALONE)


def learn_fci_from(
    parents: Relation,
    test: IndependenceTest,
    known: Constraints | None = None,
    *,
    plausible: Sequence[Relation] = (),
    depth: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """FCI from the DAG with these parents, after GFCI (Ogarrio, Spirtes and Ramsey 2016).

    Tests remove the edges that only a hidden cause calls for, and decide the triples that this
    opens. The DAG, which is the more reliable, decides all others.
    """
    known = known or Constraints.free(len(parents))
    drawn, required = Pdag.directed(parents).adjacent, known.required
    skeleton = Skeleton(test, drawn, [a | b for a, b in zip(drawn, required, strict=True)])
    votes = DagVotes(skeleton, parents, plausible)
    for a, _, c in unshielded_triples(drawn):
        skeleton.assume(a, c, members(parents[c if votes.ancestors[c] >> a & 1 else a]))
    remove_spurious_edges(skeleton, parents, required, depth, progress)
    grounds = EdgeEvidence(skeleton, votes, known)
    return grounds.discovery(_oriented(grounds).to_graph(test.names))


def _skeleton(
    test: IndependenceTest, known: Constraints, depth: int | None, progress: Progress
) -> Skeleton:
    """Any two variables may share a hidden cause, unless both were set."""
    size, randomised = len(test.names), known.randomised
    start = [(1 << size) - 1 & ~(randomised * (randomised >> node & 1)) for node in range(size)]
    return skeleton_of(test, start if randomised else None, known.required, depth, progress)


def _oriented(grounds: EdgeEvidence) -> Pag:
    """The marks from knowledge, then from experiments, then from colliders and Zhang's rules."""
    pag, marks = OrderedPag(grounds.skeleton.adjacent, grounds.known.order), grounds.marks
    for cause, effect in grounds.required_arrows():
        pag.add_arrow(cause, effect)
        marks[cause, effect] = marks[effect, cause] = MarkEvidence("required", 1.0)
    for cause in members(grounds.known.randomised):
        for effect in members(pag.adjacent[cause]):
            if pag.add_arrow(cause, effect):
                marks[cause, effect] = MarkEvidence("forbidden", 1.0, (effect, cause))
                marks[effect, cause] = marks[cause, effect]
    for cause, effect in grounds.forbidden_arrows(pag.adjacent):
        if pag.add_head(effect, cause):
            marks[cause, effect] = MarkEvidence("forbidden", 1.0, (cause, effect))
    for shown in find_directions(grounds.skeleton):
        x, y = shown.target, shown.other
        if pag.add_arrow(x, y) if shown.causes else pag.add_head(y, x):
            marks[x, y] = MarkEvidence.of_experiment(shown)
            if shown.causes:
                marks.setdefault((y, x), marks[x, y])
    orienter = Orienter(pag, grounds.votes.is_collider)
    orienter.add_colliders()
    orienter.apply_rules()
    for (node, other), (rule, nodes) in orienter.reasons.items():
        marks[node, other] = grounds.of_rule(rule, node, other, nodes)
    return pag
