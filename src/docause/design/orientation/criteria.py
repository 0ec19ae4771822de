"""Criteria that look one experiment ahead: MyCaDo's three (Meganck 2008, 4.1.3) and entropy."""

import math
from collections.abc import Callable, Sequence

from docause.design.orientation.chain_component import Branch, ChainComponent, Subcomponent

Criterion = Callable[[Sequence[Branch], Sequence[int]], float]
"""What an experiment gains, from its outcomes and the edges that each of them settles."""


def maximax(branches: Sequence[Branch], gains: Sequence[int]) -> float:
    """The edges that the best outcome settles."""
    return max(gains)


def maximin(branches: Sequence[Branch], gains: Sequence[int]) -> float:
    """The edges that the worst outcome settles."""
    return min(gains)


def expected(branches: Sequence[Branch], gains: Sequence[int]) -> float:
    """The edges settled, averaged over the DAGs of the class."""
    return sum(branch.chance * gain for branch, gain in zip(branches, gains, strict=True))


def entropy(branches: Sequence[Branch], gains: Sequence[int]) -> float:
    """The bits that the outcome is expected to tell of the DAG (He and Geng 2008)."""
    likely = [branch for branch in branches if branch.chance]
    return sum(b.chance * (math.log2(b.ways) - math.log2(b.chance)) for b in likely)


ONE_STEP: dict[str, Criterion] = {
    "maximax": maximax,
    "maximin": maximin,
    "expected": expected,
    "entropy": entropy,
}
CRITERIA = ("optimal", *ONE_STEP, "random")


def utility(
    component: ChainComponent,
    part: Subcomponent,
    node: int,
    branches: Sequence[Branch],
    criterion: Criterion,
) -> float:
    """The gain of an experiment with these outcomes, for each unit of its weighted cost."""
    before = component.size(part)
    gains = [before - sum(map(component.size, branch.parts)) for branch in branches]
    return component.costs.utility(criterion(branches, gains), component.weighted_cost(part, node))


def precedence(
    component: ChainComponent, part: Subcomponent, node: int, utility: float
) -> tuple[float, float, int]:
    """Sort key for the best first. Of two with the same utility, the dearer one gains more."""
    return -utility, -component.weighted_cost(part, node), component.places[node]
