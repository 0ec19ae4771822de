"""Keeping graphs to what is known of the order of the variables, through third variables too.

An `order` holds, for each node, those that come before it, and may be empty. A graph honours it
if its arrows close no cycle with it, so that one sequence of the variables fits both.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from docause.graphs.markov_equivalence import essential
from docause.graphs.nodesets import (
    NodeSet,
    Relation,
    members,
    node_set,
    reach,
    reverse,
    step,
    topological_order,
)
from docause.graphs.pag import Pag
from docause.graphs.pdag import Pdag


def joined(parents: Relation, order: Relation) -> Relation:
    """For each node, its parents and those that the order puts before it."""
    return [a | b for a, b in zip(parents, order, strict=True)] if order else parents


def is_acyclic(parents: Relation) -> bool:
    """Whether no node is its own ancestor."""
    return len(topological_order(parents, reverse(parents))) == len(parents)


def honours(parents: Relation, order: Relation) -> bool:
    """Whether these arrows, which close no cycle themselves, close none with the order."""
    early = reduce(or_, order, 0)
    return not step(early, parents) or is_acyclic(joined(parents, order))


def closure(parents: Relation) -> list[NodeSet]:
    """Each node's proper ancestors."""
    above = list(parents)
    for node in topological_order(parents, reverse(parents)):
        above[node] |= step(parents[node], above)
    return above


def nearest_sequence(preferred: Sequence[int], before: Relation) -> list[int]:
    """The nodes as preferred, but each waits for those that must come `before` it."""
    sequence, waiting, placed = [], list(preferred), 0
    while waiting:
        node = next(node for node in waiting if not before[node] & ~placed)
        waiting.remove(node)
        sequence.append(node)
        placed |= 1 << node
    return sequence


def tiered(allowed: Relation, sequence: Sequence[int], order: Relation) -> list[NodeSet]:
    """The allowed parents with which every DAG honours the order: a sequence that does is cut into
    the fewest tiers that hold no ordered pair."""
    narrowed, tier, so_far = list(allowed), 0, 0
    for node in [*sequence, None]:
        if node is None or order[node] & tier:
            for member in members(tier):
                narrowed[member] &= so_far
            tier = 0
        if node is not None:
            tier, so_far = tier | 1 << node, so_far | 1 << node
    return narrowed


def class_of(dag: Relation, targets: Sequence[NodeSet], known: Relation, order: Relation) -> Pdag:
    """As `essential`, with the arrows that follow from the order."""
    pdag = essential(dag, targets, known)
    if order and not orient_by_order(pdag, order):
        return essential(dag, targets, known)
    return pdag


def orient_by_order(pdag: Pdag, order: Relation) -> bool:
    """Orient each edge of a closed graph whose reverse would, by Meek's rules, break the order.

    Returns False if that shows that no DAG of the class honours it.
    """
    if not order:
        return True
    late = node_set(node for node, own in enumerate(order) if own)
    early = step(late, order)
    while honours(pdag.parents, order):
        forward = reach(late, joined(pdag.children, pdag.neighbours))
        between = forward & reach(early, joined(pdag.parents, pdag.neighbours))
        near = reach(between, pdag.neighbours)
        before = pdag.parents[:]
        for a in members(near):
            for b in members(pdag.neighbours[a]):
                if pdag.neighbours[a] >> b & 1 and not _may_point(pdag, a, b, order):
                    pdag.orient(b, a)
                    pdag.apply_meek_rules(1 << a | 1 << b)
        if pdag.parents == before:
            return True
    return False


def _may_point(pdag: Pdag, cause: int, effect: int, order: Relation) -> bool:
    trial = pdag.copy()
    trial.orient(cause, effect)
    trial.apply_meek_rules(1 << cause | 1 << effect)
    steps = joined(trial.parents, order)
    new = (n for n, own in enumerate(trial.parents) if own != pdag.parents[n])
    return not any(reach(steps[node], steps) >> node & 1 for node in new)


class OrderedPag(Pag):
    """A graph with circles that also refuses each arrow that would break the order."""

    def __init__(self, skeleton: Relation, order: Relation) -> None:
        super().__init__(skeleton)
        self.order = order

    def never_below(self, node: int) -> NodeSet:
        """Nothing that comes before a node is its descendant."""
        if not self.order:
            return super().never_below(node)
        steps = joined(self.parents, self.order)
        return super().never_below(node) | reach(steps[node], steps)

    def _decide(self, cause: int, effect: int) -> None:
        """What the order forbids one way points the other, and is no sign of a hidden cause."""
        if not (self.order and (self.add_arrow(cause, effect) or self.add_arrow(effect, cause))):
            super()._decide(cause, effect)
