"""The answer to a query with facts of the actual world, in one graph."""

from dataclasses import replace

from docause.base.errors import InputError
from docause.estimation.answer import Answer
from docause.estimation.asked import Asked


def counterfactual_answer(asked: Asked) -> Answer:
    """Facts that no cause affects are the same in all worlds, and so are plain conditions."""
    query, later = asked.query, asked.downstream
    asked.graph.node_set(query.variables)
    facts = query.terms[0].among
    early = tuple(fact for fact in facts if fact.variable not in later)
    rest = tuple(fact for fact in facts if fact.variable in later)
    terms = tuple(replace(term, given=term.given + early, among=rest) for term in query.terms)
    if (simpler := replace(query, terms=terms)).feature:
        raise InputError(f"no estimator serves {query.feature} here")
    return replace(asked.again(simpler), query=str(query))
