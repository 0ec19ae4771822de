"""Stable PC (Spirtes and Glymour 1991; Colombo and Maathuis 2014): no hidden common causes.

With few rows the tests contradict each other. The arrows are therefore laid down from the surest
to the least sure, and one that would close a cycle or reverse an earlier one is left out.
"""

import heapq

from docause.base.threads import Progress, silent
from docause.discovery.constraint_based.colliders import ColliderRule, Votes
from docause.discovery.constraint_based.directions import find_directions
from docause.discovery.constraint_based.edge_confidence import EdgeEvidence, MarkEvidence
from docause.discovery.constraint_based.resuming import skeleton_of
from docause.discovery.knowledge.order import OrderedPag, orient_by_order
from docause.discovery.knowledge.rules import Constraints
from docause.discovery.result import Discovery
from docause.graphs.graph import Graph
from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import Relation, members
from docause.graphs.pag import Pag
from docause.graphs.pdag import Pdag
from docause.stats.protocols import IndependenceTest


def learn_pc(
    test: IndependenceTest,
    known: Constraints | None = None,
    *,
    colliders: ColliderRule = "majority",
    depth: int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """The class of DAGs that the tests, the experiments and the knowledge leave.

    `depth` bounds the size of separating sets.
    """
    known = known or Constraints.free(len(test.names))
    skeleton = skeleton_of(test, known.allowed, known.required, depth, progress)
    votes = Votes(skeleton, colliders, depth)
    grounds = EdgeEvidence(skeleton, votes, known)
    unsure = skeleton.unsure
    sure = [joined & ~thin for joined, thin in zip(skeleton.adjacent, unsure, strict=True)]
    arrows = OrderedPag(sure, known.order)
    _add_knowledge(arrows, grounds)
    for shown in find_directions(skeleton):
        ends = (shown.target, shown.other) if shown.causes else (shown.other, shown.target)
        _add(arrows, grounds, *ends, MarkEvidence.of_experiment(shown))
    _add_colliders(arrows, grounds, votes)
    _spread(arrows, grounds, skeleton.adjacent)
    return grounds.discovery(Graph.from_pdag(test.names, completed(arrows, unsure, known.order)))


def _add(arrows: Pag, grounds: EdgeEvidence, cause: int, effect: int, ground: MarkEvidence) -> bool:
    if added := arrows.add_arrow(cause, effect):
        grounds.marks[cause, effect] = grounds.marks[effect, cause] = ground
    return added


def _add_knowledge(arrows: Pag, grounds: EdgeEvidence) -> None:
    """An edge that may point only one way does, or goes if that way would close a cycle."""
    for cause, effect in grounds.required_arrows():
        _add(arrows, grounds, cause, effect, MarkEvidence("required", 1.0))
    forbidden = grounds.forbidden_arrows(arrows.adjacent)
    for effect, cause in sorted(forbidden, key=grounds.skeleton.log_p.__getitem__):
        if arrows.circles(cause) >> effect & 1 and not _add(
            arrows, grounds, cause, effect, MarkEvidence("forbidden", 1.0, (effect, cause))
        ):
            arrows.adjacent[cause] ^= 1 << effect
            arrows.adjacent[effect] ^= 1 << cause


def _add_colliders(arrows: Pag, grounds: EdgeEvidence, votes: Votes) -> None:
    sure = arrows.adjacent
    found = [
        (grounds.of_triple("collider", a, middle, c), middle)
        for a, middle, c in votes.triples
        if votes.is_collider(a, middle, c) and sure[middle] >> a & sure[middle] >> c & 1
    ]
    for ground, middle in sorted(found, key=lambda collider: -collider[0].strength):
        if all(arrows.may_cause(end, middle) for end in ground.nodes):
            for end in ground.nodes:
                _add(arrows, grounds, end, middle, ground)


def _spread(arrows: Pag, grounds: EdgeEvidence, adjacent: Relation) -> None:
    """Meek's first rule, from the surest arrows on, through triples voted to be no collider."""
    waiting = [
        (-grounds.marks[cause, effect].strength, cause, effect)
        for effect, own in enumerate(arrows.parents)
        for cause in members(own)
    ]
    heapq.heapify(waiting)
    while waiting:
        weakness, start, middle = heapq.heappop(waiting)
        for end in members(arrows.circles(middle) & ~adjacent[start]):
            if grounds.votes.is_collider(start, middle, end) is False:
                strength = min(-weakness, grounds.of_triple("", start, middle, end).strength)
                if _add(
                    arrows, grounds, middle, end, MarkEvidence("no collider", strength, (start,))
                ):
                    heapq.heappush(waiting, (-strength, middle, end))


def completed(arrows: Pag, unsure: Relation, order: Relation = ()) -> Pdag:
    """The arrows and all that follows. If no DAG has just their v-structures, a few are added."""
    pdag = Pdag.undirected(arrows.adjacent)
    pdag.adjacent = [sure | thin for sure, thin in zip(arrows.adjacent, unsure, strict=True)]
    _orient(pdag, arrows.parents)
    if pdag.extension() is not None:
        (closed := pdag.copy()).apply_meek_rules()
        if orient_by_order(closed, order):
            return closed
    arrows.choose_member()
    _orient(pdag, essential(arrows.parents).parents)
    pdag.apply_meek_rules()
    orient_by_order(pdag, order)
    return pdag


def _orient(pdag: Pdag, parents: Relation) -> None:
    for effect, own in enumerate(parents):
        for cause in members(own):
            pdag.orient(cause, effect)
