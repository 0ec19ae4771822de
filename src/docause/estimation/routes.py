"""Which module answers a query that has mediators, rows of its own, a shift or any facts."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

from docause.estimation.answer import Answer
from docause.estimation.asked import Asked
from docause.identification.query import Query

Found = TypeVar("Found", bound=Answer | None)


def routed(asked: Asked) -> Answer:
    """The answer in one graph. Each module is loaded only for its own queries."""
    query = asked.query
    asked.graph.node_set(query.variables)
    if query.mediators:
        from docause.estimation.mediation.answering import mediation_answer

        return within_units(mediation_answer, asked)
    if asked.each_has_only_covariates and asked.table is not None:
        from docause.estimation.heterogeneity.answering import conditional_effects

        if (found := within_units(conditional_effects, asked)) is not None:
            return found
    asked = replace(asked, query=_with_early_facts_as_conditions(asked))
    if asked.is_plain:
        return replace(asked.again(asked.query), query=str(query))
    from docause.estimation.counterfactuals.answering import counterfactual_answer

    return replace(within_units(counterfactual_answer, asked), query=str(query))


def within_units(answerer: Callable[[Asked], Found], asked: Asked) -> Found:
    """The answer, with the unit allowed for where it may confound and can't be absorbed."""
    if asked.table is None or asked.table.units is None:
        return answerer(asked)
    from docause.estimation.unit_levels import with_unit_levels

    asked, notes = with_unit_levels(asked)
    found = answerer(asked)
    return found if found is None else cast(Found, replace(found, notes=[*notes, *found.notes]))


def _with_early_facts_as_conditions(asked: Asked) -> Query:
    """What no cause affects is the same in all worlds. A network takes no range as a condition."""
    query, later = asked.query, asked.downstream
    if asked.table is None and asked.model is not asked.graph:
        later |= {fact.variable for fact in query.terms[0].among if fact.sign != "="}
    named = {m.variable for term in query.terms for m in term.outcomes + term.given}
    facts = query.terms[0].among
    early = tuple(fact for fact in facts if fact.variable not in later | named)
    rest = tuple(fact for fact in facts if fact not in early)
    return replace(
        query, terms=tuple(replace(t, given=t.given + early, among=rest) for t in query.terms)
    )
