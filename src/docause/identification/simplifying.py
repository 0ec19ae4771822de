"""The formula that people read: the shortest that the graph's independences readily give."""

from collections.abc import Sequence
from functools import partial

from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.graphs.separation import Adjacency, connected
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import (
    Estimand,
    cut,
    with_causes_watched,
    with_effective_causes,
)
from docause.identification.expressions import (
    Expression,
    Probability,
    Sum,
    factors_of,
    leaves,
    probability,
    product,
    shifted,
    summed,
    with_sums_changed,
)
from docause.identification.id_algorithm import Hedge, Source, identify_effect, views

MOST_MERGED = 16
"""A formula with more probabilities than this won't become readable, so no time goes into it."""


def simple_effect(
    arrows: Adjacency, order: Sequence[int], estimand: Estimand, sources: Sequence[Source]
) -> Expression | Hedge:
    """An adjustment formula if there is one, or else Tian and Pearl's with its chains merged."""
    effect: Expression | Hedge = Hedge(estimand.outcomes, estimand.outcomes)
    for model, own in views(arrows, estimand, sources):
        if not isinstance(effect := _simple_effect(model, order, estimand, own), Hedge):
            break
    return effect


def _simple_effect(
    arrows: Adjacency, order: Sequence[int], estimand: Estimand, sources: Sequence[Source]
) -> Expression | Hedge:
    size, asked = len(arrows.parents), estimand
    estimand = with_effective_causes(arrows, estimand)
    observed = next((source for source in sources if not source.setting), None)
    if observed is not None and observed.unmeasured & estimand.variables:
        observed = None
    if observed is not None and estimand.given:
        estimand = with_causes_watched(arrows, estimand)
    effect = None if observed is None else _adjusted(arrows, estimand, observed.unmeasured)
    if effect is None:
        whole = observed is not None and not observed.unmeasured
        lumped = _untouched(arrows, estimand) if whole else 0
        found = identify_effect(arrows, order, estimand, sources, lumped=lumped)
        if isinstance(found, Hedge):
            return found
        effect = found
        if sum(1 for _ in leaves(effect)) <= MOST_MERGED:
            effect = with_sums_changed(effect, partial(_merged, _among_ancestors(arrows, estimand)))
    return shifted(effect, asked.natural & ~estimand.natural, size)


def _adjusted(arrows: Adjacency, estimand: Estimand, unmeasured: NodeSet) -> Expression | None:
    if step(estimand.causes, arrows.spouses) & estimand.outcomes:
        return None
    covariates = (
        BackDoors(arrows, estimand, unmeasured).smallest_near_outcomes() if estimand.causes else 0
    )
    if covariates is None:
        return None
    outcomes = probability(estimand.outcomes, estimand.causes | estimand.given | covariates)
    if not covariates:
        return outcomes
    weights = probability(covariates, estimand.given | estimand.natural << len(arrows.parents))
    return summed(covariates, product([outcomes, weights]))


def _untouched(arrows: Adjacency, estimand: Estimand) -> NodeSet:
    """The ancestors that no chain of arrows and hidden causes leads to from a cause."""
    ancestors = reach(estimand.seen, arrows.parents)
    touched = frontier = estimand.causes
    while frontier:
        frontier = (step(frontier, arrows.children) | step(frontier, arrows.spouses)) & ancestors
        frontier &= ~touched
        touched |= frontier
    return ancestors & ~touched


def _among_ancestors(arrows: Adjacency, estimand: Estimand) -> Adjacency:
    """No open path between the formula's variables goes down to any other node."""
    ancestors, children = reach(estimand.variables, arrows.parents), [0] * len(arrows.parents)
    spouses = children[:]
    for node in members(ancestors):
        children[node] = arrows.children[node] & ancestors
        spouses[node] = arrows.spouses[node] & ancestors
    return Adjacency(arrows.parents, children, spouses)


def _merged(arrows: Adjacency, part: Sum) -> Expression:
    """Sum a variable out wherever the factors that hold it are one joint probability."""
    factors, over = list(factors_of(part.body)), part.over
    if (joint := _mechanisms_together(arrows, factors)).random & over:
        factors, over = _absorbed(joint, factors, over)
    pending = over
    while pending:
        node = pending & -pending
        pending ^= node
        if merged := _as_joint(arrows, [factor for factor in factors if factor.free & node]):
            factors, over = _absorbed(merged, factors, over)
            pending = (pending | merged.free) & over
    return part if over == part.over else summed(over, product(factors))


def _absorbed(
    joint: Probability, factors: list[Expression], over: NodeSet
) -> tuple[list[Expression], NodeSet]:
    """The joint in the place of its factors, if that lets a variable be summed out."""
    others = [factor for factor in factors if not factor.random & joint.random]
    if not (gone := joint.random & over & ~product(others).free):
        return factors, over
    return [
        Probability(joint.random & ~gone, joint.free & ~gone, joint.setting),
        *others,
    ], over & ~gone


def _mechanisms_together(arrows: Adjacency, factors: Sequence[Expression]) -> Probability:
    """Unconfounded mechanisms multiply to a joint probability, if nothing given is their effect."""
    plain = [
        factor
        for factor in factors
        if isinstance(factor, Probability)
        and not (factor.setting or factor.free >> len(arrows.parents))
        and not step(factor.random, arrows.spouses)
        and step(factor.random, arrows.parents) & ~factor.random == factor.given
    ]
    whole = product(plain)
    above = reach(whole.free & ~whole.random, arrows.parents)
    below = product(factor for factor in plain if not factor.random & above)
    return Probability(below.random, below.free)


def _as_joint(arrows: Adjacency, factors: Sequence[Expression]) -> Probability | None:
    """The joint probability that the product is by the chain rule, if it is one."""
    left = [factor for factor in factors if isinstance(factor, Probability)]
    setting = left[0].setting if left else 0
    random = free = 0
    for factor in left:
        random, free = random | factor.random, free | factor.free
        if factor.setting != setting:
            return None
    if len(left) < len(factors) or free >> len(arrows.parents):
        return None
    known, steps = free & ~random, []
    while left:
        waiting = []
        for factor in left:
            if factor.free & ~factor.random & ~known:
                waiting.append(factor)
                continue
            if others := known & ~factor.free:
                steps.append((factor, others))
            known |= factor.random
        if len(waiting) == len(left):
            return None
        left = waiting
    arrows = cut(arrows, into=setting)
    if any(_are_plainly_linked(arrows, *both) for both in steps):
        return None
    if any(connected(arrows, one.random, one.given) & others for one, others in steps):
        return None
    return Probability(random, free, setting)


def _are_plainly_linked(arrows: Adjacency, factor: Probability, others: NodeSet) -> bool:
    """Whether an edge, or a path through colliders that are given, leads to one of the others."""
    given = factor.given
    heads = reach(
        factor.random | step(factor.random, arrows.children) & given, arrows.spouses, given
    )
    near = step(heads, arrows.parents) | step(heads, arrows.spouses)
    return bool(others & (near | step(factor.random, arrows.children)))
