"""Taking parts of one DAG into another. Scores are sums over families, so parts keep their gain."""

from collections.abc import Iterable

from docause.discovery.knowledge.order import joined
from docause.graphs.nodesets import NodeSet, Relation, components, members, node_set, reach

Addition = tuple[float, int, NodeSet]
"""A gain, a child, and the further parents that bring it."""


def grown(
    ours: Relation, additions: Iterable[Addition], order: Relation = ()
) -> tuple[NodeSet, ...]:
    """Our DAG with each addition that closes no cycle with it and `order`, the best first."""
    parents = list(ours)
    for _, child, more in sorted(additions, reverse=True):
        if not reach(more, joined(parents, order)) >> child & 1:
            parents[child] |= more
    return tuple(parents)


def changed_alike(
    ours: Relation, before: Relation, after: Relation, order: Relation = ()
) -> tuple[NodeSet, ...]:
    """Our DAG without the arrows that another one lost, and with those that it gained."""
    changes = list(enumerate(zip(before, after, strict=True)))
    kept = [ours[child] & ~(old & ~new) for child, (old, new) in changes]
    gained = [
        (0.0, child, 1 << one) for child, (old, new) in changes for one in members(new & ~old)
    ]
    return grown(kept, gained, order)


def regions(
    ours: Relation, theirs: Relation, also: Iterable[tuple[int, ...]] = ()
) -> list[NodeSet]:
    """The groups of variables joined by edges that only one DAG has, or by the pairs `also`."""
    changes = [a ^ b for a, b in zip(ours, theirs, strict=True)]
    for a, b in also:
        changes[a] |= 1 << b
    linked = changes[:]
    for node, own in enumerate(changes):
        for other in members(own) if own else ():
            linked[other] |= 1 << node
    return list(components(node_set(v for v, own in enumerate(linked) if own), linked))


def spliced(
    ours: Relation, theirs: Relation, region: NodeSet, order: Relation = ()
) -> tuple[NodeSet, ...] | None:
    """Our DAG with their parents for the variables of `region`, unless that makes a cycle."""
    parents = list(ours)
    for node in members(region):
        parents[node] = theirs[node]
    steps = joined(parents, order)
    cyclic = any(reach(parents[n] & ~ours[n], steps) >> n & 1 for n in members(region))
    return None if cyclic else tuple(parents)
