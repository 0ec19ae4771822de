"""The whole model as far as a caller may see it: its projection onto the named variables.

A private variable has all its edges at one site, so the projection of the union is the union of
the sites' projections. It has the same ancestors and separations as the whole. It identifies fewer
effects, since it can't adjust for a private variable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from docause.base.errors import InputError, located
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, reach, step
from docause.identification.estimand import Estimand
from docause.identification.query import Query
from docause.sites.caller.visit import Visit
from docause.sites.protocol.messages import Describe, Outline, Peel, Scope, Sink, Sinks, View
from docause.sites.protocol.wire import Edge, Pair


@dataclass(frozen=True)
class Overview:
    """The sites' outlines of one member of the class, and the view that picks it at each site."""

    visit: Visit
    views: Mapping[str, View]
    outlines: Mapping[str, Outline]
    as_held: Mapping[str, Outline]
    """The outlines before any open edge was oriented."""
    missed: tuple[tuple[str, Pair], ...] = ()
    """Arrows that a site did not learn and is to allow for, each with that site."""

    @classmethod
    def of(cls, visit: Visit, query: Query | None = None) -> "Overview":
        """Ask for the outlines, and check that the overlaps agree and that there is no cycle.

        In the member that is picked, open edges lead from a query's causes toward its outcomes.
        """
        views = dict.fromkeys(visit.members, View())
        outlines = held = _outlines(visit, views)
        _check_overlaps(visit, held)
        if visit.learners or any(outline.is_open for outline in held.values()):
            order = _peeled(visit, held, query)
            views = {site: View(sinks=visit.at(site, order)) for site in views}
            outlines = _outlines(visit, views)
        overview = cls(visit, views, outlines, held)
        assert overview.graph.nodes
        return overview

    def within(self, session: str, sites: Sequence[str]) -> "Overview":
        """The overview once these sites have sent or received columns in a session."""
        views = {site: View(sinks=self.views[site].sinks, session=session) for site in sites}
        outlines = {**self.outlines, **_outlines(self.visit, views)}
        return replace(self, views={**self.views, **views}, outlines=outlines)

    @cached_property
    def graph(self) -> Graph:
        """The projection."""
        edges = [edge for site in self.outlines for edge in self.projected(site)]
        nodes = [name for outline in self.outlines.values() for name in outline.variables]
        with located("with the sites' parts joined, and private variables passed over"):
            return Graph(edges, nodes=nodes)

    def projected(self, site: str) -> list[Edge]:
        """A site's share of the projection."""
        missed: list[Edge] = [(a, "->", b) for at, (a, b) in self.missed if at == site]
        return self.outlines[site].projected + missed

    def held(self, site: str) -> NodeSet:
        """The nodes that a site holds."""
        return self.graph.node_set(self.outlines[site].variables)

    def at(self, site: str, nodes: NodeSet) -> list[str]:
        """The names of those nodes that a site holds."""
        return self.graph.names(nodes & self.held(site))

    def scopes(self, goal: Estimand) -> dict[str, Scope]:
        """The flags that a goal puts on the variables of each site that it concerns."""
        parents = self.graph.links.parents
        ancestors, needed = reach(goal.seen, parents), reach(goal.seen, parents, ~goal.causes)
        return {
            site: Scope(
                view=view,
                ancestors=self.at(site, ancestors),
                needed=self.at(site, needed),
                causes=self.at(site, goal.causes),
            )
            for site, view in self.views.items()
            if self.at(site, ancestors)
        }

    def open_paths(self, goal: Estimand, *, doubtful: bool = False) -> dict[str, list[Pair]]:
        """By site, the starts of possibly causal paths to a goal's variables that begin with `--`.

        Without any, every member of the class gives the same effect (Perković 2020). With
        `doubtful`, a learned arrow that may well point the other way counts as such an edge.
        """
        outlines = self.outlines if doubtful else self.as_held
        index, upwards = self.graph.index, [0] * len(self.graph.nodes)
        for start, end in (pair for own in outlines.values() for pair in own.possible):
            upwards[index[end]] |= 1 << index[start]
        leading = reach(goal.seen & ~goal.causes, upwards, ~goal.causes)
        causes = goal.causes & step(leading, upwards)
        found = {
            site: [(a, b) for a, b in own.undecided if causes >> index[a] & leading >> index[b] & 1]
            for site, own in outlines.items()
        }
        return {site: pairs for site, pairs in found.items() if pairs}


def _outlines(visit: Visit, views: Mapping[str, View]) -> dict[str, Outline]:
    outlines = visit.gather({site: Describe(view=view) for site, view in views.items()}, Outline)
    for site, own in outlines.items():
        link, named = visit.links[site], visit.greetings[site].variables
        pairs = [*own.edges, *own.projected, *own.possible, *own.undecided]
        link.check_names((end for pair in pairs for end in (pair[0], pair[-1])), own.variables)
        link.check_names(named, own.variables)
        if views[site].session is None:
            link.check_names(own.variables, named)
        try:
            Graph(own.projected)
        except InputError:
            raise link.nonsense("its edges form no graph") from None
    return outlines


def _check_overlaps(visit: Visit, outlines: Mapping[str, Outline]) -> None:
    drawn = {site: set(outline.edges) for site, outline in outlines.items()}
    for site, outline in outlines.items():
        for a, mark, b in outline.edges:
            for other in visit.holders[a]:
                if other in visit.holders[b] and (a, mark, b) not in drawn[other]:
                    raise InputError(
                        f"the overlaps disagree: site {site} has the edge {a} {mark} {b}, "
                        f"and site {other}, which holds both variables, does not"
                    )


def _peeled(visit: Visit, outlines: Mapping[str, Outline], query: Query | None) -> list[str]:
    """An order of the named variables, last first, that picks one member of the class."""
    adjacent = {frozenset((a, b)) for o in outlines.values() for a, m, b in o.edges if m != "<->"}
    order, left, stale = list[str](), dict(visit.holders), visit.members
    replies: dict[str, Sinks] = {}
    ranks = {name: int(query is not None and len(sites) > 1) for name, sites in left.items()}
    for term in query.terms if query else ():
        ranks |= {one.variable: -1 for one in term.outcomes} | {one.variable: 2 for one in term.do}
    while left:
        replies |= visit.gather({s: Peel(sinks=visit.at(s, order)) for s in stale}, Sinks)
        ready = [
            name
            for name in dict.fromkeys(name for own in replies.values() for name in own.ready)
            if name in left
            and all(name in replies[site].ready for site in left[name])
            and _is_sink([replies[site].ready[name] for site in left[name]], adjacent)
        ]
        if not ready:
            raise InputError(
                "the sites' parts, joined, stand for no DAG: they have a cycle, or every way to "
                "orient their `--` edges makes a new v-structure"
            )
        least = min(map(ranks.__getitem__, ready))
        order += (ready := [name for name in ready if ranks[name] == least])
        stale = list(dict.fromkeys(site for name in ready for site in left.pop(name)))
    return order


def _is_sink(sides: Sequence[Sink], adjacent: set[frozenset[str]]) -> bool:
    """Whether each `--` neighbour is adjacent to all the rest, across sites as well."""
    around = {name for side in sides for name in side.around}
    loose = {name for side in sides for name in side.loose}
    if any(side.private_loose for side in sides) and sum(s.private_around for s in sides) > 1:
        return False
    if any(side.private_loose and around - set(side.around) for side in sides):
        return False
    if any(side.private_around and loose - set(side.loose) for side in sides):
        return False
    return all(pair in adjacent for pair in map(frozenset, combinations(around, 2)) if pair & loose)
