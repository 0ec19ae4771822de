"""The answer to a query with facts, shifts or rows of its own. NumPy loads only for numbers."""

from dataclasses import replace

from docause.estimation.answer import Answer
from docause.estimation.asked import Asked
from docause.estimation.assumptions import graph_assumptions
from docause.estimation.readings.spanning import Case, spanned
from docause.graphs.graph import Graph
from docause.graphs.marks import ANCESTRAL
from docause.graphs.nodesets import members
from docause.identification.counterfactuals import identify_counterfactual
from docause.identification.estimand import Estimand
from docause.identification.ida import Member, distinct_members, graph_of_member, vague_member
from docause.identification.identify import back_doors

MAX_READINGS = 32
"""With more members of a class that differ, the answer is what holds in any graph."""


def counterfactual_answer(asked: Asked) -> Answer:
    """In a class of graphs, the answer spans its members."""
    query, graph = asked.query, asked.graph
    estimands = _estimands(asked)
    found = distinct_members(graph, estimands)
    found = found if len(found) <= MAX_READINGS else [vague_member(graph, estimands)]
    if found[1:] and asked.table is None:  # a network holds the mechanisms of one member
        note = "the answer turns on edges whose direction is open"
        return Answer(
            str(query), False, None, [], graph_assumptions(graph, query), [note], reason="graph"
        )
    cases = [
        Case(_condition(graph, member, estimands[0]), 1.0, _in_member(asked, member))
        for member in found
    ]
    answer = spanned(cases, query) if cases[1:] else cases[0].answer
    assumed = [*graph_assumptions(graph, query), *answer.assumptions]
    return replace(answer, query=str(query), assumptions=list(dict.fromkeys(assumed)))


def _estimands(asked: Asked) -> list[Estimand]:
    """Members that agree on the causes' joint effect on all that is named agree on the answer.

    In a PAG the causes' natural values need more than that, unless adjustment serves.
    """
    graph, query = asked.graph, asked.query
    causes = graph.node_set([cause.variable for term in query.terms for cause in term.do])
    outcomes = [one.variable for term in query.terms for one in term.outcomes]
    named = graph.node_set(query.variables) & ~causes
    later = named & graph.node_set([*asked.downstream, *outcomes])
    estimand = Estimand(later, causes, named & ~later)
    doors = back_doors(graph, estimand, 0) if graph.kind in ANCESTRAL else []
    if doors and doors[0].most_efficient() is not None:
        return [estimand]
    return [Estimand(named, causes, 0, causes * (causes.bit_count() == 1))]


def _in_member(asked: Asked, member: Member) -> Answer:
    graph = graph_of_member(asked.graph, member)
    if asked.table is None and asked.model is asked.graph:
        found = identify_counterfactual(graph, asked.query)
        notes = [found.obstacle] * bool(found.obstacle)
        return Answer("", not notes, found.formula, [], [], notes, reason=found.reason)
    from docause.estimation.counterfactuals.estimates import answer_in_member

    return answer_in_member(asked, graph, member)


def _condition(graph: Graph, member: Member, estimand: Estimand) -> str:
    parts = [
        f"{graph.nodes[cause]} is caused by "
        + (", ".join(graph.names(member.arrows.parents[cause])) or "nothing")
        for cause in members(estimand.causes)
    ]
    return f"if {' and '.join(parts)}"
