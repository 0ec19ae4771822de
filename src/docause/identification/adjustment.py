"""Sets of covariates for which adjusting gives the effect (Shpitser, VanderWeele, Robins 2010)."""

from collections.abc import Iterator

from docause.graphs.nodesets import NodeSet, members, reach, step
from docause.graphs.separation import Adjacency
from docause.identification.estimand import Estimand


class BackDoors:
    """The paths from causes to outcomes that aren't causal, and the sets that block them.

    Sets leave out the goal's own conditions, which are always adjusted for. They are separators in
    a moral graph that is never built (van der Zander, Liśkiewicz and Textor 2019).
    """

    def __init__(self, arrows: Adjacency, goal: Estimand, unusable: NodeSet = 0) -> None:
        self.goal, causes = goal, goal.causes
        leading = reach(goal.outcomes, arrows.parents, ~causes)
        self.mediators = reach(causes, arrows.children, leading) & leading
        """The nodes on causal paths, affected outcomes included."""
        affected = reach(causes if goal.given else self.mediators, arrows.children)
        self.possible = not affected & goal.given
        self.forbidden = affected | goal.variables | unusable
        parents, children = list(arrows.parents), list(arrows.children)
        for node in members(step(causes, arrows.children) & self.mediators):
            parents[node] &= ~causes
        for node in members(causes):
            children[node] &= ~self.mediators
        self.arrows = Adjacency(parents, children, arrows.spouses)
        self.ancestors = reach(goal.variables, parents)

    def blocks(self, covariates: NodeSet) -> bool:
        """Whether this is an adjustment set."""
        return not covariates & self.forbidden and self._exists(covariates, covariates)

    def most_efficient(self) -> NodeSet | None:
        """The set closest to the outcomes, which gives the least variance (Henckel et al. 2022).

        With hidden causes it is the best among ancestors of the query's variables.
        """
        candidates = self.ancestors & ~self.forbidden
        touched = self._touched(self.goal.outcomes, candidates, self.ancestors)
        return touched & candidates if self.possible and not touched & self.goal.causes else None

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
            side = self._touched(self.goal.outcomes, covariates, self.ancestors) & ~covariates
            for node in members(covariates):
                passed = (side | 1 << node) & ~self.goal.given
                barrier = self.ancestors & ~self.forbidden & ~passed
                touched = self._touched(passed, barrier, self.ancestors)
                if touched & self.goal.causes:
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
        touched = self._touched(self.goal.outcomes, most, ancestors)
        return self.possible and not touched & self.goal.causes

    def _needed(self, covariates: NodeSet) -> NodeSet:
        return self._touched(self.goal.causes, covariates, self.ancestors) & covariates

    def _touched(self, start: NodeSet, barrier: NodeSet, within: NodeSet) -> NodeSet:
        """What moral paths among `within` lead to, stopping at the barrier or at a condition.

        A district and its parents form one clique of the moral graph.
        """
        parents, children, spouses = self.arrows
        barrier |= self.goal.given
        touched, frontier, unvisited = start, start, within
        while frontier:
            districts = reach((frontier | step(frontier, children)) & unvisited, spouses, within)
            unvisited &= ~districts
            new = (districts | step(districts, parents)) & ~touched
            touched |= new
            frontier = new & ~barrier
        return touched
