"""The ID algorithm (Tian and Pearl 2002), for sets, with conditions and from experiments.

Q[S] is the distribution of S when everything else is set. An effect is a sum over a product of such
factors, one for each district, and each may come from a different experiment (Lee, Correa and
Bareinboim 2019).
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from docause.base.errors import LimitError
from docause.graphs.ancestral import projected
from docause.graphs.nodesets import NodeSet, components, members, reach, step
from docause.graphs.separation import Adjacency
from docause.identification.estimand import Estimand, cut, seeing_is_setting
from docause.identification.expressions import (
    Expression,
    conditional,
    probability,
    product,
    shifted,
    summed,
)

MAX_NESTING = 40
"""Each round of the algorithm nests the formula deeper. Published examples need at most 3."""


class Source(NamedTuple):
    """Rows in which `setting` was set and everything but `unmeasured` was recorded."""

    setting: NodeSet = 0
    unmeasured: NodeSet = 0


OBSERVED = (Source(),)


class Hedge(NamedTuple):
    """What blocks an effect: Q[inner] is needed, and nothing finer than Q[outer] can be had."""

    inner: NodeSet
    outer: NodeSet


def identify_effect(
    arrows: Adjacency,
    order: Sequence[int],
    estimand: Estimand,
    sources: Sequence[Source] = OBSERVED,
    *,
    lumped: NodeSet = 0,
) -> Expression | Hedge:
    """The effect in terms of each variable's distribution given its Markov pillow.

    If the joint effect on outcomes and conditions is blocked, each condition that might as well
    have been set is set first, which is complete (IDC; Shpitser and Pearl 2006).
    `lumped` nodes, which hold their own parents and spouses, enter as one observed distribution.
    """
    joint = _joint_effect(arrows, order, estimand, sources, lumped)
    if isinstance(joint, Hedge) and estimand.given and not estimand.natural:
        estimand = with_conditions_set(arrows, estimand)
        joint = _joint_effect(arrows, order, estimand, sources, 0)
    if isinstance(joint, Hedge) or estimand.seen == estimand.outcomes:
        return joint
    return conditional(estimand.outcomes, joint)


def views(
    arrows: Adjacency, estimand: Estimand, sources: Sequence[Source]
) -> Iterator[tuple[Adjacency, Sequence[Source]]]:
    """The model of all that was measured anywhere, then of what each source measured."""
    everywhere = reduce(and_, (source.unmeasured for source in sources), -1)
    for hidden in dict.fromkeys([everywhere, *(source.unmeasured for source in sources)]):
        if not hidden & estimand.variables:
            yield without(arrows, sources, hidden)


def without(
    arrows: Adjacency, sources: Sequence[Source], hidden: NodeSet
) -> tuple[Adjacency, Sequence[Source]]:
    """A model and its sources, as if these nodes were not there."""
    left = [Source(s.setting, s.unmeasured & ~hidden) for s in sources if not s.setting & hidden]
    return projected(arrows, hidden), left


def needed_nodes(arrows: Adjacency, estimand: Estimand) -> NodeSet:
    """The nodes whose districts' factors make up the joint effect: D, in the papers."""
    return reach(estimand.seen, arrows.parents, ~estimand.causes)


def district_factor(
    arrows: Adjacency, order: Sequence[int], district: NodeSet, setting: NodeSet = 0
) -> Expression | Hedge:
    """Q[district] from rows in which `setting` was set; `arrows` are those left in such rows.

    The result has no free variable outside the district and its parents.
    """
    if not step(district, arrows.spouses) & ~district:
        return _chain(arrows, order, district, setting)
    rounds, ancestors = [], reach(district, arrows.parents)
    while ancestors != district:
        whole = reach(district, arrows.spouses, ancestors)
        ancestors = reach(district, arrows.parents, whole)
        if ancestors == whole != district:
            return Hedge(district, whole)
        rounds.append((whole, ancestors))
    if len(rounds) > MAX_NESTING:
        raise LimitError(f"the formula would be nested more than {MAX_NESTING} deep")
    factor = _chain(arrows, order, rounds[0][0] if rounds else district, setting)
    for whole, ancestors in rounds:
        if whole != factor.random:
            factor = _share(factor, sorted(members(factor.random), key=order.index), whole)
        factor = summed(whole & ~ancestors, factor)
    return _averaged(factor, district | step(district, arrows.parents), setting)


def markov_pillow(arrows: Adjacency, node: int, earlier: NodeSet) -> NodeSet:
    """What a node depends on among those before it: its district there, and that one's parents."""
    district = reach(1 << node, arrows.spouses, earlier)
    return (district | step(district, arrows.parents)) & ~(1 << node)


def _joint_effect(
    arrows: Adjacency,
    order: Sequence[int],
    estimand: Estimand,
    sources: Sequence[Source],
    lumped: NodeSet,
) -> Expression | Hedge:
    graphs = {s: projected(cut(arrows, into=s.setting), s.unmeasured) for s in sources}
    needed = needed_nodes(arrows, estimand)
    factors: list[Expression] = [probability(needed & lumped)] if needed & lumped else []
    at_risk = reach(step(estimand.causes, arrows.spouses) & needed, arrows.spouses, needed)
    parts = (at_risk, needed & ~lumped & ~at_risk)  # a hedge is met before other work is done
    for district in (one for part in parts for one in components(part, arrows.spouses)):
        natural = district & estimand.natural
        if natural and step(district, arrows.parents) & natural:
            return Hedge(district & ~natural, district)  # it would hold two values of one cause
        factor = _from_some_source(arrows, order, district, graphs)
        if isinstance(factor, Hedge):
            return factor
        factors.append(shifted(factor, natural, len(arrows.parents)))
    joint = product(sorted(factors, key=lambda factor: bool(factor.random & at_risk)))
    return summed(joint.random & ~(estimand.seen | estimand.natural << len(arrows.parents)), joint)


def _from_some_source(
    arrows: Adjacency, order: Sequence[int], district: NodeSet, graphs: dict[Source, Adjacency]
) -> Expression | Hedge:
    hedges = []
    for source, graph in graphs.items():
        if source.setting & district:
            continue
        if source.unmeasured and source.unmeasured & (district | step(district, arrows.parents)):
            continue
        factor = district_factor(graph, order, district, source.setting)
        if not isinstance(factor, Hedge):
            return factor
        hedges.append(factor)
    return hedges[0] if hedges else Hedge(district, district)


def with_conditions_set(arrows: Adjacency, estimand: Estimand) -> Estimand:
    """The same quantity, with as many conditions as possible turned into causes."""
    while True:
        node = next(
            (n for n in members(estimand.given) if seeing_is_setting(arrows, estimand, n)), None
        )
        if node is None:
            return estimand
        estimand = estimand._replace(
            causes=estimand.causes | 1 << node, given=estimand.given & ~(1 << node)
        )


def _chain(
    arrows: Adjacency, order: Sequence[int], district: NodeSet, setting: NodeSet
) -> Expression:
    """Q of a whole district: the product of each member given its pillow."""
    if not district & district - 1:
        return probability(district, arrows.parents[district.bit_length() - 1], setting)
    factors, earlier = [], 0
    for node in sorted(members(district), key=order.index):
        factors.append(probability(1 << node, markov_pillow(arrows, node, earlier), setting))
        earlier |= 1 << node
    return product(factors)


def _share(factor: Expression, nodes: list[int], district: NodeSet) -> Expression:
    """Q[district] from Q[nodes], as a product of ratios of successive margins."""
    ratios = []
    for node in reversed(nodes):
        if district >> node & 1:
            ratios.append(conditional(1 << node, factor))
        factor = summed(1 << node, factor)
    return product(reversed(ratios))


def _averaged(factor: Expression, family: NodeSet, setting: NodeSet) -> Expression:
    """Average over variables that the true factor is constant in, though a sample's is not."""
    idle = factor.free & ~family
    if not idle:
        return factor
    weights = probability(idle, factor.free & family & ~factor.random, setting)
    return summed(idle, product([factor, weights]))
