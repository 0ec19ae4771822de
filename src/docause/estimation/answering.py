"""From a source and a query to an answer. NumPy is imported only once there are numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from docause.base.errors import InputError
from docause.base.names import in_order
from docause.estimation.answer import Answer
from docause.graphs.graph import Graph
from docause.identification.estimand import estimands_of
from docause.identification.identify import Identification, identify
from docause.identification.query import Query, parse_query

if TYPE_CHECKING:
    from docause.estimation.confounded_network import ConfoundedNetwork
    from docause.estimation.question import EffectEstimate, Question
    from docause.models.network import Network
    from docause.tables.table import Table


def answer(
    model: Graph | Network | ConfoundedNetwork,
    query: Query | str,
    *,
    table: Table | None = None,
    seed: int = 0,
    offered: Iterable[str] | None = None,
    learned: bool = False,
) -> Answer:
    """The formula from a graph, with numbers from the table or else from the network.

    `offered` names columns that come before every cause, and says that the graph was learned. The
    graph then only chooses the estimand, and each of them may be adjusted for.
    """
    query, graph = parse_query(query), model if isinstance(model, Graph) else model.graph
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or seed < 0:
        raise InputError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    if table is not None and offered is not None:
        return _from_rows(graph, query, table, seed, False, in_order(set(offered)))
    if table is not None:
        return _from_best_rows(graph, query, table, seed, learned)
    found = identify(graph, query)
    if not isinstance(model, Graph):
        return _from_network(model, query, found, seed)
    notes = [found.obstacle] if found.obstacle else []
    assumed, reason = _assumptions(graph, query), found.reason
    return Answer(str(query), not notes, found.formula, [], assumed, notes, reason=reason)


def _from_network(
    model: Network | ConfoundedNetwork, query: Query, found: Identification, seed: int
) -> Answer:
    from docause.estimation.confounded_network import ConfoundedNetwork
    from docause.estimation.fitted import estimate_network
    from docause.estimation.question import Question

    graph = model.graph
    states = {graph.index[name]: own for name, own in model.states.items()}
    question = Question.resolved(graph, query, states)
    if isinstance(model, ConfoundedNetwork):
        estimate = estimate_network(question, model.observed, model.member, seed=seed)
    else:
        assert found.member is not None  # a DAG identifies everything
        estimate = estimate_network(question, model, found.member, seed=seed)
    return _with_numbers(question, found, estimate)


def _from_best_rows(graph: Graph, query: Query, table: Table, seed: int, learned: bool) -> Answer:
    """A formula that goes round a hidden cause may be less precise than the experiment itself."""
    import numpy as np

    found = _from_rows(graph, query, table, seed, learned)
    causes = {mention.variable for term in query.terms for mention in term.do}
    direct = np.array([not causes.isdisjoint(regime.cut) for regime in table.regimes])
    confounded = graph.has_hidden_causes or any(name not in table for name in graph.nodes)
    if found.identified and confounded and direct.any() and not direct.all():
        with suppress(InputError):
            rows = table.take(direct[table.regime_codes])
            other = _from_rows(graph, query, rows, seed, learned)
            if other.identified and _width(other) < _width(found):
                note = f"from the {len(rows):,} rows in which the cause was set, which tell most"
                return replace(other, notes=[note, *other.notes])
    return found


def _width(found: Answer) -> float:
    return sum(row.interval[1] - row.interval[0] for row in found.rows if row.interval)


def _from_rows(
    graph: Graph,
    query: Query,
    table: Table,
    seed: int,
    learned: bool,
    offered: Sequence[str] | None = None,
) -> Answer:
    from docause.estimation.estimation import estimate_rows
    from docause.estimation.question import Question
    from docause.estimation.rare_states import with_unseen_states
    from docause.estimation.sample import Sample
    from docause.identification.id_algorithm import Source

    estimands_of(graph, query)
    sample = Sample(graph, with_unseen_states(table, query), query.variables, offered)
    question = Question.resolved(graph, query, sample.states)
    found = identify(graph, query, sample.sources or [Source(0, sample.hidden)])
    estimate = estimate_rows(question, sample, found.member, seed=seed, learned=learned)
    return _with_numbers(question, found, estimate)


def _with_numbers(question: Question, found: Identification, estimate: EffectEstimate) -> Answer:
    assumptions = [*_assumptions(question.graph, question.query), *estimate.assumptions]
    notes = [found.obstacle] if found.obstacle and not estimate.settled else []
    return Answer(
        str(question.query),
        estimate.settled,
        found.formula,
        question.rows(estimate),
        _distinct(assumptions),
        _distinct([*notes, *estimate.notes]),
        reason=None if estimate.settled else found.reason or estimate.reason or "overlap",
    )


def _assumptions(graph: Graph, query: Query) -> list[str]:
    if not any(term.do for term in query.terms):
        return ["the independences that the graph implies"]
    if graph.kind in ("mag", "pag"):
        return [f"the {graph.kind.upper()} is right", "no selection bias"]
    if graph.has_hidden_causes:
        return ["the graph is right", "no hidden common causes but those drawn"]
    return ["the graph is right", "no hidden common causes"]


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
