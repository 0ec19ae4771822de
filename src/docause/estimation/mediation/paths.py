"""What a graph says of the paths through some mediators.

A natural effect needs that no recanting witness lies on both kinds of path (Avin, Shpitser and
Pearl 2005), and covariates that serve for the mediators and for the outcome (Shpitser and
VanderWeele 2011).
"""

from collections.abc import Sequence
from typing import NamedTuple

from docause.graphs.nodesets import NodeSet, members, reach, reverse
from docause.graphs.separation import Adjacency
from docause.identification.adjustment import BackDoors
from docause.identification.estimand import Estimand


class Paths(NamedTuple):
    """The paths from one cause to the outcomes."""

    mediators: NodeSet
    """Those that are between the two, with what lies between two of them and also goes round."""
    witnesses: NodeSet
    """What the cause moves, and what moves the outcomes both through the mediators and past."""
    direct: bool
    """Whether some path avoids the mediators."""

    @classmethod
    def of(cls, arrows: Adjacency, goal: Estimand, named: NodeSet) -> "Paths":
        """In one graph."""
        below = reach(goal.causes, arrows.children) & ~goal.causes
        mediators = named & below & reach(goal.outcomes, arrows.parents)
        around = reach(goal.outcomes, arrows.parents, ~mediators)
        shared = below & around & reach(mediators, arrows.parents) & ~goal.outcomes
        witnesses = shared & reach(goal.causes, arrows.children, ~mediators)
        return cls(mediators | shared & ~witnesses, witnesses, bool(around & goal.causes))


class Adjusting(NamedTuple):
    """What to hold fixed for the mediators' effect on the outcomes."""

    covariates: NodeSet
    confounders: NodeSet = 0
    """Those that the cause moves. With any, only the interventional effects follow."""
    weak: bool = False
    """Whether it moves them too weakly for an edge, if at all."""


def adjusting(
    arrows: Adjacency, goal: Estimand, paths: Paths, barred: Sequence[NodeSet]
) -> Adjusting | None:
    """For the natural effects if it can be, and outside the first `barred` set that allows it."""
    cause, outcomes, mediators, given = goal.causes, goal.outcomes, paths.mediators, goal.given
    below, above = reach(cause, arrows.children), reach(outcomes | given, arrows.parents)
    between = below & above & ~cause & ~reach(mediators, arrows.children) & ~outcomes
    for late in [between] if paths.witnesses else dict.fromkeys((0, between)):
        for unusable in barred:
            if mediators & barred[-1] or (paths.witnesses and not late & ~unusable):
                continue
            own, unusable = late & ~unusable, unusable | below
            steps = [
                BackDoors(arrows, Estimand(mediators | own, cause, given), unusable),
                BackDoors(arrows, Estimand(outcomes, cause, given), unusable),
                BackDoors(arrows, Estimand(outcomes, mediators, given | cause | own), unusable)
                if own
                else BackDoors(arrows, Estimand(outcomes, cause | mediators, given), unusable),
            ]
            least = 0
            for one in steps:
                least |= one.smallest_near_outcomes() or 0
            for covariates in (least, above & ~unusable & ~given & ~outcomes):
                if all(one.blocks(covariates) for one in steps):
                    return Adjusting(covariates, own)
    return None


def with_weak_effects(
    held: Adjusting,
    arrows: Adjacency,
    goal: Estimand,
    mediators: NodeSet,
    barred: Sequence[NodeSet],
    earlier: NodeSet,
) -> Adjusting:
    """The same if the cause moves each covariate that isn't `earlier`, too weakly for an edge.

    Holding such a covariate fixed would block that path.
    """
    parents, earlier = list(arrows.parents), earlier | reach(goal.causes, arrows.parents)
    while late := held.covariates & ~earlier:
        for node in members(late):
            parents[node] |= goal.causes
        arrows = Adjacency(parents, reverse(parents), arrows.spouses)
        paths = Paths.of(arrows, goal, mediators)._replace(mediators=mediators)
        if (found := adjusting(arrows, goal, paths, barred)) is None:
            break
        held = found._replace(weak=held.weak or not held.confounders)
    return held
