"""Graphical criteria: adjustment (Shpitser, VanderWeele, Robins 2010), instruments, front doors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from docause.graphs.ancestral import projected
from docause.graphs.nodesets import NodeSet, first, members, reach, step
from docause.graphs.separation import Adjacency
from docause.identification.estimand import Estimand, cut


class BackDoors:
    """The paths from causes to outcomes that aren't causal, and the sets that block them.

    Sets leave out the estimand's own conditions, which are always adjusted for. They are
    separators in a moral graph that is never built (van der Zander et al. 2019).
    """

    def __init__(self, arrows: Adjacency, estimand: Estimand, unusable: NodeSet = 0) -> None:
        self.estimand, causes = estimand, estimand.causes
        leading = reach(estimand.outcomes, arrows.parents, ~causes)
        self.mediators = reach(causes, arrows.children, leading) & leading
        """The nodes on causal paths, affected outcomes included."""
        affected = reach(causes if estimand.given else self.mediators, arrows.children)
        self.possible = not affected & estimand.given
        self.forbidden = affected | estimand.variables | unusable
        parents, children = list(arrows.parents), list(arrows.children)
        for node in members(step(causes, arrows.children) & self.mediators):
            parents[node] &= ~causes
        for node in members(causes):
            children[node] &= ~self.mediators
        self.arrows = Adjacency(parents, children, arrows.spouses)
        self.ancestors = reach(estimand.variables, parents)

    def blocks(self, covariates: NodeSet) -> bool:
        """Whether this is an adjustment set."""
        return not covariates & self.forbidden and self._exists(covariates, covariates)

    def most_efficient(self) -> NodeSet | None:
        """The set closest to the outcomes, which gives the least variance (Henckel et al. 2022).

        With hidden causes it is the best among ancestors of the query's variables.
        """
        candidates = self.ancestors & ~self.forbidden
        touched = self._touched(self.estimand.outcomes, candidates, self.ancestors)
        return (
            touched & candidates if self.possible and not touched & self.estimand.causes else None
        )

    def smallest_near_outcomes(self) -> NodeSet | None:
        """The most efficient of the sets from which nothing can be dropped."""
        efficient = self.most_efficient()
        return efficient and self._needed(efficient)

    def minimal_sets(self) -> Iterator[NodeSet]:
        """Each set from which nothing can be dropped, moving from the outcomes to the causes."""
        if (start := self.smallest_near_outcomes()) is None:
            return
        found, known = [start], {start}
        for covariates in found:
            yield covariates
            side = self._touched(self.estimand.outcomes, covariates, self.ancestors) & ~covariates
            for node in members(covariates):
                passed = (side | 1 << node) & ~self.estimand.given
                barrier = self.ancestors & ~self.forbidden & ~passed
                touched = self._touched(passed, barrier, self.ancestors)
                if touched & self.estimand.causes:
                    continue
                if (further := self._needed(touched & barrier)) not in known:
                    known.add(further)
                    found.append(further)

    def all_sets(self) -> Iterator[NodeSet]:
        """Every adjustment set, with little work between one and the next."""
        stack = [(0, (1 << len(self.arrows.parents)) - 1 & ~self.forbidden)]
        while stack:
            least, most = stack.pop()
            if not self._exists(least, most):
                continue
            if least == most:
                yield least
            else:
                node = 1 << (most & ~least).bit_length() - 1
                stack += [(least | node, most), (least, most & ~node)]

    def _exists(self, least: NodeSet, most: NodeSet) -> bool:
        """Whether some adjustment set lies between these two."""
        ancestors = self.ancestors | reach(least, self.arrows.parents, ~self.ancestors)
        touched = self._touched(self.estimand.outcomes, most, ancestors)
        return self.possible and not touched & self.estimand.causes

    def _needed(self, covariates: NodeSet) -> NodeSet:
        return self._touched(self.estimand.causes, covariates, self.ancestors) & covariates

    def _touched(self, start: NodeSet, barrier: NodeSet, within: NodeSet) -> NodeSet:
        """What moral paths among `within` lead to, stopping at the barrier or at a condition.

        A district and its parents form one clique of the moral graph.
        """
        parents, children, spouses = self.arrows
        barrier |= self.estimand.given
        touched, frontier, unvisited = start, start, within
        while frontier:
            districts = reach((frontier | step(frontier, children)) & unvisited, spouses, within)
            unvisited &= ~districts
            new = (districts | step(districts, parents)) & ~touched
            touched |= new
            frontier = new & ~barrier
        return touched


class Instruments(NamedTuple):
    """Variables that reach the outcome only through the cause, once `covariates` are known."""

    nodes: NodeSet
    covariates: NodeSet


def find_instruments(
    arrows: Adjacency, estimand: Estimand, unusable: NodeSet
) -> Instruments | None:
    """Neighbours of the one cause that are independent of the outcome it would give, once some
    of the variables that it doesn't affect are known."""
    if estimand.causes.bit_count() != 1 or estimand.outcomes.bit_count() != 1:
        return None
    arrows, cause = projected(arrows, unusable & ~estimand.variables), first(estimand.causes)
    barred, apart = reach(estimand.causes, arrows.children), cut(arrows, out_of=estimand.causes)
    if barred & estimand.given:
        return None
    found: dict[NodeSet, NodeSet] = {}
    for node in members(
        (arrows.parents[cause] | arrows.spouses[cause]) & ~barred & ~estimand.variables
    ):
        goal = Estimand(estimand.outcomes, 1 << node, estimand.given)
        doors = BackDoors(_causing_nothing(apart, node), goal, barred)
        if (covariates := doors.smallest_near_outcomes()) is not None:
            found[covariates] = found.get(covariates, 0) | 1 << node
    if not found:
        return None
    covariates = min(found, key=int.bit_count)
    return Instruments(found[covariates], covariates)


def _causing_nothing(arrows: Adjacency, node: int) -> Adjacency:
    """The node's arrows made bidirected, so that its causal paths too are ones to block."""
    effects, bit = arrows.children[node], 1 << node
    children, spouses = list(arrows.children), list(arrows.spouses)
    children[node], spouses[node] = 0, spouses[node] | effects
    for effect in members(effects):
        spouses[effect] |= bit
    return Adjacency([own & ~bit for own in arrows.parents], children, spouses)


def find_front_door(
    arrows: Adjacency, estimand: Estimand, unusable: NodeSet
) -> tuple[NodeSet, NodeSet] | None:
    """Mediators that carry the whole effect, and the covariates that both steps need."""
    between = BackDoors(arrows, estimand).mediators & ~estimand.outcomes & ~unusable
    before = reach(estimand.variables, arrows.parents) & ~reach(estimand.causes, arrows.children)
    for near in (step(estimand.causes, arrows.children), step(estimand.outcomes, arrows.parents)):
        door = near & between
        if reach(estimand.causes, arrows.children, ~door) & estimand.outcomes:
            continue
        to_door = BackDoors(arrows, Estimand(door, estimand.causes))
        from_door = BackDoors(arrows, Estimand(estimand.outcomes, door))
        for covariates in (0, before & ~unusable):
            if to_door.blocks(covariates) and from_door.blocks(covariates | estimand.causes):
                return door, covariates
    return None


def find_histories(
    arrows: Adjacency, order: Sequence[int], estimand: Estimand, unusable: NodeSet
) -> list[tuple[int, NodeSet]] | None:
    """Each cause in turn, with the earlier causes and covariates that leave it unconfounded.

    This is the sequential back-door criterion (Pearl and Robins 1995).
    """
    if estimand.natural or estimand.given & reach(estimand.causes, arrows.children):
        return None
    usable = (
        reach(estimand.variables, arrows.parents) & ~unusable & ~estimand.outcomes & ~estimand.given
    )
    later, histories = estimand.causes, []
    for cause in (node for node in order if estimand.causes >> node & 1):
        history = usable & ~reach(later, arrows.children)
        later &= ~(1 << cause)
        alone = Estimand(estimand.outcomes, 1 << cause, estimand.given)
        if not BackDoors(cut(arrows, into=later), alone).blocks(history):
            return None
        histories.append((cause, history))
    return histories
