"""A query across sites: its verdict, and its number from the factors of the districts' owners."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from docause.base.errors import InputError
from docause.estimation.answer import Reason
from docause.estimation.answering import answer
from docause.estimation.evaluation import own_nodes
from docause.estimation.plug_in import natural_bound
from docause.estimation.question import EffectEstimate, Question
from docause.graphs.graph import Graph
from docause.graphs.nodesets import reach
from docause.graphs.separation import representative
from docause.identification.estimand import Estimand, estimands_of
from docause.identification.expressions import leaves
from docause.identification.id_algorithm import OBSERVED, Hedge, with_conditions_set
from docause.identification.ida import Member, deciding_member, distinct_members
from docause.identification.query import Mention, Query, Term
from docause.identification.simplifying import simple_effect
from docause.sites.caller.coverage import District, districts, negotiate
from docause.sites.caller.hedges import hedged_causes
from docause.sites.caller.numbers import (
    from_counts,
    from_factors,
    from_margin,
    question_for,
    written,
)
from docause.sites.caller.overview import Overview
from docause.sites.caller.populations import unlike_margins, unlike_variables
from docause.sites.caller.visit import Visit
from docause.sites.errors import WithheldError
from docause.sites.protocol.messages import Distribution, Factors, Multiply, Scope
from docause.sites.results import NOT_COMPUTABLE, SitesAnswer, Verdict

ONE_POPULATION = "every site's rows come from one population"
ONE_GRAPH = "one graph holds at every site"

Layout = tuple[Estimand, Mapping[str, Scope], Sequence[District]]


def ask_columns(overview: Overview, query: Query, seed: int) -> SitesAnswer:
    """The answer from sites that each hold some of the variables."""
    visit, question = overview.visit, question_for(overview.visit, overview.graph, query)
    if disagreement := next(iter(unlike_margins(visit)), None):
        raise InputError(disagreement)
    try:
        return _across(overview, question, seed)
    except WithheldError as error:
        return _answer(question, _despite(error, visit, question, seed), "withheld", "few rows")


def _across(overview: Overview, question: Question, seed: int) -> SitesAnswer:
    visit, query = overview.visit, question.query
    if sites := [site for goal in question.estimands for site in overview.open_paths(goal)]:
        note = f"the answer turns on edges at site {sites[0]} whose direction is open"
        return unidentified(overview, question, note, "graph", seed)
    if query.terms[0].among:
        if (found := _from_named(visit, question, seed)) is None:
            raise InputError("across sites, 'among' needs a formula over tables of named variables")
        return found
    layouts = _layouts(overview, query)
    if causes := blocked_causes(overview, layouts):
        note = f"hidden common causes link {', '.join(causes)} to its own effects (a hedge)"
        return unidentified(overview, question, note, "hidden cause", seed)
    uncovered = [(d, scopes) for _, scopes, own in layouts for d in own if not d.owners]
    if not uncovered:
        return _from_owners(overview, query, layouts, seed)
    return _from_named(visit, question, seed) or _negotiated(overview, question, uncovered, seed)


def is_blocked(overview: Overview, query: Query) -> bool:
    """Whether hidden causes keep the member that the overview shows from identifying a query."""
    return bool(blocked_causes(overview, _layouts(overview, query)))


def blocked_causes(overview: Overview, layouts: Sequence[Layout]) -> list[str]:
    """The causes in a hedge for any of the goals."""
    return next(filter(None, (hedged_causes(overview, *layout) for layout in layouts)), [])


def _from_owners(
    overview: Overview, query: Query, layouts: Sequence[Layout], seed: int
) -> SitesAnswer:
    terms = _terms(overview, _goals(overview.graph, query), layouts, seed)
    every = [table for _, tables in terms for table in tables]
    question = question_for(overview.visit, overview.graph, query, every)
    found = _answer(question, from_factors(question, terms, seed), "answered")
    return replace(found, formula=found.formula or written(question, terms))


def _from_named(visit: Visit, question: Question, seed: int) -> SitesAnswer | None:
    """The answer by a formula whose every table some site holds among its named variables."""
    if (formula := answer(question.graph, question.query).formula) is None:
        return None
    estimate = from_counts(visit, question, [term.expression for term in formula.terms], seed)
    return None if estimate is None else _answer(question, estimate, "answered")


def _negotiated(
    overview: Overview,
    question: Question,
    uncovered: Sequence[tuple[District, Mapping[str, Scope]]],
    seed: int,
) -> SitesAnswer:
    terms, query = negotiate(overview, uncovered), question.query
    disclosures = tuple(map(str, terms.disclosures))
    if terms.overview is None:
        found = _answer(question, question.unknown(), NOT_COMPUTABLE)
        notes = [uncovered_text(district) for district, _ in uncovered]
        notes += [f"it would be computable if {'; '.join(disclosures)}"]
        notes += [f"{'; '.join(terms.refusals)} (each site's log has the request to it)"]
    else:
        found = _from_owners(terms.overview, query, _layouts(terms.overview, query), seed)
        notes = [f"for this answer, {'; '.join(disclosures)}"]
    return replace(found, notes=list(dict.fromkeys(found.notes + notes)), disclosures=disclosures)


def unidentified(
    overview: Overview, question: Question, note: str, reason: Reason, seed: int
) -> SitesAnswer:
    """Bounds that hold in any graph."""
    bounds = _naturally_bounded(overview, question, seed)
    return _answer(question, replace(bounds, notes=(note,)), "not identifiable", reason)


def _naturally_bounded(overview: Overview, question: Question, seed: int) -> EffectEstimate:
    """Manski's (1990) bounds, if the sites can give the joint law of causes and outcomes."""
    if any(goal.given or goal.natural for goal in question.estimands):
        return question.unknown()
    goals = [Estimand(goal.variables) for goal in question.estimands]
    layouts = [_layout(overview, goal) for goal in dict.fromkeys(goals)]
    if all(district.owners for _, _, own in layouts for district in own):
        with suppress(WithheldError):
            terms = _terms(overview, goals, layouts, seed)
            every = [table for _, tables in terms for table in tables]
            wider = question_for(overview.visit, overview.graph, question.query, every)
            if wider.shape == question.shape:
                return from_factors(wider, terms, seed, as_floor=True)
    return question.unknown()


def ask_rows(visit: Visit, graph: Graph, query: Query, seed: int) -> SitesAnswer:
    """The answer on a graph, from the count tables of sites with the same columns.

    Where their rows differ, the site is a common cause that summed tables would hide.
    """
    question, plain = question_for(visit, graph, query), answer(graph, query)
    verdict: Verdict = "answered" if plain.identified else "not identifiable"
    unlike = unlike_variables(visit) if any(goal.causes for goal in question.estimands) else []
    try:
        estimate = _by_members(visit, question, seed, bool(unlike))
    except WithheldError as error:
        verdict = "withheld" if verdict == "answered" else verdict
        return _answer(
            question, _despite(error, visit, question, seed), verdict, plain.reason or "few rows"
        )
    if not unlike:
        return _answer(question, estimate, verdict, plain.reason)
    note = (
        f"the sites differ in {', '.join(unlike)}, so this is the mean of each site's own answer, "
        "weighted by its rows"
    )
    return _answer(question, estimate.remarked(notes=[note]), verdict, plain.reason, ONE_GRAPH)


def _despite(error: WithheldError, visit: Visit, question: Question, seed: int) -> EffectEstimate:
    """Bounds from a smaller table than the one withheld. Without any, the refusal stands."""
    if (bounds := from_margin(visit, question, seed)) is None:
        raise error
    notes = (f"{error}; these bounds use only the table of causes and outcomes",)
    return replace(bounds, notes=notes)


def joint_law(overview: Overview, names: Sequence[str]) -> tuple[Question, EffectEstimate]:
    """The margin of the product of all factors. Every district must have an owner."""
    query = Query((Term("P", tuple(map(Mention, names))),))
    terms = _terms(overview, _goals(overview.graph, query), _layouts(overview, query), 0)
    question = question_for(overview.visit, overview.graph, query, terms[0][1])
    return question, from_factors(question, terms, 0)


def _goals(graph: Graph, query: Query) -> list[Estimand]:
    return [with_conditions_set(representative(graph), goal) for goal in estimands_of(graph, query)]


def _layouts(overview: Overview, query: Query) -> list[Layout]:
    return [_layout(overview, goal) for goal in dict.fromkeys(_goals(overview.graph, query))]


def _layout(overview: Overview, goal: Estimand) -> Layout:
    scopes = overview.scopes(goal)
    return goal, scopes, [one for one in districts(overview, scopes) if one.needed]


def _terms(
    overview: Overview, goals: Sequence[Estimand], layouts: Sequence[Layout], seed: int
) -> list[tuple[Estimand, list[Distribution]]]:
    """Each goal with the factors that the districts' owners send for it."""
    sent = {layout[0]: _factors(overview, layout, seed) for layout in layouts}
    return [(goal, sent[goal]) for goal in goals]


def _factors(overview: Overview, layout: Layout, seed: int) -> list[Distribution]:
    (goal, scopes, needed), graph, visit = layout, overview.graph, overview.visit
    owned: dict[str, list[str]] = {site: [] for site in scopes}
    for district in needed:
        if not district.owners:
            raise visit.links[next(iter(district.pieces))].nonsense("its pieces have changed")
        adding = [site for site, (_, end) in overview.missed if end in district.members]
        owner = max(district.owners, key=lambda s: (s in adding, visit.greetings[s].rows))
        owned[owner] += district.members
    readers: dict[str, set[str]] = {}
    for site in scopes:
        for cause, mark, _ in overview.projected(site):
            readers.setdefault(cause, set()).update([site] * (mark == "->"))
    seen, requests = graph.names(goal.seen), {}
    for site, scope in scopes.items():
        keep = [name for name in scope.needed if name in seen or readers.get(name, set()) - {site}]
        above = {
            name: overview.at(
                site, reach(graph.links.parents[graph.index[name]], graph.links.parents)
            )
            for name in scope.ancestors
        }
        requests[site] = Multiply(scope=scope, owned=owned[site], keep=keep, above=above, seed=seed)
    replies = visit.gather(requests, Factors)
    for site, reply in replies.items():
        asked = requests[site]
        names = [axis.name for own in reply.factors for axis in own.axes]
        visit.links[site].check_names(names, asked.scope.needed + asked.scope.causes)
        outcomes = [axis.name for own in reply.factors for axis in own.axes[-own.outcomes :]]
        if sorted(outcomes) != sorted(name for name in asked.keep if name in asked.owned):
            raise visit.links[site].nonsense("these are not the factors that were asked for")
    return [own for reply in replies.values() for own in reply.factors]


def _by_members(visit: Visit, question: Question, seed: int, apart: bool) -> EffectEstimate:
    """The estimate in the member that speaks for the class, or the span over all that differ."""
    deciding = deciding_member(question.graph, question.estimands)
    cases = [deciding] if deciding else distinct_members(question.graph, question.estimands)
    estimates = [_in_member(visit, question, member, seed, apart) for member in cases]
    return estimates[0] if len(estimates) == 1 else EffectEstimate.spanning(estimates)


def _in_member(
    visit: Visit, question: Question, member: Member, seed: int, apart: bool
) -> EffectEstimate:
    effects = [simple_effect(member.arrows, member.order, g, OBSERVED) for g in question.estimands]
    formulas = [
        natural_bound(member.arrows, member.order, goal, OBSERVED) if isinstance(e, Hedge) else e
        for e, goal in zip(effects, question.estimands, strict=True)
    ]
    if (usable := [formula for formula in formulas if formula is not None]) != formulas:
        return question.unknown()
    if (estimate := from_counts(visit, question, usable, seed, apart=apart)) is None:
        graph = question.graph
        needed = (own_nodes(leaf, len(graph.nodes)) for one in usable for leaf in leaves(one))
        visit.check_countable(name for leaf in needed for name in graph.names(leaf.free))
        raise InputError("the answer needs a table that no site holds")
    return estimate


def _answer(
    question: Question,
    estimate: EffectEstimate,
    verdict: Verdict,
    reason: Reason | None = None,
    premise: str = ONE_POPULATION,
) -> SitesAnswer:
    """Without another `reason`, an open answer leans on cases that the sites' tables don't show."""
    plain = answer(question.graph, question.query)
    return SitesAnswer(
        plain.query,
        estimate.settled,
        None if verdict == "not identifiable" else plain.formula,
        estimate.rows(question.labels),
        [*plain.assumptions, premise],
        list(dict.fromkeys(estimate.notes)),
        reason=None if estimate.settled else reason or "overlap",
        confidence=question.confidence,
        verdict=verdict,
    )


def uncovered_text(district: District) -> str:
    """Says that a district has no owner."""
    return (
        f"no site holds {', '.join(district.members)} together with all direct causes: "
        f"those are spread over the sites {', '.join(district.pieces)}"
    )
