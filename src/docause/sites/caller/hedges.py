"""Whether an effect is identifiable in the whole graph, which nobody holds.

Q[C] is blocked just if a larger set than C stays joined to C by `<->` and leads to C by `->`
within itself. The largest such set is found by dropping what fails either test until nothing does.
The sites drop their private variables, and the caller the named ones.
"""

from collections.abc import Iterator, Mapping, Sequence

from docause.graphs.nodesets import NodeSet, components, members, reach
from docause.identification.estimand import Estimand
from docause.sites.caller.coverage import District
from docause.sites.caller.overview import Overview
from docause.sites.protocol.messages import Remains, Scope, Shrink
from docause.sites.protocol.wire import Pair

Core = dict[str, list[int]]
"""One district C of the needed variables: at each site, the numbers of its pieces."""


def hedged_causes(
    overview: Overview, goal: Estimand, scopes: Mapping[str, Scope], districts: Sequence[District]
) -> list[str]:
    """The causes in a hedge for the goal. There are none if it is identifiable."""
    graph = overview.graph
    for district in districts:
        if (whole := graph.node_set(district.members)) & goal.causes:
            for core, named in _cores(overview, district):
                own = {site: scopes[site] for site in district.pieces}
                if left := _shrunk(overview, own, core, whole & ~named, goal.causes):
                    return graph.names(left & goal.causes)
    return []


def _cores(overview: Overview, district: District) -> Iterator[tuple[Core, NodeSet]]:
    """Each C in a district, with its named members."""
    graph = overview.graph
    found = [
        (site, core.number, graph.node_set(core.members))
        for site, pieces in district.pieces.items()
        for piece in pieces
        for core in piece.cores
    ]
    joined = [sum(1 << at for at, b in enumerate(found) if a[2] & b[2]) for a in found]
    for group in components((1 << len(found)) - 1, joined):
        core, named = Core(), 0
        for site, number, nodes in (found[at] for at in members(group)):
            core.setdefault(site, []).append(number)
            named |= nodes
        yield core, named


def _shrunk(
    overview: Overview, scopes: Mapping[str, Scope], core: Core, left: NodeSet, causes: NodeSet
) -> NodeSet:
    """The named variables in the largest hedge around a core. Every hedge holds a cause."""
    visit, before = overview.visit, 0
    while left & causes and left != before:
        requests = {
            site: Shrink(scope=scope, cores=core.get(site, []), left=overview.at(site, left))
            for site, scope in scopes.items()
        }
        replies = visit.gather(requests, Remains)
        for site, own in replies.items():
            ends = [end for pair in own.leads + own.joins for end in pair]
            visit.links[site].check_names(ends + own.leading + own.joined, requests[site].left)
        leading = _reached(overview, [(own.leading, own.leads) for own in replies.values()])
        joined = _reached(overview, [(own.joined, own.joins) for own in replies.values()])
        before, left = left, leading & joined
    return left if left & causes else 0


def _reached(overview: Overview, reports: Sequence[tuple[list[str], list[Pair]]]) -> NodeSet:
    """Those that reach the core at some site, and those that reach one that does."""
    graph = overview.graph
    backwards = [0] * len(graph.nodes)
    for start, end in (pair for _, pairs in reports for pair in pairs):
        backwards[graph.index[end]] |= 1 << graph.index[start]
    return reach(graph.node_set(name for names, _ in reports for name in names), backwards)
