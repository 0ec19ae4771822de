"""The graph that an answer must also allow for, when its rows refute what it rests on."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from docause.analysis.implications import Implications
from docause.analysis.verdict import edge_text, some_of
from docause.base.blas import one_blas_thread
from docause.graphs.graph import Graph
from docause.graphs.marks import Edge
from docause.graphs.nodesets import NodeSet, members, reach, reverse, step
from docause.graphs.separation import Adjacency
from docause.identification.adjustment import BackDoors, find_instruments
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.id_algorithm import Hedge, Source
from docause.identification.ida import Member, deciding_member
from docause.identification.query import Query
from docause.identification.simplifying import simple_effect
from docause.tables.table import Table

if TYPE_CHECKING:
    from docause.analysis.local_tests import LocalTests

_LEVEL = 0.005
"""A false alarm may turn a value into bounds, so it is to be far rarer than an interval's miss."""

_TOLERANCE = 0.05
_MOST_ROWS = 10_000
"""So many put five standard errors in the tolerance."""

_MOST_NAMED = 4


@one_blas_thread()
def repaired_graphs(graph: Graph, query: Query, table: Table) -> list[tuple[str, Graph]]:
    """A condition in words and the graph with the missing arrows, if they change the estimand.

    Only the mechanisms that an effect rests on are tested: those of its causes, mediators and
    outcomes and, with hidden causes, of the causes' parents, which may serve as instruments.
    """
    goals = estimands_of(graph, query)
    if not any(goal.causes for goal in goals) or not (member := deciding_member(graph, goals)):
        return []
    arrows, nodes = member.arrows, (1 << len(graph.nodes)) - 1
    hidden = graph.node_set([name for name in graph.nodes if name not in table])
    watched = causes = outcomes = 0
    for goal in goals:
        causes, outcomes = causes | goal.causes, outcomes | goal.outcomes
        watched |= goal.variables | BackDoors(arrows, goal).mediators
    if hidden or any(arrows.spouses):
        watched |= step(causes, arrows.parents)
    if not any(Implications(arrows, hidden).sepsets(node) for node in members(watched & ~hidden)):
        return []
    from docause.analysis.background import Background
    from docause.analysis.local_tests import LocalTests

    tests = LocalTests(graph, arrows, Background(table), _MOST_ROWS)
    now, added = _repaired(tests, watched & tests.claimed, outcomes, nodes)
    if not added:
        return []
    parents = [own & nodes for own in now.arrows.parents[: len(graph.nodes)]]
    after = Adjacency(parents, reverse(parents), arrows.spouses)
    repaired = _as_graph(graph.nodes, after)
    if all(_still_holds(member, after, repaired.order, goal, now.hidden) for goal in goals):
        return []
    return [(f"if also {some_of([*map(edge_text, added)], _MOST_NAMED)}", repaired)]


def _repaired(
    tests: "LocalTests", watched: NodeSet, outcomes: NodeSet, nodes: NodeSet
) -> tuple[Implications, list[Edge]]:
    """With an arrow for each failure that is left once the worse ones have theirs.

    The outcomes go first, so that a dependence on the cause is read as an effect of it. Steps grow
    with the arrows added, so that many take few regressions.
    """
    threshold, now, added = _LEVEL / max(tests.count(watched), 1), tests.implications, list[Edge]()
    for node in [*members(watched & outcomes), *members(watched & ~outcomes)]:
        others = nodes
        while failures := [
            one for one in tests.failures(now, node, threshold, others) if one.size >= _TOLERANCE
        ]:
            failures.sort(key=lambda one: -round(one.size, 9))
            for one in failures[: max(1, len(added) ** 2)]:
                others &= ~(1 << one.other)
                if not tests.may_be_selection(one) and (new := now.with_arrow(one.other, node)):
                    now = new
                    added.append((tests.names[one.other], "->", tests.names[node]))
    return now, added


def _still_holds(
    before: Member, after: Adjacency, order: Sequence[int], goal: Estimand, hidden: NodeSet
) -> bool:
    """Whether the adjustment set, or else the formula or the instruments, stay as they were,
    and the effect has no new path."""
    affected = reach(goal.causes, after.children)
    for node in members(affected & ~goal.causes & reach(goal.seen, after.parents)):
        was = reach(goal.causes, before.arrows.children) & before.arrows.parents[node]
        if after.parents[node] & affected != was:
            return False
    if (covariates := BackDoors(before.arrows, goal, hidden).smallest_near_outcomes()) is not None:
        return BackDoors(after, goal, hidden).blocks(covariates)
    sources = [Source(0, hidden)]
    if isinstance(effect := simple_effect(before.arrows, before.order, goal, sources), Hedge):
        instruments = find_instruments(before.arrows, goal, hidden)
        return instruments is None or instruments == find_instruments(after, goal, hidden)
    return effect == simple_effect(after, order, goal, sources)


def _as_graph(names: Sequence[str], arrows: Adjacency) -> Graph:
    spouses = [(a, b) for a, own in enumerate(arrows.spouses) for b in members(own)]
    edges = Graph.from_parents(names, arrows.parents).edges
    return Graph([*edges, *((names[a], "<->", names[b]) for a, b in spouses)], nodes=names)
