"""A query on parts that the sites have learned, which are evidence and not an assumption.

Such a part lacks the edges that were too weak to show, and some arrows may point the wrong way.
The caller can't list the graphs that this leaves, so it asks on those at the extremes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from docause.estimation.answer import Reading
from docause.graphs.nodesets import NodeSet, members, reach
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.query import Query, Term
from docause.sites.caller.asking import ask_columns, unidentified
from docause.sites.caller.coverage import districts
from docause.sites.caller.numbers import question_for
from docause.sites.caller.overview import Overview
from docause.sites.errors import WithheldError
from docause.sites.protocol.wire import Pair
from docause.sites.results import SitesAnswer

Path = tuple[tuple[str, Pair], ...]


def ask_learned(overview: Overview, query: Query, seed: int) -> SitesAnswer:
    """The answer over the readings that the sites' doubts leave."""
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
        return ask_columns(wider, replace(query, terms=tuple(map(change, query.terms))), seed)

    affects, first = f"if {cause} affects {outcome}", f"if {cause} comes before all else"
    answers = {affects: found} if is_joined else {}
    try:
        unaffected = asked(lambda term: replace(term, do=())) if is_joined else found
        answers[f"if {cause} does not affect {outcome}"] = unaffected
        if in_doubt or not is_joined:
            answers[first] = asked(lambda term: replace(term, do=(), given=term.do + term.given))
    except WithheldError as error:
        return unidentified(wider, question, str(error), "graph", seed)
    return _spanning(found, answers, is_sure=not (in_doubt or is_joined))


def _spanning(found: SitesAnswer, answers: Mapping[str, SitesAnswer], is_sure: bool) -> SitesAnswer:
    """The first answer's value, if it is sure or one interval holds all values; else bounds."""
    aligned = {
        condition: [
            replace(next((r for r in own.rows if r.at.items() <= row.at.items()), row), at=row.at)
            for row in found.rows
        ]
        for condition, own in answers.items()
    }
    rows = []
    for alike in zip(*aligned.values(), strict=True):
        ends = [end for row in alike for end in row.bounds or [row.value or 0.0]]
        intervals = [row.interval or (min(ends), max(ends)) for row in alike]
        hull = min(low for low, _ in intervals), max(high for _, high in intervals)
        agree = not any(row.bounds for row in alike) and any(
            low <= min(ends) and max(ends) <= high for low, high in intervals
        )
        row = replace(alike[0], interval=hull)
        rows.append(
            row if is_sure or agree else replace(row, value=None, bounds=(min(ends), max(ends)))
        )
    if is_sure or all(row.value is not None for row in rows):
        return replace(found, rows=rows)
    return replace(
        found,
        identified=False,
        formula=None,
        rows=rows,
        reason="graph",
        readings=[Reading(condition, 1 / len(aligned), own) for condition, own in aligned.items()],
        verdict="not identifiable",
    )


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
