"""A query on a graph that sites have learned, which is evidence and not an assumption.

It lacks the edges that were too weak to show, and some arrows may point the wrong way. With
different columns the caller can't list the graphs that this leaves, so it asks at the extremes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.readings.spanning import Case, spanned, with_resolution
from docause.graphs.graph import Graph
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.query import Query, Term
from docause.sites.caller.asking import ask_columns, ask_rows, unidentified
from docause.sites.caller.coverage import districts
from docause.sites.caller.numbers import question_for
from docause.sites.caller.overview import Overview
from docause.sites.caller.visit import Visit
from docause.sites.errors import WithheldError
from docause.sites.protocol.wire import Pair
from docause.sites.results import SitesAnswer

WITHIN_SITES = "every edge lies within a site"

Path = tuple[tuple[str, Pair], ...]


def ask_learned_rows(visit: Visit, found: Discovery, query: Query, seed: int) -> SitesAnswer:
    """The answer over a result's readings, from the count tables of sites with the same columns."""
    from docause.estimation.readings.learned import across_readings

    def answer_on(graph: Graph, _: Sequence[str]) -> SitesAnswer:
        return ask_rows(visit, graph, query, seed)

    return _with_verdict(across_readings(found, query, answer_on, seed, visit.confidence))


def ask_learned_columns(overview: Overview, query: Query, seed: int) -> SitesAnswer:
    """The answer over the readings that the doubts of sites with different columns leave."""
    found = _at_the_extremes(overview, query, seed)
    given = graph_assumptions(overview.graph, query)[0]
    assumed = [text for text in found.assumptions if text != given]
    return replace(found, assumptions=["no feedback loops", WITHIN_SITES, *assumed])


def _with_verdict(found: Answer) -> SitesAnswer:
    assert isinstance(found, SitesAnswer)
    in_doubt = found.reason in ("graph", "hidden cause")
    return replace(found, verdict="not identifiable") if in_doubt else found


def _at_the_extremes(overview: Overview, query: Query, seed: int) -> SitesAnswer:
    goals = estimands_of(overview.graph, query)
    wider = _with_missed_edges(overview, goals)
    found = ask_columns(wider, query, seed)
    is_null = any(_is_null(overview, goal) for goal in goals)
    in_doubt = any(overview.open_paths(goal, doubtful=True) for goal in goals)
    if found.verdict != "answered" or not (is_null or in_doubt):
        return found
    graph, question = overview.graph, question_for(wider.visit, wider.graph, query)
    cause, outcome = (", ".join(graph.names(own)) for own in (goals[0].causes, goals[0].outcomes))
    is_joined = not any(_is_null(wider, goal) for goal in goals)
    is_reversed = any(reach(goal.outcomes, graph.links.children) & goal.causes for goal in goals)
    if query.terms[0].among or not (is_joined or is_reversed):
        note = f"the sites can't measure all effects of {cause} that their graph leaves possible"
        return unidentified(wider, question, note, "graph", seed)

    def asked(change: Callable[[Term], Term]) -> SitesAnswer:
        own = ask_columns(wider, replace(query, terms=tuple(map(change, query.terms))), seed)
        rows = [
            replace(
                next((one for one in own.rows if one.at.items() <= row.at.items()), row), at=row.at
            )
            for row in found.rows
        ]
        return replace(own, query=found.query, rows=rows)

    cases = [Case(f"if {cause} affects {outcome}", 1, found)] * is_joined
    try:
        unaffected = asked(lambda term: replace(term, do=())) if is_joined else found
        cases.append(Case(f"if {cause} does not affect {outcome}", 1, unaffected, null=True))
        if in_doubt or not is_joined:
            first = asked(lambda term: replace(term, do=(), given=term.do + term.given))
            if not in_doubt:
                return with_resolution(found, first)
            cases.append(Case(f"if {cause} comes before all else", 1, first))
    except WithheldError as error:
        return unidentified(wider, question, str(error), "graph", seed)
    return _with_verdict(spanned(cases, query))


def _with_missed_edges(overview: Overview, goals: Sequence[Estimand]) -> Overview:
    """The overview with a path from each cause or condition to each outcome, where one can be.

    It takes the fewest new arrows, each within a site that learned its part.
    """
    graph, visit = overview.graph, overview.visit
    pairs = dict.fromkeys(
        (start, end, ~goal.given | 1 << start)
        for goal in goals
        for start, end in product(members(goal.causes | goal.given), members(goal.outcomes))
        if not reach(1 << start, graph.links.children, ~goal.given | 1 << start) >> end & 1
    )
    if not pairs:
        return overview
    owned = dict.fromkeys(visit.learners, 0)
    for one in districts(overview, overview.scopes(Estimand(graph.node_set(visit.holders)))):
        for site in owned.keys() & one.owners:
            owned[site] |= graph.node_set(one.members)
    for pair in pairs:
        overview = replace(overview, missed=overview.missed + _path(overview, owned, *pair))
    return overview


def _is_null(overview: Overview, goal: Estimand) -> bool:
    """Whether the causes reach no outcome past the conditions, and only a learned part says so."""
    children = overview.graph.links.children
    onwards = list(children)
    for held in map(overview.held, overview.visit.learners):
        for node in members(held):
            onwards[node] |= held
    drawn, possible = (
        reach(goal.causes, own, ~goal.given) & goal.outcomes for own in (children, onwards)
    )
    return bool(possible and not drawn)


def _path(
    overview: Overview, owned: Mapping[str, NodeSet], cause: int, outcome: int, free: NodeSet
) -> Path:
    """A search by breadth among the `free`. A new arrow ends in the outcome or a shared node."""
    graph, links = overview.graph, overview.graph.links
    shared = graph.node_set(name for name, own in overview.visit.holders.items() if len(own) > 1)
    ends = shared & free & ~reach(1 << outcome, links.children) | 1 << outcome
    paths: list[tuple[int, NodeSet, Path]] = [(cause, 0, ())]
    for last, earlier, path in paths:
        if (reached := reach(1 << last, links.children, free)) >> outcome & 1:
            return path
        for site, own in owned.items():
            for start in (n for n in graph.order if (reached & overview.held(site)) >> n & 1):
                before = earlier | reach(1 << start, links.parents)
                for end in members(ends & own & ~reached & ~before):
                    arrow = graph.nodes[start], graph.nodes[end]
                    paths.append((end, before, (*path, (site, arrow))))
                    ends ^= 1 << end
    return ()
